"""Bayesian linear regression with a prior that decays with the lag."""

import math
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property, lru_cache

import numpy as np
from scipy.linalg import lapack

from latent_bandits.base.arrays import Floats, Ints
from latent_bandits.estimation.moments import Moments
from latent_bandits.model.terms.lag_design import ADDITIVE, CARRY_OVER, SAME_ROUND, LagDesign

# No precision is less than this share of its column's sum of squares, so that the factor exists even after
# ten million rounds of one cycle. The constant has just this, which is as good as flat.
LEAST_PRECISION = 1e-11


class Group(IntEnum):
    """The coefficients that share a prior scale."""

    OWN = 0  # carry-over from a lever to itself
    CROSS = 1  # carry-over from one lever to another
    DIRECT = 2  # h_0
    LINGERING = 3  # h_k for k ≥ 1
    SAME_ROUND = 4
    FLAT = 5  # the constant


@dataclass(frozen=True, eq=False)
class LagVariances:
    """A coefficient of group g at lag k has the variance σ² · scales[g] · decays[g]^(2(k - 1)).

    Measuring in the noise variance σ² makes everything the same for rewards in any unit.
    """

    scales: Floats
    decays: Floats

    def variances(self, design: LagDesign) -> Floats:
        """In units of σ², for each column: 0 in a group that is off, and infinite where the prior is flat."""
        table = np.full((len(Group), design.lags + 1), np.inf)
        # A running product over the lags, since powers are slow and each Metropolis step comes here.
        table[:-1, :2], table[:-1, 2:] = self.scales[:, None], self.decays[:, None] ** 2
        table[:-1, 1:] = table[:-1, 1:].cumprod(axis=1)
        variances: Floats = table[groups_of(design), design.columns[0]]
        return variances


@lru_cache(maxsize=64)
def groups_of(design: LagDesign) -> Ints:
    lag, now, then = design.columns
    carry, additive = design.has(CARRY_OVER), design.has(ADDITIVE)
    members = [carry & (now == then), carry, additive & (lag == 0), additive, design.has(SAME_ROUND)]
    return np.select(members, range(len(members)), Group.FLAT)


class Posterior:
    """The coefficients given `moments`, with σ² integrated out under the prior 1/σ².

    Attributes:
        active: The columns whose prior variance is above 0. The arrays below are for these alone.
        precisions: The prior's, in units of 1/σ².
        factor: The lower Cholesky factor of XᵀX + Diag(precisions).
        log_evidence: The log marginal likelihood, less a constant.
    """

    def __init__(self, moments: Moments, variances: Floats) -> None:
        self.active = np.flatnonzero(variances)
        self._unknowns, self._square = len(variances), moments.square
        self._proper = np.isfinite(variances[self.active])
        system = moments.gram.take(self.active, axis=0).take(self.active, axis=1)
        least = LEAST_PRECISION * np.maximum(system.diagonal(), 1)
        self.precisions = np.maximum(1 / np.maximum(variances[self.active], 1e-200), least)
        system.flat[:: len(system) + 1] += self.precisions
        self.factor, failed = lapack.dpotrf(system.T, lower=True, overwrite_a=True)
        if failed:
            raise np.linalg.LinAlgError("The posterior precision is not positive definite.")
        self._whitened = self._solve(moments.cross[self.active])
        self._freedom = max(moments.rows - np.count_nonzero(~self._proper), 0)
        self._prices = np.log(self.factor.diagonal()) - np.log(self.precisions) * self._proper / 2
        self.misfit = float(self._floored(moments.square - self._whitened @ self._whitened))
        self.log_evidence = float(-self._freedom / 2 * np.log(self.misfit) - self._prices.sum())

    @property
    def noise_variance(self) -> float:
        return self.misfit / max(self._freedom, 1)

    @cached_property
    def mean(self) -> Floats:
        """For every column."""
        return self._spread(self._solve(self._whitened, transposed=True))

    @cached_property
    def inverse(self) -> Floats:
        """The posterior covariance in units of σ²."""
        lower = lapack.dpotri(self.factor, lower=True)[0]
        inverse: Floats = lower + np.tril(lower, -1).T
        return inverse

    def draw(self, generator: np.random.Generator) -> Floats:
        """Coefficients for every column, with σ drawn too."""
        noise = math.sqrt(self.misfit / generator.chisquare(max(self._freedom, 1)))
        error = self._solve(generator.standard_normal(len(self.active)), transposed=True)
        return self.mean + noise * self._spread(error)

    def drawn_errors(self, count: int, generator: np.random.Generator) -> Floats:
        """`count` rows of errors of the mean, at the likeliest σ."""
        errors = np.zeros((count, self._unknowns))
        normals = generator.standard_normal((count, len(self.active)))
        errors[:, self.active] = self._solve(normals.T, transposed=True).T
        return math.sqrt(self.noise_variance) * errors

    def errors(self, weights: Floats) -> Floats:
        """The standard error of φᵀθ for each row φ of `weights`."""
        lengths: Floats = np.linalg.norm(self._solve(weights[:, self.active].T), axis=0)
        return math.sqrt(self.noise_variance) * lengths

    def _floored(self, misfit: Floats) -> Floats:
        """A difference of sums of squares is known no better than their rounding."""
        return np.maximum(misfit, 1e-12 * self._square + 1e-300)

    def _solve(self, vector: Floats, *, transposed: bool = False) -> Floats:
        solution: Floats = lapack.dtrtrs(self.factor, vector, lower=True, trans=int(transposed))[0]
        return solution

    def _spread(self, values: Floats) -> Floats:
        full = np.zeros(self._unknowns)
        full[self.active] = values
        return full
