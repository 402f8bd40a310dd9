import numpy as np
import pytest

import latent_bandits as lb
from latent_bandits.estimation.state_space.ho_kalman import realise
from tests.truth import full_system, random_rounds


def markov_error(found, truth, scale=1.0):
    expected = truth.response(20).markov
    return np.linalg.norm(found.response(20).markov / scale - expected) / np.linalg.norm(expected)


def shock_response(system):
    """The covariance that one round's process noise leaves in Cx, which no change of basis alters."""
    return system.C @ system.process_covariance @ system.C.T


def test_realisation_of_exact_markov_parameters_is_exact_and_minimal():
    markov = lb.System.random(3, 2, spectral_radius=0.6).response(100).markov
    found = lb.System(*realise(markov, order=6))
    assert found.order == 3
    np.testing.assert_allclose(found.response(100).markov, markov, atol=1e-9)


def test_finds_order_and_response_and_no_needless_terms():
    truth = lb.System.random(3, 2, process_noise=0.1, reward_noise=0.2, seed=1)
    found = lb.identify(*random_rounds(truth, 4000))
    assert found.order == 3
    assert markov_error(found, truth) < 0.03
    assert not np.any([found.constant, *found.direct, *found.same_round.ravel(), *found.state_weights])


def test_tells_the_two_noises_apart():
    # Both modes are slow, since the noise of a state that lasts one round looks like reward noise.
    A, C = [[0.8, 0.4], [-0.4, 0.8]], [[1, 0.5], [0, 1]]
    truth = lb.System(A, np.eye(2), C, process_noise=0.1, reward_noise=0.2)
    found = lb.identify(*random_rounds(truth, 4000))
    assert found.reward_noise == pytest.approx(0.2, rel=0.1)
    np.testing.assert_allclose(shock_response(found), shock_response(truth), atol=0.003)


def test_finds_every_optional_term_in_the_users_units_with_missing_rewards():
    truth = full_system(process_noise=0.02, reward_noise=0.05)
    levels = lb.ActionSet.product([[0, 1, 2], [1, 3]])
    actions, rewards = random_rounds(truth, 3000, action_set=levels)
    rewards[::5] = np.nan
    found = lb.identify(actions, rewards)
    fresh = levels.sample(200, np.random.default_rng(1))
    np.testing.assert_allclose(found.rewards(fresh, actions), truth.rewards(fresh, actions), atol=0.1)


@pytest.mark.parametrize(("scale", "baseline"), [(1e3, 1e9), (1e-9, 0.0)])
def test_the_unit_and_baseline_of_rewards_do_not_matter(scale, baseline):
    truth = lb.System.random(2, 2, seed=2)
    actions, rewards = random_rounds(truth, 1500)
    found = lb.identify(actions, scale * rewards + baseline)
    assert markov_error(found, truth, scale) < 0.03
    assert found.constant == pytest.approx(baseline, abs=0.02 * scale)


def test_stays_unbiased_under_feedback():
    truth = lb.System([[0.8]], [[0.5]], [[1.0]], process_noise=1.0, reward_noise=0.5)
    run = lb.simulate(truth, lb.KalmanPlanning(truth), 8000)
    assert markov_error(lb.identify(run.actions, run.rewards, order=1), truth) < 0.2


def test_a_long_log_is_read_where_it_has_rewards():
    truth = lb.System.random(1, 1)
    actions, rewards = random_rounds(truth, 100_000)
    rewards[:50_000] = rewards[53_000:] = np.nan
    assert markov_error(lb.identify(actions, rewards), truth) < 0.05


def test_a_log_without_noise_is_matched_closely():
    truth = lb.System.random(2, 2, process_noise=0, reward_noise=0)
    assert markov_error(lb.identify(*random_rounds(truth, 500)), truth) < 1e-3


@pytest.mark.parametrize("order", [1, 5])
def test_a_given_order_is_kept_and_a_seed_fixes_the_result(order):
    rounds = random_rounds(lb.System.random(2, 2), 300)
    first, second = (lb.identify(*rounds, order=order, seed=3) for _ in range(2))
    assert first.order == order
    np.testing.assert_array_equal(first.A, second.A)


@pytest.mark.parametrize("drift", [0, 1])
def test_pure_noise_and_a_random_walk_give_a_small_stable_system(drift):
    rng = np.random.default_rng(0)
    rewards = rng.normal(size=600) + drift * rng.normal(size=600).cumsum()
    assert lb.identify(lb.ActionSet.cube(2).sample(600, rng), rewards).order == 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"order": 0}, "order must be a whole number"),
        ({"order": 13}, "at most 12"),
        ({"rewards": np.full(100, np.nan)}, "Too few rounds"),
        ({"rewards": np.ones(100)}, "rewards must vary"),
        ({"rewards": np.ones(99)}, "a row for each of the 99 rewards"),
        ({"actions": np.ones((100, 2))}, "never vary"),
        ({"actions": np.ones((100, 25))}, "at most 24 levers"),
    ],
)
def test_bad_input_is_explained(change, message):
    actions, rewards = random_rounds(lb.System.paper(), 100)
    with pytest.raises(lb.InputError, match=message):
        lb.identify(**{"actions": actions, "rewards": rewards} | change)
