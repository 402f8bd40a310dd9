"""Simulated logs drawn from a family, so that no list of cases can be tuned to.

Each seed draws a clock, a baseline, a noise, and for each lever a way of being played, an effect and a cost.
Whatever drives both a lever and the reward shows in the dates, so the log can always settle it or say that it
cannot.

`python random_worlds.py FIRST LAST` runs the installed product on those seeds with default settings.
"""

import sys
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.signal import lfilter

LEVEL, NOISE, SETTLING = 1000.0, 30.0, 120
# For each clock: its frequency, the least and most rounds of a log, the horizon, and the latest peak of an
# effect.
CLOCKS = {
    "daily": ("D", 400, 1100, 56, 21),
    "weekly": ("7D", 130, 260, 26, 8),
    "hourly": ("h", 800, 1500, 168, 12),
}


# Effects. Each gives a function from a lever's levels, in units of its usual dose, to what they add in each
# round.
def nothing(rng, latest):
    return lambda x: 0.0 * x


def immediate(rng, latest):
    return lambda x: 1.0 * x


def lingering(rng, latest):
    rate = rng.uniform(0.3, 0.8)
    return lambda x: lfilter([1 - rate], [1, -rate], x)


def delayed(rng, latest):
    bell = np.exp(-0.5 * ((np.arange(40) - rng.uniform(latest / 3, latest)) / (latest / 10)) ** 2)
    return lambda x: lfilter(bell / bell.sum(), [1], x)


def tiring(rng, latest):
    rate = rng.uniform(0.2, 0.6)
    return lambda x: x * (1 - lfilter([0, 0.7 * (1 - rate)], [1, -rate], np.minimum(x, 1)))


def saturating(rng, latest):
    carried, half = lingering(rng, latest), rng.uniform(0.4, 1.5)
    return lambda x: (1 + half) * carried(x) / (carried(x) + half)


# Baselines. Each gives what it adds to the reward, and how busy each round is known to be, from 0 to 1.
def flat(rng, times):
    return np.zeros(len(times)), np.zeros(len(times))


def wandering(rng, times):
    return np.cumsum(rng.normal(0, NOISE / 5, len(times))), np.zeros(len(times))


def cyclic(rng, times):
    """By the hour in an hourly log, and otherwise by the season."""
    hourly = times.hour.any()
    busy = (
        times.hour.isin([12, 13, 18, 19, 20]) * 1.0
        if hourly
        else np.sin(np.pi * times.day_of_year / 365) ** 2
    )
    return 6 * NOISE * np.asarray(busy), np.asarray(busy)


def peaks(rng, times):
    """Weekends in an hourly log, and otherwise the same three weeks of each year."""
    weeks = times.isocalendar().week.isin(rng.choice(np.arange(1, 53), 3, replace=False)).to_numpy(float)
    busy = (times.day_of_week >= 5) * 1.0 if times.hour.any() else weeks
    return 10 * NOISE * busy, busy


def slump(rng, times):
    """Once, for a tenth of the log. Levers that follow the calendar are paused for it."""
    start = rng.uniform(0.2, 0.7) * len(times)
    shut = (np.arange(len(times)) >= start) & (np.arange(len(times)) < start + len(times) / 10)
    return -10 * NOISE * shut, -1.0 * shut


# Ways to play a lever. Each gives where it is on.
def by_chance(rng, busy):
    return rng.random(len(busy)) < rng.uniform(0.25, 0.5)


def in_campaigns(rng, busy):
    return (np.cumsum(rng.random(len(busy)) < 0.2) + rng.integers(2)) % 2 == 1


def with_the_calendar(rng, busy):
    return rng.random(len(busy)) < np.where(busy < 0, 0, 0.85 if busy.min() < 0 else 0.25 + 0.65 * busy)


# How an effect of a given size reaches the reward. Each gives the rewards, and the share of the effect that
# holds from now on.
def steadily(rng, effect):
    return effect, 1.0


def in_rare_wins(rng, effect):
    return effect * (rng.random(len(effect)) < 0.1) * rng.uniform(7, 13, len(effect)), 1.0


def until_worn_out(rng, effect):
    share = np.linspace(0, 1, len(effect))
    return effect * np.clip((0.72 - share) / rng.choice([0.001, 0.5]), 0, 1), 0.0


def gaussian(rng, rounds):
    return rng.normal(0, NOISE, rounds)


def heavy_tailed(rng, rounds):
    return NOISE * 0.6 * rng.standard_t(3, rounds)


def one_typo(rng, rounds):
    return gaussian(rng, rounds) + 9 * LEVEL * (np.arange(rounds) == rng.integers(rounds))


