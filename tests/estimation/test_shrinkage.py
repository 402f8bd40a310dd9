"""The prior on the terms beside the lags, against dense Gaussian algebra."""

import numpy as np
import pytest
from scipy.linalg import block_diag

from latent_bandits.estimation.moments import Moments
from latent_bandits.estimation.priors.protocol import Estimate
from latent_bandits.estimation.shrinkage import Shrinkage
from latent_bandits.model.terms.conditions import Controls
from latent_bandits.model.terms.term import TermSum

ROWS, LAGS, CONTROLS = 200, 3, 12
TERMS, LAG_VARIANCES = TermSum((Controls(CONTROLS),)), np.array([1e6, 2.0, 0.5])


def regression(effects, seed=0, confounding=0.0):
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(ROWS, LAGS + CONTROLS))
    rows[:, 0], rows[:, 1] = 1, rows[:, 1] + confounding * rows[:, -1]
    rewards = rows @ np.append([3, 1, 0], effects) + rng.normal(size=ROWS)
    return Moments.of_rows(np.column_stack([rows, rewards]))


def belief_in_lags(moments):
    gain = np.linalg.inv(moments.gram + np.diag(1 / LAG_VARIANCES))
    return Estimate(gain @ moments.cross, gain)


def likeliest(moments):
    alone = belief_in_lags(moments.keeping(np.arange(LAGS)))
    return Shrinkage.even(TERMS, 0).likeliest(TERMS.terms, moments, alone.gain, doubts=True)[0]


def test_the_two_priors_give_the_joint_posterior():
    moments, variances = regression(np.zeros(CONTROLS)), np.linspace(0, 1, CONTROLS)
    shrinkage = Shrinkage(TERMS, variances, np.zeros((CONTROLS, CONTROLS)), 0 * variances)
    joint = shrinkage.joined(belief_in_lags(shrinkage.of_lags(moments)), moments)
    prior = block_diag(np.diag(LAG_VARIANCES), np.diag(variances))
    gain = np.linalg.solve(np.eye(len(prior)) + prior @ moments.gram, prior)
    assert joint.gain == pytest.approx(gain, abs=1e-9)
    assert joint.mean == pytest.approx(gain @ moments.cross, abs=1e-7)


@pytest.mark.parametrize("seed", range(5))
def test_a_few_large_effects_are_kept_and_most_others_are_0(seed):
    variances = likeliest(regression(np.append([2.0, -1.0], np.zeros(CONTROLS - 2)), seed)).variances
    assert variances[:2] == pytest.approx([4, 1], rel=0.6)
    assert (variances[2:] < 0.01).sum() >= CONTROLS - 3


def test_many_small_effects_are_kept_together():
    assert likeliest(regression(np.full(CONTROLS, 0.13))).variances.all()


def test_a_control_that_is_left_out_widens_the_error_of_a_lever_that_moves_with_it():
    def error(confounding):
        shrinkage = likeliest(moments := regression(np.zeros(CONTROLS), confounding=confounding))
        joint = shrinkage.joined(belief_in_lags(shrinkage.of_lags(moments)), moments)
        assert joint.mean[-1] == 0 < joint.bias[-1, -1]
        return joint.bias[1, 1] / joint.gain[1, 1]

    assert error(5.0) > 20 * error(0.0)
