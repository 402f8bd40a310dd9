"""What an experiment takes from a model: the usual reward, the memory and the levels."""

from collections.abc import Sequence

import numpy as np

from latent_bandits.advice.model import Model, whole_log
from latent_bandits.base.arrays import Floats
from latent_bandits.base.errors import InputError
from latent_bandits.rules.limits import Limits
from latent_bandits.rules.spanning import Rule, step_rules

_SETTLED, _MEMORY_IN_DOUBT = 0.1, 7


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
