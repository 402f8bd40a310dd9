"""No prior at all, which is least squares, and two ways to choose its lags and terms."""

import functools
import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from latent_bandits.base.arrays import Floats
from latent_bandits.base.errors import TooFewRoundsError
from latent_bandits.estimation.moments import Moments
from latent_bandits.estimation.priors.protocol import Choices, Estimate, Evidence, wald_findings
from latent_bandits.model.terms.lag_design import ADDITIVE, CARRY_OVER, CONSTANT, SAME_ROUND, TERMS, LagDesign

# From the plainest to the fullest, since a tie goes to the first.
_TERM_CHOICES = tuple(
    map(
        frozenset,
        [
            {CONSTANT, ADDITIVE},
            {CARRY_OVER},
            {CONSTANT, CARRY_OVER},
            {CONSTANT, ADDITIVE, SAME_ROUND},
            {CONSTANT, SAME_ROUND, CARRY_OVER},
            {CONSTANT, ADDITIVE, CARRY_OVER},
            TERMS,
        ],
    )
)


class _Flat:
    def belief(self, design: LagDesign, moments: Moments) -> Estimate:
        gain = _pseudo_inverse(moments.gram)
        return Estimate(gain @ moments.cross, gain)

    def findings(self, design: LagDesign, moments: Moments) -> Evidence:
        return wald_findings(design, moments, self.belief(design, moments))

    def log_evidence(self, design: LagDesign, moments: Moments) -> float:
        return -moments.rows / 2 * math.log(moments.squared_error(self.belief(design, moments).mean))


@dataclass(frozen=True)
class CrossValidated(_Flat):
    """Least squares on the lags and terms that best predict each quarter of the rounds from the others."""

    folds: ClassVar[int] = 4

    def tuned(
        self, design: LagDesign, folds: Sequence[Moments], choices: Choices, generator: np.random.Generator
    ) -> tuple[LagDesign, Self]:
        return _validated(design, folds, choices) if choices.lags or choices.terms else design, self


@dataclass(frozen=True)
class Parsimonious(_Flat):
    """Least squares on carry-over terms, and on others if they pay twice the penalty of the BIC."""

    folds: ClassVar[int] = 1

    def tuned(
        self, design: LagDesign, folds: Sequence[Moments], choices: Choices, generator: np.random.Generator
    ) -> tuple[LagDesign, Self]:
        (moments,) = folds
        if not choices.terms:
            return design, self

        def criterion(candidate: LagDesign) -> float:
            part = moments.keeping(design.places(candidate))
            error = part.squared_error(self.belief(candidate, part).mean)
            return part.rows * math.log(error) + 2 * candidate.unknowns * math.log(part.rows + 1)

        plainest, *fuller = (
            design.narrowed(design.lags, terms) for terms in ({CARRY_OVER}, {CONSTANT, CARRY_OVER}, TERMS)
        )
        affordable = [one for one in fuller if 1.5 * one.unknowns <= moments.rows]
        return min([plainest, *affordable], key=criterion), self


def _pseudo_inverse(gram: Floats) -> Floats:
    """Times Xᵀr, this gives the coefficients of least squared error, and of those the shortest."""
    scales, axes = np.linalg.eigh(gram)
    seen = scales > len(scales) * np.finfo(float).eps * scales[-1]
    inverse: Floats = axes[:, seen] / scales[seen] @ axes[:, seen].T
    return inverse


def _validated(design: LagDesign, folds: Sequence[Moments], choices: Choices) -> LagDesign:
    rows = sum(fold.rows for fold in folds) - max(fold.rows for fold in folds)
    # Errors that are only rounding count as a tie.
    floor = 1e-10 * sum(fold.square for fold in folds)
    lag_choices = range(1, design.lags + 1) if choices.lags else [design.lags]
    best, least = None, np.inf
    for terms in _TERM_CHOICES if choices.terms else [design.terms]:
        candidates = [design.narrowed(lags, terms) for lags in lag_choices]
        candidates = [candidate for candidate in candidates if candidate.unknowns < rows]
        if not candidates or not terms <= design.terms or (choices.needs_constant and CONSTANT not in terms):
            continue
        columns = design.places(candidates[-1])
        parts = [fold.keeping(columns) for fold in folds]
        sizes = [candidate.unknowns for candidate in candidates]
        errors = np.maximum(sum(_nested_errors(parts, part, sizes) for part in parts), floor)
        if errors.min() < least:
            best, least = candidates[int(errors.argmin())], errors.min()
    if best is None:
        raise TooFewRoundsError(
            f"Too few rounds to fit by least squares: validation trains on {rows} rounds, which is no more "
            "than the unknowns of the smallest model. Give a longer log, or fewer lags or levers."
        )
    return best


def _nested_errors(folds: Sequence[Moments], tested: Moments, sizes: Sequence[int]) -> Floats:
    """The squared error on `tested` of each leading block of columns, all from one Cholesky factor."""
    trained = functools.reduce(operator.add, [fold for fold in folds if fold is not tested])
    # A trace of ridge lets the factor exist when columns repeat each other.
    ridge = 1e-10 * max(trained.gram.diagonal().max(), 1e-300)
    factor = cholesky(trained.gram + ridge * np.eye(len(trained.gram)), lower=True)
    whitened = solve_triangular(factor, trained.cross, lower=True)
    leading = np.arange(len(whitened))[:, None] < np.array(sizes)
    coefficients = solve_triangular(factor, whitened[:, None] * leading, lower=True, trans="T")
    slack = tested.gram @ coefficients - 2 * tested.cross[:, None]
    errors: Floats = tested.square + (coefficients * slack).sum(axis=0)
    return errors
