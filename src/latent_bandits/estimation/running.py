"""An estimate that follows a run as rounds are played, in memory that does not grow."""

from dataclasses import replace
from typing import Generic

import numpy as np

from latent_bandits.base.arrays import Floats
from latent_bandits.estimation.coding import Coding
from latent_bandits.estimation.moments import Moments
from latent_bandits.estimation.noise.independent import Independent
from latent_bandits.estimation.priors.protocol import BeliefT, Choices, Prior
from latent_bandits.estimation.regression import Equations, Regression
from latent_bandits.model.log import Log
from latent_bandits.model.response import Response
from latent_bandits.model.terms.lag_design import LagDesign

_MOST_WAITING = 2**16


class RunningEstimate(Generic[BeliefT]):
    """What `Estimator.start` returns.

    Attributes:
        rounds: The rounds added, with or without a reward.
        prior: As last tuned.
        design: The part of the first design that the prior last chose.
    """

    def __init__(
        self, prior: Prior[BeliefT], choices: Choices, design: LagDesign, coding: Coding, rest: Floats | None
    ) -> None:
        self.prior, self.design, self.rounds = prior, design, 0
        self._choices, self._whole, self._coding, self._centring = choices, design, coding, rest is not None
        self._recent = np.zeros((0, design.levers)) if rest is None else np.tile(rest, (design.lags, 1))
        self._moments = Moments.none(design.unknowns)
        self._waiting: list[tuple[Floats, Floats]] = []
        self._summed = 0

    def add(self, actions: Floats, rewards: Floats) -> None:
        """Take in the next consecutive rounds. NaN is a missing reward."""
        self._waiting.append((actions, rewards))
        self.rounds += len(actions)
        if self.rounds - self._summed >= _MOST_WAITING:
            self._catch_up()

    @property
    def moments(self) -> Moments:
        self._catch_up()
        return self._moments

    @property
    def recent(self) -> Floats:
        """The last `design.lags` actions."""
        self._catch_up()
        return self._recent

    def tune(self, generator: np.random.Generator) -> None:
        """Fit the prior's settings to the rounds so far, starting from the last ones."""
        self.design, self.prior = self.prior.tuned(self._whole, [self.moments], self._choices, generator)

    def belief(self) -> BeliefT:
        """The coefficients given all rounds so far, under the prior as last tuned."""
        whole = self.design == self._whole
        moments = self.moments if whole else self.moments.keeping(self._whole.places(self.design))
        return self.prior.belief(self.design, moments)

    def response(self, coefficients: Floats) -> Response:
        """What `coefficients` stand for, in the units of the actions and the rewards."""
        return self._coding.response(self.design, coefficients)

    def cycle_weights(self, cycle: Floats) -> Floats:
        """The mean row of the design matrix while `cycle` is played over and over."""
        lags = self.design.lags
        signals = self._coding.signals(cycle.take(np.arange(-lags, len(cycle)), axis=0, mode="wrap"))
        weights: Floats = self.design.rows(signals, np.arange(lags, len(signals))).mean(axis=0)
        return weights

    def _catch_up(self) -> None:
        if not self._waiting:
            return
        log = Log.of(
            np.concatenate([self._recent, *(actions for actions, _ in self._waiting)]),
            np.concatenate([np.full(len(self._recent), np.nan), *(rewards for _, rewards in self._waiting)]),
        )
        if len(rounds := log.equations(self._whole.lags)):
            if self._centring and not self._moments.rows:
                self._coding = replace(self._coding, reward_centre=float(log.rewards[rounds[0]]))
            equations = Equations(Regression(log, self._coding), rounds, log.weights[rounds])
            targets = log.rewards[rounds] - self._coding.reward_centre
            self._moments += Independent().moments(equations, self._whole, targets, 1)[0]
        self._recent, self._waiting, self._summed = log.actions[-self._whole.lags :].copy(), [], self.rounds
