"""One schedule of the user's own, for one unit or several."""

from collections import defaultdict
from dataclasses import replace
from functools import reduce
from operator import add

import numpy as np
import pandas as pd

from latent_bandits.advice.analysis.forecast_errors import ForecastErrors
from latent_bandits.advice.calendar import Calendar
from latent_bandits.advice.gains import Appraisal, Gain
from latent_bandits.advice.habits import Habits
from latent_bandits.advice.model import whole_log
from latent_bandits.advice.practice import ending_of
from latent_bandits.advice.request import AdviceRequest, UnitRequest
from latent_bandits.advice.schedule_table import schedule_frame, unit_labels
from latent_bandits.base.arrays import Floats
from latent_bandits.base.errors import InputError
from latent_bandits.base.formatting import in_words
from latent_bandits.base.intervals import Interval
from latent_bandits.model.sequence import ActionSequence
from latent_bandits.planning.coded import check_horizon
from latent_bandits.rules.spanning import counted_history
from latent_bandits.rules.violations import broken_rules
from latent_bandits.tables.reading import Dialect, Source


class Scenario:
    """Its rows are in order of unit and time.

    Attributes:
        shape: Each unit's name and number of rounds.
    """

    def __init__(
        self, habits: Habits, request: AdviceRequest, source: Source, unit: str | None, dialect: Dialect
    ) -> None:
        self._model = model = habits.model
        table, log, layout = (
            Calendar.read(source, model, dialect, complete=True),
            whole_log(model, "what_if"),
            model.context.layout,
        )
        names, self._by_unit = layout.unit_names or (None,), table.units is not None
        places = (
            [names.index(model.ending(unit).unit)]
            if table.units is None or unit is not None
            else np.unique(table.units).tolist()
        )
        self.warnings, self.broken, self.appraisals = list[str](), list[str](), list[Appraisal]()
        self._breakers = defaultdict[str, list[str]](list)
        self._actions, self.shape, self._forecasts, self._goal = [], [], [], request.goal
        for place in places:
            ending = ending_of(log.of_unit(place), names[place], model.fit.lags)
            known = self._following(table, place, ending.next_round)
            actions, calendar = (
                known.decided,
                request.calendar and request.calendar.of_unit(place, ending.next_round),
            )
            if request.calendar is not None and calendar is not None:
                request.calendar.check_years(place, known.times, model.context.clock)
                known = replace(
                    known,
                    controls=np.where(
                        np.isnan(known.controls), calendar.at(known.times, calendar.controls), known.controls
                    ),
                )
                if (np.nan_to_num(calendar.at(known.times, calendar.decided) - actions) != 0).any():
                    self.broken.append("what the calendar has decided: broken")
            own = UnitRequest(habits, replace(request, horizon=len(actions), calendar=known), ending)
            sequence = ActionSequence.listed(actions)
            self.appraisals.append(Appraisal(own.outlook, own.support, sequence))
            self.warnings += [*own.remarks(), *own.support.crossings(sequence, "schedule")]
            self._check(own, actions)
            self._actions.append(actions)
            self.shape.append((names[place], len(actions)))
            self._forecasts.append(own.outlook.forecast(actions))
        self.expected = np.concatenate([own.expected for own in self._forecasts])
        played = np.concatenate(self._actions)
        self.cost = float(played.sum(axis=0) @ np.array(request.limits.costs))
        self.broken += [
            line + f" for {_some(units)}" * self._by_unit for line, units in self._breakers.items()
        ]
        shared = [rule for rule in request.rules if rule.is_shared]
        costs_alone = request.limits.model_copy(
            update={
                "levels": (None,) * played.shape[1],
                "budget": None,
                "at_most": None,
                "exactly_one": False,
                "menu": None,
            }
        )
        self.broken += broken_rules(played, played[:0], played[0], model.vocabulary, costs_alone, shared)
        self.warnings, self.broken = (list(dict.fromkeys(lines)) for lines in (self.warnings, self.broken))

    def over_log(self) -> Gain:
        return reduce(add, (own.over_log() for own in self.appraisals))

    def total(self, errors: ForecastErrors) -> Interval:
        variance = sum(own.variance for own in self._forecasts) + self._goal.in_rewards(
            self.over_log().variance
        )
        return errors.of_total(self.expected, max(rounds for _, rounds in self.shape), variance=variance)

    def frame(self, errors: ForecastErrors) -> pd.DataFrame:
        times = np.concatenate([own.outlook.times for own in self.appraisals])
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

    def _following(self, table: Calendar, unit: int, following: int) -> Calendar:
        """A unit's rows, which are moved to follow its log if they start within it."""
        own = table.of_unit(unit, -(2**62)) if table.dated else table.of_unit(unit, following)
        check_horizon(len(own.times))
        if not len(own.times):
            raise InputError("A schedule has no row for that unit. Add some, or name another.")
        if (np.diff(own.times) != 1).any():
            raise InputError("A schedule needs a row for every round, but its times have a gap. Fill it in.")
        if own.times[0] >= following:
            return own
        self.warnings.append(
            "It starts within the log, so its first row is taken for the round after the log's last."
        )
        return replace(own, times=own.times - own.times[0] + following)

    def _check(self, unit: UnitRequest, actions: Floats) -> None:
        outlook, request = unit.outlook, unit.request
        assert outlook.log is not None
        off = np.minimum(outlook.off, [min(own or [np.inf]) for own in request.limits.levels])
        history = counted_history(outlook.log.times, outlook.log.actions, outlook.ending.next_round, off)
        rules = [rule for rule in request.rules if not rule.is_shared]
        lines = broken_rules(
            actions,
            history,
            off,
            self._model.vocabulary,
            request.limits,
            rules,
            lambda row: outlook.label(int(outlook.times[row])),
            self._model.context.noun,
        )
        for line in lines:
            self._breakers[line].append(str(outlook.ending.unit))


def _some(units: list[str]) -> str:
    return in_words(units if len(units) <= 6 else [*units[:5], f"{len(units) - 5:,} more"])
