"""Diminishing returns: a concave curve on a lever, before its carry-over."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from latent_bandits.base.arrays import Floats


@dataclass(frozen=True, eq=False)
class Saturation:
    """A level u acts as u (1 + b) / (1 + b u / top), which keeps 0 and `top` in place.

    Attributes:
        bends: Each lever's b. It is 0 for a straight line, and half the greatest effect comes at top / b.
        tops: Each lever's greatest level in the log.
    """

    bends: Floats
    tops: Floats

    @classmethod
    def none(cls, levers: int) -> Self:
        return cls(np.zeros(levers), np.ones(levers))

    def __bool__(self) -> bool:
        return bool(self.bends.any())

    def __call__(self, actions: Floats) -> Floats:
        if not self:
            return actions
        return actions * (1 + self.bends) / (1 + self.bends * np.maximum(actions, 0) / self.tops)

    def with_bend(self, lever: int, bend: float, top: float) -> Self:
        chosen = np.arange(len(self.bends)) == lever
        return type(self)(np.where(chosen, bend, self.bends), np.where(chosen, top, self.tops))
