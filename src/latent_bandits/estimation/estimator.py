"""The one way from a log to effects, which `fit`, `learn`, the policies and studies share."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Generic

import numpy as np
from scipy.linalg import cholesky

from latent_bandits.base.arrays import Floats, Ints
from latent_bandits.base.errors import InputError
from latent_bandits.base.seeds import stream
from latent_bandits.base.threads import single_threaded_blas
from latent_bandits.estimation.coding import Coding
from latent_bandits.estimation.design import MAX_UNKNOWNS, TERMS, Design
from latent_bandits.estimation.priors.protocol import Belief, BeliefT, Choices, Prior
from latent_bandits.estimation.regression import MIN_EQUATIONS, Regression
from latent_bandits.estimation.result import Fit, Holdout
from latent_bandits.estimation.running import RunningEstimate
from latent_bandits.estimation.uncertainty import Uncertainty, score_covariance
from latent_bandits.model.action_sets import ActionSet
from latent_bandits.model.levers import Lever, observe_lever
from latent_bandits.model.log import MAX_LAGS, Log

_FIRST_CEILING = 80
_UNKNOWNS_PER_ROW = 2
_BLOCKS = 8
# Below this many multiplications, BLAS threads make a fit several times slower.
_THREADED_WORK = 5e9


@dataclass(frozen=True)
class Estimator(Generic[BeliefT]):
    """`fit` takes a whole log, and `start` follows a run as it is played.

    Attributes:
        lags: None leaves them to the prior, and so for `terms`.
        method: What a fit says made it.
        skipped: The rounds at the start of a stretch that give no equation, beyond the first `lags`.
    """

    prior: Prior[BeliefT]
    lags: int | None = None
    terms: frozenset[str] | None = None
    method: str = "bayes"
    skipped: int = 0

    def start(self, action_set: ActionSet, *, at_rest: bool) -> RunningEstimate[BeliefT]:
        """An estimate of no rounds yet, with `lags` lags.

        If the run starts `at_rest`, each lever was as near zero as it can be, and the first rounds count too.
        Otherwise they give no equation, and nothing is recoded, as in the paper.
        """
        design = self._design(tuple(len(levels) > 2 for levels in action_set.levels), 0)
        coding = Coding.of_action_set(action_set) if at_rest else Coding.plain(action_set.levers)
        rest = np.clip(0, *action_set.bounds) if at_rest else None
        return RunningEstimate(self.prior, Choices(terms=self.terms is None), design, coding, rest)

    def fit(self, log: Log, names: Sequence[str]) -> Fit:
        """Tuned on the first 80% of the rounds, scored on the others, and then fitted on all."""
        if len(log) < MIN_EQUATIONS:
            raise InputError(
                f"Too few rounds to fit: it takes at least {MIN_EQUATIONS}, but the log has {len(log)}."
            )
        levers = tuple(map(observe_lever, names, log.actions.T))
        if all(lever.low == lever.high for lever in levers):
            raise InputError(
                "The actions never vary, so the log says nothing of their effects. Vary a lever."
            )
        regression = Regression(log, Coding.of_log(log, levers, self.terms))
        design = self._design(tuple(lever.curved for lever in levers), log.controls.shape[1])
        regression.require_equations(design.lags + self.skipped)
        work = len(log) * design.narrowed(self.lags or _FIRST_CEILING).unknowns ** 2
        with single_threaded_blas() if work < _THREADED_WORK else nullcontext():
            return self._fitted(regression, levers, *self._chosen(regression, design))

    def _design(self, curved: tuple[bool, ...], controls: int) -> Design:
        design = Design(curved, self.lags or 1, self.terms or frozenset(TERMS), controls)
        design.check_size()
        return design

    def _tuned(self, regression: Regression, design: Design) -> tuple[Design, Prior[BeliefT]]:
        parts = np.array_split(regression.choosing(design.lags), self.prior.folds)
        choices = Choices(self.lags is None, self.terms is None, regression.coding.reward_centre != 0)
        return self.prior.tuned(
            design, [regression.moments(design, part) for part in parts], choices, stream(0)
        )

    def _chosen(self, regression: Regression, design: Design) -> tuple[Design, Prior[BeliefT]]:
        if self.lags is not None:
            return self._tuned(regression, design)
        unknowns = min(max(_UNKNOWNS_PER_ROW * len(regression.training(0)), 600), MAX_UNKNOWNS)

        def ceiling(design: Design, wanted: int) -> int:
            return max(min(wanted, regression.affordable_lags(), design.most_lags(unknowns), MAX_LAGS), 1)

        design = design.narrowed(ceiling(design, _FIRST_CEILING))
        while True:
            chosen, prior = self._tuned(regression, design)
            longer = chosen.narrowed(ceiling(chosen, 2 * design.lags))
            reached = chosen.lags >= 0.9 * design.lags and longer.lags > design.lags
            if not reached or not _predicts_better(regression, prior, chosen, longer):
                return chosen, prior
            design = longer

    def _fitted(
        self, regression: Regression, levers: tuple[Lever, ...], design: Design, prior: Prior[Belief]
    ) -> Fit:
        log, coding, first = regression.log, regression.coding, design.lags + self.skipped
        training, testing = regression.training(first), regression.testing(first)
        trained = regression.moments(design, training)
        predicted = regression.predict(design, prior.belief(design, trained).mean, testing)
        moments = trained + regression.moments(design, testing)
        estimate = prior.belief(design, moments)
        factor = _error_factor(regression, design, estimate, moments.gram, np.append(training, testing))
        return Fit(
            response=coding.response(design, estimate.mean),
            levers=levers,
            method=self.method,
            rows=len(log),
            holdout=Holdout.of(testing, log.rewards[testing], predicted + coding.reward_centre),
            control_means=coding.centres[len(levers) :],
            control_effects=estimate.mean[design.columns[2] > design.levers] / coding.scales[len(levers) :],
            uncertainty=Uncertainty(design, coding.matrix, factor),
        )


def _predicts_better(regression: Regression, prior: Prior[Belief], shorter: Design, longer: Design) -> bool:
    """Whether more lags clearly help on the last quarter of the training rounds, fitted on the rest.

    A long memory can pass slow drift off as an effect, which fools the likelihood but not later rounds.
    """
    rounds = regression.choosing(longer.lags)
    earlier, later = np.split(rounds, [3 * len(rounds) // 4])
    moments, errors = regression.moments(longer, earlier), []
    for design in (shorter, longer):
        coefficients = prior.belief(design, moments.keeping(longer.places(design))).mean
        errors.append((regression.rewards[later] - regression.predict(design, coefficients, later)) ** 2)
    gains = [block.sum() for block in np.array_split(errors[0] - errors[1], _BLOCKS)]
    return bool(np.mean(gains) > 2 * np.std(gains, ddof=1) / np.sqrt(_BLOCKS))


def _error_factor(
    regression: Regression, design: Design, estimate: Belief, gram: Floats, rounds: Ints
) -> Floats:
    """A triangular square root of the sandwich covariance."""
    residuals = regression.rewards[rounds] - regression.predict(design, estimate.mean, rounds)
    parameters = float(np.vdot(estimate.gain, gram))
    scores = score_covariance(design, regression.signals, residuals, rounds, gram, parameters)
    covariance = estimate.gain @ scores @ estimate.gain + estimate.bias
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
