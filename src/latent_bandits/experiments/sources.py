"""Digests of our own source, which are blind to comments, docstrings and the names of modules."""

import ast
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from latent_bandits.experiments.fingerprints import OURS, fingerprint

PACKAGE_FOLDER = Path(__file__).parents[1]


def read_sources() -> dict[str, bytes]:
    """The source of each of our modules, as it is on disk."""
    sources = {}
    for path in PACKAGE_FOLDER.rglob("*.py"):
        name = ".".join([OURS, *path.relative_to(PACKAGE_FOLDER).with_suffix("").parts])
        with suppress(OSError):  # an editor's lock file
            sources[name.removesuffix(".__init__")] = path.read_bytes()
    return sources


_AT_IMPORT = read_sources()


def source_digest(modules: Iterable[str], on_disk: Mapping[str, bytes]) -> str:
    """Changes with the code of `modules`, and of all our modules that they import, however indirectly."""
    # After an edit this process still runs the old code, and a new worker the new. So both count.
    return fingerprint({_closure_digest(modules, sources) for sources in (_AT_IMPORT, on_disk)})


def _closure_digest(modules: Iterable[str], sources: Mapping[str, bytes]) -> str:
    reached: dict[str, _Module] = {}
    links: list[tuple[str, str, str]] = []
    waiting = list(modules)
    while waiting:
        if (name := waiting.pop()) in reached or name not in sources:
            continue
        reached[name] = _parsed(sources[name])
        for alias, path in reached[name].imports:
            module, _, member = (path, "", "") if path in sources else path.rpartition(".")
            links.append((name, f"{member} as {alias}", module))
            waiting.append(module)
    bodies = {name: module.body for name, module in reached.items()}
    edges = sorted((bodies[importer], what, bodies.get(imported, "")) for importer, what, imported in links)
    return fingerprint(repr((sorted(bodies.values()), edges)))


class _Module(NamedTuple):
    """A digest of all but the imports from our package, and the alias and the full path of each of those."""

    body: str
    imports: list[tuple[str, str]]


@cache
def _parsed(source: bytes) -> _Module:
    stripper = _Stripper()
    try:
        return _Module(fingerprint(ast.dump(stripper.visit(ast.parse(source)))), stripper.imports)
    except SyntaxError:  # an edit in progress
        return _Module(fingerprint(source), [])


class _Stripper(ast.NodeTransformer):
    """Takes out docstrings and imports from our package, and lists the imports."""

    def __init__(self) -> None:
        self.imports: list[tuple[str, str]] = []

    def visit_Expr(self, node: ast.Expr) -> ast.AST | None:
        return None if isinstance(node.value, ast.Constant) else node

    def visit_Import(self, node: ast.Import) -> ast.AST:
        self.imports += [(each.asname or "", each.name) for each in node.names if each.name.startswith(OURS)]
        return node

    def visit_ImportFrom(self, node: ast.ImportFrom) -> ast.AST | None:
        if not (node.module or "").startswith(OURS):
            return node
        self.imports += [(each.asname or each.name, f"{node.module}.{each.name}") for each in node.names]
        return None
