"""What a prior is."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, Self, TypeVar

import numpy as np
from scipy.linalg import pinvh
from scipy.special import chdtrc

from latent_bandits.base.arrays import Floats
from latent_bandits.estimation.moments import Moments
from latent_bandits.model.terms.lag_design import LagDesign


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
    """What a prior is to settle.

    Attributes:
        needs_constant: The rewards are centred, so the constant must stay.
        signed: Every lever moves to both sides of 0, like a plant's inputs and unlike promotions or spends.
        keep: Little has changed since the last tuning, so its settings may stay.
        thorough: This is the last tuning, which the intervals rest on.
    """

    lags: bool = False
    terms: bool = False
    needs_constant: bool = False
    signed: bool = False
    keep: bool = False
    thorough: bool = False


class Evidence(NamedTuple):
    """The groups of terms that the log supports, and the nats by which it favours any effect over none."""

    terms: frozenset[str]
    evidence: float


def wald_findings(design: LagDesign, moments: Moments, belief: Belief) -> Evidence:
    """For a prior that has no test of its own. A p-value of 0.05 counts as one nat."""
    effects = (design.columns[1] < design.levers) | (design.columns[2] < design.levers)
    mean, gain = belief.mean[effects], belief.gain[np.ix_(effects, effects)]
    inverse, rank = pinvh(gain, return_rank=True)
    noise = moments.squared_error(belief.mean) / max(moments.rows - design.unknowns, 1)
    chance = chdtrc(max(rank, 1), mean @ inverse @ mean / noise)
    return Evidence(design.terms, -math.log(max(chance, 1e-300)) - 2)


BeliefT = TypeVar("BeliefT", bound=Belief, covariant=True)


class Prior(Protocol[BeliefT]):
    """The part of an estimator that turns moments into coefficients. It never sees a log."""

    @property
    def folds(self) -> int:
        """Into how many blocks of consecutive rounds `tuned` wants the moments split."""
        ...

    def tuned(
        self, design: LagDesign, folds: Sequence[Moments], choices: Choices, generator: np.random.Generator
    ) -> tuple[LagDesign, Self]:
        """The part of `design` that the rounds call for, and this prior with its settings fitted to them."""
        ...

    def belief(self, design: LagDesign, moments: Moments) -> BeliefT: ...

    def findings(self, design: LagDesign, moments: Moments) -> Evidence: ...

    def log_evidence(self, design: LagDesign, moments: Moments) -> float:
        """How likely the rewards are, less a constant, for comparing two codings of the same rounds."""
        ...
