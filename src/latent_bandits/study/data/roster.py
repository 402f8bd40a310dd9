"""A study's units, and finding them by name."""

import difflib
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

from latent_bandits.base.errors import InputError
from latent_bandits.base.formatting import listed, quoted
from latent_bandits.tables.name_matching import are_codes, folded
from latent_bandits.tables.reading import Column, Dialect, Source, read_table
from latent_bandits.text import studies as text

Names = str | int | Iterable[str | int]

_SHORTEST_COMPARED = 5


class Unit(NamedTuple):
    """A store or a user. A study of one series has a single unit, with no name.

    Attributes:
        number: Its place in the order of joining.
        active: False once it has left.
        rules: Its own rules that span rounds, as a JSON list.
    """

    number: int
    name: str
    active: bool
    held_out: bool
    rules: str = "[]"


class Roster:
    """All that ever joined. Their names are exact."""

    def __init__(self, units: list[Unit]) -> None:
        self.units = units

    @cached_property
    def by_name(self) -> dict[str, Unit]:
        return {unit.name: unit for unit in self.units}

    @cached_property
    def active(self) -> list[Unit]:
        return [unit for unit in self.units if unit.active]

    def find(self, cells: Column) -> list[Unit]:
        """The unit of each cell."""
        places, names = cells.identifiers(self.by_name)
        units = list(map(self.by_name.get, names))
        if unknown := [name for name, unit in zip(names, units, strict=True) if unit is None]:
            hint = self.hint(unknown[0])
            others = f" Nor do these: {listed(unknown[1:], 5)}." if len(unknown) > 1 else ""
            raise cells.error(
                places.tolist().index(names.index(unknown[0])),
                f"names no unit of the study.{hint}{others} Correct the spelling, or let it join first.",
            )
        return [unit for place in places.tolist() if (unit := units[place]) is not None]

    def hint(self, name: str) -> str:
        """A question that names the unit most like `name`, if one is."""
        close = difflib.get_close_matches(unit_key(name), self._by_key, n=1)
        return text.did_you_mean(self._by_key[close[0]].name) if close else ""

    def names_of(self, column: str | None, units: Names) -> list[str]:
        """Those of an argument, each of which must be a unit."""
        if isinstance(units, tuple | list) and not units:
            return []
        return [unit.name for unit in self.find(as_cells(column, units))]

    @cached_property
    def _by_key(self) -> dict[str, Unit]:
        return {unit_key(unit.name): unit for unit in self.units}


def unit_key(name: str) -> str:
    """What a name shares with its near misses. A spreadsheet turns 007 into 7."""
    return re.sub(r"^0+(?=\d+$)", "", folded(name))


def name_order(name: str) -> str:
    """Sorts store 9 before store 10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(24), name.casefold())


def exact_names(*given: Names | None) -> list[str] | None:
    """Those of some arguments as they stand, if each is a name or a plain list of names."""
    lists = [[own] if isinstance(own, str | int) else own for own in given]
    if not all(isinstance(own, list | tuple) for own in lists):
        return None
    return [str(name) for own in lists for name in own or ()]


def as_cells(column: str | None, units: Names) -> Column:
    """One name or several, as an argument gives them."""
    if column is None:
        raise InputError(
            "This study has no units. To have some, create a study with a name for them, as unit."
        )
    if hasattr(units, "columns"):
        raise InputError("units must be a name or a list of names, but is a table. Give that as table.")
    return Column.given(
        column, units if isinstance(units, Iterable) and not isinstance(units, str) else [units]
    )


def named_units(column: str | None, units: Names | None, table: Source | None, dialect: Dialect) -> Column:
    """From an argument, or from a table's column of units."""
    if (units is None) == (table is None):
        raise InputError("Give either the names of the units, or a table that lists them.")
    if table is None or column is None:
        return as_cells(column, () if units is None else units)
    return read_table(table, [column], dialect).column(column)


def check_newcomers(names: Sequence[str], known: Iterable[str]) -> None:
    """Refuse a new name that is a near miss of a `known` one, unless such names are seen to be different."""
    old, given = set(known), set(names)
    neighbours = {unit_key(name): name for name in old}
    if len(neighbours) < len(old) or are_codes(list(old | given)):
        return
    for name in names:
        if (neighbour := neighbours.get(unit_key(name), name)) not in given:
            raise InputError(
                f"{quoted(name)} differs from the unit {quoted(neighbour)} only in case, spaces or leading "
                "zeros. Spell it the same, or if they are two units, list both together."
            )


def look_alikes(names: Sequence[str]) -> list[tuple[str, str]]:
    """The pairs that are one slip of a letter apart and like no third name, as a typo would be."""
    groups = defaultdict[str, set[int]](set)
    for place, key in enumerate(map(unit_key, names)):
        cuts = [cut for cut, letter in enumerate(key) if not letter.isdigit()]
        if len(cuts) >= _SHORTEST_COMPARED - 1 and len(key) >= _SHORTEST_COMPARED:
            for shortened in (key, *(key[:cut] + key[cut + 1 :] for cut in cuts)):
                groups[shortened].add(place)
    alike = defaultdict[int, set[int]](set)
    for group in groups.values():
        for place in group if len(group) > 1 else ():
            alike[place] |= group if len(group) == 2 else {-1, -2, -3}
    pairs = sorted(
        (min(own), max(own)) for place, own in alike.items() if len(own) == 2 and place == max(own)
    )
    return [(names[first], names[second]) for first, second in pairs if len(alike[first]) == 2]
