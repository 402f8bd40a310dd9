"""Whether a study keeps all that it acknowledged when it is killed, raced, or out of disk. POSIX only."""

import itertools
import os
import resource
import select
import signal
import sqlite3
import tempfile
import time
import traceback
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import latent_bandits as lb
from benchmarks.study.promotions import LEVERS
from benchmarks.tables import TEXT, Table
from latent_bandits.study.amending import Amended
from latent_bandits.study.data.settings import Amendment

TITLE = "Durability"
_KILLS_PER_STUDY, _WAITING = 20, 8
# Units share a budget that pays for this many levers a day, which is far fewer than they would play.
_DAILY_BUDGET = 20
UNITS = [f"store {number}" for number in range(40)]

Acknowledge = Callable[[str], object]


@dataclass
class Outcome:
    """What the workers were told is stored, and what the file then held.

    Attributes:
        journals: When each journal that a trial left was written. Such a trial was stopped inside a write.
        lost: Acknowledged rewards and amendments that are missing or different, and issued actions that
            changed.
        overspent: The times that the actions cost more than the shared budget.
        broken: The times that the file did not open or failed SQLite's integrity check, held part of a
            command, or a worker failed.
    """

    trials: int = 0
    refused: int = 0
    acknowledged: int = 0
    amendments: int = 0
    lost: int = 0
    overspent: int = 0
    broken: int = 0
    journals: set[int] = field(default_factory=set)
    _promised: dict[Path, set[str]] = field(default_factory=dict)

    @property
    def in_commit(self) -> int:
        return len(self.journals)

    def audit(self, path: Path, lines: Iterable[str]) -> None:
        """Check the file against `lines` and against all that was promised of it before."""
        lines, promised = list(lines), self._promised.setdefault(path, set())
        self.trials += 1
        # A journal with nothing to undo stays until the next write, and must not count twice.
        if (journal := Path(f"{path}-journal")).exists():
            self.journals.add(journal.stat().st_mtime_ns)
        self.refused += lines.count("refused")
        self.broken += lines.count("failed")
        self.acknowledged += len({line for line in lines if line.startswith("told")} - promised)
        self.amendments += len({line for line in lines if line.startswith("amended")} - promised)
        promised.update(line for line in lines if line.startswith(("told", "asked", "amended")))
        try:
            rows = (study := lb.Study(path)).to_frame().to_dict("records")
        except lb.InputError:
            self.broken += 1
            return
        with closing(sqlite3.connect(path)) as connection:
            self.broken += connection.execute("PRAGMA integrity_check").fetchall() != [("ok",)]
        held = {line for row in rows for line in (_asked(row), _told(row))}
        self.lost += len(promised - held - set(map(_amended, study.settings.amendments)))
        spent = sum(row[lever] == "on" for row in rows for lever in LEVERS)
        self.overspent += spent > (study.settings.shared_budget or np.inf)
        # Every command is for all units, so a round that only some have was stored in part.
        rounds = Counter((row["round"], np.isnan(row["reward"])) for row in rows)
        self.broken += len(set(rounds.values())) > 1


def kills(folder: Path, count: int, seed: int = 0, *, units: bool = False) -> Outcome:
    """SIGKILL a worker that only asks, tells and amends. The clock starts at its first acknowledgement."""
    outcome, generator = Outcome(), np.random.default_rng(seed)
    for trial in range(count):
        path = folder / f"killed-{trial // _KILLS_PER_STUDY}.study"
        if not path.exists():
            _warm_study(path, units)
        # Thinking takes most of an ask, so every other worker only tells, and more kills meet a commit.
        if only_tells := trial % 2:
            study = lb.Study(path)
            if len((status := study.status()).waiting) < _WAITING:
                study.ask(_WAITING, at=status.next_round)
        worker = _Worker(partial(_tell_waiting if only_tells else _run_days, path))
        worker.wait_for_first_line()
        time.sleep(generator.uniform(0, 0.02 if only_tells else 0.3))
        os.kill(worker.process, signal.SIGKILL)
        outcome.audit(path, worker.lines())
    return outcome


def two_writers(folder: Path, days: int, *, units: bool = False) -> Outcome:
    """Both ask for every day, with units each for its own half first. Each tells every other day's reward."""
    outcome, path = Outcome(), folder / "shared.study"
    first = _warm_study(path, units)
    span = range(first, first + days)
    workers = [_Worker(partial(_run_days, path, days=span, share=slice(own, None, 2))) for own in (0, 1)]
    outcome.audit(path, [line for worker in workers for line in worker.lines()])
    return outcome


def full_disk(folder: Path, count: int, *, units: bool = False) -> Outcome:
    """Work until a file-size limit refuses. The limits run from nothing to more than the file's size."""
    outcome, path = Outcome(), folder / "full.study"
    _warm_study(path, units)

    def work(limit: int, acknowledge: Acknowledge) -> None:
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
        try:
            _run_days(path, acknowledge)
        except lb.InputError as error:
            acknowledge("refused" if "disk is full" in str(error) else "failed")

    for share in np.linspace(0, 1.5 if units else 1.05, count):
        outcome.audit(path, _Worker(partial(work, int(share * path.stat().st_size))).lines())
    return outcome


