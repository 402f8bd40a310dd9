"""Reading and writing a study's tables."""

import json
import sqlite3
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import astuple, dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from latent_bandits.study.data.panel import PanelData, action_rows, control_rows
from latent_bandits.study.data.roster import Roster, Unit
from latent_bandits.study.data.rounds import OWN, WILD, Action, Anomaly, Closures, Conflict, Round
from latent_bandits.study.data.settings import StudySettings
from latent_bandits.study.storage.database import transaction

_ROWS_AT_ONCE, _EVER, _KEPT_FITS = 20_000, -(2**62), 4
_LISTED = "(SELECT value FROM json_each(?))"
# The rounds that the study has issued or been told from some round on, and none of an added log.
_OWN_FROM = "round >= ? AND series IN (SELECT name FROM units)"


@dataclass(frozen=True)
class ActionBlock:
    """What an agent chose in one go, for the rounds from `first` on. Each is issued when asked for.

    Attributes:
        checkpoint: What the agent remembered afterwards.
    """

    first: int
    actions: list[Action]
    checkpoint: dict[str, Any] | None = None

    @property
    def stop(self) -> int:
        return self.first + len(self.actions)

    def action_at(self, number: int) -> Action:
        return self.actions[number - self.first]


class StoredFit(NamedTuple):
    """What all units choose from in a round: the pooled model as JSON, and what closes a round."""

    content: str
    closures: Closures


@dataclass(frozen=True, eq=False)
class Snapshot:
    """All that a status is made from, as the methods of `Ledger` gave it at one moment.

    Attributes:
        corrections: How many there are.
        latest_fit: The pooled model as JSON, if one was ever stored.
    """

    panel: PanelData
    roster: Roster
    current_round: int
    next_round: int
    warm_up: int | None
    corrections: int
    passed_over: list[Anomaly]
    latest_fit: str | None


