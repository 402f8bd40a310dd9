"""The size of an experiment with given blocks."""

import math
from typing import NamedTuple

from latent_bandits.advice.switchback.noise import Noise
from latent_bandits.advice.switchback.power import MOST_PAIRS, least, likely_effects, power_of
from latent_bandits.advice.switchback.result import Layout
from latent_bandits.base.errors import LimitError


class Size(NamedTuple):
    """`pairs` and `rounds` are for each unit."""

    pairs: int
    rounds: int
    units: int
    power: float


def size_of(
    layout: Layout,
    noise: Noise,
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
