"""The time and memory of one ask for many units, beside `learn` on the same rounds."""

import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

import latent_bandits as lb
from benchmarks.memory import in_fresh_process, peak_megabytes
from benchmarks.tables import Table, three_digits
from benchmarks.timing import timed_once

TITLE = "Asking for many units"


def filled_study(path: Path, units: int, days: int) -> None:
    """A study that has been told `days` of random messages, and their simulated rewards."""
    generator, sent = np.random.default_rng(0), np.zeros((days, units), dtype=np.int64)
    dose, rewards, traits = np.zeros(units), np.zeros((days, units)), generator.standard_normal((2, units))
    for day in range(days):
        sent[day] = (generator.random(units) < 0.5) & (sent[max(day - 6, 0) : day].sum(axis=0) < 3)
        chances = expit(-1.5 + 0.6 * traits[0] + sent[day] * (1.2 + 0.4 * traits[1] - 0.8 * dose))
        rewards[day], dose = generator.random(units) < chances, 0.55 * dose + sent[day]
    study = lb.Study.create(
        path, actions=["send"], unit="user", units=range(units), per_window={"send": (3, 7)}
    )
    day, user = np.indices(sent.shape).reshape(2, -1)
    study.tell_table(
        pd.DataFrame({"round": day, "user": user, "send": sent.ravel(), "reward": rewards.ravel()})
    )
    study.to_frame()[["round", "user", "send", "reward"]].to_parquet(path.with_suffix(".parquet"))


def learning(path: Path) -> object:
    return lb.learn(
        path.with_suffix(".parquet"), actions=["send"], reward="reward", time="round", unit="user"
    )


def day_of_work(path: Path, small: Path) -> dict[str, float]:
    """In a process that the `small` study has warmed, on a copy of each."""
    studies = [lb.Study(shutil.copy(own, own.with_name("copy-" + own.name))) for own in (small, path)]
    studies[0].ask()
    asked = timed_once(studies[1].ask)
    megabytes, actions = peak_megabytes(), asked.outcome
    told = timed_once(lambda: studies[1].tell_table(actions.assign(reward=actions.index % 4 == 0)))
    learning(small)
    learnt = timed_once(lambda: learning(path))
    return {"ask": asked.seconds, "learn": learnt.seconds, "tell": told.seconds, "Peak MB": megabytes}


def measure(quick: bool) -> list[Table]:
    sizes, lengths = ((30, 300), (20,)) if quick else ((1000, 10_000), (30, 120))
    rows: list[dict[str, float]] = []
    with tempfile.TemporaryDirectory() as folder:
        filled_study(small := Path(folder, "small.study"), 30, 20)
        for days in lengths:
            for units in sizes:
                filled_study(path := Path(folder, f"{units}-{days}.study"), units, days)
                row = {"Days": days, "Units": units} | in_fresh_process(day_of_work, path, small)
                fewest = row if units == sizes[0] else rows[-1]
                rows.append(
                    row
                    | {
                        "ask / learn": row["ask"] / row["learn"],
                        "ask / fewest units": row["ask"] / fewest["ask"],
                    }
                )
    timings = dict.fromkeys(["ask", "learn", "tell", "ask / learn", "ask / fewest units"], three_digits)
    caption = (
        "Simulated users under a cap of 3 messages in 7 days. The ask is for the next day and every unit: it "
        "reads the file, fits the pooled model, plans, and writes. learn reads the same rounds from "
        "Parquet, and tell stores and checks one day's rewards. Times are seconds in a warm process, and "
        "the peak is that of the process up to the ask."
    )
    return [
        Table("One day's work", caption, {"Days": "d", "Units": ",d"} | timings | {"Peak MB": ",.0f"}, rows)
    ]
