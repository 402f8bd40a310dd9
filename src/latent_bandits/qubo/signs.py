"""The paper's SignIter."""

import math

import numpy as np

from latent_bandits.base.arrays import Floats
from latent_bandits.base.checks import as_count
from latent_bandits.base.deadline import Deadline
from latent_bandits.base.seeds import Seed, stream
from latent_bandits.qubo.problem import Matrix, Qubo, Result


def sign_iteration(
    W: Matrix,
    *,
    restarts: int = 30,
    max_iterations: int = 200,
    seed: Seed = 0,
    time_limit: float | None = None,
) -> Result:
    """Repeat x ← sign(Wx) from random starts, and return the best of the final iterates.

    All entries change at once, and one whose field (Wx)_i is zero keeps its sign. W stands for its symmetric
    part (W + Wᵀ)/2, diagonal included. This is the paper's baseline, not a good solver: it often ends in a
    2-cycle, and its value can be below that of a random point.

    >>> sign_iteration([[1, -1], [-1, 1]])
    Result(d=2, value=4, upper_bound=4)

    Args:
        W: Shape (d, d), sparse or dense.
        restarts: The number of uniform ±1 starts.
        max_iterations: The most updates of each start.
        seed: Fixes the starts.
        time_limit: Seconds after which the current iterates count as final. Reading W always happens.

    Returns:
        The best final iterate, with the bound tr W + Σ_{i≠j} |W_ij|.

    Raises:
        InputError: W is not square, real and finite, or another argument is outside its range.
    """
    deadline = Deadline(time_limit)
    restarts = as_count("restarts", restarts, 1)
    max_iterations = as_count("max_iterations", max_iterations)
    random = stream(seed)
    problem = Qubo.of(W)

    best_score, best = -math.inf, np.ones(problem.size)
    for count in problem.batches(restarts):
        starts = np.where(random.random((count, problem.size)) < 0.5, -1.0, 1.0)
        score, x = problem.best_of(_final_iterates(problem, starts.T, max_iterations, deadline))
        if score > best_score:
            best_score, best = score, x
        if deadline.passed:
            break
    return problem.result(best, problem.gershgorin_bound, cut_short=deadline.passed)


def _final_iterates(problem: Qubo, starts: Floats, iterations: int, deadline: Deadline) -> Floats:
    """Where each column of `starts` is after `iterations` updates, shape (d, starts)."""
    final = np.empty_like(starts)
    moving = np.arange(starts.shape[1])
    previous = current = starts
    for updates_left in reversed(range(iterations)):
        if len(moving) == 0 or deadline.passed:
            break
        fields = problem.scale * (problem.couplings @ current) + problem.diagonal[:, None] * current
        following = np.where(fields == 0, current, np.sign(fields))
        # In a 2-cycle, of which a fixed point is a case, the parity of the updates left decides the end.
        cycling = (following == previous).all(axis=0)
        final[:, moving[cycling]] = (current if updates_left % 2 else following)[:, cycling]
        moving, previous, current = moving[~cycling], current[:, ~cycling], following[:, ~cycling]
    final[:, moving] = current
    return final
