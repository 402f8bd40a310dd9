"""Where jobs run and how they get there: here, in local processes, on a user's executor or on Dask."""

import functools
import io
import os
import pickle
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, as_completed, wait
from contextlib import closing, contextmanager
from typing import Any, Generic, Protocol, TypeVar

import cloudpickle
import loky

from latent_bandits.base import progress
from latent_bandits.base.checks import as_count
from latent_bandits.base.errors import InputError
from latent_bandits.base.executors import ProcessPool, as_executor, dask_client
from latent_bandits.base.threads import SharedSetting, single_threaded_blas
from latent_bandits.experiments.keys import package_versions
from latent_bandits.formats.experiment import Failure

Outcome = TypeVar("Outcome")
_CACHED_FUNCTION = type(functools.cache(len))
_DEATH = Failure(error="The worker process died: it crashed, ran out of memory or was killed.")


class Job(Generic[Outcome]):
    """A call that runs on one core, returns its error in place of raising it, and travels by cloudpickle.

    So any executor can carry a class from a script or a notebook, which plain pickle would only name.
    """

    def __init__(self, call: Callable[[], Outcome]) -> None:
        self._call = call

    def run(self) -> Outcome | Failure:
        try:
            # The sums of BLAS depend on its number of threads.
            with single_threaded_blas(), _ONE_KERNEL_THREAD.held(), progress.listening(None):
                return self._call()
        except (Exception, SystemExit) as error:
            return _failure_of(error)

    def __reduce__(self) -> tuple[object, ...]:
        return Job, (PickledCall(self._call),)


def _failure_of(error: BaseException) -> Failure:
    return Failure(
        error=f"{type(error).__name__}: {error}", traceback="".join(traceback.format_exception(error))
    )


@contextmanager
def _single_threaded_kernels() -> Iterator[None]:
    before = os.environ.get("OMP_NUM_THREADS")
    os.environ["OMP_NUM_THREADS"] = "1"
    try:
        yield
    finally:
        if before is None:
            del os.environ["OMP_NUM_THREADS"]
        else:
            os.environ["OMP_NUM_THREADS"] = before


_ONE_KERNEL_THREAD = SharedSetting(_single_threaded_kernels)


class PickledCall:
    """A pickled call. It is opened inside the job, where an import that fails does not break the worker."""

    def __init__(self, call: Callable[[], object]) -> None:
        content = io.BytesIO()
        # This protocol keeps arrays read-only, and so keeps them to the same compiled kernels.
        _Pickler(content, protocol=5).dump(call)
        self._content, self._release = content.getvalue(), package_versions()["latent-bandits"]

    def __call__(self) -> object:
        if (found := package_versions()["latent-bandits"]) != self._release:
            raise InputError(f"A worker must have latent-bandits {self._release}, but has {found}.")
        return pickle.loads(self._content)()


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Also carries a script's functions under `functools.cache`, which cloudpickle would only name."""

    def reducer_override(self, value: Any) -> object:
        if isinstance(value, _CACHED_FUNCTION) and (
            value.__module__ == "__main__" or value.__module__ not in sys.modules
        ):
            return _cached, (value.__wrapped__, value.cache_parameters())
        return super().reducer_override(value)


def _cached(function: Callable[..., object], parameters: dict[str, Any]) -> object:
    return functools.lru_cache(**parameters)(function)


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
        with closing(_Processes(loky.cpu_count() if workers is None else int(workers))) as processes:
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
                yield key, _failure_of(error)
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
                outcome = _failure_of(error)
            yield self._pending.pop(future), outcome

    def close(self) -> None:
        for future in self._pending:
            future.cancel()


class _Processes:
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
                    yield key, _DEATH if isinstance(error, BrokenExecutor) else _failure_of(error)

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
