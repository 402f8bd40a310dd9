"""When rounds fall by the clock on the wall, in a form that needs no calendar library."""

from dataclasses import dataclass

import numpy as np

from latent_bandits.base.arrays import Floats, Ints


@dataclass(frozen=True)
class Dates:
    """Times are in days since 1970. The first rounds fall at `firsts`, and the pattern repeats every `span`.

    Attributes:
        changes: The rounds at which the clocks go forward or back, after which they are `ahead` by so much.
    """

    firsts: tuple[float, ...]
    span: float
    changes: tuple[int, ...] = ()
    ahead: tuple[float, ...] = ()

    @property
    def step(self) -> float:
        """The mean length of a round."""
        return self.span / len(self.firsts)

    def of(self, rounds: Ints) -> Floats:
        turns, places = np.divmod(rounds, len(self.firsts))
        ahead = np.array([0, *self.ahead])[np.searchsorted(self.changes, rounds, side="right")]
        # A hair later, so that rounding never moves a round on the hour into the hour before.
        return np.asarray(np.array(self.firsts)[places] + turns * self.span + ahead + 1e-7)
