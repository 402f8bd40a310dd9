"""Fitting the curves that levers such as spends follow after their carry-over.

Given their shapes, the rewards are linear in the curves' sizes, which are integrated out. Gauss-Newton steps
find the likeliest shapes, and Laplace's approximation gives the doubt about them and the evidence.

A size is what a lever adds to a mean round. Their prior has a mean of 0, so it talks no lever up, but it lets
them share a level, which the log must show.
"""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import numpy as np
from scipy.special import logsumexp, softmax

from latent_bandits.base.arrays import Bools, Floats
from latent_bandits.estimation.backfitting import Backfit
from latent_bandits.estimation.moments import Moments
from latent_bandits.estimation.positivity import constrained
from latent_bandits.estimation.shrinkage import Shrinkage
from latent_bandits.model.coding import Saturation
from latent_bandits.model.terms.lag_design import CONSTANT
from latent_bandits.model.terms.saturation import HillCurve
from latent_bandits.model.terms.term import TermSum

# The level of the sizes against the spread of the rewards, and how far they differ as a share of that level.
_LEVELS, _SPREADS = np.geomspace(0.02, 8, 12), (0.6, 3.0)
# The log odds against sizes that differ widely, and against sizes that ignore how much of each lever there
# is.
_UNLIKE_PRICE, _UNITS_PRICE = 2.0, 2.0
_MOST_LAGS, _MOST_STEPS, _SETTLED, _LONGEST_STEP, _FARTHEST = 90, 25, 0.02, 1.0, 5.0
_CLEAR = 2.0
# The nats by which a curve before the lags must win. Their prior was tuned to the log, which flatters them.
_BENDS, _BEND_PRICE = (0.7, 3.0, 12.0), 10.0


@dataclass(frozen=True, eq=False)
class _Trial:
    """Curves of some shapes, with the `moments` of their columns once all else is integrated out.

    Attributes:
        sizes: The likeliest under the `prior` covariance, which is the posterior mean, in units of the noise.
        score: The log posterior of the shapes, against the levers' having no effect.
    """

    terms: Sequence[HillCurve]
    moments: Moments
    sizes: Floats
    prior: Floats
    score: float

    @property
    def shapes(self) -> Floats:
        return np.array([term.shape for term in self.terms])

    @property
    def coefficients(self) -> Floats:
        return np.column_stack([self.sizes, 0 * self.shapes]).ravel()

    def linearised(self) -> tuple[Floats, Floats, float]:
        """The step of the shapes, the covariance of the coefficients over the noise, and the log evidence."""
        left, is_size = self.moments.less(self.coefficients), _are_sizes(self.terms)
        deviation = math.sqrt(left.square / left.rows)
        # It takes standard normal parameters to coefficients, in units of the noise.
        root = np.diag(np.repeat(self.sizes / deviation, self.terms[0].unknowns))
        root[np.ix_(is_size, is_size)] = np.linalg.cholesky(self.prior)
        point = np.zeros(len(root))
        point[is_size] = np.linalg.solve(root[np.ix_(is_size, is_size)], self.sizes / deviation)
        point[~is_size] = self.shapes.ravel()
        precision = root.T @ left.gram @ root + np.eye(len(root))
        covariance = np.linalg.inv(precision)
        step = covariance @ (root.T @ left.cross / deviation - point)
        price = np.linalg.slogdet(covariance[np.ix_(~is_size, ~is_size)])[1] / 2
        spent = len(root) - np.trace(covariance)
        doubt = root @ covariance @ root.T * left.rows / max(left.rows - spent, 1)
        return step[~is_size].reshape(self.shapes.shape), doubt, self.score + float(price)


def _are_sizes(terms: Sequence[HillCurve]) -> Bools:
    return np.tile(np.arange(terms[0].unknowns) == 0, len(terms))


def _trial(terms: Sequence[HillCurve], moments: Moments, amounts: Floats, positive: Bools) -> _Trial:
    """`amounts` has each lever's mean, with the sign that its effect is expected to have."""
    own, priors, prices = moments.keeping(np.flatnonzero(_are_sizes(terms))), [], []
    ways = (amounts / np.abs(amounts).mean(), 0.0), (np.sign(amounts), _UNITS_PRICE)
    for (weights, price), (unlike, spread) in product(ways, enumerate(_SPREADS)):
        alike = (np.outer(weights, weights) + np.diag(spread * weights) ** 2) / (1 + spread**2)
        priors += [level**2 * alike for level in _LEVELS]
        prices += [price + unlike * _UNLIKE_PRICE] * len(_LEVELS)
    # The noise is at most all that the rewards vary, and on a clean log it is far less.
    least = own.squared_error(np.linalg.lstsq(own.gram, own.cross)[0].astype(np.float64))
    scaled = np.array(priors) * own.square / max(least, 1e-9 * own.square, 1e-300)
    systems = np.eye(len(terms)) + scaled @ own.gram
    gains = np.linalg.solve(systems, scaled)
    explained = np.minimum(gains @ own.cross @ own.cross / max(own.square, 1e-300), 1 - 1e-9)
    odds = -own.rows / 2 * np.log1p(-explained) - np.linalg.slogdet(systems)[1] / 2 - prices
    prior = np.tensordot(softmax(odds), scaled, 1)
    gain = np.linalg.solve(np.eye(len(terms)) + prior @ own.gram, prior)
    sizes = gain @ own.cross
    if positive.any():
        sizes = constrained(sizes, gain, np.eye(len(terms))[positive])
    shapes = np.array([term.shape for term in terms])
    score = logsumexp(odds) - logsumexp(np.negative(prices)) - np.vdot(shapes, shapes) / 2
    return _Trial(terms, moments, sizes, prior, float(score))


