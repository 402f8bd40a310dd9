"""How the cost of learning grows with the rows of a file."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import latent_bandits as lb
from benchmarks.memory import in_fresh_process, peak_megabytes
from benchmarks.tables import TEXT, Table, three_digits
from benchmarks.timing import timed_once, timed_warm
from tests.truth import random_rounds

TITLE = "Large logs"
_LEVERS, _LAGS = list("abcd"), 30


def measure(quick: bool) -> list[Table]:
    small = 2000 if quick else 100_000
    rows = []
    with TemporaryDirectory() as folder:
        files = {count: _write_log(Path(folder), count) for count in (500, small, 10 * small)}
        for label, method, count in (
            ("lb.learn", _learn, small),
            ("lb.learn", _learn, 10 * small),
            ("NumPy", _dense, small),
        ):
            seconds, megabytes = in_fresh_process(_cost, method, files[500], files[count])
            rows.append({"Method": label, "Rows": count, "Seconds": seconds, "Peak MB": megabytes})
    for row in rows:
        row["Time / first"] = row["Seconds"] / rows[0]["Seconds"]
    caption = (
        f"A simulated CSV file with {len(_LEVERS)} levers and a time column, from reading it to the model "
        f"and its warnings, with {_LAGS} lags. The peer is pandas and NumPy's `lstsq` on the whole matrix "
        "of carry-over terms."
    )
    columns = {
        "Method": TEXT,
        "Rows": ",",
        "Seconds": three_digits,
        "Time / first": three_digits,
        "Peak MB": ",.0f",
    }
    return [Table("Time and memory", caption, columns, rows), _panels(quick), _small()]


def _small() -> Table:
    levers, path = (
        ["email", "banner", "coupon"],
        Path(__file__).parents[2] / "examples/promotions-simulated.csv",
    )
    seconds = {
        method: timed_warm(
            partial(lb.learn, path, actions=levers, reward="sales", time="date", method=method)
        ).seconds
        for method in ("least-squares", "bayes")
    }
    rows = [
        {"Method": name, "Seconds": own, "Time / first": own / seconds["least-squares"]}
        for name, own in seconds.items()
    ]
    columns = {"Method": TEXT, "Seconds": three_digits, "Time / first": three_digits}
    return Table("A short log", "`lb.learn` on the 1,461 simulated days of the example shop.", columns, rows)


def _panels(quick: bool) -> Table:
    rows, rounds = [], 50 if quick else 1000
    with TemporaryDirectory() as folder:
        warm_up = _write_panel(Path(folder), 3, 100)
        for link, units in (("identity", 100), ("identity", 1000), ("log", 1000)):
            path = _write_panel(Path(folder), units, rounds, multiplying=link == "log")
            for lags in (_LAGS, None):
                seconds, megabytes = in_fresh_process(_cost, partial(_learn_panel, lags=lags), warm_up, path)
                row = {
                    "Effects": "multiply" if link == "log" else "add",
                    "Units": units,
                    "Lags": str(lags or "chosen"),
                }
                rows.append(
                    row
                    | {
                        "Seconds": seconds,
                        "Time / first": seconds / (rows or [{"Seconds": seconds}])[0]["Seconds"],
                        "Peak MB": megabytes,
                    }
                )
    caption = (
        f"The same for units of unlike size with {rounds:,} rounds each, whose rewards are positive, so "
        "that the link is chosen too."
    )
    columns = {
        "Effects": TEXT,
        "Units": ",",
        "Lags": TEXT,
        "Seconds": three_digits,
        "Time / first": three_digits,
        "Peak MB": ",.0f",
    }
    return Table("Many units", caption, columns, rows)


def _write_panel(folder: Path, units: int, rounds: int, *, multiplying: bool = False) -> Path:
    actions, effects = random_rounds(lb.System.random(6, len(_LEVERS)), units * rounds)
    generator, path = np.random.default_rng(0), folder / f"{units}-{multiplying}.csv"
    sizes = np.repeat(100 * np.exp(0.3 * generator.normal(size=units)), rounds)
    effects = effects / effects.std() + generator.normal(size=len(effects))
    rewards = sizes * np.exp(0.1 * effects) if multiplying else sizes + 3 * effects
    unit, time = np.divmod(np.arange(len(rewards)), rounds)
    pd.DataFrame(actions, columns=_LEVERS).assign(r=rewards, unit=unit, t=time).to_csv(path, index=False)
    return path


def _learn_panel(path: Path, lags: int | None) -> None:
    lb.learn(path, actions=_LEVERS, reward="r", time="t", unit="unit", lags=lags)


def _write_log(folder: Path, rounds: int) -> Path:
    actions, rewards = random_rounds(lb.System.random(6, len(_LEVERS)), rounds)
    pd.DataFrame(actions, columns=_LEVERS).assign(r=rewards).to_csv(folder / f"{rounds}.csv", index_label="t")
    return folder / f"{rounds}.csv"


def _cost(method, warm_up: Path, path: Path) -> tuple[float, float]:
    method(warm_up)
    return timed_once(partial(method, path)).seconds, peak_megabytes()


def _learn(path: Path) -> None:
    lb.learn(path, actions=_LEVERS, reward="r", time="t", lags=_LAGS)


def _dense(path: Path) -> None:
    log = pd.read_csv(path)
    actions = log[_LEVERS].to_numpy()
    earlier = np.lib.stride_tricks.sliding_window_view(actions[:-1], _LAGS, axis=0)
    rows = (actions[_LAGS:, :, None, None] * earlier[:, None]).reshape(len(earlier), -1)
    np.linalg.lstsq(rows, log.r.to_numpy()[_LAGS:])
