"""Other papers' bandit problems, as environments. Only their parameters come from the sources."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

import latent_bandits as lb
from latent_bandits.base.arrays import Floats


class Arms(ABC):
    """One arm is pulled in each round. The means depend on a memory, which each pull moves on."""

    levers: int

    @property
    def action_set(self) -> lb.ActionSet:
        return lb.ActionSet.one_of(self.levers)

    def start(self, horizon: int, noise: np.random.Generator) -> "Pulls":
        return Pulls(self, noise)

    @abstractmethod
    def first_memory(self, noise: np.random.Generator) -> Floats: ...

    @abstractmethod
    def means(self, memory: Floats) -> Floats: ...

    @abstractmethod
    def pull(self, memory: Floats, arm: int, mean: float, noise: np.random.Generator) -> float:
        """The reward. `memory` moves on in place."""


class Pulls:
    """An episode, whose `state` is the mean of each arm in the next round."""

    def __init__(self, problem: Arms, noise: np.random.Generator) -> None:
        self._problem, self._noise, self._memory = problem, noise, problem.first_memory(noise)

    @property
    def state(self) -> Floats:
        return self._problem.means(self._memory)

    def play(self, actions: Floats) -> tuple[Floats, Floats]:
        rewards, means = np.empty((2, len(actions)))
        for t, arm in enumerate(actions.argmax(axis=1)):
            means[t] = self.state[arm]
            rewards[t] = self._problem.pull(self._memory, arm, means[t], self._noise)
        return rewards, means


class Autoregressive(Arms):
    """Bacchiocchi et al., AISTATS 2024. An arm's row has its constant and its weights on the last rewards."""

    def __init__(self, weights: list[list[float]], deviation: float) -> None:
        self.weights, self.deviation, self.levers = np.array(weights, float), deviation, len(weights)

    def first_memory(self, noise: np.random.Generator) -> Floats:
        return np.eye(self.weights.shape[1])[0]

    def means(self, memory: Floats) -> Floats:
        return self.weights @ memory

    def pull(self, memory: Floats, arm: int, mean: float, noise: np.random.Generator) -> float:
        reward = mean + self.deviation * noise.standard_normal()
        memory[1:] = reward, *memory[1:-1]
        return reward


class LatentAutoregressive(Arms):
    """Trella et al., RLC 2025. Two arms pay minus and plus a hidden state that wanders by itself."""

    levers = 2

    def first_memory(self, noise: np.random.Generator) -> Floats:
        return 10 * noise.standard_normal(1)

    def means(self, memory: Floats) -> Floats:
        return memory * [-1, 1]

    def pull(self, memory: Floats, arm: int, mean: float, noise: np.random.Generator) -> float:
        memory[0] = 0.9 * memory[0] + noise.standard_normal()
        return mean + noise.standard_normal()


class Recovering(Arms):
    """Pike-Burke and Grünewälder, NeurIPS 2019. An arm's mean is logistic in how long it has rested."""

    levers, longest_rest = 10, 30

    def __init__(self) -> None:
        generator = np.random.RandomState(2374)
        self.top, self.slope, self.middle = (
            generator.uniform(0.1, most, self.levers) for most in (1, 1, self.longest_rest)
        )

    def first_memory(self, noise: np.random.Generator) -> Floats:
        return np.zeros(self.levers)

    def means(self, memory: Floats) -> Floats:
        return self.top / (1 + np.exp(-self.slope * (memory - self.middle)))

    def pull(self, memory: Floats, arm: int, mean: float, noise: np.random.Generator) -> float:
        np.minimum(memory + 1, self.longest_rest, out=memory)
        memory[arm] = 0
        return mean + 0.1 * noise.standard_normal()


@dataclass
class Rotting(Arms):
    """Seznec et al., AISTATS 2019. One arm's mean changes sign after 2,500 pulls, and the other's is 0."""

    size: float
    levers = 2

    def first_memory(self, noise: np.random.Generator) -> Floats:
        return np.zeros(self.levers)

    def means(self, memory: Floats) -> Floats:
        return np.array([self.size if memory[0] < 2500 else -self.size, 0])

    def pull(self, memory: Floats, arm: int, mean: float, noise: np.random.Generator) -> float:
        memory[arm] += 1
        return mean + noise.standard_normal()


class Clicks(Arms):
    """The classical Bernoulli bandit, with no dynamics at all."""

    def __init__(self, rates: list[float]) -> None:
        self.rates, self.levers = np.array(rates), len(rates)

    def first_memory(self, noise: np.random.Generator) -> Floats:
        return np.zeros(0)

    def means(self, memory: Floats) -> Floats:
        return self.rates

    def pull(self, memory: Floats, arm: int, mean: float, noise: np.random.Generator) -> float:
        return float(noise.random() < mean)
