"""The filter against dense covariance matrices."""

import numpy as np
import pytest

from latent_bandits.estimation.noise import local_level as kernels
from latent_bandits.estimation.noise.local_level import LocalLevel, layout_of
from latent_bandits.estimation.noise.moving_baseline import MovingBaseline
from latent_bandits.estimation.regression import Equations, Regression
from latent_bandits.model.coding import Coding
from latent_bandits.model.log import Log
from latent_bandits.model.terms.lag_design import LagDesign

LEVEL = LocalLevel((3, 4, 15))
SHARE, CORRELATION, DRIFT = LEVEL.settings
TIMES = np.array([0, 1, 2, 3, 6, 7, 8, 12, 13, 14, 15, 16])


def walk(times, first):
    return first + DRIFT * np.minimum.outer(times, times)


def covariance(times, first):
    correlated = SHARE * CORRELATION ** np.abs(times[:, None] - times)
    return walk(times, first) + correlated + (1 - SHARE) * np.eye(len(times))


def test_likelihood_and_smoother_across_gaps():
    values, layout = np.random.default_rng(0).normal(size=12), layout_of(0 * TIMES, TIMES, np.ones(12), 1.0)
    dense, centred = covariance(TIMES, kernels.DIFFUSE), values - values[0]
    square, determinant = kernels.likelihood_terms(layout, LEVEL.settings, values[:, None])
    assert square == pytest.approx(centred @ np.linalg.solve(dense, centred), rel=1e-5)
    assert determinant == pytest.approx(np.linalg.slogdet(dense)[1])
    smoothed, precision = LEVEL.smoothed(layout, values), np.linalg.inv(dense)
    level = values[0] + walk(TIMES, kernels.DIFFUSE) @ np.linalg.solve(dense, centred)
    assert smoothed[:, 0] == pytest.approx(level, abs=1e-5)
    for sign, shape in ((smoothed[5, 2], np.arange(12) >= 5), (smoothed[5, 3], np.arange(12) == 5)):
        assert sign == pytest.approx(
            shape @ precision @ centred / np.sqrt(shape @ precision @ shape), rel=1e-4
        )


def test_a_balanced_panel_gives_generalised_least_squares_with_a_baseline_for_each_unit():
    rng, units, design = (
        np.random.default_rng(1),
        4,
        LagDesign((False, False), 0, frozenset({"constant", "additive"})),
    )
    actions, rewards = rng.normal(size=(12 * units, 2)), rng.normal(size=12 * units)
    owners = np.arange(units).repeat(12)
    log = Log.unweighted(actions, rewards + 50 * owners, np.zeros((48, 0)), np.tile(TIMES, units), owners)
    equations = Equations(Regression(log, Coding.plain(2)), np.arange(48), log.weights)
    # The dates' means have three times the variance that the units' own noise gives them.
    (moments,) = MovingBaseline(LocalLevel(LEVEL.place, 3.0), LEVEL).moments(
        equations, design, log.rewards, 1
    )
    precision = np.linalg.inv(np.kron(np.eye(units) + 2 / units, covariance(TIMES, 0)))
    rows = np.column_stack([actions, owners[:, None] == np.arange(units)])
    dense = np.linalg.solve(rows.T @ precision @ rows, rows.T @ precision @ log.rewards)
    assert np.linalg.solve(moments.gram, moments.cross)[1:] == pytest.approx(dense[:2], abs=1e-5)


def test_only_a_level_that_keeps_returning_is_forecast_to():
    rng, times = np.random.default_rng(2), np.arange(6000)
    layout, steps, returning = (
        layout_of(0 * times, times, np.ones(6000), 1.0),
        rng.normal(size=6000),
        np.zeros(6000),
    )
    for t in times[1:]:
        returning[t] = 0.99 * returning[t - 1] + steps[t]
    level = LocalLevel((0, 3, 19))
    assert level.persistence(layout, returning + rng.normal(size=6000)) == pytest.approx(0.99, abs=0.006)
    assert level.persistence(layout, np.cumsum(steps) + rng.normal(size=6000)) == 1
