"""The inner loop of the search: propose a move, value it, check it against the rules, and take it or not.

Sliding rules are hard: no move may break them further. Totals are soft, with weights that rise while they are
exceeded, so that a chain can spend before it has saved.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from latent_bandits.base.arrays import Bools, Floats, Ints
from latent_bandits.base.compiling import inlined, kernel
from latent_bandits.model.link_kernels import hill, shifted_link_mean

# The places of `Chain.numbers`.
VALUE, BEST, TEMPERATURE, BROKEN, UNSAVED = range(5)
_BATCH = 256
_SHORT_BLOCK = 8
_DAMPING = 0.3


class ObjectiveArrays(NamedTuple):
    """An `Objective` and its `Options`. `curve` is -1 if it is quadratic.

    Attributes:
        built_up: For each saturation, the weights of its level by lag and lever.
        saturations: Rows of a size, the level at which half of it comes, and a steepness.
    """

    curve: int
    paired: bool
    markov: Floats
    additive: Floats
    same_round: Floats
    linear: Floats
    shares: Floats
    direct: Floats
    prices: Floats
    margins: Floats
    edges: Ints
    actions: Floats
    effective: Floats
    built_up: Floats
    saturations: Floats


class RuleArrays(NamedTuple):
    """A `Rulebook`, in which no option moves an amount by more than 1.

    Attributes:
        totals: For each round and option, what it adds to each limit on a total. One round may stand for all.
        amounts: The same for each option and the sliding rules.
        starts: With `rows` and `coefficients`, the sliding inequalities by column.
        span: The longest stretch that a rule links.
    """

    patterns: Ints
    allowed: Bools
    totals: Floats
    amounts: Floats
    starts: Ints
    rows: Ints
    coefficients: Floats
    span: int


class Chain(NamedTuple):
    """One walk through the plans.

    Attributes:
        best: The best plan so far that keeps every rule. It differs from `chosen` only in the rounds that are
            `stale`, which `unsaved` lists.
        slopes: Of a quadratic objective. Any other needs `played`, `levels`, `predictors`, `means` and
            `scales`.
        overspent: By how much each total is exceeded. `excesses` has the same for the sliding inequalities.
    """

    random: NDArray[np.uint64]
    numbers: Floats
    chosen: Ints
    best: Ints
    stale: Bools
    unsaved: Ints
    slopes: Floats
    played: Floats
    levels: Floats
    predictors: Floats
    means: Floats
    scales: Floats
    overspent: Floats
    weights: Floats
    excesses: Floats


class Move(NamedTuple):
    """Room for one proposal.

    Attributes:
        changes: Rows of a round, a factor and its new option.
        places: Rows of a round and a lever, whose action and effect move by a row of `steps`.
        touched: The rounds whose predictor moves, which are `marked`. `trial` has their shift in predictor
            and in scale, their new mean, and the shift in each level.
    """

    changes: Ints
    places: Ints
    steps: Floats
    spent: Floats
    touched: Ints
    marked: Bools
    trial: Floats


@kernel
def walk(
    terms: ObjectiveArrays,
    rules: RuleArrays,
    chain: Chain,
    move: Move,
    rates: Floats,
    pace: float,
    first: int,
) -> None:
    """A batch of moves for each of `rates`, which is the share of moves that should be taken at a loss.

    The weights of the totals move by `pace` a batch. If `first` is not negative, the moves are the single
    changes in order from that batch, and none may lose.
    """
    numbers, options = chain.numbers, terms.edges[-1]
    for batch in range(len(rates)):
        losses = 0
        for turn in range(_BATCH):
            if first < 0:
                changes = _proposed(terms, rules, chain, move)
            else:
                now, option = divmod(
                    ((first + batch) * _BATCH + turn) % (len(chain.chosen) * options), options
                )
                factor = 0
                while terms.edges[factor + 1] <= option:
                    factor += 1
                changes = _change(rules, chain, move, 0, now, factor, option)
            if changes > 0:
                losses += _tried(terms, rules, chain, move, changes, first >= 0)
        surplus = losses / (rates[batch] * _BATCH) - 1
        numbers[TEMPERATURE] *= math.exp(-min(surplus * min(rates[batch] * 5, 0.05), 0.1))
        numbers[TEMPERATURE] = min(max(numbers[TEMPERATURE], 1e-12), 1e3)
        within = _within_totals(chain)
        for total in range(len(chain.weights)):
            growth = 1 - 3 * pace if within else 1 + pace * (chain.overspent[total] > 0)
            chain.weights[total] = min(max(chain.weights[total] * growth, 0.1 * numbers[TEMPERATURE]), 1e9)


def batches(moves: float) -> int:
    return math.ceil(moves / _BATCH)


@inlined
def _tried(
    terms: ObjectiveArrays, rules: RuleArrays, chain: Chain, move: Move, changes: int, greedy: bool
) -> bool:
    """Take the move or leave it. True if it was taken at a loss."""
    numbers = chain.numbers
    penalty = _penalty(rules, chain, move, changes, greedy)
    if penalty == math.inf:
        return False
    places, touched = _by_lever(terms, chain, move, changes), 0
    if terms.curve < 0:
        gain = _quadratic_gain(terms, chain, move, places)
    else:
        gain, touched = _linked_gain(terms, chain, move, places)
    net = gain - penalty
    taken = net > 0 if greedy else net >= 0
    if not taken and not greedy and net > -16 * numbers[TEMPERATURE]:
        taken = _uniform(chain) < math.exp(net / numbers[TEMPERATURE])
    if taken or numbers[BROKEN]:
        worse, broken = _shift_excesses(rules, chain, move, changes, 1.0)
        taken = worse < -1e-9 or (taken and worse <= 1e-9 and (broken == 0 or numbers[BROKEN] > 0))
        if taken:
            numbers[BROKEN] += broken
        else:
            _shift_excesses(rules, chain, move, changes, -1.0)
    if terms.curve >= 0:
        _settle_predictors(terms, chain, move, places, touched, taken)
    if taken:
        if terms.curve < 0:
            _shift_slopes(terms, chain, move, places)
        _take(chain, move, changes, gain)
    return bool(taken and net < -1e-13)


@inlined
def _uniform(chain: Chain) -> float:
    """By xorshift*, which costs less than passing NumPy's draws in."""
    state = chain.random[0]
    state ^= state >> np.uint64(12)
    state ^= state << np.uint64(25)
    state ^= state >> np.uint64(27)
    chain.random[0] = state
    return float(np.int64((state * np.uint64(2685821657736338717)) >> np.uint64(11))) * 2.0**-53


