"""Terms for what comes with the time: the season, hours, days and weeks that recur, and lone stretches."""

import math
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal, Self

import numpy as np

from latent_bandits.base.arrays import Floats, Ints
from latent_bandits.base.formatting import in_words
from latent_bandits.model.dates import Dates
from latent_bandits.model.terms.term import BaselineTerm, Component, Fitted, Scope, Wording, each_and_all

_MOST_HARMONICS, _LEAST_YEARS = 12, 1.95
_STANDING_OUT, _MOST_DATES = 3.0, 24
_LEAST_PAUSE, _UNUSUAL, _MOST_PAUSES = 4, 3, 3
Cycle = Literal["hour", "weekday", "day of the month", "week", "date"]
# The days after which each comes round again.
_LENGTHS: dict[Cycle, float] = {"hour": 1, "weekday": 7, "day of the month": 30.4, "week": 365.25}


@dataclass(frozen=True)
class TimeTerm(BaselineTerm):
    """A term of the time alone, whose columns are 0 in a usual round."""

    @abstractmethod
    def of_times(self, times: Ints) -> Floats: ...

    def of_rounds(self, signals: Floats) -> Floats:
        times, places = np.unique(signals[..., -1], return_inverse=True)
        dated, table = ~np.isnan(times), np.zeros((len(times), self.unknowns))
        table[dated] = self.of_times(times[dated].astype(np.int64))
        return table[places.reshape(signals.shape[:-1])]


@dataclass(frozen=True)
class Season(TimeTerm):
    """The sine and the cosine of each harmonic in turn. `period` is the number of rounds in a year."""

    name: ClassVar[str] = "season"
    period: float
    harmonics: int

    @classmethod
    def proposed(cls, scope: Scope) -> Iterator[Self]:
        """In less than two years, a season cannot be told from drift."""
        if scope.year and scope.year > 2.1 and np.ptp(scope.times) + 1 >= _LEAST_YEARS * scope.year:
            yield cls(scope.year, min(int(scope.year / 2.1), _MOST_HARMONICS))

    @property
    def unknowns(self) -> int:
        return 2 * self.harmonics

    def of_times(self, times: Ints) -> Floats:
        angles = np.outer(times, 2 * np.pi * np.arange(1, self.harmonics + 1) / self.period)
        return np.stack([np.sin(angles), np.cos(angles)], axis=2).reshape(len(times), self.unknowns)

    def prior(self) -> list[Component]:
        """One wave, or a smooth season, or a rough one."""
        harmonics = np.arange(self.unknowns) // 2 + 1.0
        return [Component(shape, 0.5) for shape in (1.0 * (harmonics == 1), harmonics**-3, harmonics**-1 / 3)]


@dataclass(frozen=True)
class Recurring(TimeTerm):
    """A level for each of some `labels` of a cycle, such as the hours of the day or the weeks of the year."""

    name: ClassVar[str] = "recurring"
    cycle: Cycle
    labels: tuple[int, ...]
    dates: Dates

    @classmethod
    def proposed(cls, scope: Scope) -> Iterator[Self]:
        if (dates := scope.dates) is None:
            return
        days = dates.of(scope.times)
        for cycle, length in _LENGTHS.items():
            labels = np.unique(_labels(cycle, days))
            if np.ptp(days) > 1.1 * length and len(labels) > 1 and (dates.step < 2 or cycle == "week"):
                yield cls(cycle, tuple(labels.tolist()), dates)
        # A column for each date of the year would be too many, so only those that stand out get one.
        if dates.step < 2 and len(seen := _standing_out(days, scope.surprises)):
            yield cls("date", tuple(seen.tolist()), dates)

    @property
    def unknowns(self) -> int:
        return len(self.labels)

    def of_times(self, times: Ints) -> Floats:
        among = 366 if self.cycle == "date" else len(self.labels)
        return np.asarray((_labels(self.cycle, self.dates.of(times))[:, None] == self.labels) - 1 / among)

    def prior(self) -> list[Component]:
        if self.cycle == "date":
            return [Component(shape, math.log(366)) for shape in np.eye(self.unknowns)]
        everywhere, *each = each_and_all(self.unknowns, 1.0)
        return [everywhere._replace(shape=np.ones(self.unknowns)), *each]

    @classmethod
    def sentences(cls, fitted: Sequence[Fitted[Self]], wording: Wording) -> Iterator[str]:
        words = {"week": "week of the year", "date": "date in the year"}
        if found := [
            f"the {words.get(own.term.cycle, own.term.cycle)}" for own in fitted if own.coefficients.any()
        ]:
            yield f"The baseline varies with {in_words(found)}."


