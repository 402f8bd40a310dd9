"""What one unit pays for its levers in each round of a plan."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from latent_bandits.advice.calendar import KnownRounds
from latent_bandits.base.arrays import Floats, Ints
from latent_bandits.base.errors import InputError
from latent_bandits.fitting.model import Model
from latent_bandits.rules.limits import spending_weights


@dataclass(frozen=True, eq=False)
class Spending:
    """Each array has an entry for each lever. Where costs vary by date, it has a row of them for each round.

    Attributes:
        costs: What is taken off the reward.
        weights: What a budget counts: the costs, or without any, the levers themselves.
    """

    costs: Floats
    weights: Floats

    @classmethod
    def of(cls, model: Model, unit: int, costs: Floats, calendar: KnownRounds | None, times: Ints) -> Self:
        """`calendar` has the unit's own rows. Of a shared lever it pays the part by which it gains."""
        if calendar is not None and not np.isnan(dated := calendar.at(times, calendar.costs)).all():
            if len(gaps := np.argwhere(np.isnan(dated) & ~np.isnan(dated).all(axis=0) & (costs == 0))):
                name, time = model.vocabulary.names[gaps[0, 1]], model.context.label(int(times[gaps[0, 0]]))
                raise InputError(
                    f"The calendar has no cost_{name} for {time}. Fill it in, or give the usual cost in "
                    "costs."
                )
            costs = np.where(np.isnan(dated), costs, dated)
        parts = np.ones(len(model.vocabulary.names))
        if model.context.shared:
            parts[np.isin(model.vocabulary.names, model.context.shared)] = (
                model.fit.predictor.benefit_shares()[unit]
            )
        return cls(costs * parts, spending_weights(costs) * parts)

    @property
    def usual(self) -> Floats:
        """Each lever's mean cost."""
        return np.asarray(np.atleast_2d(self.costs).mean(axis=0))

    def at_hurdle(self, least_return: float) -> Self:
        """With the costs under which a lever pays only where it returns that much."""
        return replace(self, costs=least_return * self.weights)

    def cost(self, actions: Floats) -> float:
        return float(np.sum(actions * self.costs))
