"""A column of times: plain numbers, dates, or dates with a time of day and perhaps an offset."""

import datetime as dt
import re
from collections.abc import Callable
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from latent_bandits.base.arrays import Ints
from latent_bandits.base.formatting import quoted
from latent_bandits.tables.calendars import YearPart
from latent_bandits.tables.microseconds import DAY, SECOND, micros, spacing
from latent_bandits.tables.name_matching import folded
from latent_bandits.tables.reading.cells import Cells, Values, distinct, empty, flags
from latent_bandits.tables.reading.dates import months_or_weeks, parse_dates
from latent_bandits.tables.reading.numbers import are_numbers, parse_numbers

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
