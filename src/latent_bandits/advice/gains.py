"""What a plan gains over other ways to play, as far as the log can vouch for it."""

import math

import numpy as np

from latent_bandits.advice.context import NO_EFFECT
from latent_bandits.advice.model import Model
from latent_bandits.advice.outlook import Outlook
from latent_bandits.advice.support import Support
from latent_bandits.advice.valuation import QuadraticValuation, Worth
from latent_bandits.base import progress
from latent_bandits.base.arrays import Floats
from latent_bandits.base.deadline import Deadline
from latent_bandits.base.seeds import stream
from latent_bandits.estimation.uncertainty import Interval, half_width
from latent_bandits.model.sequence import ActionSequence
from latent_bandits.planning.constant import best_constant
from latent_bandits.planning.periodic.planner import Periodic
from latent_bandits.planning.result import Plan

LEVEL = 0.9
_PAIRS, _NUDGE = 12, 0.5
_FIRST_EFFORT, _REPLAN_EFFORT = 0.3, 0.03
_VALUED_ROUNDS, _MOST_CONSTANTS = 30_000, 128


class GainEstimator:
    """Compares one plan with others, net of costs.

    A plan that is best under the estimates θ̂ also collects their errors. For an error e drawn afresh, θ̂ + τe
    and θ̂ - e/τ are independent, so planning on the first and valuing on the second is unbiased. What that
    takes off the value, averaged over draws, is the selection bias, which is deducted from every gain.

    A posterior mean would need no deduction if its prior were right, and all of it if the prior did nothing.
    So its estimate loses half, and its interval covers both cases.

    Attributes:
        constant: The best action to play in every round.
        keeps_weekdays: Whether that action gives way on weekdays on which the log never varied a lever.
        promises: False under a grave warning, or if the plan goes where the log shows nothing.
    """

    def __init__(self, model: Model, outlook: Outlook, support: Support, plan: Plan, seed: int) -> None:
        self._outlook, self._support, self._plan = outlook, support, plan
        self._problem = outlook.problem(plan.action_set)
        self.constant = self._best_constant()
        self.keeps_weekdays = bool((np.nan_to_num(support.held - self.constant) != 0).any())
        self.promises = not any(caveat.grave for caveat in model.context.caveats)
        self.promises &= support.identifies(plan.sequence)
        self._may_do_nothing = any(caveat.code == NO_EFFECT for caveat in model.context.caveats)
        self._plan_bias = self._constant_bias = 0.0
        self._shrunk = model.fit.method == "bayes"
        # A model from a file of version 1 keeps the gains that it was saved with.
        if plan.horizon and (outlook.predictor is not None or not self._shrunk):
            self._plan_bias, self._constant_bias = self._selection_bias(seed)
            # Ctrl-C cuts the replanning short, and then the bias is unknown.
            self.promises &= not Deadline().passed

    def over_constant(self) -> Interval:
        held = self._support.with_weekdays(self._held(self.constant))
        return self._gain(self._both_worths(held), self._plan_bias - self._constant_bias)

    def over_log(self) -> Interval:
        """Over going on as the unit's log did."""
        logged = self._outlook.valuation.as_logged()
        return self._gain((logged, logged), self._plan_bias)

    def over(self, own: ActionSequence) -> Interval:
        """Over a schedule that was chosen without the model."""
        return self._gain(self._both_worths(own), self._plan_bias)

    def _both_worths(self, sequence: ActionSequence) -> tuple[Worth, Worth]:
        """As it stands, and without the part that leaves the log."""
        worth, inside = self._outlook.valuation.of(sequence), self._support.projected(sequence)
        return worth, worth if inside is sequence else self._outlook.valuation.of(inside)

    def _gain(self, rivals: tuple[Worth, Worth], bias: float) -> Interval:
        plans = self._both_worths(self._plan.sequence)
        whole, inside = (self._interval(plan, rival, bias) for plan, rival in zip(plans, rivals, strict=True))
        estimate, low, high = (
            min(whole.estimate, inside.estimate),
            min(whole.low, inside.low),
            max(whole.high, inside.high),
        )
        if not self.promises:
            return Interval(estimate, -math.inf, math.inf)
        if self._may_do_nothing:
            saved = rivals[0].cost - plans[0].cost
            low, high = min(low, saved), max(high, saved)
        return Interval(estimate, low, high)

    def _interval(self, plan: Worth, rival: Worth, bias: float) -> Interval:
        fitted, margin = (
            plan.value - rival.value,
            half_width(LEVEL) * float(np.linalg.norm(plan.error - rival.error)),
        )
        # What is within rounding is nothing.
        rounding = self._problem.tolerance + 1e-15 * abs(plan.value)
        fitted, margin = (size if abs(size) > rounding else 0.0 for size in (fitted, margin))
        # Two plans that the data cannot tell apart in any way collect the same errors.
        unbiased = fitted - max(bias, 0.0) * (margin > 0)
        estimate = max((unbiased + fitted) / 2, min(fitted, 0.0)) if self._shrunk else unbiased
        return Interval(estimate, unbiased - margin, (fitted if self._shrunk else unbiased) + margin)

    def _best_constant(self) -> Floats:
        closest, valuation, plan = best_constant(self._problem), self._outlook.valuation, self._plan
        if isinstance(valuation, QuadraticValuation) or not plan.horizon:
            return closest
        most = min(
            _VALUED_ROUNDS // plan.horizon + 1, _MOST_CONSTANTS if valuation is self._outlook.objective else 8
        )
        others = (
            plan.action_set.vectors
            if plan.action_set.size <= most
            else np.unique(plan.sequence.expand(0, most), axis=0)
        )
        return max(
            [closest, *others],
            key=lambda action: valuation.of(self._support.with_weekdays(self._held(action))).value,
        )

    def _selection_bias(self, seed: int) -> tuple[float, float]:
        """How far the fitted values of the best plan and of the best constant action overstate them."""
        problem, outlook, generator = self._problem, self._outlook, stream(seed, 2)
        uncertainty, best = outlook.uncertainty, Periodic(_FIRST_EFFORT).solve(problem, seed).sequence
        unbiased, fitted = [], outlook.fitted_columns
        with progress.task("Checking the gain", _PAIRS) as advance:
            for _ in range(_PAIRS):
                drawn = fitted * (uncertainty.factor @ generator.standard_normal(uncertainty.factor.shape[1]))
                for error in (drawn, -drawn):
                    other = outlook.problem(
                        problem.action_set, _NUDGE * uncertainty.design.tensor(error, uncertainty.coding)
                    )
                    choices = (
                        Periodic(_REPLAN_EFFORT, best).solve(other, generator).sequence,
                        self._held(best_constant(other)),
                    )
                    weights = (uncertainty.weights(one, outlook.history, outlook.after) for one in choices)
                    unbiased.append(
                        [
                            problem.value(one) - own @ error / _NUDGE
                            for one, own in zip(choices, weights, strict=True)
                        ]
                    )
                advance(1)
        plan, constant = np.mean(unbiased, axis=0)
        return problem.value(best) - float(plan), problem.value(self._held(best_constant(problem))) - float(
            constant
        )

    def _held(self, action: Floats) -> ActionSequence:
        return ActionSequence.tiled(action[None], self._problem.horizon)
