"""Scoring schedules of the user's own."""

import numpy as np
import pandas as pd
import pytest

import latent_bandits as lb
from tests.advice.stores import COLUMNS, future_of, store_log, true_sales


@pytest.fixture(scope="module")
def log():
    return store_log(stores=2, days=400)


@pytest.fixture(scope="module")
def model(log):
    return lb.learn(log, **COLUMNS, unit="store")


def test_forecasts_are_those_of_predict_and_totals_hold_the_truth(log, model):
    future = future_of(log, 28)
    own = {"weekly": future.assign(promo=(np.arange(28) % 7 == 3) * 1), "never": future.assign(promo=0)}
    scored = lb.what_if(model, own, unit="1", costs={"promo": 20})
    truths = [true_sales(log[log.store == 1], table.promo).sum() for table in own.values()]
    for table, truth, row in zip(own.values(), truths, scored.totals.itertuples(), strict=True):
        rounds = scored.to_frame().query("schedule == @row.schedule")
        assert rounds.expected_sales.tolist() == pytest.approx(model.predict(table.assign(store=1)))
        assert row.low < truth < row.high < 1.1 * truth
        assert row.cost == 20 * table.promo.sum()
    assert scored.differences.gain.item() == pytest.approx(truths[0] - truths[1] - 80, rel=0.15)


def test_a_plan_scores_what_it_promised_and_breaks_no_rule(model):
    rules = {"totals": {"promo": 6}, "min_gap": {"promo": 2}}
    portfolio = lb.advise(model, 21, all_units=True, forecast=True, **rules)
    scored = lb.what_if(model, portfolio.to_frame().sample(frac=1, random_state=0), **rules)
    assert scored.broken == {"schedule": ()}
    assert scored.totals.expected.item() == pytest.approx(portfolio.to_frame().expected_sales.sum())


def test_each_broken_rule_is_named(model):
    rules = {"totals": {"promo": 3}, "max_run": {"promo": 2}, "min_run": {"promo": 2}, "total_budget": 9}
    (broken,) = lb.what_if(model, pd.DataFrame({"promo": [1, 1, 1, 0, 1, 1]}), **rules).broken.values()
    assert broken == ("promo at most 3 in all: broken by 2", "promo on for at most 2 days running: broken")


def test_schedules_of_other_lengths_are_scored_but_not_compared(model):
    scored = lb.what_if(model, [pd.DataFrame({"promo": [1] * rounds}) for rounds in (2, 3)])
    assert (len(scored.totals), len(scored.differences)) == (2, 0)
    assert "not compared" in scored.warnings[-1]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda table: table.drop(index=2), "have a gap"),
        (lambda table: table.drop(columns="promo"), "promo"),
        (lambda table: table.assign(store=9), "none of the log's units"),
        (lambda table: table.assign(promo=[1, None, 0, 0, 1]), "promo"),
    ],
)
def test_a_faulty_schedule_is_refused(log, model, change, words):
    with pytest.raises(lb.InputError, match=words):
        lb.what_if(model, change(future_of(log, 5).assign(promo=1)))


@pytest.mark.parametrize(
    ("shared", "deviation"), [(True, 4 * 28 * 20 * 50**0.5), (False, 20 * 112**0.5 * 10)]
)
def test_a_forecast_allows_for_a_control_that_nobody_knows_yet(shared, deviation):
    """Four stores share a season, or else each has weather of its own that is new every day."""
    rng, dates = np.random.default_rng(0), pd.date_range(end="2026-12-31", periods=730)
    log = pd.DataFrame({"store": np.repeat(range(4), 730), "date": np.tile(dates, 4)})
    season = 10 * np.cos(2 * np.pi * log.date.dt.day_of_year / 365)
    log["cold"], log["promo"] = (
        season if shared else rng.normal(0, 10, len(log)),
        rng.integers(0, 2, len(log)),
    )
    log["sales"] = 1000 - 20 * log.cold + 50 * log.promo + rng.normal(0, 5, len(log))
    model = lb.learn(log, actions="promo", reward="sales", time="date", unit="store", controls="cold")
    days = np.tile(pd.date_range("2027-01-01", periods=28), 4)
    january = pd.DataFrame({"store": np.repeat(range(4), 28), "date": days, "promo": 0})
    totals = lb.what_if(model, [january, january.assign(cold=10)]).totals
    margins = (totals.high - totals.low) / 2
    assert margins[0] == pytest.approx(1.645 * deviation, rel=0.25)
    assert margins[1] < 500
    assert totals.low[1] < 112 * 800 < totals.high[1]
