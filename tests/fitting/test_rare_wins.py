"""Large rewards are real if they recur or follow a lever. A lone one is a typo until it is confirmed."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import latent_bandits as lb
from benchmarks.logs.random_worlds import draw

INPUTS = Path(__file__).parents[1] / "inputs"
DEALS = pd.read_csv(INPUTS / "big_deals.csv")


def learn(log, **options):
    return lb.learn(log, actions="demo", reward="revenue", **options)


def lift(model):
    (row,) = model.contributions().itertuples()
    return row.contribution / row.amount


def deals(rate, size, units=1, rounds=730, spread=0.15, delay=0):
    """A log, and what its deals brought for each demo."""
    generator = np.random.default_rng(0)
    demos = 1 * (generator.random(units * rounds) < 0.3)
    won = demos * (generator.random(len(demos)) < rate) * size * generator.lognormal(0, spread, len(demos))
    revenue = generator.normal(2000, 300, len(demos)) + np.roll(won, delay)
    log = pd.DataFrame({"shop": np.arange(units).repeat(rounds), "demo": demos, "revenue": revenue})
    return log, won.sum() / demos.sum()


def test_a_demo_that_closes_a_deal_one_time_in_eight_is_advised():
    model = learn(DEALS, time="date")
    (row,) = model.contributions({"demo": 500}).to_dict("records")
    assert (model.warnings, row["return_low"] < 2.88 < row["return_high"]) == ((), True)
    assert lb.advise(model, 28, costs={"demo": 500}).plan.actions.all()


@pytest.mark.parametrize(
    "kind",
    [
        {"rate": 1 / 30, "size": 50_000},
        {"rate": 1 / 8, "size": -12_000},
        {"rate": 1 / 8, "size": 8000, "spread": 1.0},
        {"rate": 1 / 8, "size": 12_000, "delay": 2},
        {"rate": 1 / 30, "size": 45_000, "units": 40, "rounds": 60},
    ],
    ids=["rarer", "losses", "of unlike size", "delayed", "in few of many units"],
)
def test_wins_of_other_kinds_count(kind):
    log, brought = deals(**kind)
    assert lift(learn(log, unit="shop")) == pytest.approx(brought, rel=0.35)


def test_a_typo_among_deals_is_still_caught():
    log = DEALS.copy()
    row = log.index[log.demo == 1][5]
    log.loc[row, "revenue"] *= 100
    model = learn(log)
    assert (model.fit.diagnostics.wild.tolist(), lift(model)) == ([row], pytest.approx(1320, rel=0.15))


def test_a_lone_reward_can_be_confirmed():
    log, _ = deals(0, 0, rounds=200)
    row = log.index[log.demo == 1][9]
    log.loc[row, "revenue"] += 30_000
    assert f"in row {row}" in learn(log).warnings[-1]
    model = learn(log, confirm=[row], link="identity")
    assert model.fit.diagnostics.wild.tolist() == []
    # One win says little of the mean, so it shows in the interval more than in the estimate.
    assert (
        learn(log, link="identity").contributions().high[0] < 10_000 < 30_000 < model.contributions().high[0]
    )
    with pytest.raises(lb.InputError, match="Row 200 has no reward"):
        learn(log, confirm=[200])


@pytest.mark.parametrize("policy", [lb.ThompsonSampling(), lb.KalmanPlanning()], ids=["thompson", "kalman"])
def test_a_policy_learns_from_them(policy):
    agent = policy.start(lb.ActionSet.product([[0, 1]]))
    agent.tell(DEALS[["demo"]][:120], (DEALS.revenue - 500 * DEALS.demo)[:120])
    assert (DEALS.revenue[:120] > 10_000).sum() == 3
    assert agent.notices == []


def test_thompson_sampling_tries_again_what_brought_a_lone_win():
    """The second demo wins, and then every twelfth, so the first win alone would be taken for a typo."""
    generator, demos = np.random.default_rng(0), []
    agent = lb.ThompsonSampling().start(lb.ActionSet.product([[0, 1]]))
    while len(demos) < 200:
        block = agent.ask(200)[:, 0]
        won = block * ((sum(demos) + block.cumsum()) % 12 == 2)
        agent.tell(block[:, None], generator.normal(2000, 100, len(block)) + 24_000 * won - 500 * block)
        demos += block.tolist()
    assert (sum(demos) > 50, agent.notices) == (True, [])


def test_a_few_wins_are_not_matched_by_many_lags():
    world = draw(7)
    model = lb.learn(world.log, actions=list(world.costs), reward="y", time="time")
    assert model.fit.lags < 20
    assert np.std(world.log.y - model.predict(world.log)) > 100
