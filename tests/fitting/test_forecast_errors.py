"""Intervals for forecasts, against the distributions that the rewards were drawn from."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import lognorm, norm, poisson

import latent_bandits as lb
from latent_bandits.fitting.forecast_errors import ForecastErrors


def errors_of(observed, predicted, link="identity"):
    holdout = SimpleNamespace(observed=observed, predicted=predicted, rounds=range(len(observed)))
    return ForecastErrors(SimpleNamespace(fit=SimpleNamespace(holdout=holdout), log=None, link=link))


def test_a_slow_seller_sells_0_to_2_on_a_weekday():
    log = Path(__file__).parents[1] / "inputs" / "slow_seller.csv"
    model = lb.learn(log, actions="promo", reward="units", time="date", weekday=True)
    week = lb.what_if(model, pd.DataFrame({"promo": [0] * 7})).to_frame()
    weekdays, weekend = week[:5], week[5:]
    assert (weekdays.units_low == 0).all()
    assert weekdays.units_high.between(1, 3, inclusive="left").all()
    assert (poisson.cdf(weekend.units_high, 6.4) - poisson.cdf(weekend.units_low, 6.4)).min() > 0.8


@pytest.mark.parametrize(
    ("link", "means", "rewards"),
    [
        ("identity", [0.5, 3.5, 6.5], poisson),
        ("log", [0.5, 3.5, 6.5], poisson),
        ("identity", [100, 300, 900], lambda means: lognorm(0.4, scale=means * np.exp(-0.08))),
        ("identity", [-10, 1, 40], lambda means: norm(means, 10)),
    ],
)
def test_low_and_high_rounds_are_covered_alike(link, means, rewards):
    means, rng = np.array(means, dtype=float), np.random.default_rng(0)
    predicted = np.tile(means, 30)
    low, high = np.stack(
        [errors_of(own, predicted, link).of_rounds(means) for own in rewards(predicted).rvs((30, 90), rng)],
        axis=1,
    )
    covered = rewards(means).cdf(high) - rewards(means).cdf(low - 1e-9)
    assert covered.mean(axis=0) == pytest.approx(0.9, abs=0.05)


def test_a_click_is_inside_the_interval_unless_it_is_rare():
    chances = np.tile([0.03, 0.4], 50)
    errors = errors_of(1.0 * (np.random.default_rng(0).random(100) < chances), chances, "logit")
    assert np.transpose(errors.of_rounds(chances[:2])).tolist() == [[0, 0.03], [0, 1]]


def test_only_a_reward_that_can_be_negative_has_a_negative_total():
    predicted = np.full(80, 0.2)
    counts = np.random.default_rng(0).poisson(predicted)
    assert errors_of(counts, predicted).of_total(predicted[:3], 3).low == 0
    assert errors_of(counts - 0.1, predicted - 0.1).of_total(predicted[:3] - 0.1, 3).low < 0


def test_a_total_allows_for_large_wins_that_recur():
    demos = np.arange(160) % 4 == 0
    observed = np.random.default_rng(0).normal(2000, 300, 160) + 12000 * (np.arange(160) % 32 == 0)
    total = errors_of(observed, 2000 + 1500 * demos).of_total(np.full(28, 3500), 28)
    deviation = np.sqrt(28 * (12000**2 * 7 / 64 + 300**2))
    assert total.high - total.estimate == pytest.approx(1.645 * deviation, rel=0.2)


def test_one_typo_does_not_widen_a_total():
    predicted = np.tile([100.0, 130.0], 40)
    observed = np.random.default_rng(0).normal(predicted, 10)
    mistyped = observed * np.where(np.arange(80) == 31, 100, 1)
    clean, total = (errors_of(own, predicted).of_total(predicted[:7], 7) for own in (observed, mistyped))
    assert total.high - total.low == pytest.approx(clean.high - clean.low, rel=0.25)
