"""Trying every point."""

import math

import numpy as np

from latent_bandits.base.arrays import Ints
from latent_bandits.base.compiling import kernel
from latent_bandits.base.deadline import Deadline
from latent_bandits.base.errors import LimitError
from latent_bandits.qubo.problem import Matrix, Qubo, Result

MAX_VARIABLES = 30
_SLICE_POINTS = 1 << 17


def brute_force(W: Matrix, *, time_limit: float | None = None) -> Result:
    """Maximise xᵀWx by visiting all 2^(d-1) points with x₀ = 1, since x and -x have the same value.

    The points come in Gray-code order, one flip apart. Their values are kept in 64-bit fixed point, which
    is as fine as evaluating xᵀWx in float64 and does not drift over any number of flips.

    Args:
        W: Shape (d, d), sparse or dense, with d at most `MAX_VARIABLES` (30).
        time_limit: Seconds after which to return the best point so far, with the bound tr W + Σ_{i≠j} |W_ij|.

    Returns:
        The optimum, with `upper_bound` equal to `value`, unless time ran out.

    Raises:
        InputError: W is not square, real and finite, or `time_limit` is negative.
        LimitError: W has more than 30 rows.
    """
    deadline = Deadline(time_limit)
    _check_size(W)
    problem = Qubo.of(W)
    # Four times a row's weight, the most that one flip can change, must still fit in an int64.
    _, exponent = math.frexp(problem.gershgorin_bound)
    couplings = np.rint(np.ldexp(problem.couplings.toarray(), 61 - exponent)).astype(np.int64)

    points = 1 << max(problem.size - 1, 0)
    best_score, best_index, cut_short = -math.inf, 0, False
    for start in range(0, points, _SLICE_POINTS):
        if cut_short := start > 0 and deadline.passed:
            break
        x = _gray_point(start, problem.size)
        fields = couplings @ x
        score, index = _walk(couplings, x, fields, int(x @ fields), start, min(start + _SLICE_POINTS, points))
        if score > best_score:
            best_score, best_index = score, index
    best = _gray_point(best_index, problem.size).astype(np.float64)
    return problem.result(best, problem.gershgorin_bound if cut_short else -math.inf, cut_short=cut_short)


def _check_size(W: Matrix) -> None:
    """Refuse a large W before it is copied. `Qubo` reports every other fault."""
    shape = (len(W),) if isinstance(W, list | tuple) else getattr(W, "shape", ())
    if shape and min(shape) > MAX_VARIABLES:
        raise LimitError(
            f"brute_force takes at most {MAX_VARIABLES} variables, but W has {shape[0]}. Use sdp_gw, "
            "which gives a good point and a bound at any size."
        )


def _gray_point(index: int, size: int) -> Ints:
    """The point at `index` in the walk: bit k of its Gray code flips variable k + 1."""
    flipped = (index ^ (index >> 1)) << 1
    return np.array([-1 if flipped >> variable & 1 else 1 for variable in range(size)], dtype=np.int64)


@kernel
def _walk(couplings: Ints, x: Ints, fields: Ints, score: int, start: int, stop: int) -> tuple[int, int]:
    """The best score and its index in start..stop-1, given the point, fields Ax and score at `start`."""
    best_score, best_index = score, start
    for index in range(start + 1, stop):
        flip = 1
        while not index >> (flip - 1) & 1:
            flip += 1
        x[flip] = -x[flip]
        score += 4 * x[flip] * fields[flip]
        if x[flip] > 0:
            for other in range(len(x)):
                fields[other] += 2 * couplings[flip, other]
        else:
            for other in range(len(x)):
                fields[other] -= 2 * couplings[flip, other]
        if score > best_score:
            best_score, best_index = score, index
    return best_score, best_index
