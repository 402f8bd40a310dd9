import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path, PureWindowsPath

import pytest

import latent_bandits as lb
from latent_bandits.formats.study import UPGRADES
from latent_bandits.study import database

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
