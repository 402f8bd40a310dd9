"""How far a model, or a gain that rests on it, can be trusted."""

import math
from typing import NamedTuple

from latent_bandits.base.intervals import Interval
from latent_bandits.fitting.model import Model


class Trust(NamedTuple):
    """A verdict in a word or two, and the reason for it. Unless it is `actionable`, no action is advised."""

    verdict: str
    reason: str
    actionable: bool = True


def trust_in(model: Model, gain: Interval | None = None) -> Trust:
    context, backtest = model.context, model.backtest
    if context.in_doubt or (gain is not None and math.isinf(gain.low)):
        return Trust("None", "The log cannot show what the levers would do: see the warnings.", False)
    if context.shows_no_effect and (gain is None or gain.low <= 0):
        return Trust("None", "The log shows no effect of the levers.", False)
    if gain is not None and gain.low <= 0:
        return Trust("Low", "The log cannot rule out that going on as before is as good.")
    if backtest is not None and backtest.doubts:
        return Trust("Low", f"The back-test raises a doubt. {backtest.doubts[0]}")
    clear = "The log shows effects" if gain is None else "The gain is clear of zero"
    if backtest is None:
        return Trust("Fair", f"{clear}, but the model was tested at one date only.")
    if model.warnings:
        return Trust("Fair", f"{clear} and the back-test passes, but see the warnings.")
    return Trust("Good", f"{clear}, and the back-test passes every check.")
