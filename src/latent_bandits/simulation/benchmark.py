"""The plan or the policy that regret is measured against."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, Self, TypeGuard, cast

import numpy as np

from latent_bandits.base.arrays import Floats
from latent_bandits.base.checks import as_array
from latent_bandits.base.deadline import Deadline
from latent_bandits.base.errors import InputError
from latent_bandits.base.seeds import Seed
from latent_bandits.model.action_sets import ActionSet
from latent_bandits.model.environment import CheckedEpisode, Environment, Stretch, own_benchmark, stretches_of
from latent_bandits.model.sequence import ActionSequence
from latent_bandits.model.system import System
from latent_bandits.planning.plan import GAP_MISSED, plan, plan_problem
from latent_bandits.planning.planners import as_planner
from latent_bandits.planning.problem import Planner, Problem, Solution
from latent_bandits.planning.result import Plan
from latent_bandits.planning.truncation import Truncation, system_value
from latent_bandits.policies.protocol import Policy, policy_name

# The gap that a benchmark aims at, and the seconds of predicted work that it gets for that.
_GAP, _PATIENCE = 0.002, 0.5
# An impulse that has shrunk by this much is far below rounding, even if it grows again for a while.
_FADED = 1e-30
Benchmark = Plan | Planner | Policy | str

_NO_PLANNER = "none"
_NO_BENCHMARK = (
    "This run has no regret, since its environment has no benchmark. Pass a Plan as the benchmark, or give "
    "the environment a stretches or a benchmark method."
)
_BOUND_DROPPED = "The environment does not pay what its exact stretches say, so the benchmark has no bound."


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


def is_policy(benchmark: object) -> TypeGuard[Policy]:
    """A planner may have a `start` too: the plan that it starts from."""
    return hasattr(benchmark, "start") and not hasattr(benchmark, "solve")


def benchmark_plan(
    benchmark: Benchmark, environment: Environment, horizon: int, action_set: ActionSet
) -> Plan:
    """`benchmark` as a plan, whose value and bound hold for the environment's systems if it names any.

    A planner runs on a fixed seed, so that every run on a system has the same benchmark. The plans of named
    planners are remembered. Unless the environment is a `System`, the plan has yet to be `valued` in it.
    A policy's actions depend on the noise, so its plan has none until it is played.
    """
    stretches = stretches_of(environment, horizon)
    nothing = ActionSequence.listed(np.empty((0, action_set.levers)))
    if is_policy(benchmark):
        baseline = math.nan if stretches is None else random_value(stretches, horizon, action_set)
        return Plan(nothing, math.nan, math.inf, baseline, policy_name(benchmark), action_set)
    if (
        not isinstance(benchmark, Plan)
        and (own := own_benchmark(environment, horizon, action_set)) is not None
    ):
        benchmark = _as_plan(own, action_set)
    if isinstance(benchmark, Plan):
        check_suits(benchmark, horizon, action_set)
        return _adopted(benchmark, stretches, action_set)
    if stretches is None:
        return _unvalued(nothing, _NO_PLANNER, action_set, _NO_BENCHMARK)
    if isinstance(benchmark, str):
        return _remembered(benchmark, _Dynamics.of(stretches), action_set)
    return oracle_plan(cast(Planner, benchmark), stretches, action_set)


def is_absent(benchmark: Plan) -> bool:
    """Whether it only stands in for the benchmark that an environment does not have."""
    return _NO_BENCHMARK in benchmark.notes


def valued(
    benchmark: Plan, environment: Environment, horizon: int, noise: np.random.Generator
) -> tuple[Plan, Floats | None]:
    """`benchmark` with what it earns in `environment`, and each round's part of that.

    A system's plan has its value already, and its rounds are left to be worked out when they are wanted.
    """
    if isinstance(environment, System):
        return benchmark, None
    if is_absent(benchmark):
        return benchmark, np.full(horizon, np.nan)
    rewards = np.empty(0)
    if horizon:
        # In a single block, the expected rewards are conditioned on nothing that the plan could not know.
        _, rewards = CheckedEpisode(environment, horizon, noise).play(benchmark.sequence.expand())
    rewards = as_array("The benchmark's expected rewards", rewards, (horizon,))
    value = float(rewards.sum())
    if abs(value - benchmark.value) <= 1e-9 * np.abs(rewards).sum():
        return benchmark, rewards
    notes = (*benchmark.notes, _BOUND_DROPPED) if math.isfinite(benchmark.upper_bound) else benchmark.notes
    return replace(benchmark, value=value, upper_bound=math.inf, notes=notes), rewards


def _as_plan(own: Any, action_set: ActionSet) -> Plan:
    if isinstance(own, Plan):
        return own
    actions = as_array("The environment's benchmark", own, ("horizon", action_set.levers))
    return _unvalued(ActionSequence.listed(actions), "environment", action_set)


def _unvalued(sequence: ActionSequence, planner: str, action_set: ActionSet, *notes: str) -> Plan:
    return Plan(sequence, math.nan, math.inf, math.nan, planner, action_set, notes)


def check_suits(benchmark: Plan, horizon: int, action_set: ActionSet) -> None:
    if (benchmark.horizon, benchmark.action_set.levers) != (horizon, action_set.levers):
        raise InputError(
            f"The benchmark must have {horizon} rounds and {action_set.levers} levers, as the run does, but "
            f"has {benchmark.horizon} and {benchmark.action_set.levers}."
        )
    sequence = benchmark.sequence
    listed = np.concatenate([sequence.head, sequence.cycle, sequence.tail])
    if not (inside := action_set.contains(listed)).all():
        raise InputError(
            f"The benchmark must keep to the run's {action_set!r}, but plays {listed[inside.argmin()]}. "
            "Give plan and simulate the same action_set."
        )


def _adopted(given: Plan, stretches: Sequence[Stretch] | None, action_set: ActionSet) -> Plan:
    """A plan that may have been made for another model, with only those claims that hold here."""
    if stretches is None:
        return _unvalued(given.sequence, given.planner, action_set)
    if (system := only_system(stretches)) is None:
        oracle = _remembered("auto", _Dynamics.of(stretches), action_set)
        value = stretch_value(stretches, given.sequence.expand())
        return Plan(given.sequence, value, oracle.upper_bound, oracle.baseline, given.planner, action_set)
    # A plan that earns only the constant is worth the same on many models, so its value identifies none.
    telling = not math.isclose(given.value, given.horizon * system.constant, rel_tol=1e-12)
    same_value = math.isclose(system_value(system, given.sequence), given.value, rel_tol=1e-12)
    if given.action_set == action_set and telling and same_value:
        # Two models may differ only in what the plan never plays, which random play does meet.
        baseline = Truncation(system, given.horizon, action_set).problem.baseline()
        if math.isclose(baseline, given.baseline, rel_tol=1e-12, abs_tol=1e-12 * abs(given.value)):
            return given
    return certified_plan(_Replay(given), system, given.horizon, action_set)


@dataclass(frozen=True)
class _Dynamics:
    """Stretches, equal to any others with the same expected rewards."""

    content: tuple[object, ...]
    stretches: Sequence[Stretch] = field(compare=False)

    @classmethod
    def of(cls, stretches: Sequence[Stretch]) -> Self:
        content = []
        for rounds, system, exact in stretches:
            arrays = system.A, system.B, system.C, system.direct, system.same_round, system.state_weights
            numbers = (array.tobytes() for array in (*arrays, system.initial_state))
            content.append((rounds, exact, system.constant, *numbers))
        return cls(tuple(content), stretches)


@lru_cache(maxsize=32)
def _remembered(planner: str, dynamics: _Dynamics, action_set: ActionSet) -> Plan:
    return oracle_plan(planner, dynamics.stretches, action_set)


@dataclass(frozen=True)
class _Replay:
    """Gives back the actions of a plan that was made for another model, to be valued and bounded anew."""

    earlier: Plan

    def solve(self, problem: Problem, seed: Seed = 0, time_limit: float | None = None) -> Solution:
        return Solution(self.earlier.sequence, planner=self.earlier.planner)
