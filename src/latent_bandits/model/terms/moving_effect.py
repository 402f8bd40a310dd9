"""An effect that wears out or grows: a lever's fitted effect, times a factor that moves with the time."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from latent_bandits.base.arrays import Floats, Ints
from latent_bandits.model.terms.lag_design import recoded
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

_MOST_STEPS, _ROUNDS_A_STEP, _ALL_STEPS, _LEAST_STEPS = 24, 6, 120, 4
_OFTEN = 0.05


@dataclass(frozen=True)
class MovingEffect(Term):
    """The factor is a trend plus a ramp between each two `knots`. Its mean is 0, and its last value holds.

    With x the coded lever less `rest`, the effect is Σ_k (additive[k] + pairs[k] · x_t) · x_{t-k}, plus what
    x adds to the `curves`. It has a spread of 1 over the log.

    Attributes:
        curves: The fields of each `LevelCurve` but its lever.
    """

    name: ClassVar[str] = "moving-effect"
    price: ClassVar[float] = 1.0
    lever: int
    knots: tuple[float, ...]
    rest: float = 0.0
    additive: tuple[float, ...] = (1.0,)
    pairs: tuple[float, ...] = (0.0,)
    curves: tuple[tuple[tuple[float, ...], float, float, float, float, float], ...] = ()

    @classmethod
    def proposed(cls, scope: Scope) -> Iterator["MovingEffect"]:
        """The knots run from the lever's first use to its last, since only those show its effect."""
        for lever in scope.levers:
            levels = scope.actions[:, lever]
            used = scope.times[levels > levels.min()]
            span = (
                scope.times[(scope.times >= used.min()) & (scope.times <= used.max())] if len(used) else used
            )
            steps = min(len(span) // _ROUNDS_A_STEP, _MOST_STEPS, _ALL_STEPS // len(scope.levers))
            if steps >= _LEAST_STEPS:
                knots = tuple(np.quantile(span, np.linspace(0, 1, steps + 1)).tolist())
                yield cls(lever, knots).updated(scope)

    def updated(self, scope: Scope) -> "MovingEffect":
        """With the lever's effect as now fitted, from its rest and with the others at their means."""
        lever, usual = self.lever, scope.signals[:, : len(scope.zeros) + 1].mean(axis=0)
        levels = scope.signals[:, lever]
        # Counted from a level at which the lever seldom is, the effect would be mostly a baseline.
        usual[lever] = rest = float(
            levels.min() if np.mean(levels == levels.min()) > _OFTEN else levels.mean()
        )
        tensor = recoded(scope.effects.tensor, np.column_stack([np.eye(len(usual))[:, :-1], usual]))
        weights = np.array([tensor[:, -1, lever], tensor[:, lever, lever]])
        weights = weights[:, : np.flatnonzero(weights.any(axis=0)).max(initial=0) + 1]
        curves = [own for own in scope.effects.curves if own.lever == lever]

        def scaled(by: float) -> "MovingEffect":
            additive, pairs = map(tuple, (weights * by).tolist())
            stored = tuple(
                (tuple(own.weights.tolist()), own.zero, own.half, float(own.size * by), *own[-2:])
                for own in curves
            )
            return replace(self, rest=rest, additive=additive, pairs=pairs, curves=stored)

        rounds = np.arange(scaled(1).memory, len(scope.signals))
        spread = float(scaled(1)._effects(scope.signals, rounds).std()) if len(rounds) else 0.0
        return scaled(1 / spread) if spread > 1e-100 else replace(self, rest=rest)

    @property
    def unknowns(self) -> int:
        return len(self.knots)

    @property
    def memory(self) -> int:
        return max(map(len, [self.additive, *(own[0] for own in self.curves)])) - 1

    def prior(self) -> list[Component]:
        """A random walk with a trend, or a step at one time."""
        trend, *steps = np.eye(self.unknowns)
        walk = Component(trend + (1 - trend) / len(steps), self.price)
        return [walk, *(Component(step, self.price + math.log(len(steps))) for step in steps)]

    def fill(self, rows: Floats, signals: Floats, rounds: Ints) -> None:
        rows[:, : self.unknowns] = self._effects(signals, rounds)[:, None] * self._ramps(signals[rounds, -1])

    def expand(self, coefficients: Floats, signals: Floats, into: Expansion) -> None:
        """As it is after the log."""
        own, factor = (
            np.zeros((len(self.additive), *into.tensor.shape[-2:])),
            coefficients @ self._ramps(np.array([np.nan]))[0],
        )
        own[:, -1, self.lever], own[:, self.lever, self.lever] = self.additive, self.pairs
        from_rest = np.eye(own.shape[-1])
        from_rest[self.lever, -1] = -self.rest
        into.tensor[..., : len(own), :, :] += np.multiply.outer(factor, recoded(own, from_rest))
        for curve in self._curves if np.any(factor) else ():
            into.curves.append(curve._replace(size=curve.size * factor))
            into.by_round[..., -1] -= (factor * curve.at(np.array(self.rest - curve.zero)))[..., None]

    @classmethod
    def sentences(cls, fitted: Sequence[Fitted[Self]], wording: Wording) -> Iterator[str]:
        for term, coefficients, errors in fitted:
            path = term._ramps(np.array(term.knots))
            changes, doubts = (
                (path - path[0]) @ coefficients,
                np.linalg.norm((path - path[0]) @ errors, axis=1),
            )
            if (clear := np.abs(changes) > 2 * doubts).any():
                how = "moved" if not clear[-1] else "grown" if changes[-1] > 0 else "worn off"
                name = wording.levers[term.lever]
                yield f"The effect of {name} has {how} over the log. Plans use its last size."

    @cached_property
    def _curves(self) -> list[LevelCurve]:
        return [
            LevelCurve(self.lever, np.array(weights), zero, half, np.array(size), slope, steepness)
            for weights, zero, half, size, slope, steepness in self.curves
        ]

    def _effects(self, signals: Floats, rounds: Ints) -> Floats:
        def built_up(weights: Sequence[float] | Floats, zero: float) -> Floats:
            return carried(signals, rounds, self.lever, np.array(weights)) - zero * sum(weights)

        effects = built_up(self.additive, self.rest) + built_up(self.pairs, self.rest) * (
            signals[rounds, self.lever] - self.rest
        )
        for curve in self._curves:
            effects += curve.at(built_up(curve.weights, curve.zero)) - curve.at(
                np.array(self.rest - curve.zero)
            )
        return np.asarray(effects)

    def _ramps(self, times: Floats) -> Floats:
        """The trend and then each ramp, less their means. A round without a date comes after them all."""
        steps = len(self.knots) - 1
        places = np.interp(np.nan_to_num(times, nan=np.inf), self.knots, np.arange(steps + 1))[:, None]
        ramps = (places - np.arange(steps)).clip(0, 1) - 1 + (np.arange(steps) + 0.5) / steps
        return np.hstack([places / steps - 0.5, ramps])
