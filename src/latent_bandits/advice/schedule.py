"""A plan in the user's names, units and dates, for one unit or all, with what it is expected to gain."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from latent_bandits.advice.budgets import Budget, Budgets
from latent_bandits.advice.gains import GainEstimator
from latent_bandits.advice.goal import Goal
from latent_bandits.advice.headline import MOST_SUMMARISED, Headline, UnitRounds
from latent_bandits.advice.instructions import action_in_words
from latent_bandits.advice.request import AdviceRequest
from latent_bandits.base.arrays import Floats
from latent_bandits.base.checks import as_choice, as_count
from latent_bandits.base.errors import InputError
from latent_bandits.base.files import PathLike, Readers
from latent_bandits.base.formatting import count
from latent_bandits.base.intervals import Interval
from latent_bandits.fitting.context import Ending
from latent_bandits.fitting.model import Model, schedule_frame
from latent_bandits.fitting.trust import Trust
from latent_bandits.model.sequence import ActionSequence
from latent_bandits.planning.result import Plan, relative_gap
from latent_bandits.rules.kinds import TOTAL_BUDGET, UNIT_BUDGET
from latent_bandits.switchback.result import Design
from latent_bandits.tables.logs import read_actions
from latent_bandits.tables.reading import Dialect, Source
from latent_bandits.tables.write import write_table
from latent_bandits.text import plans as text


@dataclass(frozen=True, eq=False)
class Schedule:
    """What `advise` returns. Gains are totals over the horizon, net of costs, with 90% intervals.

    An interval runs from -inf to inf when a warning says that the effects may not be real.

    Attributes:
        model: What it was planned on.
        plan: The actions as numbers, with a bound that holds for the fitted model and the action set.
        over_constant: The gain over the best action to play in every round, within any rules.
        over_log: The gain over going on as the log did, within any rules and at the spend of a binding total.
        choices: Which levels and limits the plan kept to, and why.
        warnings: The model's, and where the plan leaves what the log covered.
        over_even: Under rules that span rounds, the gain over the same amount of each lever, spread evenly.
        expected: With a calendar or a forecast, each round's expected reward.
    """

    model: Model
    plan: Plan
    over_constant: Interval
    over_log: Interval
    choices: tuple[str, ...]
    warnings: tuple[str, ...]
    _ending: Ending
    _gains: GainEstimator
    _request: AdviceRequest
    over_even: Interval | None = None
    expected: Floats | None = None
    _budgets: Budgets | None = None

    @cached_property
    def budgets(self) -> tuple[Budget, ...]:
        """For each total its `name`, its `limit`, what is `spent`, and the `marginal` gain of one more."""
        return () if self._budgets is None else tuple(map(self._budgets.use, self._budgets.totals))

    @cached_property
    def _headline(self) -> Headline:
        actions = self.plan.sequence.expand(0, MOST_SUMMARISED)
        forecast = self._gains.forecaster.forecast(actions) if len(actions) == self.plan.horizon else None
        courses = [
            UnitRounds(
                self._ending.next_round,
                actions,
                forecast,
                self.plan.action_set.bounds[1],
                self._gains.forecaster.after,
                self._gains.forecaster.spending,
            )
        ]
        return Headline(self.model, self._request, courses, self._gains.over_log)

    def budget_curve(self, name: str | None = None) -> pd.DataFrame:
        """What the best schedule would gain under other limits on one total.

        Args:
            name: "total_budget", or a lever of `totals`. By default it is the first.

        Returns:
            The columns `budget`, `gain`, `low` and `high`. The gain is over spending the least that the rules
            allow, and is not corrected for selection bias.

        Raises:
            InputError: The schedule has no such total.
        """
        if self._budgets is None or not self._budgets.totals:
            raise InputError("A curve needs a schedule with some rounds, and with total_budget or totals.")
        totals = self._budgets.totals
        return self._budgets.curve(next(iter(totals)) if name is None else as_choice("name", name, totals))

    @property
    def readers(self) -> Readers:
        """Who may read all the files that it was made from, and so what is saved of it."""
        return self._request.readers

    @property
    def trust(self) -> Trust:
        """The `verdict` on its gain, which is "Good", "Fair", "Low" or "None", and the `reason` for that."""
        return self._headline.trust

    @property
    def next_test(self) -> Design | None:
        """The experiment to run, if the gain is unclear or a bolder plan might gain much more."""
        return self._headline.next_test

    @property
    def notes(self) -> tuple[str, ...]:
        """The model's remarks on its log."""
        return self.model.notes

    @property
    def constant(self) -> str:
        """The best constant action, in words."""
        action, played = self._gains.baselines.constant
        if action is None:
            return text.NO_CONSTANT
        words = action_in_words(self.model, action)
        if (same := played.expand(0, 1000) == action).all() or not same.any():
            return words
        return text.partial_constant(words, by_weekday=self._budgets is None)

    @property
    def constant_is_as_good(self) -> bool:
        """Whether the log fails to show that the schedule beats the best constant action."""
        return self.over_constant.low <= 0

    @property
    def summary(self) -> str:
        """The answer, in words."""
        if not self.plan.horizon:
            return text.NOTHING_TO_PLAN
        aim, rounds, noun = self._gains.forecaster.goal.aim, self.plan.horizon, self.model.context.noun
        if self.over_even is not None:
            gains = text.fair_summary(aim, rounds, noun, self.over_even, self.over_log)
            return " ".join([gains, *budget_lines(self)])
        if np.isinf(self.over_log.low):
            return text.unfounded_summary(self.constant)
        return text.constant_summary(
            aim,
            rounds,
            noun,
            self.constant,
            self.over_constant,
            self.over_log,
            as_good=self.constant_is_as_good,
        )

    def describe_gain(self, gain: Interval) -> str:
        """A gain in words.

        Args:
            gain: Such as `over_log`.

        Returns:
            Such as "120 more sales (90% interval of the gain: 95 to 145)".
        """
        return self._gains.forecaster.goal.aim.describe(gain)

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
        return self._gains.over(ActionSequence.listed(actions)).interval(self.model)

    def to_frame(self) -> pd.DataFrame:
        """The schedule as a table.

        Returns:
            A row per round: its time, and each lever in the log's own words and units. With a calendar or a
            forecast, `expected_<reward>` follows.
        """
        rounds, expected = self._ending.next_round + np.arange(self.plan.horizon), self.expected
        return schedule_frame(
            self.model, rounds, self.plan.actions, None if expected is None else expected[: len(rounds)]
        )

    def save(self, path: PathLike) -> None:
        """Write `to_frame` as CSV, TSV, xlsx or Parquet.

        Args:
            path: The file, whose suffix gives its kind.

        Raises:
            InputError: If the suffix is unknown, or the file cannot be written.
        """
        write_table(self.to_frame(), path, self.readers)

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


