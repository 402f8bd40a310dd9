"""Controls as a study stores them, a number or a folded word for each round."""

import math
from collections import Counter

import numpy as np

from latent_bandits.base.errors import InputError
from latent_bandits.base.formatting import quoted
from latent_bandits.tables.controls import Control
from latent_bandits.tables.name_matching import folded, slip_for
from latent_bandits.tables.reading import SWITCH_WORDS, Column
from latent_bandits.text import studies as text

Values = list[float | str | None]

# No stored word has a capital.
_RARE = "Other"


def told_values(cells: Column) -> Values:
    """None is an empty cell."""
    if cells.holds_numbers():
        return [None if math.isnan(value) else value for value in cells.numbers(missing=True).tolist()]
    codes, labels = cells.labels()
    return [None if code < 0 else folded(labels[code]) for code in codes]


def logged_values(control: Control) -> Values:
    """A log's control, in the form that is stored."""
    words = None if control.labels is None else list(map(folded, control.labels))
    return [
        None if math.isnan(value) else value if words is None else words[int(value)]
        for value in control.values.tolist()
    ]


def stored_control(name: str, values: Values, most_columns: int) -> Control:
    """The inverse of `logged_values`. The rarest words count as one if a fit has no columns for them all."""
    words = sorted({value for value in values if isinstance(value, str)})
    if set(words) <= SWITCH_WORDS.keys():
        numbers = [SWITCH_WORDS[value] if isinstance(value, str) else value for value in values]
        return Control(name, np.array(numbers, dtype=np.float64))
    if len(words) > most_columns + 1:
        common = sorted(words, key=Counter(values).__getitem__, reverse=True)[:most_columns]
        words, kept = [*sorted(common), _RARE], {*common, None}
        values = [value if value in kept else _RARE for value in values]
    places: dict[object, int] = {word: place for place, word in enumerate(words)}
    return Control.category(name, np.array([places.get(value, -1) for value in values]), words)


def check_values(name: str, values: set[float | str]) -> None:
    """Refuse what could not be fitted: a typo must not turn a control of numbers into one of words."""
    words = sorted(value for value in values if isinstance(value, str) and value not in SWITCH_WORDS)
    if words and (numbers := [value for value in values if not isinstance(value, str)]):
        raise InputError(
            f"The control {name} must be a number in every round or a word in every round, but would have "
            f"both {min(numbers):g} and {quoted(words[0])}. Nothing was stored. If the earlier values are "
            "wrong, correct them all in one table."
        )


def misspelt_words(name: str, before: set[float | str], after: set[float | str]) -> list[str]:
    """A remark on each new word that is much like an earlier one."""
    earlier = sorted(value for value in before if isinstance(value, str))
    return [
        text.misspelt_word(name, word, close)
        for word in sorted(value for value in after - before if isinstance(value, str))
        for close in slip_for(word, earlier)
        if not any(map(str.isdigit, word))
    ]
