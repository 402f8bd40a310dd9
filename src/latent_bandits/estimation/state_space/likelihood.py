"""The filter's likelihood: its maximum near a given model, and the search for an order and for terms."""

import math
from collections.abc import Set
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from latent_bandits.base.arrays import Bools, Floats
from latent_bandits.estimation.state_space.ho_kalman import balanced
from latent_bandits.estimation.state_space.kernels import add_gradients, run_filter
from latent_bandits.estimation.state_space.parameters import Parameters, Sample, SampledRounds

OPTIONAL_TERMS = frozenset({"constant", "direct", "same_round", "state_weights"})
_FIRST_VARIANCE = 10.0
_SHORTEST_BLOCK, _BLOCKS_PER_UNKNOWN = 4, 6
# The least curvature granted to any direction, since a change of the state's basis has none.
_DAMPING = 30.0
_STEPS_PER_PASS = 10
_NEGLIGIBLE_NATS = 1.0
MAX_ORDER = 12
# The most passes of the optimiser that any one model gets.
_PASSES = 10


@dataclass(frozen=True, eq=False)
class FittedSystem:
    """A stable model with the optional `terms`, and how well it explains a sample.

    Attributes:
        criterion: The loss and the sample's price of the parameters, in nats. Lower is better.
    """

    parameters: Parameters
    terms: frozenset[str]
    criterion: float


def traced(parameters: Parameters, stretch: SampledRounds) -> Floats:
    """The trace of `run_filter`, from a state that is unknown."""
    order = parameters.order
    belief = _FIRST_VARIANCE * np.eye(order + 1, order)
    trace = np.empty((len(stretch.rewards), order + 4, order + 2))
    run_filter(*_packed(parameters), parameters.reward_variance, belief, *stretch, trace)
    return trace


