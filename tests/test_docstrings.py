"""Every public callable documents each of its parameters."""

import inspect
import re

import api_page
import pytest

import omibench_lite as ob
from omibench_lite import course

# A dataclass may document its fields as attributes.
SECTION = re.compile(r"^(?:Args|Attributes):\n((?:(?: .*)?\n)*)", re.MULTILINE)
ENTRY = re.compile(r"^ {4}\*{0,2}(\w+)(?: \(.*\))?:\s+\S", re.MULTILINE)

PUBLIC_OBJECTS = {
    **dict(api_page.find_entries(api_page.SOURCE_PAGE.read_text(encoding="utf-8"))),
    **{f"ob.{name}": getattr(ob, name) for name in ob.__all__},
    **{f"course.{name}": getattr(course, name) for name in course.__all__},
    "course.Exercise.check": course.Exercise.check,
    "course.Exercise.objection": course.Exercise.objection,
}


def find_undocumented_parameters(value):
    # A subclass refers to its base class for the parameters that it inherits.
    owners = inspect.getmro(value) if inspect.isclass(value) else [value]
    sections = SECTION.findall("".join(f"{inspect.getdoc(o)}\n" for o in owners))
    documented = ENTRY.findall("".join(sections))
    names = [parameter.name for parameter in api_page.get_parameters(value)]
    public_names = [name for name in names if not name.startswith("_")]
    return [name for name in public_names if name not in documented]


@pytest.mark.parametrize(
    "name", [name for name, v in PUBLIC_OBJECTS.items() if api_page.get_parameters(v)]
)
def test_every_parameter_is_documented(name):
    assert find_undocumented_parameters(PUBLIC_OBJECTS[name]) == []


def test_parameter_outside_args_section_is_undocumented(monkeypatch):
    docstring = "Mentions holds.\n\nArgs:\n    statement: A.\n\nRaises:\n    holds: B."
    monkeypatch.setattr(course.claim, "__doc__", docstring)
    assert find_undocumented_parameters(course.claim) == ["holds"]
