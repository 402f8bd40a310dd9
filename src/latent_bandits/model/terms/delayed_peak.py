"""Effects that peak some rounds after the action, as when a letter is answered two weeks later."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from latent_bandits.base.arrays import Floats, Ints
from latent_bandits.base.formatting import count
from latent_bandits.model.terms.term import Expansion, Scope, Term, Wording

# Neighbours are about a width and a half apart, so that a peak between two is a mix of them.
_PEAKS, _WIDTH, _LEAST_WIDTH = (2, 3, 4, 5, 6.5, 8, 10, 12, 14.5, 17.5, 21, 25, 30), 0.13, 0.6


@dataclass(frozen=True)
class DelayedPeaks(Term):
    """For each lever, a bell along the lags about each of `peaks`."""

    name: ClassVar[str] = "delayed-peaks"
    levers: int
    peaks: tuple[float, ...]

    @classmethod
    def proposed(cls, scope: Scope) -> Self | None:
        peaks = tuple(peak for peak in _PEAKS if _last_lag(peak) <= scope.most_lags)
        return cls(scope.levers, peaks) if peaks else None

    @property
    def unknowns(self) -> int:
        return self.levers * len(self.peaks)

    @property
    def memory(self) -> int:
        return _last_lag(max(self.peaks))

    @property
    def groups(self) -> Ints:
        return np.arange(self.unknowns)

    def fill(self, rows: Floats, signals: Floats, rounds: Ints) -> None:
        earlier, width = rounds[:, None] - np.arange(self.memory + 1), len(self.peaks)
        for lever in range(self.levers):
            rows[:, lever * width : (lever + 1) * width] = signals[earlier, lever] @ self._bells

    def expand(self, coefficients: Floats, signals: Floats, into: Expansion) -> None:
        into.tensor[..., : self.memory + 1, -1, :-1] += self._by_lag(coefficients)

    def sentences(self, coefficients: Floats, errors: Floats, wording: Wording) -> Iterator[str]:
        effects, doubts = self._by_lag(coefficients), np.linalg.norm(self._by_lag(errors.T), axis=0)
        for name, effect, doubt in zip(wording.levers, np.abs(effects.T), doubts.T, strict=True):
            if effect[lag := int(effect.argmax())] > 2 * doubt[lag]:
                yield f"{name} has a delayed effect, which peaks about {count(lag, wording.noun)} later."

    @cached_property
    def _bells(self) -> Floats:
        """A column of unit length for each peak, so that its size compares with that of one lag."""
        distances = (np.arange(self.memory + 1)[:, None] - self.peaks) / list(map(_width, self.peaks))
        bells = np.exp(-(distances**2) / 2) * (np.abs(distances) <= 3)
        return np.asarray(bells / np.linalg.norm(bells, axis=0))

    def _by_lag(self, coefficients: Floats) -> Floats:
        by_lever = coefficients.reshape(*coefficients.shape[:-1], self.levers, len(self.peaks))
        return self._bells @ by_lever.swapaxes(-1, -2)


def _width(peak: float) -> float:
    return max(_WIDTH * peak, _LEAST_WIDTH)


def _last_lag(peak: float) -> int:
    return int(peak + 3 * _width(peak))
