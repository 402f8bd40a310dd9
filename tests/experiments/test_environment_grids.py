"""Experiments on environments, on systems drawn for each seed, and against given plans."""

import json
import math
from pathlib import Path

import pytest

import latent_bandits as lb
from latent_bandits import environments as envs
from tests.environments.worlds import FIRST, LAST, MarkedTide, Tide
from tests.experiments.subjects import assert_identical, run

STORED = Path(__file__).parents[1] / "stored"
UP = lb.System([[0.0]], [[0.0]], [[0.0]], direct=[1.0])
SMALL = {"policies": "random", "horizons": 12, "seeds": 2, "benchmark": "auto"}
SYSTEMS = {
    "drift": envs.Drift(FIRST, LAST),
    "switches": envs.HeavyTails(envs.Switches([FIRST, LAST])),
    "drawn": lambda seed: envs.rebounding_arms(2, seed=seed),
    "marked": MarkedTide(),
    "bare": Tide(),
}
SPEC = """
horizons = 12
seeds = [3, 4]
action_set = { levels = [[0, 1], [0, 1]] }
policies.random = {}

[systems.wild]
kind = "wild-rewards"
size = 9
at = [2]
inner = { kind = "switches", systems = ["paper", "period-3"], at = [0.25] }

[systems.drawn]
kind = "drift"
first = "paper"
last = { kind = "random", order = 1, levers = 2, spectral_radius = 0.2, seed = 100, per_seed = true }
action_set = { one_of = 2 }

[systems.mine]
class = "mine.py:Flat"
settings = { level = 2 }
"""
FLAT = """
class Flat:
    levers = 2
    def __init__(self, level):
        self.level = level
    def start(self, horizon, noise):
        return self
    def play(self, actions):
        return [self.level] * len(actions), [self.level] * len(actions)
"""


def small(**changes):
    return run(**SMALL | changes).require_complete()


def test_each_row_is_what_simulate_gives():
    table = small(systems=SYSTEMS).to_frame()
    assert table.system.tolist() == [label for label in SYSTEMS for _ in range(2)]
    for row in table.itertuples():
        system = SYSTEMS[row.system](row.seed) if row.system == "drawn" else SYSTEMS[row.system]
        alone = lb.simulate(system, lb.UniformRandom(), 12, seed=row.seed)
        for column in ("regret", "expected_total", "slack", "regret_share"):
            assert getattr(row, column) == pytest.approx(getattr(alone, column), nan_ok=True)
    assert (table.cpu_seconds >= 0).all()


def test_workers_and_a_folder_change_nothing(tmp_path):
    here = small(systems=SYSTEMS)
    assert_identical(small(systems=SYSTEMS, workers=2, out=tmp_path), here)
    assert_identical(lb.Results.load(tmp_path), here)
    assert set(here.curves().system) == set(SYSTEMS) - {"bare"}
    for path in tmp_path.rglob("*.json"):
        json.loads(path.read_text(), parse_constant=pytest.fail)
    changed = SYSTEMS | {"bare": Tide(2), "switches": envs.HeavyTails(envs.Switches([FIRST, LAST], at=3))}
    assert small(systems=changed, seeds=3, out=tmp_path).reused == 6


def test_an_edit_to_a_file_that_a_simulator_reads_repeats_its_runs(tmp_path):
    height = tmp_path / "height.txt"

    class Reading:
        levers = 1

        def start(self, horizon, noise):
            return Tide(float(height.read_text())).start(horizon, noise)

    reused = []
    for text in "112":
        height.write_text(text)
        reused.append(small(systems=Reading(), out=tmp_path / "out").reused)
    assert reused == [0, 2, 0]


def test_policies_are_compared_without_a_benchmark():
    results = small(systems=Tide(), policies={"random": "random", "up": lb.OpenLoopOracle(UP)})
    totals = results.to_frame().groupby("policy").expected_total.mean()
    assert results.differences().difference.item() == pytest.approx(totals["random"] - totals["up"])
    assert (results.benchmarks, math.isnan(results.summary().regret[0])) == ({}, True)


def test_an_informed_policy_gets_the_system_of_its_seed():
    def draw(seed):
        return envs.HeavyTails(envs.rebounding_arms(2, process_noise=0, seed=seed))

    table = small(systems=draw, policies="oracle").to_frame()
    assert table.regret.tolist() == pytest.approx([0, 0])
    assert table.benchmark.nunique() == 2


