"""Finished jobs, each in a file of its own that is named by its key."""

from contextlib import suppress
from pathlib import Path
from typing import Generic, TypeVar

from latent_bandits.base.errors import InputError
from latent_bandits.formats.experiment import BenchmarkDocument, JobDocument, RunDocument

MANIFEST = "experiment.json"

Stored = TypeVar("Stored", bound=JobDocument)


class DocumentStore(Generic[Stored]):
    """Documents of one kind. Without a folder they last as long as this object."""

    def __init__(self, kind: type[Stored], folder: Path | None) -> None:
        self._kind, self._folder = kind, folder
        self._held: dict[str, Stored] = {}

    def get(self, key: str) -> Stored | None:
        """None for a damaged file too, so that its job is done again."""
        if key not in self._held and self._folder is not None:
            with suppress(InputError):
                self._held[key] = self._kind.read(self._folder / f"{key}.json")
        return self._held.get(key)

    def put(self, key: str, document: Stored) -> None:
        if self._folder is not None:
            document.write(self._folder / f"{key}.json")
        self._held[key] = document

    def set_aside(self, key: str) -> None:
        """Stop counting a document. Its file is kept, since the run that replaces it may fail."""
        self._held.pop(key, None)
        if self._folder is not None:
            path = self._folder / f"{key}.json"
            try:
                path.replace(path.with_suffix(".outdated"))
            except FileNotFoundError:  # another process was first
                pass
            except OSError as error:
                raise InputError(f"Cannot rename {path}: {error.strerror}.") from error


class Store:
    """The benchmarks and the runs of one folder."""

    def __init__(self, folder: Path | None) -> None:
        self.benchmarks = DocumentStore(BenchmarkDocument, folder and folder / "benchmarks")
        self.runs = DocumentStore(RunDocument, folder and folder / "runs")
