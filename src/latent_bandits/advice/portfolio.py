"""A schedule for every unit, as one table."""

from dataclasses import dataclass

import pandas as pd

from latent_bandits.advice.briefing import Briefing
from latent_bandits.advice.budgets import Budget
from latent_bandits.advice.goal import Goal
from latent_bandits.advice.model import Model
from latent_bandits.advice.wording import EVEN, as_good, budget_lines, fair_summary
from latent_bandits.base.arrays import Floats
from latent_bandits.base.errors import InputError
from latent_bandits.base.files import PathLike, Readers
from latent_bandits.base.formatting import count
from latent_bandits.base.intervals import Interval
from latent_bandits.tables.write import write_table


@dataclass(frozen=True, eq=False)
class Portfolio:
    """What `advise` returns for `all_units`. Gains are totals over the units, with 90% intervals.

    Attributes:
        model: What it was planned on.
        horizon: The number of rounds for each unit.
        units: A row for each unit: its `spend`, and its `gain` over its log with `low` and `high`.
        spends: What each unit spends in each round: its costs, or without any, the sum of its levers.
        over_even: The gain over each unit's own amounts, spread evenly in time.
        over_log: The gain over going on as the log did, within the same rules and each unit's spend.
        budgets: How the shared budget is used, if there is one.
        choices: Which levels, limits and rules the plans kept to.
        warnings: The model's, and where the plans leave what the log covered.
    """

    model: Model
    horizon: int
    units: pd.DataFrame
    spends: Floats
    over_even: Interval
    over_log: Interval
    budgets: tuple[Budget, ...]
    choices: tuple[str, ...]
    warnings: tuple[str, ...]
    _table: pd.DataFrame
    _curve: pd.DataFrame | None
    _goal: Goal
    _ruled: bool
    _briefing: Briefing

    @property
    def readers(self) -> Readers:
        """Who may read all the files that it was made from, and so what is saved of it."""
        return self._briefing.request.readers

    @property
    def notes(self) -> tuple[str, ...]:
        """The model's remarks on its log."""
        return self.model.notes

    @property
    def summary(self) -> str:
        """The answer, in words."""
        span = count(self.horizon, self.model.context.noun)
        subject = f"Over {span} the schedule for {count(len(self.units), 'unit')}"
        gains = fair_summary(subject, self._goal, self.over_even, self.over_log, ruled=self._ruled)
        return " ".join([gains, *budget_lines(self.budgets, self._briefing)])

    @property
    def _simpler(self) -> tuple[str, ...]:
        return as_good(self._briefing, self.over_even, EVEN)

    def budget_curve(self, name: str = "total_budget") -> pd.DataFrame:
        """What other shared budgets would gain, if each were shared out as well as this one.

        Args:
            name: Only "total_budget" is shared.

        Returns:
            The columns `budget` and `gain`, which is over spending the least that the rules allow.

        Raises:
            InputError: There is no `total_budget`.
        """
        if self._curve is None or name != "total_budget":
            raise InputError("The units share no budget, so there is no curve. Give total_budget.")
        return self._curve.copy()

    def to_frame(self) -> pd.DataFrame:
        """The schedules as one table.

        Returns:
            A row for each unit and round: the unit, the time, each lever, and any forecast.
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
        return f"Portfolio({self.summary})"
