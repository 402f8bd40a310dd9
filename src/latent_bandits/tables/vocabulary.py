"""A user's names and words for the levers."""

from collections.abc import Mapping, Sequence
from typing import Literal, Self, TypeVar

import numpy as np
import pandas as pd
from pydantic import model_validator

from latent_bandits.base.arrays import Bools, Floats
from latent_bandits.base.checks import as_array
from latent_bandits.base.documents import Record
from latent_bandits.base.errors import InputError
from latent_bandits.base.formatting import listed, quoted
from latent_bandits.model.action_sets import MAX_LEVERS
from latent_bandits.tables.name_matching import folded, is_pattern, matches, narrowest_first, selected
from latent_bandits.tables.reading import MISSING_WORDS, NO_LABEL, SWITCH_WORDS, Column, Table
from latent_bandits.tables.sizes import MAX_NUMBERS, check_size

T = TypeVar("T")


class ActionColumn(Record):
    """A column of actions.

    Attributes:
        kind: A number is one lever, as written. A switch is one lever, 0 or 1. An arm column has a 0/1 lever
            for each label, named "column=label".
        labels: A switch's words for off and on, or the arms.
    """

    name: str
    kind: Literal["number", "switch", "arm"]
    labels: tuple[str, ...] = ()

    @model_validator(mode="after")
    def _check_labels(self) -> Self:
        if self.kind == "switch" and len(self.labels) != 2:
            raise ValueError("a switch must have two labels, for off and on")
        return self

    @classmethod
    def of(cls, cells: Column, *, categorical: bool = False) -> Self:
        """The kind that the cells show, unless they are known to name arms."""
        if categorical:
            return cls(name=cells.name, kind="arm", labels=tuple(cells.labels(NO_LABEL)[1]))
        if cells.holds_numbers():
            return cls(name=cells.name, kind="number")
        codes, labels = cells.labels()
        if words := cells.switch_labels(codes, labels):
            return cls(name=cells.name, kind="switch", labels=words)
        subject = f"The column {quoted(cells.name)}"
        check_size(
            subject, len(labels), MAX_LEVERS, "different words", "Each is an arm, so merge the rare ones."
        )
        uses = np.bincount(codes[codes >= 0])
        if uses.max() >= 5 and (rare := [labels[code] for code in np.flatnonzero(uses == 1)]):
            cells.notes.append(
                f"{subject} names these arms only once, so check their spelling: {listed(rare)}."
            )
        return cls(name=cells.name, kind="arm", labels=tuple(labels))

    @property
    def names(self) -> list[str]:
        return [f"{self.name}={label}" for label in self.labels] if self.kind == "arm" else [self.name]

    def levers(self, cells: Column, *, missing: bool = False) -> Floats:
        """Shape (rows, this column's levers), with NaN for a missing action if `missing` allows that."""
        if self.kind == "number":
            return cells.numbers(missing=missing)[:, None]
        own = {folded(label): place for place, label in enumerate(self.labels)}
        codes, found = cells.labels(MISSING_WORDS.difference(own))
        known = own if self.kind == "arm" else SWITCH_WORDS | own
        places = np.array([*(known.get(folded(label), -1) for label in found), -1])[codes]
        cells.refuse((places < 0) & ((codes >= 0) | (not missing)), f"must be one of {listed(self.labels)}.")
        chosen = places[:, None] == (np.arange(len(self.labels)) if self.kind == "arm" else 1)
        return np.where(places[:, None] < 0, np.nan, chosen)

    def written(self, levers: Floats) -> dict[str, object]:
        """The inverse of `levers`. A blend, such as a mean action, has no word and stays numbers."""
        pure = np.isin(levers, (0, 1)).all() and (self.kind != "arm" or (levers.sum(axis=1) == 1).all())
        if self.kind != "number" and pure:
            places = levers.argmax(axis=1) if self.kind == "arm" else levers[:, 0].astype(np.int64)
            return {self.name: np.array(self.labels, dtype=object)[places]}
        whole = (levers == np.rint(levers)).all() and (np.abs(levers) < 2**53).all()
        return dict(zip(self.names, (levers.astype(np.int64) if whole else levers).T, strict=True))


