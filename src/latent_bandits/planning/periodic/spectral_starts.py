"""Starts for the search: the sinusoids that the carry-over rewards most, rounded to the action set."""

from collections.abc import Sequence

import numpy as np

from latent_bandits.base.arrays import Floats
from latent_bandits.planning.periodic.annealer import Annealer
from latent_bandits.planning.periodic.annealing_kernels import Singles
from latent_bandits.planning.spectrum import Complexes, peaks, spectrum_on_grid, top_eigenvalues

_MOST_PEAKS = 3
# Rounding keeps about 8/π² of a sinusoid's value, so a lower sinusoid than this cannot win.
LEAST_HEIGHT = 0.75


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
