"""Finding the row of column names, and the cells under it without the rows that are no data."""

import difflib
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import zip_longest

import numpy as np
import pyarrow.compute as pc

from latent_bandits.base.arrays import Bools, Ints
from latent_bandits.base.errors import InputError
from latent_bandits.base.formatting import listed, quoted, rows_named
from latent_bandits.tables.name_matching import folded, is_pattern, matches, selected
from latent_bandits.tables.reading.cells import (
    DATE,
    MISSING_WORDS,
    Values,
    among,
    empty,
    flags,
    is_text,
    matching,
)

HEADER_ROWS = 200
TIME_NAMES = frozenset({"date", "datum", "fecha", "time", "timestamp", "day", "week", "month", "round"})
_NUMBER_OR_TIME = re.compile(r"[-+$€£]?\.?\d[-+\d.,:/ eETZ%]*")

Rows = Sequence[Sequence[str]]
_SUMMARY = (
    r"(?is:(?:grand |sub-?)?totals?|totale|sum|summe|gesamt\w*|totaal|average|avg|mean|median|count|min|max"
    r"|source|notes?|generated|exported)(?:[^\pL\d_](?s:.*))?|#(?s:.*)"
)
# A spreadsheet's subtotal, such as "2023 Total", with the name of its group.
_SUBTOTAL = r"(?is)^(.*\S)[ :-]+(?:(?:sub-?)?totals?|totale|totaal|sum|summe|gesamt|ergebnis|average)\W*$"
_REMARK = r"(?s:.*\pL.*[ :].*|.*[ :].*\pL.*|[-=_*`]{3,}.*)"
_FOOTER_ROWS = 20


@dataclass(frozen=True)
class Header:
    """The names of the columns, which are their positions if the table is `unnamed`.

    Attributes:
        height: The number of rows above the data.
    """

    names: list[str]
    height: int
    unnamed: bool = False

    @property
    def notes(self) -> list[str]:
        return ["The table has no header, so its columns are named by their position, from 1."] * self.unnamed


@dataclass(frozen=True)
class Request:
    """The names of the columns to read. A wanted one may be a pattern."""

    wanted: Sequence[str]
    optional: Sequence[str]

    def hits(self, row: Sequence[str]) -> int:
        asked = {folded(name): name for name in (*self.wanted, *self.optional)}
        cells = set(map(folded, row))
        return sum(key in cells or ("*" in name and bool(selected(name, row))) for key, name in asked.items())

    def header(self, rows: Rows) -> Header:
        widths = [sum(map(bool, row)) for row in rows]
        widest = max(widths)
        first = next((place for place, width in enumerate(widths) if 2 * width > widest), 0)
        by_position = bool(self.wanted) and all(map(str.isdecimal, self.wanted))
        # Further down, a value could pass for a name such as 2.
        named = self._named(rows[: first + 1] if by_position else rows)
        unnamed = Header([str(place + 1) for place in range(len(rows[first]))], first, unnamed=True)
        if by_position and self.hits(named.names) >= len(self.wanted):
            is_header = _counts_up(named.names) or self.hits(unnamed.names) < len(self.wanted)
        else:
            is_header = not by_position and self.hits(named.names) > 0
        return named if is_header or not _is_data(rows[first], rows[first + 1 :]) else unnamed

    def _named(self, rows: Rows) -> Header:
        """The first row with most of the names. Of two such rows the wider wins, as a title is narrow."""
        scored: list[tuple[tuple[int, int, int], Header]] = []
        above: Sequence[str] = []
        for height, row in enumerate(rows, 1):
            # A cell that is merged over several rows has its name in the top one.
            merged = [own or upper for own, upper in zip_longest(row, above, fillvalue="")]
            hits, with_above = self.hits(row), self.hits(merged)
            names = merged if with_above > hits else list(row)
            scored.append(((max(hits, with_above), hits, sum(map(bool, row))), Header(names, height)))
            above = merged if sum(map(bool, row)) > 1 else []
        return max(scored, key=lambda own: own[0])[1]

    def count(self, names: Sequence[str]) -> int:
        """How many columns are wanted."""
        return sum(len(selected(name, names)) or 1 for name in self.wanted)

    def places(self, header: Header, origin: str, first_row: Sequence[str] = ()) -> list[int]:
        """The columns to read. The first and the dates come too, as they show totals and the rows' order."""
        names = header.names
        dated = [place for place, cell in enumerate(first_row[: len(names)]) if re.fullmatch(DATE, cell)]
        dated += [place for place, name in enumerate(names) if folded(name) in TIME_NAMES]
        places = {next((place for place, name in enumerate(names) if name), 0), 0, *dated[:1]}
        for name in (*self.wanted, *self.optional):
            found = selected(name, names)
            if not found and name in self.wanted:
                raise _no_header(name, origin) if header.unnamed else no_column(name, names, origin)
            for own in [names[place] for place in found] if is_pattern(name, names) else [name]:
                if len(same := matches(own, names)) > 1 and (name in self.wanted or name == own):
                    raise InputError(
                        f"{origin} has {len(same)} columns named {quoted(own)}: columns {same[0] + 1} and "
                        f"{same[1] + 1}. Rename or delete one."
                    )
            places.update(found)
        return sorted(places)


