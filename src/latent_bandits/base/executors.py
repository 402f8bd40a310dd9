"""Where jobs run: in our own processes, on a user's executor or on Dask."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future
from contextlib import closing, contextmanager, suppress
from typing import Any, TypeVar

import loky
import psutil

from latent_bandits.base.checks import as_count
from latent_bandits.base.errors import InputError
from latent_bandits.base.extras import needing_extra

Outcome = TypeVar("Outcome")

_ENVIRONMENT = {
    **dict.fromkeys(
        ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
    ),
    # loky takes a worker that grows, as one does that compiles kernels, for a leak, and replaces it.
    "LOKY_MAX_MEMORY_LEAK_SIZE": str(2**62),
}


class ProcessPool(Executor):
    """Workers with one thread each. They are loky's, which start afresh and do not run the user's script."""

    def __init__(self, workers: int) -> None:
        self._pool = loky.ProcessPoolExecutor(
            workers, initializer=_serve, initargs=(os.getpid(),), env=_ENVIRONMENT
        )

    def submit(self, function: Callable[..., Outcome], /, *args: Any, **kwargs: Any) -> Future[Outcome]:
        future: Future[Outcome] = self._pool.submit(function, *args, **kwargs)
        # With a cancelled job in its queue, loky fails before it has killed its workers.
        future.cancel = lambda: False  # type: ignore[method-assign]
        return future

    def close(self) -> None:
        """Without waiting for the jobs that still run."""
        self._pool.shutdown(kill_workers=True)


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


def as_executor(executor: Executor) -> Executor:
    if hasattr(executor, "get_executor"):  # a Dask client, whose own futures are of another kind
        executor = executor.get_executor(pure=False)
    if isinstance(executor, type) or not hasattr(executor, "submit"):
        raise InputError(f"executor must be a concurrent.futures.Executor, but is {executor!r}.")
    return executor


@contextmanager
def open_executor(workers: int | None, scheduler: str | None) -> Iterator[Executor | None]:
    """Local processes or a Dask cluster, or with neither, none."""
    if workers is not None and scheduler is not None:
        raise InputError("Give only one of workers and scheduler, since each says where the work goes.")
    if scheduler is not None:
        with dask_client(scheduler) as client:
            yield as_executor(client)
    elif workers is not None and as_count("workers", workers, 1) > 1:
        try:
            with closing(ProcessPool(workers)) as processes:
                yield processes
        except BrokenExecutor:
            raise InputError(
                "A worker process died: it crashed, ran out of memory or was killed. Use fewer workers."
            ) from None
    else:
        yield None


def dask_client(address: str) -> Any:
    with needing_extra("dask"):
        from distributed import Client
    try:
        return Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"scheduler must be the address of a running Dask scheduler, but {address!r} gave: {error}"
        ) from None
