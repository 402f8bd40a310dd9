"""A model as it bears on one unit's next rounds: what it forecasts, and what a plan is worth there."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from latent_bandits.advice.calendar import KnownRounds
from latent_bandits.advice.goal import Goal
from latent_bandits.advice.spending import Spending
from latent_bandits.base.arrays import Bools, Floats, Ints
from latent_bandits.base.intervals import LEVEL
from latent_bandits.fitting.context import Ending, Practice, ending_of, practice_of, without_gaps
from latent_bandits.fitting.model import Model, second_response, weekdays_of
from latent_bandits.model.action_sets import ActionSet
from latent_bandits.model.closures import closed
from latent_bandits.model.log import Log, unit_means
from latent_bandits.model.quadratic import QuadraticModel, closest_quadratic
from latent_bandits.model.response import Response
from latent_bandits.model.reward_model import Quantity
from latent_bandits.model.sequence import ActionSequence
from latent_bandits.model.terms.lag_design import response_of, tensor_of
from latent_bandits.planning.objective import Objective
from latent_bandits.planning.problem import Problem

_CHUNK_ROUNDS, _REPLAYED_ROUNDS, _MOST_REPLAYS, _MOST_FORECASTS = 50_000, 60_000, 250, 1000


class Forecast(NamedTuple):
    """Each round's expected reward, with its range as the controls that nobody knows yet turn out.

    Attributes:
        surprises: How far the total moves if those controls go as in each of some stretches of the log.
        unknown: Their names.
    """

    expected: Floats
    low: Floats
    high: Floats
    surprises: Floats
    unknown: tuple[str, ...]


def variance_of_total(forecasts: Iterable[Forecast]) -> float:
    """Units go through the same stretches, so weather that they share adds up, and the rest averages out."""
    return float(np.mean(np.square(sum(own.surprises for own in forecasts))))


class Shift(NamedTuple):
    """Errors for the effects, as a standard normal vector. If `fitted_only`, those left out stay out."""

    draw: Floats
    fitted_only: bool


class NetValue(NamedTuple):
    """A total, the costs that were taken off it, and its error as weights on a standard normal vector."""

    value: float
    cost: float
    error: Floats

    @classmethod
    def mean(cls, worths: Sequence["NetValue"]) -> "NetValue":
        value, cost, error = (np.mean(part, axis=0) for part in zip(*worths, strict=True))
        return cls(float(value), float(cost), error)


class Valuation(Protocol):
    def of(self, sequence: ActionSequence) -> NetValue: ...

    def objective(self, shift: Shift | None = None) -> Objective:
        """The value but for a constant, for planners."""
        ...

    @property
    def as_logged(self) -> NetValue:
        """That of going on as the log did."""
        ...


class UnitForecaster:
    """The unit's own effects, history and usual controls.

    Attributes:
        log: The unit's rounds. A model from a file of version 1 has none.
        predictor: The unit's own reward model.
        after: The action that is assumed past the horizon.
        calendar: The unit's own rows. If they start later than its log ends, so does `ending`.
        shared_errors: How many of the errors of a `NetValue` are the same for every unit.
        off: Each lever's least level, which it has in a round that is not available.
    """

    def __init__(
        self,
        model: Model,
        ending: Ending,
        horizon: int,
        costs: Floats,
        goal: Goal,
        calendar: KnownRounds | None = None,
        *,
        roundwise: bool = False,
    ) -> None:
        self.model, self.ending, self.horizon, self._costs, self.goal = model, ending, horizon, costs, goal
        self.calendar, self._roundwise, self._given = calendar, roundwise, (ending, calendar)
        self.at_real_costs = self
        fit, layout = model.fit, model.context.layout
        self.history, self.after = np.array(ending.actions), np.array(model.context.mean_action)
        self.off = np.array([lever.low for lever in fit.levers])
        self._available: int | None = None
        self._unit = 0
        self.log: Log | None = None
        self.shared_errors, self.predictor = fit.predictor.errors, fit.predictor
        if model.log is None:
            return
        self._unit = unit = 0 if ending.unit is None else layout.unit_names.index(ending.unit)
        self.log = log = model.log.of_unit(unit)
        self.after, start = log.actions.mean(axis=0), ending.next_round
        if calendar is not None:
            self.calendar = calendar.of_unit(unit, ending.next_round)
            start = self.calendar.start(ending.next_round, horizon)
            calendar.check_years(unit, start + np.arange(horizon), model.context.clock)
        self.ending = ending_of(log, ending.unit, fit.predictor.memory, start)
        self.history = np.array(self.ending.actions)
        self.predictor = fit.predictor.of_unit(unit)
        if layout.available is not None:
            self._available = layout.span_of(layout.available)[0]

    @property
    def times(self) -> Ints:
        """The rounds of the plan."""
        return self.ending.next_round + np.arange(self.horizon)

    @cached_property
    def spending(self) -> Spending:
        times = self.times if self.calendar else np.arange(0)
        return Spending.of(self.model, self._unit, self._costs, self.calendar, times)

    def with_hurdle(self, least_return: float) -> "UnitForecaster":
        """One to plan on, whose costs are those that a lever must beat, and not those that are paid."""
        (ending, calendar), spending = self._given, self.spending.at_hurdle(least_return)
        other = UnitForecaster(
            self.model, ending, self.horizon, self._costs, self.goal, calendar, roundwise=self._roundwise
        )
        other.spending, other.at_real_costs = spending, self
        return other

    @cached_property
    def quadratic(self) -> QuadraticModel:
        """The closest to this unit's model, with the same errors."""
        fit, log = self.model.fit, self.log
        if log is None:
            return fit.uncertainty
        rounds = replace(log, rewards=np.zeros(len(log)), units=0 * log.units)
        return closest_quadratic(self.predictor, rounds, [lever.curved for lever in fit.levers])[0]

    @cached_property
    def _fitted(self) -> Bools:
        """Which of the quadratic's coefficients stand for effects that the fit did not leave out."""
        return np.asarray(
            self.quadratic.design.coefficients_of(self.predictor.steady_expansion().tangent()) != 0
        )

    @cached_property
    def practice(self) -> Practice:
        """What the unit's log earned under `quadratic`."""
        if self.log is None:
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
        return self.if_available if self._available is None else self._roundwise_valuation

    def problem(self, action_set: ActionSet, shift: Shift | None = None) -> Problem:
        """That of the closest quadratic response, net of costs."""
        quadratic = self.quadratic
        if shift is not None:
            moving = self._fitted | (not shift.fitted_only)
            quadratic = replace(
                quadratic, coefficients=quadratic.coefficients + moving * (quadratic.factor @ shift.draw)
            )
        tensor = tensor_of(quadratic.response) * (self.goal.margin + self.goal.margins @ self.after)
        tensor[0, -1, :-1] -= self.spending.usual
        return Problem.of(response_of(tensor), self.horizon, action_set, self.history, self.after)

    def logged_stretches(self, most: int) -> list[Floats]:
        """What the log did, in stretches as long as the plan."""
        if self.log is None:
            return [np.tile(self.practice.mean_action, (self.horizon, 1))]
        return self._roundwise_valuation.logged_stretches(most)

    def second_gain(self, actions: Floats, others: Sequence[Floats]) -> float:
        """Of `actions` over the mean of `others`, by the model's second estimate. NaN if it has none."""
        if self.log is None or (response := self._second_response) is None:
            return math.nan
        later = np.tile(self.after, (response.lags, 1))
        times = self.ending.next_round + np.arange(len(actions) + len(later))
        shares = self.conditions(times)[1]
        can_act = 1.0 if self._available is None else self.log.controls[:, self._available].mean()

        def value(played: Floats) -> float:
            rounds = np.concatenate([played, later])
            margins = self.goal.margin + rounds @ self.goal.margins
            return float(
                (shares * margins) @ response.rewards(rounds, self.history) - self.spending.cost(played)
            )

        # Where a lever can seldom act, a plan gets that share of the way from the least level.
        return value(self.off + can_act * (actions - self.off)) - float(
            np.mean([value(own) for own in others])
        )

    @cached_property
    def _second_response(self) -> Response | None:
        return None if self.log is None else second_response(self.model, self.log)

    @cached_property
    def _roundwise_valuation(self) -> "RoundwiseValuation":
        return RoundwiseValuation(self, self._available)

    def over(self, horizon: int) -> "UnitForecaster":
        """The same for another number of rounds, without a calendar."""
        other = UnitForecaster(self.model, self.ending, horizon, self._costs, self.goal)
        other.spending = self.spending if self.calendar is None else other.spending
        return other

    def weekdays(self, times: Ints) -> Ints:
        return weekdays_of(self.model, times)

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
        """Where the calendar does not say, the controls and availability are like those of the unit's log."""
        if self.log is None or not len(actions):
            expected = self.quadratic.response.rewards(actions, self.history)
            return Forecast(expected, expected, expected, np.zeros(_MOST_FORECASTS), ())
        layout, unknown = self.model.context.layout, self._unknown_controls(len(actions))
        expected, ways = self._roundwise_valuation.forecasts(actions, unknown)
        low, high = np.quantile(ways, [(1 - LEVEL) / 2, (1 + LEVEL) / 2], axis=0)
        surprises = (ways - expected).sum(axis=1)[np.arange(_MOST_FORECASTS) * len(ways) // _MOST_FORECASTS]
        names = tuple(name for name in layout.columns.controls if unknown[:, layout.span_of(name)].any())
        return Forecast(expected, np.minimum(low, expected), np.maximum(high, expected), surprises, names)

    def _unknown_controls(self, rounds: int) -> Bools:
        """For each round to come, the controls that follow from neither its date nor the calendar."""
        layout, times = self.model.context.layout, self.ending.next_round + np.arange(rounds)
        unknown = np.zeros((rounds, len(self.model.fit.control_means)), dtype=bool)
        for name in layout.columns.controls:
            unknown[:, layout.span_of(name)] = True
        if self.calendar is not None:
            unknown &= np.isnan(self.calendar.at(times, self.calendar.controls))
        return unknown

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


class QuadraticValuation:
    """For a response that is the same in every round, at a cost that does not grow with the horizon."""

    def __init__(self, forecaster: UnitForecaster, practice: Practice) -> None:
        self._forecaster, self._practice = forecaster, practice
        self._problem = forecaster.problem(ActionSet.menu(forecaster.after[None]))

    def objective(self, shift: Shift | None = None) -> Objective:
        return self._forecaster.problem(self._problem.action_set, shift).coded.objective

    def of(self, sequence: ActionSequence) -> NetValue:
        forecaster = self._forecaster
        error = forecaster.quadratic.value(sequence, forecaster.history, forecaster.after).error
        spent = (
            sequence.head.sum(axis=0)
            + sequence.repeats * sequence.cycle.sum(axis=0)
            + sequence.tail.sum(axis=0)
        )
        return NetValue(self._problem.value(sequence), float(spent @ forecaster.spending.costs), error)

    @cached_property
    def as_logged(self) -> NetValue:
        practice, horizon = self._practice, self._forecaster.horizon
        held = self.of(ActionSequence.tiled(np.array([practice.mean_action]), horizon))
        error = horizon * np.array(practice.excess_error)
        return NetValue(held.value + horizon * practice.excess, held.cost, held.error + error)


class RoundwiseValuation:
    """For the exact model, round by round, with the weekdays and the season that are to come.

    If the control `available` is given, the levers act only when they could in stretches of the unit's log.
    """

    def __init__(self, forecaster: UnitForecaster, available: int | None) -> None:
        assert forecaster.log is not None
        self._forecaster, self._predictor, self._log, self._available = (
            forecaster,
            forecaster.predictor,
            forecaster.log,
            available,
        )
        self._later = np.tile(forecaster.after, (len(forecaster.history), 1))

    def objective(self, shift: Shift | None = None) -> Objective:
        forecaster, predictor, coding = self._forecaster, self._predictor, self._predictor.coding
        lags, levers = self._later.shape
        times = forecaster.ending.next_round + np.arange(forecaster.horizon + lags)
        controls, shares = forecaster.conditions(times)
        shifted = predictor if shift is None else predictor.shifted(shift.draw, fitted_only=shift.fitted_only)
        tensor, terms, curves = shifted.expansion(controls, times)
        response = response_of(tensor)
        carries = response.markov.any(axis=(1, 2)) | response.additive[1:].any(axis=1)
        felt = max(
            [int(np.flatnonzero(carries).max(initial=-1)) + 1, *(len(own.weights) - 1 for own in curves)]
        )
        rounds = forecaster.horizon + felt
        return Objective(
            markov=response.markov[:felt],
            additive=response.additive[1 : felt + 1],
            same_round=response.same_round,
            history=coding.saturation(forecaster.history)[lags - felt :],
            after=np.array([forecaster.after, coding.saturation(forecaster.after)]),
            offsets=response.constant + terms[:rounds, -1],
            linear=response.additive[0] + terms[:rounds, :-1],
            shares=shares[:rounds],
            direct=np.zeros((forecaster.horizon, levers)),
            prices=forecaster.spending.costs + np.zeros((forecaster.horizon, levers)),
            margins=forecaster.goal.margins,
            margin=forecaster.goal.margin,
            curve=predictor.link.name,
            saturations=curves,
        )

    def logged_stretches(self, most: int) -> list[Floats]:
        count = min(most, len(self._replays))
        return [self._replays[(place + 1) * len(self._replays) // count - 1][0] for place in range(count)]

    @cached_property
    def _usual_later(self) -> Quantity:
        """The rounds past the horizon count only by how much the plan changes them."""
        return self._total(np.tile(self._later, (1, 2, 1)), self._forecaster.horizon)

    def of(self, sequence: ActionSequence) -> NetValue:
        actions = sequence.expand()
        if self._available is None:
            return self._worth([(actions, np.ones(len(actions)))])
        return self._worth(
            [(np.where(can[:, None], actions, self._forecaster.off), can) for _, can in self._replays]
        )

    @cached_property
    def as_logged(self) -> NetValue:
        return self._worth(self._replays)

    def forecasts(self, actions: Floats, unknown: Bools) -> tuple[Floats, Floats]:
        """Each round's expected reward, and a row of them for each way that the `unknown` controls may go."""
        forecaster, predictor, lags = self._forecaster, self._predictor, len(self._forecaster.history)
        _, can, rows = map(
            np.array, zip(*self._stretches(_MOST_FORECASTS if unknown.any() else 1), strict=True)
        )
        times = forecaster.ending.next_round + np.arange(-lags, len(actions))
        controls, shares = forecaster.conditions(times)
        played = np.tile(np.concatenate([forecaster.history, actions]), (len(can), 1, 1))
        controls = np.tile(controls, (len(can), 1, 1))
        if self._available is not None:
            played[:, lags:][can == 0], controls[:, lags:, self._available] = forecaster.off, can
        differing = slice(1 if self._available is None else None)
        expected = shares[lags:] * predictor.rewards(played[differing], controls[differing], times).mean(
            axis=0
        )
        np.copyto(coming := controls[:, lags:], self._log.controls[rows], where=unknown)
        opened = ~closed(predictor.closures, coming)
        return expected, opened * predictor.rewards(played, controls, times)

    @cached_property
    def _replays(self) -> list[tuple[Floats, Floats]]:
        most = _MOST_REPLAYS if self._available is None else _MOST_REPLAYS // 4
        return [(actions, can) for actions, can, _ in self._stretches(most)]

    def _stretches(self, most: int) -> list[tuple[Floats, Floats, Ints]]:
        """The actions, availability and rows of stretches of the log, from the plan's first weekday."""
        forecaster, log, stop = self._forecaster, self._log, int(self._log.times[-1]) + 1
        first = max(int(log.times[0]), stop - _REPLAYED_ROUNDS)
        days = forecaster.weekdays(np.append(np.arange(first, stop + 1), forecaster.ending.next_round))
        alike = np.flatnonzero(days[:-1] == days[-1])
        alike = alike if len(alike) > 1 else np.array([0, stop - first])
        # Whole weeks, so that a replay can wrap round.
        first, stop, starts = first + int(alike[0]), first + int(alike[-1]), alike[:-1] - alike[0]
        played, nearest = without_gaps(log, first, stop), log.times.searchsorted(np.arange(first, stop))
        can = np.ones(len(played)) if self._available is None else log.controls[nearest, self._available]
        most = min(most, max(_REPLAYED_ROUNDS // max(forecaster.horizon, 1), 1))
        rounds = (
            starts[np.unique(np.arange(most) * len(starts) // most), None] + np.arange(forecaster.horizon)
        ) % len(played)
        known = forecaster.known_availability
        return [(played[own], np.where(np.isnan(known), can[own], known), nearest[own]) for own in rounds]

    def _worth(self, plans: list[tuple[Floats, Floats]]) -> NetValue:
        """The mean of several plans, each with its availability."""
        forecaster, lags, (actions, can) = (
            self._forecaster,
            len(self._later),
            map(np.array, zip(*plans, strict=True)),
        )
        played = np.array([np.concatenate([forecaster.history, own, self._later]) for own in actions])
        total = (
            self._total(played, 0, np.pad(can, [(0, 0), (lags, lags)], constant_values=1)) - self._usual_later
        )
        cost = forecaster.spending.cost(actions.mean(axis=0))
        return NetValue(total.value - cost, cost, total.error)

    def _total(self, plans: Floats, first: int, can: Floats | None = None) -> Quantity:
        """The mean over `plans`, whose first lags lead up to round `first`."""
        forecaster, lags, total = (
            self._forecaster,
            len(self._later),
            Quantity(0.0, np.zeros(self._predictor.errors)),
        )
        for start in range(0, plans.shape[1] - lags, _CHUNK_ROUNDS):
            actions = plans[:, (part := slice(start, start + _CHUNK_ROUNDS + lags))]
            times = forecaster.ending.next_round + first + start - lags + np.arange(actions.shape[1])
            controls, shares = forecaster.conditions(times)
            if self._available is not None and can is not None:
                controls = np.tile(controls, (len(plans), 1, 1))
                controls[..., self._available] = can[:, part]
            weights = shares * (forecaster.goal.margin + actions @ forecaster.goal.margins) / len(plans)
            total += self._predictor.total(actions, controls, times, weights)
        return total
