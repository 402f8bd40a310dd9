"""A baseline that drifts and jumps, under noise that is correlated in time and shared between units.

A panel is split into each date's mean over the units, and the units' deviations from that. The first holds
what the units share and the second what is their own, and in a balanced panel the two are independent. Each
has a Kalman filter of its own. One series by itself is all mean.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from latent_bandits.base import progress
from latent_bandits.base.arrays import Floats, Ints
from latent_bandits.estimation.moments import Moments
from latent_bandits.estimation.noise.local_level import LocalLevel, layout_of, split_dates, whiten
from latent_bandits.estimation.noise.protocol import Components, Scores
from latent_bandits.estimation.noise.sandwich import MANY_UNITS, WindowedScores, design_effect
from latent_bandits.estimation.regression import Equations
from latent_bandits.model.terms.term import Regressors

_LEAST_FREEDOM = 10


class _Panel:
    """Equations by date and by unit.

    Attributes:
        dates: Each equation's place in `times`.
        shared: The equations whose date has others too. None do if too few would show the units' own noise.
        freedom: How many of their deviations are free, once the dates' means and the units' levels are
            fitted.
    """

    def __init__(self, equations: Equations, shifts: tuple[int, ...]) -> None:
        self.equations, self._shifts = equations, shifts
        self.times, self.dates, self.counts = np.unique(
            equations.times, return_inverse=True, return_counts=True
        )
        self.totals = np.bincount(self.dates, equations.weights)
        shared = np.flatnonzero(self.counts[self.dates] > 1)
        self.independent_share = 1 - np.count_nonzero(self.counts > 1) / max(len(shared), 1)
        self.freedom = self.independent_share * np.count_nonzero(np.diff(equations.units[shared]) == 0)
        self.shared = shared if self.freedom >= _LEAST_FREEDOM else shared[:0]

    @cached_property
    def between(self) -> Floats:
        layout = layout_of(np.zeros_like(self.times), self.times, 1 / self.totals, 1 / self.totals.mean())
        layout[[place for place in self.times.searchsorted(self._shifts) if place < len(layout)], 3] = 1
        return layout

    def within(self, chosen: Ints) -> Floats:
        units, weights = self.equations.units[chosen], self.equations.weights[chosen]
        usual = np.bincount(units)[units] / np.bincount(units, weights)[units]
        return layout_of(units, self.equations.times[chosen], 1 / weights, usual)

    def split(self, columns: Floats) -> tuple[Floats, Floats]:
        """The dates' means and the deviations from them, net of the units' means."""
        equations = self.equations
        centred = columns - equations.unit_means(columns)[equations.units]
        sums = [np.bincount(self.dates, equations.weights * column) for column in centred.T]
        means = np.column_stack(sums) / self.totals[:, None]
        return means, centred - means[self.dates]


class _Chunk(NamedTuple):
    """Whitened rows for some dates, with the target last. `levels` are the columns' common levels so far."""

    dates: Ints
    means: Floats
    equations: Ints
    deviations: Floats
    levels: Floats


