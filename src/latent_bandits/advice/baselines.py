"""Units share the effects, but not the size of their reward."""

from dataclasses import replace

import numpy as np

from latent_bandits.tables.controls import Control
from latent_bandits.tables.logbook import Logbook

_MOST_BASELINES, _MOST_ENTRIES = 200, 2e7


def with_unit_baselines(book: Logbook) -> Logbook:
    """`book` with a 0/1 control for each unit but the first, or with a note if they are too many."""
    count = len(book.unit_names)
    if count < 2 or book.columns.unit in book.columns.controls:
        return book
    if count > _MOST_BASELINES or count * len(book.log) > _MOST_ENTRIES:
        note = f"The {count:,} units are too many to have a baseline each, so they share one."
        return replace(book, notes=[*book.notes, note])
    baselines = Control.category(str(book.columns.unit), book.log.units, book.unit_names)
    log = replace(book.log, controls=np.column_stack([book.log.controls, baselines.columns()]))
    return replace(book, log=log, controls=[*book.controls, baselines])
