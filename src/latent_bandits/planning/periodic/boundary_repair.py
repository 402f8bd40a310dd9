"""Fitting a cycle into a horizon: its phase, and the rounds at the two ends."""

from dataclasses import replace

import numpy as np

from latent_bandits.base.arrays import Floats
from latent_bandits.model.sequence import ActionSequence
from latent_bandits.planning.periodic.annealer import Annealer
from latent_bandits.planning.periodic.successive_halving import Stage, successive_halving
from latent_bandits.planning.problem import Problem

_LEAST_MARGIN = 12


def repaired(annealer: Annealer, cycle: Floats, effort: float) -> ActionSequence:
    """`cycle` over the horizon, with both ends annealed. The middle is left out of the work."""
    problem, period = annealer.problem, len(cycle)
    margin = _LEAST_MARGIN + int(1.5 * _felt(annealer))
    apart = max(len(annealer.markov), problem.boundary_rounds - margin) + period
    left_out = max(problem.horizon - 2 * margin - apart, 0) // period
    rounds = problem.horizon - left_out * period
    row = annealer.row(rounds)
    row = replace(row, free=row.free[(row.free < margin) | (row.free >= rounds - margin)])
    starts = best_phases(problem, cycle)[: int(np.clip(6 * effort**0.5, 1, 24))]
    entries = [(row, annealer.descend(row, annealer.code(_tiled(start, rounds)))) for start in starts]
    stages = [Stage(3, 60 * effort, (0.6,)), Stage(1, 200 * effort, (0.5, 1.5))]
    actions = annealer.decode(successive_halving(annealer, entries, stages)[0][1].actions)
    if not left_out:
        return ActionSequence.listed(actions)
    middle = (rounds - period) // 2
    return ActionSequence(actions[:middle], actions[middle : middle + period], left_out, actions[middle:])


def best_phases(problem: Problem, cycle: Floats) -> list[Floats]:
    """`cycle` started from each of its rounds, and its negative if that is allowed, best first."""
    variants = [cycle]
    if (problem.opening.any() or problem.closing.any()) and problem.action_set.contains(-cycle).all():
        variants.append(-cycle)
    values = np.concatenate([_values_by_phase(problem, variant) for variant in variants])
    best = (divmod(int(place), len(cycle)) for place in np.argsort(-values, kind="stable")[:32])
    return [np.concatenate([variants[sign][phase:], variants[sign][:phase]]) for sign, phase in best]


def _values_by_phase(problem: Problem, cycle: Floats) -> Floats:
    """The value of the tiled cycle for each starting phase, less a constant."""
    period, lags = len(cycle), np.arange(1, problem.lags + 1)
    phases = np.arange(period)[:, None]
    # pairs[t, k - 1] is what round t of the endless cycle gains from round t - k.
    pairs = np.einsum("kti,tki->tk", cycle @ problem.markov, cycle[(phases - lags) % period])
    own = pairs.sum(axis=1) + np.einsum("ti,ti->t", cycle @ problem.same_round + problem.steady, cycle)
    running = np.concatenate([[0], np.cumsum(np.tile(own, 2))])
    rest = problem.horizon % period
    values = running[rest : rest + period] - running[:period]
    # The first k rounds have no round k before them.
    before = np.concatenate([np.zeros((1, problem.lags)), np.cumsum(np.tile(pairs, (2, 1)), axis=0)])
    values -= (before[phases + lags % period, lags - 1] - before[:period]).sum(axis=1)
    for first, terms in ((0, problem.opening), (problem.horizon - len(problem.closing), problem.closing)):
        values += np.einsum(
            "sti,ti->s", cycle[(phases + first % period + np.arange(len(terms))) % period], terms
        )
    return np.asarray(values + problem.horizon // period * own.sum())


def _felt(annealer: Annealer) -> int:
    """The rounds from an end in which it is felt enough to change a decision."""
    problem = annealer.problem
    tail = np.cumsum(np.abs(annealer.markov[::-1]).sum(axis=(1, 2)))
    linear = len(problem.closing) if problem.steady.any() else 0
    return max(int(np.count_nonzero(tail > 0.01 * tail[-1:].sum())), len(problem.opening) // 2, linear)


def _tiled(cycle: Floats, rounds: int) -> Floats:
    return cycle[np.arange(rounds) % len(cycle)]
