import json
import math
import re
import shutil
import sqlite3
import sys
from contextlib import closing
from functools import partial
from pathlib import Path, PureWindowsPath

import pytest

import latent_bandits as lb
from latent_bandits.formats.study import UPGRADES
from latent_bandits.study.storage import database

posix = pytest.mark.skipif(sys.platform != "linux", reason="It forks, and limits the size of files.")
# The forked workers touch none of the idle threads that the warning is about.
forks = pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork:DeprecationWarning")


def run_sql(path, script):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)


def test_a_newer_version_is_refused_and_untouched(create):
    study = create()
    run_sql(study.path, f"PRAGMA user_version = {UPGRADES.version + 1}")
    before = study.path.read_bytes()
    for use in (lambda: lb.Study(study.path), study.ask, lambda: study.tell(0, 1.0)):
        with pytest.raises(lb.InputError, match="Upgrade latent-bandits"):
            use()
    assert study.path.read_bytes() == before


@pytest.mark.parametrize("content", [b"", b"date,sales\n" * 200, None])
def test_another_file_is_neither_opened_nor_overwritten(tmp_path, content):
    path = tmp_path / "other"
    if content is None:
        run_sql(path, "CREATE TABLE study (settings)")
    else:
        path.write_bytes(content)
    before = path.read_bytes()
    with pytest.raises(lb.InputError, match="not a study"):
        lb.Study(path)
    with pytest.raises(lb.InputError, match="already exists"):
        lb.Study.create(path, actions=["email"])
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (before, [path])


def test_a_missing_or_cut_off_file_is_explained(create, tmp_path):
    with pytest.raises(lb.InputError, match="no study file"):
        lb.Study(tmp_path / "missing")
    path = create().path
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(lb.InputError, match="damaged"):
        lb.Study(path)


def test_odd_characters_in_a_path_are_no_options(tmp_path):
    assert len(lb.Study.create(tmp_path / "a b#%20é.study", actions="email").ask()) == 1


def test_a_locked_file_is_explained(create, monkeypatch):
    study = create()
    monkeypatch.setattr(database, "_LOCK_SECONDS", 0.01)
    with closing(sqlite3.connect(study.path)) as other:
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(lb.InputError, match="locked"):
            study.ask()


