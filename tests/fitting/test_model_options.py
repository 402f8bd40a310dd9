import numpy as np
import pandas as pd
import pytest

import latent_bandits as lb
from tests.advice.logs import switches


def daily(rounds, seed=0, names="a"):
    log, rng = switches(rounds, seed, names)
    return log.assign(date=pd.date_range("2024-01-01", periods=rounds)), rng


def test_saturation_finds_where_the_return_falls_below_the_cost():
    rng = np.random.default_rng(0)
    spend = rng.uniform(0, 1000, 300)
    log = pd.DataFrame({"tv": spend, "y": 500 + np.convolve(600 * spend / (spend + 100), [1, 0.5])[:300]})
    model = lb.learn(log.assign(y=log.y + 10 * rng.normal(size=300)), actions="tv", reward="y", saturate="tv")
    # 900 · 100 / (s + 100)² is 1 at s = 200.
    assert lb.advise(model, 8, costs={"tv": 1}).plan.actions == pytest.approx(200, abs=30)


def test_a_positive_lever_lowers_the_reward_at_no_lag():
    log, rng = daily(200, names="ab")
    log["y"] = 5 * log.a - 1.5 * log.b - log.b.shift(1, fill_value=0) + rng.normal(size=200)
    free, kept = (lb.learn(log, actions=["a", "b"], reward="y", positive=names) for names in ((), ["b"]))
    assert free.fit.response.additive[0, 1] < -1
    assert kept.fit.response.additive[:, 1].min() >= 0
    assert kept.fit.response.additive[0, 0] == pytest.approx(5, abs=0.6)


def test_an_effect_by_weekday_reaches_the_plan():
    log, rng = daily(500)
    log["y"] = log.a * np.where(log.date.dt.day_of_week >= 5, 8, -2) + rng.normal(size=500)
    schedule = lb.advise(lb.learn(log, actions="a", reward="y", time="date", effect_by="weekday"), 14)
    days = schedule.to_frame()
    assert days.a.tolist() == (days.date.dt.day_of_week >= 5).tolist()
    assert schedule.plan.optimal
    assert schedule.over_constant.estimate == pytest.approx(10 * 2, rel=0.15)
    assert schedule.over_log.estimate == pytest.approx((4 * 8 + 10 * 2) / 2, rel=0.15)


def test_an_effect_by_a_control_of_the_unit_reaches_that_units_plan():
    log, rng = switches(800, names="a")
    log["user"] = log.index // 10
    log["segment"] = np.where(log.user % 2, "keen", "weary")
    log["y"] = log.a * np.where(log.user % 2, 3, -3) + rng.normal(size=800)
    model = lb.learn(log, actions="a", reward="y", unit="user", effect_by="segment")
    assert [lb.advise(model, 3, unit=user).plan.actions.mean() for user in ("6", "7")] == [0, 1]


def test_categorical_numbers_are_labels():
    log, rng = daily(300)
    log["holiday"], log["ad"] = rng.choice(["0", "a", "na"], 300), rng.choice([1, 2, 3], 300)
    log["y"] = 9 * (log.holiday == "na") + 4 * (log.ad == 2) + 0.1 * rng.normal(size=300)
    model = lb.learn(log, actions=["ad"], reward="y", categorical=["holiday", "ad"])
    assert model.predict(log) == pytest.approx(log.y, abs=0.5)
    assert set(lb.advise(model, 3).to_frame().ad) == {"2"}


def test_availability_is_not_taken_for_the_effect_and_limits_the_gain():
    log, rng = daily(2000)
    log["free"] = 1 * (rng.random(2000) < 0.5)
    log["y"] = 10 * log.free + 2 * log.a * log.free + rng.normal(size=2000)
    model = lb.learn(log.assign(a=log.a.where(log.free == 1)), actions="a", reward="y", available="free")
    assert model.fit.response.additive[0, 0] == pytest.approx(2, abs=0.2)
    assert lb.advise(model, 100).over_log.estimate == pytest.approx(100 * 2 * (0.5 - 0.25), rel=0.15)


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"link": "probit"}, "link must be one of auto, identity, log, logit"),
        ({"link": "log"}, "at least 0.*link='identity'"),
        ({"link": "logit"}, "between 0 and 1.*link='identity'"),
        ({"saturate": "tv"}, "saturate must name levers.*The levers are 'a', 'b'"),
        ({"saturate": "b"}, "must be at least 0.*leave it out"),
        ({"positive": ["y"]}, "positive must name levers"),
        ({"effect_by": "a"}, "must name a control.*Leave it out"),
        ({"effect_by": "weekday"}, "needs dates.*--time"),
        ({"available": "x"}, "Write 0 or 1"),
        ({"categorical": "colour"}, "no column 'colour'"),
    ],
)
def test_a_bad_option_names_the_remedy(settings, complaint):
    log, rng = daily(60)
    log[["b", "x", "y"]] = rng.normal(size=(60, 3))
    with pytest.raises(lb.InputError, match=complaint):
        lb.learn(log, actions=["a", "b"], reward="y", **settings)


def test_availability_does_not_move_the_best_level_of_a_curved_lever():
    rng = np.random.default_rng(0)
    log = pd.DataFrame({"x": rng.integers(5, size=1500), "free": 1 * (rng.random(1500) < 0.6)})
    earned = log.free * (4 * log.x - log.x**2)
    model = lb.learn(
        log.assign(y=earned + 0.3 * rng.normal(size=1500)), actions="x", reward="y", available="free"
    )
    schedule = lb.advise(model, 20)
    assert set(schedule.to_frame().x) == {2}
    assert schedule.over_log.estimate == pytest.approx(20 * (4 * log.free.mean() - earned.mean()), rel=0.1)


def test_a_log_that_contradicts_positive_is_warned_of():
    log, rng = daily(200)
    model = lb.learn(log.assign(y=-5 * log.a + rng.normal(size=200)), actions="a", reward="y", positive="a")
    assert [caveat.code for caveat in model.context.caveats if caveat.grave] == ["not-positive"]


def test_a_very_long_plan_still_follows_the_weekdays():
    log, rng = daily(300)
    log["y"] = log.a * np.where(log.date.dt.day_of_week >= 5, 8, -2) + rng.normal(size=300)
    days = lb.advise(
        lb.learn(log, actions="a", reward="y", time="date", effect_by="weekday"), 6001
    ).to_frame()
    assert days.a.tolist() == (days.date.dt.day_of_week >= 5).tolist()
