"""Planning one unit's next rounds: its problem, the best plan, and quick plans for problems near it."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from latent_bandits.advice.forecasting import QuadraticValuation, Shift, UnitForecaster
from latent_bandits.base.arrays import Bools, Floats
from latent_bandits.base.deadline import Deadline
from latent_bandits.base.errors import InfeasibleError, InputError
from latent_bandits.base.formatting import in_words
from latent_bandits.model.action_sets import ActionSet, Menu
from latent_bandits.model.sequence import ActionSequence
from latent_bandits.planning.auto import QUICK_EFFORT, Auto, Replanner
from latent_bandits.planning.nearest import nearest_plan
from latent_bandits.planning.objective import Objective
from latent_bandits.planning.plan import plan_problem
from latent_bandits.planning.planners import accepts, as_planner, solve
from latent_bandits.planning.problem import Planner, Problem
from latent_bandits.planning.result import Plan
from latent_bandits.rules.constraints import Constraint, Fixed, Total
from latent_bandits.rules.inequalities import Mask
from latent_bandits.rules.limits import off_levels
from latent_bandits.rules.spanning import Rule, constraints_of, counted_history, levers_held_on
from latent_bandits.rules.violations import check_steps
from latent_bandits.text import plans as text

# Up to this horizon, a plan knows what is particular to each round.
MOST_DATED_ROUNDS = 5000
# Whole weeks, be a round an hour or a day, and a week of five, six or seven days.
_STRETCH = 840
_PENALTY = 4.0
# The share of the time for a plan of the closest quadratic problem, which only starts the search.
_START_SHARE = 0.4
_PATIENCE, _EFFORT, _STEADY_EFFORT = 0.1, 0.25, 0.05
_NEARLY_NEVER_OPEN = 0.05


@dataclass(frozen=True, eq=False)
class PlanSearch:
    """The planning of one unit.

    Attributes:
        held: For each weekday, the value that a lever keeps on that day, or NaN if it is free.
        is_plain: Nothing was asked that is particular to a round, so the horizon may be far too long to list.
        habits: What the plan keeps to beside the user's rules.
        spends_all: Whether a plan must use up the shared budget, and any other limit that is put on it.
        agreed: The levers that all units share, as they have been planned, and NaN for the others.
    """

    forecaster: UnitForecaster
    allowed: ActionSet
    held: Floats
    rules: Sequence[Rule]
    seed: int
    is_plain: bool
    habits: Sequence[Constraint] = ()
    spends_all: bool = False
    agreed: Floats | None = None

    @cached_property
    def problem(self) -> Problem:
        """What other plans are made for: the exact problem, or the closest quadratic one if `is_plain`."""
        return self.forecaster.problem(self.allowed) if self.is_plain else self._exact

    def shifted(self, shift: Shift) -> Problem:
        """`problem` if the effects had those errors."""
        if self.is_plain:
            return self.forecaster.problem(self.allowed, shift)
        return self.problem.with_objective(self.forecaster.if_available.objective(shift))

    def replanned_under(self, shift: Shift, start: ActionSequence) -> ActionSequence:
        """A quick plan for the exact model, if its effects had those errors."""
        if self._is_steady or not self.is_listed:
            return Replanner([start], _STEADY_EFFORT).solve(self.shifted(shift), self.seed).sequence
        problem = self._exact.with_objective(self.forecaster.if_available.objective(shift))
        return Replanner([start]).solve(problem, self.seed).sequence

    def nearest(self, target: Floats, fallback: Floats) -> ActionSequence:
        """The plan that is most like `target`. `fallback` must keep the rules."""
        return ActionSequence.listed(nearest_plan(self._exact, target, fallback, self.seed))

    @property
    def is_listed(self) -> bool:
        """Whether the horizon is short enough for a plan to know each of its rounds."""
        return not self.is_plain or self.forecaster.horizon <= MOST_DATED_ROUNDS

    @property
    def _is_steady(self) -> bool:
        """Whether the plain problem is the exact one."""
        steady = isinstance(self.forecaster.if_available, QuadraticValuation) and np.isnan(self.held).all()
        return self.is_plain and bool(steady)

    @property
    def fixed(self) -> list[Fixed]:
        """The entries that are not free: those decided, and those that the log or a closure holds."""
        return self._entries[1]

    @cached_property
    def _entries(self) -> tuple[ActionSet, list[Fixed]]:
        return _fixed_entries(self.forecaster, self.allowed, self.held, self.rules)

    @cached_property
    def _exact(self) -> Problem:
        """The model round by round. It has a constraint for each of `rules`, and then the fixed entries."""
        forecaster, allowed, (action_set, fixed) = self.forecaster, self.allowed, self._entries
        model, log, past, least = (
            forecaster.model,
            forecaster.log,
            forecaster.history,
            off_levels(allowed.levels),
        )
        if log is not None:
            past = counted_history(log.times, log.actions, forecaster.ending.next_round, least, self.rules)
            check_steps(self.rules, model.vocabulary, action_set.levels, log.actions[-1])
        # Jitter about the lower of two levels is still off.
        jittered = [
            lever.kind == "two-level" and len(own) == 2
            for lever, own in zip(model.fit.levers, allowed.levels, strict=True)
        ]
        off = np.where(jittered, allowed.bounds.mean(axis=0), least)
        constraints = constraints_of(self.rules, model.vocabulary, forecaster.spending.weights, off)
        if self.spends_all:
            pairs = zip(self.rules, constraints, strict=True)
            constraints = [
                _used_up(replace(own, name=text.in_full(str(own))), action_set) if rule.is_shared else own
                for rule, own in pairs
            ]
        if self.agreed is not None:
            fixed = [*fixed, Fixed(self.agreed, name=text.AGREED)]
        saturation = forecaster.predictor.coding.saturation
        problem = Problem.of_objective(forecaster.if_available.objective(), action_set, saturation)
        return problem.with_constraints([*constraints, *fixed, *self.habits], past)

    def best(self, planner: Planner | str, deadline: Deadline, gap: float | None) -> Plan:
        """With its bound, in the units of the valuation."""
        if self.is_plain:
            return self._best_plain(planner, deadline, gap)
        try:
            plan = plan_problem(self.problem, self.fitting(planner, deadline), deadline, gap, self.seed)
        except InfeasibleError as error:
            raise InfeasibleError(" ".join([str(error), *self._least_totals()]), error.conflict) from None
        return self._valued(plan)

    def fitting(self, planner: Planner | str, deadline: Deadline) -> Planner | str:
        """`planner` if it accepts `problem`, or else a search from its plan for the closest quadratic one."""
        problem, chosen = self.problem, as_planner(planner)
        if accepts(chosen, problem):
            return planner
        rules = problem.constraints[: len(self.rules)]
        closest = self.forecaster.problem(problem.action_set).with_constraints(rules, problem.past)
        start = solve(chosen, closest, self.seed, deadline.remaining(_START_SHARE)).sequence
        patience = deadline.remaining(_START_SHARE)
        return Replanner([start], 1.0, Auto().patience if patience is None else patience)

    def _best_plain(self, planner: Planner | str, deadline: Deadline, gap: float | None) -> Plan:
        """By way of a plain problem, which is far quicker to plan and has tighter bounds."""
        forecaster, problem, seed = self.forecaster, self.problem, self.seed
        if self._is_steady or not forecaster.horizon:
            return plan_problem(problem, planner, deadline, gap, seed)
        if forecaster.horizon > MOST_DATED_ROUNDS:
            return self._repeated(planner, deadline)
        penalties = _penalties(problem, self.held)[forecaster.weekdays(forecaster.times)]
        if not forecaster.is_quadratic:
            starting = Deadline(deadline.remaining(_START_SHARE))
            start = plan_problem(problem.with_linear(-penalties), planner, starting, None, seed).sequence
            polisher = Replanner([start], _EFFORT, _PATIENCE)
            return self._valued(plan_problem(self._exact, polisher, deadline, gap, seed, quick=True))
        modified = forecaster.by_round(forecaster.times)[:, :-1]
        plan = plan_problem(problem.with_linear(modified - penalties), planner, deadline, gap, seed)
        unpenalised = problem.with_linear(modified)
        baseline = plan.value + unpenalised.baseline() - unpenalised.value(plan.sequence)
        return self._valued(replace(plan, baseline=baseline))

    def _repeated(self, planner: Planner | str, deadline: Deadline) -> Plan:
        """A plan for a shorter horizon, with its middle played over and over."""
        horizon = self.forecaster.horizon
        repeats, rest = divmod(horizon - _STRETCH, _STRETCH)
        short = replace(self, forecaster=self.forecaster.over(2 * _STRETCH + rest)).best(
            planner, deadline, None
        )
        head, cycle, tail = np.split(short.actions, [_STRETCH // 2, 3 * _STRETCH // 2])
        sequence = ActionSequence(head, cycle, repeats, tail)
        value = self.forecaster.if_available.of(sequence).value
        baseline = value - horizon / short.horizon * (short.value - short.baseline)
        note = text.repeats(MOST_DATED_ROUNDS, _STRETCH)
        return Plan(sequence, value, math.inf, baseline, short.planner, self.allowed, (note, *short.notes))

    def _valued(self, plan: Plan) -> Plan:
        """In the units of the valuation, which differs from a problem by a constant."""
        value = self.forecaster.if_available.of(plan.sequence).value
        bound, baseline = (value + (own - plan.value) for own in (plan.upper_bound, plan.baseline))
        return replace(plan, value=value, upper_bound=bound, baseline=baseline)

    def replanned(self, problem: Problem, starts: Sequence[Floats], effort: float = QUICK_EFFORT) -> Floats:
        """A quick plan, with no bound, for a problem like this one."""
        return Replanner(starts, effort).solve(problem, self.seed).sequence.expand()

    @property
    def totals(self) -> list[tuple[Rule, Total]]:
        pairs = zip(self.rules, self.problem.constraints, strict=False)
        return [(rule, own) for rule, own in pairs if isinstance(own, Total) and own.at_most is not None]

    def with_limit(self, total: Total, limit: float | None) -> Problem:
        """`problem` with another limit on one total, or with none."""
        others = [own for own in self.problem.constraints if own is not total]
        changed = [] if limit is None else [replace(total, at_most=limit)]
        if total.at_least is not None:
            changed = [_used_up(own, self.problem.action_set) for own in changed]
        return self.problem.with_constraints([*others, *changed], self.problem.past)

    def least_spending(self, total: Total, sign: float = 1.0) -> Floats:
        """The plan that spends least on one total within the other rules, or with a `sign` of -1 most."""
        nothing = np.zeros((self.forecaster.horizon, levers := self.problem.levers))
        saving = Objective.quadratic(np.zeros((0, levers, levers)), np.zeros((levers, levers)), nothing)
        saving = replace(saving, prices=nothing + sign * np.asarray(total.weights))
        return self.replanned(self.with_limit(total, None).with_objective(saving), [])

    def _least_totals(self) -> Iterator[str]:
        """For each total that is too small or too large by itself, what would do."""
        for _, total in self.totals:
            with suppress(InfeasibleError):
                if (least := spent(total, self.least_spending(total))) > (total.at_most or 0):
                    yield f"The least that works, in place of {total}, is {least:,.10g}."
                elif (total.at_least or 0) > (most := spent(total, self.least_spending(total, -1))):
                    yield text.cannot_spend(most)

    def steps(self, total: Total) -> Floats:
        """What moving a lever by one level adds to a total, for each such move that it counts."""
        return _steps(total, self.problem.action_set)


def spent(total: Total, actions: Floats) -> float:
    return float(np.sum(actions * np.asarray(total.weights)))


def _steps(total: Total, allowed: ActionSet) -> Floats:
    levers = zip(np.atleast_2d(total.weights).T, allowed.levels, strict=True)
    sizes = np.concatenate(
        [np.abs(np.outer(np.unique(own), np.diff(levels))).ravel() for own, levels in levers]
    )
    return sizes[sizes > 0] if sizes.any() else np.ones(1)


def _used_up(total: Constraint, allowed: ActionSet) -> Total:
    """What is left of it must not pay for the least step."""
    assert isinstance(total, Total)
    assert total.at_most is not None
    return replace(total, at_least=total.at_most - _steps(total, allowed).min() * (1 - 1e-6))


def _penalties(problem: Problem, held: Floats) -> Floats:
    """A price that is too high to pay for leaving the end of its range at which a lever is held."""
    (low, high), magnitudes = problem.action_set.bounds, problem.action_set.magnitudes
    couplings = np.abs(problem.markov).sum(axis=0) + np.abs(problem.same_round)
    steepest = (couplings + couplings.T) @ magnitudes + np.abs(problem.linear()).max(axis=0)
    return np.asarray(_PENALTY * steepest * ((held <= low) * 1.0 - (held >= high)))


def _fixed_entries(
    forecaster: UnitForecaster, allowed: ActionSet, held: Floats, rules: Sequence[Rule]
) -> tuple[ActionSet, list[Fixed]]:
    """`allowed` with any other level that the calendar has decided on, and what fixes the entries.

    `held` has a row for each weekday: the value that a lever keeps on that day, or NaN if it is free.
    """
    times, (low, high) = forecaster.times, allowed.bounds
    decided, action_set, levels = forecaster.decided(low), allowed, None
    if isinstance(allowed, Menu):
        if not (possible := _possible(allowed, decided)).all():
            row = int(possible.argmin())
            entries = zip(forecaster.model.vocabulary.names, decided[row], allowed.levels, strict=True)
            given = [(name, value, value in own) for name, value, own in entries if not np.isnan(value)]
            culprits = [entry for entry in given if not entry[2]] or given
            raise InputError(
                f"For {forecaster.model.context.label(int(times[row]))} the calendar decides "
                f"{in_words([f'{name} = {value:g}' for name, value, _ in culprits])}, which is in no allowed "
                "action. Change it, or allow it with levels or a menu."
            )
    elif not all(
        np.isin(own[~np.isnan(own)], usual).all()
        for own, usual in zip(decided.T, allowed.levels, strict=True)
    ):
        levels = allowed.levels
        action_set = ActionSet.product(
            [np.union1d(own[~np.isnan(own)], usual) for own, usual in zip(decided.T, levels, strict=True)]
        )
    fixed, taken = [Fixed(decided, levels=levels, name="what the calendar has decided")], decided

    # An arm cannot rest, nor can a price, nor a lever that is shared, must stay on or must move gently.
    rests = (low == 0) & (high > 0) & (forecaster.goal.margins == 0)
    rests[levers_held_on(rules)] = False
    rests[np.isin(forecaster.model.vocabulary.names, forecaster.model.context.shared)] = False
    rests[[lever for group in forecaster.model.vocabulary.arm_groups for lever in group]] = False
    shut = (
        np.zeros(len(times), dtype=bool)
        if forecaster.log is None
        else forecaster.conditions(times)[1] < _NEARLY_NEVER_OPEN
    )
    by_weekday = np.where(held <= low, low, np.where(held >= high, high, np.nan))[forecaster.weekdays(times)]
    for name, values in (
        (text.HELD, by_weekday),
        (text.CLOSED, np.where(shut[:, None] & rests, 0.0, np.nan)),
    ):
        both = np.where(np.isnan(taken), values, taken)
        new = np.isnan(taken) & _possible(action_set, both)[:, None]
        fixed.append(Fixed(np.where(new, values, np.nan), name=name))
        taken = np.where(new, values, taken)
    return action_set, [own for own in fixed if not np.isnan(np.asarray(own.values)).all()]


def _possible(action_set: ActionSet, values: Floats) -> Bools:
    """For each row, whether some action has its values. Only a menu ties one lever to another."""
    if not isinstance(action_set, Menu) or np.isnan(values).all():
        return np.ones(len(values), dtype=bool)
    _, firsts, places = np.unique(
        np.nan_to_num(values, nan=np.inf), axis=0, return_index=True, return_inverse=True
    )
    mask = Mask(values)
    return np.array([mask.admits(row, action_set.vectors).all(axis=1).any() for row in values[firsts]])[
        places.ravel()
    ]
