"""What advice promises and earns on simulated logs that mix ordinary ingredients at random."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import pandas as pd

from benchmarks.logs.random_worlds import by_ingredient, trial
from benchmarks.tables import TEXT, Table
from latent_bandits.base.threads import single_threaded_blas

TITLE = "Random worlds"
# The defaults were chosen on seeds below 200.
_FIRST_SEED = 1000
_COLUMNS = {
    "Ingredient": TEXT,
    "Logs": "d",
    "Promises": ".0%",
    "Overpromises": ".1%",
    "Harms": ".1%",
    "Earns": ".0%",
}


def measure(quick: bool) -> list[Table]:
    seeds = range(_FIRST_SEED, _FIRST_SEED + (4 if quick else 400))
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as executor:
        trials = pd.concat(executor.map(_trial, seeds))
    parts = by_ingredient(trials)
    rows = [("All", len(trials), *trials[parts.columns[:-1]].mean())]
    rows += [(f"`{name}`", int(own.worlds), *own.iloc[:-1]) for name, own in parts.iterrows()]
    caption = (
        f"Seeds {seeds[0]:,} to {seeds[-1]:,} of `benchmarks/logs/random_worlds.py`, each fitted and planned "
        "with the default settings. A log promises if the lower end of its gain is above 0, overpromises if "
        "that end is above the truth too, and harms if it promises and the plan makes a loss. It earns the "
        "plan's true gain, as a share of that of the best simple pattern given the truth."
    )
    return [
        Table("By ingredient", caption, _COLUMNS, [dict(zip(_COLUMNS, row, strict=True)) for row in rows])
    ]


def _trial(seed: int) -> pd.DataFrame:
    with single_threaded_blas():
        return trial([seed])
