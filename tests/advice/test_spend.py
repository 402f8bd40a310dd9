"""Spends: their curves, their returns from zero, and budgets as people set them."""

from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import latent_bandits as lb
from benchmarks.logs import media
from benchmarks.logs.media_worlds import HORIZON, make

INPUTS = Path(__file__).parents[1] / "inputs"
CHANNELS = ["tv", "search", "social", "print"]
COSTS = dict.fromkeys(CHANNELS, 1)


@pytest.fixture(scope="module")
def mix():
    return lb.learn(INPUTS / "mix.csv", actions=CHANNELS, reward="revenue", time="week")


@pytest.fixture(scope="module")
def national():
    columns = {"reward": "revenue", "time": "week", "unit": "region"}
    return lb.learn(INPUTS / "national_tv.csv", actions="tv", **columns, shared=["tv"])


@pytest.fixture(scope="module")
def impressions():
    return lb.learn(INPUTS / "impressions.csv", actions="imps", reward="revenue", time="week")


def coming(model, **columns):
    (rounds,) = {len(own) for own in columns.values()}
    return pd.DataFrame({"week": model.context.clock.times(model.ending().next_round, rounds), **columns})


def spends(schedule):
    return schedule.to_frame()[CHANNELS].sum()


def test_spend_and_its_return_count_from_zero(mix):
    table = mix.contributions(COSTS).set_index("lever")
    assert table.spend["search"] == 1_741_975
    for lever, truth in {"tv": 2.77, "search": 3.35, "social": 1.53}.items():
        assert 0 < table.return_low[lever] < truth < table.return_high[lever]
    assert mix.contributions().contribution.tolist() == table.contribution.tolist()
    assert mix.response_curves().groupby("lever")["level"].min().eq(0).all()


def test_an_s_shaped_curve_is_found_and_its_plan_pulses():
    world = make("s_shaped", 3)
    model = media.learn(world)
    plan = lb.advise(model, HORIZON, total_budget=world.budget).to_frame()[world.levers]
    assert world.gain(plan.to_numpy(float)) > 0.8 * world.gain(world.best(4)) > world.gain(world.even)
    assert (plan.eq(0).any() & plan.gt(0).any()).any()
    assert "bursts earn more" in model.summary


@pytest.mark.parametrize("seed", range(3))
def test_media_that_do_nothing_are_not_talked_up(seed):
    world = make("concave", seed, strength=0)
    table = media.learn(world).contributions(dict.fromkeys(world.levers, 1))
    assert table.return_low.max() <= 0.05
    assert table.contribution.sum() < 0.5 * table.spend.sum()


def test_a_small_channel_is_not_given_the_effect_of_the_large_ones():
    world = make("concave", 0)
    log = world.log.assign(flyers=np.random.default_rng(0).uniform(100, 500, len(world.log)))
    model = lb.learn(
        log, actions=[*world.levers, "flyers"], reward="sales", time="date", controls=world.controls
    )
    assert abs(model.contributions({"flyers": 1})["return"].iloc[-1]) < 10


def test_units_of_unlike_size_share_a_curve_in_relative_spend(tmp_path):
    rng, sizes = np.random.default_rng(0), np.repeat(np.geomspace(1, 300, 12), 60)
    shares = rng.uniform(0, 4, len(sizes))
    sales = 1000 * sizes * np.exp(0.3 * shares / (shares + 1) + rng.normal(0, 0.02, len(sizes)))
    log = pd.DataFrame({"geo": np.arange(12).repeat(60), "ads": 10 * shares * sizes, "sales": sales})
    lb.learn(log, actions="ads", reward="sales", unit="geo").save(tmp_path / "model.json")
    model = lb.Model.load(tmp_path / "model.json")
    for unit, size in ((0, 1), (11, 300)):
        ways = {
            name: pd.DataFrame({"ads": [10 * size * share] * 9}) for name, share in (("high", 3), ("low", 1))
        }
        (gain,) = lb.what_if(model, ways, unit=unit).differences.gain
        assert gain == pytest.approx(9000 * size * (np.exp(0.225) - np.exp(0.15)), rel=0.15)
        # The best share solves 30 exp(0.3 s / (s + 1)) = (s + 1)² · 10.
        planned = lb.advise(model, 9, unit=unit, costs={"ads": 10}, value=1, caution=0).plan.actions
        assert planned.mean() / size / 10 == pytest.approx(0.86, abs=0.3)


