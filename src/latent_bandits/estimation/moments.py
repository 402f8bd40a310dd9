"""All that a linear regression needs to know of its data."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from latent_bandits.base import progress
from latent_bandits.base.arrays import Floats, Ints
from latent_bandits.estimation.design import Design
from latent_bandits.estimation.repeats import merge_repeats


@dataclass(frozen=True, eq=False)
class Moments:
    """XᵀX, Xᵀr, rᵀr and the number of rows. Those of separate rounds add up."""

    gram: Floats
    cross: Floats
    square: float
    rows: float

    @classmethod
    def of(cls, design: Design, signals: Floats, rewards: Floats, rounds: Ints, weights: Floats) -> Self:
        """Of `rounds`, each counted by its weight. The arrays have a place for every round of the log."""
        gram, cross = np.zeros((design.unknowns, design.unknowns)), np.zeros(design.unknowns)
        distinct, counts, sums = rounds, weights[rounds], weights[rounds] * rewards[rounds]
        square = float(sums @ rewards[rounds])
        if len(rounds) > design.lags:
            distinct, counts, sums = merge_repeats(signals, rounds, design.lags, counts, sums)
        done, weighted = 0, (counts != 1).any()
        with progress.task("Fitting", len(distinct)) as advance:
            for part, rows in design.chunks(signals, distinct):
                taken, done = slice(done, done + len(part)), done + len(part)
                cross += sums[taken] @ rows
                if weighted:
                    rows *= np.sqrt(counts[taken, None])
                gram += rows.T @ rows
                advance(len(part))
        return cls(gram, cross, square, len(rounds))

    def __add__(self, other: "Moments") -> "Moments":
        return Moments(
            self.gram + other.gram,
            self.cross + other.cross,
            self.square + other.square,
            self.rows + other.rows,
        )

    def keeping(self, columns: Ints) -> "Moments":
        return Moments(self.gram[np.ix_(columns, columns)], self.cross[columns], self.square, self.rows)

    def squared_error(self, coefficients: Floats) -> float:
        """‖r - Xθ‖², or the rounding error of that difference if it is larger."""
        error = self.square + coefficients @ (self.gram @ coefficients - 2 * self.cross)
        return max(float(error), 1e-14 * self.square, 1e-300)
