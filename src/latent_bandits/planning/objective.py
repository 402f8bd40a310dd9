"""An objective in which every round has terms of its own, and may pass through a curve."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from latent_bandits.base.arrays import Floats
from latent_bandits.model.lags import carry_over, quadratic_form
from latent_bandits.model.links import LINKS
from latent_bandits.model.terms.term import LevelCurve


@dataclass(frozen=True, eq=False)
class Objective:
    """constant + Σ_t (direct_tᵀv_t - prices_tᵀu_t) + Σ_t shares_t · (margin + marginsᵀu_t) · curve(η_t).

    v is the action u as it acts, after any saturation. The last sum runs on for the lags after the horizon,
    and η_t = offsets_t + linear_tᵀv_t + v_tᵀ·same_round·v_t + Σ_{k≥1} (additive_k + markov_kᵀv_t)ᵀv_{t-k},
    plus each of `saturations`.

    Attributes:
        history: v in the lags before the horizon.
        after: u and v in every round after it, of shape (2, p).
        shares: The weight of each round, which is 0 if it is closed and negative if less is better.
        margins: With `margin`, what one unit of the reward earns, as when a lever is the price.
        saturations: Curves of the levels that v has built up. None looks further back than the lags.
    """

    markov: Floats
    additive: Floats
    same_round: Floats
    history: Floats
    after: Floats
    offsets: Floats
    linear: Floats
    shares: Floats
    direct: Floats
    prices: Floats
    margins: Floats
    margin: float = 1.0
    curve: str = "identity"
    constant: float = 0.0
    saturations: Sequence[LevelCurve] = ()

    @classmethod
    def quadratic(
        cls, markov: Floats, same_round: Floats, direct: Floats, shares: Floats | float = 1.0
    ) -> Self:
        """Σ_t direct_tᵀv_t + shares_t · v_tᵀ(same_round·v_t + Σ_k markov_k·v_{t-k}), within the horizon."""
        (horizon, levers), used = direct.shape, np.flatnonzero(markov.any(axis=(1, 2)))
        lags = min(used[-1] + 1 if len(used) else 0, max(horizon - 1, 0))
        return cls(
            markov=markov[:lags],
            additive=np.zeros((lags, levers)),
            same_round=same_round,
            history=np.zeros((lags, levers)),
            after=np.zeros((2, levers)),
            offsets=np.zeros(horizon + lags),
            linear=np.zeros((horizon + lags, levers)),
            shares=np.append(np.broadcast_to(shares, horizon), np.zeros(lags)),
            direct=direct,
            prices=np.zeros_like(direct),
            margins=np.zeros(levers),
        )

    @property
    def horizon(self) -> int:
        return len(self.direct)

    @property
    def lags(self) -> int:
        return len(self.markov)

    @property
    def is_quadratic(self) -> bool:
        return self.curve == "identity" and not self.margins.any() and not self.saturations

    def mean(self, predictors: Floats) -> Floats:
        """The curve."""
        return LINKS[self.curve].mean(predictors)

    def padded(self, effective: Floats) -> Floats:
        """v from the history's first round to the last that the plan still affects."""
        return np.concatenate([self.history, effective, np.tile(self.after[1], (self.lags, 1))])

    def predictors(self, effective: Floats) -> Floats:
        played = self.padded(effective)[self.lags :]
        carried = carry_over(self._carrying, played, self.history)
        own = np.einsum("ti,ti->t", played, self.linear + carried[:, :-1])
        own += sum(
            curve.at(level)
            for curve, level in zip(self.saturations, self.levels(self.padded(effective)), strict=True)
        )
        return np.asarray(self.offsets + carried[:, -1] + own + quadratic_form(self.same_round, played))

    def levels(self, padded: Floats) -> Floats:
        """For each of `saturations`, the level in every round."""
        levels = [
            np.convolve(padded[:, curve.lever] - curve.zero, curve.weights)[self.lags : len(padded)]
            for curve in self.saturations
        ]
        return np.reshape(levels, (len(levels), len(padded) - self.lags))

    def scales(self, actions: Floats) -> Floats:
        """What each round's curve is multiplied by."""
        played = np.concatenate([actions, np.tile(self.after[0], (self.lags, 1))])
        return np.asarray(self.shares * (self.margin + played @ self.margins))

    def value(self, actions: Floats, effective: Floats) -> float:
        own = np.vdot(self.direct, effective) - np.vdot(self.prices, actions)
        return self.constant + float(own + self.scales(actions) @ self.mean(self.predictors(effective)))

    def slopes(self, effective: Floats) -> Floats:
        """The derivative of a quadratic objective by each v_t."""
        horizon, lags, played = self.horizon, self.lags, self.padded(effective)[self.lags :]
        weights = self.margin * self.shares[:, None]
        own = self.linear + carry_over(self.markov, played, self.history) + 2 * played @ self.same_round
        later = np.column_stack([weights * played, weights])[::-1]
        backwards = np.zeros((horizon + lags, played.shape[1]))
        if lags:
            backwards = carry_over(self._carrying.transpose(0, 2, 1), later, later[:0])[::-1]
        return np.asarray(self.direct + (weights * own + backwards)[:horizon])

    def folded(self) -> "Objective":
        """If it is quadratic, the same with nothing but pairs of rounds left inside the curve."""
        if not self.is_quadratic:
            return self
        nothing = np.zeros_like(self.direct)
        shares = self.margin * self.shares[: self.horizon]
        pairs = self.quadratic(self.markov, self.same_round, self.slopes(nothing), shares)
        return replace(pairs, prices=self.prices, constant=self.value(nothing, nothing))

    @cached_property
    def _carrying(self) -> Floats:
        return np.concatenate([self.markov, self.additive[:, None]], axis=1)
