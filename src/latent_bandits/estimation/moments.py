"""All that a linear regression needs to know of its data."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from latent_bandits.base import progress
from latent_bandits.base.arrays import Floats, Ints
from latent_bandits.estimation.repeats import merge_repeats
from latent_bandits.model.terms.lag_design import LagDesign


@dataclass(frozen=True, eq=False)
class Moments:
    """XᵀX, Xᵀr, rᵀr and the number of rows. Those of separate rounds add up."""

    gram: Floats
    cross: Floats
    square: float
    rows: float

    @classmethod
    def none(cls, unknowns: int) -> "Moments":
        return Moments(np.zeros((unknowns, unknowns)), np.zeros(unknowns), 0.0, 0)

    @classmethod
    def of_rows(cls, rows: Floats, count: float | None = None) -> Self:
        """Of weighted rows whose last column is the reward. They stand for `count` independent ones."""
        products = rows.T @ rows
        return cls(
            products[:-1, :-1],
            products[:-1, -1],
            float(products[-1, -1]),
            len(rows) if count is None else count,
        )

    @classmethod
    def of(cls, design: LagDesign, signals: Floats, rounds: Ints, rewards: Floats, weights: Floats) -> Self:
        """Of rising `rounds`, with a reward and a weight for each. Rows that repeat are summed once."""
        gram, cross = np.zeros((design.unknowns, design.unknowns)), np.zeros(design.unknowns)
        distinct, counts, sums = rounds, weights, weights * rewards
        square = float(sums @ rewards)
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
