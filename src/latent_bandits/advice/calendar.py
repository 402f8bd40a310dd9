"""What is known of the rounds to come: their controls and costs, and the levers already decided."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from latent_bandits.base.arrays import Floats, Ints
from latent_bandits.base.errors import InputError
from latent_bandits.base.formatting import listed, quoted
from latent_bandits.fitting.model import Model
from latent_bandits.tables.encoder import control_of, known_units
from latent_bandits.tables.logbook import Layout
from latent_bandits.tables.logs import refuse_unread_times
from latent_bandits.tables.name_matching import matches, places_of_ids
from latent_bandits.tables.reading import Column, Dialect, Source, Table, read_table
from latent_bandits.tables.time.clock import Clock
from latent_bandits.tables.time.row_order import refuse_repeats, untimed
from latent_bandits.tables.vocabulary import ActionColumn

_ROUND = "round"


@dataclass(frozen=True, eq=False)
class KnownRounds:
    """Rows in order of unit and time, with NaN for an empty cell.

    Attributes:
        units: None if the rows hold for every unit.
        times: Rounds on the log's clock. If not `dated`, they count from the round after a unit's last.
        columns: The controls and levers that it gives.
        rows: Each one's number in the user's editor.
    """

    units: Ints | None
    times: Ints
    dated: bool
    controls: Floats
    decided: Floats
    costs: Floats
    columns: tuple[str, ...]
    rows: Ints

    @classmethod
    def read(cls, source: Source, model: Model, dialect: Dialect, *, complete: bool = False) -> Self:
        """A `complete` one is a schedule: it has every lever in every row, and needs no times."""
        layout, clock, vocabulary = model.context.layout, model.context.clock, model.vocabulary
        roles = layout.columns
        usable = [*roles.controls, *(column.name for column in vocabulary.columns)]
        priced = {
            f"cost_{name}": lever
            for lever, name in enumerate(vocabulary.names)
            if f"cost_{name}" not in usable
        }
        usable += priced
        optional = [*usable, _ROUND, *filter(None, [roles.unit])]
        time = [] if clock is None else [clock.name]
        wanted = [column.name for column in vocabulary.columns] if complete else time
        # Where only its place says which round a row is for, an empty row is a free round.
        table = read_table(source, wanted, dialect, [*optional, *time, "*"], keep_empty_rows=not complete)
        if any(map(table.has, filter(None, [*time, _ROUND, roles.unit]))):
            table.drop_missing_rows()
        if not len(table):
            raise InputError(f"{table.origin} has no rows. Add some.")
        given = tuple(filter(table.has, usable))
        by_unit = roles.unit is not None and table.has(roles.unit)
        units = known_units(table, layout) if by_unit else np.zeros(len(table), dtype=np.int64)
        times, dated = _times(table, model, units)
        used = [*optional, *time, roles.reward, f"expected_{roles.reward}"]
        for name in vocabulary.names:
            if matches(f"{name}_cost", table.unused(used)) and not complete:
                raise InputError(
                    f"{table.origin} has {name}_cost. If that is the lever's cost, call it cost_{name}, and "
                    "if not, leave it out."
                )
        table.refuse_near_misses([*usable, *filter(None, [roles.unit])], used)
        if not dated:
            refuse_unread_times(table, used, clock, units)
        if not by_unit:
            _refuse_unread_units(table, used, layout)
        if not given and (others := table.unused(used)):
            raise InputError(
                f"{table.origin} gives no lever or control, since {listed(others)} is none of "
                f"{listed(usable)}. Rename it, or leave it out."
            )
        controls = np.full((len(table), len(model.fit.control_means)), np.nan)
        for name, labels, span in zip(roles.controls, layout.labels, layout.spans, strict=False):
            if name in given:
                controls[:, span] = control_of(table.column(name), name, labels).columns()
        decided = [
            _as_typed(column, model, cells := table.column(column.name)).levers(cells, missing=not complete)
            if column.name in given
            else np.full((len(table), len(column.names)), np.nan)
            for column in vocabulary.columns
        ]
        costs = np.full((len(table), len(vocabulary.names)), np.nan)
        for name in filter(table.has, priced):
            costs[:, priced[name]] = table.column(name).numbers(missing=True)
        order = np.lexsort((times, units))
        return cls(
            units[order] if by_unit else None,
            times[order],
            dated,
            controls[order],
            np.hstack(decided)[order],
            costs[order],
            given,
            table.rows[order],
        )

    def of_unit(self, unit: int, following: int) -> Self:
        """The rows from round `following` on, which comes after the unit's log."""
        own = slice(None) if self.units is None else slice(*self.units.searchsorted([unit, unit + 1]))
        times = self.times[own] + (0 if self.dated else following)
        rows = np.arange(len(self.times))[own][times >= following]
        return replace(
            self,
            units=None,
            times=times[times >= following],
            dated=True,
            controls=self.controls[rows],
            decided=self.decided[rows],
            costs=self.costs[rows],
            rows=self.rows[rows],
        )

    def start(self, following: int, horizon: int) -> int:
        """A plan follows the log, unless the calendar lists every one of its rounds from a later one."""
        whole = 1 < horizon <= len(self.times) and self.times[horizon - 1] - self.times[0] == horizon - 1
        return int(self.times[0]) if whole or (horizon == 1 == len(self.times)) else following

    def check_years(self, unit: int, planned: Ints, clock: Clock | None) -> None:
        """Refuse a row that misses the `planned` rounds by its year alone, and is alone or out of order.

        Other rows outside a plan are ordinary, as in a calendar of several years.
        """
        if clock is None or clock.unit == "number" or not self.dated or not len(planned):
            return
        own = self.of_unit(unit, -(2**62))
        dates, meant = clock.moments(own.times), own.times.copy()
        for year in np.unique(clock.moments(planned).year):
            for written in np.unique(dates.year):
                rounds = clock.nearest(dates + pd.DateOffset(years=int(year - written)))[0]
                missed = np.isin(rounds, np.setdiff1d(planned, own.times)) & ~np.isin(own.times, planned)
                meant = np.where(missed & (dates.year == written), rounds, meant)
        apart = np.diff(own.times) > (clock.rounds_a_year or 0) / 2
        alone = np.append(True, apart) & np.append(apart, True) & ~np.isin(own.times, planned)
        steps = [set(np.sign(np.diff(times[np.argsort(own.rows)]))) for times in (own.times, meant)]
        suspects = (meant != own.times) & (len(steps[0]) > len(steps[1]) or alone * (alone.sum() == 1))
        for place in np.flatnonzero(suspects).tolist():
            raise InputError(
                f"Row {own.rows[place]} of the calendar is for {dates.astype(str)[place]}, outside the plan, "
                f"which has {clock.moments(meant[[place]]).astype(str)[0]}. Correct its year, or delete it."
            )

    def at(self, times: Ints, values: Floats) -> Floats:
        """`controls`, `decided` or `costs`, with a row for each of `times`."""
        found = np.full((len(times), values.shape[1]), np.nan)
        listed_here = np.isin(times, self.times)
        found[listed_here] = values[self.times.searchsorted(times[listed_here])]
        return found

    def over(self, other: Self) -> Self:
        """With the controls and the costs of `other` in its empty cells. Both are of one unit."""
        controls, costs = (
            np.where(np.isnan(mine), other.at(self.times, theirs), mine)
            for mine, theirs in ((self.controls, other.controls), (self.costs, other.costs))
        )
        return replace(self, controls=controls, costs=costs)

    def describe(self) -> str:
        return f"the calendar gives {listed(self.columns) or 'only times: no column is a control or a lever'}"


