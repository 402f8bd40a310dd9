"""Deciding which of a folder's results still count."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping

import numpy as np

from latent_bandits.experiments.dependencies import Trackers, files_of
from latent_bandits.experiments.grid import ExperimentGrid, Instance
from latent_bandits.experiments.manifest import benchmark_keys
from latent_bandits.experiments.records import OUTCOMES
from latent_bandits.experiments.store import Store
from latent_bandits.formats.experiment import Dependencies, Failure, GridCell, Manifest, RunDocument

# Another machine rounds differently.
_TOLERANCE = 1e-9

Replay = Callable[[Mapping[str, GridCell]], Iterator[tuple[str, RunDocument | Failure]]]


def set_aside_outdated(grid: ExperimentGrid, manifest: Manifest, store: Store, trackers: Trackers) -> None:
    """Done before any job starts, so that an experiment that is stopped midway shows none of them."""
    for system, _, seed, key in manifest.benchmarks:
        if trackers.is_outdated(store.benchmarks.get(key), trackers.benchmarks[Instance(system, seed)]):
            store.benchmarks.set_aside(key)
    for cell, key in manifest.runs:
        if trackers.is_outdated(store.runs.get(key), trackers.policies[grid.instance_of(cell), cell.policy]):
            store.runs.set_aside(key)


def adopt_untracked(manifest: Manifest, store: Store, replay: Replay) -> set[str]:
    """Keep a policy's runs of format version 1 on a system only if the longest gives the same result again.

    Returns the keys of the replays that gave a new result.
    """
    plans = {cell: store.benchmarks.get(key) for cell, key in benchmark_keys(manifest).items()}
    groups: dict[tuple[str, str], dict[str, RunDocument]] = defaultdict(dict)
    longest: dict[tuple[str, str], tuple[str, GridCell]] = {}
    # Two labels may share a key.
    cells = {key: cell for cell, key in manifest.runs}
    for key, cell in sorted(cells.items(), key=lambda item: -item[1].horizon):
        run, plan = store.runs.get(key), plans[cell]
        if run is None or run.dependencies is not None or plan is None or plan.dependencies is None:
            continue
        if plan.value is not None and _close([run.benchmark], [plan.value]):
            # A tighter bound on the same plan changes the slack alone.
            slack = None if plan.upper_bound is None else plan.upper_bound - plan.value
            groups[cell.system, cell.policy][key] = run.model_copy(update={"slack": slack})
            longest.setdefault((cell.system, cell.policy), (key, cell))
        else:
            store.runs.set_aside(key)
    changed = set()
    for replayed, again in replay(dict(longest.values())) if longest else ():
        runs = groups[cells[replayed].system, cells[replayed].policy]
        if isinstance(again, RunDocument) and again.dependencies and _agree(runs[replayed], again):
            for key, run in runs.items():
                plan = plans[cells[key]]
                files = again.dependencies.files | (files_of(plan) if plan else {})
                found = Dependencies(code=again.dependencies.code, files=files)
                store.runs.put(key, run.model_copy(update={"dependencies": found}))
            continue
        # The replayed one goes last, so that after Ctrl-C the same run decides again.
        for key in reversed(runs):
            store.runs.set_aside(key)
        if isinstance(again, RunDocument):
            store.runs.put(replayed, again)
            changed.add(replayed)
    return changed


def _agree(old: RunDocument, new: RunDocument) -> bool:
    if old.measures.keys() != new.measures.keys():
        return False
    before, after = ([*(getattr(run, name) for name in OUTCOMES), *run.curve] for run in (old, new))
    return _close(before, after) and all(
        _close([old.measures[name]], [new.measures[name]]) for name in old.measures
    )


def _close(old: object, new: object) -> bool:
    """Equal but for rounding at the scale of the largest, since regret is a difference of large totals."""
    before, after = np.array(old, dtype=float), np.array(new, dtype=float)
    scale = np.abs(before[np.isfinite(before)]).max(initial=0)
    return before.shape == after.shape and np.allclose(before, after, 0, _TOLERANCE * scale, equal_nan=True)
