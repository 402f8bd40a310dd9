"""Numbers and names as a reader should see them."""

import math
import re
from collections.abc import Iterable, Sequence

# Controls, marks that reverse the text after them, and what UTF-8 or HTML cannot hold.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_LONGEST_QUOTE = 40


def printable(text: str) -> str:
    """`text` on one line, with a replacement mark for each character that has no shape."""
    return _UNPRINTABLE.sub("\ufffd", re.sub(r"\s", " ", text))


def escaped(text: str) -> str:
    """`text` with its line breaks, and a Python escape for each other character that has no shape."""
    return _UNPRINTABLE.sub(lambda match: "\n" if match[0] == "\n" else ascii(match[0])[1:-1], text)


def amount(number: float, *, signed: bool = False) -> str:
    """Three significant digits, or all the whole ones."""
    if not math.isfinite(number):
        return "unknown"
    if number == 0:
        return "0"
    sign = "+" if signed else ""
    return f"{number:{sign},.0f}" if 100 <= abs(number) < 1e15 else f"{number:{sign}.3g}"


def span(interval: tuple[float, float, float]) -> str:
    """The range of an (estimate, low, high)."""
    return f"{amount(interval[1])} to {amount(interval[2])}"


def count(number: int, noun: str) -> str:
    """Such as "1 round" or "1,000 rounds"."""
    return f"{number:,} {noun}{'s' * (number != 1)}"


def in_words(items: Sequence[str]) -> str:
    """Such as "a, b and c"."""
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def score(r2: float) -> str:
    """An R², which is NaN when the held-out rewards never vary."""
    return f"{r2:z.3f}" if math.isfinite(r2) else "unknown"


def quoted(value: object) -> str:
    """Cut short, and with control characters escaped."""
    text = str(value)
    return repr(text if len(text) <= _LONGEST_QUOTE else text[:_LONGEST_QUOTE] + "…")


def listed(values: Iterable[object], most: int = 12) -> str:
    every = list(values)
    shown = ", ".join(map(quoted, every[:most]))
    return shown if len(every) <= most else f"{shown} and {len(every) - most:,} more"


def rows_named(rows: Sequence[int], most: int = 3) -> str:
    """Such as "row 7" or "rows 7, 9, 12 and 40 more"."""
    more = f" and {len(rows) - most:,} more" if len(rows) > most else ""
    return f"row{'' if len(rows) == 1 else 's'} {', '.join(map(str, rows[:most]))}{more}"
