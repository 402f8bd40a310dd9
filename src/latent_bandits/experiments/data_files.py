"""Noticing the files that a job reads, through Python's audit hook for `open`."""

import hashlib
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from importlib.util import source_from_cache
from pathlib import Path
from typing import Any

from latent_bandits.experiments.fingerprints import LIBRARY_FOLDERS
from latent_bandits.experiments.sources import PACKAGE_FOLDER

_NOT_DATA = (*LIBRARY_FOLDERS, str(PACKAGE_FOLDER), "/dev/fd", "/proc", "/sys")
_NUMBA_CACHES = (".nbi", ".nbc")


@dataclass
class Reads:
    """The digest of each file when it was first read, and the files that the reader made itself."""

    digests: dict[str, str | None] = field(default_factory=dict)
    created: set[str] = field(default_factory=set)


_CURRENT: ContextVar[Reads | None] = ContextVar("reads", default=None)


@contextmanager
def recording(reads: Reads | None) -> Iterator[None]:
    """Add what this thread opens to `reads`."""
    _install_hook()
    before = _CURRENT.set(reads)
    try:
        yield
    finally:
        _CURRENT.reset(before)


def file_digest(path: str) -> str | None:
    """None unless it is a regular file that can be read. Reading a pipe would take its data away."""
    with suppress(OSError, ValueError):
        if Path(path).is_file():
            with Path(path).open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()[:32]
    return None


@cache
def _install_hook() -> None:
    sys.addaudithook(_hook)


def _hook(event: str, arguments: tuple[Any, ...]) -> None:
    if event != "open" or (reads := _CURRENT.get()) is None or isinstance(arguments[0], int):
        return
    # An error here would come out of the user's own call.
    with recording(None), suppress(Exception):
        # A warning or a traceback reads a script only to quote it.
        if sys._getframe(1).f_globals.get("__name__") != "tokenize":
            _note(reads, os.fsdecode(arguments[0]), arguments[2])


def _note(reads: Reads, path: str, flags: int) -> None:
    if path.endswith(".pyc"):
        path = source_from_cache(path)
    place = Path(path).absolute()
    if path in reads.digests or path.endswith(_NUMBA_CACHES) or any(map(place.is_relative_to, _NOT_DATA)):
        return
    # Numba searches the import path for plug-ins when it first compiles.
    if path in sys.path or place.parent.suffix in (".egg-info", ".dist-info"):
        return
    if flags & (os.O_TRUNC | os.O_EXCL):
        reads.created.add(str(place))
    elif not flags & (os.O_WRONLY | os.O_APPEND) and str(place) not in reads.created and not place.is_dir():
        reads.digests[path] = file_digest(path)
