"""Sphinx extension: the lessons' solutions, numbers and core path."""

from html import escape
from pathlib import Path

import nbformat
from docutils import nodes
from lesson_format import CORE_PATH_LINE, get_lesson_number
from nbformat.v4 import new_markdown_cell
from solutions import extract_title, split_solutions, unfold_solutions
from sphinx.application import Sphinx
from sphinx.config import Config
from sphinx.environment import BuildEnvironment

TEMPLATE_DIRECTORY = Path(__file__).with_name("templates")
# Sphinx builds the menu and assigns section numbers at the default priority, 500.
BEFORE_SPHINX = 400
AFTER_SPHINX = 600


def get_source_path(app: Sphinx, docname: str) -> Path:
    return Path(app.env.doc2path(docname))


def is_lesson(app: Sphinx, docname: str) -> bool:
    return get_source_path(app, docname).suffix == ".ipynb"


def list_lessons(app: Sphinx) -> list[str]:
    return sorted(name for name in app.env.found_docs if is_lesson(app, name))


def is_on_core_path(app: Sphinx, docname: str) -> bool:
    if not is_lesson(app, docname):
        return False
    source = get_source_path(app, docname).read_text(encoding="utf-8")
    return CORE_PATH_LINE.search(source) is not None


def get_menu_entry(app: Sphinx, docname: str) -> nodes.reference:
    return next(app.env.tocs[docname].findall(nodes.reference))


def render_solutions(app: Sphinx, docname: str, source: list[str]) -> None:
    """Unfold each solution into cells, so that it is styled like the other cells."""
    if not is_lesson(app, docname):
        return
    notebook = nbformat.reads(source[0], as_version=4)
    page_cells = []
    for in_solution, cells in split_solutions(unfold_solutions(notebook.cells)):
        if in_solution:
            title, cells = extract_title(cells)
            start_tag = f'<details class="solution"><summary>{escape(title)}</summary>'
            cells.insert(0, new_markdown_cell(start_tag))
            cells.append(new_markdown_cell("</details>"))
        page_cells += [cell for cell in cells if cell.source]
    notebook.cells = page_cells
    source[0] = nbformat.writes(notebook)


def mark_core_lesson(app: Sphinx, doctree: nodes.document) -> None:
    if is_on_core_path(app, app.env.docname):
        star = nodes.abbreviation("", "\N{NO-BREAK SPACE}★", explanation="Core path")
        get_menu_entry(app, app.env.docname).append(star)


def number_lessons(app: Sphinx, env: BuildEnvironment) -> list[str]:
    """Take each lesson's number from its file name, since Sphinx counts from 1."""
    for docname in list_lessons(app):
        number = get_lesson_number(get_source_path(app, docname))
        # The title's anchor is "". A heading that is not listed would get its number.
        headings = env.tocs[docname].findall(nodes.reference)
        env.toc_secnumbers[docname] = {node["anchorname"]: () for node in headings}
        env.toc_secnumbers[docname][""] = (number,)
        env.titles[docname]["secnumber"] = [number]
        get_menu_entry(app, docname)["secnumber"] = [number]
    return []  # no further documents to rewrite


def add_templates(app: Sphinx, config: Config) -> None:
    config.templates_path = [*config.templates_path, str(TEMPLATE_DIRECTORY)]


def link_next_core_lesson(
    app: Sphinx,
    docname: str,
    template_name: str,
    context: dict[str, object],
    doctree: nodes.document | None,
) -> None:
    """Offer the next core lesson in the footer, unless it is the next page anyway."""
    lessons = list_lessons(app)
    if docname not in lessons or not is_on_core_path(app, docname):
        return
    later_lessons = lessons[lessons.index(docname) + 1 :]
    target = next((name for name in later_lessons if is_on_core_path(app, name)), None)
    if target is not None and target != later_lessons[0]:
        context["next_core_lesson"] = {
            "link": app.builder.get_relative_uri(docname, target),
            "title": app.builder.render_partial(app.env.titles[target])["title"],
        }


def setup(app: Sphinx) -> dict[str, bool]:
    app.connect("config-inited", add_templates)
    app.connect("source-read", render_solutions, priority=BEFORE_SPHINX)
    app.connect("doctree-read", mark_core_lesson, priority=AFTER_SPHINX)
    app.connect("env-get-updated", number_lessons, priority=AFTER_SPHINX)
    app.connect("html-page-context", link_next_core_lesson)
    return {"parallel_read_safe": True}
