"""Simulated users who tire of messages, and the senders that a study is compared with."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy.special import expit, ndtr, softmax

from latent_bandits.base.arrays import Bools, Floats, Ints

CAP, WEEK, DELAY, MEMORY = 3, 7, 2, 10
# A user's state is the last MEMORY days, with yesterday as the lowest bit.
STATES = np.arange(2**MEMORY)
SENT = (STATES[:, None] >> np.arange(MEMORY)) & 1
MAY_SEND = SENT[:, : WEEK - 1].sum(axis=1) < CAP
FOLLOWING = (2 * STATES[:, None] + np.arange(2)) % len(STATES)

# From each user's four standard normal traits, the dose of past messages, and whether one is sent today.
Chance = Callable[[Floats, Floats, int], Floats]
WORLDS: dict[str, Chance] = {
    "Mild fatigue": lambda z, dose, send: expit(
        -1.5 + 0.6 * z[0] + send * (1.2 + 0.4 * z[1] - 0.4 * np.exp(0.3 * z[2]) * dose)
    ),
    "Strong fatigue": lambda z, dose, send: expit(
        -1.5 + 0.6 * z[0] + send * (1.2 + 0.4 * z[1] - 0.8 * np.exp(0.3 * z[2]) * dose)
    ),
    "Habituation": lambda z, dose, send: (
        ndtr(-1 + 0.4 * z[0]) + send * 0.3 * expit(1 + z[1]) * np.exp(-1.2 * np.exp(0.4 * z[2]) * dose)
    ),
    "Clicks only when sent": lambda z, dose, send: (
        send * expit(-0.5 + 0.8 * z[0] - np.exp(0.3 * z[2]) * dose)
    ),
    "Some are put off": lambda z, dose, send: expit(
        -1 + 0.6 * z[0] - 0.1 * dose + send * (1 + z[1] - 0.6 * np.exp(0.3 * z[2]) * dose)
    ),
}


@dataclass(frozen=True)
class Users:
    """A message k days ago adds r^(k-1) to the dose, where each user has an r of their own, near 0.55."""

    world: str
    count: int
    seed: int

    @cached_property
    def chances(self) -> Floats:
        """That of a reward, by user, state and action."""
        traits = np.random.default_rng([self.seed, 0]).standard_normal((4, self.count, 1))
        doses = expit(0.2 + 0.4 * traits[3]) ** np.arange(MEMORY) @ SENT.T
        return np.stack([WORLDS[self.world](traits, doses, send) + 0 * doses for send in (0, 1)], -1).clip(
            0, 1
        )


class Sender(Protocol):
    def ask(self, day: int, states: Ints) -> Bools: ...

    def tell(self, day: int, states: Ints, sent: Bools, rewards: Floats) -> None: ...


def play(users: Users, sender: Sender, days: int) -> tuple[Floats, Bools]:
    """Each day's expected reward for each user, and what was sent. A reward is told DELAY days late."""
    lots = np.random.default_rng([users.seed, 1]).random((days, users.count))
    states, sent = (
        np.zeros((days + 1, users.count), dtype=np.int64),
        np.zeros((days, users.count), dtype=bool),
    )
    expected = np.zeros((days, users.count))
    for day in range(days):
        if (known := day - DELAY - 1) >= 0:
            sender.tell(known, states[known], sent[known], 1.0 * (lots[known] < expected[known]))
        sent[day] = sender.ask(day, states[day])
        expected[day] = users.chances[np.arange(users.count), states[day], 1 * sent[day]]
        states[day + 1] = FOLLOWING[states[day], 1 * sent[day]]
    return expected, sent


def broken_caps(sent: Bools) -> int:
    return int((np.lib.stride_tricks.sliding_window_view(sent, WEEK, axis=0).sum(axis=-1) > CAP).sum())


def advantages(chances: Floats, days: int, discount: float = 1.0) -> Iterator[Floats]:
    """By dynamic programming, what a message adds by user and state, from the last of `days` to the first."""
    size = chances.shape[1]
    values, following = np.zeros(chances.shape[:2]), FOLLOWING[:size] % size
    for _ in range(days):
        wait, send = np.moveaxis(chances + discount * values[:, following], -1, 0)
        yield (gains := np.where(MAY_SEND[:size], send - wait, -1))
        values = wait + np.maximum(gains, 0)


def best_actions(chances: Floats, days: int, discount: float = 1.0) -> list[Bools]:
    return [gains > 0 for gains in advantages(chances, days, discount)][::-1]


class _Unlearning:
    def tell(self, day: int, states: Ints, sent: Bools, rewards: Floats) -> None:
        pass


class Oracle(_Unlearning):
    """It knows every user, and plans past the last day."""

    def __init__(self, users: Users, days: int) -> None:
        self._plans = best_actions(users.chances, days + 4 * WEEK)

    def ask(self, day: int, states: Ints) -> Bools:
        return self._plans[day][np.arange(len(states)), states]


