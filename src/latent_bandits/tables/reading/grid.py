"""The cells under a header, without the rows that are no data."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow.compute as pc

from latent_bandits.base.arrays import Bools, Ints
from latent_bandits.base.formatting import rows_named
from latent_bandits.tables.reading.cells import Values, empty, flags, is_text, matching

_SUMMARY = (
    r"(?is:(?:grand |sub-?)?totals?|totale|sum|summe|gesamt\w*|totaal|average|avg|mean|median|count|min|max"
    r"|source|notes?|generated|exported)(?:[^\pL\d_](?s:.*))?|#(?s:.*)"
)
_REMARK = r"(?s:.*\pL.*[ :].*|.*[ :].*\pL.*|[-=_*`]{3,}.*)"
_FOOTER_ROWS = 20


@dataclass(eq=False)
class Grid:
    """What every kind of file is read into.

    Attributes:
        origin: What messages call the table. It names the encoding if that is a guess.
        names: The names of `columns`, which are the wanted ones and the first.
        rows: Each row's number in the user's editor.
        comma_separated: Such a file seldom has decimal commas.
        typed: In a data frame or a Parquet file an empty row is a round, and not a matter of layout.
    """

    origin: str
    names: list[str]
    columns: list[Values]
    rows: Ints
    notes: list[str] = field(default_factory=list)
    comma_separated: bool = False
    typed: bool = False

    def tidy(self) -> None:
        """Drop empty rows, repeated headers, totals and closing remarks."""
        if not self.typed:
            self._drop(np.logical_and.reduce([empty(column) for column in self.columns]))
        if all(map(is_text, self.columns)):
            same = [flags(pc.equal(own, name)) for name, own in zip(self.names, self.columns, strict=True)]
            self._drop(np.logical_and.reduce(same) & (len(same) > 1), "a repeat of the header")
        if len(self.rows) > 1 and is_text(self.columns[0]):
            self._drop(self._summaries(), "totals or remarks")

    def _drop(self, unwanted: Bools, what: str = "") -> None:
        if unwanted.any():
            if what:
                self.notes.append(f"Skipped {rows_named(self.rows[unwanted].tolist())} as {what}.")
            self.rows = self.rows[~unwanted]
            for place, column in enumerate(self.columns):
                self.columns[place] = column.filter(~unwanted)

    def _summaries(self) -> Bools:
        first, *others = self.columns
        labelled = matching(first, _SUMMARY) & ~matching(first, r"#[A-Z/0]+[!?]?|#\d+")
        if labelled[:100].mean() > 0.5:
            labelled[:] = False  # names of rows, such as "Source 1"
        # Among dates or numbers such a label is no data. Among words it may be an arm, or a store.
        summaries = labelled & (matching(first[:100], r"(?s:\W*\d.*)").mean() > 0.5)
        for place in range(len(first) - 1, max(0, len(first) - 1 - _FOOTER_ROWS), -1):
            alone = bool(others) and all(empty(column[place : place + 1])[0] for column in others)
            remark = alone and matching(first[place : place + 1], _REMARK)[0]
            once = (labelled[place] or remark) and flags(pc.equal(first, first[place])).sum() == 1
            if not (once or summaries[place]):
                break
            summaries[place] = True
        return np.asarray(summaries)
