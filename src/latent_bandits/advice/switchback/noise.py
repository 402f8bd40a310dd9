"""The noise that an experiment must overcome, on the scale on which its analysis compares rewards."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import nnls

from latent_bandits.advice.analysis.forecast_errors import FEWEST, ForecastErrors
from latent_bandits.advice.model import Model, whole_log
from latent_bandits.advice.switchback.setting import usual_reward
from latent_bandits.base.arrays import Floats, Ints
from latent_bandits.base.checks import as_number
from latent_bandits.base.errors import InputError

_PERSISTENCES, _MOST_DISTANCES = (0.5, 0.8, 0.95), 60


@dataclass(frozen=True, eq=False)
class Noise:
    """In the reward's units, for a usual round.

    Attributes:
        open_share: How many of the rounds give a reward that the levers can move.
        freedom: How many independent rounds its estimate is worth.
        across_units: It is what is left once units are compared with each other at the same time.
    """

    semivariogram: Callable[[Floats], Floats]
    open_share: float = 1.0
    freedom: float = math.inf
    across_units: bool = False

    @classmethod
    def guessed(cls, deviation: float, correlation: float) -> Self:
        variance = as_number("noise", deviation, 0, strict=True) ** 2
        if not 0 <= as_number("correlation", correlation) < 1:
            raise InputError(f"correlation must be at least 0 and below 1, but is {correlation}.")
        return cls(lambda apart: variance * (1 - correlation**apart))

    @classmethod
    def of_model(cls, model: Model) -> list["Noise"]:
        """All the noise, and if there are units to compare, that which they do not share."""
        held_out, log, predictor = ForecastErrors(model), whole_log(model, "design"), model.fit.predictor
        if not held_out.known:
            raise InputError("The model has too few held-out rounds to show its noise. Give noise.")
        open_share = float(np.mean(~predictor.closed(log.controls)))
        opened = held_out.predicted != 0
        expected, times, units = held_out.predicted[opened], held_out.times[opened], held_out.units[opened]
        sizes, weights = sizes_and_weights(model, expected, units)
        errors = held_out.errors[opened] * held_out.scale(expected) / sizes

        def fitted(errors: Floats, times: Ints, units: Ints, across_units: bool) -> Noise:
            return cls(
                _semivariogram(errors, times, units), open_share, _freedom(errors, times, units), across_units
            )

        noises = [fitted(errors * np.sqrt(weights), times, units, False)]
        periods, counts = np.unique(times, return_inverse=True, return_counts=True)[1:]
        if (kept := counts[periods] > 1).sum() >= FEWEST:
            own = centred(errors, periods, weights) * np.sqrt(weights / (1 - 1 / counts.clip(2))[periods])
            noises.append(fitted(own[kept], times[kept], units[kept], True))
        return noises


def sizes_and_weights(model: Model, expected: Floats, units: Ints) -> tuple[Floats, Floats]:
    """For each open round, how many times a usual round's lift it gets, and the weight of its unit.

    Where effects multiply, rewards are divided by their sizes, and units count by their precision after that.
    """
    if model.link != "log":
        return np.ones(len(expected)), np.ones(len(expected))
    sizes = expected / usual_reward(model)
    variances = (ForecastErrors(model).scale(expected) / sizes) ** 2
    weights = np.bincount(units)[units] / np.bincount(units, variances)[units]
    return sizes, weights / weights.mean()


def centred(values: Floats, groups: Ints, weights: Floats) -> Floats:
    return np.asarray(
        values - np.bincount(groups, weights * values)[groups] / np.bincount(groups, weights)[groups]
    )


def _semivariogram(errors: Floats, times: Ints, units: Ints) -> Callable[[Floats], Floats]:
    """Half the variance of the difference between two errors so many rounds apart.

    It is fitted as independent noise, plus noise that fades at a few rates, plus a random walk.
    """

    def shapes(apart: Floats) -> Floats:
        return np.stack([apart > 0, *(1 - own**apart for own in _PERSISTENCES), apart], axis=-1)

    steps = range(1, min(len(errors) // 3 + 2, _MOST_DISTANCES))
    apart, differences = (
        np.concatenate([(own[step:] - own[:-step])[units[step:] == units[:-step]] for step in steps])
        for own in (times, errors)
    )
    if len(apart) < FEWEST:
        return lambda distances: np.asarray((distances > 0) * errors.var())
    weights = 1 / np.sqrt(apart)
    parts = nnls(shapes(apart) * weights[:, None], weights * differences**2 / 2)[0]
    return lambda distances: np.asarray(shapes(distances) @ parts)


def _freedom(errors: Floats, times: Ints, units: Ints) -> float:
    """Satterthwaite's, from how the squared steps of all units together vary over time.

    Units that share their shocks, or that one large unit dwarfs, are thus worth no more than one.
    """
    alike = np.diff(units) == 0
    periods = np.unique(times[1:][alike], return_inverse=True)[1]
    squares = np.bincount(periods, np.diff(errors)[alike] ** 2)
    if len(squares) < FEWEST or not squares.var():
        return len(errors)
    return min(2 * len(squares) * float(squares.mean() ** 2 / squares.var(ddof=1)), len(errors))
