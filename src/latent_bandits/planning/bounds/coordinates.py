"""The same problem in other coordinates."""

from dataclasses import replace

import numpy as np

from latent_bandits.base.arrays import Floats
from latent_bandits.base.numerics import binary_scale
from latent_bandits.model.action_sets import ActionSet, Menu
from latent_bandits.model.lags import tail_sums
from latent_bandits.model.sequence import ActionSequence
from latent_bandits.planning.problem import Problem


def on_unit_box(problem: Problem) -> tuple[Problem, float, float]:
    """The problem on the levers that move, each coded from -1 to 1, with its offset and its unit.

    A plan's value is the offset plus the unit times its coded value. There must be two actions or more.
    """
    action_set, (low, high) = problem.action_set, problem.action_set.bounds
    moving, centre = np.flatnonzero(high > low), (high + low) / 2
    half = np.maximum(high - centre, centre - low)[moving]
    if isinstance(action_set, Menu):
        coded = ActionSet.menu((action_set.vectors - centre)[:, moving] / half)
    else:
        coded = ActionSet.product(
            (action_set.levels[lever] - centre[lever]) / size
            for lever, size in zip(moving, half, strict=True)
        )
    centred = measured_from(problem, centre)
    markov, same_round = (
        pairs[..., moving[:, None], moving] * half[:, None] * half
        for pairs in (centred.markov, centred.same_round)
    )
    linear = [terms[..., moving] * half for terms in (centred.steady, centred.opening, centred.closing)]
    unit = binary_scale(markov, same_round, *linear)
    steady, opening, closing = (terms / unit for terms in linear)
    boxed = Problem(problem.horizon, coded, markov / unit, same_round / unit, steady, opening, closing)
    return boxed, centred.offset, unit


def measured_from(problem: Problem, origin: Floats) -> Problem:
    """The objective as a function of the actions less `origin`. The action set is left as it is."""
    if not origin.any():
        return problem
    from_past, from_future = problem.markov @ origin, origin @ problem.markov
    return replace(
        problem,
        steady=problem.steady + (from_past + from_future).sum(axis=0) + 2 * problem.same_round @ origin,
        opening=padded_sum(problem.opening, -tail_sums(from_past)),
        closing=padded_sum(problem.closing[::-1], -tail_sums(from_future))[::-1],
        offset=problem.value(ActionSequence.tiled(origin[None], problem.horizon)),
    )


def padded_sum(first: Floats, second: Floats) -> Floats:
    """The sum, where the shorter of the two goes on with zeros."""
    total = np.zeros((max(len(first), len(second)), *first.shape[1:]))
    total[: len(first)] += first
    total[: len(second)] += second
    return total


def by_choice(problem: Problem) -> Problem:
    """The same problem with a lever for each action, which is 1 in the rounds that play it."""
    vectors = problem.action_set.vectors
    pairs = (vectors @ weights @ vectors.T for weights in (problem.markov, problem.same_round))
    linear = (terms @ vectors.T for terms in (problem.steady, problem.opening, problem.closing))
    markov, same_round, steady, opening, closing = *pairs, *linear
    choices = ActionSet.one_of(len(vectors))
    return Problem(problem.horizon, choices, markov, same_round, steady, opening, closing, problem.offset)
