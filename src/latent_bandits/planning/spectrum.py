"""The carry-over as a function of frequency, and a proven ceiling on it between a grid's frequencies."""

import numpy as np
from numpy.typing import NDArray

from latent_bandits.base.arrays import Floats
from latent_bandits.base.deadline import Deadline
from latent_bandits.model.lags import fold

Complexes = NDArray[np.complex128]
_MOST_HALVINGS = 24
# In units of p³ (for an eigenvalue) and lags · p² / 16 (for the matrix), a fraction of a second.
_WORK = 2e8


def spectrum(markov: Floats, frequencies: Floats) -> Complexes:
    """Φ(ω), the Hermitian part of Σ_k G_k e^{-iωk}, at each frequency.

    The sinusoid u_t = Re(z e^{iωt}) earns z*Φ(ω)z / 2 a round, and a sequence is a sum of sinusoids.
    """
    lags, levers, _ = markov.shape
    angles, flat = np.outer(frequencies, np.arange(1, lags + 1)), markov.reshape(lags, levers**2)
    transfer = (np.cos(angles) @ flat - 1j * (np.sin(angles) @ flat)).reshape(-1, levers, levers)
    return _hermitian_part(transfer)


def spectrum_on_grid(markov: Floats, intervals: int) -> tuple[Floats, Complexes]:
    """The ends of `intervals` equal parts of [0, π], and Φ there."""
    transfer = np.fft.rfft(fold(markov, 2 * intervals), axis=0)
    return np.linspace(0, np.pi, intervals + 1), _hermitian_part(transfer)


def top_eigenvalues(matrices: Complexes) -> Floats:
    """The largest eigenvalue of each Hermitian matrix."""
    if matrices.shape[-1] > 2:
        return np.asarray(np.linalg.eigvalsh(matrices)[:, -1], dtype=np.float64)
    first, last = matrices[:, 0, 0].real, matrices[:, -1, -1].real
    across = np.abs(matrices[:, 0, -1]) * (matrices.shape[-1] - 1)
    top: Floats = (first + last) / 2 + np.hypot((first - last) / 2, across)
    return top


def peaks(heights: Floats) -> NDArray[np.intp]:
    """The places of the local maxima, highest first."""
    padded = np.concatenate([[-np.inf], heights, [-np.inf]])
    places = np.flatnonzero((heights > padded[:-2]) & (heights >= padded[2:]))
    return places[np.argsort(-heights[places], kind="stable")]


def _hermitian_part(matrices: Complexes) -> Complexes:
    return (matrices + matrices.conj().transpose(0, 2, 1)) / 2


def excess(markov: Floats, envelope: Floats, deadline: Deadline, margin: float) -> float:
    """A number τ with Φ(ω) ⪯ `envelope` + τI at every ω, which aims to be within `margin` of the least.

    Between two frequencies h apart, Φ is within h²/8 · Σ k²‖G_k‖ of the straight line between them, and
    the top eigenvalue is convex along that line. The intervals that this leaves in doubt are halved.
    """
    lags, levers = len(markov), len(envelope)
    norms = np.sqrt(np.einsum("kij,kij->k", markov, markov))
    bend = float(np.arange(1, lags + 1) ** 2 @ norms)
    size = float(norms.sum() + np.abs(envelope).sum())
    budget = int(_WORK / (levers**3 + lags * (levers**2 + 300) / 16 + 200))
    intervals = min(max(2 * lags, 16), max(budget // 4, 16))
    frequencies, matrices = spectrum_on_grid(markov, intervals)
    heights = top_eigenvalues(matrices - envelope)
    starts, left, right, width = frequencies[:-1], heights[:-1], heights[1:], np.pi / intervals
    highest, settled = heights.max(), -np.inf
    for halving in range(_MOST_HALVINGS + 1):
        ceilings = np.maximum(left, right) + bend * width**2 / 8
        doubtful = ceilings > highest + margin
        budget -= int(doubtful.sum())
        if not doubtful.any() or budget < 0 or halving == _MOST_HALVINGS or deadline.passed:
            break
        settled = max(settled, ceilings[~doubtful].max(initial=-np.inf))
        starts, left, right, width = starts[doubtful], left[doubtful], right[doubtful], width / 2
        middle = top_eigenvalues(spectrum(markov, starts + width) - envelope)
        highest = max(highest, middle.max())
        starts, left, right = (
            np.append(starts, starts + width),
            np.append(left, middle),
            np.append(middle, right),
        )
    return float(max(settled, ceilings.max())) + 1e-12 * size
