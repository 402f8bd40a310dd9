"""Planning on a system, whose memory never ends: where to cut it, and what that can cost.

Values on the system itself, with no lag cut off, come from powers of its matrices.
"""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import lapack, schur

from latent_bandits.base.arrays import Floats
from latent_bandits.base.checks import as_array
from latent_bandits.base.errors import LimitError
from latent_bandits.model.action_sets import ActionSet
from latent_bandits.model.environment import action_set_for
from latent_bandits.model.response import Response, as_history
from latent_bandits.model.sequence import ActionSequence
from latent_bandits.model.system import System
from latent_bandits.planning.bounds.coordinates import padded_sum
from latent_bandits.planning.constant import best_constant
from latent_bandits.planning.problem import Problem, as_horizon, check_reward_size

MAX_LAGS = 1000
# The initial state adds only a linear term, which costs a planner far less than as many lags would.
_MOST_FREE_ROUNDS = 10_000
_NEGLIGIBLE = 1e-13


class Truncation:
    """A system's planning problem, cut where the rest is lost in rounding, or at `MAX_LAGS`.

    Attributes:
        problem: The problem on the lags that are kept.
        error: The most by which the value of any plan on the system differs from its value in `problem`.
    """

    def __init__(
        self,
        system: System,
        horizon: int,
        action_set: ActionSet | None = None,
        history: ArrayLike | None = None,
        after: ArrayLike | None = None,
        linear: ArrayLike | None = None,
    ) -> None:
        horizon, action_set = as_horizon(horizon), action_set_for(system, action_set)
        self._system, self._history = system, as_history(history, system.levers)
        self._after = None if after is None else as_array("after", after, (system.levers,))
        played = np.vstack(
            [action_set.magnitudes, self._history, *([] if self._after is None else [self._after])]
        )
        felt = math.inf if after is not None else max(horizon - 1 + len(self._history), 1)
        magnitudes = np.abs(played).max(axis=0)
        outputs = np.vstack([magnitudes[:, None] * system.C, system.state_weights])
        lags, rest = _cut(system, outputs, system.B * magnitudes, felt, MAX_LAGS)
        problem = Problem.of(system.response(lags), horizon, action_set, self._history, self._after)
        # With `after`, the plan's last actions also lose their far effects on later rounds.
        self.error = 0.0 if lags == felt else horizon * rest * (1 if after is None else 2)
        if horizon and system.initial_state.any():
            problem, left_out = _with_initial_state(problem, system, self._history)
            self.error += left_out
        self._linear = None if linear is None else as_array("linear", linear, (horizon, system.levers))
        self.problem = replace(problem if linear is None else problem.with_linear(linear), endless=True)

    def value(self, sequence: ActionSequence) -> float:
        """The value of `sequence` on the system itself."""
        extra = 0.0 if self._linear is None else float(np.vdot(self._linear, sequence.expand()))
        return system_value(self._system, sequence, self._history, self._after) + extra

    def or_constant(self, sequence: ActionSequence) -> ActionSequence:
        """`sequence`, unless the lags that were cut off make a constant action better on the system."""
        problem = self.problem
        if self.error <= problem.tolerance:
            return sequence
        action = system_constant(
            self._system, problem.horizon, problem.action_set, self._history, self._after
        )
        return max(sequence, ActionSequence.tiled(action[None], problem.horizon), key=self.value)


def _with_initial_state(problem: Problem, system: System, history: Floats) -> tuple[Problem, float]:
    """`problem` with the free response C A^t x_0 until it has faded, and the most that the rest can add."""
    form, horizon = Triangular(system), problem.horizon
    state = form.outward @ form.power(len(history)) @ form.inward @ system.initial_state
    outputs = problem.action_set.magnitudes[:, None] * system.C
    rounds, rest = _cut(system, outputs, state[:, None], horizon, _MOST_FREE_ROUNDS)
    free = np.empty((rounds, system.levers))
    for t in range(rounds):
        free[t], state = system.C @ state, system.A @ state
    # The offset is what zero actions earn, so the part that the state pays through d needs no cut.
    idle = system_value(system, ActionSequence.tiled(np.zeros((1, system.levers)), horizon), history)
    problem = replace(problem, opening=padded_sum(problem.opening, free), offset=idle)
    check_reward_size(problem)
    return problem, 0.0 if rounds == horizon else rest


