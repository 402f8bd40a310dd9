import itertools

import numpy as np
import pytest
from scipy.special import expit

import latent_bandits as lb
from latent_bandits.model.terms.term import LevelCurve
from latent_bandits.planning.receding.lookahead import Lookahead, taper
from latent_bandits.planning.receding.viability import Standing, Viability

SWITCHES = lb.ActionSet.product([[0, 1], [0, 1]]).vectors
LEVELS = np.arange(4.0)[:, None]


def viability(rules, actions, history, rounds_left, steps=1):
    history = np.reshape(history, (-1, actions.shape[1])).astype(float)
    footing = history[-1:] if len(history) else np.full((1, actions.shape[1]), np.nan)
    standing = Standing(
        history[None], footing, np.zeros_like(footing), np.zeros(1), np.ones(1, bool), rounds_left
    )
    return Viability.of(rules, actions, standing, steps)


def kept_plans(rules, actions, history, rounds):
    for plan in itertools.product(range(len(actions)), repeat=rounds):
        if not any(rule.violation(actions[list(plan)], history) for rule in rules):
            yield list(plan)


@pytest.mark.parametrize(
    ("rules", "actions"),
    [
        ([lb.MinRun(0, 3), lb.Window([1, 1], 4, at_most=3, lenient=True)], SWITCHES),
        ([lb.MinGap(0, 3), lb.MaxRun(1, 2), lb.Total([2, 1], at_most=3)], SWITCHES),
        ([lb.MaxStep(0, 1), lb.Total([1], at_most=4)], LEVELS),
    ],
)
def test_an_action_is_viable_if_and_only_if_a_plan_that_keeps_the_rules_starts_with_it(rules, actions):
    generator, seen = np.random.default_rng(0), set()
    for _ in range(8):
        history = actions[generator.integers(len(actions), size=generator.integers(4))]
        starts = {plan[0] for plan in kept_plans(rules, actions, history, 4)}
        assert set(np.flatnonzero(viability(rules, actions, history, 4).viable[0])) == starts
        seen.add(frozenset(starts))
    assert len(seen) > 1


@pytest.mark.parametrize(("curve", "mean"), [("identity", np.positive), ("log", np.exp), ("logit", expit)])
def test_the_first_action_is_that_of_the_best_plan_by_enumeration(curve, mean):
    generator, actions, steps, lags = np.random.default_rng(1), np.array([[0.0], [1.0]]), 8, 3
    rules, signals, firsts = [lb.Window([1], 4, at_most=2)], np.array([[0.0, 1], [1, 1]]), set()
    history = np.array([[0.0], [0], [1]])
    plans = np.array(list(kept_plans(rules, actions, history, steps)))
    for trial in range(40):
        tensor, linear = generator.normal(0, 0.5, (lags + 1, 2, 2)), generator.normal(0, 0.5, (steps, 2))
        costs, earns, opened = (
            np.array([0, 0.05]),
            np.array([trial % 2 == 0, True]),
            generator.random(steps) < 0.8,
        )
        played = signals[np.column_stack([np.tile([0, 0, 1], (len(plans), 1)), plans])]
        now = played[:, lags:]
        predictors = (now * linear).sum(axis=2) + sum(
            np.einsum("nti,ij,ntj->nt", now, tensor[lag], played[:, lags - lag :][:, :steps])
            for lag in range(lags + 1)
        )
        bend = LevelCurve(0, generator.random(3), -0.2, 0.8, generator.normal(size=(1, 1)), 0.3, 2.5)
        levels = sum(
            own * (played[:, lags - lag :, 0][:, :steps] + 0.2) for lag, own in enumerate(bend.weights)
        )
        predictors += bend.size * levels**2.5 / (levels**2.5 + 0.8**2.5)
        values = (mean(predictors) * earns[plans] * opened - costs[plans]) @ taper(steps, None)
        lookahead = Lookahead(
            signals,
            costs,
            earns,
            curve,
            tensor[None, None],
            linear[None, None],
            played[:1, :lags],
            np.array([[0.4, 1]]),
            opened[None],
            [bend],
        )
        allowed = viability(rules, actions, history, None, steps)
        first, whole = lookahead.best(allowed, None).item(), lookahead.best(allowed, None, steps)[0, 0]
        assert values[(plans == whole).all(axis=1)].item() == pytest.approx(values.max())
        assert values[plans[:, 0] == first].max() == pytest.approx(values.max())
        firsts.add(first)
    assert firsts == {0, 1}


def test_a_costly_action_whose_effect_comes_after_a_state_forgets_it_is_still_played():
    actions, steps = np.arange(30.0)[:, None] / 29, 21
    tensor = np.zeros((1, 1, 6, 2, 2))
    tensor[..., 5, 1, 0] = 2
    signals = np.column_stack([actions, np.ones(30)])
    lookahead = Lookahead(
        signals,
        actions[:, 0],
        np.ones(30, bool),
        "identity",
        tensor,
        np.zeros((1, 1, steps, 2)),
        signals[None, [0] * 5],
        np.array([[0.5, 1]]),
        np.ones((1, steps), bool),
    )
    assert lookahead.best(viability([], actions, [], None, steps), None).item() == 29
