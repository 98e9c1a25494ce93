"""Solutions run when a lesson is built, and are stored as collapsed Markdown.

Run All can therefore neither reveal one nor let it change the reader's variables.
The folded cell keeps its source cells in its metadata, for the tests and the site.
"""

import re
from collections.abc import Iterator
from copy import deepcopy
from html import escape
from itertools import groupby
from pathlib import Path

from lesson_format import (
    HEADING,
    HIDDEN_CELL_MAGICS,
    Role,
    find_calls,
    get_role,
    is_in_solution,
)
from nbformat import NotebookNode, from_dict
from nbformat.v4 import new_code_cell, new_markdown_cell

type Cells = list[NotebookNode]

LOAD_GUARD = f"""\
__import__("sys").path.append({str(Path(__file__).parent)!r})
%load_ext solution_guard"""
DEFAULT_SETTINGS_NOTE = "*These values are for the lesson's default settings.*"
# The width in pixels of a figure of `course.setup`.
DEFAULT_FIGURE_WIDTH = 640


def split_solutions(cells: Cells) -> list[tuple[bool, Cells]]:
    """Group consecutive cells by whether they belong to a solution."""
    return [(key, list(group)) for key, group in groupby(cells, is_in_solution)]


def add_guards(cells: Cells) -> Cells:
    """Return the cells to execute, with solutions and claims under `solution_guard`.

    The result shares all cells but the claims with `cells`, which therefore receive
    their outputs when it is executed.
    """
    guarded = [_create_guard(LOAD_GUARD)]
    for in_solution, group in split_solutions(cells):
        group = [_guard_claims(cell) for cell in group]
        if in_solution:
            end = _create_guard(f"%end_solution {_get_exercise_arguments(guarded)}")
            group = [_create_guard("%begin_solution"), *group, end]
        guarded += group
    return guarded


def _guard_claims(cell: NotebookNode) -> NotebookNode:
    if get_role(cell) is Role.CLAIM:
        return _create_guard(f"%%run_claims\n{cell.source}")
    return cell


def _create_guard(source: str) -> NotebookNode:
    # nbval compares outputs only if a cell has an execution count.
    return new_code_cell(source, execution_count=1, metadata={"guard": True})


def _get_exercise_arguments(preceding_cells: Cells) -> str:
    """Build the arguments of `%end_solution` from the section before a solution."""
    name = ""
    question = ""
    for cell in reversed(preceding_cells):
        if "guard" in cell.metadata:
            continue
        if get_role(cell) is Role.ANSWER:
            name = find_calls(cell.source, r"exercise_\d+\.check")[0].func.value.id
        elif get_role(cell) is Role.PROSE:
            question += HEADING.split(cell.source)[-1]
            if HEADING.search(cell.source):
                break
    return f"{name} --integer" if name and "whole number" in question else name


def extract_title(solution: Cells) -> tuple[str, Cells]:
    """Split a solution into the title in its first comment, and the remaining cells."""
    cells = deepcopy(solution)
    match = re.search(r"^# (Solution.*)\n*((?s:.*))", cells[0].source, re.MULTILINE)
    cells[0].source = match[2]
    return match[1], cells


def fold_solutions(cells: Cells) -> Cells:
    """Replace each solution by one Markdown cell, and renumber the code cells."""
    folded = []
    for in_solution, group in split_solutions(deepcopy(cells)):
        folded += [_fold_solution(group)] if in_solution else group
    code_cells = [cell for cell in folded if cell.cell_type == "code"]
    for count, cell in enumerate(code_cells, start=1):
        _set_execution_count(cell, count)
    return folded


def unfold_solutions(cells: Cells) -> Cells:
    """Invert `fold_solutions`."""
    unfolded = []
    for cell in deepcopy(cells):
        source_cells = from_dict(cell.metadata.get("solution", [cell]))
        for name, attachment in cell.get("attachments", {}).items():
            for bundle in find_figures(source_cells):
                if bundle["image/png"] == name:
                    bundle.update(attachment)
        unfolded += source_cells
    return unfolded


def find_figures(cells: Cells) -> list[NotebookNode]:
    """Return the MIME bundle of each output that holds a PNG image."""
    outputs = [output for cell in cells for output in cell.get("outputs", [])]
    return [output.data for output in outputs if "image/png" in output.get("data", {})]


def _set_execution_count(cell: NotebookNode, count: int) -> None:
    for node in [cell, *cell.get("outputs", [])]:
        if "execution_count" in node:
            node.execution_count = count


def _fold_solution(solution: Cells) -> NotebookNode:
    attachments = {}
    for number, bundle in enumerate(find_figures(solution), start=1):
        name = f"{solution[0].id}-{number}.png"
        attachments[name] = {"image/png": bundle["image/png"]}
        bundle["image/png"] = name
    for cell in solution:
        _set_execution_count(cell, 0)
    title, cells = extract_title(solution)
    paragraphs = [
        f"<details><summary>{escape(title)}</summary>",
        *(paragraph for cell in cells for paragraph in _render_markdown(cell)),
        DEFAULT_SETTINGS_NOTE,
        "</details>",
    ]
    folded = new_markdown_cell("\n\n".join(paragraphs), id=solution[0].id)
    folded.metadata["solution"] = solution
    if attachments:
        folded["attachments"] = attachments
    return folded


def _render_markdown(cell: NotebookNode) -> Iterator[str]:
    """Yield the paragraphs that display a cell and its outputs."""
    if cell.cell_type != "code":
        yield cell.source
        return
    if cell.source and get_role(cell) not in HIDDEN_CELL_MAGICS:
        yield _render_code_block("python", cell.source)
    for output in cell.outputs:
        data = output.get("data", {"text/plain": output.get("text")})
        if "image/png" in data:
            alt = cell.metadata.get("mystnb", {}).get("image", {}).get("alt", "")
            size = output.metadata.get("image/png", {})
            width = size.get("width", DEFAULT_FIGURE_WIDTH)
            source = f"attachment:{data['image/png']}"
            yield f'<img src="{source}" alt="{escape(alt)}" width="{width}">'
        elif "text/markdown" in data:
            yield data["text/markdown"]
        elif "text/html" in data:
            # Markdown ends an HTML block at a blank line, and shows styles as text.
            html = re.sub(r"<style.*?</style>", "", data["text/html"], flags=re.DOTALL)
            yield re.sub(r"\s*\n\s*", "\n", html)
        else:
            yield "**Result**"
            yield _render_code_block("text", data["text/plain"].rstrip())


def _render_code_block(language: str, text: str) -> str:
    # Inside <details>, JupyterLab leaves no margin under a code block.
    return f"```{language}\n{text}\n```\n\n<p></p>"
