"""A log together with the user's names, words and dates."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from latent_bandits.base.arrays import Floats, Ints
from latent_bandits.base.documents import Record
from latent_bandits.base.errors import InputError
from latent_bandits.model.log import Log
from latent_bandits.tables.clock import Clock
from latent_bandits.tables.controls import Control, as_matrix
from latent_bandits.tables.vocabulary import Vocabulary


def as_names(argument: str, names: Sequence[str]) -> tuple[str, ...]:
    """A lone string is one name, and not a sequence of letters."""
    if not isinstance(names, Iterable):
        raise InputError(f"{argument} must be a list of names, but is {names!r}.")
    return (names,) if isinstance(names, str) else tuple(names)


class Columns(Record):
    """What each column of a log is for."""

    actions: tuple[str, ...]
    reward: str
    time: str | None = None
    unit: str | None = None
    controls: tuple[str, ...] = ()
    trend: bool = False
    weekday: bool = False


@dataclass(eq=False)
class Logbook:
    """A log, and what is needed to speak of it in the user's terms.

    Attributes:
        log: Its time 0 is the earliest. Without a clock, a round's time is its place in its unit.
        columns: With the names as the table spells them.
        controls: Those of `columns`, and then the trend and the weekday.
        unit_names: Empty without a unit column.
        notes: Remarks in plain words on gaps, missing values and skipped rows.
    """

    log: Log
    vocabulary: Vocabulary
    columns: Columns
    controls: list[Control]
    clock: Clock | None
    unit_names: list[str]
    notes: list[str]

    @classmethod
    def of(
        cls,
        columns: Columns,
        vocabulary: Vocabulary,
        clock: Clock | None,
        *,
        actions: Floats,
        rewards: Floats,
        controls: Sequence[Control],
        times: Ints,
        units: Ints,
        unit_names: list[str],
    ) -> Self:
        """From rounds in order of unit and time. One that lacks a control loses its reward."""
        controls = list(controls)
        if columns.trend:
            controls.append(Control.trend(times))
        if columns.weekday and clock is not None:
            controls.append(Control.weekday(clock, times))
        matrix, unknown = as_matrix(controls, len(times))
        log = Log(actions, np.where(unknown, np.nan, rewards), matrix, times, units, np.ones(len(times)))
        return cls(log, vocabulary, columns, controls, clock, unit_names, [])

    @property
    def control_names(self) -> list[str]:
        """A name for each column of the log's controls."""
        return [name for control in self.controls for name in control.names]