def test_each_system_may_have_its_action_set():
    systems = {"given": FIRST, "own": envs.rebounding_arms(3), "cube": LAST}
    results = small(systems=systems, action_set={"given": lb.ActionSet.one_of(2)})
    expected = [lb.ActionSet.one_of(2), lb.ActionSet.one_of(3), lb.ActionSet.cube(2)]
    assert [plan.action_set for plan in results.benchmarks.values()] == expected


def test_a_plan_is_a_benchmark_and_part_of_the_key(tmp_path):
    other = lb.plan(LAST, 12, planner=lb.Exact(lags=2))
    first = small(systems=FIRST, benchmark=other, out=tmp_path)
    assert first.to_frame().benchmark.tolist() == pytest.approx([FIRST.value(other.actions)] * 2)
    assert small(systems=FIRST, benchmark=other, out=tmp_path).reused == 2
    assert (
        small(systems=FIRST, benchmark=lb.plan(FIRST, 12, planner=lb.Exact(lags=2)), out=tmp_path).reused == 0
    )


def test_the_benchmarks_of_one_experiment_serve_another():
    grid = {"systems": {"fixed": FIRST, "drawn": SYSTEMS["drawn"]}, "horizons": [6, 12]}
    first = small(**grid)
    assert {("fixed", 6), ("drawn", 12, 1)} <= first.benchmarks.keys()
    assert_identical(small(**grid, benchmark=first.benchmarks), first)


def test_a_measure_may_still_use_the_name_of_a_new_column():
    assert small(measure=lambda run: {"cpu_seconds": -1}).to_frame().cpu_seconds.tolist() == [-1, -1]


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"systems": {"a": Tide}}, "'a' must be a System, .* the class Tide"),
        ({"systems": {"a": lambda seed: seed}}, "'a' of seed 0 must be a System"),
        ({"systems": {"a": envs.autoregressive_arms}}, "must take the seed"),
        ({"systems": SYSTEMS["drift"], "policies": "oracle"}, "a Drift is not one system"),
        ({"action_set": {"smal": lb.ActionSet.cube(2)}}, "must be one of small"),
        ({"benchmark": {("small", 13): "auto"}}, r"lacks \('small', 12\)"),
        ({"benchmark": lb.plan(FIRST, 5)}, "'small' at horizon 12: The benchmark must have 12 rounds"),
    ],
)
def test_a_mistake_is_named_before_any_run(changes, complaint):
    with pytest.raises(lb.InputError, match=complaint):
        small(**changes)


@pytest.fixture
def from_file(tmp_path):
    def start(spec=SPEC, flat=FLAT):
        (tmp_path / "spec.toml").write_text(spec)
        (tmp_path / "mine.py").write_text(flat)
        return lb.experiment(tmp_path / "spec.toml", out=tmp_path / "out", workers=1).require_complete()

    return start


def test_a_file_gives_the_same_grid_as_python(from_file, tmp_path):
    systems = {
        "wild": envs.WildRewards(envs.Switches([envs.paper(), envs.period_3()], at=[0.25]), 9, at=[2]),
        "drawn": lambda seed: envs.Drift(
            envs.paper(), lb.System.random(1, 2, spectral_radius=0.2, seed=100 + seed)
        ),
    }
    action_sets = {"wild": lb.ActionSet.product([[0, 1]] * 2), "drawn": lb.ActionSet.one_of(2)}
    assert from_file().to_frame().expected_total.tolist()[4:] == [24, 24]
    assert from_file(flat=FLAT.replace("= level", "= -level")).reused == 4
    assert small(systems=systems, seeds=[3, 4], action_set=action_sets, out=tmp_path / "out").reused == 4


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ('"period-3"', '"period-4"', r"systems.wild.inner.systems\[1\]: kind must be one of"),
        ('first = "paper"', 'first = { kind = "paper", per_seed = true }', "takes a seed"),
        ('first = "paper"', "first = 3", "drawn.first: A system must be a table or a name"),
        ("size = 9", "", "systems.wild: .* The settings are: inner, size, at, rate"),
        ("settings = { level = 2 }", "level = 2", "a table called settings"),
        ("{ one_of = 2 }", "2", "systems.drawn.action_set: Give one of"),
    ],
)
def test_a_mistake_in_a_file_is_located(from_file, old, new, complaint):
    with pytest.raises(lb.InputError, match=complaint):
        from_file(SPEC.replace(old, new))


def test_released_runs_have_a_share_and_no_time():
    results = lb.Results.load(STORED / "experiment-1")
    (best,), table = results.benchmarks.values(), results.to_frame()
    assert table.regret_share.tolist() == pytest.approx(list(table.regret / (best.value - best.baseline)))
    assert table.cpu_seconds.isna().all()
