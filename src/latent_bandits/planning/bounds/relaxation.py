"""Trading long carry-over for a same-round term that is at least as large.

If E ⪰ Φ_R(ω) at every ω, then by Parseval any finite sequence v has Σ_t Σ_k v_tᵀR_k v_{t-k} ≤ Σ_t v_tᵀE v_t.
Take R = G - G' for any short G', and v_t = u_t - m for any centre m, and what is left is a problem with the
short memory of G' whose value is no less for any plan.
"""

from dataclasses import dataclass, replace

import numpy as np

from latent_bandits.base.arrays import Floats
from latent_bandits.base.deadline import Deadline
from latent_bandits.base.scaling import binary_scale
from latent_bandits.model.action_sets import Product
from latent_bandits.model.lags import tail_sums
from latent_bandits.planning.bounds.envelope import excess
from latent_bandits.planning.problem import Problem


@dataclass(frozen=True, eq=False)
class Split:
    """G', E and m, in standard coordinates."""

    short: Floats
    envelope: Floats
    centre: Floats


class Standardised:
    """The endless problem where random play has mean 0 and covariance I, and a round is worth about 1.

    A direction in which the actions never vary has no coordinate.

    Attributes:
        unit: The reward that counts as 1.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem, action_set = problem, problem.action_set
        spreads = np.sqrt(np.diag(action_set.covariance))
        self.moving = np.flatnonzero([len(levels) > 1 for levels in action_set.levels])
        axes, sizes = np.eye(problem.levers)[:, self.moving], np.ones(len(self.moving))
        spreads = np.where(axes.any(axis=1), spreads, 1.0)
        if not isinstance(action_set, Product) and len(self.moving):
            # Singular values keep the precision that eigenvalues of the covariance would lose.
            scaled = (action_set.vectors - action_set.mean) / spreads / np.sqrt(action_set.size)
            _, sizes, rows = np.linalg.svd(scaled @ axes, full_matrices=False)
            axes, sizes = axes @ rows[sizes > 1e-13].T, sizes[sizes > 1e-13]
        self._basis, self._whiten = spreads[:, None] * axes * sizes, (axes / sizes).T / spreads
        markov = self._basis.T @ problem.markov @ self._basis
        scale = binary_scale(markov)
        self.unit = scale * float(np.linalg.norm(markov / scale)) or 1.0
        self.markov = markov / self.unit
        self.same_round = self._basis.T @ problem.same_round @ self._basis / self.unit
        total = problem.markov.sum(axis=0) + problem.same_round
        self.steady = (problem.steady + (total + total.T) @ action_set.mean) @ self._basis / self.unit

    @property
    def dimension(self) -> int:
        return len(self.steady)

    def vectors(self) -> Floats:
        return self.code(self.problem.action_set.vectors)

    def code(self, actions: Floats) -> Floats:
        return (actions - self.problem.action_set.mean) @ self._whiten.T

    def remainder(self, short: Floats) -> Floats:
        """G - G'."""
        remainder = self.markov.copy()
        remainder[: len(short)] -= short
        return remainder

    def relaxed(self, split: Split, deadline: Deadline) -> Problem:
        """A problem with the lags of `split.short` in which every plan is worth at least as much.

        Any `split` gives one, since its envelope is first raised until it is proven to hold.
        """
        problem, whiten = self.problem, self._whiten
        lift = excess(self.remainder(split.short), split.envelope, deadline)
        envelope = self.unit * whiten.T @ (split.envelope + lift * np.eye(self.dimension)) @ whiten
        short = self.unit * whiten.T @ split.short @ whiten
        relaxed = replace(problem, markov=short, same_round=problem.same_round + envelope, endless=False)
        centre = problem.action_set.mean + self._basis @ split.centre
        if not centre.any():
            return relaxed
        remainder = problem.markov.copy()
        remainder[: len(short)] -= short
        from_past, from_future = remainder @ centre, centre @ remainder
        pairs = problem.horizon - np.arange(1.0, problem.lags + 1)
        return replace(
            relaxed,
            steady=problem.steady + (from_past + from_future).sum(axis=0) - 2 * envelope @ centre,
            opening=_added(problem.opening, -tail_sums(from_past)),
            closing=_added(problem.closing[::-1], -tail_sums(from_future))[::-1],
            offset=problem.offset
            + float(problem.horizon * (centre @ envelope @ centre) - pairs @ from_past @ centre),
        )


def _added(first: Floats, second: Floats) -> Floats:
    total = np.zeros((max(len(first), len(second)), first.shape[1]))
    total[: len(first)] += first
    total[: len(second)] += second
    return total
