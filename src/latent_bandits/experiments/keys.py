"""Naming each job of a grid by a hash of its settings and of the user's source.

A key tells apart what the user asked for. It need not see every edit, since `resuming` replays a stored run
before it trusts the rest. It must be the same in every process and release, so it holds nothing of our code
but public names and the settings that are not at their defaults. Describing a value differently loses the
runs of every folder.
"""

import ast
import dataclasses
import hashlib
import inspect
import linecache
import platform
import site
import sys
import sysconfig
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Set
from contextlib import suppress
from functools import cache, cached_property, lru_cache, partial
from importlib.metadata import version
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from latent_bandits.experiments.grid import ExperimentGrid, Instance
from latent_bandits.formats.definitions import SystemDocument
from latent_bandits.formats.experiment import BenchmarkEntry, GridCell, GridSettings, InheritedRuns, Manifest
from latent_bandits.model.action_sets import ActionSet, action_set_document
from latent_bandits.model.environment import Environment
from latent_bandits.model.response import Response
from latent_bandits.model.system import System, to_document
from latent_bandits.planning.result import Plan

_OURS = __name__.partition(".")[0]
_PACKAGES = ("latent-bandits", "numpy", "scipy", "numba")
_LIBRARY_FOLDERS = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())


@cache
def package_versions() -> dict[str, str]:
    """The releases that the numbers depend on."""
    return {package: version(package) for package in _PACKAGES}


def manifest_of(grid: ExperimentGrid, hash_of: Callable[[object], str]) -> Manifest:
    """Labels are no part of a key, so what is only renamed is not run again.

    Two labels with the same hash may still differ in what a hash cannot see, so they never share a result.
    """
    measure = hash_of(grid.measure)
    benchmarks: dict[tuple[Instance, int], str] = {}
    policies: dict[tuple[Instance, str], str] = {}
    seen: Counter[object] = Counter()

    def numbered(value: object, among: object) -> str:
        seen[among, (digest := hash_of(value))] += 1
        return _digest(digest, seen[among, digest])

    for instance, setup in grid.setups.items():
        system = numbered([setup.environment, setup.action_set], among=instance.seed)
        for horizon, benchmark in setup.benchmarks.items():
            benchmarks[instance, horizon] = _digest(system, instance.seed, hash_of(benchmark), horizon)
        for label, policy in setup.policies.items():
            policies[instance, label] = numbered(policy, among=instance)
    runs = []
    for cell in grid.cells():
        instance = grid.instance_of(cell)
        parts = benchmarks[instance, cell.horizon], policies[instance, cell.policy], measure, cell.seed
        runs.append((cell, _digest(*parts)))
    return Manifest(
        versions=package_versions() | {"python": platform.python_version(), "platform": platform.platform()},
        settings=_settings(grid),
        benchmarks=[
            BenchmarkEntry(label, horizon, seed, key) for ((label, seed), horizon), key in benchmarks.items()
        ],
        runs=runs,
        failures={},
    )


def benchmark_keys(listed: Manifest | InheritedRuns) -> dict[GridCell, str]:
    """The key of each run's benchmark."""
    keys = {(system, horizon, seed): key for system, horizon, seed, key in listed.benchmarks}
    return {
        cell: keys.get((cell.system, cell.horizon, cell.seed))
        or keys.get((cell.system, cell.horizon, None), "")
        for cell, _ in listed.runs
    }


def _settings(grid: ExperimentGrid) -> GridSettings:
    firsts = grid.first_setups()
    benchmarks = (each for setup in firsts.values() for each in setup.benchmarks.values())
    return GridSettings(
        systems={label: _described(grid, label, setup.environment) for label, setup in firsts.items()},
        action_sets={label: action_set_document(setup.action_set) for label, setup in firsts.items()},
        policies={
            name: {label: _shown(policy) for label, policy in setup.policies.items()}
            for name, setup in firsts.items()
        },
        horizons=grid.horizons,
        seeds=grid.seeds,
        benchmark="; ".join(dict.fromkeys(map(_shown, benchmarks))),
    )


def _described(grid: ExperimentGrid, label: str, first: Environment) -> SystemDocument | str:
    if Instance(label, None) not in grid.setups:
        return f"Drawn for each seed. Seed {grid.seeds[0]} has {_shown(first)}."
    return to_document(first) if isinstance(first, System) else _shown(first)


def _shown(value: object) -> str:
    """The repr of `value`, or its attributes where that would only be an address."""
    if type(value).__repr__ is not object.__repr__:
        return repr(value)
    settings = (f"{name}={setting!r}" for name, setting in getattr(value, "__dict__", {}).items())
    return f"{type(value).__name__}({', '.join(settings)})"


