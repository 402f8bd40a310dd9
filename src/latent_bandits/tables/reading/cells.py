"""One column's cells, which know where they came from."""

import datetime as dt
import math
import re
from collections.abc import Collection, Iterable, Set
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
# What stands for a workbook's formula whose result was not stored. It is refused only if its cell is used.
NO_RESULT = "=…"
_NO_RESULT_CAUSE = (
    "is a formula that was saved without its result. "
    "Recalculate the workbook in a spreadsheet program and save it, or write values instead."
)
DATE = r"(?:\d{4}-\d\d|\d{1,4}[-/. ](?:\d\d?|[A-Za-z]{3,9})[-/. ]\d{1,4})(?:[ T]\d.*)?"
_LOOKS_GROUPED = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")
_EXPONENTIAL = re.compile(r"-?\d(?:\.\d+)?e\+\d\d")
# A spreadsheet keeps 15 digits of a number, and a float not many more.
LONG_NUMBER = 10**15
# How a spreadsheet, and Python, write a number that has lost its last digits.
_ROUNDED = re.compile(r"-?\d(?:[.,]\d*)?(?:E\+\d+|e\+(?:1[6-9]|[2-9]\d))")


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
        if self.values[int(place)].as_py() == NO_RESULT:
            cause = _NO_RESULT_CAUSE
        where = f"{self.origin}, row {self.rows[place]}, column " if self.origin else "For "
        return InputError(f"{where}{quoted(self.name)}: {self.shown(place)} {cause}")

    def refuse(self, bad: Bools, cause: str) -> None:
        """Raise for the first of the `bad` cells, if there is one."""
        if bad.any():
            raise self.error(int(bad.argmax()), cause)

    def labels(self, missing: frozenset[str] = MISSING_WORDS) -> tuple[Ints, list[str]]:
        """Each cell's place among the sorted distinct words, or -1, and those words as mostly spelt."""
        codes, spellings = self._spelt()
        keys = [folded(spelling) for spelling in spellings]
        commonest = {keys[code]: spellings[code] for code in np.argsort(np.bincount(codes), kind="stable")}
        order = sorted(commonest.keys() - missing)
        places = {key: place for place, key in enumerate(order)}
        recoded = np.array([places.get(key, -1) for key in keys], dtype=np.int64)
        return recoded[codes], [commonest[key] for key in order]

    def identifiers(self, known: Collection[str] = ()) -> tuple[Ints, list[str]]:
        """Each cell's place among the distinct IDs, and those as spelt. The number 7.0 is the ID 7.

        An ID that may have lost digits is refused, unless it is one of the `known` ones. Those keep their
        spelling, which in a stored file may be 4.47700900123e+11.
        """
        codes, spellings = self._spelt()
        names = [re.sub(r"^(-?\d+)\.0+$", r"\1", spelling) for spelling in spellings]
        stored = {f"{Decimal(own):f}": own for own in known if "e+" in own and _EXPONENTIAL.fullmatch(own)}
        names = [stored[name] if name in stored and name not in known else name for name in names]
        blank = np.array([folded(name) in NO_LABEL for name in names], dtype=bool)
        self.refuse(blank[codes], "stands where a unit is needed. Name the unit in every row.")
        rounded = np.array([name not in known and bool(_ROUNDED.fullmatch(name)) for name in names], bool)
        self.refuse(
            rounded[codes] | _may_be_rounded(self.values),
            "is an ID that was stored as a floating-point number, which cannot hold all of its digits. "
            "Export the column again from its source, as text.",
        )
        order = sorted(set(names), key=lambda name: (folded(name), name))
        places = {name: place for place, name in enumerate(order)}
        return np.array([places[name] for name in names], dtype=np.int64)[codes], order

    def _spelt(self) -> tuple[Ints, list[str]]:
        """`distinct` for a column of any type. A whole number is spelt in digits, as in a text file."""
        codes, spellings = distinct(pc.cast(self.values, pa.string()))
        if NO_RESULT in spellings:
            self.refuse(codes == spellings.index(NO_RESULT), _NO_RESULT_CAUSE)
        if pa.types.is_floating(self.values.type):
            spellings = [f"{Decimal(own):f}" if "e+" in own else own for own in spellings]
        return codes, spellings


def is_text(values: Values) -> bool:
    return bool(pa.types.is_string(values.type))


def distinct(text: Values) -> tuple[Ints, list[str]]:
    """Each cell's place among the distinct texts, and those texts in order of first use."""
    filled = text.fill_null("")
    texts = pc.unique(filled)
    return np.asarray(pc.index_in(filled, value_set=texts), dtype=np.int64), texts.to_pylist()


def _may_be_rounded(values: Values) -> Bools:
    """Which cells are floats that stand for several whole numbers."""
    if not pa.types.is_floating(values.type):
        return np.zeros(len(values), dtype=np.bool_)
    sizes = np.abs(np.nan_to_num(values.to_numpy(), posinf=0, neginf=0))
    long = sizes >= LONG_NUMBER
    # A spreadsheet sets the sixteenth digit to zero.
    return flags((sizes >= _whole_limit(sizes.dtype)) | (long & (sizes[long] % 10 == 0).all()))


def _whole_limit(kind: Any) -> float:
    """From this size on, a type of float cannot tell a whole number from the next."""
    return float(2 / np.finfo(kind).eps)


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
        numbers = pc.cast(text, pa.float64())
        largest = pc.max(pc.abs(numbers)).as_py() or 0
        # These may be IDs: a decimal has all their digits, and a float's type shows how many it has.
        if pa.types.is_decimal(kind) and largest >= LONG_NUMBER:
            return as_values(values.to_pylist())
        whole = pc.all(pc.equal(pc.floor(numbers), numbers)).as_py()
        return values if whole and pa.types.is_float32(kind) else numbers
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
    cells = [int(cell) if isinstance(cell, Decimal) and _is_long_and_whole(cell) else cell for cell in cells]
    if all(cell is None or isinstance(cell, float | Decimal) for cell in cells):
        return pa.array([None if cell is None else float(cell) for cell in cells], pa.float64())
    return pa.array(map(_as_text, cells), pa.string())


def _is_long_and_whole(number: Decimal) -> bool:
    return LONG_NUMBER <= abs(float(number)) < math.inf and number == number.to_integral_value()


def _as_text(cell: object) -> str:
    if cell is None or cell is pd.NA or cell is pd.NaT:
        return ""
    if isinstance(cell, bool | np.bool_):
        return str(cell).lower()
    if isinstance(cell, pd.Period):
        return cell.start_time.isoformat()
    if isinstance(cell, dt.date):
        return cell.isoformat()
    if isinstance(cell, float | np.floating) and _whole_limit(type(cell)) <= abs(float(cell)) < math.inf:
        return np.format_float_scientific(cell, trim="-").upper()  # so that it cannot pass for an ID
    if isinstance(cell, Real | Decimal) and not isinstance(cell, int | np.integer):
        return number_text(float(cell))
    return str(cell)
