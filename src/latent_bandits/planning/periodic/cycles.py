"""Searching for the cycles that earn most per round. On a ring the lags fold, so each is a small problem.

The search starts from the sinusoids that the carry-over rewards most, rounded to the action set.
"""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from latent_bandits.base.arrays import Floats
from latent_bandits.model.sequence import shortest_cycle
from latent_bandits.planning.periodic.annealer import Annealer, Entry, Stage, successive_halving
from latent_bandits.planning.periodic.annealing_kernels import Singles
from latent_bandits.planning.spectrum import Complexes, peaks, spectrum_on_grid, top_eigenvalues

_MOST_PEAKS = 3
# Rounding keeps about 8/π² of a sinusoid's value, so a lower sinusoid than this cannot win.
LEAST_HEIGHT = 0.75
_KEPT = 4
_DEEP_PERIOD = 8
_LONG_RING = 256
_MINING_EFFORT = 0.15


class SpectralStarts:
    """The best sinusoid u_t = Re(z e^{iωt}) at each frequency ω.

    Attributes:
        peaks: The frequencies of the highest few.
    """

    def __init__(self, annealer: Annealer) -> None:
        self._annealer = annealer
        intervals = int(np.clip(4 * len(annealer.markov), 32, max(2e7 / annealer.levers**3, 32)))
        self._frequencies, self._matrices = spectrum_on_grid(annealer.markov, intervals)
        self._matrices += annealer.same_round - np.diag(np.diag(annealer.same_round))
        heights = top_eigenvalues(self._matrices)
        self._heights = heights / heights.max() if heights.max() > 0 else np.ones(len(heights))
        self._shapes: dict[int, Complexes] = {}
        highest = peaks(self._heights)[:_MOST_PEAKS]
        self.peaks = [self._summit(place) for place in highest if self._heights[place] >= LEAST_HEIGHT]

    def height(self, frequencies: Floats) -> Floats:
        """The value of the best sinusoid at each frequency, as a share of the best of all."""
        return np.interp(frequencies, self._frequencies, self._heights)

    def rounded(self, frequency: float, rounds: int, phases: Sequence[float] = (0.1,)) -> list[Singles]:
        """The allowed actions nearest to the best sinusoid at `frequency`, from each of `phases`."""
        place = min(round(frequency / self._frequencies[1]), len(self._frequencies) - 1)
        if place not in self._shapes:
            self._shapes[place] = np.linalg.eigh(self._matrices[place])[1][:, -1]
        turns = np.exp(1j * np.add.outer(phases, frequency * np.arange(rounds))).reshape(-1, 1)
        return list(self._annealer.best_for((turns * self._shapes[place]).real).reshape(len(phases), -1))

    def _summit(self, place: int) -> float:
        """The top of the parabola through a peak and its neighbours."""
        if not 0 < place < len(self._heights) - 1:
            return float(self._frequencies[place])
        before, top, after = self._heights[place - 1 : place + 2]
        return float(self._frequencies[1] * (place + (after - before) / (4 * top - 2 * before - 2 * after)))


def best_cycles(
    annealer: Annealer, sinusoids: SpectralStarts, effort: float, known: Sequence[Floats]
) -> list[Floats]:
    """A few good cycles, best first."""
    longest = min(int(min(max(200 * effort**0.5, 64), 1000)), annealer.problem.horizon)
    short = min(int(min(max(44 * effort**0.35, 4), 100)), longest)
    starts = itertools.chain(
        ([annealer.code(cycle)] for cycle in known),
        _short_starts(sinusoids, short, effort),
        _resonant_starts(sinusoids, short, longest, effort),
    )
    entries = _descended(annealer, starts)
    # A short ring is cheap, and its folded couplings make deep basins that only a hot start leaves.
    deep = [entry for entry in entries if len(entry[0].free) <= _DEEP_PERIOD]
    entries += successive_halving(annealer, deep, [Stage(len(deep), 60 * effort, (2.5, 5.0))])
    stages = [Stage(len(entries), 30 * effort**0.25, (1.5,)), Stage(12, 80 * effort, (0.7, 2.0))]
    ranked = successive_halving(annealer, entries, stages)
    if effort >= _MINING_EFFORT and not annealer.deadline.passed:
        mined = _descended(annealer, _mined_starts(annealer, ranked[0][1].actions, longest, effort))
        ranked += successive_halving(annealer, mined, [Stage(len(mined), 60 * effort, (0.2, 0.6))])
    ranked = successive_halving(annealer, ranked, [Stage(4, 250 * effort, (0.7, 1.5))])
    return [shortest_cycle(annealer.decode(found.actions)) for _, found in ranked[:_KEPT]]


