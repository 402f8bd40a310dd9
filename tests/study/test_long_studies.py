"""A study that is too large to be read whole."""

import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest

import latent_bandits as lb
from latent_bandits.study.learning import pooled_fit
from latent_bandits.study.storage import ledger

UNITS, DAYS = 60, 150
GAINS = np.where(np.arange(UNITS) % 3, 6.0, -6.0)


def play(study, first, stop, step, gains=GAINS):
    for day in range(first, stop, step):
        asked, generator = study.ask(step, at=day), np.random.default_rng(day)
        lift = gains[asked.user.astype(int)] * (asked.send == "on")
        study.tell_table(asked.assign(reward=50 + lift + generator.normal(0, 2, len(asked))))
    return asked


@pytest.fixture(scope="module", autouse=True)
def small_samples():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pooled_fit, "MOST_FITTED", 1500)
        patch.setattr(pooled_fit, "_LEAST_ROUNDS", 50)
        yield


@pytest.fixture(scope="module")
def original(tmp_path_factory, small_samples):
    path = tmp_path_factory.mktemp("long") / "long.study"
    study = lb.Study.create(
        path, actions=["send"], unit="user", units=range(UNITS), totals={"send": 170}, costs={"send": 1}
    )
    play(study, 0, DAYS, 10)
    return path


@pytest.fixture
def copy_of(original, tmp_path):
    return lambda name: lb.Study(shutil.copy(original, tmp_path / name))


def forget_summaries(study):
    with closing(sqlite3.connect(study.path)) as connection, connection:
        return connection.execute("DELETE FROM summaries").rowcount


def test_units_outside_the_sample_are_known_and_keep_their_totals(copy_of):
    study = copy_of("study")
    asked = study.ask(5, at=DAYS)
    assert np.mean((asked.send == "on") == (GAINS[asked.user.astype(int)] > 0)) > 0.97
    play(study, DAYS, DAYS + 40, 10)
    sent = (study.to_frame().send == "on").groupby(study.to_frame().user).sum()
    assert (sent.max(), sent.between(165, 170).sum()) == (170, 40)


def test_an_ask_reads_only_its_units_latest_rounds(copy_of, monkeypatch):
    study, rows, parse = copy_of("study"), [], ledger._panel
    study.ask(at=DAYS)
    study.tell(DAYS, 50.0, units=range(UNITS))
    monkeypatch.setattr(ledger, "_panel", lambda settings, part: rows.extend(part) or parse(settings, part))
    study.ask(at=DAYS + 1, units=7)
    assert {row[0] for row in rows} == {"7"}
    assert len(rows) < 60


def test_summaries_and_a_dask_cluster_change_no_action(copy_of):
    plain, rebuilt, apart, elsewhere = map(copy_of, ("plain", "rebuilt", "apart", "elsewhere"))
    asked = plain.ask(9, at=DAYS)
    for day in range(DAYS, DAYS + 9):
        apart.ask(at=day, units=list(range(20)))
        apart.ask(at=day)
    local = {"processes": False, "n_workers": 1, "dashboard_address": None, "set_as_default": False}
    with pytest.importorskip("distributed").Client(**local) as client:
        elsewhere.ask(9, at=DAYS, executor=client)
    assert plain.to_frame().equals(apart.to_frame())
    assert plain.to_frame().equals(elsewhere.to_frame())
    assert forget_summaries(rebuilt) == UNITS
    assert np.mean(rebuilt.ask(9, at=DAYS).send == asked.send) > 0.95


def test_a_correction_of_old_rounds_drops_that_units_summary_alone(copy_of):
    study = copy_of("study")
    rounds = study.to_frame().query("user == '1' and round < 115")
    study.tell_table(
        rounds.assign(reward=rounds.reward - 30 * (rounds.send == "on")), correct=True, confirm=True
    )
    assert forget_summaries(lb.Study(shutil.copy(study.path, f"{study.path}2"))) == UNITS - 1


def test_an_effect_that_wears_out_is_given_up(tmp_path):
    study = lb.Study.create(
        tmp_path / "s", actions=["send"], unit="user", units=range(UNITS), costs={"send": 2}, value=1
    )
    shares = [
        np.mean(play(study, day, day + 7, 7, np.full(UNITS, max(6 - day / 15, 0))).send == "on")
        for day in range(0, 140, 7)
    ]
    assert min(shares[2:6]) > 0.9
    assert max(shares[-5:]) < 0.15


def test_a_long_pause_does_not_empty_the_sample(copy_of):
    study = copy_of("study")
    study.ask(at=DAYS + 200, pause=200)
    play(study, DAYS + 200, DAYS + 201, 1)
    asked = study.ask(at=DAYS + 210, skip=True)
    assert np.mean((asked.send == "on") == (GAINS[asked.user.astype(int)] > 0)) > 0.9
