"""The files of an experiment's folder: its manifest, its runs and its benchmarks."""

from typing import NamedTuple

from latent_bandits.base.documents import Content, Document, Matrix, PackedArray, Record, Upgrades, Vector
from latent_bandits.formats.definitions import ActionSetDocument, SystemDocument


def _add_unknown_dependencies(content: Content) -> None:
    content["dependencies"] = None


def _add_unknown_time(content: Content) -> None:
    content["cpu_seconds"] = None


def _keep_content(content: Content) -> None:
    """Only the version rose, so that an older release refuses what it would misread or overwrite."""


def _replace_dependencies_by_batch(content: Content) -> None:
    del content["dependencies"]
    content["batch"] = ""


def _add_batch_and_plan_value(content: Content) -> None:
    _replace_dependencies_by_batch(content)
    content["plan_value"] = content["benchmark"]


class JobDocument(Document):
    """The result of one job.

    `batch` names the call of `experiment` that made it, so the results of one batch come from the same code
    and data. It is empty for a result of versions 1 to 3.
    """

    batch: str = ""


class RunDocument(JobDocument):
    """Without a benchmark, its value, the regret and the slack are None, and the curve is empty.

    Without a bound, only the slack is None. Versions 1 and 2 did not record the time. `plan_value` is the
    value of the stored benchmark, which differs from `benchmark` if the run's own noise bears on that.
    """

    FORMAT = "latent-bandits/experiment-run"
    UPGRADES = Upgrades([_add_unknown_dependencies, _add_unknown_time, _add_batch_and_plan_value])

    regret: float | None
    expected_total: float
    benchmark: float | None
    plan_value: float | None
    slack: float | None
    cpu_seconds: float | None
    curve: Vector
    measures: dict[str, int | float | None]


class BenchmarkDocument(JobDocument):
    """From version 3 on, a value, a bound or a baseline that is not known is None.

    For a policy it has no actions and no value, since those depend on each run's noise.
    """

    FORMAT = "latent-bandits/experiment-benchmark"
    UPGRADES = Upgrades([_add_unknown_dependencies, _keep_content, _replace_dependencies_by_batch])

    value: float | None
    upper_bound: float | None
    baseline: float | None
    planner: str
    notes: tuple[str, ...]
    levels: Matrix | None
    menu: Matrix | None
    repeats: int
    # The rounds and the actions of the head, the cycle and the tail.
    parts: tuple[tuple[int, PackedArray], tuple[int, PackedArray], tuple[int, PackedArray]]


class GridCell(NamedTuple):
    """The place of one run in the grid."""

    system: str
    policy: str
    horizon: int
    seed: int


class Failure(Record):
    """Why a job has no result."""

    error: str
    traceback: str = ""


class GridSettings(Record):
    """What was asked for, for a reader. `action_sets` and `policies` are by system.

    An environment that is not one system is described in words. A system that is drawn for each seed shows
    what the first seed got.
    """

    systems: dict[str, SystemDocument | str]
    action_sets: dict[str, ActionSetDocument]
    policies: dict[str, dict[str, str]]
    horizons: list[int]
    seeds: list[int]
    benchmark: str


class BenchmarkEntry(NamedTuple):
    """Where the benchmark of some runs is. `seed` is None unless their system is drawn for each seed."""

    system: str
    horizon: int
    seed: int | None
    key: str


class InheritedRuns(Record):
    """The runs of a manifest of versions 1 to 4 that no grid has taken over yet.

    Their keys cannot be worked out any more, so they are found by their labels and their settings.
    """

    settings: GridSettings
    benchmarks: list[BenchmarkEntry]
    runs: list[tuple[GridCell, str]]


def _share_benchmarks_among_seeds(content: Content) -> None:
    content["benchmarks"] = [[system, horizon, None, key] for system, horizon, key in content["benchmarks"]]


def _inherit_runs(content: Content) -> None:
    finished = [[cell, key] for cell, key in content["runs"] if key not in content["failures"]]
    content["inherited"] = {
        "settings": content["settings"],
        "benchmarks": content["benchmarks"],
        "runs": finished,
    }
    content["confirmed"] = False


class Manifest(Document):
    """Which of a folder's files make up the experiment. The others are left from other settings.

    From version 4 on, a system may have an initial state. `confirmed` says that the results listed here,
    other than the failures, were all made or confirmed by one call. `failures` is by a run's or a benchmark's
    key.
    """

    FORMAT = "latent-bandits/experiment"
    UPGRADES = Upgrades([_keep_content, _share_benchmarks_among_seeds, _keep_content, _inherit_runs])

    versions: dict[str, str]
    settings: GridSettings
    benchmarks: list[BenchmarkEntry]
    runs: list[tuple[GridCell, str]]
    failures: dict[str, Failure]
    confirmed: bool = False
    inherited: InheritedRuns | None = None