@inlined
def _below(chain: Chain, count: int) -> int:
    return int(_uniform(chain) * count)


@inlined
def _change(
    rules: RuleArrays, chain: Chain, move: Move, changes: int, now: int, factor: int, option: int
) -> int:
    """Add to the move's `changes`, and return their number. It is -1 once a mask has forbidden one."""
    if changes < 0 or option == chain.chosen[now, factor]:
        return changes
    if not rules.allowed[rules.patterns[now], option]:
        return -1
    move.changes[changes, 0], move.changes[changes, 1], move.changes[changes, 2] = now, factor, option
    return changes + 1


@inlined
def _other_option(terms: ObjectiveArrays, chain: Chain, now: int, factor: int) -> int:
    first, count = terms.edges[factor], terms.edges[factor + 1] - terms.edges[factor]
    place, kind = chain.chosen[now, factor] - first, _uniform(chain) if count > 3 else 1.0
    if kind < 0.3:  # among many options, those that other rounds use are the promising ones
        return int(chain.chosen[_below(chain, len(chain.chosen)), factor])
    if kind < 0.7:
        place += 1 if kind < 0.5 else count - 1
    else:
        place += 1 + (_below(chain, count - 1) if count > 2 else 0)
    return int(first + place - count * (place >= count))


@inlined
def _proposed(terms: ObjectiveArrays, rules: RuleArrays, chain: Chain, move: Move) -> int:
    chosen, changes = chain.chosen, 0
    horizon, factors = chosen.shape
    now, factor, kind = _below(chain, horizon), _below(chain, factors), _uniform(chain)
    if kind < 0.45:  # one change, or two: in the same round or anywhere
        changes = _change(rules, chain, move, 0, now, factor, _other_option(terms, chain, now, factor))
        if kind < 0.1:
            then, other = now if kind < 0.04 else _below(chain, horizon), _below(chain, factors)
            if then != now or other != factor:
                option = _other_option(terms, chain, then, other)
                changes = _change(rules, chain, move, changes, then, other, option)
        return changes
    if kind < 0.88:  # one factor's options change places
        then = now + 1 + _below(chain, 3) if kind < 0.7 else _below(chain, horizon)
        if then >= horizon:
            return 0
        changes = _change(rules, chain, move, 0, now, factor, chosen[then, factor])
        return _change(rules, chain, move, changes, then, factor, chosen[now, factor])
    longest = max(rules.span, 2 * _SHORT_BLOCK) if _uniform(chain) < 0.2 else _SHORT_BLOCK
    length = min(1 + _below(chain, longest), horizon - now)
    if kind < 0.9:  # a block takes one option, or moves as its first round does
        option, level = _other_option(terms, chain, now, factor), kind < 0.89
        for t in range(now, now + length):
            own = option if level else chosen[t, factor] + option - chosen[now, factor]
            if terms.edges[factor] <= own < terms.edges[factor + 1]:
                changes = _change(rules, chain, move, changes, t, factor, own)
        return changes
    first, stop = factor, factor + 1
    if length <= _SHORT_BLOCK and _uniform(chain) < 0.5:
        first, stop = 0, factors
    if kind < 0.96:  # a block turns by one round
        turn = 1 if kind < 0.93 else length - 1
        for t in range(length):
            source = now + t + turn - length * (t + turn >= length)
            for own in range(first, stop):
                changes = _change(rules, chain, move, changes, now + t, own, chosen[source, own])
        return changes
    length = length if stop - first == 1 else 1 + length // _SHORT_BLOCK
    then = _below(chain, horizon - length + 1)
    for t in range(length if abs(then - now) >= length else 0):  # two blocks change places
        for own in range(first, stop):
            changes = _change(rules, chain, move, changes, now + t, own, chosen[then + t, own])
            changes = _change(rules, chain, move, changes, then + t, own, chosen[now + t, own])
    return changes