@pytest.mark.parametrize("seed", [21, 22, 25, 61])
def test_effects_multiply_where_regions_of_unlike_size_share_their_shocks(seed):
    assert media.learn(make("geo", seed)).fit.predictor.link.name == "log"


def test_a_spend_that_follows_demand_within_a_test_counts_by_its_start_and_end():
    rng, (geo, day) = np.random.default_rng(0), np.divmod(np.arange(30 * 80), 80)
    demand = rng.lognormal(5, 1, 30)[geo] * rng.lognormal(0, 0.1, 80)[day] * rng.lognormal(0, 0.1, len(day))
    cost = 0.05 * demand * (geo < 6) * (day >= 40) * (day < 68)
    log = pd.DataFrame({"geo": geo, "day": day, "cost": cost, "sales": demand + 3 * cost})
    model = lb.learn(log, actions="cost", reward="sales", time="day", unit="geo")
    (row,) = model.contributions({"cost": 1}).itertuples()
    assert (row.spend, 2 < row.return_low < 3 < row.return_high < 4) == (pytest.approx(cost.sum()), True)
    assert "the units without it are the control" in " ".join(model.notes)


def test_the_published_return_of_a_geo_experiment_is_held(public_data):
    _, low, high = media.geo_return()
    assert low < 2.95 < high < low + 2


def test_a_price_gets_an_elasticity_and_no_contribution(tmp_path):
    rng = np.random.default_rng(0)
    log = pd.DataFrame({"price": rng.uniform(4, 6, 300), "mail": rng.integers(2, size=300)})
    log["sold"] = 9000 * log.price**-1.5 * np.exp(0.1 * log.mail + rng.normal(0, 0.03, 300))
    model = lb.learn(log, actions=["price", "mail"], reward="sold")
    price, mail = model.contributions({"*": 1}).itertuples()
    assert price.elasticity == pytest.approx(-1.5, abs=0.07)
    assert np.isnan([price.contribution, price.share, mail.elasticity]).all()
    lb.write_report(model, tmp_path / "page.html")
    assert "elasticity" in (tmp_path / "page.html").read_text(encoding="utf-8")


def test_a_budget_is_spent_in_full_on_request(mix):
    assert spends(lb.advise(mix, 4, costs=COSTS, total_budget=2.5e5)).sum() < 2e5
    assert spends(lb.advise(mix, 4, costs=COSTS, total_budget=2.5e5, spend_all=True)).sum() == 2.5e5
    with pytest.raises(lb.InfeasibleError, match="can spend only 400,000"):
        lb.advise(mix, 4, costs=COSTS, total_budget=1e6, spend_all=True)
    with pytest.raises(lb.InputError, match="needs a total_budget"):
        lb.advise(mix, 4, spend_all=True)


def test_a_lever_gets_at_least_its_amount(mix, tmp_path):
    (rules := tmp_path / "rules.toml").write_text("at_least = {print = 50000}")
    schedule = lb.advise(mix, 4, costs=COSTS, rules=rules)
    assert 5e4 <= spends(schedule)["print"] < 5.2e4
    (broken,) = lb.what_if(mix, schedule.to_frame(), at_least={"print": 6e4}).broken.values()
    assert "print at least 60,000 in all: broken" in broken[0]


def test_a_least_return_plans_as_dearer_levers_do_but_gains_at_the_real_costs(mix):
    schedule = lb.advise(mix, 4, costs=COSTS, min_return=1.5, caution=0)
    dearer = lb.advise(mix, 4, costs=dict.fromkeys(CHANNELS, 1.5), caution=0)
    assert spends(schedule).tolist() == pytest.approx(spends(dearer).tolist(), rel=0.05)
    (gain,) = lb.what_if(mix, schedule.to_frame(), costs=COSTS).totals.gain
    assert schedule.over_log.estimate == pytest.approx(gain)
    assert schedule.constant == dearer.constant


def test_a_cost_varies_by_date(impressions):
    calendar = coming(impressions, cost_imps=[0.03] * 6 + [0.005] * 7)
    plan = lb.advise(impressions, 13, calendar=calendar).to_frame()
    assert (plan.imps > 0).tolist() == [False] * 6 + [True] * 7
    scored = lb.what_if(impressions, plan, calendar=calendar, total_budget=1000)
    assert scored.totals.cost[0] == pytest.approx(0.005 * plan.imps.sum())
    assert "total budget" in scored.broken["schedule"][0]
    with pytest.raises(lb.InputError, match="no cost_imps for"):
        lb.advise(impressions, 14, calendar=calendar)


