"""Terms for what comes round again with the calendar."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from latent_bandits.base.arrays import Floats, Ints
from latent_bandits.model.terms.term import BaselineTerm

_MOST_HARMONICS, _LEAST_YEARS = 12, 1.95


@dataclass(frozen=True)
class Season(BaselineTerm):
    """The sine and the cosine of each harmonic in turn. `period` is the number of rounds in a year."""

    name: ClassVar[str] = "season"
    period: float = 1.0
    harmonics: int = 0

    @classmethod
    def of(cls, period: float | None, times: Ints) -> Self:
        """In less than two years, a season cannot be told from drift."""
        if period is None or np.ptp(times) + 1 < _LEAST_YEARS * period:
            return cls()
        return cls(period, min(int(period / 2.1), _MOST_HARMONICS))

    @property
    def unknowns(self) -> int:
        return 2 * self.harmonics

    def of_rounds(self, signals: Floats) -> Floats:
        angles = signals[..., -1:] * (2 * np.pi * np.arange(1, self.harmonics + 1) / self.period)
        waves = np.stack([np.sin(angles), np.cos(angles)], axis=-1)
        return np.asarray(np.nan_to_num(waves.reshape(*signals.shape[:-1], self.unknowns)))
