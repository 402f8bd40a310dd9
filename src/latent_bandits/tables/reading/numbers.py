"""Numbers as people write them."""

from collections.abc import Iterable
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from latent_bandits.base.arrays import Bools, Floats
from latent_bandits.base.formatting import quoted
from latent_bandits.tables.reading.cells import (
    MISSING_WORDS,
    Cells,
    Values,
    among,
    distinct,
    flags,
    is_text,
    matching,
)

_SIGN = (
    r"(?i:%|(?:US|[ACRS]|AU|CA|HK|NZ)?\p{Sc}|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|SEK|NOK|DKK|PLN"
    r"|kr\.?|zł|Kč)"
)
_SAMPLE_ROWS = 1000


def parse_numbers(cells: Cells, *, missing: bool = False) -> Floats:
    """Finite numbers, with NaN for a missing one if `missing` allows that."""
    if pa.types.is_timestamp(cells.values.type):
        cells.refuse(flags(pc.is_valid(cells.values)), "is a time, but the column must hold numbers.")
    numbers = _parse_text(cells) if cells.is_text else _floats(cells.values)
    cells.refuse(np.isinf(numbers), "is not a finite number. Correct it.")
    if not missing:
        cells.refuse(np.isnan(numbers), "stands where a number is needed. Fill it in.")
    return numbers


def are_numbers(text: Values) -> Bools:
    """Which cells are numbers with either decimal mark."""
    return matching(_bare(text), f"{_pattern('.')}|{_pattern(',')}")


def shown_decimals(columns: Iterable[Values]) -> set[str]:
    """The decimal marks that the first rows of these columns prove."""
    marks = set()
    for column in filter(is_text, columns):
        sample = column[:_SAMPLE_ROWS]
        bare = _bare(sample.filter(~_absent(sample)))
        fitting = [mark for mark in ".," if matching(bare, _pattern(mark)).all()]
        # A leading zero gives away a month, such as 01.2027.
        if len(fitting) == 1 and not matching(bare, r"0\d.*").any():
            marks.add(fitting[0])
    return marks


def may_be_thousands(text: Values) -> bool:
    """Whether points stand beside whole numbers as they would in thousands: 1.450 and 976, or 1.450 and 0."""
    if not pc.any(pc.match_substring(text, ".")).as_py():
        return False
    # Whoever keeps a fraction's last zero also writes 0.000.
    digits = "1,3" if matching(text, r"\D*\d+\.\d\d0\D*").any() else "3"
    return bool(matching(text, rf"[^\d.]*\d{{{digits}}}\D*").any())


def _pattern(mark: str) -> str:
    group = "[,' ]" if mark == "." else "[.' ]"
    whole = rf"\d+|[1-9]\d{{0,2}}(?:{group}\d{{3}})+"
    if mark == ".":
        whole += r"|[1-9]\d?(?:,\d\d)+,\d{3}"  # lakhs and crores
    return rf"[+-]?(?:(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d+)?"


def _floats(values: Values) -> Floats:
    """A copy, since Arrow's memory is read-only."""
    numbers, first = np.empty(len(values)), 0
    for chunk in values.chunks:
        numbers[first : first + len(chunk)] = pc.cast(chunk, pa.float64(), safe=False)
        first += len(chunk)
    return numbers


def _absent(text: Values) -> Bools:
    return among(text, MISSING_WORDS | {"none"})


def _bare(text: Values) -> Values:
    """Without a currency or percent sign, and with a plain minus in front."""
    for pattern, replacement in (
        (r"\p{Zs}", " "),
        ("[−–]", "-"),
        ("’", "'"),
        (rf"^([(+-]?) *{_SIGN} *", r"\1"),
        (rf" *{_SIGN}(\)?)$", r"\1"),
        (r"^\( *(.*?) *\)$", r"-\1"),
        (r"^([\d.,' ]+)-$", r"-\1"),
        (r"^'|^(-) ", r"\1"),
    ):
        text = pc.replace_substring_regex(text, pattern, replacement)
    return text


def _parse_text(cells: Cells) -> Floats:
    absent = _absent(cells.values)
    text = pc.if_else(absent, None, cells.values) if absent.any() else cells.values
    expected = cells.dialect.decimal or cells.usual_decimal
    if expected == "." or not pc.any(pc.match_substring(text, ".")).as_py():
        # Plain numbers need none of the patterns.
        with suppress(pa.ArrowInvalid):
            return _floats(pc.replace_substring(text, ",", ".") if expected == "," else text)
    bare = _bare(pc.fill_null(text, "0"))
    mark = _decimal_mark(cells, bare)
    _check_signs(cells, bare)
    digits = pc.replace_substring_regex(bare, "[,' ]" if mark == "." else "[.' ]", "")
    return np.where(absent, np.nan, _floats(pc.replace_substring(digits, ",", ".")))


def _decimal_mark(cells: Cells, bare: Values) -> str:
    point, comma = matching(bare, _pattern(".")), matching(bare, _pattern(","))
    cells.refuse(~point & ~comma, "is not a number. Correct it.")
    if mark := cells.dialect.decimal:
        cells.refuse(~(point if mark == "." else comma), f"is not a number with the decimal mark {mark!r}.")
        return mark
    if not point.all() and not comma.all():
        usual, odd = (~comma, ~point) if point.sum() >= comma.sum() else (~point, ~comma)
        other = int(usual.argmax())
        cells.refuse(
            odd,
            f"has another decimal mark than {cells.shown(other)} in row {cells.rows[other]}. "
            "Use one mark in the whole column.",
        )
    if point.all() != comma.all():
        return "." if point.all() else ","
    if cells.usual_decimal is None:
        cells.refuse(
            matching(bare, ".*[.,].*"),
            "may be a fraction or a number of thousands. "
            "Name the decimal mark with --decimal . or --decimal , (in Python, decimal=).",
        )
    return cells.usual_decimal or "."


def _check_signs(cells: Cells, bare: Values) -> None:
    """Refuse a column in two units, such as $ and €, or 5% and 0.05."""
    found = pc.extract_regex(cells.values, f"(?P<sign>{_SIGN})")
    codes, signs = distinct(pc.utf8_upper(pc.struct_field(found, "sign")))
    counting = matching(bare, ".*[1-9].*")
    if "%" not in signs and "" in signs:
        counting &= codes != signs.index("")
    if counting.any():
        other = int(counting.argmax())
        cells.refuse(
            counting & (codes != codes[other]),
            f"is in another unit than {cells.shown(other)} in row {cells.rows[other]}. "
            "Use one unit in the whole column.",
        )
    if "%" in signs:
        cells.notes.append(f"The column {quoted(cells.name)} is in per cent: 5% is read as 5.")
