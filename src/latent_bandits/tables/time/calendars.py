"""The dates on which rounds may fall, numbered in order, and the words for a step between them."""

import re
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
import pandas as pd
from pandas.tseries.frequencies import to_offset

from latent_bandits.base.arrays import Ints
from latent_bandits.base.errors import InputError
from latent_bandits.base.formatting import quoted
from latent_bandits.tables.name_matching import folded

SECOND = 1_000_000
DAY = 86_400 * SECOND
Unit = Literal["number", "second", "day", "business-day", "half-month", "month", "fiscal-month"]
# What the 03 in 202703 or 2027-03 is.
YearPart = Literal["month", "week", "number"]

WEEKDAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"]
WORKING_WEEK = (0, 1, 2, 3, 4)
FISCAL_QUARTERS = ((4, 4, 5), (4, 5, 4), (5, 4, 4))
BUSINESS_MONTHS = {"BME": "business month end", "BMS": "business month start"}
YEAR = 365.2425
LAST_DAY = 31
_QUARTER = 91
_FIRST_MONDAY = -3
_MARGIN = 30  # a fiscal year may start a year away from the calendar's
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
_DAY_OF_MONTH = r"([12]\d|3[01]|[1-9]|last)"


def micros(times: pd.DatetimeIndex) -> Ints:
    """Microseconds since 1970: in UTC for times with a zone, and otherwise on the wall clock."""
    return times.to_numpy("datetime64[us]").astype(np.int64)


def spacing(moments: Ints) -> int:
    """The longest step whose multiples reach all the moments."""
    return int(np.gcd.reduce(moments - moments[:1]))


def on_wall_clock(times: pd.DatetimeIndex, zone: str | None) -> pd.DatetimeIndex:
    """Without their own zone. Those that are midnight in `zone`, if read as UTC, become that midnight."""
    wall = times.tz_localize(None)
    if zone is None:
        return wall
    there = (times if times.tz else times.tz_localize("UTC")).tz_convert(zone).tz_localize(None)
    return pd.DatetimeIndex(wall.where(micros(there) % DAY != 0, there))


@dataclass(frozen=True)
class Calendar:
    """Dates are days since 1970, and number 0 is near that year's start.

    Attributes:
        days: The open days of the week, from 0 for Monday; the days of the month; or the three days of a
            fiscal quarter, counted from the end of a fiscal year if there is an `offset`, or else from 1970.
        offset: The pandas offset that gives each month's date, or each fiscal year's end.
    """

    unit: Unit
    days: tuple[int, ...] = ()
    offset: str | None = None

    @classmethod
    def monthly(cls, days: tuple[int, ...]) -> Self:
        """On one or two days of each month."""
        return cls("month" if len(days) == 1 else "half-month", days)

    @classmethod
    def fiscal(cls, first: int, weeks: tuple[int, ...], year_end: str | None = None) -> Self:
        """With months of so many `weeks`, from the date `first`, or that many days after `year_end`."""
        days = (first + 7 * np.cumsum([0, *weeks[:2]])).tolist()
        return cls("fiscal-month", tuple(days if year_end else sorted(d % _QUARTER for d in days)), year_end)

    @property
    def mean_length(self) -> float:
        """The days from one date to the next."""
        if self.unit == "day":
            return 1.0
        if self.unit == "fiscal-month":
            return YEAR / 12 if self.offset else _QUARTER / 3
        return (7 if self.unit == "business-day" else YEAR / 12) / len(self.days)

    def dates(self, numbers: Ints) -> Ints:
        if self.unit == "day":
            return numbers
        cycles, places = np.divmod(numbers, len(self.days))
        days: Ints = np.array(self.days)[places]
        if self.unit == "business-day":
            return np.asarray(_FIRST_MONDAY + 7 * cycles + days)
        if self.unit == "fiscal-month":
            if self.offset is None:
                return np.asarray(_QUARTER * cycles + days)
            years, quarters = np.divmod(cycles, 4)
            # A year's end strays by a few days around the end of its month.
            ends = _rolled(self.offset, _month_starts(12 * years) + 14)
            return np.asarray(ends + _QUARTER * quarters + days)
        if self.offset is not None:
            return _rolled(self.offset, _month_starts(cycles))
        return np.asarray(np.minimum(_month_starts(cycles) + days, _month_starts(cycles + 1)) - 1)

    def numbers(self, dates: Ints) -> Ints:
        """The number of the calendar's date that is nearest to each."""
        if self.unit == "day":
            return dates
        first, last = (int(date / self.mean_length) for date in (dates.min(), dates.max()))
        own = self.dates(np.arange(first - _MARGIN, last + _MARGIN))
        return first - _MARGIN + np.searchsorted((own[:-1] + own[1:]) / 2, dates)