@posix
@forks
@pytest.mark.parametrize(("hazard", "size"), [("kills", 10), ("two_writers", 16), ("full_disk", 3)])
@pytest.mark.parametrize("units", [False, True])
def test_no_acknowledged_reward_is_lost(tmp_path, hazard, size, units):
    from benchmarks.study import durability

    size = max(size // 4, 3) if units else size
    outcome = getattr(durability, hazard)(tmp_path, size, units=units)
    assert (outcome.lost, outcome.broken) == (0, 0)
    assert outcome.acknowledged > 0
    assert outcome.refused == (size if hazard == "full_disk" else 0)


def test_a_file_of_version_1_opens_whole(tmp_path):
    study = lb.Study(shutil.copy(Path(__file__).with_name("version_1.study"), tmp_path))
    settings, status = study.settings, study.status()
    assert study.vocabulary.names == ["email", "discount", "banner=red", "banner=blue"]
    assert (settings.policy, settings.policy_settings, settings.seed) == ("thompson", {"max_lags": 6}, 7)
    assert (settings.limits.costs, settings.limits.budget) == ((2, 0.5, 0, 0), 6)
    assert (settings.columns.controls, settings.columns.weekday) == (("price",), True)
    assert (status.horizon, status.logged, status.waiting, status.next_time) == (90, 30, (1, 3), "2027-01-08")
    assert study.corrections()[["round", "old", "new"]].to_numpy().tolist() == [[0, 110, 101]]
    expected = Path(__file__).with_name("version_1.csv").read_text().splitlines()
    assert study.to_frame(logs=True).to_csv(index=False).splitlines() == expected
    # The stored block gives round 4, and an agent gives those after its end.
    assert study.ask(at=4).iloc[0, 2:].tolist() == ["off", 10, "blue"]
    assert study.tell(1, 99.0, controls={"price": 9}).new == 1
    assert len(study.ask(20, at=5)) == 20


def released(name, folder):
    """A copy of a file that an earlier release wrote, which must hold the rounds that it exported then."""
    path = Path(__file__).with_name(name)
    study = lb.Study(shutil.copy(path.with_suffix(".study"), folder))
    study.export(folder / "rounds.csv")
    assert (folder / "rounds.csv").read_text() == path.with_suffix(".csv").read_text()
    return study


def test_a_file_of_version_4_with_rules_opens_whole(tmp_path):
    study = released("version_4", tmp_path)
    assert study.settings.policy_settings == {"robust": False}  # it was given as "no"
    assert {rule.kind for rule in study.settings.rules} == {"total_budget", "min_gap"}
    assert study.corrections()[["round", "new"]].to_numpy().tolist() == [[3, 44]]
    assert (study.status().current_round, study.status().waiting) == (12, (11, 12))
    assert study.ask(at=13).iloc[0, 2:].tolist() == ["off", "on"]  # from the stored block
    assert study.withdraw(12) == 2
    assert study.tell(11, 50).new == 1
    assert study.ask()["round"].tolist() == [12]


def test_a_file_of_version_4_with_units_opens_whole(tmp_path):
    study = released("version_4_units", tmp_path)
    assert (study.status().policy, study.status().units, study.status().left) == ("pooled-thompson", 7, 1)
    asked = study.ask(at=10)
    assert asked.store.tolist() == ["007", "Ab3X", "Bath", "Ely", "Leeds", "Rye", "York"]
    assert asked.store[asked.held_out].tolist() == ["Ely", "York"]
    assert set(asked.promo[asked.held_out]) == {"off"}
    assert study.to_frame().probability.tail(len(asked)).between(0, 1, "right").all()
    assert study.tell_table(asked.assign(sales=50)).new == 7
    assert study.join("aB3x").changed == 1  # which the release took for Ab3X


def test_a_file_of_version_4_with_a_link_keeps_the_policy_that_it_ran(tmp_path):
    study = released("version_4_logs", tmp_path)
    assert (study.settings.link, study.settings.policy) == ("identity", "pooled-thompson")
    assert study.settings.policy_settings == {"exploration": 0.2}
    study.ask(at=4)
    assert 0.1 <= study.to_frame().probability.iloc[-1] <= 0.9


def test_a_kalman_agent_of_version_4_carries_on_from_its_last_change(tmp_path):
    # The lever earned 3 until round 110 and -3 since, and 1 more if it is held.
    study = released("version_4_kalman", tmp_path)
    for now in range(150, 160):
        study.tell_table((asked := study.ask(at=now)).assign(reward=1 - 3.0 * asked.promo))
    with closing(sqlite3.connect(study.path)) as connection:
        block = json.loads(connection.execute("SELECT block FROM units").fetchone()[0])
    assert (block["first"] > 150, block["checkpoint"]["learner"]["changes"]) == (True, [110])
    assert study.to_frame().promo[-10:].mean() < -0.5


@pytest.mark.parametrize("suffix", ["-journal", "-wal", "-shm"])
def test_what_an_earlier_study_left_behind_never_enters_a_new_one(tmp_path, suffix):
    (leftover := tmp_path / f"a.study{suffix}").write_bytes(b"old")
    with pytest.raises(lb.InputError, match="belongs to an earlier study"):
        lb.Study.create(tmp_path / "a.study", actions="email")
    assert list(tmp_path.iterdir()) == [leftover]


def test_an_error_in_a_sound_file_is_not_called_damage(create):
    with pytest.raises(lb.InputError, match="no such function") as caught:  # noqa: SIM117
        with database.transaction(create().path, writing=False) as connection:
            connection.execute("SELECT of_a_later_version()")
    assert "damaged" not in str(caught.value)


def test_a_study_needs_no_optional_or_recent_part_of_sqlite(create, monkeypatch):
    statements, connect = [], sqlite3.connect

    class Plain(sqlite3.Connection):
        serialize = None

        def __init__(self, *arguments, **named):
            super().__init__(*arguments, **named)
            self.set_trace_callback(statements.append)

    monkeypatch.setattr(sqlite3, "connect", partial(connect, factory=Plain))
    study = create(unit="store", units=["a"], controls=["sky"], policy="random")
    study.ask(2)
    study.tell(0, 1, units="a", controls={"sky": "blue"}, confirm=True)
    study.withdraw(1)
    study.leave("a")
    assert not re.search(r"iif\(|ON CONFLICT|RETURNING|(DROP|RENAME) COLUMN|->", " ".join(statements))


class Endless:
    """A policy that remembers numbers which strict JSON lacks."""

    def __init__(self):
        self.given = []

    def start(self, action_set, horizon=None, seed=0):
        return self

    def resume(self, action_set, past, horizon=None, seed=0):
        self.given.append(past.checkpoint)
        return self

    def ask(self, max_rounds):
        return [[1.0, 0.0, 0.0]] * 2

    def checkpoint(self):
        return {"best": -math.inf, "mean": math.nan}


def test_an_infinity_in_a_checkpoint_is_kept(create):
    study = create(unit="store", units=["a"], policy=(policy := Endless()))
    study.ask()
    study.tell(0, 1, units="a", action={"email": "off"})
    study.ask(at=1)
    assert policy.given[-1]["best"] == -math.inf


@pytest.mark.parametrize("cut", [1, 100, 4000])
def test_a_cut_within_the_last_page_is_damage(create, cut):
    study = create(policy="random")
    study.ask(300)
    study.path.write_bytes(content := study.path.read_bytes()[:-cut])
    for use in (lambda: lb.Study(study.path), study.to_frame, lambda: study.tell(0, 1.0)):
        with pytest.raises(lb.InputError, match="damaged"):
            use()
    assert study.path.read_bytes() == content


def test_a_windows_share_is_addressed_without_a_host():
    share, drive = PureWindowsPath(r"\\server\share\a #.study"), PureWindowsPath(r"C:\a.study")
    assert database._address(share) == "file:////server/share/a%20%23.study"
    assert database._address(drive) == "file:///C:/a.study"


def test_a_study_that_cannot_be_opened_is_not_called_damaged(create, monkeypatch):
    study = create()
    monkeypatch.setattr(database, "_address", lambda path: f"file://server{path}")
    with pytest.raises(lb.InputError, match="Cannot open"):
        lb.Study(study.path)


def test_writes_reach_the_disk_on_macos_too(create):
    with database.transaction(create().path, writing=True) as connection:
        assert connection.execute("PRAGMA fullfsync").fetchone() == (1,)
