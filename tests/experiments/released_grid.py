"""The grid in tests/stored/experiment-1-grid, which release 0.1.0 wrote. An edit here changes its keys."""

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
OTHERS = {
    **{name: name for name in ("thompson", "kalman", "kalman-known", "linucb", "dynlin-ucb")},
    **{name: name for name in ("oracle", "best-constant")},
    **{f"etc-{kind.name}": lb.ExploreThenCommit(planner=kind()) for kind in (lb.Auto, lb.Exact, lb.Periodic)},
    "etc-sdp": lb.ExploreThenCommit(planner=lb.SdpGw()),
}
GRID = {"systems": lb.System.paper(), "horizons": [6, 8], "seeds": 2, "benchmark": lb.BruteForce()}
