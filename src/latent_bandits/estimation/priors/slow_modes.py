"""Room in the prior for slow real poles.

A prior that takes the lags to be independent expects their effects to cancel in a sum. A slow real pole is
many small effects of one sign, or of alternating signs, and adds up to far more. So each entry of the
response gets one more coefficient for each of two such shapes.
"""

from dataclasses import dataclass

import numpy as np

from latent_bandits.base.arrays import Floats
from latent_bandits.estimation.moments import Moments
from latent_bandits.estimation.priors.posterior import Posterior, groups_of
from latent_bandits.model.terms.lag_design import LagDesign

POLES = (0.88, -0.88)


class SlowModes:
    """The columns of a design, followed by those of the modes, pole by pole.

    Attributes:
        groups: The group of the entry that each mode of one pole belongs to.
    """

    def __init__(self, design: LagDesign) -> None:
        first = design.narrowed(0).unknowns
        self.groups = groups_of(design)[design.columns[0] == 1]
        profiles = [pole ** np.arange(design.lags) * np.sqrt(1 - pole**2) for pole in POLES]
        self.shapes = np.zeros((design.unknowns, len(POLES) * len(self.groups)))
        self.shapes[first:] = np.kron(np.transpose(profiles), np.eye(len(self.groups)))

    def widened(self, moments: Moments) -> Moments:
        own, mixed = len(self.shapes), moments.gram @ self.shapes
        # Filled in place, since `np.block` would copy this large matrix twice for each draw.
        gram = np.empty((sum(self.shapes.shape),) * 2)
        gram[:own, :own], gram[:own, own:] = moments.gram, mixed
        gram[own:, :own], gram[own:, own:] = mixed.T, self.shapes.T @ mixed
        return Moments(
            gram, np.append(moments.cross, moments.cross @ self.shapes), moments.square, moments.rows
        )


@dataclass(frozen=True, eq=False)
class ModalBelief:
    """A posterior on widened moments, seen through the design's own columns."""

    modes: SlowModes
    posterior: Posterior

    @property
    def noise_variance(self) -> float:
        return self.posterior.noise_variance

    @property
    def mean(self) -> Floats:
        return self._narrowed(self.posterior.mean)

    @property
    def gain(self) -> Floats:
        spread = self._active_shapes
        return spread @ self.posterior.inverse @ spread.T

    @property
    def bias(self) -> Floats:
        pulled = self._active_shapes @ self.posterior.inverse
        return self.noise_variance * (pulled * self.posterior.precisions) @ pulled.T

    @property
    def _active_shapes(self) -> Floats:
        return np.column_stack([np.eye(len(self.modes.shapes)), self.modes.shapes])[:, self.posterior.active]

    def draw(self, generator: np.random.Generator) -> Floats:
        return self._narrowed(self.posterior.draw(generator))

    def errors(self, weights: Floats) -> Floats:
        """The standard error of φᵀθ for each row φ of `weights`."""
        return self.posterior.errors(np.column_stack([weights, weights @ self.modes.shapes]))

    def _narrowed(self, coefficients: Floats) -> Floats:
        own = len(self.modes.shapes)
        return coefficients[:own] + self.modes.shapes @ coefficients[own:]
