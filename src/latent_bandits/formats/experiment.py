"""The files of an experiment's folder: its manifest, its runs and its benchmarks."""

from typing import NamedTuple

from latent_bandits.base.documents import Content, Document, Matrix, PackedArray, Record, Vector
from latent_bandits.base.upgrades import Upgrades
from latent_bandits.formats.definitions import ActionSetDocument, SystemDocument


class Dependencies(Record):
    """What a result depends on besides its key. A file's digest is None if the file was missing."""

    code: str
    files: dict[str, str | None]


def _add_unknown_dependencies(content: Content) -> None:
    content["dependencies"] = None


class JobDocument(Document):
    """The result of one job. Version 1 did not record its dependencies."""

    dependencies: Dependencies | None = None


class RunDocument(JobDocument):
    FORMAT = "latent-bandits/experiment-run"
    UPGRADES = Upgrades([_add_unknown_dependencies])

    regret: float
    expected_total: float
    benchmark: float
    slack: float
    curve: Vector
    measures: dict[str, int | float | None]


class BenchmarkDocument(JobDocument):
    FORMAT = "latent-bandits/experiment-benchmark"
    UPGRADES = Upgrades([_add_unknown_dependencies])

    value: float
    upper_bound: float
    baseline: float
    planner: str
    notes: tuple[str, ...]
    levels: Matrix | None
    menu: Matrix | None
    repeats: int
    # The rounds and the actions of the head, the cycle and the tail.
    parts: tuple[tuple[int, PackedArray], tuple[int, PackedArray], tuple[int, PackedArray]]


class Cell(NamedTuple):
    """The place of one run in the grid."""

    system: str
    policy: str
    horizon: int
    seed: int


class Failure(Record):
    """Why a job has no result."""

    error: str
    traceback: str = ""


class Settings(Record):
    """What was asked for, for a reader. `action_sets` and `policies` are by system."""

    systems: dict[str, SystemDocument]
    action_sets: dict[str, ActionSetDocument]
    policies: dict[str, dict[str, str]]
    horizons: list[int]
    seeds: list[int]
    benchmark: str


def _keep_content(content: Content) -> None:
    """Only the version rose, so that an older release refuses the folder and does not overwrite its runs."""


class Manifest(Document):
    """Which of a folder's files make up the experiment. The others are left from other settings."""

    FORMAT = "latent-bandits/experiment"
    UPGRADES = Upgrades([_keep_content])

    versions: dict[str, str]
    settings: Settings
    benchmarks: list[tuple[str, int, str]]
    runs: list[tuple[Cell, str]]
    failures: dict[str, Failure]
