"""Diminishing returns after the carry-over: what counts is the level that a lever has built up."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import ClassVar, Self

import numpy as np
from scipy.special import gammaln

from latent_bandits.base.arrays import Floats, Ints
from latent_bandits.base.formatting import in_words
from latent_bandits.model.terms.term import (
    Component,
    Expansion,
    Fitted,
    LevelCurve,
    Scope,
    Term,
    Wording,
    carried,
)

# The share of the level that is kept from round to round, and where half the effect comes, in usual levels.
_RETENTIONS, _HALVES = (0.0, 0.3, 0.55, 0.75), (0.5, 2.0)
_FORGOTTEN = 0.01
_NUDGE, _STEEPEST, _FARTHEST_CHANGE = 0.05, 6.0, 1.5


@dataclass(frozen=True)
class SaturatedLevel(Term):
    """One of a few ready curves, less its mean over the log, and in units of its spread there."""

    name: ClassVar[str] = "saturated-level"
    # A lever is as likely as not to have one of the curves.
    price: ClassVar[float] = math.log(len(_RETENTIONS) * len(_HALVES))
    lever: int
    retention: float
    zero: float
    half: float = 1.0
    mean: float = 0.0
    spread: float = 1.0
    usual_slope: float = 0.0

    @classmethod
    def proposed(cls, scope: Scope) -> Iterator[Self]:
        for lever, retention in product(scope.levers, _RETENTIONS):
            term = cls(lever, retention, float(scope.zeros[lever]))
            rounds = np.arange(term.memory, len(scope.signals))
            # Without carry-over, any curve through two levels is a straight line.
            straight = not retention and len(np.unique(scope.signals[:, lever])) < 3
            if math.isnan(term.zero) or straight or term.memory > scope.most_lags or not len(rounds):
                continue
            levels = term._levels(scope.signals, rounds)
            for half in np.multiply(_HALVES, levels.mean()) if levels.std() > 1e-9 else ():
                values, slope = levels / (levels + half), float(np.mean(half / (levels + half) ** 2))
                yield replace(
                    term,
                    half=float(half),
                    mean=float(values.mean()),
                    spread=float(values.std()),
                    usual_slope=slope,
                )

    @property
    def unknowns(self) -> int:
        return 1

    @property
    def memory(self) -> int:
        return int(math.log(_FORGOTTEN, self.retention)) if self.retention else 0

    def fill(self, rows: Floats, signals: Floats, rounds: Ints) -> None:
        rows[:, 0] = self._curve(np.array(1.0)).at(self._levels(signals, rounds)) - self.mean / self.spread

    def expand(self, coefficients: Floats, signals: Floats, into: Expansion) -> None:
        into.by_round[..., -1] -= coefficients * self.mean / self.spread
        if coefficients.any():
            into.curves.append(self._curve(coefficients[..., 0]))

    @classmethod
    def sentences(cls, fitted: Sequence[Fitted[Self]], wording: Wording) -> Iterator[str]:
        for lever in sorted({own.term.lever for own in fitted if own.coefficients.any()}):
            yield f"{wording.levers[lever]} adds less the more of it there has lately been."

    @cached_property
    def _weights(self) -> Floats:
        weights = self.retention ** np.arange(self.memory + 1.0)
        return np.asarray(weights / weights.sum())

    def _levels(self, signals: Floats, rounds: Ints) -> Floats:
        return np.maximum(carried(signals, rounds, self.lever, self._weights) - self.zero, 0)

    def _curve(self, size: Floats) -> LevelCurve:
        return LevelCurve(
            self.lever, self._weights, self.zero, self.half, size / self.spread, self.usual_slope
        )


@dataclass(frozen=True)
class HillCurve(Term):
    """A curve whose `shape` is fitted. The first column has a mean of 1 over the log, which is taken off.

    The other four are its changes with each entry of the shape. Their coefficients are 0, and carry the doubt
    about the shape. Each is the difference of two curves, so that a planner can take any draw as it is.

    Attributes:
        usual: The coded amount in a round in which the lever is used.
        shape: The mean lag, how closely the lags bunch about it, the half-saturation and the steepness. Each
            is on a scale on which it is standard normal before any data.
        means: Over the log, those of the curve and of its four neighbours, which also have `usual_slopes`.
    """

    name: ClassVar[str] = "hill-curve"
    lever: int
    zero: float
    usual: float
    lags: int = 0
    shape: tuple[float, float, float, float] = (0, 0, 0, 0)
    means: tuple[float, float, float, float, float] = (1, 1, 1, 1, 1)
    usual_slopes: tuple[float, float, float, float, float] = (0, 0, 0, 0, 0)

    def shaped(self, shape: Floats, signals: Floats, most_lags: int) -> Self:
        """For a log with those `signals`."""
        term = replace(self, shape=tuple(shape.tolist()), lags=most_lags)
        lags = min(int(np.cumsum(term._curves[0].weights).searchsorted(1 - _FORGOTTEN)) + 1, most_lags)
        term, means, slopes = replace(term, lags=lags), [], []
        for curve in term._curves:
            levels = carried(signals, np.arange(lags, len(signals)), self.lever, curve.weights) - self.zero
            means.append(max(float(curve.at(levels).mean()), 1e-12))
            slopes.append(curve.mean_slope(levels))
        return replace(term, means=tuple(means), usual_slopes=tuple(slopes))  # type: ignore[arg-type]

    def reshaped(self, coefficients: Floats) -> tuple[Self, Floats]:
        """To first order the same, as one curve of a changed shape, which is quicker to plan than five."""
        change = (coefficients[1:] / (coefficients[0] or np.inf)).clip(-_FARTHEST_CHANGE, _FARTHEST_CHANGE)
        means = np.array(self.means)
        means *= np.exp(np.log(means[1:] / means[0]) @ change / _NUDGE)
        term = replace(self, shape=tuple((self.shape + change).tolist()), means=tuple(means.tolist()))
        return term, coefficients * (np.arange(self.unknowns) == 0)

    @property
    def unknowns(self) -> int:
        return 1 + len(self.shape)

    @property
    def memory(self) -> int:
        return self.lags

    def prior(self) -> list[Component]:
        """None, since `estimation.curves` fits it."""
        return []

    def fill(self, rows: Floats, signals: Floats, rounds: Ints) -> None:
        for place, (curve, mean) in enumerate(zip(self._curves, self.means, strict=True)):
            values = curve.at(carried(signals, rounds, self.lever, curve.weights) - self.zero) / mean - 1
            rows[:, place] = (values - rows[:, 0]) / _NUDGE if place else values

    def expand(self, coefficients: Floats, signals: Floats, into: Expansion) -> None:
        into.by_round[..., -1] -= coefficients[..., :1]
        sizes = np.moveaxis(coefficients / _NUDGE, -1, 0)
        sizes[0] = coefficients[..., 0] - sizes[1:].sum(axis=0)
        for curve, size, mean in zip(self._curves, sizes, self.means, strict=True):
            if size.any():
                into.curves.append(curve._replace(size=size / mean))

    @classmethod
    def sentences(cls, fitted: Sequence[Fitted[Self]], wording: Wording) -> Iterator[str]:
        kinds: dict[bool, list[str]] = {}
        for term, coefficients, _ in fitted:
            if coefficients[0]:
                kinds.setdefault(term._curves[0].steepness > 2, []).append(wording.levers[term.lever])
        if names := kinds.get(False):
            yield f"Returns diminish as the level of {in_words(names)} builds up."
        if names := kinds.get(True):
            yield f"A low level of {in_words(names)} does little, so bursts earn more than even amounts."

    @cached_property
    def _curves(self) -> list[LevelCurve]:
        curves, lags = [], np.arange(self.lags + 1)
        nudges = _NUDGE * np.eye(self.unknowns)[:, 1:]
        for (late, bunched, high, steep), slope in zip(self.shape + nudges, self.usual_slopes, strict=True):
            # A negative binomial, which is geometric at a count of 1, and beyond that may peak after a delay.
            mean, count = math.exp(1.1 * late), math.exp(0.3 + bunched)
            logs = gammaln(lags + count) - gammaln(lags + 1) + lags * math.log(mean / (mean + count))
            weights = np.exp(logs - logs.max())
            # Most curves are about as steep as x / (1 + x), and one in eight is clearly S-shaped.
            steepness = min(0.7 + math.exp(1.1 * steep - 1), _STEEPEST)
            half = self.usual * math.exp(0.8 * high)
            curves.append(
                LevelCurve(
                    self.lever, weights / weights.sum(), self.zero, half, np.array(1.0), slope, steepness
                )
            )
        return curves
