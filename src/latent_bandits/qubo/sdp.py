"""The paper's SDP+GW: a semidefinite relaxation, then Goemans-Williamson rounding."""

import math

import numpy as np

from latent_bandits.base.arrays import Floats
from latent_bandits.base.checks import as_choice, as_count, as_number
from latent_bandits.base.deadline import Deadline
from latent_bandits.base.seeds import Seed, as_entropy, stream
from latent_bandits.qubo.conic import CONIC_SOLVERS, check_conic, solve_conic
from latent_bandits.qubo.low_rank import solve_low_rank
from latent_bandits.qubo.problem import Matrix, Qubo, Result

SOLVERS = ("low-rank", *CONIC_SOLVERS)


def sdp_gw(
    W: Matrix,
    *,
    roundings: int = 30,
    solver: str = "low-rank",
    tolerance: float = 1e-5,
    seed: Seed = 0,
    time_limit: float | None = None,
) -> Result:
    """Relax xᵀWx to a semidefinite programme, and round its solution by random hyperplanes.

        maximise tr(WX)  subject to  X ⪰ 0, X_ii = 1;      X = VVᵀ;      x = sign(Vg),  g ~ N(0, I)

    No local search follows. The 0.878 guarantee of max-cut does not hold for a general W: read the gap
    between `value` and `upper_bound` instead.

    Whichever the solver, the bound is proven by a Cholesky factorisation, so it is valid however early the
    search stops. It falls back to tr W + Σ_{i≠j} |W_ij| when no time is left for that, or when the factor
    would be larger than that of a dense W with 4,900 rows or a band of 500 with 120,000 rows.

    >>> result = sdp_gw(np.eye(3) - np.ones((3, 3)))
    >>> result.value, round(result.upper_bound, 2)
    (2.0, 3.0)

    Args:
        W: Shape (d, d), sparse or dense.
        roundings: The number of draws of g.
        solver: "low-rank" is built in and by far the fastest. "clarabel", "scs" and "mosek" need the `cvxpy`
            extra and take at most 1,000 variables; Clarabel also needs d · bandwidth³ ≤ 5·10⁷, which is 118
            variables if W is dense. Mosek needs a licence and is untested.
        tolerance: The gap between the SDP's value and its bound at which to stop, relative to that value less
            tr W. "low-rank" also stops when it stalls or reaches a cap on its work.
        seed: Fixes the start and the roundings. Without `time_limit`, nothing else affects the result.
        time_limit: Seconds to spend. Reading W and one rounding always happen, and CVXPY's set-up cannot be
            interrupted.

    Returns:
        The best rounding, with the SDP's bound.

    Raises:
        InputError: W is not square, real and finite, another argument is outside its range, or the solver is
            not installed or fails.
        LimitError: W is too large for a solver other than "low-rank".
    """
    deadline = Deadline(time_limit)
    roundings = as_count("roundings", roundings, 1)
    solver = as_choice("solver", solver, SOLVERS)
    tolerance = as_number("tolerance", tolerance, 0, strict=True)
    seed = as_entropy(seed)
    problem = Qubo.of(W)
    if solver in CONIC_SOLVERS:
        check_conic(solver, problem.size)
    if problem.couplings.nnz == 0:
        return problem.result(np.ones(problem.size), 0.0)

    relaxation_deadline = Deadline(deadline.remaining(0.9))
    if solver in CONIC_SOLVERS:
        relaxation = solve_conic(problem, solver, tolerance, relaxation_deadline)
    else:
        relaxation = solve_low_rank(problem, tolerance, stream(seed, 0), relaxation_deadline)
    best = _best_rounding(problem, relaxation.vectors, roundings, stream(seed, 1), deadline)
    return problem.result(best, relaxation.bound, cut_short=relaxation.cut_short or deadline.passed)


def _best_rounding(
    problem: Qubo, vectors: Floats, roundings: int, random: np.random.Generator, deadline: Deadline
) -> Floats:
    best_score, best = -math.inf, np.ones(problem.size)
    for count in problem.batches(roundings):
        normals = random.standard_normal((count, vectors.shape[1]))
        # Unlike @, einsum does not wake BLAS threads, which cost more than so thin a product.
        sides = np.einsum("ik,jk->ij", vectors, normals)
        score, x = problem.best_of(np.where(sides < 0, -1.0, 1.0))
        if score > best_score:
            best_score, best = score, x
        if deadline.passed:
            break
    return best
