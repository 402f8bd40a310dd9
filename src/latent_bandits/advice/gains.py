"""What a plan gains over fair baselines, as far as the log can vouch for it.

A fair baseline keeps the same rules as the plan, and spends as much where a total binds.

A plan that is best under the estimates θ̂ also collects their errors. For an error e drawn afresh, θ̂ + τe and
θ̂ - e/τ are independent, so planning on the first and valuing on the second is unbiased. What that takes off
the value, averaged over draws, is the selection bias.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields
from functools import cached_property, partial, reduce
from operator import add
from typing import NamedTuple, Self

import numpy as np

from latent_bandits.advice.forecasting import NetValue, QuadraticValuation, Shift, UnitForecaster
from latent_bandits.advice.search import PlanSearch, spent
from latent_bandits.advice.support import Support
from latent_bandits.base import progress
from latent_bandits.base.arrays import Bools, Floats
from latent_bandits.base.deadline import Deadline
from latent_bandits.base.intervals import LEVEL, Interval, half_width
from latent_bandits.base.seeds import stream
from latent_bandits.fitting.model import Model
from latent_bandits.model.sequence import ActionSequence
from latent_bandits.planning.auto import QUICK_EFFORT, Replanner
from latent_bandits.planning.constant import best_constant, best_constant_within
from latent_bandits.planning.nearest import nearest_plan
from latent_bandits.planning.problem import Problem
from latent_bandits.rules.constraints import Total

_DRAWS, _TAU = 24, 0.5
_FIRST_EFFORT, _PLAIN_EFFORT = 0.3, 0.03
_VALUED_ROUNDS, _MOST_CONSTANTS = 30_000, 128
_REPLAYS, _SECOND_REPLAYS, _SECOND_ROUNDS = 8, 32, 1680
_SAME_SPEND, _BINDING = 0.002, 0.01


class Baselines:
    """Those of one unit's `plan`, which caution made of `bold`.

    `thoroughness` scales the replays and the draws, which units can share.
    """

    def __init__(
        self,
        search: PlanSearch,
        support: Support,
        plan: ActionSequence,
        bold: ActionSequence,
        thoroughness: float = 1.0,
    ) -> None:
        self.bold = bold
        self.search, self.support, self.plan, self._thoroughness = search, support, plan, thoroughness

    @cached_property
    def constant(self) -> tuple[Floats | None, ActionSequence]:
        """The best action to play in every round in which it may be, and the schedule that does so.

        If no constant action keeps the rules, the even schedule stands in.
        """
        if self.search.is_plain:
            action = self._plain_constant()
            return action, self.support.with_weekdays(self._held(action))
        if found := best_constant_within(self.search.problem, self._actions):
            return found[0], ActionSequence.listed(found[1])
        return None, self.even

    def _plain_constant(self) -> Floats:
        """That of the closest quadratic problem, or one of a few others if the exact model prefers it."""
        forecaster, allowed, horizon = self.search.forecaster, self.search.allowed, len(self.plan)
        closest, valuation = best_constant(self.search.problem), forecaster.valuation
        if isinstance(valuation, QuadraticValuation) or not horizon:
            return closest
        most = min(
            _VALUED_ROUNDS // horizon + 1, _MOST_CONSTANTS if valuation is forecaster.if_available else 8
        )
        others = allowed.vectors if allowed.size <= most else np.unique(self.plan.expand(0, most), axis=0)
        return max(
            [closest, *others],
            key=lambda action: valuation.of(self.support.with_weekdays(self._held(action))).value,
        )

    @cached_property
    def even(self) -> ActionSequence:
        """As much of each lever as the plan has, spread over the rounds in which it is free."""
        axes = np.eye(self.search.problem.levers)
        return self._nearest(self._evenly, [Total(axis, at_least=0) for axis in axes])

    def replays(self) -> list[ActionSequence]:
        """Stretches of the log, scaled to the plan's spend where that binds, and brought within the rules.

        There are none if the log is a fair baseline as it stands.
        """
        search = self.search
        if search.is_plain or (not search.rules and search.forecaster.calendar is None):
            return []
        (low, free), replays = self._floor, []
        binding = [total for _, total in search.totals if self.binds(total)]
        for played in search.forecaster.logged_stretches(max(round(_REPLAYS * self._thoroughness), 2)):
            target = np.where(free, played, low)
            for total in reversed(binding):
                target = self._scaled(target, total)
            replays.append(self._nearest(target, binding))
        return replays

    def binds(self, total: Total) -> bool:
        """Whether what is left of it would not pay for one more level of some lever."""
        assert total.at_most is not None
        left = total.at_most - spent(total, self._actions)
        return bool(left < max(self.search.steps(total).max() * (1 - 1e-6), _BINDING * abs(total.at_most)))

    def selection_bias(self) -> tuple[float, float]:
        """How far the fitted values of the bold plan and of the best constant action overstate them.

        Under rules the constant action is taken to have none, which errs on the safe side.
        """
        search, problem, generator = self.search, self.search.problem, stream(self.search.seed, 2)
        plan, effort = self.bold, QUICK_EFFORT / 2
        if search.is_plain:  # its problem is not quite the one that the plan was made for
            plan, effort = Replanner((), _FIRST_EFFORT).solve(problem, search.seed).sequence, _PLAIN_EFFORT
        replanner, seed = Replanner([plan], effort), generator if search.is_plain else search.seed
        chosen, draws = [plan, *self._constants(problem)], max(round(_DRAWS * self._thoroughness), 1)
        biases = np.zeros((draws, 2))
        with progress.task("Checking the gain", draws) as advance:
            for bias, error in zip(biases, self._errors(generator), strict=False):
                shifted = search.shifted(Shift(_TAU * error, fitted_only=True))
                others = [replanner.solve(shifted, seed).sequence, *self._constants(shifted)]
                for place, (mine, other) in enumerate(zip(chosen, others, strict=True)):
                    fitted, tempting = (own.value(other) - own.value(mine) for own in (problem, shifted))
                    bias[place] = (tempting - fitted) / _TAU**2 - fitted
                advance(1)
        of_plan, of_constant = biases.mean(axis=0).tolist()
        return of_plan, of_constant

    def _errors(self, generator: np.random.Generator) -> Iterator[Floats]:
        """Standard normal draws. They come in opposite pairs for a plain search, which always has all 24."""
        while True:
            yield (error := generator.standard_normal(self.search.forecaster.predictor.errors))
            if self.search.is_plain:
                yield -error

    def _constants(self, problem: Problem) -> list[ActionSequence]:
        """The best constant schedule, where it is quick to find."""
        return [self._held(best_constant(problem))] if problem.is_plain else []

    def _held(self, action: Floats) -> ActionSequence:
        return ActionSequence.tiled(action[None], len(self.plan))

    @cached_property
    def _actions(self) -> Floats:
        return self.plan.expand()

    @cached_property
    def _floor(self) -> tuple[Floats, Bools]:
        """For each round and lever, its least level, and whether it may have another."""
        low, high = self.search.problem.coded.bounds
        return low, high > low

    @cached_property
    def _evenly(self) -> Floats:
        low, free = self._floor
        return np.asarray(low + free * (self._actions - low).sum(axis=0) / np.maximum(free.sum(axis=0), 1))

    def _nearest(self, target: Floats, totals: Sequence[Total]) -> ActionSequence:
        """Within the rules, and with as much of each of `totals` as the plan has."""
        problem = self.search.problem
        problem = problem.with_constraints(
            [*problem.constraints, *map(self._same_spend, totals)], problem.past
        )
        return ActionSequence.listed(nearest_plan(problem, target, self._actions, self.search.seed))

    def _same_spend(self, total: Total) -> Total:
        planned = spent(total, self._actions)
        room = max(self.search.steps(total).min() / 2, _SAME_SPEND * abs(planned))
        return Total(total.weights, at_least=planned - room, at_most=planned + room)

    def _scaled(self, target: Floats, total: Total) -> Floats:
        """With the levers that `total` counts raised or lowered alike, until it is the plan's."""
        weights, low = np.asarray(total.weights), self._floor[0]
        above = np.maximum(target - low, 0)
        if not (has := spent(total, above)) > 0:
            return np.where(weights != 0, self._evenly, target)
        wanted = spent(total, self._actions) - spent(total, low)
        return np.where(weights != 0, low + above * wanted / has, target)