@dataclass(frozen=True)
class MovingBaseline:
    """Generalised least squares under the noise that the residuals show.

    Attributes:
        design_effect: The dates' means count this many times less than their number, since their errors are
            larger where the levers move.
    """

    between: LocalLevel = field(default_factory=LocalLevel)
    within: LocalLevel = field(default_factory=LocalLevel)
    shifts: tuple[int, ...] = ()
    design_effect: float = 1.0

    @property
    def has_memory(self) -> bool:
        return any(level.settings[[0, 2]].any() for level in (self.between, self.within))

    def moments(self, equations: Equations, design: Regressors, targets: Floats, folds: int) -> list[Moments]:
        panel = _Panel(equations, self.shifts)
        moments, weight = [Moments.none(design.unknowns)] * folds, self._weight_of_means(panel)
        with progress.task("Fitting", len(panel.times)) as advance:
            for chunk in self._chunks(panel, design, targets, folds):
                fold = int(chunk.dates[0] * folds // len(panel.times))
                moments[fold] += Moments.of_rows(
                    chunk.means * np.sqrt(weight), len(chunk.dates) / self.design_effect
                )
                if len(panel.shared):
                    share = np.count_nonzero(panel.counts[panel.dates[chunk.equations]] > 1) / len(
                        panel.shared
                    )
                    moments[fold] += Moments.of_rows(chunk.deviations, share * panel.freedom)
                advance(len(chunk.dates))
        return moments

    def refitted(self, equations: Equations, residuals: Floats, levers: Floats) -> Self:
        panel = _Panel(equations, ())
        means, deviations = panel.split(residuals)
        between, jumps = self.between.with_shifts(panel.between, means)
        within = self.within
        if len(panel.shared):
            within = within.refitted(
                panel.within(panel.shared), deviations[panel.shared], panel.independent_share
            )
        layout = panel.between
        layout[jumps, 3] = 1
        columns = np.column_stack([panel.split(levers)[0], means[:, 0]])
        _whiten(columns, between.gains(layout), np.zeros_like(panel.times))
        effect = design_effect(columns[:, :-1], columns[:, -1])
        return replace(
            self,
            between=between,
            within=within,
            shifts=tuple(panel.times[jumps].tolist()),
            design_effect=effect,
        )

    def components(self, equations: Equations, residuals: Floats) -> Components:
        panel, own = _Panel(equations, self.shifts), np.zeros(len(equations))
        means = panel.split(residuals[:, None])[0][:, 0]
        level, correlated = self.between.smoothed(panel.between, means)[:, :2].T
        shared = max(1 - self._weight_of_means(panel) * self.design_effect, 0)
        shocks = (correlated + shared * (means - level - correlated))[panel.dates]
        if len(panel.shared):
            left = residuals - equations.unit_means(residuals)[equations.units] - means[panel.dates]
            own = self.within.smoothed(panel.within(np.arange(len(equations))), left)[:, 0]
            own = (own - equations.unit_means(own)[equations.units]) * bool(self.within.settings[2])
        return Components(level[panel.dates] * self._moves, own, shocks)

    def persistence(self, equations: Equations, residuals: Floats) -> float:
        panel = _Panel(equations, self.shifts)
        return self.between.persistence(panel.between, panel.split(residuals[:, None])[0][:, 0])

    def innovations(self, equations: Equations, residuals: Floats) -> tuple[Floats, Floats]:
        panel = _Panel(equations, self.shifts)
        (means, deviations), gains = panel.split(residuals[:, None]), self.between.gains(panel.between)
        _whiten(means, gains, np.zeros_like(panel.times))
        errors, variances = (
            (means[:, 0] / gains[:, 3])[panel.dates],
            (self.between.variance / gains[:, 3] ** 2)[panel.dates],
        )
        if len(panel.shared):
            deviations, gains = deviations[panel.shared], self.within.gains(panel.within(panel.shared))
            _whiten(deviations, gains, equations.units[panel.shared])
            errors[panel.shared] += deviations[:, 0] / gains[:, 3]
            variances[panel.shared] += self.within.variance * panel.independent_share / gains[:, 3] ** 2
        return errors, variances

    def within_units(self, equations: Equations, columns: Floats) -> Floats:
        panel, rows = _Panel(equations, ()), columns - equations.unit_means(columns)[equations.units]
        _whiten(rows, self.within.gains(panel.within(np.arange(len(equations)))), equations.units)
        return rows

    def scores(
        self,
        equations: Equations,
        design: Regressors,
        residuals: Floats,
        own_effects: Floats,
        parameters: float,
    ) -> Scores:
        panel, unknowns = _Panel(equations, self.shifts), design.unknowns
        weight, clustered = self._weight_of_means(panel), equations.unit_count >= MANY_UNITS
        windows, clusters = (
            WindowedScores(len(panel.times), unknowns),
            np.zeros((equations.units[-1] + 1, unknowns)),
        )
        windowed, square = np.zeros((unknowns, unknowns)), 0.0
        # How far units differ is part of the doubt about the effect that they share.
        targets = residuals + own_effects if clustered else residuals
        for chunk in self._chunks(panel, design, targets, 1):
            rows, errors = chunk.means[:, :-1], chunk.means[:, -1:]
            windows.add(chunk.dates, weight * rows * errors)
            windowed, square = windowed + weight**2 * (rows.T @ rows), square + float(np.vdot(errors, errors))
            rows, errors = chunk.deviations[:, :-1], chunk.deviations[:, -1]
            if len(panel.shared) and clustered:
                places = (equations.units[chunk.equations], np.arange(len(errors)))
                clusters += sparse.csr_array((errors, places), shape=(len(clusters), len(errors))) @ rows
            elif len(panel.shared):
                windows.add(panel.dates[chunk.equations], rows * errors[:, None])
                windowed += self.within.variance / max(self.between.variance, 1e-300) * (rows.T @ rows)
        count = len(panel.times) + panel.freedom * bool(len(panel.shared))
        variance = max(square / len(panel.times), self.between.variance)
        covariance = windows.covariance(variance * windowed) + clusters.T @ clusters
        last = self.between.gains(panel.between, known_start=True)[-1]
        return Scores(
            covariance * count / max(count - parameters, 1),
            chunk.levels[:-1],
            float(last[4] - last[1] * (last[4] + last[5])) * self.between.variance,
        )

    @property
    def _moves(self) -> bool:
        return bool(self.between.settings[2] or self.shifts)

    def _weight_of_means(self, panel: _Panel) -> float:
        """The forecast of a date's mean is never surer than the units' own noise allows."""
        if not len(panel.shared):
            return 1 / self.design_effect
        with_drift = float(np.median(panel.totals / self.between.gains(panel.between)[:, 3] ** 2))
        ratio = self.within.variance / self.between.variance
        return min(max(ratio, 1e-8), max(with_drift, 1.0)) / self.design_effect

    def _chunks(self, panel: _Panel, design: Regressors, targets: Floats, folds: int) -> Iterator[_Chunk]:
        """In date order, so that memory holds a state for each unit and not the whole matrix."""
        equations, dates = panel.equations, np.arange(len(panel.times))
        order, starts = np.argsort(panel.dates, kind="stable"), np.append(0, np.cumsum(panel.counts))
        offsets = equations.unit_offsets(design, targets)
        # The constant stands for the first common level, so that it gets an interval like any coefficient.
        between, common = (
            self.between.gains(panel.between, known_start=True),
            np.zeros((2, 1, offsets.shape[1])),
        )
        within, own = np.zeros((len(equations) if len(panel.shared) else 0, 4)), np.zeros((2, *offsets.shape))
        if len(panel.shared):
            within[:, 0] = 1
            within[panel.shared] = self.within.gains(panel.within(panel.shared))[:, :4]
        breaks = np.diff(starts[:-1] // design.chunk_rows) + np.diff(dates * folds // len(dates))
        for chosen in np.split(dates, np.flatnonzero(breaks) + 1):
            edges = starts[chosen[0] : chosen[-1] + 2]
            part = order[edges[0] : edges[-1]]
            means = rows = equations.rows(design, targets, part)
            if equations.unit_count > 1:
                means = split_dates(
                    rows, equations.units[part], offsets, equations.weights[part], edges - edges[0]
                )
            if len(panel.shared):
                whiten(rows, within[part], equations.units[part], *own)
            whiten(means, between[chosen], np.zeros_like(chosen), *common)
            yield _Chunk(chosen, means, part, rows, common[0, 0])


def _whiten(rows: Floats, gains: Floats, series: Ints) -> None:
    whiten(rows, gains, series, *np.zeros((2, series[-1] + 1, rows.shape[1])))
