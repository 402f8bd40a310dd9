"""One column's cells, which know where they came from."""

import datetime as dt
import re
from collections.abc import Iterable, Set
from dataclasses import dataclass, field
from decimal import Decimal
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from latent_bandits.base.arrays import Bools, Ints
from latent_bandits.base.errors import InputError
from latent_bandits.base.formatting import quoted
from latent_bandits.tables.name_matching import folded
from latent_bandits.tables.reading.source import DETECT, Dialect

# A chunked Arrow array of numbers, of timestamps, or of trimmed text with "" for an empty cell.
Values = Any

MISSING_WORDS = frozenset(
    {
        "",
        "na",
        "n/a",
        "n.a.",
        "n.a",
        "nan",
        "-nan",
        "nat",
        "<na>",
        "null",
        "(null)",
        "\\n",
        "missing",
        "?",
        ".",
    }
    | {"-", "--", "–", "—", "#n/a", "#na", "#nv", "#div/0!", "#value!", "#ref!", "#num!", "#null!"}
)
# In a column that is known to hold labels, NA may be North America.
NO_LABEL = frozenset({"", "nan"})
DATE = r"(?:\d{4}-\d\d|\d{1,4}[-/. ](?:\d\d?|[A-Za-z]{3,9})[-/. ]\d{1,4})(?:[ T]\d.*)?"
_LOOKS_GROUPED = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")


@dataclass(frozen=True, eq=False)
class Cells:
    """A column.

    Attributes:
        rows: Each cell's row, as the user's editor numbers it.
        origin: What messages call the table. Empty for values that were given as arguments.
        usual_decimal: The decimal mark that the rest of the table suggests.
        notes: Remarks for the user, shared with the table.
    """

    name: str
    values: Values
    rows: Ints
    origin: str = ""
    dialect: Dialect = DETECT
    usual_decimal: str | None = None
    notes: list[str] = field(default_factory=list)

    @classmethod
    def given(cls, name: str, values: Iterable[object]) -> Self:
        """Values from a command line or from Python, where 1.234 is a fraction."""
        array = as_values(values if isinstance(values, pd.Index | pd.Series) else list(values))
        return cls(name, array, np.arange(len(array)), usual_decimal=".")

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def is_text(self) -> bool:
        return is_text(self.values)

    def shown(self, place: int) -> str:
        value = self.values[int(place)].as_py()
        return "an empty cell" if value in (None, "") else quoted(value)

    def error(self, place: int, cause: str) -> InputError:
        """`cause` goes on from the cell's value, as in "is not a number"."""
        where = f"{self.origin}, row {self.rows[place]}, column " if self.origin else "For "
        return InputError(f"{where}{quoted(self.name)}: {self.shown(place)} {cause}")

    def refuse(self, bad: Bools, cause: str) -> None:
        """Raise for the first of the `bad` cells, if there is one."""
        if bad.any():
            raise self.error(int(bad.argmax()), cause)

    def labels(self, missing: frozenset[str] = MISSING_WORDS) -> tuple[Ints, list[str]]:
        """Each cell's place among the sorted distinct words, or -1, and those words as mostly spelt."""
        codes, spellings = distinct(self.values if self.is_text else pc.cast(self.values, pa.string()))
        keys = [folded(spelling) for spelling in spellings]
        commonest = {keys[code]: spellings[code] for code in np.argsort(np.bincount(codes), kind="stable")}
        order = sorted(commonest.keys() - missing)
        places = {key: place for place, key in enumerate(order)}
        recoded = np.array([places.get(key, -1) for key in keys], dtype=np.int64)
        return recoded[codes], [commonest[key] for key in order]

    def identifiers(self) -> tuple[Ints, list[str]]:
        """Each cell's place among the distinct IDs, and those as spelt. The number 7.0 is the ID 7."""
        codes, spellings = distinct(self.values if self.is_text else pc.cast(self.values, pa.string()))
        names = [re.sub(r"^(-?\d+)\.0+$", r"\1", spelling) for spelling in spellings]
        blank = np.array([folded(name) in NO_LABEL for name in names], dtype=bool)
        self.refuse(blank[codes], "stands where a unit is needed. Name the unit in every row.")
        order = sorted(set(names), key=lambda name: (folded(name), name))
        places = {name: place for place, name in enumerate(order)}
        return np.array([places[name] for name in names], dtype=np.int64)[codes], order


