"""Our reading of the abstract of Hwang, Choi, Ann and Oh (arXiv:2610.00911)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import cholesky, solve_triangular

from latent_bandits.base.arrays import Floats, Ints
from latent_bandits.base.checks import as_count, as_number, frozen
from latent_bandits.base.errors import LimitError
from latent_bandits.base.seeds import Seed, stream
from latent_bandits.model.action_sets import MAX_MENU, ActionSet
from latent_bandits.model.terms.lag_design import CARRY_OVER, LagDesign, as_terms, signals_of
from latent_bandits.policies.rounds import as_max_rounds, as_rounds

MAX_CYCLES = MAX_MENU
MAX_TABLE = 2**24
_SHORTEST_BLOCK, _LONGEST_BLOCK = 2, 2**20
# Ceilings within this share of the highest differ only by rounding.
_TIE = 1e-9


@dataclass(frozen=True, eq=False)
class CycleTable:
    """Cycles in groups that the regression cannot tell apart, such as u and -u in the paper's model.

    Attributes:
        features: Each group's mean row, of shape (groups, unknowns).
        words: Each cycle's places among the set's vectors, padded with -1. Shorter cycles come first.
        groups: The group of each cycle.
    """

    features: Floats
    words: Ints
    groups: Ints

    def ways_to_play(self, group: int) -> Ints:
        """Every rotation of the group's shortest cycles: shape (ways, period)."""
        words = self.words[self.groups == group]
        periods = (words >= 0).sum(axis=1)
        shortest = words[periods == periods[0], : periods[0]]
        return np.concatenate([np.roll(shortest, -shift, axis=1) for shift in range(periods[0])])


def scaled_signals(actions: Floats, action_set: ActionSet) -> Floats:
    """(action, 1) for each round, with each lever within [-1, 1] whatever its unit."""
    return signals_of(actions / np.where(action_set.magnitudes > 0, action_set.magnitudes, 1))


# The runs of an experiment differ in their seeds, and share a table.
@lru_cache(maxsize=2)
def cycle_table(action_set: ActionSet, max_period: int, design: LagDesign) -> CycleTable:
    """The cycles of up to `max_period` rounds, less rotations and repetitions of others."""
    longest = max_period if action_set.size > 1 else 1
    _check_size(action_set.size, longest, design.unknowns)
    signals = scaled_signals(action_set.vectors, action_set)
    by_period = [_distinct_cycles(action_set.size, period) for period in range(1, longest + 1)]
    features = np.concatenate([_mean_rows(design, signals[words]) for words in by_period])
    # Rows are sorted far faster as bytes. Adding zero turns -0.0 into 0.0.
    keys = np.ascontiguousarray(features.round(12) + 0.0).view(f"V{8 * design.unknowns}").ravel()
    _, firsts, groups = np.unique(keys, return_index=True, return_inverse=True)
    padded = [
        np.pad(words, [(0, 0), (0, longest - words.shape[1])], constant_values=-1) for words in by_period
    ]
    return CycleTable(frozen(features[firsts]), np.concatenate(padded), groups)


