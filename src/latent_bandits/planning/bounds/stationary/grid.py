"""The objective on a grid of frequencies, scaled so that every lever counts alike."""

from typing import NamedTuple

import numpy as np

from latent_bandits.base.arrays import Floats
from latent_bandits.planning.bounds.stationary.cuts import MEANS, SAME_ROUND
from latent_bandits.planning.periodic.annealing_kernels import Singles
from latent_bandits.planning.problem import Problem
from latent_bandits.planning.spectrum import Complexes, spectrum_on_grid

_FINE_INTERVALS_A_LAG, _MOST_FINE_INTERVALS = 16, 8192
_MOST_ENTRIES = 2**20
# Frequencies come in multiples of this, which fill the processor's vectors.
_LANES = 32


class FrequencyGrid(NamedTuple):
    """Frequencies run along the last axis, so that all their small matrices are multiplied at once.

    Attributes:
        spectrum: The real and the imaginary part of the scaled spectrum, of shape (2, n², frequencies).
        waves: What each plane of moments adds to those, of shape (2, planes, frequencies).
        scales: What divides each entry, of shape (n, n).
    """

    spectrum: Singles
    waves: Singles
    scales: Floats


class ScaledSpectrum:
    """Φ(ω) of a problem on the unit box, with the constant as a last variable if the plan's mean matters.

    Attributes:
        from_ends: What the two ends add to the mean linear term of a round.
        weights: What each variable is worth. Dividing by √(w_i w_j) puts the top eigenvalue 1 above the mean.
        top: The top eigenvalue after that, on a coarse grid, and `depth` is how far below it the least lies.
    """

    def __init__(self, problem: Problem, reach: int) -> None:
        levers, lags = problem.levers, max(problem.lags, reach, 4)
        most = min(_MOST_FINE_INTERVALS, _MOST_ENTRIES // levers**2)
        intervals = min(1 << (_FINE_INTERVALS_A_LAG * lags * 3 // 4).bit_length(), most)
        self._frequencies, matrices = spectrum_on_grid(problem.markov, intervals)
        self.from_ends: Floats = (problem.opening.sum(axis=0) + problem.closing.sum(axis=0)) / problem.horizon
        linear = problem.steady + self.from_ends
        self._matrices = matrices + problem.same_round
        strengths = np.abs(self._matrices[::8]).sum(axis=2).max(axis=0)
        if np.abs(linear).sum() > 1e-3 * strengths.sum() or np.abs(problem.action_set.mean).max() > 1e-9:
            self._matrices = np.pad(self._matrices, ((0, 0), (0, 1), (0, 1)))
            self._matrices[0, -1, :-1] = self._matrices[0, :-1, -1] = linear / 2
            strengths = np.append(strengths + np.abs(linear) / 2, np.abs(linear).sum() / 2)
        strengths = np.maximum(strengths, 0.02 * strengths.mean()) + 1e-30
        coarse = self._matrices[:: max(intervals // lags // 2, 1)] / np.sqrt(np.outer(strengths, strengths))
        eigenvalues = np.linalg.eigvalsh(coarse)
        height = max(eigenvalues.max() - eigenvalues.mean(), 1e-3)
        self.weights: Floats = strengths * height
        self.top, self.depth = eigenvalues.max() / height, max(np.ptp(eigenvalues) / height, 1.0)

    def grid(self, reach: int, density: float, tolerance: float, most: int) -> FrequencyGrid:
        """At least `density` frequencies for each lag of `reach`, and at `most` so many in all.

        They crowd where the spectrum bends, until it is within `tolerance` of the lines between them.
        """
        scales = np.sqrt(np.outer(self.weights, self.weights))
        matrices: Complexes = self._matrices / scales
        inner = matrices[1:].reshape(len(matrices) - 1, -1).view(np.float64)
        second = np.diff(inner, 2, axis=0)
        bends = np.sqrt(np.einsum("fi,fi->f", second, second))
        needed = np.maximum(np.sqrt(bends / (8 * tolerance)), density * reach / len(inner))
        covered = np.cumsum(np.concatenate([[0], needed[:1], np.minimum(needed, 1), needed[-1:]]))
        count = _LANES * max(round(min(covered[-1], most) / _LANES), 1)
        chosen = np.rint(np.interp(np.linspace(0, covered[-1], count), covered, np.arange(len(covered))))
        chosen = chosen.astype(np.intp)
        angles = np.outer(np.arange(reach + 1), self._frequencies[chosen])
        waves = np.zeros((2, reach + 2, count), np.float32)
        waves[0, MEANS], waves[:, SAME_ROUND:] = chosen == 0, (np.cos(angles), -np.sin(angles))
        flat = matrices[chosen].reshape(count, -1).T
        return FrequencyGrid(np.array([flat.real, flat.imag], np.float32, order="C"), waves, scales)
