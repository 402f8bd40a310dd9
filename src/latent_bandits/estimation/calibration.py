"""Bringing a fitted model into line with experiments.

They are further observations, which an iterated Kalman update takes in together. Where a lever's are further
from the log than the errors allow, the log is taken to be confounded, and the size of that lever's effect
gets the doubt that is missing.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from latent_bandits.base.arrays import Bools, Floats
from latent_bandits.base.intervals import LEVEL, half_width
from latent_bandits.model.links import IDENTITY
from latent_bandits.model.log import Log
from latent_bandits.model.reward_model import Quantity, RewardModel
from latent_bandits.model.terms.moving_effect import MovingEffect
from latent_bandits.model.terms.saturation import HillCurve
from latent_bandits.model.terms.term import TermSum

_LINEARISATIONS, _DAMPING, _MOST_ROUNDS, _FARTHEST = 10, 0.6, 20_000, 3.0
_WIDE = 10.0


class Experiment(NamedTuple):
    """Holding `lever` at level + change, and not at `level`, adds `lift` to a round of the average unit."""

    lever: int
    level: float
    change: float
    lift: float
    error: float

    def by(self, model: RewardModel, usual: Floats) -> Quantity:
        """The lift as `model` has it, with the other levers at `usual`."""
        return model.average_unit().lift(self.lever, self.level, self.level + self.change, usual)


class _Calibration:
    """A point is a vector like the model's coefficients, in which a curve's shape may have moved."""

    def __init__(self, model: RewardModel, log: Log, signals: Floats, tests: Sequence[Experiment]) -> None:
        self._model, self._signals, self._tests, self._usual = model, signals, tests, log.actions.mean(axis=0)
        self._lifts, self._levers = np.array([(own.lift, own.lever) for own in tests]).T
        self._start = start = model.coefficients
        # A test is of the effect at large, unless the log has shown that to move.
        self._seen = ~model.terms.columns_of(MovingEffect) | (start != 0)
        self._own = (self._predicted(replace(model, link=IDENTITY))[1] != 0) & self._seen
        self._free = self._own.any(axis=0) | (start != 0) | model.terms.columns_of(HillCurve)
        rounds = np.arange(0, len(log), len(log) // _MOST_ROUNDS + 1)
        self._total = replace(model, factor=np.eye(len(start))).earned(log, rounds).error[: len(start)]

    def run(self, errors: Floats) -> tuple[RewardModel, Floats]:
        """Given the tests' standard errors. Also returns by how many of those each is still missed."""
        factor, point = self._with_confounding(errors), self._start
        for share in [1.0, *[_DAMPING] * _LINEARISATIONS]:
            model, stretch = self._at(point)
            lifts, slopes = self._predicted(model)
            slopes *= stretch * self._seen
            loadings = slopes @ factor
            gain = (
                self._free[:, None]
                * np.linalg.solve(loadings @ loadings.T + np.diag(errors**2), loadings @ factor.T).T
            )
            target = self._start + gain @ (self._lifts - lifts + slopes @ (point - self._start))
            point = point + share * (target - point)
        model, stretch = self._at(point)
        factor = stretch[:, None] * np.column_stack([factor - gain @ loadings, gain * errors])
        return replace(model, factor=factor), (self._lifts - self._predicted(model)[0]) / errors

    def _with_confounding(self, errors: Floats) -> Floats:
        """The factor, with a column for each tested lever that scales its effect by the likeliest doubt."""
        (lifts, slopes), factor, columns = self._predicted(self._model), self._model.factor, []
        slopes *= self._seen
        for lever in np.unique(self._levers):
            tests = self._levers == lever
            loadings = slopes[tests] @ factor
            precision = np.linalg.inv(loadings @ loadings.T + np.diag(errors[tests] ** 2))
            scaling = self._scaling(self._own[tests].any(axis=0), slopes[tests][0])
            moves = slopes[tests] @ scaling
            if (information := moves @ precision @ moves) > 0:
                change = moves @ precision @ (self._lifts - lifts)[tests] / information
                # A log that is clearly off says nothing of the size. Its shape must not bend to meet the
                # test.
                is_off = change**2 * information > half_width(LEVEL) ** 2
                columns.append(
                    scaling * (_WIDE * change if is_off else max(change**2 - 1 / information, 0) ** 0.5)
                )
        return np.column_stack([factor, *columns])

    def _scaling(self, own: Bools, slopes: Floats) -> Floats:
        """The change that doubles an effect, or a likely one if it is too small for that."""
        factor, scaling = self._model.factor, self._start * own
        if (scaling @ slopes) ** 2 <= np.square(slopes @ factor).sum():
            scaling = own * (self._start != 0) * (factor @ (slopes @ factor))
        # The first coefficient is the constant, which keeps the log's total reward as it was.
        scaling[0] -= self._total @ scaling / self._total[0]
        return np.asarray(scaling)

    def _at(self, point: Floats) -> tuple[RewardModel, Floats]:
        """The model there, and how far each of its coefficients moves with the point's."""
        terms, coefficients, stretch = [], point.copy(), np.ones(len(point))
        for term, span in self._model.terms.spans:
            if isinstance(term, HillCurve) and (size := self._start[span.start]):
                shape = slice(span.start + 1, span.stop)
                change = (point[shape] / size).clip(-_FARTHEST, _FARTHEST)
                term = term.shaped(term.shape + change, self._signals, self._model.memory)
                coefficients[shape], stretch[shape] = 0, point[span.start] / size
            terms.append(term)
        # What a doubtful moving effect might add is a share of the effect, which may have shrunk.
        for term, span in self._model.terms.of_kind(MovingEffect):
            own = self._own[self._levers == term.lever].any(axis=0) & (self._start != 0)
            if own.any() and not self._seen[span].any():
                stretch[span] = min(math.hypot(*point[own]) / math.hypot(*self._start[own]), 1)
        return replace(self._model, terms=TermSum(tuple(terms)), coefficients=coefficients), stretch

    def _predicted(self, model: RewardModel) -> tuple[Floats, Floats]:
        """The lifts, and their gradients."""
        found = [own.by(replace(model, factor=np.eye(len(self._start))), self._usual) for own in self._tests]
        return np.array([own.value for own in found]), np.array([own.error for own in found])


def calibrated(model: RewardModel, log: Log, signals: Floats, tests: Sequence[Experiment]) -> RewardModel:
    """`signals` are those to which the model's curves were shaped."""
    calibration, errors = _Calibration(model, log, signals, tests), np.array([own.error for own in tests])
    model, misses = calibration.run(errors)
    # Tests of one lever that contradict each other cannot all be as precise as they claim.
    levers = np.array([own.lever for own in tests])
    spare = np.bincount(levers)[levers] - 1
    excess = np.where(spare > 0, np.bincount(levers, misses**2)[levers] / np.maximum(spare, 1), 0)
    return calibration.run(errors * np.sqrt(np.maximum(excess, 1)))[0] if (excess > 1).any() else model