def repeating_stretches(actions: Floats | Singles, longest: int) -> Iterator[slice]:
    """Stretches of `actions` that come nearest to being a cycle, best first."""
    rounds = len(actions)
    periods = np.arange(1, min(longest, rounds // 2) + 1)
    centred = actions - actions.mean(axis=0)
    power = np.abs(np.fft.rfft(centred, 2 * rounds, axis=0)) ** 2
    likeness = np.fft.irfft(power.sum(axis=1))[periods] / (rounds - periods)
    for period in periods[np.argsort(-likeness, kind="stable")]:
        misses = np.cumsum(np.append(0, (actions[period:] != actions[:-period]).sum(axis=1)))
        start = int((misses[period:] - misses[:-period]).argmin())
        yield slice(start, start + period)


def _descended(annealer: Annealer, groups: Iterable[list[Singles]]) -> list[Entry]:
    """For each group of starts of one period, the best local optimum that they lead to."""
    entries: list[Entry] = []
    for starts in groups:
        ring = annealer.ring(len(starts[0]) // annealer.levers)
        entries.append(
            (ring, max((annealer.descend(ring, start) for start in starts), key=lambda found: found.score))
        )
        if annealer.deadline.passed:
            break
    return entries


def _short_starts(sinusoids: SpectralStarts, short: int, effort: float) -> Iterator[list[Singles]]:
    """Each strong sinusoid of each short period, at several phases, since a turn has few samples."""
    for period in range(1, short + 1):
        step = 2 * math.pi / period
        heights: list[float] = sinusoids.height(np.arange(period // 2 + 1, dtype=float) * step).tolist()
        ranked = sorted(range(len(heights)), key=heights.__getitem__, reverse=True)
        strong = [
            turns for turns in ranked if heights[turns] >= LEAST_HEIGHT and math.gcd(turns, period) == 1
        ]
        count = min(max(int(20 * effort**0.5 / period), 1), 8)
        phases = [0.1 + step * phase / (count * (1 + period % 2)) for phase in range(count)]
        for turns in strong[:2] or ranked[: period <= short / 2]:
            yield sinusoids.rounded(step * turns, period, phases)


def _resonant_starts(
    sinusoids: SpectralStarts, short: int, longest: int, effort: float
) -> Iterator[list[Singles]]:
    """The longer periods that hold a whole number of turns of a sinusoid near a peak."""
    periods = np.arange(1, longest + 1)
    turns = np.rint(np.outer(sinusoids.peaks, periods) / (2 * np.pi)).astype(int)
    frequencies = 2 * np.pi * turns / periods
    losses = 1 - sinusoids.height(frequencies)
    # A shorter period gains more from rounding, so it may lie further from the peak.
    usable = (np.gcd(turns, periods) == 1) & (losses < 0.03 + 1 / periods) & (periods > short)
    order = np.argsort(((losses + 0.003) * periods)[usable], kind="stable")[: int(30 * effort**0.5)]
    for peak, place in np.argwhere(usable)[order]:
        yield sinusoids.rounded(frequencies[peak, place], place + 1)


def _mined_starts(annealer: Annealer, cycle: Singles, longest: int, effort: float) -> Iterator[list[Singles]]:
    """Periods that no peak predicts, as when a weak lever swings while a strong one stays put.

    A long ring of the best cycle so far is free to find them, and its most regular stretches are cut out.
    """
    start = np.tile(cycle, -(-_LONG_RING * annealer.levers // len(cycle)))
    ring = annealer.ring(len(start) // annealer.levers)
    sweeps = int(400 * effort / annealer.levers**0.5)
    for heat in (0.25, 1.0):
        loosened = annealer.anneal(ring, annealer.start(ring, start), sweeps=sweeps, heat=heat, key=1)
        rounds = loosened.actions.reshape(-1, annealer.levers)
        for stretch in itertools.islice(repeating_stretches(rounds, longest), 4):
            yield [rounds[stretch].ravel()]