def most_changes(rules: RuleArrays, factors: int) -> int:
    return 2 * max(rules.span, 2 * _SHORT_BLOCK, _SHORT_BLOCK * factors)


@inlined
def _penalty(rules: RuleArrays, chain: Chain, move: Move, changes: int, hard: bool) -> float:
    """What the move adds to the penalty on the totals."""
    penalty = 0.0
    for total in range(len(chain.weights)):
        spent = 0.0
        for change in range(changes):
            now = move.changes[change, 0]
            old, row = chain.chosen[now, move.changes[change, 1]], min(now, len(rules.totals) - 1)
            spent += rules.totals[row, move.changes[change, 2], total] - rules.totals[row, old, total]
        move.spent[total] = spent
        before, after = max(chain.overspent[total], 0.0), max(chain.overspent[total] + spent, 0.0)
        if hard and after > before:
            return math.inf
        penalty += chain.weights[total] * (after - before) * (1 + _DAMPING * (after + before))
    return penalty


@inlined
def _by_lever(terms: ObjectiveArrays, chain: Chain, move: Move, changes: int) -> int:
    """Fill `places` and `steps`, and return their number."""
    places, menu = 0, len(terms.edges) == 2
    for change in range(changes):
        now, factor, new = move.changes[change, 0], move.changes[change, 1], move.changes[change, 2]
        old = chain.chosen[now, factor]
        for lever in range(factor, len(terms.margins) if menu else factor + 1):
            step = terms.actions[new, lever] - terms.actions[old, lever]
            if step != 0:
                move.places[places, 0], move.places[places, 1], move.steps[places, 0] = now, lever, step
                move.steps[places, 1] = terms.effective[new, lever] - terms.effective[old, lever]
                places += 1
    return places


@inlined
def _quadratic_gain(terms: ObjectiveArrays, chain: Chain, move: Move, places: int) -> float:
    gain, lags = 0.0, len(terms.markov)
    for place in range(places):
        now, i, step = move.places[place, 0], move.places[place, 1], move.steps[place, 1]
        slope = chain.slopes[now, i] + terms.shares[now] * terms.same_round[i, i] * step
        for other in range(place):
            then, j = move.places[other, 0], move.places[other, 1]
            if then == now:
                slope += 2 * terms.shares[now] * terms.same_round[i, j] * move.steps[other, 1]
            elif 0 < now - then <= lags:
                slope += terms.shares[now] * terms.markov[now - then - 1, i, j] * move.steps[other, 1]
            elif 0 < then - now <= lags:
                slope += terms.shares[then] * terms.markov[then - now - 1, j, i] * move.steps[other, 1]
        gain += slope * step - terms.prices[now, i] * move.steps[place, 0]
    return gain


@inlined
def _shift_slopes(terms: ObjectiveArrays, chain: Chain, move: Move, places: int) -> None:
    (horizon, levers), lags = chain.slopes.shape, len(terms.markov)
    for place in range(places):
        now, i, step = move.places[place, 0], move.places[place, 1], move.steps[place, 1]
        weight = terms.shares[now] * step
        for j in range(levers):
            chain.slopes[now, j] += 2 * weight * terms.same_round[i, j]
        for k in range(min(lags, now)):
            for j in range(levers):
                chain.slopes[now - k - 1, j] += weight * terms.markov[k, i, j]
        for k in range(min(lags, horizon - now - 1)):
            weight = terms.shares[now + k + 1] * step
            for j in range(levers):
                chain.slopes[now + k + 1, j] += weight * terms.markov[k, j, i]


