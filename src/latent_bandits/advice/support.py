"""What a log has covered, and so what a plan keeps to unless it is told otherwise.

The model's error says how far any other plan can be trusted. These are the few things that it cannot know:
that an effect holds at levels, on weekdays or in runs that were never tried, or that a price did not follow
demand.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from latent_bandits.advice.forecasting import UnitForecaster
from latent_bandits.base.arrays import Bools, Floats, Ints
from latent_bandits.base.formatting import count
from latent_bandits.fitting.fixed_sums import FixedSums
from latent_bandits.fitting.model import Model, price_like, weekdays_of, whole_log
from latent_bandits.model.action_sets import ActionSet
from latent_bandits.model.log import Log, unit_means
from latent_bandits.model.sequence import ActionSequence
from latent_bandits.rules.constraints import Constraint, Total
from latent_bandits.rules.limits import Limits
from latent_bandits.rules.spanning import Rule, constraints_of, rules_of
from latent_bandits.tables.time.calendars import WEEKDAYS
from latent_bandits.text import plans as text

# A log keeps away from something if chance would have brought it this many times, and it never came.
_EXPECTED = 7.0
_ENOUGH_OWN_ROUNDS, _ENOUGH_VALUES, _CHECKED_ROUNDS = 30, 50_000, 100_000
# As shares of a lever's spread, and of a plan's rounds.
_ROUNDED, _AT_THE_EDGE = 0.02, 0.2


class Runs(NamedTuple):
    """The fewest and the most rounds for which a switch stayed on, each where that was no accident."""

    shortest: int | None
    longest: int | None


class Coverage:
    """That of a model's whole log. It is worked out once, however many units are planned."""

    def __init__(self, model: Model) -> None:
        self.model = model

    @property
    def _log(self) -> Log:
        return whole_log(self.model, "advise")

    def own_values(self, own: Log) -> list[Floats]:
        """For each lever, the values that a unit can play: its own, unless it is like the other units."""
        values = []
        for lever, mine, (everyones, unlike) in zip(
            self.model.fit.levers, own.actions.T, self._shared_values, strict=True
        ):
            telling = lever.kind == "continuous" and len(mine) >= _ENOUGH_OWN_ROUNDS and np.ptp(mine) > 0
            alike = lever.levels == (0, 1) or lever.name in self.model.context.shared
            values.append(
                mine if len(own) < len(self._log) and not alike and (unlike or telling) else everyones
            )
        return values

    @cached_property
    def _shared_values(self) -> list[tuple[Floats, bool]]:
        """For each lever, enough of its values to show its levels, and whether units differ much in it."""
        units, shared = self._log.units, []
        for lever, values in zip(self.model.fit.levers, self._log.actions.T, strict=True):
            unlike = bool(unit_means(values, units)[units].var() > 0.5 * values.var())
            if len(values) > _ENOUGH_VALUES:
                spaced = np.sort(values)[np.linspace(0, len(values) - 1, _ENOUGH_VALUES).astype(np.int64)]
                values = np.append(spaced, lever.levels if lever.kind == "discrete" else [])
            shared.append((values, unlike))
        return shared

    @cached_property
    def fixed_sums(self) -> FixedSums:
        return FixedSums.of(self._log, self.model.vocabulary)

    @cached_property
    def by_weekday(self) -> Floats:
        """For each weekday and lever, the end of its range at which it always was, or NaN."""
        log, days = self._log, weekdays_of(self.model, self._log.times)
        dates = np.bincount(days[np.unique(log.times, return_index=True)[1]], minlength=7)
        always = np.full((7, log.actions.shape[1]), np.nan)
        for lever, values in enumerate(log.actions.T):
            for end in {values.min(), values.max()} if np.ptp(values) else ():
                moved = np.bincount(days, values != end, 7)
                always[(moved == 0) & (dates * moved.sum() / len(values) >= _EXPECTED), lever] = end
        return always

    @cached_property
    def open_weekdays(self) -> Bools:
        """Whether the log was ever open on each."""
        log, predictor = self._log, self.model.fit.predictor
        return np.bincount(weekdays_of(self.model, log.times), ~predictor.closed(log.controls), 7) > 0

    @cached_property
    def runs(self) -> dict[int, Runs]:
        """For each switch whose runs were kept to some lengths."""
        log, found = self._log, {}
        followed = np.append(log.age[1:] > 0, False)
        for lever in (place for place, own in enumerate(self.model.fit.levers) if own.levels == (0, 1)):
            lengths = run_lengths(on := log.actions[:, lever] > 0, log.age)
            ends = on & followed & ~np.roll(on, -1) & (lengths <= log.age)
            # Units that keep one calendar make each run once between them.
            whole = np.unique(np.column_stack([log.times, lengths])[ends], axis=0)[:, 1]
            if not len(whole):
                continue
            # The chance to go on for another round, if a coin decided each time.
            shortest, longest, staying = (
                int(whole.min()),
                int(lengths.max()),
                max(1 - 1 / whole.mean(), on.mean()),
            )
            too_short, too_long = (
                len(whole) * (1 - staying ** (shortest - 1)),
                np.sum(whole == longest) * staying,
            )
            if max(too_short, too_long) >= _EXPECTED:
                found[lever] = Runs(
                    shortest if too_short >= _EXPECTED else None, longest if too_long >= _EXPECTED else None
                )
        return found

    @cached_property
    def price_like(self) -> list[int]:
        return price_like(self.model)


