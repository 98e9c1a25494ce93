"""Read a lesson's script as notebook cells for the site and JupyterLab.

A cell's role is inferred from its code, so that authors write no tags.
"""

import ast
import os
import re
from collections.abc import Iterable, Iterator
from enum import Enum, auto
from pathlib import Path

import nbformat
from nbformat import NotebookNode

from omibench_lite import datasets
from omibench_lite.course import parse_settings

NOTEBOOKS = Path(__file__).resolve().parents[2] / "notebooks"
HEADING = re.compile(r"^(?=#+ )", re.MULTILINE)
TIME_LINE = re.compile(r"\*\*Time:\*\* (\d+) minutes.*")
CORE_PATH_LINE = re.compile(r"\*\*Time:\*\*.*Core path\.")
DOWNLOAD_FUNCTIONS = r"(.*\.)?(labour_onset|datasets\.files)"

# The environment of a lesson's kernel when it is built or tested.
STRICT_ENVIRONMENT = {
    "OMIBENCH_STRICT": "1",
    "MPLBACKEND": "module://matplotlib_inline.backend_inline",
    "TQDM_DISABLE": "1",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
}
NOTEBOOK_METADATA = {
    "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
    "language_info": {"name": "python", "pygments_lexer": "ipython3"},
}
SETTINGS_COMMENT = """\
# Settings. The text describes these default values.
# If you change one, run all cells again."""


class Role(Enum):
    """What a cell is for."""

    PROSE = auto()
    CODE = auto()
    SETTINGS = auto()
    SETTINGS_CHECK = auto()
    SAY = auto()
    CHECKER = auto()
    ANSWER = auto()
    CLAIM = auto()


# The first line of each hidden cell, which is all that JupyterLab displays of it.
HIDDEN_CELL_MAGICS = {
    Role.SETTINGS_CHECK: "%%check_settings against their defaults and allowed values",
    Role.SAY: "%%hidden Code that writes the text below.",
    Role.CHECKER: "%%hidden Contains the answer. Run this cell without opening it.",
}
SITE_TAGS = {
    Role.SETTINGS_CHECK: "remove-cell",
    Role.SAY: "remove-input",
    Role.CHECKER: "remove-cell",
    Role.ANSWER: "remove-output",
}
# The first function that a cell calls, in this order, decides its role.
ROLES_BY_FUNCTION = {
    "Exercise": Role.CHECKER,
    "say": Role.SAY,
    "claim": Role.CLAIM,
    r"exercise_\d+\.check": Role.ANSWER,
}


def find_lesson_scripts() -> list[Path]:
    return sorted(NOTEBOOKS.glob("[0-9][0-9]_*.py"))


def get_lesson_number(lesson: Path) -> int:
    return int(lesson.name[:2])


def get_skip_reason(lesson: Path) -> str | None:
    """Explain why a lesson cannot run offline, or return None if it can."""
    source = lesson.with_suffix(".py").read_text(encoding="utf-8")
    if not find_calls(source, DOWNLOAD_FUNCTIONS):
        return None
    if os.environ.get("OMIBENCH_STUDIES_DIR") or datasets.is_cache_complete():
        return None
    return "the lesson needs a real study; run `make data` or set OMIBENCH_STUDIES_DIR"


def strip_magic(source: str) -> str:
    """Return a cell's Python code, without the line of its cell magic."""
    return re.sub(r"\A%%.*\n", "", source)


def find_calls(source: str, pattern: str) -> list[ast.Call]:
    """Find the calls of functions whose dotted name matches the regex `pattern`."""
    return [
        node
        for node in ast.walk(ast.parse(strip_magic(source)))
        if isinstance(node, ast.Call) and re.fullmatch(pattern, ast.unparse(node.func))
    ]


def get_role(cell: NotebookNode) -> Role:
    if cell.cell_type != "code":
        return Role.PROSE
    if cell.source.startswith("# Settings"):
        return Role.SETTINGS
    if cell.source.startswith("%%check_settings"):
        return Role.SETTINGS_CHECK
    for pattern, role in ROLES_BY_FUNCTION.items():
        if find_calls(cell.source, pattern):
            return role
    return Role.CODE


def select_cells(cells: Iterable[NotebookNode], *roles: Role) -> list[NotebookNode]:
    return [cell for cell in cells if get_role(cell) in roles]


