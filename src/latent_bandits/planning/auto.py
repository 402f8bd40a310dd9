"""The planner that picks a planner."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from latent_bandits.base.arrays import Ints
from latent_bandits.base.checks import as_number
from latent_bandits.base.deadline import Deadline
from latent_bandits.base.seeds import Seed, as_entropy
from latent_bandits.planning.coded import CodedProblem
from latent_bandits.planning.constrained.solving import CodedSolution, by_either
from latent_bandits.planning.exact import Exact, predicted_seconds
from latent_bandits.planning.periodic.planner import Periodic
from latent_bandits.planning.problem import Problem, Solution
from latent_bandits.rules.constraints import Constraint


@dataclass(frozen=True)
class Auto:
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

    def keeps(self, constraint: Constraint) -> bool:
        """Whether its plans keep a constraint.

        Args:
            constraint: Any.

        Returns:
            True.
        """
        return True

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
        if problem.constraints:
            deadline, task = Deadline(time_limit), CodedProblem.of(problem)
            return self._solve_task(task, as_entropy(seed), deadline).solution(task)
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

    def _solve_task(
        self, task: CodedProblem, seed: int, deadline: Deadline, starts: Sequence[Ints] = ()
    ) -> CodedSolution:
        patience = deadline.remaining(0.5)
        return by_either(task, seed, deadline, self.patience if patience is None else patience, starts=starts)
