from dataclasses import replace

import numpy as np
import pytest

import latent_bandits as lb
from benchmarks.learning.systems import sparse_lags
from latent_bandits.estimation.online.autoregression import Autoregression
from tests.truth import full_system, learning_system, random_rounds


@pytest.mark.parametrize(
    "policy", [lb.ThompsonSampling(), lb.ExploreThenCommit()], ids=lambda policy: policy.name
)
@pytest.mark.parametrize("action_set", [lb.ActionSet.cube(2), lb.ActionSet.one_of(3)], ids=repr)
def test_keeps_the_protocol(policy, action_set):
    lb.testing.check_policy(policy, action_set, horizon=70)


@pytest.mark.parametrize("name", ["paper-noisy", "period-4", "slow"])
def test_far_less_regret_than_the_papers_policy(name):
    system = learning_system(name)
    best = lb.plan(system, 8000)
    ours, theirs = (
        lb.simulate(system, policy, 8000, benchmark=best).regret
        for policy in (lb.ThompsonSampling(), lb.ExploreThenCommit())
    )
    assert ours < theirs / 4


def test_a_wrong_prior_that_takes_the_lead_late_is_soon_found_out(monkeypatch):
    draw, upsets = Autoregression.draw, []

    def once_far_ahead(prior, rounds, generator):
        drawn = draw(prior, rounds, generator)
        if upsets or not drawn.forecaster.lags or len(rounds.rewards) < 4000:
            return drawn
        upsets.append(len(rounds.rewards))
        return replace(drawn, log_evidence=drawn.log_evidence + 1e5)

    monkeypatch.setattr(Autoregression, "draw", once_far_ahead)
    run = lb.simulate(learning_system("period-2"), lb.ThompsonSampling(), 12_000)
    assert upsets
    assert run.regret < 0.04 * run.benchmark.value


def test_learns_every_term_on_a_menu():
    action_set = lb.ActionSet.menu([[0, 0], [1, 0], [0, 2], [1, 1]])
    run = lb.simulate(full_system(3, reward_noise=0.3), lb.ThompsonSampling(), 5000, action_set=action_set)
    assert run.regret < 0.03 * (run.benchmark.value - run.benchmark.baseline)


def test_unit_of_the_reward_changes_no_action():
    system = learning_system("period-3")
    moved = lb.System(system.A, system.B, 1000 * system.C, constant=1e6, process_noise=0.05, reward_noise=50)
    plain, other = (lb.simulate(one, lb.ThompsonSampling(), 200) for one in (system, moved))
    assert other.regret / 1000 == pytest.approx(plain.regret, rel=0.3)


def test_starts_from_a_log():
    system = learning_system("period-3")
    actions, rewards = random_rounds(system, 1000)
    agent = lb.ThompsonSampling().start(lb.ActionSet.cube(2))
    agent.tell(actions, rewards)
    block = agent.ask(100)
    assert np.array_equal(block, agent.ask(100))
    assert system.value(block, actions) > 0.95 * lb.plan(system, len(block), history=actions).value
    assert agent.estimate.markov[:5] == pytest.approx(system.response(5).markov, abs=0.02)


@pytest.mark.parametrize(
    "action_set", [lb.ActionSet.cube(1), lb.ActionSet.menu([[2.0]]), lb.ActionSet.cube(2)], ids=repr
)
def test_reward_that_never_varies(action_set):
    agent, played = lb.ThompsonSampling().start(action_set), 0
    while played < 300:
        block = agent.ask(1000)
        assert action_set.contains(block).all()
        agent.tell(block, np.full(len(block), 7.0))
        played += len(block)


def test_eight_levers_are_learnt_in_a_few_hundred_rounds():
    run = lb.simulate(lb.System.random(4, 8, seed=3), lb.ThompsonSampling(), 300)
    assert (run.agent.prior, run.notes) == ("low-order", ())
    assert run.regret_share < 0.3


def test_arms_that_tire_get_their_own_prior():
    run = lb.simulate(lb.environments.rebounding_arms(10), lb.ThompsonSampling(), 400)
    assert run.agent.prior == "self-tiring"
    assert run.regret < 0.15 * run.benchmark.value


def test_a_dead_time_gets_the_free_prior():
    runs = [lb.simulate(sparse_lags(0), lb.ThompsonSampling(), 1500, seed=seed) for seed in range(3)]
    _, typical, _ = sorted(runs, key=lambda run: run.regret)
    assert typical.agent.prior == "free"
    assert typical.regret_share < 0.25


def test_takes_64_levers():
    action_set, agent = lb.ActionSet.cube(64), lb.ThompsonSampling().start(lb.ActionSet.cube(64))
    agent.tell(*random_rounds(lb.System.random(2, 64), 12))
    assert action_set.contains(agent.ask(5)).all()


@pytest.mark.parametrize("place", [2, 200])
def test_a_wild_reward_is_passed_over_and_told(place):
    world = lb.environments.WildRewards(learning_system("period-3"), 1000, at=[place])
    run = lb.simulate(world, lb.ThompsonSampling(), 1000)
    assert [notice.round for notice in run.agent.notices] == [place]
    assert run.regret_share < 0.08


def test_a_swap_of_systems_is_noticed_and_learnt():
    world = lb.environments.Switches([learning_system("period-3"), learning_system("period-4")])
    run = lb.simulate(world, lb.ThompsonSampling(), 2000)
    (notice,) = run.agent.notices
    assert 1000 <= notice.round < 1100
    assert run.regret_share < 0.08


def test_learns_from_clicks():
    generator, agent, played = (
        np.random.default_rng(0),
        lb.ThompsonSampling().start(lb.ActionSet.one_of(2)),
        [],
    )
    while len(played) < 400:
        block = agent.ask(400)
        agent.tell(block, generator.random(len(block)) < block @ [0.1, 0.5])
        played += block[:, 1].tolist()
    assert (np.mean(played) > 0.7, agent.notices) == (True, [])


def test_without_robustness_a_huge_reward_counts():
    actions, rewards = np.eye(2)[np.arange(40) % 2], np.random.default_rng(0).normal(size=40)
    rewards[20] = 1e4
    agents = [lb.ThompsonSampling(robust=robust).start(lb.ActionSet.one_of(2)) for robust in (True, False)]
    for agent in agents:
        agent.tell(actions, rewards)
    assert [len(agent.notices) for agent in agents] == [1, 0]
    assert [np.abs(agent.estimate.rewards(actions)).max() > 100 for agent in agents] == [False, True]


def test_a_word_is_no_switch():
    with pytest.raises(lb.InputError, match="robust must be True or False"):
        lb.ThompsonSampling(robust="no")
    with pytest.raises(lb.InputError, match="paper must be True or False"):
        lb.ExploreThenCommit(paper="no")
