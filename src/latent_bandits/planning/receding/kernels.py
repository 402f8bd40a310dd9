"""The searches behind `viability` and `lookahead`. A path is a list of actions from the coming round on."""

from typing import NamedTuple

import numpy as np

from latent_bandits.base.arrays import Bools, Floats, Ints
from latent_bandits.base.compiling import inlined, kernel
from latent_bandits.model.link_kernels import hill, link_mean, link_slope

# A search for a way to go on gives up after this many tries for each round of its depth.
_TRIES = 2000


class Rows(NamedTuple):
    """The rules as inequalities on the latest action: a row for each sliding limit, and then each total.

    Attributes:
        needs: Shape (rows, actions): what the latest action adds to each row.
        amounts: Shape (measures, actions): what the sliding rules count in an action.
        measures: For each sliding row, its row of `amounts`.
        edges: Sliding row r has the terms `edges[r]` to `edges[r + 1] - 1`.
        backs: For each term, how many rounds before the latest it looks, with the factor `weights`.
        closed: The sliding rows that must also hold just after the last round, with a measure of 0.
    """

    needs: Floats
    amounts: Floats
    measures: Ints
    limits: Floats
    edges: Ints
    backs: Ints
    weights: Floats
    closed: Bools


class Curves(NamedTuple):
    """Some `LevelCurve`s, with each level in units of its half-saturation.

    Attributes:
        added: Shape (curves, lags + 1, actions): what an action adds to the level so many rounds later.
        inherited: Shape (curves, trajectories, steps): the level that the history leaves.
        sizes: Shape (curves, trajectories, models).
        shapes: Rows of a steepness and a usual slope.
    """

    added: Floats
    inherited: Floats
    sizes: Floats
    shapes: Floats


@inlined
def _find_room(rows: Rows, past: Floats, caps: Floats, path: Ints, step: int, room: Floats) -> None:
    """What each row leaves for the action at `step`. It is NaN if the row reaches before the history."""
    sliding = len(rows.limits)
    for row in range(sliding):
        left, measure = rows.limits[row], rows.measures[row]
        for term in range(rows.edges[row], rows.edges[row + 1]):
            at = step - rows.backs[term]
            left -= rows.weights[term] * (rows.amounts[measure, path[at]] if at >= 0 else past[measure, at])
        room[row] = left
    for total in range(len(caps)):
        left = caps[total, step]
        for at in range(step):
            left -= rows.needs[sliding + total, path[at]]
        room[sliding + total] = left


@inlined
def _fits(needs: Floats, room: Floats, action: int) -> bool:
    fits = True
    for row in range(len(room)):
        fits &= not needs[row, action] > room[row]
    return fits


@kernel
def cost_of_going_on(
    rows: Rows, pasts: Floats, caps: Floats, tried: Ints, spends: Floats, depth: int, closing: bool
) -> Floats:
    """For each trajectory and each of `tried`, what the rounds after it spend, up to `depth`.

    That is along the first path found to keep the rules, and infinite if there is none.
    """
    found = np.full((len(pasts), len(tried)), np.inf)
    path, places = np.zeros(depth + 1, dtype=np.int64), np.zeros(depth + 1, dtype=np.int64)
    rooms = np.empty((depth + 1, len(rows.needs)))
    for unit in range(len(pasts)):
        _find_room(rows, pasts[unit], caps[unit], path, 0, rooms[0])
        for first in range(len(tried)):
            step, places[0] = 0, first
            for _ in range(_TRIES * depth):
                if places[0] != first:
                    break
                if places[step] == len(tried):
                    step -= 1
                elif _fits(rows.needs, rooms[step], tried[places[step]]):
                    path[step] = tried[places[step]]
                    _find_room(rows, pasts[unit], caps[unit], path, step + 1, rooms[step + 1])
                    if step + 1 < depth:
                        step += 1
                        places[step] = 0
                        continue
                    ends = True
                    for row in range(len(rows.closed)):
                        ends &= not (closing and rows.closed[row] and rooms[depth, row] < 0)
                    if ends:
                        found[unit, first] = 0.0
                        for later in range(1, depth):
                            found[unit, first] += spends[path[later]]
                        break
                places[step] += 1
    return found


@inlined
def _dot(left: Floats, right: Floats) -> float:
    total = 0.0
    for i in range(len(left)):
        total += left[i] * right[i]
    return total


