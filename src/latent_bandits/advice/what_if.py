"""Scoring schedules of the user's own."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import combinations
from operator import add
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from latent_bandits.advice.calendar import KnownRounds
from latent_bandits.advice.forecasting import variance_of_total
from latent_bandits.advice.gains import Appraisal, Gain
from latent_bandits.advice.goal import Goal
from latent_bandits.advice.request import AdviceRequest, UnitRequest, ending_among
from latent_bandits.advice.support import Coverage
from latent_bandits.base.arrays import Floats
from latent_bandits.base.errors import InputError
from latent_bandits.base.files import EVERYONE, PathLike, Readers
from latent_bandits.base.intervals import Interval
from latent_bandits.fitting.forecast_errors import ForecastErrors
from latent_bandits.fitting.model import Model, check_model, schedule_frame, shown_to, whole_log
from latent_bandits.model.sequence import ActionSequence
from latent_bandits.planning.coded import check_horizon
from latent_bandits.rules.inequalities import exceeds
from latent_bandits.rules.spanning import counted_history, shared_budget
from latent_bandits.rules.violations import broken_rules
from latent_bandits.tables.reading import Dialect, Source
from latent_bandits.tables.write import unit_labels, write_table
from latent_bandits.text import plans as text

_MOST_SAID = 6


class Scenario:
    """Its rows are in order of unit and time.

    Attributes:
        shape: Each unit's name and number of rounds.
    """

    def __init__(
        self, coverage: Coverage, request: AdviceRequest, source: Source, unit: str | None, dialect: Dialect
    ) -> None:
        self._model = model = coverage.model
        table, layout = KnownRounds.read(source, model, dialect, complete=True), model.context.layout
        names, self._by_unit = layout.unit_names or (None,), table.units is not None
        places = (
            [names.index(model.ending(unit).unit)]
            if table.units is None or unit is not None
            else np.unique(table.units).tolist()
        )
        self.warnings, self.broken, self.appraisals = list[str](), list[str](), list[Appraisal]()
        if table.units is None and unit is None and len(names) > 1:
            self.warnings.append(text.unit_by_default(str(names[places[0]]), len(names)))
        self._breakers = defaultdict[str, list[str]](list)
        self._actions, self.shape, self._forecasts, self._goal = [], [], [], request.goal
        for place in places:
            ending = ending_among(model, place) if len(places) > 1 else model.ending(names[place])
            known = self._following(table, place, ending.next_round)
            actions, calendar = (
                known.decided,
                request.calendar and request.calendar.of_unit(place, ending.next_round),
            )
            if request.calendar is not None and calendar is not None:
                request.calendar.check_years(place, known.times, model.context.clock)
                known = known.over(calendar)
                if (np.nan_to_num(calendar.at(known.times, calendar.decided) - actions) != 0).any():
                    self.broken.append(text.CALENDAR_BROKEN)
            own = UnitRequest(coverage, replace(request, horizon=len(actions), calendar=known), ending)
            sequence = ActionSequence.listed(actions)
            self.appraisals.append(Appraisal(own.forecaster, own.support, sequence))
            self.warnings += [*own.remarks(), *own.support.departures(sequence, "schedule")]
            self._check(own, actions)
            self._actions.append(actions)
            self.shape.append((names[place], len(actions)))
            self._forecasts.append(own.forecaster.forecast(actions))
        self.expected = np.concatenate([own.expected for own in self._forecasts])
        paid = [
            (own.forecaster.spending, actions)
            for own, actions in zip(self.appraisals, self._actions, strict=True)
        ]
        self.cost = sum(spending.cost(actions) for spending, actions in paid)
        self.broken += [
            text.broken_for(line, units) if self._by_unit else line for line, units in self._breakers.items()
        ]
        spent = sum(float(np.sum(actions * spending.weights)) for spending, actions in paid)
        if (budget := shared_budget(request.rules)) is not None and exceeds(spent, budget.amount):
            self.broken.append(f"{budget.words(model.vocabulary)}: broken by {spent - budget.amount:,.6g}")
        self.broken += map(text.not_alike, self._unshared())
        self.warnings, self.broken = (list(dict.fromkeys(lines)) for lines in (self.warnings, self.broken))

    def over_log(self) -> Gain:
        return reduce(add, (own.over_log() for own in self.appraisals))

    def total(self, errors: ForecastErrors) -> Interval:
        variance = variance_of_total(self._forecasts) + self._goal.in_rewards(self.over_log().variance)
        return errors.of_total(self.expected, max(rounds for _, rounds in self.shape), variance=variance)

    def frame(self, errors: ForecastErrors) -> pd.DataFrame:
        times = np.concatenate([own.forecaster.times for own in self.appraisals])
        table, layout = (
            schedule_frame(self._model, times, np.concatenate(self._actions), self.expected),
            self._model.context.layout,
        )
        for side, name in enumerate(("low", "high")):
            ends = errors.of_rounds(np.concatenate([getattr(own, name) for own in self._forecasts]))[side]
            table.insert(table.shape[1], f"{self._model.context.reward}_{name}", ends, allow_duplicates=True)
        if self._by_unit:
            names, rounds = zip(*self.shape, strict=True)
            table.insert(0, layout.columns.unit, unit_labels(names).repeat(rounds), allow_duplicates=True)
        return table

    def _following(self, table: KnownRounds, unit: int, following: int) -> KnownRounds:
        """A unit's rows, which are moved to follow its log if they start within it."""
        own = table.of_unit(unit, -(2**62)) if table.dated else table.of_unit(unit, following)
        check_horizon(len(own.times))
        if not len(own.times):
            raise InputError("A schedule has no row for that unit. Add some, or name another.")
        if (np.diff(own.times) != 1).any():
            raise InputError("A schedule needs a row for every round, but its times have a gap. Fill it in.")
        if own.times[0] >= following:
            return own
        self.warnings.append(text.STARTS_WITHIN_LOG)
        return replace(own, times=own.times - own.times[0] + following)

    def _unshared(self) -> Iterator[str]:
        """The levers that all units share, but that it sets apart for some."""
        names, times = (
            self._model.vocabulary.names,
            np.concatenate([own.forecaster.times for own in self.appraisals]),
        )
        for name in self._model.context.shared:
            values = pd.Series(np.concatenate(self._actions)[:, names.index(name)])
            if values.groupby(times).nunique().max() > 1:
                yield name

    def _check(self, unit: UnitRequest, actions: Floats) -> None:
        forecaster, request = unit.forecaster, unit.request
        assert forecaster.log is not None
        off = np.minimum(forecaster.off, [min(own or [np.inf]) for own in request.limits.levels])
        history = counted_history(
            forecaster.log.times, forecaster.log.actions, forecaster.ending.next_round, off
        )
        rules = [rule for rule in request.rules if not rule.is_shared]
        lines = broken_rules(
            actions,
            history,
            off,
            self._model.vocabulary,
            request.limits,
            rules,
            lambda row: forecaster.model.context.label(int(forecaster.times[row])),
            self._model.context.noun,
        )
        for line in lines:
            self._breakers[line].append(str(forecaster.ending.unit))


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
        aim, reward, lines = self._goal.aim, self.model.context.reward, []
        costs = bool(self.totals.cost.any())
        for name, expected, low, high, cost, *gain in self.totals.head(_MOST_SAID).itertuples(index=False):
            lines.append(text.total_forecast(name, reward, Interval(expected, low, high), cost))
            if len(self.totals) == 1:
                lines.append(text.against(aim, Interval(*gain), "It", text.AS_IN_LOG, costs=costs))
        for name, other, *gain in self.differences.head(_MOST_SAID).itertuples(index=False):
            lines.append(text.against(aim, Interval(*gain), name, other, costs=costs))
        return (*lines, *(text.breaks_rules(name) for name, own in self.broken.items() if own))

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


