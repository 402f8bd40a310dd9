"""The step from one round to the next, in the words that a study's `every` takes."""

import re

import numpy as np
import pandas as pd

from latent_bandits.base.errors import InputError
from latent_bandits.base.formatting import quoted
from latent_bandits.tables.calendars import (
    BUSINESS_MONTHS,
    FISCAL_QUARTERS,
    LAST_DAY,
    WEEKDAYS,
    WORKING_WEEK,
    Calendar,
    Unit,
)
from latent_bandits.tables.name_matching import folded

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
