"""Everything that starts a system honours its initial state."""

import itertools
import json

import numpy as np
import pytest

import latent_bandits as lb
from latent_bandits.estimation.state_space.filter import KalmanFilter
from latent_bandits.planning import truncation
from tests.truth import full_system, random_action_set

TERMS = ("constant", "direct", "same_round", "state_weights", "process_noise", "reward_noise")


def started(system, state):
    terms = {name: getattr(system, name) for name in TERMS}
    return lb.System(system.A, system.B, system.C, initial_state=state, **terms)


def literal_rewards(system, sequences):
    """From (..., rounds, p) to (..., rounds)."""
    state, rewards = np.array(system.initial_state), []
    for u in np.moveaxis(np.asarray(sequences, float), -2, 0):
        gains = system.direct + u @ system.same_round + state @ system.C.T
        rewards.append(system.constant + (u * gains).sum(axis=-1) + state @ system.state_weights)
        state = state @ system.A.T + u @ system.B.T
    return np.stack(rewards, axis=-1)


def every_sequence(action_set, rounds):
    return action_set.vectors[np.array(list(itertools.product(range(action_set.size), repeat=rounds)))]


SYSTEM = started(full_system(), [4.0, -9.0, 6.0])
ACTIONS = lb.ActionSet.cube(2).sample(12, np.random.default_rng(0))


def test_rewards_episodes_and_the_filter_follow_the_literal_loop():
    truth = literal_rewards(SYSTEM, ACTIONS)
    assert SYSTEM.rewards(ACTIONS[3:], ACTIONS[:3]) == pytest.approx(truth[3:])
    for _ in range(2):
        assert np.array(SYSTEM.start(12, np.random.default_rng(0)).play(ACTIONS)) == pytest.approx(
            np.array([truth, truth])
        )
    tracker = KalmanFilter(started(full_system(reward_noise=1.0), SYSTEM.initial_state))
    tracker.advance(ACTIONS[:1], truth[:1])
    assert tracker.mean == pytest.approx(SYSTEM.A @ [4, -9, 6] + SYSTEM.B @ ACTIONS[0])


@pytest.mark.parametrize("seed", range(12))
def test_plans_match_enumeration(seed):
    rng = np.random.default_rng(seed)
    system, allowed = started(full_system(seed), 5 * rng.normal(size=3)), random_action_set(rng, 2)
    history, after = rng.normal(size=(seed % 3, 2)), rng.normal(size=2) if seed % 2 else None
    linear, sequences = rng.normal(size=(4, 2)), every_sequence(allowed, 4)
    later = np.zeros((0, 2)) if after is None else np.tile(after, (80, 1))

    def values(plans):
        """What the plans earn, and what they add to the later rounds over doing nothing."""
        whole = np.array([np.vstack([history, each, later]) for each in (*plans, np.zeros((4, 2)))])
        rewards = literal_rewards(system, whole)[:, len(history) :]
        return rewards[:-1].sum(axis=1) - rewards[-1, 4:].sum() + (plans * linear).sum(axis=(1, 2))

    found = lb.plan(system, 4, action_set=allowed, history=history, after=after, linear=linear)
    assert found.optimal
    assert [found.value, *values(found.actions[None])] == pytest.approx([values(sequences).max()] * 2)


def test_a_plan_under_rules_matches_enumeration():
    allowed = lb.ActionSet.product([[0, 1]] * 2)
    sequences = every_sequence(allowed, 5)
    best = literal_rewards(SYSTEM, sequences[sequences.sum(axis=(1, 2)) <= 2]).sum(axis=1).max()
    found = lb.plan(SYSTEM, 5, action_set=allowed, constraints=[lb.Total([1, 1], at_most=2)])
    assert (found.value, found.upper_bound) == pytest.approx((best, best))


@pytest.mark.parametrize("horizon", [0, 1, 50, 10**12])
def test_the_free_response_is_planned_for_at_any_horizon(horizon):
    # Actions do not move this state, so each round takes its sign.
    system = lb.System([[-0.99]], [[0]], [[1]], state_weights=[0.5], initial_state=[3])
    best = 3 * (1 - 0.99**horizon) / 0.01 + 1.5 * (1 - (-0.99) ** horizon) / 1.99
    found = lb.plan(system, horizon)
    assert found.optimal
    assert found.value == pytest.approx(best, rel=1e-11)


