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


def amount(number: float, *, signed: bool = False, digits: int = 3) -> str:
    """To so many significant digits, with millions and more in words."""
    if not math.isfinite(number):
        return "unknown"
    rounded, sign = float(f"{number:.{digits}g}"), "+" if signed and number else ""
    if not 1e-6 <= abs(rounded) < 1e15:
        return f"{rounded:{sign}z.{digits}g}"
    for size, word in ((1e12, "trillion"), (1e9, "billion"), (1e6, "million")):
        if abs(rounded) >= size and digits <= 5:
            return f"{rounded / size:{sign}.{digits + 3}g} {word}"
    decimals = max(digits - 1 - math.floor(math.log10(abs(rounded))), 0)
    text = f"{rounded:{sign},.{decimals}f}"
    return text.rstrip("0").rstrip(".") if decimals else text


def known(number: float, margin: float, *, signed: bool = False) -> str:
    """`number` as far as it is known: to the second digit of its `margin`."""
    if not (math.isfinite(number) and 0 < margin < math.inf):
        return amount(number, signed=signed)
    place = math.floor(math.log10(margin)) - 1
    rounded = round(number, -place)
    digits = min(math.floor(math.log10(abs(rounded))) - place + 1, 12) if rounded else 1
    return amount(rounded, signed=signed, digits=max(digits, 1))


def estimate(interval: Sequence[float], *, signed: bool = False) -> str:
    """The first of an (estimate, low, high), as far as it is known."""
    return known(interval[0], (interval[2] - interval[1]) / 2, signed=signed)


def span(interval: Sequence[float]) -> str:
    """The range of an (estimate, low, high)."""
    margin = (interval[2] - interval[1]) / 2
    if not math.isfinite(margin):
        return "unknown"
    low, high = (known(end, margin) for end in interval[1:3])
    size, _, word = low.partition(" ")
    return f"{size if word and high.endswith(word) else low} to {high}"


def likely(interval: Sequence[float], *, signed: bool = False) -> str:
    """Such as "120 (likely 95 to 145)"."""
    doubt = f"likely {span(interval)}" if math.isfinite(interval[1]) else "not to be relied on"
    return f"{estimate(interval, signed=signed)} ({doubt})"


def percent(share: float, *, signed: bool = False) -> str:
    """To two significant digits, and a whole percent at least."""
    digits = 2 if abs(share) < 1 else 3
    return f"{amount(100 * share, signed=signed, digits=digits)}%" if math.isfinite(share) else "unknown"


def count(number: int, noun: str) -> str:
    """Such as "1 round" or "1,000 rounds"."""
    return f"{number:,} {noun}{'s' * (number != 1)}"


def in_words(items: Sequence[str], most: int | None = None) -> str:
    """Such as "a, b and c", or "a, b and 4 more" if there may be three terms at `most`."""
    if most and len(items) > most:
        items = [*items[: most - 1], f"{len(items) - most + 1:,} more"]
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
