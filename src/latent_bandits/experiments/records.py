"""The stored formats of an experiment."""

import math
from collections.abc import Mapping
from typing import Self

from latent_bandits.base.documents import Document, Matrix, PackedArray, Record, Vector
from latent_bandits.base.errors import InputError
from latent_bandits.experiments.grid import Cell
from latent_bandits.formats.definitions import ActionSetDocument, SystemDocument
from latent_bandits.model.action_sets import ActionSet, action_set_document
from latent_bandits.model.sequence import ActionSequence
from latent_bandits.planning.result import Plan
from latent_bandits.simulation.run import Run

OUTCOMES = ("regret", "expected_total", "benchmark", "slack")


def curve_rounds(horizon: int) -> list[int]:
    """The numbers of rounds played at which regret is kept: each whole percent of `horizon`."""
    return sorted({horizon * percent // 100 for percent in range(1, 101)} - {0})


class RunDocument(Document):
    FORMAT = "latent-bandits/experiment-run"

    regret: float
    expected_total: float
    benchmark: float
    slack: float
    curve: Vector
    measures: dict[str, int | float | None]

    @classmethod
    def of(cls, run: Run, measures: Mapping[str, float]) -> Self:
        if taken := sorted({*Cell._fields, *OUTCOMES} & set(measures)):
            raise InputError(f"measure must give new columns, but the table already has {taken[0]!r}.")
        curve = run.regret_curve()
        return cls(
            regret=run.regret,
            expected_total=run.expected_total,
            benchmark=run.benchmark.value,
            slack=run.slack,
            curve=[curve[played - 1] for played in curve_rounds(run.horizon)],
            measures={name: value if math.isfinite(value) else None for name, value in measures.items()},
        )


class BenchmarkDocument(Document):
    FORMAT = "latent-bandits/experiment-benchmark"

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

    @classmethod
    def of(cls, plan: Plan) -> Self:
        sequence = plan.sequence
        head, cycle, tail = (
            (len(part), PackedArray.of(part)) for part in (sequence.head, sequence.cycle, sequence.tail)
        )
        return cls(
            value=plan.value,
            upper_bound=plan.upper_bound,
            baseline=plan.baseline,
            planner=plan.planner,
            notes=plan.notes,
            repeats=sequence.repeats,
            parts=(head, cycle, tail),
            **dict(action_set_document(plan.action_set)),
        )

    def to_plan(self) -> Plan:
        allowed = ActionSet.menu(self.menu) if self.menu else ActionSet.product(self.levels or [])
        head, cycle, tail = (packed.unpacked((rounds, allowed.levers)) for rounds, packed in self.parts)
        sequence = ActionSequence(head, cycle, self.repeats, tail)
        return Plan(sequence, self.value, self.upper_bound, self.baseline, self.planner, allowed, self.notes)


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


class Manifest(Document):
    """Which of a folder's files make up the experiment. The others are left from other settings."""

    FORMAT = "latent-bandits/experiment"

    versions: dict[str, str]
    settings: Settings
    benchmarks: list[tuple[str, int, str]]
    runs: list[tuple[Cell, str]]
    failures: dict[str, Failure]
