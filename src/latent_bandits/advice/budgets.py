"""What a total buys: the best plans under other limits, the worth of one more unit, and how to share it.

Units share one budget by what each earns at several levels of spending, which is its frontier.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd

from latent_bandits.advice.gains import GainEstimator
from latent_bandits.advice.search import PlanSearch, spent
from latent_bandits.base.arrays import Floats
from latent_bandits.base.errors import InfeasibleError
from latent_bandits.base.intervals import Interval
from latent_bandits.model.sequence import ActionSequence
from latent_bandits.planning.auto import QUICK_EFFORT
from latent_bandits.rules.constraints import Total
from latent_bandits.rules.kinds import TOTAL_BUDGET, UNIT_BUDGET

POINTS = 9
_LEAST_RISE = 0.02


class Budget(NamedTuple):
    """How a schedule uses one total.

    Attributes:
        name: "total_budget", "unit_budget", or a lever of `totals`.
        limit: The most that it may be.
        spent: What it is.
        marginal: What one more unit would gain, net of costs. It is None if the limit does not bind.
    """

    name: str
    limit: float
    spent: float
    marginal: Interval | None

    @property
    def label(self) -> str:
        budgets = {TOTAL_BUDGET: "the total budget", UNIT_BUDGET: "the unit's budget"}
        return budgets.get(self.name, f"the total of {self.name}")


class Point(NamedTuple):
    """The best plan found under some limit."""

    spent: float
    value: float
    actions: Floats


def point_of(search: PlanSearch, total: Total, actions: Floats) -> Point:
    return Point(spent(total, actions), search.problem.value(actions), actions)


def extremes(search: PlanSearch, total: Total) -> list[Point]:
    """The plan that spends least, and the best without this limit, or the dearest if all must be spent."""
    least, free = search.least_spending(total), search.with_limit(total, None)
    unlimited = (
        search.replanned(free, [least]) if total.at_least is None else search.least_spending(total, -1)
    )
    return [point_of(search, total, actions) for actions in (least, unlimited)]


def with_points(
    search: PlanSearch,
    total: Total,
    known: list[Point],
    limits: Iterable[float],
    effort: float = QUICK_EFFORT,
) -> list[Point]:
    """The `known` points, which hold the cheapest, and one more for each limit that is above that."""
    points = list(known)
    for limit in sorted(set(limits)):
        if within := [point for point in points if point.spent <= limit]:
            starts = [max(within, key=lambda point: point.value).actions]
            with suppress(InfeasibleError):  # not every amount can be spent in full
                plan = search.replanned(search.with_limit(total, limit), starts, effort)
                points.append(point_of(search, total, plan))
    return points


def efficient(points: Iterable[Point], total: Total) -> list[Point]:
    """In order of spend. Unless all must be spent, none spends more than another and earns no more."""
    kept: list[Point] = []
    for point in sorted(points, key=lambda own: (own.spent, -own.value)):
        if (
            not kept
            or point.value > kept[-1].value
            or (total.at_least is not None and point.spent > kept[-1].spent)
        ):
            kept.append(point)
    return kept


class Budgets:
    """Those of one unit's plan."""

    def __init__(self, gains: GainEstimator) -> None:
        search = gains.baselines.search
        self._search, self._actions, self._gains = search, gains.baselines.plan.expand(), gains
        vocabulary = search.forecaster.model.vocabulary
        self.totals = {rule.subject(vocabulary): total for rule, total in search.totals}

    def use(self, name: str) -> Budget:
        search, total = self._search, self.totals[name]
        assert total.at_most is not None
        own, marginal = point_of(search, total, self._actions), None
        if self._gains.baselines.binds(total):
            rise = float(np.median(search.steps(total)))
            rise *= np.ceil(max(_LEAST_RISE * abs(total.at_most), search.steps(total).max() / 2) / rise)
            more = with_points(search, total, [own], [total.at_most + rise], 10 * QUICK_EFFORT)[-1]
            marginal = Interval(*(float(end / rise) for end in self._between(more, own)))
        return Budget(name, total.at_most, own.spent, marginal)

    def curve(self, name: str) -> pd.DataFrame:
        """Up to twice the limit, or to where it no longer binds."""
        search, total = self._search, self.totals[name]
        assert total.at_most is not None
        least, unlimited = extremes(search, total)
        top = (
            min(unlimited.spent, 2 * total.at_most - least.spent)
            if total.at_most > least.spent
            else unlimited.spent
        )
        known = [least, point_of(search, total, self._actions)]
        limits = np.linspace(least.spent, max(top, least.spent), POINTS).tolist()
        points = efficient(with_points(search, total, known, limits, 3 * QUICK_EFFORT), total)
        rows = [(point.spent, *self._between(point, points[0])) for point in points]
        return pd.DataFrame(rows, columns=["budget", "gain", "low", "high"])

    def _between(self, first: Point, second: Point) -> Interval:
        sequences = (ActionSequence.listed(point.actions) for point in (first, second))
        return self._gains.between(*sequences).interval(self._search.forecaster.model)


class Step(NamedTuple):
    """A unit moves on to its point `place`."""

    unit: int
    place: int
    cost: float
    gain: float


def best_first(frontiers: Sequence[Sequence[Point]]) -> list[Step]:
    """The steps along every unit's concave hull, by falling return. A frontier is in order of spend."""
    steps = [step for unit, points in enumerate(frontiers) for step in _hull(unit, points)]
    return sorted(steps, key=lambda step: -step.gain / step.cost)


def shared_limits(frontiers: Sequence[Sequence[Point]], budget: float) -> list[float]:
    """Each unit's limit. The first whose next step did not fit gets whatever is left."""
    places, stopped = [0] * len(frontiers), dict[int, None]()
    left = budget - sum(points[0].spent for points in frontiers)
    slack, price = 1e-12 * abs(budget), 0.0
    for step in best_first(frontiers):
        if step.unit not in stopped and step.cost <= left + slack:
            places[step.unit], left = step.place, left - step.cost
            continue
        if not stopped:
            price = step.gain / step.cost
        stopped[step.unit] = None
        # Part of a step may earn more than whole steps with a lower return.
        points, here = frontiers[step.unit], frontiers[step.unit][places[step.unit]]
        for place, point in enumerate(points):
            cost, gain = point.spent - here.spent, point.value - here.value
            if 0 < cost <= left + slack and gain >= 0.9 * price * cost:
                places[step.unit] = place
        left -= points[places[step.unit]].spent - here.spent
    limits = [points[place].spent for points, place in zip(frontiers, places, strict=True)]
    if stopped:
        limits[next(iter(stopped))] += max(left, 0)
    return limits


def pooled_frontier(frontiers: Sequence[Sequence[Point]]) -> tuple[list[float], list[float]]:
    """The spend after each step, and the gain over spending the least."""
    steps = best_first(frontiers)
    spends = np.cumsum([sum(points[0].spent for points in frontiers), *(step.cost for step in steps)])
    return spends.tolist(), np.cumsum([0.0, *(step.gain for step in steps)]).tolist()


def _hull(unit: int, points: Sequence[Point]) -> list[Step]:
    steps: list[Step] = []
    for place in range(1, len(points)):
        cost, gain = (
            points[place].spent - points[place - 1].spent,
            points[place].value - points[place - 1].value,
        )
        while steps and steps[-1].gain / steps[-1].cost <= gain / cost:
            last = steps.pop()
            cost, gain = cost + last.cost, gain + last.gain
        steps.append(Step(unit, place, cost, gain))
    return steps
