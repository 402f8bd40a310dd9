"""What a structure is: the lagged part of a response as a smooth function of a few parameters."""

from collections.abc import Iterator
from enum import IntEnum
from typing import Protocol, Self

import numpy as np

from latent_bandits.base.arrays import Floats, Ints

_CHUNK_ENTRIES = 2**17


class Group(IntEnum):
    """The parameters that share a prior scale."""

    DIRECT = 0
    SAME_ROUND = 1
    OUTPUTS = 2  # how a hidden state changes what the levers earn
    LINGERING = 3  # what it adds by itself
    SHARED = 4  # the way in which all levers tire
    OWN = 5  # how one lever departs from that
    FIXED = 6  # of a known scale, which the rewards' unit does not change
    FLAT = 7  # the constant and the controls


class Structure(Protocol):
    """A point of the family. Near it, the lags are `jacobian` times (parameters - `anchor`)."""

    @property
    def parameters(self) -> Floats: ...

    @property
    def anchor(self) -> Floats: ...

    @property
    def groups(self) -> Ints: ...

    @property
    def variances(self) -> Floats:
        """Under which each group adds about 1 to the variance of a reward under random play."""
        ...

    def moved_to(self, parameters: Floats) -> Self: ...

    def lagged(self, lags: int) -> Floats:
        """`Design.tensor` without its lag 0 and its last column: shape (lags, p + 1, p)."""
        ...

    def jacobian(self, lags: int) -> Floats:
        """The derivative of `lagged`, with the parameters along a last axis."""
        ...

    def neighbours(self, generator: np.random.Generator) -> list[Self]:
        """Starts in families of another size."""
        ...


def pasts(values: Floats, rounds: Ints, lags: int) -> Iterator[tuple[slice, Floats]]:
    """For parts of `rounds`, the `lags` rows of `values` before each, latest first."""
    step, back = max(_CHUNK_ENTRIES // (lags * values.shape[1]), 1), np.arange(1, lags + 1)
    for start in range(0, len(rounds), step):
        part = slice(start, start + step)
        yield part, values.take(rounds[part, None] - back, axis=0)
