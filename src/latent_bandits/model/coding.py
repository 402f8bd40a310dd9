"""The units in which coefficients are estimated, and the way back to the user's."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from latent_bandits.base.arrays import Floats, Ints
from latent_bandits.model.action_sets import ActionSet
from latent_bandits.model.levers import coding_matrix
from latent_bandits.model.log import Log, unknown_before
from latent_bandits.model.response import Response
from latent_bandits.model.terms.lag_design import LagDesign, response_of, signals_of


@dataclass(frozen=True, eq=False)
class Saturation:
    """A level u acts as u (1 + b) / (1 + b u / top), which keeps 0 and `top` in place.

    Attributes:
        bends: Each lever's b. It is 0 for a straight line, and half the greatest effect comes at top / b.
        tops: Each lever's greatest level in the log.
    """

    bends: Floats
    tops: Floats

    @classmethod
    def none(cls, levers: int) -> Self:
        return cls(np.zeros(levers), np.ones(levers))

    def __bool__(self) -> bool:
        return bool(self.bends.any())

    def __call__(self, actions: Floats) -> Floats:
        if not self:
            return actions
        return actions * (1 + self.bends) / (1 + self.bends * np.maximum(actions, 0) / self.tops)

    def with_bend(self, lever: int, bend: float, top: float) -> Self:
        chosen = np.arange(len(self.bends)) == lever
        return type(self)(np.where(chosen, bend, self.bends), np.where(chosen, top, self.tops))


@dataclass(frozen=True, eq=False)
class Coding:
    """A coded control is (value - centre) / scale, and so is a lever once it is saturated.

    Attributes:
        centres: The levers', and then the controls'.
        reward_centre: What is taken off the linear predictor, so that a large baseline costs no precision.
    """

    centres: Floats
    scales: Floats
    saturation: Saturation
    reward_centre: float = 0.0

    @classmethod
    def plain(cls, levers: int) -> Self:
        """Everything as it is."""
        return cls(np.zeros(levers), np.ones(levers), Saturation.none(levers))

    @classmethod
    def of_action_set(cls, action_set: ActionSet) -> Self:
        """Each lever from -1 to 1."""
        low, high = action_set.bounds
        return cls((low + high) / 2, np.where(high > low, (high - low) / 2, 1.0), Saturation.none(len(low)))

    @property
    def levers(self) -> int:
        return len(self.saturation.bends)

    @cached_property
    def matrix(self) -> Floats:
        """What takes (action, 1) to the coded (action, 1)."""
        return coding_matrix(self.centres[: self.levers], self.scales[: self.levers])

    def signals(self, actions: Floats, controls: Floats | None = None, times: Ints | None = None) -> Floats:
        """What terms read, along the last axis. By default the controls are at their centres."""
        p = self.levers
        signals = np.zeros((*actions.shape[:-1], len(self.centres) + 2))
        signals[..., :p], signals[..., p] = (self.saturation(actions) - self.centres[:p]) / self.scales[:p], 1
        if controls is not None:
            signals[..., p + 1 : -1] = (controls - self.centres[p:]) / self.scales[p:]
        signals[..., -1] = np.nan if times is None else times
        return signals

    def coded(self, actions: Floats) -> Floats:
        """The coded (action, 1) of each round."""
        return signals_of(
            (self.saturation(actions) - self.centres[: self.levers]) / self.scales[: self.levers]
        )

    def without_gaps(self, log: Log, lags: int, usual: Floats) -> tuple[Floats, Ints]:
        """The signals of a log, and the row of each of its rounds among them.

        Up to `lags` unknown actions before each stretch are filled in with the unit's coded `usual` one.
        """
        known = self.signals(log.actions, log.controls, log.times)
        if not lags:
            return known, np.arange(len(log))
        steps = unknown_before(log, lags) + 1
        signals, places = known.repeat(steps, axis=0), np.cumsum(steps) - 1
        signals[:, : self.levers] = usual[log.units.repeat(steps)]
        signals[places] = known
        return signals, places

    def response(self, design: LagDesign, coefficients: Floats) -> Response:
        """What `coefficients` stand for, in the units of the actions and the rewards."""
        tensor = design.tensor(coefficients, self.matrix)
        tensor[0, -1, -1] += self.reward_centre
        return response_of(tensor)
