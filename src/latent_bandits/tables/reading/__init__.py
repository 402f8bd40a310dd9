"""All parsing of files and cells. `read_table` is the way in, and the modules here are private."""

from latent_bandits.tables.reading.cells import LONG_NUMBER, MISSING_WORDS, NO_LABEL, number_text
from latent_bandits.tables.reading.column import SWITCH_WORDS, Column
from latent_bandits.tables.reading.direction import holds_dates, runs_backwards
from latent_bandits.tables.reading.source import DETECT, Dialect, Source
from latent_bandits.tables.reading.table import Table, read_table

__all__ = [
    "DETECT",
    "LONG_NUMBER",
    "MISSING_WORDS",
    "NO_LABEL",
    "SWITCH_WORDS",
    "Column",
    "Dialect",
    "Source",
    "Table",
    "holds_dates",
    "number_text",
    "read_table",
    "runs_backwards",
]
