"""Putting a log's rows in order, on the clock that fits their times."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd

from latent_bandits.base.arrays import Bools, Floats, Ints
from latent_bandits.base.formatting import listed, quoted
from latent_bandits.tables.reading import Column
from latent_bandits.tables.time.calendars import (
    BUSINESS_MONTHS,
    DAY,
    FISCAL_QUARTERS,
    LAST_DAY,
    SECOND,
    WEEKDAYS,
    WORKING_WEEK,
    Calendar,
    micros,
    spacing,
)
from latent_bandits.tables.time.clock import Clock

# A distance or a weekday that is rarer than this is more likely a mistake than a part of the calendar.
RARE = 0.2
# The share of a log that must follow a pattern. Holidays take the rest.
_MOST = 0.7
# Weekends move two dates in seven, and holidays some more.
_MOST_UNMOVED = 0.6
# A weekday may be missing twice by chance, as Christmas and New Year are a week apart.
_LEAST_WEEKS = 3
_LEAST_DATES = 6
_MOST_ROUNDS_A_DAY = 288
# Fewer rows, or a shorter gap, do not show what is usual.
_MANY = 10
_MOST_STRAYS = 3


def likely_clocks(name: str, times: pd.Index, follows: Bools) -> Iterator[Clock]:
    """`times` are sorted by unit and time, and `follows` says which share a unit with the one before."""
    if not isinstance(times, pd.DatetimeIndex):
        yield from _number_clocks(name, times.to_numpy(np.float64), follows)
        return
    local = times.tz_localize(None)
    wall, instants = micros(local), micros(times)
    start = times.min()
    if spacing(wall) % DAY:
        # Rounds may follow the wall clock through a daylight-saving change.
        own, moments = (local, wall) if spacing(wall) > spacing(instants) else (times, instants)
        for step in _steps(moments, follows):
            yield Clock.at(name, own.min(), Calendar("second"), step / SECOND)
        start = local.min().normalize()
    if not np.diff(wall // DAY)[follows].all():
        yield from _clocks_within_days(name, local, follows)
        return
    for calendar in _calendars(local, follows):
        in_steps = calendar.unit in ("day", "month")
        for step in _steps(calendar.numbers(wall // DAY), follows) if in_steps else [1]:
            yield Clock.at(name, start, calendar, step)


def _number_clocks(name: str, numbers: Floats, follows: Bools) -> Iterator[Clock]:
    span = float(np.ptp(numbers))
    for step in _steps(numbers, follows):
        yield Clock(name=name, start=numbers.min(), unit="number", step=step)
        if not step.is_integer() and span >= step:
            # A step such as 1/24 has no short spelling, and its rounding adds up.
            yield Clock(name=name, start=numbers.min(), unit="number", step=span / round(span / step))


def _clocks_within_days(name: str, times: pd.DatetimeIndex, follows: Bools) -> Iterator[Clock]:
    """With the same number of rounds on most dates, such as two decisions or the opening hours."""
    moments = micros(times)
    firsts = np.flatnonzero(np.append(True, (np.diff(moments // DAY) != 0) | ~follows))
    sizes = np.diff(firsts, append=len(times))
    size = int(np.bincount(sizes).argmax())
    full = firsts[sizes == size]
    if not 1 < size <= _MOST_ROUNDS_A_DAY or len(full) < max(_LEAST_DATES, _MOST * len(firsts)):
        return
    minutes = np.rint(np.median(moments[full[:, None] + np.arange(size)] % DAY, axis=0) / (60 * SECOND))
    usual = tuple(60 * int(minute) for minute in np.minimum(minutes, 24 * 60 - 1))
    if len(set(usual)) == size:
        # Even steps round the clock are already a clock of seconds.
        daily = [] if spacing(moments) * size == DAY else [Calendar("day")]
        for calendar in [*daily, *_open_weeks(times[firsts], follows[firsts[1:] - 1])]:
            yield Clock.at(name, times.min(), calendar, 1, usual)


def _calendars(times: pd.DatetimeIndex, follows: Bools) -> Iterator[Calendar]:
    dates = micros(times) // DAY
    distances = np.diff(dates)[follows]
    month_days = np.bincount(times.day, minlength=LAST_DAY + 1)
    month_days[LAST_DAY] = times.is_month_end.sum()
    commonest = np.argsort(-month_days, kind="stable").tolist()
    usual = np.median(distances) if len(distances) else 0
    if usual >= 28:
        yield Calendar.monthly((LAST_DAY if times.is_month_end.mean() > 0.9 else commonest[0],))
    yield Calendar("day")
    if usual < 7:
        yield from _open_weeks(times, follows)
    elif len(times) >= _LEAST_DATES:
        patterns = _months(times) if usual >= 28 else [Calendar.monthly(tuple(sorted(commonest[:2])))]
        yield from (calendar for calendar in patterns if _is_followed(calendar, dates, follows))


def _open_weeks(times: pd.DatetimeIndex, follows: Bools) -> Iterator[Calendar]:
    dates, counts = micros(times) // DAY, np.bincount(times.day_of_week, minlength=7)
    if np.ptp(dates) >= 7 * _LEAST_WEEKS:
        for least in (1, RARE * counts.max()):
            calendar = Calendar("business-day", tuple(np.flatnonzero(counts >= least).tolist()))
            if 1 < len(calendar.days) < 7 and _is_followed(calendar, dates, follows):
                yield calendar
    # Monday to Friday is so common that one weekend shows it.
    distances, after_friday = np.diff(dates)[follows], (times.day_of_week[:-1] == 4)[follows]
    if not counts[5:].any() and (distances[after_friday] == 3).any() and (distances == 1).any():
        yield Calendar("business-day", WORKING_WEEK)


def _months(times: pd.DatetimeIndex) -> Iterator[Calendar]:
    """Months whose dates go by the day of the week."""
    weekday = int(np.bincount(times.day_of_week).argmax())
    if (times.day_of_week == weekday).mean() < _MOST:
        yield from (Calendar("month", (1,), offset) for offset in BUSINESS_MONTHS)
        return
    first = int(np.argmax(times.day_of_week == weekday))
    date = int(micros(times)[first] // DAY)
    yield from (Calendar.fiscal(date, weeks) for weeks in FISCAL_QUARTERS)
    week, day = min((times[first].day + 6) // 7, 4), WEEKDAYS[weekday][:3].upper()
    yield from (Calendar("month", (1,), offset) for offset in (f"WOM-{week}{day}", f"LWOM-{day}"))
    # Years with a 53rd week now and then. A row has its month's last day, or else its first.
    for month, nearest, later in product(range(1, 13), (True, False), (0, 1)):
        end = pd.offsets.FY5253(
            weekday=(weekday - later) % 7, startingMonth=month, variation="nearest" if nearest else "last"
        )
        yield from (Calendar.fiscal(later, weeks, end.freqstr) for weeks in FISCAL_QUARTERS)


def _is_followed(calendar: Calendar, dates: Ints, follows: Bools) -> bool:
    """Whether most dates are on the calendar, and most come straight after the one before."""
    numbers = calendar.numbers(dates)
    steps = np.diff(numbers)[follows]
    # Business month ends may also be a quarter or a year apart.
    usual = max(np.median(steps), 1) if calendar.offset in BUSINESS_MONTHS else 1
    return bool(
        (calendar.dates(numbers) == dates).mean() >= _MOST_UNMOVED
        and np.sum(steps == usual) > _MOST * len(steps)
    )


def _steps(positions: Ints | Floats, follows: Bools) -> list[float]:
    """The commonest distance between a unit's rows, and then the shortest if that is common too."""
    distances = np.diff(positions)[follows] if follows.any() else np.diff(np.unique(positions))
    if not distances.any():
        return [1.0]
    if (distances != np.rint(distances)).any():
        # Differences of fractions carry rounding errors.
        distances = distances.round(5 - int(np.floor(np.log10(np.median(distances)))))
    lengths, counts = np.unique(distances[distances > 0], return_counts=True)
    steps = [float(lengths[counts.argmax()])]
    if counts.argmax() and counts[0] >= RARE * len(distances):
        steps.append(float(lengths[0]))
    return steps


