"""The work on one unit among many. Its result depends on the unit alone, wherever it runs."""

from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

import numpy as np

from latent_bandits.advice.budgets import POINTS, Point, efficient, extremes, with_points
from latent_bandits.advice.gains import Gain, GainEstimator
from latent_bandits.advice.habits import Habits
from latent_bandits.advice.model import Model
from latent_bandits.advice.outlook import Forecast
from latent_bandits.advice.practice import ending_of
from latent_bandits.advice.request import Request
from latent_bandits.advice.ruled_rivals import RuledRivals
from latent_bandits.advice.unit import UnitRequest
from latent_bandits.base import progress
from latent_bandits.base.arrays import Floats
from latent_bandits.base.deadline import Deadline
from latent_bandits.base.errors import InfeasibleError
from latent_bandits.base.seeds import as_entropy, stream
from latent_bandits.base.threads import single_threaded_blas
from latent_bandits.planning.constrained.solving import by_either
from latent_bandits.planning.task_plans import solved
from latent_bandits.rules.constraints import Total, check_kept

_Given = TypeVar("_Given")
_Result = TypeVar("_Result")
# Each batch carries the model, so their number is capped.
_MOST_BATCHES = 128
_SECONDS_BETWEEN_LOOKS = 0.1
_EFFORT, _PATIENCE, _FINER_POINTS = 0.2, 0.2, 8


@dataclass(frozen=True, eq=False)
class UnitPlan:
    """One unit's part of a portfolio. `more` is its gain from the step of its `Share`, if there is one."""

    first_round: int
    actions: Floats
    forecast: Forecast
    highest: Floats
    over_even: Gain
    over_log: Gain
    more: Gain | None
    choices: list[str]
    warnings: list[str]


@dataclass(frozen=True, eq=False)
class Share:
    """A unit's limit on spending, what is known of its frontier, and the ends of a step to be valued."""

    limit: float
    points: list[Point]
    step: tuple[Point, Point] | None = None


def for_each_unit(
    label: str,
    job: Callable[[UnitRequest, _Given], _Result],
    model: Model,
    request: Request,
    given: Sequence[_Given],
    executor: Executor | None,
) -> list[_Result]:
    """`job` for each unit, with what is `given` for it.

    Workers know nothing of Ctrl-C, so after it the rest is done here, where every deadline has passed.
    """
    interrupt = Deadline()
    with progress.task(label, len(given)) as advance:
        if executor is None or interrupt.passed:
            return _batch(job, model, request, 0, given, advance)
        size = -(-len(given) // _MOST_BATCHES)
        batches = [
            partial(_batch, job, model, request, first, given[first : first + size])
            for first in range(0, len(given), size)
        ]
        futures = [executor.submit(batch) for batch in batches]
        results: dict[Future[list[_Result]], list[_Result]] = {}
        try:
            while pending := set(futures) - results.keys():
                done = wait(pending, _SECONDS_BETWEEN_LOOKS, FIRST_COMPLETED).done
                if interrupt.passed:
                    break
                for future in done:
                    results[future] = future.result()
                    advance(len(results[future]))
        finally:
            for future in futures:
                future.cancel()
        return [
            result
            for future, batch in zip(futures, batches, strict=True)
            for result in results.get(future) or batch(advance)
        ]


def _batch(
    job: Callable[[UnitRequest, _Given], _Result],
    model: Model,
    request: Request,
    first: int,
    given: Sequence[_Given],
    advance: Callable[[float], None] = lambda _: None,
) -> list[_Result]:
    assert model.log is not None
    assert model.context.layout is not None
    habits, results = Habits(model), []
    for unit, own in enumerate(given, first):
        name = model.context.layout.unit_names[unit]
        seeded = replace(request, seed=as_entropy(stream(request.seed, unit)))
        try:
            with single_threaded_blas():
                ending = ending_of(model.log.of_unit(unit), name, model.fit.lags)
                results.append(job(UnitRequest(habits, seeded, ending), own))
        except InfeasibleError as error:
            raise InfeasibleError(f"For {name}: {error}", error.conflict) from None
        advance(1)
    return results


def rough_frontier(unit: UnitRequest, fair_share: float) -> list[Point]:
    """From the least that the unit can spend to all that it wants, and closer about an equal share."""
    least, unlimited = ends = extremes(unit.search, total := _shared(unit))
    limits = np.linspace(least.spent, unlimited.spent, POINTS)[:-1].tolist()
    limits += [own for own in (fair_share / 2, fair_share, 2 * fair_share) if own < unlimited.spent]
    return efficient(with_points(unit.search, total, ends, _affordable(unit, limits, least.spent)))


def finer_frontier(unit: UnitRequest, share: Share) -> list[Point]:
    """With more points between the two known ones on either side of the unit's share."""
    spends = np.array([point.spent for point in share.points])
    low, high = (
        spends[spends < share.limit].max(initial=spends[0]),
        spends[spends > share.limit].min(initial=spends[-1]),
    )
    limits = _affordable(unit, [share.limit, *np.linspace(low, high, _FINER_POINTS + 1)[1:-1]], spends[0])
    return efficient(with_points(unit.search, _shared(unit), share.points, set(limits) - set(spends)))


def unit_plan(unit: UnitRequest, given: tuple[Share | None, int, float | None]) -> UnitPlan:
    """Given its share of any budget, how many units there are, and its seconds for the search."""
    (share, units, seconds), request = given, unit.request
    starts = []
    if share is not None:
        limited = (own.with_amount(share.limit) if own.is_shared else own for own in request.rules)
        unit.request = replace(request, rules=tuple(limited))
        starts = [[point for point in share.points if point.spent <= share.limit][-1].chosen]
    search, outlook, deadline = unit.search, unit.outlook, Deadline(seconds)
    task = search.task
    if request.planner == "auto":
        chosen = by_either(task, request.seed, deadline, _PATIENCE, _EFFORT, starts).chosen
    else:
        chosen = solved(task, search.closest, request.planner, deadline, None, request.seed).chosen
    plan, rivals = search.sequence(chosen), RuledRivals(search, chosen, 1 / np.sqrt(units))
    check_kept("the search", actions := task.actions(chosen), search.constraints, search.past)
    gains, more = GainEstimator(outlook, unit.support, plan, rivals, task.tolerance), None
    if share is not None and share.step is not None:
        more = gains.between(*(search.sequence(point.chosen) for point in share.step))
    unit.request = request
    return UnitPlan(
        first_round=outlook.ending.next_round,
        actions=actions,
        forecast=outlook.forecast(actions),
        highest=search.action_set.bounds[1],
        over_even=gains.over(rivals.even),
        over_log=gains.over_log,
        more=more,
        choices=unit.choices(),
        warnings=[*unit.remarks(), *unit.support.warnings(plan, search.action_set)],
    )


def _shared(unit: UnitRequest) -> Total:
    return next(total for rule, total in unit.search.totals if rule.is_shared)


def _affordable(unit: UnitRequest, limits: Sequence[float], least: float) -> list[float]:
    """Rounded down to whole steps above `least`, so that limits which buy the same are tried once."""
    step = float(unit.search.steps(_shared(unit)).min())
    return [
        least + step * float(np.floor((limit - least) / step + 1e-9)) for limit in limits if limit >= least
    ]
