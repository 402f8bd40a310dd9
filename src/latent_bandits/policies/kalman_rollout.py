"""The rollout rule: the best action for a state, if a good cycle is followed from the next round on."""

import math

import numpy as np
from scipy.linalg import solve_discrete_lyapunov

from latent_bandits.base.arrays import Floats, Ints
from latent_bandits.base.compiling import kernel
from latent_bandits.base.seeds import Seed
from latent_bandits.base.threads import single_threaded_blas
from latent_bandits.model.action_sets import ActionSet, Menu
from latent_bandits.model.dynamics import periodic_states
from latent_bandits.model.system import System
from latent_bandits.planning.periodic.planner import Periodic
from latent_bandits.planning.truncation import Truncation

_ENDLESS = 10**9
_MOST_LISTED = 64
_MOST_SWEEPS = 20


class CycleValue:
    """Following `actions` for ever, from phase φ and state x, is worth λ_φᵀx + b_φ beyond its rate.

        λ_φ = Cᵀu_φ + d + Aᵀλ_{φ+1}          b_φ = b_{φ+1} + λ_{φ+1}ᵀBu_φ + θᵀu_φ + u_φᵀDu_φ - rate

    Attributes:
        rate: The reward per round, less the constant c.
        slopes: λ, of shape (period, n).
        offsets: b, of shape (period,), such that the values of the cycle's own states average zero.
        states: The state at each phase, once the start is forgotten.
    """

    def __init__(self, system: System, actions: Floats) -> None:
        self.actions = actions
        self.states = periodic_states(system.A, actions @ system.B.T)
        rows = actions @ system.C + system.state_weights
        following = periodic_states(system.A.T, rows[::-1])[::-1]
        self.slopes = np.roll(following, 1, axis=0)
        gains = np.sum(actions * (following @ system.B + system.direct + actions @ system.same_round), axis=1)
        self.rate = float(gains.mean())
        self.offsets = np.cumsum((gains - self.rate)[::-1])[::-1]
        self.offsets -= np.mean(np.sum(self.slopes * self.states, axis=1) + self.offsets)

    def joined_from(self, other: "CycleValue") -> tuple[float, Floats]:
        """The most that changing over from `other` gains, and the slope of that gain in the state."""
        staying = np.sum(other.slopes * other.states, axis=1) + other.offsets
        gains = other.states @ self.slopes.T + self.offsets - staying[:, None]
        left, joined = np.unravel_index(gains.argmax(), gains.shape)
        return float(gains[left, joined]), self.slopes[joined] - other.slopes[left]


class Rollout:
    """Maximises r(x, u) + max_φ [λ_φᵀ(Ax + Bu) + b_φ], over the phases of the best cycle and its mirror.

    A menu or a small product is searched whole. A wide product is searched a lever at a time, from each
    phase's own action: that is exact unless D couples levers, and never worse than the cycle.

    Args:
        cycle: The best one, if it has been searched for already.
    """

    def __init__(
        self, system: System, action_set: ActionSet, seed: Seed = 0, cycle: Floats | None = None
    ) -> None:
        with single_threaded_blas():
            if cycle is None:
                cycle = (
                    Periodic().solve(Truncation(system, _ENDLESS, action_set).problem, seed).sequence.cycle
                )
            best = CycleValue(system, cycle)
            followed = [(best, 0.0), *_mirrored(system, action_set, best)]
        slopes = np.vstack([cycle.slopes for cycle, _ in followed])
        offsets = np.concatenate([cycle.offsets + shift for cycle, shift in followed])
        leading = np.vstack([np.roll(cycle.actions, 1, axis=0) for cycle, _ in followed])
        self._phases = np.column_stack(
            [slopes @ system.A, slopes @ system.B + system.direct, leading, offsets]
        )
        self._payoff = np.hstack([system.C, system.same_round])
        self._shape = (1, system.levers)
        if isinstance(action_set, Menu) or action_set.size <= _MOST_LISTED:
            vectors = action_set.vectors
            self._choices = np.column_stack([vectors, np.sum(vectors @ system.same_round * vectors, axis=1)])
            self._counts, self._rows = np.zeros(0, dtype=np.int64), vectors @ system.C + system.state_weights
        else:
            self._counts = np.array([len(levels) for levels in action_set.levels], dtype=np.int64)
            self._choices = np.array([np.resize(levels, self._counts.max()) for levels in action_set.levels])

    @property
    def can_probe(self) -> bool:
        return not len(self._counts)

    def action(self, state: Floats, doubt: Floats | None = None) -> Floats:
        """The action for `state`, as a block of one round: shape (1, p).

        With `doubt`, a covariance of the state, each action is credited with the deviation of its reward.
        """
        action = np.empty(self._shape)
        if len(self._counts):
            _best_by_lever(self._phases, self._payoff, self._choices, self._counts, state, action)
        elif doubt is None:
            _best_listed(self._phases, self._payoff, self._choices, state, action)
        else:
            _best_listed(
                self._phases, self._payoff, _credited(self._choices, self._rows, doubt), state, action
            )
        return action