@dataclass(frozen=True, eq=False)
class RowOrder:
    """`order` sorts the rows by unit and then time; `rounds` is in that order."""

    order: Ints
    rounds: Ints
    clock: Clock | None


def untimed(units: Ints) -> RowOrder:
    """Each unit's rows are consecutive rounds, in the order of the table."""
    order = np.argsort(units, kind="stable")
    ordered = units[order]
    return RowOrder(order, np.arange(len(units)) - np.searchsorted(ordered, ordered), None)


def in_time_order(cells: Column, units: Ints) -> RowOrder:
    """Each unit's rows are consecutive rounds, in the order of their times."""
    order, _ = _sorted(cells, cells.times(), units)
    return RowOrder(order, untimed(units[order]).rounds, None)


def timed(cells: Column, units: Ints) -> RowOrder:
    """On the clock that fits every time with the fewest gaps, or on none if the times only give an order."""
    times = cells.times()
    order, follows = _sorted(cells, times, units)
    times, units = times[order], units[order]
    dated = isinstance(times, pd.DatetimeIndex)
    fits, misfits = [], []
    for clock in likely_clocks(cells.name, times, follows):
        rounds, off = clock.nearest(times, units)
        off[1:] |= follows & (np.diff(rounds) == 0)
        if off.any():
            # If most rows are off the grid, it is the earliest that is out of step.
            stray = off.argmax() if off.mean() <= 0.5 else rounds.argmin()
            misfits.append((int(off.sum()), int(stray), clock.period))
            continue
        fits.append((np.count_nonzero(follows & (np.diff(rounds) != 1)), rounds, clock))
        if not fits[-1][0]:
            break
    if fits:
        _, rounds, clock = min(fits, key=lambda fit: fit[0])
        _refuse_strays(cells, order, rounds)
        cells.notes.extend(_assumptions(clock, times, rounds))
        packed = dated and re.fullmatch(r"\d{6}(\.0+)?", str(cells.values[0].as_py())) is not None
        clock = clock.shifted(int(rounds.min())) if rounds.min() else clock
        return RowOrder(order, rounds - rounds.min(), clock.model_copy(update={"packed": packed}))
    strays, place, period = min(misfits)
    distances = pd.Series(times).diff()[1:][follows]
    if len(distances) >= _MANY and strays > len(times) / 2 > distances.value_counts().max():
        cells.notes.append(
            f"The times in {quoted(cells.name)} have no regular step, so they only give the order: each row "
            "is taken to be the round after the one before, however long the pause, and a plan has round "
            "numbers."
        )
        return RowOrder(order, untimed(units).rounds, None)
    raise cells.error(
        order[place],
        f"is out of step with the other times, which are mostly {period} apart. Rounds must be evenly "
        "spaced, apart from gaps: correct it, or leave out --time to take the rows as they stand.",
    )


