"""The carry-over as a function of frequency."""

import numpy as np
from numpy.typing import NDArray

from latent_bandits.base.arrays import Floats
from latent_bandits.model.lags import fold

Complexes = NDArray[np.complex128]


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