def oracle_rate(users: Users) -> float:
    """In the long run, since its users are in step and a month may hold part of a cycle more or less."""
    return float(play(users, Oracle(users, 450), 450)[0][30:].mean())


class CoinFlips(_Unlearning):
    def __init__(self, users: Users, days: int) -> None:
        self._heads = np.random.default_rng([users.seed, 2]).random((days, users.count)) < 0.5

    def ask(self, day: int, states: Ints) -> Bools:
        return self._heads[day] & MAY_SEND[states]


class RandomWeekdays(_Unlearning):
    def __init__(self, users: Users, days: int) -> None:
        self._days = np.random.default_rng([users.seed, 3]).random((WEEK, users.count)).argsort(axis=0) < CAP

    def ask(self, day: int, states: Ints) -> Bools:
        return self._days[day % WEEK]


class KnowsThePopulation:
    """It is given the true model and how the users' traits are spread, and must only learn who is who.

    No learner can know more, so it shows about how much of the oracle's lift the rewards can reveal.
    """

    def __init__(self, users: Users, days: int) -> None:
        self._chances = Users(users.world, 1000, users.seed + 10**6).chances
        self._gains = sum(itertools.islice(advantages(self._chances, 6 * WEEK), 4 * WEEK, None))
        self._start = CoinFlips(users, days)
        self._evidence = np.zeros((len(self._chances), users.count))

    def tell(self, day: int, states: Ints, sent: Bools, rewards: Floats) -> None:
        self._evidence += np.log(np.abs(1 - rewards - self._chances[:, states, 1 * sent]) + 1e-12)

    def ask(self, day: int, states: Ints) -> Bools:
        if day < 2 * WEEK:  # or it would never learn of those whom it does not expect to respond
            return self._start.ask(day, states)
        return (softmax(self._evidence, axis=0) * self._gains[:, states]).sum(axis=0) > 0


class EachAlone:
    """Thompson sampling on a logistic model of each user, which is given the dose's true mean decay."""

    _FEATURES = np.array(
        [
            [[1, send, send * dose, dose] for send in (0, 1)]
            for dose in SENT[: 2**WEEK] @ 0.55 ** np.arange(MEMORY)
        ]
    )
    _PRECISIONS = np.diag([0.25, 1, 1, 10])

    def __init__(self, users: Users, days: int) -> None:
        self._generator, self._means = np.random.default_rng([users.seed, 4]), np.zeros((users.count, 4))
        self._rows, self._rewards = np.zeros((users.count, 0, 4)), np.zeros((users.count, 0))

    def tell(self, day: int, states: Ints, sent: Bools, rewards: Floats) -> None:
        self._rows = np.concatenate([self._rows, self._FEATURES[states % 2**WEEK, 1 * sent][:, None]], axis=1)
        self._rewards = np.column_stack([self._rewards, rewards])

    def ask(self, day: int, states: Ints) -> Bools:
        rows = self._rows
        for _ in range(3):
            chances = expit(np.einsum("utj,uj->ut", rows, self._means))
            inverse = np.linalg.inv(
                (rows.swapaxes(1, 2) * (chances * (1 - chances))[:, None]) @ rows + self._PRECISIONS
            )
            slope = np.einsum("utj,ut->uj", rows, self._rewards - chances) - self._means @ self._PRECISIONS
            self._means += np.einsum("uij,uj->ui", inverse, slope)
        # Half the posterior's width, as in the study, earns more than the whole.
        normals = 0.5 * self._generator.standard_normal(self._means.shape)
        draws = self._means + np.einsum("uij,uj->ui", np.linalg.cholesky(inverse), normals)
        plan = best_actions(expit(np.einsum("saj,uj->usa", self._FEATURES, draws)), 6 * WEEK, 0.93)[0]
        return plan[np.arange(len(states)), states % 2**WEEK]


class WithoutCarryOver:
    """Thompson sampling on each user's lift from a message, which is shrunk towards that of all users."""

    def __init__(self, users: Users, days: int) -> None:
        self._generator = np.random.default_rng([users.seed, 5])
        self._counts, self._sums = np.zeros((2, 2, users.count))

    def tell(self, day: int, states: Ints, sent: Bools, rewards: Floats) -> None:
        self._counts += [~sent, sent]
        self._sums += [~sent * rewards, sent * rewards]

    def ask(self, day: int, states: Ints) -> Bools:
        normals = self._generator.standard_normal(len(states))
        if not self._counts.all():
            return (normals > 0) & MAY_SEND[states]
        rates = self._sums.sum(axis=1) / self._counts.sum(axis=1)
        lifts, doubts = (
            np.diff(self._sums / self._counts, axis=0)[0],
            (rates * (1 - rates) + 1e-3) @ (1 / self._counts),
        )
        spread = max(lifts.var() - doubts.mean(), doubts.mean() / len(lifts))
        kept = spread / (spread + doubts)
        draws = kept * lifts + (1 - kept) * lifts.mean() + 0.5 * np.sqrt(kept * doubts) * normals
        return (draws > 0) & MAY_SEND[states]
