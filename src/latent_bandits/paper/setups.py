"""What the figures share: the systems, the sizes and the seeds, the policy, and summing up repeats."""

import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

import latent_bandits as lb
from latent_bandits.base.seeds import Seed, as_entropy, stream
from latent_bandits.policies.explore_then_commit import CommittingAgent
from latent_bandits.report.figures.style import COLOURS

PLANNER_LABELS = {"sdp-gw": "SDP+GW", "sign-iteration": "SignIter", "exact": "exact"}
PLANNER_COLOURS = dict(zip(PLANNER_LABELS, COLOURS, strict=False))


@dataclass(frozen=True)
class Sizes:
    """How much is run. T is the paper's last round, so a horizon is T + 1.

    Attributes:
        seeds: The repeats behind each point.
        longest_exploration: The largest H of figure 1.
        short_last_rounds: The T of figure 2.
        longest_enumerated: The largest T at which brute force confirms the optimum.
        long_last_rounds: The T of figure 3.
        levers: The p of the theory figure.
    """

    seeds: int
    longest_exploration: int
    short_last_rounds: range
    longest_enumerated: int
    long_last_rounds: tuple[int, ...]
    levers: range


FULL = Sizes(20, 10_000, range(5, 17), 13, tuple(range(200, 1601, 200)), range(1, 6))
QUICK = Sizes(3, 3000, range(7, 17, 3), 10, (200, 400, 600, 800), range(1, 4))


def systems() -> dict[str, lb.System]:
    """The paper's system, where always +1 is optimal, and one whose best plan repeats every three rounds."""
    return {"paper": lb.System.paper(), "period-3": lb.System.random(4, 2, spectral_radius=0.5, seed=0)}


def spawn_seeds(seed: Seed, count: int) -> list[int]:
    """`count` independent seeds. A greater count only adds to them."""
    entropy = as_entropy(seed)
    return [as_entropy(stream(entropy, repeat)) for repeat in range(count)]


class QuietExploreThenCommit(lb.ExploreThenCommit):
    """It gives no `UnderdeterminedWarning`, even in a worker process, which a caller's filter misses."""

    def start(self, action_set: lb.ActionSet, horizon: int | None = None, seed: Seed = 0) -> CommittingAgent:
        with warnings.catch_warnings(action="ignore", category=lb.UnderdeterminedWarning):
            return super().start(action_set, horizon, seed)


def slope(table: pd.DataFrame, x: str, y: str) -> float:
    """The exponent of the power of `x` that best fits the mean of `y`. NaN if a mean is not positive."""
    means = table.groupby(x)[y].mean()
    if (means <= 0).any():
        return float("nan")
    return float(np.polyfit(np.log(means.index.to_numpy(float)), np.log(means.to_numpy(float)), 1)[0])


def draw_mean_and_spread(axes: Axes, table: pd.DataFrame, x: str, y: str, label: str, colour: str) -> Line2D:
    """The mean of `y` at each `x`, in a band of one standard deviation."""
    repeats = table.groupby(x)[y]
    mean, spread = repeats.mean(), repeats.std()
    (line,) = axes.plot(mean, marker="o", markersize=3, color=colour, label=label)
    axes.fill_between(mean.index, mean - spread, mean + spread, color=colour, alpha=0.15, linewidth=0)
    return line
