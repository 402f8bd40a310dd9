"""Spending sweeps on the most promising of many starts."""

from collections.abc import Sequence
from dataclasses import dataclass

from latent_bandits.base.threads import map_threads
from latent_bandits.planning.periodic.annealer import Annealer, Found, Subproblem

# Below this many nanoseconds of work, handing it to a thread costs more than it saves.
_THREADED_WORK = 3e5

Entry = tuple[Subproblem, Found]


@dataclass(frozen=True)
class Stage:
    """The best `entries` so far are each annealed for `sweeps`, once from each of `heats`."""

    entries: int
    sweeps: float
    heats: tuple[float, ...]


def successive_halving(annealer: Annealer, entries: Sequence[Entry], stages: Sequence[Stage]) -> list[Entry]:
    """`entries` after all the stages, best first."""
    ranked = _ranked(entries)
    for number, stage in enumerate(stages):
        if stage.sweeps >= 2 and ranked and not annealer.deadline.passed:
            ranked[: stage.entries] = _annealed(annealer, ranked[: stage.entries], stage, number)
            ranked = _ranked(ranked)
    return ranked


def _annealed(annealer: Annealer, entries: list[Entry], stage: Stage, number: int) -> list[Entry]:
    def attempt(job: int) -> Found:
        heat, place = divmod(job, len(entries))
        key = (number * 1009 + job) * 7919
        return annealer.anneal(*entries[place], sweeps=int(stage.sweeps), heat=stage.heats[heat], key=key)

    jobs = range(len(entries) * len(stage.heats))
    rounds = max(len(subproblem.free) for subproblem, _ in entries)
    threaded = stage.sweeps * rounds * annealer.round_work(rounds) > _THREADED_WORK
    results = map_threads(attempt, jobs) if threaded else list(map(attempt, jobs))
    return [
        (subproblem, max(results[place :: len(entries)], key=lambda found: found.score))
        for place, (subproblem, _) in enumerate(entries)
    ]


def _ranked(entries: Sequence[Entry]) -> list[Entry]:
    """Best first. An equal score is nearly always the same plan, shifted or repeated, and is dropped."""
    distinct: dict[float, Entry] = {}
    for entry in sorted(entries, key=lambda entry: len(entry[1].actions)):
        distinct.setdefault(round(entry[1].score, 6), entry)
    return [distinct[score] for score in sorted(distinct, reverse=True)]
