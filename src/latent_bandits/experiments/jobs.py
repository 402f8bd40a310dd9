"""The work that is sent to a worker, and how it is done there."""

import copy
import os
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Generic, TypeVar

from latent_bandits.base import progress
from latent_bandits.base.threads import SharedSetting, single_threaded_blas
from latent_bandits.experiments.grid import Measure
from latent_bandits.experiments.pickling import PickledCall
from latent_bandits.experiments.records import benchmark_document, plan_of, run_document
from latent_bandits.formats.experiment import BenchmarkDocument, Failure, GridCell, RunDocument
from latent_bandits.model.action_sets import ActionSet
from latent_bandits.model.environment import Environment
from latent_bandits.policies.protocol import Policy
from latent_bandits.simulation.benchmark import Benchmark, benchmark_plan, is_policy, valued
from latent_bandits.simulation.play import noise_for, simulate_against

Outcome = TypeVar("Outcome")


def plan_benchmark(
    benchmark: Benchmark, system: Environment, horizon: int, allowed: ActionSet
) -> BenchmarkDocument:
    own = copy.deepcopy(system)
    best = benchmark_plan(copy.deepcopy(benchmark), own, horizon, allowed)
    if not is_policy(benchmark):
        best, _ = valued(best, own, horizon, noise_for(0))
    return benchmark_document(best)


def play_run(
    system: Environment,
    policy: Policy,
    cell: GridCell,
    planned: BenchmarkDocument,
    benchmark_policy: Policy | None,
    measure: Measure | None,
) -> RunDocument:
    """Regret is measured against `benchmark_policy` if there is one, which each run plays for itself."""
    best = plan_of(planned)
    # What changes itself must not carry that into the next run of the same process.
    system, policy, benchmark_policy = (
        copy.deepcopy(system),
        copy.deepcopy(policy),
        copy.deepcopy(benchmark_policy),
    )
    run = simulate_against(
        best if benchmark_policy is None else benchmark_policy,
        system,
        policy,
        cell.horizon,
        cell.seed,
        best.action_set,
        best,
    )
    return run_document(run, planned.value, {} if measure is None else measure(run))


class Job(Generic[Outcome]):
    """A call that runs on one core, returns its error in place of raising it, and travels by cloudpickle.

    So any executor can carry a class from a script or a notebook, which plain pickle would only name.
    """

    def __init__(self, call: Callable[[], Outcome]) -> None:
        self._call = call

    def run(self) -> Outcome | Failure:
        try:
            # The sums of BLAS depend on its number of threads.
            with single_threaded_blas(), _ONE_KERNEL_THREAD.held(), progress.listening(None):
                return self._call()
        except (Exception, SystemExit) as error:
            return failure_of(error)

    def __reduce__(self) -> tuple[object, ...]:
        return Job, (PickledCall(self._call),)


def failure_of(error: BaseException) -> Failure:
    return Failure(
        error=f"{type(error).__name__}: {error}", traceback="".join(traceback.format_exception(error))
    )


@contextmanager
def _single_threaded_kernels() -> Iterator[None]:
    before = os.environ.get("OMP_NUM_THREADS")
    os.environ["OMP_NUM_THREADS"] = "1"
    try:
        yield
    finally:
        if before is None:
            del os.environ["OMP_NUM_THREADS"]
        else:
            os.environ["OMP_NUM_THREADS"] = before


_ONE_KERNEL_THREAD = SharedSetting(_single_threaded_kernels)
