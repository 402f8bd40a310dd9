"""Finished jobs in their stored form, each in a file of its own that is named by its key."""

import math
import reprlib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Generic, TypeVar

import numpy as np

from latent_bandits.base.documents import PackedArray
from latent_bandits.base.errors import InputError
from latent_bandits.formats.experiment import BenchmarkDocument, GridCell, JobDocument, RunDocument
from latent_bandits.model.action_sets import ActionSet, action_set_document
from latent_bandits.model.sequence import ActionSequence
from latent_bandits.planning.result import Plan
from latent_bandits.simulation.benchmark import is_absent
from latent_bandits.simulation.run import Run, regret_share

OUTCOMES = ("regret", "expected_total", "benchmark", "slack")
# Measures were free to use these two names before the table had them, and still are.
COLUMNS = (*OUTCOMES, "regret_share", "cpu_seconds")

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


def curve_rounds(horizon: int) -> list[int]:
    """The numbers of rounds played at which regret is kept: each whole percent of `horizon`."""
    return sorted({horizon * percent // 100 for percent in range(1, 101)} - {0})


def run_document(run: Run, plan_value: float | None, measures: Mapping[str, float]) -> RunDocument:
    curve, rounds = run.regret_curve(), [] if is_absent(run.benchmark) else curve_rounds(run.horizon)
    return RunDocument(
        regret=_finite(run.regret),
        expected_total=run.expected_total,
        benchmark=_finite(run.benchmark.value),
        plan_value=plan_value,
        slack=_finite(run.slack),
        cpu_seconds=run.cpu_seconds,
        curve=[curve[played - 1] for played in rounds],
        measures=_columns(measures),
    )


def outcomes(run: RunDocument, benchmark: BenchmarkDocument | None) -> dict[str, float]:
    """A run's numbers in the table, by `COLUMNS`."""
    regret, value = _or(run.regret, math.nan), _or(run.benchmark, math.nan)
    baseline = math.nan if benchmark is None else _or(benchmark.baseline, math.nan)
    return {
        "regret": regret,
        "expected_total": run.expected_total,
        "benchmark": value,
        "slack": _or(run.slack, math.nan if run.benchmark is None else math.inf),
        "regret_share": regret_share(regret, value, baseline),
        "cpu_seconds": _or(run.cpu_seconds, math.nan),
    }


def _finite(number: float) -> float | None:
    """JSON has no other numbers."""
    return float(number) if math.isfinite(number) else None


def _or(stored: float | None, otherwise: float) -> float:
    return otherwise if stored is None else stored


def _columns(measures: Mapping[str, float]) -> dict[str, float | None]:
    """What the user's `measure` returned, with None for a number that is not finite."""
    rule = "measure must return a dict with one number for each name, such as {'last': run.rewards[-1]}"
    if not hasattr(measures, "items"):
        raise InputError(f"{rule}, but returned {reprlib.repr(measures)}.")
    columns = {}
    for name, value in measures.items():
        if name in (*GridCell._fields, *OUTCOMES):
            raise InputError(f"measure must give new columns, but the table already has {name!r}.")
        if not (isinstance(name, str) and hasattr(value, "__float__") and np.ndim(value) == 0):
            raise InputError(f"{rule}, but {name!r} is {reprlib.repr(value)}.")
        columns[name] = _finite(value)
    return columns


def benchmark_document(plan: Plan) -> BenchmarkDocument:
    sequence = plan.sequence
    head, cycle, tail = (
        (len(part), PackedArray.of(part)) for part in (sequence.head, sequence.cycle, sequence.tail)
    )
    return BenchmarkDocument(
        value=_finite(plan.value),
        upper_bound=_finite(plan.upper_bound),
        baseline=_finite(plan.baseline),
        planner=plan.planner,
        notes=plan.notes,
        repeats=sequence.repeats,
        parts=(head, cycle, tail),
        **dict(action_set_document(plan.action_set)),
    )


def plan_of(stored: BenchmarkDocument) -> Plan:
    allowed = ActionSet.menu(stored.menu) if stored.menu else ActionSet.product(stored.levels or [])
    head, cycle, tail = (packed.unpacked((rounds, allowed.levers)) for rounds, packed in stored.parts)
    sequence = ActionSequence(head, cycle, stored.repeats, tail)
    value, baseline = _or(stored.value, math.nan), _or(stored.baseline, math.nan)
    bound = _or(stored.upper_bound, math.inf)
    return Plan(sequence, value, bound, baseline, stored.planner, allowed, stored.notes)
