"""What `advise` was asked for: checked, and then set up for one unit."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from latent_bandits.advice.calendar import KnownRounds
from latent_bandits.advice.default_levels import allowed_actions
from latent_bandits.advice.forecasting import UnitForecaster
from latent_bandits.advice.goal import Goal
from latent_bandits.advice.search import MOST_DATED_ROUNDS, PlanSearch
from latent_bandits.advice.support import Coverage, Support
from latent_bandits.base.arrays import Floats
from latent_bandits.base.checks import as_number
from latent_bandits.base.errors import InfeasibleError, InputError
from latent_bandits.base.files import PathLike, Readers
from latent_bandits.fitting.context import Ending, check_cost_units, ending_of
from latent_bandits.fitting.model import Model, weekdays_of, whole_log
from latent_bandits.planning.problem import Planner
from latent_bandits.rules.kinds import PLAN_RULE_KINDS
from latent_bandits.rules.limits import Limits
from latent_bandits.rules.rules_file import FOR_PLANS, LIMITS, with_rules_file
from latent_bandits.rules.spanning import Rule, rules_of, shared_budget
from latent_bandits.tables.reading import Dialect
from latent_bandits.tables.time.calendars import WEEKDAYS
from latent_bandits.text import plans as text

# As a share of a control's range in the log.
_FAR_OUTSIDE = 0.25


@dataclass(frozen=True, eq=False)
class AdviceRequest:
    """All but the model, the unit and the time limit.

    Attributes:
        for_experiments: The limits and rules that an experiment must keep too, as keywords of `design`.
        agreed: As in `PlanSearch`.
    """

    horizon: int
    limits: Limits
    rules: tuple[Rule, ...]
    goal: Goal
    calendar: KnownRounds | None
    readers: Readers
    for_experiments: Mapping[str, Any]
    spend_all: bool = False
    min_return: float | None = None
    caution: float = 0.0
    all_units: bool = False
    forecast: bool = False
    planner: Planner | str = "auto"
    gap: float | None = None
    seed: int = 0
    agreed: Floats | None = None

    @classmethod
    def of(
        cls,
        model: Model,
        horizon: int,
        conditions: Mapping[str, Any],
        rules: PathLike | None,
        dialect: Dialect,
    ) -> Self:
        """From the keywords that a rules file may set too."""
        given, vocabulary = (
            with_rules_file(rules, dict.fromkeys([*LIMITS, *FOR_PLANS]) | dict(conditions)),
            model.vocabulary,
        )
        calendar, unit_cost, minimise, value, spend_all, min_return, at_least = map(given.pop, FOR_PLANS)
        if calendar is not None or unit_cost or minimise or value not in (None, 1):
            whole_log(model, "a calendar or another goal")
        menu, for_experiments = given["menu"], dict(given)
        limits = Limits.of(vocabulary, **{name: given.pop(name) for name in LIMITS}, dialect=dialect)
        if value is None and not unit_cost:
            check_cost_units(model.fit, model.context, limits.costs)
        spanning = rules_of(vocabulary, given | {"at_least": at_least}, PLAN_RULE_KINDS)
        totals = {rule.kind for rule in spanning if rule.is_total}
        if spend_all and shared_budget(spanning) is None:
            raise InputError("spend_all needs a total_budget to spend.")
        if spend_all and min_return is not None:
            raise InputError("spend_all spends whatever the return, so it cannot go with min_return.")
        if limits.budget is not None and model.context.shared and model.fit.predictor.units > 1:
            raise InputError(
                "A budget for each unit's round cannot count a shared lever. Give total_budget instead."
            )
        known = None if calendar is None else KnownRounds.read(calendar, model, dialect)
        if known is not None and limits.budget is not None and not np.isnan(known.costs).all():
            raise InputError(
                "A budget for each round needs costs that never change. Give total_budget instead."
            )
        return cls(
            horizon=horizon,
            limits=limits,
            rules=spanning,
            for_experiments={name: own for name, own in for_experiments.items() if name not in totals},
            goal=Goal.of(vocabulary, model.context.reward, unit_cost, bool(minimise), value),
            calendar=known,
            readers=model.readers & Readers.of(rules, menu, calendar),
            spend_all=bool(spend_all),
            min_return=None if min_return is None else as_number("min_return", min_return, 0, strict=True),
        )

    @property
    def is_plain(self) -> bool:
        """Whether one unit's reward is maximised with nothing particular to any round."""
        return not (self.rules or self.goal.words or self.calendar or self.all_units)


