"""Where the log went. What a plan gains by going elsewhere is not promised."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from latent_bandits.advice.forecasting import UnitForecaster
from latent_bandits.base.arrays import Bools, Floats, Ints
from latent_bandits.base.formatting import count, in_words
from latent_bandits.base.seeds import stream
from latent_bandits.fitting.fixed_sums import FixedSums
from latent_bandits.fitting.model import Model, weekdays_of, whole_log
from latent_bandits.model.action_sets import ActionSet
from latent_bandits.model.log import Log, unit_means
from latent_bandits.model.sequence import ActionSequence
from latent_bandits.rules.limits import Limits
from latent_bandits.tables.time.calendars import WEEKDAYS

# A log keeps away from something if chance would have brought it this many times, and it never came.
EXPECTED = 7.0
_SHORT_RUN, _ENOUGH_OWN_ROUNDS, _ENOUGH_VALUES = 3, 30, 50_000
_SLACK = 0.5


class Boundary(Protocol):
    """One way in which a plan can leave the log."""

    @property
    def text(self) -> str: ...

    def projected(self, actions: Floats) -> Floats: ...


@dataclass(frozen=True)
class Range:
    lever: int
    low: float
    high: float
    text: str

    def projected(self, actions: Floats) -> Floats:
        inside = actions.copy()
        inside[:, self.lever] = actions[:, self.lever].clip(self.low, self.high)
        return inside


@dataclass(frozen=True)
class Weekdays:
    """`values` has what the lever always was on each weekday, or NaN."""

    lever: int
    values: Floats
    forecaster: UnitForecaster
    text: str

    def projected(self, actions: Floats) -> Floats:
        always = self.values[
            self.forecaster.weekdays(self.forecaster.ending.next_round + np.arange(len(actions)))
        ]
        inside = actions.copy()
        inside[:, self.lever] = np.where(np.isnan(always), actions[:, self.lever], always)
        return inside


@dataclass(frozen=True)
class RunLimit:
    """After `longest` rounds above `off`, the lever rests for one. It has been on for `running` so far."""

    lever: int
    off: float
    longest: int
    running: int
    text: str

    def projected(self, actions: Floats) -> Floats:
        on = np.append(np.ones(self.running, dtype=bool), actions[:, self.lever] > self.off)
        inside = actions.copy()
        inside[
            (run_lengths(on) % (self.longest + 1) == 0)[self.running :] & on[self.running :], self.lever
        ] = self.off
        return inside


@dataclass(frozen=True)
class SumLimit:
    weights: Floats
    most: float
    mean: Floats
    text: str

    def projected(self, actions: Floats) -> Floats:
        totals, usual = actions @ self.weights, self.mean @ self.weights
        share = (self.most - usual) / np.maximum(totals - usual, self.most - usual)
        return np.where(
            totals[:, None] > self.most, self.mean + share[:, None] * (actions - self.mean), actions
        )


@dataclass(frozen=True)
class Sums:
    sums: FixedSums
    mean: Floats
    spreads: Floats
    text: str

    def projected(self, actions: Floats) -> Floats:
        nearest = self.sums.nearest(actions, self.mean)
        return np.where(
            (np.abs(nearest - actions) > 0.02 * self.spreads).any(axis=1, keepdims=True), nearest, actions
        )


def run_lengths(on: Bools, ages: Ints | None = None) -> Ints:
    """For each round, how many rounds running it has been on, which is 0 if it is off."""
    places = np.arange(1, len(on) + 1)
    lengths: Ints = places - np.maximum.accumulate(places * ~on)
    return lengths if ages is None else np.minimum(lengths, ages + 1)


class Coverage:
    """Those of a model's log. A model from a file of version 1 has none to ask for."""

    def __init__(self, model: Model) -> None:
        self.model = model

    @property
    def _log(self) -> Log:
        assert self.model.log is not None
        return self.model.log

    def own_values(self, own: Log) -> list[Floats]:
        """For each lever, the values that a unit can play: its own, unless it is like the other units."""
        values = []
        for lever, mine, (everyones, unlike) in zip(
            self.model.fit.levers, own.actions.T, self._shared_values, strict=True
        ):
            telling = lever.kind == "continuous" and len(mine) >= _ENOUGH_OWN_ROUNDS and np.ptp(mine) > 0
            is_switch = lever.levels == (0, 1)
            values.append(
                mine if len(own) < len(self._log) and not is_switch and (unlike or telling) else everyones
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
                always[(moved == 0) & (dates * moved.sum() / len(values) >= EXPECTED), lever] = end
        return always

    @cached_property
    def open_weekdays(self) -> Bools:
        """Whether the log was ever open on each."""
        log, predictor = whole_log(self.model, "advise"), self.model.fit.predictor
        return np.bincount(weekdays_of(self.model, log.times), ~predictor.closed(log.controls), 7) > 0

    @cached_property
    def longest_runs(self) -> dict[int, tuple[float, int]]:
        """For each lever whose runs have a limit, its level when off and that limit."""
        log, runs = self._log, {}
        for lever, values in enumerate(log.actions.T):
            off = float(values.min())
            on = values > off
            if not 0 < on.mean() < 0.9:
                continue
            lengths = run_lengths(on, log.age)
            longest, followed = int(lengths.max()), np.append(log.age[1:] > 0, False)
            at_longest = len(np.unique(log.times[(lengths == longest) & followed]))
            staying = np.count_nonzero(lengths > 1) / max(int((on & followed).sum()), 1)
            # Chance ends a run too, and one that outlasts the memory has shown what a longer one would do.
            capped = -at_longest * np.log1p(-min(staying, 0.99)) >= EXPECTED
            if at_longest and (capped or longest <= _SHORT_RUN):
                runs[lever] = off, longest
        return runs


class Support:
    """The boundaries of one unit's log.

    Attributes:
        held: For each weekday and lever, the value that a plan keeps, or NaN. A lever with given levels is
            free.
    """

    def __init__(self, coverage: Coverage, forecaster: UnitForecaster, limits: Limits) -> None:
        model = coverage.model
        self._model, self._forecaster, self._names = model, forecaster, model.vocabulary.names
        self.held = np.full((7, len(self._names)), np.nan)
        self._ranges = [(lever.low, lever.high) for lever in model.fit.levers]
        self._boundaries: list[Boundary] = []
        self._weekdays: list[Weekdays] = []
        self._remarks: list[tuple[Weekdays, str]] = []
        self._fixed_sums: Sums | None = None
        if forecaster.log is None:
            return
        self._ranges = [(float(own.min()), float(own.max())) for own in coverage.own_values(forecaster.log)]
        self._boundaries += [
            *self._by_weekday(coverage, limits),
            *self._runs(coverage),
            *self._sums(coverage.fixed_sums, forecaster.log),
        ]

    def with_weekdays(self, sequence: ActionSequence) -> ActionSequence:
        """With the levers that a plan holds on some weekdays held there too."""
        for boundary in self._weekdays:
            sequence = ActionSequence.listed(boundary.projected(sequence.expand()))
        return sequence

    def projected(self, sequence: ActionSequence) -> ActionSequence:
        """`sequence` brought inside the log's boundaries, or the very same object if it is there."""
        for boundary in self._crossed(sequence):
            sequence = ActionSequence.listed(boundary.projected(sequence.expand()))
        return sequence

    def identifies(self, sequence: ActionSequence) -> bool:
        """False if it changes a fixed sum, of which the log shows nothing, not even the sign."""
        return not any(boundary is self._fixed_sums for boundary in self._crossed(sequence))

    def crossings(self, sequence: ActionSequence, noun: str) -> Iterator[str]:
        """A warning for each boundary that it crosses. `noun` is what to call it."""
        for boundary in self._crossed(sequence):
            unpromised = (
                "So no gain is promised."
                if boundary is self._fixed_sums
                else "That part of its gain is not promised."
            )
            yield f"{boundary.text.replace('but the plan does.', f'but the {noun} does.')} {unpromised}"

    def warnings(self, plan: ActionSequence, allowed: ActionSet) -> Iterator[str]:
        crossed = self._crossed(plan)
        yield from self.crossings(plan, "plan")
        yield from (remark for own, remark in self._remarks if not any(own is one for one in crossed))
        played = np.concatenate([plan.head, plan.cycle, plan.tail])
        seen = True
        for lever, levels in zip(self._model.fit.levers, allowed.levels, strict=True):
            margin = 0.1 * (lever.high - lever.low)
            between = levels[(levels > lever.levels[0] + margin) & (levels < lever.levels[-1] - margin)]
            if len(between) and not lever.curved:
                yield (
                    f"{lever.name} = {between[0]:g} lies between the two levels that the log covered, so its "
                    "effect there is a straight-line guess."
                )
            seen &= bool(np.isin(levels, lever.levels).all())
        combinations = self._model.context.combinations
        if (
            combinations is not None
            and seen
            and not crossed
            and len(new := played[~ActionSet.menu(combinations).contains(played)])
        ):
            action = self._model.vocabulary.describe(new[0])
            yield f"The plan goes outside what the log covered, which never played {action}."

    def _crossed(self, sequence: ActionSequence) -> list[Boundary]:
        played = np.concatenate([sequence.head, sequence.cycle, sequence.tail])
        crossed: list[Boundary] = []
        for lever, (low, high) in enumerate(self._ranges):
            if len(beyond := played[(played[:, lever] < low) | (played[:, lever] > high), lever]):
                text = (
                    f"{self._names[lever]} = {beyond[-1]:g} is outside what the log covered ({low:g} to "
                    f"{high:g}), so its effect there is a guess."
                )
                crossed.append(Range(lever, low, high, text))
        actions = sequence.expand(0, 100_000) if self._boundaries else played
        return crossed + [
            one for one in self._boundaries if not np.array_equal(one.projected(actions), actions)
        ]

    def _by_weekday(self, coverage: Coverage, limits: Limits) -> Iterator[Weekdays]:
        for lever, (name, always) in enumerate(zip(self._names, coverage.by_weekday.T, strict=True)):
            if np.isnan(always).all():
                continue
            text = f"The log never varies {name} on a {_either(~np.isnan(always))}, but the plan does."
            yield (boundary := Weekdays(lever, always, self._forecaster, text))
            if limits.menu is None and limits.levels[lever] is None:
                self.held[:, lever] = always
                self._weekdays.append(boundary)
                # Nobody misses a lever on a day that is always closed.
                if (missed := ~np.isnan(always) & coverage.open_weekdays).any():
                    remark = (
                        f"The log never varies {name} on a {_either(missed)}, so the plan does not either. "
                        f"To allow it, give levels for {name}."
                    )
                    self._remarks.append((boundary, remark))

    def _runs(self, coverage: Coverage) -> Iterator[RunLimit]:
        for lever, (off, longest) in coverage.longest_runs.items():
            running = int(run_lengths(np.append(False, self._forecaster.history[:, lever] > off))[-1])
            name, most = self._names[lever], count(longest, self._model.context.noun)
            text = f"The log never keeps {name} on for a run of more than {most}, but the plan does."
            yield RunLimit(lever, off, longest, min(running, longest), text)

    def _sums(self, sums: FixedSums, own: Log) -> Iterator[Boundary]:
        mean = own.actions.mean(axis=0)
        if sums.dependent:
            names = in_words([self._names[lever] for lever in sums.involved])
            text = f"The log never changes the sum of {names}, but the plan does."
            yield (boundary := Sums(sums, mean, own.actions.std(axis=0), text))
            self._fixed_sums = boundary
            return
        arms = [lever for group in self._model.vocabulary.arm_groups for lever in group]
        weights = 1.0 * ~np.isin(np.arange(len(mean)), arms) * (np.ptp(own.actions, axis=0) > 0)
        most = float((own.actions @ weights).max())
        shuffled = stream(0).permuted(own.actions, axis=0) @ weights
        capped = np.count_nonzero(shuffled > most + 1e-9 * abs(most)) >= EXPECTED
        if np.count_nonzero(weights) > 1:
            # Levers that move freely reach their greatest sum seldom, so a little more is nothing new.
            slack = 1e-9 * abs(most) if capped else _SLACK * (most - mean @ weights)
            names = in_words([self._names[lever] for lever in np.flatnonzero(weights)])
            text = f"The log never takes the sum of {names} above {most:g}, but the plan does."
            yield SumLimit(weights, most + slack, mean, text)


def _either(weekdays: Bools) -> str:
    return " or ".join(in_words([WEEKDAYS[day] for day in np.flatnonzero(weekdays)]).rsplit(" and ", 1))
