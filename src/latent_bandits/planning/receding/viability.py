"""Which actions each of many trajectories may play next, so that later rounds can keep the rules too."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from latent_bandits.base.arrays import Bools, Floats
from latent_bandits.planning.receding.kernels import Rows, cost_of_going_on
from latent_bandits.rules.constraints import MAX_SPAN, Constraint, parts_of, stepped_lever
from latent_bandits.rules.inequalities import Sliding, Sum
from latent_bandits.rules.pacing import paced, spare

# A total may be spent this many rounds, and half an action, ahead of an even pace.
_LEAD = 7
# Long enough for every run to be finished.
_ANY_HORIZON = MAX_SPAN


@dataclass(frozen=True, eq=False)
class Standing:
    """Where some trajectories stand before a round.

    Attributes:
        histories: Each one's latest actions, oldest first, as far back as a rule looks.
        footing: Shape (trajectories, p): the levels from which the next step is measured. NaN leaves it free.
        used: Shape (trajectories, totals): what has been used of each.
        elapsed: The rounds since each began.
        paced: Whether each spends its totals evenly, if there is an end.
        rounds_left: Including the coming one. None if there is no end.
    """

    histories: Floats
    footing: Floats
    used: Floats
    elapsed: Floats
    paced: Bools
    rounds_left: int | None


@dataclass(frozen=True, eq=False)
class Viability:
    """Upper limits on totals and sliding rules, laid over a list of actions.

    Attributes:
        pasts: For each trajectory and measure, its latest values.
        caps: For each trajectory, total and coming round, the most to spend by then beyond the cheapest.
        viable: For each trajectory and action. A row is all False if no way was found to keep the rules.
        owed: For each trajectory and viable action, what the rules then force later rounds to spend.
    """

    rows: Rows
    pasts: Floats
    caps: Floats
    viable: Bools
    owed: Floats

    @classmethod
    def of(
        cls,
        constraints: Sequence[Constraint],
        actions: Floats,
        standing: Standing,
        steps: int,
        spends: Floats | None = None,
    ) -> Self:
        """With `caps` for at least `steps` rounds. Each constraint must be one sum or one sliding rule.

        `spends` is what each action takes of a budget that is none of the constraints.
        """
        spends = np.zeros(len(actions)) if spends is None else spends
        parts = [parts_of(rule, _ANY_HORIZON, actions[:1]) for rule in constraints]
        sums = [part for own in parts for part in own if isinstance(part, Sum)]
        sliding = [part for own in parts for part in own if isinstance(part, Sliding)]
        rows, span = _rows(sliding, sums, actions), max((part.span for part in sliding), default=1)
        looking_back = [rule for rule, own in zip(constraints, parts, strict=True) if _slides(own)]
        pasts = _pasts(looking_back, standing.histories, len(sliding), span)
        for measure, rule in enumerate(looking_back):
            if (lever := stepped_lever(rule)) is not None:
                pasts[:, measure, -1] = standing.footing[:, lever]

        # Deep enough to finish a run, or to step a lever all the way down.
        depth = max(2 * span, *(len(np.unique(own)) for own in rows.amounts), 1)
        closing = standing.rounds_left is not None and standing.rounds_left <= depth
        depth = min(depth, standing.rounds_left or depth)
        caps, unpaced = _caps(sums, actions, standing, max(steps, depth + 1))

        # Actions that count alike are tried once, and those that spend and count least come first.
        counted = np.vstack([spends, rows.amounts, rows.needs[len(rows.limits) :]])
        _, tried, kinds = np.unique(counted.T, axis=0, return_index=True, return_inverse=True)
        sizes = np.ptp(counted, axis=1, keepdims=True)
        order = np.lexsort(((counted / np.where(sizes > 0, sizes, 1)).sum(axis=0)[tried], spends[tried]))
        owed = cost_of_going_on(rows, pasts, caps, tried[order], spends, depth, closing)
        if (stuck := np.isinf(owed).all(axis=1)).any():
            caps[stuck] = unpaced[stuck]
            owed[stuck] = cost_of_going_on(
                rows, pasts[stuck], caps[stuck], tried[order], spends, depth, False
            )
        owed = np.ascontiguousarray(owed[:, np.argsort(order)[kinds.ravel()]])
        return cls(rows, pasts, caps, np.isfinite(owed), np.nan_to_num(owed, posinf=0))

    def __getitem__(self, chosen: Bools) -> Self:
        return type(self)(
            self.rows, self.pasts[chosen], self.caps[chosen], self.viable[chosen], self.owed[chosen]
        )


def _slides(parts: Sequence[object]) -> bool:
    return any(isinstance(part, Sliding) for part in parts)


def _rows(sliding: Sequence[Sliding], sums: Sequence[Sum], actions: Floats) -> Rows:
    amounts = np.reshape([part.measure(actions) for part in sliding], (len(sliding), len(actions)))
    measures = np.repeat(np.arange(len(sliding)), [len(part.limits) for part in sliding]).astype(np.int64)
    stencils = [row[::-1] for part in sliding for row in part.stencil]
    backs = [np.flatnonzero(row[1:]) + 1 for row in stencils]
    needs = [row[0] * amounts[measure] for row, measure in zip(stencils, measures, strict=True)]
    needs += [part.measure(actions) - part.measure(actions).min() for part in sums]
    return Rows(
        needs=np.reshape(needs, (len(needs), len(actions))),
        amounts=amounts,
        measures=measures,
        limits=np.concatenate([np.zeros(0), *(part.limits + part.slack / 2 for part in sliding)]),
        edges=np.cumsum([0, *map(len, backs)]),
        backs=np.concatenate([np.zeros(0, dtype=np.int64), *backs]),
        weights=np.concatenate([np.zeros(0), *(row[own] for row, own in zip(stencils, backs, strict=True))]),
        closed=np.array([part.closed for part in sliding for _ in part.limits], dtype=bool),
    )


def _pasts(rules: Sequence[Constraint], histories: Floats, measures: int, span: int) -> Floats:
    pasts = np.full((len(histories), measures, span), np.nan)
    firsts: dict[bytes, int] = {}
    for unit, history in enumerate(histories):
        if (first := firsts.setdefault(history[-span:].tobytes(), unit)) != unit:
            pasts[unit] = pasts[first]
            continue
        parts = (part for rule in rules for part in parts_of(rule, _ANY_HORIZON, history))
        for past, part in zip(pasts[unit], parts, strict=True):
            assert isinstance(part, Sliding)
            past[span - len(part.past) :] = part.past
    return pasts


def _caps(sums: Sequence[Sum], actions: Floats, standing: Standing, steps: int) -> tuple[Floats, Floats]:
    """With the totals paced evenly up to the end, if there is one, and as they stand."""
    evenly, unpaced = np.zeros((2, len(standing.used), len(sums), steps))
    left, elapsed = standing.rounds_left, standing.elapsed[:, None]
    for total, part in enumerate(sums):
        least, most = part.measure(actions).min(), part.measure(actions).max()
        available = spare(part.high - standing.used[:, total], least, left or 1)[:, None]
        unpaced[:, total] = available + part.slack / 2
        if left is not None:
            later = np.maximum(left - 1 - _LEAD - np.arange(steps), 0)
            available = paced(available, part.high, least, elapsed + left, later, (most - least) / 2)
        evenly[:, total] = available + part.slack / 2
    return np.where(standing.paced[:, None, None], evenly, unpaced), unpaced
