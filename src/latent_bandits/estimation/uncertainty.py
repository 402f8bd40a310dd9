"""How far estimated coefficients, and the value of a plan under them, may be from the truth."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cholesky

from latent_bandits.base.arrays import Floats
from latent_bandits.model.lags import last_rounds
from latent_bandits.model.response import Response
from latent_bandits.model.sequence import ActionSequence
from latent_bandits.model.terms.lag_design import LagDesign, response_of, signals_of


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """The error of the coefficients of `design` is `factor` times a standard normal vector.

    Attributes:
        coding: The matrix that takes (action, 1) to the coded (action, 1) that the coefficients belong to.
    """

    design: LagDesign
    coding: Floats
    factor: Floats

    def standard_errors(self) -> Response:
        """Each coefficient's, in the user's units and in that coefficient's place."""
        variances = np.zeros((self.design.lags + 1, *self.coding.shape))
        for errors in np.array_split(self.factor.T, 1 + self.factor.size // 2**20):
            tensor = self.design.tensor(errors, self.coding)
            tensor[:, 0, :-1, :-1] = (tensor[:, 0, :-1, :-1] + tensor[:, 0, :-1, :-1].swapaxes(1, 2)) / 2
            variances += np.square(tensor).sum(axis=0)
        return response_of(np.sqrt(variances))

    def draw_error(self, generator: np.random.Generator) -> Response:
        """One plausible difference between the estimate and the truth."""
        return self.design.response(
            self.factor @ generator.standard_normal(self.factor.shape[1]), self.coding
        )

    def weights(self, sequence: ActionSequence, history: Floats, after: Floats | None = None) -> Floats:
        """The φ for which `sequence` is worth φᵀθ under the coefficients θ, with controls at their means."""
        lags, levers = self.design.lags, self.design.levers
        listed, turns = sequence.shortened(lags)
        products = _lag_products(listed, last_rounds(history, lags))
        if turns:
            products += turns * _lag_products(
                sequence.cycle, sequence.cycle[np.arange(-lags, 0) % len(sequence.cycle)]
            )
        if after is not None:
            reaching = np.cumsum(last_rounds(listed, lags)[::-1], axis=0)
            products[1:, :, :-1] += np.append(after, 1)[:, None] * reaching[:, None]
        lag, now, then = self.design.columns
        coded = self.coding @ products @ self.coding.T
        return np.where(then <= levers, coded[lag, now, np.minimum(then, levers)], 0.0)

    def spread(self, weights: Floats) -> float:
        """The standard error of `weights`ᵀθ."""
        return float(np.linalg.norm(weights @ self.factor))


def covariance_factor(covariance: Floats) -> Floats:
    """A triangular square root."""
    sizes = np.sqrt(np.abs(covariance.diagonal()))
    correlation = covariance / np.outer(*[np.where(sizes > 0, sizes, 1)] * 2)
    # Rounding can leave a singular covariance slightly indefinite.
    jitter = 1e-12
    while True:
        try:
            factor: Floats = sizes[:, None] * cholesky(correlation + jitter * np.eye(len(sizes)), lower=True)
        except np.linalg.LinAlgError:
            jitter *= 100
        else:
            return factor


def _lag_products(actions: Floats, before: Floats) -> Floats:
    """Σ_t (u_t, 1)(u_{t-k}, 1)ᵀ for k from 0 to the number of rounds in `before`."""
    signals, lags = signals_of(np.concatenate([before, actions])), len(before)
    return np.array([signals[lags:].T @ signals[lags - k : len(signals) - k] for k in range(lags + 1)])