_MERGE_OR_NAME_UNITS = (
    "Merge the two or delete one; if they belong to different stores or users, name that column with --unit."
)


def refuse_repeats(cells: Column, order: Ints, repeats: Bools, remedy: str = _MERGE_OR_NAME_UNITS) -> None:
    if repeats.any():
        earlier, later = order[repeats.argmax() :][:2]
        hourly = ":" in cells.shown(later)
        hint = " If clocks went back then, write offsets, such as +01:00." if hourly else ""
        raise cells.error(
            later,
            f"is also the time of row {cells.rows[earlier]}, but a round has one row. {remedy}{hint}",
        )


def _sorted(cells: Column, times: pd.Index, units: Ints) -> tuple[Ints, Bools]:
    """The order by unit and time, and which rows in it share their unit with the one before."""
    keys = micros(times) if isinstance(times, pd.DatetimeIndex) else times.to_numpy(np.float64)
    order = np.lexsort((keys, units))
    follows = np.diff(units[order]) == 0
    refuse_repeats(cells, order, follows & (np.diff(keys[order]) == 0))
    return order, follows


def _refuse_strays(cells: Column, order: Ints, rounds: Ints) -> None:
    """A mistyped year would move the end of the log, and with it the plan."""
    distinct = np.sort(pd.unique(rounds))
    if len(distinct) <= _MANY + _MOST_STRAYS:
        return
    in_table = np.empty_like(rounds)
    in_table[order] = rounds
    # A row between two that are two rounds apart was most likely meant for the round between.
    in_a_hole = np.pad(np.abs(in_table[2:] - in_table[:-2]) == 2, 1)
    for sign, count in product((1, -1), range(1, _MOST_STRAYS + 1)):
        outward = sign * distinct[::sign]
        edge = outward[-count - 1]
        if (gap := outward[-count] - edge) > _MANY:
            cells.refuse(
                (sign * in_table > edge) & (in_a_hole | (gap > edge - outward[0])),
                f"lies {gap:,} rounds {'after' if sign > 0 else 'before'} the rest of the log. "
                "Correct it if it is mistyped, or delete the row.",
            )


def _assumptions(clock: Clock, times: pd.Index, rounds: Ints) -> Iterator[str]:
    if not isinstance(times, pd.DatetimeIndex) or clock.unit == "second":
        return
    days = clock.calendar.days
    if clock.unit == "business-day" and days == WORKING_WEEK:
        yield "No row falls on a weekend, so Monday is taken to follow Friday."
    elif clock.unit == "business-day":
        closed = " or ".join(name for day, name in enumerate(WEEKDAYS) if day not in days)
        yield f"No row falls on a {closed}, so each open day is taken to follow the one before."
    elif clock.unit == "fiscal-month":
        years = (
            "as the log's years suggest" if clock.offset else "with no 53rd week, since the log shows none"
        )
        yield f"The dates are taken for fiscal months of four or five weeks, and go on {years}."
    if clock.unit in ("month", "half-month") and (clock.moments(rounds).day != times.day).any():
        yield f"Some dates are up to three days out of step ({clock.period}). A plan has the usual dates."
    if clock.unit in ("day", "business-day") and clock.step == 1:
        counts = np.bincount(times.day_of_week, minlength=7)
        rare = np.flatnonzero((counts > 0) & (counts < RARE * counts.max()))
        if len(rare) and counts.max() >= _MANY * max(len(clock.day_times), 1):
            yield (
                f"Few rows fall on {listed([WEEKDAYS[day] for day in rare])}, so the other such days are "
                "gaps, and a plan includes them. If those days are usually closed, delete their rows."
            )
    if clock.day_times:
        first, last = (
            f"{time // 3600:02}:{time // 60 % 60:02}" for time in (clock.day_times[0], clock.day_times[-1])
        )
        yield (
            f"Most dates have {len(clock.day_times)} rows, so each is taken to be the round after the one "
            f"before, also overnight. A plan has their usual times, from {first} to {last}."
        )
    elif spacing(micros(times.tz_localize(None))) % DAY:
        yield "The time of day varies from row to row, so only the dates are used."
