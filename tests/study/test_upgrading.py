import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest

import latent_bandits as lb
from latent_bandits.formats.study import UPGRADES

RELEASED = Path(__file__).with_name("version_1.study")
# A small cache makes the last step spill into the file itself, so that only the journal can undo it.
KILLED_MIDWAY = """
import os, signal, sys
import latent_bandits as lb
from latent_bandits.formats.study import UPGRADES

def fatal(connection):
    connection.execute("PRAGMA cache_size = 1")
    connection.execute("UPDATE rounds SET controls = zeroblob(50000)")
    os.kill(os.getpid(), signal.SIGKILL)

study = lb.Study(sys.argv[1])
UPGRADES.steps.append(fatal)
study.tell(1, 99.0, controls={"price": 9})
"""


def version(path):
    with closing(sqlite3.connect(path)) as connection:
        return connection.execute("PRAGMA user_version").fetchone()[0]


@pytest.fixture
def old(tmp_path):
    return Path(shutil.copy(RELEASED, tmp_path))


def test_only_a_write_that_succeeds_upgrades_the_file(old):
    study = lb.Study(old)
    rounds = study.to_frame(logs=True)
    with pytest.raises(lb.InputError, match="correction"):
        study.tell(0, 5.0)
    assert old.read_bytes() == RELEASED.read_bytes()
    study.tell(0, 101.0)
    assert version(old) == UPGRADES.version > 1
    assert study.to_frame(logs=True).equals(rounds)


@pytest.mark.skipif(sys.platform == "win32", reason="It needs SIGKILL.")
def test_a_kill_in_the_middle_of_an_upgrade_loses_nothing(old):
    rounds = lb.Study(old).to_frame(logs=True)
    assert subprocess.call([sys.executable, "-c", KILLED_MIDWAY, old]) == -signal.SIGKILL
    assert old.read_bytes() != RELEASED.read_bytes()
    study = lb.Study(old)
    assert study.to_frame(logs=True).equals(rounds)
    assert version(old) == 1
    assert study.tell(1, 99.0, controls={"price": 9}).new == 1
    assert (version(old), len(study.ask(20, at=4))) == (UPGRADES.version, 20)


def test_a_log_without_dates_gets_the_name_that_the_first_release_gave_it(create):
    study = create(actions=["email"], controls=["price"], policy="random")
    study.add_log(pd.DataFrame({"email": [1, 0, 1], "sales": [5, None, 7.5], "price": [2, 3, 4]}))
    assert set(study.to_frame(logs=True).series) == {"log ed62aced487d"}
