"""Schedules of the user's own, scored."""

from dataclasses import dataclass

import pandas as pd

from latent_bandits.advice.goal import Goal
from latent_bandits.advice.model import Model
from latent_bandits.base.files import EVERYONE, PathLike, Readers
from latent_bandits.base.formatting import likely
from latent_bandits.base.intervals import Interval
from latent_bandits.tables.write import write_table

_MOST_SAID = 6


@dataclass(frozen=True, eq=False)
class Scenarios:
    """What `what_if` returns. Intervals are of 90%.

    Attributes:
        model: What scored them.
        totals: For each `schedule`: its `expected` total reward with `low` and `high`, its `cost`, and its
            `gain` over going on as in the log, with `gain_low` and `gain_high`.
        differences: For each pair: the `gain` of `schedule` over `versus`, with `low` and `high`. Gains are
            net of costs, and count what carries over past the last round.
        broken: For each schedule, the limits and rules that it breaks.
        warnings: The model's, and where a schedule leaves what the log covered.
        readers: Who may read all the files that it was made from, and so what is saved of it.
    """

    model: Model
    totals: pd.DataFrame
    differences: pd.DataFrame
    broken: dict[str, tuple[str, ...]]
    warnings: tuple[str, ...]
    _table: pd.DataFrame
    _goal: Goal
    readers: Readers = EVERYONE

    @property
    def findings(self) -> tuple[str, ...]:
        """The first totals and differences, a sentence each."""
        goal, reward, lines = self._goal, self.model.context.reward, []
        for name, expected, low, high, _, *gain in self.totals.head(_MOST_SAID).itertuples(index=False):
            lines.append(f"{name}: the forecast of {reward} is {likely((expected, low, high))} in all.")
            if len(self.totals) == 1:
                lines.append(
                    f"It would {goal.verb} {goal.describe(Interval(*gain))} than going on as in the log."
                )
        for name, other, *gain in self.differences.head(_MOST_SAID).itertuples(index=False):
            lines.append(f"{name} would {goal.verb} {goal.describe(Interval(*gain))} than {other}.")
        return (*lines, *(f"{name} breaks your rules." for name, own in self.broken.items() if own))

    @property
    def summary(self) -> str:
        """The answer, in words."""
        return " ".join(self.findings)

    def to_frame(self) -> pd.DataFrame:
        """Each round's forecast.

        Returns:
            A row for each schedule and round, with `expected_<reward>`, `<reward>_low` and `<reward>_high`.
        """
        return self._table.copy()

    def save(self, path: PathLike) -> None:
        """Write `to_frame` as CSV, TSV, xlsx or Parquet.

        Args:
            path: The file, whose suffix gives its kind.

        Raises:
            InputError: If the suffix is unknown, or the file cannot be written.
        """
        write_table(self._table, path, self.readers)

    def __repr__(self) -> str:
        return f"Scenarios({self.summary})"
