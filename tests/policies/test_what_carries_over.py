"""One policy, with no setting changed, on problems in which quite different things carry over."""

import numpy as np
import pytest

import latent_bandits as lb
from benchmarks.learning.arm_policies import BestArm
from benchmarks.learning.literature import CASES
from latent_bandits.estimation.online.autoregression import Autoregression
from latent_bandits.estimation.online.draws import Rounds
from latent_bandits.estimation.online.structures import HiddenState
from tests.truth import cases, learning_system, system_of

CUBE = lb.ActionSet.cube(2)


def played(agent, reward_of, rounds):
    actions = np.zeros((0, agent.ask(1).shape[1]))
    while len(actions) < rounds:
        block = agent.ask(rounds - len(actions))
        actions = np.vstack([actions, block])
        agent.tell(block, reward_of(actions)[-len(block) :])
    return actions


def test_a_slow_state_is_learnt_whole_and_is_no_change():
    # Lever 1 earns 1 at once. Held, lever 0 earns 4 in the end, and nearly half of that after 80 rounds.
    system = lb.System([[0.99]], [[0.04, 0]], [[1], [0]], direct=[0, 1], process_noise=0.01)
    runs = [lb.simulate(system, lb.ThompsonSampling(), 1500, seed=seed) for seed in range(3)]
    assert not any(run.notes for run in runs)
    assert np.median([run.agent.estimate.markov[:, 0, 0].sum() for run in runs]) == pytest.approx(4, rel=0.05)
    assert np.median([run.regret / run.benchmark.value for run in runs]) < 0.15


@pytest.mark.parametrize(
    ("name", "rounds", "prior", "share"),
    [
        ("ar-feedback", 1000, "autoregressive", 0.35),
        ("ar-pricing", 1500, "autoregressive", 0.5),
        ("latent-ar", 200, "wandering", 0.5),
    ],
)
def test_rewards_that_tell_of_the_next_are_reacted_to(name, rounds, prior, share):
    ours, random = (
        lb.simulate(CASES[name].problem, policy, rounds, benchmark=BestArm())
        for policy in (lb.ThompsonSampling(), lb.UniformRandom())
    )
    assert (ours.agent.prior, ours.notes) == (prior, ())
    assert ours.regret < share * random.regret


def test_feedback_pays_with_a_third_of_the_rewards_missing():
    system, noise = system_of(cases("feedback")[0], process_noise=2), np.random.default_rng(0)
    agent, state, earned = lb.ThompsonSampling().start(CUBE), np.zeros(system.order), []
    while len(earned) < 2500:
        rewards = system.play(state, block := agent.ask(100), noise)
        agent.tell(block, np.where(noise.random(len(block)) < 1 / 3, np.nan, rewards))
        earned += rewards.tolist()
    assert agent.system is not None
    assert np.mean(earned[1000:]) > 1.15 * cases("feedback")[0]["open_loop_rate"]


def test_a_log_of_one_action_does_not_keep_it_there():
    system, agent = learning_system("period-2"), lb.ThompsonSampling().start(CUBE)
    held = np.ones((300, 2))
    agent.tell(held, system.rewards(held) + 0.1 * np.random.default_rng(0).normal(size=300))
    actions = played(agent, lambda own: system.rewards(np.vstack([held, own])), 500)
    assert system.rewards(actions)[-100:].mean() > 0.9 * lb.plan(system, 1000).value / 1000


def test_rounds_that_are_off_and_earn_exactly_nothing_do_not_hide_fatigue():
    noise, agent = (
        np.random.default_rng(0).normal(size=200),
        lb.ThompsonSampling().start(lb.ActionSet.product([[0, 1]])),
    )
    system = lb.System([[0.5]], [[0.5]], [[-4]], direct=[3])
    actions = played(agent, lambda own: system.rewards(own) + 0.3 * own[:, 0] * noise[: len(own)], 200)
    assert system.rewards(actions)[100:].mean() > 0.7


def test_a_run_says_when_no_model_fits():
    # A product of three rounds' actions is beyond every prior, though the actions determine it.
    agent, cycle = (
        lb.ThompsonSampling().start(lb.ActionSet.cube(1)),
        np.random.default_rng(0).choice([-1.0, 1], 400),
    )
    actions = np.tile(cycle, 3)
    agent.tell(actions[:, None], actions * np.roll(actions, 1) * np.roll(actions, 2))
    agent.ask(1)
    assert [notice.text[:13] for notice in agent.notices] == ["No model fits"]


@pytest.mark.parametrize("amount", [0, 0.5], ids=["clicks", "purchases"])
def test_arms_that_seldom_pay_are_little_evidence_of_a_hidden_state(amount):
    generator, arms = np.random.default_rng(0), lb.ActionSet.one_of(2)
    actions = arms.sample(3000, generator)
    rounds = Rounds(
        actions, generator.binomial(1, actions @ [0.1, 0.01]) * generator.lognormal(0, amount, 3000)
    )
    # The arms' own variances would be worth about 850 nats.
    hidden, static = HiddenState(arms, {}), Autoregression(arms, 0).draw(rounds, generator)
    assert max(hidden.draw(rounds, generator).log_evidence for _ in range(5)) < static.log_evidence + 50


@pytest.mark.parametrize(
    ("rates", "link"), [([0.02, 0.3], lambda p: np.log(p / (1 - p))), ([0.5, 40], np.log)]
)
def test_clicks_and_counts_are_drawn_on_the_scale_of_their_link(rates, link):
    generator, actions = np.random.default_rng(0), np.eye(2)[np.arange(6000) % 2]
    rewards = generator.binomial(1, actions @ rates) if rates[1] < 1 else generator.poisson(actions @ rates)
    draw = Autoregression(lb.ActionSet.one_of(2), 0).draw(Rounds(actions, 1.0 * rewards), generator)
    effects, observed = draw.forecaster.draws(2000, generator)[:, :2, 0], rewards.reshape(-1, 2).mean(axis=0)
    assert np.diff(effects).mean() == pytest.approx(np.diff(link(observed))[0], rel=0.02)
