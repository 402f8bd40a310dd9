"""Proving upper bounds.

If Diag y - A ⪰ 0 then xᵀAx ≤ Σy for every x in {-1, +1}^d, and for the SDP too. A Cholesky factorisation
that runs to its end proves the premise, whereas an iterative eigenvalue estimate errs on the unsafe side.

The factor is stored by its envelope: each row from its first non-zero to the diagonal. A band, a band with
dense last rows and a dense matrix are all cases of that, and the work can stop between any two rows.
"""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
from scipy.sparse.csgraph import reverse_cuthill_mckee

from latent_bandits.base.arrays import Floats, Ints
from latent_bandits.base.compiling import kernel
from latent_bandits.base.deadline import Deadline
from latent_bandits.qubo.problem import SLICE_WORK, Indices, Qubo, Sparse

MAX_FACTOR_ENTRIES = 60_000_000  # 480 MB
MAX_FACTOR_WORK = 2e10  # multiplications: a dense matrix of 4,900 rows
_EPSILON = float(np.finfo(np.float64).eps)
_FLOOR = 1e-30  # keeps the pivot of an uncoupled variable positive, and outweighs any underflow


@dataclass(frozen=True, eq=False)
class Envelope:
    """Row i of the factor is variable `order[i]`, and starts at column `first[i]`."""

    order: Ints
    first: Ints

    @classmethod
    def of(cls, couplings: Sparse, order: Ints) -> Self:
        position = np.argsort(order)
        first = position.copy()
        coupled = np.diff(couplings.indptr) > 0
        nearest = np.minimum.reduceat(position[couplings.indices], couplings.indptr[:-1][coupled])
        first[coupled] = np.minimum(first[coupled], nearest)
        return cls(order, first[order])

    @classmethod
    def narrowest(cls, couplings: Sparse) -> Self:
        """The cheaper of the given order and reverse Cuthill-McKee."""
        degrees = np.diff(couplings.indptr)
        given = cls.of(couplings, np.arange(len(degrees)))
        if given.lengths.sum() <= couplings.nnz + len(degrees):  # at least half full: little to gain
            return given
        # A variable coupled to very many others would widen every row after it, so it goes last.
        is_hub = degrees > 10 * degrees[degrees > 0].mean()
        rest = np.flatnonzero(~is_hub)
        rest = rest[reverse_cuthill_mckee(couplings[rest][:, rest], symmetric_mode=True)]
        reordered = cls.of(couplings, np.concatenate([rest, np.flatnonzero(is_hub)]))
        return min(given, reordered, key=lambda envelope: envelope.work)

    @property
    def lengths(self) -> Ints:
        """The entries in each row of the factor."""
        return np.arange(1, len(self.first) + 1) - self.first

    @property
    def heights(self) -> Floats:
        """The entries in each column of the factor."""
        size = len(self.first)
        started = np.bincount(self.first, minlength=size).cumsum()
        return np.asarray(started - np.arange(size), dtype=np.float64)

    @property
    def work(self) -> float:
        """The multiplications in one factorisation."""
        return float(np.square(self.heights).sum() / 2)


class Certifier:
    """Keeps in `bound` the lowest bound on the score proven so far, which at first is Gershgorin's."""

    def __init__(self, problem: Qubo) -> None:
        self.envelope = Envelope.narrowest(problem.couplings)
        self.bound = problem.gershgorin_bound
        self.can_factor = bool(
            self.envelope.lengths.sum() <= MAX_FACTOR_ENTRIES and self.envelope.work <= MAX_FACTOR_WORK
        )
        self._couplings = problem.couplings
        self._shares = problem.row_weights / problem.gershgorin_bound

    def prove(self, multipliers: Floats, slack: float, deadline: Deadline) -> bool:
        """Try for the bound Σ multipliers + slack, sharing the slack among the rows by their weight."""
        diagonal = (multipliers + slack * self._shares + _FLOOR)[self.envelope.order]
        if not (self.can_factor and self._is_positive_definite(diagonal, deadline)):
            return False
        # The computed factor is exact for a matrix whose entry (i, j) is off by less than ε·n·√(y_i·y_j),
        # where n - 2 is the length of the shorter of rows i and j. The sum of these errors joins the bound.
        rounding = _EPSILON * np.sqrt((self.envelope.lengths + 2) * diagonal).sum() ** 2
        self.bound = min(self.bound, float(diagonal.sum() + rounding))
        return True

    def tighten(self, multipliers: Floats, least_slack: float, deadline: Deadline) -> None:
        """Find, within a factor of 1.5, the smallest slack above `least_slack` that can be proven."""
        total = float(multipliers.sum())
        too_little, enough = max(least_slack, _EPSILON * self.bound), self.bound - total
        while enough > 1.5 * too_little and not deadline.passed:
            slack = math.sqrt(too_little * enough)
            if self.prove(multipliers, slack, deadline):
                enough = slack
            else:
                too_little = slack

    def _is_positive_definite(self, diagonal: Floats, deadline: Deadline) -> bool:
        """Whether Diag(diagonal) - A, in the envelope's order, was factorised before the deadline."""
        order, first, lengths = self.envelope.order, self.envelope.first, self.envelope.lengths
        position = np.argsort(order)
        origins = lengths.cumsum() - lengths - first
        factor = np.zeros(lengths.sum())
        rows = self._couplings.indptr, self._couplings.indices, self._couplings.data
        slices = math.ceil(self.envelope.work / SLICE_WORK)
        for start, stop in pairwise(np.linspace(0, len(order), slices + 1).astype(np.int64)):
            if deadline.passed:
                return False
            _fill_rows(factor, origins, *rows, diagonal, order, position, start, stop)
            if not _factorise_rows(factor, origins, first, start, stop):
                return False
        return True


@kernel
def _fill_rows(
    factor: Floats,
    origins: Ints,
    row_starts: Indices,
    neighbours: Indices,
    weights: Floats,
    diagonal: Floats,
    order: Ints,
    position: Ints,
    start: int,
    stop: int,
) -> None:
    """Write rows start..stop-1 of Diag(diagonal) - A, with entry (i, j) at factor[origins[i] + j]."""
    for row in range(start, stop):
        factor[origins[row] + row] = diagonal[row]
        for entry in range(row_starts[order[row]], row_starts[order[row] + 1]):
            column = position[neighbours[entry]]
            if column < row:
                factor[origins[row] + column] = -weights[entry]


@kernel
def _factorise_rows(factor: Floats, origins: Ints, first: Ints, start: int, stop: int) -> bool:
    """Turn rows start..stop-1 into those of the Cholesky factor. False if a pivot is not positive."""
    for row in range(start, stop):
        for column in range(first[row], row + 1):
            shared = max(first[row], first[column])
            # Unsigned indices cannot count from the end, which lets the loop vectorise.
            left, right = np.uint64(origins[row] + shared), np.uint64(origins[column] + shared)
            rest = factor[origins[row] + column]
            for step in range(column - shared):
                rest -= factor[left + np.uint64(step)] * factor[right + np.uint64(step)]
            if column < row:
                factor[origins[row] + column] = rest / factor[origins[column] + column]
            elif rest > 0:
                factor[origins[row] + row] = math.sqrt(rest)
            else:
                return False
    return True