class Support:
    """What one unit's log covers.

    Attributes:
        held: For each weekday and lever, the value that a plan keeps, or NaN. A lever with given levels is
            free.
    """

    def __init__(self, coverage: Coverage, forecaster: UnitForecaster, limits: Limits) -> None:
        model, log = coverage.model, forecaster.log
        self._coverage, self._forecaster, self._limits, self._names = (
            coverage,
            forecaster,
            limits,
            model.vocabulary.names,
        )
        self._ranges = np.array([(lever.low, lever.high) for lever in model.fit.levers]).T
        self._always = np.full((7, len(self._names)), np.nan)
        if log is not None:
            self._ranges = np.array([(own.min(), own.max()) for own in coverage.own_values(log)]).T
            self._always = coverage.by_weekday
        self._by_default = np.array([limits.menu is None and own is None for own in limits.levels])
        self.held = np.where(self._by_default, self._always, np.nan)

    def habits(self, rules: Sequence[Rule]) -> list[Constraint]:
        """What a cautious plan keeps to as well, for the levers on which the user has not ruled."""
        forecaster, coverage, log = self._forecaster, self._coverage, self._forecaster.log
        if log is None:
            return []
        context, names, habits = coverage.model.context, self._names, []
        free = [
            lever
            for lever in np.flatnonzero(self._by_default).tolist()
            if names[lever] not in context.randomised
        ]
        for lever, (shortest, longest) in coverage.runs.items():
            if lever in free and not any(rule.lever == lever and not rule.is_total for rule in rules):
                lengths = {"min_run": shortest, "max_run": longest}
                own = rules_of(
                    context.vocabulary, {kind: {names[lever]: size} for kind, size in lengths.items() if size}
                )
                off = np.zeros(len(names))
                kept = constraints_of(own, context.vocabulary, off.tolist(), off, noun=context.noun)
                habits += [replace(one, name=text.as_in_log(str(one))) for one in kept]
        prices = {
            *(own for own in coverage.price_like if not forecaster.spending.usual[own]),
            *np.flatnonzero(forecaster.goal.margins).tolist(),
        }
        for lever in sorted(prices):
            if lever in free and coverage.model.fit.levers[lever].low < coverage.model.fit.levers[lever].high:
                span, sums = min(forecaster.horizon, len(log)), np.cumsum(np.append(0, log.actions[:, lever]))
                means = (sums[span:] - sums[:-span]) / span
                words = text.usual_price(names[lever], means.min(), means.max(), count(span, context.noun))
                weights, (low, high) = np.eye(len(names))[lever], forecaster.horizon * np.sort(means)[[0, -1]]
                habits.append(Total(weights, at_least=low, at_most=high, name=words))
        return habits

    def with_weekdays(self, sequence: ActionSequence) -> ActionSequence:
        """With the levers that a plan holds on some weekdays held there too."""
        if np.isnan(self.held).all():
            return sequence
        return ActionSequence.listed(self._with(self.held, sequence.expand()))

    def covered(self, sequence: ActionSequence) -> ActionSequence:
        """`sequence` within the levels and the weekdays that the log has tried, or the very same object."""
        played = np.concatenate([sequence.head, sequence.cycle, sequence.tail])
        if not np.array_equal(played, played.clip(*self._ranges)):
            head, cycle, tail = (
                own.clip(*self._ranges) for own in (sequence.head, sequence.cycle, sequence.tail)
            )
            sequence = ActionSequence(head, cycle, sequence.repeats, tail)
        if self._untried_weekdays(sequence).any():
            return ActionSequence.listed(self._with(self._always, sequence.expand()))
        return sequence

    def identifies(self, sequence: ActionSequence) -> bool:
        """False if it changes a fixed sum, of which the log shows nothing, not even the sign."""
        if (log := self._forecaster.log) is None or not (sums := self._coverage.fixed_sums).dependent:
            return True
        played = np.concatenate([sequence.head, sequence.cycle, sequence.tail])
        return bool(
            (
                np.abs(sums.nearest(played, log.actions.mean(axis=0)) - played)
                <= _ROUNDED * log.actions.std(axis=0)
            ).all()
        )

    def departures(self, sequence: ActionSequence, noun: str) -> Iterator[str]:
        """A warning for each way in which it leaves the log. `noun` is what to call it."""
        played, context = (
            np.concatenate([sequence.head, sequence.cycle, sequence.tail]),
            self._coverage.model.context,
        )
        for name, values, low, high in zip(self._names, played.T, *self._ranges, strict=True):
            if len(beyond := values[(values < low) | (values > high)]):
                yield text.outside_range(name, beyond[-1], low, high)
        for lever in np.flatnonzero(self._untried_weekdays(sequence)).tolist():
            yield text.untried_weekdays(
                self._names[lever], self._days(~np.isnan(self._always[:, lever])), noun
            )
        if not self.identifies(sequence):
            yield text.changed_sum([self._names[lever] for lever in self._coverage.fixed_sums.involved], noun)
        for lever, (shortest, longest) in self._coverage.runs.items() if self._forecaster.log else ():
            on = (
                np.append(self._forecaster.history[:, lever], sequence.expand(0, _CHECKED_ROUNDS)[:, lever])
                > 0
            )
            lengths = run_lengths(on)[len(self._forecaster.history) :]
            ended = lengths[:-1][np.diff(lengths) < 0]
            if lengths.max(initial=0) > (longest or math.inf) or ended.min(initial=_CHECKED_ROUNDS) < (
                shortest or 0
            ):
                yield text.untried_runs(self._names[lever], shortest, longest, context.noun, noun)

    def remarks(self, plan: ActionSequence, allowed: ActionSet) -> Iterator[str]:
        """On where the log's limits have held a plan back, and on levels that it had to guess at."""
        model, played = self._coverage.model, np.concatenate([plan.head, plan.cycle, plan.tail])
        for place, (lever, levels) in enumerate(zip(model.fit.levers, allowed.levels, strict=True)):
            held = ~np.isnan(self.held[:, place])
            # Nobody misses a lever on a day that is always closed.
            if held.any() and (missed := held & self._coverage.open_weekdays).any():
                yield text.held_weekdays(lever.name, self._days(missed))
            margin = 0.1 * (lever.high - lever.low)
            between = levels[(levels > lever.levels[0] + margin) & (levels < lever.levels[-1] - margin)]
            if len(between) and not lever.curved:
                yield text.between_levels(lever.name, between[0])
            if self._by_default[place] and lever.curved and len(played):
                for edge, side in ((levels[-1], "highest"), (levels[0], "lowest")):
                    if edge and np.mean(played[:, place] == edge) > _AT_THE_EDGE:
                        yield text.at_the_edge(lever.name, edge, side)
        seen = all(
            np.isin(levels, lever.levels).all()
            for lever, levels in zip(model.fit.levers, allowed.levels, strict=True)
        )
        combinations = model.context.combinations
        if (
            seen
            and combinations is not None
            and len(new := played[~ActionSet.menu(combinations).contains(played)])
        ):
            yield text.never_played(model.vocabulary.describe(new[0]))

    def _untried_weekdays(self, sequence: ActionSequence) -> Bools:
        """For each lever, whether it moves on a weekday on which the log never moved it."""
        if np.isnan(self._always).all():
            return np.zeros(len(self._names), dtype=bool)
        actions = sequence.expand(0, _CHECKED_ROUNDS)
        return np.asarray((self._with(self._always, actions) != actions).any(axis=0))

    def _with(self, by_weekday: Floats, actions: Floats) -> Floats:
        forecaster = self._forecaster
        values = by_weekday[forecaster.weekdays(forecaster.ending.next_round + np.arange(len(actions)))]
        return np.where(np.isnan(values), actions, values)

    def _days(self, chosen: Bools) -> list[str]:
        return [WEEKDAYS[day] for day in np.flatnonzero(chosen)]


def run_lengths(on: Bools, ages: Ints | None = None) -> Ints:
    """For each round, how many rounds running it has been on, which is 0 if it is off."""
    places = np.arange(1, len(on) + 1)
    lengths: Ints = places - np.maximum.accumulate(places * ~on)
    return lengths if ages is None else np.minimum(lengths, ages + 1)
