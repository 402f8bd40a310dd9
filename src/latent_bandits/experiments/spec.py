"""An experiment written as a TOML file."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from latent_bandits.base.checks import as_choice
from latent_bandits.base.documents import Record, read_toml
from latent_bandits.base.errors import InputError
from latent_bandits.base.files import PathLike, as_path
from latent_bandits.experiments.grid import BenchmarkChoice, PolicyChoice, SystemChoice
from latent_bandits.experiments.system_tables import Table, at, call, find_class, read_action_set, read_system
from latent_bandits.model.action_sets import ActionSet
from latent_bandits.model.environment import Environment
from latent_bandits.planning.planners import PLANNERS
from latent_bandits.planning.problem import Planner
from latent_bandits.policies.protocol import Policy
from latent_bandits.simulation.named_policies import BENCHMARK_NAMES, policy_called


class _PolicyEntry(Record):
    name: str | None = None
    kind: str | None = Field(None, alias="class")
    settings: Table = Field(default_factory=dict)
    needs_system: bool = False


class _SpecFile(Record):
    format: Literal["latent-bandits/experiment-spec"] = "latent-bandits/experiment-spec"
    version: Literal[1] = 1
    systems: dict[str, Table]
    policies: dict[str, _PolicyEntry]
    # The grid checks these two, with better messages.
    horizons: Any
    seeds: Any
    action_set: Table | None = None
    benchmark: _PolicyEntry = Field(default_factory=lambda: _PolicyEntry.model_validate({}))


@dataclass(frozen=True)
class Spec:
    """The arguments of `experiment` that a file gives. `action_sets` is for its own systems."""

    systems: dict[str, SystemChoice]
    policies: Mapping[str, PolicyChoice]
    horizons: list[int] | int
    seeds: list[int] | int
    action_set: ActionSet | None
    action_sets: Mapping[str, ActionSet | None]
    benchmark: BenchmarkChoice


def read_spec(path: PathLike) -> Spec:
    """The paths in the file are relative to its folder."""
    content = _read_toml(path)
    if isinstance(content.get("benchmark"), str):
        content["benchmark"] = {"name": content["benchmark"]}
    file, folder = _SpecFile.parse(content, path), as_path(path).parent
    shared = read_action_set(file.action_set, folder, f"{path}, action_set")
    systems: dict[str, SystemChoice] = {}
    action_sets, policies = {}, {}
    for label, table in file.systems.items():
        system, own = read_system(table, folder, f"{path}, systems.{label}")
        systems[label] = system.make if system.is_drawn else system.make()
        action_sets[label] = shared if own is None else own
    for label, entry in file.policies.items():
        policies[label] = _policy(label, entry, folder, f"{path}, policies.{label}")
    benchmark = _benchmark(file.benchmark, folder, f"{path}, benchmark")
    return Spec(systems, policies, file.horizons, file.seeds, shared, action_sets, benchmark)


def _read_toml(path: PathLike) -> Table:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"spec must be a TOML file's path, but is {path!r}. Pass systems= by name.")
    return read_toml(path)


def _benchmark(entry: _PolicyEntry, folder: Path, place: str) -> BenchmarkChoice:
    with at(place):
        name = as_choice("name", "auto" if entry.name is None else entry.name, BENCHMARK_NAMES)
        if entry.kind is None and name in PLANNERS:
            planner: Planner = call(PLANNERS[name], entry.settings)
            return planner
    return _policy(name, entry, folder, place)


def _policy(label: str, entry: _PolicyEntry, folder: Path, place: str) -> Callable[[Environment], Policy]:
    with at(place):
        if entry.kind is not None and entry.name is not None:
            raise InputError("Give name or class, not both.")
        kind = None if entry.kind is None else find_class(entry.kind, folder)

    def make(system: Environment) -> Policy:
        with at(place):
            if kind is None:
                return policy_called(entry.name or label, system, entry.settings)
            policy: Policy = call(kind, entry.settings | ({"system": system} if entry.needs_system else {}))
            return policy

    return make
