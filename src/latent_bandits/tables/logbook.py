"""A log together with the user's names, words and dates."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np

from latent_bandits.base.arrays import Floats, Ints
from latent_bandits.base.checks import as_count
from latent_bandits.base.documents import Record
from latent_bandits.base.errors import InputError
from latent_bandits.base.formatting import quoted
from latent_bandits.model.log import Log
from latent_bandits.tables.controls import Control, as_matrix
from latent_bandits.tables.name_matching import is_pattern, matches, narrowest_first, selected
from latent_bandits.tables.time.calendars import WEEKDAYS
from latent_bandits.tables.time.clock import Clock
from latent_bandits.tables.vocabulary import Vocabulary


def as_name(name: Any) -> Any:
    """A whole number is the name of a column too: its position, or its label in a data frame."""
    return str(name) if isinstance(name, Integral) and not isinstance(name, bool) else name


def as_names(argument: str, names: Sequence[str | int]) -> tuple[str, ...]:
    """A lone string is one name, and not a sequence of letters."""
    if not isinstance(names, Iterable):
        raise InputError(f"{argument} must be a list of names, but is {names!r}.")
    return (names,) if isinstance(names, str) else tuple(map(as_name, names))


def expanded(
    wanted: Sequence[str], names: Sequence[str], taken: Iterable[str | None]
) -> dict[str, list[str]]:
    """What each of `wanted` stands for. A pattern leaves out what is `taken`, or named more closely."""
    claimed = {place for name in filter(None, taken) for place in selected(name, names)}
    found = {}
    for name in narrowest_first(dict.fromkeys(wanted), names):
        places = selected(name, names)
        found[name] = [name]
        if is_pattern(name, names):
            found[name] = [names[place] for place in places if place not in claimed]
            if not found[name]:
                raise InputError(f"Every column that {quoted(name)} matches has another role. Leave it out.")
        claimed.update(places)
    return found


class Columns(Record):
    """What each column of a log is for."""

    actions: tuple[str, ...]
    reward: str
    time: str | None = None
    unit: str | None = None
    controls: tuple[str, ...] = ()
    trend: bool = False
    weekday: bool = False
    holidays: str | None = None

    def among(self, names: Sequence[str], kept: Iterable[str | None] = ()) -> Self:
        """With each pattern replaced by the columns that it matches and that have no other role.

        The `kept` columns become controls later on, so no pattern of actions takes them.
        """
        later = [name for name in filter(None, kept) if not is_pattern(name, names)]
        found = expanded([*self.actions, *self.controls], names, [self.reward, self.time, self.unit])
        for name in self.actions:
            if is_pattern(name, names):
                found[name] = [own for own in found[name] if not matches(own, later)]
        actions, controls = (
            tuple(own for name in role for own in found[name]) for role in (self.actions, self.controls)
        )
        return self.model_copy(update={"actions": actions, "controls": controls})


class Layout(Record):
    """How a log's table became numbers, so that a further one can be read in the same way.

    Attributes:
        labels: For each control, the trend, the weekday and the holidays included, its words if it is a
            category.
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

    @property
    def controls(self) -> list[str]:
        """The names that go with `labels` and `spans`."""
        columns = self.columns
        holidays = ["holiday", "which holiday"] * bool(columns.holidays)
        return [*columns.controls, *["trend"] * columns.trend, *["weekday"] * columns.weekday, *holidays]

    def span_of(self, control: str) -> range:
        """The columns of a control, or of "trend" or "weekday" where those were asked for."""
        return self.spans[self.controls.index(control)]

    def dated_controls(self, clock: Clock | None, times: Ints) -> Floats:
        """The last columns of the controls, which follow from the times. A day new to the log is NaN."""
        columns = [np.zeros((len(times), 0))]
        if self.columns.trend:
            columns.append(Control.trend(times, self.last_round).columns())
        if self.columns.weekday and clock is not None:
            seen = self.labels[self.controls.index("weekday", len(self.columns.controls))] or ()
            places = np.array([seen.index(day) if day in seen else -1 for day in WEEKDAYS])
            columns.append(Control.category("weekday", places[clock.weekdays(times)], seen).columns())
        if self.columns.holidays:
            columns += [
                own.columns()
                for own in Control.holidays(self.columns.holidays, clock, times, self.labels[-1])
            ]
        return np.hstack(columns)


@dataclass(eq=False)
class Logbook:
    """A log, and what is needed to speak of it in the user's terms.

    Attributes:
        log: Its time 0 is the earliest. Without a clock, a round's time is its place in its unit.
        columns: With the names as the table spells them.
        controls: Those of `columns`, and then the trend, the weekday and the holidays.
        unit_names: Empty without a unit column.
        notes: Remarks in plain words on gaps, missing values and skipped rows.
        rows: Each round's row in the user's editor, if it came from a table.
        loss: The note that names the column, if missing values took most of the rows.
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
    loss: str | None = None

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
        if columns.holidays:
            controls += Control.holidays(columns.holidays, clock, times)
        matrix, unknown = as_matrix(controls, len(times))
        log = Log.unweighted(actions, np.where(unknown, np.nan, rewards), matrix, times, units)
        return cls(log, vocabulary, columns, controls, clock, unit_names, [])

    def confirm(self, rows: Iterable[int]) -> None:
        """Vouch for the rewards in these rows of the table."""
        for row in rows if isinstance(rows, Iterable) else [rows]:
            found = np.equal(as_count("A row to confirm", row), [] if self.rows is None else self.rows)
            if np.isnan(self.log.rewards[found]).all():
                raise InputError(
                    f"Row {row:g} has no reward to confirm. Give the row that the warning names."
                )
            self.log.confirmed[found] = True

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
