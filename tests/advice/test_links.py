import itertools

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import expit

import latent_bandits as lb


def panel(link, units=6, rounds=150, seed=0):
    """An offer that tires, in units of unlike size."""
    rng = np.random.default_rng(seed)
    log = pd.DataFrame({"unit": np.arange(units).repeat(rounds), "t": np.tile(np.arange(rounds), units)})
    log["a"], log["x"] = rng.integers(2, size=len(log)), rng.normal(size=len(log))
    log["before"] = log.groupby("unit").a.shift(1, fill_value=0)
    linear = 0.8 * log.a - 1.1 * log.a * log.before + 0.3 * log.x + 0.5 * rng.normal(size=units)[log.unit]
    log["mean"] = {"identity": linear, "log": 8 * np.exp(linear), "logit": expit(linear)}[link]
    draw = {"identity": rng.normal, "log": rng.poisson, "logit": lambda mean: rng.binomial(1, mean)}[link]
    return log.assign(y=draw(log["mean"]))


def learn(log, **settings):
    return lb.learn(log, actions="a", reward="y", time="t", unit="unit", controls="x", **settings)


@pytest.mark.parametrize(
    ("link", "family"),
    [("identity", sm.families.Gaussian), ("log", sm.families.Poisson), ("logit", sm.families.Binomial)],
)
def test_the_textbook_fit_is_that_of_statsmodels_and_the_default_is_near_it(link, family):
    log = panel(link)
    known = log[log.t > 0]
    columns = [known.a, known.before, known.a * known.before, known.x, pd.get_dummies(known.unit)]
    theirs = sm.GLM(known.y, np.column_stack(columns).astype(float), family()).fit()
    textbook = learn(log, link=link, method="least-squares", lags=1, terms="all")
    assert textbook.predict(log)[known.index] == pytest.approx(theirs.fittedvalues, abs=1e-4)
    default = learn(log)
    assert default.link == link
    assert np.std(default.predict(log)[known.index] - theirs.fittedvalues) < 0.2 * theirs.fittedvalues.std()


@pytest.mark.parametrize("link", ["log", "logit"])
def test_the_plan_maximises_the_predicted_reward_and_its_gains_are_in_that_unit(link):
    log = panel(link, rounds=400)
    model, own = learn(log), log[log.unit == 2]
    cost, lags = 0.05 * own.y.mean(), model.fit.lags
    schedule = lb.advise(model, 6, unit="2", costs={"a": cost}, caution=0)

    def total(actions):
        future = pd.DataFrame({"a": [*actions, *[own.a.mean()] * lags], "t": 400 + np.arange(6 + lags)})
        return model.predict(future.assign(unit=2, x=own.x.mean())).sum() - cost * sum(actions)

    planned = total(schedule.to_frame().a)
    assert planned == pytest.approx(max(map(total, itertools.product([0, 1], repeat=6))))
    always = schedule.gain_over(pd.DataFrame({"a": [1] * 6}))
    assert always.low < planned - total([1] * 6) < always.high
    assert always.estimate == pytest.approx(planned - total([1] * 6), rel=0.1)
    assert schedule.plan.optimal


def test_the_response_stays_in_units_of_the_reward():
    log = panel("log", rounds=400)
    response = learn(log).fit.response
    means = log.groupby(["a", "before"])["mean"].mean() / np.exp(0.3**2 / 2)
    assert response.additive[0, 0] == pytest.approx(means[1, 0] - means[0, 0], rel=0.1)
    assert response.markov[0, 0, 0] == pytest.approx(means[1, 1] - means[1, 0], rel=0.1)


def test_arrays_keep_the_identity_link_unless_asked():
    log = panel("log", units=1, rounds=400)
    assert [lb.fit(log[["a"]], log.y, **asked).link for asked in ({}, {"link": "auto"})] == [
        "identity",
        "log",
    ]


def test_a_file_keeps_the_exact_model(tmp_path):
    log = panel("log")
    model = learn(log, effect_by="x")
    model.save(tmp_path / "model.json")
    loaded = lb.Model.load(tmp_path / "model.json")
    assert np.array_equal(loaded.predict(log), model.predict(log))
    assert lb.advise(loaded, 9, unit="1").summary == lb.advise(model, 9, unit="1").summary


def test_frequent_losses_rule_out_the_log_link_and_one_does_not():
    log = panel("log")
    log.loc[149, "y"] = -1
    assert learn(log).link == "log"
    log.loc[::10, "y"] = -1
    assert learn(log).link == "identity"
    with pytest.raises(lb.InputError, match="must be at least 0"):
        learn(log, link="log")
