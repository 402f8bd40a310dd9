"""What a prior is."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, Self, TypeVar

import numpy as np

from latent_bandits.base.arrays import Floats
from latent_bandits.estimation.design import Design
from latent_bandits.estimation.moments import Moments


class Belief(Protocol):
    """What is known of the coefficients, given some moments."""

    @property
    def mean(self) -> Floats:
        """The estimate, which is `gain` · Xᵀr."""
        ...

    @property
    def gain(self) -> Floats: ...

    @property
    def bias(self) -> Floats | float:
        """The covariance of the error that the prior causes by pulling the estimate towards zero."""
        ...


@dataclass(frozen=True, eq=False)
class Estimate:
    """A belief that is worked out in full."""

    mean: Floats
    gain: Floats
    bias: Floats | float = 0.0


class Choices(NamedTuple):
    """Whether the lags and the terms are left open, and whether centred rewards call for the constant."""

    lags: bool = False
    terms: bool = False
    needs_constant: bool = False


BeliefT = TypeVar("BeliefT", bound=Belief, covariant=True)


class Prior(Protocol[BeliefT]):
    """The part of an estimator that turns moments into coefficients. It never sees a log."""

    @property
    def folds(self) -> int:
        """Into how many blocks of consecutive rounds `tuned` wants the moments split."""
        ...

    def tuned(
        self, design: Design, folds: Sequence[Moments], choices: Choices, generator: np.random.Generator
    ) -> tuple[Design, Self]:
        """The part of `design` that the rounds call for, and this prior with its settings fitted to them."""
        ...

    def belief(self, design: Design, moments: Moments) -> BeliefT: ...
