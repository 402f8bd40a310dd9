"""The clock that time limits run on. It stands still while a kernel compiles."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager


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
