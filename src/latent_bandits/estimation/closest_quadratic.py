"""A fitted model as a response: quadratic, in the reward's units, and for an average unit."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from latent_bandits.base.arrays import Floats
from latent_bandits.estimation.predictor import Predictor
from latent_bandits.estimation.regression import Regression
from latent_bandits.estimation.uncertainty import Uncertainty, covariance_factor
from latent_bandits.model.levers import Lever
from latent_bandits.model.links import IDENTITY
from latent_bandits.model.log import Log
from latent_bandits.model.response import Response
from latent_bandits.model.saturation import Saturation
from latent_bandits.model.terms.lag_design import CONSTANT, LagDesign

_MOST_ROUNDS = 5000
# Where the log's actions leave the closest response open, it is the tangent.
_RIDGE = 1e-3


def closest_quadratic(
    predictor: Predictor, log: Log, levers: Sequence[Lever]
) -> tuple[Response, Uncertainty, Floats]:
    """The response at the end of the log, its error, and the change in reward per unit of each control.

    Under a link or saturation it is the least-squares fit to the model's own predictions for the log's
    actions.
    """
    exact, coding = predictor.design, predictor.coding
    design = LagDesign(
        tuple(lever.curved for lever in levers), exact.lags, exact.terms, log.controls.shape[1]
    )
    places = {column: place for place, column in enumerate(map(tuple, exact.columns.T.tolist()))}
    twins = np.array([places.get(column, -1) for column in map(tuple, design.columns.T.tolist())])
    coefficients, factor = (
        np.concatenate([part, np.zeros_like(part[:1])])[twins]
        for part in (predictor.coefficients, predictor.factor)
    )
    controls = design.columns[2] > design.levers
    if predictor.link is not IDENTITY or coding.saturation:
        coefficients, factor = _projected(predictor, log, design, coefficients, factor)
        coding = replace(coding, reward_centre=0.0)
    else:
        coding = replace(coding, reward_centre=float(_last_levels(predictor, log).mean()))
    if factor.shape[0] < factor.shape[1]:
        factor = covariance_factor(factor @ factor.T)
    return (
        coding.response(design, coefficients),
        Uncertainty(design, coding.matrix, factor),
        coefficients[controls] / coding.scales[design.levers :],
    )


def _last_levels(predictor: Predictor, log: Log) -> Floats:
    units = np.unique(log.units)
    return predictor.levels(units, np.full(len(units), log.times.max()))


def _projected(
    predictor: Predictor, log: Log, design: LagDesign, coefficients: Floats, factor: Floats
) -> tuple[Floats, Floats]:
    link, exact, coding = predictor.link, predictor.design, predictor.coding
    rounds = log.equations(0)
    rounds = rounds[:: -(-len(rounds) // _MOST_ROUNDS)]
    straight = replace(coding, saturation=Saturation.none(design.levers))
    bent, rows = (
        own.rows(regression.signals, regression.places[rounds]) * (own.columns[2] <= own.levers)
        for own, regression in (
            (exact, Regression(log, coding, exact.lags)),
            (design, Regression(log, straight, exact.lags)),
        )
    )
    shared, levels = bent @ predictor.coefficients, _last_levels(predictor, log)
    shared += link.predictor(link.mean(levels + shared.mean()).mean(keepdims=True)) - shared.mean()
    means, slopes = link.mean(shared), link.slope(shared)
    tangent = np.column_stack([coefficients, factor]) * slopes.mean()
    targets = np.column_stack([means, slopes[:, None] * (bent @ predictor.factor)])
    ridge = np.diag(np.where(design.has(CONSTANT), 1e-12, _RIDGE * len(rounds)))
    fitted = tangent + np.linalg.solve(rows.T @ rows + ridge, rows.T @ (targets - rows @ tangent))
    return fitted[:, 0], fitted[:, 1:]
