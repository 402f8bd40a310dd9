"""Starting a fresh agent for each block, so that a study needs no state but its rounds."""

from collections.abc import Sequence
from dataclasses import replace

from latent_bandits.base.seeds import stream
from latent_bandits.policies.baselines.uniform_random import UniformRandom
from latent_bandits.policies.explore_then_commit import ExploreThenCommit
from latent_bandits.policies.kalman import KalmanPlanning
from latent_bandits.policies.kalman_learner import Learner
from latent_bandits.policies.names import named_policy
from latent_bandits.policies.protocol import Policy
from latent_bandits.policies.thompson import ThompsonSampling, random_start
from latent_bandits.study.history import adjusted_rounds, usable
from latent_bandits.study.ledger import Block
from latent_bandits.study.rounds import Round
from latent_bandits.study.settings import Settings

# A block at most doubles the history, so that even a policy that commits comes to see the late rewards.
_SHORTEST_CAP, _LONGEST_CAP = 64, 4096


def check_policy(settings: Settings) -> None:
    """Refuse now what would fail at the first `ask`."""
    _policy(settings, []).start(settings.action_set(), settings.horizon)


def next_block(settings: Settings, rounds: Sequence[Round], warm_up: int | None, first: int) -> Block:
    """The policy's actions from round `first` on, after `rounds`."""
    most, horizon = min(max(len(rounds), _SHORTEST_CAP), _LONGEST_CAP), None
    if settings.horizon is not None:
        most, horizon = min(most, settings.horizon - first), len(rounds) + settings.horizon - first
    agent = _policy(settings, rounds).start(settings.action_set(), horizon, stream(settings.seed, first))
    if rounds:
        agent.tell(*adjusted_rounds(settings, rounds, warm_up))
    return Block(first, list(map(tuple, agent.ask(most).tolist())))


def exploration_left(
    settings: Settings, rounds: Sequence[Round], warm_up: int | None, first: int
) -> int | None:
    """How many more rewards the policy wants before it stops playing at random. None if it never stops."""
    policy, rewards = _policy(settings, rounds), int(usable(rounds, warm_up).sum())
    match policy:
        case ThompsonSampling():
            return max(random_start(settings.action_set()) - rewards, 0)
        case ExploreThenCommit() if settings.horizon is not None:
            return max(policy.schedule(len(rounds) + settings.horizon - first)[0] + 1 - len(rounds), 0)
        case KalmanPlanning():
            return max(Learner(settings.action_set(), settings.seed).next_fit - len(rounds), 0)
        case UniformRandom():
            return None
    return 0


def _policy(settings: Settings, rounds: Sequence[Round]) -> Policy:
    policy = named_policy(settings.policy, settings=settings.policy_settings)
    if isinstance(policy, ExploreThenCommit) and settings.horizon is not None:
        # It fits its rounds of exploration alone, so those must cover the whole of a long log.
        logged = sum(known.logged for known in rounds)
        return replace(policy, exploration=max(policy.schedule(logged + settings.horizon)[0], logged - 1))
    return policy
