"""Converting runs and plans to their stored form, and back."""

import math
import reprlib
from collections.abc import Mapping

import numpy as np

from latent_bandits.base.documents import PackedArray
from latent_bandits.base.errors import InputError
from latent_bandits.formats.experiment import BenchmarkDocument, Cell, RunDocument
from latent_bandits.model.action_sets import ActionSet, action_set_document
from latent_bandits.model.sequence import ActionSequence
from latent_bandits.planning.result import Plan
from latent_bandits.simulation.run import Run

OUTCOMES = ("regret", "expected_total", "benchmark", "slack")


def curve_rounds(horizon: int) -> list[int]:
    """The numbers of rounds played at which regret is kept: each whole percent of `horizon`."""
    return sorted({horizon * percent // 100 for percent in range(1, 101)} - {0})


def run_document(run: Run, measures: Mapping[str, float]) -> RunDocument:
    curve = run.regret_curve()
    return RunDocument(
        regret=run.regret,
        expected_total=run.expected_total,
        benchmark=run.benchmark.value,
        slack=run.slack,
        curve=[curve[played - 1] for played in curve_rounds(run.horizon)],
        measures=_columns(measures),
    )


def _columns(measures: Mapping[str, float]) -> dict[str, float | None]:
    """What the user's `measure` returned, with None for a number that is not finite."""
    rule = "measure must return a dict with one number for each name, such as {'last': run.rewards[-1]}"
    if not hasattr(measures, "items"):
        raise InputError(f"{rule}, but returned {reprlib.repr(measures)}.")
    columns = {}
    for name, value in measures.items():
        if name in (*Cell._fields, *OUTCOMES):
            raise InputError(f"measure must give new columns, but the table already has {name!r}.")
        if not (isinstance(name, str) and hasattr(value, "__float__") and np.ndim(value) == 0):
            raise InputError(f"{rule}, but {name!r} is {reprlib.repr(value)}.")
        columns[name] = float(value) if math.isfinite(value) else None
    return columns


def benchmark_document(plan: Plan) -> BenchmarkDocument:
    sequence = plan.sequence
    head, cycle, tail = (
        (len(part), PackedArray.of(part)) for part in (sequence.head, sequence.cycle, sequence.tail)
    )
    return BenchmarkDocument(
        value=plan.value,
        upper_bound=plan.upper_bound,
        baseline=plan.baseline,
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
    return Plan(
        sequence, stored.value, stored.upper_bound, stored.baseline, stored.planner, allowed, stored.notes
    )