def measure(quick: bool) -> list[Table]:
    outcomes = {}
    for units, suffix in ((False, ""), (True, f", {len(UNITS)} units")):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            outcomes |= {
                f"SIGKILL during a command{suffix}": kills(folder, 10 if quick else 200, units=units),
                f"Two writers at once{suffix}": two_writers(
                    folder, 20 if quick else 100 if units else 300, units=units
                ),
                f"Full disk{suffix}": full_disk(folder, 4 if quick else 20, units=units),
            }
    headings = {
        "trials": "Trials",
        "in_commit": "Left a journal",
        "refused": "Refused clearly",
        "acknowledged": "Rewards acknowledged",
        "amendments": "Amendments",
        "lost": "Lost",
        "overspent": "Overspent",
        "broken": "Broken",
    }
    rows = [
        {"Hazard": hazard} | {heading: getattr(outcome, name) for name, heading in headings.items()}
        for hazard, outcome in outcomes.items()
    ]
    caption = (
        "Workers are forked from a warm process and do nothing but ask, tell and amend. The amendments add "
        "and retire arms, which rewrites every round, and keep raising a shared budget that is always "
        "nearly spent. A trial that left a journal was stopped inside a write. Lost counts acknowledged "
        "rewards, amendments and actions that the file no longer held; broken counts files that did not "
        "open, failed SQLite's integrity check or held part of a command. A file-size limit imitates the "
        "full disk. Power cuts are not tested."
    )
    columns = {"Hazard": TEXT} | dict.fromkeys(headings.values(), ",d")
    return [Table("What a study survives", caption, columns, rows)]


class _Worker:
    """A forked process that reports through a pipe, which neither a kill nor a size limit can cut short."""

    def __init__(self, work: Callable[[Acknowledge], None]) -> None:
        self._reading, writing = os.pipe()
        self.process = os.fork()
        if not self.process:
            try:
                work(lambda line: os.write(writing, f"{line}\n".encode()))
            except BaseException:
                os.write(writing, b"failed\n")
                with suppress(OSError):
                    traceback.print_exc()
            finally:
                os._exit(0)
        os.close(writing)

    def wait_for_first_line(self) -> None:
        select.select([self._reading], [], [])

    def lines(self) -> list[str]:
        """All that it reported, once it has ended."""
        with os.fdopen(self._reading) as pipe:
            lines = pipe.read().splitlines()
        os.waitpid(self.process, 0)
        return lines


def _warm_study(path: Path, units: bool, days: int = 24) -> int:
    """A study past its random start, with the planner loaded. Returns its next round."""
    with_units = {"unit": "store", "units": UNITS, "holdout": 0.1, "per_window": {"email": (3, 7)}}
    with_units["holdout_schedule"] = pd.DataFrame([dict.fromkeys(LEVERS, "off") | {"colour": "red"}])
    with_units |= {"total_budget": _DAILY_BUDGET * days, "costs": dict.fromkeys(LEVERS, 1)}
    lb.Study.create(
        path, actions=[*LEVERS, "colour"], levels={"colour": ["red", "blue"]}, **with_units if units else {}
    )
    study = lb.Study(path)
    if units:  # in one go, which spares a fit for each day
        study.ask(days - 1)
        for day in range(days - 1):
            _tell(study, day, lambda _: None)
    _run_days(path, lambda _: None, range(study.status().next_round or 0, days))
    return days


def _run_days(
    path: Path, acknowledge: Acknowledge, days: range | None = None, share: slice = slice(None)
) -> None:
    study = lb.Study(path)
    for day in itertools.count(study.status().next_round or 0) if days is None else days:
        if day % 3 == 0:
            _amend(study, day, acknowledge)
        if study.settings.columns.unit and share.step:
            study.ask(at=day, units=UNITS[share])
        for row in study.ask(at=day).to_dict("records"):
            acknowledge(_asked(row))
        if days is None or day in days[share]:
            _tell(study, day, acknowledge)


def _amend(study: lb.Study, day: int, acknowledge: Acknowledge) -> None:
    budget = _DAILY_BUDGET * (day + 3) if study.settings.columns.unit else None
    try:
        amended = study.amend(levels={"colour": ["red", f"shade {day // 3 % 4}"]}, total_budget=budget)
    except lb.InputError as error:
        if "already spent" not in str(error):  # the other writer is ahead
            raise
    else:
        if amended.changes:
            acknowledge(_amended(amended))


def _amended(amendment: Amended | Amendment) -> str:
    return f"amended {amendment.round} {amendment.changes}"


def _tell_waiting(path: Path, acknowledge: Acknowledge) -> None:
    study = lb.Study(path)
    for day in study.status().waiting:
        _tell(study, day, acknowledge)
    _run_days(path, acknowledge)


def _tell(study: lb.Study, day: int, acknowledge: Acknowledge) -> None:
    units = UNITS if study.settings.columns.unit else None
    rewards = np.random.default_rng(day).normal(100, 5, len(units or [None])).tolist()
    study.tell(day, rewards if units else rewards[0], units=units)
    for unit, reward in zip(units or [""], rewards, strict=True):
        acknowledge(_told({"round": day, "store": unit, "reward": reward}))


def _asked(row: dict) -> str:
    return " ".join(
        ["asked", str(row["round"]), row.get("store", ""), *(row[lever] for lever in (*LEVERS, "colour"))]
    )


def _told(row: dict) -> str:
    return f"told {row['round']} {row.get('store', '')} {row['reward']!r}"
