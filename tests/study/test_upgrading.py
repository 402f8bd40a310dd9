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
    if not connection.execute("PRAGMA database_list").fetchone()[2]:  # a reader's copy
        return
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


@pytest.mark.parametrize("rows", [slice(40), slice(20, 60)])
def test_an_undated_log_that_a_release_stored_is_known_again(tmp_path, rows):
    """The file has both logs, and the second without the 20 rewards that it shares with the first."""
    study = lb.Study(shutil.copy(RELEASED.with_name("version_4_logs.study"), tmp_path))
    numbers = pd.Series(range(60))
    log = pd.DataFrame({"email": numbers**2 % 7 % 2, "sales": 10.0 + numbers * 37 % 23})[rows]
    receipt = study.add_log(log)
    assert (receipt.new, receipt.unchanged, study.status().logged) == (0, 40, 80)
    assert study.add_log(log.assign(sales=log.sales + 0.5)).new == 40
