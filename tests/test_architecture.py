"""Imports point one way, those inside functions too."""

import ast
import re
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import fairfront

ROOT = Path(fairfront.__file__).parent
LAYERS = [
    "core",
    "data",
    "io",
    "models",
    "auditing",
    "engines",
    "front",
    "presentation",
    "results",
    "methods",
    "api",
    "cli",
]
MODULES = {
    ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in ROOT.rglob("*.py")
}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names if alias.name in MODULES)
        elif isinstance(node, ast.ImportFrom) and node.module in MODULES:
            for alias in node.names:
                yield name if (name := f"{node.module}.{alias.name}") in MODULES else node.module


GRAPH = {name: set(imports(path)) for name, path in MODULES.items()}


def test_there_is_no_import_circle():
    assert len(list(TopologicalSorter(GRAPH).static_order())) == len(MODULES)


def test_no_layer_imports_a_later_one():
    def layer(module):
        folder = module.split(".")[1]
        return LAYERS.index(folder) if folder in LAYERS else -1

    checked = {name: used for name, used in GRAPH.items() if name not in ("fairfront", "fairfront.__main__")}
    assert not [(name, other) for name, used in checked.items() for other in used if layer(other) > layer(name)]


def test_no_code_passes_its_locals_or_walks_the_stack():
    sources = {name: path.read_text() for name, path in MODULES.items()}
    assert not [
        name for name, text in sources.items() if re.search(r"\blocals\(|currentframe|_getframe|\.stack\(\)", text)
    ]


def test_no_two_classes_share_a_name():
    nodes = (node for path in MODULES.values() for node in ast.parse(path.read_text()).body)
    names = Counter(node.name for node in nodes if isinstance(node, ast.ClassDef))
    assert not [name for name, count in names.items() if count > 1]
