"""Times as whole numbers of microseconds, in which steps can be compared exactly."""

import numpy as np
import pandas as pd

from latent_bandits.base.arrays import Ints

SECOND = 1_000_000
DAY = 86_400 * SECOND


def micros(times: pd.DatetimeIndex) -> Ints:
    """Microseconds since 1970: in UTC for times with a zone, and otherwise on the wall clock."""
    return times.to_numpy("datetime64[us]").astype(np.int64)


def spacing(moments: Ints) -> int:
    """The longest step whose multiples reach all the moments."""
    return int(np.gcd.reduce(moments - moments[:1]))


def on_wall_clock(times: pd.DatetimeIndex, zone: str | None) -> pd.DatetimeIndex:
    """Without their own zone. Those that are midnight in `zone`, if read as UTC, become that midnight."""
    wall = times.tz_localize(None)
    if zone is None:
        return wall
    there = (times if times.tz else times.tz_localize("UTC")).tz_convert(zone).tz_localize(None)
    return pd.DatetimeIndex(wall.where(micros(there) % DAY != 0, there))
