"""Running what a grid still lacks."""

import copy
import logging
import os
import uuid
from collections.abc import Callable, Generator, Iterable, Mapping
from concurrent.futures import Executor
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Generic

from latent_bandits.base import progress
from latent_bandits.base.errors import InputError
from latent_bandits.base.files import (
    PathLike,
    Readers,
    as_path,
    check_replaceable,
    copy_permissions,
    explaining,
)
from latent_bandits.base.formatting import printable
from latent_bandits.experiments.grid import (
    ActionSets,
    Benchmarks,
    ExperimentGrid,
    Instance,
    Measure,
    Policies,
    Systems,
)
from latent_bandits.experiments.keys import Hasher, benchmark_keys, manifest_of
from latent_bandits.experiments.results import Results
from latent_bandits.experiments.resuming import StoredResults
from latent_bandits.experiments.spec import read_spec
from latent_bandits.experiments.store import (
    MANIFEST,
    DocumentStore,
    Store,
    Stored,
    benchmark_document,
    plan_of,
    run_document,
)
from latent_bandits.experiments.workers import Job, Workers, open_workers
from latent_bandits.formats.experiment import BenchmarkDocument, Failure, GridCell, Manifest, RunDocument
from latent_bandits.model.action_sets import ActionSet
from latent_bandits.model.environment import Environment
from latent_bandits.policies.protocol import Policy
from latent_bandits.simulation.benchmark import Benchmark, benchmark_plan, is_policy, valued
from latent_bandits.simulation.simulate import noise_for, simulate_against
from latent_bandits.tables.write import write_table

_LOG = logging.getLogger("latent_bandits")


