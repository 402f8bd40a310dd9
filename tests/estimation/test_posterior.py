import numpy as np
import pytest

import latent_bandits as lb
from latent_bandits.estimation.estimator import Estimator
from latent_bandits.estimation.moments import Moments
from latent_bandits.estimation.priors.posterior import LagVariances, Posterior
from latent_bandits.estimation.priors.sampled import Sampled
from latent_bandits.model.terms.lag_design import LagDesign, signals_of
from tests.truth import full_system, random_rounds

DESIGN = LagDesign((False, False), 4)
PRIOR = LagVariances(np.array([2, 1, 0.5, 0.3, 0.1]), np.full(5, 0.7))


def started(lags):
    return Estimator(Sampled.initial(centred=True), lags).start(lb.ActionSet.cube(2), at_rest=True)


def dense(actions, rewards):
    rounds = np.arange(DESIGN.lags, len(actions))
    moments = Moments.of(DESIGN, signals_of(actions), rounds, rewards[rounds], np.ones(len(rounds)))
    return moments, DESIGN.rows(signals_of(actions), rounds), rewards[rounds]


def test_repeated_rounds_are_merged_exactly():
    rng = np.random.default_rng(0)
    actions = np.concatenate(
        [rng.choice([-1.0, 1.0], (30, 2)), np.resize([[1.0, 1], [1, -1], [-1, 1]], (200, 2))]
    )
    moments, rows, rewards = dense(actions, rng.normal(size=230))
    assert moments.gram == pytest.approx(rows.T @ rows)
    assert moments.cross == pytest.approx(rows.T @ rewards)


def test_mean_and_evidence_match_the_gaussian_process_form():
    moments, rows, rewards = dense(*random_rounds(full_system(reward_noise=0.5), 40))
    evidences = []
    for prior in (PRIOR, LagVariances(PRIOR.scales * [1, 3, 0, 1, 1], np.full(5, 0.4))):
        variances = prior.variances(DESIGN)
        variances[0] = 4.0
        covariance = np.eye(len(rows)) + rows * variances @ rows.T
        solved, posterior = np.linalg.solve(covariance, rewards), Posterior(moments, variances)
        assert posterior.mean == pytest.approx(variances * (rows.T @ solved))
        direct = -len(rows) / 2 * np.log(rewards @ solved) - np.linalg.slogdet(covariance)[1] / 2
        evidences.append(posterior.log_evidence - direct)
    assert evidences[0] == pytest.approx(evidences[1], abs=1e-8)


def test_running_moments_do_not_depend_on_the_batches():
    actions, rewards = random_rounds(full_system(reward_noise=0.5), 90)
    rewards[[0, 17]] = np.nan
    whole, pieces = (started(DESIGN.lags) for _ in range(2))
    whole.add(actions, rewards)
    for part in np.split(np.arange(90), [1, 2, 30]):
        pieces.add(actions[part], rewards[part])
        assert pieces.moments.rows == np.isfinite(rewards[: part[-1] + 1]).sum()
    assert pieces.moments.gram == pytest.approx(whole.moments.gram)
    assert pieces.moments.cross == pytest.approx(whole.moments.cross)


def test_stays_sound_after_ten_million_rounds_of_one_cycle():
    system, design = lb.System.paper(), LagDesign((False, False), 12)
    running, state, rng = started(design.lags), np.zeros(3), np.random.default_rng(0)
    cycle = np.resize([[1.0, 1], [1, -1], [-1, 1], [1, 1], [-1, -1]], (10**6, 2))
    for actions in (lb.ActionSet.cube(2).sample(300, rng), *[cycle] * 10):
        running.add(actions, system.play(state, actions, rng) + 1e6)
    posterior = Posterior(running.moments, LagVariances(np.full(5, 1e3), np.full(5, 0.4)).variances(design))
    for coefficients in (posterior.mean, posterior.draw(rng)):
        assert running.response(coefficients).markov == pytest.approx(system.response(12).markov, abs=0.01)
