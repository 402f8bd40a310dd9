"""The units in which coefficients are estimated, and the way back to the user's."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from latent_bandits.base.arrays import Floats
from latent_bandits.estimation.design import ADDITIVE, CONSTANT, Design, response_of, signals_of
from latent_bandits.model.action_sets import ActionSet
from latent_bandits.model.levers import Lever, coding_matrix
from latent_bandits.model.log import Log
from latent_bandits.model.response import Response


@dataclass(frozen=True, eq=False)
class Coding:
    """A coded lever or control is (value - centre) / scale.

    Attributes:
        centres: The levers', and then the controls'.
        reward_centre: What is taken off the rewards, so that a large baseline costs no precision.
    """

    levers: int
    centres: Floats
    scales: Floats
    reward_centre: float = 0.0

    @classmethod
    def plain(cls, levers: int) -> Self:
        """Everything as it is."""
        return cls(levers, np.zeros(levers), np.ones(levers))

    @classmethod
    def of_action_set(cls, action_set: ActionSet) -> Self:
        """Each lever from -1 to 1."""
        low, high = action_set.bounds
        return cls(action_set.levers, (low + high) / 2, np.where(high > low, (high - low) / 2, 1.0))

    @classmethod
    def of_log(cls, log: Log, levers: Sequence[Lever], terms: frozenset[str] | None) -> Self:
        """What suits a log, and a model of `terms`."""
        centres, scales = np.array([[lever.centre, lever.scale] for lever in levers]).T
        # Moving a lever's zero turns one group of terms into others, so it needs all the groups to be open.
        if terms is not None and not {CONSTANT, ADDITIVE} <= terms:
            magnitudes = np.array([max(-lever.low, lever.high) or 1.0 for lever in levers])
            centres, scales = np.zeros(len(levers)), 2.0 ** np.round(np.log2(magnitudes))
        spread = log.controls.std(axis=0)
        earlier = log.rewards[~log.held_out() & ~np.isnan(log.usable_rewards)]
        far_off = len(earlier) and abs(earlier.mean()) > earlier.std()
        return cls(
            len(levers),
            np.append(centres, log.controls.mean(axis=0)),
            np.append(scales, np.where(spread > 0, spread, 1.0)),
            float(earlier.mean()) if far_off and (terms is None or CONSTANT in terms) else 0.0,
        )

    @cached_property
    def matrix(self) -> Floats:
        """What takes (action, 1) to the coded (action, 1)."""
        return coding_matrix(self.centres[: self.levers], self.scales[: self.levers])

    def signals(self, actions: Floats, controls: Floats | None = None) -> Floats:
        """The coded (action, 1, controls) of each round."""
        p = self.levers
        coded = None if controls is None else (controls - self.centres[p:]) / self.scales[p:]
        return signals_of((actions - self.centres[:p]) / self.scales[:p], coded)

    def response(self, design: Design, coefficients: Floats) -> Response:
        """What `coefficients` stand for, in the units of the actions and the rewards."""
        tensor = design.tensor(coefficients, self.matrix)
        tensor[0, -1, -1] += self.reward_centre
        return response_of(tensor)
