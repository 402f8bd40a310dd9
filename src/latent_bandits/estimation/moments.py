"""All that a linear regression needs to know of its data."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from latent_bandits.base import progress
from latent_bandits.base.arrays import Floats, Ints
from latent_bandits.base.compiling import kernel
from latent_bandits.model.terms.term import Regressors


def merge_repeats(
    signals: Floats, rounds: Ints, lags: int, weights: Floats, rewards: Floats
) -> tuple[Ints, Floats, Floats]:
    """One round for each distinct window of `lags` + 1 signals, with its `weights` and `rewards` summed.

    Windows are told apart by a 64-bit hash, which confuses two of a million with probability 3·10⁻⁸.
    """
    first = rounds[0] - lags
    hashes = window_hashes(signals[first : rounds[-1] + 1], lags)[rounds - first]
    _, places, kinds = np.unique(hashes, return_index=True, return_inverse=True)
    order = np.argsort(places)
    counts, sums = (np.bincount(kinds, values)[order] for values in (weights, rewards))
    return rounds[places[order]], counts.astype(np.float64), sums.astype(np.float64)


def window_hashes(signals: Floats, lags: int) -> NDArray[np.uint64]:
    """For each round, a hash of its signals and those of the `lags` rounds before it."""
    return _window_hashes(np.ascontiguousarray(signals).view(np.uint64), lags + 1)


@kernel
def _window_hashes(bits: NDArray[np.uint64], width: int) -> NDArray[np.uint64]:
    base, leaving = np.uint64(0x9E3779B97F4A7C15), np.uint64(1)
    for _ in range(width):
        leaving *= base
    rows, hashes, rolling = np.empty(len(bits), np.uint64), np.empty(len(bits), np.uint64), np.uint64(0)
    for t in range(len(bits)):
        row = np.uint64(0)
        for j in range(bits.shape[1]):
            row ^= bits[t, j]
            row = (row ^ (row >> np.uint64(32))) * np.uint64(0xBF58476D1CE4E5B9) + base
            row = (row ^ (row >> np.uint64(29))) * np.uint64(0x94D049BB133111EB)
        rows[t] = row ^ (row >> np.uint64(31))
        rolling = rolling * base + rows[t]
        if t >= width:
            rolling -= leaving * rows[t - width]
        hashes[t] = rolling
    return hashes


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
    def of(cls, design: Regressors, signals: Floats, rounds: Ints, rewards: Floats, weights: Floats) -> Self:
        """Of rising `rounds`, with a reward and a weight for each. Rows that repeat are summed once."""
        gram, cross = np.zeros((design.unknowns, design.unknowns)), np.zeros(design.unknowns)
        distinct, counts, sums = rounds, weights, weights * rewards
        square = float(sums @ rewards)
        if len(rounds) > design.memory:
            distinct, counts, sums = merge_repeats(signals, rounds, design.memory, counts, sums)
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

    def less(self, coefficients: Floats) -> "Moments":
        """With the effects of known `coefficients` taken off the rewards."""
        if not coefficients.any():
            return self
        return Moments(
            self.gram, self.cross - self.gram @ coefficients, self.squared_error(coefficients), self.rows
        )

    def given(self, known: slice, gain: Floats, others: slice) -> "Moments":
        """Of the `others`, with the `known` columns integrated out. `gain` is that of their own posterior."""
        pull, mean = self.gram[others, known] @ gain, gain @ self.cross[known]
        return Moments(
            self.gram[others, others] - pull @ self.gram[known, others],
            self.cross[others] - self.gram[others, known] @ mean,
            self.square - float(self.cross[known] @ mean),
            self.rows,
        )

    def squared_error(self, coefficients: Floats) -> float:
        """‖r - Xθ‖², or the rounding error of that difference if it is larger."""
        error = self.square + coefficients @ (self.gram @ coefficients - 2 * self.cross)
        return max(float(error), 1e-14 * self.square, 1e-300)