def _is_data(row: Sequence[str], below: Rows) -> bool:
    """Whether the row has numbers, and no word that its column does not repeat."""
    words = [(place, cell) for place, cell in enumerate(row) if not _NUMBER_OR_TIME.fullmatch(cell)]
    return len(words) < len(row) and all(
        cell.lower() in MISSING_WORDS or any(cell in other[place : place + 1] for other in below)
        for place, cell in words
    )


def _counts_up(row: Sequence[str]) -> bool:
    """Whether the row is 0, 1, 2 or 1, 2, 3, as pandas and R write for columns without names."""
    cells = list(filter(None, row))
    return any(cells == [str(start + place) for place in range(len(cells))] for start in (0, 1))


def _no_header(name: str, origin: str) -> InputError:
    return InputError(
        f"{origin} has no header, and so no column {quoted(name)}. Name each column by its position, "
        "counting from 1 as in --actions 1 --reward 2, or add a row of names."
    )


def no_column(name: str, names: Sequence[str], origin: str) -> InputError:
    spellings = {folded(own): own for own in names if own}
    close = difflib.get_close_matches(folded(name), spellings, n=1)
    hint = f" Did you mean {quoted(spellings[close[0]])}?" if close else ""
    if cut := [own for own in names if "," in own and matches(name, own.split(","))]:
        hint = f""" On the command line, a name with a comma goes in double quotes: '"{cut[0]}"'."""
    found = listed(spellings.values(), 30) or "unnamed"
    return InputError(f"{origin} has no column {quoted(name)}. Its columns are {found}.{hint}")


@dataclass(eq=False)
class Grid:
    """What every kind of file is read into.

    Attributes:
        origin: What messages call the table. It names the encoding if that is a guess.
        names: The names of `columns`, which are the wanted ones, the first and one of dates.
        header: The names of all the table's columns.
        rows: Each row's number in the user's editor.
        comma_separated: Such a file seldom has decimal commas.
        keeps_empty_rows: Whether an empty row is a round, as in a data frame, and not a matter of layout.
    """

    origin: str
    names: list[str]
    header: list[str]
    columns: list[Values]
    rows: Ints
    notes: list[str] = field(default_factory=list)
    comma_separated: bool = False
    keeps_empty_rows: bool = False

    def tidy(self) -> None:
        """Drop empty rows, repeated headers, totals and closing remarks."""
        if not self.keeps_empty_rows:
            self._drop(np.logical_and.reduce([empty(column) for column in self.columns]))
        if all(map(is_text, self.columns)):
            same = [flags(pc.equal(own, name)) for name, own in zip(self.names, self.columns, strict=True)]
            self._drop(np.logical_and.reduce(same) & (len(same) > 1), "a repeat of the header")
        if len(self.rows) > 1:
            totals = [_totals_among_dates(own) for own in self.columns[1:] if is_text(own)]
            totals += [self._summaries()] if is_text(self.columns[0]) else []
            self._drop(np.logical_or.reduce(totals), "totals or remarks")

    def drop_missing_rows(self) -> None:
        missing = [among(own, MISSING_WORDS) if is_text(own) else empty(own) for own in self.columns]
        self._drop(np.logical_and.reduce(missing), "having no values")

    def _drop(self, unwanted: Bools, what: str = "") -> None:
        if unwanted.any():
            if what:
                self.notes.append(f"Skipped {rows_named(self.rows[unwanted].tolist())} as {what}.")
            self.rows = self.rows[~unwanted]
            for place, column in enumerate(self.columns):
                self.columns[place] = column.filter(~unwanted)

    def _summaries(self) -> Bools:
        first, *others = self.columns
        labelled = _labelled(first)
        if labelled[:100].mean() > 0.5:
            labelled[:] = False  # names of rows, such as "Source 1"
        # Among dates or numbers such a label is no data. Among words it may be an arm, or a store.
        among_digits = matching(first[:100], r"(?s:\W*\d.*)").mean() > 0.5
        summaries = labelled | _subtotals(first) if among_digits else _group_ends(first)
        for place in range(len(first) - 1, max(0, len(first) - 1 - _FOOTER_ROWS), -1):
            alone = bool(others) and all(empty(column[place : place + 1])[0] for column in others)
            remark = alone and matching(first[place : place + 1], _REMARK)[0]
            once = (labelled[place] or remark) and flags(pc.equal(first, first[place])).sum() == 1
            if not (once or summaries[place]):
                break
            summaries[place] = True
        return np.asarray(summaries)


def _labelled(column: Values) -> Bools:
    return matching(column, _SUMMARY) & ~matching(column, r"#[A-Z/0]+[!?]?|#\d+")


def _subtotals(column: Values) -> Bools:
    found = flags(pc.match_substring_regex(column, _SUBTOTAL))
    return found & bool(found[:100].mean() <= 0.5)


def _totals_among_dates(column: Values) -> Bools:
    if matching(column[:100], DATE).mean() > 0.5:
        return _labelled(column) | _subtotals(column)
    return np.zeros(len(column), dtype=np.bool_)


def _group_ends(column: Values) -> Bools:
    """The rows such as "North Total", if each comes straight after a row of its group."""
    found = _subtotals(column)
    places = np.flatnonzero(found)
    groups = pc.replace_substring_regex(column.take(places), _SUBTOTAL, r"\1")
    follows = flags(pc.equal(groups, column.take(np.maximum(places - 1, 0))))
    # A grand total follows the last subtotal.
    return found & bool((follows | _labelled(column.take(places))).all() and follows.any())
