"""The built site's pages, navigation and downloads, in Chromium.

The `page` fixture also fails a test on a script error, a missing file or a request
to another host.
"""

import re
from functools import cache
from pathlib import Path
from urllib.parse import unquote, urldefrag

import nbformat
import pytest
import yaml
from bs4 import BeautifulSoup
from playwright.sync_api import expect
from site_downloads import make_standalone_notebook
from site_helpers import TEMPLATE_PAGE, VIEWPORTS, wait_for_layout

ROOT = Path(__file__).resolve().parents[1]
TOC = yaml.safe_load((ROOT / "_toc.yml").read_text(encoding="utf-8"))
SOURCE_FILES = [TOC["root"]] + [
    chapter["file"] for part in TOC["parts"] for chapter in part["chapters"]
]
PAGE_PATHS = [Path(file).with_suffix(".html").as_posix() for file in SOURCE_FILES]
NOTEBOOK_BY_PAGE = {
    page_path: ROOT / file
    for page_path, file in zip(PAGE_PATHS, SOURCE_FILES, strict=True)
    if file.endswith(".ipynb")
}
CHECKLIST_PAGE = "book/checklist.html"

# Code and tables may scroll inside their own container. Nothing else may overflow the
# article, and an equation must fit without scrolling.
FIND_OVERFLOWING_ELEMENTS = """() => {
  const article = document.querySelector("article.bd-article");
  const maxRight = article.getBoundingClientRect().right + 1;
  const isScrollable = (node) => node !== article && (
    (node.matches(":not(.cell_output, .math)")
      && /auto|scroll/.test(getComputedStyle(node).overflowX))
    || isScrollable(node.parentElement));
  return [...article.querySelectorAll(":not(pre *, svg *, mjx-math *)")]
    .filter((node) => node.getBoundingClientRect().right > maxRight)
    .filter((node) => !node.closest("mjx-assistive-mml, .headerlink"))
    .filter((node) => node.matches("mjx-math") ? !node.closest("table")
      : !node.closest("mjx-container") && !isScrollable(node.parentElement))
    .map((node) => node.closest(".math")?.textContent ?? node.outerHTML.slice(0, 120));
}"""

FIND_CONTAINERS_WITHOUT_CUE = """() =>
  [...document.querySelectorAll("article.bd-article :not(pre *, .math, .math *)")]
    .filter((node) => node.scrollWidth > node.clientWidth + 1)
    .filter((node) => /auto|scroll/.test(getComputedStyle(node).overflowX))
    .filter((node) => node.checkVisibility())
    .filter((node) => ![node.previousElementSibling,
      (node.closest("div.highlight") ?? node).nextElementSibling]
      .some((cue) => cue?.matches(".scroll-cue") && cue.offsetHeight))
    .map((node) => node.outerHTML.slice(0, 120))"""

# Sphinx uses the file name as the alternative text if none is given.
FIND_INVALID_IMAGES = """() => [...document.images]
  .filter((image) => image.naturalWidth === 0
    || ["", image.getAttribute("src")].includes(image.alt))
  .map((image) => image.src)"""

GET_PROSE = """() => {
  const article = document.querySelector("article.bd-article").cloneNode(true);
  for (const node of article.querySelectorAll("pre, code, script, style, .math"))
    node.remove();
  return article.textContent;
}"""


@cache
def parse_html(path):
    return BeautifulSoup(path.read_text(encoding="utf-8"), "html.parser")


@cache
def read_anchors(path):
    return {element["id"] for element in parse_html(path).find_all(id=True)}


@pytest.fixture(scope="module")
def lesson_page(site_dir):
    """The path of the first lesson that has a solution."""
    return next(
        page_path
        for page_path in NOTEBOOK_BY_PAGE
        if parse_html(site_dir / page_path).select_one("details.solution")
    )


@pytest.fixture(params=["desktop", "phone"])
def viewport_name(request, page):
    page.set_viewport_size(VIEWPORTS[request.param])
    return request.param