class Vocabulary(Record):
    """The action columns, in the order of their levers."""

    columns: tuple[ActionColumn, ...]

    @property
    def names(self) -> list[str]:
        return [name for column in self.columns for name in column.names]

    @property
    def arm_groups(self) -> list[list[int]]:
        """The levers of each arm column."""
        return [list(levers) for column, levers in self._spans() if column.kind == "arm"]

    def lever(self, name: str) -> int:
        """The lever of this name, whatever its case and spaces. An arm's bare label will do."""
        bare = [
            own
            for column in self.columns
            for own in (column.labels if column.kind == "arm" else column.names)
        ]
        tight = "=".join(part.strip() for part in name.split("="))
        found = matches(name, self.names) or matches(tight, self.names) or matches(name, bare)
        if len(found) == 1:
            return found[0]
        cause = "may mean several levers" if found else "is not a lever"
        raise InputError(f"{quoted(name)} {cause}. The levers are {listed(self.names, MAX_LEVERS)}.")

    def levers(self, name: str) -> list[int]:
        """The lever of this name, or all that it matches if it is a pattern."""
        labels = [label for column in self.columns for label in column.labels]
        found = selected(name, self.names) if is_pattern(name, [*self.names, *labels]) else []
        return found or [self.lever(name)]

    def by_lever(self, given: Mapping[str, T]) -> dict[int, T]:
        """Values by name or by pattern. A lever takes that of the closest."""
        names = reversed(narrowest_first(given, self.names))
        values, named = dict[int, T](), dict[int, str]()
        for name in names:
            for lever in self.levers(name):
                if lever in named and folded(named[lever]) == folded(name):
                    raise InputError(
                        f"{quoted(named[lever])} and {quoted(name)} are one lever. Name it once."
                    )
                values[lever], named[lever] = given[name], name
        return values

    def missing(self, actions: Floats) -> dict[str, Bools]:
        """For each column, the rows that lack it."""
        return {column.name: np.isnan(actions[:, levers.start]) for column, levers in self._spans() if levers}

    def value(self, lever: int, text: str | float) -> float:
        """One lever's value: "on" is 1.0 and "2.5" is 2.5."""
        column = next(column for column, levers in self._spans() if lever in levers)
        if column.kind == "arm":
            column = ActionColumn(name=self.names[lever], kind="switch", labels=("off", "on"))
        return float(column.levers(Column.given(column.name, [text]))[0, 0])

    def frame(self, actions: Floats) -> pd.DataFrame:
        """A row for each action, in the user's columns and words."""
        played = as_array("actions", actions, ("rounds", len(self.names)))
        written: dict[str, object] = {}
        for column, levers in self._spans():
            written |= column.written(played[:, levers])
        return pd.DataFrame(written)

    def read(self, table: Table, *, missing: bool = False) -> Floats:
        """A table's actions, of shape (rows, levers). `missing` lets an empty cell through as NaN."""
        size = len(table) * len(self.names)
        check_size(table.origin, size, MAX_NUMBERS, "values of levers", "Use fewer rows or arms.")
        actions = np.empty((len(table), len(self.names)))
        for column, levers in self._spans():
            actions[:, levers.start : levers.stop] = column.levers(table.column(column.name), missing=missing)
        return actions

    def actions(self, rows: Sequence[Mapping[str, object]]) -> Floats:
        """The inverse of `frame`, for rows such as {"email": "on", "discount": 5}."""
        ordered = [self._in_order(row) for row in rows]
        return np.hstack(
            [
                column.levers(Column.given(column.name, [row[place] for row in ordered]))
                for place, column in enumerate(self.columns)
            ]
        )

    def describe(self, action: Floats) -> str:
        """Such as "email on, discount 5"."""
        (row,) = self.frame(np.asarray(action)[None]).to_dict("records")
        return ", ".join(
            f"{name} {value:.6g}" if isinstance(value, float) else f"{name} {value}"
            for name, value in row.items()
        )

    def _spans(self) -> list[tuple[ActionColumn, range]]:
        spans, first = [], 0
        for column in self.columns:
            spans.append((column, range(first, first + len(column.names))))
            first += len(column.names)
        return spans

    def _in_order(self, row: Mapping[str, object]) -> list[object]:
        names = [column.name for column in self.columns]
        places = [matches(str(key), names) for key in row]
        if sorted(places) != [[place] for place in range(len(names))]:
            raise InputError(
                f"An action must give one value for each of {listed(names, MAX_LEVERS)}, "
                f"but gives {listed(row) or 'none'}."
            )
        values = {place: value for (place,), value in zip(places, row.values(), strict=True)}
        return [values[place] for place in range(len(names))]
