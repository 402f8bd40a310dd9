"""The units in which coefficients are estimated, and the way back to the user's."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from latent_bandits.base.arrays import Floats, Ints
from latent_bandits.base.documents import Record
from latent_bandits.model.action_sets import ActionSet
from latent_bandits.model.log import Log, unknown_before
from latent_bandits.model.response import Response
from latent_bandits.model.terms.lag_design import LagDesign, response_of, signals_of

KINDS = ("discrete", "two-level", "continuous")
QUANTILES = (0.1, 0.5, 0.9)
_MOST_LEVELS = 8
# kurtosis - skewness² - 1 is 0 for two levels, 0.5 for three even ones and 0.8 for a uniform lever.
_TWO_LEVEL_SPREAD = 0.25
# The nats by which the units' amounts must favour being in proportion to their sizes over being alike.
_IN_STEP_PRICE = 1.0


class Lever(Record):
    """One lever as a log shows it.

    Attributes:
        kind: "discrete" if `levels` are all the values seen, "two-level" if they are the medians of two
            clusters with jitter, and "continuous" if they are the 10%, 50% and 90% quantiles.
        low: The least value seen.
        high: The greatest value seen.
        centre: The coded value is (value - centre) / scale.
    """

    name: str
    kind: str
    levels: tuple[float, ...]
    low: float
    high: float
    centre: float
    scale: float

    @property
    def curved(self) -> bool:
        """Whether the log can show curvature. The jitter of a two-level lever cannot."""
        return self.kind == "continuous" or len(self.levels) > 2


def observe_lever(name: str, values: Floats) -> Lever:
    """Read a lever's levels and coding from the values that it took."""
    distinct = np.unique(values)
    low, high = float(distinct[0]), float(distinct[-1])
    if low == high:
        return Lever(name=name, kind="discrete", levels=(low,), low=low, high=high, centre=low, scale=1.0)
    mean, spread = float(values.mean()), float(values.std())
    standard = (values - mean) / spread
    if len(distinct) <= _MOST_LEVELS and np.diff(distinct).min() >= 0.02 * (high - low):
        kind, levels = "discrete", distinct
    elif np.mean(standard**4) - np.mean(standard**3) ** 2 - 1 < _TWO_LEVEL_SPREAD:
        upper = values > (low + high) / 2
        kind = "two-level"
        levels = np.array([np.quantile(values[side], 0.5, method="nearest") for side in (~upper, upper)])
    else:
        kind, levels = "continuous", np.unique(np.quantile(values, QUANTILES, method="nearest"))
        if len(levels) == 1:
            # A lever that is seldom used keeps the level at which it is.
            levels = np.sort([levels[0], np.quantile(values[values != levels[0]], 0.5, method="nearest")])
    centre, scale = (mean, spread) if kind == "continuous" else (levels[[0, -1]].mean(), np.ptp(levels) / 2)
    # A lever that is already centred keeps its zero, about which the paper's model has no additive terms.
    if abs(centre) < scale / 4:
        centre = 0.0
    return Lever(
        name=name, kind=kind, levels=tuple(levels.tolist()), low=low, high=high, centre=centre, scale=scale
    )


def unit_sizes(log: Log) -> Floats | None:
    """For `Coding.sizes`: the units' mean rewards, for each lever of which larger units get more in step."""
    if not log.units.any():
        return None
    sizes = reward_sizes(log)

    def in_step(values: Floats) -> bool:
        used = (amounts := _means_when_above_zero(values, log.units)) > 0
        if values.min() < 0 or used.sum() < 2:
            return False
        relative, absolute = np.log([amounts[used] / sizes[used], amounts[used]]).std(axis=1) + 1e-9
        return bool((used.sum() - 1) * np.log(absolute / relative) > _IN_STEP_PRICE)

    sized = list(map(in_step, log.actions.T))
    return np.where(sized, sizes[:, None], 1.0) if any(sized) else None


def reward_sizes(log: Log) -> Floats:
    """Each unit's mean reward when it earns any, against the mean of those. It is 1 if it never does."""
    rewards = _means_when_above_zero(log.rewards, log.units)
    return np.where(rewards > 0, rewards * np.count_nonzero(rewards) / (rewards.sum() or 1), 1)


def _means_when_above_zero(values: Floats, units: Ints) -> Floats:
    return np.asarray(
        np.bincount(units, np.where(values > 0, values, 0)) / np.bincount(units, values > 0).clip(1)
    )


def coding_matrix(centres: Floats, scales: Floats) -> Floats:
    """The matrix that takes (action, 1) to (coded action, 1)."""
    matrix = np.diag(np.append(1 / scales, 1.0))
    matrix[:-1, -1] = -centres / scales
    return matrix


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
        sizes: For each unit and lever, what its amount is first divided by. Their mean over the units is 1.
            Only the methods that take a log know its units, and the others are for a unit of that mean size.
    """

    centres: Floats
    scales: Floats
    saturation: Saturation
    reward_centre: float = 0.0
    sizes: Floats | None = None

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

    def for_sizes(self, sizes: Floats, log: Log) -> Self:
        """With the levers that have `sizes` centred and scaled afresh."""
        relative, sized = log.actions / sizes[log.units], np.flatnonzero(np.ptp(sizes, axis=0))
        centres, scales, spreads = self.centres.copy(), self.scales.copy(), relative.std(axis=0)[sized]
        centres[sized], scales[sized] = (
            relative.mean(axis=0)[sized],
            np.where(spreads > 0, spreads, scales[sized]),
        )
        return replace(self, centres=centres, scales=scales, sizes=sizes)

    def of_unit(self, unit: int) -> Self:
        if self.sizes is None:
            return self
        sizes = np.pad(self.sizes[unit], (0, len(self.centres) - self.levers), constant_values=1)
        saturation = replace(self.saturation, tops=self.saturation.tops * self.sizes[unit])
        return type(self)(self.centres * sizes, self.scales * sizes, saturation, self.reward_centre)

    def relative(self, log: Log) -> Floats:
        """Its actions, as a unit of the mean size would match them."""
        return log.actions if self.sizes is None else log.actions / self.sizes[log.units]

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
        known = self.signals(self.relative(log), log.controls, log.times)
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
