"""Searching one unit's exact model, round by round and within its rules."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np

from latent_bandits.advice.fixed_entries import fixed_entries
from latent_bandits.advice.outlook import Outlook
from latent_bandits.base.arrays import Floats, Ints
from latent_bandits.base.deadline import Deadline
from latent_bandits.base.errors import InfeasibleError
from latent_bandits.model.action_sets import ActionSet
from latent_bandits.model.sequence import ActionSequence
from latent_bandits.planning.coded import CodedProblem, Options, Rulebook
from latent_bandits.planning.constrained.solving import CodedSolution, by_either
from latent_bandits.planning.objective import Objective
from latent_bandits.planning.problem import Planner, Problem
from latent_bandits.planning.result import Plan
from latent_bandits.planning.task_plans import certified, solved
from latent_bandits.rules.constraints import Constraint, Total
from latent_bandits.rules.limits import off_levels
from latent_bandits.rules.spanning import Rule, constraints_of, counted_history
from latent_bandits.rules.violations import check_steps

# For the many searches around the main one.
QUICK_EFFORT, _QUICK_PATIENCE = 0.025, 0.004


class RuledSearch:
    """A plan is a row of options for each round, as in `CodedProblem`.

    Attributes:
        constraints: One for each of `rules`, and then the fixed entries.
    """

    def __init__(
        self, outlook: Outlook, allowed: ActionSet, held: Floats, rules: Sequence[Rule], seed: int
    ) -> None:
        self.outlook, self.rules, self.seed, model = outlook, rules, seed, outlook.model
        self.action_set, self.fixed = fixed_entries(outlook, allowed, held, rules)
        least = off_levels(allowed.levels)
        # Jitter about the lower of two levels is still off.
        jittered = np.array(
            [
                lever.kind == "two-level" and len(own) == 2
                for lever, own in zip(model.fit.levers, allowed.levels, strict=True)
            ]
        )
        off = np.where(jittered, allowed.bounds.mean(axis=0), least)
        self.constraints: list[Constraint] = [
            *constraints_of(rules, model.vocabulary, outlook.costs.tolist(), off),
            *self.fixed,
        ]
        self.past, log = outlook.history, outlook.log
        if log is not None:
            self.past = counted_history(log.times, log.actions, outlook.ending.next_round, least, rules)
            check_steps(rules, model.vocabulary, self.action_set.levels, log.actions[-1])
        self.options = Options.of(
            self.action_set, None if outlook.predictor is None else outlook.predictor.coding.saturation
        )

    @cached_property
    def task(self) -> CodedProblem:
        return CodedProblem(self.outlook.if_available.objective(), self.rulebook(self.constraints))

    @property
    def totals(self) -> list[tuple[Rule, Total]]:
        return [
            (rule, own)
            for rule, own in zip(self.rules, self.constraints, strict=False)
            if isinstance(own, Total)
        ]

    @property
    def closest(self) -> Problem:
        """The closest quadratic problem, with the user's rules."""
        return self.outlook.problem(self.action_set).with_constraints(
            self.constraints[: len(self.rules)], self.past
        )

    def rulebook(self, constraints: Sequence[Constraint]) -> Rulebook:
        return Rulebook(constraints, self.options, self.outlook.horizon, self.past)

    def with_limit(self, total: Total, limit: float | None) -> CodedProblem:
        """The task with another limit on one total, or with none."""
        others = [own for own in self.constraints if own is not total]
        return CodedProblem(
            self.task.objective,
            self.rulebook(others if limit is None else [*others, replace(total, at_most=limit)]),
        )

    def best(self, planner: Planner | str, deadline: Deadline, gap: float | None) -> Plan:
        """With its bound."""
        try:
            found = solved(self.task, self.closest, planner, deadline, gap, self.seed)
        except InfeasibleError as error:
            raise InfeasibleError(" ".join([str(error), *self._least_totals()]), error.conflict) from None
        return self.plan_of(found, deadline, gap)

    def _least_totals(self) -> Iterator[str]:
        """For each total that is too small by itself, what would do."""
        for _, total in self.totals:
            with suppress(InfeasibleError):
                if (least := self.spent(total, self.least_spending(total))) > (total.at_most or 0):
                    yield f"The least that works, in place of {total}, is {least:,.10g}."

    def quick(self, task: CodedProblem, starts: Sequence[Ints], effort: float = QUICK_EFFORT) -> Ints:
        return by_either(task, self.seed, Deadline(), _QUICK_PATIENCE, effort, starts).chosen

    def nudged(self, draw: Floats) -> CodedProblem:
        """The task if the effects were off by `draw`, in standard errors."""
        return CodedProblem(self.outlook.if_available.objective(draw), self.task.rules)

    def least_spending(self, total: Total) -> Ints:
        """The plan that spends least on one total, within the other rules."""
        rules, weights = self.with_limit(total, None).rules, np.asarray(total.weights)
        nothing = np.zeros((self.outlook.horizon, len(weights)))
        saving = Objective.quadratic(np.zeros((0, len(weights), len(weights))), np.diag(0 * weights), nothing)
        return self.quick(CodedProblem(replace(saving, prices=nothing + weights), rules), [])

    def spent(self, total: Total, chosen: Ints) -> float:
        return float(self.task.actions(chosen).sum(axis=0) @ np.asarray(total.weights))

    def steps(self, total: Total) -> Floats:
        """What moving a lever by one level adds to a total, for each such move that it counts."""
        sizes = np.concatenate(
            [
                np.abs(weight * np.diff(own))
                for weight, own in zip(np.asarray(total.weights), self.action_set.levels, strict=True)
            ]
        )
        return sizes[sizes > 0] if sizes.any() else np.ones(1)

    def sequence(self, chosen: Ints) -> ActionSequence:
        return ActionSequence.listed(self.task.actions(chosen))

    def plan_of(
        self, found: CodedSolution, deadline: Deadline, gap: float | None, *, quick: bool = False
    ) -> Plan:
        """In the units of the valuation, which differs from the task by a constant."""
        plan = certified(self.task, found, self.action_set, deadline, gap, quick=quick)
        value = self.outlook.if_available.of(plan.sequence).value
        bound, baseline = (value + (own - plan.value) for own in (plan.upper_bound, plan.baseline))
        return replace(plan, value=value, upper_bound=bound, baseline=baseline)
