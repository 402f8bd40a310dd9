"""Local worker processes, of which any may die without harm to the others."""

from collections.abc import Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait

from latent_bandits.base.executors import ProcessPool
from latent_bandits.experiments.jobs import Job, Outcome, failure_of
from latent_bandits.formats.experiment import Failure

_DEATH = Failure(error="The worker process died: it crashed, ran out of memory or was killed.")


class Processes:
    """A pool of one process for each worker, since a death breaks a whole pool and hides whose job it was."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._pools: dict[int, ProcessPool] = {}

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
            pool.close()

    def _submit(self, worker: int, job: Job[Outcome]) -> Future[Outcome | Failure]:
        if worker not in self._pools:
            self._pools[worker] = ProcessPool(1)
        try:
            return self._pools[worker].submit(job.run)
        except BrokenExecutor:
            self._pools.pop(worker).close()
            return self._submit(worker, job)
