"""What a log would have earned with other actions, and how sure that is."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np

from latent_bandits.advice.goal import LEVEL
from latent_bandits.base.arrays import Floats
from latent_bandits.base.intervals import Interval, half_width
from latent_bandits.base.seeds import stream
from latent_bandits.estimation.closures import closed
from latent_bandits.estimation.regression import Regression

if TYPE_CHECKING:
    from latent_bandits.advice.model import Model


@dataclass(frozen=True, eq=False)
class Earned:
    """A total, with its derivatives by the shared coefficients and by each unit's own effects."""

    total: float
    shared: Floats
    own: Floats

    def __sub__(self, other: Self) -> Self:
        return type(self)(self.total - other.total, self.shared - other.shared, self.own - other.own)

    def __truediv__(self, size: float) -> Self:
        return type(self)(self.total / size, self.shared / size, self.own / size)


class Counterfactuals:
    """Beyond `most_entries` rounds × coefficients, a random sample of the rounds stands for them all."""

    def __init__(self, model: "Model", most_entries: float) -> None:
        self._context, (self.log, self._predictor) = model.context, model._exact("contributions")
        rounds = np.flatnonzero(~closed(self._predictor.closures, self.log.controls))
        size = min(len(rounds), int(most_entries / self._predictor.design.unknowns))
        self._rounds, self._weight = (
            np.sort(stream(0).choice(rounds, size, replace=False)),
            len(rounds) / size,
        )
        self._levels = self._predictor.levels(self.log.units, self.log.times)

    def earned(self, actions: Floats, *, past: Floats | None = None) -> Earned:
        """With `past`, each round alone has its row of `actions`, after the earlier rows of `past`."""
        predictor, effects, present = self._predictor, self._predictor.unit_effects, self._regression(actions)
        design, signals, places = predictor.design, present.signals, present.places
        earlier = None if past is None else self._regression(past).signals
        (lag, now, then), total = design.columns, 0.0
        shared, own = np.zeros(design.unknowns), np.zeros(effects.deviations.shape)
        for first in range(0, len(self._rounds), design.chunk_rows):
            rounds = self._rounds[first : first + design.chunk_rows]
            rows, units, here = (
                design.rows(signals, places[rounds]),
                self.log.units[rounds],
                places[rounds, None],
            )
            if earlier is not None:
                later = lag > 0
                rows[:, later] = signals[here, now[later]] * earlier[here - lag[later], then[later]]
            particular = rows @ effects.basis
            linear = rows @ predictor.coefficients + (particular * effects.deviations[units]).sum(axis=1)
            linear += self._levels[rounds]
            slopes = predictor.link.slope(linear)
            total, shared = total + float(predictor.link.mean(linear).sum()), shared + slopes @ rows
            np.add.at(own, units, slopes[:, None] * particular)
        return Earned(total, shared, own) / (1 / self._weight)

    def interval(self, effect: Earned) -> Interval:
        """Of a difference that the levers make. As for gains, the model's warnings widen it."""
        predictor = self._predictor
        own = np.vdot(effect.own**2, predictor.unit_effects.variances)
        margin = half_width(LEVEL) * float(np.sqrt(np.square(effect.shared @ predictor.factor).sum() + own))
        low, high = effect.total - margin, effect.total + margin
        if self._context.in_doubt:
            low, high = -np.inf, np.inf
        elif self._context.shows_no_effect:
            low, high = min(low, 0.0), max(high, 0.0)
        return Interval(effect.total, low, high)

    def _regression(self, actions: Floats) -> Regression:
        predictor = self._predictor
        return Regression(
            replace(self.log, actions=actions), predictor.coding, predictor.design.lags, predictor.usual
        )
