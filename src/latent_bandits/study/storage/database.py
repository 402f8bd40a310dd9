"""The SQLite file: its transactions and its failures."""

import json
import logging
import os
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path, PurePath
from urllib.parse import quote

from latent_bandits.base.errors import InputError
from latent_bandits.base.files import Readers, copy_permissions, explaining, replacing
from latent_bandits.formats.study import APPLICATION_ID, FIRST_TABLES, UPGRADES
from latent_bandits.text import studies as text

_LOCK_SECONDS = 30.0
_LOG = logging.getLogger("latent_bandits")


def create_database(
    path: Path, settings: str, fill: Callable[[sqlite3.Connection], object], readers: Readers
) -> None:
    """Write a new study file whole, where nothing is yet, with what `fill` puts into its tables."""
    for leftover in (Path(f"{path}-{suffix}") for suffix in ("journal", "wal", "shm")):
        if leftover.exists() and not path.exists():
            raise InputError(
                f"Cannot create {path}: {leftover} belongs to an earlier study of that name. Choose another "
                "name, or delete it if that study is gone for good."
            )
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        # Claiming the name first lets only one of two creators through.
        path.touch(exist_ok=False)
    except OSError as error:
        reason = "it already exists. Choose another name" if path.exists() else error.strerror
        raise InputError(f"Cannot create {path}: {reason}.") from None
    try:
        with replacing(path, readers) as scratch, _explained(path), _connected(scratch, "rw") as connection:
            # The scratch file is synced once it is whole, and is removed if it never is.
            connection.executescript(
                "PRAGMA journal_mode = MEMORY; PRAGMA synchronous = OFF; BEGIN; "
                f"PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = 1; {FIRST_TABLES}"
            )
            connection.execute("INSERT INTO study (settings) VALUES (?)", (settings,))
            _upgrade(path, connection)
            # The steps take the settings for an earlier version's, and may have rewritten them.
            connection.execute("UPDATE study SET settings = ?", (settings,))
            fill(connection)
            connection.execute("COMMIT")
    except BaseException:
        path.unlink()
        raise


def narrow_to(path: Path, source: object) -> None:
    """Make the study no more readable than `source`, whose rows are about to go into it."""
    readers = Readers.of(path, source)
    if readers.everyone or readers == Readers.of(path):
        return
    copy_permissions(path.stat(), path, readers)
    if Readers.of(path) != Readers.of(path, source):
        raise InputError(
            f"More people may read {path} than {source}, and this user cannot change that, so nothing was "
            "stored. Run this as the study's owner, or give the table the study's permissions."
        )
    _LOG.warning(text.fewer_readers(str(path), str(source)))


def check_database(path: Path) -> None:
    """Refuse what is not a study of a known version, with no right to write to it."""
    with explaining("open", path):
        if not path.is_file():
            raise InputError(f"There is no study file at {path}. Check the name, or create the study first.")
    with _explained(path), _connected(path, "ro") as connection:
        try:
            _pending(path, connection)
        except sqlite3.OperationalError as error:
            # A writer was killed. The first transaction rolls its work back, and checks the format then.
            if error.sqlite_errorcode != sqlite3.SQLITE_READONLY_ROLLBACK:
                raise


@contextmanager
def transaction(path: Path, *, writing: bool) -> Iterator[sqlite3.Connection]:
    """One consistent view of the file. What is written is on the disk when the block ends, or not at all.

    An older file is upgraded together with the first write. Until then, readers see an upgraded copy.
    """
    with _explained(path), _connected(path, "rw") as connection:
        # EXTRA also syncs the folder, without which a power cut could bring the journal back.
        connection.execute("PRAGMA synchronous = EXTRA")
        # On macOS a plain sync leaves the data in the drive's cache.
        connection.execute("PRAGMA fullfsync = ON")
        connection.execute("BEGIN IMMEDIATE" if writing else "BEGIN")
        outdated = _pending(path, connection)
        _check_whole(path, connection)
        if outdated and not writing:
            with closing(sqlite3.connect(":memory:")) as copy:
                connection.backup(copy)
                _upgrade(path, copy)
                yield copy
            return
        _upgrade(path, connection)
        yield connection
        connection.execute("COMMIT")


def _connected(path: Path, mode: str) -> closing[sqlite3.Connection]:
    address = f"{_address(path.absolute())}?mode={mode}"
    try:
        return closing(sqlite3.connect(address, uri=True, timeout=_LOCK_SECONDS, isolation_level=None))
    except sqlite3.OperationalError as error:
        # Nothing has been read yet, so the content is not to blame.
        raise InputError(f"Cannot open {path}: {error}. Check that it exists and may be read.") from error


def _address(path: PurePath) -> str:
    """SQLite refuses a host in a URI, so the server of a Windows share goes into the URI's path."""
    name = quote(os.fsencode(path.as_posix()), safe="/:")
    return f"file://{name}" if name.startswith("/") else f"file:///{name}"


def _check_whole(path: Path, connection: sqlite3.Connection) -> None:
    """SQLite misses a cut within the last page, which it fills with zeros. Call this under a lock."""
    with explaining("open", path):
        size = path.stat().st_size
    if size % connection.execute("PRAGMA page_size").fetchone()[0]:
        raise _damaged(path, "its end is cut off")


def _pending(path: Path, connection: sqlite3.Connection) -> Sequence[Callable[[sqlite3.Connection], None]]:
    """The upgrades that the file needs. What is no study, or a newer one, is refused."""
    if connection.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
        raise _not_a_study(path)
    return UPGRADES.since(connection.execute("PRAGMA user_version").fetchone()[0], path)


def _upgrade(path: Path, connection: sqlite3.Connection) -> None:
    if steps := _pending(path, connection):
        for step in steps:
            step(connection)
        connection.execute(f"PRAGMA user_version = {UPGRADES.version}")


def _not_a_study(path: Path) -> InputError:
    return InputError(f"{path} is not a study file. Give the file that `study init` made.")


def _damaged(path: Path, cause: object) -> InputError:
    return InputError(f"Cannot use {path}: it is damaged ({cause}). Restore a copy, and try again.")


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except json.JSONDecodeError as error:
        raise _damaged(path, error) from error
    except sqlite3.DatabaseError as error:
        match getattr(error, "sqlite_errorcode", 0) & 0xFF:
            case sqlite3.SQLITE_NOTADB:
                raise _not_a_study(path) from None
            case sqlite3.SQLITE_CORRUPT:
                raise _damaged(path, error) from error
            case sqlite3.SQLITE_BUSY:
                cause = f"another program has kept it locked for {_LOCK_SECONDS:g} s. Close that program"
            case sqlite3.SQLITE_FULL | sqlite3.SQLITE_IOERR:
                cause = f"the disk is full or failing ({error}). Free some space"
            case sqlite3.SQLITE_READONLY | sqlite3.SQLITE_CANTOPEN | sqlite3.SQLITE_PERM:
                cause = f"{error}. Check that it and its folder exist and may be written to"
            case _:
                cause = (
                    f'SQLite {sqlite3.sqlite_version} says "{error}". Check that it is 3.9 or later and has '
                    "the JSON functions, and that no other program has altered the tables"
                )
        raise InputError(f"Cannot use {path}: {cause}, and try again.") from error
