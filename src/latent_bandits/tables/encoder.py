"""Encoding a further table as a model's log was, and joining it to that log for its history."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from latent_bandits.base.arrays import Floats, Ints
from latent_bandits.base.formatting import listed, quoted
from latent_bandits.model.log import Log
from latent_bandits.tables.controls import Control
from latent_bandits.tables.logbook import Layout
from latent_bandits.tables.logs import availability
from latent_bandits.tables.name_matching import folded, matches, places_of_ids
from latent_bandits.tables.reading import Column, Dialect, Source, Table, read_table
from latent_bandits.tables.time.calendars import WEEKDAYS
from latent_bandits.tables.time.clock import Clock
from latent_bandits.tables.time.row_order import RowOrder, in_time_order, refuse_repeats, untimed
from latent_bandits.tables.vocabulary import Vocabulary

_LOG = logging.getLogger("latent_bandits")


@dataclass(frozen=True, eq=False)
class RoundsToPredict:
    """`rows` gives each round of `log` its row in a table of `length` rows, or -1 if it is only history."""

    log: Log
    rows: Ints
    length: int

    def in_table_order(self, values: Floats) -> Floats:
        ordered = np.full(self.length, np.nan)
        ordered[self.rows[self.rows >= 0]] = values[self.rows >= 0]
        return ordered


def read_rounds(
    source: Source, layout: Layout, vocabulary: Vocabulary, clock: Clock | None, log: Log, dialect: Dialect
) -> RoundsToPredict:
    columns = layout.columns
    table = read_table(
        source, [*columns.actions, *columns.controls, *filter(None, [columns.time, columns.unit])], dialect
    )
    if not len(table):
        return RoundsToPredict(log[:1], np.array([-1]), 0)
    actions, units = vocabulary.read(table, missing=True), np.zeros(len(table), dtype=np.int64)
    if layout.available is not None:
        actions = np.where(
            availability(table.column(layout.available))[:, None], actions, log.actions.min(axis=0)
        )
    if columns.unit is not None:
        units = known_units(table, layout)
    if columns.time is None:
        times = _untimed_rounds(actions, units, log, untimed(units))
    elif clock is None:
        times = _untimed_rounds(actions, units, log, in_time_order(table.column(columns.time), units))
    else:
        cells = table.column(columns.time)
        times, order = (rounds := clock.rounds_of(cells, units)), np.lexsort((rounds, units))
        refuse_repeats(cells, order, (np.diff(units[order]) == 0) & (np.diff(times[order]) == 0))
    named = [
        control_of(table.column(name), name, labels)
        for name, labels in zip(columns.controls, layout.labels, strict=False)
    ]
    dated = layout.dated_controls(clock, times)
    if clock is not None and (new := np.isnan(dated).any(axis=1)).any():
        days = listed([WEEKDAYS[day] for day in np.unique(clock.weekdays(times[new]))])
        _LOG.warning(
            "The log never had %s in %s, so those rows are taken to be usual.", days, quoted("weekday")
        )
    controls = np.hstack([*(own.columns() for own in named), dated])
    controls = np.where(np.isnan(controls), log.controls.mean(axis=0), controls)

    played = np.flatnonzero(~np.isnan(actions).any(axis=1))
    firsts = np.full(int(log.units.max()) + len(layout.unit_names) + 1, np.inf)
    np.minimum.at(firsts, units, times)
    earlier = log[np.isfinite(firsts[log.units]) & (log.times < firsts[log.units])]
    actions, controls, times, units, rows = (
        np.concatenate([old, new[played]])
        for old, new in zip(
            (earlier.actions, earlier.controls, earlier.times, earlier.units, np.full(len(earlier), -1)),
            (actions, controls, times, units, np.arange(len(table))),
            strict=True,
        )
    )
    order = np.lexsort((times, units))
    joined = Log.unweighted(actions, np.full(len(rows), np.nan), controls, times, units)[order]
    return RoundsToPredict(joined, rows[order], len(table))


def known_units(table: Table, layout: Layout) -> Ints:
    """Each row's place among the log's units."""
    assert layout.columns.unit is not None
    codes, found = (cells := table.column(layout.columns.unit)).identifiers(layout.unit_names)
    units = np.array(places_of_ids(found, layout.unit_names), dtype=np.int64)[codes]
    if (units < 0).any():
        near = matches(found[codes[units.argmin()]], layout.unit_names)
        examples = listed([layout.unit_names[place] for place in near] or layout.unit_names, 5)
        raise cells.error(
            int(units.argmin()), f"is none of the log's units, such as {examples}. Correct it, or fit again."
        )
    return units


def control_of(cells: Column, name: str, labels: Sequence[str] | None) -> Control:
    """Read as the log's was, which had `labels` if it was a category."""
    return Control.numeric(cells) if labels is None else _category(name, *cells.categories(labels), labels)


def _places(codes: Ints, found: Sequence[str], known: Sequence[str]) -> Ints:
    """Each cell's place among the `known` words, or -1."""
    places = {folded(word): place for place, word in enumerate(known)}
    return np.array([*(places.get(folded(word), -1) for word in found), -1])[codes]


def _category(name: str, codes: Ints, found: Sequence[str], known: Sequence[str]) -> Control:
    """The future may bring a new event, which is more like any of the words than like the commonest."""
    places = _places(codes, found, known)
    if new := [found[code] for code in np.unique(codes[(places < 0) & (codes >= 0)])]:
        _LOG.warning(
            "The log never had %s in %s, so it counts as the mean of the words there.",
            listed(new),
            quoted(name),
        )
    return Control.category(name, np.where((places < 0) & (codes >= 0), len(known), places), known)


def _untimed_rounds(actions: Floats, units: Ints, log: Log, row_order: RowOrder) -> Ints:
    """A unit's rows follow its log, unless they are as many as it has, or repeat its first actions."""
    times = np.empty(len(units), dtype=np.int64)
    times[row_order.order] = row_order.rounds
    for rows in np.split(row_order.order, np.flatnonzero(row_order.rounds == 0)[1:]):
        own = log.of_unit(int(units[rows[0]]))
        shared = own.between(stop=len(rows))
        repeats = len(rows) >= len(own) or (
            len(shared) >= 8 and np.array_equal(actions[rows[shared.times]], shared.actions)
        )
        times[rows] += 0 if repeats else own.times[-1] + 1
    return times
