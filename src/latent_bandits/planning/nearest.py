"""What is most like some given actions within the rules, which needs no knowledge of the effects.

Distance is the sum of squares, with each lever measured in its own range.
"""

from dataclasses import replace

import numpy as np

from latent_bandits.base.arrays import Floats, Ints
from latent_bandits.model.action_sets import ActionSet, lever_ranges
from latent_bandits.model.response import as_history
from latent_bandits.planning.auto import Replanner
from latent_bandits.planning.coded import Options, Rulebook
from latent_bandits.planning.objective import Objective
from latent_bandits.planning.problem import Problem

_NEARBY_ROUNDS, _FADING = 8, 0.7


def closeness(target: Floats, allowed: ActionSet, shares: Floats | float = 1.0, nearby: int = 0) -> Objective:
    """Minus the distance from `target`, but for a constant. Each round weighs in with its share.

    Departures up to `nearby` rounds apart add up or cancel, so that local averages count too.
    """
    weights, fading = np.diag(_weights(allowed.bounds)), _FADING ** np.arange(1, nearby + 1)
    squares = Objective.quadratic(-2 * fading[:, None, None] * weights, -weights, 0 * target, shares)
    return replace(squares, direct=-squares.slopes(target))


def nearest_plan(problem: Problem, target: Floats, fallback: Floats, seed: int) -> Floats:
    """Near `target`, round by round and in its local averages, within the constraints of `problem`.

    `fallback` must keep them.
    """
    allowed, past = problem.action_set, as_history(problem.past, problem.levers)
    rules = Rulebook(problem.constraints, Options.of(allowed), problem.horizon, past)
    chosen = _diffused(rules, target, _weights(allowed.bounds))
    rounded = rules.options.played(chosen)[0]
    if rules.kept_by(chosen):
        return rounded
    near = Problem.of_objective(closeness(target, allowed, nearby=_NEARBY_ROUNDS), allowed)
    near = near.with_constraints(problem.constraints, past)
    return Replanner([rounded, fallback]).solve(near, seed).sequence.expand()


def _weights(actions: Floats) -> Floats:
    return 1 / lever_ranges(actions) ** 2


def _diffused(rules: Rulebook, target: Floats, weights: Floats) -> Ints:
    """Each round takes the option nearest to its target, plus what the rounds before it left over."""
    options, owed, chosen = rules.options, np.zeros(len(weights)), []
    squares = np.where(rules.allowed, options.actions**2 @ weights, np.inf)
    for wanted, pattern in zip(target, rules.patterns, strict=True):
        owed = owed + wanted
        chosen.append(options.best((options.actions @ (2 * weights * owed) - squares[pattern])[None])[0])
        owed = owed - options.actions[chosen[-1]].sum(axis=0)
    return np.array(chosen, dtype=np.int64).reshape(len(target), options.factors)