def _cut(system: System, outputs: Floats, impulse: Floats, felt: float, most: int) -> tuple[int, float]:
    """How many of the terms `outputs` · A^j · `impulse` to keep, and a bound on the later ones up to `felt`.

    ‖A^k‖ can grow before it decays, so ρ^L is no bound. By Cauchy-Schwarz, for any γ between ρ and 1,
    Σ_j ‖C A^j X‖ ≤ (Σ_j γ^{2j})^½ (Σ_j γ^{-2j} ‖C A^j X‖²)^½.
    """
    discount = math.sqrt(max(system.spectral_radius, 0.25))
    entries = np.count_nonzero(outputs.any(axis=1)) * impulse.shape[1]
    weight = math.sqrt(entries * min(1 / (1 - discount**2), felt))
    lags, largest = 0, 0.0
    with np.errstate(over="ignore", invalid="ignore"):
        form = Triangular(system)
        root = _gramian_root(form.A / discount, outputs @ form.outward, felt) @ form.inward
        while True:
            largest = max(largest, np.abs(outputs @ impulse).max())
            impulse, lags = system.A @ impulse, lags + 1
            rest = weight * math.hypot(*(root @ impulse).ravel().tolist())
            if not math.isfinite(rest):
                raise LimitError(
                    "The system's effects must stay within floating point, but the powers of A overflow "
                    "before they decay. Rescale the state, or use a better conditioned basis for it."
                )
            if rest <= _NEGLIGIBLE * largest or lags >= min(felt, most):
                return lags, rest


def _gramian_root(transition: Floats, outputs: Floats, terms: float) -> Floats:
    """R with RᵀR = Σ_j (O M^j)ᵀ(O M^j) over at least the first `terms` j, by doubling their number.

    The Lyapunov equation for that sum is singular in floating point when M is far from normal. Doubling in
    square-root form only ever adds squares, so nothing cancels.
    """
    root, summed = outputs, 1
    while summed < terms and transition.any() and np.isfinite(root).all():
        root = np.linalg.qr(np.vstack([root, root @ transition])).R
        transition, summed = transition @ transition, 2 * summed
    return root


class Triangular:
    """A system in the Schur basis of A, for taking powers.

    Squaring a full matrix that is far from normal cancels most of its digits; squaring a triangular one
    does not. Balancing comes first, or the rotation would lose the small entries of a badly scaled A.

    Attributes:
        inward: Takes a state into this basis, and `outward` takes it back.
    """

    def __init__(self, system: System) -> None:
        balanced, _, _, scales, _ = lapack.dgebal(system.A, scale=1)
        triangular, rotation = schur(balanced)
        self.A: Floats = np.asarray(triangular, dtype=np.float64)
        self.inward: Floats = rotation.T / scales
        self.outward: Floats = scales[:, None] * rotation

    def power(self, exponent: int) -> Floats:
        return np.linalg.matrix_power(self.A, exponent)


def system_constant(
    system: System,
    horizon: int,
    action_set: ActionSet,
    history: Floats | None = None,
    after: Floats | None = None,
) -> Floats:
    """The best action to play in every round, with no lag cut off."""
    (order, levers), form = system.B.shape, Triangular(system)
    # One round as a linear map of (action, state, sum of the states so far).
    step = np.eye(levers + 2 * order)
    step[levers:-order, :-order] = np.hstack([form.inward @ system.B, form.A])
    step[-order:, levers:-order] = np.eye(order)
    whole = np.linalg.matrix_power(step, horizon)
    last, summed = form.outward @ whole[levers:-order, :levers], form.outward @ whole[-order:, :levers]
    inherited = form.outward @ whole[-order:, levers:-order] @ form.inward @ system.state_after(history)
    linear = horizon * system.direct + system.state_weights @ summed + system.C @ inherited
    if after is not None:
        linear += (after @ system.C + system.state_weights) @ np.linalg.solve(np.eye(order) - system.A, last)
    quadratic = horizon * system.same_round + system.C @ summed
    total = Response(np.zeros((1, levers, levers)), additive=[linear], same_round=quadratic)
    return best_constant(Problem.of(total, 1, action_set))


def system_value(
    system: System, sequence: ActionSequence, history: Floats | None = None, after: Floats | None = None
) -> float:
    """The expected total of `sequence`, at a cost that grows with the logarithm of its repeats."""
    start, form = system.state_after(history), Triangular(system)
    state = start.copy()
    total = system.play(state, sequence.head).sum()
    if sequence.repeats:
        turns = np.linalg.matrix_power(_turn(system, form, sequence.cycle), sequence.repeats)
        moved = turns @ [*form.inward @ state, 1, total]
        state, total = form.outward @ moved[:-2], moved[-1]
    total += system.play(state, sequence.tail).sum()
    if after is not None:
        caused = state - form.outward @ form.power(len(sequence)) @ form.inward @ start
        later_states = np.linalg.solve(np.eye(system.order) - system.A, caused)
        total += (after @ system.C + system.state_weights) @ later_states
    return float(total)


def _turn(system: System, form: Triangular, cycle: Floats) -> Floats:
    """The linear map of (state in `form`'s basis, 1, total reward) over one turn of `cycle`."""
    moved = np.zeros(system.order)
    reward = system.play(moved, cycle).sum()
    worth = np.zeros(system.order)
    for action in cycle[::-1]:
        worth = action @ system.C + system.state_weights + worth @ system.A
    turn = np.eye(system.order + 2)
    turn[:-2, :-2], turn[:-2, -2] = form.power(len(cycle)), form.inward @ moved
    turn[-1, :-2], turn[-1, -2] = worth @ form.outward, reward
    return turn
