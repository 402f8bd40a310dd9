"""Choosing the order and the optional terms by an information criterion."""

import math
from collections.abc import Set

import numpy as np

from latent_bandits.estimation.state_space.ho_kalman import balanced
from latent_bandits.estimation.state_space.likelihood import OPTIONAL_TERMS, Candidate, refined
from latent_bandits.estimation.state_space.parameters import Parameters
from latent_bandits.estimation.state_space.sample import Sample

MAX_ORDER = 12
# The most passes of the optimiser that any one model gets.
_PASSES = 10


class Search:
    """Moves between models of one sample."""

    def __init__(self, sample: Sample, generator: np.random.Generator) -> None:
        self._sample, self._generator = sample, generator

    def settled(self, start: Parameters, rival: float = math.inf) -> Candidate:
        """The best model near `start`, with every optional term."""
        return refined(balanced(start, start.order), self._sample, OPTIONAL_TERMS, _PASSES, rival)

    def with_order(self, best: Candidate, order: int) -> Candidate:
        """A model with exactly `order` states, from one with no more."""
        while best.parameters.order < order:
            best = self._larger(best)
        # A spare state opens a way out of many a local maximum.
        spare = self._larger(self._larger(best))
        return _better(best, self._smaller(self._smaller(spare)))

    def with_best_order(self, best: Candidate) -> Candidate:
        """Add states until two in a row do not pay, and then take them away while that may pay.

        An oscillation takes two states, and the first alone may gain nothing.
        """
        tried = best
        while tried.parameters.order < min(best.parameters.order + 2, MAX_ORDER):
            tried = self._larger(tried)
            best = _better(best, tried)
        while tried.parameters.order >= max(best.parameters.order, 2):
            tried = self._smaller(tried, best.criterion)
            best = _better(best, tried)
        return best

    def extended(self, best: Candidate) -> Candidate:
        """Add states while each one pays: the cheap search, for a model that has had the full one."""
        while best.parameters.order < MAX_ORDER:
            larger = self._larger(best, best.criterion)
            if larger.criterion >= best.criterion:
                break
            best = larger
        return best

    def pruned(self, best: Candidate, kept: Set[str] = frozenset()) -> Candidate:
        """Without the optional terms that do not pay, other than those `kept`."""
        for term in sorted(best.terms - kept, reverse=True):
            plainer = refined(best.parameters, self._sample, best.terms - {term}, _PASSES, best.criterion)
            best = _better(best, plainer)
        return best

    def _larger(self, model: Candidate, rival: float = math.inf) -> Candidate:
        return self.settled(model.parameters.grown(self._generator), rival)

    def _smaller(self, model: Candidate, rival: float = math.inf) -> Candidate:
        return self.settled(balanced(model.parameters, model.parameters.order - 1), rival)


def _better(held: Candidate, other: Candidate) -> Candidate:
    return other if other.criterion < held.criterion else held
