from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit

from latent_bandits.estimation.moments import Moments
from latent_bandits.estimation.priors import lag_kernel
from latent_bandits.estimation.priors.lag_kernel import KernelPosterior, Kind, Settings
from latent_bandits.model.terms.lag_design import LagDesign, signals_of
from tests.truth import full_system, random_rounds

DESIGN = LagDesign((False, False), 4, frozenset({"additive", "same-round", "carry-over"}))
ACTIONS, REWARDS = random_rounds(full_system(reward_noise=0.5), 60)
ROUNDS = np.arange(4, 60)
MOMENTS = Moments.of(DESIGN, signals_of(ACTIONS), ROUNDS, REWARDS[ROUNDS], np.ones(56))


def settings(seed, *absent):
    point = 0.3 * np.random.default_rng(seed).normal(size=12)
    point[lag_kernel.DECAYS] += 1
    return Settings(point, frozenset(absent))


@pytest.mark.parametrize("state", [settings(0), settings(1, Kind.CROSS)])
def test_it_is_the_gaussian_process_of_the_diagonal_correlated_kernel(state):
    posterior, layout = KernelPosterior(DESIGN, MOMENTS, state), lag_kernel.layout_of(DESIGN)
    (lag, now, then), values = DESIGN.columns, layout.centres + layout.spreads * state.point
    ties = 0.995 * np.tanh(values[lag_kernel.CORRELATIONS])[layout.family]
    same = (now[:, None] == now) & (then[:, None] == then) & ((lag[:, None] > 0) == (lag > 0))
    deviations = np.sqrt(posterior.variances)
    prior = same * ties ** np.abs(lag[:, None] - lag) * np.outer(deviations, deviations)
    rows, rewards = DESIGN.rows(signals_of(ACTIONS), ROUNDS), REWARDS[ROUNDS]
    covariance = np.eye(56) + rows @ prior @ rows.T
    solved = np.linalg.solve(covariance, rewards)
    assert posterior.mean == pytest.approx(prior @ rows.T @ solved, abs=1e-7)
    assert posterior.log_evidence == pytest.approx(
        -28 * np.log(rewards @ solved) - np.linalg.slogdet(covariance)[1] / 2
    )
    own = deviations[(lag > 0) & (now == 0) & (then == 0)]
    assert own[1:] / own[:-1] == pytest.approx(expit(values[lag_kernel.DECAYS][1]))


def test_the_gradient_is_that_of_the_evidence():
    state = settings(2, Kind.SAME_ROUND)

    def evidence(step):
        return KernelPosterior(DESIGN, MOMENTS, replace(state, point=state.point + step)).log_evidence

    differences = [(evidence(step) - evidence(-step)) / 2e-5 for step in 1e-5 * np.eye(len(state.point))]
    assert KernelPosterior(DESIGN, MOMENTS, state).gradient() == pytest.approx(differences, abs=1e-4)
