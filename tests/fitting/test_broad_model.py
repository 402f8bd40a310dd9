"""Simulated logs that a narrow model gets wrong, each with its true value."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import latent_bandits as lb

INPUTS = Path(__file__).parents[1] / "inputs"


def learn(name, *actions, **settings):
    log = pd.read_csv(INPUTS / f"{name}.csv")
    return lb.learn(log, actions=actions, reward=log.columns[-1], **{"time": log.columns[0]} | settings)


def returns(model, cost, **settings):
    return model.contributions({model.vocabulary.names[0]: cost}, 1, **settings)


def test_an_effect_that_peaks_two_weeks_later():
    model = learn("delayed", "mail")
    assert returns(model, 1000)["return"][0] == pytest.approx(3, rel=0.1)
    schedule = lb.advise(model, 28, costs={"mail": 1000})
    assert (schedule.plan.actions.all(), schedule.trust.verdict) == (True, "Good")


def test_an_effect_that_has_worn_out(tmp_path):
    model = learn("worn_out", "ads")
    first, *_, last = returns(model, 1, by=36)["return"]
    assert (first, last) == pytest.approx((4, 0), abs=0.5)
    assert lb.advise(model, 13, costs={"ads": 1}).plan.actions.max() < 1000
    lb.write_report(model, tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "The effect of ads has worn off" in page
    assert "Effects that have moved" in page


@pytest.mark.parametrize("by", ["year", "month", 10, "10"])
def test_the_periods_add_up_to_the_whole(by):
    model = learn("delayed", "mail")
    columns = ["contribution", "now", "amount", "spend"]
    assert returns(model, 1000, by=by)[columns].sum().tolist() == pytest.approx(
        returns(model, 1000)[columns].sum().tolist()
    )


@pytest.mark.parametrize(
    ("name", "lever", "cost", "truth"),
    [("hourly", "push", 5, 0), ("peak_weeks", "ads", 1, 0.5), ("lockdown", "ads", 1, 0.5)],
)
def test_a_lever_that_follows_the_calendar_gets_no_credit_for_it(name, lever, cost, truth):
    model = learn(name, lever)
    (own,) = returns(model, cost).itertuples()
    assert own.return_low <= truth <= own.return_high < 1.5
    schedule = lb.advise(model, 24, costs={lever: cost})
    assert schedule.plan.actions.mean() < model.context.mean_action[0]
    assert schedule.trust.verdict != "Good"


def test_search_that_follows_demand_is_never_good():
    model = learn("brand_search", "tv", "search", folds=2)
    assert lb.advise(model, 13, costs={"tv": 1, "search": 1}).trust.verdict != "Good"


def test_controls_that_do_not_matter_do_no_harm():
    model = learn("many_controls", "spend_*", controls=["index_*", "event_*"])
    assert model.holdout_r2 > 0.11  # as ridge regression has
    assert not any("Too few" in warning for warning in model.warnings)


def test_levers_that_correlate_get_intervals_and_no_refusal():
    model = learn("bundled", "price", "deal", "feature", time="week", unit="store")
    assert model.fit.predictor.expansion(np.zeros((1, 0)), np.zeros(1, int)).tensor[
        0, -1, :3
    ] == pytest.approx([-0.8, 0.15, 0.4], abs=0.04)
    assert lb.advise(model, 8).over_log.low > 0
    # The table still shows that the price predicts a deal, so leaving it out earns nothing.
    assert learn("bundled", "deal", time="week", unit="store").context.randomised == ()


def test_a_curve_after_the_carry_over_is_found_and_planned_on():
    rng = np.random.default_rng(0)
    spend = rng.integers(2, size=900) * rng.integers(1, 5, 900) * 25.0

    def added(spent):
        level = lfilter([0.45], [1, -0.55], spent)
        return 200 * level / (level + 15)

    log = pd.DataFrame({"tv": spend, "sales": 1000 + added(spend) + rng.normal(0, 8, 900)})
    model = lb.learn(log, actions="tv", reward="sales")
    assert "Returns diminish as the level of tv builds up." in model.summary
    schedule = lb.advise(model, 20, costs={"tv": 1.9}, forecast=True)
    assert (schedule.plan.actions[3:-3] == 25).all()  # where the curve's slope is the cost
    assert schedule.expected == pytest.approx(
        1000 + added(np.append(spend, schedule.plan.actions))[900:], abs=8
    )


def test_noise_that_comes_with_a_lever_does_not_blur_another():
    rng = np.random.default_rng(0)
    log = pd.DataFrame(rng.integers(2, size=(800, 2)), columns=["loud", "quiet"])
    log["sales"] = 2 * log.quiet + rng.normal(size=800) * (1 + 20 * log.loud)
    fit = lb.fit(log[["loud", "quiet"]], log.sales)
    effect = fit.value_interval([[0, 1]], versus=[[0, 0]])
    # Least squares would give it a standard error of 1.05, and the quiet rounds alone one of 0.1.
    assert 1.4 < effect.low < 2 < effect.high < 2.6


def test_an_effect_that_cannot_be_ruled_out_keeps_its_interval():
    rng = np.random.default_rng(1)
    log = pd.DataFrame({"mail": rng.integers(2, size=120), "sales": rng.normal(size=120)})
    (own,) = lb.learn(log, actions="mail", reward="sales").contributions().itertuples()
    assert own.later == pytest.approx(0, abs=1e-9)
    assert own.later_low < -1 < 1 < own.later_high


def daily(extra, days=1100):
    rng, dates = np.random.default_rng(0), pd.date_range("2023-06-01", periods=days)
    mail = rng.integers(2, size=days)
    return pd.DataFrame(
        {"date": dates, "mail": mail, "sales": 100 + 10 * mail + extra(dates) + rng.normal(size=days)}
    )


def test_a_date_that_recurs_and_a_payday_are_forecast():
    log = daily(lambda dates: 30 * (dates.strftime("%m%d") == "0214") + 8 * (dates.day == 25))
    model = lb.learn(log, actions="mail", reward="sales", time="date")
    coming = pd.DataFrame({"date": pd.to_datetime(["2027-02-13", "2027-02-14", "2027-02-25"]), "mail": 0})
    assert model.predict(coming) == pytest.approx([100, 130, 108], abs=2)


def test_holidays_that_move_are_known_in_the_log_and_in_a_plan(tmp_path):
    corpus_christi = pd.to_datetime(["2023-06-08", "2024-05-30", "2025-06-19", "2026-06-04"])
    log = daily(lambda dates: -40 * dates.isin(corpus_christi), days=1097)
    lb.learn(log, actions="mail", reward="sales", time="date", holidays="de-by").save(tmp_path / "model.json")
    table = lb.advise(lb.Model.load(tmp_path / "model.json"), 5, forecast=True).to_frame()
    assert table.expected_sales.tolist() == pytest.approx(
        (110 - 40 * table.date.isin(corpus_christi)).tolist(), abs=2
    )
    assert table.expected_sales.min() < 80


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"holidays": "Germany", "time": "date"}, "country's code"),
        ({"holidays": "DE-XX", "time": "date"}, "no region"),
        ({"holidays": "DE"}, "needs a column of dates"),
        ({"randomised": ["post"]}, "randomised must name levers"),
    ],
)
def test_a_wrong_option_is_named(settings, cause):
    with pytest.raises(lb.InputError, match=cause):
        lb.learn(daily(lambda dates: 0, 60), actions="mail", reward="sales", **settings)
