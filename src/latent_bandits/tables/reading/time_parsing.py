"""A column of times: plain numbers, dates, or dates with a time of day and perhaps an offset."""

import datetime as dt
import re
from collections.abc import Callable
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from latent_bandits.base.arrays import Ints
from latent_bandits.base.formatting import quoted
from latent_bandits.tables.name_matching import folded
from latent_bandits.tables.reading.cells import Cells, Values, distinct, empty, flags
from latent_bandits.tables.reading.numbers import are_numbers, parse_numbers
from latent_bandits.tables.time.calendars import DAY, SECOND, YearPart, micros, spacing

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
_PARTS = (
    r"(?i)^(?P<date>.*?)(?:(?:T|,?\s+(?:at\s+)?)"
    r"(?P<time>\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?:\pZ*[ap]\.?m\.?)?|\d\d?\pZ*[ap]\.?m\.?)"
    r"\s*(?P<offset>[a-z]*(?:[+-][\d:]+)?))?$"
)
_OFFSET = re.compile(r"(?:utc|gmt)?([+-])(\d\d?):?([0-5]\d)?")
# Only abbreviations that mean one thing: CST, IST and BST do not.
_ZONE_HOURS = {"z": 0, "utc": 0, "gmt": 0, "cet": 1, "cest": 2, "est": -5, "edt": -4, "pst": -8, "pdt": -7}
_NAMES_A_DATE = re.compile(r"\bdate|datum|fecha|timestamp|unix")
# The range, from about 2000 to 2100; the count at the start of 1970; and the seconds in one count.
_COUNTED_DATES = {
    "a spreadsheet's dates": (36_526, 73_050, 25_569, 86_400),
    "Unix seconds, in UTC": (9e8, 4.1e9, 0, 1),
    "Unix milliseconds, in UTC": (9e11, 4.1e12, 0, 1e-3),
}
_SAMPLE_ROWS = 100
_DRIFT = SECOND // 20
# One for each set of clock changes at or east of Greenwich. To the west, midnight has the same date in UTC.
_EASTERN_ZONES = (
    *("Europe/London", "Europe/Berlin", "Europe/Athens", "Africa/Cairo", "Asia/Jerusalem", "Asia/Beirut"),
    *("Australia/Adelaide", "Australia/Sydney", "Pacific/Auckland"),
)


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


def parse_times(cells: Cells, part: YearPart | None) -> pd.Index:
    """Numbers, or a DatetimeIndex in microseconds. Without `part`, the column shows what 202703 is."""
    times = _as_written(cells, part)
    if not isinstance(times, pd.DatetimeIndex) or not len(times):
        return times
    return _local_midnights(cells, _without_drift(times))