class Hasher:
    """Hashes settings, with the source of the user's classes and functions and the globals that those name.

    A hash of a pickle would not do. It holds the module and the private attributes of each of our classes,
    and of the user's code either the name alone or bytecode with its line numbers.

    Attributes:
        caches: The user's functions under `functools.cache` that it has met.
    """

    def __init__(self) -> None:
        self.caches: list[Any] = []

    def hash(self, value: object) -> str:
        """The same for equal settings and source, whatever was hashed before."""
        # Each value is held, so that no other takes its id.
        seen: dict[int, tuple[object, str]] = {}

        def visit(value: object) -> str:
            if isinstance(value, np.number | np.bool_ | np.str_):
                return repr(value.item())
            if value is None or type(value) in (bool, int, float, complex, str, bytes):
                return repr(value)
            if id(value) not in seen:
                seen[id(value)] = value, "cycle"
                if isinstance(value, Set):
                    parts = sorted(map(visit, value))
                else:
                    parts = list(map(visit, self._parts(value)))
                seen[id(value)] = value, _digest(*parts)
            return seen[id(value)][1]

        return visit(value)

    def _parts(self, value: Any) -> list[object]:
        """What stands for `value`, which is hashed in turn."""
        if type(value) in (list, tuple):
            return ["list", *value]
        if type(value) is dict:
            return ["dict", *value.items()]
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            return [str(value.dtype), value.shape, hashlib.sha256(value.tobytes()).hexdigest()]
        if isinstance(value, type):
            return _class_parts(value)
        if isinstance(value, FunctionType):
            return _function_parts(value)
        if isinstance(value, ModuleType):
            return [value.__name__.partition(".")[0]]
        if isinstance(value, property):
            return [value.fget, value.fset]
        if isinstance(value, cached_property):
            return [value.func]
        # Static methods, class methods, caches and Numba's kernels.
        wraps = isinstance(value, classmethod) or (callable(value) and not isinstance(value, partial))
        if wraps and not inspect.ismethod(value) and hasattr(value, "__wrapped__"):
            if hasattr(type(value), "cache_clear") and not _is_library(value.__module__):
                self.caches.append(value)
            return [value.__wrapped__]
        return _instance_parts(value)


def _instance_parts(value: Any) -> list[object]:
    """One of our objects counts by its public settings, and any other by what pickle would keep of it."""
    kind = type(value)
    if isinstance(value, System):
        document = to_document(value).model_dump(exclude={"name"}, exclude_defaults=True)
        # An array of zeros is how a system holds a term that it does not have.
        terms = {name: term for name, term in document.items() if not isinstance(term, list) or np.any(term)}
        added = {} if kind is System else _attributes_besides(value, vars(System.paper()).keys())
        return [kind, value.order, value.levers, sorted(terms.items()), added]
    if isinstance(value, ActionSet):
        return ["ActionSet", action_set_document(value).model_dump(exclude_defaults=True)]
    if isinstance(value, Response):
        return [kind, value.markov, value.constant, value.additive, value.same_round]
    if isinstance(value, Plan):
        actions = value.sequence.head, value.sequence.cycle, value.sequence.repeats, value.sequence.tail
        return [kind, actions, value.value, value.upper_bound, value.action_set]
    if dataclasses.is_dataclass(kind):
        fields = dataclasses.fields(kind)
        ours = _is_ours(kind.__module__)
        settings = {
            field.name: getattr(value, field.name, None)
            for field in fields
            if not (ours and not field.init) and not _is_default(value, field)
        }
        added = {} if ours else _attributes_besides(value, {field.name for field in fields})
        return [kind, sorted(settings.items()), added]
    try:
        reduced = value.__reduce_ex__(4)
    except Exception:  # a lock or an open file, which has nothing that counts
        return [kind, getattr(value, "__dict__", None)]
    if isinstance(reduced, str):
        return [reduced]
    return [kind, *(list(part) if isinstance(part, Iterator) else part for part in reduced[1:])]


def _attributes_besides(value: object, names: Set[str]) -> dict[str, object]:
    return {name: held for name, held in getattr(value, "__dict__", {}).items() if name not in names}


def _is_default(value: object, field: dataclasses.Field[Any]) -> bool:
    """Only for our classes, which may gain fields. To edit a default of the user's is to change a setting."""
    ours = (kind for kind in type(value).__mro__ if _is_ours(kind.__module__))
    if not any(field in getattr(kind, "__dataclass_fields__", {}).values() for kind in ours):
        return False
    default = field.default if field.default_factory is dataclasses.MISSING else field.default_factory()
    held = getattr(value, field.name)
    with suppress(ValueError):  # an array has no truth value
        return held is default or (not isinstance(held, np.ndarray) and bool(held == default))
    return False


