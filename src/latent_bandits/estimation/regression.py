"""A log as a regression: coded, and split into the rounds that choose and the rounds that test."""

from collections.abc import Sequence

import numpy as np

from latent_bandits.base.arrays import Floats, Ints
from latent_bandits.base.errors import InputError
from latent_bandits.base.formatting import count
from latent_bandits.estimation.design import ADDITIVE, CONSTANT, Design, signals_of
from latent_bandits.estimation.moments import Moments
from latent_bandits.model.levers import Lever, coding_matrix
from latent_bandits.model.log import Log

MIN_EQUATIONS = 10
_MOST_CHOOSING = 100_000


class Regression:
    """The coded signals and rewards of a log.

    Attributes:
        coding: The matrix that takes (action, 1) to the coded (action, 1).
        reward_centre: What was taken off the rewards, so that a large baseline costs no precision.
        held_out: Whether each round is among the last 20%, which choose nothing.
    """

    def __init__(self, log: Log, levers: Sequence[Lever], terms: frozenset[str] | None) -> None:
        self.log, self.levers = log, levers
        centres, scales = np.array([[lever.centre, lever.scale] for lever in levers]).T
        # Moving a lever's zero turns one group of terms into others, so it needs all the groups to be open.
        if terms is not None and not {CONSTANT, ADDITIVE} <= terms:
            magnitudes = np.array([max(-lever.low, lever.high) or 1.0 for lever in levers])
            centres, scales = np.zeros(len(levers)), 2.0 ** np.round(np.log2(magnitudes))
        self.coding = coding_matrix(centres, scales)
        self.control_centres = log.controls.mean(axis=0)
        spread = log.controls.std(axis=0)
        self.control_scales = np.where(spread > 0, spread, 1.0)
        controls = (log.controls - self.control_centres) / self.control_scales
        self.signals = signals_of((log.actions - centres) / scales, controls)
        self.held_out = log.held_out()
        earlier = log.rewards[~self.held_out & ~np.isnan(log.rewards)]
        far_off = len(earlier) and abs(earlier.mean()) > earlier.std()
        self.reward_centre = (
            float(earlier.mean()) if far_off and (terms is None or CONSTANT in terms) else 0.0
        )
        self.rewards = log.rewards - self.reward_centre

    def design(self, lags: int, terms: frozenset[str]) -> Design:
        return Design(tuple(lever.curved for lever in self.levers), lags, terms, self.log.controls.shape[1])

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
        return Moments.of(design, self.signals, self.rewards, rounds)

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
