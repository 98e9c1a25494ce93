"""Wide tables and enlarged figures on a phone, with outputs that the tests generate."""

from urllib.parse import quote

import pandas as pd
import pytest
from playwright.sync_api import expect
from site_helpers import (
    IS_UNOBSCURED,
    VIEWPORTS,
    render_page,
    serve_text,
    wait_for_layout,
)

NUMERIC_COLUMNS = ["estimate", "low", "high", "p", "p_adjusted"]
NUMBERS = pd.DataFrame(-12.3456, index=["proteomics", "rna"], columns=NUMERIC_COLUMNS)
REPORT = NUMBERS.assign(decision=["not worthwhile", "undecided"]).rename_axis("block")
TWO_LEVELS = pd.concat({"missingness": REPORT, "site": REPORT})
TABLES = {
    "decision": REPORT,
    "numbers_only": NUMBERS,
    "two_index_levels": TWO_LEVELS,
    "two_column_levels": pd.concat({"alone": NUMBERS, "ablation": NUMBERS}, axis=1),
    "wide_column": REPORT.rename(columns={"p": "standard_error_of_p"}),
    "long_row_name": REPORT.rename(index={"rna": "transcript_" * 6}),
}
FIGURE_URL = "data:image/svg+xml," + quote(
    '<svg xmlns="http://www.w3.org/2000/svg" width="600" height="300"></svg>'
)

# Scrolls a table from end to end, and lists the cells of its last row that were fully
# visible at some position, and those that were at every position.
SCAN_LAST_ROW = """(table) => {
  const container = table.parentElement;
  const row = [...table.rows].at(-1);
  const cells = [...row.cells];
  const isVisible = (cell) => {
    const { left, right, top } = cell.getBoundingClientRect();
    return [left + 3, right - 3]
      .every((x) => cell.contains(document.elementFromPoint(x, top + 5)));
  };
  row.scrollIntoView({ block: "center", behavior: "instant" });
  const scans = [];
  for (let offset = 0; offset < container.scrollWidth; offset += 4) {
    container.scrollLeft = offset;
    scans.push(cells.map(isVisible));
  }
  return cells.map((cell, index) => ({
    is_header: cell.matches("th"),
    ever_visible: scans.some((scan) => scan[index]),
    always_visible: scans.every((scan) => scan[index]),
  }));
}"""


@pytest.fixture
def open_article(page, site, site_dir):
    def open_html(html, viewport_name):
        url = f"{site}book/example.html"
        serve_text(page, url, render_page(site_dir, html))
        page.set_viewport_size(VIEWPORTS[viewport_name])
        page.goto(url)
        wait_for_layout(page)

    return open_html


def format_output(frame, element_id="table"):
    """Return the HTML that MyST-NB writes for a captioned DataFrame."""
    return (
        '<div class="cell"><div class="cell_output"><div class="output text_html">'
        '<p class="omibench-caption">Caption</p>'
        f"{frame.to_html(table_id=element_id)}</div></div></div>"
    )


@pytest.mark.parametrize("viewport_name", ["phone", "small_phone"])
def test_wide_table_keeps_row_names_and_reaches_every_column(
    page, open_article, viewport_name
):
    outputs = [format_output(frame, name) for name, frame in TABLES.items()]
    open_article("".join(outputs), viewport_name)
    cells_by_table = {
        name: page.locator(f"#{name}").evaluate(SCAN_LAST_ROW) for name in TABLES
    }
    for name, cells in cells_by_table.items():
        assert all(cell["always_visible"] for cell in cells if cell["is_header"]), name
        assert not cells[2]["always_visible"], f"{name} does not overflow"
        assert cells[-1]["ever_visible"], name
    for name in ["decision", "numbers_only", "wide_column"]:
        assert all(cell["ever_visible"] for cell in cells_by_table[name]), name
    assert cells_by_table["decision"][-1]["always_visible"]
    assert not cells_by_table["numbers_only"][-1]["always_visible"]
    # This cell spans the last row, but belongs to the one above.
    assert page.locator("#two_index_levels th", has_text="site").evaluate(
        f"(cell) => (cell.scrollIntoView({{block: 'center'}}), ({IS_UNOBSCURED})(cell))"
    )


def test_wide_markdown_table_keeps_first_column(page, open_article):
    html = NUMBERS.reset_index().to_html(index=False).replace("dataframe", "table")
    open_article(f'<div class="pst-scrollable-table-container">{html}</div>', "phone")
    cells = page.locator("article table").evaluate(SCAN_LAST_ROW)
    assert cells[0]["always_visible"]
    assert not cells[1]["always_visible"]
    assert all(cell["ever_visible"] for cell in cells)


def test_scroll_cue_is_above_table_and_points_to_hidden_columns(page, open_article):
    open_article(format_output(REPORT), "phone")
    cue = page.locator(".omibench-caption + .scroll-cue")
    container = page.locator(".pst-scrollable-table-container")
    expect(cue).to_be_visible()
    for scroll_left, expected in [
        (0, "Scroll for more →"),
        (30, "← Scroll for more →"),
        (9999, "← Scroll for more"),
    ]:
        container.evaluate("(node, offset) => node.scrollLeft = offset", scroll_left)
        expect(cue).to_have_attribute("data-label", expected)
    page.set_viewport_size(VIEWPORTS["desktop"])
    expect(cue).to_be_hidden()
    expect(page.locator(".sticky-start, .sticky-end")).to_have_count(0)
    for selector in ["thead th:last-child", "tbody td"]:
        expect(page.locator(selector).first).to_have_css("text-align", "right")


def test_enlarged_figure_shows_cue_and_overview_only_if_cropped(page, open_article):
    page.emulate_media(color_scheme="dark")
    html = f'<div class="cell_output"><img alt="Figure" src="{FIGURE_URL}"></div>'
    open_article(html, "phone")
    inline_image = page.locator("article img")
    enlarged_image = page.locator(".enlarged-viewport img")
    overview = page.locator(".enlarged-overview")
    cue = page.locator("dialog .scroll-cue")
    assert inline_image.bounding_box()["width"] > 350
    inline_image.click()
    assert enlarged_image.bounding_box()["width"] > 700
    for image in [inline_image, enlarged_image]:
        expect(image).to_have_css("filter", "none")
    expect(cue).to_be_in_viewport()
    expect(cue).to_have_attribute("data-label", "Scroll for more →")
    expect(overview).to_be_in_viewport(ratio=0.99)

    page.locator(".enlarged-viewport").evaluate("(node) => node.scrollLeft = 9999")
    expect(cue).to_have_attribute("data-label", "← Scroll for more")
    frame_box = page.locator(".enlarged-frame").bounding_box()
    overview_box = overview.bounding_box()
    assert frame_box["width"] / overview_box["width"] == pytest.approx(390 / 704, 0.01)
    assert frame_box["x"] + frame_box["width"] == pytest.approx(
        overview_box["x"] + overview_box["width"], abs=1
    )

    page.set_viewport_size(VIEWPORTS["desktop"])
    expect(enlarged_image).to_be_in_viewport(ratio=0.99)
    expect(cue).to_be_hidden()
    expect(overview).to_be_hidden()
    page.get_by_role("button", name="Close", exact=True).click()
    expect(enlarged_image).to_be_hidden()
