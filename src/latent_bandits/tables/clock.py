"""The link between rounds and a user's times."""

import re
from collections.abc import Iterable
from typing import Literal, Self

import numpy as np
import pandas as pd
from pydantic import Field, model_validator

from latent_bandits.base.arrays import Bools, Ints
from latent_bandits.base.documents import Record
from latent_bandits.base.errors import InputError
from latent_bandits.base.formatting import quoted
from latent_bandits.tables.microseconds import DAY, SECOND, micros
from latent_bandits.tables.name_matching import folded
from latent_bandits.tables.reading import Column

Unit = Literal["number", "second", "day", "business-day", "month"]

_PERIODS: dict[str, tuple[Unit, int]] = {
    "second": ("second", 1),
    "minute": ("second", 60),
    "hour": ("second", 3600),
    "day": ("day", 1),
    "week": ("day", 7),
    "business day": ("business-day", 1),
    "month": ("month", 1),
    "quarter": ("month", 3),
    "year": ("month", 12),
}
_TOLERANCE = 1e-4  # of a step, for fractions that were rounded when they were saved
_EPOCH = np.datetime64("1970-01-01")
_FARTHEST = 9999 * 366 * DAY


class Clock(Record):
    """The time of round 0, and the step.

    Attributes:
        name: The time column's name.
        start: A number, or a time in ISO 8601.
        step: How many of `unit` a round lasts. Under a calendar unit a time counts by its date alone.
        zone: Where times are shown. With a zone, `start` is in UTC and steps are of elapsed time.
        month_day: The day of the month under steps of months. A shorter month uses its last day.
    """

    name: str
    start: float | str
    unit: Unit
    step: float = Field(gt=0, allow_inf_nan=False)
    zone: str | None = None
    month_day: int = Field(default=1, ge=1, le=31)

    @model_validator(mode="after")
    def _check_start(self) -> Self:
        """A stored clock may have been edited by hand."""
        if self.unit not in ("number", "second") and not self.step.is_integer():
            raise ValueError(f"a step in {self.unit}s must be whole")
        try:
            valid = isinstance(self.start, float) == (self.unit == "number") and not self.times(0, 1).hasnans
        except (ValueError, LookupError, OverflowError):
            valid = False
        if not valid:
            raise ValueError(f"start, step and zone must give times that count in {self.unit}s")
        return self

    @classmethod
    def starting(cls, name: str, start: str, every: str = "day") -> Self:
        """From a first time and a period such as "week", "3 days" or "business-day"."""
        words = folded(every).replace("business-", "business ")
        found = re.fullmatch(r"([1-9]\d{0,5})? ?([a-z ]+?)s?", words)
        if found is None or found[2] not in _PERIODS:
            raise InputError(
                f"every must be one of {', '.join(_PERIODS)}, or a number of them such as '3 days', "
                f"but is {quoted(every)}."
            )
        unit, size = _PERIODS[found[2]]
        times = Column.given("start", [start]).times()
        if not isinstance(times, pd.DatetimeIndex):
            raise InputError(f"start must be a date such as 2027-01-04, but is {quoted(start)}.")
        if unit == "business-day" and times[0].weekday() > 4:
            raise InputError(f"start must be a business day, but {quoted(start)} is a {times[0].day_name()}.")
        return cls.at(name, times[0], unit, size * int(found[1] or 1))

    @classmethod
    def at(
        cls, name: str, start: pd.Timestamp, unit: Unit, step: float, month_day: int | None = None
    ) -> Self:
        zone = _zone_name(start) if unit == "second" else None
        moment = start.tz_localize(None) if zone is None else start.tz_convert(None)
        day = (month_day or start.day) if unit == "month" else 1
        return cls(name=name, start=moment.isoformat(), unit=unit, step=step, zone=zone, month_day=day)

    @property
    def period(self) -> str:
        """The step in words, such as "2 weeks"."""
        for word, (unit, size) in reversed(_PERIODS.items()):
            if unit == self.unit and (self.step % size == 0 or size == 1):
                return f"{self.step / size:g} {word}{'' if self.step == size else 's'}"
        return f"{self.step:g}"

    @property
    def rounds_a_year(self) -> float | None:
        """None if the times are plain numbers."""
        units = {"second": 365.2425 * 86_400, "day": 365.2425, "business-day": 365.2425 * 5 / 7, "month": 12}
        return units[self.unit] / self.step if self.unit in units else None

    def times(self, first: int, count: int) -> pd.Index:
        """The times of `count` rounds from round `first`, which may be negative."""
        return self._times(first + np.arange(count))

    def rounds(self, times: Iterable[object]) -> Ints:
        """The rounds of times that are given as text or as values."""
        return self.rounds_of(Column.given(self.name, [times] if isinstance(times, str) else times))

    def rounds_of(self, cells: Column) -> Ints:
        """The rounds of a column of times."""
        if not len(cells):
            return np.zeros(0, dtype=np.int64)
        parsed = cells.times()
        first = self.times(0, 1).astype(str)[0]
        if isinstance(parsed, pd.DatetimeIndex) == (self.unit == "number"):
            raise cells.error(0, f"must be a time of the same kind as {first}.")
        rounds, off = self.nearest(parsed)
        cells.refuse(off, f"is not the time of a round: they run from {first} in steps of {self.period}.")
        return rounds

    def nearest(self, times: pd.Index) -> tuple[Ints, Bools]:
        """The round nearest to each time, and whether the time is off the grid."""
        if not isinstance(times, pd.DatetimeIndex):
            steps = (times.to_numpy(np.float64) - float(self.start)) / self.step
            nearest = np.rint(steps.clip(-(2.0**53), 2.0**53))
            return nearest.astype(np.int64), np.abs(steps - nearest) > _TOLERANCE
        if self.zone is None:
            times = times.tz_localize(None)
        elif times.tz is None:
            times = times.tz_localize(self.zone, ambiguous="NaT", nonexistent="NaT")
        unclear = np.asarray(times.isna())
        moments = np.where(unclear, self._origin, micros(times))
        if self.unit == "second":
            rounds = np.rint((moments - self._origin) / (self.step * SECOND)).astype(np.int64)
            return rounds, unclear | (self._moments(rounds) != moments)
        days = moments // DAY
        rounds = (day_counts(days, self.unit) - self._first_count) // int(self.step)
        return rounds, self._moments(rounds) // DAY != days

    def shifted(self, rounds: int) -> Self:
        """The clock whose round 0 is this one's round `rounds`."""
        if self.unit == "number":
            return self.model_copy(update={"start": float(self.times(rounds, 1)[0])})
        moment = pd.Timestamp(self._moments(np.array([rounds]))[0], unit="us")
        return self.model_copy(update={"start": moment.isoformat()})

    def weekdays(self, rounds: Ints) -> Ints:
        """0 is Monday."""
        times = self._times(np.asarray(rounds))
        if not isinstance(times, pd.DatetimeIndex):
            raise InputError(
                f"The day of the week needs dates, but {quoted(self.name)} holds plain numbers. "
                "Give a column of dates as --time, or leave out --weekday."
            )
        return times.day_of_week.to_numpy(np.int64)

    @property
    def _origin(self) -> int:
        return int(np.datetime64(str(self.start), "us").astype(np.int64))

    @property
    def _first_count(self) -> int:
        return int(day_counts(np.array([self._origin // DAY]), self.unit)[0])

    def _times(self, rounds: Ints) -> pd.Index:
        if self.unit == "number":
            numbers = float(self.start) + self.step * rounds
            whole = float(self.start).is_integer() and self.step.is_integer()
            return pd.Index(numbers.astype(np.int64) if whole else numbers.round(12), name=self.name)
        times = pd.DatetimeIndex(self._moments(rounds).astype("datetime64[us]"), name=self.name)
        return times if self.zone is None else times.tz_localize("UTC").tz_convert(self.zone)

    def _moments(self, rounds: Ints) -> Ints:
        length = {"second": SECOND, "month": 31 * DAY}.get(self.unit, DAY) * self.step
        if (farthest := int(np.abs(rounds).max(initial=0))) * length > _FARTHEST:
            raise InputError(f"{farthest:,} rounds of {self.period} run off the calendar. Use fewer rounds.")
        if self.unit == "second":
            return self._origin + rounds * round(length)
        counts = self._first_count + rounds * int(self.step)
        if self.unit == "business-day":
            counts = np.busday_offset(_EPOCH, counts).astype(np.int64)
        elif self.unit == "month":
            counts = np.minimum(_month_starts(counts) + self.month_day, _month_starts(counts + 1)) - 1
        return counts * DAY + self._origin % DAY


def day_counts(days: Ints, unit: Unit) -> Ints:
    """Days since 1970 as a count of days, business days or months."""
    dates = days.astype("datetime64[D]")
    if unit == "business-day":
        return np.asarray(np.busday_count(_EPOCH, dates), dtype=np.int64)
    return dates.astype("datetime64[M]").astype(np.int64) if unit == "month" else days


def _month_starts(months: Ints) -> Ints:
    return months.astype("datetime64[M]").astype("datetime64[D]").astype(np.int64)


def _zone_name(time: pd.Timestamp) -> str | None:
    if time.tz is None:
        return None
    offset = time.strftime("%z")
    return getattr(time.tz, "key", None) or getattr(time.tz, "zone", None) or f"{offset[:3]}:{offset[3:5]}"