class Ledger:
    """The tables, inside one transaction."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._run, self._run_many = connection.execute, connection.executemany

    def settings(self) -> str:
        return str(self._value("SELECT settings FROM study"))

    def revision(self) -> int:
        """A count of the changes that could make wrong what an `ask` in another process is learning."""
        return int(self._value("SELECT revision FROM study"))

    def warm_up(self) -> int | None:
        """How many rounds an effect lasts, as fitted when a log was last added."""
        rounds: int | None = self._value("SELECT warm_up FROM study")
        return rounds

    def next_round(self) -> int:
        """The round after the last that was issued or told."""
        query = "SELECT max((SELECT max(round) + 1 FROM rounds WHERE series = name)) FROM units"
        return max(self._value(query) or 0, 0)

    def current_round(self, series: Sequence[str]) -> int:
        """Where the furthest `ask` started, or the round after each one's last reward if that is later.

        It does not wait for a unit that was unavailable.
        """
        query = (
            "SELECT min(coalesce((SELECT round + 1 FROM rounds WHERE series = value AND reward NOT NULL "
            "ORDER BY round DESC LIMIT 1), 0)) FROM json_each(?) WHERE NOT EXISTS (SELECT 1 FROM rounds "
            "WHERE series = value AND round = ? AND NOT available AND reward IS NULL)"
        )
        asked = self.furthest_ask()
        return max(asked, self._value(query, json.dumps(series), asked) or 0)

    def tells(self) -> int:
        """A count of the changes that a fit could learn from."""
        return int(self._value("SELECT tells FROM study"))

    def furthest_ask(self) -> int:
        """The round at which it started."""
        return int(self._value("SELECT max(round) FROM asks") or 0)

    def all_rounds(self) -> list[Round]:
        """Series by series in time order, with the study's own last."""
        rows = self._run("SELECT * FROM rounds ORDER BY series = ?, series, round", (OWN,))
        return list(map(_round, rows))

    def panel(
        self, settings: StudySettings, series: Sequence[str] | None = None, first: int = _EVER
    ) -> PanelData:
        """The rounds from `first` on, of some series or of all, with the study's own series last."""
        among, named = ("", []) if series is None else (f"AND series IN {_LISTED}", [json.dumps(series)])
        rows = self._run(
            f"SELECT * FROM rounds WHERE round >= ? {among} ORDER BY series, round", [first, *named]
        )
        parts = [_panel(settings, part) for part in iter(lambda: rows.fetchmany(_ROWS_AT_ONCE), [])]
        panel = PanelData.joined(parts or [PanelData.of(settings, [])])
        if len(panel.names) < 2 or panel.names[0] != OWN:
            return panel
        panel = panel[np.argsort(panel.series == 0, kind="stable")]
        return replace(panel, names=[*panel.names[1:], OWN], series=(panel.series - 1) % len(panel.names))

    def series(self) -> list[str]:
        return [name for (name,) in self._run("SELECT DISTINCT series FROM rounds")]

    def find(self, series: str, number: int) -> Round | None:
        row = self._run("SELECT * FROM rounds WHERE series = ? AND round = ?", (series, number)).fetchone()
        return None if row is None else _round(row)

    def control_values(self, name: str) -> set[float | str]:
        query = "SELECT DISTINCT value FROM rounds, json_each(controls) WHERE key = ?"
        return {value for (value,) in self._run(query, (name,))}

    def has_control_like(self, name: str, value: float | str) -> bool:
        """Whether a round has this word for the control, or if `value` is a number, any number."""
        query = (
            "SELECT 1 FROM rounds, json_each(controls) "
            "WHERE key = ? AND CASE type WHEN 'text' THEN value ELSE 0 END = ? LIMIT 1"
        )
        return bool(self._run(query, (name, value if isinstance(value, str) else 0)).fetchone())

    def last_played(self, first: int, rest: Action) -> Round | None:
        """The latest of the study's own rounds from `first` on that has a reward or was told as played.

        A unit that was unavailable, and so at `rest`, has played nothing.
        """
        told = "reward NOT NULL OR (played NOT NULL AND (available OR played != ?))"
        query = f"SELECT * FROM rounds WHERE {_OWN_FROM} AND ({told}) ORDER BY round DESC LIMIT 1"
        row = self._run(query, (first, json.dumps(rest))).fetchone()
        return None if row is None else _round(row)

    def passed_over(self) -> list[Anomaly]:
        """What the policy did not learn from when it last chose."""
        return [Anomaly(*row) for row in self._run("SELECT * FROM passed_over")]

    def roster(self) -> Roster:
        rows = self._run("SELECT number, name, active, held_out, rules FROM units ORDER BY number")
        return Roster(
            [
                Unit(number, name, bool(active), bool(held), rules)
                for number, name, active, held, rules in rows
            ]
        )

    def unit_revisions(self, names: Sequence[str]) -> int:
        """A count of the changes that could overtake an `ask` for these units."""
        return int(
            self._value(f"SELECT total(revision) FROM units WHERE name IN {_LISTED}", json.dumps(names))
        )

    def blocks(self, names: Sequence[str]) -> dict[str, ActionBlock]:
        """The latest block of each unit that has an agent. One that was dropped has no actions."""
        rows = self._run(f"SELECT name, block FROM units WHERE name IN {_LISTED}", (json.dumps(names),))
        stored = {name: content for name, block in rows if (content := json.loads(block))}
        return {
            name: ActionBlock(**own | {"actions": list(map(tuple, own["actions"]))})
            for name, own in stored.items()
        }

    def fit_for(self, number: int) -> StoredFit | None:
        """What was fitted for this round, or else what has seen all that was told."""
        query = (
            "SELECT content, closures FROM fits WHERE round = ? OR tells = ? ORDER BY round = ? DESC LIMIT 1"
        )
        row = self._run(query, (number, self.tells(), number)).fetchone()
        # Many rounds may share one model, and it is large.
        return None if row is None else StoredFit(sys.intern(row[0]), json.loads(row[1]))

    def snapshot(self, settings: StudySettings) -> Snapshot:
        roster = self.roster()
        return Snapshot(
            panel=self.panel(settings),
            roster=roster,
            current_round=self.current_round([unit.name for unit in roster.active]),
            next_round=self.next_round(),
            warm_up=self.warm_up(),
            corrections=self._value("SELECT count(*) FROM corrections"),
            passed_over=self.passed_over(),
            latest_fit=self._value("SELECT (SELECT content FROM fits ORDER BY rowid DESC LIMIT 1)"),
        )

    def corrections(self) -> list[tuple[object, ...]]:
        return self._run(
            "SELECT made, series, round, name, old, new FROM corrections ORDER BY rowid"
        ).fetchall()

    def put(self, known: Round) -> None:
        issued, played = (action and json.dumps(action) for action in (known.issued, known.played))
        told = (known.reward, json.dumps(known.controls), known.available, known.probability, known.confirmed)
        self._run(
            "INSERT OR REPLACE INTO rounds VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (known.series, known.number, issued, played, *told),
        )

    def put_units(self, units: Sequence[Unit]) -> None:
        self._run_many(
            "INSERT OR IGNORE INTO units (number, name, active, held_out, rules) VALUES (?, ?, ?, ?, ?)",
            units,
        )
        self._run_many(
            "UPDATE units SET active = ?, rules = ? WHERE number = ?",
            [(unit.active, unit.rules, unit.number) for unit in units],
        )
        self._revise([unit.name for unit in units])

    def put_blocks(self, blocks: Mapping[str, ActionBlock | None]) -> None:
        rows = [(json.dumps(block and vars(block)), name) for name, block in blocks.items()]
        self._run_many("UPDATE units SET block = ? WHERE name = ?", rows)

    def put_fit(self, number: int, tells: int, learnt: StoredFit) -> None:
        """Only the latest few are kept."""
        row = (number, tells, learnt.content, json.dumps(learnt.closures))
        self._run("INSERT OR IGNORE INTO fits VALUES (?, ?, ?, ?)", row)
        self._run("DELETE FROM fits WHERE rowid <= (SELECT max(rowid) FROM fits) - ?", (_KEPT_FITS,))

    def drop_fits(self) -> None:
        self._run("DELETE FROM fits")

    def put_passed_over(self, anomalies: Iterable[Anomaly]) -> None:
        self._run("DELETE FROM passed_over")
        self._run_many("INSERT INTO passed_over VALUES (?, ?, ?)", anomalies)

    def count_tell(self) -> None:
        self._run("UPDATE study SET tells = tells + 1")

    def issue(self, first: int, rounds: Sequence[Round]) -> None:
        """Record an `ask` that started at round `first`. It overtakes only the asks for the same units."""
        for issued in rounds:
            self.put(issued)
        self._revise({issued.series for issued in rounds})
        self._run("INSERT OR IGNORE INTO asks VALUES (?)", (first,))

    def withdraw(self, first: int) -> int:
        """Forget the study's own rounds from `first` on, with what was chosen for them, and count them."""
        if not (rounds := self._run(f"DELETE FROM rounds WHERE {_OWN_FROM}", (first,)).rowcount):
            return 0
        for table in ("passed_over", "corrections"):
            self._run(f"DELETE FROM {table} WHERE {_OWN_FROM}", (first,))
        for table in ("asks", "fits"):
            self._run(f"DELETE FROM {table} WHERE round >= ?", (first,))
        # An agent that chose such a round remembers it, so the next one goes by the rounds alone.
        names = list(self.roster().by_name)
        self.put_blocks({name: None for name, own in self.blocks(names).items() if own.first >= first})
        self.drop_blocks(names)
        return rounds

    def drop_blocks(self, series: Collection[str]) -> None:
        """Have the rounds that are not yet issued chosen afresh, now that these series have changed."""
        # An agent of one series learns from the added logs too.
        names = [OWN, *series]
        # Not with SQLite's JSON functions, which refuse an infinity in a checkpoint.
        self.put_blocks({name: replace(own, actions=[]) for name, own in self.blocks(names).items()})
        self._revise(names)
        self._run("UPDATE study SET revision = revision + 1")

    def record_correction(self, known: Round, conflict: Conflict) -> None:
        self._run(
            "INSERT INTO corrections (series, round, name, old, new) VALUES (?, ?, ?, ?, ?)",
            (known.series, known.number, *astuple(conflict)),
        )

    def clear_wild(self, known: Round) -> None:
        self._run(
            "DELETE FROM passed_over WHERE series = ? AND round = ? AND cause = ?",
            (known.series, known.number, WILD),
        )

    def set_warm_up(self, rounds: int) -> None:
        self._run("UPDATE study SET warm_up = ?", (rounds,))

    def _revise(self, names: Collection[str]) -> None:
        self._run(
            f"UPDATE units SET revision = revision + 1 WHERE name IN {_LISTED}", (json.dumps([*names]),)
        )

    def _value(self, query: str, *parameters: object) -> Any:
        return self._run(query, parameters).fetchone()[0]


