"""Whether some columns of a log explain another, which is what most warnings ask."""

import numpy as np
from scipy.special import chdtrc, fdtrc

from latent_bandits.base.arrays import Floats, Ints
from latent_bandits.model.log import Log, unit_means

_SURPRISE, _MATERIAL = 1e-4, 0.02


def within_units(values: Floats, log: Log) -> Floats:
    return values - unit_means(values, log.units)[log.units] if values.size else values


def explains(predictors: Floats, target: Floats, clusters: Ints | None = None) -> bool:
    """Whether centred `predictors` explain a material part of a centred `target`, by more than chance.

    Without `clusters` it is an F-test. With them it is a score test in which only the clusters are
    independent.
    """
    rows, width = predictors.shape
    share = max(1 - residuals(target[:, None], predictors).var() / target.var(), 0)
    if clusters is None:
        freedom = rows - width - 1
        chance = fdtrc(width, freedom, share / width * freedom / max(1 - share, 1e-12))
    else:
        scores = np.column_stack([np.bincount(clusters, column * target) for column in predictors.T])
        total = scores.sum(axis=0)
        chance = chdtrc(width, total @ np.linalg.lstsq(scores.T @ scores, total, rcond=1e-12)[0])
    return bool(chance < _SURPRISE and share > _MATERIAL + width / rows)


def residuals(targets: Floats, predictors: Floats) -> Floats:
    centred, scaled = (
        targets - targets.mean(axis=0),
        (predictors - predictors.mean(axis=0)) / _spreads(predictors),
    )
    left: Floats = centred - scaled @ np.linalg.lstsq(scaled.T @ scaled, scaled.T @ centred, rcond=1e-12)[0]
    return left


def _spreads(columns: Floats) -> Floats:
    spreads = columns.std(axis=0)
    return np.where(spreads > 0, spreads, 1.0)
