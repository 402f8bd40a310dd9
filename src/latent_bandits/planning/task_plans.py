"""Planning a task whose objective may have a curve, and so is no `Problem`."""

import numpy as np

from latent_bandits.base.deadline import Deadline
from latent_bandits.base.seeds import stream
from latent_bandits.model.action_sets import ActionSet
from latent_bandits.model.sequence import ActionSequence
from latent_bandits.planning.auto import Auto
from latent_bandits.planning.coded import CodedProblem
from latent_bandits.planning.constrained.certifier import TaskCertifier
from latent_bandits.planning.constrained.solving import CodedSolution
from latent_bandits.planning.plan import PLANNER_SHARE, planner_for, with_shortfalls
from latent_bandits.planning.planners import solve
from latent_bandits.planning.problem import Planner, Problem
from latent_bandits.planning.result import Plan
from latent_bandits.rules.constraints import check_kept


def solved(
    task: CodedProblem,
    closest: Problem,
    planner: Planner | str,
    deadline: Deadline,
    gap: float | None,
    seed: int,
) -> CodedSolution:
    """A planner that takes no task gives the search its start, from the `closest` quadratic problem."""
    chosen, starts = planner_for(planner, gap, constrained=True)[0], []
    if not hasattr(chosen, "_solve_task"):
        start = solve(chosen, closest, seed, deadline.remaining(0.4)).sequence.expand()
        chosen, starts = Auto(), [task.within_masks(task.options.coded(start))]
    found: CodedSolution = chosen._solve_task(task, seed, Deadline(deadline.remaining(PLANNER_SHARE)), starts)
    return found


def certified(
    task: CodedProblem,
    found: CodedSolution,
    action_set: ActionSet,
    deadline: Deadline,
    gap: float | None,
    *,
    quick: bool,
) -> Plan:
    """The plan, checked against every rule. If `quick`, only a `gap` pays for a costly bound."""
    actions, value, edges = task.actions(found.chosen), task.value(found.chosen), task.options.edges
    check_kept(found.planner, actions, task.rules.constraints, task.rules.history)
    random_plans = stream(0).integers(edges[:-1], edges[1:], (8, *found.chosen.shape))
    random_play = float(np.mean([task.value(own) for own in random_plans]))
    baseline, certifier = (
        task.baseline(value, random_play),
        TaskCertifier(task, found.chosen, found.bound, deadline),
    )
    if gap is not None or deadline.limited:
        certifier.tighten(value + (gap or 0) * max(value - baseline, 0))
    elif not quick:
        certifier.improve()
    bound = value if certifier.reached(value) else certifier.bound
    plan = Plan(ActionSequence.listed(actions), value, bound, baseline, found.planner, action_set)
    return with_shortfalls(plan, Auto(), found.cut_short, gap, certifier.out_of_time)