INGREDIENTS = {
    "baseline": [flat, wandering, cyclic, peaks, slump],
    "play": [by_chance, by_chance, in_campaigns, with_the_calendar],
    "effect": [nothing, immediate, lingering, delayed, tiring, saturating],
    "arrival": [steadily] * 4 + [in_rare_wins, until_worn_out],
    "noise": [gaussian, gaussian, heavy_tailed, one_typo],
}


@dataclass
class World:
    """`net[lever](levels)` is what a lever earns in each round from now on, less its cost."""

    log: pd.DataFrame
    costs: dict
    net: dict
    horizon: int
    made_of: frozenset

    def gain(self, lever, levels):
        """Over going on as the log did, counting what the levels do to the rounds after them."""
        past, net = self.log[lever].to_numpy(float), self.net[lever]
        usual = np.full(len(levels) + SETTLING, past.mean())
        played, held = net(np.r_[past, levels, usual[:SETTLING]]), net(np.r_[past, usual])
        return (played - held).sum() - len(levels) * (net(past)[40:].mean() - held[-1])

    def true_gain(self, schedule):
        return sum(self.gain(lever, schedule[lever].to_numpy(float)) for lever in self.costs)

    def reference_gain(self):
        """That of the best steady or short, even pattern within the log's range, given the truth."""
        best, rounds = 0.0, np.arange(self.horizon)
        patterns = [rounds % period < on for period in (1, 2, 3, 4) for on in range(1, period + 1)]
        for lever in self.costs:
            doses = np.unique(self.log[lever].quantile(np.linspace(0, 0.98, 15), interpolation="nearest"))
            best += max(self.gain(lever, dose * pattern) for dose in doses for pattern in patterns)
        return best


def draw(seed, ingredients=INGREDIENTS):
    rng, made_of = np.random.default_rng(seed), set()

    def pick(kind):
        chosen = ingredients[kind][rng.integers(len(ingredients[kind]))]
        made_of.add(chosen.__name__)
        return chosen

    clock = rng.choice(list(CLOCKS), p=[0.5, 0.35, 0.15])
    frequency, least, most, horizon, latest = CLOCKS[clock]
    times = pd.date_range("2021-01-04", periods=rng.integers(least, most), freq=frequency)
    baseline, busy = pick("baseline")(rng, times)
    rewards, log, costs, net = LEVEL + baseline + pick("noise")(rng, len(times)), {"time": times}, {}, {}
    for lever in "ab"[: rng.integers(1, 3)]:
        on, is_spend = pick("play")(rng, busy), rng.random() < 0.4
        dose = 100.0 if is_spend else 1.0
        log[lever] = (on * rng.uniform(50, 150, len(on))).round() if is_spend else on * 1
        size, shape = rng.uniform(2, 5) * NOISE, pick("effect")(rng, latest)
        added, lasting = pick("arrival")(rng, size * shape(log[lever] / dose))
        rewards, costs[lever] = rewards + added, size / dose * rng.choice([0.3, 0.5, 1.6], p=[0.4, 0.4, 0.2])
        net[lever] = lambda x, a=lasting * size, f=shape, d=dose, c=costs[lever]: a * f(x / d) - c * x
    return World(
        pd.DataFrame(log).assign(y=rewards.round(1)), costs, net, horizon, frozenset({*made_of, str(clock)})
    )


def trial(seeds, ingredients=INGREDIENTS):
    """A row for each world.

    `overpromises`: the gain's lower end is above both 0 and the truth. `harms`: it promises a gain and makes
    a loss. `earns`: the true gain as a share of the reference, from -1 to 1. A refusal to advise earns 0.
    """
    import latent_bandits as lb

    rows = []
    for seed in seeds:
        world = draw(seed, ingredients)
        model = lb.learn(world.log, actions=list(world.costs), reward="y", time="time")
        advice = lb.advise(model, world.horizon, costs=world.costs)
        low, truth = advice.over_log.low, world.true_gain(advice.to_frame())
        rows.append(
            {
                "seed": seed,
                "made_of": world.made_of,
                "promises": low > 0,
                "overpromises": low > max(truth, 0),
                "harms": low > 0 > truth,
                "earns": np.clip(truth / max(world.reference_gain(), 1e-9), -1, 1)
                if np.isfinite(low)
                else 0.0,
            }
        )
    return pd.DataFrame(rows)


def by_ingredient(rows):
    groups = rows.explode("made_of").groupby("made_of")
    return groups[["promises", "overpromises", "harms", "earns"]].mean().assign(worlds=groups.size())


if __name__ == "__main__":
    rows = trial(range(int(sys.argv[1]), int(sys.argv[2]) + 1))
    print(by_ingredient(rows).round(2), rows.iloc[:, 2:].mean().round(3).to_dict(), sep="\n")
