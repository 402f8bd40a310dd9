"""Ridge regression on features of the action, and the most optimistic action under it."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from latent_bandits.base.arrays import Floats, Ints
from latent_bandits.base.checks import as_choice, as_number
from latent_bandits.base.compiling import kernel
from latent_bandits.base.errors import LimitError
from latent_bandits.base.seeds import Seed, stream
from latent_bandits.model.action_sets import MAX_MENU, ActionSet

MAX_TABLE = 2**24


@dataclass(frozen=True, kw_only=True)
class Optimism:
    """The settings that the optimistic baselines share."""

    name: ClassVar[str]
    exploration: float = 0.5
    features: str = "linear"
    regularisation: float = 1.0
    reward_scale: float | None = None

    def __post_init__(self) -> None:
        as_number("exploration", self.exploration, 0)
        as_choice("features", self.features, ("linear", "quadratic"))
        # Below this, the rank-one updates of V⁻¹ lose too many digits.
        as_number("regularisation", self.regularisation, 1e-6)
        if self.reward_scale is not None:
            as_number("reward_scale", self.reward_scale, 0, strict=True)


class Ellipsoid:
    """The estimate θ = V⁻¹ Σ φ r with V = λI + Σ φφᵀ, and each action's mean θᵀφ and variance φᵀV⁻¹φ.

    All are updated by rank one, so an observation costs actions × features. Each feature is a product of two
    entries of (coded action, 1), and lies in [-1, 1] whatever the levers' units.
    """

    def __init__(self, settings: Optimism, action_set: ActionSet, seed: Seed) -> None:
        self._settings = settings
        self._coding, self._pairs = _features(action_set, settings.features)
        features = len(self._pairs)
        most = min(MAX_MENU, MAX_TABLE // features)
        if action_set.size > most:
            raise LimitError(
                f"{settings.name} tries every action, and with {features:,} features takes at most {most:,}, "
                f"but the set has {action_set.size:,}. Use a shorter menu, or ThompsonSampling."
            )
        # The first of equally good actions wins, so the order is how the seed breaks ties.
        self._actions = stream(seed).permutation(action_set.vectors)
        coded = np.column_stack(
            [(self._actions - self._coding[0]) * self._coding[1], np.ones(len(self._actions))]
        )
        self._table = np.ascontiguousarray(coded[:, self._pairs[:, 0]] * coded[:, self._pairs[:, 1]])
        squared_norms = (self._table**2).sum(axis=1)
        self._growth = float(squared_norms.max()) / (features * settings.regularisation)
        self._inverse, self._estimate = np.eye(features) / settings.regularisation, np.zeros(features)
        self._beliefs = np.stack([np.zeros(action_set.size), squared_norms / settings.regularisation])
        self._held = self._seen = 0
        self._reward_norm = 0.0

    def add(self, action: Floats, reward: float) -> None:
        """Take in one observation. A missing reward is none."""
        if not math.isnan(reward):
            self._seen += 1
            self._reward_norm = math.hypot(self._reward_norm, reward)
            self._update(action, reward, 1)

    def forget(self, action: Floats, reward: float) -> None:
        """Undo `add`, except for what it showed of the rewards' scale."""
        if not math.isnan(reward):
            self._update(action, reward, -1)

    def optimistic(self, rounds: int, bias: float = 0.0) -> Floats:
        """The action that maximises θᵀφ + β‖φ‖_{V⁻¹} after `rounds` rounds, of shape (1, p).

        `bias` is added to β, in units of the reward scale.
        """
        settings = self._settings
        # While every reward is zero so is the estimate, and any scale picks the least known action.
        scale = settings.reward_scale or self._reward_norm / math.sqrt(self._seen or 1) or 1.0
        information = len(self._pairs) * math.log1p(self._held * self._growth)
        radius = bias + math.sqrt(settings.regularisation) + math.sqrt(2 * math.log1p(rounds) + information)
        best = _highest_ceiling(self._beliefs, settings.exploration * scale * radius)
        return self._actions[best : best + 1].copy()

    def _update(self, action: Floats, reward: float, sign: int) -> None:
        self._held += sign
        _rank_one_update(
            self._inverse,
            self._estimate,
            self._beliefs,
            self._table,
            self._coding,
            self._pairs,
            action,
            reward,
            sign,
        )


def _features(action_set: ActionSet, kind: str) -> tuple[Floats, Ints]:
    """The centre and the gain that code each lever, and the two entries that make each feature."""
    levers = action_set.levers
    pairs = [(lever, levers) for lever in range(levers)]
    # Without a constant feature, moving a lever's zero would change the model.
    centre, half = np.zeros(levers), action_set.magnitudes
    if kind == "quadratic":
        low, high = action_set.bounds
        centre, half = (high + low) / 2, (high - low) / 2
        curved = [len(levels) > 2 for levels in action_set.levels]
        pairs += [(levers, levers), *((i, j) for i in range(levers) for j in range(i + curved[i]))]
    return np.stack([centre, 1 / np.where(half > 0, half, 1)]), np.array(pairs, dtype=np.int64)


@kernel
def _rank_one_update(
    inverse: Floats,
    estimate: Floats,
    beliefs: Floats,
    table: Floats,
    coding: Floats,
    pairs: Ints,
    action: Floats,
    reward: float,
    sign: int,
) -> None:
    """Sherman-Morrison, to add an observation if `sign` is 1 and to take it out if -1."""
    size = len(estimate)
    coded, features, direction = np.ones(len(action) + 1), np.empty(size), np.zeros(size)
    for i in range(len(action)):
        coded[i] = (action[i] - coding[0, i]) * coding[1, i]
    for i in range(size):
        features[i] = coded[pairs[i, 0]] * coded[pairs[i, 1]]
    variance, surprise = 0.0, reward
    for i in range(size):
        for j in range(size):
            direction[i] += inverse[i, j] * features[j]
        variance += features[i] * direction[i]
        surprise -= features[i] * estimate[i]
    weight = 1 / (sign + variance)
    for i in range(size):
        estimate[i] += weight * surprise * direction[i]
        for j in range(size):
            inverse[i, j] -= weight * direction[i] * direction[j]
    for row in range(len(table)):
        overlap = 0.0
        for i in range(size):
            overlap += table[row, i] * direction[i]
        beliefs[0, row] += weight * surprise * overlap
        beliefs[1, row] -= weight * overlap**2


@kernel
def _highest_ceiling(beliefs: Floats, radius: float) -> int:
    best, highest = 0, -np.inf
    for row in range(beliefs.shape[1]):
        ceiling = beliefs[0, row] + radius * np.sqrt(max(beliefs[1, row], 0.0))
        if ceiling > highest:
            best, highest = row, ceiling
    return best
