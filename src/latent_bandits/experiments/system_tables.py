"""A system or another environment, and its action set, written as a TOML table."""

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from latent_bandits import environments
from latent_bandits.base.checks import as_choice, as_count
from latent_bandits.base.documents import read_toml
from latent_bandits.base.errors import InputError
from latent_bandits.base.files import as_path
from latent_bandits.experiments.toml_tables import Table, at, call
from latent_bandits.experiments.user_classes import find_class
from latent_bandits.model.action_sets import ActionSet
from latent_bandits.model.environment import Environment, as_environment
from latent_bandits.model.system import System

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
