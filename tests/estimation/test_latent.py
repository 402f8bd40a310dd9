"""Slow systems, on which a fit takes a hidden state in place of free lags."""

import numpy as np
import pandas as pd
import pytest

import latent_bandits as lb
from tests.truth import random_rounds

SLOW = lb.System(
    [[0.99, 0.0], [0.0, -0.6]], np.eye(2), [[0.2, 0.5], [-0.1, 1.0]], process_noise=0.2, reward_noise=0.1
)
HELD = np.tile([1.0, -1.0], (600, 1))


def errors_off(interval, truth):
    """In standard errors, for an interval of 90%."""
    return 1.645 * abs(interval.estimate - truth) / (interval.high - interval.estimate)


@pytest.fixture(scope="module")
def slow_log():
    actions, rewards = random_rounds(SLOW, 1100)
    weather = np.random.default_rng(1).normal(size=1100)
    log = pd.DataFrame({"a": actions[:, 0], "b": actions[:, 1], "w": weather, "y": 50 + rewards + weather})
    log["date"] = pd.date_range("2020-01-01", periods=1100)
    log.loc[400, "y"] = np.nan
    # The log starts far from rest, and has a gap.
    return log.drop([*range(200), 700, 701])


@pytest.fixture(scope="module")
def model(slow_log):
    return lb.learn(slow_log, actions=["a", "b"], reward="y", time="date", controls=["w"])


def test_a_slow_state_keeps_its_whole_memory(model):
    fit = model.fit
    gain = fit.value_interval(HELD, versus=0 * HELD)
    assert fit.lags > 400
    assert errors_off(gain, SLOW.value(HELD)) < 3
    assert gain.high - gain.low < 0.5 * SLOW.value(HELD)
    assert fit.control_effects == pytest.approx([1], abs=0.06)


def test_a_model_with_more_lags_than_a_regression_takes_is_stored_and_advises(model, tmp_path):
    model.save(tmp_path / "model.json")
    loaded = lb.Model.load(tmp_path / "model.json")
    assert loaded.fit.value_interval(HELD) == pytest.approx(model.fit.value_interval(HELD))
    assert np.array_equal(loaded.fit.predictor.factor, model.fit.predictor.factor)
    assert lb.advise(loaded, 20).over_log.low > 0


def test_intervals_cover_a_slow_state_under_strong_shocks():
    hits, losses = [], []
    for seed in range(8):
        system = lb.System.random(2, 2, spectral_radius=0.95, process_noise=2, reward_noise=0.1, seed=seed)
        fit = lb.fit(*random_rounds(system, 1000, seed))
        best, own = (lb.plan(one, 200, planner=lb.Periodic(0.02)).actions for one in (system, fit.response))
        hits.append(errors_off(fit.value_interval(best), system.value(best)) < 1.645)
        losses.append(1 - system.value(own) / system.value(best))
    assert sum(hits) >= 6
    assert np.median(losses) < 0.05


def test_lags_stay_for_a_dead_time_that_no_low_order_has():
    shaken = lb.System([[0.9]], [[1.0]], [[1.0]], process_noise=0.5, reward_noise=0.1)
    actions, rewards = random_rounds(shaken, 1500)
    rewards[18:] += actions[18:, 0] * actions[:-18, 0]
    assert lb.fit(actions, rewards).response.markov[17, 0, 0] == pytest.approx(1 + 0.9**17, abs=0.25)


def test_a_slow_state_is_not_taken_for_a_log_link():
    system = lb.System.random(4, 4, spectral_radius=0.99, process_noise=0.3, reward_noise=0.1, seed=2)
    actions, rewards = random_rounds(system, 800, 0, lb.ActionSet.product([[0, 1]] * 4))
    fit = lb.fit(actions, 100 + rewards, link="auto")
    assert (fit.link, fit.lags > 200) == ("identity", True)


def test_the_baseline_is_that_at_the_end_of_the_log():
    actions, rewards = random_rounds(SLOW, 1000)
    fit = lb.fit(actions, rewards + np.linspace(0, 6, 1000))
    assert fit.lags > 200
    assert fit.response.constant == pytest.approx(6, abs=0.7)