@contextmanager
def ledger_of(path: Path, *, writing: bool = False) -> Iterator[Ledger]:
    with transaction(path, writing=writing) as connection:
        yield Ledger(connection)


def _round(row: tuple[Any, ...]) -> Round:
    series, number, issued, played, reward, controls, available, probability, confirmed = row
    issued, played = (text and tuple(json.loads(text)) for text in (issued, played))
    return Round(
        series,
        number,
        issued,
        played,
        reward,
        json.loads(controls),
        bool(available),
        probability,
        bool(confirmed),
    )


def _panel(settings: StudySettings, rows: list[tuple[Any, ...]]) -> PanelData:
    series, numbers, issued, played, rewards, controls, available, chances, confirmed = np.array(
        rows, object
    ).T

    def parsed(texts: Any, as_rows: Callable[[StudySettings, list[Any]], Any], nothing: object) -> Any:
        """Most texts repeat, so each is parsed once."""
        places, distinct = pd.factorize(texts)
        return as_rows(settings, [*json.loads(f"[{','.join(distinct)}]"), nothing])[places]

    places, names = pd.factorize(series)
    as_issued, as_played = parsed(issued, action_rows, None), parsed(played, action_rows, None)
    return PanelData(
        names.tolist(),
        places,
        numbers.astype(np.int64),
        as_issued,
        np.where(np.isnan(as_played), as_issued, as_played),
        rewards.astype(np.float64),
        parsed(controls, control_rows, {}),
        available.astype(bool),
        chances.astype(np.float64),
        confirmed.astype(bool),
    )
