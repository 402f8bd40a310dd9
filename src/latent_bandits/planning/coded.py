"""A problem laid out round by round, with each action coded as one option of each factor.

This form lets products and menus share every kernel, whatever the constraints and the objective.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from latent_bandits.base.arrays import Bools, Floats, Ints
from latent_bandits.base.errors import LimitError
from latent_bandits.base.seeds import stream
from latent_bandits.model.action_sets import ActionSet, Menu
from latent_bandits.model.coding import Saturation
from latent_bandits.planning.objective import Objective
from latent_bandits.rules.constraints import Constraint, parts_of
from latent_bandits.rules.inequalities import Mask, Measure, Sliding, Sum

MAX_ROUNDS = 100_000
MAX_ENTRIES = 2**25


@dataclass(frozen=True, eq=False)
class Options:
    """A menu is one factor, and a product has one for each lever. An action is the sum of its options.

    Attributes:
        edges: Factor f has the options `edges[f]` to `edges[f + 1] - 1`.
        actions: A row for each option, which is 0 in the levers of other factors.
        effective: The same as it acts.
        owned: Which levers an option sets.
    """

    edges: Ints
    actions: Floats
    effective: Floats
    owned: Bools

    @classmethod
    def of(cls, action_set: ActionSet, saturation: Saturation | None = None) -> Self:
        if isinstance(action_set, Menu):
            edges, actions = np.array([0, action_set.size]), np.array(action_set.vectors)
            owned = np.ones(actions.shape, dtype=bool)
        else:
            counts = list(map(len, action_set.levels))
            edges, owned = np.cumsum([0, *counts]), np.repeat(np.eye(len(counts), dtype=bool), counts, axis=0)
            actions = owned * np.concatenate(action_set.levels)[:, None] + 0.0
        return cls(edges, actions, saturation(actions) if saturation else actions, owned)

    def __len__(self) -> int:
        return len(self.actions)

    @property
    def factors(self) -> int:
        return len(self.edges) - 1

    @property
    def factor_of(self) -> Ints:
        return np.repeat(np.arange(self.factors), np.diff(self.edges))

    def amounts(self, measure: Measure) -> Floats:
        return np.asarray((measure.by_lever(self.actions) * self.owned).sum(axis=1))

    def combinations(self) -> Ints:
        """Every action, as a row of options."""
        return np.asarray(
            np.indices(np.diff(self.edges).tolist()).reshape(self.factors, -1).T + self.edges[:-1]
        )

    def best(self, scores: Floats) -> Ints:
        """For each row of `scores`, the option of each factor that scores most."""
        return np.column_stack(
            [
                first + scores[:, first:stop].argmax(axis=1)
                for first, stop in zip(self.edges, self.edges[1:], strict=False)
            ]
        )

    def coded(self, actions: Floats) -> Ints:
        """The options of actions that are in the set."""
        if self.factors == 1:
            places = [self._places[action] for action in map(tuple, actions.tolist())]
            return np.array(places, dtype=np.int64)[:, None]
        return np.column_stack(
            [
                first + self.actions[first:stop, lever].searchsorted(actions[:, lever])
                for lever, (first, stop) in enumerate(zip(self.edges, self.edges[1:], strict=False))
            ]
        )

    @cached_property
    def _places(self) -> dict[tuple[float, ...], int]:
        return {action: place for place, action in enumerate(map(tuple, self.actions.tolist()))}

    def played(self, chosen: Ints) -> tuple[Floats, Floats]:
        """The actions of a row of options for each round, and those actions as they act."""
        if self.factors == 1:
            return self.actions[chosen[:, 0]], self.effective[chosen[:, 0]]
        levers = np.arange(self.factors)
        return self.actions[chosen, levers], self.effective[chosen, levers]


class Rulebook:
    """What a plan of `horizon` rounds must keep after `history`.

    Attributes:
        amounts: For each of `sums` and then each of `sliding`, what it counts in each option. If some
            weights vary by round, each lever's level follows.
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
        self.varies = any(part.extra is not None for part in self.sums)
        if self.varies:
            extras = [
                own.matrix[:, :1] @ sparse.csr_array(part.extra.T.reshape(1, -1))
                if isinstance(part, Sum) and part.extra is not None
                else sparse.csr_array((len(own.limits), horizon * options.actions.shape[1]))
                for part, own in zip(linear, rows, strict=True)
            ]
            self.amounts = np.vstack([self.amounts, options.actions.T])
            self.matrix = sparse.csr_array(sparse.hstack([self.matrix, sparse.vstack(extras)]))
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


