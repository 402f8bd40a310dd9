"""A study with units round by round, as its figures show it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from latent_bandits.base.arrays import Bools, Floats, Ints
from latent_bandits.study.ledger import ledger_of
from latent_bandits.study.settings import Settings
from latent_bandits.study.units.lift import Comparison, Lift

_MOST_LOOKS = 40


@dataclass(frozen=True, eq=False)
class Overview:
    """The arrays have a row for each of `numbers`, the rounds so far.

    Attributes:
        rewards: The mean of the units that are not held out, and of those that are. NaN where there is none.
        actions: The mean action of the available units that are not held out.
        lifts: As it stood after some of the rounds, by their places in `numbers`.
    """

    numbers: Ints
    rewards: Floats
    actions: Floats
    lifts: dict[int, Lift]

    @classmethod
    def of(cls, path: Path, settings: Settings) -> Self:
        with ledger_of(path) as ledger:
            panel, roster = ledger.panel(settings), ledger.roster()
        comparison, panel = Comparison.of(settings, panel, roster), panel[panel.own(settings)]
        numbers, rounds = np.unique(panel.numbers, return_inverse=True)
        held = comparison.held_out[panel.places_among(list(roster.by_name))]

        def means(values: Floats, chosen: Bools) -> Floats:
            with np.errstate(invalid="ignore"):
                return np.asarray(
                    np.bincount(rounds[chosen], values[chosen], len(numbers))
                    / np.bincount(rounds[chosen], None, len(numbers))
                )

        told = np.unique(rounds[panel.rewarded])
        looks = told[::-1][:: len(told) // _MOST_LOOKS + 1][::-1].tolist()
        lifts = {place: comparison.lift(last_round=numbers[place]) for place in looks if settings.holdout}
        return cls(
            numbers,
            np.column_stack([means(panel.rewards, panel.rewarded & group) for group in (~held, held)]),
            np.column_stack([means(lever, panel.available & ~held) for lever in panel.actions.T]),
            {place: lift for place, lift in lifts.items() if lift is not None},
        )
