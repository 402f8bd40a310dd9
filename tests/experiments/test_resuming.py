"""Edits that a key does not show: to data files, to modules imported late and to our own code."""

import itertools
import sys
from pathlib import Path

import pytest

import latent_bandits as lb
from tests.experiments.subjects import assert_identical, untimed

GRID = {"systems": lb.System.paper(), "horizons": 6, "seeds": 2, "benchmark": lb.BruteForce(), "workers": 1}
NOTEBOOK = """
import functools, os, pathlib
import latent_bandits as lb

def read(name="shift.txt"):
    return int(pathlib.Path(name).read_text())

cached, kept = functools.cache(read), {{}}
{top}

class Policy:
    def __init__(self, label=0):
        self.label = label
        {init}

    def start(self, action_set, horizon=None, seed=0):
        {start}
        return lb.UniformRandom().start(action_set, horizon, seed + shift)
"""


@pytest.fixture(autouse=True)
def _project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("shift.txt").write_text("1")


def notebook(start="shift = read()", top="", init=""):
    cell = {"__name__": "notebook"}
    exec(NOTEBOOK.format(top=top, init=init, start=start), cell)
    return cell


def attempt(cell=None, **changes):
    mine = {} if cell is None else {"a": cell["Policy"](0), "b": cell["Policy"](1)}
    return lb.experiment(**GRID | {"policies": mine | {"random": "random"}, "out": "out"} | changes)


def run(cell=None, **changes):
    return attempt(cell, **changes).require_complete()


def test_the_longest_run_with_the_greatest_regret_is_the_only_one_replayed(played):
    run(horizons=[6, 8], seeds=2)
    table = run(horizons=[6, 8], seeds=4).to_frame().query("horizon == 8")
    played.clear()
    assert run(horizons=[6, 8], seeds=4).reused == 8
    assert played == [("random", 8, table.seed[table.regret.idxmax()])]


@pytest.mark.parametrize(
    "code",
    [
        {"start": "shift = read()"},
        {"start": "shift = cached()"},
        {"start": "shift = kept.get(0) or kept.setdefault(0, read())"},
        {"start": "shift = self.shift", "init": "self.shift = read()"},
        {"start": "shift = SHIFT", "top": "SHIFT = read()"},
    ],
    ids=["run", "cache", "own cache", "init", "import"],
)
def test_an_edit_to_a_data_file_repeats_the_runs_that_read_it(code):
    run(notebook(**code))
    assert run(notebook(**code)).reused == 6
    Path("shift.txt").write_text("2")
    edited = run(notebook(**code))
    assert edited.reused == 2
    assert_identical(edited, run(notebook(**code), out=None))


def test_a_cache_that_is_already_full_hides_nothing():
    first = run(cell := notebook("shift = cached()"))
    Path("shift.txt").write_text("2")
    edited = run(cell)
    assert edited.reused == 2
    assert not untimed(edited).equals(untimed(first))


def test_a_file_counts_only_for_the_policy_that_reads_it(caplog):
    for label in range(2):
        Path(f"{label}.txt").write_text("1")
    run(cell := notebook("shift = read(f'{self.label}.txt')"))
    Path("0.txt").write_text("2")
    assert run(cell).reused == 4
    assert "results of 'a' on 'paper' did not repeat" in caplog.text
    assert len(list(Path("out/runs").glob("*.outdated"))) == 2


def test_a_file_that_is_only_written_does_not_count():
    run(cell := notebook("with open('log.txt', 'a') as log: shift = log.write('started')"))
    assert run(cell).reused == 6


@pytest.mark.parametrize("part", [{"horizons": 8}, {"seeds": [0]}, {"seeds": [1]}], ids=str)
def test_runs_left_out_of_the_grid_during_an_edit_are_not_confirmed_by_newer_ones(part):
    cell, whole = notebook(), {"horizons": [6, 8]}
    run(cell, **whole)
    Path("shift.txt").write_text("2")
    run(cell, **whole | part)
    edited = run(cell, **whole)
    assert edited.reused == 8
    assert_identical(edited, run(cell, **whole, out=None))


def test_the_files_of_a_measure_and_of_a_planner_count():
    class Planner:
        def solve(self, problem, seed=0, time_limit=None):
            return [[1, int(Path("shift.txt").read_text())]] * problem.horizon

    for change in (
        {"benchmark": Planner()},
        {"measure": lambda _: {"n": int(Path("shift.txt").read_text())}},
    ):
        Path("shift.txt").write_text("1")
        first = run(**change)
        assert run(**change).reused == 2
        Path("shift.txt").write_text("-1")
        edited = run(**change)
        assert edited.reused == 0
        assert not untimed(edited).equals(untimed(first))
        assert_identical(edited, run(**change, out=None))


def test_an_outdated_run_is_not_shown_when_its_rerun_is_stopped():
    """The first two starts after the edit are the replays."""
    run(cell := notebook("shift = read(); next(starts)", top="starts = (None for _ in range(4))"))
    Path("shift.txt").write_text("2")

    def stopping():
        yield from range(2)
        raise KeyboardInterrupt

    cell["starts"] = stopping()
    with pytest.raises(KeyboardInterrupt):
        run(cell)
    shown = untimed(lb.Results.load("out"))
    assert shown.policy.tolist() == ["a", "b", "random", "random"]
    assert len(shown.merge(untimed(run(notebook(), out=None)))) == 4


def test_runs_whose_replay_fails_are_not_shown_and_not_lost():
    first = run(cell := notebook())
    Path("shift.txt").unlink()
    assert attempt(cell).failures().error.str.startswith("FileNotFoundError").tolist() == [True] * 4
    assert set(lb.Results.load("out").to_frame().policy) == {"random"}
    Path("shift.txt").write_text("1")
    assert run(cell).to_frame().equals(first.to_frame())


def test_a_policy_that_does_not_repeat_is_run_again_with_a_warning(caplog):
    run(cell := notebook("shift = int.from_bytes(os.urandom(4))"), horizons=10)
    assert run(cell, horizons=10).reused == 2
    assert "do not come from the seed" in caplog.text


def test_a_measure_that_reads_a_clock_costs_no_runs(monkeypatch):
    monkeypatch.setattr(sys, "ticks", itertools.count(), raising=False)
    first, again = (run(measure=lambda _: {"time": next(sys.ticks)}) for _ in range(2))
    assert again.reused == 2
    assert again.to_frame().equals(first.to_frame())


@pytest.mark.parametrize(
    "start", ["from late import SHIFT as shift", "import late; shift = late.SHIFT"], ids=["from", "import"]
)
def test_a_module_imported_inside_a_function_counts(start, tmp_path, monkeypatch):
    def reused(source):
        Path("late.py").write_text(source)
        try:
            return run(notebook(start)).reused
        finally:
            del sys.modules["late"]

    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.syspath_prepend(tmp_path)
    assert [reused(text) for text in ("SHIFT = 1", "SHIFT = 1  # A comment.", "SHIFT = 2")] == [0, 6, 2]


def test_an_edit_to_a_built_in_policy_repeats_the_runs_that_reach_it(monkeypatch):
    policies = ["random", "oracle", notebook()["Policy"]()]
    before, start = run(policies=policies).to_frame().regret, lb.UniformRandom.start
    monkeypatch.setattr(
        lb.UniformRandom,
        "start",
        lambda self, allowed, horizon, seed: start(self, allowed, horizon, seed + 1),
    )
    edited = run(policies=policies)
    assert edited.reused == 2
    assert (edited.to_frame().regret != before).tolist() == [True, True, False, False, True, True]
