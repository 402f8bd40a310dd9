"""What each lever added over the log, its return, and its response curve."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from latent_bandits.advice.analysis.counterfactuals import Counterfactuals, Earned
from latent_bandits.advice.goal import check_cost_units
from latent_bandits.base.arrays import Floats
from latent_bandits.base.checks import as_number
from latent_bandits.base.intervals import Interval
from latent_bandits.model.log import Log
from latent_bandits.rules.limits import Limits

if TYPE_CHECKING:
    from latent_bandits.advice.model import Model

# Rounds × coefficients × levers, beyond which the rounds are sampled.
_MOST_ENTRIES, _MOST_CURVE_ENTRIES = 5e8, 3e7
_NUDGE, _POINTS, _SUPPORTED = 1e-3, 11, (0.02, 0.98)
_UNKNOWN = Interval(np.nan, np.nan, np.nan)


def contributions(model: "Model", costs: Mapping[str, float] | None, value: float | None) -> pd.DataFrame:
    prices, names = Limits.of(model.vocabulary, costs=costs).costs, model.vocabulary.names
    if value is None:
        check_cost_units(model, prices)
    value = 1.0 if value is None else as_number("value", value, 0, strict=True)
    others = Counterfactuals(model, _MOST_ENTRIES / len(names))
    actions, rows = others.log.actions, []
    played = others.earned(actions)
    for lever, (name, price) in enumerate(zip(names, prices, strict=True)):
        without = _with_level(model, others.log, lever, actions[:, lever].min())
        unaided = others.earned(without)
        added, now = played - unaided, others.earned(actions, past=without) - unaided
        amount = float((actions - without)[:, lever].sum())
        row = {"lever": name} | dict(
            zip(("contribution", "low", "high"), others.interval(added), strict=True)
        )
        row |= _named("now", others.interval(now)) | _named("later", others.interval(added - now))
        row |= {"share": added.total / played.total if played.total > 0 else np.nan, "amount": amount}
        if any(prices):
            last = played - others.earned(actions + _NUDGE * (without - actions))
            spend = price * amount
            row |= {"spend": spend} | _named("return", _per(others, added, spend / value))
            row |= _named("marginal_return", _per(others, last, _NUDGE * spend / value))
        rows.append(row)
    return pd.DataFrame(rows)


def response_curves(model: "Model") -> pd.DataFrame:
    others, rows = Counterfactuals(model, _MOST_CURVE_ENTRIES / len(model.fit.levers)), []
    log = others.log
    for place, lever in enumerate(model.fit.levers):
        low, high = (
            _supported(log, place, model.fit.lags)
            if lever.levels == (0, 1)
            else np.quantile(log.actions[:, place], _SUPPORTED)
        )
        levels = np.union1d(np.linspace(lever.low, lever.high, _POINTS), [low, high])
        earned = [others.earned(_with_level(model, log, place, level)) for level in levels]
        for level, own in zip(levels, earned, strict=True):
            effect = others.interval((own - earned[0]) / len(log))
            rows.append((lever.name, level, *effect, low <= level <= high))
    return pd.DataFrame(rows, columns=["lever", "level", "effect", "low", "high", "supported"])


def _with_level(model: "Model", log: Log, lever: int, level: float) -> Floats:
    """The log's actions with one lever held. What an arm leaves goes to the others, in their usual mix."""
    actions = log.actions.copy()
    for group in model.vocabulary.arm_groups:
        if lever in group:
            mix = log.actions[:, group].mean(axis=0) * (np.array(group) != lever)
            actions[:, group] += np.outer(actions[:, lever], mix / (mix.sum() or 1))
            actions[:, group] *= 1 - level
    actions[:, lever] = level
    return actions


def _supported(log: Log, lever: int, lags: int) -> Floats:
    """The shares of rounds for which a switch was on, over stretches as long as its effect."""
    span = min(max(lags + 1, 7), len(log))
    sums = np.cumsum(np.append(0, log.actions[:, lever]))
    return np.quantile((sums[span:] - sums[:-span]) / span, _SUPPORTED)


def _per(others: Counterfactuals, effect: Earned, spend: float) -> Interval:
    return others.interval(effect / spend) if spend else _UNKNOWN


def _named(name: str, interval: Interval) -> dict[str, float]:
    return dict(zip((name, f"{name}_low", f"{name}_high"), interval, strict=True))
