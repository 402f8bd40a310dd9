"""How far a model, or a gain that rests on it, can be trusted."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from latent_bandits.base.intervals import LEVEL, Interval
from latent_bandits.fitting.model import Model, held_effects, second_response
from latent_bandits.text import fits as text

_ALIKE = 2.0


class Trust(NamedTuple):
    """A verdict in a word or two, and the reason for it. Unless it is `actionable`, no action is advised."""

    verdict: str
    reason: str
    actionable: bool = True


class Claim(NamedTuple):
    """A gain that is to be judged.

    Attributes:
        second: The same gain by the model's second estimate, or NaN if it has none.
        levers: Those that it comes from.
        extrapolates: Whether the plan goes where the log never did.
        within_rules: Whether it is over the log as the user's rules would change it.
    """

    gain: Interval
    second: float
    levers: Sequence[str]
    extrapolates: bool
    within_rules: bool = False


def trust_in(model: Model, claim: Claim | None = None) -> Trust:
    context, backtest, gain = model.context, model.backtest, claim and claim.gain
    if context.in_doubt or (gain is not None and math.isinf(gain.low)):
        return Trust("None", text.CANNOT_SHOW, False)
    if context.shows_no_effect and (gain is None or gain.low <= 0):
        return Trust("None", text.NO_EFFECT, False)
    if gain is not None and gain.low <= 0:
        return Trust("Low", text.UNCLEAR_GAIN)
    if any(own.disagrees for own in context.centred_effects):
        return Trust("Low", text.AGAINST_CHANCES)
    if backtest is not None and backtest.doubts:
        return Trust("Low", text.backtest_doubt(backtest.doubts[0]))
    levers = [own.name for own in model.fit.levers if own.low < own.high] if claim is None else claim.levers
    unrandomised = [name for name in levers if name not in context.randomised]
    agrees = _effects_agree(model) if claim is None else _agrees(claim.gain, claim.second)
    warned = bool(model.warnings) or (claim is not None and claim.extrapolates)
    finding = text.SOME_EFFECTS if claim is None else text.clear_gain(within_rules=claim.within_rules)
    reason = text.grounds_for_trust(finding, unrandomised=unrandomised, agrees=agrees, warned=warned)
    return Trust("Good" if agrees and not unrandomised and not warned else "Fair", reason)


def _agrees(first: Interval, second: float) -> bool:
    """It has the same sign, and lies within the first's interval or within a factor of its estimate."""
    ratio = second / first.estimate
    return ratio > 0 and (first.low <= second <= first.high or 1 / _ALIKE <= ratio <= _ALIKE)


def _effects_agree(model: Model) -> bool:
    """On what each lever adds while it is held high and not low, wherever the fit is clear about that."""
    if model.log is None or (second := second_response(model, model.log)) is None:
        return False
    usual = np.array(model.context.mean_action)
    for lever, effect in enumerate(held_effects(model)):
        ends = np.where(
            np.arange(len(usual)) == lever, np.array(model.fit.levers[lever].levels)[[0, -1], None], usual
        )
        low, high = (second.rewards(end[None], np.tile(end, (second.lags, 1)))[0] for end in ends)
        interval = effect.interval(LEVEL)
        if interval.low * interval.high > 0 and not _agrees(interval, high - low):
            return False
    return True
