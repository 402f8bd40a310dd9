"""When a search must hand in what it has."""

import math
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from latent_bandits.base.checks import as_number

_interrupted = threading.Event()


class Stopwatch:
    """One for the whole process, since threads wait for each other's compiling."""

    def __init__(self) -> None:
        self._lock, self._pauses = threading.Lock(), 0
        self._paused_at = self._skipped = 0.0

    def now(self) -> float:
        with self._lock:
            return (self._paused_at if self._pauses else time.perf_counter()) - self._skipped

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Pauses may nest, or overlap on several threads, and no second is skipped twice."""
        with self._lock:
            if not self._pauses:
                self._paused_at = time.perf_counter()
            self._pauses += 1
        try:
            yield
        finally:
            with self._lock:
                self._pauses -= 1
                if not self._pauses:
                    self._skipped += time.perf_counter() - self._paused_at


STOPWATCH = Stopwatch()


class Deadline:
    """Passes after `time_limit` seconds apart from compiling, or at Ctrl-C inside `finish_on_interrupt`."""

    def __init__(self, time_limit: float | None = None) -> None:
        seconds = math.inf if time_limit is None else as_number("time_limit", time_limit, 0)
        self._end = STOPWATCH.now() + seconds

    @property
    def limited(self) -> bool:
        """Whether a time limit was set."""
        return self._end < math.inf

    @property
    def passed(self) -> bool:
        return _interrupted.is_set() or STOPWATCH.now() >= self._end

    def remaining(self, share: float = 1.0) -> float | None:
        """A share of the seconds left, as the `time_limit` of one step. None if there is no limit."""
        if _interrupted.is_set():
            return 0.0
        return None if self._end == math.inf else share * max(0.0, self._end - STOPWATCH.now())


@contextmanager
def finish_on_interrupt() -> Iterator[threading.Event]:
    """Let a first Ctrl-C pass every deadline, and a second abort. Yields the event that records the first."""

    def finish(*_: object) -> None:
        _interrupted.set()
        signal.signal(signal.SIGINT, signal.default_int_handler)

    previous = signal.signal(signal.SIGINT, finish)
    try:
        yield _interrupted
    finally:
        signal.signal(signal.SIGINT, previous)
        _interrupted.clear()
