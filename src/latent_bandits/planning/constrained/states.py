"""The states of the dynamic programme: the last actions, what each sliding rule must remember, the spend."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Self

import numpy as np

from latent_bandits.base.arrays import Floats, Ints
from latent_bandits.rules.inequalities import Sliding, Sum

_MOST_NUMBERS = 2**22
_MOST_STEPS = 10**6


@dataclass(frozen=True, eq=False)
class Automaton:
    """A sliding rule as a table, which starts in state 0.

    A state holds the sums so far of the stretches that are under way. One that can no longer exceed its limit
    is forgotten, so a gap or a run needs no more states than a counter would.

    Attributes:
        following: For each state and action the next state, or -1 if the rule forbids the action.
        final: Whether a plan may end in each state.
    """

    following: Ints
    final: Floats

    @classmethod
    def of(cls, rule: Sliding, amounts: Floats, horizon: int, most: int) -> Self | None:
        """For actions that count `amounts`. None if it takes more than `most` transitions."""
        letters, spelling = np.unique(amounts, return_inverse=True)
        limits, stencil = rule.limits[:, None] + rule.slack / 2, rule.stencil[:, ::-1]
        # Column j is the stretch that ends j rounds on. The round after the plan, if it counts, adds 0.
        possible = np.append(letters, [0.0] * rule.closed)
        gains = np.maximum(stencil * possible.min(), stencil * possible.max())
        safe, grain = limits - np.cumsum(gains, axis=1)[:, :-1], rule.slack / 1000 or 1.0

        def advanced(sums: Floats, amount: Floats) -> Floats:
            """With a column more than `sums`, of which the first has just ended."""
            return np.concatenate([sums, np.zeros((*sums.shape[:-1], 1))], axis=-1) + amount * stencil

        def pending(sums: Floats) -> Floats:
            return np.where(sums[..., 1:] <= safe, -np.inf, sums[..., 1:])

        def key(state: Floats) -> bytes:
            return (np.rint(state / grain) + 0.0).tobytes()

        start = np.full(safe.shape, -np.inf)
        for amount in rule.past:
            start = advanced(start, amount)[:, 1:]
        states, depths, places, following = [start], [0], {key(start): 0}, []
        for state, depth in zip(states, depths, strict=True):
            if len(states) * len(letters) > min(most, _MOST_NUMBERS // stencil.size):
                return None
            row, sums = np.full(len(letters), -1), advanced(state, letters[:, None, None])
            for letter in np.flatnonzero((sums[..., :1] <= limits).all(axis=(1, 2)) & (depth < horizon)):
                reached = pending(sums[letter])
                row[letter] = places.setdefault(key(reached), len(states))
                if row[letter] == len(states):
                    states.append(reached)
                    depths.append(depth + 1)
            following.append(row)
        final = np.array([not rule.closed or (state[:, :1] <= limits).all() for state in states])
        if len(states) * len(amounts) > 8 * _MOST_NUMBERS:
            return None
        return cls(np.array(following)[:, spelling], np.where(final, 0.0, -np.inf))

    @classmethod
    def counting(cls, rule: Sum, amounts: Floats, horizon: int, most: int) -> Self | None:
        """A total whose amounts share no coarse step, with a state for each sum that can occur."""
        low, high, grain = rule.low - rule.slack / 2, rule.high + rule.slack / 2, rule.slack / 1e3 or 1.0
        sums, depths, places, following = [0.0], [0], {0: 0}, []
        letters, spelling = np.unique(amounts, return_inverse=True)
        for total, depth in zip(sums, depths, strict=True):
            if len(sums) * len(amounts) > most:
                return None
            row, reached = np.full(len(letters), -1), total + letters
            for letter in np.flatnonzero(((reached <= high) | (letters[0] < 0)) & (depth < horizon)):
                row[letter] = places.setdefault(round(reached[letter] / grain), len(sums))
                if row[letter] == len(sums):
                    sums.append(reached[letter])
                    depths.append(depth + 1)
            following.append(row)
        final = (low <= np.array(sums)) & (np.array(sums) <= high)
        return cls(np.array(following)[:, spelling], np.where(final, 0.0, -np.inf))


@dataclass(frozen=True, eq=False)
class Graph:
    """The nodes that a plan can reach from node 0: its last actions, and the state of each automaton.

    Attributes:
        memories: For each node its last actions, the latest first. Action 0 stands in before the plan.
        following: For each node and action the next node, or -1.
        final: 0 for a node in which a plan may end, and -inf for the others.
    """

    memories: Ints
    following: Ints
    final: Floats

    @classmethod
    def of(
        cls, automata: Sequence[Automaton], actions: int, lags: int, horizon: int, most: int
    ) -> Self | None:
        """None if it has more than `most` edges."""
        memories = actions**lags
        shape = (memories, *(len(own.final) for own in automata))
        if (
            math.prod(shape) * actions >= 2**62
            or len(shape) > 32
            or (not automata and memories * actions > most)
        ):
            return None

        def successors(nodes: Ints) -> Ints:
            memory, *states = np.unravel_index(nodes, shape)
            places = [(memory[:, None] * actions + np.arange(actions)) % memories]
            places += [own.following[state] for own, state in zip(automata, states, strict=True)]
            return np.where(np.min(places, axis=0) < 0, -1, np.ravel_multi_index(places, shape, mode="clip"))

        nodes = frontier = np.zeros(1, dtype=np.int64)
        for _ in range(horizon):
            if not len(frontier) or len(nodes) * actions > most:
                break
            reached = np.unique(successors(frontier))
            frontier = reached[
                (reached >= 0) & (nodes.take(nodes.searchsorted(reached), mode="clip") != reached)
            ]
            nodes = np.sort(np.concatenate([nodes, frontier]), kind="stable")
        if len(nodes) * actions > most:
            return None
        targets = successors(nodes)
        places = nodes.searchsorted(targets)
        memory, *states = np.unravel_index(nodes, shape)
        final = sum(
            (own.final[state] for own, state in zip(automata, states, strict=True)), np.zeros(len(nodes))
        )
        return cls(
            memory[:, None] // actions ** np.arange(lags) % actions,
            np.where(nodes.take(places, mode="clip") == targets, places, -1),
            final,
        )


@dataclass(frozen=True, eq=False)
class Spend:
    """The totals so far as one index, with an axis for each total and a margin that no plan may enter.

    Attributes:
        shifts: How far each action moves the index.
        inside: 0 for an index that is within every upper limit, and -inf in the margins.
        final: The same for the lower limits too.
    """

    shifts: Ints
    inside: Floats
    final: Floats

    @classmethod
    def of(cls, sums: Sequence[Sum], amounts: Floats, horizon: int, most: int) -> Self | None:
        """For actions that count `amounts`, with a row for each of `sums`. None if over `most` cells."""
        shifts, inside, final = np.zeros(amounts.shape[1], dtype=np.int64), np.zeros(1), np.zeros(1)
        for rule, own in zip(sums, amounts, strict=True):
            low, high = rule.low - rule.slack / 2, rule.high + rule.slack / 2
            if low <= horizon * own.min() and horizon * own.max() <= high:
                continue
            # Counting down from the greatest amount needs fewer cells if the limit is nearer that end.
            if horizon * own.max() - low < high - horizon * own.min():
                own, low, high = -own, -high, -low
            if (step := _common_step(own - own.min())) is None:
                return None
            low, high = ((end - horizon * own.min()) / step for end in (low, high))
            last = math.floor(min(max(high, -1), horizon * np.ptp(own) / step + 0.5))
            moves = np.minimum(np.rint((own - own.min()) / step).astype(np.int64), last + 1)
            if len(inside) * (cells := max(last + 1 + int(moves.max()), 1)) > most:
                return None
            within = np.where(np.arange(cells) <= last, 0, -np.inf)
            shifts, inside = shifts * cells + moves, np.add.outer(inside, within).ravel()
            final = np.add.outer(final, np.where(np.arange(cells) >= low, within, -np.inf)).ravel()
        return cls(shifts, inside, final)


def _common_step(amounts: Floats) -> float | None:
    """The largest step of which all `amounts` are whole multiples, if that is not tiny."""
    top, parts = float(amounts.max()), 1
    for share in np.unique(amounts) / (top or 1.0):
        if abs(share * parts - round(share * parts)) > 1e-13 * parts:
            fraction = Fraction(share).limit_denominator(_MOST_STEPS)
            parts = math.lcm(parts, fraction.denominator)
            if abs(fraction - share) > 1e-14 or parts > _MOST_STEPS:
                return None
    return (top or 1.0) / parts
