"""Levers whose weighted sum the log never changed, as when a fixed budget is split between channels."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import qr

from latent_bandits.base.arrays import Floats
from latent_bandits.model.log import Log, unit_means
from latent_bandits.tables.vocabulary import Vocabulary

# The variance of a sum that counts as fixed, against that of its levers. It leaves room for rounding.
_FIXED = 1e-3
_SPARE_ROUNDS = 15


@dataclass(frozen=True, eq=False)
class FixedSums:
    """Within a unit, the `dependent` levers move by `weights` times the moves of the others.

    Attributes:
        weights: Shape (dependent, p), with zeros in the dependent levers' own columns.
    """

    dependent: list[int]
    weights: Floats

    @classmethod
    def of(cls, log: Log, vocabulary: Vocabulary) -> Self:
        moves = log.actions - unit_means(log.actions, log.units)[log.units]
        spreads, arms = moves.std(axis=0), [lever for group in vocabulary.arm_groups for lever in group]
        levers = np.setdiff1d(np.flatnonzero(spreads > 1e-9 * np.abs(log.actions).max(axis=0)), arms)
        if len(levers) < 2 or len(log) - log.units.max() < len(levers) + _SPARE_ROUNDS:
            return cls([], np.zeros((0, len(spreads))))
        variances, axes = np.linalg.eigh(np.corrcoef(moves[:, levers].T))
        fixed = axes[:, variances < _FIXED].T
        if not len(fixed):
            return cls([], np.zeros((0, len(spreads))))
        pivots = qr(fixed, pivoting=True)[2][: len(fixed)]
        relations = -np.linalg.solve(fixed[:, pivots], fixed)
        relations[:, pivots] = 0
        weights = np.zeros((len(fixed), len(spreads)))
        weights[:, levers] = (
            relations * (np.abs(relations) > 0.02) * spreads[levers[pivots], None] / spreads[levers]
        )
        # A plain sum that rounding has blurred is a plain sum.
        return cls(
            levers[pivots].tolist(), np.where(np.abs(np.abs(weights) - 1) < 0.02, np.sign(weights), weights)
        )

    @property
    def involved(self) -> list[int]:
        return sorted({*self.dependent, *np.flatnonzero(self.weights.any(axis=0)).tolist()})

    def completed(self, actions: Floats, mean: Floats) -> Floats:
        """`actions` with the dependent levers set so that the sums are those of `mean`."""
        completed = actions.copy()
        completed[:, self.dependent] = mean[self.dependent] + (actions - mean) @ self.weights.T
        return completed

    def nearest(self, actions: Floats, mean: Floats) -> Floats:
        """The nearest actions whose sums are those of `mean`."""
        normals = np.eye(len(mean))[self.dependent] - self.weights
        return actions - (actions - mean) @ np.linalg.pinv(normals) @ normals