@dataclass(frozen=True, eq=False)
class Gain:
    """A difference in value, which can be summed over units.

    Attributes:
        shared_error: Weights on the standard normal errors that the units share.
        own_variance: That of the rest of the error.
        unfounded: The part that comes from levels or weekdays that the log never tried.
        cost: What the schedules are expected to cost.
        saved: The difference in costs, which is the gain if the levers do nothing.
        doubts: How many of the plans go where the log shows nothing, or could not be checked.
    """

    fitted: float
    shared_error: Floats
    own_variance: float
    unfounded: float
    bias: float
    cost: float
    saved: float
    rounding: float
    doubts: int

    def __add__(self, other: Self) -> Self:
        return type(self)(*(getattr(self, own.name) + getattr(other, own.name) for own in fields(self)))

    @property
    def variance(self) -> float:
        return float(np.square(self.shared_error).sum() + self.own_variance)

    def interval(self, model: Model) -> Interval:
        """Its lower end is without the selection bias, and without any part that is unfounded.

        A posterior mean needs no deduction if its prior is right, so only the estimate of least squares has
        one.
        """
        fitted, margin = (
            size if abs(size) > self.rounding else 0.0
            for size in (self.fitted, half_width(LEVEL) * math.sqrt(self.variance))
        )
        # Two plans that the data cannot tell apart in any way collect the same errors.
        unbiased = fitted - max(self.bias, 0.0) * (margin > 0)
        estimate = fitted if model.fit.method == "bayes" else unbiased
        low, high = unbiased - margin - max(self.unfounded, 0.0), estimate + margin - min(self.unfounded, 0.0)
        if self.doubts or model.context.in_doubt:
            low, high = -math.inf, math.inf
        elif model.context.shows_no_effect:
            low, high = min(low, self.saved), max(high, self.saved)
        return Interval(estimate, low, high)


