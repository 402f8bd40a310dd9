"""Local worker processes, of which any may die without harm to the others."""

import os
import signal
import threading
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from contextlib import suppress
from typing import Any

import loky
import psutil

from latent_bandits.experiments.jobs import Job, Outcome, failure_of
from latent_bandits.formats.experiment import Failure

_ENVIRONMENT = {
    **dict.fromkeys(
        ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
    ),
    # loky takes a worker that grows, as one does that compiles kernels, for a leak, and replaces it.
    "LOKY_MAX_MEMORY_LEAK_SIZE": str(2**62),
}
_DEATH = Failure(error="The worker process died: it crashed, ran out of memory or was killed.")


class Processes:
    """A pool of one process for each worker, since a death breaks a whole pool and hides whose job it was.

    They are loky's, which start afresh and do not run the user's script again.
    """

    def __init__(self, count: int) -> None:
        self._count = count
        self._pools: dict[int, Any] = {}

    def run(self, jobs: Mapping[str, Job[Outcome]]) -> Iterator[tuple[str, Outcome | Failure]]:
        waiting = list(reversed(list(jobs)))
        running: dict[Future[Outcome | Failure], tuple[int, str]] = {}

        def employ(worker: int) -> None:
            if waiting:
                key = waiting.pop()
                running[self._submit(worker, jobs[key])] = worker, key

        for worker in range(min(self._count, len(jobs))):
            employ(worker)
        while running:
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                worker, key = running.pop(future)
                # The worker goes on while its last result is saved.
                employ(worker)
                if (error := future.exception()) is None:
                    yield key, future.result()
                else:
                    yield key, _DEATH if isinstance(error, BrokenExecutor) else failure_of(error)

    def close(self) -> None:
        for pool in self._pools.values():
            pool.shutdown(kill_workers=True)

    def _submit(self, worker: int, job: Job[Outcome]) -> Future[Outcome | Failure]:
        if worker not in self._pools:
            self._pools[worker] = loky.ProcessPoolExecutor(
                1, initializer=_serve, initargs=(os.getpid(),), env=_ENVIRONMENT
            )
        try:
            future: Future[Outcome | Failure] = self._pools[worker].submit(job.run)
        except BrokenExecutor:
            self._pools.pop(worker).shutdown(kill_workers=True)
            return self._submit(worker, job)
        return future


def _serve(parent: int) -> None:
    """Leave Ctrl-C to the parent, and do not outlive it."""

    def watch() -> None:
        _wait_for_end(parent)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


def _wait_for_end(pid: int) -> None:
    """`os.getppid` cannot tell: on Windows it never changes, and may be a launcher's."""
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(pid)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(1)
