"""Rounds in which a control rules out any reward, as on a day when the shop is shut."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from latent_bandits.base.arrays import Bools, Floats


@dataclass(frozen=True)
class Closure:
    """The reward is 0 whenever each of these columns of the controls has `value`."""

    columns: tuple[int, ...]
    value: float

    def holds(self, controls: Floats) -> Bools:
        return np.asarray((controls[..., self.columns] == self.value).all(axis=-1))


def closed(closures: Sequence[Closure], controls: Floats) -> Bools:
    """Whether one of `closures` holds in each round."""
    shut = np.zeros(controls.shape[:-1], dtype=bool)
    for closure in closures:
        shut |= closure.holds(controls)
    return shut
