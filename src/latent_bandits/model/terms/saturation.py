"""Diminishing returns after the carry-over: what counts is the level that a lever has built up."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import ClassVar, Self

import numpy as np

from latent_bandits.base.arrays import Floats, Ints
from latent_bandits.model.terms.term import Expansion, Fitted, LevelCurve, Scope, Term, Wording, carried

# The share of the level that is kept from round to round, and where half the effect comes, in usual levels.
_RETENTIONS, _HALVES = (0.0, 0.3, 0.55, 0.75), (0.5, 2.0)
_FORGOTTEN = 0.01


@dataclass(frozen=True)
class SaturatedLevel(Term):
    """A `LevelCurve` of one lever, less its mean over the log, and in units of its spread there."""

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