def _climbed(start: Floats, tried: Callable[[Floats], _Trial]) -> _Trial:
    best = tried(start)
    for _ in range(_MOST_STEPS):
        step = best.linearised()[0].clip(-_LONGEST_STEP, _LONGEST_STEP)
        trials = (tried((best.shapes + share * step).clip(-_FARTHEST, _FARTHEST)) for share in (1, 0.3, 0.1))
        before, best = best, next((own for own in trials if own.score > best.score), best)
        if best.score < before.score + _SETTLED:
            break
    return best


def fit_curves(fit: Backfit, told: Collection[int], most_lags: int) -> float | None:
    """Give curves to the levers that are `told` to saturate, or to all amounts, if that beats their lags.

    Curves that it has already are fitted again. Returns the nats by which the log favours them over no
    effect, after which a step must follow, or None if there are none.
    """
    design, signals = fit.design, fit.seen()[0]
    old = [term for term, _ in fit.shrinkage.terms.of_kind(HillCurve)]
    zeros, harmful = fit.coding.coded(np.zeros(design.levers))[:-1], _harmful(fit, signals)
    amounts = signals[:, : design.levers] - zeros
    wanted = (
        [term.lever for term in old] or list(told) or np.flatnonzero(_are_amounts(fit, amounts) & ~harmful)
    )
    if not (levers := [int(lever) for lever in wanted if np.ptp(amounts[:, lever])]):
        return None
    most_lags, positive = min(most_lags, _MOST_LAGS, len(signals) // 2), np.isin(levers, fit.parts.positive)
    own = amounts[:, levers]
    usual = (own**2).sum(axis=0) / own.sum(axis=0)
    blank = list(map(HillCurve, levers, zeros[levers].tolist(), usual.tolist()))
    means = own.mean(axis=0) * fit.coding.scales[levers] * np.where(harmful[levers] & ~positive, -1, 1)

    # At first the curves take the place of their levers' lags. Later the lags have what the curves leave.
    replaced = np.asarray(np.isin(design.columns[1:], levers).any(axis=0) & (not old))
    moments_of = fit.moments_beside(fit.coefficients[: design.unknowns] * ~replaced)
    constant, shrinkage = design.narrowed(0, frozenset({CONSTANT})), fit.shrinkage
    others = shrinkage.keeping(
        lambda term, span: shrinkage.variances[span].any() and (old or term.kind[1] not in levers)
    )[0]

    def tried(shapes: Floats) -> _Trial:
        terms = [term.shaped(shape, signals, most_lags) for term, shape in zip(blank, shapes, strict=True)]
        moments = others.of_lags(moments_of(TermSum((constant, *terms, *others.terms.terms))))
        return _trial(
            terms, moments.given(slice(1), 1 / moments.gram[:1, :1], slice(1, None)), means, positive
        )

    best = _climbed(np.array([term.shape for term in old or blank], dtype=np.float64), tried)
    _, doubt, evidence = best.linearised()
    if not old and evidence < _evidence_for_lags(fit, replaced, told):
        return None
    fit.shrinkage = (
        Shrinkage(TermSum(tuple(best.terms)), 0 * best.coefficients, doubt, best.coefficients) + others
    )
    return evidence


def _are_amounts(fit: Backfit, amounts: Floats) -> Bools:
    """Like spends, they have several levels, are never below 0, and come near enough to show a curve."""
    least, most = amounts.min(axis=0), amounts.max(axis=0)
    return np.asarray(fit.design.curved & (fit.log.actions.min(axis=0) >= 0) & (2 * least < most))


def _harmful(fit: Backfit, signals: Floats) -> Bools:
    """For each lever, whether a little more in every round clearly lowers the reward, as for a price."""
    design, usual = fit.design, signals.mean(axis=0)
    nudged = np.vstack([usual + 0.1 * np.eye(design.levers, len(usual)), usual]).repeat(
        design.lags + 1, axis=0
    )
    rows = design.rows(nudged, np.arange(design.lags, len(nudged), design.lags + 1))
    slopes = np.pad(rows[:-1] - rows[-1], [(0, 0), (0, fit.shrinkage.terms.unknowns)])
    noise = fit.moments.squared_error(fit.coefficients) / max(fit.moments.rows, 1)
    errors = np.sqrt(noise * np.maximum((slopes @ fit.belief.gain * slopes).sum(axis=1), 0))
    return np.asarray(slopes @ fit.coefficients < -_CLEAR * errors)


def _evidence_for_lags(fit: Backfit, columns: Bools, told: Collection[int]) -> float:
    """The nats by which the log favours those columns of the design over none.

    Levers that are `told` to saturate may do so before their lags instead, but that must be clear.
    """
    evidence, kept = partial(fit.parts.prior.log_evidence, fit.design), ~columns
    (whole,), coding = fit.folds(fit.design, 1), fit.coding
    without = evidence(
        Moments(whole.gram * np.outer(kept, kept), whole.cross * kept, whole.square, whole.rows)
    )
    if not told:
        return evidence(whole) - without
    bent, is_told = [], np.isin(np.arange(coding.levers), list(told))
    tops = coding.relative(fit.log).max(axis=0)
    for bend in _BENDS:
        fit.recode(
            replace(coding, saturation=Saturation(np.where(is_told, bend, 0.0), np.where(tops > 0, tops, 1)))
        )
        bent.append(evidence(fit.folds(fit.design, 1)[0]))
    fit.recode(coding)
    return max(bent) - without - _BEND_PRICE
