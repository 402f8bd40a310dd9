"""The best next action of many trajectories, each under several models of its own.

It is a dynamic programme on the last few actions, in which each state remembers the whole path that reached
it best (per-survivor processing). So every lag and rule counts, and the search is exact where they reach no
further back than a state does.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from latent_bandits.base.arrays import Bools, Floats, Ints
from latent_bandits.model.links import CURVES
from latent_bandits.model.terms.term import LevelCurve
from latent_bandits.planning.receding.kernels import Curves, best_paths
from latent_bandits.planning.receding.viability import Viability

LEAST_STEPS, MOST_STEPS = 21, 90
_MOST_STATES, _MOST_EDGES, _LEAST_STATES = 64, 512, 8


def steps_for(memory: int) -> int:
    """How many rounds to look ahead, where effects and rules reach `memory` rounds back."""
    return min(max(2 * memory, LEAST_STEPS), MOST_STEPS)


def taper(steps: int, rounds_left: int | None) -> Floats:
    """The weight of each coming round. It fades, since a sudden end would favour one phase of a cycle."""
    if rounds_left is not None and rounds_left <= steps:
        return (np.arange(steps) < rounds_left).astype(np.float64)
    return np.minimum(1.5 * (1 - np.arange(steps) / steps), 1)


@dataclass(frozen=True, eq=False)
class Lookahead:
    """A coming round t earns curve(z_tᵀ(linear_t + Σ_k tensors_k z_{t-k})), where z is (coded action, 1).

    Attributes:
        signals: z for each action, which costs `costs`, and earns nothing unless it `earns`.
        tensors: Shape (trajectories, models, lags + 1, p + 1, p + 1).
        linear: Shape (trajectories, models, steps, p + 1).
        history: z in the lags before, oldest first: shape (trajectories, lags, p + 1).
        usual: Each trajectory's mean z.
        opened: Shape (trajectories, steps): the rounds that can earn at all.
        saturations: What the predictor has beside. Each has a size for every trajectory and model.
    """

    signals: Floats
    costs: Floats
    earns: Bools
    curve: str
    tensors: Floats
    linear: Floats
    history: Floats
    usual: Floats
    opened: Bools
    saturations: Sequence[LevelCurve] = ()

    def best(self, rules: Viability, rounds_left: int | None, wanted: int = 1) -> Ints:
        """The places of the first `wanted` actions, of shape (trajectories, models, wanted)."""
        inherited, lags, steps = self.linear.copy(), self.history.shape[1], self.linear.shape[2]
        for step in range(min(lags, steps)):
            inherited[:, :, step] += np.einsum(
                "umkij,ukj->umi", self.tensors[:, :, step + 1 :], self.history[:, ::-1][:, : lags - step]
            )
        weights = taper(steps, rounds_left)
        return best_paths(
            rules.rows,
            rules.pasts,
            rules.caps,
            rules.viable,
            self.signals,
            self.costs,
            self.earns,
            CURVES.index(self.curve),
            np.ascontiguousarray(self.tensors),
            inherited,
            self.opened * weights,
            weights,
            self.usual,
            _states(len(self.signals)),
            self._curves(steps),
            wanted,
        )

    def _curves(self, steps: int) -> Curves:
        (units, lags, _), count = self.history.shape, len(self.saturations)
        added, levels = np.zeros((count, lags + 1, len(self.signals))), np.zeros((count, units, steps))
        sizes = np.zeros((count, *self.tensors.shape[:2]))
        for place, (lever, weights, zero, half, size, *_) in enumerate(self.saturations):
            added[place, : len(weights)], sizes[place] = (
                np.outer(weights, self.signals[:, lever] - zero) / half,
                size,
            )
            for step in range(min(len(weights) - 1, steps)):
                past = self.history[:, ::-1, lever][:, : len(weights) - 1 - step] - zero
                levels[place, :, step] = past @ weights[step + 1 :] / half
        shapes = [(own.steepness, own.usual_slope * own.half) for own in self.saturations]
        return Curves(added, levels, sizes, np.reshape(shapes, (count, 2)))


def _states(actions: int) -> int:
    """A power of `actions`, so that a state is the last few of them, unless they are too many."""
    states = 1
    while actions > 1 and states * actions <= min(_MOST_STATES, _MOST_EDGES // actions):
        states *= actions
    return states if states > 1 else max(_MOST_EDGES // actions, _LEAST_STATES)
