"""The cells under a header, without the rows that are no data."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow.compute as pc

from latent_bandits.base.arrays import Bools, Ints
from latent_bandits.base.formatting import rows_named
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

_SUMMARY = (
    r"(?is:(?:grand |sub-?)?totals?|totale|sum|summe|gesamt\w*|totaal|average|avg|mean|median|count|min|max"
    r"|source|notes?|generated|exported)(?:[^\pL\d_](?s:.*))?|#(?s:.*)"
)
# A spreadsheet's subtotal, such as "2023 Total", with the name of its group.
_SUBTOTAL = r"(?is)^(.*\S)[ :-]+(?:(?:sub-?)?totals?|totale|totaal|sum|summe|gesamt|ergebnis|average)\W*$"
_REMARK = r"(?s:.*\pL.*[ :].*|.*[ :].*\pL.*|[-=_*`]{3,}.*)"
_FOOTER_ROWS = 20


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
