"""A structure as the prior of an `Estimator`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from latent_bandits.estimation.moments import Moments
from latent_bandits.estimation.priors.posterior import Posterior
from latent_bandits.estimation.priors.protocol import Choices, Estimate, Evidence
from latent_bandits.estimation.priors.structured.fitting import Structured, Summed
from latent_bandits.estimation.priors.structured.structures import (
    LowOrder,
    ParameterGroup,
    SelfTiring,
    Structure,
)
from latent_bandits.model.terms.lag_design import ADDITIVE, CARRY_OVER, CONSTANT, SAME_ROUND, LagDesign

_PASSES, _STEPS, _FIRST_ORDERS, _MOST_MOVES = 3, 6, (2, 4), 5
# Laplace's approximation does not see that the dynamics were themselves chosen to fit, so each has a price.
_NATS_A_PARAMETER = 0.15
# Nor does it see other modes or orders, for which the covariance is widened by this factor.
_WIDENING = 2.0


@dataclass(frozen=True, eq=False)
class Tied:
    """Its belief is the mode, with the covariance of the model that is linear about it."""

    folds: ClassVar[int] = 1
    state: Structured

    @classmethod
    def likeliest(
        cls, design: LagDesign, moments: Moments, choices: Choices, generator: np.random.Generator
    ) -> "Tied":
        """Among levers that tire by themselves, and hidden states of any low order."""
        summed = Summed(design, moments)
        spread = moments.square / moments.rows

        def started(structure: Structure) -> Tied:
            state = Structured.initial(structure, summed.static, spread, centred=choices.signed)
            return cls(replace(state, noise=spread / 3))._refined(summed, _PASSES)

        def evidence(prior: Tied) -> float:
            return prior.log_evidence(design, moments)

        best = max(
            (started(LowOrder.drawn(design.levers, generator, n)) for n in _FIRST_ORDERS), key=evidence
        )
        for _ in range(_MOST_MOVES):
            others = [
                replace(best.state, structure=one) for one in best.state.structure.neighbours(generator)
            ]
            held, best = best, max(best, *(cls(one)._refined(summed, 2) for one in others), key=evidence)
            if evidence(best) < evidence(held) + 1:
                break
        return max(best, started(SelfTiring.none(design.levers)), key=evidence)

    def tuned(
        self, design: LagDesign, folds: Sequence[Moments], choices: Choices, generator: np.random.Generator
    ) -> tuple[LagDesign, Self]:
        return design, self._refined(Summed(design, folds[0]), 2)

    def belief(self, design: LagDesign, moments: Moments) -> Estimate:
        summed, state = Summed(design, moments), self.state
        posterior = self._posterior(summed)
        jacobian = summed.jacobian(state.structure)[:, posterior.active]
        pulled = jacobian @ posterior.inverse
        gain, shrinkage = pulled @ jacobian.T, (pulled * posterior.precisions) @ pulled.T
        bias = posterior.noise_variance * (shrinkage + (_WIDENING - 1) * gain)
        return Estimate(summed.coefficients(state.static, state.structure), gain, bias)

    def findings(self, design: LagDesign, moments: Moments) -> Evidence:
        groups = {
            ADDITIVE: {ParameterGroup.DIRECT, ParameterGroup.LINGERING},
            SAME_ROUND: {ParameterGroup.SAME_ROUND},
        }
        terms = {CONSTANT, CARRY_OVER, *(term for term, own in groups.items() if own - {*self.state.absent})}
        return Evidence(frozenset(terms) & design.terms, self.log_evidence(design, moments))

    def log_evidence(self, design: LagDesign, moments: Moments) -> float:
        """Over that of no effect at all."""
        summed = Summed(design, moments)
        flat = np.isinf(self.state.variances(summed.static)[: summed.static.unknowns])
        nothing = moments.keeping(np.flatnonzero(flat))
        floor = -moments.rows / 2 * np.log(moments.square + 1e-300)
        if flat.any():
            floor = Posterior(nothing, np.full(flat.sum(), np.inf)).log_evidence
        price = _NATS_A_PARAMETER * np.count_nonzero(self.state.anchor)
        return float(self._posterior(summed).log_evidence - floor - price)

    def _posterior(self, summed: Summed) -> Posterior:
        return self.state.posterior(
            summed.static, summed.linearised(self.state.static, self.state.structure)
        )[0]

    def _refined(self, summed: Summed, passes: int) -> Self:
        state, static = self.state, summed.static
        for _ in range(passes):
            state = state.descended(summed, 0 * state.unknowns, _STEPS)
            linearised = summed.linearised(state.static, state.structure)
            state = state.with_groups_drawn(static, linearised, None).rescaled(static, linearised)
        return type(self)(state.descended(summed, 0 * state.unknowns, _STEPS))