def loss_and_scores(parameters: Parameters, sample: Sample, blocks: int = 1) -> tuple[float, Floats]:
    """½ Σ (ln s_t + e_t² / s_t) over the innovations e_t and their variances s_t, and its gradient.

    The gradient by `parameters.vector` is the sum of the scores: about `blocks` rows, each the share of
    some consecutive rounds.
    """
    order, levers = parameters.B.shape
    dynamics, payoff = _packed(parameters)
    rounds = sum(len(stretch.rewards) for stretch in sample.stretches)
    loss, scores = 0.0, []
    for stretch in sample.stretches:
        trace = traced(parameters, stretch)
        seen = ~np.isnan(stretch.rewards[stretch.settling :])
        errors, precisions = (trace[stretch.settling :, -1, column][seen] for column in (0, 1))
        loss += float(np.sum(errors**2 * precisions - np.log(precisions))) / 2

        count = max(blocks * len(trace) // rounds, 1)
        by_dynamics, by_payoff = np.zeros((count, *dynamics.shape)), np.zeros((count, *payoff.shape))
        by_variance = np.zeros(count)
        add_gradients(dynamics, stretch.actions, trace, stretch.settling, by_dynamics, by_payoff, by_variance)
        parts = (
            by_dynamics[..., :order],
            by_dynamics[..., order : order + levers],
            by_payoff[..., :order],
            by_payoff[..., order:],
            2 * by_dynamics[..., order + levers :] @ parameters.shocks,
            2 * by_variance * parameters.reward_noise,
        )
        scores.append(np.hstack([part.reshape(count, -1) for part in parts]))
    return loss, np.vstack(scores)


def free_entries(parameters: Parameters, sample: Sample, terms: frozenset[str]) -> Bools:
    """Which entries of `parameters.vector` a model with the optional `terms` may use."""
    vector = np.ones(len(parameters.vector))
    free = parameters.with_vector(vector)
    free.shocks[:] = np.tril(free.shocks)
    free.outputs[-1] = "state_weights" in terms
    free.static[:] = np.triu(free.static, 1) + np.diag([*sample.curved, "constant" in terms])
    free.static[:-1, :-1] *= "same_round" in terms
    free.static[:-1, -1] = "direct" in terms
    return vector > 0


def refined(
    start: Parameters, sample: Sample, terms: frozenset[str], passes: int, rival: float = math.inf
) -> FittedSystem:
    """Climb the likelihood from `start`, and give up early if the criterion `rival` is out of reach.

    The scatter of the scores estimates the Fisher information at no further cost. Each pass runs a few
    quasi-Newton steps in the coordinates that whiten it, where one unit is one standard error.
    """
    free = free_entries(start, sample, terms)
    # A change of the state's basis takes n² entries and changes nothing.
    penalty = sample.price(int(free.sum()) - start.order**2, len(sample.rewards))
    parameters = start.with_vector(start.vector * free)
    # A trial step may overflow, and is then refused.
    with np.errstate(all="ignore"):
        loss = math.inf
        for left in reversed(range(passes)):
            parameters, loss, gain = _climbed(parameters, sample, free)
            if gain < _NEGLIGIBLE_NATS or loss + penalty - left * gain > rival:
                break
        if (stable := parameters.stable()) is not parameters:
            loss = loss_and_scores(stable, sample)[0]
    return FittedSystem(stable, terms, loss + penalty if math.isfinite(loss) else math.inf)


def _packed(parameters: Parameters) -> tuple[Floats, Floats]:
    """The kernels' `dynamics` and `payoff`."""
    dynamics = np.hstack([parameters.A, parameters.B, parameters.shocks @ parameters.shocks.T])
    return dynamics, np.hstack([parameters.outputs, parameters.static])


def _climbed(start: Parameters, sample: Sample, free: Bools) -> tuple[Parameters, float, float]:
    """The model after one pass, its loss, and the nats that another pass may be hoped to gain."""
    blocks = min(_BLOCKS_PER_UNKNOWN * int(free.sum()), len(sample.rewards) // _SHORTEST_BLOCK)
    first_loss, scores = loss_and_scores(start, sample, blocks)
    scatter = scores[:, free] - scores[:, free].mean(axis=0)
    information = scatter.T @ scatter
    if not np.isfinite(first_loss + information.sum()):
        return start, math.inf, 0.0
    curvatures, axes = np.linalg.eigh(information)
    whitening = np.zeros((len(free), len(axes)))
    whitening[free] = axes / np.sqrt(curvatures.clip(0) + _DAMPING)
    origin, first_slope = start.vector, scores.sum(axis=0) @ whitening

    def objective(step: Floats) -> tuple[float, Floats]:
        if not step.any():
            return 0.0, first_slope
        loss, scores = loss_and_scores(start.with_vector(origin + whitening @ step), sample)
        slope = scores.sum(axis=0) @ whitening
        if not np.isfinite(loss + slope.sum()):
            return float(len(sample.rewards)), np.zeros(len(step))
        return loss - first_loss, slope

    found = minimize(
        objective,
        np.zeros(len(axes)),
        jac=True,
        method="L-BFGS-B",
        options={"maxiter": _STEPS_PER_PASS, "maxfun": 2 * _STEPS_PER_PASS, "gtol": 0.1},
    )
    gain = 0.0 if found.success else -float(found.fun)
    return start.with_vector(origin + whitening @ found.x), first_loss + float(found.fun), gain


class Search:
    """Moves between models of one sample."""

    def __init__(self, sample: Sample, generator: np.random.Generator) -> None:
        self._sample, self._generator = sample, generator

    def settled(self, start: Parameters, rival: float = math.inf) -> FittedSystem:
        """The best model near `start`, with every optional term."""
        return refined(balanced(start, start.order), self._sample, OPTIONAL_TERMS, _PASSES, rival)

    def with_order(self, best: FittedSystem, order: int) -> FittedSystem:
        """A model with exactly `order` states, from one with no more."""
        while best.parameters.order < order:
            best = self._larger(best)
        # A spare state opens a way out of many a local maximum.
        spare = self._larger(self._larger(best))
        return _better(best, self._smaller(self._smaller(spare)))

    def with_best_order(self, best: FittedSystem) -> FittedSystem:
        """Add states until two in a row do not pay, and then take them away while that may pay.

        An oscillation takes two states, and the first alone may gain nothing.
        """
        tried = best
        while tried.parameters.order < min(best.parameters.order + 2, MAX_ORDER):
            tried = self._larger(tried)
            best = _better(best, tried)
        while tried.parameters.order >= max(best.parameters.order, 2):
            tried = self._smaller(tried, best.criterion)
            best = _better(best, tried)
        return best

    def extended(self, best: FittedSystem) -> FittedSystem:
        """Add states while each one pays: the cheap search, for a model that has had the full one."""
        while best.parameters.order < MAX_ORDER:
            larger = self._larger(best, best.criterion)
            if larger.criterion >= best.criterion:
                break
            best = larger
        return best

    def pruned(self, best: FittedSystem, kept: Set[str] = frozenset()) -> FittedSystem:
        """Without the optional terms that do not pay, other than those `kept`."""
        for term in sorted(best.terms - kept, reverse=True):
            plainer = refined(best.parameters, self._sample, best.terms - {term}, _PASSES, best.criterion)
            best = _better(best, plainer)
        return best

    def _larger(self, model: FittedSystem, rival: float = math.inf) -> FittedSystem:
        return self.settled(model.parameters.grown(self._generator), rival)

    def _smaller(self, model: FittedSystem, rival: float = math.inf) -> FittedSystem:
        return self.settled(balanced(model.parameters, model.parameters.order - 1), rival)


def _better(held: FittedSystem, other: FittedSystem) -> FittedSystem:
    return other if other.criterion < held.criterion else held