def _check_size(actions: int, max_period: int, unknowns: int) -> None:
    """Count the cycles without listing them. Each sequence of n actions repeats a cycle that divides n."""
    most, counts = min(MAX_CYCLES, MAX_TABLE // unknowns), dict[int, int]()
    for period in range(1, max_period + 1):
        repeats = sum(shorter * count for shorter, count in counts.items() if period % shorter == 0)
        counts[period] = (actions**period - repeats) // period
        if (cycles := sum(counts.values())) > most:
            remedy = f"max_period={period - 1}, fewer actions" if period > 1 else "fewer actions"
            raise LimitError(
                f"block-optimism tries every cycle, and with {unknowns:,} features takes at most {most:,}, "
                f"but {actions:,} actions make {cycles:,} with a period of up to {period}. "
                f"Use {remedy} or ThompsonSampling."
            )


def _distinct_cycles(actions: int, period: int) -> Ints:
    """The Lyndon words: read as numbers, they are below all of their own rotations."""
    numbers = np.arange(actions**period)
    for shift in range(1, period):
        head, tail = np.divmod(numbers, actions**shift)
        numbers = numbers[numbers < tail * actions ** (period - shift) + head]
    return numbers[:, None] // actions ** np.arange(period)[::-1] % actions


def _mean_rows(design: LagDesign, signals: Floats) -> Floats:
    """For cycles of shape (cycles, period, p + 1), the mean row of each: shape (cycles, unknowns)."""
    (lag, now, then), period = design.columns, signals.shape[1]
    rows: Floats = np.zeros((len(signals), design.unknowns))
    for t in range(period):
        rows += signals[:, t, now] * signals[:, (t - lag) % period, then]
    rows /= period
    return rows


@dataclass(frozen=True, kw_only=True)
class BlockOptimism:
    """Regress on the last few actions, and in each block repeat the most optimistic of all short cycles.

    This is our reading of the abstract of Hwang, Choi, Ann and Oh, "Block Optimism for Nonstationary Bandits
    with Latent Linear Dynamics" (arXiv:2610.00911). It is not their algorithm in its details, which are ours,
    and their regret bound is not claimed for it.

    With the rows x of the regression, V = λI + Σ xxᵀ and θ = V⁻¹ Σ xr. A block that starts in round t repeats
    the cycle whose mean row φ maximises θᵀφ + β‖φ‖_{V⁻¹}, where the radius is the self-normalised one:

        β = exploration · (S√λ + σ√(2 ln(t + 1) + ln det(V/λ)))

    The theory takes known bounds S on ‖θ‖ and σ on the noise. Here S is the root mean square of the n rewards
    so far and σ² = (Σ r² - θᵀVθ)/n, so that their unit does not matter.

    A cycle that is chosen again goes on in step, and a new one starts in the phase that θ favours. Regret is
    linear wherever the best plan needs a cycle of more than `max_period` rounds.

    Args:
        max_period: The longest cycle. There may be 65,536 cycles, which allows 9 rounds on the cube of two
            levers, 6 on that of three and 4 on that of four.
        lags: How many earlier rounds the regression sees. Before the first round, actions count as zero.
        exploration: Scales β, and is the setting to tune. 1 is the theory's radius. Far below the
            default, it can hold on to a poor cycle for good.
        growth: A block lasts this share of the rounds so far, and at least two rounds.
        terms: The groups of terms, as for `fit`. The default is the paper's model, and "all" is every group.
        regularisation: λ, for levers that are scaled to lie in [-1, 1].

    Raises:
        InputError: A setting is outside its range.
    """

    name: ClassVar[str] = "block-optimism"
    max_period: int = 4
    lags: int = 8
    exploration: float = 0.25
    growth: float = 0.05
    terms: str | Sequence[str] = CARRY_OVER
    regularisation: float = 0.1

    def __post_init__(self) -> None:
        as_count("max_period", self.max_period, 1)
        as_count("lags", self.lags, 1)
        as_number("exploration", self.exploration, 0)
        as_number("growth", self.growth, 0)
        as_terms(self.terms)
        # Cycles leave most directions unseen, so only the ridge keeps V from being singular.
        as_number("regularisation", self.regularisation, 1e-4)

    def start(self, action_set: ActionSet, horizon: int | None = None, seed: Seed = 0) -> "CyclingAgent":
        """Start a run, which chooses one block at a time.

        Args:
            action_set: What each round may play.
            horizon: Unused, since the policy needs none.
            seed: Breaks ties between cycles.

        Returns:
            An agent that has seen no rounds.

        Raises:
            LimitError: There are more than 65,536 cycles or 3,000 features, or cycles × features is above
                2²⁴.
        """
        return CyclingAgent(self, action_set, seed)


class CyclingAgent:
    """A run of `BlockOptimism`.

    Attributes:
        cycle: What the current block repeats from its first round on, of shape (period, p).
    """

    def __init__(self, policy: BlockOptimism, action_set: ActionSet, seed: Seed) -> None:
        curved = tuple(len(levels) > 2 for levels in action_set.levels)
        design = LagDesign(curved, int(policy.lags), as_terms(policy.terms))
        design.check_size()
        self._policy, self._action_set, self._design = policy, action_set, design
        self._table = cycle_table(action_set, int(policy.max_period), design)
        self._priority = stream(seed).permutation(len(self._table.features))
        self._gram = policy.regularisation * np.eye(design.unknowns)
        self._cross = np.zeros(design.unknowns)
        self._recent = np.zeros((max(design.lags, self._table.words.shape[1]), action_set.levers))
        self._reward_norm = 0.0
        self._told = self._seen = self._block_start = 0
        self.cycle = self._optimistic_cycle()

    def ask(self, max_rounds: int) -> Floats:
        stop = min(self._told + as_max_rounds(max_rounds), self._end_of(self._block_start))
        return self.cycle[(np.arange(self._told, stop) - self._block_start) % len(self.cycle)]

    def tell(self, actions: ArrayLike, rewards: ArrayLike) -> None:
        played, earned = as_rounds(actions, rewards, self._action_set.levers)
        # Of the blocks that a long log runs through, only the last needs a cycle.
        while (end := self._end_of(self._block_start)) <= self._told + len(played):
            self._block_start = end
        before = max(self._block_start - self._told, 0)
        if before:
            self._regress(played[:before], earned[:before])
            self.cycle = self._optimistic_cycle()
        if before < len(played):
            self._regress(played[before:], earned[before:])

    def _end_of(self, start: int) -> int:
        return start + max(int(min(self._policy.growth * start, _LONGEST_BLOCK)), _SHORTEST_BLOCK)

    def _regress(self, played: Floats, earned: Floats) -> None:
        actions, first = np.concatenate([self._recent, played]), len(self._recent)
        known = np.flatnonzero(~np.isnan(earned))
        for rounds, rows in self._design.chunks(scaled_signals(actions, self._action_set), first + known):
            self._gram += rows.T @ rows
            self._cross += earned[rounds - first] @ rows
        self._reward_norm = float(np.hypot.reduce(earned[known], initial=self._reward_norm))
        self._recent = actions[-first:].copy()
        self._told += len(played)
        self._seen += len(known)

    def _optimistic_cycle(self) -> Floats:
        # With V = LLᵀ, ‖φ‖_{V⁻¹} is the length of L⁻¹φ.
        factor = cholesky(self._gram, lower=True)
        whitening = solve_triangular(factor, np.eye(len(factor)), lower=True)
        estimate = whitening.T @ (whitening @ self._cross)
        whitened = self._table.features @ whitening.T
        widths = np.sqrt(np.einsum("ij,ij->i", whitened, whitened))
        ceilings = self._table.features @ estimate + self._radius(factor, estimate) * widths
        tied = np.flatnonzero(ceilings >= ceilings.max() - _TIE * abs(ceilings.max()))
        ways = self._table.ways_to_play(int(tied[self._priority[tied].argmax()]))
        return self._best_entry(self._action_set.vectors[ways], estimate)

    def _radius(self, factor: Floats, estimate: Floats) -> float:
        norm, ridge = self._reward_norm, math.sqrt(self._policy.regularisation)
        if not norm:
            # While every reward is zero so is the estimate, and any radius picks the least known cycle.
            return self._policy.exploration
        unexplained = max(1 - float((estimate / norm) @ (self._cross / norm)), 0)
        confidence = 2 * math.log1p(self._told) + 2 * float(np.log(factor.diagonal() / ridge).sum())
        scale = norm / math.sqrt(self._seen)
        return self._policy.exploration * scale * (ridge + math.sqrt(unexplained * confidence))

    def _best_entry(self, ways: Floats, estimate: Floats) -> Floats:
        """Of cycles that earn the same in the long run, the one that best follows the last actions."""
        period, lags = ways.shape[1], self._design.lags
        in_step = (ways == self._recent[-period:]).all(axis=(1, 2))
        if in_step.any():
            return np.array(ways[in_step.argmax()])
        # Whole turns, until the earlier actions are forgotten.
        turns = -(-lags // period)
        rounds = lags + np.arange(turns * period)

        def worth(cycle: Floats) -> float:
            actions = np.concatenate([self._recent[-lags:], *[cycle] * turns])
            rows = self._design.rows(scaled_signals(actions, self._action_set), rounds)
            return float(rows.sum(axis=0) @ estimate)

        return np.array(max(ways, key=worth))
