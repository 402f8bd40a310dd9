"""Finding, reading and writing files, so that a failure has a message and leaves the old file whole."""

import os
import stat
import uuid
from collections.abc import Collection, Hashable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from latent_bandits.base.errors import InputError, LimitError

PathLike = str | os.PathLike[str]

_CHUNK_BYTES = 2**20


def as_path(path: PathLike) -> Path:
    """`path` with a leading ~ as the home folder. A name such as ~$book.xlsx, of no user, stays as it is."""
    if not isinstance(path, str | os.PathLike) or "\0" in os.fspath(path):
        raise InputError(f"A path must be the name of a file or a folder, but is {path!r}.")
    return Path(os.path.expanduser(path))  # noqa: PTH111 (Path.expanduser raises for a name of no user)


@contextmanager
def explaining(verb: str, path: PathLike) -> Iterator[None]:
    """Turn the operating system's refusal into "Cannot `verb` `path`", with its reason."""
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot {verb} {path}: {error.strerror or error}.") from error


def same_file(first: PathLike, second: PathLike) -> bool:
    """Whether both name one file, or will once it is written, whatever links and spellings lead there."""
    with explaining("find", first):
        one, other = (Path(os.path.realpath(as_path(path))) for path in (first, second))
    return _identity(one) == _identity(other)


def _identity(path: Path) -> Hashable:
    with suppress(OSError):
        # Some network drives give every file the number 0.
        if (status := path.stat()).st_ino:
            return status.st_dev, status.st_ino
    return path if path == path.parent else (_identity(path.parent), os.path.normcase(path.name))


def read_chunks(path: PathLike, limit: int) -> Iterator[bytes]:
    """The content of a file that must be smaller than `limit` bytes, a megabyte at a time."""
    with explaining("read", path), as_path(path).open("rb") as file:
        # A pipe or a device has no size to check beforehand.
        size, taken = os.fstat(file.fileno()).st_size, 0
        while max(size, taken) < limit:
            if not (chunk := file.read(_CHUNK_BYTES)):
                return
            taken += len(chunk)
            yield chunk
    raise LimitError(f"{path} must be smaller than {limit // 2**20:,} MiB. Check that it is the right file.")


def check_replaceable(path: PathLike) -> os.stat_result | None:
    """The status of the file at `path`, if there is one. It must be a regular file that may be written."""
    with explaining("write", path):
        try:
            status = as_path(path).stat()
        except FileNotFoundError:
            return None
    if not stat.S_ISREG(status.st_mode):
        raise InputError(f"Cannot write {path}: it is not a regular file. Give the name of a file.")
    # Renaming asks only the folder for permission, and root is never asked.
    if not (status.st_mode & 0o222 and os.access(as_path(path), os.W_OK)):
        raise InputError(f"Cannot write {path}: it is read-only. Make it writable, or choose another name.")
    return status


@dataclass(frozen=True)
class Readers:
    """Who besides its owner may read what is made from some files: only those who may read them all.

    Attributes:
        everyone: Whether all of the files are open to all.
        group: Otherwise, the group to which they are all open, if there is one.
    """

    everyone: bool = True
    group: int | None = None

    @classmethod
    def of(cls, *sources: object) -> "Readers":
        """Of those `sources` that are paths, with all that a folder holds. A data frame sets no limit."""
        readers = cls()
        for source in (as_path(own) for own in sources if isinstance(own, str | os.PathLike)):
            with explaining("read", source):
                statuses = [path.stat() for path in (source, *source.rglob("*"))]
            for status in statuses:
                group = status.st_gid if status.st_mode & stat.S_IRGRP else None
                readers &= cls(bool(status.st_mode & stat.S_IROTH), group)
        return readers

    def __and__(self, other: "Readers") -> "Readers":
        if self.everyone or other.everyone:
            return other if self.everyone else self
        return Readers(False, self.group if self.group == other.group else None)


EVERYONE = Readers()


def copy_permissions(old: os.stat_result, path: Path, readers: Readers = EVERYONE) -> None:
    """Give `path` the group, owner and mode of `old`, as far as `readers`, this user and the disk allow."""
    if hasattr(os, "chown"):
        with suppress(OSError):
            os.chown(path, -1, old.st_gid)
            os.chown(path, old.st_uid, -1)
    mode = stat.S_IMODE(old.st_mode)
    with suppress(OSError):
        if not readers.everyone:
            mode &= stat.S_IRWXU | (stat.S_IRWXG if path.stat().st_gid == readers.group else 0)
        path.chmod(mode)


@contextmanager
def replacing(path: PathLike, readers: Readers = EVERYONE) -> Iterator[Path]:
    """Yield a scratch path with the same suffix, which becomes `path` if the block succeeds."""
    old = check_replaceable(path)
    with explaining("write", path):
        target = as_path(path).resolve()
        scratch = target.with_name(f".{uuid.uuid4().hex}{target.suffix}")
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            # It is private while it is written. A new file then gets the mode that this user's files have.
            scratch.touch()
            usual = scratch.stat()
            scratch.unlink()
            scratch.touch(0o600)
            yield scratch
            with scratch.open("rb+") as file:
                os.fsync(file.fileno())
            copy_permissions(old or usual, scratch, readers)
            scratch.replace(target)
        finally:
            with suppress(OSError):
                scratch.unlink()


def write_text(path: PathLike, text: str, readers: Readers = EVERYONE) -> None:
    """Write UTF-8 text atomically."""
    with replacing(path, readers) as scratch:
        scratch.write_text(text, encoding="utf-8")


def known_suffix(kind: str, path: PathLike, suffixes: Collection[str]) -> str:
    """The suffix of `path` in lower case, which must be one of `suffixes`."""
    if (suffix := as_path(path).suffix.lower()) not in suffixes:
        raise InputError(
            f"{kind}'s name must end in one of {', '.join(suffixes)}, but is {as_path(path).name!r}."
        )
    return suffix
