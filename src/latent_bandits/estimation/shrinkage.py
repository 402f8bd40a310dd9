"""The prior on the terms beside the lags. Each is a sum of components, which the evidence weighs.

A component that the log favours gets its likeliest scale. Any other has the estimate 0, and adds to the error
as far as the log cannot rule it out.

The terms' columns come after those of the lags, and are integrated out before the prior on lags sees any
moments. So neither prior knows of the other, and yet the posterior is the joint one.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.linalg import block_diag, pinvh, solve_triangular
from scipy.special import expit

from latent_bandits.base.arrays import Floats, Ints
from latent_bandits.estimation.moments import Moments
from latent_bandits.estimation.priors.protocol import Belief, Estimate
from latent_bandits.model.terms.saturation import HillCurve
from latent_bandits.model.terms.term import BaselineTerm, Term, TermSum

# The scales that a component may have, against the variance of the rewards. All are equally likely.
_SCALES = np.geomspace(1e-3, 30, 16)
_MOST_ADDED, _PASSES = 40, 2
# A term whose estimate is 0 stays while its doubt is this share of its least-squares variance.
_MATERIAL = 0.03
# Differences of sums of squares are lost in rounding beyond this.
_ROUNDING = 1e-9


@dataclass(frozen=True, eq=False)
class Shrinkage:
    """Variances are in units of that of the noise.

    Attributes:
        variances: One for each column of `terms`. They are all infinite for least squares.
        doubt: The covariance of what the components that were left out might add to the coefficients.
        known: The coefficients of the curves, which are fitted elsewhere. `doubt` has their error.
    """

    terms: TermSum
    variances: Floats
    doubt: Floats
    known: Floats

    @classmethod
    def even(cls, terms: TermSum, variance: float) -> Self:
        nothing = np.zeros(terms.unknowns)
        return cls(terms, nothing + variance, np.diag(nothing), nothing)

    def keeping(self, kept: Callable[[Term, slice], object]) -> tuple[Self, Ints]:
        """With the terms for which `kept` is true, and the places that their columns had."""
        spans = [own for own in self.terms.spans if kept(*own)]
        places = np.concatenate([np.arange(0), *(np.arange(span.start, span.stop) for _, span in spans)])
        terms, doubt = TermSum(tuple(term for term, _ in spans)), self.doubt[np.ix_(places, places)]
        return type(self)(terms, self.variances[places], doubt, self.known[places]), places

    def __add__(self, other: "Shrinkage") -> "Shrinkage":
        return Shrinkage(
            TermSum(self.terms.terms + other.terms.terms),
            np.append(self.variances, other.variances),
            block_diag(self.doubt, other.doubt),
            np.append(self.known, other.known),
        )

    @property
    def curves(self) -> Self:
        return self.keeping(lambda term, _: isinstance(term, HillCurve))[0]

    def likeliest(
        self,
        given: Collection[Term],
        moments: Moments,
        lag_gain: Floats,
        *,
        doubts: bool,
        effects: Collection[object] | None = None,
    ) -> tuple[Self, Ints]:
        """With the places of the columns that it keeps, which include those of the `given` terms.

        `lag_gain` is that of the lags when they are fitted by themselves. With `effects`, any other kind of
        term that a lever moves is at most in doubt.
        """
        terms, moments = self.terms, self.less_known(moments)
        left = moments.given(slice(len(lag_gain)), lag_gain, slice(len(lag_gain), None))
        # The first column is the constant, if there is one.
        total = max(moments.square - moments.cross[0] ** 2 / max(moments.gram[0, 0], 1e-300), 1e-280)
        search = _ComponentSearch(terms, left, max(total, left.square))
        search.run(
            lambda term: (
                effects is None or isinstance(term, BaselineTerm) or term in given or term.kind in effects
            )
        )
        variances, doubt = search.variances(), search.doubt() if doubts else 0 * left.gram
        active = np.flatnonzero(variances)
        across = left.gram[:, active]
        information = left.gram.diagonal() - (
            (across @ _gain(across[active], variances[active])) * across
        ).sum(axis=1)
        used = (variances > 0) + doubt.diagonal() * information
        chosen = replace(self, variances=variances, doubt=self.doubt + doubt)
        return chosen.keeping(lambda term, span: term in given or used[span].sum() > _MATERIAL)

    @property
    def effects(self) -> list[tuple[str, int | None]]:
        """The kinds of the terms that the log favours and that some lever moves."""
        favoured = (term for term, span in self.terms.spans if self.variances[span].any())
        return [term.kind for term in favoured if not isinstance(term, BaselineTerm)]

    def of_lags(self, moments: Moments) -> Moments:
        """What is left for the prior on lags."""
        moments = self.less_known(moments)
        if not self.variances.any():
            return moments.keeping(np.arange(len(moments.cross) - self.terms.unknowns))
        lags, own = self._blocks(moments)
        if np.isinf(self.variances).any():
            left = moments.given(own, _gain(moments.gram[own, own], self.variances), lags)
            return replace(left, rows=max(left.rows - len(self.variances), 1))
        # Where the terms explain a column whole, an inverse would leave it less than nothing. A factor does
        # not.
        active = own.start + np.flatnonzero(self.variances)
        system = moments.gram[np.ix_(active, active)]
        system = system + np.diag(1 / self.variances[active - own.start] + _ROUNDING * system.diagonal())
        rows = np.column_stack([moments.gram[active, lags], moments.cross[active]])
        explained = Moments.of_rows(solve_triangular(np.linalg.cholesky(system), rows, lower=True))
        gram = moments.gram[lags, lags] - explained.gram + np.diag(_ROUNDING * moments.gram.diagonal()[lags])
        return Moments(
            gram, moments.cross[lags] - explained.cross, moments.square - explained.square, moments.rows
        )

    def less_known(self, moments: Moments) -> Moments:
        return moments.less(np.pad(self.known, (len(moments.cross) - len(self.known), 0)))

    def joined(self, lagged: Belief, moments: Moments) -> Belief:
        """The belief in all coefficients, from that in the lags' given `of_lags`."""
        if not self.terms.unknowns:
            return lagged
        lags, own = self._blocks(moments)
        gain = _gain(moments.gram[own, own], self.variances)
        follow = -gain @ moments.gram[own, lags]

        def spread(matrix: Floats) -> Floats:
            across = follow @ matrix
            return np.block([[matrix, across.T], [across, across @ follow.T]])

        mean, whole = (
            np.append(
                lagged.mean, self.known + follow @ lagged.mean + gain @ self.less_known(moments).cross[own]
            ),
            spread(lagged.gain),
        )
        whole[own, own] += gain
        pull = whole[:, own] / np.sqrt(np.where(self.variances > 0, self.variances, np.inf))
        # What a component that was left out would add is an error of its own columns and of their stand-ins.
        missed = -whole @ moments.gram[:, own]
        missed[own] += np.eye(self.terms.unknowns)
        noise = moments.squared_error(mean) / max(moments.rows, 1)
        bias = noise * (pull @ pull.T + missed @ self.doubt @ missed.T)
        return Estimate(mean, whole, bias + spread(np.broadcast_to(lagged.bias, lagged.gain.shape)))

    def _blocks(self, moments: Moments) -> tuple[slice, slice]:
        first = len(moments.cross) - self.terms.unknowns
        return slice(first), slice(first, None)


