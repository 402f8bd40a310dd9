"""The SDP relaxation with a changing pool of cuts, by an augmented Lagrangian on a low-rank factor."""

import math

import numpy as np
from numpy.typing import NDArray

from latent_bandits.base.arrays import Floats
from latent_bandits.base.compiling import kernel
from latent_bandits.base.deadline import Deadline
from latent_bandits.qubo.certificate import Certifier
from latent_bandits.qubo.cuts.ascent import ascend
from latent_bandits.qubo.cuts.band import Band, Singles
from latent_bandits.qubo.cuts.program import SpinProgram
from latent_bandits.qubo.cuts.separation import linear_cuts, product_cuts, triangle_cuts
from latent_bandits.qubo.problem import Qubo

_EPSILON = float(np.finfo(np.float64).eps)
_RANK = 32
# How many cuts of each kind one separation adds for each variable.
_TRIANGLES, _PRODUCTS = 10, 5


class Lagrangian:
    """Vectors, cuts and their multipliers. The first cuts are the program's own rows, which always stay."""

    def __init__(self, program: SpinProgram, band: Band) -> None:
        self.program, self.band = program, band
        couplings = program.couplings.tocoo()
        self.objective = np.concatenate([np.zeros(band.pairs), program.fields])
        self.objective[band.index(*couplings.coords)] = couplings.data
        self.cuts = linear_cuts(band, program.rows, program.limits)
        self.multipliers = np.zeros(len(program.limits))
        self._random = np.random.default_rng(0)
        self.vectors = self._widened(np.zeros((band.height, 1), np.float32), _RANK)
        self._marks = self._random.random(len(self.objective))
        squares = program.couplings.power(2)
        self._strengths = (
            np.sqrt(squares.sum(axis=0) + squares.sum(axis=1) + program.fields**2 * 0.1)
            + 1e-12 * program.magnitude / band.size
        )
        self.penalty = float(self._strengths.mean())

    def _widened(self, vectors: Singles, extra: int) -> Singles:
        vectors = np.hstack([vectors, 0.02 * self._random.standard_normal((len(vectors), extra), np.float32)])
        return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True))

    def _stiffness(self, penalty: float) -> Floats:
        """The curvature at each vector, roughly, which preconditions the ascent."""
        stiffness = np.ones(self.band.height)
        touches = np.bincount(self.cuts.rows.indices, self.cuts.rows.data**2, len(self.objective))
        touching = self.band.matrix(touches.astype(np.float64))
        stiffness[: self.band.size] = (
            2 * self._strengths
            + 1e-3 * self._strengths.mean()
            + penalty * (touching.sum(axis=0) + touching.sum(axis=1))[:-1] / 4
        )
        return stiffness

    def separate(self, deadline: Deadline) -> None:
        """Drop the cuts without a multiplier, and add those that are violated most."""
        moments, size = self.band.moments(self.vectors), self.band.size
        found = triangle_cuts(self.band, moments, _TRIANGLES * size, deadline).join(
            product_cuts(self.band, self.program, moments, _PRODUCTS * size)
        )
        kept = np.flatnonzero(
            (self.multipliers > 0) | (np.arange(len(self.multipliers)) < len(self.program.limits))
        )
        cuts = self.cuts.take(kept)
        # A cut is known by its value at a random point.
        new, old = (np.asarray(own.rows @ self._marks) for own in (found, cuts))
        found = found.take(np.flatnonzero(~np.isin(new, old)))
        self.cuts = cuts.join(found)
        self.multipliers = np.concatenate([self.multipliers[kept], np.zeros(len(found.limits))])

    def improve(self, updates: int, evaluations: int, deadline: Deadline) -> None:
        """Alternate between the vectors and the multipliers."""
        rows, limits = self.cuts
        objective, coefficients = self.objective.astype(np.float32), rows.data.astype(np.float32)
        cuts = rows.indptr.astype(np.uint32), rows.indices.astype(np.uint32), coefficients

        def augmented(vectors: Singles) -> tuple[float, Singles]:
            moments = self.band.moments(vectors)
            value, weights = _penalise(objective, moments, *cuts, shifted, self.penalty)
            return value, self.band.fields(weights, vectors)

        stiffness = self._stiffness(self.penalty)
        for _ in range(updates):
            shifted = (limits - self.multipliers / self.penalty).astype(np.float32)
            _, self.vectors = ascend(augmented, self.vectors, stiffness, evaluations, deadline)
            excess = rows @ self.band.moments(self.vectors) - limits
            self.multipliers = np.maximum(0, self.multipliers + self.penalty * excess)

    def prove(self, evaluations: int, deadline: Deadline) -> float:
        """A proven bound on the spin program: the SDP bound of the QUBO that the multipliers leave."""
        program, band = self.program, self.band
        weights = self.objective - self.cuts.rows.T @ self.multipliers
        singles = weights.astype(np.float32)

        def linear(vectors: Singles) -> tuple[float, Singles]:
            fields = band.fields(singles, vectors)
            means = singles[band.pairs :] @ vectors[: band.size, 0].astype(np.float64)
            return float((fields * vectors).sum(dtype=np.float64) + means) / 2, fields

        _, vectors = ascend(linear, self._widened(self.vectors, 8), self._stiffness(0), evaluations, deadline)
        problem = Qubo.of(band.matrix(weights))
        score = 0.0
        if problem.gershgorin_bound > 0:
            factor = np.vstack([vectors[: band.size], np.eye(1, vectors.shape[1])])
            duals = problem.products(factor).sum(axis=1)
            certifier = Certifier(problem)
            certifier.tighten(duals, 1e-5 * duals.sum(), deadline)
            score = problem.scale * certifier.bound
        # No sum above has more terms than this, and their sizes add up to no more than that.
        terms = len(weights) + len(self.multipliers) + 100
        magnitude = program.magnitude + score + 8 * math.sqrt(band.size) * self.multipliers.sum()
        constant = program.offset + self.cuts.limits @ self.multipliers + problem.diagonal.sum()
        return float(constant + score + 4 * _EPSILON * terms * magnitude)


@kernel
def _penalise(
    objective: Singles,
    moments: Singles,
    row_starts: NDArray[np.uint32],
    columns: NDArray[np.uint32],
    coefficients: Singles,
    limits: Singles,
    penalty: float,
) -> tuple[float, Singles]:
    """objective · moments - penalty/2 · Σ max(0, row · moments - limit)², and its gradient."""
    weights, value = np.empty_like(objective), 0.0
    for i in range(len(objective)):
        weights[i] = objective[i]
        value += objective[i] * moments[i]
    for cut in range(len(limits)):
        excess = -limits[cut]
        for entry in range(row_starts[cut], row_starts[cut + 1]):
            excess += coefficients[entry] * moments[columns[entry]]
        if excess > 0:
            force = np.float32(penalty) * excess
            value -= 0.5 * force * excess
            for entry in range(row_starts[cut], row_starts[cut + 1]):
                weights[columns[entry]] -= force * coefficients[entry]
    return value, weights
