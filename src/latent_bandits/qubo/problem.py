"""What every solver takes and returns."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self, TypeAlias, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from latent_bandits.base.arrays import Floats
from latent_bandits.base.checks import as_array
from latent_bandits.base.errors import InputError

Matrix: TypeAlias = ArrayLike | sparse.sparray | sparse.spmatrix
Sparse: TypeAlias = "sparse.csr_array[np.float64]"
Indices: TypeAlias = NDArray[np.int32] | NDArray[np.int64]  # SciPy chooses the width

SLICE_WORK = 10_000_000  # multiplications between two looks at the clock: a few milliseconds
_BATCH_ENTRIES = 1_000_000


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """The best point that a solver found, and how much better any other can be.

    Attributes:
        x: Entries ±1 as float64, shape (d,).
        value: xᵀWx.
        upper_bound: No point has a larger value, up to the rounding error of evaluating xᵀWx.
        cut_short: The time limit ended the search early.
    """

    x: Floats
    value: float
    upper_bound: float
    cut_short: bool = False

    def __repr__(self) -> str:
        return f"Result(d={len(self.x)}, value={self.value:.8g}, upper_bound={self.upper_bound:.8g})"


class Relaxation(NamedTuple):
    """Vectors V with X = VVᵀ, a proven bound on the SDP, and whether time ended the search for V."""

    vectors: Floats
    bound: float
    cut_short: bool


@dataclass(frozen=True, eq=False)
class Qubo:
    """xᵀWx = Σ diagonal + scale · xᵀAx, where A, the `couplings`, is symmetric with a zero diagonal.

    The largest entry of A is near 1, so that no solver depends on the units of W. `scale` is a power of two,
    so that dividing by it is exact. Scores and bounds are those of A until `result` converts them.
    """

    couplings: Sparse
    diagonal: Floats
    scale: float

    @classmethod
    def of(cls, W: Matrix) -> Self:
        matrix = _as_square(W)
        diagonal = matrix.diagonal()
        doubled = matrix + matrix.T
        if diagonal.any():
            doubled = doubled - sparse.diags_array(2 * diagonal, format="csr")
        couplings = sparse.csr_array(doubled)
        _, exponent = math.frexp(np.abs(couplings.data).max(initial=0.0))
        np.ldexp(couplings.data, -exponent, out=couplings.data)
        return cls(couplings, diagonal, math.ldexp(0.5, exponent))

    @property
    def size(self) -> int:
        return len(self.diagonal)

    @cached_property
    def row_weights(self) -> Floats:
        """Σ_j |A_ij|, shape (d,)."""
        return np.asarray(abs(self.couplings) @ np.ones(self.size))

    @property
    def gershgorin_bound(self) -> float:
        """Σ |A_ij|: the score if every coupling could be satisfied at once."""
        return float(self.row_weights.sum())

    def products(self, columns: Floats) -> Floats:
        """The terms x_i (Ax)_i of the score of each column x, shape (d, columns)."""
        terms = np.asarray(self.couplings @ columns)
        terms *= columns
        return terms

    def best_of(self, points: Floats) -> tuple[float, Floats]:
        """The highest score among the columns of `points`, and the first column that has it."""
        scores = self.products(points).sum(axis=0)
        return float(scores.max()), points[:, scores.argmax()].copy()

    def batches(self, count: int) -> Iterator[int]:
        """Split `count` points into batches that are small in memory and quick to multiply by A."""
        most = max(1, min(_BATCH_ENTRIES // (self.size + 1), SLICE_WORK // (self.couplings.nnz + 1)))
        return (min(most, count - done) for done in range(0, count, most))

    def result(self, x: Floats, bound: float, *, cut_short: bool = False) -> Result:
        """`x` and a bound on the score, in the units of W. The bound is never below the value."""
        score = float(self.products(x).sum())
        trace = float(self.diagonal.sum())
        return Result(x, trace + self.scale * score, trace + self.scale * max(score, bound), cut_short)


def _as_square(W: Matrix) -> Sparse:
    if isinstance(W, sparse.sparray | sparse.spmatrix):
        matrix = _as_real(sparse.csr_array(cast("Sparse", W)))
    else:
        matrix = sparse.csr_array(as_array("W", W, ("d", "d")))
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise InputError(f"W must be square, but has shape {matrix.shape}.")
    with np.errstate(over="ignore"):
        if not np.isfinite(4 * np.abs(matrix.data).sum()):
            raise InputError("W is so large that xᵀWx could overflow. Divide it by a constant.")
    return matrix


def _as_real(matrix: Sparse) -> Sparse:
    if np.iscomplexobj(matrix.data):
        raise InputError("W must be an array of real numbers: it has complex entries")
    if not np.isfinite(matrix.data).all():
        entries = matrix.tocoo()
        bad = np.flatnonzero(~np.isfinite(entries.data))[0]
        index = [int(axis[bad]) for axis in entries.coords]
        raise InputError(f"W must be finite, but W{index} is {entries.data[bad]}.")
    real = matrix.astype(np.float64, copy=not matrix.has_canonical_format)
    real.sum_duplicates()
    return real
