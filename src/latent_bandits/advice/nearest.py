"""The schedule within the rules that is most like a given one, which needs no knowledge of the effects."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from latent_bandits.advice.ruled_search import RuledSearch
from latent_bandits.base.arrays import Floats, Ints
from latent_bandits.planning.coded import CodedProblem, Rulebook
from latent_bandits.planning.objective import Objective
from latent_bandits.rules.constraints import Constraint

_NEARBY_ROUNDS, _FADING = 8, 0.7


def nearest(search: RuledSearch, target: Floats, also: Sequence[Constraint], fallback: Ints) -> Ints:
    """Near `target`, round by round and in its local averages. `fallback` must keep the rules and `also`."""
    options = replace(search.options, effective=search.options.actions)
    rules = Rulebook([*search.constraints, *also], options, len(target), search.past)
    spans = np.ptp(search.action_set.bounds, axis=0)
    weights = 1 / np.where(spans > 0, spans, 1) ** 2
    if rules.kept_by(rounded := _diffused(rules, target, weights)):
        return rounded
    fading = _FADING ** np.arange(1, _NEARBY_ROUNDS + 1)
    squares = Objective.quadratic(
        -2 * fading[:, None, None] * np.diag(weights), -np.diag(weights), 0 * target
    )
    closeness = replace(squares, direct=-squares.slopes(target))
    return search.quick(CodedProblem(closeness, rules), [rounded, fallback])


def _diffused(rules: Rulebook, target: Floats, weights: Floats) -> Ints:
    """Each round takes the option nearest to its target, plus what the rounds before it left over."""
    options, owed, chosen = rules.options, np.zeros(len(weights)), []
    squares = np.where(rules.allowed, options.actions**2 @ weights, np.inf)
    for wanted, pattern in zip(target, rules.patterns, strict=True):
        owed = owed + wanted
        chosen.append(options.best((options.actions @ (2 * weights * owed) - squares[pattern])[None])[0])
        owed = owed - options.actions[chosen[-1]].sum(axis=0)
    return np.array(chosen, dtype=np.int64).reshape(len(target), options.factors)
