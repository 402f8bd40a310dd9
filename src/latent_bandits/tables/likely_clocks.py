"""The clocks that a log's times suggest, the plainest first."""

from collections.abc import Iterator
from itertools import product

import numpy as np
import pandas as pd

from latent_bandits.base.arrays import Bools, Floats, Ints
from latent_bandits.tables.calendars import (
    BUSINESS_MONTHS,
    FISCAL_QUARTERS,
    LAST_DAY,
    WEEKDAYS,
    WORKING_WEEK,
    Calendar,
)
from latent_bandits.tables.clock import Clock
from latent_bandits.tables.microseconds import DAY, SECOND, micros, spacing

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