def _month_starts(months: Ints) -> Ints:
    return months.astype("datetime64[M]").astype("datetime64[D]").astype(np.int64)


def _offset(alias: str) -> pd.offsets.BaseOffset:
    if alias.startswith("LWOM-"):  # pandas 2.2 cannot parse this one
        weekday = [day[:3].upper() for day in WEEKDAYS].index(alias.removeprefix("LWOM-"))
        return pd.offsets.LastWeekOfMonth(weekday=weekday)  # type: ignore[arg-type]
    return to_offset(alias)


def _rolled(offset: str, dates: Ints) -> Ints:
    """The first of the offset's dates on or after each."""
    roll = _offset(offset).rollforward
    distinct, places = np.unique(dates, return_inverse=True)
    try:
        rolled = [roll(date) for date in pd.DatetimeIndex(distinct.astype("datetime64[D]"))]
        return np.array(rolled, dtype="datetime64[D]").astype(np.int64)[places]
    except (ValueError, OverflowError, NotImplementedError):
        raise InputError("The rounds run off the calendar. Check the dates, or use fewer rounds.") from None


def parse_period(every: str, start: pd.Timestamp) -> tuple[Calendar, int]:
    """The calendar, and how many of its units a round lasts."""
    words = folded(every).replace("business-", "business ").replace("month-", "month ")
    found = re.fullmatch(r"([1-9]\d{0,5})? ?([a-z ]+?)s?", words)
    if found and found[2] in _PERIODS:
        unit, size = _PERIODS[found[2]]
        days = {"business-day": WORKING_WEEK, "month": (LAST_DAY if start.is_month_end else start.day,)}
        return Calendar(unit, days.get(unit, ())), size * int(found[1] or 1)
    if found := re.fullmatch(rf"month on {_DAY_OF_MONTH}(?:(?:, ?| and ){_DAY_OF_MONTH})?", words):
        named = {LAST_DAY if day == "last" else int(day) for day in found.groups() if day}
        return Calendar.monthly(tuple(sorted(named))), 1
    for offset, name in BUSINESS_MONTHS.items():
        if words == name:
            return Calendar("month", (1,), offset), 1
    for weeks in FISCAL_QUARTERS:
        if words == "-".join(map(str, weeks)):
            return Calendar.fiscal(int(np.datetime64(start.date()).astype(np.int64)), weeks), 1
    if open_days := _open_days(words):
        return Calendar("business-day", open_days), 1
    raise InputError(
        f"every must be one of {', '.join(_PERIODS)}, or a number of them such as '3 days', "
        f"but is {quoted(every)}. It may also be open days such as 'mon-sat' or 'mon,wed,fri', days of the "
        "month such as 'month on 1,15', 'business month end', or fiscal months such as '4-4-5'."
    )


def period_words(calendar: Calendar, step: float) -> str:
    """Such as "2 weeks"."""
    detail = ""
    if calendar.unit == "half-month":
        return "half a month (days {} and {})".format(*calendar.days)
    if calendar.unit == "fiscal-month":
        return "1 fiscal month"
    if calendar.unit == "business-day" and calendar.days != WORKING_WEEK:
        detail = f" ({', '.join(WEEKDAYS[day][:3] for day in calendar.days)})"
    elif calendar.offset is not None:
        detail = f" ({BUSINESS_MONTHS.get(calendar.offset, 'on the same day of the week')})"
    for word, (unit, size) in reversed(_PERIODS.items()):
        if unit == calendar.unit and (step % size == 0 or size == 1):
            return f"{step / size:g} {word}{'' if step == size else 's'}{detail}"
    return f"{step:g}"


def _open_days(words: str) -> tuple[int, ...]:
    """From days and ranges, such as "sun-thu" or "mon,wed,fri". Empty if the words are anything else."""
    numbers = {name[:size].lower(): day for day, name in enumerate(WEEKDAYS) for size in range(3, 10)}
    days: set[int] = set()
    for part in words.split(","):
        ends = [end.strip() for end in re.split("-|–| to ", part, maxsplit=1)]
        if not all(end in numbers for end in ends):
            return ()
        first, last = numbers[ends[0]], numbers[ends[-1]]
        days.update((first + later) % 7 for later in range((last - first) % 7 + 1))
    return tuple(sorted(days))
