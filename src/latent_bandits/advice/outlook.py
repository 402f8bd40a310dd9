"""A model as it bears on one unit's next rounds."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from latent_bandits.advice.calendar import Calendar
from latent_bandits.advice.context import Ending, Practice
from latent_bandits.advice.goal import LEVEL, Goal
from latent_bandits.advice.model import Model
from latent_bandits.advice.practice import ending_of, practice_of
from latent_bandits.advice.valuation import QuadraticValuation, RoundwiseValuation, Valuation
from latent_bandits.base.arrays import Floats, Ints
from latent_bandits.model.action_sets import ActionSet
from latent_bandits.model.log import Log, unit_means
from latent_bandits.model.quadratic import QuadraticModel, closest_quadratic
from latent_bandits.model.reward_model import closed
from latent_bandits.model.terms.lag_design import response_of, tensor_of
from latent_bandits.planning.problem import Problem


class Forecast(NamedTuple):
    """Each round's expected reward, with its range and its total's variance as availability turns out."""

    expected: Floats
    low: Floats
    high: Floats
    variance: float


class Outlook:
    """The unit's own effects, history and usual controls.

    Attributes:
        log: The unit's rounds. A model from a file of version 1 has none.
        predictor: The unit's own reward model.
        after: The action that is assumed past the horizon.
        calendar: The unit's own rows. If they start later than its log ends, so does `ending`.
        shared_errors: How many of the errors of a `Worth` are the same for every unit.
        off: Each lever's least level, which it has in a round that is not available.
    """

    def __init__(
        self,
        model: Model,
        ending: Ending,
        horizon: int,
        costs: Floats,
        goal: Goal,
        calendar: Calendar | None = None,
        *,
        roundwise: bool = False,
    ) -> None:
        self.model, self.ending, self.horizon, self.costs, self.goal = model, ending, horizon, costs, goal
        self.calendar, self._roundwise = calendar, roundwise
        fit, layout = model.fit, model.context.layout
        self.history, self.after = np.array(ending.actions), np.array(model.context.mean_action)
        self.off = np.array([lever.low for lever in fit.levers])
        self._available: int | None = None
        self.log: Log | None = None
        self.shared_errors, self.predictor = fit.predictor.errors, fit.predictor
        if model.log is None:
            return
        unit = 0 if ending.unit is None else layout.unit_names.index(ending.unit)
        self.log = log = model.log.of_unit(unit)
        self.after = log.actions.mean(axis=0)
        if calendar is not None:
            self.calendar = calendar.of_unit(unit, ending.next_round)
            start = self.calendar.start(ending.next_round, horizon)
            calendar.check_years(unit, start + np.arange(horizon), model.context.clock)
            self.ending = ending_of(log, ending.unit, fit.lags, start)
            self.history = np.array(self.ending.actions)
        self.predictor = fit.predictor.of_unit(unit)
        if layout.available is not None:
            self._available = layout.span_of(layout.available)[0]

    @property
    def times(self) -> Ints:
        """The rounds of the plan."""
        return self.ending.next_round + np.arange(self.horizon)

    @cached_property
    def quadratic(self) -> QuadraticModel:
        """The closest to this unit's model."""
        fit, log = self.model.fit, self.log
        if log is None or fit.predictor.units == 1:
            return fit.uncertainty
        rounds = replace(log, rewards=np.zeros(len(log)), units=0 * log.units)
        return closest_quadratic(self.predictor, rounds, [lever.curved for lever in fit.levers])[0]

    @cached_property
    def practice(self) -> Practice:
        """What the unit's log earned under `quadratic`."""
        if self.log is None or self.model.fit.predictor.units == 1:
            return self.model.context.practice
        return practice_of(self.log, self.quadratic)

    @property
    def is_quadratic(self) -> bool:
        """Whether `problem` is the exact objective, but for a constant."""
        return self.predictor.is_quadratic

    @cached_property
    def if_available(self) -> Valuation:
        """What a plan maximises, in which the levers are always available."""
        if self.log is None or (self.is_quadratic and not self.predictor.modifiers and not self._roundwise):
            return QuadraticValuation(self, self.practice)
        return RoundwiseValuation(self, None)

    @cached_property
    def valuation(self) -> Valuation:
        """What actions really earn."""
        return self.if_available if self._available is None else RoundwiseValuation(self, self._available)

    def problem(self, action_set: ActionSet, error: Floats | float = 0.0) -> Problem:
        """That of the closest quadratic response, with `error` added to its tensor, and net of costs."""
        tensor = (tensor_of(self.quadratic.response) + error) * (
            self.goal.margin + self.goal.margins @ self.after
        )
        tensor[0, -1, :-1] -= self.costs
        return Problem.of(response_of(tensor), self.horizon, action_set, self.history, self.after)

    def over(self, horizon: int) -> "Outlook":
        """The same for another number of rounds."""
        return Outlook(self.model, self.ending, horizon, self.costs, self.goal)

    def weekdays(self, times: Ints) -> Ints:
        return weekdays_of(self.model, times)

    def label(self, time: int) -> str:
        """A round as a message names it."""
        clock = self.model.context.clock
        return f"round {time}" if clock is None else str(clock.times(time, 1).astype(str)[0])

    def decided(self, off: Floats) -> Floats:
        """The levers that the calendar sets in each round, and NaN. Where they cannot act they are `off`."""
        if self.calendar is None:
            return np.full((self.horizon, len(off)), np.nan)
        return np.where(
            self.known_availability[:, None] == 0, off, self.calendar.at(self.times, self.calendar.decided)
        )

    @cached_property
    def known_availability(self) -> Floats:
        """For each round, what the calendar says, or NaN."""
        if self.calendar is None or self._available is None:
            return np.full(self.horizon, np.nan)
        return self.calendar.at(self.times, self.calendar.controls)[:, self._available]

    def conditions(self, times: Ints) -> tuple[Floats, Floats]:
        """The controls to expect at `times`, and the chance that each round is not closed."""
        usual, together, apart = self._by_weekday
        days, layout = self.weekdays(times), self.model.context.layout
        controls, shares = usual[days], together[days]
        dated = layout.dated_controls(self.model.context.clock, times)
        np.copyto(controls[:, controls.shape[1] - dated.shape[1] :], dated, where=~np.isnan(dated))
        if self.calendar is None:
            return controls, shares
        known, chances = self.calendar.at(times, self.calendar.controls), apart[days]
        told = np.zeros(len(times), dtype=bool)
        for closure, chance in zip(self.predictor.closures, chances.T, strict=True):
            here = ~np.isnan(known[:, closure.columns]).any(axis=1)
            chance[here], told = ~closure.holds(known[here]), told | here
        return np.where(np.isnan(known), controls, known), np.where(
            told, chances.min(axis=1, initial=1), shares
        )

    def by_round(self, times: Ints) -> Floats:
        """What each round's conditions add to the predictor: a weight for each lever, and then a constant."""
        return self.predictor.expansion(self.conditions(times)[0], times).by_round

    def forecast(self, actions: Floats) -> Forecast:
        """Where the calendar does not say, the levers can act as often as they could in the unit's log."""
        if self.log is None or not len(actions):
            ways = self.quadratic.response.rewards(actions, self.history)[None]
        else:
            ways = RoundwiseValuation(self, self._available).forecasts(actions)
        low, high = np.quantile(ways, [(1 - LEVEL) / 2, (1 + LEVEL) / 2], axis=0)
        return Forecast(ways.mean(axis=0), low, high, float(ways.sum(axis=1).var()))

    @cached_property
    def _by_weekday(self) -> tuple[Floats, Floats, Floats]:
        """An open round's usual controls, and how often all closures, and each one, leave a round open."""
        log = self.log
        assert log is not None
        days, closures = self.weekdays(log.times), self.predictor.closures
        opened = np.where(closed(closures, log.controls), 0.0, 1.0)
        controls = np.zeros((7, 0))
        if log.controls.size:
            controls = unit_means(log.controls, days, opened + 1e-12, 7)
        if self._available is not None:
            controls[:, self._available] = 1
        apart = [unit_means(np.where(own.holds(log.controls), 0.0, 1.0), days, count=7) for own in closures]
        return controls, unit_means(opened, days, count=7), np.reshape(apart, (-1, 7)).T


def weekdays_of(model: Model, times: Ints) -> Ints:
    """All 0 without dates."""
    clock = model.context.clock
    return np.zeros_like(times) if clock is None or clock.unit == "number" else clock.weekdays(times)
