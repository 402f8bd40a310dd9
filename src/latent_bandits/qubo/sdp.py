"""The paper's SDP+GW: a semidefinite relaxation, then Goemans-Williamson rounding."""

import math
import warnings

import numpy as np

from latent_bandits.base.arrays import Floats, Ints
from latent_bandits.base.checks import as_choice, as_count, as_number
from latent_bandits.base.compiling import kernel
from latent_bandits.base.deadline import Deadline
from latent_bandits.base.errors import InputError, LimitError
from latent_bandits.base.extras import needing_extra
from latent_bandits.base.seeds import Seed, as_entropy, stream
from latent_bandits.qubo.certificate import Certifier
from latent_bandits.qubo.problem import SLICE_WORK, Indices, Matrix, Qubo, Relaxation, Result

CONIC_SOLVERS = ("clarabel", "scs", "mosek")
MAX_CONIC_VARIABLES = 1000
MAX_CLARABEL_LOAD = 5e7  # about d · bandwidth³, which its memory follows
_LANES = 8  # the sums that the kernel keeps in registers: the first rank, and the step in which it grows
_SHUFFLE_WINDOW = 4096  # rows whose vectors fit in the cache together
_MAX_VECTOR_ENTRIES = 20_000_000
_MAX_SWEEPS = 20_000
_MAX_WORK = 2e11  # multiplications: about a minute
SOLVERS = ("low-rank", *CONIC_SOLVERS)


def check_conic(solver: str, size: int) -> None:
    """Refuse a solver that is not installed, and a problem that is too large for CVXPY."""
    if size > MAX_CONIC_VARIABLES:
        raise LimitError(
            f"solver={solver!r} takes at most {MAX_CONIC_VARIABLES} variables, but W has {size}. "
            "Use solver='low-rank'."
        )
    with needing_extra("cvxpy"):
        import cvxpy
    if solver.upper() not in cvxpy.installed_solvers():
        raise InputError(
            f"solver={solver!r} is not installed. Run pip install {solver}, or use solver='low-rank'."
        )


def solve_conic(problem: Qubo, solver: str, tolerance: float, deadline: Deadline) -> Relaxation:
    """Vectors V, shape (d, d), with VVᵀ the solver's X, and a proven bound on the SDP.

    It poses the dual, min Σy subject to Diag y - A ⪰ 0, which keeps the sparsity of A for the solver to use.
    """
    certifier = Certifier(problem)
    load = (certifier.envelope.heights**3).sum()
    if solver == "clarabel" and load > MAX_CLARABEL_LOAD:
        raise LimitError(
            f"solver='clarabel' takes d · bandwidth³ up to {MAX_CLARABEL_LOAD:.0e}, but W has {load:.1e}. "
            "Use solver='low-rank'."
        )
    import cvxpy

    multipliers = cvxpy.Variable(problem.size)
    feasible = cvxpy.diag(multipliers) - problem.couplings >> 0
    dual = cvxpy.Problem(cvxpy.Minimize(cvxpy.sum(multipliers)), [feasible])
    solving = Deadline(deadline.remaining(0.8))
    try:
        with warnings.catch_warnings():
            # The bound is proven below, however inaccurate the solution.
            warnings.filterwarnings("ignore", "Solution may be inaccurate")
            dual.solve(solver=solver.upper(), **_options(solver, tolerance, solving.remaining()))
    except cvxpy.SolverError as error:
        if deadline.remaining() is None:
            raise InputError(f"solver={solver!r} failed on this W. Use solver='low-rank'.") from error
    except Exception as error:  # CVXPY lets a solver's own errors through, such as Mosek's for its licence
        raise InputError(
            f"solver={solver!r} could not run: {str(error).strip().rstrip('.')}. "
            "Mend that, or use solver='low-rank', which needs no licence."
        ) from error
    if multipliers.value is None:  # stopped before it had an iterate, so X = I is all that is known
        return Relaxation(np.eye(problem.size), certifier.bound, cut_short=True)
    cut_short = solving.passed

    # With at most a thousand rows the proof is short beside the solve, so it runs even when time is up.
    certifier.tighten(multipliers.value, 0.01 * tolerance * abs(dual.value), Deadline())
    eigenvalues, eigenvectors = np.linalg.eigh(feasible.dual_value)
    return Relaxation(eigenvectors * np.sqrt(eigenvalues.clip(min=0)), certifier.bound, cut_short)


def _options(solver: str, tolerance: float, seconds: float | None) -> dict[str, object]:
    """The solver's own names for the accuracy and the time limit."""
    accuracy = tolerance / 10  # leaves room for the slack that the proof adds
    limit = 1e9 if seconds is None else max(seconds, 1e-6)  # SCS reads 0 as no limit
    if solver == "clarabel":
        return {"tol_gap_rel": accuracy, "time_limit": limit}
    if solver == "scs":
        return {"eps_abs": accuracy, "eps_rel": accuracy, "time_limit_secs": limit}
    return {
        "mosek_params": {"MSK_DPAR_INTPNT_CO_TOL_REL_GAP": accuracy, "MSK_DPAR_OPTIMIZER_MAX_TIME": limit}
    }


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
