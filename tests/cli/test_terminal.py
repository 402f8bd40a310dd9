import json
import os
import sys
from pathlib import Path

import pytest
import typer.core

import latent_bandits as lb
from latent_bandits.cli import main


@pytest.fixture
def plan(tmp_path):
    """Plans into a file, and gives the exit status."""

    def run(*options):
        lb.Response([[[1.0]]]).save(model := tmp_path / "model.json")
        with pytest.raises(SystemExit) as stop:
            main(["plan", str(model), "--horizon=3", f"--out={tmp_path / 'plan.csv'}", *options])
        assert (tmp_path / "plan.csv").exists()
        return stop.value.code

    return run


@pytest.mark.parametrize("options", [[], ["--json"]])
def test_a_closed_output_gets_a_message(plan, capsys, monkeypatch, options):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", None)
        assert plan(*options) == 2
    assert "standard output is closed" in capsys.readouterr().err


def test_a_closed_error_stream_is_not_needed(plan, monkeypatch):
    monkeypatch.setattr(sys, "stderr", None)
    assert plan() == 0


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="It needs a device that is always full.")
def test_a_full_output_gets_a_message(plan, capsys, monkeypatch):
    with Path("/dev/full").open("w") as full, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", full)
        assert plan() == 2
    assert "No space left" in capsys.readouterr().err


@pytest.mark.skipif(os.name != "posix", reason="Windows reports a closed pipe as an invalid argument.")
def test_a_reader_that_has_left_ends_the_command_quietly(plan, capsys, monkeypatch):
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "w") as pipe, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", pipe)
        assert plan() == 1
    assert capsys.readouterr().err == ""


@pytest.mark.filterwarnings("always::latent_bandits.UnderdeterminedWarning")
def test_a_warning_is_one_plain_line_beside_the_result(tmp_path, capsys):
    lb.System.paper().save(system := tmp_path / "system.json")
    with pytest.raises(SystemExit) as stop:
        main(["simulate", str(system), "--horizon=30", "--policy=explore-then-commit", "--json"])
    printed = capsys.readouterr()
    (line,) = printed.err.splitlines()
    assert line.startswith("Warning: explore-then-commit will commit with 3 equations for 12 unknowns")
    assert (stop.value.code, json.loads(printed.out)["horizon"]) == (0, 30)


def test_windows_does_not_turn_a_pattern_into_file_names(tmp_path, monkeypatch, capsys):
    class Windows:
        name = "nt"

        def __getattr__(self, name):
            return getattr(os, name)

    (tmp_path / "holiday_plans.txt").touch()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(typer.core, "os", Windows())
    monkeypatch.setattr(sys, "argv", ["latent-bandits", "holiday_*"])
    with pytest.raises(SystemExit):
        main()
    assert "No such command 'holiday_*'" in capsys.readouterr().err
