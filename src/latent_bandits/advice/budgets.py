"""What a total buys: the best plans under other limits, and the worth of one more unit."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from latent_bandits.advice.gains import GainEstimator
from latent_bandits.advice.ruled_rivals import RuledRivals
from latent_bandits.advice.ruled_search import QUICK_EFFORT, RuledSearch
from latent_bandits.base.arrays import Ints
from latent_bandits.estimation.uncertainty import Interval
from latent_bandits.rules.constraints import Total
from latent_bandits.rules.kinds import TOTAL_BUDGET

POINTS = 9
_LEAST_RISE = 0.02


class Budget(NamedTuple):
    """How a schedule uses one total.

    Attributes:
        name: "total_budget", or a lever of `totals`.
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
        return "the total budget" if self.name == TOTAL_BUDGET else f"the total of {self.name}"


class Point(NamedTuple):
    """The best plan found under some limit."""

    spent: float
    value: float
    chosen: Ints


def point_of(search: RuledSearch, total: Total, chosen: Ints) -> Point:
    return Point(search.spent(total, chosen), search.task.value(chosen), chosen)


def extremes(search: RuledSearch, total: Total) -> list[Point]:
    """The plan that spends least, and the best without this limit."""
    least = search.least_spending(total)
    unlimited = search.quick(search.with_limit(total, None), [least])
    return [point_of(search, total, chosen) for chosen in (least, unlimited)]


def with_points(
    search: RuledSearch,
    total: Total,
    known: list[Point],
    limits: Iterable[float],
    effort: float = QUICK_EFFORT,
) -> list[Point]:
    """The `known` points, which hold the cheapest, and one more for each limit that is above that."""
    points = list(known)
    for limit in sorted(set(limits)):
        if within := [point for point in points if point.spent <= limit]:
            starts = [max(within, key=lambda point: point.value).chosen]
            points.append(
                point_of(search, total, search.quick(search.with_limit(total, limit), starts, effort))
            )
    return points


def efficient(points: Iterable[Point]) -> list[Point]:
    """In order of spend, without any that spends more than another and earns no more."""
    kept: list[Point] = []
    for point in sorted(points, key=lambda own: (own.spent, -own.value)):
        if not kept or point.value > kept[-1].value:
            kept.append(point)
    return kept


class Budgets:
    """Those of one unit's plan, which is `chosen`."""

    def __init__(self, search: RuledSearch, chosen: Ints, rivals: RuledRivals, gains: GainEstimator) -> None:
        self._search, self._chosen, self._rivals, self._gains = search, chosen, rivals, gains
        vocabulary = search.outlook.model.vocabulary
        self.totals = {rule.subject(vocabulary): total for rule, total in search.totals}

    def use(self, name: str) -> Budget:
        search, total = self._search, self.totals[name]
        assert total.at_most is not None
        own, marginal = point_of(search, total, self._chosen), None
        if self._rivals.binds(total):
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
        known = [least, point_of(search, total, self._chosen)]
        limits = np.linspace(least.spent, max(top, least.spent), POINTS).tolist()
        points = efficient(with_points(search, total, known, limits, 3 * QUICK_EFFORT))
        rows = [(point.spent, *self._between(point, points[0])) for point in points]
        return pd.DataFrame(rows, columns=["budget", "gain", "low", "high"])

    def _between(self, first: Point, second: Point) -> Interval:
        sequences = (self._search.sequence(point.chosen) for point in (first, second))
        return self._gains.between(*sequences).interval(self._search.outlook.model)
