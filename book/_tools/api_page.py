"""Write the entries of book/api.md as plain Markdown, which JupyterLab can render."""

import inspect
import pkgutil
import re
from annotationlib import Format
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import omibench_lite

BOOK_DIRECTORY = Path(__file__).resolve().parents[1]
SOURCE_PAGE = BOOK_DIRECTORY / "api.md"
PLAIN_PAGE = BOOK_DIRECTORY / "_static" / "api.md"
PACKAGE = omibench_lite.__name__
DIRECTIVE = re.compile(r"^\.\. (\w+):: ([\w.]+)\n((?: +:.*\n)*)", re.MULTILINE)
OPTION = re.compile(r":([\w-]+):(.*)")
INTRODUCTION = """\
# API

Lessons link here when they are open in JupyterLab.
`make notebooks` writes this page from the docstrings; the site has a typeset one.
"""


def find_entries(page: str) -> Iterator[tuple[str, object]]:
    """Yield the name and value of each function, class and member that `page` shows."""
    module = PACKAGE
    for directive, target, option_lines in DIRECTIVE.findall(page):
        if directive == "currentmodule":
            module = target
        elif directive in ("autofunction", "autoclass", "autoexception"):
            path = target if target.startswith(f"{PACKAGE}.") else f"{module}.{target}"
            name = "ob" + path.removeprefix(PACKAGE)
            value = pkgutil.resolve_name(path)
            yield name, value
            options = {
                option: re.findall(r"\w+", arguments)
                for option, arguments in OPTION.findall(option_lines)
            }
            if "members" in options:
                for member in options["members"] or list_members(value, options):
                    if is_defined_in_package(getattr(value, member, None)):
                        yield f"{name}.{member}", getattr(value, member)


def list_members(owner: type, options: dict[str, list[str]]) -> list[str]:
    """List the names that autodoc shows for `:members:` without arguments."""
    names = dir(owner) if "inherited-members" in options else vars(owner)
    return [
        name
        for name in names
        if not name.startswith("_")
        and name not in options.get("exclude-members", [])
        and has_public_docstring(getattr(owner, name))
    ]


def has_public_docstring(member: object) -> bool:
    docstring = inspect.getdoc(member)
    return bool(docstring) and ":meta private:" not in docstring


def is_defined_in_package(member: object) -> bool:
    """Whether `member` is a method or property that this package defines."""
    if isinstance(member, property):
        member = member.fget
    elif isinstance(member, cached_property):
        member = member.func
    return inspect.isroutine(member) and is_package_module(member.__module__)


def is_package_module(module: str | None) -> bool:
    return (module or "").partition(".")[0] == PACKAGE


def get_parameters(value: object) -> list[inspect.Parameter] | None:
    """The parameters but `self`; None for a property or a third-party `__init__`."""
    function = value.__init__ if inspect.isclass(value) else value
    if not callable(value) or not is_package_module(
        getattr(function, "__module__", "")
    ):
        return None
    signature = inspect.signature(value, annotation_format=Format.STRING)
    return [
        parameter.replace(annotation=parameter.empty)
        for parameter in signature.parameters.values()
        if parameter.name != "self"
    ]


def render_page() -> str:
    sections = [INTRODUCTION]
    for name, value in find_entries(SOURCE_PAGE.read_text(encoding="utf-8")):
        parameters = get_parameters(value)
        signature = "" if parameters is None else inspect.Signature(parameters)
        sections.append(
            f"## {name}\n\n`{name.rpartition('.')[2]}{signature}`\n\n"
            f"```text\n{inspect.getdoc(value)}\n```\n"
        )
    return "\n".join(sections)


if __name__ == "__main__":
    PLAIN_PAGE.write_text(render_page(), encoding="utf-8", newline="\n")
