"""A system or another environment, and its action set, written as a TOML table.

The tables of policies share the last part: finding a user's class, calling it, and locating a mistake.
"""

import importlib
import inspect
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import module_from_spec
from pathlib import Path
from types import ModuleType
from typing import Any, Self

from latent_bandits import environments
from latent_bandits.base.checks import as_choice, as_count
from latent_bandits.base.documents import read_toml
from latent_bandits.base.errors import InputError
from latent_bandits.base.files import as_path
from latent_bandits.model.action_sets import ActionSet
from latent_bandits.model.environment import Environment, as_environment
from latent_bandits.model.system import System

Table = dict[str, Any]

# These need no settings, so that a name alone can stand for one.
_NAMED: dict[str, Callable[..., System]] = {
    "paper": environments.paper,
    "period-3": environments.period_3,
    "rebounding-arms": environments.rebounding_arms,
    "autoregressive-arms": environments.autoregressive_arms,
}
# With the settings that hold further systems.
_COMPOSED: dict[str, tuple[Callable[..., Environment], tuple[str, ...]]] = {
    environments.Drift.name: (environments.Drift, ("first", "last")),
    environments.Switches.name: (environments.Switches, ("systems",)),
    environments.HeavyTails.name: (environments.HeavyTails, ("inner",)),
    environments.WildRewards.name: (environments.WildRewards, ("inner",)),
}


@dataclass(frozen=True)
class SystemTable:
    """How to make an environment. With `per_seed`, `maker` gets the run's seed added to its own."""

    place: str
    maker: Callable[..., object]
    settings: Table
    parts: dict[str, "SystemTable | list[SystemTable]"]
    per_seed: bool

    @classmethod
    def of(cls, table: object, folder: Path, place: str) -> Self:
        """Paths are relative to `folder`, and errors name `place`."""
        with at(place):
            if not isinstance(table, str | dict):
                raise InputError(f"A system must be a table or a name, but is {table!r}.")
            settings = {"kind": table} if isinstance(table, str) else dict(table)
            if not isinstance(per_seed := settings.pop("per_seed", False), bool):
                raise InputError(f"per_seed must be true or false, but is {per_seed!r}.")
            maker, settings, nested = _maker(settings, folder)
            if per_seed and "seed" not in inspect.signature(maker).parameters:
                raise InputError("per_seed needs a system that takes a seed, such as the kind random.")
        parts: dict[str, SystemTable | list[SystemTable]] = {}
        for key in filter(settings.__contains__, nested):
            inner, within = settings.pop(key), f"{place}.{key}"
            if isinstance(inner, list):
                parts[key] = [cls.of(each, folder, f"{within}[{index}]") for index, each in enumerate(inner)]
            else:
                parts[key] = cls.of(inner, folder, within)
        return cls(place, maker, settings, parts, per_seed)

    @property
    def is_drawn(self) -> bool:
        """Whether what it makes depends on the run's seed."""
        lists = (part if isinstance(part, list) else [part] for part in self.parts.values())
        return self.per_seed or any(system.is_drawn for tables in lists for system in tables)

    def make(self, seed: int = 0) -> Environment:
        settings = self.settings | {
            key: [system.make(seed) for system in part] if isinstance(part, list) else part.make(seed)
            for key, part in self.parts.items()
        }
        with at(self.place):
            if self.per_seed:
                settings["seed"] = as_count("seed", settings.get("seed", 0)) + as_count("seed", seed)
            return as_environment("The system", call(self.maker, settings))