@dataclass(frozen=True, eq=False)
class Portfolio:
    """What `advise` returns for `all_units`. Gains are totals over the units, with 90% intervals.

    Attributes:
        model: What it was planned on.
        horizon: The number of rounds for each unit.
        units: A row for each unit: its `spend`, and its `gain` with `low` and `high`. That is over going on
            as its log did whatever the rules, as in `what_if`.
        spends: What each unit spends in each round: its costs, or without any, the sum of its levers.
        over_even: The gain over each unit's own amounts, spread evenly in time.
        over_log: The gain over going on as the log did, within the same rules and each unit's spend.
        budgets: How the shared budget is used, if there is one.
        choices: Which levels, limits and rules the plans kept to.
        warnings: The model's, and where the plans leave what the log covered.
        value: What the plans maximise, summed: their expected reward if the levers are always available, less
            their costs. Under `min_return`, each unit of cost counts at that return.
        upper_bound: If the model were exact, no plans within the rules and the budget would have more value.
        baseline: What the `gap` is measured from, as in a `Plan`.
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
    _headline: Headline
    value: float = 0.0
    upper_bound: float = math.inf
    baseline: float = 0.0

    @property
    def gap(self) -> float:
        """(upper_bound - value) / (value - baseline). Caution widens it, since it gives up some value."""
        return relative_gap(self.value, self.upper_bound, self.baseline)

    @property
    def readers(self) -> Readers:
        """Who may read all the files that it was made from, and so what is saved of it."""
        return self._headline.request.readers

    @property
    def trust(self) -> Trust:
        """The `verdict` on its gain, which is "Good", "Fair", "Low" or "None", and the `reason` for that."""
        return self._headline.trust

    @property
    def next_test(self) -> Design | None:
        """The experiment to run, if the gain is unclear or a bolder plan might gain much more."""
        return self._headline.next_test

    @property
    def notes(self) -> tuple[str, ...]:
        """The model's remarks on its log."""
        return self.model.notes

    @property
    def summary(self) -> str:
        """The answer, in words."""
        aim, noun, units = self._goal.aim, self.model.context.noun, len(self.units)
        over_even, over_log, shared = self.over_even, self.over_log, bool(self.budgets)
        gains = text.fair_summary(
            aim, self.horizon, noun, over_even, over_log, units=units, ruled=self._ruled, shared=shared
        )
        return " ".join([gains, *budget_lines(self)])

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


def headline_of(result: Schedule | Portfolio) -> Headline:
    return result._headline


def unit_of(result: Schedule | Portfolio) -> str | None:
    """The one unit that it is for, if the log has several."""
    return result._ending.unit if isinstance(result, Schedule) else None


def simpler_than(result: Schedule | Portfolio) -> tuple[str, ...]:
    """A line on a simpler schedule that may be as good, if there is one."""
    if result.over_even is not None:
        gain, constant = result.over_even, None
    else:
        assert isinstance(result, Schedule)
        gain, constant = result.over_constant, result.constant
    unproven = result._headline.trust.actionable and any(gain) and gain.low <= 0
    return (text.as_good(constant),) * unproven


def budget_lines(result: Schedule | Portfolio) -> list[str]:
    """How it uses each total, and what more would gain."""
    lines = []
    for budget in result.budgets:
        headline = result._headline
        capped = [own for own in headline.capped if budget.name in (own, TOTAL_BUDGET, UNIT_BUDGET)]
        lines.append(
            text.budget_use(
                headline.goal.aim, budget.label, budget.limit, budget.spent, budget.marginal, capped
            )
        )
    return lines


def is_hedged(result: object) -> bool:
    """Whether it is a schedule that caution has changed, so that its gap is partly the price of that."""
    return isinstance(result, Schedule) and result._gains.baselines.bold is not result._gains.baselines.plan
