"""The SDP by a general conic solver, through CVXPY."""

import warnings

import numpy as np

from latent_bandits.base.deadline import Deadline
from latent_bandits.base.errors import InputError, LimitError
from latent_bandits.base.extras import needing_extra
from latent_bandits.qubo.certificate import Certifier
from latent_bandits.qubo.problem import Qubo, Relaxation

CONIC_SOLVERS = ("clarabel", "scs", "mosek")
MAX_CONIC_VARIABLES = 1000
MAX_CLARABEL_LOAD = 5e7  # about d · bandwidth³, which its memory follows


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
