"""What a manager asks first of a schedule: what to do, what it costs and brings, and how sure that is."""

import math
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from itertools import chain, compress
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from latent_bandits.advice.forecasting import Forecast, variance_of_total
from latent_bandits.advice.gains import Gains
from latent_bandits.advice.instructions import instructions
from latent_bandits.advice.request import AdviceRequest
from latent_bandits.advice.spending import Spending
from latent_bandits.base.arrays import Floats
from latent_bandits.base.errors import InputError
from latent_bandits.base.intervals import Interval
from latent_bandits.fitting.forecast_errors import ForecastErrors
from latent_bandits.fitting.model import Model, held_effects, price_like
from latent_bandits.fitting.trust import Claim, trust_in
from latent_bandits.switchback.design import design
from latent_bandits.switchback.result import Design
from latent_bandits.text import plans as text

MOST_SUMMARISED = 100_000
# A test is worth proposing where caution gives up this share of what the bold plan is expected to gain.
_MUCH_MORE = 0.25


class UnitRounds(NamedTuple):
    """One unit's rounds. Of a very long schedule these are the first, and there is no forecast.

    Attributes:
        highest: Each lever's highest allowed level.
        usual: The mean action in the unit's log.
    """

    first_round: int
    actions: Floats
    forecast: Forecast | None
    highest: Floats
    usual: Floats
    spending: Spending


class Headline:
    def __init__(
        self, model: Model, request: AdviceRequest, courses: Sequence[UnitRounds], gains: Gains
    ) -> None:
        self.model, self.goal, self.request, self._gains = model, request.goal, request, gains
        self._over_log, self.gain = gains.as_logged, gains.as_logged.interval(model)
        self.actions = np.array([own.actions for own in courses])
        moved = [own.name for own in model.fit.levers if own.low < own.high]
        fair = gains.within_rules.interval(model)
        # The verdict rests on this gain, so it is shown wherever the uplift would suggest another.
        self.gain_within_rules = fair if (fair.low > 0) != (self.gain.low > 0) else None
        claim = Claim(fair, gains.second, moved, bool(gains.departures), self.gain_within_rules is not None)
        self.trust = trust_in(model, claim)
        self.times = np.add.outer([own.first_round for own in courses], np.arange(self.actions.shape[1]))
        forecasts = [own.forecast for own in courses if own.forecast is not None]
        self._expected = (
            np.array([own.expected for own in forecasts]) if forecasts and request.horizon else None
        )
        self._highest = np.array([own.highest for own in courses])
        self._usual = np.mean([own.usual for own in courses], axis=0)
        self._courses, paid = courses, np.array([own.spending.usual for own in courses])
        is_shared = np.isin(model.vocabulary.names, model.context.shared)
        self._unit_costs = np.where(
            is_shared, request.limits.costs if len(paid) == 1 else paid.sum(axis=0), paid.mean(axis=0)
        )
        self._variance = variance_of_total(forecasts)
        self.unknown_controls = list(dict.fromkeys(name for own in forecasts for name in own.unknown))

    @property
    def costs(self) -> dict[str, float]:
        """Those that are not 0, by lever."""
        given = zip(self.model.vocabulary.names, self._unit_costs.tolist(), strict=True)
        return {name: cost for name, cost in given if cost}

    @property
    def free(self) -> list[str]:
        """The levers without a cost that the plan uses. Nobody takes a price or an arm for a spend."""
        vocabulary = self.model.vocabulary
        unpaid = (self._unit_costs == 0) & (self.actions > 0).any(axis=(0, 1))
        unpaid[[*price_like(self.model), *chain.from_iterable(vocabulary.arm_groups)]] = False
        return list(compress(vocabulary.names, unpaid))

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
        test = []
        if (lever := self._lever_to_test) is not None:
            own = self.next_test
            size = None if own is None else (own.rounds, own.units, own.block, own.lift)
            name, noun = self.model.vocabulary.names[lever[0]], self.model.context.noun
            test.append(text.what_to_test(name, size, noun, first=self._is_unsettled))
        if not self.trust.actionable:
            return (text.NO_ACTION, *test)
        if self._is_unsettled:
            return (*test, text.UNTIL_TESTED) if test else (text.NO_ACTION,)
        return (
            *instructions(
                self.model, self.times, self.actions, self._usual, whole=self._expected is not None
            ),
            *test,
        )

    @cached_property
    def next_test(self) -> Design | None:
        """None if the plan is settled, or if no experiment can be sized within the rules."""
        if self._lever_to_test is None or self.model.log is None:
            return None
        lever, lift = self._lever_to_test
        with suppress(InputError):
            return design(
                self.model,
                lift=lift,
                actions=[self.model.vocabulary.names[lever]],
                seed=self.request.seed,
                **self.request.for_experiments,
            )
        return None

    @property
    def _is_unsettled(self) -> bool:
        return self.trust.verdict in ("None", "Low")

    @cached_property
    def _lever_to_test(self) -> tuple[int, float] | None:
        """That on which a wrong choice would cost most, with how far it is from paying for itself."""
        bold, model = self._gains.bold, self.model
        if not self.request.horizon or not (
            self._is_unsettled or bold - self._over_log.fitted > _MUCH_MORE * abs(bold)
        ):
            return None
        worth, stakes = self.goal.margin + float(self.goal.margins @ model.context.mean_action), []
        for place, (lever, effect) in enumerate(zip(model.fit.levers, held_effects(model), strict=True)):
            cost = self._courses[0].spending.usual[place] * (lever.levels[-1] - lever.levels[0])
            lead, error = abs(effect.value - cost / (worth or 1)), float(np.linalg.norm(effect.error))
            if error > 0:
                # The mean loss from acting on the estimate, for a normal error.
                loss = error * math.exp(-((lead / error) ** 2) / 2) / math.sqrt(2 * math.pi) - lead * ndtr(
                    -lead / error
                )
                stakes.append((loss, error, place, float(f"{max(lead, error):.2g}")))
        return max(stakes)[2:] if stakes else None

    @property
    def spend(self) -> float | None:
        """The costs, or without any, what a budget counts. None if there is neither."""
        request = self.request
        budgeted = request.limits.budget is not None or any(rule.lever is None for rule in request.rules)
        if self._expected is None or not (self.costs or budgeted):
            return None
        return float(sum(np.sum(own.actions * own.spending.weights) for own in self._courses))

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
        usual = float(value - self._over_log.cost - self._over_log.fitted) * (
            -1 if self.goal.minimises else 1
        )
        return Interval(*(end / usual for end in self.gain)) if usual > 0 else None