@inlined
def _linked_gain(terms: ObjectiveArrays, chain: Chain, move: Move, places: int) -> tuple[float, int]:
    """Also returns how many rounds it touched. It moves `played`, until `_settle_predictors`."""
    gain, touched, played, trial = 0.0, 0, chain.played, move.trial
    lags, levers = terms.additive.shape
    for place in range(places):
        now, i, step = move.places[place, 0], move.places[place, 1], move.steps[place, 1]
        gain += terms.direct[now, i] * step - terms.prices[now, i] * move.steps[place, 0]
        for t in range(now, now + lags + 1):
            if not move.marked[t]:
                move.marked[t], move.touched[touched], trial[t, 0], trial[t, 1] = True, t, 0.0, 0.0
                touched += 1
                for level in range(len(terms.saturations)):
                    trial[t, 3 + level] = 0.0
            for level in range(len(terms.saturations)):
                trial[t, 3 + level] += step * terms.built_up[level, t - now, i]
        slope = terms.linear[now, i] + terms.same_round[i, i] * step
        for j in range(levers):
            slope += 2 * terms.same_round[i, j] * played[now + lags, j]
        for k in range(lags):
            later = terms.additive[k, i]
            for j in range(levers if terms.paired else 0):
                slope += terms.markov[k, i, j] * played[now + lags - k - 1, j]
                later += terms.markov[k, j, i] * played[now + lags + k + 1, j]
            trial[now + k + 1, 0] += step * later
        trial[now, 0] += step * slope
        trial[now, 1] += terms.shares[now] * terms.margins[i] * move.steps[place, 0]
        played[now + lags, i] += step
    for place in range(touched):
        t = move.touched[place]
        for level in range(len(terms.saturations)):
            shift = trial[t, 3 + level]
            if shift != 0:
                half, steepness, old = (
                    terms.saturations[level, 1],
                    terms.saturations[level, 2],
                    chain.levels[level, t],
                )
                change = hill((old + shift) / half, steepness) - hill(old / half, steepness)
                trial[t, 0] += terms.saturations[level, 0] * change
        trial[t, 2] = mean = shifted_link_mean(
            terms.curve, chain.predictors[t] + trial[t, 0], chain.means[t], trial[t, 0]
        )
        gain += chain.scales[t] * (mean - chain.means[t]) + trial[t, 1] * mean
    return gain, touched


@inlined
def _settle_predictors(
    terms: ObjectiveArrays, chain: Chain, move: Move, places: int, touched: int, taken: bool
) -> None:
    for place in range(touched):
        t = move.touched[place]
        move.marked[t] = False
        if taken:
            chain.predictors[t] += move.trial[t, 0]
            chain.scales[t] += move.trial[t, 1]
            chain.means[t] = move.trial[t, 2]
            for level in range(len(terms.saturations)):
                chain.levels[level, t] += move.trial[t, 3 + level]
    for place in range(0 if taken else places):
        chain.played[move.places[place, 0] + len(terms.additive), move.places[place, 1]] -= move.steps[
            place, 1
        ]


@inlined
def _shift_excesses(
    rules: RuleArrays, chain: Chain, move: Move, changes: int, sign: float
) -> tuple[float, int]:
    """By how much the sliding inequalities are now broken further, and how many more of them are."""
    worse, broken = 0.0, 0
    for change in range(changes):
        now, new = move.changes[change, 0], move.changes[change, 2]
        old = chain.chosen[now, move.changes[change, 1]]
        for part in range(rules.amounts.shape[1]):
            step = sign * (rules.amounts[new, part] - rules.amounts[old, part])
            column = part * len(chain.chosen) + now
            for entry in range(rules.starts[column], rules.starts[column + (step != 0)]):
                before = chain.excesses[rules.rows[entry]]
                chain.excesses[rules.rows[entry]] = after = before + step * rules.coefficients[entry]
                worse += max(after, 0.0) - max(before, 0.0)
                broken += int(after > 0) - int(before > 0)
    return worse, broken


@inlined
def _within_totals(chain: Chain) -> bool:
    within = True
    for total in range(len(chain.overspent)):
        within &= chain.overspent[total] <= 0
    return within


@inlined
def _take(chain: Chain, move: Move, changes: int, gain: float) -> None:
    numbers, unsaved = chain.numbers, int(chain.numbers[UNSAVED])
    for change in range(changes):
        now = move.changes[change, 0]
        chain.chosen[now, move.changes[change, 1]] = move.changes[change, 2]
        if not chain.stale[now]:
            chain.stale[now], chain.unsaved[unsaved] = True, now
            unsaved += 1
    for total in range(len(chain.overspent)):
        chain.overspent[total] += move.spent[total]
    numbers[VALUE] += gain
    if numbers[VALUE] > numbers[BEST] + 1e-11 and not numbers[BROKEN] and _within_totals(chain):
        for place in range(unsaved):
            now = chain.unsaved[place]
            chain.stale[now] = False
            for factor in range(chain.chosen.shape[1]):
                chain.best[now, factor] = chain.chosen[now, factor]
        numbers[BEST], unsaved = numbers[VALUE], 0
    numbers[UNSAVED] = unsaved
