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
from latent_bandits.base.arrays import Bools, Floats, Ints
from latent_bandits.estimation.closest_quadratic import closest_quadratic
from latent_bandits.estimation.closures import closed
from latent_bandits.estimation.predictor import Predictor
from latent_bandits.estimation.uncertainty import Uncertainty
from latent_bandits.model.action_sets import ActionSet
from latent_bandits.model.links import IDENTITY
from latent_bandits.model.log import Log, unit_means
from latent_bandits.model.response import Response
from latent_bandits.model.terms.lag_design import response_of, tensor_of
from latent_bandits.planning.problem import Problem
from latent_bandits.tables.controls import Control


class Forecast(NamedTuple):
    """Each round's expected reward, with its range and its total's variance as availability turns out."""

    expected: Floats
    low: Floats
    high: Floats
    variance: float


class Outlook:
    """The unit's own effects, history and usual controls.

    Attributes:
        log: The unit's rounds. A model from a file of version 1 has none, and no `predictor` either.
        predictor: The exact model, with the unit's effects in place of the shared ones.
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
        self.shared_errors = (fit.predictor or fit.uncertainty).factor.shape[1]
        self.predictor: Predictor | None = None
        if model.log is None or fit.predictor is None or layout is None:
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
        self.predictor = replace(
            fit.predictor,
            coefficients=fit.predictor.coefficients_of(unit),
            factor=fit.predictor.factor_of(unit),
            own=fit.predictor.own.of_unit(unit),
        )
        if layout.available is not None:
            self._available = layout.span_of(layout.available)[0]

    @property
    def times(self) -> Ints:
        """The rounds of the plan."""
        return self.ending.next_round + np.arange(self.horizon)

    @property
    def uncertainty(self) -> Uncertainty:
        return self._closest[1]

    @cached_property
    def _closest(self) -> tuple[Response, Uncertainty, Practice]:
        """The closest quadratic response for this unit, its error, and what its log earned under it."""
        fit, log = self.model.fit, self.log
        if log is None or self.predictor is None or len(self.predictor.usual) == 1:
            return fit.response, fit.uncertainty, self.model.context.practice
        rounds = replace(log, rewards=np.zeros(len(log)))
        response, uncertainty, _ = closest_quadratic(self.predictor, rounds, fit.levers)
        return response, uncertainty, practice_of(log, response, uncertainty)

    @property
    def is_quadratic(self) -> bool:
        """Whether `problem` is the exact objective, but for a constant."""
        exact = self.predictor
        return exact is None or (
            exact.link is IDENTITY and not exact.coding.saturation and not exact.closures
        )

    @property
    def fitted_columns(self) -> Bools:
        """For each coefficient of `uncertainty`, whether it was fitted. One that was left out is 0."""
        columns = self.uncertainty.design.columns.T.tolist()
        if self.predictor is None:
            return np.ones(len(columns), dtype=bool)
        left_out = set(map(tuple, self.predictor.design.columns.T[self.predictor.coefficients == 0].tolist()))
        return np.array([tuple(column) not in left_out for column in columns])

    @cached_property
    def if_available(self) -> Valuation:
        """What a plan maximises, in which the levers are always available."""
        if self.predictor is None or (
            self.is_quadratic and not self.predictor.design.modifiers and not self._roundwise
        ):
            return QuadraticValuation(self, self._closest[2])
        return RoundwiseValuation(self, None)

    @cached_property
    def valuation(self) -> Valuation:
        """What actions really earn."""
        return self.if_available if self._available is None else RoundwiseValuation(self, self._available)

    def problem(self, action_set: ActionSet, error: Floats | float = 0.0) -> Problem:
        """That of the closest quadratic response, with `error` added to its tensor, and net of costs."""
        tensor = (tensor_of(self._closest[0]) + error) * (self.goal.margin + self.goal.margins @ self.after)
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
        assert self.predictor is not None
        usual, together, apart = self._by_weekday
        days, layout = self.weekdays(times), self.model.context.layout
        controls, shares = usual[days], together[days]
        if layout is not None and layout.columns.trend:
            controls[:, layout.span_of("trend")] = Control.trend(times, layout.last_round).columns()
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

    def by_round(self, times: Ints, coefficients: Floats | None = None) -> Floats:
        """What each round's conditions add to the predictor: a weight for each lever, and then a constant."""
        predictor, log = self.predictor, self.log
        assert predictor is not None
        assert log is not None
        coefficients, p = predictor.coefficients if coefficients is None else coefficients, len(self.after)
        signals = predictor.coding.signals(np.zeros((len(times), p)), self.conditions(times)[0], times)
        # Each column with a control is that control times a lever, or times 1.
        _, now, then = predictor.design.columns
        weights = np.zeros((signals.shape[1], p + 1))
        np.add.at(weights, (then[then > p], now[then > p]), coefficients[then > p])
        terms = signals @ weights @ predictor.coding.matrix
        terms[:, -1] += predictor.levels(np.full(len(times), log.units[0]), times)
        return np.asarray(terms)

    def forecast(self, actions: Floats) -> Forecast:
        """Where the calendar does not say, the levers can act as often as they could in the unit's log."""
        if self.predictor is None or not len(actions):
            ways = self._closest[0].rewards(actions, self.history)[None]
        else:
            ways = RoundwiseValuation(self, self._available).forecasts(actions)
        low, high = np.quantile(ways, [(1 - LEVEL) / 2, (1 + LEVEL) / 2], axis=0)
        return Forecast(ways.mean(axis=0), low, high, float(ways.sum(axis=1).var()))

    @cached_property
    def _by_weekday(self) -> tuple[Floats, Floats, Floats]:
        """An open round's usual controls, and how often all closures, and each one, leave a round open."""
        log = self.log
        assert log is not None
        assert self.predictor is not None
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
