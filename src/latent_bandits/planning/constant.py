"""The best action to play in every round."""

from dataclasses import replace

from latent_bandits.base.arrays import Floats
from latent_bandits.base.deadline import Deadline
from latent_bandits.base.seeds import stream
from latent_bandits.model.action_sets import MAX_MENU
from latent_bandits.model.lags import quadratic_form
from latent_bandits.planning.periodic.annealer import Annealer
from latent_bandits.planning.problem import Problem

_RESTARTS = 32


def best_constant(problem: Problem) -> Floats:
    """By trying each of up to 65,536 actions. Among more it is NP-hard, and this is the best of a search."""
    linear, quadratic = problem.constant_play()
    action_set = problem.action_set
    if action_set.size <= MAX_MENU:
        values = quadratic_form(quadratic, action_set.vectors) + action_set.vectors @ linear
        best: Floats = action_set.vectors[values.argmax()]
        return best
    one_round = replace(
        problem.cut(0),
        horizon=1,
        same_round=(quadratic + quadratic.T) / 2,
        steady=linear,
        opening=problem.opening[:0],
        closing=problem.closing[:0],
    )
    annealer = Annealer(one_round, stream(0), Deadline())
    ring = annealer.ring(1)
    found = annealer.descend(ring, annealer.best_for(linear[None]))
    for restart in range(_RESTARTS):
        found = annealer.anneal(ring, found, sweeps=100, heat=3.0, key=restart)
    return annealer.decode(found.actions).ravel()
