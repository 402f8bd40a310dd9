"""Regret against a policy, and the policy that sees the state."""

import json

import numpy as np
import pytest

import latent_bandits as lb
from latent_bandits.base.seeds import stream
from latent_bandits.cli import main
from latent_bandits.report.pages.reports import page_of

# Actions do not move the state, so the best of each round is its sign.
WANDERING = lb.System([[0.8]], [[0]], [[1]], process_noise=0.6, reward_noise=0.1, initial_state=[-5])
RANDOM = lb.UniformRandom()


def states(seed, rounds):
    found = [-5.0]
    for shock, _ in stream(seed, 1).standard_normal((rounds - 1, 2)):
        found.append(0.8 * found[-1] + 0.6 * shock)
    return np.array(found)


@pytest.mark.parametrize("world", [WANDERING, lb.environments.HeavyTails(WANDERING)])
def test_regret_is_against_the_best_action_of_each_round(world):
    run, truth = lb.simulate(world, RANDOM, 50, seed=3, benchmark="state-feedback"), states(3, 50)
    assert run.benchmark.actions.ravel().tolist() == np.sign(truth).tolist()
    assert run.regret_curve() == pytest.approx(np.cumsum(np.abs(truth) - run.expected_rewards))
    assert run.regret == pytest.approx(np.abs(truth).sum() - run.expected_total)
    assert (run.slack, run.regret_share) == pytest.approx((np.inf, run.regret / np.abs(truth).sum()))
    assert run.rewards.tolist() == lb.simulate(world, RANDOM, 50, seed=3).rewards.tolist()
    assert "the policy state-feedback" in repr(page_of(run))


@pytest.mark.parametrize("horizon", [0, 30])
def test_a_policy_has_no_regret_against_itself(horizon):
    world = lb.environments.Drift(WANDERING, lb.System.random(2, 1))
    assert lb.simulate(world, RANDOM, horizon, seed=2, benchmark=RANDOM).regret == 0


def test_state_feedback_keeps_the_protocol_and_plans_ahead():
    system = lb.environments.period_3()
    lb.testing.check_policy(lb.StateFeedback(system), horizon=10)
    assert lb.simulate(system, lb.StateFeedback(system), 600).regret_share < 0.02


def test_an_agent_cannot_change_the_state_that_it_is_shown(monkeypatch):
    before = lb.simulate(WANDERING, RANDOM, 5).rewards
    agent = type(RANDOM.start(lb.ActionSet.cube(1)))
    monkeypatch.setattr(agent, "see_state", lambda self, state: state.fill(0), raising=False)
    assert lb.simulate(WANDERING, RANDOM, 5).rewards.tolist() == before.tolist()


@pytest.mark.parametrize(
    ("world", "benchmark", "complaint"),
    [
        (WANDERING, "seer", "benchmark must be one of auto.*state-feedback"),
        (WANDERING, lb.UniformRandom, "a Plan, a planner, a policy or a name"),
        (lb.System.random(2, 1), lb.StateFeedback(WANDERING), r"state must have shape \(1,\)"),
        (lb.environments.Drift(WANDERING, WANDERING), lb.StateFeedback(WANDERING), "Drift has none"),
    ],
)
def test_bad_benchmarks_are_named(world, benchmark, complaint):
    with pytest.raises(lb.InputError, match=complaint):
        lb.simulate(world, RANDOM, 5, benchmark=benchmark)


def test_each_run_of_an_experiment_meets_the_policy_under_its_own_noise(tmp_path):
    grid = {"systems": WANDERING, "policies": "random", "horizons": 20, "seeds": 2, "workers": 1}
    best = [np.abs(states(seed, 20)).sum() for seed in range(2)]
    first = lb.experiment(**grid, benchmark=lambda system: lb.StateFeedback(system), out=tmp_path)
    table = lb.Results.load(tmp_path).require_complete().to_frame()
    assert table.benchmark.tolist() == pytest.approx(best)
    assert table.regret_share.tolist() == pytest.approx(list(table.regret / best))
    assert not first.benchmarks
    for benchmark, reused in (("state-feedback", 2), ("random", 0)):
        assert lb.experiment(**grid, benchmark=benchmark, out=tmp_path).reused == reused


def test_files_and_commands_name_it(tmp_path, capsys):
    WANDERING.save(system := tmp_path / "system.json")
    (spec := tmp_path / "spec.toml").write_text(
        'horizons = 20\nseeds = 1\nbenchmark = "state-feedback"\npolicies.random = {}\n'
        "systems.own = {A = [[0.8]], B = [[0]], C = [[1]], process_noise = 0.6, initial_state = [-5]}"
    )
    best = pytest.approx(np.abs(states(0, 20)).sum())
    assert lb.experiment(spec, workers=1).to_frame().benchmark[0] == best
    options = ["--horizon", "20", "--policy", "random", "--benchmark", "state-feedback", "--json"]
    with pytest.raises(SystemExit):
        main(["simulate", str(system), *options])
    assert json.loads(capsys.readouterr().out)["benchmark"] == best
