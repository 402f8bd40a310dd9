import numpy as np
import pandas as pd
import pytest

import latent_bandits as lb
from examples.promotions import PROMOTIONS, SHOP, simulated_log
from tests.advice.logs import SPENDS, marketing, switches


def codes(log, **settings):
    model = lb.learn(log, **{"actions": ["a", "b"], "reward": "r"} | settings)
    return {caveat.code for caveat in model.context.caveats}


@pytest.mark.parametrize("seed", range(4))
def test_randomised_log_gets_no_warning_and_the_true_effects(seed):
    model = lb.learn(simulated_log(730, seed), actions=PROMOTIONS, reward="sales", time="date")
    assert model.warnings == ()
    assert model.fit.response.markov[0] == pytest.approx(SHOP.response(1).markov[0], abs=3)


def test_short_log_with_more_unknowns_than_rounds_finds_the_carry_over():
    log = simulated_log(300, 2).assign(ad=np.random.default_rng(2).choice(["a", "b", "c"], 300))
    fit = lb.learn(log, actions=[*PROMOTIONS, "ad"], reward="sales").fit
    assert np.diag(fit.response.markov[0])[:3] == pytest.approx([-8, -6, -4], abs=3)


def test_levers_that_move_together():
    log, rng = switches(400)
    log["b"] = np.where(rng.random(400) < 0.95, log.a, log.b)
    assert codes(log.assign(r=3 * log.a + rng.normal(size=400))) == {"together"}


def test_lever_that_hardly_moves():
    log, rng = switches(400)
    assert codes(log.assign(b=1 * (log.index % 100 == 7), r=3 * log.a + rng.normal(size=400))) == {
        "hardly-moves"
    }


def test_actions_that_follow_rewards():
    log, rng = switches(600)
    log["r"] = 3 * log.b + rng.normal(size=600)
    assert "follows-rewards" in codes(log.assign(a=1 * (log.r.shift(1) < 1.5)))


def test_memory_longer_than_the_lags():
    log, rng = switches(600)
    log["r"] = 3 * log.a + 2 * log.b.shift(5) + rng.normal(size=600)
    assert codes(log, lags=2) == {"long-memory"}
    assert codes(log) == set()


def test_too_few_rounds():
    log, rng = switches(50)
    log["r"] = 5 * log.a + rng.normal(size=50)
    assert "too-few-rounds" in codes(log[:18])
    assert "too-few-rounds" not in codes(log)


def test_no_gain_over_the_controls():
    log, rng = switches(400)
    log["weather"] = rng.normal(size=400)
    model = lb.learn(
        log.assign(r=3 * log.weather + rng.normal(size=400)),
        actions=["a", "b"],
        reward="r",
        controls="weather",
    )
    assert [caveat.code for caveat in model.context.caveats] == ["no-holdout-gain"]
    assert model.controls_r2 == pytest.approx(0.9, abs=0.04)


def test_units_share_effects_and_not_baselines():
    stores = [
        simulated_log(120, seed).assign(store=name) for seed, name in enumerate(["north", "south", "east"])
    ]
    stores[1]["sales"] += 500
    log = pd.concat(stores).sample(frac=1, random_state=0)
    model = lb.learn(log, actions=PROMOTIONS, reward="sales", time="date", unit="store")
    assert model.fit.response.additive[0, 0] == pytest.approx(20, abs=4)
    assert model.holdout_r2 > 0.99
    assert model.ending("SOUTH").actions[-1] == (stores[1][PROMOTIONS].iloc[-1] == "on").tolist()


def test_seasonal_marketing_log_is_warned_of_and_never_rated_good():
    model = lb.learn(marketing(0)[0], actions=SPENDS, reward="sales")
    assert "together" in {caveat.code for caveat in model.context.caveats}
    assert lb.advise(model, 4, costs=dict.fromkeys(SPENDS, 0.2)).trust.verdict != "Good"


def test_marketing_log_with_the_season_as_a_control_holds_the_true_gain():
    log, effect = marketing(0)
    schedule = lb.advise(lb.learn(log, actions=SPENDS, reward="sales", controls=["season"]), 26)
    spent, mean = log[SPENDS].to_numpy(), np.tile(log[SPENDS].mean(), (46, 1))
    planned = np.concatenate([schedule.plan.actions, mean[:20]])
    assert (
        schedule.over_log.low
        <= (effect(np.concatenate([spent, planned])) - effect(np.concatenate([spent, mean]))).sum()
    )


@pytest.mark.parametrize("rounds", [2, 3, 6])
@pytest.mark.parametrize("reacts", [False, True])
def test_many_short_stretches_are_fitted_and_audited(rounds, reacts):
    generator, users = np.random.default_rng(0), 300
    offers, sales = generator.integers(2, size=(rounds, users)), generator.standard_normal((rounds, users))
    for t in range(rounds):
        if t and reacts:
            offers[t] = np.where(generator.random(users) < 0.7, sales[t - 1] < 1, offers[t])
        sales[t] += 2 * offers[t]
    log = pd.DataFrame({"offer": offers.ravel(), "sales": sales.ravel()})
    log["day"], log["user"] = np.divmod(log.index, users)
    model = lb.learn(log, actions=["offer"], reward="sales", time="day", unit="user")
    assert any("Past rewards predict offer" in warning for warning in model.warnings) == reacts