def test_the_bound_covers_a_free_response_that_is_cut_off(monkeypatch):
    monkeypatch.setattr(truncation, "_MOST_FREE_ROUNDS", 2)
    found = lb.plan(SYSTEM, 6)
    assert found.value == pytest.approx(literal_rewards(SYSTEM, found.actions).sum())
    assert found.upper_bound >= literal_rewards(SYSTEM, every_sequence(found.action_set, 6)).sum(axis=1).max()
    slow = lb.plan(lb.System([[-0.9]], [[0]], [[1]], initial_state=[1]), 1000)
    assert slow.value < 9 < 10 <= slow.upper_bound


def test_systems_that_differ_only_in_their_start_have_their_own_benchmarks_and_runs(tmp_path):
    for reused, state in ((0, None), (0, [4, -9, 6]), (1, [0, 0, 0])):
        system = started(SYSTEM, state)
        best = literal_rewards(system, every_sequence(lb.ActionSet.cube(2), 4)).sum(axis=1).max()
        assert lb.simulate(system, lb.UniformRandom(), 4).benchmark.value == pytest.approx(best)
        results = lb.experiment(
            systems=system, policies="oracle", horizons=4, seeds=1, out=tmp_path, workers=1
        )
        assert (results.reused, results.to_frame().expected_total[0]) == (reused, pytest.approx(best))


def test_a_plan_made_for_another_start_loses_its_bound():
    arms, system = (
        lb.ActionSet.one_of(2),
        lb.System(0.5 * np.eye(2), np.zeros((2, 2)), np.eye(2), direct=[1, 0]),
    )
    earlier = lb.plan(system, 5, action_set=arms)
    run = lb.simulate(started(system, [0, 3]), lb.UniformRandom(), 5, action_set=arms, benchmark=earlier)
    assert (run.benchmark.value, run.benchmark.upper_bound) == pytest.approx((5, 7.5))


def test_drift_and_switches_start_each_system_in_its_own_state():
    small, share = lb.System([[0.9]], [[1, 0]], [[1], [-1]], initial_state=[7]), np.linspace(0, 1, 5)
    sequences = every_sequence(lb.ActionSet.cube(2), 5)
    switches, drift = lb.environments.Switches([small, SYSTEM], at=[2]), lb.environments.Drift(small, SYSTEM)

    def mixed(actions, weights):
        return (1 - weights) * literal_rewards(small, actions) + weights * literal_rewards(SYSTEM, actions)

    for world, weights in ((switches, share >= 0.5), (drift, share)):
        run = lb.simulate(world, lb.UniformRandom(), 5)
        assert run.expected_rewards == pytest.approx(mixed(run.actions, weights))
        assert run.benchmark.upper_bound >= mixed(sequences, weights).sum(axis=1).max() - 1e-9
    assert drift.stretches(5)[0].system.rewards(ACTIONS) == pytest.approx(mixed(ACTIONS, 0.5))


def test_gymnasium_starts_there_and_does_not_clip_it():
    gymnasium = pytest.importorskip("latent_bandits.integrations.gymnasium")
    environment = gymnasium.LatentBanditEnv(lb.System([[0.5]], [[1]], [[1]], initial_state=[1000]))
    for _ in range(2):
        environment.reset(seed=0)
        assert environment.step(np.array([1]))[0].tolist() == [1, 1000]


def test_files_keep_it(tmp_path):
    SYSTEM.save(path := tmp_path / "system.json")
    assert json.loads(path.read_text())["version"] == 2
    assert lb.System.load(path).initial_state.tolist() == [4, -9, 6]
    path.write_text('{"A": [[0.5]], "B": [[1]], "C": [[1]], "initial_state": [2]}')
    assert lb.System.load(path).value([[1]]) == 2


def test_bad_states_are_refused():
    for state in ([1, 2], [1, 2, np.nan]):
        with pytest.raises(lb.InputError, match="initial_state"):
            started(SYSTEM, state)
    with pytest.raises(lb.LimitError, match="reward must be at most"):
        lb.plan(started(SYSTEM, [1e200, 0, 0]), 10)
