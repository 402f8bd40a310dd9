"""Calibrating a lever to experiments."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import latent_bandits as lb

SEARCH = Path(__file__).parents[1] / "inputs" / "brand_search.csv"


def lift_test(**changes):
    return pd.DataFrame([{"lever": "mail", "level": 0, "change": 1, "lift": 5.0, "error": 0.4} | changes])


def lift_of(model):
    """What holding the mail on adds to a round, and its standard error."""
    row = model.response_curves().query("lever == 'mail'").iloc[-1]
    return row.effect, (row.high - row.effect) / 1.6449


@pytest.fixture(scope="module")
def log():
    rng = np.random.default_rng(0)
    mail = rng.integers(2, size=150)
    return pd.DataFrame({"mail": mail, "sales": 100 + 5 * mail + rng.normal(0, 2, 150)})


def learn(log, **options):
    return lb.learn(log, actions="mail", reward="sales", **options)


def test_a_test_that_agrees_is_averaged_with_the_log_by_precision(log):
    alone, error = lift_of(learn(log))
    model = learn(log, lift_tests=lift_test(lift=alone + 0.3))
    weight = error**2 / (error**2 + 0.4**2)
    lift, error = lift_of(model)
    assert lift == pytest.approx(alone + 0.3 * weight, abs=0.03)
    assert error == pytest.approx(0.4 * weight**0.5, rel=0.1)
    assert model.notes == ()


@pytest.mark.parametrize("link", ["identity", "log"])
@pytest.mark.parametrize("lift", [0.5, 12.0])
def test_a_test_that_disagrees_is_followed(log, link, lift):
    model = learn(log, link=link, lift_tests=lift_test(lift=lift))
    assert lift_of(model) == pytest.approx((lift, 0.4), abs=0.07)
    assert model.predict(log).mean() == pytest.approx(log.sales.mean(), rel=0.005)
    assert "The model follows the test" in model.notes[0]


def test_search_that_only_follows_demand_is_put_right_and_reported(tmp_path):
    log = pd.read_csv(SEARCH)
    usual, (time, *_, reward) = log.search.mean(), log.columns
    lift_test(lever="Search", level=usual, change=-usual, lift=0, error=0.1 * usual).to_csv(
        tmp_path / "tests.csv"
    )
    settings = {"actions": ["tv", "search"], "reward": reward, "time": time}
    lb.learn(log, **settings, lift_tests=tmp_path / "tests.csv").save(tmp_path / "model.json")
    model = lb.Model.load(tmp_path / "model.json")
    search = model.contributions({"search": 1}).iloc[1]
    assert search.return_low < 0 < search.return_high < 1
    assert (search.marginal_return < 0.5, "search" in model.context.randomised) == (True, True)
    assert model.context.lift_tests[0].disagrees
    lb.write_report(model, tmp_path / "page.html")
    assert "the log alone" in (tmp_path / "page.html").read_text(encoding="utf-8")


def test_the_analysis_of_a_design_is_a_lift_test(log):
    design = lb.design(learn(log), lift=0.5)
    table = design.to_frame()
    table["sales"] = 100 + 2 * table.mail + np.random.default_rng(1).normal(0, 2, len(table))
    assert lift_of(learn(log, lift_tests=design.analyse(table)))[0] == pytest.approx(2, abs=0.5)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"lever": "post"}, "must name levers"),
        ({"error": 0}, "standard error"),
        ({"change": 0}, "must not be 0"),
        ({"change": -1}, "below 0"),
        ({"lift": np.nan}, "lift"),
        ({"lift": "9%"}, "is a percentage"),
    ],
)
def test_a_wrong_test_is_refused(log, changes, message):
    with pytest.raises(lb.InputError, match=message):
        learn(log, lift_tests=lift_test(**changes))


@pytest.fixture(scope="module")
def spends():
    """The effect is 40,000 · s / (s + 10,000), of a spend that is always on."""
    rng = np.random.default_rng(0)
    search = rng.uniform(7000, 17_000, 150)
    return pd.DataFrame(
        {"search": search, "sales": 1e5 + 4e4 * search / (search + 1e4) + rng.normal(0, 1500, 150)}
    )


def returns_given(spends, *tests):
    table = pd.DataFrame([("search", 12_000, *own) for own in tests], columns=lift_test().columns)
    model = lb.learn(spends, actions="search", reward="sales", saturate=["search"], lift_tests=table)
    return model.contributions({"search": 1}).iloc[0]


def test_a_test_that_goes_dark_mends_the_curve_and_not_its_slope(spends):
    alone, tested = returns_given(spends), returns_given(spends, (-12_000, -21_818, 500))
    assert tested["return"] == pytest.approx(1.79, abs=0.06)
    assert tested.marginal_return == pytest.approx(0.81, abs=0.1)
    for name in ("return", "marginal_return"):
        assert tested[f"{name}_high"] - tested[name] < 1.1 * (alone[f"{name}_high"] - alone[name])


def test_tests_count_together_in_any_order(spends):
    tests = [(-12_000, -5000, 1000), (-12_000, -25_000, 1000)]
    one, other = returns_given(spends, *tests), returns_given(spends, *tests[::-1])
    assert one["return"] == pytest.approx(other["return"])
    # They contradict each other, so they tell little.
    assert one.return_low < 1.79 < one.return_high
