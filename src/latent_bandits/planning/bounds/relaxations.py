"""Relaxations of a coded problem, whose optima bound its own.

`envelope` puts a quadratic objective above one with a curve or a margin. A quadratic objective then has a
bound in which each round is chosen by itself and the rules are priced, at a linear cost, and a program in
bits, which the semidefinite bound takes.
"""

import math
from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.special import logit

from latent_bandits.base.arrays import Floats, Ints
from latent_bandits.base.deadline import Deadline
from latent_bandits.model.lags import carry_over
from latent_bandits.planning.coded import CodedProblem
from latent_bandits.planning.objective import Objective
from latent_bandits.qubo.cuts import BinaryProgram

_MOST_SCORES, _MOST_STEPS, _WORK = 2**24, 120, 3e7
_CURVE_POINTS = 200


def envelope(coded: CodedProblem, chosen: Ints) -> CodedProblem:
    """Each round's term gives way to a plane above it, which is as low as it can be at the plan `chosen`."""
    objective = coded.objective
    if objective.is_quadratic:
        return coded
    if objective.saturations:
        return envelope(_straightened(coded, chosen), chosen)
    actions, effective = coded.options.played(chosen)
    ends, predictors = _predictor_ranges(coded), objective.predictors(effective)

    # McCormick: scale · mean ≤ s · mean + m · scale - s · m, at either of two corners (s, m).
    lows, highs = coded.rules.extremes(coded.options.actions @ objective.margins[:, None])
    after = np.full(objective.lags, objective.after[0] @ objective.margins)
    margins = objective.margin + np.array([np.append(lows, after), np.append(highs, after)])
    scales, means = np.sort(objective.shares * margins, axis=0), objective.mean(ends)[::-1]
    excess = (scales - objective.scales(actions)) * (objective.mean(predictors) - means)
    scale, mean = np.where(excess[0] < excess[1], [scales[0], means[0]], [scales[1], means[1]])
    fixed = objective.shares * (objective.margin + np.append(np.zeros(coded.horizon), after))

    slopes, intercepts = _lines(objective, scale, ends, predictors)
    above = replace(
        objective,
        curve="identity",
        shares=slopes,
        margin=1.0,
        margins=np.zeros_like(objective.margins),
        prices=objective.prices - np.outer((mean * objective.shares)[: coded.horizon], objective.margins),
        constant=objective.constant + float(intercepts.sum() + mean @ (fixed - scale)),
    )
    return CodedProblem(above, coded.rules)


def _straightened(coded: CodedProblem, chosen: Ints) -> CodedProblem:
    """Each saturation gives way to a line with its mean slope in `chosen`, moved until it is never worse."""
    objective = coded.objective
    additive, linear, offsets = objective.additive.copy(), objective.linear.copy(), objective.offsets.copy()
    played = objective.levels(objective.padded(coded.options.played(chosen)[1]))
    lows, highs = coded.rules.extremes(coded.options.actions @ objective.margins[:, None])
    after = np.full(objective.lags, objective.after[0] @ objective.margins)
    scales = objective.shares * (
        objective.margin + np.array([np.append(lows, after), np.append(highs, after)])
    )
    rising, gaps = scales.sum(axis=0) >= 0, np.zeros(len(offsets))
    for curve, level, *ends in zip(
        objective.saturations, played, *map(objective.levels, coded.box), strict=True
    ):
        slope = curve.mean_slope(level)
        # Curve and line are both monotone, so between two points their gap lies within the crossed gaps.
        points = np.linspace(ends[0], ends[1], _CURVE_POINTS)
        values, line = curve.at(points), curve.size * slope * points
        above = np.concatenate([values[1:] - line[:-1], values[:-1] - line[1:]])
        weights = curve.size * slope * curve.weights
        linear[:, curve.lever] += weights[0]
        additive[: len(weights) - 1, curve.lever] += weights[1:]
        offsets += np.where(rising, above.max(axis=0), above.min(axis=0)) - curve.zero * weights.sum()
        gaps += np.ptp(above, axis=0)
    straight = replace(objective, additive=additive, linear=linear, offsets=offsets, saturations=())
    # Where a margin can have the other sign, the line is on the wrong side, by `gaps` at most.
    wrong = np.maximum(np.where(rising, -scales.min(axis=0), scales.max(axis=0)), 0)
    if wrong.any():
        high = _predictor_ranges(CodedProblem(straight, coded.rules))[1]
        steepest = {"identity": 1.0, "logit": 0.25}.get(objective.curve, objective.mean(high + gaps))
        straight = replace(straight, constant=straight.constant + float(np.sum(wrong * steepest * gaps)))
    return CodedProblem(straight, coded.rules)


