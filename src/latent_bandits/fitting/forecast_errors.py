"""How far a model's forecasts miss, judged by the rounds that were held out of its fit."""

import math
from itertools import product

import numpy as np

from latent_bandits.base.arrays import Floats
from latent_bandits.base.intervals import LEVEL, Interval, half_width
from latent_bandits.fitting.model import Model

FEWEST = 4
# In upper quartiles of the errors' sizes, which is nine deviations of normal noise.
_WILD = 8.0
# Counts have a power of 0.5 and sales one of 1. Rare wins that follow a lever have a far greater one.
_POWERS, _USUAL_POWERS = np.arange(0, 6.1, 0.25), {"identity": 0.0, "log": 1.0, "logit": 0.5}
# In mean errors. A forecast near 0 is itself in doubt, so its error does not vanish with it.
_OFFSETS = (0.03, 0.3)


class ForecastErrors:
    """Errors are measured in units of `scale`, since a large reward may miss by more than a small one.

    Attributes:
        errors: Those of the held-out rounds that were open, in units of their scale.
        predicted: The forecast of each.
        times: Its time.
        units: Its unit.
    """

    def __init__(self, model: Model) -> None:
        holdout, log, self._link = model.fit.holdout, model.log, model.link
        observed, predicted = np.array(holdout.observed), np.array(holdout.predicted)
        opened = (predicted != 0) | (observed != 0)
        rounds = np.array(holdout.rounds, dtype=np.int64)[opened]
        self.times, self.units = (
            (rounds, 0 * rounds) if log is None else (log.times[rounds], log.units[rounds])
        )
        self.errors, self.predicted = (observed - predicted)[opened], predicted[opened]
        self._never_negative = self._link != "identity" or bool(self.known and (observed >= 0).all())
        self._binary = self._link == "logit" and bool(np.isin(observed, (0, 1)).all())
        self._power, self._offset = 0.0, 1.0
        if self.known and self.errors.any():
            offsets = np.abs(self._tamed(self.errors)).mean() * np.array(_OFFSETS)
            self._power, self._offset = min(product(_POWERS, offsets), key=lambda own: self._misfit(*own))
            self.errors = self._tamed(self.errors / self.scale(self.predicted))

    @property
    def known(self) -> bool:
        return len(self.errors) >= FEWEST

    def scale(self, expected: Floats) -> Floats:
        """A power of the expected reward. Beyond the held-out forecasts, it is at most in proportion."""
        if not self._power:
            return np.ones(np.shape(expected))
        seen, sizes = (self._size(own) + self._offset for own in (self.predicted, expected))
        within = np.clip(sizes, seen.min(), seen.max())
        return np.asarray((within / seen.max()) ** self._power * (sizes / within) ** min(self._power, 1))

    def of_rounds(self, expected: Floats) -> tuple[Floats, Floats]:
        """The ends of an interval for each round's reward. A closed round has none to miss by."""
        if self._binary:
            return np.where(expected < LEVEL, 0, expected), np.where(expected > 1 - LEVEL, 1, expected)
        below, above = self._margins() if self.known else (np.inf, np.inf)
        scales = self.scale(expected)
        low, high = (np.where(expected == 0, 0, expected + margin * scales) for margin in (-below, above))
        return self._possible(low, high, 1)

    def of_total(
        self, expected: Floats, rounds: int, weights: Floats | float = 1.0, variance: float = 0.0
    ) -> Interval:
        """For Σ weights · reward over `rounds` rounds. Units miss together, as on a shared shock.

        `variance` is that of the effects of the levers, which the held-out rounds may not have tested.
        """
        total, opened = float(np.sum(weights * expected)), expected != 0
        if not self.known:
            return Interval(total, -np.inf, np.inf)
        scales = np.abs(weights) * self.scale(expected) * opened
        span = int(
            np.clip(rounds * opened.mean() if opened.size else 1, 1, np.bincount(self.units).max() / 3 + 1)
        )
        sums = np.cumsum(np.append(0, self.errors))
        means = ((sums[span:] - sums[:-span]) / span)[
            self.units[span - 1 :] == self.units[: len(sums) - span]
        ]
        lasting = scales.sum() ** 2 * np.mean(means**2)
        independent = max(scales.sum() ** 2 / span, np.sum(scales**2)) * np.mean(self.errors**2)
        margin = half_width(LEVEL) * math.sqrt(max(lasting, independent) + variance)
        low, high = np.array(total - margin), np.array(total + margin)
        if np.all(weights == 1):
            low, high = self._possible(low, high, expected.size)
        return Interval(total, float(low), float(high))

    def _size(self, expected: Floats) -> Floats:
        return np.abs(expected * (1 - expected) if self._link == "logit" else expected)

    def _misfit(self, power: float, offset: float) -> float:
        """In nats for normal errors. Leaving the link's usual power by 1 takes 2, as a 5% test would."""
        sizes = self._size(self.predicted) + offset
        scales = (sizes / sizes.max()) ** power
        spread = np.sqrt(np.mean(self._tamed(self.errors / scales) ** 2))
        return float(np.log(spread * scales).sum() + 2 * abs(power - _USUAL_POWERS[self._link]))

    def _tamed(self, errors: Floats) -> Floats:
        """A wild error may be a typo, so it counts as the next largest. Those that recur are thus kept."""
        sizes = np.sort(np.abs(errors))
        if self._link != "logit" and sizes[-1] > _WILD * np.quantile(sizes, 0.75) and sizes[-2]:
            return errors.clip(-sizes[-2], sizes[-2])
        return errors

    def _margins(self) -> tuple[float, float]:
        """Below and above a forecast: a conformal interval that leans as the errors' tails do."""
        low, high = np.quantile(self.errors - self.errors.mean(), [(1 - LEVEL) / 2, (1 + LEVEL) / 2])
        count = len(self.errors)
        # Each tail holds one error in twenty, so few errors say little of the lean.
        lean = (high + low) / (abs(high) + abs(low) or 1) * count / (count + 20)
        scores = np.sort(np.maximum(-self.errors / (1 - lean), self.errors / (1 + lean)))
        width = scores[min(math.ceil(LEVEL * (count + 1)), count) - 1]
        return width * (1 - lean), width * (1 + lean)

    def _possible(self, low: Floats, high: Floats, most: int) -> tuple[Floats, Floats]:
        # A forecast that lies wholly below 0 says that this reward can be negative after all.
        least = np.where(self._never_negative & (high >= 0), 0, -np.inf)
        return np.maximum(low, least), np.minimum(high, most if self._link == "logit" else np.inf)
