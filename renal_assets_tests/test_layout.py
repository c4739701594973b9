"""Imports point one way."""

import ast
import graphlib

from renal_assets_tests.support import REPOSITORY

LAYERS = [
    "__main__",
    "cli",
    "__init__",
    "api definitions",
    "defs",
    "review",
    "pipeline",
    "methods",
    "steps",
    "report demo results study",
    "imaging networks clustering statistics",
    "errors features deferred",
]
DEPTH = {name: depth for depth, layer in enumerate(LAYERS) for name in layer.split()}


def import_graph():
    """By module, those that it imports: at the top, in a function or for types alone."""
    package = REPOSITORY / "renal_assets"
    paths = {p.relative_to(package).with_suffix("").parts: p for p in package.rglob("*.py")}

    def module(dotted):
        root, *parts = dotted.split(".")
        found = (own for own in (tuple(parts), (*parts, "__init__")) if own in paths)
        return next(found, None) if root == "renal_assets" else None

    graph = {name: set() for name in paths}
    for name, path in paths.items():
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom):
                assert not node.level, path
                graph[name] |= {
                    module(f"{node.module}.{alias.name}") or module(node.module)
                    for alias in node.names
                }
            elif isinstance(node, ast.Import):
                graph[name] |= {module(alias.name) for alias in node.names}
    return {name: imported - {None} for name, imported in graph.items()}


def test_imports_point_down_the_layers():
    edges = [(name, other) for name, imported in import_graph().items() for other in imported]
    assert len(edges) > 500
    assert [edge for edge in edges if DEPTH[edge[0][0]] > DEPTH[edge[1][0]]] == []
    assert {other[0] for name, other in edges if name[0] == "networks"} == {"networks"}


def test_no_cycle_joins_modules_packages_or_methods():
    graph = import_graph()
    for owner in (lambda name: name, lambda name: name[: 2 if name[0] == "methods" else 1]):
        joined = {}
        for name, imported in graph.items():
            joined.setdefault(owner(name), set()).update(set(map(owner, imported)) - {owner(name)})
        graphlib.TopologicalSorter(joined).prepare()


def test_no_module_is_long():
    paths = (REPOSITORY / "renal_assets").rglob("*.py")
    assert [path.name for path in paths if len(path.read_text().splitlines()) > 300] == []
