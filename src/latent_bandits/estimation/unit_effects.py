"""What differs between units: their baselines, noise and effects, each shrunk towards the rest."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from latent_bandits.base.arrays import Bools, Floats, Ints
from latent_bandits.base.compiling import kernel
from latent_bandits.estimation.design import ADDITIVE, Design
from latent_bandits.estimation.regression import Equations, unit_means

_MOST_OWN_CONTROLS, _MOST_TUNING_UNITS, _ITERATIONS = 12, 1000, 25
_CLEAR = 2.5


@dataclass(frozen=True, eq=False)
class UnitEffects:
    """A unit's coefficients are the shared ones plus `basis` times its row of `deviations`.

    Attributes:
        variances: Those of the errors of `deviations`.
    """

    basis: Floats
    deviations: Floats
    variances: Floats

    @classmethod
    def none(cls, unknowns: int, units: int) -> Self:
        return cls(np.zeros((unknowns, 0)), np.zeros((units, 0)), np.zeros((units, 0)))

    @classmethod
    def fitted(cls, basis: Floats, whitened: Floats, units: Ints, count: int) -> Self:
        """By empirical Bayes, from rows of the basis's regressors with the residual last."""
        moments = _unit_moments(whitened, units, count)
        square, freedom = max(moments[:, -1, -1].sum(), 1e-280), max(len(units) - count, 1)
        deviations, variances = np.zeros((2, count, basis.shape[1]))
        differing = np.flatnonzero(_differing(moments[:, :-1, :-1], moments[:, :-1, -1], square / freedom))
        if not len(differing):
            return cls(basis, deviations, variances)
        grams, crosses = moments[:, differing[:, None], differing], moments[:, differing, -1]
        sample = slice(None, None, -(-count // _MOST_TUNING_UNITS))
        sizes = grams.diagonal(axis1=1, axis2=2).mean(axis=0)
        ratios = 1 / sizes
        for _ in range(_ITERATIONS):
            # MacKay's step for how far the units differ, in units of the noise.
            means, doubts = _posteriors(grams[sample], crosses[sample], ratios)
            determined = np.maximum((1 - doubts / ratios).sum(axis=0), 1e-9)
            explained = np.vdot(means, crosses[sample]) * count / len(means)
            noise = max(square - explained, 1e-12 * square) / freedom
            ratios = (np.square(means).sum(axis=0) / noise / determined).clip(1e-6 / sizes, 1e9 / sizes)
        deviations[:, differing], doubts = _posteriors(grams, crosses, ratios)
        variances[:, differing] = doubts * noise
        return cls(basis, deviations, variances)


def own_basis(design: Design, coefficients: Floats) -> Floats:
    """What a unit may have of its own: direct effects, a few controls' effects, and the size of the rest."""
    lag, now, then = design.columns
    controls = (
        (now == design.levers)
        & (then > design.levers)
        & (then <= design.levers + design.controls - design.seasons)
    )
    single = (design.has(ADDITIVE) & (lag == 0)) | (controls & (controls.sum() <= _MOST_OWN_CONTROLS))
    rest = np.where((lag > 0) | (now < design.levers), coefficients, 0)
    return np.column_stack(
        [np.arange(len(lag))[:, None] == np.flatnonzero(single), rest / (np.linalg.norm(rest) or 1)]
    )


def shrunk_baselines(equations: Equations, residuals: Floats) -> Floats:
    """Each unit's mean residual, drawn towards the mean of all as far as chance explains the difference."""
    means, weights = equations.unit_means(residuals), equations.weights
    totals = np.bincount(equations.units, weights, len(means))
    seen = totals > 0
    if seen.sum() < 4:
        return means
    noise = weights @ (residuals - means[equations.units]) ** 2 / max(len(residuals) - seen.sum(), 1)
    centre = np.average(means, weights=totals)
    spread = max(totals @ (means - centre) ** 2 - noise * (seen.sum() - 1), 0) / totals.sum()
    shrunk: Floats = centre + (means - centre) * spread * totals / np.maximum(spread * totals + noise, 1e-300)
    return shrunk


def unit_precisions(residuals: Floats, units: Ints, count: int) -> Floats:
    """How many times less noisy each unit is than usual, as far as chance does not explain it."""
    rows, variances = np.bincount(units, minlength=count), unit_means(residuals**2, units, count=count)
    seen = (rows > 3) & (variances > 0)
    if seen.sum() < 2:
        return np.ones(count)
    kurtosis = np.mean((residuals[seen[units]] ** 2 / variances[units[seen[units]]]) ** 2)
    logs, doubts = np.log(variances[seen]), max(kurtosis - 1, 2) / (rows[seen] - 2)
    spread = max(logs.var(ddof=1) - doubts.mean(), 0)
    precisions = np.ones(count)
    precisions[seen] = np.exp((logs.mean() - logs) * spread / (spread + doubts))
    return precisions.clip(1e-6, 1e4)


def _differing(grams: Floats, crosses: Floats, noise: float) -> Bools:
    """For each regressor, whether its effect differs between the units by more than chance: a score test."""
    sizes = grams.diagonal(axis1=1, axis2=2)
    excess = (crosses**2 / noise - sizes).sum(axis=0)
    varying = sizes.sum(axis=0) > 1e-12 * sizes.sum(axis=0).max()
    return np.asarray(varying & (excess > _CLEAR * np.sqrt(2 * np.square(sizes).sum(axis=0))))


def _posteriors(grams: Floats, crosses: Floats, ratios: Floats) -> tuple[Floats, Floats]:
    """Each unit's means, and its variances in units of the noise's."""
    scales = np.sqrt(np.outer(ratios, ratios))
    inverses = np.linalg.inv(grams * scales + np.eye(len(ratios))) * scales
    return np.einsum("uij,uj->ui", inverses, crosses), inverses.diagonal(axis1=1, axis2=2)


@kernel
def _unit_moments(rows: Floats, units: Ints, count: int) -> Floats:
    moments = np.zeros((count, rows.shape[1], rows.shape[1]))
    for t in range(len(rows)):
        own, row = moments[units[t]], rows[t]
        for i in range(len(row)):
            for j in range(len(row)):
                own[i, j] += row[i] * row[j]
    return moments
