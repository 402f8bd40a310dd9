"""Whether a table that is taken as it stands has times after all, and its newest row first."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from latent_bandits.base.arrays import Ints
from latent_bandits.base.errors import InputError
from latent_bandits.tables.name_matching import folded
from latent_bandits.tables.reading.cells import empty
from latent_bandits.tables.reading.column import Column
from latent_bandits.tables.reading.grid import TIME_NAMES

_SAMPLE_ROWS = 1000
# Of the steps between a unit's rows. It is less than all, since a date may be mistyped.
_LEAST_SHARE = 0.9


def holds_dates(cells: Column) -> bool:
    return any(isinstance(times, pd.DatetimeIndex) for times in _as_times(cells, np.arange(len(cells)))[1])


def runs_backwards(cells: Column, units: Ints) -> bool:
    """Whether the column holds times, and they fall from each of a unit's rows to the next."""
    order, readings = _as_times(cells, np.argsort(units, kind="stable"))
    same_unit = np.diff(units[order]) == 0
    for times in readings:
        falls, rises = (times[1:] < times[:-1])[same_unit], (times[1:] > times[:-1])[same_unit]
        if falls.sum() > max(1, _LEAST_SHARE * (falls | rises).sum()):
            return True
    return False


def _as_times(cells: Column, order: Ints) -> tuple[Ints, list[pd.Index]]:
    """The first rows of `order` that have a value, and each way to read them as times."""
    order, readings = order[~empty(cells.values)[order]][:_SAMPLE_ROWS], []
    sample = replace(cells, values=cells.values.take(order), rows=cells.rows[order], notes=[])
    for dayfirst in (True, False) if len(order) else ():
        with suppress(InputError):
            times = replace(sample, dialect=cells.dialect.model_copy(update={"dayfirst": dayfirst})).times()
            if isinstance(times, pd.DatetimeIndex) or folded(cells.name) in TIME_NAMES:
                readings.append(times)
    return order, readings
