"""Imports point one way: to an earlier layer, and never round in a circle."""

import ast
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import gknn

# Each of these may import only those before it.
LAYERS = [
    "limits",
    "progress",
    "threads",
    "backends",
    "core",
    "algorithm",
    "screens",
    "planner",
    "index",
    "tables",
    "model",
    "estimators",
    "check",
    "dask",
    "plot",
    "cli",
    "__main__",
]

PACKAGE = Path(gknn.__file__).parent
FILES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in sorted(PACKAGE.rglob("*.py"))
}


def imported_by(path):
    """Return the modules of gknn that a file imports, at its top or inside a function."""
    package = ".".join(path.parent.relative_to(PACKAGE.parent).parts)
    names = set()
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            names.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            source = resolve_name("." * node.level + (node.module or ""), package)
            names.update(module_of(source, alias.name) for alias in node.names)
        elif isinstance(node, ast.Attribute) and ast.unparse(node.value) == "gknn":
            names.add(module_of("gknn", node.attr))
    return names & FILES.keys()


def module_of(source, name):
    """Return the module that `from source import name` loads."""
    if source == "gknn" and name in gknn.__all__:  # a public name, loaded on first use
        return getattr(gknn, name).__module__
    return f"{source}.{name}" if f"{source}.{name}" in FILES else source


def imports():
    return {module: imported_by(path) - {"gknn"} for module, path in FILES.items()}


def layer(module):
    return LAYERS.index(module.split(".")[1])


def test_every_module_is_in_a_layer():
    assert {module.split(".")[1] for module in FILES if module != "gknn"} <= set(LAYERS)


def test_imports_point_to_earlier_layers():
    pairs = [(module, other) for module, others in imports().items() for other in sorted(others)]
    assert len(pairs) > len(FILES)
    assert [f"{a} imports {b}" for a, b in pairs if layer(b) > layer(a)] == []


def test_there_are_no_import_circles():
    TopologicalSorter(imports()).prepare()  # its CycleError names the modules
