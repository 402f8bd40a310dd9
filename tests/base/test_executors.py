"""The processes behind experiments and `plan --all-units --workers`."""

import os
import signal
import subprocess
import sys
import time
from concurrent.futures import Executor, Future

import psutil
import pytest

import latent_bandits as lb
from latent_bandits.base.deadline import finish_on_interrupt
from latent_bandits.base.executors import open_executor
from tests.advice.stores import store_log


def test_workers_leave_ctrl_c_to_the_parent_and_end_with_jobs_still_queued():
    with open_executor(2, None) as pool:
        assert pool.submit(signal.raise_signal, signal.SIGINT).exception() is None
        assert pool.submit(os.getenv, "OPENBLAS_NUM_THREADS").result() == "1"
        worker = psutil.Process(pool.submit(os.getpid).result())
        for job in [pool.submit(time.sleep, 60) for _ in range(20)]:
            job.cancel()
    assert not worker.is_running()


def test_a_dead_worker_is_named():
    with pytest.raises(lb.InputError, match="worker process died"), open_executor(2, None) as pool:
        pool.submit(os._exit, 1).result()


def test_workers_do_not_outlive_a_terminated_parent():
    script = (
        "import os, sys; from latent_bandits.base.executors import open_executor\n"
        "with open_executor(2, None) as pool: print(pool.submit(os.getpid).result(), flush=True); input()"
    )
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as parent:
        assert int(parent.stdout.readline()) != parent.pid
        parent.terminate()
        # The workers share its output, which ends only when the last of them does.
        parent.communicate(timeout=60)


def test_ctrl_c_gives_a_plan_for_all_units_without_waiting_for_workers():
    class Stuck(Executor):
        def submit(self, *_):
            if not interrupt.is_set():
                signal.raise_signal(signal.SIGINT)
            return Future()

    model = lb.learn(store_log(2, 60), actions="promo", reward="sales", time="date", unit="store", lags=1)
    with finish_on_interrupt() as interrupt:
        table = lb.advise(model, 5, all_units=True, totals={"promo": 2}, executor=Stuck()).to_frame()
    assert table.store.tolist() == [1] * 5 + [2] * 5
    assert table.groupby("store").promo.sum().max() <= 2
