"""What a noise model is."""

from typing import NamedTuple, Protocol, Self

from latent_bandits.base.arrays import Floats
from latent_bandits.estimation.moments import Moments
from latent_bandits.estimation.regression import Equations
from latent_bandits.model.terms.term import Regressors


class Components(NamedTuple):
    """Residuals, net of each unit's mean, split up. Each part has a number for each equation.

    Attributes:
        common: The level that all units share.
        own: How far a unit's own level has moved.
        shocks: What else the units share in a round, which does not last.
    """

    common: Floats
    own: Floats
    shocks: Floats


class Scores(NamedTuple):
    """What intervals need of the noise.

    Attributes:
        covariance: That of Xᵀe, by the sandwich estimate.
        level_slopes: How the last common level falls as each coefficient rises.
        level_variance: That level's error, given the coefficients.
    """

    covariance: Floats
    level_slopes: Floats
    level_variance: float = 0.0


class Noise(Protocol):
    """The part of an estimator that turns equations into moments. Each sweeps out the units' baselines."""

    @property
    def shifts(self) -> tuple[int, ...]:
        """The times at which the baseline jumped."""
        ...

    @property
    def has_memory(self) -> bool:
        """Whether it drifts or is correlated, and so could be mistaken for effects that last."""
        ...

    def moments(self, equations: Equations, design: Regressors, targets: Floats, folds: int) -> list[Moments]:
        """Of blocks of consecutive rounds, transformed so that their errors are independent."""
        ...

    def refitted(self, equations: Equations, residuals: Floats, levers: Floats) -> Self:
        """With its settings fitted to the first column of `residuals`. Others are draws of its error."""
        ...

    def components(self, equations: Equations, residuals: Floats) -> Components: ...

    def persistence(self, equations: Equations, residuals: Floats) -> float:
        """The share of its distance from its mean that the common level is to keep in each later round."""
        ...

    def innovations(self, equations: Equations, residuals: Floats) -> tuple[Floats, Floats]:
        """What the rounds before leave unexplained of each residual, and its variance."""
        ...

    def within_units(self, equations: Equations, columns: Floats) -> Floats:
        """`columns`, without the units' levels and with independent errors of one size."""
        ...

    def scores(
        self,
        equations: Equations,
        design: Regressors,
        residuals: Floats,
        own_effects: Floats,
        parameters: float,
    ) -> Scores:
        """`own_effects` were taken off `residuals`, and `parameters` is the effective number fitted."""
        ...