def experiment(
    spec: PathLike | None = None,
    *,
    systems: Systems | None = None,
    policies: Policies | None = None,
    horizons: Iterable[int] | int | None = None,
    seeds: Iterable[int] | int | None = None,
    action_set: ActionSets | None = None,
    benchmark: Benchmarks | None = None,
    measure: Measure | None = None,
    out: PathLike | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
    scheduler: str | None = None,
) -> Results:
    """Simulate every policy on every system, at every horizon and with every seed.

    A run that fails is logged and listed in `Results.failures`, and the others go on. No number but
    `cpu_seconds` depends on where the runs go.

    Args:
        spec: A TOML file that gives the next six arguments. Any that is also passed replaces the file's.
        systems: A dict by label, or a list, whose labels are the systems' names, or one system. Each is
            a `System`, any other `Environment`, or a function that draws one for each `seed`.
        policies: Likewise. Each is a policy, the name of one of ours, or a function of the system giving one.
        horizons: The lengths of the runs. Slopes take two or more.
        seeds: The seeds for `simulate`, or a number n for 0 to n - 1.
        action_set: What the policies and the benchmark choose from, or a dict of that by the system's
            label. The default is the system's own `action_set`, or else the ±1 cube.
        benchmark: The plan that regret is measured against, its planner, a policy as in `policies`, or a dict
            of those by (system label, horizon), such as `Results.benchmarks`. The default is "auto". A policy
            is played beside each run, with the same noise.
        measure: A function from a `Run` to a dict of numbers, which become further columns.
        out: A folder that gets each run as it ends, and then the tables. Runs found there with the same
            settings and source are kept, if a replay of one for each system and policy gives the same result.
        workers: The number of local processes. The default is one per core, and 1 runs in this process.
        executor: Any `concurrent.futures.Executor`, or a Dask client, in place of those. It is left running.
        scheduler: The address of a Dask scheduler, in place of those.

    Returns:
        The runs of the whole grid, whether they were made now or found in `out`.

    Raises:
        InputError: If an argument or the spec is not valid, more than one of `workers`, `executor` and
            `scheduler` is given, or the scheduler cannot be reached. Also if `out` cannot be written, holds
            tables that are not an experiment's, or was written by a later release.
        LimitError: If the grid has more than a million runs.
        ImportError: If `scheduler` is given without the `dask` extra.

    Examples:
        >>> import latent_bandits as lb
        >>> system = lb.System.paper()
        >>> experiment(systems=system, policies=["random", "oracle"], horizons=100, seeds=3, workers=1)
        Results(systems=1, policies=2, horizons=1, seeds=3, runs=6)
    """
    if spec is not None:
        written = read_spec(spec)
        if action_set is None:
            action_set = written.action_sets if systems is None else written.action_set
        systems = written.systems if systems is None else systems
        policies = written.policies if policies is None else policies
        horizons = written.horizons if horizons is None else horizons
        seeds = written.seeds if seeds is None else seeds
        benchmark = written.benchmark if benchmark is None else benchmark
    grid = ExperimentGrid.of(systems, policies, horizons, seeds, action_set, benchmark, measure)
    folder = None if out is None else as_path(out)
    hasher, store = Hasher(), Store(folder)
    manifest = manifest_of(grid, hasher.hash)

    with open_workers(workers, executor, scheduler) as pool:
        previous: Manifest | None = None
        tables: dict[str, os.stat_result] = {}
        if folder is not None:
            previous, tables = _open_folder(folder, manifest, Readers.of(spec))
            # A cache that holds an earlier reading of a file would hide an edit from the replays.
            for cached in hasher.caches:
                cached.cache_clear()
        stored, batch = StoredResults(manifest, previous, store), uuid.uuid4().hex
        jobs = _GridJobs(grid, manifest, store)
        planning = _JobRunner(jobs.benchmark, store.benchmarks, pool, batch)
        running = _JobRunner(jobs.run, store.runs, pool, batch)

        plans = stored.confirm_benchmarks(partial(planning.outcomes, "Checking stored benchmarks"))
        missing = [entry.key for entry in manifest.benchmarks if not plans.has_result(entry.key)]
        unplanned = planning.complete("Planning benchmarks", missing)
        blocked = _blocked_runs(manifest, unplanned)

        runs = stored.confirm_runs(partial(running.outcomes, "Checking stored runs"), unplanned)
        checked = {"confirmed": True, "inherited": stored.still_inherited(runs)}
        manifest = manifest.model_copy(update=checked | {"failures": unplanned | blocked | runs.failures})
        if folder is not None:
            _claim_folder(folder, manifest, tables)
        missing = [key for _, key in manifest.runs if not runs.has_result(key) and key not in blocked]
        failed = running.complete("Running the experiment", missing)
    manifest = manifest.model_copy(update={"failures": unplanned | blocked | failed})
    reused = sum(key in runs.kept for _, key in manifest.runs)
    results = Results(manifest, store, reused)
    if folder is not None:
        manifest.write(folder / MANIFEST)
        for name, table in _TABLES.items():
            write_table(table(results), folder / name)
            if name in tables:
                copy_permissions(tables[name], folder / name)
    return results


_TABLES = {
    "runs.csv": Results.to_frame,
    "curves.csv": Results.curves,
    "summary.csv": Results.summary,
    "differences.csv": Results.differences,
    "slopes.csv": Results.slopes,
    "failures.csv": Results.failures,
}


def _open_folder(
    folder: Path, manifest: Manifest, readers: Readers
) -> tuple[Manifest | None, dict[str, os.stat_result]]:
    """The folder's manifest, and the status of each of its tables, whose permissions its successor takes.

    The folder goes on showing its last experiment until the stored results have been checked. That is no
    longer marked as confirmed, since the check replaces results one by one and may be stopped.
    """
    ours = check_replaceable(folder / MANIFEST) is not None
    tables = {name: status for name in _TABLES if (status := check_replaceable(folder / name))}
    previous = Manifest.read(folder / MANIFEST) if ours else None
    if not ours and (foreign := list(tables)):
        raise InputError(f"An experiment in {folder} would destroy its {foreign[0]}. Choose another folder.")
    if not (readers.everyone or folder.exists()):
        with explaining("create", folder):
            folder.mkdir(parents=True)
            copy_permissions(folder.stat(), folder, readers)
    (previous or manifest).model_copy(update={"confirmed": False}).write(folder / MANIFEST)
    return previous, tables


