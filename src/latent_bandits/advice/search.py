"""The best plan for one unit's outlook."""

import math
from dataclasses import replace

import numpy as np

from latent_bandits.advice.outlook import Outlook
from latent_bandits.advice.valuation import QuadraticValuation
from latent_bandits.base.arrays import Floats
from latent_bandits.base.deadline import Deadline
from latent_bandits.base.seeds import stream
from latent_bandits.model.action_sets import ActionSet
from latent_bandits.model.sequence import ActionSequence
from latent_bandits.planning.linked import LinkedProblem, anneal
from latent_bandits.planning.plan import plan_problem
from latent_bandits.planning.problem import Planner, Problem
from latent_bandits.planning.result import Plan

# Up to this horizon, a plan knows what is particular to each round.
_MOST_DATED_ROUNDS = 5000
# Whole weeks, be a round an hour or a day, and a week of five, six or seven days.
_STRETCH = 840
_PENALTY = 4.0
_NO_BOUND = "The model is not quadratic, so the plan is the best that a search found, and has no bound."


def best_plan(
    outlook: Outlook,
    action_set: ActionSet,
    held: Floats,
    planner: Planner | str,
    deadline: Deadline,
    gap: float | None,
    seed: int,
) -> Plan:
    """`held` has a row for each weekday: the value that a lever keeps on that day, or NaN if it is free."""
    problem, valuation = outlook.problem(action_set), outlook.objective
    if not outlook.horizon or (isinstance(valuation, QuadraticValuation) and np.isnan(held).all()):
        return plan_problem(problem, planner, deadline, gap, seed)
    if outlook.horizon > _MOST_DATED_ROUNDS:
        repeats, rest = divmod(outlook.horizon - _STRETCH, _STRETCH)
        short = best_plan(outlook.over(2 * _STRETCH + rest), action_set, held, planner, deadline, None, seed)
        head, cycle, tail = np.split(short.actions, [_STRETCH // 2, 3 * _STRETCH // 2])
        sequence, scale = ActionSequence(head, cycle, repeats, tail), outlook.horizon / short.horizon
        note = f"Beyond {_MOST_DATED_ROUNDS:,} rounds, the plan repeats every {_STRETCH} and has no bound."
        value = valuation.of(sequence).value
        return Plan(
            sequence,
            value,
            math.inf,
            value - scale * (short.value - short.baseline),
            short.planner,
            action_set,
            (note, *(one for one in short.notes if one != _NO_BOUND)),
        )

    days = outlook.weekdays(outlook.ending.next_round + np.arange(outlook.horizon))
    penalties = _penalties(problem, held)[days]
    linked = _linked_problem(outlook, action_set, penalties)
    modified = linked.linear[: outlook.horizon] * outlook.is_quadratic
    start_deadline = deadline if outlook.is_quadratic else Deadline(deadline.remaining(0.4))
    found = plan_problem(
        problem.with_linear(modified - penalties),
        planner,
        start_deadline,
        gap if outlook.is_quadratic else None,
        seed,
    )
    if outlook.is_quadratic:
        value = valuation.of(found.sequence).value
        random_play = problem.with_linear(modified)
        baseline = value + random_play.baseline() - random_play.value(found.sequence)
        return replace(
            found, value=value, upper_bound=value + (found.upper_bound - found.value), baseline=baseline
        )

    generator = stream(seed, 3)
    sequence = ActionSequence.listed(anneal(linked, found.actions, generator, deadline))
    value, proven = valuation.of(sequence).value, linked.separable and not deadline.passed
    random_worth = np.mean(
        [
            valuation.of(ActionSequence.listed(action_set.sample(outlook.horizon, generator))).value
            for _ in range(8)
        ]
    )
    notes = [] if proven else [_NO_BOUND]
    notes += ["Time was up before the search had finished, so the plan may be poor."] * deadline.passed
    return Plan(
        sequence,
        value,
        value if proven else math.inf,
        float(random_worth),
        "annealing",
        action_set,
        tuple(notes),
    )


def _penalties(problem: Problem, held: Floats) -> Floats:
    """A price that is too high to pay for leaving the end of its range at which a lever is held."""
    (low, high), magnitudes = problem.action_set.bounds, problem.action_set.magnitudes
    couplings = np.abs(problem.markov).sum(axis=0) + np.abs(problem.same_round)
    steepest = (couplings + couplings.T) @ magnitudes + np.abs(problem.linear()).max(axis=0)
    return np.asarray(_PENALTY * steepest * ((held <= low) * 1.0 - (held >= high)))


def _linked_problem(outlook: Outlook, action_set: ActionSet, penalties: Floats) -> LinkedProblem:
    predictor, log = outlook.predictor, outlook.log
    assert predictor is not None
    assert log is not None
    design, coding, p = predictor.design, predictor.coding, action_set.levers
    times = outlook.ending.next_round + np.arange(outlook.horizon + design.lags)
    controls, shares = outlook.conditions(times)
    signals = coding.signals(np.zeros((len(times), p)), controls, times)
    # Each column with a control is that control times a lever, or times 1.
    _, now, then = design.columns
    varying = np.zeros((len(times), p + 1))
    for column in np.flatnonzero(then > p):
        varying[:, now[column]] += predictor.coefficients[column] * signals[:, then[column]]
    varying = varying @ coding.matrix
    levels = predictor.levels(np.full(len(times), log.units[0]), times)

    def effective(lever: int, values: Floats) -> Floats:
        return coding.saturation(np.tile(values[:, None], (1, p)))[:, lever]

    return LinkedProblem(
        response=design.response(predictor.coefficients, coding.matrix),
        curve=predictor.link.name,
        action_set=action_set,
        effective=list(map(effective, range(p), action_set.levels)),
        history=coding.saturation(outlook.history),
        after=coding.saturation(outlook.after),
        offsets=varying[:, -1] + levels,
        linear=varying[:, :-1],
        shares=shares,
        prices=outlook.costs + penalties,
    )
