"""Runs in environments other than a system, and what their regret is measured against."""

import itertools
import math
from types import SimpleNamespace

import numpy as np
import pytest

import latent_bandits as lb
from latent_bandits import environments as envs
from latent_bandits.simulation import simulate
from tests.environments.worlds import (
    FIRST,
    LAST,
    MarkedTide,
    Tide,
    drift_rewards,
    full_system,
    looped,
    switch_rewards,
)

RANDOM = lb.UniformRandom()
SEQUENCES = np.array(list(itertools.product([-1.0, 1.0], repeat=8)))[:, :, None]
ALWAYS_UP = lb.System([[0.0]], [[0.0]], [[0.0]], direct=[1.0])


class Up:
    def start(self, action_set, horizon=None, seed=0):
        self.levers = action_set.levers
        return self

    def ask(self, max_rounds):
        return np.ones((1, self.levers))

    def tell(self, actions, rewards):
        pass


def test_a_system_meets_the_noise_that_its_seed_was_released_with():
    run = lb.simulate(FIRST, RANDOM, 50, seed=7)
    noise = np.random.default_rng(np.random.SeedSequence(7, spawn_key=(1,)))
    assert np.array_equal(run.rewards, FIRST.play(np.zeros(2), run.actions, noise))


@pytest.mark.parametrize("seed", range(6))
def test_the_oracle_of_switches_is_valued_and_bounded_truly(seed):
    systems = [full_system(2, 3 * seed + turn, levers=1) for turn in range(3)]
    values = [switch_rewards(systems, [3, 5], actions).sum() for actions in SEQUENCES]
    run = lb.simulate(envs.Switches(systems, at=[3, 5]), RANDOM, 8)
    best = run.benchmark
    assert best.value == pytest.approx(switch_rewards(systems, [3, 5], best.actions).sum())
    assert max(values) - 1e-9 <= best.upper_bound < math.inf
    assert best.baseline == pytest.approx(np.mean(values))
    assert run.regret_share == pytest.approx(run.regret / (best.value - np.mean(values)))


def test_the_bound_allows_for_investing_before_a_switch():
    # Playing -1 costs 2 before the switch, and the second system then repays it with 10.
    later = lb.System([[0.0]], [[1.0]], [[0.0]], state_weights=[-5.0])
    best = lb.simulate(envs.Switches([ALWAYS_UP, later]), RANDOM, 8).benchmark
    optimum = max(switch_rewards([ALWAYS_UP, later], [4], actions).sum() for actions in SEQUENCES)
    assert best.value < optimum <= best.upper_bound


def test_the_oracle_of_a_drift_follows_it_and_claims_no_bound():
    first, last = (lb.System([[0.0]], [[1.0]], [[sign]]) for sign in (1.0, -1.0))
    run = lb.simulate(envs.Drift(first, last), Up(), 200)
    earned = drift_rewards(run.benchmark.actions, first, last)
    assert run.benchmark.value == pytest.approx(earned.sum())
    # Repeating pays while the carry-over is positive, and alternating after that.
    assert run.benchmark.value == pytest.approx(np.abs(np.linspace(1, -1, 200))[1:].sum())
    assert run.slack == math.inf
    assert run.regret_curve() == pytest.approx(np.cumsum(earned - drift_rewards(run.actions, first, last)))


@pytest.mark.parametrize("environment", [envs.Drift(FIRST, LAST), envs.Switches([FIRST, LAST])])
def test_a_given_plan_is_valued_in_the_environment(environment):
    given = lb.plan(FIRST, 12)
    run = lb.simulate(environment, RANDOM, 12, benchmark=given)
    drifting = isinstance(environment, envs.Drift)
    earned = drift_rewards(given.actions) if drifting else switch_rewards([FIRST, LAST], [6], given.actions)
    assert run.benchmark.value == pytest.approx(earned.sum())
    assert run.benchmark.upper_bound == lb.simulate(environment, RANDOM, 12).benchmark.upper_bound


def test_disturbed_rewards_keep_the_benchmark_and_the_regret():
    plain, wild = (lb.simulate(each, RANDOM, 40) for each in (FIRST, envs.WildRewards(FIRST, 1e6, at=3)))
    assert (wild.regret, wild.slack, wild.regret_share) == (plain.regret, plain.slack, plain.regret_share)
    assert wild.to_frame().regret.tolist() == pytest.approx(plain.to_frame().regret.tolist())