def _predictor_ranges(coded: CodedProblem) -> Floats:
    """The least and the greatest that each round's predictor can be, by interval arithmetic."""
    objective, (low, high), lags = coded.objective, coded.box, coded.objective.lags
    middle, radius = (low + high) / 2, (high - low) / 2
    centre, reach = middle[lags:], radius[lags:]
    slopes = objective.linear + 2 * centre @ objective.same_round
    slopes += carry_over(objective.markov, centre, middle[:lags])
    pairs = reach @ np.abs(objective.same_round) + carry_over(np.abs(objective.markov), reach, radius[:lags])
    spread = ((np.abs(slopes) + pairs) * reach).sum(axis=1)
    for lag, (additive, markov) in enumerate(zip(objective.additive, objective.markov, strict=True), 1):
        spread += (np.abs(additive + centre @ markov) * radius[lags - lag : -lag]).sum(axis=1)
    return np.asarray(objective.predictors(centre[: coded.horizon]) + np.outer([-1, 1], spread))


def _lines(objective: Objective, scale: Floats, ends: Floats, at: Floats) -> tuple[Floats, Floats]:
    """Lines above scale · curve between `ends`: parallel to the chord or to the tangent, as is lower `at`."""
    if objective.curve == "identity":
        return scale, np.zeros_like(scale)
    mean, logistic = objective.mean(at), objective.curve == "logit"
    chord = np.diff(objective.mean(ends), axis=0)[0] / np.maximum(ends[1] - ends[0], 1e-300)
    slopes = np.array([chord, mean * (1 - mean * logistic)])
    # A line is farthest below the curve at an end, or where the two are parallel.
    if logistic:
        parallel = logit(0.5 - np.sqrt(np.maximum(0.25 - slopes, 0)))
    else:
        parallel = np.log(np.maximum(slopes, 1e-300))
    points = np.array(np.broadcast_arrays(*ends, parallel, -parallel)).clip(*ends)
    intercepts = (scale * (objective.mean(points) - slopes * points)).max(axis=0)
    heights = scale * slopes * at + intercepts
    return scale * np.where(heights[0] < heights[1], *slopes), np.where(heights[0] < heights[1], *intercepts)


def separable_bound(coded: CodedProblem, chosen: Ints, deadline: Deadline) -> float:
    """For a quadratic problem and its best plan so far. It is tight if rounds do not interact."""
    if coded.horizon * len(coded.options) > _MOST_SCORES:
        return math.inf
    centres = [chosen, coded.lowest()] if coded.objective.markov.any() else [chosen]
    known = coded.value(chosen)
    return min(_priced(coded, *_scores(coded, centre), known, deadline) for centre in centres)


def _scores(coded: CodedProblem, centre: Ints) -> tuple[float, Floats]:
    """A constant and a score for each round and option, whose sum for a plan is at least its value.

    Each product w·a·b of two departures from `centre` is at most |w|(a² + b²) / 2, in units of the levers'
    ranges, and at most 0 if the signs that they can take make it so.
    """
    objective, options, horizon = coded.objective, coded.options, coded.horizon
    actions, effective = options.played(centre)
    low, high = coded.rules.extremes(options.effective)
    ranges = np.where((high > low).any(axis=0), (high - low).max(axis=0), 1.0)
    rises, falls = np.array([high > effective, low < effective], dtype=np.float64)
    shares, own = objective.shares[:horizon, None], np.diag(objective.same_round)
    squares = shares * own
    for lag, weights in enumerate([objective.same_round - np.diag(own), *objective.markov]):
        now, then = slice(lag, horizon), slice(0, horizon - lag)
        for sign in (1, -1):
            share = np.maximum(sign * shares[now], 0) / 2
            for alike, part in (
                (True, np.maximum(sign * weights, 0)),
                (False, np.maximum(-sign * weights, 0)),
            ):
                # A lever that can go either way meets every weight, and one that cannot move meets none.
                for mine, theirs in _pairings(rises[now], falls[now], rises[then], falls[then], alike):
                    squares[now] += share * mine * ((theirs * ranges) @ part.T) / ranges
                    squares[then] += theirs * ((share * mine * ranges) @ part) / ranges
    slopes, levels = objective.slopes(effective), options.effective
    scores = (slopes - 2 * squares * effective) @ levels.T + squares @ (levels**2).T
    constant = np.vdot(squares * effective - slopes, effective) + np.vdot(objective.prices, actions)
    scores = np.where(
        coded.rules.allowed[coded.rules.patterns], scores - objective.prices @ options.actions.T, -np.inf
    )
    return coded.value(centre) + float(constant), scores


