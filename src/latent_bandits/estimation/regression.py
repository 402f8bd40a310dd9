"""A log as a regression: its coded signals, and the weighted equations that they give."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from latent_bandits.base.arrays import Floats, Ints
from latent_bandits.model.coding import Coding
from latent_bandits.model.log import Log, unit_means
from latent_bandits.model.terms.term import Regressors


class Regression:
    """The coded signals of a log, on a grid without gaps.

    Up to `lags` unknown actions before each stretch are filled in with the unit's `usual` one. The reward is
    linear in each past action, so that costs a round some precision, and not its equation.

    Attributes:
        usual: Each unit's coded mean action.
        places: The row of `signals` for each round of the log.
    """

    def __init__(self, log: Log, coding: Coding, lags: int = 0) -> None:
        self.log, self.coding = log, coding
        self.usual = unit_means(coding.coded(coding.relative(log))[:, :-1], log.units)
        self.signals, self.places = coding.without_gaps(log, lags, self.usual)

    def products(self, design: Regressors, coefficients: Floats, rounds: Ints) -> Floats:
        """The design's rows for `rounds`, times a vector or a matrix of coefficients."""
        parts = [rows @ coefficients for _, rows in design.chunks(self.signals, self.places[rounds])]
        return np.concatenate([np.zeros((0, *coefficients.shape[1:])), *parts])

    def filled_in(self, variances: Floats) -> Floats:
        """For each round, the sum of `variances`[k] over the lags k whose action is unknown."""
        unknown = np.ones(len(self.signals))
        unknown[self.places] = 0
        return np.convolve(unknown, variances)[self.places]


@dataclass(frozen=True, eq=False)
class Equations:
    """The rounds of a regression that are fitted, in the log's order, with their weights."""

    regression: Regression
    rounds: Ints
    weights: Floats

    def __len__(self) -> int:
        return len(self.rounds)

    @cached_property
    def units(self) -> Ints:
        return self.regression.log.units[self.rounds]

    @cached_property
    def times(self) -> Ints:
        return self.regression.log.times[self.rounds]

    @cached_property
    def unit_count(self) -> int:
        """The units that have an equation."""
        return 1 + int(np.count_nonzero(np.diff(self.units)))

    def unit_means(self, values: Floats) -> Floats:
        """Weighted, with a row for every unit of the log."""
        return unit_means(values, self.units, self.weights, len(self.regression.usual))

    def unit_offsets(self, design: Regressors, targets: Floats) -> Floats:
        """How far each unit's mean row, with its target last, is from the mean of all.

        Taking that off sweeps out any number of unit baselines, and leaves the constant in place.
        """
        sums = np.zeros((len(self.regression.usual), design.unknowns + 1))
        if self.unit_count == 1:
            return sums
        for part, rows in self.chunks(design, targets, np.arange(len(self))):
            starts = np.flatnonzero(np.diff(self.units[part], prepend=-1))
            rows *= self.weights[part, None]
            sums[self.units[part][starts]] += np.add.reduceat(rows, starts)
        totals = np.bincount(self.units, self.weights, len(sums))
        offsets: Floats = sums / np.where(totals > 0, totals, 1)[:, None] - sums.sum(axis=0) / totals.sum()
        return offsets

    def rows(self, design: Regressors, targets: Floats, part: Ints) -> Floats:
        """The design's rows for some equations, with their targets as one more column."""
        rows = design.rows(self.regression.signals, self.regression.places[self.rounds[part]], spare=1)
        rows[:, -1] = targets[part]
        return rows

    def chunks(self, design: Regressors, targets: Floats, chosen: Ints) -> Iterator[tuple[Ints, Floats]]:
        for start in range(0, len(chosen), design.chunk_rows):
            part = chosen[start : start + design.chunk_rows]
            yield part, self.rows(design, targets, part)
