"""A plan in the user's names, units and dates, with what it is expected to gain."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from latent_bandits.advice.context import Ending
from latent_bandits.advice.gains import LEVEL, GainEstimator
from latent_bandits.advice.model import Model
from latent_bandits.base.arrays import Floats
from latent_bandits.base.checks import as_count
from latent_bandits.base.errors import InputError
from latent_bandits.base.files import PathLike
from latent_bandits.base.formatting import amount, count, span
from latent_bandits.estimation.uncertainty import Interval
from latent_bandits.model.sequence import ActionSequence
from latent_bandits.planning.result import Plan
from latent_bandits.tables.logs import read_actions
from latent_bandits.tables.reading import Dialect, Source
from latent_bandits.tables.write import write_table


@dataclass(frozen=True, eq=False)
class Schedule:
    """What `advise` returns. Gains are totals over the horizon, net of costs, with 90% intervals.

    An interval runs from -inf to inf when a warning says that the effects may not be real.

    Attributes:
        model: What it was planned on.
        plan: The actions as numbers, with a bound that holds for the fitted model and the action set.
        over_constant: The gain over the best action to play in every round.
        over_log: The gain over going on as the log did.
        choices: Which levels and limits the plan kept to, and why.
        warnings: The model's, and where the plan leaves what the log covered.
    """

    model: Model
    plan: Plan
    over_constant: Interval
    over_log: Interval
    choices: tuple[str, ...]
    warnings: tuple[str, ...]
    _ending: Ending
    _gains: GainEstimator

    @property
    def notes(self) -> tuple[str, ...]:
        """The model's remarks on its log."""
        return self.model.notes

    @property
    def constant(self) -> str:
        """The best constant action, in words."""
        words = self.model.vocabulary.describe(self._gains.constant)
        return f"{words}, on the weekdays that the log supports" if self._gains.keeps_weekdays else words

    @property
    def constant_is_as_good(self) -> bool:
        """Whether the log fails to show that the schedule beats the best constant action."""
        return self.over_constant.low <= 0

    @property
    def summary(self) -> str:
        """The answer, in words."""
        if not self.plan.horizon:
            return "There is nothing to plan, as the horizon is 0."
        if not self._gains.promises:
            return (
                "No gain can be promised: see the warnings. The schedule is only what the fitted model "
                f"favours, and as far as the log can show, a constant action is as good ({self.constant})."
            )
        if max(self.over_log.low, self.over_constant.low) <= 0 < self.over_log.high:
            return (
                f"No gain can be promised over {count(self.plan.horizon, 'round')}. The schedule is "
                f"expected to earn {self.describe_gain(self.over_log)} than going on as in the log, and as "
                f"far as the log can show, a constant action is as good ({self.constant})."
            )
        subject = f"Over {count(self.plan.horizon, 'round')} the schedule"
        against_log = f"{self.describe_gain(self.over_log)} than going on as in the log"
        if self.constant_is_as_good:
            return (
                f"A constant action is as good, as far as the log can show: {self.constant}. "
                f"{subject} is expected to earn {against_log}."
            )
        return (
            f"{subject} is expected to earn {self.describe_gain(self.over_constant)} than the best constant "
            f"action ({self.constant}), and {against_log}."
        )

    def describe_gain(self, gain: Interval) -> str:
        """A gain in words.

        Args:
            gain: Such as `over_log`.

        Returns:
            Such as "120 more sales (90% interval of the gain: 95 to 145)".
        """
        direction = "more" if gain.estimate >= 0 else "less"
        size = f"{amount(abs(gain.estimate))} {direction} {self.model.context.reward}"
        if np.isinf(gain.low):
            return f"{size} (not to be relied on)"
        return f"{size} ({LEVEL:.0%} interval of the gain: {span(gain)})"

    def gain_over(
        self,
        own: Source,
        *,
        decimal: str | None = None,
        dayfirst: bool | None = None,
        sheet: str | None = None,
        encoding: str | None = None,
    ) -> Interval:
        """The gain over a schedule of your own: a table with the levers' columns and a row per round.

        If it has the log's time column, that puts its rows in order, and the first stands for the plan's
        first round.

        Args:
            own: A data frame or a file.
            decimal: "." or ",", if the file leaves it open.
            dayfirst: Whether 01/02/2027 is in February, if the file leaves it open.
            sheet: The sheet of a workbook.
            encoding: The encoding of a text file.

        Returns:
            The gain of this schedule over yours, net of costs, with its 90% interval.

        Raises:
            InputError: If the table cannot be read, has a gap or another step, or is not as long as the plan.
        """
        dialect = Dialect.of(decimal, sheet, encoding, dayfirst)
        actions = own_actions(own, self.model, self.plan.horizon, dialect)
        return self._gains.over(ActionSequence.listed(actions))

    def to_frame(self) -> pd.DataFrame:
        """The schedule as a table.

        Returns:
            A row per round: its time, and each lever in the log's own words and units.
        """
        table, clock = self.model.vocabulary.frame(self.plan.actions), self.model.context.clock
        first, rounds = self._ending.next_round, self.plan.horizon
        label = "round" if clock is None else clock.name
        while label in table.columns:
            label += "_"
        table.insert(
            0, label, np.arange(first, first + rounds) if clock is None else clock.times(first, rounds)
        )
        return table

    def save(self, path: PathLike) -> None:
        """Write `to_frame` as CSV, TSV, xlsx or Parquet.

        Args:
            path: The file, whose suffix gives its kind.

        Raises:
            InputError: If the suffix is unknown, or the file cannot be written.
        """
        write_table(self.to_frame(), path)

    def __repr__(self) -> str:
        return f"Schedule({self.summary})"


def own_actions(own: Source, model: Model, horizon: int, dialect: Dialect) -> Floats:
    """The actions of a user's schedule, which must be as long as the plan."""
    actions = read_actions(own, model.vocabulary, dialect, model.context.clock)
    if len(actions) != as_count("horizon", horizon):
        raise InputError(
            f"Your schedule must have {count(horizon, 'row')}, one for each round of the plan, "
            f"but has {len(actions):,}. Plan with that horizon to compare the two."
        )
    return actions
