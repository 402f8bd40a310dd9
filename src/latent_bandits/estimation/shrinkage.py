"""The prior on the terms beside the lags: a variance for each group of their columns, chosen by the evidence.

Those columns come last, and are integrated out before the prior on lags sees any moments. So neither prior
knows of the other, and yet the posterior is the joint one.
"""

import math
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from latent_bandits.base.arrays import Floats, Ints
from latent_bandits.estimation.moments import Moments
from latent_bandits.estimation.priors.protocol import Belief, Estimate
from latent_bandits.model.terms.term import TermSum

_STEPS = 30
# The nats by which the evidence must favour a term.
_PRICE = 8.0


@dataclass(frozen=True, eq=False)
class Shrinkage:
    """`variances` has one for each column of `terms`, in units of that of the noise."""

    terms: TermSum = field(default_factory=TermSum)
    variances: Floats = field(default_factory=lambda: np.zeros(0))

    @classmethod
    def likeliest(cls, terms: TermSum, moments: Moments, lag_gain: Floats) -> Self:
        """Of those `terms` that the evidence favours. `lag_gain` is that of the lags fitted by themselves."""
        first = len(lag_gain)
        left = moments.given(slice(first), lag_gain, slice(first, None))
        kept, variances = [], [np.zeros(0)]
        for term, span in terms.spans:
            own, evidence = _likeliest_variances(left.keeping(np.arange(span.start, span.stop)), term.groups)
            if evidence > _PRICE:
                kept.append(term)
                variances.append(own)
        return cls(TermSum(tuple(kept)), np.concatenate(variances))

    def of_lags(self, moments: Moments) -> Moments:
        """What is left for the prior on lags."""
        if not self.terms.unknowns:
            return moments
        lags, own = self._blocks(moments)
        return moments.given(own, _gain(moments.gram[own, own], self.variances), lags)

    def joined(self, lagged: Belief, moments: Moments) -> Belief:
        """The belief in all coefficients, from that in the lags' given `of_lags`."""
        if not self.terms.unknowns:
            return lagged
        lags, own = self._blocks(moments)
        gain = _gain(moments.gram[own, own], self.variances)
        follow = np.vstack([np.eye(lags.stop), -gain @ moments.gram[own, lags]])
        mean, whole = follow @ lagged.mean, follow @ lagged.gain @ follow.T
        mean[own] += gain @ moments.cross[own]
        whole[own, own] += gain
        noise = moments.squared_error(mean) / max(moments.rows, 1)
        pull = whole[:, own] / np.sqrt(np.where(self.variances > 0, self.variances, np.inf))
        bias = np.broadcast_to(lagged.bias, lagged.gain.shape)
        return Estimate(mean, whole, follow @ bias @ follow.T + noise * pull @ pull.T)

    def _blocks(self, moments: Moments) -> tuple[slice, slice]:
        first = len(moments.cross) - self.terms.unknowns
        return slice(first), slice(first, None)


def _gain(gram: Floats, variances: Floats) -> Floats:
    scales = np.sqrt(np.outer(variances, variances))
    return np.asarray(np.linalg.inv(gram * scales + np.eye(len(gram))) * scales)


def _likeliest_variances(moments: Moments, groups: Ints) -> tuple[Floats, float]:
    """By MacKay's updates, with the nats that they gain over leaving the columns out."""
    variances = 1 / np.maximum(moments.gram.diagonal(), 1e-9)
    for _ in range(_STEPS):
        gain = _gain(moments.gram, variances)
        mean = gain @ moments.cross
        misfit = max(moments.square - float(moments.cross @ mean), 1e-12 * moments.square, 1e-280)
        determined = np.bincount(groups, (gain * moments.gram).sum(axis=1)).clip(1e-12)
        variances = (np.bincount(groups, mean**2) * moments.rows / misfit / determined)[groups]
    price = np.linalg.slogdet(moments.gram * variances + np.eye(len(groups)))[1] / 2
    return variances, moments.rows / 2 * math.log(max(moments.square, 1e-280) / misfit) - price
