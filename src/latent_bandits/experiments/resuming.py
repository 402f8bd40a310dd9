"""Deciding which of a folder's results still count, by doing one job of each group again.

A key cannot see a data file, a library or our own code. Whatever changes a result shows when its job is
replayed, so one replay stands for the stored results that came from the same code and data: those of one
system and policy, which one call made or confirmed.
"""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Generic

import numpy as np

from latent_bandits.base.formatting import count, printable
from latent_bandits.experiments.keys import benchmark_keys
from latent_bandits.experiments.store import DocumentStore, Store, Stored
from latent_bandits.formats.experiment import (
    BenchmarkDocument,
    Failure,
    GridSettings,
    InheritedRuns,
    Manifest,
    RunDocument,
)

_LOG = logging.getLogger("latent_bandits")
# Another machine rounds differently.
_TOLERANCE = 1e-9
# Stands for the batch of all that the last call confirmed, whichever calls made it.
_LAST_CALL = "last"
# The batch of a result that an upgrade step has brought along.
_EARLIER_RELEASE = ""

# Does the jobs with these keys, and stores nothing.
Replay = Callable[[Iterable[str]], Iterator[tuple[str, Stored | Failure]]]


@dataclass
class Confirmation:
    """By key: the results that were kept, those that a replay replaced, and those whose replay failed."""

    kept: set[str] = field(default_factory=set)
    replaced: set[str] = field(default_factory=set)
    failures: dict[str, Failure] = field(default_factory=dict)

    def has_result(self, key: str) -> bool:
        return key in self.kept or key in self.replaced


@dataclass(frozen=True)
class _ReplayGroup(Generic[Stored]):
    """Stored results that stand or fall together, by key. The first is the one to replay."""

    name: str
    results: dict[str, Stored] = field(default_factory=dict)


class StoredResults:
    """What a folder holds of the grid in `manifest`. `previous` is the manifest that it had, if any."""

    def __init__(self, manifest: Manifest, previous: Manifest | None, store: Store) -> None:
        self._manifest, self._store = manifest, store
        self._inherited = None if previous is None else previous.inherited
        self._confirmed: set[str] = set()
        if previous is not None and previous.confirmed:
            listed = {entry.key for entry in previous.benchmarks} | {key for _, key in previous.runs}
            self._confirmed = listed - previous.failures.keys()

    def confirm_benchmarks(self, replay: Replay[BenchmarkDocument]) -> Confirmation:
        """Plan the longest benchmark of each system again."""
        groups: dict[tuple[str, str], dict[str, BenchmarkDocument]] = defaultdict(dict)
        for system, _, _, key in sorted(self._manifest.benchmarks, key=lambda entry: -entry.horizon):
            if stored := self._store.benchmarks.get(key):
                groups[system, self._batch(key, stored)][key] = stored
        named = [_ReplayGroup(f"the benchmark of {system!r}", plans) for (system, _), plans in groups.items()]
        return _confirm(named, self._store.benchmarks, replay, _same_plan)

    def confirm_runs(self, replay: Replay[RunDocument], unplanned: Mapping[str, Failure]) -> Confirmation:
        """Replay a run of each policy on each system, once the benchmarks are planned or `unplanned`.

        It is one of the longest, which passes through every phase of a policy. Of those it has the greatest
        regret, since an unlucky run takes the branches that the others do not need.
        """
        plan_keys, inherited, found = benchmark_keys(self._manifest), self._inherited_runs, []
        for cell, key in self._manifest.runs:
            own = self._store.runs.get(key)
            run, plan = own or inherited.get(key), self._store.benchmarks.get(plan_keys[cell])
            if run is None or plan is None or plan_keys[cell] in unplanned:
                continue
            if plan.value is None or _close([run.plan_value], [plan.value]):
                batch = self._batch(key, own) if own else _EARLIER_RELEASE
                found.append((cell, key, batch, _with_bound(run, plan)))
            else:
                self._store.runs.set_aside(key)
        groups: dict[tuple[str, str], dict[str, RunDocument]] = defaultdict(dict)
        for cell, key, batch, run in sorted(found, key=lambda each: (-each[0].horizon, -_loss(each[3]))):
            groups[f"{cell.policy!r} on {cell.system!r}", batch][key] = run
        named = [_ReplayGroup(name, runs) for (name, _), runs in groups.items()]
        return _confirm(named, self._store.runs, replay, _same_run)

    def still_inherited(self, runs: Confirmation) -> InheritedRuns | None:
        """What is left for another grid to take over."""
        if self._inherited is None:
            return None
        kept = {cell: self._store.runs.get(key) for cell, key in self._manifest.runs if key in runs.kept}
        taken = {cell for cell, run in kept.items() if run is not None and run.batch == _EARLIER_RELEASE}
        left = [(cell, key) for cell, key in self._inherited.runs if cell not in taken]
        return self._inherited.model_copy(update={"runs": left}) if left else None

    def _batch(self, key: str, stored: BenchmarkDocument | RunDocument) -> str:
        return _LAST_CALL if key in self._confirmed else stored.batch

    @cached_property
    def _inherited_runs(self) -> dict[str, RunDocument]:
        """The inherited runs that have the labels and the settings of a run of the grid, by its key."""
        if self._inherited is None:
            return {}
        old, new = self._inherited.settings, self._manifest.settings
        alike = {
            (system, policy)
            for system, policies in new.policies.items()
            for policy in policies
            if _same_settings(old, new, system, policy)
        }
        keys, plan_keys, runs = dict(self._manifest.runs), benchmark_keys(self._inherited), {}
        for cell, old_key in self._inherited.runs:
            if (
                cell in keys
                and (cell.system, cell.policy) in alike
                and (run := self._store.runs.get(old_key))
            ):
                plan = self._store.benchmarks.get(plan_keys[cell])
                runs[keys[cell]] = run if plan is None else run.model_copy(update={"plan_value": plan.value})
        return runs


