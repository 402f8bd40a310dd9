"""Calendar dates as people write them."""

import datetime as dt
import re

import numpy as np
from numpy.typing import NDArray

from latent_bandits.base.arrays import Ints
from latent_bandits.base.formatting import quoted
from latent_bandits.tables.calendars import YearPart
from latent_bandits.tables.name_matching import folded
from latent_bandits.tables.reading.cells import Cells, Values, distinct

_MONTHS = (
    "january januar jänner janvier enero gennaio januari janeiro",
    "february februar février febrero febbraio februari fevereiro",
    "march märz mrz mars marzo maart mrt março",
    "april avril abril aprile",
    "may mai mayo maggio mei maio",
    "june juni juin junio giugno junho",
    "july juli juillet julio luglio julho",
    "august août agosto augustus",
    "september septembre septiembre settembre setembro",
    "october oktober octobre octubre ottobre outubro",
    "november novembre noviembre novembro",
    "december dezember décembre diciembre dicembre dezembro",
)
_FILLERS = re.compile(
    r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(?:st|nd|rd|th|er)\b|\b(?:of|de)\b|[年月日]"
)
_TOKENS = re.compile(r"\d+|[^\W\d]+")
_YEAR_AND_PART = re.compile(r"(\d{4})[-/_ ](\d\d?)")
_NAMES_A_WEEK = re.compile(r"week|woche|semaine|semana|settimana|\b(?:wk|kw|cw)\b|yyyyww")
_LAST_SHORT_YEAR = 68  # as in POSIX: 68 is 2068, and 69 is 1969


def parse_dates(cells: Cells, text: Values, part: YearPart | None) -> NDArray[np.datetime64]:
    """The dates in `text`, which is the part of `cells` before any time of day."""
    codes, spellings = distinct(text)
    pairs = [found.groups() for found in map(_YEAR_AND_PART.fullmatch, spellings) if found]
    if pairs and len(pairs) == len(spellings):
        years, parts = np.array(pairs).astype(np.int64)[codes].T
        return months_or_weeks(cells, years, parts, part)
    tokens = [_TOKENS.findall(_FILLERS.sub(" ", folded(spelling))) for spelling in spellings]
    by_day, by_month = (
        np.array([_date(own, dayfirst) for own in tokens], dtype="datetime64[D]")[codes]
        for dayfirst in (True, False)
    )
    not_by_day, not_by_month = np.isnat(by_day), np.isnat(by_month)
    cells.refuse(
        not_by_day & not_by_month, "is not a date or a time. Write it as 2027-01-31 or 2027-01-31 14:30."
    )
    if (dayfirst := cells.dialect.dayfirst) is not None:
        first = "day" if dayfirst else "month"
        cells.refuse(not_by_day if dayfirst else not_by_month, f"is not a date with the {first} first.")
        return by_day if dayfirst else by_month
    if not_by_day.any() and not_by_month.any():
        other = int(not_by_month.argmax())
        cells.refuse(
            not_by_day,
            f"has the month first, but {cells.shown(other)} in row {cells.rows[other]} has the day first. "
            "Use one order in the whole column.",
        )
    if _year_may_lead(tokens):
        raise cells.error(0, "leaves it open which number is the year. Write years with four digits.")
    if not_by_day.any() or not_by_month.any():
        return by_month if not_by_day.any() else by_day
    cells.refuse(
        by_day != by_month,
        "may have the day or the month first. "
        "Say which with --dayfirst or --monthfirst (in Python, dayfirst=True or False).",
    )
    return by_day


def months_or_weeks(cells: Cells, years: Ints, parts: Ints, part: YearPart | None) -> NDArray[np.datetime64]:
    """The first days of what 202703 or 2027-03 stand for. A few parts above 12 are mistyped months."""
    if part not in ("month", "week"):
        high = parts > 12
        counts_on = high.any() and not np.ptp(years) and np.ptp(parts) < len(np.unique(parts))
        weekly = _NAMES_A_WEEK.search(folded(cells.name)) or high.mean() >= 0.2 or counts_on
        part = "week" if weekly else "month"
        if weekly:
            cells.notes.append(f"The column {quoted(cells.name)} was read as years with ISO weeks.")
    pairs, codes = np.unique(100 * years + parts, return_inverse=True)
    word = "w" if part == "week" else "m"
    found = [_date([str(pair // 100), word, str(pair % 100)], True) for pair in pairs]
    dates = np.array(found, dtype="datetime64[D]")[codes]
    kind = "an ISO week of that year" if part == "week" else "a month"
    cells.refuse(
        np.isnat(dates),
        f"is not {kind}. Correct it, write dates such as 2027-01-31, or leave out --time to take the rows "
        "as they stand.",
    )
    return dates


def _year_may_lead(dates: list[list[str]]) -> bool:
    """Whether what is taken for a short year moves like a day, as in 27-01-04, 27-01-05 or Jan-04, Jan-05."""
    if len(dates) < 2 or any(len(token) > 2 and token.isdecimal() for date in dates for token in date):
        return False
    firsts, lasts = {date[0] for date in dates}, {date[-1] for date in dates}
    return (
        len(lasts) > len(firsts)
        and all(last.isdecimal() and 1 <= int(last) <= 31 for last in lasts)
        and (len(lasts) > len({tuple(date[:-1]) for date in dates}) / 2)
    )


def _date(tokens: list[str], dayfirst: bool) -> dt.date | None:
    numbers = [token for token in tokens if token.isdecimal()]
    words = [token for token in tokens if not token.isdecimal()]
    try:
        match words, numbers:
            case [], [packed] if len(packed) == 8:
                return dt.date.fromisoformat(packed)
            case [], [year, month, day] if len(year) == 4:
                return dt.date(int(year), int(month), int(day))
            case [], [first, second, year]:
                day, month = (first, second) if dayfirst else (second, first)
                return dt.date(_year(year), int(month), int(day))
            case [] | ["m"], [_, _] if 4 in map(len, numbers):
                year, month = sorted(numbers, key=len, reverse=True)
                return dt.date(int(year), int(month), 1)
            case ["w" | "kw" | "week" | "q" as period], [_, _] if 4 in map(len, numbers):
                year, part = sorted(numbers, key=len, reverse=True)
                if period == "q":
                    return dt.date(int(year), 3 * int(part) - 2, 1)
                return dt.date.fromisocalendar(int(year), int(part), 1)
            case [name], [year]:
                return dt.date(_year(year), _month(name), 1)
            case [name], [first, second]:
                year, day = (first, second) if len(first) == 4 else (second, first)
                return dt.date(_year(year), _month(name), int(day))
    except (ValueError, OverflowError):
        pass
    return None


def _year(digits: str) -> int:
    if len(digits) == 2:
        return int(digits) + (2000 if int(digits) <= _LAST_SHORT_YEAR else 1900)
    if len(digits) != 4:
        raise ValueError(digits)
    return int(digits)


def _month(word: str) -> int:
    """The one month whose name starts with `word`, or else a ValueError."""
    (month,) = (
        month for month, names in enumerate(_MONTHS, 1) if len(word) >= 3 and f" {word}" in f" {names}"
    )
    return month
