"""Finding a planner by name, and checking what it returns."""

import math
from collections.abc import Callable

import numpy as np

from latent_bandits.base.arrays import Floats
from latent_bandits.base.checks import as_array, as_choice, as_count, as_number
from latent_bandits.base.errors import InputError
from latent_bandits.base.seeds import Seed
from latent_bandits.model.sequence import ActionSequence
from latent_bandits.planning.annealing import Annealing
from latent_bandits.planning.auto import Auto
from latent_bandits.planning.exact import Exact
from latent_bandits.planning.periodic.planner import Periodic
from latent_bandits.planning.problem import Planner, Problem, Solution
from latent_bandits.planning.qubo_planners import BruteForce, SdpGw, SignIteration
from latent_bandits.rules.constraints import check_kept

PLANNERS: dict[str, Callable[[], Planner]] = {
    planner.name: planner for planner in (Auto, Exact, Periodic, Annealing, SdpGw, SignIteration, BruteForce)
}


def as_planner(planner: Planner | str) -> Planner:
    if isinstance(planner, type) or not hasattr(planner, "solve"):
        return PLANNERS[as_choice("planner", planner, PLANNERS)]()
    return planner


def solve(planner: Planner, problem: Problem, seed: Seed, time_limit: float | None = None) -> Solution:
    """The planner's answer as a named sequence, which is known to fill the horizon and to keep every rule."""
    _check_accepts(planner, problem)
    answer = planner.solve(problem, seed=seed, time_limit=time_limit)
    solution = answer if isinstance(answer, Solution) else Solution(answer)
    name = solution.planner or name_of(planner)
    sequence = _checked(solution.actions, f"The actions of {name}", problem.levers)
    if len(sequence) != problem.horizon:
        raise InputError(f"{name} must plan {problem.horizon} rounds, but planned {len(sequence)}.")
    listed = np.concatenate([sequence.head, sequence.cycle, sequence.tail])
    inside = problem.action_set.contains(listed)
    if not inside.all():
        raise InputError(f"{name} must keep to {problem.action_set!r}, but chose {listed[inside.argmin()]}.")
    if problem.constraints:
        check_kept(name, sequence.expand(), problem.constraints, problem.past)
    bound = solution.upper_bound
    if bound is not None and not (isinstance(bound, float) and bound == math.inf):
        bound = as_number(f"The upper_bound of {name}", bound)
    return Solution(sequence, bound, name, solution.cut_short)


def accepts(planner: Planner, problem: Problem) -> bool:
    """What the planner says of itself. One that says nothing takes the quadratic terms alone."""
    return bool(getattr(planner, "accepts", lambda own: own.objective is None)(problem))


def _check_accepts(planner: Planner, problem: Problem) -> None:
    """Refuse a planner that would misread the problem."""
    if not accepts(planner, problem):
        raise InputError(f"The planner {name_of(planner)} does not accept this problem. Use auto.")
    for constraint in problem.constraints:
        if not getattr(planner, "keeps", lambda _: False)(constraint):
            raise InputError(
                f"The planner {name_of(planner)} cannot keep this rule: {constraint}. Use auto, exact or "
                "annealing, or a planner whose method keeps(constraint) accepts it."
            )


def name_of(planner: Planner) -> str:
    return str(getattr(planner, "name", type(planner).__name__))


def _checked(actions: Floats | ActionSequence, name: str, levers: int) -> ActionSequence:
    if not isinstance(actions, ActionSequence):
        return ActionSequence.listed(as_array(name, actions, ("rounds", levers)))
    head, cycle, tail = (
        as_array(name, part, ("rounds", levers)) for part in (actions.head, actions.cycle, actions.tail)
    )
    return ActionSequence(head, cycle, as_count("repeats", actions.repeats) if len(cycle) else 0, tail)