def _confirm(
    groups: Iterable[_ReplayGroup[Stored]],
    documents: DocumentStore[Stored],
    replay: Replay[Stored],
    same: Callable[[Stored, Stored, Callable[[], Stored | Failure]], bool],
) -> Confirmation:
    """Keep each group whose replay gives the `same` result, and set the others aside.

    A replay that fails shows nothing, so its group does not count but its files stay.
    """
    by_first = {next(iter(group.results)): group for group in groups}
    confirmation, changed = Confirmation(), []
    for first, again in list(replay(by_first)) if by_first else ():
        group = by_first[first]
        if isinstance(again, Failure):
            confirmation.failures |= dict.fromkeys(group.results, again)
        elif same(group.results[first], again, partial(_replay_one, replay, first)):
            for key, result in group.results.items():
                if documents.get(key) != result:
                    documents.put(key, result)
            confirmation.kept.update(group.results)
        else:
            # The replayed one goes last, so that after Ctrl-C the same one decides again.
            for key in reversed(group.results):
                documents.set_aside(key)
            documents.put(first, again)
            confirmation.replaced.add(first)
            changed.append(group.name)
    if changed:
        others = f" and {count(len(changed) - 1, 'other')}" if len(changed) > 1 else ""
        _LOG.warning(
            "The stored results of %s%s did not repeat, so they are made again. Either code or data have "
            "changed, or the results depend on the clock or on random numbers that do not come from "
            "the seed.",
            printable(changed[0]),
            others,
        )
    return confirmation


def _replay_one(replay: Replay[Stored], key: str) -> Stored | Failure:
    return dict(replay([key]))[key]


def _same_plan(old: BenchmarkDocument, new: BenchmarkDocument, _: object) -> bool:
    return _close([old.value, old.upper_bound, old.baseline], [new.value, new.upper_bound, new.baseline])


def _same_run(old: RunDocument, new: RunDocument, once_more: Callable[[], RunDocument | Failure]) -> bool:
    """A measure that differs between two replays too, as one that reads the clock does, is not compared."""
    before, after = ([run.expected_total, run.benchmark, run.regret, *run.curve] for run in (old, new))
    if old.measures.keys() != new.measures.keys() or not _close(before, after):
        return False
    differing = [name for name in old.measures if not _close([old.measures[name]], [new.measures[name]])]
    if not differing:
        return True
    third = once_more()
    return isinstance(third, RunDocument) and not any(
        _close([new.measures[name]], [third.measures.get(name)]) for name in differing
    )


def _close(old: object, new: object) -> bool:
    """Equal but for rounding at the scale of the largest, since regret is a difference of large totals."""
    before, after = np.array(old, dtype=float), np.array(new, dtype=float)
    scale = np.abs(before[np.isfinite(before)]).max(initial=0)
    return before.shape == after.shape and np.allclose(before, after, 0, _TOLERANCE * scale, equal_nan=True)


def _loss(run: RunDocument) -> float:
    return -run.expected_total if run.regret is None else run.regret


def _with_bound(run: RunDocument, plan: BenchmarkDocument) -> RunDocument:
    """Another bound on the same plan changes the slack alone."""
    if plan.value is None or not _close([run.benchmark], [plan.value]):
        return run
    slack = None if plan.upper_bound is None else plan.upper_bound - plan.value
    same = _close([plan.value, run.slack], [plan.value, slack])
    return run if same else run.model_copy(update={"slack": slack})


def _same_settings(old: GridSettings, new: GridSettings, system: str, policy: str) -> bool:
    """Whether these labels stand for the same thing in both, as far as the descriptions for a reader tell."""
    if policy not in old.policies.get(system, {}) or old.action_sets.get(system) != new.action_sets[system]:
        return False
    before, after = old.systems.get(system), new.systems[system]
    if isinstance(before, str) and isinstance(after, str):
        same_system = _repr_extends(before, after)
    elif before is None or isinstance(before, str) or isinstance(after, str):
        same_system = False
    else:
        same_system = before.model_dump(exclude={"name"}) == after.model_dump(exclude={"name"})
    return same_system and _repr_extends(old.policies[system][policy], new.policies[system][policy])


def _repr_extends(old: str, new: str) -> bool:
    """Whether the repr `new` has all the words of `old`. A class may have gained settings since.

    Addresses, and the order of a set, differ between processes.
    """
    before, after = (re.findall(r"[^\s(){},]+", re.sub(r" at 0x\w+", "", text)) for text in (old, new))
    return Counter(before) <= Counter(after)
