"""A yearly season, as Fourier terms."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from latent_bandits.base.arrays import Floats, Ints

_MOST_HARMONICS, _LEAST_YEARS = 12, 1.95


@dataclass(frozen=True)
class Season:
    """`period` is the number of rounds in a year. Without harmonics there is no season."""

    period: float = 1.0
    harmonics: int = 0

    @classmethod
    def of(cls, period: float | None, times: Ints) -> Self:
        """In less than two years, a season cannot be told from drift."""
        if period is None or np.ptp(times) + 1 < _LEAST_YEARS * period:
            return cls()
        return cls(period, min(int(period / 2.1), _MOST_HARMONICS))

    @property
    def width(self) -> int:
        return 2 * self.harmonics

    def columns(self, times: Ints) -> Floats:
        """The sine and the cosine of each harmonic in turn."""
        angles = np.outer(times, 2 * np.pi * np.arange(1, self.harmonics + 1) / self.period)
        return np.stack([np.sin(angles), np.cos(angles)], axis=2).reshape(len(times), self.width)