@dataclass(frozen=True)
class Pause(TimeTerm):
    """A level for the rounds from `first` to `last`, in which a lever rested for unusually long.

    Whatever made it rest may have moved the reward too, so such a stretch says little of its effect.
    """

    name: ClassVar[str] = "pause"
    price: ClassVar[float] = 1.0
    first: int
    last: int

    @classmethod
    def proposed(cls, scope: Scope) -> Iterable[Self]:
        pauses: dict[Self, None] = {}
        for lever in scope.levers:
            resting = scope.actions[:, lever] == scope.actions[:, lever].min()
            firsts, stops = np.flatnonzero(np.diff(resting, prepend=False, append=False)).reshape(-1, 2).T
            for place in np.argsort(firsts - stops, kind="stable")[:_MOST_PAUSES]:
                length, others = (stops - firsts)[place], np.delete(stops - firsts, place)
                usual = np.quantile(others, 0.9, method="lower") if len(others) else 0
                # Where the log ends in a pause, nothing says when its level would return.
                if length >= max(_LEAST_PAUSE, _UNUSUAL * usual) and stops[place] < len(resting):
                    pauses[cls(int(scope.times[firsts[place]]), int(scope.times[stops[place] - 1]))] = None
        return pauses

    @property
    def unknowns(self) -> int:
        return 1

    def of_times(self, times: Ints) -> Floats:
        return ((times >= self.first) & (times <= self.last)).astype(np.float64)[:, None]

    @classmethod
    def sentences(cls, fitted: Sequence[Fitted[Self]], wording: Wording) -> Iterator[str]:
        for pause, level, _ in fitted:
            if level[0]:
                yield (
                    f"From {wording.time(pause.first)} to {wording.time(pause.last)} the baseline was "
                    f"{'higher' if level[0] > 0 else 'lower'} than the pause in a lever explains."
                )


def _labels(cycle: Cycle, days: Floats) -> Ints:
    whole = np.floor(days).astype(np.int64)
    weekdays = (whole + 3) % 7
    if cycle == "hour":
        return (24 * (days - whole)).astype(np.int64)
    if cycle == "weekday":
        return weekdays
    if cycle == "week":  # as ISO 8601 counts them, by their Thursdays
        thursdays = (whole - weekdays + 3).astype("datetime64[D]")
        return np.asarray((thursdays - thursdays.astype("datetime64[Y]")).astype(np.int64) // 7 + 1)
    months = (dates := whole.astype("datetime64[D]")).astype("datetime64[M]")
    of_month = (dates - months).astype(np.int64) + 1
    return np.asarray(of_month + 100 * (months.astype(np.int64) % 12 + 1) * (cycle == "date"))


def _standing_out(days: Floats, surprises: Floats) -> Ints:
    """The dates of the year whose rewards were missed on the same side in more than one year."""
    whole, places = np.unique(np.floor(days), return_inverse=True)
    daily = np.bincount(places, surprises) / np.sqrt(np.bincount(places))
    dates, places, years = np.unique(_labels("date", whole), return_inverse=True, return_counts=True)
    greatest = np.zeros(len(dates))
    np.maximum.at(greatest, places, np.abs(daily))
    # Without its greatest year, so that one event does not pass for a yearly one.
    scores = (np.abs(np.bincount(places, daily)) - greatest) / np.sqrt(np.maximum(years - 1, 1))
    best = np.argsort(-scores, kind="stable")[:_MOST_DATES]
    return np.sort(dates[best[scores[best] > _STANDING_OUT * daily.std()]])
