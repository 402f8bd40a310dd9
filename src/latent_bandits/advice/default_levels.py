"""The actions that a plan may take where the user has not said: those that the log supports."""

import math

import numpy as np

from latent_bandits.advice.support import Coverage
from latent_bandits.base.arrays import Floats
from latent_bandits.base.errors import InputError
from latent_bandits.fitting.fixed_sums import FixedSums
from latent_bandits.model.action_sets import ActionSet
from latent_bandits.model.coding import Lever, observe_lever
from latent_bandits.model.log import Log
from latent_bandits.rules.limits import Limits

_ORIGINS = {
    "discrete": "the levels seen in the log",
    "two-level": "the middles of the two levels seen in the log",
    "continuous": "the log's 10%, 50% and 90% quantiles",
}
_RANGE = (0.02, 0.98)
# The steps of a grid, from the finest, and how many actions are worth listing to get a finer one.
_STEPS, _MOST_LISTED = (100, 40, 20, 10, 6, 4, 2), 12_000
_USUAL_SHARE = 0.1


def allowed_actions(coverage: Coverage, own: Log | None, limits: Limits) -> tuple[ActionSet, list[str]]:
    """The actions that keep `limits`, and where each lever's default levels are from."""
    vocabulary, levers = coverage.model.vocabulary, coverage.model.fit.levers
    if own is None:
        return limits.action_set(vocabulary, [_with_off(lever.levels, lever, limits) for lever in levers]), [
            _ORIGINS[lever.kind] for lever in levers
        ]
    values = coverage.own_values(own)
    levers = tuple(map(observe_lever, vocabulary.names, values))
    origins = [
        "over the range that the log supports" if lever.kind == "continuous" else _ORIGINS[lever.kind]
        for lever in levers
    ]
    sums = coverage.fixed_sums
    keeps_sums = (
        bool(sums.dependent) and limits.menu is None and not any(limits.levels[i] for i in sums.dependent)
    )
    listed = limits.has_rules or keeps_sums or bool(vocabulary.arm_groups)
    for steps in _STEPS[sum(lever.kind == "continuous" for lever in levers) > 1 :]:
        levels = [
            _with_off(_levels(lever, column, steps), lever, limits)
            for lever, column in zip(levers, values, strict=True)
        ]
        free = [given or default for given, default in zip(limits.levels, levels, strict=True)]
        free = [
            (0.0,) if keeps_sums and i in sums.dependent else own_levels for i, own_levels in enumerate(free)
        ]
        if not listed or math.prod(map(len, free)) <= _MOST_LISTED:
            break
    if keeps_sums:
        try:
            menu = _keeping_sums(ActionSet.product(free).vectors, sums, own, levers, levels)
            kept = limits.model_copy(update={"menu": tuple(map(tuple, menu.tolist()))}).action_set(
                vocabulary, levels
            )
        except InputError:  # the user's limits call for other sums, or there are too many actions to list
            pass
        else:
            return kept, [
                f"{origin}, with the sum kept" if i in sums.involved else origin
                for i, origin in enumerate(origins)
            ]
    return limits.action_set(vocabulary, levels), origins


def _with_off(levels: tuple[float, ...], lever: Lever, limits: Limits) -> tuple[float, ...]:
    """Where levers are counted as on or off, an amount is off only at 0, whatever the log spent."""
    counted = limits.at_most is not None or limits.exactly_one
    return (
        tuple(sorted({0.0, *levels})) if counted and lever.kind == "continuous" and lever.low >= 0 else levels
    )


def _levels(lever: Lever, values: Floats, steps: int) -> tuple[float, ...]:
    """A continuous lever gets round numbers over its range, and any level at which it often rests."""
    if lever.kind != "continuous":
        return lever.levels
    distinct, counts = np.unique(values, return_counts=True)
    usual = distinct[counts >= max(_USUAL_SHARE * len(values), 3)][:2]
    rest = values[~np.isin(values, usual)]
    low, high = np.quantile(rest, _RANGE, method="nearest")
    if (step := _round_step((high - low) / max(steps - len(usual), 1))) < 1 and not np.mod(distinct, 1).any():
        step = 1.0
    grid = np.arange(math.ceil(low / step), math.floor(high / step) + 1) * step if high > low else rest[:0]
    if len(grid) < 6:
        grid = np.quantile(
            rest, np.linspace(*_RANGE, max(min(steps, 5) + 1 - len(usual), 2)), method="nearest"
        )
    return tuple(np.unique([*usual, *(float(f"{level:.12g}") for level in grid)]).tolist())


def _round_step(least: float) -> float:
    """The next of 1, 2, 2.5, 5, 10 and so on."""
    power = 10.0 ** math.floor(math.log10(least or 1))
    return next(size * power for size in (1, 2, 2.5, 5, 10) if size * power >= least)


def _keeping_sums(
    actions: Floats, sums: FixedSums, own: Log, levers: tuple[Lever, ...], levels: list[tuple[float, ...]]
) -> Floats:
    actions = sums.completed(actions, own.actions.mean(axis=0))
    for place in sums.dependent:
        column, allowed = actions[:, place], np.array(levels[place])
        if levers[place].kind == "continuous":
            decimals = 2 - math.floor(math.log10(np.ptp(allowed) or 1))
            kept, rounded = (allowed[0] <= column) & (column <= allowed[-1]), column.round(decimals)
        else:
            rounded = allowed[np.abs(column[:, None] - allowed).argmin(axis=1)]
            kept = np.abs(rounded - column) <= 0.01 * np.ptp(allowed)
        actions[:, place] = rounded
        actions = actions[kept]
    return actions
