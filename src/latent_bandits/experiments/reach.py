"""What a policy, a planner or a measure leads to that its key leaves out."""

import dis
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.metadata import PackageNotFoundError, version
from importlib.util import find_spec
from types import FunctionType, ModuleType
from typing import Any, Self

import latent_bandits
from latent_bandits.experiments.fingerprints import (
    LIBRARY_FOLDERS,
    OURS,
    Describer,
    fingerprint,
    instructions,
    is_library,
    module_of,
    used_values,
)


@dataclass
class Reach:
    """Our modules, the cached functions, all text and attribute names, and a digest of the rest."""

    modules: set[str] = field(default_factory=set)
    caches: list[Any] = field(default_factory=list)
    names: set[str] = field(default_factory=set)
    digest: str = ""
    _functions: list[FunctionType] = field(default_factory=list)

    @classmethod
    def of(cls, *values: object) -> Self:
        reach = cls()
        describer = Describer(reach._meet)
        describer.describe(values)
        # The list grows as imports lead to further functions.
        hidden = [describer.describe(list(reach._unkeyed(function))) for function in reach._functions]
        reach.digest = fingerprint(repr([each for each in hidden if each]))
        # The package imports its names on first use, so its own source leads nowhere.
        if OURS in reach.modules:
            for name in reach.names.intersection(dir(latent_bandits)):
                reach._meet(getattr(latent_bandits, name))
        return reach

    def _meet(self, value: Any) -> None:
        if isinstance(value, str):
            self.names.add(value)
        elif isinstance(value, ModuleType):
            self.modules.add(value.__name__)
        elif isinstance(value, type | FunctionType):
            self.modules.add(value.__module__)
            known = value in self._functions
            if isinstance(value, FunctionType) and not known and not is_library(module_of(value)):
                self._functions.append(value)
        elif callable(value) and hasattr(type(value), "cache_clear"):
            self.caches.append(value)
        else:
            self.modules.add(type(value).__module__)

    def _unkeyed(self, function: FunctionType) -> Iterator[object]:
        """What `function` uses of the modules that it imports, and its file's path if it asks for that."""
        steps = [step for step in instructions(function) if step.opname != "EXTENDED_ARG"]
        names = {step.argval for step in steps if step.opcode in dis.hasname}
        self.names |= names
        if "__file__" in names:
            yield function.__globals__.get("__file__")
        for level, members, step in zip(steps, steps[1:], steps[2:], strict=False):
            if step.opname != "IMPORT_NAME":
                continue
            # An import that fails is the run's to report, if it ever gets there.
            with suppress(Exception, SystemExit):
                package = step.argval.partition(".")[0]
                if not level.argval and package != OURS and _is_installed(package):
                    yield _version(package)
                    continue
                module = __import__(step.argval, function.__globals__, None, members.argval, level.argval)
                self._meet(module)
                if module.__name__.partition(".")[0] != OURS:
                    yield from used_values(names, vars(module), names)
                else:
                    self.modules |= {step.argval, *(f"{step.argval}.{name}" for name in members.argval or ())}


def _is_installed(package: str) -> bool:
    """Found without importing it, since a library is often imported late for being slow to load."""
    spec = find_spec(package)
    places = [spec.origin or "", *(spec.submodule_search_locations or ())] if spec else []
    return package in sys.stdlib_module_names or any(place.startswith(LIBRARY_FOLDERS) for place in places)


def _version(package: str) -> str:
    try:
        return version(package)
    except PackageNotFoundError:
        return ""