def what_if(
    model: Model,
    schedules: Source | Sequence[Source] | Mapping[str, Source],
    *,
    unit: str | None = None,
    rules: PathLike | None = None,
    decimal: str | None = None,
    dayfirst: bool | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    **conditions: Any,
) -> Scenarios:
    """Forecast one or several schedules of your own, compare them, and check them against your rules.

    >>> import pandas as pd, latent_bandits as lb
    >>> log = pd.DataFrame({"email": [0, 1, 1, 0, 1, 0, 0, 0, 1, 1, 1, 0] * 3})
    >>> model = lb.learn(log.assign(sales=100 + 10 * log.email), actions="email", reward="sales")
    >>> both = {"daily": pd.DataFrame({"email": [1, 1]}), "never": pd.DataFrame({"email": [0, 0]})}
    >>> lb.what_if(model, both).totals["expected"].round().tolist()
    [220.0, 200.0]

    Args:
        model: What `learn` gave.
        schedules: A table, a list of them, or a dict of them by name. Each has the levers and a row for every
            round. It may have the log's time, its unit and any controls. Without times it follows the log.
        unit: Whose schedules they are, if they do not say. The default is the unit whose log ends last.
        rules: A TOML file with any of the `conditions`.
        decimal: "." or ",", if a file leaves it open.
        dayfirst: Whether 01/02/2027 is in February, if a file leaves it open.
        sheet: The sheet of a workbook.
        encoding: The encoding of a text file.
        **conditions: As in `advise`: `costs`, `value`, `calendar`, `unit_cost`, `minimise`, the limits on a
            round, and the rules that span rounds.

    Returns:
        Each schedule's total and forecast, the differences between them, and the rules that they break.

    Raises:
        InputError: If a table cannot be read, lacks a lever or a round, or the model's file has version 1.
        LimitError: If a schedule has over 100,000 rounds for a unit.
    """
    whole_log(check_model(model), "what_if")
    dialect, coverage, errors = (
        Dialect.of(decimal, sheet, encoding, dayfirst),
        Coverage(model),
        ForecastErrors(model),
    )
    request = AdviceRequest.of(model, 0, conditions, rules, dialect)
    sources = _by_name(schedules)
    named = {name: Scenario(coverage, request, source, unit, dialect) for name, source in sources.items()}
    warnings = [f"{name}: {line}" for name, own in named.items() for line in own.warnings]
    differences = []
    for (first, one), (second, other) in combinations(named.items(), 2):
        if one.shape == other.shape:
            gain = reduce(
                add,
                (mine.over(theirs) for mine, theirs in zip(one.appraisals, other.appraisals, strict=True)),
            )
            differences.append((first, second, *gain.interval(model)))
        else:
            warnings.append(text.not_compared(first, second))
    totals = [
        (name, *own.total(errors), own.cost, *own.over_log().interval(model)) for name, own in named.items()
    ]
    table = pd.concat([own.frame(errors) for own in named.values()], ignore_index=True)
    table.insert(
        0,
        "schedule",
        np.repeat(list(named), [len(own.expected) for own in named.values()]),
        allow_duplicates=True,
    )
    units = {name for own in named.values() for name, _ in own.shape}
    return Scenarios(
        model,
        pd.DataFrame(
            totals, columns=["schedule", "expected", "low", "high", "cost", "gain", "gain_low", "gain_high"]
        ),
        pd.DataFrame(differences, columns=["schedule", "versus", "gain", "low", "high"]),
        {name: tuple(own.broken) for name, own in named.items()},
        (*shown_to(model, units.pop() if len(units) == 1 else None).warnings, *warnings),
        table,
        request.goal,
        request.readers & Readers.of(*sources.values()),
    )


def _by_name(schedules: Any) -> dict[str, Source]:
    """A file is called by its name, unless two share one."""
    if not isinstance(schedules, Mapping):
        sources = list(schedules) if isinstance(schedules, list | tuple) else [schedules]
        names = [Path(own).stem if isinstance(own, str | os.PathLike) else "schedule" for own in sources]
        schedules = {
            f"{name} {place + 1}" if names.count(name) > 1 else name: sources[place]
            for place, name in enumerate(names)
        }
    if not schedules:
        raise InputError("schedules must hold at least one table, but is empty.")
    return {str(name): source for name, source in schedules.items()}
