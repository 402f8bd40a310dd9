"""An effect that peaks some rounds after the action, as when a letter is answered two weeks later."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from latent_bandits.base.arrays import Floats, Ints
from latent_bandits.base.formatting import count
from latent_bandits.model.terms.term import Expansion, Fitted, Scope, Term, Wording, carried

# Neighbours are about a width and a half apart, so that a peak between two is a mix of them.
_PEAKS, _WIDTH, _LEAST_WIDTH = (2, 3, 4, 5, 6.5, 8, 10, 12, 14.5, 17.5, 21, 25, 30), 0.13, 0.4


@dataclass(frozen=True)
class DelayedPeak(Term):
    """A bell along the lags of one lever."""

    name: ClassVar[str] = "delayed-peak"
    # About one lever in three has one of the peaks.
    price: ClassVar[float] = math.log(3 * len(_PEAKS))
    lever: int
    peak: float

    @classmethod
    def proposed(cls, scope: Scope) -> list[Self]:
        bells = (cls(lever, peak) for lever in scope.levers for peak in _PEAKS)
        return [bell for bell in bells if bell.memory <= scope.most_lags]

    @property
    def unknowns(self) -> int:
        return 1

    @property
    def memory(self) -> int:
        return int(self.peak + 3 * self._width)

    def fill(self, rows: Floats, signals: Floats, rounds: Ints) -> None:
        rows[:, 0] = carried(signals, rounds, self.lever, self._bell)

    def expand(self, coefficients: Floats, signals: Floats, into: Expansion) -> None:
        into.tensor[..., : self.memory + 1, -1, self.lever] += coefficients * self._bell

    @classmethod
    def sentences(cls, fitted: Sequence[Fitted[Self]], wording: Wording) -> Iterator[str]:
        for lever, name in enumerate(wording.levers):
            own = [one for one in fitted if one.term.lever == lever]
            if any(abs(size[0]) > 2 * np.linalg.norm(errors) for _, size, errors in own):
                weights = [abs(size[0]) * bell._bell.sum() for bell, size, _ in own]
                lag = round(np.average([one.term.peak for one in own], weights=weights))
                yield f"{name} has a delayed effect, which peaks about {count(lag, wording.noun)} later."

    @property
    def _width(self) -> float:
        return max(_WIDTH * self.peak, _LEAST_WIDTH)

    @cached_property
    def _bell(self) -> Floats:
        """Of unit length, so that its size compares with that of one lag."""
        distances = (np.arange(self.memory + 1) - self.peak) / self._width
        bell = np.exp(-(distances**2) / 2) * (np.abs(distances) <= 3)
        return np.asarray(bell / np.linalg.norm(bell))
