"""Planning every unit at once, under one budget if there is one."""

from collections import Counter
from collections.abc import Sequence
from concurrent.futures import Executor
from functools import partial, reduce
from operator import add

import numpy as np
import pandas as pd

from latent_bandits.advice import allocation
from latent_bandits.advice.briefing import Briefing, Course
from latent_bandits.advice.budgets import Budget, Point
from latent_bandits.advice.model import Model
from latent_bandits.advice.portfolio import Portfolio
from latent_bandits.advice.request import Request
from latent_bandits.advice.schedule_table import schedule_frame, unit_labels
from latent_bandits.advice.unit_jobs import (
    Share,
    UnitPlan,
    finer_frontier,
    for_each_unit,
    rough_frontier,
    unit_plan,
)
from latent_bandits.base.deadline import Deadline
from latent_bandits.base.errors import InfeasibleError, InputError, LimitError
from latent_bandits.base.formatting import count
from latent_bandits.estimation.uncertainty import Interval
from latent_bandits.rules.inequalities import exceeds
from latent_bandits.rules.kinds import TOTAL_BUDGET
from latent_bandits.rules.limits import spending_weights
from latent_bandits.rules.spanning import shared_budget

MAX_ROWS = 10**7
_MOST_WARNINGS = 6


def plan_all_units(
    model: Model, request: Request, deadline: Deadline, executor: Executor | None
) -> Portfolio:
    layout = model.context.layout
    if layout is None or layout.columns.unit is None:
        raise InputError(
            "all_units needs a log with units. Name their column with --unit, or unit=, in the fit."
        )
    names, each = layout.unit_names, partial(for_each_unit, model=model, request=request, executor=executor)
    if (rows := len(names) * request.horizon) > MAX_ROWS:
        raise LimitError(f"Units × horizon must be at most {MAX_ROWS:,}, but is {rows:,}. Plan fewer rounds.")
    shared = shared_budget(request.rules)
    budget = None if shared is None else shared.amount
    shares: Sequence[Share | None] = [None] * len(names)
    frontiers: list[list[Point]] = []
    if budget is not None:
        frontiers = each("Valuing budgets", rough_frontier, given=[budget / len(names)] * len(names))
        _check_budget(frontiers, budget)
        frontiers = each("Sharing the budget", finer_frontier, given=_shares(frontiers, budget))
        shares = _shares(frontiers, budget)
    seconds = deadline.remaining(1 / len(names))
    plans: list[UnitPlan] = each(
        "Planning units", unit_plan, given=[(share, len(names), seconds) for share in shares]
    )

    labels = unit_labels(names)
    if labels.dtype.kind == "i":
        order = labels.argsort().tolist()
        labels, plans, shares = labels[order], [plans[i] for i in order], [shares[i] for i in order]
    weights = spending_weights(request.limits.costs)
    spends = np.array([plan.actions @ weights for plan in plans])
    units = pd.DataFrame([plan.over_log.interval(model) for plan in plans], columns=["gain", "low", "high"])
    units.insert(0, "spend", spends.sum(axis=1))
    units.insert(0, layout.columns.unit, labels, allow_duplicates=True)
    table = schedule_frame(
        model,
        np.concatenate([plan.first_round + np.arange(request.horizon) for plan in plans]),
        np.concatenate([plan.actions for plan in plans]),
        np.concatenate([plan.forecast.expected for plan in plans]) if request.forecast else None,
    )
    table.insert(0, layout.columns.unit, labels.repeat(request.horizon), allow_duplicates=True)
    over_log = reduce(add, (plan.over_log for plan in plans))
    courses = [Course(plan.first_round, plan.actions, plan.forecast, plan.highest) for plan in plans]
    spent, gains = allocation.curve(frontiers)
    return Portfolio(
        model,
        request.horizon,
        units,
        spends,
        reduce(add, (plan.over_even for plan in plans)).interval(model),
        over_log.interval(model),
        ()
        if budget is None
        else (Budget(TOTAL_BUDGET, budget, float(spends.sum()), _marginal(model, plans, shares)),),
        tuple(_choices(plans, request, model)),
        (*model.warnings, *_warnings(plans, labels.astype(str).tolist())),
        table,
        None if budget is None else pd.DataFrame({"budget": spent, "gain": gains}),
        request.goal,
        bool(request.rules),
        Briefing(model, request, courses, over_log),
    )


def _check_budget(frontiers: list[list[Point]], budget: float) -> None:
    if exceeds(least := sum(points[0].spent for points in frontiers), budget):
        raise InfeasibleError(
            f"No plan was found within a total budget of {budget:,.10g}: the cheapest that keep the other "
            f"rules spend {least:,.10g} between them. Raise the budget, or allow lower levels."
        )


def _shares(frontiers: list[list[Point]], budget: float) -> list[Share]:
    """The unit that would get the next unit of the budget is asked what its step gains."""
    limits = allocation.shares(frontiers, budget)
    shares = list(map(Share, limits, frontiers))
    for step in allocation.best_first(frontiers):
        points = frontiers[step.unit]
        if points[step.place].spent > limits[step.unit]:
            before = min(points, key=lambda point: abs(point.spent + step.cost - points[step.place].spent))
            shares[step.unit] = Share(limits[step.unit], points, (points[step.place], before))
            break
    return shares


def _marginal(model: Model, plans: Sequence[UnitPlan], shares: Sequence[Share | None]) -> Interval | None:
    for plan, share in zip(plans, shares, strict=True):
        if plan.more is not None and share is not None and share.step is not None:
            return Interval(
                *(end / (share.step[0].spent - share.step[1].spent) for end in plan.more.interval(model))
            )
    return None


def _choices(plans: Sequence[UnitPlan], request: Request, model: Model) -> list[str]:
    """Those that hold for every unit."""
    uses = Counter(line for plan in plans for line in plan.choices)
    shared = [line for line, used in uses.items() if used == len(plans)]
    scopes = {
        rule.words(model.vocabulary): " between all units" if rule.is_shared else " for each unit"
        for rule in request.rules
        if rule.is_total
    }
    own = ["other levels and fixed entries are each unit's own"] * (len(shared) < len(uses))
    return [*(line + scopes.get(line, "") for line in shared), *own]


def _warnings(plans: Sequence[UnitPlan], names: Sequence[str]) -> list[str]:
    whose: dict[str, list[str]] = {}
    for plan, name in zip(plans, names, strict=True):
        for warning in plan.warnings:
            whose.setdefault(warning, []).append(name)
    lines = [
        text if len(own) == len(names) else f"For {count(len(own), 'unit')}, such as {own[0]}: {text}"
        for text, own in sorted(whose.items(), key=lambda pair: -len(pair[1]))
    ]
    more = [f"Other warnings concern fewer units ({len(lines) - _MOST_WARNINGS:,}). Plan one to see its own."]
    return lines[:_MOST_WARNINGS] + more * (len(lines) > _MOST_WARNINGS)
