"""The dates on which rounds may fall, numbered in order."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
import pandas as pd
from pandas.tseries.frequencies import to_offset

from latent_bandits.base.arrays import Ints
from latent_bandits.base.errors import InputError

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