@pytest.mark.parametrize("horizon", [0, 1])
@pytest.mark.parametrize("environment", [envs.Drift(FIRST, LAST), envs.HeavyTails(FIRST)])
def test_the_shortest_runs(environment, horizon):
    run = lb.simulate(environment, RANDOM, horizon)
    assert run.expected_total == pytest.approx(looped(FIRST, run.actions).sum())
    assert run.regret >= -1e-12


def test_a_simulator_without_a_benchmark_has_no_regret():
    run = lb.simulate(Tide(), RANDOM, 20)
    assert np.isnan([run.regret, run.slack, run.regret_share, *run.to_frame().regret]).all()
    assert "no benchmark" in repr(run)
    assert "has no regret" in run.benchmark.notes[0]


@pytest.mark.parametrize(
    ("environment", "benchmark"),
    [(Tide(), lb.plan(ALWAYS_UP, 20)), (MarkedTide(), "auto"), (envs.HeavyTails(MarkedTide()), "auto")],
)
def test_a_simulators_benchmark_meets_the_runs_own_draw(environment, benchmark):
    runs = [lb.simulate(environment, Up(), 20, seed=seed, benchmark=benchmark) for seed in (0, 1)]
    assert [(run.regret, run.slack) for run in runs] == [(0, math.inf)] * 2
    assert runs[0].benchmark.value != runs[1].benchmark.value


def test_stretches_that_are_wrong_lose_their_bound():
    mistaken = SimpleNamespace(levers=1, start=Tide().start, stretches=lambda horizon: [(horizon, ALWAYS_UP)])
    run = lb.simulate(mistaken, Up(), 20)
    assert (run.regret, run.slack) == (0, math.inf)
    assert "does not pay what its exact stretches say" in run.benchmark.notes[0]


def test_no_share_is_made_of_a_gain_of_nothing():
    assert math.isnan(lb.simulate(envs.autoregressive_arms(2, 0.5), RANDOM, 10).regret_share)


def test_notes_give_the_round_of_each_notice():
    agent = Up()
    assert lb.simulate(FIRST, agent, 3).notes == ()
    agent.notices = [(2, "The response has changed.")]
    assert lb.simulate(FIRST, agent, 3).notes == ("Round 2: The response has changed.",)


def test_cpu_seconds_leave_out_the_benchmark(monkeypatch):
    ticks = []
    monkeypatch.setattr(simulate, "time", SimpleNamespace(process_time=lambda: sum(ticks)))
    agent = Up()
    agent.tell = lambda actions, rewards: ticks.append(1)
    planner = SimpleNamespace(solve=lambda problem, *_, **__: ticks.append(100) or np.ones((3, 2)))
    assert (lb.simulate(FIRST, agent, 3, benchmark=planner).cpu_seconds, sum(ticks)) == (3, 103)


def answering(answer):
    return {"start": lambda horizon, noise: SimpleNamespace(play=lambda actions: answer)}


@pytest.mark.parametrize(
    ("fault", "complaint"),
    [
        ({"levers": 0}, "levers must be a whole number"),
        ({"start": lambda horizon, noise: None}, "an episode with a play method"),
        (answering([1.0]), r"each of shape \(1,\)"),
        (answering((1.0, 1.0)), r"each of shape \(1,\)"),
        (answering(([1.0], [np.nan])), "gave NaN in round 0"),
        ({"stretches": lambda horizon: [(2, ALWAYS_UP)]}, "5 rounds, but cover 2"),
        ({"stretches": lambda horizon: [(5, FIRST)]}, "a System with 1 levers"),
        ({"stretches": lambda horizon: [ALWAYS_UP]}, r"a list of \(rounds, system\)"),
        ({"benchmark": lambda horizon, action_set: np.zeros((5, 1))}, "must keep to"),
        ({"benchmark": np.ones((5, 1))}, "must be a method"),
    ],
)
def test_a_faulty_environment_is_named(fault, complaint):
    with pytest.raises(lb.InputError, match=complaint):
        lb.simulate(SimpleNamespace(**{"levers": 1, "start": Tide().start} | fault), Up(), 5)
