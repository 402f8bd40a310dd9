"""A study, and what is made from it, is no more readable than the files that it took in."""

import os
import sys

import pytest

import latent_bandits as lb
from latent_bandits.study.storage import database
from latent_bandits.study.storage.ledger import Ledger

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="It needs file modes.")
ROWS = "round,date,user,push,sales\n0,2027-01-04,a,on,1\n"
TAKING_IN = {
    "join": (lambda study, path: study.join(table=path), "user\nb\n"),
    "leave": (lambda study, path: study.leave(table=path), ROWS),
    "ask": (lambda study, path: study.ask(table=path), ROWS),
    "tell": (lambda study, path: study.tell_table(path), ROWS),
    "log": (
        lambda study, path: study.add_log(path),
        "date,user,push,sales\n2027-01-02,a,1,1\n2027-01-03,a,0,2\n",
    ),
}


def mode(path):
    return path.stat().st_mode & 0o777


@pytest.fixture
def table(tmp_path):
    def written(text, permissions):
        (path := tmp_path / "table.csv").write_text(text)
        path.chmod(permissions)
        return path

    usual = os.umask(0o022)
    yield written
    os.umask(usual)


@pytest.fixture
def study(create, table):
    return create(actions=["push"], unit="user", units=["a"], start="2027-01-04", policy="random")


@pytest.mark.parametrize("permissions", [0o600, 0o640, 0o644])
@pytest.mark.parametrize("way", TAKING_IN)
def test_a_study_is_narrowed_before_the_rows_go_in(study, table, tmp_path, monkeypatch, way, permissions):
    modes = set()
    for name in ("put", "put_units"):
        put = getattr(Ledger, name)
        monkeypatch.setattr(Ledger, name, lambda *given, put=put: modes.add(mode(study.path)) or put(*given))
    call, text = TAKING_IN[way]
    call(study, table(text, permissions))
    study.export(out := tmp_path / "out.csv")
    assert modes == {mode(out)} == {permissions}


@pytest.mark.parametrize("option", ["menu", "holdout_schedule"])
def test_a_new_study_is_as_private_as_its_tables(create, table, option):
    given = {option: table("push\noff\non\n", 0o600)}
    assert mode(create(actions=["push"], unit="user", holdout=0.5, **given).path) == 0o600


def test_private_rows_stay_out_of_a_study_that_cannot_be_narrowed(study, table, monkeypatch):
    monkeypatch.setattr(database, "copy_permissions", lambda *given: None)
    with pytest.raises(lb.InputError, match="More people may read"):
        study.tell_table(table(ROWS, 0o600))
    assert study.to_frame().empty
