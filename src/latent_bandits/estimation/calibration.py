"""Bringing a fitted model into line with experiments.

Each is one more observation, and a Kalman update takes it in. Where it is further from the log than their
errors allow, the log is taken to be confounded: the size of that lever's effect gets the doubt that is
missing.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from latent_bandits.base.arrays import Floats
from latent_bandits.model.links import IDENTITY
from latent_bandits.model.log import Log
from latent_bandits.model.reward_model import Quantity, RewardModel

_LINEARISATIONS, _MOST_ROUNDS = 4, 20_000


class Experiment(NamedTuple):
    """Holding `lever` at level + change, and not at `level`, adds `lift` to a round of the average unit."""

    lever: int
    level: float
    change: float
    lift: float
    error: float

    def by(self, model: RewardModel, usual: Floats) -> Quantity:
        """The lift as `model` has it, with the other levers at `usual`."""
        low, high = np.tile(usual, (2, model.memory + 1, 1))
        low[:, self.lever], high[:, self.lever] = self.level, self.level + self.change
        average = model.average_unit()
        return average.total(high) - average.total(low)


def calibrated(model: RewardModel, log: Log, test: Experiment) -> RewardModel:
    """An effect that was left out stays out, and so a curve keeps its shape."""
    usual, start = log.actions.mean(axis=0), model.coefficients
    # With this factor, an error is a gradient.
    bare = replace(model, factor=np.eye(len(start)))
    own = test.by(replace(bare, link=IDENTITY), usual).error != 0
    moved = own & (start != 0)
    lift = test.by(bare, usual)
    variance = float(np.square(lift.error @ model.factor).sum())

    scaling = start * moved
    if (scaling @ lift.error) ** 2 <= variance:  # too small an effect to be scaled
        scaling = moved * (model.factor @ (lift.error @ model.factor))
    if not scaling @ lift.error:
        return model
    missing = max((test.lift - lift.value) ** 2 - variance - test.error**2, 0) ** 0.5
    factor = model.factor.copy()
    if missing:
        # The doubts about its shape and its course in time were shares of the size that the log gave it.
        factor[own] *= min((abs(test.lift) + test.error) / (abs(lift.value) or test.error), 1)
    # The first coefficient is the constant, which keeps the log's total reward as it was.
    total = bare.earned(log, np.arange(0, len(log), len(log) // _MOST_ROUNDS + 1)).error[: len(start)]
    scaling[0] -= total @ scaling / total[0]
    factor, coefficients = np.column_stack([factor, scaling * missing / (scaling @ lift.error)]), start

    for _ in range(_LINEARISATIONS):
        lift = test.by(replace(bare, coefficients=coefficients), usual)
        errors = lift.error @ factor
        gain = (start != 0) * (factor @ errors)
        # The effects that stay out leave their part of the update to the lever's size.
        gain += scaling * (errors @ errors - gain @ lift.error) / (scaling @ lift.error)
        gain /= errors @ errors + test.error**2
        coefficients = start + gain * (test.lift - lift.value + lift.error @ (coefficients - start))
    factor = np.column_stack([factor - np.outer(gain, errors), gain * test.error])
    return replace(model, coefficients=coefficients, factor=factor)
