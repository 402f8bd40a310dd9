import importlib.util
from dataclasses import dataclass, field, make_dataclass
from types import FunctionType, ModuleType

import numpy as np
import pytest

import latent_bandits as lb
from latent_bandits.experiments.keys import Hasher
from latent_bandits.experiments.workers import PickledCall
from tests.experiments.subjects import run

SOURCE = """
import functools
from dataclasses import dataclass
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

@dataclass
class Policy:
    depth: int = 4
    def __post_init__(self):
        self.itself = self
    def start(self):
        return Agent()

grid = dict(seeds=7, measure=lambda run: {"last": run.rewards[-1]})
"""


def key(value):
    return Hasher().hash(value)


@pytest.fixture
def script(tmp_path):
    """Runs a text as a file of its own."""

    def load(source):
        path = tmp_path / f"script_{len(list(tmp_path.glob('*.py')))}.py"
        path.write_text(source)
        spec = importlib.util.spec_from_file_location(path.stem, path)
        spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
        return module

    return load


@pytest.mark.parametrize(
    ("old", "new"), [("0.1", "0.2"), ("=2", "=5"), ("3", "5"), ("4", "5"), ("* R", "+ R")]
)
def test_it_follows_a_policy_into_everything_that_it_names(script, old, new):
    assert key(script(SOURCE).Policy()) != key(script(SOURCE.replace(old, new)).Policy())


def test_comments_layout_other_code_and_pickling_change_nothing(script):
    edited = SOURCE.replace("scale * RATE", "(scale*RATE)  # A comment.")
    policy = script(f"size = 5\ndef other(): pass\n{edited}").Policy()
    assert PickledCall(policy.start)().size == 3
    assert key(policy) == key(script(SOURCE).Policy())


def test_a_lambda_counts_without_the_rest_of_its_line(script):
    first, more_seeds, edited = (
        key(script(text).grid["measure"])
        for text in (SOURCE, SOURCE.replace("seeds=7", "seeds=8"), SOURCE.replace("-1", "+1"))
    )
    assert first == more_seeds != edited


def test_it_follows_a_policy_into_the_users_other_modules():
    helpers = ModuleType("helpers")
    helpers.RATE = 1
    rate = FunctionType(compile("helpers.RATE", "cell", "eval"), {"helpers": helpers})
    before = key(rate)
    helpers.RATE = 2
    assert key(rate) != before


def test_an_informed_policy_counts_its_whole_system():
    one, other = (lb.KalmanPlanning(lb.System.random(2, 2, seed=seed)) for seed in (0, 1))
    assert repr(one) == repr(other)
    assert key(one) != key(other)


def test_our_class_may_move_and_gain_attributes_and_fields_with_defaults():
    later = make_dataclass(
        "LinUCB",
        [("added", int, 3), ("listed", tuple, field(default_factory=tuple))],
        bases=(lb.LinUCB,),
        frozen=True,
        kw_only=True,
    )
    later.__module__ = "latent_bandits.elsewhere"
    vars(policy := later(window=5))["_private"] = 1
    assert key(policy) == key(lb.LinUCB(window=5)) != key(lb.LinUCB())
    assert key(later(window=5, added=4)) != key(policy)


def test_a_system_counts_by_its_numbers_and_a_subclass_by_its_own_attributes_too():
    class Scaled(lb.System):
        scale = 1

    plain, named = (lb.System([[0.5]], [[1]], [[1]], name=name) for name in ("", "named"))
    named._private = 1
    one, other = (Scaled([[0.5]], [[1]], [[1]]) for _ in range(2))
    other.scale = 2
    assert key(plain) == key(named)
    assert len({key(plain), key(one), key(other)}) == 3


def test_keys_stay_what_stored_folders_hold(script):
    """A change here loses the runs of every folder, and needs an upgrade step."""
    ours = [lb.ThompsonSampling(robust=False), lb.OpenLoopOracle(lb.System.paper(), lb.Exact(lags=2))]
    assert key([*ours, lb.ActionSet.one_of(2)]) == "850368417f4522efade4dc1172ebfcab"
    assert key(script(SOURCE).Policy()) == "a6ca41caab7c9e1a4bef3acf066919e2"


def test_policies_that_a_key_cannot_tell_apart_do_not_share_runs():
    @dataclass
    class Steady:
        action: object

        def start(self, action_set, horizon=None, seed=0):
            return self

        def ask(self, max_rounds):
            return np.tile(self.action(), (max_rounds, 1))

        def tell(self, actions, rewards):
            pass

    policies = {"same": Steady(lambda: [1, 1]), "mixed": Steady(lambda: [1, -1])}
    assert key(policies["same"]) == key(policies["mixed"])
    system = lb.System.paper()
    table = run(systems=system, policies=policies, horizons=6, seeds=1).to_frame()
    totals = [system.value(np.tile(action, (6, 1))) for action in ([1, 1], [1, -1])]
    assert table.expected_total.tolist() == pytest.approx(totals, abs=0.2)
