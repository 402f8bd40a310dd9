"""Planning when a round's reward is a curve of a quadratic predictor, as under a link or saturation."""

import math
from dataclasses import dataclass

import numpy as np

from latent_bandits.base.arrays import Floats, Ints
from latent_bandits.base.compiling import kernel
from latent_bandits.base.deadline import Deadline
from latent_bandits.model.action_sets import ActionSet, Menu
from latent_bandits.model.response import Response

CURVES = ("identity", "log", "logit")
# A search makes about this many updates of a predictor, in slices between which it can be stopped.
_WORK, _SLICES, _MOST_SWEEPS = 6e7, 20, 3000
_HEATS = (0.0, 0.1, 0.4, 1.0, 0.03)


@dataclass(frozen=True, eq=False)
class LinkedProblem:
    """Maximise Σ_t `shares`[t] · curve(η_t) - Σ_t `prices`[t]ᵀu_t, over the horizon and the lags after it.

    η_t is the reward of `response` for the effective actions v, plus `offsets`[t] + `linear`[t]ᵀv_t.

    Attributes:
        effective: For each lever, what each of its levels acts as.
        history: The last effective actions, one for each lag. `after` is that of the rounds past the horizon.
        prices: Shape (horizon, p).
    """

    response: Response
    curve: str
    action_set: ActionSet
    effective: list[Floats]
    history: Floats
    after: Floats
    offsets: Floats
    linear: Floats
    shares: Floats
    prices: Floats

    @property
    def separable(self) -> bool:
        """Whether each round, and each lever that is not on a menu, can be chosen by itself."""
        memory = self.response.markov.any() or self.response.additive[1:].any()
        return not memory and (self.action_set.size <= 4096 or isinstance(self.action_set, Menu))


def anneal(
    problem: LinkedProblem, start: Floats, generator: np.random.Generator, deadline: Deadline
) -> Floats:
    """The best plan found from `start`. For a separable problem it is optimal, unless time runs out."""
    search = _Search(problem)
    best, best_gain = search.coded(start), 0.0
    moves = len(start) * search.options.shape[0]
    cost = (problem.response.lags + 1) * (1 + problem.response.levers * problem.response.markov.any() / 4)
    slice_moves = int(min(_WORK / cost, _MOST_SWEEPS * moves) / _SLICES / len(_HEATS)) + 1
    for heat in _HEATS[: 1 if problem.separable else None]:
        chosen = best.copy()
        state, gain = search.state(chosen), best_gain
        scale = heat * search.typical_change(state, generator) if heat else 0.0
        for temperature in scale * np.geomspace(1, 0.01, _SLICES if heat else 0):
            if not deadline.passed:
                gain += _anneal(*state, generator.random((slice_moves, 4)), temperature)
        gain += search.descend(state, deadline)
        if gain > best_gain:
            best, best_gain = chosen, gain
    return np.asarray(search.options[best].sum(axis=1))


_Model = tuple[int, Floats, Floats, Floats, Floats, Floats, Floats, Floats, Floats, Ints]
_State = tuple[_Model, Ints, Floats, Floats]


class _Search:
    """An action is one option of each factor. A menu is one factor, and a product has one per lever."""

    def __init__(self, problem: LinkedProblem) -> None:
        self._problem, allowed, response = problem, problem.action_set, problem.response
        if isinstance(allowed, Menu) or problem.separable:
            self.options, self._edges = np.array(allowed.vectors), np.array([0, allowed.size])
            columns = zip(self.options.T, allowed.levels, problem.effective, strict=True)
            self._effective = np.column_stack(
                [acts[levels.searchsorted(own)] for own, levels, acts in columns]
            )
        else:
            self._edges, axes = np.cumsum([0, *map(len, allowed.levels)]), np.eye(allowed.levers)
            self.options, self._effective = (
                np.concatenate(list(map(np.outer, values, axes)))
                for values in (allowed.levels, problem.effective)
            )
        markov = response.markov[: response.lags if response.markov.any() else 0]
        self._model: _Model = (
            CURVES.index(problem.curve),
            *(np.array(part) for part in (markov, response.additive, response.same_round, problem.linear)),  # type: ignore[assignment]
            np.array(problem.shares),
            np.array(problem.prices),
            self.options,
            self._effective,
            self._edges,
        )

    def coded(self, actions: Floats) -> Ints:
        """For each round and factor, its option."""
        if len(self._edges) == 2:
            places = {action: place for place, action in enumerate(map(tuple, self.options.tolist()))}
            return np.array([[places[action]] for action in map(tuple, actions.tolist())])
        levels = zip(self._edges, self._problem.action_set.levels, actions.T, strict=False)
        return np.column_stack([first + own.searchsorted(column) for first, own, column in levels])

    def state(self, chosen: Ints) -> _State:
        problem = self._problem
        played = np.concatenate(
            [self._effective[chosen].sum(axis=1), np.tile(problem.after, (len(problem.history), 1))]
        )
        predictors = problem.response.rewards(played, problem.history) + problem.offsets
        predictors += np.einsum("ti,ti->t", played, problem.linear)
        return self._model, chosen, np.concatenate([problem.history, played]), predictors

    def typical_change(self, state: _State, generator: np.random.Generator) -> float:
        """The size of the change that a random move makes."""
        changes, scratch = [], np.empty(len(self._problem.history) + 1)
        for now, option in generator.integers([len(state[1]), len(self.options)], size=(200, 2)):
            changes.append(
                abs(_change(*state, now, self._edges.searchsorted(option, "right") - 1, option, scratch))
            )
        return float(np.quantile([change for change in changes if change] or [0], 0.35))

    def descend(self, state: _State, deadline: Deadline) -> float:
        """Give each round and factor its best option in turn, until none changes."""
        rounds, total = len(state[1]), 0.0
        step = max(int(1e6 / len(self.options) / (len(self._problem.history) + 1)), 1)
        for _ in range(20):
            gain = sum(
                _descend(*state, first, min(first + step, rounds))
                for first in range(0, rounds, step)
                if not deadline.passed
            )
            total += gain
            if gain <= 1e-12 * total:
                break
        return total


