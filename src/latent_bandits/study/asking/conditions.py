"""What the user knows when asking: the rounds' controls, and which units are unavailable."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

from latent_bandits.base.errors import InputError
from latent_bandits.base.formatting import quoted
from latent_bandits.study.data.controls import told_values
from latent_bandits.study.data.roster import Roster
from latent_bandits.study.data.rounds import Controls, Round
from latent_bandits.study.data.settings import AVAILABLE, ROUND, StudySettings
from latent_bandits.study.storage.ledger import Ledger
from latent_bandits.study.telling.entries import controls_of, given_controls, round_numbers
from latent_bandits.study.telling.recording import record
from latent_bandits.tables.logs import availability
from latent_bandits.tables.reading import Dialect, Source, read_table

# A unit and a round, where None stands for each that is asked for.
Place = tuple[str | None, int | None]

_LOG = logging.getLogger("latent_bandits")
_REMEDY = "An issued action stays. Leave the value out, or tell it as a correction."


@dataclass(frozen=True)
class Conditions:
    """The closest place wins: a unit's row over one for all units, and then a dated row over an undated one.

    Attributes:
        lists_units: Whether it comes from a table with a column of units.
    """

    controls: dict[Place, Controls] = field(default_factory=dict)
    available: dict[Place, bool] = field(default_factory=dict)
    lists_units: bool = False

    @classmethod
    def read(cls, settings: StudySettings, roster: Roster, source: Source, dialect: Dialect) -> Self:
        columns = settings.columns
        known = [*filter(None, [columns.unit]), *columns.controls, AVAILABLE]
        places = [ROUND, *filter(None, [columns.time])]
        table = read_table(source, [], dialect, optional=[*places, *known])
        table.drop_missing_rows()
        # An issued action stays, so what may be a slip is refused and not merely remarked on.
        table.refuse_near_misses([*places, *known], [columns.reward, *columns.actions])
        if not any(map(table.has, known)):
            raise InputError(f"{table.origin} must have one of the columns {', '.join(known)}, but has none.")
        lists_units = columns.unit is not None and table.has(columns.unit)
        if (
            not lists_units
            and columns.unit
            and not any(map(table.has, places))
            and (len(table) > 1 or table.has(AVAILABLE))
        ):
            raise InputError(
                f"{table.origin} must say whose each row is, but has no column {quoted(columns.unit)}."
            )
        names: list[str | None] = [None] * len(table)
        if lists_units:
            names = [unit.name for unit in roster.find(table.column(columns.unit or ""))]
        numbers: list[int | None] = [*round_numbers(settings, table)] or [None] * len(table)
        values = {name: told_values(table.column(name)) for name in columns.controls if table.has(name)}
        flags = availability(table.column(AVAILABLE)).tolist() if table.has(AVAILABLE) else None
        conditions = cls(lists_units=lists_units)
        for row, place in enumerate(zip(names, numbers, strict=True)):
            controls = controls_of(values, row)
            differs = flags is not None and conditions.available.setdefault(place, flags[row]) != flags[row]
            if differs or conditions.controls.setdefault(place, controls) != controls:
                raise InputError(
                    f"{table.origin}, row {table.rows[row]}: an earlier row for the same unit and round has "
                    "other values. Keep one of them, or add the column of units or rounds that tells them "
                    "apart."
                )
        return conditions

    def with_arguments(
        self, settings: StudySettings, controls: Mapping[str, float | str], unavailable: Iterable[str]
    ) -> Self:
        """With `controls` for all that is asked for, and with units that are unavailable in any case."""
        shared = self.controls.get((None, None), {}) | given_controls(settings, controls)
        away = set(unavailable)
        available = {place: flag for place, flag in self.available.items() if place[0] not in away}
        return replace(
            self,
            controls=self.controls | ({(None, None): shared} if shared else {}),
            available=available | {(name, None): False for name in away},
        )

    def units(self) -> list[str]:
        """Those that its table lists."""
        return list(dict.fromkeys(name for name, _ in self.controls if name is not None))

    def lists(self, name: str, number: int) -> bool:
        return (name, number) in self.controls or (name, None) in self.controls

    @cached_property
    def dated(self) -> set[int | None]:
        """The rounds that have a row of their own."""
        return {number for _, number in self.controls}

    def controls_at(self, name: str, number: int, *, dated_only: bool = False) -> Controls:
        known: Controls = {}
        for place in _places(name, number):
            if place[1] is not None or not dated_only:
                known |= self.controls.get(place, {})
        return known

    def is_available(self, name: str, number: int) -> bool:
        return next(
            (self.available[own] for own in _places(name, number)[::-1] if own in self.available), True
        )

    def store(self, ledger: Ledger, settings: StudySettings, rounds: Iterable[Round]) -> None:
        """Keep the controls with the `rounds`, so that they need not be told again."""
        told = (
            Round(own.series, own.number, controls=self.controls_at(own.series, own.number)) for own in rounds
        )
        if given := [own for own in told if own.controls]:
            for note in record(ledger, settings, given, correct=False, remedy=_REMEDY).notes:
                _LOG.warning("%s", note)


def _places(name: str, number: int) -> list[Place]:
    return [(None, None), (None, number), (name, None), (name, number)]