def _refuse_unread_units(table: Table, used: Sequence[str], layout: Layout) -> None:
    """Without their column, one unit's rows would hold for all. A column of 0 and 1 is rather a switch."""
    for name in table.unused(used) if layout.columns.unit else ():
        labels = table.column(name).categories()[1]
        if labels and set(labels) != {"0", "1"} and min(places_of_ids(labels, layout.unit_names)) >= 0:
            raise InputError(
                f"{table.origin} names units in the column {quoted(name)}, but the log has them in "
                f"{quoted(layout.columns.unit)}. Rename it, or leave it out if the rows are for every unit."
            )


def _as_typed(column: ActionColumn, model: Model, cells: Column) -> ActionColumn:
    """A lever that the log has as 0 and 1 may be written as off and on."""
    switches = [lever.name for lever in model.fit.levers if lever.levels == (0, 1)]
    if column.kind == "number" and column.name in switches and cells.holds_switch_words():
        return ActionColumn(name=column.name, kind="switch", labels=("0", "1"))
    return column


def _times(table: Table, model: Model, units: Ints) -> tuple[Ints, bool]:
    """Each row's round, and whether that is on the log's clock."""
    clock = model.context.clock
    if not table.has(_ROUND if clock is None else clock.name):
        times, rows = np.empty(len(table), dtype=np.int64), untimed(units)
        times[rows.order] = rows.rounds
        return times, False
    cells = table.column(_ROUND if clock is None else clock.name)
    if clock is None:
        numbers = cells.numbers()
        cells.refuse(numbers % 1 != 0, f"must be a whole number, as in a schedule's column {quoted(_ROUND)}.")
    times = numbers.astype(np.int64) if clock is None else clock.rounds_of(cells, units)
    order = np.lexsort((times, units))
    refuse_repeats(
        cells,
        order,
        (np.diff(units[order]) == 0) & (np.diff(times[order]) == 0),
        "Merge the two or delete one.",
    )
    return times, True
