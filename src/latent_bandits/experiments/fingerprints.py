"""Digests of settings and of users' code, which are the same in every process.

Code is read from memory and not from its file. So a notebook's classes count too, and a script can gain
seeds or comments without losing its runs.

These digests name stored runs, so describing any value differently loses the runs of every folder.
"""

import dis
import hashlib
import inspect
import site
import sys
import sysconfig
from collections.abc import Callable, Iterator, Mapping, Set
from functools import cache, cached_property
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from latent_bandits.experiments.released_names import keyed_module
from latent_bandits.model.action_sets import ActionSet, Menu
from latent_bandits.model.system import System, to_document

OURS = __name__.partition(".")[0]
LIBRARY_FOLDERS = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())


def fingerprint(*values: object) -> str:
    """Changes with any value, and with the code that a value leads to."""
    return _digest(repr(Describer().describe(values)).encode())


class Describer:
    """Turns an object into nested lists of plain values, and shows `meet` each value on the way."""

    def __init__(self, meet: Callable[[object], None] = lambda value: None) -> None:
        self._meet = meet
        self._open: list[int] = []
        self._code_seen: dict[int, object] = {}

    def describe(self, value: object) -> object:
        self._meet(value)
        if value is None or type(value) in (bool, int, float, complex, str, bytes):
            return value
        if isinstance(value, type | FunctionType):
            if id(value) in self._code_seen:
                return value.__qualname__
            self._code_seen[id(value)] = value
            return self._class(value) if isinstance(value, type) else self._function(value)
        if id(value) in self._open:
            return ["cycle", self._open.index(id(value))]
        self._open.append(id(value))
        description = self._data(value)
        self._open.pop()
        return description

    def _data(self, value: Any) -> object:
        if isinstance(value, System):
            # Stored keys of systems that start from zero have no entry for that.
            unkeyed = {"name"} if value.initial_state.any() else {"name", "initial_state"}
            return to_document(value).model_dump(exclude=unkeyed)
        if isinstance(value, ActionSet):
            return self.describe(value.vectors if isinstance(value, Menu) else value.levels)
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            return [str(value.dtype), value.shape, _digest(value.tobytes())]
        if type(value) in (list, tuple):
            return [self.describe(item) for item in value]
        if type(value) is dict:
            return ["dict", *map(self.describe, value.items())]
        if isinstance(value, Set):
            return sorted(repr(Describer(self._meet).describe(item)) for item in value)
        if isinstance(value, CodeType):
            return [value.co_code, value.co_names, value.co_varnames, self.describe(value.co_consts)]
        if isinstance(value, ModuleType):
            return _release(value.__name__)
        if isinstance(value, property):
            return self.describe([value.fget, value.fset])
        if isinstance(value, cached_property):
            return self.describe(value.func)
        # Static methods, caches and Numba's kernels.
        if callable(value) or isinstance(value, classmethod):
            wrapped = getattr(value, "__wrapped__", None)
            if wrapped is not None and not inspect.ismethod(value):
                return self.describe(wrapped)
        return [self.describe(type(value)), self.describe(_state(value))]

    def _class(self, kind: type) -> object:
        if is_library(kind.__module__):
            return [kind.__qualname__, _origin(kind.__qualname__, kind.__module__)]
        members = {name: member for name, member in sorted(vars(kind).items()) if _is_written(name, member)}
        return [kind.__qualname__, self.describe([kind.__bases__, members])]

    def _function(self, function: FunctionType) -> object:
        enclosed = []
        for cell in function.__closure__ or ():
            try:
                enclosed.append(cell.cell_contents)
            except ValueError:  # a variable that was never assigned
                continue
        module = module_of(function)
        if is_library(module):
            return [function.__qualname__, _origin(function.__qualname__, module), self.describe(enclosed)]
        used = list(_used_globals(function))
        defaults = [function.__defaults__, function.__kwdefaults__]
        return self.describe([function.__code__, defaults, enclosed, used])


def _is_written(name: str, member: object) -> bool:
    """Whether a class has the member from its author. What Python adds can change, as on a first pickling."""
    # From Python 3.14 on, annotations are a function that encloses the whole class's namespace.
    if name.startswith("__annotate"):
        return False
    return isinstance(member, FunctionType) or not name.startswith(("__", "_abc_"))


def _state(value: object) -> object:
    """What pickle would keep of `value`. A lock or an open file has nothing that counts."""
    try:
        reduced = value.__reduce_ex__(4)
    except Exception:
        return getattr(value, "__dict__", None)
    if isinstance(reduced, str):
        return reduced
    return [list(part) if isinstance(part, Iterator) else part for part in reduced[1:]]


def module_of(function: FunctionType) -> str:
    """The module whose code it is, which a decorator's wrapper does not own up to."""
    return str(function.__globals__.get("__name__", ""))


def instructions(function: FunctionType) -> list[dis.Instruction]:
    return [step for code in _nested(function.__code__) for step in dis.get_instructions(code)]


def _used_globals(function: FunctionType) -> Iterator[tuple[str, object]]:
    steps = instructions(function)
    names = {step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
    attributes = {step.argval for step in steps if step.opname in ("LOAD_ATTR", "LOAD_METHOD")}
    return used_values(names, function.__globals__, attributes)


def used_values(
    names: Set[str], scope: Mapping[str, object], attributes: Set[str]
) -> Iterator[tuple[str, object]]:
    """The values of `names` in `scope`, and the `attributes` of those that are the user's modules."""
    scopes, entered = [(names, scope)], set()
    while scopes:
        wanted, scope = scopes.pop()
        for name in sorted(name for name in wanted if name in scope and not name.startswith("__")):
            yield name, (value := scope[name])
            if isinstance(value, ModuleType) and value not in entered and not is_library(value.__name__):
                entered.add(value)
                scopes.append((attributes, vars(value)))


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def is_library(module: str) -> bool:
    if module.partition(".")[0] == OURS or module in sys.builtin_module_names:
        return True
    file = getattr(sys.modules.get(module), "__file__", None)
    return module != "__main__" and file is not None and file.startswith(LIBRARY_FOLDERS)


def _origin(qualified_name: str, module: str) -> object:
    return keyed_module(qualified_name, module) if module.partition(".")[0] == OURS else _release(module)


def _release(module: str) -> object:
    """What stands for installed code: its package's version, and its file in case that was not raised."""
    package = module.partition(".")[0]
    if package == OURS or package in sys.stdlib_module_names or not is_library(module):
        return module
    version = getattr(sys.modules.get(package), "__dict__", {}).get("__version__")
    return [module, str(version), _file_digest(getattr(sys.modules[module], "__file__", ""))]


@cache
def _file_digest(path: str) -> str:
    return _digest(Path(path).read_bytes()) if path.endswith(".py") and Path(path).is_file() else ""


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]
