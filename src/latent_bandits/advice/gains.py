"""What a plan gains over other ways to play, corrected for selection bias."""

import math

import numpy as np

from latent_bandits.advice.model import Model
from latent_bandits.base import progress
from latent_bandits.base.arrays import Floats
from latent_bandits.base.deadline import Deadline
from latent_bandits.base.seeds import stream
from latent_bandits.estimation.design import response_of, tensor_of
from latent_bandits.estimation.uncertainty import Interval, half_width
from latent_bandits.model.action_sets import ActionSet
from latent_bandits.model.sequence import ActionSequence
from latent_bandits.planning.constant import best_constant
from latent_bandits.planning.periodic.planner import Periodic
from latent_bandits.planning.problem import Problem

LEVEL = 0.9
_PAIRS, _NUDGE = 12, 0.5
_FIRST_EFFORT, _REPLAN_EFFORT = 0.3, 0.03


class GainEstimator:
    """Compares plans for one horizon of a model, net of costs.

    A plan that is best under least-squares estimates θ̂ also collects their errors. For an error e drawn
    afresh, θ̂ + τe and θ̂ - e/τ are independent, so planning on the first and valuing on the second is honest.
    What that takes off the value, averaged over draws, is deducted from every gain. A posterior mean needs no
    deduction: its prior has already taken off what choosing by the data adds.

    Attributes:
        response: The fitted response less the costs.
        constant: The best action to play in every round.
    """

    def __init__(
        self, model: Model, horizon: int, action_set: ActionSet, costs: Floats, history: Floats, seed: int
    ) -> None:
        self._model, self._history = model, history
        self._after = np.array(model.context.mean_action)
        self._tensor = tensor_of(model.fit.response)
        self._tensor[0, -1, :-1] -= costs
        self.response = response_of(self._tensor)
        self._problem = Problem.of(self.response, horizon, action_set, history, self._after)
        self.constant = best_constant(self._problem)
        self.promises = not any(caveat.grave for caveat in model.context.caveats)
        self._plan_selection_bias = self._constant_selection_bias = 0.0
        if horizon and model.fit.method != "bayes":
            self._plan_selection_bias, self._constant_selection_bias = self._selection_bias(seed)
            # Ctrl-C cuts the replanning short, and then the selection bias is unknown.
            self.promises &= not Deadline().passed

    def over_constant(self, plan: ActionSequence) -> Interval:
        return self._gain(
            plan, self._held(self.constant), self._plan_selection_bias - self._constant_selection_bias
        )

    def over_log(self, plan: ActionSequence) -> Interval:
        """Over earning in each round what the log's own actions earned on average."""
        practice, horizon = self._model.context.practice, self._problem.horizon
        mean = self._held(np.array(practice.mean_action))
        return self._gain(
            plan,
            mean,
            self._plan_selection_bias,
            horizon * practice.excess,
            horizon * np.array(practice.excess_weights),
        )

    def over(self, plan: ActionSequence, own: ActionSequence) -> Interval:
        """Over a schedule that was chosen without the model."""
        return self._gain(plan, own, self._plan_selection_bias)

    def _gain(
        self,
        plan: ActionSequence,
        rival: ActionSequence,
        selection_bias: float,
        excess: float = 0.0,
        excess_weights: Floats | float = 0.0,
    ) -> Interval:
        fit = self._model.fit
        fitted = self._problem.value(plan) - self._problem.value(rival) - excess
        margin = half_width(LEVEL) * fit.uncertainty.spread(
            self._weights(plan) - self._weights(rival) - excess_weights
        )
        # What is within rounding is nothing.
        fitted, margin = (size if abs(size) > self._problem.tolerance else 0.0 for size in (fitted, margin))
        # Two plans that the data cannot tell apart in any way collect the same errors.
        honest = fitted - max(selection_bias, 0.0) * (margin > 0)
        half_range = margin if self.promises else math.inf
        return Interval(honest, honest - half_range, honest + half_range)

    def _selection_bias(self, seed: int) -> tuple[float, float]:
        """How far the fitted values of the best plan and of the best constant action overstate them."""
        problem, uncertainty, generator = self._problem, self._model.fit.uncertainty, stream(seed, 2)
        best = Periodic(_FIRST_EFFORT).solve(problem, seed).sequence
        honest = []
        with progress.task("Checking the gain", _PAIRS) as advance:
            for _ in range(_PAIRS):
                drawn = uncertainty.factor @ generator.standard_normal(uncertainty.factor.shape[1])
                for error in (drawn, -drawn):
                    nudged = self._tensor + _NUDGE * uncertainty.design.tensor(error, uncertainty.coding)
                    other = Problem.of(
                        response_of(nudged), problem.horizon, problem.action_set, self._history, self._after
                    )
                    choices = (
                        Periodic(_REPLAN_EFFORT, best).solve(other, generator).sequence,
                        self._held(best_constant(other)),
                    )
                    honest.append(
                        [problem.value(one) - self._weights(one) @ error / _NUDGE for one in choices]
                    )
                advance(1)
        plan, constant = np.mean(honest, axis=0)
        return problem.value(best) - float(plan), problem.value(self._held(self.constant)) - float(constant)

    def _held(self, action: Floats) -> ActionSequence:
        return ActionSequence.tiled(action[None], self._problem.horizon)

    def _weights(self, sequence: ActionSequence) -> Floats:
        return self._model.fit.uncertainty.weights(sequence, self._history, self._after)
