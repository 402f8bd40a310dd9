"""A column as the rest of the package sees it: cells that can be read as numbers, times or a switch."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from latent_bandits.base.arrays import Floats, Ints
from latent_bandits.base.formatting import listed
from latent_bandits.tables.name_matching import folded
from latent_bandits.tables.reading.cells import MISSING_WORDS, NO_LABEL, Cells, among, distinct
from latent_bandits.tables.reading.numbers import are_numbers, parse_numbers
from latent_bandits.tables.reading.time_parsing import parse_times
from latent_bandits.tables.time.calendars import YearPart

_PAIRS = (
    ("off", "on"),
    ("no", "yes"),
    ("false", "true"),
    ("n", "y"),
    ("f", "t"),
    ("disabled", "enabled"),
    ("inactive", "active"),
    ("nein", "ja"),
    ("falsch", "wahr"),
    ("aus", "an"),
    ("non", "oui"),
    ("faux", "vrai"),
    ("falso", "verdadero"),
    ("no", "sí"),
    ("0", "1"),
)
SWITCH_WORDS = {word: state for pair in _PAIRS for state, word in enumerate(pair)}
# Beside on and off, a word that is rarer than this is a typo and not a third arm.
_LEAST_ARM_SHARE = 0.1
_SAMPLE_ROWS = 1000


def holds_numbers(cells: Cells) -> bool:
    """Whether the column is one of numbers, be it with typos."""
    if (
        not cells.is_text
        or not len(cells)
        or (are_numbers(cells.values[:_SAMPLE_ROWS]).mean() > 0.5 and not has_switch_words(cells))
    ):
        return True
    codes, labels = cells.labels()
    if not labels:
        return True
    numeric = are_numbers(pa.array(labels))
    if not numeric.any() or all(folded(label) in SWITCH_WORDS for label in labels):
        return bool(numeric.all())
    if numeric[codes[codes >= 0]].mean() < 0.5:
        words = [label for label, number in zip(labels, numeric, strict=True) if not number]
        cells.refuse(
            numeric[codes] & (codes >= 0),
            f"is a number among words such as {listed(words[:3])}. Use only numbers, or only words.",
        )
    return True


def switch_labels(cells: Cells, codes: Ints, labels: list[str]) -> tuple[str, str] | None:
    """The words for off and on, or None if the labels name categories."""
    if len(labels) == 1:
        cells.refuse(
            codes < 0,
            f"may mean off or unknown, since the column's only word is {listed(labels)}. "
            "Write on or off in every row.",
        )
    states = np.array([SWITCH_WORDS.get(folded(label), -1) for label in labels])
    uses = np.bincount(codes[codes >= 0])
    if len(labels) == 1 and states[0] >= 0:
        off, on = next(pair for pair in _PAIRS if folded(labels[0]) in pair)
        return (off, labels[0]) if states[0] else (labels[0], on)
    if not {0, 1} <= set(states.tolist()):
        return None
    off, on = (labels[int(np.argmax(uses * (states == state)))] for state in (0, 1))
    others = uses[states < 0]
    if len(others) and others.max() > max(1, _LEAST_ARM_SHARE * uses.sum()):
        return None
    if len(others) and len(off) == 1 and all(len(label) == 1 for label in labels):
        return None
    cells.refuse((codes >= 0) & (states[codes] < 0), f"must be one of {listed((off, on))}. Correct it.")
    return off, on


def has_switch_words(cells: Cells) -> bool:
    words = SWITCH_WORDS.keys() - {"0", "1"}
    return bool(among(cells.values, words).any())


class Column(Cells):
    """What `Table.column` and `Column.given` return."""

    def holds_numbers(self) -> bool:
        """Whether the column is one of numbers, be it with typos."""
        return holds_numbers(self)

    def holds_switch_words(self) -> bool:
        """Whether any cell is a word such as on or no."""
        return self.is_text and has_switch_words(self)

    def numbers(self, *, missing: bool = False) -> Floats:
        """Finite numbers, with NaN for a missing one if `missing` allows that."""
        return parse_numbers(self, missing=missing)

    def times(self, part: YearPart | None = None) -> pd.Index:
        """Numbers, or a DatetimeIndex in microseconds."""
        return parse_times(self, part)

    def categories(self, known: Sequence[str] | None = None) -> tuple[Ints, list[str]]:
        """Like `labels`, for a column that is known to name categories, where `na` may be one and 1.0 is 1.

        If the categories are `known`, a word for a missing value is missing unless it is among them.
        """
        missing = NO_LABEL if known is None else MISSING_WORDS - set(map(folded, known))
        codes, labels = self.labels(missing)
        spelt, places = np.unique(
            [re.sub(r"^(-?\d+)\.0+$", r"\1", label) for label in labels], return_inverse=True
        )
        return np.append(places, -1)[codes], spelt.tolist()

    def switch_labels(self, codes: Ints, labels: list[str]) -> tuple[str, str] | None:
        """The words for off and on among what `labels()` gave, or None if those name categories."""
        return switch_labels(self, codes, labels)

    def spellings(self) -> int:
        """How many different texts the cells hold, with case and spaces counting."""
        return len(distinct(self.values)[1]) if self.is_text else 0
