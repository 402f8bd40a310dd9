"""Experiment designs, against a textbook power calculation, simulation and counting."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from statsmodels.stats.power import TTestPower

import latent_bandits as lb
from tests.advice.stores import COLUMNS, store_log
from tests.advice.switchbacks import Markets, detection_rates
from tests.rule_truth import runs


def test_without_carry_over_the_length_is_that_of_a_paired_t_test():
    pairs = TTestPower().solve_power(0.4 / np.sqrt(2), alpha=0.05, power=0.8, alternative="larger")
    assert lb.design(lift=2, noise=5).rounds == 2 * np.ceil(pairs)


def test_the_stated_power_is_reached_with_carry_over_and_correlated_noise():
    design, power, alarms = detection_rates(150, lift=3, noise=5, memory=3, correlation=0.5, units=8)
    assert power == pytest.approx(design.power, abs=0.08)
    assert alarms == pytest.approx(0.1, abs=0.06)


def test_markets_of_unlike_size_that_share_their_shocks_reach_the_stated_power():
    log = pd.read_csv(Path(__file__).parents[1] / "inputs" / "markets.csv")
    design = lb.design(lb.learn(log, actions="ads", reward="sales", unit="geo", time="date"), lift="1%")
    sizes = log.groupby("geo").sales.mean().to_numpy()
    power, alarms = Markets().detection_rates(design, sizes, 50, np.random.default_rng(0))
    assert power >= design.power - 0.05
    assert alarms <= 0.2
    assert design.noise == pytest.approx(0.02 * log.sales.mean(), rel=0.1)
    assert design.rounds < 30


def test_a_share_of_unlike_counts_is_measured_without_bias():
    model, _ = Markets(spread=1.2, counts=True).learnt(np.random.default_rng(0))
    design = lb.design(model, lift="5%")
    table = design.to_frame()
    sales = model.predict(table.assign(ads=0)) * (1 + 0.05 * table.ads.to_numpy(float))
    assert design.analyse(table.assign(sales=sales)).lift[0] == pytest.approx(design.lift)


def test_given_the_rounds_it_finds_the_fewest_units():
    guess = {"lift": 1, "noise": 5, "memory": 2, "rounds": 28}
    units = lb.design(**guess).units
    assert lb.design(**guess, units=units - 1).power < 0.8 <= lb.design(**guess, units=units).power


@pytest.mark.parametrize("seed", range(3))
def test_the_schedule_keeps_the_rules(seed):
    rules = {"max_run": {"tv": 3}, "per_window": {"email": (4, 14)}, "at_most": 1}
    table = lb.design(lift=3, noise=4, memory=2, actions=["tv", "email"], seed=seed, **rules).to_frame()
    assert 0 < max(stop - first for first, stop in runs(table.tv)) <= 3
    assert 0 < np.convolve(table.email, np.ones(14)).max() <= 4
    assert (table.tv + table.email).max() == 1


def test_a_model_gives_the_noise_the_units_and_the_dates():
    log = store_log(stores=3, days=300)
    design = lb.design(lb.learn(log, **COLUMNS, unit="store"), lift="2%")
    opened = log.sales[log.open == 1]
    assert design.lift == pytest.approx(0.02 * opened.mean(), rel=0.01)
    assert design.noise == pytest.approx(0.04 * opened.mean(), rel=0.25)
    table = design.to_frame()
    assert table.store.unique().tolist() == [1, 2, 3]
    assert (table.date.min() - log.date.max()).days == 1


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"noise": None}, "Give a model"),
        ({"lift": 0}, "lift"),
        ({"lift": "5%"}, "needs a model"),
        ({"power": 80}, "between 0 and 1"),
        ({"memory": 9, "rounds": 5}, "too few"),
        ({"totals": {"lever": 3}}, "lever at most 3 in all"),
        ({"lift": 1e-9}, "a billion"),
    ],
)
def test_what_cannot_be_designed_is_refused(arguments, words):
    with pytest.raises(lb.InputError, match=words):
        lb.design(**{"lift": 1, "noise": 2} | arguments)
