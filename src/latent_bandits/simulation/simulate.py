"""One run of a policy, and its regret."""

import copy
import time
from dataclasses import replace

import numpy as np

from latent_bandits.base import progress
from latent_bandits.base.arrays import Floats
from latent_bandits.base.checks import as_count
from latent_bandits.base.errors import InputError, LimitError
from latent_bandits.base.seeds import Seed, as_entropy, stream
from latent_bandits.model.action_sets import ActionSet
from latent_bandits.model.environment import CheckedEpisode, Environment, action_set_for, as_environment
from latent_bandits.model.sequence import ActionSequence
from latent_bandits.planning.problem import Planner
from latent_bandits.planning.result import Plan
from latent_bandits.policies.protocol import Agent, Policy, agent_seed, as_policy
from latent_bandits.policies.rounds import asked_block, check_allowed
from latent_bandits.simulation.benchmark import Benchmark, benchmark_plan, is_policy, valued
from latent_bandits.simulation.named_policies import as_benchmark
from latent_bandits.simulation.run import Run

MAX_NUMBERS = 2**29
_LONGEST_BLOCK = 2**20
# Agents that ask one round at a time would spend longer being checked than playing.
_CHECKED_TOGETHER = 1024


def simulate_against(
    benchmark: Benchmark,
    system: Environment,
    policy: Policy,
    horizon: int,
    seed: Seed,
    action_set: ActionSet | None,
    planned: Plan | None = None,
) -> Run:
    """`simulate`, for a caller that may hold the `benchmark_plan` already."""
    as_policy(policy)
    horizon, entropy = as_count("horizon", horizon), as_entropy(seed)
    if horizon * (system.levers + 2) > MAX_NUMBERS:
        raise LimitError(
            f"A run on {system.levers} levers has at most {MAX_NUMBERS // (system.levers + 2):,} rounds, "
            f"but horizon is {horizon:,}."
        )
    action_set = action_set_for(system, action_set)
    began = time.process_time()
    agent = policy.start(action_set, horizon=horizon, seed=agent_seed(entropy))
    paused = time.process_time()
    best = benchmark_plan(benchmark, system, horizon, action_set) if planned is None else planned
    rival = benchmark if is_policy(benchmark) else None
    if rival is None:
        # A plan meets the run's own noise too, in case the environment draws its course from that.
        best, best_rewards = valued(best, system, horizon, noise_for(entropy))
    else:
        its_agent = rival.start(action_set, horizon=horizon, seed=agent_seed(entropy))
        its_actions, _, best_rewards = _play(system, rival, its_agent, horizon, action_set, entropy)
        best = replace(best, sequence=ActionSequence.listed(its_actions), value=float(best_rewards.sum()))
    resumed = time.process_time()
    actions, rewards, expected = _play(system, policy, agent, horizon, action_set, entropy)
    seconds = paused - began + time.process_time() - resumed
    return Run(system, policy, agent, actions, rewards, expected, best, seconds, best_rewards, rival)


def noise_for(seed: int) -> np.random.Generator:
    return stream(seed, 1)


def _play(
    system: Environment, policy: Policy, agent: Agent, horizon: int, action_set: ActionSet, seed: int
) -> tuple[Floats, Floats, Floats]:
    """The actions, the rewards and the expected rewards."""
    actions, rewards, expected = np.empty((horizon, action_set.levers)), np.empty(horizon), np.empty(horizon)
    episode, see_state = CheckedEpisode(system, horizon, noise_for(seed)), getattr(agent, "see_state", None)
    played = checked = 0
    with progress.task("Simulating", horizon) as advance:
        while played < horizon:
            if see_state is not None:
                see_state(copy.deepcopy(episode.state))
            most = min(horizon - played, _LONGEST_BLOCK)
            block = asked_block(policy, agent, most, action_set.levers, played)
            rounds = slice(played, played + len(block))
            actions[rounds], played = block, rounds.stop
            if not checked or played - checked >= _CHECKED_TOGETHER or played == horizon:
                check_allowed(policy, action_set, actions[checked:played], checked)
                advance(played - checked)
                checked = played
            earned, expected[rounds] = episode.play(block)
            rewards[rounds] = earned
            agent.tell(block, earned)
    if (unknown := np.isnan(expected)).any():
        raise InputError(
            f"An expected reward must be a number, but the environment gave NaN in round {unknown.argmax()}."
        )
    return actions, rewards, expected


def simulate(
    system: Environment,
    policy: Policy,
    horizon: int,
    *,
    seed: Seed = 0,
    action_set: ActionSet | None = None,
    benchmark: Plan | Planner | Policy | str = "auto",
) -> Run:
    """Run `policy` on `system` for `horizon` rounds, and measure its regret.

    >>> import latent_bandits as lb
    >>> run = simulate(lb.System.paper(), lb.ExploreThenCommit(), horizon=2000)
    >>> 0 < run.regret < 0.1 * run.benchmark.value
    True

    Args:
        system: The true system, which starts from its initial state, or any other `Environment`.
        policy: An object with a `start` method, as `Policy` describes.
        horizon: The number of rounds.
        seed: Fixes the noise and the agent's choices. Every policy meets the same noise for one seed.
        action_set: What the policy and the benchmark choose from. The default is the environment's own
            `action_set`, or else the ±1 cube.
        benchmark: The plan to measure regret against, or the planner that makes it. Its bound is tightened
            towards a gap of 0.2%, and a named planner plans each system and horizon only once. Where
            the system changes, the planner plans each stretch. An environment that names no system has only
            its own benchmark or a `Plan`, and without either the regret is NaN.
            Or a policy, such as `StateFeedback`, or the name of one. It plays the same environment with the
            same noise and seed, and regret is against its expected rewards.

    Returns:
        The actions, the rewards and the regret, with the agent as it ended.

    Raises:
        InputError: An argument is not valid, a benchmark plan does not suit the run, the agent asks for
            actions of the wrong shape or outside the action set, or the environment breaks its protocol.
        LimitError: horizon × (p + 2) is above 2²⁹, or the policy or the benchmark's planner is past a limit.
    """
    as_environment("system", system)
    return simulate_against(as_benchmark(benchmark, system), system, policy, horizon, seed, action_set)
