"""Reading named columns from any kind of table."""

import gzip
import io
import os
import zlib
from collections.abc import Sequence

import pandas as pd

from latent_bandits.base.arrays import Ints
from latent_bandits.base.errors import InputError
from latent_bandits.base.files import as_path
from latent_bandits.base.formatting import quoted
from latent_bandits.tables.name_matching import folded, matches, slip_for
from latent_bandits.tables.reading.cells import is_text, matching
from latent_bandits.tables.reading.column import Column
from latent_bandits.tables.reading.delimited import read_delimited
from latent_bandits.tables.reading.grid import Grid, Request, no_column
from latent_bandits.tables.reading.numbers import may_be_thousands, shown_decimals
from latent_bandits.tables.reading.source import DETECT, ArrowStream, Dialect, PolarsFrame, Source
from latent_bandits.tables.reading.typed import (
    read_frame,
    read_parquet,
    read_parquet_folder,
    read_polars,
    read_stream,
)
from latent_bandits.tables.reading.workbook import read_workbook
from latent_bandits.tables.sizes import MAX_FILE_BYTES, check_size

_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_GZIP_START = b"\x1f\x8b"


class Table:
    """Columns by name, whatever its case and spaces.

    Attributes:
        origin: What messages call the table.
        names: The columns that were read: those asked for, the first, and one of dates if there is one.
        header: The names of all its columns.
        notes: Remarks on what was skipped or assumed.
    """

    def __init__(self, grid: Grid, dialect: Dialect) -> None:
        self.origin, self.names, self.notes = grid.origin, grid.names, grid.notes
        self.header, self._grid, self._dialect = grid.header, grid, dialect
        self._shown_decimals = shown_decimals(grid.columns)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def rows(self) -> Ints:
        """Each row's number in the user's editor."""
        return self._grid.rows

    def drop_missing_rows(self) -> None:
        """Skip the rows with no value at all. Only for a table with times, where the gap still shows."""
        self._grid.drop_missing_rows()

    def has(self, name: str) -> bool:
        return bool(matches(name, self._grid.names))

    def near_misses(self, optional: Sequence[str], others: Sequence[str] = ()) -> list[str]:
        """A sentence for each of `optional` that is absent and like a column that is none of `others`."""
        unused = {folded(own): own for own in self.unused([*optional, *others])}
        return [
            f"{self.origin} has no column {quoted(name)}, and {quoted(unused[close])} is not used."
            for name in optional
            if not self.has(name)
            for close in slip_for(folded(name), unused)
            or [own for own in unused if own.startswith(folded(name))][:1]
        ]

    def refuse_near_misses(self, optional: Sequence[str], others: Sequence[str] = ()) -> None:
        """Where a column that is passed over would lose a rule."""
        for slip in self.near_misses(optional, others):
            raise InputError(f"{slip} Rename it, or leave it out.")

    def unused(self, used: Sequence[str]) -> list[str]:
        """The names of all its other columns."""
        return [name for name in self._grid.header if name and not matches(name, used)]

    def column(self, name: str) -> Column:
        found = matches(name, self._grid.names)
        if not found:
            raise no_column(name, self._grid.names, self.origin)
        name, values = self._grid.names[found[0]], self._grid.columns[found[0]]
        marks = self._shown_decimals
        if (
            not marks
            and self._grid.comma_separated
            and not (is_text(values) and (matching(values, ".*,.*").any() or may_be_thousands(values)))
        ):
            marks = {"."}
        usual = next(iter(marks)) if len(marks) == 1 else None
        return Column(name, values, self.rows, self.origin, self._dialect, usual, self.notes)


def read_table(
    source: Source,
    wanted: Sequence[str],
    dialect: Dialect = DETECT,
    optional: Sequence[str] = (),
    *,
    keep_empty_rows: bool = False,
) -> Table:
    """The `wanted` columns, and those of the `optional` ones that are there."""
    request, dialect = Request(wanted, optional), dialect.checked()
    if isinstance(source, pd.DataFrame):
        grid = read_frame(source, request, "The data frame")
    elif isinstance(source, str | os.PathLike):
        grid = _read_file(os.fspath(source), request, dialect)
    elif isinstance(source, PolarsFrame):
        grid = read_polars(source, request, "The data frame")
    elif isinstance(source, ArrowStream):
        grid = read_stream(source, request, "The data frame")
    else:
        raise InputError(
            f"A table must be a path, or a pandas, Polars or Arrow table, but is a {type(source).__name__}."
        )
    grid.keeps_empty_rows |= keep_empty_rows
    grid.tidy()
    return Table(grid, dialect)


def _read_file(path: str, request: Request, dialect: Dialect) -> Grid:
    """By the first bytes, since a suffix is often wrong."""
    remedy = "Save only the rows and columns that you need."
    try:
        if as_path(path).is_dir():
            return read_parquet_folder(as_path(path), request, path)
        with as_path(path).open("rb") as opened:
            check_size(path, os.fstat(opened.fileno()).st_size, MAX_FILE_BYTES, "bytes", remedy)
            start = opened.peek(4)[:4]
            if start == b"PAR1":
                return read_parquet(opened, request, path)
            if start in _WORKBOOK_STARTS:
                return read_workbook(_content(opened, path), request, dialect.sheet, path)
            read = _unpacked if start.startswith(_GZIP_START) else _content
            return read_delimited(read(opened, path), request, dialect.encoding, path)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from None


def _content(file: io.BufferedReader, path: str) -> bytes:
    """A pipe or a device has no size to check beforehand."""
    content = file.read(os.fstat(file.fileno()).st_size or MAX_FILE_BYTES + 1)
    check_size(path, len(content), MAX_FILE_BYTES, "bytes or more", "Use fewer rows or columns.")
    return content


def _unpacked(file: io.BufferedReader, path: str) -> bytes:
    try:
        with gzip.open(file) as packed:
            content = packed.read(MAX_FILE_BYTES + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is a damaged gzip file: {error}. Copy or export it again.") from None
    check_size(
        path, len(content), MAX_FILE_BYTES, "bytes or more when unpacked", "Use fewer rows or columns."
    )
    return content
