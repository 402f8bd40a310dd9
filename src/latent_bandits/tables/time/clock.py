"""The link between rounds and a user's times."""

import re
from collections.abc import Iterable
from typing import Self

import numpy as np
import pandas as pd
from pydantic import Field, model_validator

from latent_bandits.base.arrays import Bools, Ints
from latent_bandits.base.documents import Record
from latent_bandits.base.errors import InputError
from latent_bandits.base.formatting import quoted
from latent_bandits.model.dates import Dates
from latent_bandits.tables.reading import Column
from latent_bandits.tables.time.calendars import (
    BUSINESS_MONTHS,
    DAY,
    LAST_DAY,
    SECOND,
    WORKING_WEEK,
    YEAR,
    Calendar,
    Unit,
    YearPart,
    micros,
    on_wall_clock,
    parse_period,
    period_words,
)

_TOLERANCE = 1e-4  # of a step, for fractions that were rounded when they were saved
_HOLIDAY_DAYS = 3  # a holiday next to a weekend moves a business day this far
_DATED_DAYS = 3653  # how long past a log the changes of daylight saving are listed
_FARTHEST = 9999 * 366 * DAY


class Clock(Record):
    """The time of round 0, and the step.

    Attributes:
        name: The time column's name.
        start: A number, or a time in ISO 8601.
        step: How many of `unit` a round lasts. Under a calendar unit a time counts by its date alone,
            unless there are `day_times`.
        zone: Under seconds, where times are shown: `start` is then in UTC and steps are of elapsed time.
            Under a calendar unit, a time in UTC that is midnight there stands for the date there.
        month_day: The day of the month under steps of months. A shorter month uses its last day.
        days: As in `Calendar`. Business days without them are Monday to Friday.
        offset: As in `Calendar`.
        day_times: If a date has several rounds, their usual times, in seconds from midnight.
        packed: Whether times are shown as 202701, a year with its month or week.
    """

    name: str
    start: float | str
    unit: Unit
    step: float = Field(gt=0, allow_inf_nan=False)
    zone: str | None = None
    month_day: int = Field(default=1, ge=1, le=LAST_DAY)
    days: tuple[int, ...] = ()
    offset: str | None = None
    day_times: tuple[int, ...] = ()
    packed: bool = False

    @model_validator(mode="after")
    def _check_start(self) -> Self:
        """A stored clock may have been edited by hand."""
        if self.unit not in ("number", "second") and not self.step.is_integer():
            raise ValueError(f"a step in {self.unit}s must be whole")
        try:
            valid = isinstance(self.start, float) == (self.unit == "number")
            if valid and self.unit != "number":
                times = self.moments(np.arange(len(self.days) + len(self.day_times) + 1))
                valid = not times.hasnans and bool((np.diff(self.nearest(times)[0]) == 1).all())
        except (ValueError, LookupError, ArithmeticError):
            valid = False
        if not valid or self.times(0, 1).hasnans:
            raise ValueError(f"start, step and zone must give times that count in {self.unit}s")
        return self

    @classmethod
    def starting(cls, name: str, start: str, every: str = "day") -> Self:
        """From a first time and a period such as "week", "3 days", "business-day" or "mon-sat"."""
        times = Column.given("start", [start]).times()
        if not isinstance(times, pd.DatetimeIndex):
            raise InputError(f"start must be a date such as 2027-01-04, but is {quoted(start)}.")
        clock = cls.at(name, times[0], *parse_period(every, times[0]))
        if (first := clock.moments(np.array([0]))[0]).date() != times[0].date():
            raise InputError(
                f"start must be the date of a round, but {quoted(start)} is a {times[0].day_name()} and not "
                f"in the steps of {clock.period}. The nearest is {first.date()}."
            )
        return clock

    @classmethod
    def at(
        cls, name: str, start: pd.Timestamp, calendar: Calendar, step: float, day_times: tuple[int, ...] = ()
    ) -> Self:
        elapsed, monthly = calendar.unit == "second", calendar.unit == "month"
        zone = _zone_name(start) if elapsed or start.time() == start.time().min else None
        return cls(
            name=name,
            start=(start.tz_convert(None) if elapsed and zone else start.tz_localize(None)).isoformat(),
            unit=calendar.unit,
            step=step,
            zone=zone,
            month_day=calendar.days[0] if monthly else 1,
            days=() if monthly or calendar.days == WORKING_WEEK else calendar.days,
            offset=calendar.offset,
            day_times=day_times,
        )

    @property
    def calendar(self) -> Calendar:
        usual = {"business-day": WORKING_WEEK, "month": (self.month_day,)}.get(self.unit, ())
        return Calendar(self.unit, self.days or usual, self.offset)

    @property
    def period(self) -> str:
        """The step in words, such as "2 weeks"."""
        words = period_words(self.calendar, self.step)
        return f"1/{len(self.day_times)} of {words}" if self.day_times else words

    @property
    def rounds_a_year(self) -> float | None:
        """None if the times are plain numbers."""
        return None if self.unit == "number" else YEAR * DAY / self._mean_length

    def dates(self, rounds: int) -> Dates | None:
        """For a log of so many `rounds` and the years after it. None unless a round lasts a week at most."""
        if self.unit not in ("second", "day", "business-day") or self._mean_length > 7 * DAY:
            return None
        count = max(len(self.calendar.days), 1) * max(len(self.day_times), 1)
        zoned = self.zone is not None and self.unit == "second"
        days = np.arange(24 * (rounds * self._mean_length / DAY + _DATED_DAYS) if zoned else 1) / 24
        sampled = np.append(np.arange(count + 1), np.rint(days * DAY / self._mean_length).astype(np.int64))
        wall = micros(self.moments(sampled).tz_localize(None))
        ahead = (wall - self._micros(sampled))[count + 1 :]
        changes = np.flatnonzero(np.diff(ahead)) + 1
        return Dates(
            tuple((wall[:count] / DAY).tolist()),
            count * self._mean_length / DAY,
            tuple(sampled[count + 1 + changes].tolist()),
            tuple(((ahead[changes] - ahead[0]) / DAY).tolist()),
        )

    def times(self, first: int, count: int) -> pd.Index:
        """The times of `count` rounds from round `first`, which may be negative, as a user is shown them."""
        rounds = first + np.arange(count)
        if self.unit == "number":
            numbers = float(self.start) + self.step * rounds
            whole = float(self.start).is_integer() and self.step.is_integer()
            return pd.Index(numbers.astype(np.int64) if whole else numbers.round(12), name=self.name)
        times = self.moments(rounds)
        if self.packed:
            return times.strftime("%Y%m" if self.unit == "month" else "%G%V").astype(np.int64)
        return times

    def moments(self, rounds: Ints) -> pd.DatetimeIndex:
        """The dates and times of rounds, on a clock that is not of plain numbers."""
        times = pd.DatetimeIndex(self._micros(rounds).astype("datetime64[us]"), name=self.name)
        zoned = self.zone is not None and self.unit == "second"
        return times.tz_localize("UTC").tz_convert(self.zone) if zoned else times

    def rounds(self, times: Iterable[object]) -> Ints:
        """The rounds of times that are given as text or as values."""
        return self.rounds_of(Column.given(self.name, [times] if isinstance(times, str) else times))

    def rounds_of(self, cells: Column, units: Ints | None = None) -> Ints:
        """The rounds of a column of times. `units` says whose each row is."""
        if not len(cells):
            return np.zeros(0, dtype=np.int64)
        parsed = self.read(cells)
        first = self.times(0, 1).astype(str)[0]
        if isinstance(parsed, pd.DatetimeIndex) == (self.unit == "number"):
            raise cells.error(0, f"must be a time of the same kind as {first}.")
        rounds, off = self.nearest(parsed, units)
        cells.refuse(off, f"is not the time of a round: they run from {first} in steps of {self.period}.")
        return rounds

    def read(self, cells: Column) -> pd.Index:
        """A column's times. The step settles whether 202703 is a month, a week or a number."""
        parts: dict[str, YearPart] = {"number": "number", "month": "month"}
        weekly = self.unit == "day" and self.step % 7 == 0
        return cells.times("week" if weekly else parts.get(self.unit))

    def nearest(self, times: pd.Index, units: Ints | None = None) -> tuple[Ints, Bools]:
        """The round nearest to each time, and whether the time is off the grid."""
        if not isinstance(times, pd.DatetimeIndex):
            steps = (times.to_numpy(np.float64) - float(self.start)) / self.step
            nearest = np.rint(steps.clip(-(2.0**53), 2.0**53))
            return nearest.astype(np.int64), np.abs(steps - nearest) > _TOLERANCE
        if self.unit == "second":
            return self._nearest_in_seconds(times)
        moments = micros(on_wall_clock(times, self.zone))
        rounds = (self._numbers(moments, units) - self._first_number) // int(self.step)
        slack = _HOLIDAY_DAYS if self.offset in BUSINESS_MONTHS or self.unit == "half-month" else 0
        return rounds, np.abs(self._micros(rounds) // DAY - moments // DAY) > slack

    def shifted(self, rounds: int) -> Self:
        """The clock whose round 0 is this one's round `rounds`."""
        if self.unit == "number":
            return self.model_copy(update={"start": float(self.times(rounds, 1)[0])})
        moment = pd.Timestamp(self._micros(np.array([rounds]))[0], unit="us")
        return self.model_copy(update={"start": moment.isoformat()})

    def weekdays(self, rounds: Ints) -> Ints:
        """0 is Monday."""
        if self.unit == "number":
            raise InputError(
                f"The day of the week needs dates, but {quoted(self.name)} holds plain numbers. "
                "Give a column of dates as --time, or leave out --weekday."
            )
        return self.moments(np.asarray(rounds)).day_of_week.to_numpy(np.int64)

    @property
    def _origin(self) -> int:
        return int(np.datetime64(str(self.start), "us").astype(np.int64))

    @property
    def _first_number(self) -> int:
        return int(self._numbers(np.array([self._origin]), None)[0])

    @property
    def _mean_length(self) -> float:
        if self.unit == "second":
            return self.step * SECOND
        return self.step * self.calendar.mean_length * DAY / max(len(self.day_times), 1)

    def _nearest_in_seconds(self, times: pd.DatetimeIndex) -> tuple[Ints, Bools]:
        if self.zone is None:
            times = times.tz_localize(None)
        elif times.tz is None:
            times = times.tz_localize(self.zone, ambiguous="NaT", nonexistent="NaT")
        unclear = np.asarray(times.isna())
        moments = np.where(unclear, self._origin, micros(times))
        rounds = np.rint((moments - self._origin) / self._mean_length).astype(np.int64)
        return rounds, unclear | (self._micros(rounds) != moments)

    def _numbers(self, moments: Ints, units: Ints | None) -> Ints:
        """Places on the calendar. A full day's rows count in their order, and others by the nearest time."""
        numbers = self.calendar.numbers(moments // DAY)
        if not self.day_times:
            return numbers
        usual = np.array(self.day_times) * SECOND
        nearest = np.searchsorted((usual[:-1] + usual[1:]) / 2, moments % DAY)
        days = pd.Series(moments).groupby([numbers, np.zeros_like(numbers) if units is None else units])
        places = np.where(days.transform("nunique") == len(usual), days.rank("dense") - 1, nearest)
        return numbers * len(usual) + places.astype(np.int64)

    def _micros(self, rounds: Ints) -> Ints:
        if (farthest := int(np.abs(rounds).max(initial=0))) * self._mean_length > _FARTHEST:
            raise InputError(f"{farthest:,} rounds of {self.period} run off the calendar. Use fewer rounds.")
        if self.unit == "second":
            return self._origin + rounds * round(self._mean_length)
        usual = np.array([time * SECOND for time in self.day_times] or [self._origin % DAY])
        numbers, places = np.divmod(self._first_number + rounds * int(self.step), len(usual))
        return np.asarray(self.calendar.dates(numbers) * DAY + usual[places])


def round_noun(clock: Clock | None) -> str:
    """What one round is called, such as "day". It is "round" unless it is one of something."""
    found = clock and re.match(r"1 ([a-z ]+?)(?: \(|$)", clock.period)
    return found[1].removeprefix("business ") if found else "round"


def _zone_name(time: pd.Timestamp) -> str | None:
    if time.tz is None:
        return None
    offset = time.strftime("%z")
    return getattr(time.tz, "key", None) or getattr(time.tz, "zone", None) or f"{offset[:3]}:{offset[3:5]}"
