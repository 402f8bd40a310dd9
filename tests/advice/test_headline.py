"""The words and figures at the top of a report."""

import numpy as np
import pytest

import latent_bandits as lb
from latent_bandits.advice.instructions import instructions
from latent_bandits.base.formatting import amount, likely, percent
from latent_bandits.report.digests import headline_figures
from tests.advice.stores import COLUMNS, future_of, store_log


@pytest.fixture(scope="module")
def log():
    return store_log(stores=1, days=203)


@pytest.fixture(scope="module")
def model(log):
    return lb.learn(log, **COLUMNS)


@pytest.mark.parametrize(
    ("pattern", "words"),
    [
        ([1], "Run promo every day."),
        ([0], "Do not run promo."),
        ([1, 1, 1, 1, 1, 0, 0], "Run promo every week from Monday to Friday."),
        ([0, 1, 0, 0, 0, 1, 0], "Run promo every Tuesday and Saturday."),
        ([0, 1, 0], "Run promo once every 3 days, starting with day 2."),
        ([1, 1, 0, 0], "Run promo on 14 of the 28 days, for up to 2 running, as the calendar shows."),
    ],
)
def test_a_pattern_is_put_in_words(model, pattern, words):
    from_monday, actions = 203 + np.arange(28), np.resize(pattern, 28).astype(float)
    said = instructions(model, from_monday[None], actions[None, :, None], np.array([0.5]), whole=True)
    assert list(said) == [words]


def test_spend_forecast_and_uplift_agree_with_the_table(log, model):
    schedule = lb.advise(model, 28, costs={"promo": 30}, calendar=future_of(log, 28))
    table, headline = schedule.to_frame(), schedule._headline
    assert headline.spend == 30 * table.promo.sum()
    assert headline.forecast.estimate == pytest.approx(table.expected_sales.sum())
    usual = 28 * (log.sales - 30 * log.promo).mean()
    assert headline.uplift.estimate == pytest.approx(schedule.over_log.estimate / usual, rel=0.05)
    assert headline.trust.verdict == "Good"


def test_numbers_are_rounded_to_what_is_known():
    assert amount(1.6816878e9) == "1.68 billion"
    assert likely((35.639269, 30.1, 41.2)) == "35.6 (likely 30.1 to 41.2)"
    assert likely((41_234_567, 26e6, 57e6)) == "41 million (likely 26 to 57 million)"
    assert [percent(share) for share in (0.03349, 0.456, 1.7426)] == ["3.3%", "46%", "174%"]


def test_the_figures_say_what_the_forecast_and_the_verdict_rest_on(log, model):
    def remarks(**conditions):
        figures = headline_figures(lb.advise(model, 28, **conditions)._headline)
        return " ".join(remark for _, _, remark in figures)

    starved, free = remarks(totals={"promo": 2}), remarks(calendar=future_of(log, 28))
    assert "takes open to be as usual" in starved
    assert "the gain would be +" in starved
    assert "The gain within your rules is clear of zero" in starved
    assert "as usual" not in free
    assert "your rules" not in free