def _without_drift(times: pd.DatetimeIndex) -> pd.DatetimeIndex:
    """A spreadsheet that adds 1/24 to the cell above is soon a millisecond out."""
    moments = micros(times)
    drift = (moments + SECOND // 2) % SECOND - SECOND // 2
    if not drift.any() or np.abs(drift).max() > _DRIFT or 0 < np.ptp(moments) < SECOND // 2:
        return times
    return times - pd.TimedeltaIndex(drift.astype("timedelta64[us]"))


def _local_midnights(cells: Cells, times: pd.DatetimeIndex) -> pd.DatetimeIndex:
    """Times in UTC that move by an hour just when a zone's clocks do, and are all midnight there."""
    moments = micros(times)
    in_utc = times.tz is None or np.array_equal(moments, micros(times.tz_localize(None)))
    if in_utc and spacing(moments) % (3600 * SECOND) == 0 and len(pd.unique(moments % DAY)) == 2:
        for zone in _EASTERN_ZONES:
            there = (times if times.tz else times.tz_localize("UTC")).tz_convert(zone)
            if not (micros(there.tz_localize(None)) % DAY).any():
                cells.notes.append(
                    f"The times in {quoted(cells.name)} were read as UTC for midnight in a zone such as "
                    f"{zone}, so the dates are those of that zone."
                )
                return there
    return times


def _as_written(cells: Cells, part: YearPart | None) -> pd.Index:
    cells.refuse(empty(cells.values), "stands where a time is needed. Fill it in, or delete the row.")
    if pa.types.is_timestamp(cells.values.type):
        return pd.DatetimeIndex(cells.values.to_pandas()).as_unit("us").rename(cells.name)
    if not cells.is_text or _holds_numbers(cells.values[:_SAMPLE_ROWS]):
        return _numbered(cells, part)
    with suppress(pa.ArrowInvalid):
        pc.cast(cells.values[:_SAMPLE_ROWS], pa.timestamp("us"))  # failing on every row is slow
        return pd.DatetimeIndex(np.asarray(pc.cast(cells.values, pa.timestamp("us"))), name=cells.name)
    return _spelt_out(cells, part)


def _holds_numbers(sample: Values) -> bool:
    months = flags(pc.match_substring_regex(sample, r"^\d\d\.(?:19|20)\d\d$"))
    return not len(sample) or bool(are_numbers(sample).mean() > 0.5 and not months.all())


def _numbered(cells: Cells, part: YearPart | None) -> pd.Index:
    """Numbers are dates if the column's name and their range say so, or all read as 20270131 or 202701."""
    numbers = parse_numbers(cells)
    if len(numbers) and _NAMES_A_DATE.search(folded(cells.name)):
        for what, (least, most, zero, seconds) in _COUNTED_DATES.items():
            if least <= numbers.min() and numbers.max() <= most:
                cells.notes.append(f"The numbers in the column {quoted(cells.name)} were read as {what}.")
                # A fraction of a day is seldom saved with enough digits to tell milliseconds.
                elapsed = ((numbers - zero) * seconds).round(0 if seconds > 1 else 3)
                moments = np.rint(elapsed * 1000).astype(np.int64) * 1000
                return pd.DatetimeIndex(moments.astype("datetime64[us]"), name=cells.name)
    if (numbers != np.rint(numbers)).any() or (np.abs(numbers) >= 2**63).any():
        return pd.Index(numbers, name=cells.name)
    whole = pd.Index(numbers.astype(np.int64), name=cells.name)
    if len(whole) and whole.min() >= 1900_01_01 and whole.max() <= 2100_12_31:
        with suppress(ValueError):
            return pd.to_datetime(whole.astype(str), format="%Y%m%d").as_unit("us")
    if part != "number" and len(whole) and whole.min() >= 1900_01 and whole.max() <= 2100_53:
        years, parts = np.divmod(whole.to_numpy(), 100)
        possible = (parts >= 1) & (parts <= 53)
        # Over several years, a few impossible ones are mistakes, and not a sign of plain numbers.
        if possible.all() or (np.ptp(years) and possible.mean() > 0.95):
            dates = months_or_weeks(cells, years, parts, part)
            return pd.DatetimeIndex(dates.astype("datetime64[us]"), name=cells.name)
    return whole


def _spelt_out(cells: Cells, part: YearPart | None) -> pd.DatetimeIndex:
    parts = pc.extract_regex(cells.values, _PARTS)
    date, time, offset = (pc.struct_field(parts, field) for field in ("date", "time", "offset"))
    wall = parse_dates(cells, date, part).astype("datetime64[us]").astype(np.int64)
    wall += _each(cells, time, _time_of_day, "has an impossible time of day. Correct it.")
    local = pd.DatetimeIndex(wall.astype("datetime64[us]"), name=cells.name)
    unzoned = empty(offset)
    if unzoned.all():
        return local
    cells.refuse(unzoned, "has no time zone, while other rows have one. Give it in every row or in none.")
    offsets = _each(cells, offset, _offset, "has an unknown time zone. Write its offset, such as +01:00.")
    instants = wall - offsets
    if spacing(wall) > spacing(instants):
        # Rounds that follow the wall clock through a daylight-saving change.
        return local
    zone = dt.timezone(dt.timedelta(microseconds=int(offsets[instants.argmax()])))
    return pd.DatetimeIndex(instants.astype("datetime64[us]"), name=cells.name, tz="UTC").tz_convert(zone)


def _each(cells: Cells, text: Values, parse: Callable[[str], int], cause: str) -> Ints:
    codes, spellings = distinct(text)
    parsed = np.empty(len(spellings), dtype=np.int64)
    for code, spelling in enumerate(spellings):
        try:
            parsed[code] = parse(spelling.lower())
        except ValueError:
            cells.refuse(codes == code, cause)
    return parsed[codes]


def _time_of_day(text: str) -> int:
    fields = re.findall(r"\d+(?:\.\d+)?", text.replace(",", "."))
    hour, minute, second = [*map(float, fields), 0.0, 0.0, 0.0][:3]
    seconds = 3600 * hour + 60 * minute + second
    if minute >= 60 or second >= 60 or seconds > 86_400 or ("m" in text and not 1 <= hour <= 12):
        raise ValueError(text)
    if "m" in text:
        seconds += 43_200 * (("p" in text) - (hour == 12))
    return round(seconds * SECOND)


def _offset(text: str) -> int:
    if text in _ZONE_HOURS:
        return 3600 * SECOND * _ZONE_HOURS[text]
    found = _OFFSET.fullmatch(text)
    if found is None or int(found[2]) > 14:
        raise ValueError(text)
    return int(f"{found[1]}1") * (3600 * int(found[2]) + 60 * int(found[3] or 0)) * SECOND
