"""What differs between units: their baselines, noise and effects, each shrunk towards the rest."""

from dataclasses import replace

import numpy as np

from latent_bandits.base.arrays import Bools, Floats, Ints
from latent_bandits.base.compiling import kernel
from latent_bandits.estimation.regression import Equations
from latent_bandits.estimation.screening.outliers import far_within
from latent_bandits.model.log import unit_means
from latent_bandits.model.reward_model import UnitEffects
from latent_bandits.model.terms.conditions import Controls
from latent_bandits.model.terms.lag_design import ADDITIVE, CONSTANT, LagDesign
from latent_bandits.model.terms.term import BaselineTerm, TermSum

_MOST_OWN_CONTROLS, _MOST_TUNING_UNITS, _ITERATIONS = 12, 1000, 25
_CLEAR = 2.5


def fitted_effects(basis: Floats, whitened: Floats, units: Ints, count: int) -> UnitEffects:
    """By empirical Bayes, from rows of the basis's regressors with the residual last."""
    moments = _unit_moments(whitened, units, count)
    square, freedom = max(moments[:, -1, -1].sum(), 1e-280), max(len(units) - count, 1)
    deviations, variances = np.zeros((2, count, basis.shape[1]))
    differing = np.flatnonzero(_differing(moments[:, :-1, :-1], moments[:, :-1, -1], square / freedom))
    if not len(differing):
        return UnitEffects(basis, deviations, variances)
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
    return UnitEffects(basis, deviations, variances)


def kept_positive(effects: UnitEffects, coefficients: Floats, rows: Floats) -> UnitEffects:
    """Each unit's own effects, scaled down until `rows` times its coefficients is nowhere negative."""
    falls = -(effects.deviations @ (rows @ effects.basis).T)
    room = np.where(falls > 0, np.maximum(rows @ coefficients, 0) / np.where(falls > 0, falls, 1), 1)
    touching = (rows @ effects.basis).any(axis=0)
    return replace(
        effects, deviations=effects.deviations * np.where(touching, room.min(axis=1, initial=1)[:, None], 1)
    )


def own_basis(terms: TermSum, coefficients: Floats) -> Floats:
    """What a unit may have of its own: direct effects, a few controls' effects, and the size of the rest."""
    ((design, lags),), controls = terms.of_kind(LagDesign), terms.columns_of(Controls)
    single, rest = (
        controls & (controls.sum() <= _MOST_OWN_CONTROLS),
        coefficients * ~terms.columns_of(BaselineTerm),
    )
    single[lags] = design.has(ADDITIVE) & (design.columns[0] == 0)
    rest[lags] *= ~single[lags] & ~design.has(CONSTANT)
    return np.column_stack(
        [np.arange(len(rest))[:, None] == np.flatnonzero(single), rest / (np.linalg.norm(rest) or 1)]
    )


def shrunk_baselines(equations: Equations, residuals: Floats) -> tuple[Floats, Floats]:
    """Each unit's mean residual, drawn towards the others as far as chance explains it, and its variance."""
    means, weights = equations.unit_means(residuals), equations.weights
    totals = np.bincount(equations.units, weights, len(means))
    seen = totals > 0
    noise = weights @ (residuals - means[equations.units]) ** 2 / max(len(residuals) - seen.sum(), 1)
    doubts = max(noise, 1e-280) / np.where(seen, totals, totals[seen].min())
    if seen.sum() < 4:
        return means, doubts * (seen.sum() > 1)
    centre, spread = means[seen].mean(), means[seen].var() + doubts.min()
    for _ in range(_ITERATIONS):
        kept = seen * spread / (spread + doubts)
        centre = np.average(means, weights=kept + 1e-300 * seen)
        spread = np.square(kept * (means - centre)).sum() / max(kept.sum(), 1e-300) + 1e-6 * doubts.min()
    return centre + kept * (means - centre), (1 - kept) * spread


def unit_precisions(residuals: Floats, rewards: Floats, units: Ints, count: int) -> Floats:
    """How many times less noisy each unit is than usual, as far as chance does not explain it.

    Far residuals do not count, or the very units that had a rare win would lose their weight.
    """
    near = ~far_within(residuals, units)
    residuals, rewards, units = residuals[near], rewards[near], units[near]
    rows, variances = np.bincount(units, minlength=count), unit_means(residuals**2, units, count=count)
    # A unit whose reward never changes, such as a store that is shut, has no noise to measure.
    changes = np.bincount(units[1:], (np.diff(rewards) != 0) & (np.diff(units) == 0), count)
    seen = (changes > 3) & (variances > 0)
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
