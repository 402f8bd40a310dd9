"""Bounds that know the rules, from the cheapest up."""

from latent_bandits.base import progress
from latent_bandits.base.arrays import Ints
from latent_bandits.base.deadline import Deadline
from latent_bandits.planning.bounds.relaxations import binary_program, binary_size, envelope, separable_bound
from latent_bandits.planning.coded import CodedProblem
from latent_bandits.planning.constrained.table import SECONDS_PER_UPDATE, TableBuilder
from latent_bandits.qubo.cuts.bound import fits, upper_bound

# The semidefinite bound runs unasked up to this many bits × their reach, which takes a few seconds.
_QUICK_MOMENTS = 600_000
_MOST_BITS_A_ROUND, _TABLE_SECONDS = 64, 5.0


class TaskCertifier:
    """The least bound found so far on the optimum of `task`, given the plan `chosen`."""

    def __init__(self, task: CodedProblem, chosen: Ints, bound: float, deadline: Deadline) -> None:
        self._task, self._value, self._deadline, self.bound = task, task.value(chosen), deadline, bound
        self._relaxed: CodedProblem | None = None
        if not self.reached(self._value):
            self._relaxed = envelope(task, chosen)
            self.bound = min(bound, separable_bound(self._relaxed, chosen, deadline))

    @property
    def out_of_time(self) -> bool:
        return self._deadline.passed

    def reached(self, target: float) -> bool:
        return self.bound <= target + self._task.tolerance

    def improve(self) -> None:
        """Lower the bound by a counted amount of work."""
        if self._relaxed is not None and self._task.objective.is_quadratic:
            bits, reach = binary_size(self._relaxed)
            if bits * max(reach, 32) <= _QUICK_MOMENTS:
                self._semidefinite(None)

    def tighten(self, target: float) -> None:
        """Lower the bound to `target`, or until time is up or progress stalls."""
        with progress.task("Tightening the bound"):
            self._semidefinite(target)
            if not self.reached(target) and not self.out_of_time:
                seconds = min(self._deadline.remaining(0.5) or _TABLE_SECONDS, 10 * _TABLE_SECONDS)
                if table := TableBuilder(self._task, seconds / SECONDS_PER_UPDATE).largest():
                    self.bound = min(self.bound, table.solve(self._deadline)[1])

    def _semidefinite(self, target: float | None) -> None:
        relaxed = self._relaxed
        if relaxed is None or self.out_of_time or self.reached(self._value if target is None else target):
            return
        bits, reach = binary_size(relaxed)
        if bits <= _MOST_BITS_A_ROUND * relaxed.horizon and fits(bits, reach):
            bound = upper_bound(binary_program(relaxed), self._value, target, self._deadline)
            self.bound = min(self.bound, bound)
