"""How often a daily look at the lift ever misleads, when the messages have no effect or a known one."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.special import expit
from scipy.stats import t as student

from benchmarks.public_data import data_file, why_missing
from benchmarks.tables import TEXT, Table
from latent_bandits.base.arrays import Floats
from latent_bandits.study.units.lift import LEVEL, Comparison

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


def looks(rewards: Floats, held_out: np.ndarray) -> Floats:
    """The estimate and the interval that `status` gives after each day, once it gives one."""
    days, units = np.nonzero(~np.isnan(rewards))
    comparison = Comparison(
        units, days, rewards[days, units], np.zeros(len(days)), held_out, np.full(len(held_out), np.nan)
    )
    lifts = (comparison.lift(last_round=day) for day in range(len(rewards)))
    return np.reshape([(lift.estimate, lift.low, lift.high) for lift in lifts if lift is not None], (-1, 3))


def t_test_alarms(rewards: Floats, held_out: np.ndarray) -> bool:
    """Whether Welch's test on each unit's mean so far ever rejects."""
    means = np.nancumsum(rewards, axis=0) / np.maximum(np.cumsum(~np.isnan(rewards), axis=0), 1)
    groups = means[:, held_out], means[:, ~held_out]
    error = np.sqrt(sum(group.var(axis=1, ddof=1) / group.shape[1] for group in groups))
    apart = np.abs(groups[0].mean(axis=1) - groups[1].mean(axis=1))
    return bool((apart > student.ppf((1 + LEVEL) / 2, held_out.sum() - 1) * error).any())


def measure(quick: bool) -> list[Table]:
    trials, rows = 10 if quick else 200, []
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
    return [Table("Trials with a false alarm", caption, columns, rows)]
