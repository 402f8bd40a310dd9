"""Running what a grid still lacks."""

import logging
import os
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Executor
from functools import partial
from pathlib import Path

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
from latent_bandits.experiments.dependencies import Stored, Trackers
from latent_bandits.experiments.grid import (
    ActionSets,
    Benchmarks,
    ExperimentGrid,
    Instance,
    Measure,
    Policies,
    Systems,
)
from latent_bandits.experiments.jobs import Job, plan_benchmark, play_run
from latent_bandits.experiments.manifest import benchmark_keys, manifest_of
from latent_bandits.experiments.results import Results
from latent_bandits.experiments.resuming import adopt_untracked, set_aside_outdated
from latent_bandits.experiments.spec import read_spec
from latent_bandits.experiments.store import MANIFEST, DocumentStore, Store
from latent_bandits.experiments.workers import Workers, open_workers
from latent_bandits.formats.experiment import BenchmarkDocument, Failure, GridCell, Manifest, RunDocument
from latent_bandits.simulation.benchmark import is_policy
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
        out: A folder that gets each run as it ends, and then the tables. Runs found there are not repeated
            unless their code, or a file that they read, has changed.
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
    manifest, store = manifest_of(grid), Store(folder)
    trackers = None if folder is None else Trackers(grid)

    with open_workers(workers, executor, scheduler) as pool:
        removed = {} if folder is None else _begin(folder, manifest, Readers.of(spec))
        if trackers is not None:
            set_aside_outdated(grid, manifest, store, trackers)
        work = _Runner(grid, manifest, store, pool, trackers)
        unplanned = work.plan_benchmarks()
        changed = adopt_untracked(manifest, store, work.replay)
        reused = sum(work.is_done(store.runs, key) and key not in changed for _, key in manifest.runs)
        failures = work.run_missing(unplanned)
    manifest = manifest.model_copy(update={"failures": failures})
    results = Results(manifest, store, reused)
    if folder is not None:
        manifest.write(folder / MANIFEST)
        for name, table in _TABLES.items():
            write_table(table(results), folder / name)
            if name in removed:
                copy_permissions(removed[name], folder / name)
    return results


_TABLES = {
    "runs.csv": Results.to_frame,
    "curves.csv": Results.curves,
    "summary.csv": Results.summary,
    "differences.csv": Results.differences,
    "slopes.csv": Results.slopes,
    "failures.csv": Results.failures,
}


def _begin(folder: Path, manifest: Manifest, readers: Readers) -> dict[str, os.stat_result]:
    """Claim the folder, so that one that is stopped midway holds no tables of other settings.

    Returns the status of each table that was removed, whose permissions its successor takes.
    """
    ours = check_replaceable(folder / MANIFEST) is not None
    tables = {name: status for name in _TABLES if (status := check_replaceable(folder / name))}
    if ours:
        Manifest.read(folder / MANIFEST)
    elif foreign := list(tables):
        raise InputError(f"An experiment in {folder} would destroy its {foreign[0]}. Choose another folder.")
    if not (readers.everyone or folder.exists()):
        with explaining("create", folder):
            folder.mkdir(parents=True)
            copy_permissions(folder.stat(), folder, readers)
    manifest.write(folder / MANIFEST)
    for name in tables:
        with explaining("remove", folder / name):
            (folder / name).unlink(missing_ok=True)
    return tables


class _Runner:
    """Sends a grid's jobs to the workers. Without a folder there are no trackers, as nothing is kept."""

    def __init__(
        self, grid: ExperimentGrid, manifest: Manifest, store: Store, pool: Workers, trackers: Trackers | None
    ) -> None:
        self._grid, self._manifest, self._store = grid, manifest, store
        self._pool, self._trackers = pool, trackers
        self._benchmark_keys = benchmark_keys(manifest)

    def is_done(self, documents: DocumentStore[Stored], key: str) -> bool:
        """A result of format version 1 does not count until it has been checked."""
        stored = documents.get(key)
        return stored is not None and (self._trackers is None or stored.dependencies is not None)

    def plan_benchmarks(self) -> dict[str, Failure]:
        """The failures, by the key of the benchmark."""
        jobs = {
            key: self._planning_job(Instance(label, seed), horizon)
            for label, horizon, seed, key in self._manifest.benchmarks
            if not self.is_done(self._store.benchmarks, key)
        }
        return _complete("Planning benchmarks", jobs, self._store.benchmarks, self._pool)

    def replay(self, cells: Mapping[str, GridCell]) -> Iterator[tuple[str, RunDocument | Failure]]:
        with progress.task("Checking stored runs", len(cells)) as advance:
            for outcome in self._pool.run({key: self._run_job(cell) for key, cell in cells.items()}):
                yield outcome
                advance(1)

    def run_missing(self, unplanned: Mapping[str, Failure]) -> dict[str, Failure]:
        """The failures, by the key of the run."""
        jobs, failures = {}, {}
        for cell, key in self._manifest.runs:
            if self.is_done(self._store.runs, key):
                continue
            if cause := unplanned.get(self._benchmark_keys[cell]):
                error = f"Its benchmark failed. {cause.error}"
                failures[key] = Failure(error=error, traceback=cause.traceback)
            else:
                jobs[key] = self._run_job(cell)
        return failures | _complete("Running the experiment", jobs, self._store.runs, self._pool)

    def _planning_job(self, instance: Instance, horizon: int) -> Job[BenchmarkDocument]:
        own = self._grid.setups[instance]
        call = partial(plan_benchmark, own.benchmarks[horizon], own.environment, horizon, own.action_set)
        return Job(
            call if self._trackers is None else partial(self._trackers.benchmarks[instance].track, call)
        )

    def _run_job(self, cell: GridCell) -> Job[RunDocument]:
        instance, best = self._grid.instance_of(cell), self._store.benchmarks.get(self._benchmark_keys[cell])
        assert best is not None
        own = self._grid.setups[instance]
        benchmark_policy = given if is_policy(given := own.benchmarks[cell.horizon]) else None
        call = partial(
            play_run,
            own.environment,
            own.policies[cell.policy],
            cell,
            best,
            benchmark_policy,
            self._grid.measure,
        )
        if self._trackers is None:
            return Job(call)
        return Job(partial(self._trackers.policies[instance, cell.policy].track, call, best))


def _complete(
    label: str, jobs: Mapping[str, Job[Stored]], documents: DocumentStore[Stored], pool: Workers
) -> dict[str, Failure]:
    """Store the result of each job as it ends, and return the failures."""
    failures: dict[str, Failure] = {}
    with progress.task(label, len(jobs)) as advance:
        for key, outcome in pool.run(jobs):
            if isinstance(outcome, Failure):
                # The first is told at once, so that nobody waits for hours on a policy that cannot start.
                if not failures:
                    _LOG.warning("%s: a job failed, and the rest go on. %s", label, printable(outcome.error))
                failures[key] = outcome
            else:
                documents.put(key, outcome)
            advance(1)
    return failures
