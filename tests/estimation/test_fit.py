import numpy as np
import pandas as pd
import pytest

import latent_bandits as lb
from latent_bandits.model.terms.lag_design import response_of
from tests.truth import full_system, learning_system, random_rounds


@pytest.fixture(scope="module")
def fitted():
    actions, rewards = random_rounds(
        full_system(reward_noise=0.3), 600, action_set=lb.ActionSet.product([[0, 1], [2, 4, 9]])
    )
    return lb.fit(actions, rewards, lags=3, terms="all", method="least-squares")


def test_chooses_the_terms_that_are_there():
    assert lb.fit(*random_rounds(learning_system("period-3"), 800)).terms == ("constant", "carry-over")
    system = full_system(reward_noise=0.05)
    fit = lb.fit(*random_rounds(system, 1500))
    assert fit.terms == ("constant", "additive", "same-round", "carry-over")
    assert fit.response.additive == pytest.approx(system.response(fit.lags).additive, abs=0.01)


def test_prior_beats_least_squares_on_a_short_log():
    system = learning_system("slow")
    log, truth = random_rounds(system, 250), system.response(40).markov
    errors = [
        np.linalg.norm(lb.fit(*log, lags=40, method=method, terms="carry-over").response.markov - truth)
        for method in ("bayes", "least-squares")
    ]
    assert errors[0] < 0.7 * errors[1]


def test_units_of_rewards_and_levers_change_nothing():
    actions, rewards = random_rounds(learning_system("period-4"), 500)
    plain, moved = lb.fit(actions, rewards), lb.fit(50 * actions + 300, 1000 * rewards + 1e6)
    assert plain.lags == moved.lags
    rescaled = (moved.predict(50 * actions[80:] + 300, history=50 * actions[:80] + 300) - 1e6) / 1000
    assert rescaled == pytest.approx(plain.predict(actions[80:], history=actions[:80]), abs=1e-6)


def test_controls_missing_rewards_and_stretches():
    rng, truth = np.random.default_rng(0), lb.Response([[[-1.0]], [[0.5]]], additive=[[2.0]])
    actions, weather = rng.choice([-1.0, 1.0], (300, 1)), rng.normal(10, 3, (300, 1))
    # Each stretch follows actions that the log does not show.
    rewards = np.concatenate([truth.rewards(part, rng.normal(size=(2, 1))) for part in np.split(actions, 15)])
    rewards += 4 * weather[:, 0]
    rewards[::7] = np.nan
    fit = lb.fit(actions, rewards, lags=2, controls=weather, stretches=np.arange(300) // 20)
    assert fit.response.markov == pytest.approx(truth.markov, abs=2e-4)
    assert fit.control_effects == pytest.approx([4], rel=2e-4)
    assert fit.predict(actions[:20], controls=weather[:20])[2:7] == pytest.approx(rewards[2:7], rel=2e-4)


def test_intervals_are_the_spread_of_the_drawn_errors(fitted):
    rng = np.random.default_rng(0)
    errors = [
        response_of(fitted.uncertainty.error_tensor(rng.standard_normal(fitted.uncertainty.errors)))
        for _ in range(3000)
    ]
    _, high = fitted.coefficient_intervals(0.6827)
    for name in ("markov", "additive", "same_round", "constant"):
        spread = np.std([getattr(error, name) for error in errors], axis=0)
        assert getattr(high, name) - getattr(fitted.response, name) == pytest.approx(spread, rel=0.06)
    ends = {"history": [[1, 9], [0, 2]], "after": [0.5, 5]}
    plan = lb.plan(fitted.response, 60, action_set=lb.ActionSet.product([[0, 1], [2, 9]]), **ends)
    interval = fitted.value_interval(plan, level=0.6827, **ends)
    assert interval.estimate == pytest.approx(plan.value)
    spread = np.std([error.value(plan.actions, **ends) for error in errors])
    assert interval.high - interval.estimate == pytest.approx(spread, rel=0.06)


def test_intervals_cover_under_strong_process_noise():
    hits = []
    for seed in range(30):
        system = lb.System.random(3, 1, spectral_radius=0.8, process_noise=2, reward_noise=0.1, seed=seed)
        fit = lb.fit(*random_rounds(system, 3000, seed), lags=25, terms="carry-over")
        for plan in (np.ones((200, 1)), np.resize([[1.0], [-1.0]], (200, 1))):
            interval = fit.value_interval(plan)
            hits.append(interval.low <= system.value(plan) <= interval.high)
    assert 0.8 <= np.mean(hits) <= 0.97


def test_file_keeps_the_estimate_and_its_intervals(fitted, tmp_path):
    fitted.save(tmp_path / "fit.json")
    loaded = lb.Fit.load(tmp_path / "fit.json")
    pd.testing.assert_frame_equal(loaded.to_frame(), fitted.to_frame())
    assert (loaded.levers, loaded.holdout_r2) == (fitted.levers, fitted.holdout_r2)


@pytest.mark.parametrize("method", ["bayes", "least-squares", "paper"])
@pytest.mark.parametrize("level", [0.0, 3.0])
def test_reward_that_never_varies_has_no_r2(method, level):
    fit = lb.fit(np.random.default_rng(0).choice([-1.0, 1.0], (60, 2)), np.full(60, level), method=method)
    assert np.isnan(fit.holdout_r2)


ACTIONS = np.random.default_rng(0).choice([-1.0, 1.0], (40, 2))


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ({"actions": ACTIONS[:5], "rewards": np.ones(5)}, "Too few rounds"),
        ({"lags": 35}, "Too few rounds"),
        ({"rewards": np.full(40, np.nan)}, "Too few rounds"),
        ({"actions": np.ones((40, 2))}, "never vary"),
        ({"rewards": np.ones(39)}, r"a row for each of the 39 rewards, but has shape \(40,"),
        ({"rewards": np.full(40, np.inf)}, "rewards must be finite"),
        ({"lags": 900}, "at most 3,000 unknowns"),
        ({"terms": ["cubic"]}, "terms must be one of"),
        ({"method": "paper", "terms": "all"}, "carry-over terms alone"),
    ],
)
def test_bad_input_is_named(arguments, complaint):
    with pytest.raises(lb.InputError, match=complaint):
        lb.fit(**{"actions": ACTIONS, "rewards": np.arange(40.0)} | arguments)


def test_evaporator(public_data):
    log = pd.read_csv(public_data / "evaporator.csv")
    assert lb.fit(log[["feed", "vapor", "cooling"]], log.reward).holdout_r2 >= 0.80