class Appraisal:
    """What one unit's schedules are worth on average."""

    def __init__(
        self, forecaster: UnitForecaster, support: Support, *sequences: ActionSequence, rounding: float = 0.0
    ) -> None:
        self.forecaster, self._rounding = forecaster, rounding if forecaster.horizon else math.inf
        values, self._unfounded = [forecaster.valuation.of(own) for own in sequences], 0.0
        for sequence, whole in zip(sequences, values, strict=True):
            if (covered := support.covered(sequence)) is not sequence:
                self._unfounded += (whole.value - forecaster.valuation.of(covered).value) / len(sequences)
        self._value, self.doubted = NetValue.mean(values), not all(map(support.identifies, sequences))

    def over(self, other: "Appraisal", bias: float = 0.0) -> Gain:
        return self._gain(other._value, other._unfounded, bias)

    def over_log(self, bias: float = 0.0) -> Gain:
        """Over going on as the unit's log did, whatever the rules."""
        return self._gain(self.forecaster.valuation.as_logged, 0.0, bias)

    def _gain(self, rival: NetValue, unfounded: float, bias: float) -> Gain:
        shared, own = np.split(self._value.error - rival.error, [self.forecaster.shared_errors])
        return Gain(
            fitted=self._value.value - rival.value,
            shared_error=shared,
            own_variance=float(own @ own),
            unfounded=self._unfounded - unfounded,
            bias=bias,
            cost=self._value.cost,
            saved=rival.cost - self._value.cost,
            rounding=self._rounding + 1e-14 * abs(self._value.value),
            doubts=int(self.doubted),
        )


class Gains(NamedTuple):
    """What a headline needs of one unit's plan. Those of several units add up.

    Attributes:
        within_rules: Over going on as the log did, within the rules and at the same spend.
        as_logged: Over going on as the log did, whatever the rules.
        second: `within_rules`, by the model's second estimate.
        bold: `as_logged`, for the bold plan.
        departures: In how many ways the plan leaves the log.
    """

    within_rules: Gain
    as_logged: Gain
    second: float
    bold: float
    departures: int

    @classmethod
    def total(cls, parts: Iterable["Gains"]) -> "Gains":
        return cls(*(reduce(add, own) for own in zip(*parts, strict=True)))


class GainEstimator:
    """Compares a plan that was chosen on the estimates with others, net of costs."""

    def __init__(self, baselines: Baselines) -> None:
        self.baselines, search, plan = baselines, baselines.search, baselines.plan
        self.forecaster = forecaster = search.forecaster.at_real_costs
        self._appraised = partial(Appraisal, forecaster, baselines.support, rounding=search.problem.tolerance)
        self._plan = self._appraised(plan)
        self._plan_bias = self._constant_bias = 0.0
        self._bold = (self._plan if baselines.bold is plan else self._appraised(baselines.bold)).over_log()
        # Without its log, a model cannot say how far its prior has already allowed for the selection.
        if len(plan) and (forecaster.log is not None or forecaster.model.fit.method != "bayes"):
            bias, self._constant_bias = baselines.selection_bias()
            # A plan collects errors in proportion to those that it is exposed to.
            exposure = self._plan.over_log().variance / self._bold.variance if self._bold.variance else 1.0
            self._plan_bias = bias * math.sqrt(min(exposure, 1))
            # Ctrl-C cuts the replanning short, and then the bias is unknown.
            self._plan.doubted |= Deadline().passed

    def over_constant(self) -> Gain:
        return self._plan.over(
            self._appraised(self.baselines.constant[1]), self._plan_bias - self._constant_bias
        )

    @cached_property
    def over_log(self) -> Gains:
        baselines, forecaster = self.baselines, self.forecaster
        as_logged, replays = self._plan.over_log(self._plan_bias), baselines.replays()
        within_rules = self._plan.over(self._appraised(*replays), self._plan_bias) if replays else as_logged
        checked = (
            forecaster if forecaster.horizon <= _SECOND_ROUNDS or replays else forecaster.over(_SECOND_ROUNDS)
        )
        usual = [own.expand() for own in replays] or checked.logged_stretches(_SECOND_REPLAYS)
        second = checked.second_gain(baselines.plan.expand(0, checked.horizon), usual)
        departures = len(list(baselines.support.departures(baselines.plan, "")))
        return Gains(
            within_rules,
            as_logged,
            second * forecaster.horizon / max(checked.horizon, 1),
            self._bold.fitted,
            departures,
        )

    def over(self, own: ActionSequence) -> Gain:
        """Over a schedule that was chosen without the model."""
        return self._plan.over(self._appraised(own), self._plan_bias)

    def between(self, first: ActionSequence, second: ActionSequence) -> Gain:
        """Of one schedule over another that was chosen in the same way."""
        return self._appraised(first).over(self._appraised(second))
