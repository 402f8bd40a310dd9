"""Uniform random play."""

from dataclasses import dataclass
from functools import partial
from typing import ClassVar

from latent_bandits.base.seeds import Seed, as_entropy
from latent_bandits.model.action_sets import ActionSet
from latent_bandits.policies.baselines.open_loop import OpenLoopAgent
from latent_bandits.policies.protocol import Past, RandomPlay
from latent_bandits.policies.rounds import random_play


@dataclass(frozen=True)
class UniformRandom:
    """Draw each round's action uniformly from the set. Its expected total is a plan's `baseline`."""

    name: ClassVar[str] = "random"
    random_play: ClassVar[RandomPlay] = RandomPlay()

    def start(self, action_set: ActionSet, horizon: int | None = None, seed: Seed = 0) -> OpenLoopAgent:
        """Start a run.

        Args:
            action_set: What each round may play.
            horizon: The number of rounds, if there is an end.
            seed: Fixes the agent's random choices.

        Returns:
            A fresh agent.
        """
        return OpenLoopAgent(partial(random_play, action_set, as_entropy(seed)), action_set.levers, horizon)

    def random_rounds_left(self, action_set: ActionSet, past: Past, horizon: int | None) -> int | None:
        """How long random play will still last.

        Args:
            action_set: What each round may play.
            past: The rounds so far.
            horizon: The number of rounds, those so far included.

        Returns:
            The number of rewards that it still wants, or None if it plays at random throughout.
        """
        return None