def remove_claims(cells: Iterable[NotebookNode]) -> list[NotebookNode]:
    return [cell for cell in cells if get_role(cell) is not Role.CLAIM]


def is_in_solution(cell: NotebookNode) -> bool:
    return "solution" in cell.metadata.get("tags", [])


def join_prose(cells: Iterable[NotebookNode]) -> str:
    return "\n\n".join(cell.source for cell in select_cells(cells, Role.PROSE))


def find_headings(markdown: str) -> list[str]:
    return re.findall(r"^#+ (.+)$", markdown, re.MULTILINE)


def group_exercises(cells: Iterable[NotebookNode]) -> dict[str, list[NotebookNode]]:
    """Map each exercise's number, such as "3.1", to its cells."""
    exercises = {}
    section = []
    for cell in cells:
        for title in find_headings(join_prose([cell])):
            section = []
            match = re.match(r"Exercise (\d+\.\d+): \S", title)
            if match and match[1] in exercises:
                raise ValueError(f"Two exercises have the number {match[1]}.")
            if match:
                exercises[match[1]] = section
        section.append(cell)
    return exercises


def read_lesson(script: Path) -> NotebookNode:
    """Read a script as a notebook that includes its claims and unfolded solutions."""
    import jupytext  # not installed in the environment that builds the site

    script_cells = jupytext.read(script, fmt="py:percent").cells
    cells = []
    for cell, in_solution in _mark_solutions(_insert_settings_check(script_cells)):
        role = get_role(cell)
        cell.metadata = nbformat.from_dict(_build_metadata(cell, in_solution))
        if role is Role.PROSE:
            # JupyterLab cannot render book/api.md; api_page.py writes a plain copy.
            cell.source = cell.source.replace(
                "](../book/api.md", "](../book/_static/api.md"
            )
        elif role in (Role.SAY, Role.CHECKER):
            cell.source = f"{HIDDEN_CELL_MAGICS[role]}\n{cell.source}"
        cells.append(cell)
    # Claims are not counted, so that editing them leaves the stored notebook valid.
    for index, cell in enumerate(remove_claims(cells)):
        cell.id = f"cell-{index}"
    return nbformat.v4.new_notebook(cells=cells, metadata=NOTEBOOK_METADATA)


def _insert_settings_check(cells: Iterable[NotebookNode]) -> Iterator[NotebookNode]:
    """Follow the settings cell with a hidden copy, which holds the defaults."""
    for cell in cells:
        if get_role(cell) is not Role.SETTINGS:
            yield cell
            continue
        assignments = cell.source.partition("\n")[2]
        parse_settings(assignments)  # raises if a setting is malformed
        cell.source = f"{SETTINGS_COMMENT}\n{assignments}"
        yield cell
        magic = HIDDEN_CELL_MAGICS[Role.SETTINGS_CHECK]
        yield nbformat.v4.new_code_cell(f"{magic}\n{assignments}")


def _mark_solutions(
    cells: Iterable[NotebookNode],
) -> Iterator[tuple[NotebookNode, bool]]:
    """Pair each cell with whether it lies between `# Solution` and the next heading."""
    in_solution = False
    for cell in cells:
        heading = HEADING.search(cell.source)
        if cell.cell_type == "code":
            in_solution = in_solution or cell.source.startswith("# Solution")
        elif in_solution and heading:
            explanation = cell.source[: heading.start()].strip()
            if explanation:
                yield nbformat.v4.new_markdown_cell(explanation), True
            cell.source = cell.source[heading.start() :]
            in_solution = False
        yield cell, in_solution


def _build_metadata(cell: NotebookNode, in_solution: bool) -> dict[str, object]:
    """The site reads "tags" and "mystnb"; JupyterLab reads "jupyter"."""
    role = get_role(cell)
    tags = [SITE_TAGS[role]] if role in SITE_TAGS else []
    if in_solution:
        tags.append("solution")
    figure_options = {
        group: {option: cell.metadata[option]}
        for group, option in [("image", "alt"), ("figure", "caption")]
        if option in cell.metadata
    }
    metadata = {
        "tags": tags,
        "mystnb": figure_options,
        "jupyter": {"source_hidden": True} if role in HIDDEN_CELL_MAGICS else {},
    }
    return {key: value for key, value in metadata.items() if value}
