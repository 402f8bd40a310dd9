"""Every unit at once."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import latent_bandits as lb
from latent_bandits.advice.budgets import Point, shared_limits
from tests.advice.stores import COLUMNS, future_of, store_log

RULES = {"all_units": True, "total_budget": 14, "max_run": {"promo": 2}, "forecast": True}


@pytest.fixture(scope="module")
def log():
    return store_log(stores=3, days=300)


@pytest.fixture(scope="module")
def model(log):
    return lb.learn(log, **COLUMNS, unit="store")


@pytest.fixture(scope="module")
def portfolio(model):
    return lb.advise(model, 14, **RULES)


def test_one_budget_is_shared_as_well_as_any_split(model, portfolio):
    table = portfolio.to_frame()
    assert list(table.columns) == ["store", "date", "promo", "expected_sales"]
    spends = table.groupby("store").promo.sum()
    assert spends.tolist() == portfolio.units.spend.tolist()
    assert spends.sum() == 14
    assert spends[1] < spends[3]
    curves = [
        lb.advise(model, 14, unit=store, totals={"promo": 4}, max_run={"promo": 2}).budget_curve()
        for store in "123"
    ]
    gains = [dict(zip(curve.budget, curve.gain, strict=True)) for curve in curves]
    totals = {
        split: sum(map(dict.get, gains, split)) for split in itertools.product(*gains) if sum(split) <= 14
    }
    assert totals[tuple(spends)] >= 0.995 * max(totals.values())
    assert portfolio.over_even.low > 0
    assert "within the same rules and each unit's share of the budget." in portfolio.summary
    assert portfolio.budgets[0].marginal.estimate > 0


def test_each_unit_has_its_own_calendar_and_forecast(log, model):
    calendar = pd.concat([future_of(log, 10).assign(store=store) for store in (3, 1, 2)], ignore_index=True)
    calendar.loc[1, "open"] = 0
    table = lb.advise(model, 10, all_units=True, totals={"promo": 3}, calendar=calendar).to_frame()
    assert table.groupby("store").promo.sum().tolist() == [3, 3, 3]
    assert table.expected_sales.tolist() == pytest.approx(model.predict(table.merge(calendar)))
    assert table.expected_sales[21] == 0 < table.expected_sales[1]


def test_an_executor_gives_the_same_result(model, portfolio):
    with ThreadPoolExecutor(2) as threads:
        shared_out = lb.advise(model, 14, **RULES, executor=threads)
    assert shared_out.to_frame().equals(portfolio.to_frame())
    assert shared_out.over_log == portfolio.over_log


def test_a_dask_cluster_gives_the_same_result(model, portfolio):
    distributed = pytest.importorskip("distributed")
    with distributed.Client(
        processes=False, n_workers=1, dashboard_address=None, set_as_default=False
    ) as client:
        assert lb.advise(model, 14, **RULES, executor=client).to_frame().equals(portfolio.to_frame())


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"unit": "1"}, "cannot go with all_units"),
        ({"executor": "dask"}, "must be a concurrent"),
        ({"total_budget": 20, "levels": {"promo": [1]}}, "spend 42 between them"),
        ({"totals": {"promo": 1}, "levels": {"promo": [1]}}, "For 1: No plan"),
    ],
)
def test_what_cannot_be_done_is_named(model, arguments, words):
    with pytest.raises(lb.InputError, match=words):
        lb.advise(model, 14, all_units=True, **arguments)


@pytest.mark.parametrize("seed", range(20))
def test_shares_keep_the_budget_and_lose_at_most_one_step(seed):
    rng = np.random.default_rng(seed)
    frontiers = [
        [Point(*pair, None) for pair in zip(np.cumsum(rng.random(5)), np.cumsum(rng.random(5)), strict=True)]
        for _ in range(4)
    ]
    budget = sum(points[rng.integers(5)].spent for points in frontiers) + 0.1
    limits = shared_limits(frontiers, budget)
    assert sum(limits) <= budget + 1e-9
    reached = sum(
        max(own.value for own in points if own.spent <= limit)
        for points, limit in zip(frontiers, limits, strict=True)
    )
    best = max(
        sum(own.value for own in split)
        for split in itertools.product(*frontiers)
        if sum(own.spent for own in split) <= budget
    )
    assert reached >= best - max(points[-1].value - points[0].value for points in frontiers) / 2


def test_the_report_and_the_figure_show_the_units_and_the_budget(portfolio, tmp_path):
    lb.write_report(portfolio, tmp_path / "page.html")
    assert "What the budget buys" in (tmp_path / "page.html").read_text(encoding="utf-8")
    assert len(lb.plot(portfolio).axes) == 2