def _mirrored(system: System, action_set: ActionSet, best: CycleValue) -> list[tuple[CycleValue, float]]:
    """The cycle with every lever reversed and what to add to its offsets, if it is ever worth following.

    In the paper's model it earns the same, and noise often favours it. Additive terms make it earn less,
    so it is charged that loss for as long as noise takes to carry the state back over to the best cycle.
    """
    reversed_levers = [
        levels[::-1][levels.searchsorted(column)]
        for levels, column in zip(action_set.levels, best.actions.T, strict=True)
    ]
    actions = np.column_stack(reversed_levers)
    if not action_set.contains(actions).all():
        return []
    mirror = CycleValue(system, actions)
    (back, slope), (away, _) = best.joined_from(mirror), mirror.joined_from(best)
    barrier, loss = -(back + away) / 2, best.rate - mirror.rate
    charge = 0.0
    if loss > 1e-9 * abs(barrier):
        spread = solve_discrete_lyapunov(system.A, system.process_covariance, method="bilinear")
        variance = float(slope @ spread @ slope)
        exponent = min(barrier**2 / (2 * variance), 50) if variance > 0 else 50
        charge = loss * math.exp(exponent) / (1 - system.spectral_radius)
    return [(mirror, (back - away) / 2 - charge)] if charge < barrier else []


@kernel
def _credited(menu: Floats, rows: Floats, doubt: Floats) -> Floats:
    credited = menu.copy()
    for choice in range(len(menu)):
        variance = 0.0
        for i in range(len(doubt)):
            for j in range(len(doubt)):
                variance += rows[choice, i] * doubt[i, j] * rows[choice, j]
        credited[choice, -1] += math.sqrt(max(variance, 0.0))
    return credited


@kernel
def _best_listed(phases: Floats, payoff: Floats, menu: Floats, state: Floats, action: Floats) -> None:
    """`phases` is [Aᵀλ | Bᵀλ + θ | the action before | b], `payoff` is [C | D], and `menu` is [u | uᵀDu]."""
    order, levers = len(state), len(payoff)
    gains = np.zeros(levers)
    for a in range(levers):
        for i in range(order):
            gains[a] += payoff[a, i] * state[i]
    best, chosen = -np.inf, 0
    for phase in range(len(phases)):
        worth = phases[phase, order + 2 * levers]
        for i in range(order):
            worth += phases[phase, i] * state[i]
        for choice in range(len(menu)):
            value = worth + menu[choice, levers]
            for a in range(levers):
                value += (gains[a] + phases[phase, order + a]) * menu[choice, a]
            if value > best:
                best, chosen = value, choice
    for a in range(levers):
        action[0, a] = menu[chosen, a]


@kernel
def _best_by_lever(
    phases: Floats, payoff: Floats, levels: Floats, counts: Ints, state: Floats, action: Floats
) -> None:
    """As `_best_listed`, where lever a takes the first `counts`[a] of `levels`[a]."""
    order, levers = len(state), len(payoff)
    gains, trial = np.zeros(levers), np.empty(levers)
    for a in range(levers):
        for i in range(order):
            gains[a] += payoff[a, i] * state[i]
    best = -np.inf
    for phase in range(len(phases)):
        for a in range(levers):
            trial[a] = phases[phase, order + levers + a]
        for _ in range(_MOST_SWEEPS):
            moved = False
            for a in range(levers):
                curvature = payoff[a, order + a]
                slope = gains[a] + phases[phase, order + a] - 2 * curvature * trial[a]
                for b in range(levers):
                    slope += 2 * payoff[a, order + b] * trial[b]
                for k in range(counts[a]):
                    if (levels[a, k] - trial[a]) * (slope + curvature * (levels[a, k] + trial[a])) > 0:
                        trial[a], moved = levels[a, k], True
            if not moved:
                break
        value = phases[phase, order + 2 * levers]
        for i in range(order):
            value += phases[phase, i] * state[i]
        for a in range(levers):
            slope = gains[a] + phases[phase, order + a]
            for b in range(levers):
                slope += payoff[a, order + b] * trial[b]
            value += slope * trial[a]
        if phase == 0 or value > best:
            best = value
            for a in range(levers):
                action[0, a] = trial[a]
