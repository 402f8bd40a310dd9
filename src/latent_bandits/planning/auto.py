"""The planners that pick a planner: for a first plan, and for another one near it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from latent_bandits.base.arrays import Floats
from latent_bandits.base.checks import as_number
from latent_bandits.base.deadline import Deadline
from latent_bandits.base.seeds import Seed, as_entropy
from latent_bandits.model.sequence import ActionSequence
from latent_bandits.planning.constrained.solving import by_either
from latent_bandits.planning.exact import Exact, predicted_seconds
from latent_bandits.planning.periodic.planner import Periodic
from latent_bandits.planning.problem import GeneralPlanner, Problem, Solution

QUICK_EFFORT = 0.025


@dataclass(frozen=True)
class Auto(GeneralPlanner):
    """Pick a planner by its predicted cost, and never return less than the best constant action.

    1. `Exact`, if it is predicted to take at most `patience` seconds, or half of a given `time_limit`.
    2. `Periodic` otherwise, or `Annealing` under constraints.

    The prediction counts operations and reads no clock, so the choice is the same on every machine.

    >>> import latent_bandits as lb
    >>> Auto().choose(lb.Problem.of(lb.System.random(4, 2).response(lags=40), horizon=1000)).name
    'periodic'

    Args:
        patience: The most seconds that `Exact` may be predicted to take. Above 1, it also lengthens the
            search of `Periodic`.

    Raises:
        InputError: `patience` is negative or not a finite number.
    """

    name: ClassVar[str] = "auto"
    patience: float = 1.0

    def __post_init__(self) -> None:
        as_number("patience", self.patience, 0)

    def choose(self, problem: Problem, time_limit: float | None = None) -> Exact | Periodic:
        """The planner that `solve` would use without constraints.

        Args:
            problem: What to maximise.
            time_limit: Seconds, half of which replace `patience`.

        Returns:
            An `Exact` on all the problem's lags, or a `Periodic`.
        """
        affordable = self.patience if time_limit is None else time_limit / 2
        effort = min(max(self.patience, 1), 100) ** 0.25
        return Exact(lags=problem.lags) if predicted_seconds(problem) <= affordable else Periodic(effort)

    def solve(self, problem: Problem, seed: Seed = 0, time_limit: float | None = None) -> Solution:
        """Run the chosen planner. If `Exact` stops short of a proof, `Periodic` polishes its plan.

        Args:
            problem: What to maximise.
            seed: Fixes the draws of `Periodic`.
            time_limit: Seconds after which to return the best plan so far. None is no limit.

        Returns:
            The plan and the name of the planner that made it, with a bound if `Exact` ran.

        Raises:
            InfeasibleError: No plan keeps the constraints, or none was found.
            LimitError: `Periodic` is needed, and the problem has more than 1,000 lags. Under constraints,
                the horizon is over 100,000.
        """
        if not problem.is_plain:
            patience = self.patience if time_limit is None else time_limit / 2
            return Replanner(effort=1.0, patience=patience).solve(problem, seed, time_limit)
        deadline, planner = Deadline(time_limit), self.choose(problem, time_limit)
        solution = planner.solve(problem, seed, time_limit)
        sequence, name, bound = solution.sequence, planner.name, solution.upper_bound
        cut_short = solution.cut_short
        if bound is not None and problem.value(sequence) < bound - problem.tolerance:
            # Exact was cut short, by a near-tie or by the clock. Periodic tries the best constant action too.
            polished = Periodic(start=sequence).solve(problem, seed, deadline.remaining())
            cut_short |= polished.cut_short
            if problem.value(polished.sequence) > problem.value(sequence):
                sequence, name = polished.sequence, Periodic.name
        return Solution(sequence, bound, name, cut_short)


@dataclass(frozen=True, eq=False)
class Replanner(GeneralPlanner):
    """`auto` with a set amount of work, from earlier plans. By default it is quick enough to run many times.

    Attributes:
        starts: Plans on the same action set, which need not keep the constraints.
        effort: Scales the search.
        patience: The most seconds that the table may be predicted to take, for a problem that is not plain.
    """

    name: ClassVar[str] = Auto.name
    starts: Sequence[Floats | ActionSequence] = ()
    effort: float = QUICK_EFFORT
    patience: float = 0.004

    def solve(self, problem: Problem, seed: Seed = 0, time_limit: float | None = None) -> Solution:
        """A plain problem goes to `Periodic`, whose cost does not grow with the horizon."""
        if problem.is_plain:
            start = max(self.starts, key=problem.value, default=None)
            return Periodic(self.effort, start).solve(problem, seed, time_limit)
        deadline, coded = Deadline(time_limit), problem.coded
        listed = (own.expand() if isinstance(own, ActionSequence) else own for own in self.starts)
        starts = [coded.within_masks(coded.options.coded(own)) for own in listed]
        found = by_either(coded, as_entropy(seed), deadline, self.patience, self.effort, starts)
        return found.solution(coded)