def _claim_folder(folder: Path, manifest: Manifest, tables: Iterable[str]) -> None:
    """Done before the runs start, so that a folder that is stopped midway has no tables of other settings."""
    manifest.write(folder / MANIFEST)
    for name in tables:
        with explaining("remove", folder / name):
            (folder / name).unlink(missing_ok=True)


def _blocked_runs(manifest: Manifest, unplanned: Mapping[str, Failure]) -> dict[str, Failure]:
    """A failure for each run whose benchmark failed, by the run's key."""
    plan_keys = benchmark_keys(manifest)
    return {
        key: Failure(error=f"Its benchmark failed. {cause.error}", traceback=cause.traceback)
        for cell, key in manifest.runs
        if (cause := unplanned.get(plan_keys[cell]))
    }


class _GridJobs:
    """Makes the job that each key of a grid stands for."""

    def __init__(self, grid: ExperimentGrid, manifest: Manifest, store: Store) -> None:
        self._grid, self._store = grid, store
        self._entries = {entry.key: entry for entry in manifest.benchmarks}
        self._cells = {key: cell for cell, key in manifest.runs}
        self._plan_keys = benchmark_keys(manifest)

    def benchmark(self, key: str) -> Job[BenchmarkDocument]:
        label, horizon, seed, _ = self._entries[key]
        own = self._grid.setups[Instance(label, seed)]
        return Job(partial(plan_benchmark, own.benchmarks[horizon], own.environment, horizon, own.action_set))

    def run(self, key: str) -> Job[RunDocument]:
        """Its benchmark must have been planned."""
        cell = self._cells[key]
        own = self._grid.setups[self._grid.instance_of(cell)]
        planned = self._store.benchmarks.get(self._plan_keys[cell])
        assert planned is not None
        benchmark_policy = given if is_policy(given := own.benchmarks[cell.horizon]) else None
        policy, measure = own.policies[cell.policy], self._grid.measure
        return Job(partial(play_run, own.environment, policy, cell, planned, benchmark_policy, measure))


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


class _JobRunner(Generic[Stored]):
    """Sends the jobs of one kind to the workers, and marks their results as those of `batch`."""

    def __init__(
        self, job: Callable[[str], Job[Stored]], documents: DocumentStore[Stored], pool: Workers, batch: str
    ) -> None:
        self._job: Callable[[str], Job[Stored]] = job
        self._documents: DocumentStore[Stored] = documents
        self._pool, self._batch = pool, batch

    def outcomes(
        self, label: str, keys: Iterable[str]
    ) -> Generator[tuple[str, Stored | Failure], None, None]:
        """The key and the outcome of each job, as soon as it ends."""
        jobs = {key: self._job(key) for key in keys}
        with progress.task(label, len(jobs)) as advance:
            for key, outcome in self._pool.run(jobs):
                if not isinstance(outcome, Failure):
                    outcome = outcome.model_copy(update={"batch": self._batch})
                yield key, outcome
                advance(1)

    def complete(self, label: str, keys: Iterable[str]) -> dict[str, Failure]:
        """Store the result of each job as it ends, and return the failures."""
        failures: dict[str, Failure] = {}
        with closing(self.outcomes(label, keys)) as outcomes:
            for key, outcome in outcomes:
                if isinstance(outcome, Failure):
                    # The first is told at once, so that nobody waits for hours on a policy that cannot start.
                    if not failures:
                        error = printable(outcome.error)
                        _LOG.warning(
                            "%s: a job failed, and the rest go on. results.failures() has its traceback. %s",
                            label,
                            error,
                        )
                    failures[key] = outcome
                else:
                    self._documents.put(key, outcome)
        return failures
