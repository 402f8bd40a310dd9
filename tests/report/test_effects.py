import numpy as np
import pytest

import latent_bandits as lb
from latent_bandits.model.terms.lag_design import response_of
from latent_bandits.report.effects import CHOSEN, ONE_MORE, SWITCHED_ON, UNMOVED, Effects
from tests.report.shops import mixed_log

LAGS = 2


@pytest.fixture(scope="module")
def model():
    actions = ["email", "price", "colour", "fixed"]
    return lb.learn(mixed_log(), actions=actions, reward="sales", controls=["rain"], lags=LAGS, terms="all")


def literal_reward(response, actions, t):
    now = actions[t]
    total = response.constant + now @ response.same_round @ now + response.additive[0] @ now
    for k in range(1, response.lags + 1):
        total += (response.additive[k] + now @ response.markov[k - 1]) @ actions[t - k]
    return total


def test_each_kind_of_lever_makes_its_own_change(model):
    changes, mean = Effects.of_model(model).changes, np.array(model.context.mean_action)
    assert [change.words for change in changes] == [SWITCHED_ON, ONE_MORE, CHOSEN, CHOSEN, CHOSEN, UNMOVED]
    assert (changes[0].before.tolist(), changes[0].after.tolist()) == ([0, *mean[1:]], [1, *mean[1:]])
    assert changes[1].after - changes[1].before == pytest.approx([0, 1, 0, 0, 0, 0])
    assert changes[1].after + changes[1].before == pytest.approx(2 * mean)
    assert changes[3].after.tolist() == [*mean[:2], 0, 1, 0, 3]


@pytest.mark.parametrize("lever", range(6))
def test_a_curve_and_its_band_match_a_literal_computation(model, lever):
    effects, fit = Effects.of_model(model), model.fit
    change, curve = effects.changes[lever], effects.curves[lever]
    steady = [model.context.mean_action] * LAGS
    after, before = (np.array([*steady, action, *steady]) for action in (change.after, change.before))
    parts = [response_of(fit.uncertainty.error_tensor(axis)) for axis in np.eye(fit.uncertainty.errors)]
    for lag in range(LAGS + 1):
        t = LAGS + lag
        expected = literal_reward(fit.response, after, t) - literal_reward(fit.response, before, t)
        assert curve.estimates[lag] == pytest.approx(expected, abs=1e-8)
        errors = [literal_reward(part, after, t) - literal_reward(part, before, t) for part in parts]
        assert curve.margins[lag] == pytest.approx(1.6448536 * np.linalg.norm(errors), abs=1e-6)
    total = fit.value_interval(after[LAGS:], versus=before[LAGS:], history=steady)
    assert curve.total == pytest.approx(total, abs=1e-8)


def test_carry_over_is_the_coefficient_times_both_swings(model):
    effects, (_, high) = Effects.of_model(model), model.fit.coefficient_intervals()
    swing, curve = np.ptp(model.fit.levers[1].levels), effects.carry_over[0][1]
    assert curve.estimates == pytest.approx([swing, 0], abs=0.1 * swing)
    assert curve.estimates + curve.margins == pytest.approx(swing * high.markov[:, 0, 1])
    assert effects.strongest_pairs(1) == [(0, 1)]


def test_the_papers_model_has_carry_over_but_no_effect_about_zero():
    effects = Effects.of_response(lb.Response([[[-0.5]]]))
    assert (effects.has_effects, effects.has_carry_over) == (False, True)
