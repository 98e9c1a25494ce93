"""Sphinx extension: index the built pages by section, for `_static/search.js`.

Sphinx's own index records only which page contains a word, so it can neither link to
the matching section nor tell prose from code.
"""

import json
import re
from dataclasses import asdict, dataclass

from bs4 import BeautifulSoup, Tag
from docutils import nodes
from sphinx.application import Sphinx
from sphinx.util.typing import ExtensionMetadata

INDEX_FILE_NAME = "search_index.js"
# A section of a page, or an object of the API reference.
SECTION_SELECTOR = "section[id], dl.py:has(> dt[id])"
# An excerpt from <details> would reveal a solution or an answer, and the generated
# captions of result tables repeat the same words in every lesson.
EXCLUDED_SELECTOR = (
    "details, script, style, [hidden], .headerlink, .toctree-wrapper, div.math, "
    "table.dataframe, .omibench-caption, thead, .caption-number"
)
IMPORT_STATEMENT = re.compile(
    r"^[ \t]*(?:from \S+ )?import (?:\([^)]*\)|.*)$", re.MULTILINE
)


@dataclass(frozen=True)
class Section:
    """The text under one heading, without its subsections."""

    anchor: str
    heading: str
    paragraphs: list[str]
    code: str


@dataclass(frozen=True)
class Page:
    """A built page. Its first section has the title and the opening paragraphs."""

    path: str
    is_lesson: bool
    sections: list[Section]


def extract_text(element: Tag) -> str:
    """Return the text of `element` on one line, with a table row's cells separated."""
    if element.name == "tr":
        cells = element.find_all(["th", "td"])
        return " · ".join(extract_text(cell) for cell in cells)
    return " ".join(element.get_text().split())


def simplify_tex(source: str) -> str:
    """Return inline TeX without backslashes, or an ellipsis if it contains groups."""
    if "{" in source:
        return "…"
    return source.removeprefix(r"\(").removesuffix(r"\)").replace("\\", "")


def parse_section(element: Tag) -> Section:
    """Parse an element that matches SECTION_SELECTOR and has no subsections."""
    if element.name == "dl":
        anchor = element.dt["id"]
        heading = anchor.replace("omibench_lite.", "ob.", count=1)
    else:
        anchor = element["id"]
        heading = extract_text(element.select_one("h1, h2, h3, h4, h5, h6"))
    paragraphs = element.select("p:not(tr p), tr, li:not(:has(p))")
    code = "\n".join(block.get_text() for block in element.select("pre"))
    return Section(
        anchor=anchor,
        heading=heading,
        paragraphs=[extract_text(paragraph) for paragraph in paragraphs],
        code=" ".join(IMPORT_STATEMENT.sub("", code).split()),
    )


def parse_page(path: str, html: str) -> Page:
    """Parse the HTML of the page at `path`, relative to the site's root."""
    article = BeautifulSoup(html, "html.parser").select_one("article.bd-article")
    for element in article.select(EXCLUDED_SELECTOR):
        element.extract()
    # The search page does not load MathJax, so an excerpt would show TeX source.
    for element in article.select("span.math"):
        element.replace_with(simplify_tex(element.get_text()))
    # Detach all sections first, so that none contains the text of its subsections.
    elements = [element.extract() for element in article.select(SECTION_SELECTOR)]
    return Page(
        path=path,
        is_lesson=path.startswith("notebooks/"),
        sections=[parse_section(element) for element in elements],
    )


def write_index(app: Sphinx, exception: Exception | None) -> None:
    """Write the sections of all pages, in the order of the table of contents."""
    if exception is not None:
        return
    pages = []
    for docname in app.env.collect_relations():
        path = f"{docname}.html"
        html = (app.outdir / path).read_text(encoding="utf-8")
        pages.append(asdict(parse_page(path, html)))
    # A page with a file: URL can load a script, but cannot fetch a JSON file.
    script = f"const searchIndex = {json.dumps(pages, separators=(',', ':'))}\n"
    (app.outdir / "_static" / INDEX_FILE_NAME).write_text(script, encoding="utf-8")


def add_search_scripts(
    app: Sphinx,
    page_name: str,
    template_name: str,
    context: dict[str, object],
    doctree: nodes.document | None,
) -> None:
    """Load the index and search.js on the search page only."""
    if page_name == "search":
        app.add_js_file(INDEX_FILE_NAME, loading_method="defer")
        app.add_js_file("search.js", loading_method="defer")


def setup(app: Sphinx) -> ExtensionMetadata:
    app.connect("html-page-context", add_search_scripts)
    app.connect("build-finished", write_index)
    return {"parallel_read_safe": True}
