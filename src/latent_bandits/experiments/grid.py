"""What an experiment is to run, checked before any of it starts."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from latent_bandits.base.checks import as_count
from latent_bandits.base.errors import InputError, LimitError
from latent_bandits.formats.experiment import Cell
from latent_bandits.model.action_sets import ActionSet, as_action_set
from latent_bandits.model.system import System
from latent_bandits.planning.planners import as_planner
from latent_bandits.planning.problem import Planner
from latent_bandits.policies.names import named_policy
from latent_bandits.policies.protocol import Policy, policy_name
from latent_bandits.simulation.run import Run

MAX_RUNS = 10**6

PolicyChoice = Policy | str | Callable[[System], Policy]
Systems = Mapping[str, System] | Iterable[System] | System
Policies = Mapping[str, PolicyChoice] | Iterable[Policy | str] | Policy | str
Measure = Callable[[Run], Mapping[str, float]]


@dataclass(frozen=True)
class Grid:
    """Systems × horizons × policies × seeds. `action_sets` and `policies` are by system."""

    systems: Mapping[str, System]
    action_sets: Mapping[str, ActionSet]
    policies: Mapping[str, Mapping[str, Policy]]
    horizons: list[int]
    seeds: list[int]
    benchmark: Planner
    measure: Measure | None

    @classmethod
    def of(
        cls,
        systems: Systems | None,
        policies: Policies | None,
        horizons: Iterable[int] | int | None,
        seeds: Iterable[int] | int | None,
        action_set: ActionSet | None,
        benchmark: Planner | str | None,
        measure: Measure | None,
    ) -> Self:
        members, choices = _labelled("systems", systems), _labelled("policies", policies)
        for label, system in members.items():
            if not isinstance(system, System):
                raise InputError(f"The system {label!r} must be a System, but is a {type(system).__name__}.")
        if measure is not None and not callable(measure):
            raise InputError(f"measure must be a function of a Run, but is {measure!r}.")
        lengths = _distinct_counts("horizons", horizons if isinstance(horizons, Iterable) else [horizons])
        repeats = seeds if isinstance(seeds, Iterable) else range(as_count("seeds", seeds, 1))
        listed = _distinct_counts("seeds", repeats)
        if (runs := math.prod(map(len, (members, choices, lengths, listed)))) > MAX_RUNS:
            raise LimitError(f"An experiment has at most {MAX_RUNS:,} runs, but this has {runs:,}. Split it.")
        return cls(
            members,
            {name: as_action_set(action_set, system.levers) for name, system in members.items()},
            {
                name: {label: _policy_for(system, label, choice) for label, choice in choices.items()}
                for name, system in members.items()
            },
            lengths,
            listed,
            as_planner("auto" if benchmark is None else benchmark),
            measure,
        )

    def cells(self) -> Iterator[Cell]:
        for system, policies in self.policies.items():
            for horizon, policy, seed in itertools.product(self.horizons, policies, self.seeds):
                yield Cell(system, policy, horizon, seed)


def _labelled(name: str, given: object) -> dict[str, Any]:
    if isinstance(given, Mapping):
        pairs = list(given.items())
    else:
        items = [given] if isinstance(given, str) or not isinstance(given, Iterable) else given
        pairs = [(_own_label(item, place), item) for place, item in enumerate(items)]
    if given is None or not pairs:
        raise InputError(f"{name} must hold at least one, but is {given!r}.")
    labels = [label for label, _ in pairs]
    for label in labels:
        if not isinstance(label, str):
            raise InputError(f"The labels of {name} must be text, but one is {label!r}.")
        if labels.count(label) > 1:
            raise InputError(f"{name} has two called {label!r}. Give a dict, with a label for each.")
    return dict(pairs)


def _own_label(item: Any, place: int) -> str:
    if isinstance(item, System):
        return item.name or f"system {place + 1}"
    return item if isinstance(item, str) else policy_name(item)


def _distinct_counts(name: str, values: Iterable[object]) -> list[int]:
    first = list(itertools.islice(values, MAX_RUNS + 1))
    if len(first) > MAX_RUNS:
        raise LimitError(f"An experiment has at most {MAX_RUNS:,} runs, but {name} alone are more. Split it.")
    counts = [
        as_count(f"Each of {name}", value.item() if isinstance(value, np.generic) else value)
        for value in first
    ]
    if not counts or len(set(counts)) < len(counts):
        raise InputError(f"{name} must list at least one number, and none twice, but is {values!r}.")
    return counts


def _policy_for(system: System, label: str, choice: Any) -> Policy:
    if isinstance(choice, str):
        return named_policy(choice, system)
    # A class is not called, since it would take the system for whatever its first setting is.
    policy: Policy = choice(system) if callable(choice) and not hasattr(choice, "start") else choice
    if isinstance(policy, type) or not hasattr(policy, "start"):
        raise InputError(
            f"The policy {label!r} must be an object with a start method, a name, or a function from a "
            f"system to such an object, but is {policy!r}."
        )
    return policy