def is_text(values: Values) -> bool:
    return bool(pa.types.is_string(values.type))


def distinct(text: Values) -> tuple[Ints, list[str]]:
    """Each cell's place among the distinct texts, and those texts in order of first use."""
    filled = text.fill_null("")
    texts = pc.unique(filled)
    return np.asarray(pc.index_in(filled, value_set=texts), dtype=np.int64), texts.to_pylist()


def flags(mask: Values) -> Bools:
    return np.array(mask, dtype=np.bool_)


def matching(text: Values, pattern: str) -> Bools:
    """Which cells the whole of `pattern` matches."""
    return flags(pc.match_substring_regex(text, f"^(?:{pattern})$"))


def among(text: Values, words: Set[str]) -> Bools:
    """Which cells are one of these lower-case words, in any case."""
    return matching(text, f"(?i:{'|'.join(map(re.escape, sorted(words)))})")


def empty(values: Values) -> Bools:
    return flags(pc.equal(values, "") if is_text(values) else pc.is_null(values, nan_is_null=True))


def as_values(column: Any) -> Values:
    """From a list, a pandas column or an Arrow array of any type. Durations become seconds."""
    if isinstance(column, pa.ChunkedArray) and isinstance(column.type, pa.ExtensionType):
        column = column.to_pandas()  # a period is stored as a bare count
    if not isinstance(column, pa.Array | pa.ChunkedArray):
        column = _as_arrow(column)
    values = pa.chunked_array([column]) if isinstance(column, pa.Array) else column
    if pa.types.is_dictionary(values.type):
        words = values.type.value_type
        # Arrow cannot look up string views, which Polars uses.
        words = pa.string() if pa.types.is_string_view(words) else words
        values = pc.cast(pc.cast(values, pa.dictionary(values.type.index_type, words)), words)
    kind = values.type
    if pa.types.is_duration(kind):
        return as_values(values.to_pandas().dt.total_seconds())
    if pa.types.is_integer(kind) or pa.types.is_float64(kind) or pa.types.is_timestamp(kind):
        return values
    try:
        text = pc.cast(values, pa.string())
    except pa.ArrowException:
        text = pa.chunked_array([map(_as_text, values.to_pylist())], pa.string())
    if pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        # By way of text, so that a single-precision 0.1 stays 0.1.
        return pc.cast(text, pa.float64())
    return pc.utf8_trim_whitespace(text.fill_null(""))


def number_text(number: float) -> str:
    """The shortest exact spelling whose point cannot be taken for a thousands separator."""
    text = repr(number).removesuffix(".0")
    return text + "0" if _LOOKS_GROUPED.fullmatch(text) else text


def _as_arrow(column: Any) -> Values:
    dtype = getattr(column, "dtype", np.dtype(object))
    if isinstance(dtype, np.dtype) and not dtype.isnative:
        column = np.asarray(column).astype(dtype.newbyteorder("="))
    if dtype.kind in "biufmM" or isinstance(dtype, pd.StringDtype):
        return pa.array(column.to_numpy() if isinstance(dtype, pd.SparseDtype) else column, from_pandas=True)
    cells = [None if isinstance(cell, str) and not cell else cell for cell in column]
    if all(cell is None or isinstance(cell, float | Decimal) for cell in cells):
        return pa.array([None if cell is None else float(cell) for cell in cells], pa.float64())
    return pa.array(map(_as_text, cells), pa.string())


def _as_text(cell: object) -> str:
    if cell is None or cell is pd.NA or cell is pd.NaT:
        return ""
    if isinstance(cell, bool | np.bool_):
        return str(cell).lower()
    if isinstance(cell, pd.Period):
        return cell.start_time.isoformat()
    if isinstance(cell, dt.date):
        return cell.isoformat()
    if isinstance(cell, Real | Decimal) and not isinstance(cell, int | np.integer):
        return number_text(float(cell))
    return str(cell)