@dataclass(frozen=True, eq=False)
class CodedProblem:
    """A `Problem` as kernels read it. A plan is a row of options for each round, and is called `chosen`."""

    objective: Objective
    rules: Rulebook

    def __post_init__(self) -> None:
        object.__setattr__(self, "objective", self.objective.folded())

    @property
    def options(self) -> Options:
        return self.rules.options

    @property
    def horizon(self) -> int:
        return self.rules.horizon

    def value(self, chosen: Ints) -> float:
        return self.objective.value(*self.options.played(chosen))

    def actions(self, chosen: Ints) -> Floats:
        return self.options.played(chosen)[0]

    @property
    def bounds(self) -> tuple[Floats, Floats]:
        """The least and the greatest level that the masks leave to each lever in each round."""
        return self.rules.extremes(self.options.actions)

    @cached_property
    def box(self) -> tuple[Floats, Floats]:
        """The least and the greatest effective action of each round, with the lags before and after."""
        low, high = self.rules.extremes(self.options.effective)
        return self.objective.padded(low), self.objective.padded(high)

    @cached_property
    def tolerance(self) -> float:
        """Two values that differ by less than this are equal but for rounding."""
        objective = self.objective
        sizes = np.abs(self.options.actions).max(axis=0), np.abs(self.options.effective).max(axis=0)
        own = (np.abs(objective.prices) @ sizes[0] + np.abs(objective.direct) @ sizes[1]).sum()
        curved = sizes[1] @ (np.abs(objective.markov).sum(axis=0) + np.abs(objective.same_round)) @ sizes[1]
        if not objective.is_quadratic:
            means = objective.mean(objective.predictors(self.options.played(self.lowest())[1]))
            curved = np.abs(means).max(initial=0) * (
                abs(objective.margin) + np.abs(objective.margins) @ sizes[0]
            )
        return float(
            1e-12 * (own + curved * np.abs(objective.shares).sum()) + 1e-14 * abs(objective.constant)
        )

    def random_play(self) -> float:
        """About what uniform random play is worth, whatever the rules."""
        edges = self.options.edges
        plans = stream(0).integers(edges[:-1], edges[1:], (8, self.horizon, self.options.factors))
        return float(np.mean([self.value(plan) for plan in plans]))

    def baseline(self, value: float, random_play: float) -> float:
        """What the gap of a plan that is worth `value` is measured from.

        Doing nothing comes first, since random play breaks the rules and may be far from any plan.
        """
        nothing = np.zeros_like(self.objective.direct)
        idle = ~self.options.actions.any(axis=1)
        can_idle = np.logical_or.reduceat(idle, self.options.edges[:-1]).all()
        if can_idle and (worth := self.objective.value(nothing, nothing)) < value:
            return worth
        return min(random_play, self.value(self.lowest()))

    def within_masks(self, chosen: Ints) -> Ints:
        """With the lowest option wherever a mask forbids the chosen one."""
        return np.where(self.rules.allowed[self.rules.patterns[:, None], chosen], chosen, self.lowest())

    def lowest(self) -> Ints:
        """In each round, the least option of each factor that the masks leave."""
        scores = np.where(self.rules.allowed, -self.options.actions.sum(axis=1), -np.inf)
        return self.options.best(scores)[self.rules.patterns]
