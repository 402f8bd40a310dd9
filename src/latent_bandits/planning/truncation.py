"""Planning on a system, whose memory never ends: where to cut it, and what that can cost."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from latent_bandits.base.arrays import Floats
from latent_bandits.base.checks import as_array
from latent_bandits.base.errors import LimitError
from latent_bandits.model.action_sets import ActionSet
from latent_bandits.model.environment import action_set_for
from latent_bandits.model.response import as_history
from latent_bandits.model.sequence import ActionSequence
from latent_bandits.model.system import System
from latent_bandits.planning.bounds.coordinates import padded_sum
from latent_bandits.planning.problem import Problem, as_horizon, check_reward_size
from latent_bandits.planning.whole_system import Triangular, system_constant, system_value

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
