"""Putting a log's rows in order, and finding the step between them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from latent_bandits.base.arrays import Bools, Floats, Ints
from latent_bandits.tables.clock import Clock, Unit, day_counts
from latent_bandits.tables.microseconds import DAY, SECOND, micros, spacing
from latent_bandits.tables.reading import Column

# A shorter distance that is rarer than this is more likely a mistyped time than the step.
_LEAST_SHARE = 0.2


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


def timed(cells: Column, units: Ints) -> RowOrder:
    """On the first clock that fits every time."""
    times = cells.times()
    keys = micros(times) if isinstance(times, pd.DatetimeIndex) else times.to_numpy(np.float64)
    order = np.lexsort((keys, units))
    follows = np.diff(units[order]) == 0
    refuse_repeats(cells, order, follows & (np.diff(keys[order]) == 0))
    times = times[order]
    misfits = []
    for clock in _clocks(cells.name, times, follows):
        rounds, off = clock.nearest(times)
        if not off.any():
            cells.notes.extend(_assumptions(clock, times))
            return RowOrder(order, rounds, clock)
        # If most rows are off the grid, it is the earliest that is out of step.
        stray = off.argmax() if off.mean() <= 0.5 else rounds.argmin()
        misfits.append((int(off.sum()), int(stray), clock.period))
    _, place, period = min(misfits)
    raise cells.error(
        order[place],
        f"is out of step with the other times, which are mostly {period} apart. Rounds must be evenly "
        "spaced, apart from gaps: correct it, or leave out --time to take the rows as they stand.",
    )


def _assumptions(clock: Clock, times: pd.Index) -> Iterator[str]:
    if clock.unit == "business-day":
        yield "No row falls on a weekend, so Monday is taken to follow Friday."
    by_date = clock.unit != "second" and isinstance(times, pd.DatetimeIndex)
    if by_date and spacing(micros(pd.DatetimeIndex(times).tz_localize(None))) % DAY:
        yield "The time of day varies from row to row, so only the dates are used."


def refuse_repeats(cells: Column, order: Ints, repeats: Bools) -> None:
    if repeats.any():
        earlier, later = order[repeats.argmax() :][:2]
        hourly = ":" in cells.shown(later)
        hint = " If clocks went back then, write offsets, such as +01:00." if hourly else ""
        raise cells.error(
            later,
            f"is also the time of row {cells.rows[earlier]}, but a round has one row. Merge the two or "
            f"delete one; if they belong to different stores or users, name that column with --unit.{hint}",
        )


def _clocks(name: str, times: pd.Index, follows: Bools) -> Iterator[Clock]:
    if not isinstance(times, pd.DatetimeIndex):
        numbers = times.to_numpy(np.float64)
        for step in _steps(numbers, follows):
            yield Clock(name=name, start=numbers.min(), unit="number", step=step)
        return
    local = times.tz_localize(None)
    wall, instants = micros(local), micros(times)
    if spacing(wall) % DAY:
        # Rounds may follow the wall clock through a daylight-saving change.
        own, moments = (local, wall) if spacing(wall) > spacing(instants) else (times, instants)
        for step in _steps(moments, follows):
            yield Clock.at(name, own.min(), "second", step / SECOND)
        local = local.normalize()
    if np.diff(wall // DAY)[follows].all():
        yield from _calendar_clocks(name, local, follows)


def _calendar_clocks(name: str, times: pd.DatetimeIndex, follows: Bools) -> Iterator[Clock]:
    days = micros(times) // DAY
    distances = np.diff(days)[follows]
    units: list[Unit] = ["day"]
    if len(distances) and distances.min() >= 28 and np.diff(day_counts(days, "month"))[follows].all():
        units.insert(0, "month")
    elif times.day_of_week.max() <= 4:
        working = np.diff(day_counts(days, "business-day"))[follows] == 1
        if (working & (distances == 3)).any() and (distances == 1).any():
            units.insert(0, "business-day")
    month_day = 31 if times.is_month_end.mean() > 0.9 else int(np.bincount(times.day).argmax())
    for unit in units:
        for step in _steps(day_counts(days, unit), follows):
            yield Clock.at(name, times.min(), unit, step, month_day)


def _steps(positions: Ints | Floats, follows: Bools) -> list[float]:
    """The commonest distance between a unit's rows, and then the shortest if that is common too."""
    distances = np.diff(positions)[follows] if follows.any() else np.diff(np.unique(positions))
    if not len(distances):
        return [1.0]
    if (distances != np.rint(distances)).any():
        # Differences of fractions carry rounding errors.
        distances = distances.round(5 - int(np.floor(np.log10(np.median(distances)))))
    lengths, counts = np.unique(distances[distances > 0], return_counts=True)
    steps = [float(lengths[counts.argmax()])]
    if counts.argmax() and counts[0] >= _LEAST_SHARE * len(distances):
        steps.append(float(lengths[0]))
    return steps
