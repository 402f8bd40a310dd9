"""Folders that releases wrote. Those of format version 1 record no dependencies."""

import json
import shutil
import sys
from pathlib import Path

import pandas as pd
import pytest

import latent_bandits as lb
from latent_bandits.experiments import manifest, runner
from latent_bandits.experiments.fingerprints import fingerprint
from latent_bandits.experiments.grid import ExperimentGrid
from tests.experiments.released_grid import GRID, OTHERS, QUICK, Mine
from tests.experiments.subjects import untimed

STORED = Path(__file__).parents[1] / "stored"


@pytest.fixture(autouse=True)
def _released_libraries(monkeypatch):
    """Keys hold the libraries' versions. Ours is raised, since it must not count."""
    found = lb.Results.load(STORED / "experiment-1").versions
    pinned = {"latent-bandits": "9.0"} | {name: found[name] for name in ("numpy", "scipy", "numba")}
    monkeypatch.setattr(manifest, "package_versions", lambda: pinned)


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(STORED / "experiment-1-grid", tmp_path / "out")


@pytest.fixture
def played(monkeypatch):
    """The horizon of each run that is really made."""
    horizons, play = [], runner.play_run

    def counted(*arguments):
        run = play(*arguments)
        horizons.append(len(run.curve))
        return run

    monkeypatch.setattr(runner, "play_run", counted)
    return horizons


def resume(folder, policies=QUICK):
    return lb.experiment(**GRID, policies=policies, out=folder, workers=1)


def test_the_first_stored_folder_resumes(tmp_path):
    out = shutil.copytree(STORED / "experiment-1", tmp_path / "out")
    grid = {"systems": lb.System.paper(), "policies": ["random", "oracle"], "horizons": 21, "seeds": 2}
    assert lb.experiment(**grid, out=out, workers=1).require_complete().reused == 2


def test_a_folder_of_version_3_opens_with_what_its_writer_held():
    """The writer saved its tables as CSV, which loading does not read."""
    results = lb.Results.load(stored := STORED / "experiment-3").require_complete()
    assert results.versions["latent-bandits"] == "0.1.0"
    tables = {"runs": results.to_frame(), "curves": results.curves(), "summary": results.summary()}
    for name, table in (tables | {"differences": results.differences()}).items():
        pd.testing.assert_frame_equal(table, pd.read_csv(stored / f"{name}.csv"), rtol=1e-9)


def test_one_replay_of_each_policy_adopts_its_runs_for_good(folder, played):
    before = lb.Results.load(folder).to_frame().query("policy != 'mine'").reset_index(drop=True)
    for _ in range(2):
        results = resume(folder)
        assert (results.reused, played) == (12, [8, 8, 8])
        assert results.to_frame().equals(before)


@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="A user's key holds bytecode.")
def test_a_users_policy_resumes(folder):
    assert resume(folder, Mine()).reused == 4


def test_every_built_in_policy_and_planner_keeps_its_key(folder):
    grid = ExperimentGrid.of(GRID["systems"], OTHERS, 6, 1, None, GRID["benchmark"], None)
    runs = manifest.manifest_of(grid).runs
    assert [cell.policy for cell, key in runs if not (folder / "runs" / f"{key}.json").exists()] == []


def test_a_key_does_not_follow_a_class_that_moves(monkeypatch):
    before = fingerprint(lb.LinUCB())
    monkeypatch.setattr(lb.LinUCB, "__module__", "latent_bandits.elsewhere")
    assert fingerprint(lb.LinUCB()) == before


def test_a_policy_that_now_plays_otherwise_is_run_again(folder, played, monkeypatch):
    start = lb.UniformRandom.start
    monkeypatch.setattr(
        lb.UniformRandom,
        "start",
        lambda self, allowed, horizon, seed: start(self, allowed, horizon, seed + 1),
    )
    results = resume(folder)
    assert (results.reused, len(played)) == (8, 6)
    # The stored runs were made with another NumPy, whose last bit may differ.
    pd.testing.assert_frame_equal(untimed(results), untimed(resume(None)), rtol=1e-12, atol=1e-12)


def test_runs_measured_against_another_benchmark_are_not_adopted(folder):
    for path in (folder / "runs").iterdir():
        if len((run := json.loads(path.read_text()))["curve"]) == 6:
            path.write_text(json.dumps(run | {"benchmark": run["benchmark"] - 1}))
    assert resume(folder).require_complete().reused == 6


def test_unchecked_runs_wait_for_a_benchmark_that_failed(folder, monkeypatch):
    with monkeypatch.context() as broken:
        broken.setattr(lb.BruteForce, "solve", None)
        results = resume(folder)
    assert (results.reused, len(results.failures())) == (0, 12)
    assert resume(folder).reused == 12
