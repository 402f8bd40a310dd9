import json
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import pytest

import latent_bandits as lb
from latent_bandits.base import executors
from tests.experiments.subjects import GRID, Fragile, assert_identical, run

EXAMPLE = Path(__file__).parents[2] / "examples" / "my_policy.py"


def test_a_killed_worker_costs_one_run_and_resuming_gives_the_same_bits(tmp_path):
    switch = tmp_path / "switch"
    grid = {"policies": {"fragile": Fragile(str(switch))} | GRID["policies"], "horizons": 300}
    switch.write_text("kill")
    failures = run(**grid, out=tmp_path, workers=2).failures()
    assert failures[["policy", "seed"]].to_numpy().tolist() == [["fragile", 1]]
    assert "died" in failures.error[0]
    switch.unlink()
    resumed = run(**grid, out=tmp_path, workers=2)
    assert resumed.reused == 8
    assert_identical(resumed, run(**grid))


def test_an_executor_gives_the_same_bits_and_is_left_running():
    with ThreadPoolExecutor(2) as executor:
        assert_identical(run(executor=executor), run())
        assert executor.submit(int).result() == 0


def test_a_script_without_a_guard_runs_once_and_its_runs_are_found_again(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        f"{EXAMPLE.read_text()}\nimport sys, latent_bandits as lb\n"
        "results = lb.experiment(systems=lb.System.paper(), policies=HoldGreedy(), horizons=50, seeds=2,"
        " benchmark=lb.Exact(lags=2), out='out', workers=int(sys.argv[1]))\n"
        "print(results.require_complete().reused)"
    )
    printed = [subprocess.check_output([sys.executable, script, count], cwd=tmp_path) for count in "21"]
    assert [text.split() for text in printed] == [[b"0"], [b"2"]]


@pytest.fixture
def scheduler(tmp_path):
    """The address of a real scheduler on loopback, with two workers."""
    distributed = pytest.importorskip("distributed")
    contact, started = tmp_path / "scheduler.json", []

    def start(*arguments):
        shared = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        command = [sys.executable, "-m", "dask", *arguments, *shared, "--scheduler-file", contact]
        started.append(subprocess.Popen(command, cwd=tmp_path))

    try:
        start("scheduler", "--port", "0")
        for _ in range(2):
            start("worker", "--nthreads", "1", "--no-nanny")
        while not (contact.exists() and contact.read_text().rstrip().endswith("}")):
            assert started[0].poll() is None
            time.sleep(0.1)
        address = json.loads(contact.read_text())["address"]
        with distributed.Client(address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
        yield address
    finally:
        for process in started:
            process.kill()
            process.wait()


def test_dask_gives_the_same_bits_though_a_worker_dies(scheduler, tmp_path):
    fuse = tmp_path / "fuse"

    def kill_one_worker(_):
        with suppress(FileNotFoundError):
            fuse.unlink()
            os.kill(os.getpid(), signal.SIGKILL)
        return {}

    (spec := tmp_path / "spec.toml").write_text(
        "horizons = 100\nseeds = 2\nsystems = {}\npolicies.random = {}\n"
        f"policies.mine.class = '{EXAMPLE}:HoldGreedy'"
    )
    grid = {name: GRID[name] for name in ("systems", "benchmark")}
    fuse.touch()
    remote = lb.experiment(spec, **grid, measure=kill_one_worker, scheduler=scheduler)
    assert not fuse.exists()
    assert_identical(remote, lb.experiment(spec, **grid, workers=1))


def test_an_executor_that_is_shut_down_is_named():
    (executor := ThreadPoolExecutor(1)).shutdown()
    with pytest.raises(lb.InputError, match="executor must be running"):
        run(executor=executor)


def test_a_dask_client_serves_as_an_executor():
    local = {"processes": False, "protocol": "tcp", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with pytest.importorskip("distributed").Client(n_workers=1, set_as_default=False, **local) as client:
        assert_identical(run(executor=client), run())


def test_the_watchdog_sees_an_end_that_getppid_does_not_show(monkeypatch):
    looks = []
    with subprocess.Popen(
        [sys.executable, "-c", "import sys; sys.stdin.read()"], stdin=subprocess.PIPE
    ) as parent:

        def sleep(_):
            looks.append(parent.communicate())
            assert len(looks) == 1

        monkeypatch.setattr(executors, "time", SimpleNamespace(sleep=sleep))
        executors._wait_for_end(parent.pid)
    assert len(looks) == 1
