"""Simulated switchback experiments."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import latent_bandits as lb


def rewards_of(table, units, lift, noise, memory, correlation, rng):
    """The effect builds up over `memory` rounds after the switch, and fades as slowly."""
    on = table.lever.to_numpy(float).reshape(units, -1)
    shape = 0.7 ** np.arange(memory + 1)
    shocks = rng.normal(0, noise * np.sqrt(1 - correlation**2), (units, on.shape[1] + 100))
    errors = lfilter([1], [1, -correlation], shocks)[:, 100:]
    return (lift * lfilter(shape / shape.sum(), [1], on) + errors + rng.normal(100, 30, (units, 1))).ravel()


def detection_rates(trials, *, lift, noise, memory=0, correlation=0.0, **sizes):
    """The design, and how often its own analysis finds the lift: when it is there, and when it is not."""
    rng, found = np.random.default_rng(0), np.zeros(2)
    for seed in range(trials):
        design = lb.design(lift=lift, noise=noise, memory=memory, correlation=correlation, seed=seed, **sizes)
        table = design.to_frame()
        for place, true in enumerate((lift, 0)):
            rewards = rewards_of(table, design.units, true, noise, memory, correlation, rng)
            (row,) = design.analyse(table.assign(reward=rewards)).itertuples()
            found[place] += row.low > 0 or (not true and row.high < 0)
    return design, *(found / trials)


class Markets(NamedTuple):
    """Sales in markets whose log sizes have the deviation `spread`, with `shared` shocks that last for days.

    Each market has noise of 2% too, with the `correlation` from day to day, or else its sales are `counts`.
    """

    units: int = 14
    spread: float = 0.8
    shared: float = 0.08
    correlation: float = 0.0
    counts: bool = False
    lift: float = 0.01

    def sales(self, sizes, days, rng, factors=1.0):
        def lasting(rows, correlation):
            shocks = np.sqrt(1 - correlation**2) * rng.normal(size=(rows, days + 50))
            return lfilter([1], [1, -correlation], shocks)[:, 50:]

        means = sizes[:, None] * np.exp(self.shared * lasting(1, 0.8))
        if self.counts:
            return rng.poisson(means.ravel() * factors)
        return (means * np.exp(0.02 * lasting(self.units, self.correlation))).ravel() * factors

    def learnt(self, rng):
        """A model of 105 days in which ads did nothing, and the markets' sizes."""
        sizes = (50 if self.counts else 2500) * rng.lognormal(0, self.spread, self.units)
        log = pd.MultiIndex.from_product(
            [range(self.units), pd.date_range("2024-01-01", periods=105)], names=["geo", "date"]
        ).to_frame(index=False)
        log = log.assign(ads=rng.integers(2, size=len(log)), sales=self.sales(sizes, 105, rng))
        return lb.learn(log, actions="ads", reward="sales", unit="geo", time="date"), sizes

    def detection_rates(self, design, sizes, trials, rng):
        """How often its analysis finds the lift, which is a share of each market's sales, or a false one."""
        table, found = design.to_frame(), np.zeros(2)
        for _ in range(trials):
            for place, true in enumerate((self.lift, 0)):
                sales = self.sales(sizes, design.rounds, rng, 1 + true * table.ads.to_numpy(float))
                (row,) = design.analyse(table.assign(sales=sales)).itertuples()
                found[place] += row.low > 0 or (not true and row.high < 0)
        return found / trials
