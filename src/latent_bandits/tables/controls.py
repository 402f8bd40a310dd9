"""Columns that are adjusted for and not planned."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from latent_bandits.base.arrays import Bools, Floats, Ints
from latent_bandits.base.errors import InputError
from latent_bandits.base.formatting import quoted
from latent_bandits.tables.name_matching import folded
from latent_bandits.tables.reading import SWITCH_WORDS, Column
from latent_bandits.tables.sizes import MAX_CONTROLS, MAX_NUMBERS, check_size
from latent_bandits.tables.time.calendars import WEEKDAYS
from latent_bandits.tables.time.clock import Clock

_FEW_LABELS = 12


@dataclass(frozen=True, eq=False)
class Control:
    """One control, as a table or a study has it.

    Attributes:
        values: For each round its number, or its place in `labels`. NaN is missing, and the place after the
            last is a word that a log never had.
        labels: The words of a category, and None for numbers and switches.
    """

    name: str
    values: Floats
    labels: tuple[str, ...] | None = None

    @classmethod
    def read(cls, cells: Column, *, categorical: bool = False) -> Self:
        """Of the kind that the cells show, unless they are known to name categories."""
        if categorical:
            return cls.category(cells.name, *cells.categories())
        try:
            if cells.holds_numbers():
                return cls(cells.name, cells.numbers(missing=True))
        except InputError as error:
            if len(cells.labels()[1]) > _FEW_LABELS:
                raise
            raise InputError(f"{error} If its values are labels, name it with --categorical.") from None
        codes, labels = cells.labels()
        if cells.switch_labels(codes, labels):
            return cls(
                cells.name, np.array([*(SWITCH_WORDS[folded(label)] for label in labels), np.nan])[codes]
            )
        return cls.category(cells.name, codes, labels)

    @classmethod
    def numeric(cls, cells: Column) -> Self:
        """One that is known to hold numbers or a switch."""
        if cells.holds_switch_words():
            codes, labels = cells.labels()
            states = np.array([*(SWITCH_WORDS.get(folded(label), np.nan) for label in labels), np.nan])[codes]
            cells.refuse(np.isnan(states) & (codes >= 0), "is neither on nor off. Correct it.")
            return cls(cells.name, states)
        control = cls.read(cells)
        cells.refuse(~np.isnan(control.values) & (control.labels is not None), "is not a number. Correct it.")
        return control if control.labels is None else cls(control.name, control.values)

    @classmethod
    def category(cls, name: str, codes: Ints, labels: Sequence[str]) -> Self:
        """A negative code is missing."""
        return cls(name, np.where(codes < 0, np.nan, codes), tuple(labels))

    @classmethod
    def trend(cls, times: Ints, last_round: int) -> Self:
        """From 0 at a log's earliest round to 1 at its latest."""
        return cls("trend", times / max(1, last_round))

    @classmethod
    def weekday(cls, clock: Clock, times: Ints) -> Self:
        days, codes = np.unique(clock.weekdays(times), return_inverse=True)
        return cls.category("weekday", codes, [WEEKDAYS[day] for day in days])

    @classmethod
    def holidays(
        cls, place: str, clock: Clock | None, times: Ints, known: Sequence[str] | None = None
    ) -> list[Self]:
        """Whether each round has a holiday, and which. One that is not `known` is like any other."""
        from latent_bandits.tables.time.holidays import (  # the library is slow to import
            ORDINARY,
            holiday_names,
        )

        names = holiday_names(place, clock, times)
        labels = [ORDINARY, *np.setdiff1d(names, [ORDINARY]).tolist()] if known is None else known
        codes = pd.Index(labels).get_indexer(pd.Index(names)).clip(0)
        return [
            cls("holiday", (names != ORDINARY).astype(np.float64)),
            cls.category("which holiday", codes, labels),
        ]

    def __getitem__(self, rows: Ints) -> Self:
        return replace(self, values=self.values[rows])

    @property
    def names(self) -> list[str]:
        """Those of its columns in a fit: a category has a 0/1 column for each word but the first."""
        return [self.name] if self.labels is None else [f"{self.name}={label}" for label in self.labels[1:]]

    def columns(self) -> Floats:
        """Shape (rounds, names), with NaN for a missing value. A new word is the mean of the others."""
        values = self.values[:, None]
        if self.labels is None:
            return values
        known = np.where(
            values == len(self.labels), 1 / len(self.labels), values == np.arange(1, len(self.labels))
        )
        return np.where(np.isnan(values), np.nan, known)


def as_matrix(controls: Sequence[Control], rows: int) -> tuple[Floats, Bools]:
    """The controls side by side, and which rows lack one.

    Those rows give no equation, so any finite value can fill them. The mean leaves the scale alone.
    """
    width, remedy = 0, "Each word is one, so merge the rare ones."
    for control in controls:
        width += len(control.names)
        if control.labels is not None:
            subject = f"With {quoted(control.name)}, the log"
            check_size(subject, width, MAX_CONTROLS, "controls", remedy)
            check_size(subject, rows * width, MAX_NUMBERS, "values of controls", remedy)
    matrix = np.column_stack([np.zeros((rows, 0)), *(control.columns() for control in controls)])
    missing = np.isnan(matrix)
    if missing.any():
        np.copyto(matrix, np.nanmean(matrix, axis=0), where=missing)
    return matrix, np.asarray(missing.any(axis=1))
