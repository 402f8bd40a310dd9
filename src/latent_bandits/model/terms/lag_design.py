"""The regression behind every estimator: which products of actions are its columns."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from latent_bandits.base.arrays import Bools, Floats, Ints
from latent_bandits.base.checks import as_choice
from latent_bandits.base.compiling import kernel
from latent_bandits.base.errors import InputError, LimitError
from latent_bandits.base.formatting import count
from latent_bandits.model.log import MAX_LAGS
from latent_bandits.model.response import Response
from latent_bandits.model.terms.term import Expansion, Term

CONSTANT, ADDITIVE, SAME_ROUND, CARRY_OVER = TERMS = ("constant", "additive", "same-round", "carry-over")
MAX_UNKNOWNS = 3000


@dataclass(frozen=True)
class LagDesign(Term):
    """Column j of round t is z_t[now[j]] · z_{t-lag[j]}[then[j]], where z is (action, 1).

    Columns are ordered by lag, so that a shorter model is a leading block of a longer one.

    Attributes:
        curved: For each lever, whether its square is a column.
        terms: The groups of terms that have columns.
    """

    name: ClassVar[str] = "lags"
    curved: tuple[bool, ...]
    lags: int
    terms: frozenset[str] = frozenset(TERMS)

    @property
    def levers(self) -> int:
        return len(self.curved)

    @property
    def unknowns(self) -> int:
        return len(self._first_columns) + self.lags * len(self._lag_columns)

    @cached_property
    def columns(self) -> Ints:
        """The rows lag, now and then: shape (3, unknowns)."""
        later = [(lag, *pair) for lag in range(1, self.lags + 1) for pair in self._lag_columns]
        columns = [(0, *pair) for pair in self._first_columns] + later
        return np.array(columns, dtype=np.int64).reshape(-1, 3).T.copy()

    @property
    def memory(self) -> int:
        return self.lags

    def most_lags(self, unknowns: int) -> int:
        """The most lags with which a design of these terms has at most `unknowns` columns."""
        return (unknowns - len(self._first_columns)) // max(len(self._lag_columns), 1)

    def check_size(self, errors: int | None = None) -> None:
        """More columns are allowed where fewer independent `errors` move them all."""
        if self.unknowns * (errors or self.unknowns) > MAX_UNKNOWNS**2 or self.lags > MAX_LAGS:
            raise LimitError(
                f"A fit has at most {MAX_UNKNOWNS:,} unknowns and {MAX_LAGS:,} lags, but "
                f"{count(self.levers, 'lever')} and {count(self.lags, 'lag')} make {self.unknowns:,} "
                "unknowns. Use fewer lags or levers, or leave out the carry-over terms."
            )

    def narrowed(self, lags: int, terms: Collection[str] | None = None) -> Self:
        """The design with other lags or terms."""
        kept = self.terms if terms is None else frozenset(terms)
        return replace(self, lags=lags, terms=kept)

    def has(self, term: str) -> Bools:
        """Whether each column belongs to the group `term`."""
        lag, now, then = self.columns
        one = self.levers
        masks: dict[str, Bools] = {
            CONSTANT: then == one,
            ADDITIVE: (now == one) & (then < one),
            SAME_ROUND: (now < one) & (then < one) & (lag == 0),
            CARRY_OVER: (now < one) & (lag > 0),
        }
        return masks[term]

    def places(self, narrower: "LagDesign") -> Ints:
        """Where the columns of `narrower` are among these."""
        kept = self.columns[0] <= narrower.lags
        for term in self.terms - narrower.terms:
            kept &= ~self.has(term)
        return np.flatnonzero(kept)

    def places_in(self, stored: Sequence[tuple[int, int, int]]) -> Ints:
        """Where each of these columns is among some that are listed in another order."""
        places = {column: place for place, column in enumerate(stored)}
        try:
            return np.array(
                [places[column] for column in map(tuple, self.columns.T.tolist())], dtype=np.int64
            )
        except KeyError:
            raise InputError("columns must list each coefficient of the fit's terms and lags.") from None

    def fill(self, rows: Floats, signals: Floats, rounds: Ints) -> None:
        _fill(rows, signals, rounds, self.columns)

    def expand(self, coefficients: Floats, signals: Floats, into: Expansion) -> None:
        into.tensor[..., : self.lags + 1, :, :] += self.tensor(coefficients)

    def tensor(self, coefficients: Floats, coding: Floats | None = None) -> Floats:
        """T with reward = Σ_k (u_t, 1)ᵀ T[k] (u_{t-k}, 1), for coefficients along the last axis.

        `coding` takes (u, 1) to the coded (u, 1) that the coefficients belong to.
        """
        one = self.levers
        lag, now, then = self.columns
        tensor = np.zeros((*coefficients.shape[:-1], self.lags + 1, one + 1, one + 1))
        tensor[..., lag, now, then] = coefficients
        return tensor if coding is None else recoded(tensor, coding)

    def coefficients_of(self, tensor: Floats) -> Floats:
        """The inverse of `tensor`, which may have fewer lags than the design."""
        whole = np.zeros((*tensor.shape[:-3], self.lags + 1, *tensor.shape[-2:]))
        whole[..., : tensor.shape[-3], :, :] = tensor
        whole[..., 0, :, :] += np.triu(tensor[..., 0, :, :], 1).swapaxes(-1, -2)
        return whole[..., *self.columns]

    def settings(self) -> dict[str, Any]:
        return {
            "curved": self.curved,
            "lags": self.lags,
            "terms": [own for own in TERMS if own in self.terms],
        }

    @cached_property
    def _first_columns(self) -> list[tuple[int, int]]:
        one, levers = self.levers, range(self.levers)
        return [
            *([(one, one)] if CONSTANT in self.terms else []),
            *((one, j) for j in levers if ADDITIVE in self.terms),
            *((i, j) for i in levers for j in range(i + self.curved[i]) if SAME_ROUND in self.terms),
        ]

    @cached_property
    def _lag_columns(self) -> list[tuple[int, int]]:
        levers = range(self.levers)
        return [
            *((self.levers, j) for j in levers if ADDITIVE in self.terms),
            *((i, j) for i in levers for j in levers if CARRY_OVER in self.terms),
        ]


def recoded(tensor: Floats, coding: Floats) -> Floats:
    """A tensor of coded actions as one of the actions themselves."""
    tensor = coding.T @ tensor @ coding
    # What is left in the last column involves no past action, whatever its lag.
    present = tensor[..., -1].sum(axis=-2)
    tensor[..., -1] = 0
    tensor[..., 0, -1, :] += present
    return tensor


def response_of(tensor: Floats) -> Response:
    """The response that a `LagDesign.tensor` stands for."""
    return Response(
        tensor[1:, :-1, :-1],
        constant=tensor[0, -1, -1],
        additive=tensor[:, -1, :-1],
        same_round=tensor[0, :-1, :-1],
    )


def tensor_of(response: Response) -> Floats:
    tensor = np.zeros((response.lags + 1, response.levers + 1, response.levers + 1))
    tensor[1:, :-1, :-1], tensor[0, -1, -1] = response.markov, response.constant
    tensor[:, -1, :-1], tensor[0, :-1, :-1] = response.additive, response.same_round
    return tensor


def as_terms(terms: str | Iterable[str]) -> frozenset[str]:
    """A checked set of groups of terms. "all" stands for every group."""
    names: Sequence[str] = TERMS if terms == "all" else [terms] if isinstance(terms, str) else list(terms)
    if not names:
        raise InputError(f"terms must name at least one of {', '.join(TERMS)}, but is empty.")
    return frozenset(as_choice("Each of terms", name, TERMS) for name in names)


def signals_of(actions: Floats) -> Floats:
    """z = (action, 1), along the last axis."""
    signals = np.ones((*actions.shape[:-1], actions.shape[-1] + 1))
    signals[..., :-1] = actions
    return signals


@kernel
def _fill(rows: Floats, signals: Floats, rounds: Ints, columns: Ints) -> None:
    width, flat = signals.shape[1], signals.ravel()
    for row in range(len(rounds)):
        start = rounds[row] * width
        for j in range(columns.shape[1]):
            now, then = start + columns[1, j], start - columns[0, j] * width + columns[2, j]
            rows[row, j] = flat[np.uint64(now)] * flat[np.uint64(then)]
