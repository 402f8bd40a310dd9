import numpy as np
import pytest

import latent_bandits as lb
from latent_bandits.rules.pacing import RemainingRules

SWITCH = lb.ActionSet.product([[0, 1]])


def limits(total, spent, first, end, horizon, allowed=SWITCH):
    rules = RemainingRules([lb.Total([1], at_most=total)], allowed, np.array([spent]), first, end)
    return [own[0].at_most for own in rules.strictest_first(horizon)]


@pytest.mark.parametrize(("spent", "paced", "whole"), [(0, 15, 50), (10, 5, 40), (30, 0, 20), (60, 0, 0)])
def test_later_rounds_keep_an_even_share_unless_that_leaves_no_plan(spent, paced, whole):
    assert limits(50, spent, first=20, end=100, horizon=10) == pytest.approx([paced, whole, whole])


def test_pacing_never_allows_more_than_is_left():
    """The total could not have paid for every round, but the first 90 were skipped."""
    assert max(limits(50, 0, first=90, end=100, horizon=2, allowed=lb.ActionSet.product([[1, 40]]))) == 42


def test_a_run_without_an_end_lasts_while_it_can_pay():
    rules = RemainingRules(
        [lb.Total([1], at_most=1)], lb.ActionSet.product([[0.1, 1]]), np.array([0.7]), 7, None
    )
    assert rules.rounds_left == 3


def test_a_lever_that_moves_in_steps_first_tries_to_come_to_rest():
    constraints = [lb.MaxStep(0, 1), lb.Total([1], at_most=5)]
    tries = RemainingRules(constraints, SWITCH, np.zeros(1), 0, 100).strictest_first(3)
    assert [any(rule.violation(np.ones((3, 1))) for rule in own[1:]) for own in tries] == [True, True, False]
