"""The cautious plan: the best by its gain over going on as before, less a share of that gain's error.

The error is the length of a vector that is linear in the plan's features. So the cautious value of a plan is
its value under the worst shift of the effects within `caution` standard errors. The search plays that game:
it plans against the mean of the worst shifts for its plans so far.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from latent_bandits.advice.forecasting import Shift
from latent_bandits.advice.search import PlanSearch
from latent_bandits.advice.support import Support
from latent_bandits.base.arrays import Floats
from latent_bandits.model.sequence import ActionSequence

DEFAULT_CAUTION = 0.5
_TURNS, _MOST_SWAPPED = 6, 8
# The bold plan stands unless caution could gain this share of its gain, and does gain this share of its
# error.
_WORTH_TRYING, _WORTH_CHANGING = 0.02, 0.02


class _Judged(NamedTuple):
    cautious: float
    gain: float
    error: Floats
    plan: ActionSequence


def cautious_plan(
    search: PlanSearch, support: Support, bold: ActionSequence, caution: float
) -> ActionSequence:
    """`bold` is the best plan by its expected value, and is itself returned if caution changes little."""
    forecaster = search.forecaster
    if not caution or not len(bold):
        return bold
    usual = forecaster.valuation.as_logged

    def judged(plan: ActionSequence) -> _Judged:
        own = forecaster.valuation.of(plan)
        gain, error = own.value - usual.value, own.error - usual.error
        return _Judged(gain - caution * float(np.linalg.norm(error)), gain, error, plan)

    tried, draw = [first := judged(bold)], 0 * first.error
    if not first.gain - first.cautious > _WORTH_TRYING * abs(first.gain):
        return bold
    for turn in range(1, _TURNS + 1):
        last = tried[-1]
        draw += (-caution * last.error / (np.linalg.norm(last.error) or 1) - draw) / turn
        plan = search.replanned_under(Shift(draw, fitted_only=False), last.plan)
        tried.append(judged(plan if search.is_listed else support.with_weekdays(plan)))
        # No plan is worth more than the best under one shift, so once the two meet the search is over.
        if tried[-1].gain + tried[-1].error @ draw <= max(own.cautious for own in tried) + _WORTH_CHANGING * (
            first.gain - first.cautious
        ):
            break
    else:
        tried += list(_mixtures(search, tried, judged)) if search.is_listed else []
    best = max(tried, key=lambda own: own.cautious)
    return (
        best.plan if best.cautious - first.cautious > _WORTH_CHANGING * np.linalg.norm(first.error) else bold
    )


def _mixtures(
    search: PlanSearch, tried: list[_Judged], judged: Callable[[ActionSequence], _Judged]
) -> Iterator[_Judged]:
    """Where the plans swing between extremes, the best lies between them, as going on as before does."""
    best, before = max(tried, key=lambda own: own.cautious), search.forecaster.logged_stretches(1)[0]
    kept = best.plan.expand()
    for target in (
        before,
        0 * before + search.forecaster.after,
        np.mean([own.plan.expand() for own in tried], axis=0),
    ):
        yield (own := judged(search.nearest(target, kept)))
        best = max(best, own, key=lambda own: own.cautious)
    for lever in range(before.shape[1]) if 1 < before.shape[1] <= _MOST_SWAPPED else ():
        for source in (before, kept):
            yield (
                own := judged(
                    search.nearest(
                        np.where(np.arange(before.shape[1]) == lever, source, best.plan.expand()), kept
                    )
                )
            )
            best = max(best, own, key=lambda own: own.cautious)
