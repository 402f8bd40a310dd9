"""A reward model seen as a response: quadratic, in the reward's units, and the same in every round."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from latent_bandits.base.arrays import Floats
from latent_bandits.base.numerics import covariance_factor
from latent_bandits.model.coding import Coding, Saturation
from latent_bandits.model.links import IDENTITY
from latent_bandits.model.log import Log, unit_means
from latent_bandits.model.response import Response
from latent_bandits.model.reward_model import RewardModel
from latent_bandits.model.terms.conditions import Controls
from latent_bandits.model.terms.lag_design import (
    CARRY_OVER,
    CONSTANT,
    LagDesign,
    recoded,
    response_of,
    tensor_of,
)
from latent_bandits.model.terms.term import Regressors, TermSum

_MOST_ROUNDS = 5000
# Where the log's actions leave the closest response open, it is the tangent.
_RIDGE = 1e-3


@dataclass(frozen=True, eq=False)
class QuadraticModel(RewardModel):
    """A model of one unit, whose one term is its `design`."""

    @classmethod
    def of_response(cls, response: Response, design: LagDesign, matrix: Floats, factor: Floats) -> Self:
        """`factor` is for the coefficients of `design`, in actions that `matrix` has coded."""
        scales = 1 / matrix.diagonal()[:-1]
        coding = Coding(-matrix[:-1, -1] * scales, scales, Saturation.none(design.levers))
        coefficients = design.coefficients_of(recoded(tensor_of(response), np.asarray(np.linalg.inv(matrix))))
        return cls.of_one_unit(IDENTITY, TermSum((design,)), coding, coefficients, factor)

    @property
    def design(self) -> LagDesign:
        return self.terms.of_kind(LagDesign)[0][0]

    @cached_property
    def response(self) -> Response:
        return self.coding.response(self.design, self.coefficients)

    def with_controls(self, means: Floats, effects: Floats) -> RewardModel:
        """The whole model, where the controls only add to the response."""
        own = self.coding
        coding = replace(
            own, centres=np.append(own.centres, means), scales=np.append(own.scales, 1 + 0 * means)
        )
        terms, factor = (
            TermSum((self.design, Controls(len(means)))),
            np.pad(self.factor, [(0, len(means)), (0, 0)]),
        )
        return RewardModel.of_one_unit(IDENTITY, terms, coding, np.append(self.coefficients, effects), factor)

    def error_tensor(self, draw: Floats) -> Floats:
        """What the errors `draw` add to the response's tensor."""
        return self.design.tensor(self.factor @ draw, self.coding.matrix)

    def narrowed(self, lags: int) -> Self:
        """Without the later lags, and with no more errors than it has coefficients."""
        design = self.design.narrowed(lags)
        factor = self.factor[: design.unknowns]
        if len(factor) < self.errors:
            factor = covariance_factor(factor @ factor.T)
        return self.of_one_unit(
            IDENTITY, TermSum((design,)), self.coding, self.coefficients[: design.unknowns], factor
        )

    def standard_errors(self) -> Response:
        """Each coefficient's, in the user's units and in that coefficient's place."""
        variances = np.zeros((self.memory + 1, *self.coding.matrix.shape))
        for errors in np.array_split(self.factor.T, 1 + self.factor.size // 2**20):
            tensor = self.design.tensor(errors, self.coding.matrix)
            tensor[:, 0, :-1, :-1] = (tensor[:, 0, :-1, :-1] + tensor[:, 0, :-1, :-1].swapaxes(1, 2)) / 2
            variances += np.square(tensor).sum(axis=0)
        return response_of(np.sqrt(variances))

    def markov_errors(self) -> Floats:
        """The error of each of the response's Markov parameters, along one more axis."""
        scales, errors = self.coding.scales, self.factor[self.design.has(CARRY_OVER)]
        by_lag = errors.reshape(self.memory, self.levers, self.levers, self.errors * bool(len(errors)))
        return by_lag / np.outer(scales, scales)[..., None]


def closest_quadratic(model: RewardModel, log: Log, curved: Sequence[bool]) -> tuple[QuadraticModel, Floats]:
    """That of an average unit where the log ends, and the change in its reward per unit of each control.

    It has the same errors as `model`. Under a link or a curve it is the least-squares fit to the model's own
    predictions for the log's actions.
    """
    p, groups = model.levers, model.terms.of_kind(LagDesign)[0][0].terms
    design = LagDesign(tuple(curved), model.memory, groups)
    both = np.column_stack([model.coefficients, model.factor])
    tangent = design.coefficients_of(model.steady_expansion(both.T).tangent()).T
    controls = model.coefficients[model.terms.columns_of(Controls)]
    units = np.unique(log.units)
    levels = model.levels(units, log.times.max(keepdims=True))
    coding = Coding(model.coding.centres[:p], model.coding.scales[:p], Saturation.none(p))
    if model.is_straight:
        fitted, slope, coding = tangent, 1.0, replace(coding, reward_centre=float(levels.mean()))
    else:
        fitted, slope = _projected(model, log, levels, design, coding, tangent)
    quadratic = QuadraticModel.of_one_unit(IDENTITY, TermSum((design,)), coding, fitted[:, 0], fitted[:, 1:])
    return quadratic, slope * controls / model.coding.scales[p:]


def _projected(
    model: RewardModel, log: Log, levels: Floats, design: LagDesign, coding: Coding, tangent: Floats
) -> tuple[Floats, float]:
    """The coefficients with their error factor beside them, and the link's mean slope."""
    link, rounds, log = model.link, log.equations(0), replace(log, actions=model.coding.relative(log))
    rounds = rounds[:: -(-len(rounds) // _MOST_ROUNDS)]

    def rows_of(columns: Regressors, own: Coding) -> Floats:
        usual = unit_means(own.coded(log.actions)[:, :-1], log.units)
        controls = np.broadcast_to(own.centres[own.levers :], (len(log), len(own.centres) - own.levers))
        signals, places = own.without_gaps(replace(log, controls=controls), model.memory, usual)
        signals[:, -1] = np.nan
        return columns.rows(signals, places[rounds])

    bent, rows = rows_of(model.terms, replace(model.coding, sizes=None)), rows_of(design, coding)
    shared = bent @ model.coefficients
    shared += link.predictor(link.mean(levels + shared.mean()).mean(keepdims=True)) - shared.mean()
    means, slopes = link.mean(shared), link.slope(shared)
    tangent = tangent * slopes.mean()
    targets = np.column_stack([means, slopes[:, None] * (bent @ model.factor)])
    ridge = np.diag(np.where(design.has(CONSTANT), 1e-12, _RIDGE * len(rounds)))
    # Lags that are only in doubt keep their estimate of 0.
    change, reached = np.zeros_like(tangent), design.narrowed(model.reach).unknowns
    near = rows[:, :reached]
    change[:reached] = np.linalg.solve(
        near.T @ near + ridge[:reached, :reached], near.T @ (targets - rows @ tangent)
    )
    return tangent + change, float(slopes.mean())
