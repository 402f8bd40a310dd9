"""What a plan is compared with, and how much of its value comes from its having been chosen.

A fair baseline keeps the same rules as the plan, and spends as much where a total binds.

A plan that is best under the estimates θ̂ also collects their errors. For an error e drawn afresh, θ̂ + τe and
θ̂ - e/τ are independent, so planning on the first and valuing on the second is unbiased. What that takes off
the value, averaged over draws, is the selection bias.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from latent_bandits.advice.search import PlanSearch, spent
from latent_bandits.advice.support import Support
from latent_bandits.advice.valuation import QuadraticValuation
from latent_bandits.base import progress
from latent_bandits.base.arrays import Bools, Floats
from latent_bandits.base.seeds import stream
from latent_bandits.model.sequence import ActionSequence
from latent_bandits.planning.auto import QUICK_EFFORT, Replanner
from latent_bandits.planning.constant import best_constant, best_constant_within
from latent_bandits.planning.nearest import nearest_plan
from latent_bandits.planning.problem import Problem
from latent_bandits.rules.constraints import Total

_DRAWS, _TAU = 24, 0.5
_FIRST_EFFORT, _PLAIN_EFFORT = 0.3, 0.03
_VALUED_ROUNDS, _MOST_CONSTANTS = 30_000, 128
_REPLAYS = 8
_SAME_SPEND, _BINDING = 0.002, 0.01


class Baselines:
    """Those of one unit's `plan`. `thoroughness` scales the replays and the draws, which units can share."""

    def __init__(
        self, search: PlanSearch, support: Support, plan: ActionSequence, thoroughness: float = 1.0
    ) -> None:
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
        outlook, allowed, horizon = self.search.outlook, self.search.allowed, len(self.plan)
        closest, valuation = best_constant(self.search.problem), outlook.valuation
        if isinstance(valuation, QuadraticValuation) or not horizon:
            return closest
        most = min(_VALUED_ROUNDS // horizon + 1, _MOST_CONSTANTS if valuation is outlook.if_available else 8)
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
        if search.is_plain or (not search.rules and search.outlook.calendar is None):
            return []
        (low, free), replays = self._floor, []
        binding = [total for _, total in search.totals if self.binds(total)]
        for played in search.outlook.valuation.logged_stretches(max(round(_REPLAYS * self._thoroughness), 2)):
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
        """How far the fitted values of the plan and of the best constant action overstate them.

        Under rules the constant action is taken to have none, which errs on the safe side.
        """
        search, problem, generator = self.search, self.search.problem, stream(self.search.seed, 2)
        plan, effort = self.plan, QUICK_EFFORT / 2
        if search.is_plain:  # its problem is not quite the one that the plan was made for
            plan, effort = Replanner((), _FIRST_EFFORT).solve(problem, search.seed).sequence, _PLAIN_EFFORT
        replanner, seed = Replanner([plan], effort), generator if search.is_plain else search.seed
        chosen, draws = [plan, *self._constants(problem)], max(round(_DRAWS * self._thoroughness), 1)
        biases = np.zeros((draws, 2))
        with progress.task("Checking the gain", draws) as advance:
            for bias, error in zip(biases, self._errors(generator), strict=False):
                shifted = search.shifted(_TAU * error)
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
            yield (error := generator.standard_normal(self.search.errors))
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
