"""The algorithms that were made for the problems of `arm_problems`, and the comparator of their papers."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

import latent_bandits as lb
from latent_bandits.base.arrays import Floats


class IndexAgent(ABC):
    """Pulls the arm with the greatest index, one round at a time. Ties are broken at random."""

    def __init__(self, action_set: lb.ActionSet, seed: int) -> None:
        self.arms, self.generator = np.eye(action_set.levers), np.random.default_rng(seed)

    @abstractmethod
    def indices(self) -> Floats: ...

    @abstractmethod
    def learn(self, arm: int, reward: float) -> None: ...

    def ask(self, max_rounds: int) -> Floats:
        indices = self.indices()
        (best,) = np.nonzero(indices == indices.max())
        return self.arms[self.generator.choice(best, 1) if len(best) > 1 else best]

    def tell(self, actions: Floats, rewards: Floats) -> None:
        for arm, reward in zip(actions.argmax(axis=1), rewards, strict=True):
            self.learn(arm, reward)


class Ridges:
    """A ridge regression for each arm, with a penalty of 1."""

    def __init__(self, arms: int, features: int) -> None:
        self._inverses, self._moments = np.tile(np.eye(features), (arms, 1, 1)), np.zeros((arms, features))
        self.log_determinants = np.zeros(arms)

    def add(self, arm: int, context: Floats, reward: float) -> None:
        solved = self._inverses[arm] @ context
        growth = 1 + context @ solved
        self._inverses[arm] -= np.outer(solved, solved) / growth
        self._moments[arm] += reward * context
        self.log_determinants[arm] += np.log(growth)

    def predict(self, context: Floats) -> tuple[Floats, Floats]:
        """Each arm's estimate, and the norm of `context` under its V⁻¹."""
        solved = self._inverses @ context
        return (solved * self._moments).sum(axis=1), np.sqrt(solved @ context)


@dataclass(frozen=True)
class ArUcb:
    """AR-UCB of Bacchiocchi et al.: each arm regresses on z = (1, the last `order` rewards).

    The index is γ̂ᵀz + β‖z‖ in the norm of V⁻¹, with β = √(m² + 1) + σ √(2 log(arms / δ) + log det V).

    Args:
        order: The true number of past rewards that matter.
        largest_constant: m, a bound on the arms' constants.
        deviation: σ, that of the noise.
        risk: δ, the chance that a confidence set may fail.
        held_bonus: An arm keeps the second term as it was just after its last pull, and is pulled once first.
    """

    order: int
    largest_constant: float
    deviation: float
    risk: float = 0.01
    held_bonus: bool = False

    def start(self, action_set: lb.ActionSet, horizon: int | None = None, seed: int = 0) -> IndexAgent:
        return _ArUcbAgent(self, action_set, seed)


class _ArUcbAgent(IndexAgent):
    def __init__(self, policy: ArUcb, action_set: lb.ActionSet, seed: int) -> None:
        super().__init__(action_set, seed)
        self._policy, self._ridges = policy, Ridges(len(self.arms), policy.order + 1)
        self._context, self._held = np.eye(policy.order + 1)[0], np.full(len(self.arms), np.inf)
        self._predict()

    def indices(self) -> Floats:
        return self._estimates + (self._held if self._policy.held_bonus else self._bonuses)

    def learn(self, arm: int, reward: float) -> None:
        self._ridges.add(arm, self._context, reward)
        self._context[1:] = reward, *self._context[1:-1]
        self._predict()
        self._held[arm] = self._bonuses[arm]

    def _predict(self) -> None:
        policy = self._policy
        information = 2 * np.log(len(self.arms) / policy.risk) + self._ridges.log_determinants
        radii = np.hypot(policy.largest_constant, 1) + policy.deviation * np.sqrt(information)
        self._estimates, norms = self._ridges.predict(self._context)
        self._bonuses = radii * norms


@dataclass(frozen=True)
class Larl:
    """LARL of Trella et al.: LinUCB on 1 and, for each of the last rounds, the arm and its reward.

    Args:
        window: s, the number of those rounds. It is fixed, and not chosen after a random phase.
        radius: The weight of the confidence width.
    """

    window: int = 1
    radius: float = 1.0

    def start(self, action_set: lb.ActionSet, horizon: int | None = None, seed: int = 0) -> IndexAgent:
        return _LarlAgent(self, action_set, seed)


class _LarlAgent(IndexAgent):
    def __init__(self, policy: Larl, action_set: lb.ActionSet, seed: int) -> None:
        super().__init__(action_set, seed)
        self._radius, self._context = policy.radius, np.eye(1 + 2 * policy.window * len(self.arms))[0]
        self._ridges = Ridges(len(self.arms), len(self._context))

    def indices(self) -> Floats:
        estimates, norms = self._ridges.predict(self._context)
        return estimates + self._radius * norms

    def learn(self, arm: int, reward: float) -> None:
        self._ridges.add(arm, self._context, reward)
        latest = np.append(self.arms[arm], reward * self.arms[arm])
        self._context[1:] = np.append(latest, self._context[1 : -len(latest)])


@dataclass(frozen=True)
class BetaThompson:
    """Thompson sampling for rewards of 0 or 1, from a uniform prior on each arm's rate."""

    def start(self, action_set: lb.ActionSet, horizon: int | None = None, seed: int = 0) -> IndexAgent:
        return _BetaThompsonAgent(action_set, seed)


class _BetaThompsonAgent(IndexAgent):
    def __init__(self, action_set: lb.ActionSet, seed: int) -> None:
        super().__init__(action_set, seed)
        self._counts = np.ones((2, len(self.arms)))

    def indices(self) -> Floats:
        return self.generator.beta(*self._counts)

    def learn(self, arm: int, reward: float) -> None:
        self._counts[:, arm] += reward, 1 - reward


@dataclass(frozen=True)
class BestArm:
    """Sees the arms' means, and takes the best of each round."""

    def start(self, action_set: lb.ActionSet, horizon: int | None = None, seed: int = 0) -> IndexAgent:
        return _BestArmAgent(action_set, seed)


class _BestArmAgent(IndexAgent):
    def see_state(self, state: Floats) -> None:
        self._means = state

    def indices(self) -> Floats:
        return self._means

    def learn(self, arm: int, reward: float) -> None:
        pass
