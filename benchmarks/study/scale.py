"""The time and memory of a day's work for many units, as their history grows."""

import shutil
import tempfile
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from scipy.special import expit

import latent_bandits as lb
from benchmarks.memory import in_fresh_process, peak_megabytes
from benchmarks.tables import TEXT, Table, three_digits
from benchmarks.timing import timed_once
from latent_bandits.study.data.rounds import Round
from latent_bandits.study.storage.ledger import ledger_of

TITLE = "Asking for many units"
_WEEK = 7


def filled_study(path: Path, units: int, days: int) -> None:
    """A study with `days` of random messages and their simulated rewards, written straight into its file."""
    generator, sent = np.random.default_rng(0), np.zeros((days, units))
    dose, rewards, traits = np.zeros(units), np.zeros((days, units)), generator.standard_normal((2, units))
    for day in range(days):
        sent[day] = (generator.random(units) < 0.5) & (sent[max(day - 6, 0) : day].sum(axis=0) < 3)
        chances = expit(-1.5 + 0.6 * traits[0] + sent[day] * (1.2 + 0.4 * traits[1] - 0.8 * dose))
        rewards[day], dose = generator.random(units) < chances, 0.55 * dose + sent[day]
    lb.Study.create(path, actions=["send"], unit="user", units=range(units), per_window={"send": (3, 7)})
    with ledger_of(path, writing=True) as ledger:
        ledger.put(
            Round(str(user), day, (send,), None, reward)
            for user in range(units)
            for day, (send, reward) in enumerate(
                zip(sent[:, user].tolist(), rewards[:, user].tolist(), strict=True)
            )
        )


def week_of_work(path: Path, small: Path, days: int) -> dict[str, float]:
    """In a process that the `small` study has warmed, on a copy of each."""
    warm, study = (lb.Study(shutil.copy(own, own.with_name("copy-" + own.name))) for own in (small, path))
    warm.ask()
    asks, tells, generator = [timed_once(partial(study.ask, at=days))], [], np.random.default_rng(0)
    for day in range(days + 1, days + 1 + _WEEK):
        asked = asks[-1].outcome
        clicks = generator.random(len(asked)) < np.where(asked.send == "on", 0.36, 0.2)
        tells.append(timed_once(partial(study.tell_table, asked.assign(reward=clicks))).seconds)
        asks.append(timed_once(partial(study.ask, at=day)))
    study.tell(day, 0.0, units=0)
    return {
        "ask": np.mean([own.seconds for own in asks[1:]]),
        "Slowest ask": max(own.seconds for own in asks[1:]),
        "First ask": asks[0].seconds,
        "One unit": timed_once(partial(study.ask, at=day + 1, units=0)).seconds,
        "tell": np.mean(tells),
        "Peak MB": peak_megabytes(),
    }


def _on_dask(path: Path) -> Table:
    title, columns = "On a Dask cluster", {"Actions": ",d", "The same": TEXT}
    if find_spec("distributed") is None:
        return Table(title, "This needs the extra `dask`.", columns, [])
    from distributed import Client

    here, there = (lb.Study(shutil.copy(path, path.with_name(name))) for name in ("here", "there"))
    here.ask(3)
    with Client(n_workers=2, threads_per_worker=1, dashboard_address=None) as client:
        asked = there.ask(3, executor=client)
    row = {"Actions": len(asked), "The same": "yes" if here.to_frame().equals(there.to_frame()) else "no"}
    caption = (
        "Whether a local cluster of two processes issues the actions and probabilities that one process does."
    )
    return Table(title, caption, columns, [row])


def measure(quick: bool) -> list[Table]:
    sizes, lengths = ((30, 300), (20,)) if quick else ((1000, 10_000), (60, 360))
    rows: dict[tuple[int, int], dict[str, float]] = {}
    with tempfile.TemporaryDirectory() as folder:
        filled_study(small := Path(folder, "small.study"), 30, 20)
        for days in lengths:
            for units in sizes:
                filled_study(path := Path(folder, f"{units}-{days}.study"), units, days)
                row = rows[days, units] = {"Days": days, "Units": units}
                row |= in_fresh_process(week_of_work, path, small, days)
                row["ask / fewest days"] = row["ask"] / rows[lengths[0], units]["ask"]
                row["ask / fewest units"] = row["ask"] / rows[days, sizes[0]]["ask"]
        cluster = _on_dask(Path(folder, f"{sizes[-1]}-{lengths[0]}.study"))
    timings = [
        "ask",
        "ask / fewest days",
        "ask / fewest units",
        "Slowest ask",
        "First ask",
        "One unit",
        "tell",
    ]
    caption = (
        "Simulated users under a cap of 3 messages in 7 days. The history is written in one go, and the "
        "first ask takes all of it in. Then a week of days is told and asked for every unit. `ask` and "
        "`tell` are that week's means, and its slowest ask is the one that fits the model afresh. Last, one "
        "unit is asked for alone. Times are seconds in a warm process, and the peak is over all of that."
    )
    columns = {"Days": "d", "Units": ",d"} | dict.fromkeys(timings, three_digits) | {"Peak MB": ",.0f"}
    return [Table("A day's work", caption, columns, list(rows.values())), cluster]