@kernel
def best_paths(
    rows: Rows,
    pasts: Floats,
    caps: Floats,
    viable: Bools,
    signals: Floats,
    costs: Floats,
    earns: Bools,
    curve: int,
    tensors: Floats,
    inherited: Floats,
    shares: Floats,
    taper: Floats,
    usual: Floats,
    states: int,
    curves: Curves,
    wanted: int,
) -> Ints:
    """The first `wanted` actions, for each trajectory and model. `Lookahead` says what the arrays hold."""
    (units, models, steps, width), lags, actions = inherited.shape, tensors.shape[2] - 1, len(signals)
    firsts = np.zeros((units, models, wanted), dtype=np.int64)
    carried, ahead = np.empty((lags + 1, actions, width)), np.empty((steps, actions))
    same_round, room, carry = np.empty(actions), np.empty(len(rows.needs)), np.empty(width)
    values, next_values = np.empty(states), np.empty(states)
    paths, next_paths = np.zeros((states, steps), dtype=np.int64), np.zeros((states, steps), dtype=np.int64)
    parents, moves = np.zeros(states, dtype=np.int64), np.zeros(states, dtype=np.int64)
    levels = np.empty(len(curves.sizes))
    for unit in range(units):
        mean_signal, share, past, cap = usual[unit], shares[unit], pasts[unit], caps[unit]
        for model in range(models):
            tensor, given, sizes = tensors[unit, model], inherited[unit, model], curves.sizes[:, unit, model]
            predictor = _dot(mean_signal, given[steps - 1])
            for lag in range(lags + 1):
                for i in range(width):
                    predictor += mean_signal[i] * _dot(tensor[lag, i], mean_signal)
                    for action in range(actions):
                        carried[lag, action, i] = _dot(tensor[lag, i], signals[action])
            for own in range(len(levels)):
                predictor += sizes[own] * hill(curves.inherited[own, unit, 0], curves.shapes[own, 0])
            mean = link_mean(curve, predictor)
            slope = link_slope(curve, mean)
            # An action is credited at once with what it would do to usual later rounds, and the credit is
            # taken back as they come. Totals stay the same, and unfinished paths compare fairly.
            for action in range(actions):
                same_round[action] = _dot(signals[action], carried[0, action])
                for step in range(steps):
                    ahead[step, action] = -taper[step] * costs[action]
                for lag in range(1, lags + 1):
                    later = slope * _dot(mean_signal, carried[lag, action])
                    for own in range(len(levels)):
                        later += slope * sizes[own] * curves.shapes[own, 1] * curves.added[own, lag, action]
                    for step in range(steps - lag):
                        ahead[step, action] += share[step + lag] * later

            for state in range(states):
                values[state] = -np.inf if state else 0.0
            for step in range(steps):
                for state in range(states):
                    next_values[state] = -np.inf
                for state in range(states):
                    if values[state] == -np.inf:
                        continue
                    path, credited = paths[state], 0.0
                    for i in range(width):
                        total = 0.0
                        for lag in range(1, min(lags, step) + 1):
                            total += carried[lag, path[step - lag], i]
                        credited += mean_signal[i] * total
                        carry[i] = given[step, i] + total
                    for own in range(len(levels)):
                        total = 0.0
                        for lag in range(1, min(lags, step) + 1):
                            total += curves.added[own, lag, path[step - lag]]
                        credited += sizes[own] * curves.shapes[own, 1] * total
                        levels[own] = curves.inherited[own, unit, step] + total
                    before = values[state] - share[step] * slope * credited
                    _find_room(rows, past, cap, path, step, room)
                    for action in range(actions):
                        if viable[unit, action] if step == 0 else _fits(rows.needs, room, action):
                            value = before + ahead[step, action]
                            if earns[action]:
                                total = same_round[action] + _dot(signals[action], carry)
                                for own in range(len(levels)):
                                    level = levels[own] + curves.added[own, 0, action]
                                    total += sizes[own] * hill(level, curves.shapes[own, 0])
                                value += share[step] * link_mean(curve, total)
                            reached = (state * actions + action) % states
                            if value > next_values[reached]:
                                next_values[reached], parents[reached], moves[reached] = value, state, action
                best, agreed = -1, True
                for state in range(states):
                    if next_values[state] > -np.inf:
                        for at in range(step):
                            next_paths[state, at] = paths[parents[state], at]
                        next_paths[state, step] = moves[state]
                        agreed &= best < 0 or next_paths[state, 0] == next_paths[best, 0]
                        if best < 0 or next_values[state] > next_values[best]:
                            best = state
                for at in range(min(step + 1, wanted) if best >= 0 else 0):
                    firsts[unit, model, at] = next_paths[best, at]
                if best < 0 or (agreed and wanted == 1):
                    break
                values, next_values, paths, next_paths = next_values, values, next_paths, paths
    return firsts
