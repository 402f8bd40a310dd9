from dataclasses import replace

import numpy as np
import pytest

from latent_bandits.estimation.priors.structured.structures import LowOrder
from latent_bandits.estimation.state_space.filtered import Filtered
from latent_bandits.model.terms.lag_design import LagDesign

ROUNDS, ORDER = 40, 3
GENERATOR = np.random.default_rng(0)
LOW = replace(LowOrder.drawn(2, GENERATOR, ORDER), outputs=GENERATOR.normal(size=(3, ORDER)))
SIGNALS = np.column_stack([GENERATOR.normal(size=(ROUNDS, 2)), np.ones(ROUNDS)])
REWARDS = np.where(np.arange(ROUNDS) % 7 == 3, np.nan, GENERATOR.normal(size=ROUNDS))
KNOWN, SHOCKS = ~np.isnan(REWARDS), np.cov(GENERATOR.normal(size=(ORDER, 9)))
SEEN = Filtered.of(LagDesign((False, False), 0), SIGNALS, REWARDS).under(LOW, SHOCKS)
STATIC = GENERATOR.normal(size=SEEN.static.unknowns)


def dense_reach():
    """Entry (t, s) is how the state that enters at round s moves the reward of round t."""
    reach = np.zeros((ROUNDS, ROUNDS, ORDER))
    for now, then in zip(*np.tril_indices(ROUNDS), strict=True):
        reach[now, then] = SIGNALS[now] @ LOW.outputs @ np.linalg.matrix_power(LOW.A, now - then)
    return reach


def dense_covariance():
    reach = dense_reach()[KNOWN]
    return np.einsum("tsi,ij,usj->tu", reach, SHOCKS, reach) + np.eye(KNOWN.sum())


def test_the_innovations_give_the_dense_likelihood():
    moved = np.einsum("tsi,si->t", dense_reach()[:, 1:], SIGNALS[:-1, :-1] @ LOW.B.T)
    errors, covariance = (REWARDS - moved - SEEN.static_rows @ STATIC)[KNOWN], dense_covariance()
    assert SEEN.squared_error(STATIC, LOW) == pytest.approx(errors @ np.linalg.solve(covariance, errors))
    assert SEEN.log_determinant == pytest.approx(np.linalg.slogdet(covariance)[1])


def test_the_static_moments_are_those_of_generalised_least_squares():
    rows, moments = SEEN.static_rows[KNOWN], SEEN.static_moments(LOW)
    weighted = np.linalg.solve(dense_covariance(), rows)
    np.testing.assert_allclose(moments.gram, rows.T @ weighted, atol=1e-9)
    np.testing.assert_allclose(moments.cross, REWARDS[KNOWN] @ weighted, atol=1e-9)


def test_the_linearisation_has_the_slope_of_the_error():
    moments, count = SEEN.linearised(STATIC, LOW), len(STATIC)
    point, step = np.append(STATIC, LOW.parameters - LOW.anchor), GENERATOR.normal(size=len(moments.cross))
    ahead, behind = (
        SEEN.squared_error(STATIC + size * step[:count], LOW.moved_to(LOW.parameters + size * step[count:]))
        for size in (1e-6, -1e-6)
    )
    assert moments.squared_error(point) == pytest.approx(SEEN.squared_error(STATIC, LOW))
    assert 2 * step @ (moments.gram @ point - moments.cross) == pytest.approx(
        (ahead - behind) / 2e-6, rel=1e-5
    )
