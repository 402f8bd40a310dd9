"""The planner that searches under constraints."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from latent_bandits.base.arrays import Ints
from latent_bandits.base.checks import as_number
from latent_bandits.base.deadline import Deadline
from latent_bandits.base.seeds import Seed, as_entropy
from latent_bandits.planning.coded import CodedProblem
from latent_bandits.planning.constrained.solving import CodedSolution, by_annealing
from latent_bandits.planning.problem import Problem, Solution
from latent_bandits.rules.constraints import Constraint


@dataclass(frozen=True)
class Annealing:
    """Simulated annealing over the whole horizon, on every core, which keeps any constraint.

    Its moves change, swap and shift entries and blocks. Without constraints, `Periodic` is far quicker.

    >>> import latent_bandits as lb
    >>> rules = [lb.Total([1], at_least=2)]
    >>> lb.plan(lb.Response([[[-1.0]]]), 6, planner=Annealing(), constraints=rules).value
    3.0

    Args:
        effort: Scales the number of moves.

    Raises:
        InputError: `effort` is not above 0.
    """

    name: ClassVar[str] = "annealing"
    effort: float = 1.0

    def __post_init__(self) -> None:
        as_number("effort", self.effort, 0, strict=True)

    def keeps(self, constraint: Constraint) -> bool:
        """Whether its plans keep a constraint.

        Args:
            constraint: Any.

        Returns:
            True.
        """
        return True

    def solve(self, problem: Problem, seed: Seed = 0, time_limit: float | None = None) -> Solution:
        """Search from the plan with every lever at its least.

        Args:
            problem: What to maximise.
            seed: Fixes the moves.
            time_limit: Seconds after which to return the best plan so far. None is no limit.

        Returns:
            The best plan found that keeps the constraints.

        Raises:
            InfeasibleError: No plan keeps the constraints, or none was found.
            LimitError: The horizon is over 100,000.
        """
        deadline, task = Deadline(time_limit), CodedProblem.of(problem)
        return self._solve_task(task, as_entropy(seed), deadline).solution(task)

    def _solve_task(
        self, task: CodedProblem, seed: int, deadline: Deadline, starts: Sequence[Ints] = ()
    ) -> CodedSolution:
        return by_annealing(task, seed, deadline, self.effort, starts)
