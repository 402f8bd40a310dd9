"""How far a model, or a gain that rests on it, can be trusted."""

import math
from typing import NamedTuple

from latent_bandits.base.intervals import Interval
from latent_bandits.fitting.model import Model
from latent_bandits.text import fits as text


class Trust(NamedTuple):
    """A verdict in a word or two, and the reason for it. Unless it is `actionable`, no action is advised."""

    verdict: str
    reason: str
    actionable: bool = True


def trust_in(model: Model, gain: Interval | None = None) -> Trust:
    context, backtest = model.context, model.backtest
    if context.in_doubt or (gain is not None and math.isinf(gain.low)):
        return Trust("None", text.CANNOT_SHOW, False)
    if context.shows_no_effect and (gain is None or gain.low <= 0):
        return Trust("None", text.NO_EFFECT, False)
    if gain is not None and gain.low <= 0:
        return Trust("Low", text.UNCLEAR_GAIN)
    if backtest is not None and backtest.doubts:
        return Trust("Low", text.backtest_doubt(backtest.doubts[0]))
    backtested, warned = backtest is not None, bool(model.warnings)
    reason = text.grounds_for_trust(of_gain=gain is not None, backtested=backtested, warned=warned)
    return Trust("Good" if backtested and not warned else "Fair", reason)
