from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import latent_bandits as lb


def shops(days=900):
    """Two shops with a season and a level shift, which are shut on Mondays."""
    rng, dates = np.random.default_rng(0), pd.date_range("2023-01-02", periods=days)
    log = pd.DataFrame({"shop": np.repeat(["east", "west"], days), "date": np.tile(dates, 2)})
    log["a"], day = rng.integers(2, size=2 * days), np.tile(np.arange(days), 2)
    effect = log.a * (10 - 6 * log.groupby("shop").a.shift(1, fill_value=0))
    baseline = 100 + 50 * (log.shop == "west") + 15 * np.sin(2 * np.pi * day / 365.25) + 30 * (day >= 500)
    opened = log.date.dt.day_of_week > 0
    return log.assign(
        mean=opened * (baseline + effect), y=opened * (baseline + effect + 2 * rng.normal(size=2 * days))
    )


LOG = shops()
PAST = LOG.date < "2025-03-01"


@pytest.fixture(scope="module")
def model():
    return lb.learn(LOG[PAST], actions="a", reward="y", time="date", unit="shop", weekday=True)


def test_past_and_future_rows_in_any_order_without_rewards(model):
    table = LOG.sample(frac=1, random_state=0)
    errors = model.predict(table.drop(columns=["y", "mean"])) - table["mean"]
    assert errors[PAST].std() < 0.7
    assert errors[~PAST].abs().max() < 3
    assert (errors[table["mean"] == 0] == 0).all()


def test_the_log_is_the_history_of_a_table_that_follows_it(model):
    assert model.predict(LOG[~PAST]) == pytest.approx(model.predict(LOG)[~PAST])


def test_the_shift_and_the_closed_days_are_noted_and_planned_for(model):
    notes = " ".join(lb.advise(model, 7).notes)
    assert "shifts at date 2024-05-16" in notes
    assert "always 0 when weekday is Monday" in notes
    days = lb.advise(model, 14, costs={"a": 1}).to_frame()
    assert days.a[days.date.dt.day_of_week == 0].tolist() == [0, 0]


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        (lambda log: log.assign(shop="north"), "none of the log's units"),
        (lambda log: log.drop(columns="a"), "no column 'a'"),
        (lambda log: pd.concat([log, log]), "a round has one row"),
    ],
)
def test_what_cannot_be_placed_is_refused(model, change, complaint):
    with pytest.raises(lb.InputError, match=complaint):
        model.predict(change(LOG[:5]))


def test_a_model_of_version_1_says_to_fit_again():
    with pytest.raises(lb.InputError, match="Fit the log again"):
        lb.Model.load(Path(__file__).parents[1] / "stored/model-1.json").predict(LOG)


def test_without_times_an_edited_log_stays_in_its_own_period():
    rng = np.random.default_rng(0)
    log = pd.DataFrame({"a": rng.integers(2, size=300)})
    log["y"] = np.linspace(100, 150, 300) + 5 * log.a + rng.normal(size=300)
    model = lb.learn(log, actions="a", reward="y", link="identity")
    assert model.predict(log.assign(a=0)).mean() == pytest.approx(125, abs=1)
    assert model.predict(pd.DataFrame({"a": [0, 0]})) == pytest.approx(150, abs=2)
