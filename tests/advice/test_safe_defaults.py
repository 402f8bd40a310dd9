"""Logs, calendars and amounts that would silently give wrong advice if taken at face value."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import latent_bandits as lb

INPUTS = Path(__file__).parents[1] / "inputs"


def learn(name, actions, reward, **options):
    return lb.learn(INPUTS / f"{name}.csv", actions=actions, reward=reward, **options)


@pytest.fixture(scope="module")
def signups():
    return learn("signups", "*_S", "signups", time="week")


def test_costs_in_money_against_a_count_need_a_value(signups):
    costs, log = {"*_S": 1}, pd.read_csv(INPUTS / "signups.csv")
    for ask in (
        lambda: lb.advise(signups, 13, costs=costs, total_budget=130_000),
        lambda: lb.what_if(signups, log.tail(3).drop(columns="week"), costs=costs),
        lambda: signups.contributions(costs),
    ):
        with pytest.raises(lb.InputError, match=r"cannot be in the same units.*value="):
            ask()
    assert not lb.advise(signups, 2, costs=costs, value=1).plan.actions.any()


def test_a_value_buys_what_costs_less_than_it(signups, tmp_path):
    """A sign-up costs 20 on search and 50 on social."""
    costs = {"*_S": 1}
    assert signups.contributions(costs, value=40)["return"].tolist() == pytest.approx([2, 0.8], rel=0.05)
    (tmp_path / "rules.toml").write_text("value = 40")
    schedule = lb.advise(signups, 13, costs=costs, rules=tmp_path / "rules.toml")
    (search, social), usual = schedule.plan.actions.sum(axis=0), 13 * np.array(signups.context.mean_action)
    assert (search > 120_000, social) == (True, 0)
    assert schedule.over_log.estimate == pytest.approx(search - usual[0] + 0.2 * usual[1], rel=0.1)
    assert "more profit" in schedule.summary
    assert schedule._headline.forecast[1:] == pytest.approx([13 * 800 + search / 20] * 2, rel=0.05)


def test_a_forecast_knows_that_levers_are_not_always_available():
    model = learn("sometimes_available", "send", "y", available="avail")
    always = pd.DataFrame({"send": [1] * 28})
    (total,) = (scenarios := lb.what_if(model, always)).totals.itertuples()
    assert total.low < 336 < total.high
    assert total.expected == pytest.approx(336, rel=0.02)
    assert lb.advise(model, 28, forecast=True).expected.sum() == pytest.approx(total.expected)
    assert (scenarios.to_frame().y_low < 10).all()
    assert (scenarios.to_frame().y_high > 15).all()
    assert lb.what_if(model, always.assign(avail=1)).totals.expected[0] == pytest.approx(420, rel=0.02)


def test_a_refund_does_not_stop_effects_from_multiplying():
    model = learn("refund_day", "promo", "sales", time="date", unit="shop", weekday=True)
    plan = lb.advise(model, 28, unit="F", totals={"promo": 8}).to_frame()
    assert (model.link, plan.date[plan.promo == 1].dt.day_of_week.tolist()) == ("log", [5, 6] * 4)
    (gain,) = lb.what_if(model, [plan, plan.assign(promo=0)], unit="F").differences.gain
    assert gain == pytest.approx(32_000, rel=0.1)


def test_days_without_a_sale_that_have_no_row():
    with pytest.raises(lb.InputError, match=r"no row for 470 rounds.*never 0.*--gaps zero"):
        learn("no_zero_rows", "promo", "units", time="date")
    model = learn("no_zero_rows", "promo", "units", time="date", gaps="zero")
    both = [pd.DataFrame({"promo": [level] * 100}) for level in (1, 0)]
    scenarios = lb.what_if(model, both)
    assert (scenarios.totals.expected / 100).tolist() == pytest.approx([1.5, 0.5], abs=0.15)
    assert scenarios.differences.low[0] < 100 < scenarios.differences.high[0]
    assert learn("no_zero_rows", "promo", "units", time="date", gaps="unknown").fit.rows == 528


def test_gaps_among_counts_that_are_far_from_zero_are_only_gaps():
    log = pd.read_csv(INPUTS / "no_zero_rows.csv")
    log["units"] = np.maximum(np.random.default_rng(0).poisson(6, len(log)), 1)
    assert lb.learn(log, actions="promo", reward="units", time="date").fit.rows == 528


def test_a_budget_that_the_logs_range_leaves_unspent_or_that_is_too_small():
    model, costs = learn("linear_pair", ["search", "social"], "revenue", time="week"), {"*": 1}
    summary = lb.advise(model, 13, costs=costs, total_budget=260_000).summary
    assert "stops at the highest level of search and social" in summary
    assert "gain nothing" not in summary
    with pytest.raises(lb.InfeasibleError, match=r"least that works.*109,200"):  # 13 × (4,100 + 4,300)
        lb.advise(model, 13, costs=costs, total_budget=100_000)
    with pytest.raises(lb.InputError, match="Raise the budget to 8,400"):
        lb.advise(model, 13, costs=costs, budget=5000)


@pytest.fixture(scope="module")
def stores():
    """Its next day is 2027-01-01."""
    generator, dates = np.random.default_rng(0), pd.date_range(end="2026-12-31", periods=60)
    log = pd.DataFrame({"store": np.repeat(["North", "South"], 60), "date": np.tile(dates, 2)})
    log["promo"] = generator.integers(2, size=120)
    log["sales"] = 100 + 10 * log.promo + generator.normal(size=120)
    return lb.learn(log, actions="promo", reward="sales", time="date", unit="store")


def blackout(*dates, **columns):
    return pd.DataFrame({"date": dates, **(columns or {"promo": 0})})


@pytest.mark.parametrize(
    ("calendar", "cause"),
    [
        (blackout("2027-01-03", promos=0), "no column 'promo', and 'promos' is not used"),
        (blackout("2027-01-03", promotion=0), "'promotion' is not used"),
        (blackout("2027-01-03", deal=0), "gives no lever or control"),
        (blackout("2027-01-03", promo=0, stores="North"), "'stores' is not used"),
        (blackout("2027-01-03", promo=0, shop="North"), "names units in the column 'shop'"),
        (blackout("2027-01-03", "2026-01-05"), "Row 1 of the calendar is for 2026-01-05.*has 2027-01-05"),
        (blackout("2027-01-03", "2072-01-05", "2027-01-06"), "is for 2072-01-05"),
        (blackout("2027-01-03", "2026-01-05", "2026-01-06", "2027-01-08"), "is for 2026-01-05"),
    ],
)
def test_a_calendar_loses_no_rule_to_a_slip(stores, calendar, cause):
    with pytest.raises(lb.InputError, match=cause):
        lb.advise(stores, 14, calendar=calendar)
    with pytest.raises(lb.InputError, match=cause):
        lb.what_if(stores, pd.DataFrame({"promo": [1] * 14}), calendar=calendar)


@pytest.mark.parametrize(
    "others",
    [
        ["2027-12-25"],
        ["2026-01-03", "2028-01-03"],
        ["2026-01-05", "2026-04-01"],
        ["2026-01-05", "2028-01-06"],
    ],
)
def test_a_calendar_may_have_other_years_and_remarks(stores, others):
    calendar = blackout(*sorted([*others, "2027-01-03"]), promo=0, why="stocktaking")
    assert lb.advise(stores, 7, calendar=calendar).plan.actions[:, 0].tolist() == [1, 1, 0, 1, 1, 1, 1]


@pytest.mark.parametrize("name", ["dates", "day", "when"])
def test_a_schedule_with_its_times_under_another_name_is_refused(stores, name):
    own = pd.DataFrame({"promo": [0, 0, 1], name: pd.date_range("2027-01-01", periods=3)[::-1]})
    with pytest.raises(lb.InputError, match=f"'{name}'"):
        lb.what_if(stores, own)
    with pytest.raises(lb.InputError, match=f"'{name}'"):
        lb.advise(stores, 3).gain_over(own)
    assert lb.what_if(stores, own.rename(columns={name: "date"})).to_frame().promo.tolist() == [1, 0, 0]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("max-run = {promo = 2}\nmax_run = {promo = 5}", "sets max_run twice"),
        ("cost = {promo = 2}\ncosts = {promo = 5}", "sets costs twice"),
        ("max_run = {promo = 2, Promo = 5}", "are one lever"),
        ("total_budget = 1.500", "Write 1500, or 1.5000"),
        ("total_budget = '12.000 €'", "Write 12000"),
    ],
)
def test_a_rules_file_that_can_be_read_in_two_ways_is_refused(stores, tmp_path, text, cause):
    (tmp_path / "rules.toml").write_text(text, encoding="utf-8")
    with pytest.raises(lb.InputError, match=cause):
        lb.advise(stores, 7, rules=tmp_path / "rules.toml")


@pytest.mark.parametrize(
    ("typed", "limit"), [("1.5000", 1.5), ("0.125", 0.125), ("1,500", 1500), (1.125, 1.125)]
)
def test_an_amount_that_is_clear_is_read(stores, typed, limit):
    assert lb.advise(stores, 2, total_budget=typed).budgets[0].limit == limit


@pytest.mark.parametrize(
    ("names", "time", "kept"),
    [
        (["aB3x", "Ab3X"], np.arange(60), 2),
        (["north", "North"], np.arange(60) % 30, 2),
        (["007", "7"], np.arange(60), 2),
        (["north", "North"], np.arange(60), 1),
    ],
    ids=["base 62", "in the same rounds", "leading zeros", "retyped"],
)
def test_units_are_merged_only_where_one_was_retyped(names, time, kept):
    generator = np.random.default_rng(0)
    log = pd.DataFrame({"user": np.repeat(names, 30), "t": time, "a": generator.integers(2, size=60)})
    log["y"] = log.a + generator.normal(size=60)
    model = lb.learn(log, actions="a", reward="y", time="t", unit="user")
    assert len(model.context.layout.unit_names) == kept
    if kept == 2:
        assert [model.ending(name).unit for name in names] == names
    if kept == 2 and names[0] != "007":
        with pytest.raises(lb.InputError, match=names[0]):
            model.ending(names[0].upper())
        with pytest.raises(lb.InputError, match=names[0]):
            model.predict(log.assign(user=names[0].upper(), t=np.arange(60)))
