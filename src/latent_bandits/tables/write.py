"""Writing a table that a spreadsheet opens safely, and that reads back the same."""

import math
import re
from collections.abc import Sequence
from decimal import Decimal
from numbers import Integral
from pathlib import Path
from typing import Any

import pandas as pd

from latent_bandits.base.arrays import Floats, Ints
from latent_bandits.base.files import EVERYONE, PathLike, Readers, known_suffix, replacing
from latent_bandits.tables.reading import LONG_NUMBER, number_text
from latent_bandits.tables.sizes import check_size
from latent_bandits.tables.time.clock import Clock
from latent_bandits.tables.vocabulary import Vocabulary

TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".parquet")
_FORMULA = re.compile(r"\s*'*[=+\-@]")
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f]")
_SHEET_ROWS = 2**20 - 1


def table_suffix(path: PathLike) -> str:
    """The suffix of `path`, which must name a format that can be written."""
    return known_suffix("A table", path, TABLE_SUFFIXES)


def write_table(frame: pd.DataFrame, path: PathLike, readers: Readers = EVERYONE) -> None:
    """Write atomically and without the index, in the format that the suffix names."""
    suffix = table_suffix(path)
    if suffix == ".xlsx":
        check_size("The table", len(frame), _SHEET_ROWS, "rows", "Write it as .csv or .parquet.")
    with replacing(path, readers) as scratch:
        if suffix == ".parquet":
            frame.to_parquet(scratch, index=False)
        elif suffix == ".xlsx":
            _write_workbook(frame, scratch)
        else:
            _write_text(frame, scratch, "," if suffix == ".csv" else "\t")


def _write_text(frame: pd.DataFrame, path: Path, delimiter: str) -> None:
    safe = frame.copy(deep=False)
    words = list(map(str, frame.columns))
    for place, (_, column) in enumerate(frame.items()):
        if column.dtype.kind == "O":
            safe.isetitem(place, column.astype(object).map(_inert).array)
            words += map(str, column.unique())
    # Only beside commas is 1.234 sure to be read as a fraction.
    plain = delimiter == "," and frame.shape[1] > 1
    safe.to_csv(
        path,
        sep=delimiter,
        index=False,
        header=[str(_inert(str(name))) for name in frame.columns],
        float_format=None if plain else lambda number: number_text(float(number)),
        # Without a byte-order mark Excel garbles whatever is not ASCII.
        encoding="utf-8" if all(map(str.isascii, words)) else "utf-8-sig",
        lineterminator="\n",
    )


def _inert(cell: object) -> object:
    """A leading apostrophe keeps text from being run as a formula. The reader takes it off again."""
    if not isinstance(cell, str):
        return cell
    text = cell.replace("\r\n", "\n").replace("\r", "\n")
    return f"'{text.lstrip()}" if _FORMULA.match(text) else text


def _write_workbook(frame: pd.DataFrame, path: Path) -> None:
    # Slow to import, and needed for nothing else.
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell

    book = Workbook(write_only=True)
    sheet = book.create_sheet("Sheet1")

    def as_cell(value: Any) -> object:
        if pd.isna(value):
            return None
        if isinstance(value, pd.Timestamp):
            if value.tz is None:
                return value.date() if value == value.normalize() else value.to_pydatetime()
            value = value.isoformat()  # a sheet has no time zones
        if isinstance(value, Integral | Decimal) and abs(float(value)) >= LONG_NUMBER:
            value = str(value)  # a sheet would round it
        if isinstance(value, float) and math.isfinite(value):
            # openpyxl would write 16 digits, and some numbers need 17.
            cell = WriteOnlyCell(sheet, repr(float(value)))
            cell.data_type = "n"
            return cell
        if not isinstance(value, str):
            return value
        cell = WriteOnlyCell(sheet, _CONTROL_CHARACTERS.sub(" ", value))
        cell.data_type = "s"  # openpyxl takes a leading = for a formula
        return cell

    sheet.append([as_cell(str(name)) for name in frame.columns])
    for row in frame.itertuples(index=False, name=None):
        sheet.append(list(map(as_cell, row)))
    book.save(path)


def timed_frame(vocabulary: Vocabulary, clock: Clock | None, rounds: Ints, actions: Floats) -> pd.DataFrame:
    table, label = vocabulary.frame(actions), "round" if clock is None else clock.name
    while label in table.columns:
        label += "_"
    first, last = (int(rounds.min()), int(rounds.max())) if len(rounds) else (0, -1)
    table.insert(0, label, rounds if clock is None else clock.times(first, last + 1 - first)[rounds - first])
    return table


def unit_labels(names: Sequence[str]) -> pd.Index:
    """Whole numbers stay numbers, so that the table joins with the log."""
    whole = all(
        name.isascii() and name.isdecimal() and len(name) < 18 and name == str(int(name)) for name in names
    )
    return pd.Index(list(map(int, names)) if whole else list(names))
