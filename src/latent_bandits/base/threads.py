"""Running compiled kernels on several cores, with results that do not depend on how many there are."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cache
from typing import TypeVar

import loky
import scipy.linalg  # noqa: F401  (SciPy has a BLAS of its own, which must be loaded to be found)
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

_MAX_THREADS = 8


def thread_count() -> int:
    """The cores that this process may use, capped by OMP_NUM_THREADS as BLAS is."""
    cores, asked = _cores(os.getpid()), os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(cores, _MAX_THREADS, int(asked) if asked.isdecimal() else cores))


@cache
def _cores(process: int) -> int:
    """Within a container's quota too. It is read from files, so only once for each `process`."""
    return int(loky.cpu_count())


class SharedSetting:
    """A setting of the whole process, which the first thread to hold it makes and the last undoes."""

    def __init__(self, setting: Callable[[], AbstractContextManager[object]]) -> None:
        self._setting, self._lock, self._undo, self._holders = setting, threading.Lock(), ExitStack(), 0

    @contextmanager
    def held(self) -> Iterator[None]:
        with self._lock:
            if not self._holders:
                self._undo.enter_context(self._setting())
            self._holders += 1
        try:
            yield
        finally:
            with self._lock:
                self._holders -= 1
                if not self._holders:
                    self._undo.close()


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """For work on small matrices, where BLAS threads only spin on the cores that our own threads need."""
    with _ONE_BLAS_THREAD.held(), _blas(per_thread=True).limit(limits=1):
        yield


@cache
def _blas(*, per_thread: bool) -> ThreadpoolController:
    """MKL, and a BLAS on OpenMP, have a limit for each thread. The others have one for the process."""
    blas = ThreadpoolController().select(user_api="blas")
    own = blas.select(internal_api="mkl", threading_layer="openmp").lib_controllers
    return blas.select(filepath=[one.filepath for one in blas.lib_controllers if (one in own) == per_thread])


@contextmanager
def _limiting_the_process() -> Iterator[None]:
    """Unlike threadpoolctl's own limit, this may be lifted by another thread than the one that set it."""
    blas = _blas(per_thread=False)

    def allow(counts: list[int]) -> None:
        for library, count in zip(blas.lib_controllers, counts, strict=True):
            library.set_num_threads(count)
        # threadpoolctl now ignores other threads, until this one ends a limit.
        blas.limit().restore_original_limits()

    before = [library.num_threads for library in blas.lib_controllers]
    allow([1] * len(before))
    try:
        yield
    finally:
        allow(before)


_ONE_BLAS_THREAD = SharedSetting(_limiting_the_process)


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool for each `process`, since a forked child inherits no threads."""
    return ThreadPoolExecutor(_MAX_THREADS, thread_name_prefix="latent-bandits")


def map_threads(function: Callable[[Item], Outcome], items: Sequence[Item]) -> list[Outcome]:
    """`function` of each item, in order. It must release the GIL to gain, and must not call this again."""
    shares = min(thread_count(), len(items))

    def run(share: int) -> list[Outcome]:
        return [function(item) for item in items[share::shares]]

    others = [_pool(os.getpid()).submit(run, share) for share in range(1, shares)]
    outcomes = [run(0), *(other.result() for other in others)] if shares else []
    return [outcomes[i % shares][i // shares] for i in range(len(items))]


def split_range(function: Callable[..., None], arguments: tuple[object, ...], count: int) -> None:
    """Call `function(*arguments, first, last)` on one part of range(count) for each core."""
    parts = thread_count()
    map_threads(lambda i: function(*arguments, count * i // parts, count * (i + 1) // parts), range(parts))


def in_background(function: Callable[[], Outcome]) -> Callable[[], Outcome]:
    """Start `function` on another core, and return what waits for it. With one core it runs only then."""
    return function if thread_count() == 1 else _pool(os.getpid()).submit(function).result
