"""What each lever added over the log, its return, and its response curve."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from latent_bandits.base.arrays import Bools, Floats, Ints
from latent_bandits.base.checks import as_choice, as_count, as_number
from latent_bandits.base.errors import InputError, LimitError
from latent_bandits.base.intervals import LEVEL, Interval
from latent_bandits.base.seeds import stream
from latent_bandits.estimation.result import Fit
from latent_bandits.fitting.context import Context, check_cost_units
from latent_bandits.model.log import Log
from latent_bandits.model.reward_model import Quantity
from latent_bandits.model.terms.saturation import HillCurve
from latent_bandits.rules.limits import Limits

# Rounds × coefficients × levers, beyond which the rounds are sampled.
_MOST_ENTRIES, _MOST_CURVE_ENTRIES = 5e8, 3e7
_NUDGE, _POINTS, _SUPPORTED = 1e-3, 11, (0.02, 0.98)
_FREQUENCIES, _MOST_PERIODS = {"year": "Y", "quarter": "Q", "month": "M", "week": "W"}, 600
_UNKNOWN = Interval(np.nan, np.nan, np.nan)
_ENDS = ("", "_low", "_high")
_COLUMNS = (
    "lever",
    "contribution",
    "low",
    "high",
    *(part + end for part in ("now", "later") for end in _ENDS),
    "share",
    "amount",
)
_MONEY = ("spend", *(part + end for part in ("return", "marginal_return") for end in _ENDS))


class _Counterfactuals:
    """What a log would have earned with other actions.

    Beyond `most_entries` rounds × coefficients, a random sample of the rounds stands for them all.
    """

    def __init__(
        self, fit: Fit, context: Context, log: Log, most_entries: float, among: Bools | bool = True
    ) -> None:
        self._context, self.log, self._predictor = context, log, fit.predictor
        rounds = np.flatnonzero(~self._predictor.closed(self.log.controls) & among)
        size = min(len(rounds), int(most_entries / len(self._predictor.coefficients)))
        self._rounds, self._weight = (
            np.sort(stream(0).choice(rounds, size, replace=False)),
            len(rounds) / max(size, 1),
        )

    def earned(self, actions: Floats, *, past: Floats | None = None) -> Quantity:
        return self._predictor.earned(replace(self.log, actions=actions), self._rounds, past) * self._weight

    def interval(self, effect: Quantity) -> Interval:
        """Of a difference that the levers make. As for gains, the model's warnings widen it."""
        estimate, low, high = effect.interval(LEVEL)
        if self._context.in_doubt:
            return Interval(estimate, -np.inf, np.inf)
        if self._context.shows_no_effect:
            return Interval(estimate, min(low, 0.0), max(high, 0.0))
        return Interval(estimate, low, high)


def contributions(
    fit: Fit,
    context: Context,
    log: Log,
    price_like: Collection[int],
    costs: Mapping[str, float] | None,
    value: float | None,
    by: str | int | None,
) -> pd.DataFrame:
    prices = Limits.of(context.vocabulary, costs=costs).costs
    if value is None:
        check_cost_units(fit, context, prices)
    value = 1.0 if value is None else as_number("value", value, 0, strict=True)
    of_rounds = partial(_of_rounds, fit, context, log, _origins(fit, log, price_like, prices), prices, value)
    if by is None:
        return of_rounds(np.ones(len(log), dtype=bool))
    periods, labels = _periods(context, log.times, by)
    tables = []
    for period, label in enumerate(labels):
        # Only the rounds that lead up to a period bear on it.
        times = log.times[periods == period]
        near = (log.times >= times.min() - fit.predictor.memory) & (log.times <= times.max())
        table = of_rounds(periods == period, near)
        tables.append(table.assign(period=label)[["period", *table.columns]])
    return pd.concat(tables, ignore_index=True)


def _origins(fit: Fit, log: Log, price_like: Collection[int], costs: Sequence[float]) -> Floats:
    """The level from which each lever counts. It is NaN for a price, of which there is no such level."""
    origins, curved = (
        log.actions.min(axis=0),
        {term.lever for term, _ in fit.predictor.terms.of_kind(HillCurve)},
    )
    for place, lever in enumerate(fit.levers):
        if not 0 < lever.low < lever.high:
            continue
        if (costs[place] or place in curved) and "price" not in lever.name.casefold():
            origins[place] = 0
        elif place in price_like:
            origins[place] = np.nan
        # A setting that keeps far from 0, as a temperature does, is no amount.
        elif lever.kind == "continuous" and 2 * lever.low < lever.high:
            origins[place] = 0
    return np.asarray(origins)


def _periods(context: Context, times: Ints, by: str | int) -> tuple[Ints, list[str]]:
    """Each round's period, and their names. One of so many rounds is named after its first."""
    distinct, places = np.unique(times, return_inverse=True)
    if isinstance(by, str) and not by.isdecimal():
        frequency = _FREQUENCIES[as_choice("by", by, _FREQUENCIES)]
        if context.clock is None or context.clock.unit == "number":
            raise InputError(f"by={by!r} needs a log with dates. Give a number of rounds instead.")
        periods, named = pd.factorize(context.clock.moments(distinct).tz_localize(None).to_period(frequency))
        labels = list(map(str, named))
    else:
        firsts, periods = np.unique(
            distinct - distinct % as_count("by", int(by) if isinstance(by, str) else by, 1),
            return_inverse=True,
        )
        labels = [context.label(int(first)) for first in firsts[: _MOST_PERIODS + 1]]
    if len(labels) > _MOST_PERIODS:
        raise LimitError(f"Contributions are given for at most {_MOST_PERIODS} periods. Use longer ones.")
    return periods[places], labels


