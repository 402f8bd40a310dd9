"""Planners that hand the whole horizon to a QUBO solver."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

import numpy as np
from scipy import sparse

from latent_bandits import qubo
from latent_bandits.base.arrays import Bools, Floats
from latent_bandits.base.checks import as_choice, as_count, as_number
from latent_bandits.base.deadline import Deadline
from latent_bandits.base.errors import InputError, LimitError
from latent_bandits.base.seeds import Seed, stream
from latent_bandits.model.action_sets import Product
from latent_bandits.model.response import banded_qubo, qubo_entries, with_linear_spin
from latent_bandits.model.sequence import ActionSequence
from latent_bandits.planning.constant import best_constant
from latent_bandits.planning.problem import Problem, Solution
from latent_bandits.qubo.enumeration import MAX_VARIABLES
from latent_bandits.qubo.sdp import SOLVERS

# Building W, reading it and scoring one point, none of which can stop midway.
_SET_UP_SECONDS_PER_ENTRY = 4e-8


class SpinForm:
    """A problem on two-level levers as offset + max xᵀWx, with u = centre + half · x.

    Attributes:
        matrix: W. A linear term is one more spin, the last, which stands for +1.
    """

    def __init__(self, problem: Problem) -> None:
        _check_two_levels(problem)
        self._low, self._high = problem.action_set.bounds
        self._shape = (problem.horizon, problem.levers)
        half = (self._high - self._low) / 2
        scale = np.outer(half, half)
        self.matrix: sparse.csr_array = banded_qubo(
            problem.markov * scale, problem.same_round * scale, problem.horizon
        )
        centre = (self._high + self._low) / 2
        slope = half * problem.slope_at(centre)
        self.offset = problem.value(np.tile(centre, (problem.horizon, 1)))
        if slope.any():
            self.matrix = with_linear_spin(self.matrix, slope.ravel(), 0.0)

    def actions(self, spins: Floats) -> Floats:
        """The actions that `spins` stand for."""
        count = self._shape[0] * self._shape[1]
        sign = spins[count] if len(spins) > count else 1.0
        high: Bools = sign * spins[:count].reshape(self._shape) > 0
        return np.asarray(np.where(high, self._high, self._low), dtype=np.float64)

    def solution(self, result: qubo.Result) -> Solution:
        return Solution(self.actions(result.x), result.upper_bound + self.offset, cut_short=result.cut_short)


def _check_two_levels(problem: Problem) -> None:
    action_set = problem.action_set
    levels = action_set.levels
    if any(len(lever) > 2 for lever in levels) or action_set.size != Product(levels).size:
        raise InputError(
            f"A QUBO needs every combination of at most two levels per lever, but the action set is "
            f"{action_set!r}. Use planner='auto', which takes any action set."
        )


def _solve_in_time(
    problem: Problem, solver: Callable[..., qubo.Result], seed: Seed, time_limit: float | None
) -> Solution:
    """A solver that is cut short may hold little but its random start, so the best constant competes."""
    deadline = Deadline(time_limit)
    _check_two_levels(problem)
    set_up = _SET_UP_SECONDS_PER_ENTRY * qubo_entries(problem.lags, problem.levers, problem.horizon)
    if time_limit is not None and set_up > time_limit:
        found = Solution(problem.action_set.sample(problem.horizon, stream(seed)), cut_short=True)
    else:
        form = SpinForm(problem)
        found = form.solution(solver(form.matrix, seed=seed, time_limit=deadline.remaining()))
    if found.cut_short:
        constant = ActionSequence.tiled(best_constant(problem)[None], problem.horizon)
        if problem.value(constant) > problem.value(found.actions):
            return replace(found, actions=constant, planner="best-constant")
    return found


@dataclass(frozen=True)
class BruteForce:
    """Try every sequence. It is there to check the others."""

    name: ClassVar[str] = "brute-force"

    def solve(self, problem: Problem, seed: Seed = 0, time_limit: float | None = None) -> Solution:
        """Find the best plan by enumeration.

        Args:
            problem: What to maximise.
            seed: Unused, since nothing is random.
            time_limit: Seconds after which to return the best plan so far. None is no limit.

        Returns:
            The optimum with its value as the bound or, if time ran out, the best so far with a loose bound.

        Raises:
            InputError: The action set is not every combination of at most two levels per lever.
            LimitError: horizon × levers is above 30, or above 29 with a linear term.
        """
        spins = problem.horizon * problem.levers
        form = SpinForm(problem) if spins <= MAX_VARIABLES else None
        if form is None or form.matrix.shape[0] > MAX_VARIABLES:
            raise LimitError(
                f"brute-force takes at most {MAX_VARIABLES} spins (horizon × levers, and one for a linear "
                f"term), but horizon × levers is {spins:,}. Use planner='auto'."
            )
        return form.solution(qubo.brute_force(form.matrix, time_limit=time_limit))


@dataclass(frozen=True)
class SignIteration:
    """The paper's SignIter: x ← sign(Wx) on all entries at once, best of `restarts` random starts.

    Args:
        restarts: The number of random starts.

    Raises:
        InputError: `restarts` is not a whole number of at least 1.
    """

    name: ClassVar[str] = "sign-iteration"
    restarts: int = 30

    def __post_init__(self) -> None:
        as_count("restarts", self.restarts, 1)

    def solve(self, problem: Problem, seed: Seed = 0, time_limit: float | None = None) -> Solution:
        """Run `latent_bandits.qubo.sign_iteration` on the whole horizon.

        Args:
            problem: What to maximise.
            seed: Fixes the starts.
            time_limit: Seconds after which to return the best plan so far. None is no limit.

        Returns:
            The best final iterate, with a loose bound. If time ran out, the best constant action competes.

        Raises:
            InputError: The action set is not every combination of at most two levels per lever.
            LimitError: The QUBO matrix would have more than 5·10⁷ entries.
        """
        solver = partial(qubo.sign_iteration, restarts=self.restarts)
        return _solve_in_time(problem, solver, seed, time_limit)


@dataclass(frozen=True)
class SdpGw:
    """The paper's semidefinite relaxation, with the best of `roundings` Goemans-Williamson roundings.

    Args:
        roundings: The number of random hyperplanes to round by.
        solver: "low-rank", which is built in, or "clarabel", "scs" or "mosek", which need the `cvxpy` extra.
        tolerance: The relative gap of the relaxation at which to stop, as for `latent_bandits.qubo.sdp_gw`.

    Raises:
        InputError: A setting is outside its range.
    """

    name: ClassVar[str] = "sdp-gw"
    roundings: int = 30
    solver: str = "low-rank"
    tolerance: float = 1e-4

    def __post_init__(self) -> None:
        as_count("roundings", self.roundings, 1)
        as_choice("solver", self.solver, SOLVERS)
        as_number("tolerance", self.tolerance, 0, strict=True)

    def solve(self, problem: Problem, seed: Seed = 0, time_limit: float | None = None) -> Solution:
        """Run `latent_bandits.qubo.sdp_gw` on the whole horizon.

        Args:
            problem: What to maximise.
            seed: Fixes the start and the roundings.
            time_limit: Seconds after which to return the best plan so far. None is no limit.

        Returns:
            The best rounding, with the relaxation's bound. If time ran out, the best constant action
            competes.

        Raises:
            InputError: The action set is not every combination of at most two levels per lever, or the solver
                is not installed or fails.
            LimitError: The QUBO matrix would have more than 5·10⁷ entries, or is too large for the solver.
        """
        solver = partial(qubo.sdp_gw, roundings=self.roundings, solver=self.solver, tolerance=self.tolerance)
        return _solve_in_time(problem, solver, seed, time_limit)
