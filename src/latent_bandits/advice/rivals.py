"""What a plan is compared with, and how much of its value comes from its having been chosen.

A plan that is best under the estimates θ̂ also collects their errors. For an error e drawn afresh, θ̂ + τe and
θ̂ - e/τ are independent, so planning on the first and valuing on the second is unbiased. What that takes off
the value, averaged over draws, is the selection bias.
"""

from functools import cached_property
from typing import Protocol

import numpy as np

from latent_bandits.advice.outlook import Outlook
from latent_bandits.advice.support import Support
from latent_bandits.advice.valuation import QuadraticValuation
from latent_bandits.base import progress
from latent_bandits.base.arrays import Floats
from latent_bandits.base.seeds import stream
from latent_bandits.model.sequence import ActionSequence
from latent_bandits.model.terms.lag_design import response_of
from latent_bandits.planning.constant import best_constant
from latent_bandits.planning.periodic.planner import Periodic
from latent_bandits.planning.problem import Problem
from latent_bandits.planning.result import Plan

DRAWS, NUDGE = 24, 0.5
_FIRST_EFFORT, _REPLAN_EFFORT = 0.3, 0.03
_VALUED_ROUNDS, _MOST_CONSTANTS = 30_000, 128


class Rivals(Protocol):
    @property
    def constant(self) -> tuple[Floats | None, ActionSequence]:
        """The best action to play in every round in which it may be, and the schedule that does so."""
        ...

    def replays(self) -> list[ActionSequence]:
        """Stretches of the log within the rules. There are none if the log is a fair rival as it stands."""
        ...

    def selection_bias(self) -> tuple[float, float]:
        """How far the fitted values of the plan and of the best constant action overstate them."""
        ...


class FreeRivals:
    """For a plan without rules that span rounds."""

    def __init__(self, outlook: Outlook, support: Support, plan: Plan, seed: int) -> None:
        self._outlook, self._support, self._plan, self._seed = outlook, support, plan, seed
        self._problem = outlook.problem(plan.action_set)

    @cached_property
    def constant(self) -> tuple[Floats, ActionSequence]:
        action = self._best_constant()
        return action, self._support.with_weekdays(self._held(action))

    def replays(self) -> list[ActionSequence]:
        return []

    def _best_constant(self) -> Floats:
        closest, valuation, plan = best_constant(self._problem), self._outlook.valuation, self._plan
        if isinstance(valuation, QuadraticValuation) or not plan.horizon:
            return closest
        most = min(
            _VALUED_ROUNDS // plan.horizon + 1,
            _MOST_CONSTANTS if valuation is self._outlook.if_available else 8,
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

    def selection_bias(self) -> tuple[float, float]:
        seed = self._seed
        problem, outlook, generator = self._problem, self._outlook, stream(seed, 2)
        quadratic, best = outlook.quadratic, Periodic(_FIRST_EFFORT).solve(problem, seed).sequence
        unbiased = []
        with progress.task("Checking the gain", DRAWS // 2) as advance:
            for _ in range(DRAWS // 2):
                drawn = quadratic.error_tensor(generator.standard_normal(quadratic.errors), outlook.predictor)
                for error in (drawn, -drawn):
                    other = outlook.problem(problem.action_set, NUDGE * error)
                    choices = (
                        Periodic(_REPLAN_EFFORT, best).solve(other, generator).sequence,
                        self._held(best_constant(other)),
                    )
                    errors = Problem.of(
                        response_of(error),
                        problem.horizon,
                        problem.action_set,
                        outlook.history,
                        outlook.after,
                    )
                    unbiased.append([problem.value(one) - errors.value(one) / NUDGE for one in choices])
                advance(1)
        plan, constant = np.mean(unbiased, axis=0)
        return problem.value(best) - float(plan), problem.value(self._held(best_constant(problem))) - float(
            constant
        )

    def _held(self, action: Floats) -> ActionSequence:
        return ActionSequence.tiled(action[None], self._problem.horizon)
