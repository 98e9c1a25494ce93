"""The diagrams are self-contained, and legible at the width of a phone."""

from pathlib import Path
from xml.etree import ElementTree

import pytest

DIAGRAM_DIRECTORY = Path(__file__).resolve().parents[1] / "book/diagrams"
# A downloaded lesson embeds its diagrams.
MAX_FILE_BYTES = 12_000
# Slightly less than the article's width in a viewport of 390 px.
PHONE_WIDTH_PX = 350
MIN_FONT_SIZE_PX = 12
# A narrow and a wide fallback font.
FONT_FAMILIES = ["Arial, sans-serif", "Verdana, DejaVu Sans"]

for_each_diagram = pytest.mark.parametrize(
    "path", sorted(DIAGRAM_DIRECTORY.glob("*.svg")), ids=lambda path: path.stem
)

# Labels that are too small, touch the frame or overlap another label. A bounding box
# is taller than its glyphs, so two lines may overlap by 2 px.
FIND_ILLEGIBLE_LABELS = """(minFontSize) => {
  const frame = document.querySelector("svg").getBoundingClientRect();
  const labels = [...document.querySelectorAll("text")].map((node) => ({
    text: node.textContent,
    box: node.getBoundingClientRect(),
    fontSize: parseFloat(getComputedStyle(node).fontSize) * node.getScreenCTM().a,
  }));
  const intersects = (a, b) => a.left < b.right && b.left < a.right
    && a.top + 2 < b.bottom && b.top + 2 < a.bottom;
  const isInFrame = (box) => box.left > frame.left + 4 && box.right < frame.right - 4
    && box.top > frame.top + 4 && box.bottom < frame.bottom - 4;
  return labels
    .filter((label) => label.fontSize < minFontSize || !isInFrame(label.box)
      || labels.some((other) => other !== label && intersects(label.box, other.box)))
    .map((label) => label.text);
}"""


@pytest.fixture(scope="module")
def blank_page(browser):
    with browser.new_page() as page:
        yield page


@for_each_diagram
def test_diagram_is_small_titled_and_self_contained(path):
    source = path.read_text(encoding="utf-8")
    svg = ElementTree.fromstring(source)
    assert path.stat().st_size < MAX_FILE_BYTES
    assert svg.findtext("{*}title")
    assert svg.findtext("{*}desc")
    assert {"width", "height", "viewBox"} <= set(svg.attrib)
    assert "href" not in source
    assert source.count("url(") == source.count("url(#")


@for_each_diagram
@pytest.mark.parametrize("font_family", FONT_FAMILIES)
def test_labels_are_legible_at_phone_width(blank_page, path, font_family):
    style = f"width: {PHONE_WIDTH_PX}px; height: auto; font-family: {font_family}"
    source = path.read_text(encoding="utf-8")
    blank_page.set_content(f"<style>svg {{ {style} }}</style>{source}")
    assert blank_page.evaluate(FIND_ILLEGIBLE_LABELS, MIN_FONT_SIZE_PX) == []
