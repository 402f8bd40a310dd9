"""The expected reward as a function of the actions so far."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from latent_bandits.base.arrays import Floats
from latent_bandits.base.checks import as_array, as_count, as_number, frozen
from latent_bandits.base.errors import InputError, LimitError
from latent_bandits.base.files import PathLike
from latent_bandits.formats.definitions import ResponseDocument, ResponseRecord
from latent_bandits.model.lags import carry_over, quadratic_form, tail_sums

MAX_QUBO_ENTRIES = 50_000_000


class Response:
    """E r_t = c + Σ_{k≥0} h_kᵀ u_{t-k} + u_tᵀ D u_t + Σ_{k≥1} u_tᵀ G_k u_{t-k}.

    The paper's model has only the last term.

    >>> fatigue = Response([[[-0.5]]], additive=[[1.0]])
    >>> fatigue.value([[1], [1], [0]])
    1.5

    Args:
        markov: G_1 to G_L, of shape (lags, p, p).
        constant: c.
        additive: h_0 onwards, of shape (lags + 1, p). The shorter of `markov` and `additive` is padded.
        same_round: D, of shape (p, p). Only its symmetric part matters, and is kept.

    Raises:
        InputError: An array has the wrong shape, or a number is not finite.
    """

    def __init__(
        self,
        markov: ArrayLike,
        *,
        constant: float = 0.0,
        additive: ArrayLike | None = None,
        same_round: ArrayLike | None = None,
    ) -> None:
        carry = as_array("markov", markov, ("lags", "p", "p"))
        levers = carry.shape[1]
        if levers == 0 or carry.shape[2] != levers:
            raise InputError(f"markov must have shape (lags, p, p) with p ≥ 1, but has shape {carry.shape}.")
        effects = carry[:0, 0] if additive is None else as_array("additive", additive, ("lags + 1", levers))
        lags = max(len(carry), len(effects) - 1, 1)
        self.markov = frozen(np.concatenate([carry, np.zeros((lags - len(carry), levers, levers))]))
        self.additive = frozen(np.concatenate([effects, np.zeros((lags + 1 - len(effects), levers))]))
        self.constant = as_number("constant", constant)
        self.same_round = as_same_round(same_round, levers)

    @property
    def lags(self) -> int:
        """L, the number of rounds that an action's effect lasts."""
        return len(self.markov)

    @property
    def levers(self) -> int:
        """p, the length of an action."""
        return int(self.markov.shape[1])

    def rewards(self, actions: ArrayLike, history: ArrayLike | None = None) -> Floats:
        """The expected reward of each round of `actions`.

        >>> Response([[[-0.5]]], additive=[[1.0]]).rewards([[1], [0], [1]], history=[[1]]).tolist()
        [0.5, 0.0, 1.0]

        Args:
            actions: Shape (rounds, p).
            history: The actions already played, oldest first, of shape (rounds, p). By default there are
                none.

        Returns:
            Shape (rounds,).

        Raises:
            InputError: An array has the wrong shape or is not finite.
        """
        played = as_array("actions", actions, ("rounds", self.levers))
        weights = np.concatenate([self.markov, self.additive[1:, None]], axis=1)
        carried = carry_over(weights, played, as_history(history, self.levers))
        gains = carried[:, :-1] + self.additive[0]
        rewards: Floats = np.einsum("ti,ti->t", played, gains) + quadratic_form(self.same_round, played)
        return rewards + carried[:, -1] + self.constant

    def value(
        self, actions: ArrayLike, history: ArrayLike | None = None, after: ArrayLike | None = None
    ) -> float:
        """The expected total reward of `actions`.

        Args:
            actions: Shape (rounds, p).
            history: The actions already played, oldest first, of shape (rounds, p). By default there are
                none.
            after: The action played in every later round, of shape (p,).

        Returns:
            The sum of `rewards` and, with `after`, of what `actions` add to those later rounds.

        Raises:
            InputError: An array has the wrong shape or is not finite.
        """
        played = as_array("actions", actions, ("rounds", self.levers))
        total = self.rewards(played, history).sum()
        if after is not None:
            later = tail_sums(self.additive[1:] + as_array("after", after, (self.levers,)) @ self.markov)
            total += np.vdot(later[: len(played)], played[::-1][: self.lags])
        return float(total)

    def qubo(self, horizon: int) -> sparse.csr_array:
        """The symmetric W for which xᵀWx is the value of the actions x, laid out round after round.

        If there is a constant or an additive term, x has one more entry, the last, which is +1.

        >>> Response([[[-1.0]]]).qubo(horizon=2).toarray().tolist()
        [[0.0, -0.5], [-0.5, 0.0]]

        Args:
            horizon: The number of rounds.

        Returns:
            A sparse square matrix with horizon × p rows, and one more if x has that last entry.

        Raises:
            InputError: `horizon` is not a whole number of at least 0.
            LimitError: The matrix would have more than 5·10⁷ entries.
        """
        horizon = as_count("horizon", horizon)
        quadratic = banded_qubo(self.markov, self.same_round, horizon)
        if self.constant == 0 and not self.additive.any():
            return quadratic
        rounds_left = np.minimum(np.arange(horizon)[::-1], self.lags)
        linear = np.cumsum(self.additive, axis=0)[rounds_left]
        return with_linear_spin(quadratic, linear.ravel(), horizon * self.constant)

    def save(self, path: PathLike) -> None:
        """Write the response as JSON.

        Args:
            path: The file, which is replaced atomically.

        Raises:
            InputError: The file cannot be written.
        """
        ResponseDocument(**dict(to_record(self))).write(path)

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Read what `save` wrote.

        Args:
            path: The JSON file.

        Returns:
            The stored response.

        Raises:
            InputError: The file cannot be read, is not valid, or is of a later version.
        """
        return cls(**dict(ResponseDocument.read(path)))

    def __repr__(self) -> str:
        return f"Response(levers={self.levers}, lags={self.lags})"


def to_record(response: Response) -> ResponseRecord:
    return ResponseRecord(
        markov=response.markov.tolist(),
        constant=response.constant,
        additive=response.additive.tolist(),
        same_round=response.same_round.tolist(),
    )


def as_history(history: ArrayLike | None, levers: int) -> Floats:
    return np.zeros((0, levers)) if history is None else as_array("history", history, ("rounds", levers))


def as_same_round(same_round: ArrayLike | None, levers: int) -> Floats:
    if same_round is None:
        return frozen(np.zeros((levers, levers)))
    matrix = as_array("same_round", same_round, (levers, levers))
    return frozen((matrix + matrix.T) / 2)


def qubo_entries(lags: int, levers: int, horizon: int) -> int:
    """The most entries that `banded_qubo` handles, which must be within the limit."""
    entries = 2 * horizon * min(lags + 1, horizon) * levers**2
    if entries > MAX_QUBO_ENTRIES:
        raise LimitError(
            f"A QUBO matrix holds at most {MAX_QUBO_ENTRIES:,} entries, but this one needs {entries:,}. "
            "Shorten the horizon, or use planner='auto', which needs no matrix."
        )
    return entries


def banded_qubo(markov: Floats, same_round: Floats, horizon: int) -> sparse.csr_array:
    """(M + Mᵀ) / 2, where block (t, s) of M is G_{t-s} below the diagonal and D on it."""
    levers = len(same_round)
    qubo_entries(len(markov), levers, horizon)
    size, halves = horizon * levers, markov[: max(horizon - 1, 0)] / 2
    blocks = np.concatenate([halves[::-1], [same_round / 2 + same_round.T / 2], halves.transpose(0, 2, 1)])
    # Every round has the same rows, shifted and cut at the edges, so they come in order and need no sorting.
    stencil = blocks.transpose(1, 0, 2).reshape(levers, -1)
    lever, place = np.nonzero(stencil)
    firsts = np.arange(0, size, levers, dtype=np.int32)[:, None]
    offsets = (place - len(halves) * levers).astype(np.int32)
    columns = firsts + offsets
    inside = (columns >= 0) & (columns < size)
    by_lever = np.split(inside, lever.searchsorted(np.arange(1, levers)), axis=1)
    counts = np.column_stack([np.count_nonzero(part, axis=1) for part in by_lever])
    row_starts = np.append(0, counts.cumsum()).astype(np.int32)
    weights = np.broadcast_to(stencil[lever, place], columns.shape)[inside]
    return sparse.csr_array((weights, columns[inside], row_starts), shape=(size, size))


def with_linear_spin(quadratic: sparse.csr_array, linear: Floats, offset: float) -> sparse.csr_array:
    """The W on one more spin, the last, that adds `linear`ᵀx + `offset` when that spin is +1."""
    # Blocks that are all CSR are joined without sorting.
    column, row = sparse.csr_array(linear[:, None] / 2), sparse.csr_array(linear[None] / 2)
    corner = sparse.csr_array(np.array([[offset]]))
    return sparse.csr_array(sparse.block_array([[quadratic, column], [row, corner]]))