def check_math(page):
    expect(page.locator("article .math:not(:has(mjx-container))")).to_have_count(0)
    # MathJax shows an unknown command in red rather than as an error.
    assert page.locator("mjx-merror, mjx-mtext[style*='red']").all_text_contents() == []
    # Dollar signs in prose are math that the Markdown parser did not recognise.
    assert not re.search(r"\$[^\s\d$][^$\n]*\$|\$\$", page.evaluate(GET_PROSE))


def check_images(page):
    assert page.evaluate(FIND_INVALID_IMAGES) == []


def check_overflow(page):
    assert page.evaluate(FIND_OVERFLOWING_ELEMENTS) == []
    page_width = page.evaluate("document.documentElement.scrollWidth")
    assert page_width <= page.viewport_size["width"]


def check_scroll_cues(page):
    assert page.evaluate(FIND_CONTAINERS_WITHOUT_CUE) == []


def check_links(links, site, site_dir):
    for link in links:
        url, anchor = urldefrag(link)
        if url.startswith("http://127.0.0.1"):
            assert url.startswith(site), f"{link} is outside the site's path prefix"
            path = site_dir / unquote(url.removeprefix(site).partition("?")[0])
            assert path.is_file(), link
            assert not anchor or unquote(anchor) in read_anchors(path), link


@pytest.mark.parametrize("page_path", PAGE_PATHS)
def test_page_renders_on_desktop_and_phone(page, site, site_dir, page_path):
    page.goto(site + page_path)
    page.locator("article details").evaluate_all("all => all.forEach(d => d.open = 1)")
    check_math(page)
    check_images(page)
    links = page.evaluate("[...document.links].map((link) => link.href)")
    check_links(links, site, site_dir)
    for name in ["desktop", "phone"]:
        page.set_viewport_size(VIEWPORTS[name])
        wait_for_layout(page)
        check_overflow(page)
        check_scroll_cues(page)


def test_page_checks_fail_on_injected_defects(page, site):
    defects = {
        check_overflow: "<p style='width: 3000px'>wide</p>",
        check_scroll_cues: f"<pre>{'wide' * 99}</pre>",
        check_images: "<img src='data:,' alt='empty'>",
        check_math: r"<p>$\rho$</p>",
    }
    page.goto(site + TEMPLATE_PAGE)
    for check, html in defects.items():
        check(page)
        page.locator("article.bd-article").evaluate(
            "(article, html) => article.insertAdjacentHTML('beforeend', html)", html
        )
        with pytest.raises(AssertionError):
            check(page)


def test_root_redirects_to_welcome_page(page, site):
    page.goto(site)
    page.wait_for_url(site + PAGE_PATHS[0])
    expect(page.locator("article.bd-article h1")).to_be_visible()


def test_sidebar_link_opens_page(page, site, viewport_name):
    page.goto(site + PAGE_PATHS[0])
    link = page.locator(f".bd-docs-nav a[href$='{Path(CHECKLIST_PAGE).name}']")
    if viewport_name == "phone":
        expect(link).not_to_be_in_viewport()
        page.locator("button.primary-toggle:visible").click()
    link.click()
    page.wait_for_url(site + CHECKLIST_PAGE)


def test_sidebar_marks_core_path(page, site):
    page.goto(site + PAGE_PATHS[0])
    links = page.locator(".bd-docs-nav a", has_text="★")
    assert links.evaluate_all("all => all.map((link) => link.href)") == [
        site + page_path
        for page_path, notebook_path in NOTEBOOK_BY_PAGE.items()
        if "Core path." in notebook_path.read_text(encoding="utf-8")
    ]


def test_contents_drawer_closes_on_navigation(page, site):
    page.set_viewport_size(VIEWPORTS["phone"])
    page.goto(site + CHECKLIST_PAGE)
    page.locator("button.secondary-toggle:visible").click()
    page.locator("dialog[open] nav a").last.click()
    expect(page.locator("dialog[open]")).to_have_count(0)
    expect(page.locator("article h2").last).to_be_in_viewport()


def test_solution_is_collapsed_until_clicked(page, site, lesson_page):
    page.goto(site + lesson_page)
    solution = page.locator("article details.solution").first
    contents = solution.locator("pre, .cell_output, > p").all()
    assert contents
    assert not any(element.is_visible() for element in contents)
    solution.locator("summary").click()
    assert all(element.is_visible() for element in contents)


