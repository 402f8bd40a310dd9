"""Controls as a study stores them, a number or a folded word for each round, and as a fit takes them."""

import math
from collections.abc import Sequence

import numpy as np

from latent_bandits.base.arrays import Ints
from latent_bandits.base.errors import InputError
from latent_bandits.base.formatting import quoted
from latent_bandits.study.rounds import Round
from latent_bandits.study.settings import Settings
from latent_bandits.tables.controls import Named, category_columns, trend_column, weekday_columns
from latent_bandits.tables.logs import Logbook
from latent_bandits.tables.name_matching import folded
from latent_bandits.tables.reading import SWITCH_WORDS, Column
from latent_bandits.tables.sizes import MAX_CONTROLS, check_size

Values = list[float | str | None]


def told_values(cells: Column) -> Values:
    """None is an empty cell."""
    if cells.holds_numbers():
        return [None if math.isnan(value) else value for value in cells.numbers(missing=True).tolist()]
    codes, labels = cells.labels()
    return [None if code < 0 else folded(labels[code]) for code in codes]


def logged_values(book: Logbook, cells: Column) -> Values:
    """The values behind a log's columns for one control. Rounds without a reward may hold stand-ins."""
    columns = dict(zip(book.control_names, book.log.controls.T, strict=True))
    if cells.name in columns:
        values = columns[cells.name].tolist()
    else:
        labels, codes = cells.labels()[1], np.zeros(len(book.log), dtype=np.int64)
        for code, label in enumerate(labels[1:], 1):
            codes[columns[f"{cells.name}={label}"] == 1] = code
        values = [folded(labels[code]) for code in codes]
    return [
        None if unused else value for value, unused in zip(values, np.isnan(book.log.rewards), strict=True)
    ]


def check_values(settings: Settings, name: str, values: set[float | str]) -> None:
    """Refuse what could not be fitted: a typo must not turn a control of numbers into one of words."""
    words = sorted(value for value in values if isinstance(value, str) and value not in SWITCH_WORDS)
    if words and (numbers := [value for value in values if not isinstance(value, str)]):
        raise InputError(
            f"The control {name} must be a number in every round or a word in every round, but would have "
            f"both {min(numbers):g} and {quoted(words[0])}. Nothing was stored."
        )
    room = MAX_CONTROLS // len(settings.columns.controls)
    check_size(f"The control {name}", len(words), room, "different words", "Merge the rare ones.")


def fitted_columns(settings: Settings, rounds: Sequence[Round], numbers: Ints) -> Named:
    """The columns to adjust for, with the trend and the weekdays."""
    named: Named = []
    for name in settings.columns.controls:
        values = [known.controls.get(name) for known in rounds]
        words = sorted({value for value in values if isinstance(value, str)})
        if set(words) <= SWITCH_WORDS.keys():
            numeric = [SWITCH_WORDS[value] if isinstance(value, str) else value for value in values]
            named.append((name, np.array(numeric, dtype=np.float64)))
        else:
            codes = np.array([-1 if value is None else words.index(str(value)) for value in values])
            named += category_columns(name, codes, words, before=0)
    # A round without its controls has no reward either, so any value will do.
    named = [
        (name, np.nan_to_num(column, nan=float(np.nanmean(column))))
        for name, column in named
        if not np.isnan(column).all()
    ]
    if settings.columns.trend:
        named += trend_column(numbers - numbers.min())
    if settings.columns.weekday and settings.clock is not None:
        named += weekday_columns(settings.clock, numbers)
    return named