class UnitRequest:
    """The forecaster, the log's boundaries and the allowed actions of the unit that has `ending`."""

    def __init__(self, coverage: Coverage, request: AdviceRequest, ending: Ending) -> None:
        self.request, limits = request, request.limits
        self.forecaster = UnitForecaster(
            coverage.model,
            ending,
            request.horizon,
            np.array(limits.costs),
            request.goal,
            request.calendar,
            roundwise=not request.is_plain,
        )
        self.support = Support(coverage, self.forecaster, limits)
        self.allowed, self._origins = allowed_actions(coverage, self.forecaster.log, limits)
        self._skipped = self.forecaster.ending.next_round - ending.next_round

    def search(self, share: float | None = None) -> PlanSearch:
        """With `share` as this unit's part of the budget that all units share, if it is given."""
        request = self.request
        rules = [
            own.with_amount(share) if own.is_shared and share is not None else own for own in request.rules
        ]
        is_plain = request.is_plain or not (request.horizon or request.all_units)
        hurdle = request.min_return
        forecaster = self.forecaster if hurdle is None else self.forecaster.with_hurdle(hurdle)
        search = PlanSearch(forecaster, self.allowed, self.support.held, rules, request.seed, is_plain)
        search = replace(search, spends_all=request.spend_all, agreed=request.agreed)
        if (
            request.caution
            and 0 < request.horizon <= MOST_DATED_ROUNDS
            and (habits := self.support.habits(rules))
        ):
            # What the user has ruled comes first, so habits that conflict with it give way.
            with suppress(InfeasibleError):
                habitual = replace(search, is_plain=False, habits=habits)
                trial = (
                    replace(habitual, spends_all=False) if request.all_units and share is None else habitual
                )
                trial.replanned(trial.problem, [])
                return habitual
        return search

    def choices(self, search: PlanSearch) -> list[str]:
        """Which levels, limits and rules the plan keeps to, and why."""
        request, vocabulary = self.request, self.forecaster.model.vocabulary
        lines = [*request.limits.describe(vocabulary, self.allowed, self._origins)]
        lines += [rule.words(vocabulary, self.forecaster.model.context.noun) for rule in request.rules]
        lines += [text.SPENDS_ALL] * request.spend_all
        lines += [] if request.min_return is None else [text.least_return(request.min_return)]
        lines += [text.paid_once(shared)] if (shared := self.forecaster.model.context.shared) else []
        lines += map(str, search.habits)
        lines += filter(None, [request.goal.words, request.calendar.describe() if request.calendar else ""])
        if not request.is_plain and any(own.name == text.CLOSED for own in search.fixed):
            lines.append(text.CLOSED)
        return lines

    def remarks(self) -> list[str]:
        """Warnings on the calendar. One that has nothing for a single unit's plan is refused."""
        forecaster, calendar, times = self.forecaster, self.forecaster.calendar, self.forecaster.times
        if calendar is None or not len(times):
            return []
        if not np.isin(calendar.times, times).any():
            first, last = map(forecaster.model.context.label, times[[0, -1]].tolist())
            by_unit = self.request.calendar is not None and self.request.calendar.units is not None
            warning = text.calendar_elsewhere(first, last, by_unit=by_unit)
            if not self.request.all_units:
                raise InputError(f"{warning} Correct its times, or list every round of a later plan.")
            return [warning]
        late = text.late_calendar(self._skipped)
        return [*[late] * bool(self._skipped), *calendar_warnings(forecaster, calendar)]


def ending_among(model: Model, unit: int) -> Ending:
    """Where a unit starts if all are scheduled. Those that share a lever start after the last log."""
    start = model.ending().next_round if model.context.shared else None
    name = (model.context.layout.unit_names or (None,))[unit]
    return ending_of(whole_log(model, "a schedule for each unit").of_unit(unit), name, model.fit.lags, start)


def calendar_warnings(forecaster: UnitForecaster, calendar: KnownRounds) -> Iterator[str]:
    """`calendar` holds the rows of the forecaster's unit."""
    model, times = forecaster.model, forecaster.times
    log, predictor = whole_log(model, "a calendar"), model.fit.predictor
    known = calendar.at(times, calendar.controls)
    for column in np.flatnonzero(~np.isnan(known).all(axis=0)):
        given, low, high = known[:, column], log.controls[:, column].min(), log.controls[:, column].max()
        if len(beyond := given[np.abs(given - given.clip(low, high)) > _FAR_OUTSIDE * (high - low)]):
            yield text.control_far_outside(model.context.control_names[column], beyond[0], low, high)
    if predictor.closures:
        days = forecaster.weekdays(times)[forecaster.conditions(times)[1] > 0.5]
        ever_open = weekdays_of(model, np.unique(log.times[~predictor.closed(log.controls)]))
        if new := [WEEKDAYS[day] for day in np.setdiff1d(days, ever_open)]:
            yield text.newly_open(new)
    overruled = (forecaster.known_availability == 0) & (
        calendar.at(times, calendar.decided) > forecaster.off
    ).any(axis=1)
    if overruled.any():
        yield text.overruled(
            int(overruled.sum()), forecaster.model.context.label(int(times[overruled.argmax()]))
        )
