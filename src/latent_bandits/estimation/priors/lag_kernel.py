"""A prior under which effects fade with the lag, and neighbouring lags resemble each other.

Between lags j and k of one effect the covariance is σ² s γ^(j+k) c^|j-k|: the diagonal-correlated kernel of
Chen, Ohlsson and Ljung. Its inverse is tridiagonal, so it costs no more than independent lags.
"""

import math
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property, lru_cache

import numpy as np
from scipy.linalg import lapack
from scipy.special import expit

from latent_bandits.base.arrays import Floats, Ints
from latent_bandits.estimation.moments import Moments
from latent_bandits.estimation.priors.posterior import LEAST_PRECISION
from latent_bandits.model.terms.lag_design import ADDITIVE, CARRY_OVER, SAME_ROUND, LagDesign


class Kind(IntEnum):
    """The coefficients that are there, or not there, together."""

    DIRECT = 0
    LINGERING = 1
    SAME_ROUND = 2
    OWN = 3  # carry-over from a lever to itself
    CROSS = 4  # carry-over from one lever to another
    FLAT = 5  # the constant


# Before any data a point is standard normal. Its entries stand for the log size of each kind, that of all
# effects against the noise, the logits of γ and the inverse tanh of c for lingering effects and for
# carry-over, and then the log size of each lever.
SIZE, DECAYS, CORRELATIONS, LEVERS = 5, slice(6, 8), slice(8, 10), 10
_CENTRES = (0, -1, -3, -1, -2, -1, 0.4, 0.4, 1.7, 1.5)
_SPREADS = (2, 2, 2, 2, 2, 4, 1.1, 1.1, 1.1, 1.2)
_LEVER_SPREAD, _MOST_CORRELATION = 1.3, 0.995
# A lag is left out if the data could move it by less than this share of its prior.
_UNSEEN = 1e-3


@dataclass(frozen=True, eq=False)
class Settings:
    """One prior of the family: a point, the kinds that are left out, and the lag at which effects end."""

    point: Floats
    absent: frozenset[Kind] = frozenset()
    last_lag: float = math.inf

    @property
    def log_prior(self) -> float:
        return -float(self.point @ self.point) / 2


class KernelLayout:
    """How the settings bear on each column of a design."""

    def __init__(self, design: LagDesign) -> None:
        (lag, now, then), p = design.columns, design.levers
        carry, additive = design.has(CARRY_OVER), design.has(ADDITIVE)
        members = [additive & (lag == 0), additive, design.has(SAME_ROUND), carry & (now == then), carry]
        self.kinds: Ints = np.select(members, range(Kind.FLAT), Kind.FLAT)
        self.lags, self.family = lag, carry.astype(np.int64)
        self.stride = np.count_nonzero(lag == 1)
        self.centres = np.append(_CENTRES, np.zeros(p))
        self.spreads = np.append(_SPREADS, np.full(p, _LEVER_SPREAD * (p > 1)))
        # A lever's interactions with all the others are together as large as one effect.
        self.offsets = -math.log(max(p - 1, 1)) * np.isin(self.kinds, (Kind.CROSS, Kind.SAME_ROUND))
        self.loadings = np.zeros((len(lag), len(self.centres)))
        self.loadings[:, : Kind.FLAT] = self.kinds[:, None] == np.arange(Kind.FLAT)
        self.loadings[:, SIZE] = self.kinds < Kind.FLAT
        involved = (now[:, None] == np.arange(p)) * 1.0 + (then[:, None] == np.arange(p))
        self.loadings[:, LEVERS:] = involved / np.maximum(involved.sum(axis=1, keepdims=True), 1)


layout_of = lru_cache(maxsize=16)(KernelLayout)


