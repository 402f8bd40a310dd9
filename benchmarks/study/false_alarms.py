"""How often a daily look at the lift ever misleads, when the messages have no effect or a known one."""

import multiprocessing
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit
from scipy.stats import t as student

from benchmarks.public_data import data_file, why_missing
from benchmarks.tables import TEXT, Table
from latent_bandits.base.arrays import Floats
from latent_bandits.study.monitoring.lift import LEVEL, Comparison

TITLE = "A daily look at the lift"
DAYS = 120
Generator = np.random.Generator


def clicks(generator: Generator, units: int, level: float = -1.5) -> Floats:
    return 1.0 * (generator.random((DAYS, units)) < expit(level + 0.6 * generator.standard_normal(units)))


def sales(generator: Generator, units: int) -> Floats:
    """Of very unlike size, with shared shocks, a trend and levels that wander."""
    walks = np.cumsum(0.03 * generator.standard_normal((DAYS, units)), axis=0)
    shocks = 0.2 * generator.standard_normal((DAYS, 1)) + np.linspace(0, 0.5, DAYS)[:, None]
    return generator.poisson(np.exp(4 + generator.standard_normal(units) + walks + shocks)).astype(np.float64)


def coming_and_going(generator: Generator, units: int) -> Floats:
    """Clicks that rise over time, of users who each stay for some weeks."""
    days, first = np.arange(DAYS)[:, None], generator.integers(-20, DAYS, units)
    rewards = 1.0 * (
        generator.random((DAYS, units)) < expit(-2 + days / 60 + generator.standard_normal(units))
    )
    return np.where((days >= first) & (days < first + generator.integers(10, 60, units)), rewards, np.nan)


# The units, how many of them are held out, and their rewards by day.
TRIALS: dict[str, tuple[int, int, Callable[[Generator, int], Floats]]] = {
    "Clicks of unlike users": (200, 20, clicks),
    "Clicks of like users": (200, 20, lambda generator, units: 1.0 * (generator.random((DAYS, units)) < 0.2)),
    "Rare clicks": (200, 20, lambda generator, units: clicks(generator, units, -5)),
    "Rare, skewed purchases": (
        200,
        20,
        lambda generator, units: clicks(generator, units, -3) * generator.lognormal(3, 1.2, (DAYS, units)),
    ),
    "Sales of unlike stores": (24, 6, sales),
    "Users who come and go": (400, 80, coming_and_going),
}


class Purchases(NamedTuple):
    """Log-normal, with a mean of 1. The policy multiplies their `rate` and `size`, and spends `cost` a day.

    Attributes:
        sigma: The deviation of the logarithm of a purchase.
        unlike: That of a unit's own size.
        noise: That of a normal reward which is added on every day.
    """

    units: int = 100
    held_out: int = 10
    chance: float = 0.05
    sigma: float = 1.5
    rate: float = 1.0
    size: float = 1.0
    unlike: float = 0.0
    noise: float = 0.0
    cost: float = 0.0

    def trial(self, generator: Generator, days: int = DAYS) -> tuple[Floats, float]:
        """The looks, and the true lift of these units net of costs."""
        held_out, shape = np.arange(self.units) < self.held_out, (days, self.units)
        sizes = generator.lognormal(-(self.unlike**2) / 2, self.unlike, self.units)
        bought = generator.random(shape) < self.chance * np.where(held_out, 1, self.rate)
        amounts = generator.lognormal(-(self.sigma**2) / 2, self.sigma, shape)
        rewards = bought * amounts * sizes * np.where(held_out, 1, self.size)
        rewards += self.noise * generator.standard_normal(shape)
        costs = 2 * self.cost * ~held_out * (generator.random(shape) < generator.random(self.units))
        truth = self.chance * sizes.mean() * (self.rate * self.size - 1) - self.cost
        return looks(rewards, held_out, costs), truth


EFFECTS = {
    "Rate cut to a fifth, σ = 1": Purchases(sigma=1, rate=0.2),
    "Rate cut to a fifth, σ = 2": Purchases(sigma=2, rate=0.2),
    "Size cut to a fifth, σ = 1": Purchases(sigma=1, size=0.2),
    "Size cut to a fifth, σ = 2": Purchases(sigma=2, size=0.2),
    "Rate raised fivefold": Purchases(rate=5),
    "Size raised fivefold": Purchases(size=5),
    "Size cut, on 1% of days": Purchases(chance=0.01, size=0.2),
    "Size cut, few held out": Purchases(30, 3, size=0.2),
    "Size cut, half held out": Purchases(100, 50, size=0.2),
    "Size raised, half held out": Purchases(100, 50, size=5),
    "Size cut, many held out, σ = 2": Purchases(400, 200, sigma=2, size=0.2),
    "Size cut, unlike units": Purchases(size=0.2, unlike=1),
    "Size cut, beside daily noise": Purchases(size=0.2, noise=0.02),
    "Clicks cut to a fifth": Purchases(sigma=0, rate=0.2),
    "Rate cut, net of costs": Purchases(rate=0.2, cost=0.01),
    "Size cut, net of costs": Purchases(size=0.2, cost=0.01),
}


