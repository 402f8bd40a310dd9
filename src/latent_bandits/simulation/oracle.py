"""Planning for one who knows which system holds over which rounds."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from latent_bandits.base.arrays import Floats
from latent_bandits.base.deadline import Deadline
from latent_bandits.model.action_sets import ActionSet
from latent_bandits.model.environment import Stretch
from latent_bandits.model.sequence import ActionSequence
from latent_bandits.model.system import System
from latent_bandits.planning.plan import GAP_MISSED, plan, plan_problem
from latent_bandits.planning.planners import as_planner
from latent_bandits.planning.problem import Planner
from latent_bandits.planning.result import Plan
from latent_bandits.planning.truncation import Truncation

# The gap that a benchmark aims at, and the seconds of predicted work that it gets for that.
_GAP, _PATIENCE = 0.002, 0.5
# An impulse that has shrunk by this much is far below rounding, even if it grows again for a while.
_FADED = 1e-30


def certified_plan(
    planner: Planner | str, system: System, horizon: int, action_set: ActionSet, history: Floats | None = None
) -> Plan:
    """A run's slack is the benchmark's gap, so that is tightened unasked, and a miss is worth no note."""
    chosen, truncation = as_planner(planner), Truncation(system, horizon, action_set, history)
    found = plan_problem(truncation.problem, chosen, Deadline(), _GAP, 0, truncation, _PATIENCE)
    return replace(found, notes=tuple(note for note in found.notes if not note.startswith(GAP_MISSED)))


def oracle_plan(planner: Planner | str, stretches: Sequence[Stretch], action_set: ActionSet) -> Plan:
    """Plan each stretch in turn, after the actions before it. The value is the one that the systems give."""
    if (system := only_system(stretches)) is not None:
        return certified_plan(planner, system, stretches[0].rounds, action_set)
    horizon = sum(stretch.rounds for stretch in stretches)
    actions, bound, parts = np.empty((horizon, action_set.levers)), 0.0, []
    for start, stop, (rounds, system, exact) in _placed(stretches):
        if exact:
            part = certified_plan(planner, system, rounds, action_set, actions[:start])
            # Its bound holds after this history. Another can add as much as this one can have taken away.
            bound += part.upper_bound + 2 * _most_carried_in(system, start, stop, action_set.magnitudes)
        else:
            # The system goes on much the same, so the plan must not wind down as if the run ended here.
            ahead = min(2 * rounds, horizon - start)
            part = plan(system, ahead, planner=planner, action_set=action_set, history=actions[:start])
            bound = math.inf
        actions[start:stop] = part.sequence.expand(0, rounds)
        parts.append(part)
    value = stretch_value(stretches, actions)
    return Plan(
        ActionSequence.listed(actions),
        value,
        max(bound, value),
        random_value(stretches, horizon, action_set),
        ", ".join(dict.fromkeys(part.planner for part in parts)),
        action_set,
        tuple(dict.fromkeys(note for part in parts for note in part.notes)),
    )


def only_system(stretches: Sequence[Stretch]) -> System | None:
    """The system that holds throughout, if one does."""
    return stretches[0].system if len(stretches) == 1 and stretches[0].exact else None


def stretch_value(stretches: Sequence[Stretch], actions: Floats) -> float:
    placed = _placed(stretches)
    return math.fsum(each.system.value(actions[start:stop], actions[:start]) for start, stop, each in placed)


def _placed(stretches: Sequence[Stretch]) -> Iterator[tuple[int, int, Stretch]]:
    start = 0
    for stretch in stretches:
        yield start, start + stretch.rounds, stretch
        start += stretch.rounds


def random_value(stretches: Sequence[Stretch], horizon: int, action_set: ActionSet) -> float:
    """Independent rounds earn what their mean does, but for the terms within one round."""
    spread = sum(
        rounds * np.vdot(system.same_round, action_set.covariance) for rounds, system, _ in stretches
    )
    return stretch_value(stretches, np.tile(action_set.mean, (horizon, 1))) + float(spread)


def _most_carried_in(system: System, start: int, stop: int, magnitudes: Floats) -> float:
    """A bound on the size of what any actions before `start` add to the rounds `start` to `stop` - 1."""
    outputs = np.vstack([magnitudes[:, None] * system.C, system.state_weights])
    impulse, total = system.B * magnitudes, 0.0
    faded = _FADED * np.abs(impulse).max()
    for lag in range(1, stop if start else 0):
        if np.abs(impulse).max() <= faded:
            break
        pairs = min(lag, start, stop - start, stop - lag)
        total += pairs * np.abs(outputs @ impulse).sum()
        impulse = system.A @ impulse
    return float(total)
