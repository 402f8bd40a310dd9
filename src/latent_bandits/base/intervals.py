"""An estimate with the range that holds the truth."""

from typing import NamedTuple

from scipy.special import ndtri

from latent_bandits.base.checks import as_number
from latent_bandits.base.errors import InputError

# That of every interval whose level the user does not choose.
LEVEL = 0.9


class Interval(NamedTuple):
    """An estimate, and the range that holds the truth at the level asked for.

    Attributes:
        estimate: The best guess.
        low: The lower end.
        high: The upper end.
    """

    estimate: float
    low: float
    high: float


def half_width(level: float) -> float:
    """The standard errors either side of an estimate that hold the truth with probability `level`."""
    if not 0 < as_number("level", level) < 1:
        raise InputError(f"level must lie between 0 and 1, as 0.9 does, but is {level}.")
    return float(ndtri((1 + level) / 2))