def public_trials() -> dict[str, tuple[int, int, Callable[[Generator, int], Floats]]]:
    """Real sales, in which units that are held out after the fact cannot differ but by chance."""
    if why_missing("rossmann.parquet", "cheese.csv"):
        return {}
    stores = pd.read_parquet(data_file("rossmann.parquet")).pivot(
        index="Date", columns="Store", values="Sales"
    )
    cheese = pd.read_csv(data_file("cheese.csv"))
    weeks = cheese.assign(week=cheese.groupby("RETAILER").cumcount()).pivot(
        index="week", columns="RETAILER", values="VOLUME"
    )

    def stretch(generator: Generator, _: int) -> Floats:
        return stores.to_numpy(np.float64)[generator.integers(len(stores) - DAYS) :][:DAYS]

    return {
        "Real: Rossmann's stores": (stores.shape[1], 10, stretch),
        "Real: cheese retailers, by week": (weeks.shape[1], 9, lambda *_: weeks.to_numpy(np.float64)),
    }


def looks(rewards: Floats, held_out: np.ndarray, costs: Floats | None = None) -> Floats:
    """The estimate and the interval that `status` gives after each day, once it gives one."""
    days, units = np.nonzero(~np.isnan(rewards))
    spent = np.zeros(len(days)) if costs is None else costs[days, units]
    comparison = Comparison(units, days, rewards[days, units], spent, held_out, np.zeros((len(held_out), 0)))
    lifts = (comparison.lift(net=True, last_round=day) for day in range(len(rewards)))
    return np.reshape([(lift.estimate, lift.low, lift.high) for lift in lifts if lift is not None], (-1, 3))


def t_test_alarms(rewards: Floats, held_out: np.ndarray) -> bool:
    """Whether Welch's test on each unit's mean so far ever rejects."""
    means = np.nancumsum(rewards, axis=0) / np.maximum(np.cumsum(~np.isnan(rewards), axis=0), 1)
    groups = means[:, held_out], means[:, ~held_out]
    error = np.sqrt(sum(group.var(axis=1, ddof=1) / group.shape[1] for group in groups))
    apart = np.abs(groups[0].mean(axis=1) - groups[1].mean(axis=1))
    return bool((apart > student.ppf((1 + LEVEL) / 2, held_out.sum() - 1) * error).any())


def measure(quick: bool) -> list[Table]:
    trials = 10 if quick else 200
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        return [job.result() for job in [pool.submit(table, trials) for table in (_false_alarms, _misses)]]


def _misses(trials: int) -> Table:
    rows = []
    for name, world in EFFECTS.items():
        outcomes = []
        for seed in range(trials):
            shown, truth = world.trial(np.random.default_rng([seed, world.units]))
            _, low, high = shown.T
            half_width = (high[-1] - low[-1]) / 2 / abs(truth) if len(shown) else np.inf
            outcomes.append((((low > truth) | (high < truth)).any(), DAYS - len(shown), half_width))
        missed, waited, widths = np.transpose(outcomes)
        rows.append(
            {
                "Effect": name,
                "Units": world.units,
                "Held out": world.held_out,
                "Missed": missed.mean(),
                "Days without": np.median(waited),
                "Last half-width": np.median(widths),
            }
        )
    columns = {"Effect": TEXT, "Units": "d", "Held out": "d", "Missed": ".1%"}
    caption = (
        f"Simulated: {trials} trials of {DAYS} days, on other seeds than those on which the interval was "
        "tuned. A unit buys on 5% of days, and the amount is log-normal with σ = 1.5, unless the row says "
        f"otherwise. A trial misses if the {LEVEL:.0%} interval leaves out the true lift on any day. The "
        "days without an interval and the half-width, as a share of the true lift, are medians."
    )
    columns |= {"Days without": ".0f", "Last half-width": ".0%"}
    return Table("Trials that miss a true lift", caption, columns, rows)


def _false_alarms(trials: int) -> Table:
    rows = []
    for name, (units, held, draw) in (TRIALS | public_trials()).items():
        outcomes = []
        for seed in range(trials):
            generator = np.random.default_rng([seed, units])
            rewards, held_out = draw(generator, units), generator.permutation(units) < held
            _, low, high = looks(rewards, held_out).T
            half_width = (high[-1] - low[-1]) / 2 / np.nanmean(rewards)
            outcomes.append((((low > 0) | (high < 0)).any(), t_test_alarms(rewards, held_out), half_width))
        ours, plain, width = np.mean(outcomes, axis=0)
        rows.append(
            {
                "Rewards": name,
                "Units": units,
                "Held out": held,
                "The study": ours,
                "Daily t-test": plain,
                "Last half-width": width,
            }
        )
    columns = {
        "Rewards": TEXT,
        "Units": "d",
        "Held out": "d",
        "The study": ".1%",
        "Daily t-test": ".1%",
        "Last half-width": ".0%",
    }
    caption = (
        f"With no true effect, and simulated unless marked as real: {trials} trials of {DAYS} days each, or "
        f"of the 68 weeks of the cheese data. A false alarm is any day on which the {LEVEL:.0%} interval "
        "leaves out zero, on either side. Without an effect the rewards do not depend on the actions, so "
        "they go straight to the code behind `status`, and no policy runs. The half-width is a share of "
        "the mean reward."
    )
    return Table("Trials with a false alarm", caption, columns, rows)
