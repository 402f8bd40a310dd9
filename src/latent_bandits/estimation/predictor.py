"""The fitted model in full: with its link, its moving baseline and each unit's own effects."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from latent_bandits.base.arrays import Floats, Ints
from latent_bandits.estimation.closures import Closure, closed
from latent_bandits.estimation.coding import Coding
from latent_bandits.estimation.regression import Regression
from latent_bandits.estimation.unit_effects import UnitEffects
from latent_bandits.model.links import Link
from latent_bandits.model.log import Log
from latent_bandits.model.terms.lag_design import LagDesign


@dataclass(frozen=True, eq=False)
class Levels:
    """A step function of time for each unit. The first and the last value carry on, and no value is 0."""

    units: Ints
    times: Ints
    values: Floats

    @classmethod
    def of(cls, units: Ints, times: Ints, values: Floats) -> Self:
        """From points in order of unit and time, of which those that change nothing are dropped."""
        kept = np.append(True, (np.diff(units) != 0) | (np.diff(values) != 0))
        return cls(units[kept], times[kept], values[kept])

    @classmethod
    def shared(cls, times: Ints, values: Floats, persistence: float) -> Self:
        """Those of unit 0, which after the last time return to their mean unless `persistence` is 1."""
        if persistence < 1:
            ahead = np.unique(np.ceil(np.log(np.linspace(0.99, 0.01, 50)) / np.log(persistence)))
            later = values.mean() + (values[-1] - values.mean()) * persistence**ahead
            times, values = np.append(times, times[-1] + ahead.astype(np.int64)), np.append(values, later)
        return cls.of(np.zeros_like(times), times, values)

    def of_unit(self, unit: int) -> Self:
        own = slice(*self.units.searchsorted([unit, unit + 1]))
        return (
            type(self)(self.units[own], self.times[own], self.values[own]) if own.stop > own.start else self
        )

    def at(self, units: Ints, times: Ints) -> Floats:
        first, stop = self.units.searchsorted(units), self.units.searchsorted(units, side="right")
        # Ranks, since a unit's number times the range of the times could overflow.
        known = np.unique(self.times)
        keys, wanted = (
            own * (len(known) + 1) + known.searchsorted(when, side="right")
            for own, when in ((self.units, self.times), (units, times))
        )
        places = np.maximum(keys.searchsorted(wanted, side="right") - 1, first)
        return np.where(stop > first, self.values.take(places, mode="clip"), 0.0)


@dataclass(frozen=True, eq=False)
class Predictor:
    """The expected reward is the link's mean of the design's row times a unit's coefficients, plus its level.

    Attributes:
        coefficients: Those that the units share. The constant is that at the end of the log.
        factor: Their error is this times a standard normal vector.
        common: How far the shared baseline was from where it ends, and how it is expected to go on, as unit
            0.
        own: Each unit's baseline against the shared one.
        usual: Each unit's coded mean action, which stands for one that is unknown.
    """

    link: Link
    design: LagDesign
    coding: Coding
    coefficients: Floats
    factor: Floats
    common: Levels
    own: Levels
    unit_effects: UnitEffects
    usual: Floats
    closures: tuple[Closure, ...] = ()

    def coefficients_of(self, unit: int) -> Floats:
        return np.asarray(self.coefficients + self.unit_effects.basis @ self.unit_effects.deviations[unit])

    def factor_of(self, unit: int) -> Floats:
        """Like `factor`, with the error of the unit's own effects."""
        effects = self.unit_effects
        return np.column_stack([self.factor, effects.basis * np.sqrt(effects.variances[unit])])

    def levels(self, units: Ints, times: Ints) -> Floats:
        """What the linear predictor has beside the design's columns."""
        return (
            self.coding.reward_centre
            + self.common.at(np.zeros_like(units), times)
            + self.own.at(units, times)
        )

    def expected(self, log: Log) -> Floats:
        """The expected reward of each round of `log`, whose rewards are not used."""
        regression, effects = Regression(log, self.coding, self.design.lags, self.usual), self.unit_effects
        products = regression.products(
            self.design, np.column_stack([self.coefficients, effects.basis]), np.arange(len(log))
        )
        own = np.einsum("tj,tj->t", products[:, 1:], effects.deviations[log.units])
        means = self.link.mean(products[:, 0] + own + self.levels(log.units, log.times))
        return np.where(closed(self.closures, log.controls), 0.0, means)
