import numpy as np
import pytest
from statsmodels.tsa.statespace.kalman_filter import KalmanFilter as Reference

import latent_bandits as lb
from latent_bandits.estimation.state_space.filter import KalmanFilter
from latent_bandits.estimation.state_space.likelihood import OPTIONAL_TERMS, free_entries, loss_and_scores
from latent_bandits.estimation.state_space.parameters import Parameters, Sample, SampledRounds, Units
from tests.truth import full_system, random_rounds

LEVELS = lb.ActionSet.product([[-1, 0, 2], [0, 1, 3]])
AS_GIVEN = Units(np.zeros(2), np.ones(2), 1.0)


def gappy_rounds(system):
    actions, rewards = random_rounds(system, 200, action_set=LEVELS)
    rewards[::7] = rewards[50:60] = np.nan
    return actions, rewards


def reference_filter(system, actions, rewards, first_variance=0.0):
    order = system.order
    model = Reference(k_endog=1, k_states=order, tolerance=0)
    model.bind(rewards[:, None].copy())
    model["design"] = (actions @ system.C + system.state_weights).T[None]
    static = system.constant + actions @ system.direct + np.sum(actions @ system.same_round * actions, axis=1)
    model["obs_intercept"], model["obs_cov"] = static[None], [[system.reward_noise**2]]
    model["transition"], model["state_intercept"] = system.A, system.B @ actions.T
    model["selection"], model["state_cov"] = np.eye(order), system.process_covariance
    model.initialize_known(np.zeros(order), first_variance * np.eye(order))
    return model.filter()


def random_parameters(order):
    draw = np.random.default_rng(order).standard_normal
    A = lb.System.random(order, 2).A
    static, shocks = np.triu(draw((3, 3))), np.tril(draw((order, order)))
    return Parameters(A, draw((order, 2)), draw((3, order)), static, shocks, np.array([0.4]))


@pytest.mark.parametrize("reward_noise", [0.3, 0.0])
def test_filter_matches_statsmodels(reward_noise):
    root = np.random.default_rng(0).normal(size=(3, 3))
    system = full_system(process_covariance=root @ root.T, reward_noise=reward_noise)
    actions, rewards = gappy_rounds(system)
    expected, tracker = reference_filter(system, actions, rewards), KalmanFilter(system)
    for t in range(len(rewards)):
        tracker.advance(actions[t : t + 1], rewards[t : t + 1])
        np.testing.assert_allclose(tracker.mean, expected.predicted_state[:, t + 1], atol=1e-9)
        np.testing.assert_allclose(tracker.covariance, expected.predicted_state_cov[..., t + 1], atol=1e-9)


def test_without_noise_the_filter_follows_the_state_through_a_long_log():
    system = full_system()
    actions, rewards = random_rounds(system, 70_000)
    tracker = KalmanFilter(system)
    tracker.advance(actions, rewards)
    np.testing.assert_allclose(tracker.mean, system.state_after(actions))


def test_likelihood_matches_statsmodels():
    parameters = random_parameters(3)
    system = parameters.system(AS_GIVEN)
    stretch = SampledRounds(*gappy_rounds(system))
    sample = Sample([stretch], AS_GIVEN)
    expected = -reference_filter(system, *stretch, first_variance=10).llf_obs[stretch.settling :].sum()
    loss, _ = loss_and_scores(parameters, sample)
    assert loss + len(sample.rewards) * np.log(2 * np.pi) / 2 == pytest.approx(expected)


@pytest.mark.parametrize(("order", "blocks"), [(1, 1), (4, 9)])
def test_gradient_matches_finite_differences(order, blocks):
    actions, rewards = gappy_rounds(full_system(process_noise=0.5, reward_noise=0.2))
    sample = Sample(
        [SampledRounds(actions[:90], rewards[:90]), SampledRounds(actions[90:], rewards[90:])], AS_GIVEN
    )
    parameters = random_parameters(order)
    free = free_entries(parameters, sample, OPTIONAL_TERMS)

    def loss(step):
        return loss_and_scores(parameters.with_vector(parameters.vector + step), sample)[0]

    expected = [(loss(step) - loss(-step)) / 2e-6 for step in 1e-6 * np.eye(len(free))[free]]
    gradient = loss_and_scores(parameters, sample, blocks)[1].sum(axis=0)
    np.testing.assert_allclose(gradient[free], expected, rtol=1e-5, atol=1e-4)
