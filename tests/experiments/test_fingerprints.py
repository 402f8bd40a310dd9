from types import FunctionType, ModuleType

import pytest

import latent_bandits as lb
from latent_bandits.experiments.fingerprints import fingerprint
from latent_bandits.experiments.pickling import PickledCall

SOURCE = """
import functools
import numpy as np
RATE = np.array([0.1])

@functools.cache
def helper(scale=2):
    return scale * RATE

class Agent:
    @property
    def size(self):
        return 3
    def ask(self, rounds):
        return [helper() for _ in range(rounds) if self.size in {"a", "b"}]

class Policy:
    depth: int
    def __init__(self):
        self.depth, self.itself = 4, self
    def start(self):
        return Agent()
"""


def policy_of(source):
    cell = {"__name__": "notebook"}
    exec(source, cell)
    return cell["Policy"]()


@pytest.mark.parametrize(
    ("old", "new"), [("0.1", "0.2"), ("=2", "=5"), ("3", "5"), ("4", "5"), ("* R", "+ R")]
)
def test_it_follows_a_policy_into_everything_that_it_uses(old, new):
    assert fingerprint(policy_of(SOURCE)) != fingerprint(policy_of(SOURCE.replace(old, new)))


def test_comments_other_code_and_pickling_change_nothing():
    policy = policy_of(f"# A comment.\nsize = 5\n{SOURCE}")
    assert PickledCall(policy.start)().size == 3
    assert fingerprint(policy) == fingerprint(policy_of(SOURCE))


def test_it_follows_a_policy_into_the_users_other_modules():
    helpers = ModuleType("helpers")
    helpers.RATE = 1
    rate = FunctionType(compile("helpers.RATE", "cell", "eval"), {"helpers": helpers})
    before = fingerprint(rate)
    helpers.RATE = 2
    assert fingerprint(rate) != before


def test_an_informed_policy_counts_its_whole_system():
    one, other = (lb.KalmanPlanning(lb.System.random(2, 2, seed=seed)) for seed in (0, 1))
    assert repr(one) == repr(other)
    assert fingerprint(one) != fingerprint(other)