class _ComponentSearch:
    """Adds the component with the best odds while there is one, and then reviews each given the others."""

    def __init__(self, terms: TermSum, moments: Moments, total: float) -> None:
        self._moments, self._total = moments, total
        components = [(term, span, own) for term, span in terms.spans for own in term.prior()]
        self._terms = [term for term, _, _ in components]
        self._shapes = np.zeros((len(components), terms.unknowns))
        for shape, (_, span, own) in zip(self._shapes, components, strict=True):
            shape[span] = own.shape
        self._prices = np.array([own.price for _, _, own in components])
        self._scales = np.zeros(len(components))
        self._single = np.count_nonzero(self._shapes, axis=1) == 1

    def variances(self) -> Floats:
        return np.asarray(self._scales @ self._shapes)

    def run(self, may_add: Callable[[Term], bool]) -> None:
        allowed = np.array(list(map(may_add, self._terms)), dtype=bool)
        for _ in range(_PASSES):
            before = self._scales > 0
            for _ in range(_MOST_ADDED):
                left_out = np.flatnonzero((self._scales == 0) & allowed)
                odds, scales, _ = self._weighed(left_out)
                if odds.max(initial=0) <= 0:
                    break
                self._scales[left_out[odds.argmax()]] = scales[odds.argmax()]
            if np.array_equal(before, self._scales > 0):
                return
            for place in np.flatnonzero(self._scales):
                self._scales[place] = 0
                odds, scales, _ = self._weighed(np.array([place]))
                self._scales[place] = scales[0] * (odds[0] > 0)

    def doubt(self) -> Floats:
        """The second moment of each component that is left out, times the chance that it is there."""
        doubt, left_out = np.zeros(self._moments.gram.shape), np.flatnonzero(self._scales == 0)
        odds, _, moments = self._weighed(left_out, second_moments=True)
        for place, chance, moment in zip(left_out, expit(odds), moments, strict=True):
            support = np.flatnonzero(self._shapes[place])
            doubt[support[:, None], support] += chance * moment
        return doubt

    def _weighed(self, places: Ints, *, second_moments: bool = False) -> tuple[Floats, Floats, list[Floats]]:
        """For components that are now left out: the log odds on each, its likeliest scale, and its moment."""
        moments, variances = self._moments, self.variances()
        active = np.flatnonzero(variances)
        across = moments.gram[:, active]
        pull = across @ (gain := _gain(across[active], variances[active]))
        scores = moments.cross - pull @ moments.cross[active]
        explained = moments.cross[active] @ gain @ moments.cross[active]
        misfit = max(moments.square - float(explained), _ROUNDING * self._total)
        grid, noise = _SCALES * self._total / misfit, misfit / max(moments.rows, 1)
        odds, scales, seconds = np.zeros(len(places)), np.zeros(len(places)), [np.zeros(0)] * len(places)

        def weigh(among: Ints, roots: Floats, sizes: Floats, along: Floats) -> None:
            """Each row of `sizes` and `along` has a component's axes, whose directions are its `roots`."""
            doubts = grid[:, None] / (1 + grid[:, None] * np.maximum(sizes, 0)[:, None])
            gains = (doubts * along[:, None] ** 2).sum(axis=2) / misfit
            evidence = np.log(doubts / grid[:, None]).sum(axis=2) / 2
            evidence -= moments.rows / 2 * np.log1p(-np.minimum(gains, 1 - _ROUNDING))
            weights = np.exp(evidence - (best := evidence.max(axis=1, keepdims=True)))
            odds[among] = best[:, 0] + np.log(weights.mean(axis=1)) - self._prices[places[among]]
            scales[among] = grid[evidence.argmax(axis=1)]
            if second_moments:
                weights /= weights.sum(axis=1, keepdims=True)
                for place, root, weight, doubt, score in zip(
                    among, roots, weights, doubts, along, strict=True
                ):
                    mean = root @ (weight @ doubt * score)
                    seconds[place] = (root * (weight @ doubt)) @ root.T + np.outer(mean, mean) / noise

        singles = np.flatnonzero(self._single[places])
        columns = self._shapes[places[singles]].nonzero()[1]
        roots = np.sqrt(self._shapes[places[singles], columns])[:, None]
        information = moments.gram[columns, columns] - np.einsum("ij,ij->i", pull[columns], across[columns])
        weigh(singles, roots[..., None], roots**2 * information[:, None], roots * scores[columns, None])
        for place in np.flatnonzero(~self._single[places]):
            support = np.flatnonzero(shape := self._shapes[places[place]])
            root = np.sqrt(shape[support])
            block = moments.gram[np.ix_(support, support)] - pull[support] @ across[support].T
            sizes, axes = np.linalg.eigh(block * np.outer(root, root))
            axes = root[:, None] * axes
            weigh(np.array([place]), axes[None], sizes[None], (scores[support] @ axes)[None])
        return odds, scales, seconds


def _gain(gram: Floats, variances: Floats) -> Floats:
    """The posterior covariance of coefficients with those prior variances, in units of the noise's."""
    if np.isinf(variances).any():
        return np.asarray(pinvh(gram, rtol=1e-11))
    gain, active = np.zeros(gram.shape), np.ix_(*[np.flatnonzero(variances)] * 2)
    scales = np.sqrt(np.outer(variances, variances))[active]
    system = gram[active] * scales
    gain[active] = np.linalg.inv(system + np.diag(1 + _ROUNDING * system.diagonal())) * scales
    return gain
