"""Folders that releases wrote, whose runs are found by their labels and settings."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import latent_bandits as lb
from tests.experiments.released_grid import GRID, QUICK, Mine
from tests.experiments.subjects import untimed

STORED = Path(__file__).parents[1] / "stored"


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(STORED / "experiment-1-grid", tmp_path / "out")


def resume(folder, policies=QUICK, **changes):
    return lb.experiment(**GRID | changes, policies=policies, out=folder, workers=1)


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize(("name", "horizon", "runs"), [("experiment-1", 21, 2), ("experiment-3", 6, 4)])
def test_a_folder_of_each_release_carries_on(tmp_path, name, horizon, runs):
    out = shutil.copytree(STORED / name, tmp_path / "out")
    before = lb.Results.load(out).to_frame()
    grid = {"systems": lb.System.paper(), "policies": ["random", "oracle"], "horizons": horizon, "seeds": 3}
    results = lb.experiment(**grid, out=out, workers=1).require_complete()
    assert results.reused == runs
    kept = results.to_frame().merge(before[["policy", "seed"]])
    pd.testing.assert_frame_equal(kept, before, rtol=1e-9, atol=1e-9)


def test_a_folder_of_version_3_opens_with_what_its_writer_held():
    """The writer saved its tables as CSV, which loading does not read."""
    results = lb.Results.load(stored := STORED / "experiment-3").require_complete()
    assert results.versions["latent-bandits"] == "0.1.0"
    tables = {"runs": results.to_frame(), "curves": results.curves(), "summary": results.summary()}
    for name, table in (tables | {"differences": results.differences()}).items():
        pd.testing.assert_frame_equal(table, pd.read_csv(stored / f"{name}.csv"), rtol=1e-9)


def test_a_folder_of_version_2_opens_and_resumes(folder):
    before = lb.Results.load(folder).to_frame()
    edit(folder / "experiment.json", version=2)
    for path in folder.glob("*/*.json"):
        edit(path, version=2, dependencies={"code": "0", "files": {}})
    assert lb.Results.load(folder).to_frame().equals(before)
    assert resume(folder).reused == 12


def test_one_replay_of_each_policy_keeps_all_its_runs(folder, played):
    before = lb.Results.load(folder).to_frame().query("policy != 'mine'").reset_index(drop=True)
    for _ in range(2):
        played.clear()
        results = resume(folder)
        assert results.reused == 12
        assert sorted(cell[:2] for cell in played) == [(policy, 8) for policy in sorted(QUICK)]
        assert results.to_frame().equals(before)


def test_runs_that_one_grid_leaves_out_wait_for_the_next(folder):
    assert resume(folder, seeds=1).reused == 6
    assert resume(folder, {"mine": Mine()}).reused == 4
    assert resume(folder, QUICK | {"mine": Mine()}).reused == 16
    assert json.loads((folder / "experiment.json").read_text())["inherited"] is None


def test_another_setting_under_the_same_label_takes_no_runs_even_if_it_plays_alike(folder):
    planner = lb.SignIteration(restarts=31)
    assert resume(folder, {"etc-signs": lb.ExploreThenCommit(lags=1, planner=planner)}).reused == 0
    assert resume(folder).reused == 12


def test_a_policy_that_now_plays_otherwise_is_run_again(folder, played, monkeypatch):
    start = lb.UniformRandom.start
    monkeypatch.setattr(
        lb.UniformRandom,
        "start",
        lambda self, allowed, horizon, seed: start(self, allowed, horizon, seed + 1),
    )
    files = {path: path.read_bytes() for path in folder.glob("*/*.json")}
    results = resume(folder)
    assert (results.reused, len(played)) == (8, 6)
    assert {path: path.read_bytes() for path in files} == files
    # The stored runs were made with another NumPy, whose last bit may differ.
    pd.testing.assert_frame_equal(untimed(results), untimed(resume(None)), rtol=1e-12, atol=1e-12)


def test_runs_count_again_once_an_edit_is_undone(folder, monkeypatch):
    with monkeypatch.context() as edited:
        edited.setattr(Mine, "start", lambda self, *given, **named: lb.UniformRandom().start(*given, **named))
        assert [resume(folder, {"mine": Mine()}).reused for _ in range(2)] == [0, 4]
    assert resume(folder, {"mine": Mine()}).reused == 4


def test_runs_measured_against_another_benchmark_are_not_kept(folder):
    edit(folder / "benchmarks" / "47bd3fe5717707b08b52500234725b63.json", value=1.0)
    assert resume(folder).require_complete().reused == 6


def test_a_tighter_bound_changes_the_slack_alone(folder):
    for path in folder.glob("runs/*.json"):
        edit(path, slack=5.0)
    results = resume(folder)
    assert results.reused == 12
    assert results.to_frame().slack.tolist() == pytest.approx([0] * 12)


def test_runs_wait_for_a_benchmark_that_failed(folder, monkeypatch):
    with monkeypatch.context() as broken:
        broken.setattr(lb.BruteForce, "solve", None)
        results = resume(folder)
    assert (results.reused, len(results.failures())) == (0, 12)
    assert resume(folder).reused == 12


def test_ctrl_c_during_the_check_leaves_the_folder_whole(folder, monkeypatch):
    def stop(*_, **__):
        raise KeyboardInterrupt

    before = lb.Results.load(folder).to_frame()
    with monkeypatch.context() as stopped:
        stopped.setattr(lb.UniformRandom, "start", stop)
        with pytest.raises(KeyboardInterrupt):
            resume(folder)
    assert lb.Results.load(folder).to_frame().equals(before)
    assert resume(folder).reused == 12
