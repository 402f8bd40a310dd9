import numpy as np
import pytest

import latent_bandits as lb
from latent_bandits.model.action_sets import nearest_actions
from latent_bandits.planning.nearest import closeness, nearest_plan

UNLIKE = lb.ActionSet.product([[0, 1], [0, 50, 100]])


def test_closeness_is_minus_the_squared_distance_in_each_levers_range():
    rng = np.random.default_rng(0)
    target, other, shares = UNLIKE.sample(6, rng), UNLIKE.sample(6, rng), rng.random(6)
    problem = lb.Problem.of_objective(closeness(target, UNLIKE, shares), UNLIKE)
    distance = shares @ np.square((other - target) / [1, 100]).sum(axis=1)
    assert problem.value(target) - problem.value(other) == pytest.approx(distance)


def test_the_nearest_plan_gives_up_no_more_than_the_rules_demand():
    target, rule = np.tile([1.0, 50.0], (9, 1)), lb.MinGap(0, 3)
    problem = lb.Problem.of(lb.Response(np.zeros((1, 2, 2))), 9, UNLIKE).with_constraints([rule])
    plan = nearest_plan(problem, target, 0 * target, seed=0)
    assert (rule.violation(plan), plan.sum(axis=0).tolist()) == (0, [3, 450])


def test_the_nearest_action_is_a_viable_one():
    viable = np.array([[True] * 6, UNLIKE.vectors[:, 0] == 0])
    places = nearest_actions(UNLIKE.vectors, viable, np.array([[0.9, 60], [0.9, 60]]))
    assert UNLIKE.vectors[places].tolist() == [[1, 50], [0, 50]]
