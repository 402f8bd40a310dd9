"""Solving a coded problem: by a table, by a search, or by whichever fits.

Where no plan keeps the rules, integer programming proves it and finds which of them are to blame.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NoReturn

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp

from latent_bandits.base.arrays import Floats, Ints
from latent_bandits.base.deadline import Deadline
from latent_bandits.base.errors import InfeasibleError, LimitError
from latent_bandits.base.formatting import count
from latent_bandits.planning.coded import CodedProblem, Rulebook
from latent_bandits.planning.constrained.annealer import ConstrainedAnnealer
from latent_bandits.planning.constrained.table import SECONDS_PER_UPDATE, TableBuilder, ValueTable
from latent_bandits.planning.problem import Solution
from latent_bandits.rules.inequalities import ROUNDING

_MOST_TABLE_SECONDS = 120.0
# A table that forgets lags only gives a start and a bound, so it gets this share of the patience.
_ROUGH_SHARE = 0.05
_MOST_VARIABLES, _MOST_NODES, _MOST_SECONDS = 300_000, 2000, 20.0
_INFEASIBLE = 2


@dataclass(frozen=True, eq=False)
class CodedSolution:
    """A plan that keeps the rules, and a bound, which may be infinite."""

    chosen: Ints
    bound: float
    planner: str
    cut_short: bool = False

    def solution(self, coded: CodedProblem) -> Solution:
        return Solution(coded.actions(self.chosen), self.bound, self.planner, self.cut_short)


def by_table(
    coded: CodedProblem, lags: int | None, deadline: Deadline, *, cut: bool = False
) -> CodedSolution:
    """On `lags`, or on all. With `cut`, on as many as fit."""
    _refuse_plain_conflicts(coded, deadline)
    tables = TableBuilder(coded, (5.0 if cut else _MOST_TABLE_SECONDS) / SECONDS_PER_UPDATE)
    table = tables.largest() if cut else tables.with_lags(tables.all_lags if lags is None else lags)
    if table is None:
        raise LimitError(
            "exact needs a table of the last actions, the state of each rule and the amounts spent, and "
            "this one is too large. Use planner='auto'."
        )
    chosen, bound = _read_off(table, deadline)
    if chosen is None:
        return replace(by_annealing(coded, 0, deadline), bound=bound)
    return CodedSolution(chosen, bound, "exact")


def by_annealing(
    coded: CodedProblem, seed: int, deadline: Deadline, effort: float = 1.0, starts: Sequence[Ints] = ()
) -> CodedSolution:
    """`starts` need not keep the rules, but for the masks."""
    _refuse_plain_conflicts(coded, deadline)
    annealer, starts = ConstrainedAnnealer(coded, deadline), [*starts, coded.lowest()]
    if not any(map(coded.rules.kept_by, starts)):
        # A short search usually finds a plan. Integer programming is slower, but can prove that none exists.
        repaired = annealer.search(starts, seed, effort=0.03)
        starts.append(any_plan(coded.rules, deadline) if repaired is None else repaired)
    chosen = annealer.search(starts, seed, effort)
    assert chosen is not None
    return CodedSolution(chosen, math.inf, "annealing", deadline.passed)


def by_either(
    coded: CodedProblem,
    seed: int,
    deadline: Deadline,
    patience: float,
    effort: float = 1.0,
    starts: Sequence[Ints] = (),
) -> CodedSolution:
    """By the table if it is predicted to take at most `patience` seconds, and otherwise by the search."""
    _refuse_plain_conflicts(coded, deadline)
    tables = TableBuilder(coded, patience / SECONDS_PER_UPDATE)
    table = tables.with_lags(tables.all_lags)
    table = table or TableBuilder(coded, _ROUGH_SHARE * min(patience, 10) / SECONDS_PER_UPDATE).largest()
    chosen, bound = (None, math.inf) if table is None else _read_off(table, deadline)
    if chosen is not None:
        if bound <= coded.value(chosen) + coded.tolerance:
            return CodedSolution(chosen, bound, "exact")
        starts = [*starts, chosen]
    return replace(by_annealing(coded, seed, deadline, effort, starts), bound=bound)


def _read_off(table: ValueTable, deadline: Deadline) -> tuple[Ints | None, float]:
    chosen, bound = table.solve(deadline)
    if bound == -math.inf:
        refuse(table.coded.rules, deadline)
    return chosen, bound


def _refuse_plain_conflicts(coded: CodedProblem, deadline: Deadline) -> None:
    if plainly_impossible(coded.rules):
        refuse(coded.rules, deadline)


def plainly_impossible(rules: Rulebook) -> bool:
    """Whether some round has no action left, or some inequality fails even at its best."""
    if not np.logical_or.reduceat(rules.allowed, rules.options.edges[:-1], axis=1).all():
        return True
    low, high = (end.T.ravel() for end in rules.extremes(rules.amounts.T))
    return bool((rules.matrix.maximum(0) @ low + rules.matrix.minimum(0) @ high > rules.limits).any())


def any_plan(rules: Rulebook, deadline: Deadline) -> Ints:
    """One that keeps the rules, by integer programming."""
    chosen, impossible = _feasible(rules, deadline)
    if impossible:
        refuse(rules, deadline)
    if chosen is None:
        raise InfeasibleError(
            "No plan was found that keeps all the rules, although one may exist. Allow more time, loosen a "
            f"rule, or use fewer levels. The rules are: {'; '.join(map(str, rules.constraints))}."
        )
    return chosen


def refuse(rules: Rulebook, deadline: Deadline) -> NoReturn:
    """Name rules that are known to conflict, without each one that the conflict is proven not to need."""
    for proves in (plainly_impossible, lambda fewer: _feasible(fewer, deadline)[1]):
        for constraint in rules.constraints:
            fewer = rules.keeping([other for other in rules.constraints if other is not constraint])
            if fewer.constraints and proves(fewer):
                rules = fewer
    conflict = tuple(map(str, rules.constraints))
    cause = "this rule cannot be met" if len(conflict) == 1 else "these rules conflict"
    afresh = Rulebook(rules.constraints, rules.options, rules.horizon, rules.history[:0])
    if len(rules.history) and _feasible(afresh, deadline)[0] is not None:
        cause += " after what was already played"
    raise InfeasibleError(
        f"No plan of {count(rules.horizon, 'round')} exists, because {cause} with the allowed actions: "
        f"{'; '.join(conflict)}. Loosen {'it' if len(conflict) == 1 else 'one'}, or allow other levels.",
        conflict,
    )


def _feasible(rules: Rulebook, deadline: Deadline) -> tuple[Ints | None, bool]:
    """A plan if one was found, and whether it is proven that there is none."""
    chosen, impossible = _programmed(rules, deadline, presolve=True)
    # The presolve of HiGHS is quick, but can round away the only plans that meet an equality.
    return _programmed(rules, deadline, presolve=False) if impossible else (chosen, False)


def _programmed(rules: Rulebook, deadline: Deadline, *, presolve: bool) -> tuple[Ints | None, bool]:
    if plainly_impossible(rules):
        return None, True
    options, horizon = rules.options, rules.horizon
    if not 0 < horizon * len(options) <= _MOST_VARIABLES or deadline.passed:
        return None, False
    one_each = sparse.kron(
        sparse.eye_array(horizon), np.arange(options.factors)[:, None] == options.factor_of
    )
    scales = 1 / _middling_amounts(rules)[rules.part_of_row]
    seconds = deadline.remaining()
    found = milp(
        np.zeros(horizon * len(options)),
        integrality=np.ones(horizon * len(options), dtype=np.int64),
        bounds=Bounds(0, rules.allowed[rules.patterns].ravel().astype(np.float64)),
        constraints=LinearConstraint(
            sparse.vstack([one_each, sparse.diags_array(scales) @ rules.by_option()]),
            np.append(np.ones(one_each.shape[0]), np.full(len(scales), -np.inf)),
            np.append(np.ones(one_each.shape[0]), scales * rules.limits),
        ),
        options={
            "node_limit": _MOST_NODES,
            "time_limit": _MOST_SECONDS if seconds is None else seconds,
            "presolve": presolve,
        },
    )
    if found.x is None:
        return None, found.status == _INFEASIBLE
    chosen = options.best(found.x.reshape(horizon, -1))
    return chosen if rules.kept_by(chosen) else None, False


def _middling_amounts(rules: Rulebook) -> Floats:
    """For each part, a unit in which neither its least nor its greatest amount is lost in the tolerances."""
    sizes = np.abs(rules.amounts)
    least = np.where(sizes > ROUNDING * rules.steps[:, None], sizes, np.inf).min(axis=1)
    return np.asarray(rules.steps * np.sqrt(np.minimum(least / rules.steps, 1)))
