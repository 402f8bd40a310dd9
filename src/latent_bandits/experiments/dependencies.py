"""Recording what a job depends on besides its key, and telling whether that still holds."""

import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, lru_cache
from pathlib import Path
from typing import TypeVar

from latent_bandits.experiments.data_files import Reads, file_digest, recording
from latent_bandits.experiments.fingerprints import fingerprint
from latent_bandits.experiments.grid import ExperimentGrid, Instance
from latent_bandits.experiments.manifest import package_versions
from latent_bandits.experiments.reach import Reach
from latent_bandits.experiments.records import run_document
from latent_bandits.experiments.sources import read_sources, source_digest
from latent_bandits.formats.experiment import Dependencies, JobDocument
from latent_bandits.planning.result import Plan
from latent_bandits.simulation.benchmark import is_policy
from latent_bandits.simulation.play import simulate_against

Stored = TypeVar("Stored", bound=JobDocument)

_ALWAYS_REACHED = {simulate_against.__module__, run_document.__module__}


@dataclass(frozen=True)
class Tracker:
    """Records the dependencies of the jobs that run `subjects`, such as an environment and a policy."""

    subjects: tuple[object, ...]
    code: str
    call_id: str
    own_id: str = field(default_factory=lambda: uuid.uuid4().hex)

    def track(self, job: Callable[[], Stored], benchmark: JobDocument | None = None) -> Stored:
        """Do `job` where it was sent. A run also depends on the files of its `benchmark`."""
        history = _history(self.call_id)
        # A file may be read once and then kept, so a job counts what its forerunners here have read.
        reads = history.reads.setdefault(self.own_id, Reads())
        if history.last != self.own_id:
            reach = Reach.of(*self.subjects)
            history.names[self.own_id] = {Path(name).name for name in reach.names}
            for cached in reach.caches:
                cached.cache_clear()
            history.last = self.own_id
        with recording(reads):
            result = job()
        # Policies may also share a cache of their own making, which cannot be cleared.
        files = {
            path: digest
            for theirs in list(history.reads.values())
            for path, digest in theirs.digests.copy().items()
            if theirs is reads or Path(path).name in history.names[self.own_id]
        }
        if benchmark is not None:
            files |= files_of(benchmark)
        return result.model_copy(update={"dependencies": Dependencies(code=self.code, files=files)})


class Trackers:
    """The trackers of one call of `experiment`: for each environment, its benchmarks' and its policies'."""

    def __init__(self, grid: ExperimentGrid) -> None:
        call_id, sources = uuid.uuid4().hex, read_sources()
        our_code = cache(lambda modules: source_digest(modules, sources))

        def tracker(inherited: str, *subjects: object) -> Tracker:
            reach = Reach.of(*subjects)
            code = fingerprint(inherited, our_code(frozenset(reach.modules | _ALWAYS_REACHED)), reach.digest)
            return Tracker(subjects, code, call_id)

        self.benchmarks: dict[Instance, Tracker] = {}
        self.policies: dict[tuple[Instance, str], Tracker] = {}
        for instance, setup in grid.setups.items():
            environment = setup.environment
            # A system's key holds only its numbers, and a subclass may have code of its own.
            release = fingerprint(package_versions()["latent-bandits"], type(environment))
            planners = [each for each in setup.benchmarks.values() if not isinstance(each, Plan)]
            self.benchmarks[instance] = shared = tracker(release, environment, *planners)
            in_every_run = grid.measure, *filter(is_policy, planners)
            for label, policy in setup.policies.items():
                self.policies[instance, label] = tracker(shared.code, environment, policy, *in_every_run)
        self._file_digest = cache(file_digest)

    def is_outdated(self, stored: JobDocument | None, tracker: Tracker) -> bool:
        """Whether `stored` is known to come from other code or other data."""
        if stored is None or stored.dependencies is None:
            return False
        return stored.dependencies.code != tracker.code or any(
            self._file_digest(path) != digest for path, digest in stored.dependencies.files.items()
        )


def files_of(stored: JobDocument) -> dict[str, str | None]:
    return {} if stored.dependencies is None else stored.dependencies.files


@dataclass
class _History:
    """What one call's jobs have read in this process, the names that they hold, and whose job was last."""

    reads: dict[str, Reads] = field(default_factory=dict)
    names: dict[str, set[str]] = field(default_factory=dict)
    last: str = ""


@lru_cache(maxsize=16)
def _history(call_id: str) -> _History:
    return _History()
