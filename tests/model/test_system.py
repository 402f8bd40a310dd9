import json

import numpy as np
import pytest
from scipy.linalg import solve_discrete_lyapunov

import latent_bandits as lb
from tests.truth import full_system, learning_system


def test_rewards_follow_the_equations_and_the_response():
    system, actions = full_system(), np.random.default_rng(0).normal(size=(30, 2))
    state, expected = np.zeros(3), []
    for u in actions:
        weights = system.C.T @ u + system.state_weights
        expected.append(system.constant + system.direct @ u + u @ system.same_round @ u + weights @ state)
        state = system.A @ state + system.B @ u
    assert system.rewards(actions[10:], history=actions[:10]) == pytest.approx(expected[10:])
    assert system.response(30).rewards(actions) == pytest.approx(expected)


def test_noise_has_the_stationary_variance():
    base, covariance = lb.System.paper(), np.array([[2, 1, 0], [1, 1, 0], [0, 0, 0.5]])
    system = lb.System(base.A, base.B, base.C, process_covariance=covariance, reward_noise=0.7)
    rewards = system.play(np.zeros(3), np.ones((200_000, 2)), np.random.default_rng(0))
    row = system.C.sum(axis=0)
    assert rewards.var() == pytest.approx(
        row @ solve_discrete_lyapunov(base.A, covariance) @ row + 0.49, rel=0.02
    )


def test_paper_system_is_the_published_one():
    assert np.array_equal(lb.System.paper().response(5).markov, learning_system("paper").response(5).markov)


def test_random_system_has_its_radius_and_seed():
    first, second = (lb.System.random(5, 3, spectral_radius=0.9, seed=4) for _ in range(2))
    assert np.abs(np.linalg.eigvals(first.A)).max() == pytest.approx(0.9)
    assert np.array_equal(first.C, second.C)


@pytest.mark.parametrize("noise", [{"process_noise": 0.3}, {"process_covariance": np.diag([1.0, 2, 3])}])
def test_file_keeps_every_term(tmp_path, noise):
    system = full_system(reward_noise=0.2, **noise)
    system.save(tmp_path / "system.json")
    loaded = lb.System.load(tmp_path / "system.json")
    played = [one.play(np.zeros(3), np.ones((9, 2)), np.random.default_rng(1)) for one in (system, loaded)]
    assert np.array_equal(*played)


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"version": 3}, "Upgrade latent-bandits"),
        ({"format": "other"}, "must have the format"),
        ({"proces_noise": 1}, "proces_noise"),
        ({"A": [[1.25]]}, "spectral radius is 1.25"),
        ({"B": [[1], [2]]}, r"B must have shape \(1, p\)"),
        ({"C": [[float("inf")]]}, "C must be finite"),
        ({"reward_noise": -1}, "reward_noise must be at least 0"),
        ({"process_noise": 1e200}, "process_noise is at most"),
        ({"process_covariance": [[-1]]}, "positive semidefinite"),
    ],
)
def test_bad_file_is_named(tmp_path, change, complaint):
    (tmp_path / "bad.json").write_text(json.dumps({"A": [[0.5]], "B": [[1]], "C": [[1]]} | change))
    with pytest.raises(lb.InputError, match=complaint):
        lb.System.load(tmp_path / "bad.json")


@pytest.mark.parametrize("state", [np.zeros(3, dtype=int), np.zeros(3, dtype=np.float32), [0.0, 0.0, 0.0]])
def test_state_that_cannot_hold_the_result_is_refused(state):
    with pytest.raises(lb.InputError, match="writable float64 array"):
        lb.System.paper().play(state, np.ones((4, 2)))


def test_response_too_long_to_hold_is_refused():
    with pytest.raises(lb.LimitError, match="lags is 1,000,000,000,000"):
        lb.System.paper().response(10**12)


def test_numbered_system_can_be_saved(tmp_path):
    lb.System([[0.5]], [[1]], [[1]], name=3).save(tmp_path / "system.json")
    assert lb.System.load(tmp_path / "system.json").name == "3"


def test_a_system_too_large_to_hold_is_refused_at_once():
    for sizes in ((10**5, 2), (2, 10**5)):
        with pytest.raises(lb.LimitError, match="at most 5,000"):
            lb.System.random(*sizes)
    with pytest.raises(lb.LimitError, match="at most 5,000"):
        lb.System([[0.5]], np.ones((1, 10**5)), np.ones((10**5, 1)))
