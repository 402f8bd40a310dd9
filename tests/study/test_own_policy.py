from dataclasses import dataclass

import numpy as np
import pytest

import latent_bandits as lb


@dataclass
class Alternating:
    """It plays the least and the greatest action in turn, three rounds at a time."""

    wrong: object = None

    def start(self, action_set, horizon=None, seed=0):
        return AlternatingAgent(action_set.bounds, self.wrong)


class AlternatingAgent:
    def __init__(self, ends, wrong):
        self.ends, self.wrong, self.rounds = ends, wrong, 0

    def ask(self, max_rounds):
        return self.wrong or self.ends[(self.rounds + np.arange(min(3, max_rounds))) % 2]

    def tell(self, actions, rewards):
        self.rounds += len(actions)


@pytest.mark.parametrize("units", [{}, {"unit": "store", "units": ["a"]}])
def test_it_runs_with_the_object_and_says_so_without(create, units):
    study = create(actions=["email"], policy=Alternating(), **units)
    assert study.ask(4).email.tolist() == ["off", "on"] * 2
    assert b"AlternatingAgent" not in study.path.read_bytes()

    without = lb.Study(study.path)
    assert without.tell(0, 5.0, units=units.get("units")).new == 1
    assert without.ask(at=1).email.tolist() == ["on"]
    assert "lb.Study(path, policy=...)" in without.status().notices[0]
    with pytest.raises(
        lb.InputError, match="a policy of your own, 'Alternating', and its file holds no code"
    ):
        without.ask(at=4)
    with pytest.raises(lb.InputError, match="runs the policy 'Alternating', but was opened with 'random'"):
        lb.Study(study.path, policy=lb.UniformRandom())

    again = lb.Study(study.path, policy=Alternating())
    assert again.ask(5, at=4).email.tolist() == ["off", "on", "off", "on", "off"]
    assert again.status().notices == ()


def test_an_object_of_the_librarys_own_is_stored_by_its_settings(create):
    study = lb.Study(create(policy=lb.ThompsonSampling(growth=0.3)).path)
    assert (study.settings.policy, study.settings.policy_settings) == ("thompson", {"growth": 0.3})
    assert len(study.ask()) == 1


@pytest.mark.parametrize(
    ("wrong", "complaint"), [([[7]], "must keep to"), ([1], "must return shape"), ("on", "array of numbers")]
)
def test_what_a_faulty_policy_asks_for_is_never_issued(create, wrong, complaint):
    study = create(actions=["email"], policy=Alternating(wrong))
    with pytest.raises(lb.InputError, match=complaint):
        study.ask()
    assert study.to_frame().empty