def test_a_budget_counts_the_cost_of_each_date(impressions):
    costs, levels = np.array([0.004, 0.012, 0.007, 0.03, 0.002]), [0, 1e6, 2e6]
    settings = {"levels": {"imps": levels}, "total_budget": 27_000, "caution": 0}
    plan = lb.advise(impressions, 5, calendar=coming(impressions, cost_imps=costs), **settings).plan.actions
    every = np.array([own for own in product(levels, repeat=5) if own @ costs <= 27_000])
    assert plan.ravel().tolist() == every[(every @ (0.02 - costs)).argmax()].tolist()


def test_a_shared_lever_is_paid_for_once(national):
    (row,) = national.contributions({"tv": 1}).itertuples()
    assert (row.spend, row.return_low < 2.5 < row.return_high) == (545_000, True)


@pytest.mark.parametrize(
    ("cost", "settings", "total"), [(2, {}, 8e4), (3, {}, 0), (1, {"total_budget": 5e4}, 5e4)]
)
def test_a_shared_lever_is_one_decision(national, cost, settings, total):
    portfolio = lb.advise(national, 8, costs={"tv": cost}, all_units=True, **settings)
    table = portfolio.to_frame()
    assert table.groupby("week").tv.nunique().eq(1).all()
    assert table.groupby("week").tv.first().sum() == total
    assert portfolio.units.spend.sum() == pytest.approx(cost * total)
    table.loc[0, "tv"] = 5000 if table.tv[0] != 5000 else 0
    assert "differs between them" in lb.what_if(national, table).broken["schedule"][0]


def test_a_lever_that_differs_between_units_cannot_be_shared():
    log = pd.read_csv(INPUTS / "national_tv.csv")
    log.loc[len(log) - 1, "tv"] += 7
    with pytest.raises(lb.InputError, match="must be the same for all units"):
        lb.learn(log, actions="tv", reward="revenue", time="week", unit="region", shared=["tv"])


def test_all_units_spend_a_budget_that_does_not_pay():
    rng = np.random.default_rng(0)
    log = pd.DataFrame({"store": np.arange(3).repeat(100), "promo": rng.integers(2, size=300)})
    log["sales"] = 100 + (1 + 3 * log.store) * log.promo + rng.normal(size=300)
    model = lb.learn(log, actions="promo", reward="sales", unit="store")
    portfolio = lb.advise(model, 5, costs={"promo": 10}, total_budget=70, spend_all=True, all_units=True)
    assert portfolio.units.spend.tolist() == [0, 20, 50]


def test_a_shared_lever_keeps_its_return_where_a_unit_has_a_shorter_log():
    log = pd.read_csv(INPUTS / "national_tv.csv")
    log = log[(log.region != "r0") | (log.week > log.week.iloc[70])]
    model = lb.learn(log, actions="tv", reward="revenue", time="week", unit="region", shared=["tv"])
    assert model.contributions({"tv": 1})["return"][0] == pytest.approx(2.5, abs=0.15)


def test_what_cannot_hold_for_a_shared_lever_is_refused(national):
    with pytest.raises(lb.InputError, match="cannot each get a schedule"):
        lb.design(national, lift=500)
    with pytest.raises(lb.InputError, match="cannot count a shared lever"):
        lb.advise(national, 4, budget=5000)


def test_a_shared_lever_takes_what_the_others_cannot_spend():
    rng, (unit, week) = np.random.default_rng(0), np.divmod(np.arange(240), 80)
    log = pd.DataFrame(
        {"unit": unit, "week": week, "tv": rng.integers(2, size=80)[week], "mail": rng.integers(2, size=240)}
    )
    log["sales"] = 100 + log.tv + 9 * log.mail + rng.normal(size=240)
    model = lb.learn(log, actions=["tv", "mail"], reward="sales", time="week", unit="unit", shared=["tv"])
    settings = {"costs": {"tv": 12, "mail": 2}, "total_budget": 48, "all_units": True}
    for spend_all, tv in ((False, 0), (True, 2)):
        table = lb.advise(model, 4, **settings, spend_all=spend_all).to_frame()
        assert (table.tv.sum() / 3, table.mail.sum()) == (tv, 12)


def test_a_column_of_costs_under_another_name_is_refused(impressions):
    with pytest.raises(lb.InputError, match="call it cost_imps"):
        lb.advise(impressions, 2, calendar=coming(impressions, imps_cost=[0.01, 0.02]))
