"""What a manager asks first of a schedule: what to do, what it costs and brings, and how sure that is."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from latent_bandits.advice.forecasting import Forecast
from latent_bandits.advice.gains import Gain
from latent_bandits.advice.instructions import instructions
from latent_bandits.advice.request import AdviceRequest
from latent_bandits.base.arrays import Floats
from latent_bandits.base.intervals import Interval
from latent_bandits.fitting.forecast_errors import ForecastErrors
from latent_bandits.fitting.model import Model
from latent_bandits.fitting.trust import trust_in
from latent_bandits.rules.limits import spending_weights
from latent_bandits.rules.spanning import shared_budget
from latent_bandits.text import plans as text

MOST_SUMMARISED = 100_000


class UnitRounds(NamedTuple):
    """One unit's rounds. Of a very long schedule these are the first, and there is no forecast.

    Attributes:
        highest: Each lever's highest allowed level.
    """

    first_round: int
    actions: Floats
    forecast: Forecast | None
    highest: Floats


class Headline:
    def __init__(
        self, model: Model, request: AdviceRequest, courses: Sequence[UnitRounds], over_log: Gain
    ) -> None:
        self.model, self.goal, self.request, self._over_log = model, request.goal, request, over_log
        self.gain = over_log.interval(model)
        self.trust = trust_in(model, self.gain)
        self.actions = np.array([own.actions for own in courses])
        self.times = np.add.outer([own.first_round for own in courses], np.arange(self.actions.shape[1]))
        forecasts = [own.forecast for own in courses if own.forecast is not None]
        self._expected = (
            np.array([own.expected for own in forecasts]) if forecasts and request.horizon else None
        )
        self._highest = np.array([own.highest for own in courses])
        self._variance = sum(own.variance for own in forecasts)

    @property
    def costs(self) -> dict[str, float]:
        """Those that are not 0, by lever."""
        given = zip(self.model.vocabulary.names, self.request.limits.costs, strict=True)
        return {name: cost for name, cost in given if cost}

    @property
    def capped(self) -> list[str]:
        """The amounts that the plan takes as high as it may. A switch can go no higher in any case."""
        reached = ((self.actions >= self._highest[:, None]) & (self.actions > 0)).any(axis=(0, 1))
        levers = zip(self.model.fit.levers, np.ravel(reached), strict=True)
        return [lever.name for lever, own in levers if own and lever.levels != (0, 1)]

    @cached_property
    def instructions(self) -> tuple[str, ...]:
        if not self.request.horizon:
            return ()
        if not self.trust.actionable:
            return (text.NO_ACTION,)
        return tuple(instructions(self.model, self.times, self.actions, whole=self._expected is not None))

    @property
    def spend(self) -> float | None:
        """The costs, or without any, what a budget counts. None if there is neither."""
        request = self.request
        budgeted = request.limits.budget is not None or shared_budget(request.rules) is not None
        if self._expected is None or not (self.costs or budgeted):
            return None
        return float(self.actions.sum(axis=(0, 1)) @ spending_weights(request.limits.costs))

    @cached_property
    def forecast(self) -> Interval | None:
        """The total reward."""
        if self._expected is None:
            return None
        variance = self._variance + self.goal.in_rewards(self._over_log.variance)
        total = ForecastErrors(self.model).of_total(self._expected, self.request.horizon, variance=variance)
        return total if math.isfinite(self.gain.low) else Interval(total.estimate, -math.inf, math.inf)

    @property
    def uplift(self) -> Interval | None:
        """The gain as a share of what going on as in the log would give. None if that is not above 0."""
        if self._expected is None or (self._expected < 0).any():
            return None
        value = np.sum((self.goal.margin + self.actions @ self.goal.margins) * self._expected)
        usual = float(value - self._over_log.cost - self._over_log.fitted[0]) * (
            -1 if self.goal.minimises else 1
        )
        return Interval(*(end / usual for end in self.gain)) if usual > 0 else None
