"""A log as a regression: coded, and split into the rounds that choose and the rounds that test."""

from functools import cached_property

import numpy as np

from latent_bandits.base.arrays import Bools, Floats, Ints
from latent_bandits.base.errors import InputError
from latent_bandits.base.formatting import count
from latent_bandits.estimation.coding import Coding
from latent_bandits.estimation.design import Design
from latent_bandits.estimation.moments import Moments
from latent_bandits.model.log import Log

MIN_EQUATIONS = 10
_MOST_CHOOSING = 100_000


class Regression:
    """The coded signals and rewards of a log."""

    def __init__(self, log: Log, coding: Coding) -> None:
        self.log, self.coding = log, coding
        self.signals = coding.signals(log.actions, log.controls)
        self.rewards = log.rewards - coding.reward_centre

    @cached_property
    def held_out(self) -> Bools:
        return self.log.held_out()

    def training(self, lags: int) -> Ints:
        rounds = self.log.equations(lags)
        return rounds[~self.held_out[rounds]]

    def choosing(self, lags: int) -> Ints:
        """The training rounds on which lags and terms are chosen. More would cost time and change little."""
        return self.training(lags)[-_MOST_CHOOSING:]

    def testing(self, lags: int) -> Ints:
        rounds = self.log.equations(lags)
        return rounds[self.held_out[rounds]]

    def moments(self, design: Design, rounds: Ints) -> Moments:
        return Moments.of(design, self.signals, self.rewards, rounds, self.log.weights)

    def predict(self, design: Design, coefficients: Floats, rounds: Ints) -> Floats:
        """The coded rewards that `coefficients` give for `rounds`."""
        parts = [rows @ coefficients for _, rows in design.chunks(self.signals, rounds)]
        return np.concatenate([np.zeros(0), *parts])

    def affordable_lags(self) -> int:
        """The most lags that cost no more than a third of the training rounds their equation."""
        ages = self.log.age[self.training(0)]
        return max(int(np.quantile(ages, 1 / 3, method="lower")), 1) if len(ages) else 1

    def require_equations(self, lags: int, needed: int = MIN_EQUATIONS) -> None:
        found = len(self.log.equations(lags))
        if found < needed or not len(self.training(lags)):
            raise InputError(
                f"Too few rounds to fit: it takes at least {needed} rounds that have a reward and "
                f"{count(lags, 'known round')} before them, but this log of {len(self.log)} rounds has "
                f"{found}, of which {len(self.training(lags))} are not held out. "
                "Give a longer log, or fewer lags."
            )