class KernelPosterior:
    """The coefficients given `moments`, with σ² integrated out. Inside, each is in prior deviations.

    Attributes:
        active: The columns that are there and can be seen.
        variances: The prior's, in units of σ², for every column.
        log_evidence: The log marginal likelihood, less a constant.
    """

    def __init__(self, design: LagDesign, moments: Moments, settings: Settings) -> None:
        self._layout = layout = layout_of(design)
        self._settings, self._square, values = (
            settings,
            moments.square,
            layout.centres + layout.spreads * settings.point,
        )
        self._decays = expit(values[DECAYS].clip(-8, 8))
        self._correlations = _MOST_CORRELATION * np.tanh(values[CORRELATIONS])
        decay = self._decays[layout.family]
        fading = (layout.lags > 0) * (2 * (layout.lags - 1) * np.log(decay) + np.log1p(-(decay**2)))
        self.variances = np.exp((layout.offsets + layout.loadings @ values + fading).clip(-200, 60))
        there = np.array([kind not in settings.absent for kind in Kind])[layout.kinds]
        self.variances *= there & (layout.lags <= settings.last_lag)
        seen = self.variances * moments.gram.diagonal().max(where=layout.lags > 0, initial=0) > _UNSEEN
        self.active = active = np.flatnonzero((self.variances > 0) & (seen | (layout.lags <= 1)))
        self._proper, self._deviations = layout.kinds[active] != Kind.FLAT, np.sqrt(self.variances[active])

        # Each lag after the first is tied to the one before it.
        self._later = np.flatnonzero(layout.lags[active] > 1)
        self._earlier = active.searchsorted(active[self._later] - layout.stride)
        self._ties = ties = self._correlations[layout.family[active[self._later]]]
        self._diagonal, self._beside = self._proper.astype(np.float64), -ties / (1 - ties**2)
        self._diagonal[self._later] -= ties * self._beside
        self._diagonal[self._earlier] -= ties * self._beside

        system = moments.gram.take(active, axis=0).take(active, axis=1)
        system *= self._deviations
        system *= self._deviations[:, None]
        system.flat[:: len(system) + 1] += self._diagonal + LEAST_PRECISION * np.maximum(system.diagonal(), 1)
        system[self._earlier, self._later] += self._beside
        self._factor, failed = lapack.dpotrf(system.T, lower=True, overwrite_a=True)
        if failed:
            raise np.linalg.LinAlgError("The posterior precision is not positive definite.")
        self._whitened = lapack.dtrtrs(self._factor, moments.cross[active] * self._deviations, lower=True)[0]
        self._freedom = max(moments.rows - np.count_nonzero(~self._proper), 1)
        self._prices = np.log(self._factor.diagonal())
        self._prices[self._later] += np.log1p(-(ties**2)) / 2
        misfit = float(self._floored(moments.square - self._whitened @ self._whitened))
        self.noise_variance = misfit / self._freedom
        self.log_evidence = -self._freedom / 2 * math.log(misfit) - float(self._prices.sum())

    @property
    def mean(self) -> Floats:
        """For every column."""
        mean = np.zeros(len(self.variances))
        mean[self.active] = self._deviations * self._standard_mean
        return mean

    @property
    def inverse(self) -> Floats:
        """The posterior covariance of the active columns, in units of σ²."""
        lower = self._standard_inverse
        inverse: Floats = (lower + np.tril(lower, -1).T) * self._deviations * self._deviations[:, None]
        return inverse

    def gradient(self) -> Floats:
        """Of `log_evidence` in the point: the posterior mean of the gradient of the log prior density."""
        layout, active, later, earlier, ties = (
            self._layout,
            self.active,
            self._later,
            self._earlier,
            self._ties,
        )
        mean, inverse = self._standard_mean / math.sqrt(self.noise_variance), self._standard_inverse
        squares, pairs = inverse.diagonal() + mean**2, inverse[later, earlier] + mean[later] * mean[earlier]
        by_deviation = self._diagonal * squares - self._proper
        by_deviation[later] += self._beside * pairs
        by_deviation[earlier] += self._beside * pairs
        gradient: Floats = by_deviation @ layout.loadings[active] / 2
        lags, family = layout.lags[active], layout.family[active]
        decay = self._decays[family]
        by_decay = (lags > 0) * ((lags - 1) * (1 - decay) - decay**2 / (1 + decay))
        gradient[DECAYS] = np.bincount(family, by_deviation * by_decay, 2)
        innovations = squares[later] - 2 * ties * pairs + ties**2 * squares[earlier]
        by_tie = (ties + pairs - ties * squares[earlier] - ties * innovations / (1 - ties**2)) / (1 - ties**2)
        slopes = _MOST_CORRELATION - self._correlations**2 / _MOST_CORRELATION
        gradient[CORRELATIONS] = np.bincount(family[later], by_tie, 2) * slopes
        gradient *= layout.spreads
        return gradient

    def likeliest_end(self) -> int:
        """About the lag at which an abrupt end would raise the evidence most."""
        misfits = self._floored(self._square - np.cumsum(self._whitened**2))
        evidences, lags = (
            -self._freedom / 2 * np.log(misfits) - np.cumsum(self._prices),
            self._layout.lags[self.active],
        )
        ends = np.flatnonzero(np.append(np.diff(lags) > 0, True))
        return max(int(lags[ends[evidences[ends].argmax()]]), 1)

    @cached_property
    def _standard_mean(self) -> Floats:
        mean: Floats = lapack.dtrtrs(self._factor, self._whitened, lower=True, trans=1)[0]
        return mean

    @cached_property
    def _standard_inverse(self) -> Floats:
        """Only its lower triangle."""
        inverse: Floats = lapack.dpotri(self._factor, lower=True)[0]
        return inverse

    def _floored(self, misfit: Floats) -> Floats:
        """A difference of sums of squares is known no better than their rounding."""
        return np.maximum(misfit, 1e-12 * self._square + 1e-280)
