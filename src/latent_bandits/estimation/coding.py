"""The units in which coefficients are estimated, and the way back to the user's."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np

from latent_bandits.base.arrays import Floats, Ints
from latent_bandits.estimation.outliers import robust_deviation
from latent_bandits.estimation.season import Season
from latent_bandits.model.action_sets import ActionSet
from latent_bandits.model.levers import Lever, coding_matrix
from latent_bandits.model.links import IDENTITY, Link
from latent_bandits.model.log import Log
from latent_bandits.model.response import Response
from latent_bandits.model.saturation import Saturation
from latent_bandits.model.terms.lag_design import ADDITIVE, CONSTANT, LagDesign, response_of, signals_of


@dataclass(frozen=True, eq=False)
class Coding:
    """A coded control is (value - centre) / scale, and so is a lever once it is saturated.

    Attributes:
        centres: The levers', and then the controls'.
        reward_centre: What is taken off the linear predictor, so that a large baseline costs no precision.
    """

    centres: Floats
    scales: Floats
    saturation: Saturation
    reward_centre: float = 0.0
    season: Season = field(default_factory=Season)

    @classmethod
    def plain(cls, levers: int) -> Self:
        """Everything as it is."""
        return cls(np.zeros(levers), np.ones(levers), Saturation.none(levers))

    @classmethod
    def of_action_set(cls, action_set: ActionSet) -> Self:
        """Each lever from -1 to 1."""
        low, high = action_set.bounds
        return cls((low + high) / 2, np.where(high > low, (high - low) / 2, 1.0), Saturation.none(len(low)))

    @classmethod
    def of_log(
        cls, log: Log, levers: Sequence[Lever], terms: frozenset[str] | None, link: Link, *, from_off: bool
    ) -> Self:
        """What suits a log, and a model of `terms`.

        With `from_off`, an on/off lever is 0 or 1. Fatigue is then carry-over alone, and not also a lingering
        effect.
        """
        centres, scales = np.array(
            [
                (0, lever.high)
                if from_off and lever.low == 0 and lever.levels == (0, lever.high)
                else (lever.centre, lever.scale)
                for lever in levers
            ],
            dtype=np.float64,
        ).T
        # Moving a lever's zero turns one group of terms into others, so it needs all the groups to be open.
        if terms is not None and not {CONSTANT, ADDITIVE} <= terms:
            magnitudes = np.array([max(-lever.low, lever.high) or 1.0 for lever in levers])
            centres, scales = np.zeros(len(levers)), 2.0 ** np.round(np.log2(magnitudes))
        rounds = log.equations(0)
        rewards, controls = log.rewards[rounds], log.controls[rounds]
        link.check(rewards)
        # A wild reward could put the mean far from all the others.
        middle = np.median(rewards) or rewards.mean()
        far_off = abs(middle) > robust_deviation(rewards) and (terms is None or CONSTANT in terms)
        centre = (
            middle * far_off
            if link is IDENTITY
            else link.predictor(np.array(middle if 0 < middle != 1 else rewards.clip(0).mean()))
        )
        spread = controls.std(axis=0) * (np.ptp(controls, axis=0) > 0)
        return cls(
            np.append(centres, np.where(spread > 0, controls.mean(axis=0), controls[0])),
            np.append(scales, np.where(spread > 0, spread, 1.0)),
            Saturation.none(len(levers)),
            float(centre),
        )

    @property
    def levers(self) -> int:
        return len(self.saturation.bends)

    @cached_property
    def matrix(self) -> Floats:
        """What takes (action, 1) to the coded (action, 1)."""
        return coding_matrix(self.centres[: self.levers], self.scales[: self.levers])

    def signals(self, actions: Floats, controls: Floats | None = None, times: Ints | None = None) -> Floats:
        """The coded (action, 1, controls, season) of each round."""
        p = self.levers
        coded = None if controls is None else (controls - self.centres[p:]) / self.scales[p:]
        if coded is not None and times is not None and self.season.harmonics:
            coded = np.column_stack([coded, self.season.columns(times)])
        return signals_of((self.saturation(actions) - self.centres[:p]) / self.scales[:p], coded)

    def response(self, design: LagDesign, coefficients: Floats) -> Response:
        """What `coefficients` stand for, in the units of the actions and the rewards."""
        tensor = design.tensor(coefficients, self.matrix)
        tensor[0, -1, -1] += self.reward_centre
        return response_of(tensor)
