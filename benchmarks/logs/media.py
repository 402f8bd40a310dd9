"""Returns and budgets on simulated marketing mixes, beside PyMC-Marketing, and a public geo experiment."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib.util import find_spec
from itertools import product

import numpy as np
import pandas as pd

import latent_bandits as lb
from benchmarks.logs.media_worlds import HORIZON, NAMES, World, make
from benchmarks.public_data import data_file, why_missing
from benchmarks.tables import TEXT, Table, three_digits
from benchmarks.timing import timed_once
from latent_bandits.base.threads import single_threaded_blas

TITLE = "Marketing mixes"
# The defaults were chosen on seeds below 120.
_FIRST_SEED = 200
_SCORES = {"Error": ".2f", "Covers": ".0%", "Share": ".0%", "Overpromises": ".0%"}
_NATIONAL = [name for name in NAMES if name != "geo"]
_UNCONFOUNDED = [name for name in NAMES if name != "confounded"]


def measure(quick: bool) -> list[Table]:
    def seeds(count: int) -> range:
        return range(_FIRST_SEED, _FIRST_SEED + (1 if quick else count))

    return [_by_world(seeds(20)), _other_settings(seeds(8)), _beside_the_peer(seeds(5)), _geo_experiment()]


def learn(world: World, *, told: bool = True) -> lb.Model:
    """If `told`, it knows that every channel saturates and never harms, and it has any lift tests."""
    known = {"saturate": world.levers, "positive": world.levers, "lift_tests": world.lift_tests}
    columns = {"reward": world.reward, "time": world.time, "unit": world.unit, "controls": world.controls}
    return lb.learn(world.log, actions=world.levers, **columns, **(known if told else {}))


def scores(world: World, contributions: np.ndarray, plan: np.ndarray, least_gain: float) -> dict[str, float]:
    """`contributions` has the rows of an estimate and its interval."""
    (estimate, low, high), truth, gain = contributions, world.contributions(), world.gain(plan)
    return {
        "Error": np.abs(estimate - truth).sum() / truth.sum() if truth.any() else np.nan,
        "Covers": np.mean((low <= truth) & (truth <= high)),
        "Share": gain / world.gain(world.best()) if truth.any() else np.nan,
        "Overpromises": float(least_gain > max(gain, 0)),
    }


def _from_timing(world: World, plan: np.ndarray) -> float:
    spread = plan.reshape(world.even.shape).mean(axis=1, keepdims=True).repeat(HORIZON, axis=1)
    return (world.gain(plan) - world.gain(spread)) / world.budget


def trial(case: tuple[str, int], *, told: bool = True, strength: float = 1.0) -> dict[str, object]:
    world = make(*case, strength)
    with single_threaded_blas():
        fitting = timed_once(partial(learn, world, told=told))
        model = fitting.outcome
        advice = lb.advise(model, HORIZON, total_budget=world.budget, all_units=bool(world.unit))
    found = model.contributions(dict.fromkeys(world.levers, 1))[["contribution", "low", "high"]].to_numpy().T
    plan = advice.to_frame().sort_values([key for key in (world.unit, world.time) if key])[world.levers]
    return {
        "World": f"`{world.name}`",
        **scores(world, found, plan.to_numpy(float), advice.over_log.low),
        "From timing": _from_timing(world, plan.to_numpy(float)),
        **dict.fromkeys(("Seconds", "Without compiling"), fitting.seconds),
    }


def _trials(names: list[str], seeds: range, **settings: object) -> pd.DataFrame:
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as executor:
        return pd.DataFrame(executor.map(partial(trial, **settings), product(names, seeds)))


def _by_world(seeds: range) -> Table:
    trials = _trials(list(NAMES), seeds)
    means = (
        pd.concat([trials.assign(World="All"), trials]).groupby("World", sort=False, as_index=False).mean()
    )
    caption = (
        f"Seeds {seeds[0]} to {seeds[-1]} of `benchmarks/logs/media_worlds.py`, with `saturate` and "
        "`positive` for every channel, and with the two lift tests of the confounded world. The error is "
        "that of the contributions from zero spend, as a share of their sum, and their 90% intervals should "
        "cover the truth. The plan has the log's mean budget for 13 weeks, and its share is its true gain "
        "over that of the best plan. The last column is what its pulses truly earn over spending the "
        "same amounts evenly, as a share of the budget."
    )
    columns = {"World": TEXT, **_SCORES, "From timing": ".1%"}
    return Table("By world", caption, columns, means.to_dict("records"))


def _other_settings(seeds: range) -> Table:
    cases = {
        "No option given": _trials(list(NAMES), seeds, told=False),
        "A third of the returns": _trials(_UNCONFOUNDED, seeds, strength=1 / 3),
        "Media that do nothing": _trials(_UNCONFOUNDED, seeds, strength=0.0),
    }
    rows = [
        {"Case": name, "Logs": len(own), **own[list(_SCORES)].mean().dropna()} for name, own in cases.items()
    ]
    caption = (
        f"The same on {len(seeds)} seeds of each world. The last two leave out the confounded one. Where "
        "media do nothing, every promise is an overpromise."
    )
    return Table(
        "Without options, and with weak media", caption, {"Case": TEXT, "Logs": "d", **_SCORES}, rows
    )


def _beside_the_peer(seeds: range) -> Table:
    title, columns = (
        "Beside PyMC-Marketing",
        {"Tool": TEXT, **_SCORES, "Seconds": three_digits, "Without compiling": three_digits},
    )
    if find_spec("pymc_marketing") is None:
        return Table(title, "This needs the extra `marketing`.", columns, [])
    from benchmarks.logs import pymc_peer

    cases, theirs = list(product(_NATIONAL, seeds)), []
    learn(make(*cases[0]))  # so that compiling is not timed
    for case in cases:
        *answers, seconds = pymc_peer.answers(world := make(*case))
        theirs.append(scores(world, *answers) | seconds)
    tools = {"latent-bandits": list(map(trial, cases)), pymc_peer.NAME: theirs}
    rows = [{"Tool": name, **pd.DataFrame(own).mean(numeric_only=True)} for name, own in tools.items()]
    return Table(
        title, f"The same {len(cases)} logs of the four national worlds. {pymc_peer.SET_UP}", columns, rows
    )


def geo_return() -> pd.Series:
    model = lb.learn(
        data_file("geo_experiment.csv"), actions="cost", reward="sales", time="date", unit="geo", weekday=True
    )
    return model.contributions({"cost": 1}).iloc[0][["return", "return_low", "return_high"]]


def _geo_experiment() -> Table:
    title, columns = "A geo experiment", dict.fromkeys(("Return", "Low", "High"), ".2f")
    if reason := why_missing("geo_experiment.csv"):
        return Table(title, reason, columns, [])
    caption = "`geo_experiment.csv` with the default settings. Its published return is 2.95 (2.76 to 3.13)."
    return Table(title, caption, columns, [dict(zip(columns, geo_return(), strict=True))])