def _class_parts(kind: type) -> list[object]:
    if _is_library(kind.__module__):
        return [kind.__module__.partition(".")[0], kind.__qualname__]
    # What Python or a decorator adds to a class differs between versions, and after a first pickling.
    written = {
        name: member
        for name, member in sorted(vars(kind).items())
        if not name.startswith(("__", "_abc_"))
        or (isinstance(member, FunctionType) and member.__code__.co_name == name and _was_typed(member))
    }
    return [kind.__name__, kind.__bases__, written]


def _was_typed(method: FunctionType) -> bool:
    """Whether it stands in a class's body. A dataclass makes its methods inside a function."""
    return not method.__code__.co_qualname.endswith((f"<locals>.{method.__name__}", "__annotate__"))


def _function_parts(function: FunctionType) -> list[object]:
    enclosed = []
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # a variable that was never assigned
            enclosed.append(cell.cell_contents)
    # A decorator's wrapper takes the `__module__` of what it wraps, but keeps its own globals.
    if _is_library(module := str(function.__globals__.get("__name__"))):
        return [module.partition(".")[0], function.__qualname__, enclosed]
    source = _source_of(function)
    used = _named_values(source.names, function.__globals__, source.attributes, set())
    return [source.text, function.__defaults__, function.__kwdefaults__, enclosed, list(used)]


def _named_values(
    names: Set[str], scope: Mapping[str, object], attributes: Set[str], entered: set[ModuleType]
) -> Iterator[tuple[str, object]]:
    """The values of `names` in `scope`, and the `attributes` of those that are the user's modules."""
    for name in sorted(name for name in names if name in scope and not name.startswith("__")):
        yield name, (value := scope[name])
        if isinstance(value, ModuleType) and value not in entered and not _is_library(value.__name__):
            entered.add(value)
            yield from _named_values(attributes, vars(value), attributes, entered)


class _FunctionSource(NamedTuple):
    """A function's text without its comments and layout, and the globals and attributes that it names."""

    text: str
    names: Set[str]
    attributes: Set[str]


def _source_of(function: FunctionType) -> _FunctionSource:
    """`inspect.getsource` gives a lambda's whole line, which may well hold the grid's seeds too."""
    code = function.__code__
    # A class that was unpickled in this process, as by a Dask thread, has lost the file names of its methods.
    text = _text_of(code.co_filename) or _text_of(str(function.__globals__.get("__file__", "")))
    nested = list(_nested(code))
    used = {name for each in nested for name in each.co_names}
    if not (found := _definitions(text).get((code.co_name, code.co_firstlineno))):
        # Python keeps no source for what was given to `exec` or piped in. Its names and constants must do.
        constants = [
            held for each in nested for held in each.co_consts if isinstance(held, int | float | str)
        ]
        return _FunctionSource(ascii([code.co_name, sorted(used), constants]), used, used)
    nodes = [node for definition in found for node in ast.walk(definition)]
    return _FunctionSource(
        ascii(_outline(found)),
        {node.id for node in nodes if isinstance(node, ast.Name)} & used,
        {node.attr for node in nodes if isinstance(node, ast.Attribute)},
    )


def _text_of(file: str) -> str:
    """As a traceback would quote it, so a notebook's cell has a text too."""
    linecache.checkcache(file)
    return "".join(linecache.getlines(file))


def _outline(node: object) -> object:
    """A syntax tree without its empty fields, since each Python adds some. `ast.dump` would show those."""
    if isinstance(node, list):
        return list(map(_outline, node))
    if not isinstance(node, ast.AST):
        return node
    fields = {name: _outline(held) for name, held in ast.iter_fields(node) if held not in (None, [])}
    return [type(node).__name__, sorted(fields.items())]


@lru_cache(maxsize=64)
def _definitions(text: str) -> dict[tuple[str, int], list[ast.AST]]:
    """The functions of a file, by their name and first line. Several lambdas may share both."""
    found: dict[tuple[str, int], list[ast.AST]] = {}
    with suppress(SyntaxError):  # an edit in progress
        for node in ast.walk(ast.parse(text)):
            if isinstance(node, ast.Lambda):
                found.setdefault(("<lambda>", node.lineno), []).append(node)
            elif isinstance(node, ast.FunctionDef):
                found[node.name, min([node.lineno, *(each.lineno for each in node.decorator_list)])] = [node]
    return found


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _is_ours(module: str) -> bool:
    return module.partition(".")[0] == _OURS


def _is_library(module: str) -> bool:
    """Whether it is ours, Python's or installed. Such code counts by its name alone."""
    if _is_ours(module) or module in sys.builtin_module_names:
        return True
    file = getattr(sys.modules.get(module), "__file__", None)
    return module != "__main__" and file is not None and file.startswith(_LIBRARY_FOLDERS)


def _digest(*parts: str | int | None) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]
