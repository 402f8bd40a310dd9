"""Simulated worlds to test a policy in: named systems, systems that change, and unruly rewards.

>>> import latent_bandits as lb
>>> world = HeavyTails(Switches([paper(), period_3()]))
>>> lb.simulate(world, lb.UniformRandom(), horizon=200).regret > 0
True
"""

from latent_bandits.environments.changing import Drift, Switches
from latent_bandits.environments.disturbances import HeavyTails, WildRewards
from latent_bandits.environments.named import autoregressive_arms, paper, period_3, rebounding_arms
from latent_bandits.model.environment import Episode, Stretch

__all__ = [
    "Drift",
    "Episode",
    "HeavyTails",
    "Stretch",
    "Switches",
    "WildRewards",
    "autoregressive_arms",
    "paper",
    "period_3",
    "rebounding_arms",
]
