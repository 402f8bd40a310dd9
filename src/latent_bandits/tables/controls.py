"""Columns that are adjusted for and not planned."""

import numpy as np

from latent_bandits.base.arrays import Bools, Floats, Ints
from latent_bandits.base.formatting import quoted
from latent_bandits.tables.clock import Clock
from latent_bandits.tables.name_matching import folded
from latent_bandits.tables.reading import SWITCH_WORDS, Column
from latent_bandits.tables.sizes import MAX_CONTROLS, MAX_NUMBERS, check_size

_WEEKDAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"]

Named = list[tuple[str, Floats]]


def control_columns(cells: Column, before: int) -> Named:
    """A number or a switch is one column; words give a 0/1 column for each but the first. NaN is missing.

    `before` is the number of controls so far, which count towards the limit.
    """
    if cells.holds_numbers():
        return [(cells.name, cells.numbers(missing=True))]
    codes, labels = cells.labels()
    if cells.switch_labels(codes, labels):
        return [(cells.name, np.array([*(SWITCH_WORDS[folded(label)] for label in labels), np.nan])[codes])]
    return category_columns(cells.name, codes, labels, before)


def category_columns(name: str, codes: Ints, labels: list[str], before: int) -> Named:
    subject, remedy = f"With {quoted(name)}, the log", "Each word is one, so merge the rare ones."
    check_size(subject, before + len(labels) - 1, MAX_CONTROLS, "controls", remedy)
    check_size(subject, len(codes) * (before + len(labels) - 1), MAX_NUMBERS, "values of controls", remedy)
    return _dummies(name, codes, labels)


def trend_column(rounds: Ints) -> Named:
    """From 0 at the earliest round to 1 at the latest."""
    return [("trend", rounds / max(1, rounds.max()))]


def weekday_columns(clock: Clock, rounds: Ints) -> Named:
    days, codes = np.unique(clock.weekdays(rounds), return_inverse=True)
    return _dummies("weekday", codes, [_WEEKDAYS[day] for day in days])


def as_matrix(named: Named, rows: int) -> tuple[Floats, Bools]:
    """The controls side by side, and which rows lack one.

    Those rows give no equation, so any finite value can fill them. The mean leaves the scale alone.
    """
    controls = np.column_stack([np.zeros((rows, 0)), *(values for _, values in named)])
    missing = np.isnan(controls)
    if missing.any():
        np.copyto(controls, np.nanmean(controls, axis=0), where=missing)
    return controls, np.asarray(missing.any(axis=1))


def _dummies(name: str, codes: Ints, labels: list[str]) -> Named:
    return [
        (f"{name}={label}", np.where(codes < 0, np.nan, codes == code))
        for code, label in enumerate(labels)
        if code
    ]
