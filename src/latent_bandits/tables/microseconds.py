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
