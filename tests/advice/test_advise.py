import itertools

import numpy as np
import pandas as pd
import pytest

import latent_bandits as lb
from examples.promotions import PROMOTIONS, SHOP, simulated_log, true_sales
from tests.advice.logs import switches
from tests.truth import enumerated_optimum

LOG = simulated_log()


@pytest.fixture(scope="module")
def model():
    return lb.learn(LOG, actions=PROMOTIONS, reward="sales", time="date")


def test_schedule_pulses_continues_the_dates_and_holds_the_true_gains(model):
    schedule = lb.advise(model, 60)
    days = schedule.to_frame()
    assert days.date.tolist() == pd.date_range("2027-01-01", periods=60).tolist()
    assert set(days.email) == {"on", "off"}
    always_on = days.assign(**dict.fromkeys(PROMOTIONS, "on"))
    assert true_sales(days, LOG) > true_sales(always_on, LOG) + 2
    assert not schedule.constant_is_as_good

    played, truth = (LOG[PROMOTIONS] == "on").to_numpy(float), SHOP.response(40)
    ends = {"history": played, "after": played.mean(axis=0)}
    ours = truth.value(schedule.plan.actions, **ends)
    own = schedule.gain_over(always_on)
    assert own.low <= ours - truth.value(np.ones((60, 3)), **ends) <= own.high
    as_logged = np.mean([truth.value(played[t : t + 60], **ends) for t in range(0, 1400, 5)])
    # Twice the 90% margin, since one log in ten falls outside it.
    assert abs(ours - as_logged - schedule.over_log.estimate) < schedule.over_log.high - schedule.over_log.low


def test_costs_history_and_after_are_in_the_objective(model):
    schedule = lb.advise(model, 4, costs={"Email": 9}, at_most=2)
    fitted, played = model.fit.response, (LOG[PROMOTIONS] == "on").to_numpy(float)
    additive = fitted.additive - np.outer(np.eye(fitted.lags + 1)[0], [9, 0, 0])
    net = lb.Response(
        fitted.markov, constant=fitted.constant, additive=additive, same_round=fitted.same_round
    )
    best = enumerated_optimum(
        net, 4, lb.ActionSet.at_most(2, of=3), played[-fitted.lags :], played.mean(axis=0)
    )
    assert schedule.plan.value == pytest.approx(best)


@pytest.mark.parametrize(
    ("limits", "allowed"),
    [
        ({"exactly_one": True}, lambda u: sum(u) == 1),
        ({"budget": 5, "costs": {"email": 4, "banner": 2, "coupon": 1}}, lambda u: np.dot(u, [4, 2, 1]) <= 5),
        ({"levels": {"email": ["on"]}, "at_most": 2}, lambda u: u[0] == 1 and sum(u) <= 2),
        ({"menu": pd.DataFrame([["on"] * 3, ["off"] * 3], columns=PROMOTIONS)}, lambda u: len(set(u)) == 1),
    ],
)
def test_limits(model, limits, allowed):
    expected = [list(u) for u in itertools.product([0, 1], repeat=3) if allowed(u)]
    assert lb.advise(model, 3, **limits).plan.action_set.vectors.tolist() == expected


def test_named_arm_and_levels_outside_the_log():
    rng = np.random.default_rng(0)
    log = pd.DataFrame({"ad": rng.choice(["cat", "dog", "owl"], 500), "bid": rng.choice([1, 2, 3], 500)})
    log["r"] = 4 * (log.ad == "owl") + log.bid + rng.normal(size=500)
    schedule = lb.advise(lb.learn(log, actions=["ad", "bid"], reward="r"), 5, levels={"bid": [1, 8]})
    assert schedule.to_frame()[["ad", "bid"]].to_numpy().tolist() == [["owl", 8]] * 5
    assert "outside what the log covered (1 to 3)" in schedule.warnings[0]
    assert schedule.summary.startswith("A constant action is as good")


@pytest.mark.parametrize("settings", [{}, {"lags": 5, "method": "least-squares", "terms": "all"}], ids=str)
def test_selection_bias_makes_no_gain_where_there_is_none(settings):
    # Lever a has a strong plain effect. Least squares also finds carry-over in the noise, for b to collect.
    errors, promised = [], 0
    for seed in range(12):
        log, rng = switches(300, seed, "abc")
        log["r"] = 9 * log.a + rng.normal(size=300)
        model = lb.learn(log, actions=list("abc"), reward="r", **settings)
        schedule = lb.advise(model, 50, levels={"a": [1]})
        errors.append(schedule.over_constant.estimate)
        promised += not schedule.constant_is_as_good
    # Without the deduction, least squares claims about 6 on average.
    assert abs(np.mean(errors)) < 3
    assert promised <= 1


def test_file_gives_the_same_schedule(model, tmp_path):
    model.save(tmp_path / "model.json")
    first, second = (lb.advise(one, 10) for one in (model, lb.Model.load(tmp_path / "model.json")))
    pd.testing.assert_frame_equal(first.to_frame(), second.to_frame())
    assert first.summary == second.summary


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ({"costs": {"radio": 1}}, "radio"),
        ({"costs": [1, 2]}, "costs must be a dict"),
        ({"levels": {0: [1]}}, "levels must be a dict"),
        ({"budget": -1}, "No action keeps all the limits"),
        ({"unit": "north"}, "the log has no units"),
        ({"horizon": 10**9}, "at most 10,000,000 rounds"),
        ({"levels": {"email": []}}, "at least one level"),
    ],
)
def test_bad_input_is_named(model, arguments, complaint):
    with pytest.raises(lb.InputError, match=complaint):
        lb.advise(model, **{"horizon": 5} | arguments)


def test_a_constant_plan_gains_exactly_nothing_over_itself():
    generator = np.random.default_rng(0)
    log = pd.DataFrame({"a": generator.choice([-0.97, 1.01], 600), "b": generator.choice([0.3, 0.7], 600)})
    log["r"] = np.convolve(log.a + log.b, 0.7 ** np.arange(12))[:600] + 0.1 * generator.standard_normal(600)
    model = lb.learn(log, actions=["a", "b"], reward="r")
    assert [lb.advise(model, horizon).over_constant for horizon in (7, 200)] == [(0, 0, 0)] * 2
