"""Choosing among the bounds, and spending time on them."""

from collections import deque

import numpy as np

from latent_bandits.base import progress
from latent_bandits.base.arrays import Floats
from latent_bandits.base.deadline import Deadline
from latent_bandits.model.action_sets import MAX_MENU, ActionSet
from latent_bandits.planning.bounds.relaxation import Split, Standardised
from latent_bandits.planning.bounds.spectral import spectral_split
from latent_bandits.planning.bounds.split import SplitSearch
from latent_bandits.planning.bounds.termwise import termwise_bound
from latent_bandits.planning.exact import Exact, lags_within
from latent_bandits.planning.problem import Problem

_CUT_EDGES = 2**18
_FIRST_EDGES, _MOST_EDGES = 2**12, 2**24
_MOST_VARIABLES = 300
# Without a time limit the split search ends after this many edges, which is about half a minute.
_MOST_WORK = 2e10
_PATIENCE = 25
_LEAST_PROGRESS = 0.02
_CHECK_SHARE = 0.2
_LEAST_SPAN = 1e-120


def _can_standardise(action_set: ActionSet) -> bool:
    """Some lever must move, and none by so little that dividing by its variance overflows."""
    low, high = action_set.bounds
    return action_set.size > 1 and bool(((high == low) | (high - low >= _LEAST_SPAN)).all())


class Certifier:
    """The least bound found so far on the optimum of `problem`, given a plan that is worth `value`."""

    def __init__(self, problem: Problem, value: float, bound: float, deadline: Deadline) -> None:
        self._problem, self._value, self._deadline = problem, value, deadline
        self.bound, self._searching = bound, deadline
        self._start: tuple[Standardised, Split] | None = None
        if not self.reached(value):
            self.bound = min(bound, termwise_bound(problem))
        if not self.reached(value) and problem.lags and _can_standardise(problem.action_set):
            standard = Standardised(problem)
            self._start = standard, spectral_split(standard, Deadline(deadline.remaining(0.5)))
            self.bound = min(self.bound, termwise_bound(standard.relaxed(self._start[1], deadline)))
            self._try_first_lags()

    @property
    def out_of_time(self) -> bool:
        return self._searching.passed

    def reached(self, target: float) -> bool:
        return self.bound <= target + self._problem.tolerance

    def tighten(self, target: float) -> None:
        """Lower the bound to `target` by splits of growing memory, or until time is up or progress stalls."""
        if self._start is None or self._problem.action_set.size > MAX_MENU:
            return
        standard, split = self._start
        cycles: list[Floats] = []
        budget = _MOST_WORK if self._deadline.remaining() is None else np.inf
        searching = self._searching = Deadline(self._deadline.remaining(1 - _CHECK_SHARE))
        with progress.task("Tightening the bound"):
            for level, lags in enumerate(self._levels(standard)):
                if self.reached(target) or searching.passed or budget <= 0:
                    return
                before = self.bound
                search = SplitSearch(standard, split, lags, cycles, searching)
                self._descend(standard, search, target, budget)
                split, cycles, budget = search.best, search.cycles, budget - search.oracle.work
                if level > 1 and before - self.bound < _LEAST_PROGRESS * (before - self._value):
                    return

    def _descend(self, standard: Standardised, search: SplitSearch, target: float, budget: float) -> None:
        """Improve one level's split while that pays, and prove its bound when it may do, and at the end."""
        problem = self._problem
        # A rate stands for about offset + scale · rate in all. Each proof corrects the offset for the ends.
        scale = problem.horizon * standard.unit
        offset = problem.offset + problem.horizon * problem.rate(problem.action_set.mean[None])
        recent = deque([search.rate], maxlen=_PATIENCE)
        while not self.out_of_time and search.oracle.work < budget and search.step():
            recent.append(search.rate)
            estimate = offset + scale * search.rate
            if estimate <= target:
                offset = self._prove(standard, search.best) - scale * search.rate
                if self.reached(target):
                    return
            small = _LEAST_PROGRESS * max((estimate - self._value) / scale, 1e-3 * abs(search.rate))
            if search.room < small / 2 or (len(recent) == _PATIENCE and recent[0] - recent[-1] < small):
                break
        if np.isfinite(search.rate):
            self._prove(standard, search.best)

    def _prove(self, standard: Standardised, split: Split) -> float:
        bound = self._optimum(standard.relaxed(split, self._deadline), effort=0.25)
        self.bound = min(self.bound, bound)
        return bound

    def _optimum(self, problem: Problem, effort: float) -> float:
        if problem.lags == 0 or self._deadline.passed:
            return termwise_bound(problem)
        bound = Exact(effort=effort).solve(problem, time_limit=self._deadline.remaining()).upper_bound
        return np.inf if bound is None else bound

    def _try_first_lags(self) -> None:
        """The optimum of the first lags plus a bound on the others, which is tight if effects die fast."""
        problem = self._problem
        lags = min(lags_within(problem, _CUT_EDGES // problem.action_set.size), problem.lags)
        if lags == 0 or self._deadline.passed:
            return
        later, nothing = problem.markov.copy(), problem.opening[:0]
        later[:lags] = 0
        zero = np.zeros_like(problem.same_round)
        rest = Problem(problem.horizon, problem.action_set, later, zero, zero[0], nothing, nothing)
        standard = Standardised(rest)
        flat = Split(standard.markov[:0], standard.same_round, standard.steady * 0)
        remainder = min(termwise_bound(rest), termwise_bound(standard.relaxed(flat, self._deadline)))
        if remainder < (self.bound - self._value) / 2:
            self.bound = min(self.bound, self._optimum(problem.cut(lags), effort=0.03) + remainder)

    def _levels(self, standard: Standardised) -> list[int]:
        """The memories to try, each with at least four times the states of the one before."""
        problem, size = self._problem, standard.dimension
        actions = problem.action_set.size
        most = min(lags_within(problem, _MOST_EDGES // actions), problem.lags, _MOST_VARIABLES // size**2)
        first = min(lags_within(problem, _FIRST_EDGES // actions), most)
        return sorted({*range(first, most, 1 if actions > 3 else 2), most})