def _maker(table: Table, folder: Path) -> tuple[Callable[..., object], Table, tuple[str, ...]]:
    """What to call, its settings, and which of those hold further systems."""
    if "class" in table:
        settings = table.get("settings", {})
        if not table.keys() <= {"class", "settings"} or not isinstance(settings, dict):
            raise InputError(f"With class, give its arguments as a table called settings, not {list(table)}.")
        return find_class(str(table["class"]), folder), dict(settings), ()

    def from_file(file: str) -> System:
        return System.load(folder / as_path(str(file)))

    plain: dict[str, Callable[..., object]] = {
        **_NAMED,
        "random": System.random,
        "file": from_file,
        "inline": System,
    }
    kind = as_choice("kind", table.pop("kind", "file" if "file" in table else "inline"), [*plain, *_COMPOSED])
    maker, nested = _COMPOSED[kind] if kind in _COMPOSED else (plain[kind], ())
    return maker, table, nested


def find_system(source: Path, seed: int) -> tuple[Environment, ActionSet | None]:
    """What a command's argument stands for: a TOML file of one table, a JSON file, or else a name."""
    if source.suffix.lower() == ".toml":
        system, action_set = read_system(read_toml(source), as_path(source).parent, str(source))
        return system.make(seed), action_set
    if re.fullmatch(r"[\w-]{1,64}", name := str(source)) and not source.is_file():
        if name not in _NAMED:
            raise InputError(f"{name} is neither a file nor one of the named systems: {', '.join(_NAMED)}.")
        return _NAMED[name](), None
    return System.load(source), None


def read_system(table: Table, folder: Path, place: str) -> tuple[SystemTable, ActionSet | None]:
    """With the action set that the table gives, if any."""
    rest = {key: value for key, value in table.items() if key != "action_set"}
    return SystemTable.of(rest, folder, place), read_action_set(
        table.get("action_set"), folder, f"{place}.action_set"
    )


def read_action_set(table: Any, folder: Path, place: str) -> ActionSet | None:
    if table is None:
        return None
    makers: dict[str, Callable[[Any], ActionSet]] = {
        "levels": ActionSet.product,
        "menu": ActionSet.menu,
        "one_of": ActionSet.one_of,
        "file": lambda file: ActionSet.load(folder / as_path(str(file))),
    }
    with at(place):
        keys = list(table) if isinstance(table, dict) else [repr(table)]
        if set(keys) == {"at_most", "of"}:
            return ActionSet.at_most(table["at_most"], of=table["of"])
        if len(keys) != 1 or keys[0] not in makers:
            raise InputError(f"Give one of {', '.join(makers)}, or at_most with of, and not {keys}.")
        return makers[keys[0]](table[keys[0]])


def find_class(reference: str, folder: Path) -> type:
    """A file is looked for from `folder`."""
    source, _, name = reference.rpartition(":")
    if not source or not name:
        raise InputError(f"class must look like 'module:Class' or 'file.py:Class', but is {reference!r}.")
    try:
        is_file = source.endswith(".py")
        module = _run_file(folder / as_path(source)) if is_file else importlib.import_module(source)
    except Exception as error:
        raise InputError(f"Cannot load {source}: {type(error).__name__}: {error}") from error
    found = getattr(module, name, None)
    if not isinstance(found, type):
        raise InputError(f"{source} has no class {name!r}.")
    return found


def _run_file(path: Path) -> ModuleType:
    """The file as it is now. Its module cannot be imported, so workers are sent the code and need no file."""
    name = f"<{path.stem}>"
    # A traceback through a module without a loader is deprecated.
    module = module_from_spec(ModuleSpec(name, SourceFileLoader(name, str(path))))
    module.__file__ = str(path)
    # dataclasses look a class's module up while they are being made.
    sys.modules[module.__name__] = module
    try:
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
    finally:
        del sys.modules[module.__name__]
    return module


def call(maker: Callable[..., Any], settings: Mapping[str, object]) -> Any:
    try:
        return maker(**settings)
    except InputError:
        raise
    except (TypeError, ValueError) as error:
        known = ", ".join(inspect.signature(maker).parameters) or "none"
        raise InputError(f"{error}. The settings are: {known}.") from error


@contextmanager
def at(place: str) -> Iterator[None]:
    """Say where in the file an error lies."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"In {place}: {error}") from error.__cause__