@kernel
def _curve(curve: int, predictor: float) -> float:
    if curve == 0:
        return predictor
    return math.exp(min(predictor, 300)) if curve == 1 else 1 / (1 + math.exp(-predictor))


@kernel
def _change(
    model: _Model,
    chosen: Ints,
    played: Floats,
    predictors: Floats,
    now: int,
    factor: int,
    option: int,
    moves: Floats,
) -> float:
    """What `option` would gain in round `now`. `moves` gets how that and the later predictors would move."""
    curve, markov, additive, same_round, linear, shares, prices, options, effective, _ = model
    old, here, gain = chosen[now, factor], now + len(moves) - 1, 0.0
    moves[:] = 0
    for i in range(played.shape[1]):
        gain -= prices[now, i] * (options[option, i] - options[old, i])
        step = effective[option, i] - effective[old, i]
        if step == 0:
            continue
        slope = linear[now, i]
        for j in range(played.shape[1]):
            slope += same_round[i, j] * (2 * played[here, j] + effective[option, j] - effective[old, j])
            for k in range(1, len(markov) + 1):
                slope += markov[k - 1, i, j] * played[here - k, j]
                moves[k] += step * markov[k - 1, j, i] * played[here + k, j]
        moves[0] += step * slope
        for k in range(len(moves)):
            moves[k] += step * additive[k, i]
    for k in range(len(moves)):
        if moves[k] != 0:
            before = predictors[now + k]
            gain += shares[now + k] * (_curve(curve, before + moves[k]) - _curve(curve, before))
    return float(gain)


@kernel
def _take(
    model: _Model,
    chosen: Ints,
    played: Floats,
    predictors: Floats,
    now: int,
    factor: int,
    option: int,
    moves: Floats,
) -> None:
    effective = model[8]
    for i in range(played.shape[1]):
        played[now + len(moves) - 1, i] += effective[option, i] - effective[chosen[now, factor], i]
    for k in range(len(moves)):
        predictors[now + k] += moves[k]
    chosen[now, factor] = option


@kernel
def _anneal(
    model: _Model, chosen: Ints, played: Floats, predictors: Floats, draws: Floats, temperature: float
) -> float:
    edges, moves, total = model[9], np.empty(len(model[2])), 0.0
    for move in range(len(draws)):
        now, factor = int(draws[move, 0] * len(chosen)), int(draws[move, 1] * (len(edges) - 1))
        count, pick = edges[factor + 1] - edges[factor], 2 * draws[move, 2]
        option = (
            edges[factor] + (chosen[now, factor] - edges[factor] + 1 + int(pick % 1 * (count - 1))) % count
        )
        if count > 4 and pick >= 1:
            # Among many options, those that other rounds use are the promising ones.
            option = chosen[int(pick % 1 * len(chosen)), factor]
        gain = _change(model, chosen, played, predictors, now, factor, option, moves)
        if gain > temperature * math.log(draws[move, 3] + 1e-300):
            _take(model, chosen, played, predictors, now, factor, option, moves)
            total += gain
    return total


@kernel
def _descend(model: _Model, chosen: Ints, played: Floats, predictors: Floats, first: int, stop: int) -> float:
    edges, moves, total = model[9], np.empty(len(model[2])), 0.0
    for now in range(first, stop):
        for factor in range(len(edges) - 1):
            for option in range(edges[factor], edges[factor + 1]):
                gain = _change(model, chosen, played, predictors, now, factor, option, moves)
                if gain > 0:
                    _take(model, chosen, played, predictors, now, factor, option, moves)
                    total += gain
    return total