def _of_rounds(
    fit: Fit,
    context: Context,
    whole: Log,
    origins: Floats,
    prices: Sequence[float],
    value: float,
    among: Bools,
    near: Bools | None = None,
) -> pd.DataFrame:
    """Of the rounds `among` the log's, on which only those `near` bear."""
    rounds = slice(None) if near is None else near
    log, among, share = whole[rounds], among[rounds], among.mean()
    others = _Counterfactuals(fit, context, log, share * _MOST_ENTRIES / len(prices), among)
    actions, rows = log.actions, []
    played = others.earned(actions)
    for lever, (name, price) in enumerate(zip(context.vocabulary.names, prices, strict=True)):
        if np.isnan(origins[lever]):
            dearer = others.earned(actions * (1 + _NUDGE * (np.arange(len(prices)) == lever))) - played
            rows.append({"lever": name} | _named("elasticity", _per(others, dearer, _NUDGE * played.value)))
            continue
        without = _with_level(context, whole, lever, origins[lever])[rounds]
        unaided = others.earned(without)
        added, now = played - unaided, others.earned(actions, past=without) - unaided
        parts = fit.predictor.benefit_shares()[log.units] if name in context.shared else 1.0
        amount = float(((actions - without)[:, lever] * parts)[among].sum())
        row = {"lever": name} | dict(
            zip(("contribution", "low", "high"), others.interval(added), strict=True)
        )
        row |= _named("now", others.interval(now)) | _named("later", others.interval(added - now))
        row |= {"share": added.value / played.value if played.value > 0 else np.nan, "amount": amount}
        if any(prices):
            last = played - others.earned(actions + _NUDGE * (without - actions))
            spend = price * amount
            row |= {"spend": spend} | _named("return", _per(others, added, spend / value))
            row |= _named("marginal_return", _per(others, last, _NUDGE * spend / value))
        rows.append(row)
    # Every table has the same first columns, even if all its levers are prices.
    first = [*_COLUMNS, *_MONEY * any(prices)]
    return pd.DataFrame(rows, columns=list(dict.fromkeys([*first, *(name for row in rows for name in row)])))


def response_curves(fit: Fit, context: Context, log: Log, price_like: Collection[int]) -> pd.DataFrame:
    """Where a lever follows the units' sizes, its levels are those of a unit of the mean size."""
    others, rows = _Counterfactuals(fit, context, log, _MOST_CURVE_ENTRIES / len(fit.levers)), []
    coding, origins = fit.predictor.coding, _origins(fit, log, price_like, [0.0] * len(fit.levers))
    for place, (lever, played) in enumerate(zip(fit.levers, coding.relative(log).T, strict=True)):
        low, high = (
            _supported(log, place, fit.lags) if lever.levels == (0, 1) else np.quantile(played, _SUPPORTED)
        )
        levels = np.union1d(
            np.linspace(np.fmin(origins[place], played.min()), played.max(), _POINTS), [low, high]
        )
        sizes = 1.0 if coding.sizes is None else coding.sizes[log.units, place]
        earned = [others.earned(_with_level(context, log, place, level * sizes)) for level in levels]
        for level, own in zip(levels, earned, strict=True):
            effect = others.interval((own - earned[0]) * (1 / len(log)))
            rows.append((lever.name, level, *effect, low <= level <= high))
    return pd.DataFrame(rows, columns=["lever", "level", "effect", "low", "high", "supported"])


def _with_level(context: Context, log: Log, lever: int, level: Floats | float) -> Floats:
    """The log's actions with one lever held. What an arm leaves goes to the others, in their usual mix."""
    actions = log.actions.copy()
    for group in context.vocabulary.arm_groups:
        if lever in group:
            mix = log.actions[:, group].mean(axis=0) * (np.array(group) != lever)
            actions[:, group] += np.outer(actions[:, lever], mix / (mix.sum() or 1))
            actions[:, group] *= np.reshape(1 - level, (-1, 1))
    actions[:, lever] = level
    return actions


def _supported(log: Log, lever: int, lags: int) -> Floats:
    """The shares of rounds for which a switch was on, over stretches as long as its effect."""
    span = min(max(lags + 1, 7), len(log))
    sums = np.cumsum(np.append(0, log.actions[:, lever]))
    return np.quantile((sums[span:] - sums[:-span]) / span, _SUPPORTED)


def _per(others: _Counterfactuals, effect: Quantity, spend: float) -> Interval:
    return others.interval(effect * (1 / spend)) if spend else _UNKNOWN


def _named(name: str, interval: Interval) -> dict[str, float]:
    return {name + end: own for end, own in zip(_ENDS, interval, strict=True)}
