"""Optimism for linear models: the classical linear bandit, and one that allows for a linear state.

DynLin-UCB, of Mussi, Metelli and Restelli, "Dynamical Linear Bandits" (ICML 2023).
"""

import math
from collections import deque
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from latent_bandits.base.arrays import Floats, Ints
from latent_bandits.base.checks import as_choice, as_count, as_number
from latent_bandits.base.compiling import kernel
from latent_bandits.base.errors import InputError, LimitError
from latent_bandits.base.seeds import Seed, stream
from latent_bandits.model.action_sets import MAX_MENU, ActionSet
from latent_bandits.policies.rounds import as_max_rounds, as_rounds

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


@dataclass(frozen=True)
class LinUCB(Optimism):
    """Ignore the dynamics: regress each reward on its own round's action, and play the most optimistic one.

    With d features φ of norm at most U, n observations and V = λI + Σ φφᵀ, round t plays the action that
    maximises θᵀφ + β‖φ‖_{V⁻¹}, where the radius is the self-normalised one at confidence 1 - 1/(t + 1):

        β = exploration · reward_scale · (√λ + √(2 ln(t + 1) + d ln(1 + nU²/(dλ))))

    It tries every action in every round, so it takes at most 65,536.

    Args:
        window: Regress on this many of the latest rounds only.
        exploration: Scales β, and is the setting to tune. 1 is the theory's radius, and 0 is greedy.
        features: "linear" is the action itself. "quadratic" adds a constant and the products of levers,
            without which the steady-state reward of the paper's model, an even function, cannot be fitted.
        regularisation: λ, for features that are scaled to lie in [-1, 1].
        reward_scale: Stands for the theory's bounds on the noise and on ‖θ‖. By default it is the root mean
            square of the rewards so far, so that their unit does not matter.

    Raises:
        InputError: A setting is outside its range.
    """

    name: ClassVar[str] = "linucb"
    window: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.window is not None:
            as_count("window", self.window, 1)

    def start(self, action_set: ActionSet, horizon: int | None = None, seed: Seed = 0) -> "LinUCBAgent":
        """Start a run, which chooses one round at a time.

        Args:
            action_set: What each round may play.
            horizon: Unused, since the policy needs none.
            seed: Breaks ties between actions.

        Returns:
            An agent that has seen no rounds.

        Raises:
            LimitError: There are more than 65,536 actions, or actions × features is above 2²⁴.
        """
        return LinUCBAgent(Ellipsoid(self, action_set, seed), action_set.levers, self.window)


class LinUCBAgent:
    """A run of `LinUCB`."""

    def __init__(self, ellipsoid: Ellipsoid, levers: int, window: int | None) -> None:
        self._ellipsoid, self._levers, self._window = ellipsoid, levers, window
        self._recent: deque[tuple[Floats, float]] = deque()
        self._told = 0

    def ask(self, max_rounds: int) -> Floats:
        as_max_rounds(max_rounds)
        return self._ellipsoid.optimistic(self._told)

    def tell(self, actions: ArrayLike, rewards: ArrayLike) -> None:
        played, earned = as_rounds(actions, rewards, self._levers)
        self._told += len(played)
        for t, reward in enumerate(earned.tolist()):
            self._ellipsoid.add(played[t], reward)
            if self._window is not None:
                self._recent.append((played[t], reward))
                if len(self._recent) > self._window:
                    self._ellipsoid.forget(*self._recent.popleft())


@dataclass(frozen=True)
class DynLinUCB(Optimism):
    """Hold each optimistic action until the state has settled, and regress on the last reward alone.

    Epoch m = 1, 2, ... lasts 1 + ⌊ln m / ln(1/ρ̄)⌋ rounds. The radius is `LinUCB`'s, with one more term,
    ln(e(t + 1))/√λ, for what is left of earlier actions. The source weighs the three terms by known bounds on
    the system; here `reward_scale` stands for them all. An epoch teaches nothing if its last reward is
    missing, or if it did not hold one action throughout.

    It seeks the best constant action. That is optimal in the source's model, where effects only add up, but
    its regret is linear wherever a cycle earns more. In the paper's model u and -u tie, so optimism takes
    them in turn and pays for the transient in every epoch.

    Args:
        rho_bar: ρ̄, an upper bound on the spectral radius of A.
        exploration: Scales the radius, and is the setting to tune. The default is below `LinUCB`'s, since the
            radius is wider and an epoch costs many rounds.
        features: "linear", which is the source's, or "quadratic", as for `LinUCB`.
        regularisation: λ.
        reward_scale: By default, the root mean square of the rewards regressed on so far.

    Raises:
        InputError: A setting is outside its range.
    """

    name: ClassVar[str] = "dynlin-ucb"
    rho_bar: float = 0.9
    exploration: float = field(default=0.1, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if as_number("rho_bar", self.rho_bar, 0) >= 1:
            raise InputError(f"rho_bar must be below 1, but is {self.rho_bar!r}.")

    def epoch_length(self, epoch: int) -> int:
        """How long an epoch holds its action.

        >>> [DynLinUCB(rho_bar=0.5).epoch_length(epoch) for epoch in (1, 2, 8)]
        [1, 2, 4]

        Args:
            epoch: m, counted from 1.

        Returns:
            The number of rounds, 1 + ⌊ln m / ln(1/ρ̄)⌋.
        """
        if self.rho_bar == 0:
            return 1
        # The nudge keeps a whole ratio, such as ln 1000 / ln 10, from rounding down.
        return 1 + math.floor(math.log(epoch) / -math.log(self.rho_bar) + 1e-12)

    def start(self, action_set: ActionSet, horizon: int | None = None, seed: Seed = 0) -> "HoldingAgent":
        """Start a run, which chooses one epoch at a time.

        Args:
            action_set: What each round may play.
            horizon: Unused, since the policy needs none.
            seed: Breaks ties between actions.

        Returns:
            An agent that has seen no rounds.

        Raises:
            LimitError: There are more than 65,536 actions, or actions × features is above 2²⁴.
        """
        return HoldingAgent(self, action_set, seed)


class HoldingAgent:
    """A run of `DynLinUCB`.

    Attributes:
        epoch: The number of the epoch that the next round belongs to.
    """

    def __init__(self, policy: DynLinUCB, action_set: ActionSet, seed: Seed) -> None:
        self._policy, self._levers = policy, action_set.levers
        self._ellipsoid = Ellipsoid(policy, action_set, seed)
        self.epoch = self._told = 0
        self._begin_epoch()

    def ask(self, max_rounds: int) -> Floats:
        return self._action.repeat(min(as_max_rounds(max_rounds), self._epoch_end - self._told), axis=0)

    def tell(self, actions: ArrayLike, rewards: ArrayLike) -> None:
        played, earned = as_rounds(actions, rewards, self._levers)
        start = 0
        while start < len(played):
            stop = min(start + self._epoch_end - self._told, len(played))
            self._played.update(map(tuple, played[start:stop].tolist()))
            self._told += stop - start
            if self._told == self._epoch_end:
                if len(self._played) == 1:
                    self._ellipsoid.add(played[stop - 1], float(earned[stop - 1]))
                self._begin_epoch()
            start = stop

    def _begin_epoch(self) -> None:
        self.epoch += 1
        self._epoch_end = self._told + self._policy.epoch_length(self.epoch)
        self._played: set[tuple[float, ...]] = set()
        bias = (1 + math.log1p(self._told)) / math.sqrt(self._policy.regularisation)
        self._action = self._ellipsoid.optimistic(self._told, bias)
