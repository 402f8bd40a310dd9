"""The reward model against a literal sum of its terms, and the ways to ask it against each other."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import latent_bandits as lb
from latent_bandits.model.coding import Coding, Saturation
from latent_bandits.model.dates import Dates
from latent_bandits.model.links import LINKS
from latent_bandits.model.log import Log
from latent_bandits.model.reward_model import RewardModel
from latent_bandits.model.sequence import ActionSequence
from latent_bandits.model.stored import recorded_reward_model, reward_model_record
from latent_bandits.model.terms.calendar import Pause, Recurring, Season
from latent_bandits.model.terms.conditions import Controls, Modifiers
from latent_bandits.model.terms.delayed_peak import DelayedPeak
from latent_bandits.model.terms.lag_design import LagDesign
from latent_bandits.model.terms.moving_effect import MovingEffect
from latent_bandits.model.terms.saturation import HillCurve, SaturatedLevel
from latent_bandits.model.terms.term import TermSum

ROUNDS = 20
TERMS = TermSum(
    (
        LagDesign((True, False), 2),
        Controls(2),
        Season(9.0, 2),
        Modifiers(2, (1,)),
        DelayedPeak(1, 3),
        SaturatedLevel(0, 0.3, -2.0, 1.5, 0.4, 0.2, 0.3),
        HillCurve(1, -3.0, 2.0, 3, (0.2, 1.0, -0.5, 1.5), (0.5, 0.51, 0.49, 0.5, 0.52), (0.2,) * 5),
        Recurring("weekday", (0, 3), Dates((0.0,), 1.0)),
        Pause(7, 9),
        MovingEffect(
            0, (-9.0, -5.0, -1.0), -0.5, (1.0, 0.5), (0.2, -0.3), (((0.6, 0.4), -2.0, 1.0, 0.7, 0.2, 1.5),)
        ),
    )
)


@pytest.fixture(params=LINKS)
def model(request):
    rng = np.random.default_rng(0)
    coding = Coding(rng.normal(size=4), rng.uniform(1, 2, 4), Saturation(np.array([2.0, 0]), np.ones(2)), 0.3)
    coefficients, factor = 0.1 * rng.normal(size=TERMS.unknowns), 0.01 * rng.normal(size=(TERMS.unknowns, 5))
    return RewardModel.of_one_unit(LINKS[request.param], TERMS, coding, coefficients, factor)


@pytest.fixture
def rounds():
    rng = np.random.default_rng(1)
    return rng.random((ROUNDS, 2)), rng.normal(size=(ROUNDS, 2)), np.arange(ROUNDS)


def log_of(actions, controls, times):
    return Log.unweighted(actions, np.zeros(ROUNDS), controls, times, 0 * times)


def test_what_a_planner_maximises_is_what_is_predicted(model, rounds):
    actions, controls, times = rounds
    tensor, by_round, curves = model.expansion(controls, times)
    z = np.column_stack([model.coding.saturation(actions), np.ones(ROUNDS)])
    literal = [
        by_round[t] @ z[t]
        + sum(z[t] @ weights @ z[t - lag] for lag, weights in enumerate(tensor))
        + sum(own.at(own.weights @ (z[t::-1, own.lever] - own.zero)[: len(own.weights)]) for own in curves)
        for t in range(model.memory, ROUNDS)
    ]
    assert model.rewards(*rounds) == pytest.approx(model.link.mean(np.array(literal)))
    assert model.rewards(*rounds) == pytest.approx(model.expected(log_of(*rounds))[model.memory :])


def test_the_error_of_a_total_is_its_derivative(model, rounds):
    total = model.total(*rounds)
    others = (replace(model, coefficients=model.coefficients + 1e-5 * error) for error in model.factor.T)
    moved = [own.rewards(*rounds).sum() for own in others]
    assert (np.array(moved) - total.value) / 1e-5 == pytest.approx(total.error, rel=1e-4)
    assert model.earned(log_of(*rounds), np.arange(model.memory, ROUNDS)).error == pytest.approx(total.error)


def test_each_round_alone_after_another_past(model, rounds):
    (actions, controls, times), past = rounds, np.full((ROUNDS, 2), 0.2)
    asked = np.arange(model.memory, ROUNDS)
    literal = sum(
        model.rewards(np.vstack([past[:t], actions[t]]), controls[: t + 1], times[: t + 1])[-1] for t in asked
    )
    assert model.earned(log_of(*rounds), asked, past).value == pytest.approx(literal)


def test_a_long_cycle_is_worth_what_its_rounds_are(model, rounds):
    sequence, history = ActionSequence(rounds[0][:2], rounds[0][2:5], 30, rounds[0][5:6]), rounds[0][10:]
    listed = model.total(np.vstack([history[-model.memory :], sequence.expand()]))
    assert model.value(sequence, history).interval(0.9) == pytest.approx(listed.interval(0.9))


def test_the_stored_form_gives_the_same_model(model, rounds):
    record = reward_model_record(model)
    loaded = recorded_reward_model(type(record).model_validate_json(record.model_dump_json()))
    assert loaded.terms == model.terms
    assert loaded.total(*rounds).interval(0.9) == model.total(*rounds).interval(0.9)


def test_a_fit_predicts_as_its_model_does_where_effects_multiply():
    rng = np.random.default_rng(0)
    log = pd.DataFrame(rng.random((600, 3)) < 0.2, columns=list("abc")).astype(int)
    log["heat"] = rng.normal(size=600)
    log["sales"] = 100 * np.exp(log.a / 3 + log.b / 3 + log.c / 3 + 0.4 * log.heat + rng.normal(0, 0.03, 600))
    model = lb.learn(log, actions=list("abc"), reward="sales", controls=["heat"], link="log")
    coming = pd.DataFrame({"a": [1] * 3, "b": 1, "c": 1, "heat": [0.0, 0.0, 2.0]})
    predicted = model.fit.predict(coming[list("abc")], log[list("abc")], coming[["heat"]])
    assert predicted == pytest.approx(100 * np.exp(1 + 0.4 * coming.heat), rel=0.04)
    assert predicted == pytest.approx(model.predict(coming), rel=1e-3)
    assert model.fit.value_interval(np.ones((4, 3))).estimate == pytest.approx(
        model.fit.predict(np.ones((4, 3))).sum()
    )


def test_a_curve_with_a_changed_shape_matches_its_columns_to_first_order():
    signals = np.random.default_rng(0).random((300, 3))
    term = HillCurve(0, 0.0, 0.5).shaped(np.array([0.3, 1.0, -0.5, 1.5]), signals, 30)
    coefficients, rounds = np.array([2.0, 0.2, -0.2, 0.2, 0.2]), np.arange(30, 300)
    other, size = term.reshaped(coefficients)
    exact, plain = term.rows(signals, rounds) @ coefficients, term.rows(signals, rounds) @ size
    assert np.std(other.rows(signals, rounds) @ size - exact) < 0.15 * np.std(plain - exact)
