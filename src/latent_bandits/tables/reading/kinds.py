"""Telling numbers, switches and named categories apart, so that a typo changes no column's kind."""

import numpy as np
import pyarrow as pa

from latent_bandits.base.arrays import Ints
from latent_bandits.base.formatting import listed
from latent_bandits.tables.name_matching import folded
from latent_bandits.tables.reading.cells import Cells, among
from latent_bandits.tables.reading.numbers import are_numbers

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