def _pairings(
    rises: Floats, falls: Floats, other_rises: Floats, other_falls: Floats, alike: bool
) -> list[tuple[Floats, Floats]]:
    """Disjoint sets of pairs that cover all that can move `alike`, or else in opposite directions."""
    with_rise, with_fall = (other_rises, other_falls) if alike else (other_falls, other_rises)
    return [
        (rises * falls, np.maximum(with_rise, with_fall)),
        (rises * (1 - falls), with_rise),
        (falls * (1 - rises), with_fall),
    ]


def _priced(coded: CodedProblem, constant: float, scores: Floats, known: float, deadline: Deadline) -> float:
    """The least Lagrangian bound found by Polyak's subgradient steps towards `known`."""
    rules, rounds = coded.rules, np.arange(coded.horizon)[:, None]
    sizes = np.maximum(rules.matrix.power(2).sum(axis=1), 1) * rules.steps[rules.part_of_row] ** 2
    prices, best, pace, transposed = np.zeros(len(rules.limits)), math.inf, 1.0, rules.matrix.T.tocsr()
    for _ in range(int(min(max(_WORK / scores.size, 10), _MOST_STEPS))):
        net = scores - (transposed @ prices).reshape(-1, coded.horizon).T @ rules.amounts
        chosen = coded.options.best(net)
        bound = constant + float(net[rounds, chosen].sum() + prices @ rules.limits)
        best, pace = min(best, bound), pace * (1 if bound < best else 0.9)
        excesses = rules.excesses(chosen)
        direction = np.where((prices > 0) | (excesses > 0), excesses / sizes, 0)
        if (slope := direction @ excesses) < 1e-12 or bound <= known or deadline.passed:
            break
        prices = np.maximum(prices + pace * (bound - known) / slope * direction, 0)
    return best


def binary_program(coded: CodedProblem) -> BinaryProgram:
    """A bit says that an allowed option is taken in place of its factor's lowest."""
    objective, options, rules, horizon = coded.objective, coded.options, coded.rules, coded.horizon
    lowest, free = coded.lowest(), rules.allowed[rules.patterns]
    np.put_along_axis(free, lowest, False, axis=1)
    rounds, taken = np.nonzero(free)
    factors, bits = options.factor_of[taken], np.arange(len(taken))
    left = lowest[rounds, factors]

    def by_bit(rows: Ints, count: int) -> sparse.csr_array:
        return sparse.csr_array((np.ones(len(bits)), (rows, bits)), shape=(count, len(bits)))

    size = horizon * len(options)
    swaps = by_bit(rounds * len(options) + taken, size) - by_bit(rounds * len(options) + left, size)
    moves = sparse.kron(sparse.eye_array(horizon), options.effective.T, format="csr") @ swaps
    by_lag = [
        sparse.kron(sparse.diags_array(objective.shares[lag:horizon], offsets=-lag), weights, format="csr")
        for lag, weights in enumerate([objective.same_round, *objective.markov])
    ]
    costs = (objective.prices[rounds] * (options.actions[taken] - options.actions[left])).sum(axis=1)
    one_each = by_bit(rounds * options.factors + factors, horizon * options.factors)
    return BinaryProgram(
        constant=coded.value(lowest),
        linear=moves.T @ objective.slopes(options.played(lowest)[1]).ravel() - costs,
        couplings=sparse.csr_array(moves.T @ sum(by_lag[1:], by_lag[0]) @ moves),
        rows=sparse.csr_array(sparse.vstack([rules.by_option() @ swaps, one_each])),
        limits=np.append(-rules.excesses(lowest), np.ones(one_each.shape[0])),
    )
