"""The grid in tests/stored/experiment-1-grid, which the first release wrote."""

from dataclasses import dataclass

import latent_bandits as lb
from latent_bandits import SignIteration, UniformRandom


@dataclass(frozen=True)
class Mine:
    shift: int = 1

    def start(self, action_set, horizon=None, seed=0):
        inner = lb.ExploreThenCommit(lags=1, planner=SignIteration()) if horizon > 6 else UniformRandom()
        return inner.start(action_set, horizon, seed + self.shift)


QUICK = {
    "random": "random",
    "etc-brute": lb.ExploreThenCommit(lags=1, planner=lb.BruteForce()),
    "etc-signs": lb.ExploreThenCommit(lags=1, planner=lb.SignIteration()),
}
GRID = {"systems": lb.System.paper(), "horizons": [6, 8], "seeds": 2, "benchmark": lb.BruteForce()}
