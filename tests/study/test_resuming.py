import numpy as np
import pytest

import latent_bandits as lb
from benchmarks.study.regret import study_actions
from latent_bandits.model.log import Log
from latent_bandits.policies.names import named_policy
from latent_bandits.policies.protocol import Past
from tests.truth import random_rounds


@pytest.mark.parametrize(
    ("policy", "levers", "horizon"),
    [("thompson", 2, 170), ("explore-then-commit", 2, 60), ("kalman", 1, 60)],
)
def test_a_study_plays_what_the_simulator_measures(tmp_path, policy, levers, horizon):
    system = lb.System.random(3, levers, spectral_radius=0.7, seed=1)
    simulated = lb.simulate(system, named_policy(policy), horizon, seed=4)
    assert np.array_equal(study_actions(tmp_path / "s", system, policy, horizon, 4), simulated.actions)


def test_a_long_log_after_the_first_draws_is_taken_in(create, log):
    study = create(start="2027-01-04", costs={"email": 40})
    study.add_log(log[-35:])
    study.ask()
    study.add_log(log)
    assert set(study.ask(10, at=1)["email"]) == {"off"}


def test_a_change_stays_where_it_was_when_an_earlier_log_is_added():
    actions, rewards = random_rounds(lb.System.paper(), 90)
    checkpoint = {"learner": {"changes": [5, 40]}, "imported": 10}
    agent = lb.ThompsonSampling().resume(lb.ActionSet.cube(2), Past(Log.of(actions, rewards), 30, checkpoint))
    assert [notice.round for notice in agent.notices] == [5, 60]


def test_a_lone_win_is_tried_again_under_rules_too():
    actions, rewards = np.eye(2)[[0, 1, 0, 1] + [0] * 36], np.random.default_rng(0).normal(size=40)
    rewards[3] = 500
    agent = lb.ThompsonSampling().resume(lb.ActionSet.one_of(2), Past(Log.of(actions, rewards)))
    assert agent.ask(1).tolist() == [[0, 1]]
    assert agent.response_to_plan_on() is None
