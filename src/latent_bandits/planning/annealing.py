"""The planner that searches under constraints."""

from dataclasses import dataclass
from typing import ClassVar

from latent_bandits.base.checks import as_number
from latent_bandits.base.deadline import Deadline
from latent_bandits.base.seeds import Seed, as_entropy
from latent_bandits.planning.constrained.solving import by_annealing
from latent_bandits.planning.problem import GeneralPlanner, Problem, Solution


@dataclass(frozen=True)
class Annealing(GeneralPlanner):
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
        deadline = Deadline(time_limit)
        return by_annealing(problem.coded, as_entropy(seed), deadline, self.effort).solution(problem.coded)
