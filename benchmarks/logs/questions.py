"""Whether contributions hold the truth, and designed experiments reach their power, in simulation."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np

import latent_bandits as lb
from benchmarks.tables import TEXT, Table
from latent_bandits.base.threads import single_threaded_blas
from tests.advice.switchbacks import Markets, detection_rates
from tests.advice.worlds import WORLDS, true_contributions

TITLE = "Contributions and experiments"
_EXPERIMENTS = [
    {"lift": lift, "memory": memory, "correlation": correlation, "units": units}
    for units, lift in ((1, 2.0), (40, 0.5))
    for memory, correlation in ((0, 0.0), (5, 0.0), (5, 0.6))
]
_REPEATS = 20
_MARKETS = {
    "Unlike sizes, shared shocks": Markets(),
    "Very unlike sizes, shared shocks": Markets(spread=1.5),
    "Somewhat unlike sizes, shared shocks": Markets(spread=0.3),
    "Equal sizes, shared shocks": Markets(spread=0),
    "Unlike sizes": Markets(shared=0),
    "Very unlike sizes": Markets(spread=1.5, shared=0),
    "Equal sizes": Markets(spread=0, shared=0),
    "Unlike sizes, shared shocks, lasting noise": Markets(correlation=0.8),
    "Counts of unlike size, shared shocks": Markets(counts=True, lift=0.03),
    "Three markets, shared shocks": Markets(units=3),
    "One market with shocks": Markets(units=1, lift=0.03),
}


def measure(quick: bool) -> list[Table]:
    seeds, trials = range(2 if quick else 40), 10 if quick else 1000
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as executor:
        contributions = list(executor.map(partial(_contributions, seeds), WORLDS))
        experiments = list(executor.map(partial(_power, trials), _EXPERIMENTS))
        markets = list(executor.map(partial(_power_from_logs, seeds), _MARKETS))
    return [
        Table(
            "Contributions",
            f"Each world of `tests/advice/worlds.py` gives {len(seeds)} simulated logs, fitted with the "
            "default settings. Over all their levers, the table has the share of finite 90% intervals that "
            "hold the true contribution, and the median error as a share of it.",
            {"World": TEXT, "Covers": ".0%", "Worst lever covers": ".0%", "Median error": ".1%"},
            contributions,
        ),
        Table(
            "Power",
            f"Each experiment is designed for a power of 80% with noise of 5, simulated {trials:,} times, "
            "and analysed by `Design.analyse`. The effect builds up and fades over the memory, units differ "
            "in size, and the noise is autoregressive with the given correlation. A false alarm is a 90% "
            "interval that leaves out 0 when the lever does nothing.",
            {"Units": "d", "Lift": "g", "Memory": "d", "Correlation": "g", "Rounds": ",d"}
            | dict.fromkeys(("Stated power", "Reached", "False alarms"), ".0%"),
            experiments,
        ),
        Table(
            "Power of a design from a log",
            f"Each row has {len(seeds)} simulated logs of 105 days. An experiment is designed from each "
            f"log's model, and simulated {_REPEATS} times with the lift and as often without. The logarithms "
            "of somewhat unlike, unlike and very unlike sizes have deviations of 0.3, 0.8 and 1.5. Shared "
            "shocks are of 8% and last for days, and a market's own noise is of 2%, or that of Poisson "
            "counts. The rounds are the median, and the shares are means.",
            {"Markets": TEXT, "Units": "d", "Lift": ".0%", "Rounds": ",.0f"}
            | dict.fromkeys(("Stated power", "Reached", "False alarms"), ".0%"),
            markets,
        ),
    ]


def _contributions(seeds: range, name: str) -> dict[str, object]:
    covers, errors = [], []
    for seed in seeds:
        world = WORLDS[name](np.random.default_rng(seed))
        with single_threaded_blas():
            table = lb.learn(world.log, actions=world.levers, reward="y", **world.options).contributions()
        truth = np.zeros(len(table)) if world.mean is None else true_contributions(world)
        covers.append(np.isfinite(table.low) & (table.low <= truth) & (truth <= table.high))
        errors += [] if world.mean is None else list(np.abs(table.contribution / truth - 1))
    return {
        "World": f"`{name}`",
        "Covers": np.mean(covers),
        "Worst lever covers": np.mean(covers, axis=0).min(),
        "Median error": np.median(errors) if errors else None,
    }


def _power(trials: int, setting: dict) -> dict[str, object]:
    design, reached, alarms = detection_rates(trials, noise=5, **setting)
    return {name.capitalize(): value for name, value in setting.items()} | {
        "Rounds": design.rounds,
        "Stated power": design.power,
        "Reached": reached,
        "False alarms": alarms,
    }


def _power_from_logs(seeds: range, name: str) -> dict[str, object]:
    world, rounds, rates = _MARKETS[name], [], []
    for seed in seeds:
        generator = np.random.default_rng(seed)
        with single_threaded_blas():
            model, sizes = world.learnt(generator)
        design = lb.design(model, lift=f"{world.lift:%}", seed=seed)
        rounds.append(design.rounds)
        rates.append([design.power, *world.detection_rates(design, sizes, _REPEATS, generator)])
    row = {"Markets": name, "Units": world.units, "Lift": world.lift, "Rounds": np.median(rounds)}
    return row | dict(zip(("Stated power", "Reached", "False alarms"), np.mean(rates, axis=0), strict=True))
