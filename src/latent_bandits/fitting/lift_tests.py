"""A user's table of experiments, and how each compares with the log."""

import math
from collections.abc import Collection, Sequence
from typing import Self

import numpy as np

from latent_bandits.base.documents import Record
from latent_bandits.base.errors import InputError
from latent_bandits.base.intervals import LEVEL, Interval, half_width
from latent_bandits.estimation.calibration import Experiment
from latent_bandits.model.reward_model import Quantity
from latent_bandits.tables.logbook import Logbook
from latent_bandits.tables.reading import Dialect, Source, read_table

_NUMBERS = ("level", "change", "lift", "error")


class LiftTest(Record):
    """Holding `lever` at level + change, and not at `level`, adds `lift` to a round, with a standard `error`.

    The round is an average unit's, or that of all units together if they share the lever.

    Attributes:
        logged: The same lift as the log alone has it, with its `logged_error`.
    """

    lever: str
    level: float
    change: float
    lift: float
    error: float
    logged: float = 0.0
    logged_error: float = 0.0

    @property
    def intervals(self) -> list[Interval]:
        """The test's and the log's."""
        margin = half_width(LEVEL)
        pairs = (self.lift, self.error), (self.logged, self.logged_error)
        return [Interval(lift, lift - margin * error, lift + margin * error) for lift, error in pairs]

    @property
    def disagrees(self) -> bool:
        return abs(self.lift - self.logged) > half_width(LEVEL) * math.hypot(self.error, self.logged_error)

    def experiment(self, book: Logbook, shared: Collection[str]) -> Experiment:
        units, lever = self._units(book, shared), book.vocabulary.names.index(self.lever)
        return Experiment(lever, self.level, self.change, self.lift / units, self.error / units)

    def beside(self, logged: Quantity, book: Logbook, shared: Collection[str]) -> Self:
        """With the lift of its `experiment` by the log alone."""
        logged *= self._units(book, shared)
        return self.model_copy(
            update={"logged": logged.value, "logged_error": float(np.linalg.norm(logged.error))}
        )

    def _units(self, book: Logbook, shared: Collection[str]) -> int:
        return max(len(book.unit_names), 1) if self.lever in shared else 1


def read_lift_tests(source: Source, book: Logbook, dialect: Dialect) -> Sequence[LiftTest]:
    table = read_table(source, ["lever", *_NUMBERS], dialect)
    table.drop_missing_rows()
    if not len(table):
        return []
    (codes, names), vocabulary = table.column("lever").categories(), book.vocabulary
    table.column("lever").refuse(codes < 0, "must name a lever.")
    try:
        levers = [lever for name in names for lever in vocabulary.by_lever({name: None})]
    except InputError as fault:
        raise InputError(f"The column lever of {table.origin} must name levers. {fault}") from None
    if len(levers) != len(names):
        raise InputError(f"Each row of {table.origin} must name one lever, and not a pattern.")
    for name in _NUMBERS:
        if (cells := table.column(name)).is_text:
            shares = np.array(["%" in (own or "") for own in cells.values.to_pylist()])
            cells.refuse(shares, "is a percentage, but must be an amount in the units of the log.")
    level, change, lift, error = (table.column(name).numbers() for name in _NUMBERS)
    table.column("error").refuse(error <= 0, "must be above 0, as it is the standard error of the lift.")
    table.column("change").refuse(change == 0, "must not be 0, as it is how far the test moved the lever.")
    lows = book.log.actions.min(axis=0)[levers][codes]
    table.column("change").refuse(
        (lows >= 0) & (np.minimum(level, level + change) < -1e-9 * np.abs(level)),
        "takes the lever below 0. A test that turns it off has a change of minus its level.",
    )
    return [
        LiftTest(lever=vocabulary.names[levers[code]], **dict(zip(_NUMBERS, numbers, strict=True)))
        for code, numbers in zip(codes, np.column_stack([level, change, lift, error]).tolist(), strict=True)
    ]
