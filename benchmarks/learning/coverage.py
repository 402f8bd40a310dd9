"""How often 90% intervals hold the truth."""

from functools import partial

import numpy as np
import pandas as pd

import latent_bandits as lb
from benchmarks.learning.grid import Bench
from benchmarks.public_data import data_file, why_missing
from benchmarks.tables import TEXT, Table
from tests.truth import random_rounds

TITLE = "Estimation"
_SETTING = ("ρ", "Process noise", "Reward noise", "Rounds")
_SETTINGS = [
    (0.5, 0.05, 0.05, 500),
    (0.8, 0.3, 1, 1000),
    (0.9, 0.05, 0.05, 2000),
    (0.8, 2, 0.1, 5000),
    (0.9, 2, 0.1, 2000),
    (0.95, 0.1, 0.1, 400),
    (0.95, 2, 0.1, 2000),
    (0.99, 0.1, 0.1, 1000),
    (0.99, 2, 0.1, 500),
    (0.99, 2, 0.1, 4000),
]
_PLANS = ("Fitted plan", "True best", "Constant", "Random cycle")
_HORIZON, _FIRST_SEED, _LOGS_PER_SEED = 300, 3000, 10


def measure(bench: Bench) -> list[Table]:
    seeds = range(_FIRST_SEED, _FIRST_SEED + (2 if bench.quick else _LOGS_PER_SEED * len(bench.seeds)))
    rows = []
    for setting in _SETTINGS:
        logs = pd.DataFrame(bench.executor.map(partial(_hits, setting), seeds))
        hits = logs.mean()
        summary = {"All plans": hits[list(_PLANS)].mean(), "Median loss": logs["Mean loss"].median()}
        rows.append({**dict(zip(_SETTING, setting, strict=True)), **hits, **summary})
    caption = (
        f"Each row has {len(seeds)} random systems of order 4 with 2 levers, and one log of random play on "
        f"each, so a share has a standard error of about {0.3 / len(seeds) ** 0.5:.0%}. Plans have "
        f"{_HORIZON} rounds: the best for the fit, the best for the true system, a constant action and a "
        "random cycle. The loss is the share of the true best plan's value that the fitted plan misses."
    )
    columns = dict.fromkeys(_SETTING, "g") | dict.fromkeys(("Markov parameters", "All plans", *_PLANS), ".0%")
    columns |= dict.fromkeys(("Mean loss", "Median loss"), ".1%")
    return [Table("Coverage of 90% intervals", caption, columns, rows), _evaporator()]


def _hits(setting: tuple[float, float, float, int], seed: int) -> dict[str, float]:
    radius, process_noise, reward_noise, rounds = setting
    system = lb.System.random(
        4, 2, spectral_radius=radius, process_noise=process_noise, reward_noise=reward_noise, seed=seed
    )
    fit = lb.fit(*random_rounds(system, rounds, seed))
    (low, high), truth = fit.coefficient_intervals(), system.response(fit.lags).markov
    hits = {"Markov parameters": float(np.mean((low.markov <= truth) & (truth <= high.markov)))}
    plans = [lb.plan(model, _HORIZON, planner=lb.Periodic(0.05)).actions for model in (fit.response, system)]
    cycle = np.random.default_rng(seed).choice([-1.0, 1.0], (7, 2))
    for label, actions in zip(
        _PLANS, [*plans, np.ones((_HORIZON, 2)), np.resize(cycle, (_HORIZON, 2))], strict=True
    ):
        interval = fit.value_interval(actions)
        hits[label] = float(interval.low <= system.value(actions) <= interval.high)
    return hits | {"Mean loss": 1 - system.value(plans[0]) / system.value(plans[1])}


def _evaporator() -> Table:
    title, columns = "The evaporator", {"Method": TEXT, "Lags": "d", "Held-out R²": ".3f"}
    if reason := why_missing("evaporator.csv"):
        return Table(title, reason, columns, [])
    log = pd.read_csv(data_file("evaporator.csv"))
    fits = [
        lb.fit(log[["feed", "vapor", "cooling"]], log.reward, method=method)
        for method in ("bayes", "least-squares", "paper")
    ]
    caption = (
        "A real plant, from KU Leuven's DaISy collection. Its `reward` is constructed: the dot product of "
        "the inputs and the outputs. Each method chooses its own lags."
    )
    return Table(
        title,
        caption,
        columns,
        [dict(zip(columns, (fit.method, fit.lags, fit.holdout_r2), strict=True)) for fit in fits],
    )
