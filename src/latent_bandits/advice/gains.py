"""What a plan gains over other ways to play, as far as the log can vouch for it."""

import math
from dataclasses import dataclass, fields
from functools import cached_property, partial
from typing import Self

import numpy as np

from latent_bandits.advice.baselines import Baselines
from latent_bandits.advice.goal import LEVEL
from latent_bandits.advice.model import Model
from latent_bandits.advice.outlook import Outlook
from latent_bandits.advice.support import Support
from latent_bandits.advice.valuation import Worth
from latent_bandits.base.arrays import Floats
from latent_bandits.base.deadline import Deadline
from latent_bandits.base.intervals import Interval, half_width
from latent_bandits.model.sequence import ActionSequence


@dataclass(frozen=True, eq=False)
class Gain:
    """A difference in value, which can be summed over units.

    Each array has an entry for the schedules as they stand, and one without the parts that leave the log.

    Attributes:
        shared_error: Weights on the standard normal errors that the units share.
        own_variance: That of the rest of the error.
        cost: What the schedules are expected to cost.
        saved: The difference in costs, which is the gain if the levers do nothing.
        doubts: How many of the plans go where the log shows nothing, or could not be checked.
    """

    fitted: Floats
    shared_error: Floats
    own_variance: Floats
    bias: float
    cost: float
    saved: float
    rounding: float
    doubts: int

    def __add__(self, other: Self) -> Self:
        return type(self)(*(getattr(self, own.name) + getattr(other, own.name) for own in fields(self)))

    @property
    def variance(self) -> float:
        return float(np.square(self.shared_error[0]).sum() + self.own_variance[0])

    def interval(self, model: Model) -> Interval:
        """The selection bias is deducted, and the lower of the two entries counts.

        A posterior mean would need no deduction if its prior were right, and all of it if the prior did
        nothing. So its estimate loses half, and its interval covers both cases.
        """
        margin = half_width(LEVEL) * np.sqrt(np.square(self.shared_error).sum(axis=1) + self.own_variance)
        fitted, margin = (np.where(np.abs(size) > self.rounding, size, 0.0) for size in (self.fitted, margin))
        # Two plans that the data cannot tell apart in any way collect the same errors.
        estimate = top = unbiased = fitted - max(self.bias, 0.0) * (margin > 0)
        if model.fit.method == "bayes":
            estimate, top = np.maximum((unbiased + fitted) / 2, np.minimum(fitted, 0.0)), fitted
        low, high = float((unbiased - margin).min()), float((top + margin).max())
        if self.doubts or model.context.in_doubt:
            low, high = -math.inf, math.inf
        elif model.context.shows_no_effect:
            low, high = min(low, self.saved), max(high, self.saved)
        return Interval(float(estimate.min()), low, high)


class Appraisal:
    """What one unit's schedules are worth on average: as they stand, and without what leaves the log."""

    def __init__(
        self, outlook: Outlook, support: Support, *sequences: ActionSequence, rounding: float = 0.0
    ) -> None:
        self.outlook, self._rounding = outlook, rounding if outlook.horizon else math.inf
        whole, within = [], []
        for sequence in sequences:
            whole.append(worth := outlook.valuation.of(sequence))
            inside = support.projected(sequence)
            within.append(worth if inside is sequence else outlook.valuation.of(inside))
        self._worths = Worth.mean(whole), Worth.mean(within)
        self.doubted = not all(map(support.identifies, sequences))

    def over(self, other: "Appraisal", bias: float = 0.0) -> Gain:
        return self._gain(other._worths, bias)

    def over_log(self, bias: float = 0.0) -> Gain:
        """Over going on as the unit's log did, whatever the rules."""
        worth = self.outlook.valuation.as_logged()
        return self._gain((worth, worth), bias)

    def _gain(self, others: tuple[Worth, Worth], bias: float) -> Gain:
        pairs = list(zip(self._worths, others, strict=True))
        errors = np.array([mine.error - other.error for mine, other in pairs])
        shared, own = np.hsplit(errors, [self.outlook.shared_errors])
        return Gain(
            fitted=np.array([mine.value - other.value for mine, other in pairs]),
            shared_error=shared,
            own_variance=np.square(own).sum(axis=1),
            bias=bias,
            cost=self._worths[0].cost,
            saved=others[0].cost - self._worths[0].cost,
            rounding=self._rounding + 1e-14 * abs(self._worths[0].value),
            doubts=int(self.doubted),
        )


class GainEstimator:
    """Compares a plan that was chosen on the estimates with others, net of costs."""

    def __init__(self, baselines: Baselines) -> None:
        outlook, plan, rounding = baselines.search.outlook, baselines.plan, baselines.search.problem.tolerance
        self.outlook, self.baselines = outlook, baselines
        self._appraised = partial(Appraisal, outlook, baselines.support, rounding=rounding)
        self._plan = self._appraised(plan)
        self._plan_bias = self._constant_bias = 0.0
        # A model from a file of version 1 keeps the gains that it was saved with.
        if len(plan) and (outlook.log is not None or outlook.model.fit.method != "bayes"):
            self._plan_bias, self._constant_bias = baselines.selection_bias()
            # Ctrl-C cuts the replanning short, and then the bias is unknown.
            self._plan.doubted |= Deadline().passed

    def over_constant(self) -> Gain:
        return self._plan.over(
            self._appraised(self.baselines.constant[1]), self._plan_bias - self._constant_bias
        )

    @cached_property
    def over_log(self) -> Gain:
        """Over going on as the unit's log did."""
        if replays := self.baselines.replays():
            return self._plan.over(self._appraised(*replays), self._plan_bias)
        return self._plan.over_log(self._plan_bias)

    def over(self, own: ActionSequence) -> Gain:
        """Over a schedule that was chosen without the model."""
        return self._plan.over(self._appraised(own), self._plan_bias)

    def between(self, first: ActionSequence, second: ActionSequence) -> Gain:
        """Of one schedule over another that was chosen in the same way."""
        return self._appraised(first).over(self._appraised(second))
