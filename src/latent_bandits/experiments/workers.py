"""Choosing where jobs run: here, in local processes, on a user's executor or on Dask."""

from collections.abc import Iterator, Mapping
from concurrent.futures import BrokenExecutor, Executor, Future, as_completed
from contextlib import closing, contextmanager
from typing import Any, Protocol

import loky

from latent_bandits.base.checks import as_count
from latent_bandits.base.errors import InputError
from latent_bandits.base.executors import as_executor, dask_client
from latent_bandits.experiments.jobs import Job, Outcome, failure_of
from latent_bandits.experiments.processes import Processes
from latent_bandits.formats.experiment import Failure


class Workers(Protocol):
    def run(self, jobs: Mapping[str, Job[Outcome]]) -> Iterator[tuple[str, Outcome | Failure]]:
        """The key and the outcome of each job, as soon as it ends."""
        ...


@contextmanager
def open_workers(workers: int | None, executor: Executor | None, scheduler: str | None) -> Iterator[Workers]:
    places = {"workers": workers, "executor": executor, "scheduler": scheduler}
    if len(given := [name for name, place in places.items() if place is not None]) > 1:
        raise InputError(f"Give only one of {' and '.join(given)}, since each says where the runs go.")
    if scheduler is not None:
        with (
            dask_client(scheduler) as client,
            closing(_GivenExecutor(client.get_executor(pure=False))) as remote,
        ):
            yield remote
    elif executor is not None:
        with closing(_GivenExecutor(as_executor(executor))) as borrowed:
            yield borrowed
    elif workers is not None and as_count("workers", workers, 1) == 1:
        yield _InProcess()
    else:
        with closing(Processes(loky.cpu_count() if workers is None else int(workers))) as processes:
            yield processes


class _InProcess:
    def run(self, jobs: Mapping[str, Job[Outcome]]) -> Iterator[tuple[str, Outcome | Failure]]:
        return ((key, job.run()) for key, job in jobs.items())


class _GivenExecutor:
    """An executor that is someone else's to shut down."""

    def __init__(self, executor: Executor) -> None:
        self._executor = executor
        self._pending: dict[Future[Any], str] = {}

    def run(self, jobs: Mapping[str, Job[Outcome]]) -> Iterator[tuple[str, Outcome | Failure]]:
        for key, job in jobs.items():
            try:
                future = self._executor.submit(Job.run, job)
            except BrokenExecutor as error:
                yield key, failure_of(error)
                continue
            except RuntimeError as error:
                raise InputError(f"executor must be running, but it refused a job: {error}") from error
            if not isinstance(future, Future):
                raise InputError(f"executor must give a concurrent.futures.Future, but gave {future!r}.")
            self._pending[future] = key
        for future in as_completed(self._pending):
            try:
                outcome = future.result()
            except Exception as error:
                outcome = failure_of(error)
            yield self._pending.pop(future), outcome

    def close(self) -> None:
        for future in self._pending:
            future.cancel()
