"""Contributions, returns and response curves, against `predict` and a simulator's truth."""

import numpy as np
import pandas as pd
import pytest

import latent_bandits as lb
from tests.advice.stores import COLUMNS, store_log
from tests.advice.worlds import LIFTS, WORLDS, true_contributions


@pytest.mark.parametrize("name", ["shop", "shop_drifting", "shop_typo"])
def test_contributions_are_close_to_the_truth(name):
    world = WORLDS[name](np.random.default_rng(0))
    table = lb.learn(world.log, actions=world.levers, reward="y", **world.options).contributions()
    assert table.contribution.tolist() == pytest.approx(true_contributions(world), rel=0.12)
    assert (table.now + table.later).tolist() == pytest.approx(table.contribution)
    assert table.now.tolist() == pytest.approx(LIFTS * world.log[world.levers].sum().to_numpy(), rel=0.12)
    assert (table.later_high < 0).all()


def test_under_a_link_with_units_and_closed_days_they_are_what_predict_gives():
    log = store_log(stores=3, days=200)
    model = lb.learn(log, **COLUMNS, unit="store", link="log")
    (row,) = model.contributions({"promo": 50}).to_dict("records")
    played = model.predict(log).sum()
    assert row["contribution"] == pytest.approx(played - model.predict(log.assign(promo=0)).sum())
    assert row["spend"] == 50 * log.promo.sum()
    assert row["return"] == pytest.approx(row["contribution"] / row["spend"])
    more = model.predict(log.assign(promo=1.001 * log.promo)).sum() - played
    assert row["marginal_return"] == pytest.approx(more / (0.001 * row["spend"]), rel=0.01)


def test_a_saturating_lever_returns_less_at_the_margin_and_its_curve_bends():
    rng = np.random.default_rng(0)
    tv = rng.exponential(30, 400) * (rng.random(400) < 0.8)
    log = pd.DataFrame({"tv": tv, "y": 500 + 200 * tv / (tv + 25) + rng.normal(0, 5, 400)})
    model = lb.learn(log, actions="tv", reward="y", saturate=["tv"])
    (row,) = model.contributions({"tv": 1}).to_dict("records")
    assert row["return"] == pytest.approx((200 * tv / (tv + 25)).sum() / tv.sum(), rel=0.05)
    assert row["marginal_return"] == pytest.approx((5000 * tv / (tv + 25) ** 2).sum() / tv.sum(), rel=0.12)
    curve = model.response_curves()
    inside = curve[curve.supported]
    assert inside.effect.tolist() == pytest.approx(
        (200 * inside.level / (inside.level + 25)).tolist(), abs=10
    )
    assert inside.level.max() == pytest.approx(np.quantile(tv, 0.98))
    assert not curve.supported.iloc[-1]


def test_an_arm_is_compared_with_the_others():
    rng = np.random.default_rng(0)
    colour = rng.choice(["blue", "green", "red"], 300)
    log = pd.DataFrame({"colour": colour, "y": 10 * (colour == "red") + rng.normal(0, 0.1, 300)})
    table = lb.learn(log, actions="colour", reward="y").contributions().set_index("lever")
    assert table.contribution["colour=red"] == pytest.approx(10 * (colour == "red").sum(), rel=0.01)


def test_a_model_of_version_1_says_what_it_lacks():
    with pytest.raises(lb.InputError, match="Fit the log again"):
        lb.Model.load("tests/stored/model-1.json").contributions()
