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


class Layout(Record):
    """How a log's table became numbers, so that a further one can be read in the same way.

    Attributes:
        labels: For each control, the trend and the weekday included, its words if it is a category.
        last_round: The round at which the trend is 1.
        available: The control that says whether the levers could act.
    """

    columns: Columns
    labels: tuple[tuple[str, ...] | None, ...]
    unit_names: tuple[str, ...]
    last_round: int
    available: str | None = None

    @property
    def spans(self) -> list[range]:
        """For each control, its columns in the log."""
        edges = np.cumsum([0, *(1 if labels is None else len(labels) - 1 for labels in self.labels)]).tolist()
        return list(map(range, edges[:-1], edges[1:]))

    def span_of(self, control: str) -> range:
        """The columns of a control, or of "trend" or "weekday" where those were asked for."""
        columns = self.columns
        return self.spans[
            [*columns.controls, *["trend"] * columns.trend, *["weekday"] * columns.weekday].index(control)
        ]


@dataclass(eq=False)
class Logbook:
    """A log, and what is needed to speak of it in the user's terms.

    Attributes:
        log: Its time 0 is the earliest. Without a clock, a round's time is its place in its unit.
        columns: With the names as the table spells them.
        controls: Those of `columns`, and then the trend and the weekday.
        unit_names: Empty without a unit column.
        notes: Remarks in plain words on gaps, missing values and skipped rows.
        rows: Each round's row in the user's editor, if it came from a table.
    """

    log: Log
    vocabulary: Vocabulary
    columns: Columns
    controls: list[Control]
    clock: Clock | None
    unit_names: list[str]
    notes: list[str]
    rows: Ints | None = None
    available: str | None = None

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
            controls.append(Control.trend(times, int(times.max())))
        if columns.weekday and clock is not None:
            controls.append(Control.weekday(clock, times))
        matrix, unknown = as_matrix(controls, len(times))
        log = Log(actions, np.where(unknown, np.nan, rewards), matrix, times, units, np.ones(len(times)))
        return cls(log, vocabulary, columns, controls, clock, unit_names, [])

    def time_of(self, place: int) -> str:
        """The time of one of the log's rounds, as a message names it."""
        time = int(self.log.times[place])
        if self.clock is None:
            return f"round {time}"
        return f"{self.clock.name} {self.clock.times(time, 1).astype(str)[0]}"

    @property
    def layout(self) -> Layout:
        return Layout(
            columns=self.columns,
            labels=tuple(control.labels for control in self.controls),
            unit_names=tuple(self.unit_names),
            last_round=int(self.log.times.max()),
            available=self.available,
        )

    @property
    def control_names(self) -> list[str]:
        """A name for each column of the log's controls."""
        return [name for control in self.controls for name in control.names]
