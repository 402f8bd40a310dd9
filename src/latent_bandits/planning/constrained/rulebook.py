"""Constraints laid over the options of each round."""

from collections.abc import Sequence
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from latent_bandits.base.arrays import Bools, Floats, Ints
from latent_bandits.base.errors import LimitError
from latent_bandits.planning.constrained.options import Options
from latent_bandits.rules.constraints import Constraint, parts_of
from latent_bandits.rules.inequalities import Mask, Sliding, Sum

MAX_ROUNDS = 100_000
MAX_ENTRIES = 2**25


class Rulebook:
    """What a plan of `horizon` rounds must keep after `history`.

    Attributes:
        amounts: For each of `sums` and then each of `sliding`, what it counts in each option.
        matrix: With `limits`, all their inequalities. Its columns are their amounts, round after round.
        patterns: For each round, its row of `allowed`.
        allowed: Which options the masks leave.
    """

    def __init__(
        self, constraints: Sequence[Constraint], options: Options, horizon: int, history: Floats
    ) -> None:
        check_horizon(horizon)
        self.constraints, self.options, self.horizon, self.history = (
            tuple(constraints),
            options,
            horizon,
            history,
        )
        parts = [part for constraint in constraints for part in parts_of(constraint, horizon, history)]
        self.sums = [part for part in parts if isinstance(part, Sum)]
        self.sliding = [part for part in parts if isinstance(part, Sliding)]
        entries = horizon * sum(int(np.count_nonzero(part.stencil)) for part in self.sliding)
        _check_entries(entries, "The horizon times the rounds that the windows, gaps and runs span")
        linear: list[Sum | Sliding] = [*self.sums, *self.sliding]
        self.amounts = np.array([options.amounts(part.measure) for part in linear]).reshape(-1, len(options))
        rows = [part.rows(horizon) for part in linear]
        self.matrix = sparse.csr_array(sparse.block_diag([own.matrix for own in rows]) if rows else (0, 0))
        # Half the slack, so that rounding in a planner cannot take a plan past the whole.
        self.limits = np.concatenate([np.zeros(0), *(own.limits + own.slack / 2 for own in rows)])
        self.part_of_row = np.repeat(np.arange(len(rows)), [len(own.limits) for own in rows])
        self.patterns, self.allowed = self._masked([part for part in parts if isinstance(part, Mask)])

    def keeping(self, constraints: Sequence[Constraint]) -> Self:
        """The same rounds under other constraints."""
        return type(self)(constraints, self.options, self.horizon, self.history)

    def excesses(self, chosen: Ints) -> Floats:
        """By how much each inequality is exceeded, which is negative where there is room."""
        return np.asarray(self.matrix @ self.amounts[:, chosen].sum(axis=2).ravel() - self.limits)

    def kept_by(self, chosen: Ints) -> bool:
        return bool(self.allowed[self.patterns[:, None], chosen].all() and (self.excesses(chosen) <= 0).all())

    def extremes(self, values: Floats) -> tuple[Floats, Floats]:
        """For each round, the least and the most that `values`, with a row for each option, can sum to."""
        starts = self.options.edges[:-1]
        low, high = (
            np.array(
                [
                    pick.reduceat(np.where(row[:, None], values, bad), starts).sum(axis=0)
                    for row in self.allowed
                ]
            )
            for pick, bad in ((np.minimum, np.inf), (np.maximum, -np.inf))
        )
        return low[self.patterns], high[self.patterns]

    @cached_property
    def steps(self) -> Floats:
        """For each part, the most that the choice of one option can change its amount."""
        starts = self.options.edges[:-1]
        spans = np.maximum.reduceat(self.amounts, starts, axis=1) - np.minimum.reduceat(
            self.amounts, starts, axis=1
        )
        return np.asarray(np.where(spans.any(axis=1), spans.max(axis=1), 1.0))

    def by_option(self) -> sparse.csr_array:
        """`matrix` with a column for each round and option, which is 1 if it is chosen."""
        rounds = sparse.eye_array(self.horizon)
        spread = [sparse.kron(rounds, own[None], format="csr") for own in self.amounts]
        columns = self.horizon * len(self.options)
        return sparse.csr_array(self.matrix @ sparse.vstack(spread) if spread else (0, columns))

    def _masked(self, masks: Sequence[Mask]) -> tuple[Ints, Bools]:
        options = self.options
        if not masks or not self.horizon:
            return np.zeros(self.horizon, dtype=np.int64), np.ones((1, len(options)), dtype=bool)
        together = np.nan_to_num(np.hstack([mask.values for mask in masks]), nan=np.inf)
        _, firsts, patterns = np.unique(together, axis=0, return_index=True, return_inverse=True)
        _check_entries(len(firsts) * len(options), "The different fixed rounds times the levels or actions")
        allowed = np.ones((len(firsts), len(options)), dtype=bool)
        for mask in masks:
            for row, values in zip(allowed, mask.values[firsts], strict=True):
                row &= (mask.admits(values, options.actions) | ~options.owned).all(axis=1)
        return patterns.ravel(), allowed


def check_horizon(horizon: int) -> None:
    if horizon > MAX_ROUNDS:
        raise LimitError(
            f"A plan with rules or with terms for each round has at most {MAX_ROUNDS:,} rounds, but horizon "
            f"is {horizon:,}. Plan it in parts, each with the one before as its history."
        )


def _check_entries(entries: int, what: str) -> None:
    if entries > MAX_ENTRIES:
        raise LimitError(f"{what} must be at most {MAX_ENTRIES:,}, but is {entries:,}. Plan fewer rounds.")
