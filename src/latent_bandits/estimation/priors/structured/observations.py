"""The rounds as a structure sees them: as they were played, or summed into the moments of a design."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol, Self, cast

import numpy as np

from latent_bandits.base.arrays import Floats, Ints
from latent_bandits.estimation.moments import Moments
from latent_bandits.estimation.priors.structured.self_tiring import SelfTiring
from latent_bandits.estimation.priors.structured.structure import Structure
from latent_bandits.estimation.repeats import merge_repeats
from latent_bandits.model.terms.lag_design import LagDesign


class Observations(Protocol):
    """The unknowns are the columns of `static`, which has no lags, and then the structure's parameters."""

    @property
    def static(self) -> LagDesign: ...

    def linearised(self, static: Floats, structure: Structure) -> Moments:
        """Of the regression whose coefficients are those unknowns, less the structure's anchor."""
        ...

    def squared_error(self, static: Floats, structure: Structure) -> float: ...


@dataclass(frozen=True, eq=False)
class Summed:
    """Moments, whose cost does not grow with the log."""

    design: LagDesign
    moments: Moments

    @cached_property
    def static(self) -> LagDesign:
        return self.design.narrowed(0)

    def coefficients(self, static: Floats, structure: Structure) -> Floats:
        return np.append(static, self._placed(structure.lagged(self.design.lags)))

    def jacobian(self, structure: Structure) -> Floats:
        """The derivative of the design's coefficients by the unknowns."""
        first, lagged = self.static.unknowns, self._placed(structure.jacobian(self.design.lags))
        jacobian = np.zeros((self.design.unknowns, first + lagged.shape[1]))
        jacobian[:first, :first], jacobian[first:, first:] = np.eye(first), lagged
        return jacobian

    def linearised(self, static: Floats, structure: Structure) -> Moments:
        jacobian, moments = self.jacobian(structure), self.moments
        return replace(moments, gram=jacobian.T @ (moments.gram @ jacobian), cross=moments.cross @ jacobian)

    def squared_error(self, static: Floats, structure: Structure) -> float:
        return self.moments.squared_error(self.coefficients(static, structure))

    def _placed(self, lagged: Floats) -> Floats:
        lag, now, then = self.design.columns[:, self.static.unknowns :]
        placed: Floats = lagged[lag - 1, now, then]
        return placed


@dataclass(frozen=True, eq=False)
class Played:
    """One round for each distinct stretch of `lags` + 1 actions, whose cost does not grow with the lags.

    Attributes:
        signals: Those rounds, and the `lags` before each.
        means: The mean reward of the `counts` rounds that each stands for.
        scatter: The sum of squares about those means.
    """

    static: LagDesign
    lags: int
    signals: Floats
    rounds: Ints
    counts: Floats
    means: Floats
    scatter: float

    @classmethod
    def of(cls, static: LagDesign, lags: int, signals: Floats, rewards: Floats) -> Self:
        """`rewards` has a number, and is NaN in the first `lags` rounds and where it is missing."""
        rewarded = np.flatnonzero(~np.isnan(rewards))
        known = rewards[rewarded]
        rounds, counts, sums = merge_repeats(signals, rewarded, lags, np.ones(len(known)), known)
        edges = np.bincount(rounds - lags, minlength=len(signals) + 1)
        needed = np.cumsum(edges - np.bincount(rounds + 1, minlength=len(edges)))[:-1] > 0
        scatter = max(float(known @ known - sums @ (sums / counts)), 0.0)
        return cls(
            static, lags, signals[needed], np.cumsum(needed)[rounds] - 1, counts, sums / counts, scatter
        )

    def perturbed(self, deviation: float, generator: np.random.Generator) -> Self:
        """With normal noise of that deviation added to every reward."""
        noise = generator.standard_normal(len(self.means)) / np.sqrt(self.counts)
        return replace(self, means=self.means + deviation * noise)

    def linearised(self, static: Floats, structure: Structure) -> Moments:
        return self.moments(self.rows(cast(SelfTiring, structure)))

    def rows(self, structure: SelfTiring) -> Floats:
        return np.hstack([self._static_rows, structure.rows(self.signals, self.rounds, self.lags)])

    def moments(self, rows: Floats) -> Moments:
        weighted = rows * np.sqrt(self.counts)[:, None]
        square = self.scatter + float(self.counts @ self.means**2)
        return Moments(weighted.T @ weighted, (self.counts * self.means) @ rows, square, self.counts.sum())

    def squared_error(self, static: Floats, structure: Structure) -> float:
        lagged = cast(SelfTiring, structure).predictions(self.signals, self.rounds, self.lags)
        expected = self._static_rows @ static + lagged
        return self.scatter + float(self.counts @ (self.means - expected) ** 2)

    @cached_property
    def _static_rows(self) -> Floats:
        return self.static.rows(self.signals, self.rounds)
