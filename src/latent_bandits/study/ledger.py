"""Reading and writing a study's tables."""

import json
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any

from latent_bandits.study.database import transaction
from latent_bandits.study.rounds import OWN, Action, Conflict, Round


@dataclass(frozen=True)
class Block:
    """What an agent chose in one go, for the rounds from `first` on. Each is issued when asked for.

    Attributes:
        checkpoint: What the agent remembered afterwards. Only the latest is stored.
    """

    first: int
    actions: list[Action]
    checkpoint: dict[str, Any] | None = None

    @property
    def stop(self) -> int:
        return self.first + len(self.actions)


class Ledger:
    """The tables, inside one transaction."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._run, self._run_many = connection.execute, connection.executemany

    def settings(self) -> str:
        return str(self._value("SELECT settings FROM study"))

    def revision(self) -> int:
        """A count of the changes that could overtake an `ask` in another process."""
        return int(self._value("SELECT revision FROM study"))

    def warm_up(self) -> int | None:
        """How many rounds an effect lasts, as fitted when a log was last added."""
        rounds: int | None = self._value("SELECT warm_up FROM study")
        return rounds

    def checkpoint(self) -> dict[str, Any] | None:
        """That of the latest block, even if it was dropped."""
        checkpoint: dict[str, Any] | None = json.loads(self._value("SELECT checkpoint FROM study"))
        return checkpoint

    def next_round(self) -> int:
        """The round after the last that was issued or told."""
        return max(self._value("SELECT max(round) + 1 FROM rounds WHERE series = ?", OWN) or 0, 0)

    def current_round(self) -> int:
        """Where the furthest `ask` started, or the round after the last reward if that is later."""
        told = self._value("SELECT max(round) + 1 FROM rounds WHERE series = ? AND reward NOT NULL", OWN)
        return int(max(self._value("SELECT asked FROM study"), told or 0))

    def all_rounds(self) -> list[Round]:
        """Series by series in time order, with the study's own last."""
        rows = self._run("SELECT * FROM rounds ORDER BY series = ?, series, round", (OWN,))
        return list(map(_round, rows))

    def own_rounds(self, first: int, stop: int) -> list[Round]:
        query = "SELECT * FROM rounds WHERE series = ? AND round >= ? AND round < ? ORDER BY round"
        return list(map(_round, self._run(query, (OWN, first, stop))))

    def find(self, series: str, number: int) -> Round | None:
        row = self._run("SELECT * FROM rounds WHERE series = ? AND round = ?", (series, number)).fetchone()
        return None if row is None else _round(row)

    def block(self) -> Block | None:
        """The block being followed."""
        row = self._run("SELECT * FROM blocks ORDER BY first_round DESC LIMIT 1").fetchone()
        return None if row is None or row[2] else Block(row[0], list(map(tuple, json.loads(row[1]))))

    def control_values(self, name: str) -> set[float | str]:
        query = "SELECT DISTINCT value FROM rounds, json_each(controls) WHERE key = ?"
        return {value for (value,) in self._run(query, (name,))}

    def corrections(self) -> list[tuple[object, ...]]:
        return self._run(
            "SELECT made, series, round, name, old, new FROM corrections ORDER BY rowid"
        ).fetchall()

    def put(self, known: Round) -> None:
        issued, played = (action and json.dumps(action) for action in (known.issued, known.played))
        self._run(
            "INSERT OR REPLACE INTO rounds VALUES (?, ?, ?, ?, ?, ?)",
            (known.series, known.number, issued, played, known.reward, json.dumps(known.controls)),
        )

    def issue(self, first: int, rounds: Iterable[Round], blocks: Sequence[Block]) -> None:
        """Record an `ask` that started at round `first`, with the rounds and blocks that it added."""
        for issued in rounds:
            self.put(issued)
        self._run_many(
            "INSERT INTO blocks (first_round, actions) VALUES (?, ?)",
            [(block.first, json.dumps(block.actions)) for block in blocks],
        )
        if blocks:
            self._run("UPDATE study SET checkpoint = ?", (json.dumps(blocks[-1].checkpoint),))
        self._run("UPDATE study SET asked = max(asked, ?), revision = revision + 1", (first,))

    def drop_block(self) -> None:
        """Have the rounds that are not yet issued chosen afresh."""
        self._run("UPDATE blocks SET dropped = 1 WHERE first_round = (SELECT max(first_round) FROM blocks)")
        self._run("UPDATE study SET revision = revision + 1")

    def record_correction(self, known: Round, conflict: Conflict) -> None:
        self._run(
            "INSERT INTO corrections (series, round, name, old, new) VALUES (?, ?, ?, ?, ?)",
            (known.series, known.number, *astuple(conflict)),
        )

    def set_warm_up(self, rounds: int) -> None:
        self._run("UPDATE study SET warm_up = ?", (rounds,))

    def _value(self, query: str, *parameters: object) -> Any:
        return self._run(query, parameters).fetchone()[0]


@contextmanager
def ledger_of(path: Path, *, writing: bool = False) -> Iterator[Ledger]:
    with transaction(path, writing=writing) as connection:
        yield Ledger(connection)


def _round(row: tuple[Any, ...]) -> Round:
    series, number, issued, played, reward, controls = row
    issued, played = (text and tuple(json.loads(text)) for text in (issued, played))
    return Round(series, number, issued, played, reward, json.loads(controls))
