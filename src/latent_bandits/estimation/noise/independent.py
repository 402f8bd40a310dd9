"""A baseline that stands still, and errors that are fitted as if they were independent."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from latent_bandits.base.arrays import Floats
from latent_bandits.estimation.moments import Moments
from latent_bandits.estimation.noise.protocol import Components, Scores
from latent_bandits.estimation.noise.sandwich import WindowedScores
from latent_bandits.estimation.regression import Equations
from latent_bandits.model.terms.term import Regressors


@dataclass(frozen=True)
class Independent:
    """Ordinary least squares with a baseline for each unit. Its intervals still allow for correlation."""

    shifts: ClassVar[tuple[int, ...]] = ()
    has_memory: ClassVar[bool] = False

    def moments(self, equations: Equations, design: Regressors, targets: Floats, folds: int) -> list[Moments]:
        parts = np.array_split(np.argsort(equations.times, kind="stable"), folds)
        regression = equations.regression
        if equations.unit_count == 1:
            places = regression.places[equations.rounds]
            return [
                Moments.of(design, regression.signals, places[part], targets[part], equations.weights[part])
                for part in parts
            ]
        offsets, moments = equations.unit_offsets(design, targets), []
        for fold in parts:
            total = Moments.none(design.unknowns)
            for part, rows in equations.chunks(design, targets, fold):
                total += Moments.of_rows(
                    (rows - offsets[equations.units[part]]) * np.sqrt(equations.weights[part, None])
                )
            moments.append(
                replace(total, rows=total.rows * (1 - (equations.unit_count - 1) / len(equations)))
            )
        return moments

    def refitted(self, equations: Equations, residuals: Floats, levers: Floats) -> Self:
        return self

    def components(self, equations: Equations, residuals: Floats) -> Components:
        return Components(*np.zeros((3, len(equations))))

    def persistence(self, equations: Equations, residuals: Floats) -> float:
        return 1.0

    def innovations(self, equations: Equations, residuals: Floats) -> tuple[Floats, Floats]:
        errors = residuals - equations.unit_means(residuals)[equations.units]
        return errors, np.mean(equations.weights * errors**2) / equations.weights

    def within_units(self, equations: Equations, columns: Floats) -> Floats:
        return (columns - equations.unit_means(columns)[equations.units]) * np.sqrt(
            equations.weights[:, None]
        )

    def scores(
        self,
        equations: Equations,
        design: Regressors,
        residuals: Floats,
        own_effects: Floats,
        parameters: float,
    ) -> Scores:
        offsets, dates = (
            equations.unit_offsets(design, residuals),
            np.unique(equations.times, return_inverse=True)[1],
        )
        windows, total = WindowedScores(int(dates.max()) + 1, design.unknowns), Moments.none(design.unknowns)
        for part, rows in equations.chunks(design, residuals, np.argsort(dates, kind="stable")):
            rows = (rows - offsets[equations.units[part]]) * np.sqrt(equations.weights[part, None])
            windows.add(dates[part], rows[:, :-1] * rows[:, -1:])
            total += Moments.of_rows(rows)
        freedom = max(total.rows - parameters - (equations.unit_count - 1), 1)
        covariance = windows.covariance(total.square / total.rows * total.gram) * total.rows / freedom
        return Scores(covariance, np.zeros(design.unknowns))
