"""The bound that maximises each term of the objective by itself."""

import numpy as np

from latent_bandits.base.arrays import Floats
from latent_bandits.model.action_sets import FEW_ACTIONS, ActionSet, Product
from latent_bandits.model.lags import quadratic_form
from latent_bandits.planning.problem import Problem


def termwise_bound(problem: Problem) -> float:
    """Loose in general, but exact when no two terms pull apart, as on the paper's system."""
    if problem.horizon == 0:
        return problem.offset
    rounds = min(problem.horizon, len(problem.opening) + len(problem.closing))
    linear = np.vstack([problem.with_horizon(rounds).linear(), problem.steady])
    best = round_bounds(linear, problem.same_round, problem.action_set)
    own = best[:-1].sum() + (problem.horizon - rounds) * best[-1]
    return problem.offset + float(own) + remainder_bound(problem, 0)


def remainder_bound(problem: Problem, lags: int) -> float:
    """The most that the carry-over past `lags` can add to any plan."""
    pairs = problem.horizon - np.arange(lags + 1, problem.lags + 1, dtype=float)
    return float(pairs @ pair_bounds(problem.markov[lags:], problem.action_set))


def pair_bounds(markov: Floats, action_set: ActionSet) -> Floats:
    """For each G in `markov`, a bound on uᵀGv over pairs of actions."""
    if action_set.size <= 64:
        pairs = action_set.vectors @ markov @ action_set.vectors.T
        exact: Floats = pairs.max(axis=(1, 2))
        return exact
    return np.abs(markov) @ action_set.magnitudes @ action_set.magnitudes


def round_bounds(linear: Floats, quadratic: Floats, action_set: ActionSet) -> Floats:
    """For each row b of `linear`, a bound on bᵀu + uᵀQu: exact for a listed set or a diagonal Q."""
    if action_set.size <= FEW_ACTIONS or not isinstance(action_set, Product):
        own = quadratic_form(quadratic, action_set.vectors)
        chunks = np.array_split(linear, 1 + len(linear) * action_set.size // 2**20)
        return np.concatenate([(chunk @ action_set.vectors.T + own).max(axis=1) for chunk in chunks])
    across = np.abs(quadratic - np.diag(np.diag(quadratic)))
    bounds = np.full(len(linear), action_set.magnitudes @ across @ action_set.magnitudes)
    for lever, levels in enumerate(action_set.levels):
        bounds += (np.outer(linear[:, lever], levels) + quadratic[lever, lever] * levels**2).max(axis=1)
    return bounds
