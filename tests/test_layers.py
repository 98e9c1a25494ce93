"""The directories are layers: imports point down, and never take a private name."""

import ast
from pathlib import Path

import pytest

import omibench_lite

PACKAGE = Path(omibench_lite.__file__).parent
LAYERS = [
    {"utils"},
    {"solvers"},
    {"outcomes"},
    {"data"},
    {"simulation"},
    {"learners"},
    {"strategies"},
    {"io"},
    {"results"},
    {"evaluation"},
    {"diagnostics"},
    {"plots"},
    {"analysis", "datasets"},
    {"course"},
    {"__init__"},
]
LAYER_INDEX = {name: index for index, layer in enumerate(LAYERS) for name in layer}
MODULES = sorted(path.relative_to(PACKAGE) for path in PACKAGE.rglob("*.py"))
each_module = pytest.mark.parametrize("module", MODULES, ids=str)


def find_nodes(module, node_type):
    tree = ast.parse((PACKAGE / module).read_text(encoding="utf-8"))
    return [node for node in ast.walk(tree) if isinstance(node, node_type)]


@each_module
def test_imports_point_down(module):
    layer = module.with_suffix("").parts[0]
    for node in find_nodes(module, ast.ImportFrom):
        assert not (node.module or "").startswith("omibench_lite")
        if node.level == len(module.parts):
            for name in [node.module] if node.module else [a.name for a in node.names]:
                assert LAYER_INDEX[name.split(".")[0]] < LAYER_INDEX[layer], name


@each_module
def test_no_private_name_is_imported(module):
    names = [a.name for node in find_nodes(module, ast.ImportFrom) for a in node.names]
    assert [name for name in names if name.startswith("_")] == []
