"""The noise that an experiment must overcome, and the size that gives it a wanted power."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import nnls
from scipy.special import chdtri, nctdtr, stdtrit

from latent_bandits.base.arrays import Floats, Ints
from latent_bandits.base.checks import as_number
from latent_bandits.base.errors import InputError, LimitError
from latent_bandits.base.intervals import LEVEL
from latent_bandits.fitting.forecast_errors import FEWEST, ForecastErrors
from latent_bandits.fitting.model import Model, whole_log
from latent_bandits.rules.limits import Limits
from latent_bandits.rules.spanning import Rule, step_rules
from latent_bandits.switchback.blocks import Assignment

_SETTLED, _MEMORY_IN_DOUBT = 0.1, 7
_PERSISTENCES, _MOST_DISTANCES = (0.5, 0.8, 0.95), 60
MOST_PAIRS = 10**9
_SPARE_PAIRS = 3
_QUANTILES = (np.arange(20) + 0.5) / 20


def usual_reward(model: Model) -> float:
    """The mean over the log's open rounds."""
    log, predictor = whole_log(model, "design"), model.fit.predictor
    return float(predictor.expected(log)[~predictor.closed(log.controls)].mean())


def memory_of(model: Model, low: Floats, high: Floats) -> int:
    """The rounds until the effect of switching any lever, on or off, is within a tenth of its last."""
    response, memory = model.fit.response, 0
    if model.context.in_doubt or model.context.shows_no_effect:
        return min(response.lags, _MEMORY_IN_DOUBT)
    for lever in np.flatnonzero(high != low):
        lows, highs = (
            np.tile(own, (response.lags + 1, 1))
            for own in (low, np.where(np.arange(len(low)) == lever, high, low))
        )
        rising, falling = response.rewards(highs, lows), response.rewards(lows, highs)
        left = np.maximum(np.abs(rising - rising[-1]), np.abs(falling - falling[-1]))
        unsettled = np.flatnonzero(left > _SETTLED * np.abs(rising - falling[-1]).max())
        memory = max(memory, int(unsettled.max(initial=-1)) + 1)
    return memory


def tested_levels(
    model: Model | None, tested: Sequence[int], limits: Limits, rules: Sequence[Rule], names: Sequence[str]
) -> tuple[Floats, Floats]:
    """Each lever's low and high level. One that is not tested stays at its most usual."""
    low, high = np.zeros(len(names)), np.ones(len(names))
    if model is not None:
        low, high = np.array([[own.levels[0], own.levels[-1]] for own in model.fit.levers]).T
    for lever, given in enumerate(limits.levels):
        if given is not None:
            low[lever], high[lever] = given[0], given[-1]
        elif model is not None and lever not in tested:
            low[lever] = min(
                model.fit.levers[lever].levels, key=lambda own: abs(own - model.context.mean_action[lever])
            )
    if model is not None:
        for group in model.vocabulary.arm_groups:
            low[group] = np.arange(len(group)) == np.argmax(np.array(model.context.mean_action)[group])
    for lever, rule in step_rules(rules).items():
        if lever in tested and high[lever] - low[lever] > rule.amount:
            raise InputError(
                f"A switch from the low level to the high one breaks this rule: {names[lever]} "
                f"moves by at most {rule.amount:g}. Give it two levels that are closer."
            )
    if still := [names[lever] for lever in tested if low[lever] == high[lever]]:
        raise InputError(f"{still[0]} has only one level, so it cannot be tested. Give it two levels.")
    return low, np.where(np.isin(np.arange(len(names)), tested), high, low)


@dataclass(frozen=True, eq=False)
class Variogram:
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
    def of_model(cls, model: Model) -> list["Variogram"]:
        """All the noise, and if there are units to compare, that which they do not share."""
        held_out, log, predictor = ForecastErrors(model), whole_log(model, "design"), model.fit.predictor
        if not held_out.known:
            raise InputError("The model has too few held-out rounds to show its noise. Give noise.")
        open_share = float(np.mean(~predictor.closed(log.controls)))
        opened = held_out.predicted != 0
        expected, times, units = held_out.predicted[opened], held_out.times[opened], held_out.units[opened]
        sizes, weights = sizes_and_weights(model, expected, units)
        errors = held_out.errors[opened] * held_out.scale(expected) / sizes

        def fitted(errors: Floats, times: Ints, units: Ints, across_units: bool) -> Variogram:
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


def power_of(pairs: float, effect: Floats | float, levers: int = 1, level: float = LEVEL) -> float:
    """The chance that a lever's interval lies beyond 0, if its `effect` is so many deviations of a pair.

    Several effects are taken to be equally likely.
    """
    if (freedom := pairs - levers) < _SPARE_PAIRS:
        return 0.0
    missed = nctdtr(freedom, effect * math.sqrt(pairs), stdtrit(freedom, (1 + level) / 2))
    return float(1 - np.nan_to_num(missed).mean())


def likely_effects(effect: float, freedom: float) -> Floats | float:
    """What an effect may truly be, in deviations that were estimated with so many degrees of freedom."""
    return effect if math.isinf(freedom) else effect * np.sqrt(chdtri(freedom, _QUANTILES) / freedom)


def least(enough: Callable[[int], bool]) -> int:
    """The least whole number from 1 that is `enough`, or `MOST_PAIRS`."""
    low, high = 0, MOST_PAIRS
    while low + 1 < high:
        middle = (low + high) // 2
        low, high = (low, middle) if enough(middle) else (middle, high)
    return high


def rounds_to_detect(lift: float, power: float = 0.8) -> int:
    """Without carry-over, for a lift of so many standard deviations of the noise."""
    return 2 * least(lambda pairs: power_of(pairs, lift / math.sqrt(2)) >= power)


class Size(NamedTuple):
    """`pairs` and `rounds` are for each unit."""

    pairs: int
    rounds: int
    units: int
    power: float


def size_of(
    layout: Assignment,
    noise: Variogram,
    *,
    lift: float,
    units: int | None,
    rounds: int | None,
    power: float,
    level: float,
) -> Size:
    """Whichever of `units` and `rounds` is None is made just large enough for the `power`."""
    block, levers = layout.block, len(layout.tested)
    effect = lift / max(block.deviation(noise.semivariogram), 1e-9 * lift) * math.sqrt(noise.open_share)
    # Overlapping pairs in the held-out rounds are worth about two for each block that fits in them.
    effects = likely_effects(effect, max(noise.freedom * min(2 / block.length, 1), 1))

    def reached(pairs: int) -> float:
        return (
            power_of(pairs / levers, effects, 1, level)
            if block.in_turn
            else power_of(pairs, effects, levers, level)
        )

    if (needed := least(lambda pairs: reached(pairs) >= power)) == MOST_PAIRS:
        raise LimitError("A lift that small would take over a billion pairs of blocks. Check lift and noise.")
    # Comparing units with each other uses up one of them.
    spent = int(noise.across_units)
    if rounds is None:
        pairs = -(-needed // ((units or 1) - spent))
    else:
        pairs = (rounds - layout.lead_in) // (2 * block.length)
    count = units or -(-needed // max(pairs, 1)) + spent
    return Size(pairs, layout.lead_in + 2 * block.length * pairs, count, reached(pairs * (count - spent)))