def test_lesson_omits_hidden_code(site_dir, lesson_page):
    text = parse_html(site_dir / lesson_page).select_one("article").get_text()
    assert ".check(" in text
    assert not re.search(
        r"\b(say|claim|Exercise)\(|Not answered yet|Correct\.|%%", text
    )


def test_checklist_state_is_shared_between_tabs_and_can_be_cleared(page, site):
    page.goto(site + CHECKLIST_PAGE)
    page.get_by_role("checkbox").nth(1).check()
    second_tab = page.context.new_page()
    second_tab.goto(site + CHECKLIST_PAGE)
    expect(second_tab.get_by_role("checkbox").nth(1)).to_be_checked()
    expect(second_tab.locator("article input:checked")).to_have_count(1)

    second_tab.get_by_role("checkbox").nth(2).check()
    expect(page.get_by_role("checkbox").nth(2)).to_be_checked()

    second_tab.get_by_role("button", name="Clear all ticks").click()
    page.reload()
    for tab in [page, second_tab]:
        expect(tab.locator("article input:checked")).to_have_count(0)


def test_checklist_prints_on_one_sheet_in_light_theme(page, site):
    get_colour = "getComputedStyle(document.querySelector('article p')).color"
    page.goto(site + CHECKLIST_PAGE)
    light_colour = page.evaluate(get_colour)
    page.emulate_media(color_scheme="dark")
    page.reload()
    dark_colour = page.evaluate(get_colour)
    page.evaluate(f"addEventListener('beforeprint', () => printColour = {get_colour})")
    pdf = page.pdf(format="Letter")
    assert len(re.findall(rb"/Type /Page\b", pdf)) == 1
    assert page.evaluate("printColour") == light_colour != dark_colour
    assert page.evaluate(get_colour) == dark_colour


def download_notebook(page):
    page.locator(".dropdown-download-buttons > button").click()
    with page.expect_download() as download:
        page.locator("a.btn-download-source-button").click()
    assert download.value.suggested_filename == f"{Path(page.url).stem}.ipynb"
    return nbformat.read(download.value.path(), 4)


def get_visible_code(notebook):
    """Return the sources of the code cells that the site shows."""
    return [
        cell.source
        for cell in notebook.cells
        if cell.cell_type == "code" and not cell.metadata.get("tags")
    ]


def test_download_button_saves_standalone_notebook(
    page, site, viewport_name, lesson_page
):
    page.goto(site + lesson_page)
    notebook = download_notebook(page)
    expected = nbformat.read(NOTEBOOK_BY_PAGE[lesson_page], 4)
    assert get_visible_code(notebook) == get_visible_code(expected) != []
    text = "\n".join(cell.source for cell in notebook.cells)
    assert text.count("%pip install") == 1
    assert "](http" in text
    assert "](../" not in text


def test_download_button_works_with_file_url(browser, site_dir, lesson_page):
    expected = nbformat.read(NOTEBOOK_BY_PAGE[lesson_page], 4)
    with browser.new_page() as page:
        page.goto((site_dir / lesson_page).as_uri())
        assert get_visible_code(download_notebook(page)) == get_visible_code(expected)


@pytest.mark.parametrize("page_path", NOTEBOOK_BY_PAGE)
def test_standalone_notebook_links_resolve(site, site_dir, page_path):
    source = make_standalone_notebook(NOTEBOOK_BY_PAGE[page_path], repository=None)
    texts = []
    for cell in nbformat.reads(source, 4).cells:
        if cell.cell_type == "markdown":
            texts.append(re.sub(r"```.*?```", "", cell.source, flags=re.DOTALL))
        for output in cell.get("outputs", []):
            texts.append(output.get("data", {}).get("text/markdown", ""))
    links = re.findall(r"\]\((?!\w+:|#)([^)\s]+)\)", "\n".join(texts))
    assert all(link.startswith("../") for link in links)
    check_links([site + link.removeprefix("../") for link in links], site, site_dir)
