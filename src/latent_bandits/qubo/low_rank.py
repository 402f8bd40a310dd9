"""The SDP by coordinate ascent on X = VVᵀ, where V has a short unit vector in each row."""

import math

import numpy as np

from latent_bandits.base.arrays import Floats, Ints
from latent_bandits.base.compiling import kernel
from latent_bandits.base.deadline import Deadline
from latent_bandits.qubo.certificate import Certifier
from latent_bandits.qubo.problem import SLICE_WORK, Indices, Qubo, Relaxation

_LANES = 8  # the sums that the kernel keeps in registers: the first rank, and the step in which it grows
_SHUFFLE_WINDOW = 4096  # rows whose vectors fit in the cache together
_MAX_VECTOR_ENTRIES = 20_000_000
_MAX_SWEEPS = 20_000
_MAX_WORK = 2e11  # multiplications: about a minute


def solve_low_rank(
    problem: Qubo, tolerance: float, random: np.random.Generator, deadline: Deadline
) -> Relaxation:
    """Unit vectors V, shape (d, rank), that nearly maximise tr(AVVᵀ), and a proven bound on that maximum.

    The ascent runs in ever longer stages. After each, y_i = v_i · (AV)_i sums to the objective and is nearly
    feasible for the dual, so the search ends once y with a slack of `tolerance` · Σy is proven feasible.
    """
    vectors = _unit_rows(random.standard_normal((problem.size, _LANES)))
    if deadline.passed:
        return Relaxation(vectors, problem.gershgorin_bound, cut_short=True)
    certifier = Certifier(problem)
    ascent_deadline = Deadline(deadline.remaining(0.6))  # the rest is for proving what was reached
    # Sweeping along a band pushes an oscillating solution ahead of it, which can take 50 times as long.
    order = np.argsort(np.arange(problem.size) // _SHUFFLE_WINDOW + random.random(problem.size))
    objective, stage, sweeps, work = -math.inf, 12, 0, 0
    while True:
        # Over-relaxation damps the errors that would outlast the stage. It leaves a ripple that spoils y,
        # which two plain sweeps remove.
        _ascend(problem, vectors, order, 2 / (1 + 2.2 / stage), stage, ascent_deadline)
        _ascend(problem, vectors, order, 1.0, 2, ascent_deadline)
        sweeps += stage
        work += stage * vectors.shape[1] * problem.couplings.nnz
        multipliers = problem.products(vectors).sum(axis=1)
        previous, objective = objective, float(multipliers.sum())
        gain, slack = objective - previous, tolerance * abs(objective)

        if gain < 10 * slack and certifier.prove(multipliers, slack, deadline):
            return Relaxation(vectors, certifier.bound, cut_short=False)
        if ascent_deadline.passed or sweeps >= _MAX_SWEEPS or work >= _MAX_WORK:
            break
        if gain < slack and not certifier.can_factor:  # no proof will come, so the gain stands in for the gap
            break
        if gain < slack / 20 and _can_widen(vectors):
            vectors = _unit_rows(np.hstack([vectors, 0.03 * random.standard_normal((problem.size, _LANES))]))
        elif abs(gain) <= 1e-15 * objective:  # nothing moves but the last digit
            break
        stage = math.ceil(1.3 * stage)
    cut_short = ascent_deadline.passed
    certifier.tighten(multipliers, slack, deadline)
    return Relaxation(vectors, certifier.bound, cut_short)


def _can_widen(vectors: Floats) -> bool:
    """Whether a higher rank fits in memory and could help. Some optimum has a rank below √(2d)."""
    size, rank = vectors.shape
    return bool(rank**2 < 2 * size and size * (rank + _LANES) <= _MAX_VECTOR_ENTRIES)


def _unit_rows(vectors: Floats) -> Floats:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True))


def _ascend(
    problem: Qubo, vectors: Floats, order: Ints, relaxation: float, sweeps: int, deadline: Deadline
) -> None:
    rows = problem.couplings.indptr, problem.couplings.indices, problem.couplings.data
    per_slice = max(1, SLICE_WORK // ((problem.couplings.nnz + 10 * problem.size) * vectors.shape[1]))
    for done in range(0, sweeps, per_slice):
        if deadline.passed:
            return
        _sweep(*rows, vectors, order, relaxation, min(per_slice, sweeps - done))


@kernel
def _sweep(
    row_starts: Indices,
    neighbours: Indices,
    weights: Floats,
    vectors: Floats,
    order: Ints,
    relaxation: float,
    sweeps: int,
) -> None:
    """Turn each v_i towards its field Σ_j A_ij v_j, and past it if 1 < relaxation < 2. No turn loses."""
    rank = vectors.shape[1]
    field = np.empty(rank)
    for _ in range(sweeps):
        for row in order:
            for lane in range(0, rank, _LANES):
                a = b = c = d = e = f = g = h = 0.0
                # Unsigned indices cannot count from the end, which saves a test at every load.
                for entry in range(np.uint64(row_starts[row]), np.uint64(row_starts[row + 1])):
                    weight, other = weights[entry], np.uint64(neighbours[entry])
                    a += weight * vectors[other, lane]
                    b += weight * vectors[other, lane + 1]
                    c += weight * vectors[other, lane + 2]
                    d += weight * vectors[other, lane + 3]
                    e += weight * vectors[other, lane + 4]
                    f += weight * vectors[other, lane + 5]
                    g += weight * vectors[other, lane + 6]
                    h += weight * vectors[other, lane + 7]
                field[lane], field[lane + 1], field[lane + 2], field[lane + 3] = a, b, c, d
                field[lane + 4], field[lane + 5], field[lane + 6], field[lane + 7] = e, f, g, h
            strength = 0.0
            for lane in range(rank):
                strength += field[lane] * field[lane]
            if strength < 1e-200:  # no direction to turn to
                continue
            pull, length = relaxation / math.sqrt(strength), 0.0
            for lane in range(rank):
                field[lane] = pull * field[lane] + (1 - relaxation) * vectors[row, lane]
                length += field[lane] * field[lane]
            shrink = 1 / math.sqrt(length)
            for lane in range(rank):
                vectors[row, lane] = shrink * field[lane]
