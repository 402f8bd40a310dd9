"""Planning one unit, and comparing its plan with its rivals."""

from latent_bandits.advice.budgets import Budgets
from latent_bandits.advice.gains import GainEstimator
from latent_bandits.advice.habits import Habits
from latent_bandits.advice.model import Model, shown_to
from latent_bandits.advice.request import Request
from latent_bandits.advice.rivals import FreeRivals
from latent_bandits.advice.ruled_rivals import RuledRivals
from latent_bandits.advice.schedule import Schedule
from latent_bandits.advice.search import best_plan
from latent_bandits.advice.unit import UnitRequest
from latent_bandits.base.deadline import Deadline
from latent_bandits.base.threads import single_threaded_blas


def plan_one_unit(model: Model, request: Request, name: str | None, time_limit: float | None) -> Schedule:
    unit = UnitRequest(Habits(model), request, model.ending(name))
    outlook, support, deadline = unit.outlook, unit.support, Deadline(time_limit)
    over_even, budgets, remarks = None, None, unit.remarks()
    if request.is_plain or not request.horizon:
        plan = best_plan(
            outlook, unit.allowed, support.held, request.planner, deadline, request.gap, request.seed
        )
        rivals, rounding = (
            FreeRivals(outlook, support, plan, request.seed),
            outlook.problem(unit.allowed).tolerance,
        )
        gains = GainEstimator(outlook, support, plan.sequence, rivals, rounding)
    else:
        with single_threaded_blas():
            search = unit.search
            plan = search.best(request.planner, deadline, request.gap)
            fair = RuledRivals(search, chosen := search.options.coded(plan.actions))
            gains = GainEstimator(outlook, support, plan.sequence, fair, search.task.tolerance)
            over_even = gains.over(fair.even).interval(model) if request.rules else None
            budgets = Budgets(search, chosen, fair, gains)
    whose = [f"continuing the log of unit {outlook.ending.unit}"] * (outlook.ending.unit is not None)
    return Schedule(
        model,
        plan,
        gains.over_constant().interval(model),
        gains.over_log.interval(model),
        (*unit.choices(), *whose),
        (
            *shown_to(model, outlook.ending.unit).warnings,
            *remarks,
            *support.warnings(plan.sequence, plan.action_set),
            *plan.notes,
        ),
        outlook.ending,
        gains,
        request,
        over_even,
        outlook.forecast(plan.actions).expected if request.forecast else None,
        budgets,
    )
