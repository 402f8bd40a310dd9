"""Fitting the effects, the noise, the baselines and the weights in turn, each given the others."""

import copy
import functools
import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from latent_bandits.base.arrays import Bools, Floats, Ints
from latent_bandits.base.numerics import covariance_factor
from latent_bandits.base.seeds import stream
from latent_bandits.estimation.moments import Moments
from latent_bandits.estimation.noise.protocol import Noise
from latent_bandits.estimation.positivity import constrained, marginal_effects
from latent_bandits.estimation.priors.protocol import Belief, Choices, Prior
from latent_bandits.estimation.regression import Equations, Regression
from latent_bandits.estimation.shrinkage import Shrinkage
from latent_bandits.estimation.unit_effects import fitted_effects, kept_positive, own_basis, shrunk_baselines
from latent_bandits.estimation.weighting import Weighting
from latent_bandits.model.coding import Coding
from latent_bandits.model.links import IDENTITY, Link
from latent_bandits.model.log import Log
from latent_bandits.model.reward_model import Levels, RewardModel, UnitEffects
from latent_bandits.model.terms.lag_design import CONSTANT, LagDesign
from latent_bandits.model.terms.moving_effect import MovingEffect
from latent_bandits.model.terms.term import BaselineTerm, Expansion, Regressors, Term, TermSum

# On a short log the residuals understate the noise, so the noise is fitted to draws of their error as well.
_ERROR_DRAWS, _SHORT_ROWS_PER_PARAMETER = 6, 60
# The variance of a given term's coefficients until the evidence has chosen, in units of that of the noise.
_WIDE = 1e4
_SEEN_ROUNDS = 20_000


@dataclass(frozen=True)
class Parts:
    """What an estimator is made of.

    Attributes:
        adaptive: Fit what real logs need: unknown past actions filled in, wild rewards left out, and each
            unit's own noise and effects. Without it, the fit is the textbook regression.
        positive: The levers whose effects may not be negative.
        given: The terms beside the lags that the user has asked for.
        skipped: The rounds at the start of a stretch that give no equation, beyond the first `lags`.
    """

    prior: Prior[Belief]
    noise: Noise
    link: Link = IDENTITY
    adaptive: bool = False
    positive: tuple[int, ...] = ()
    skipped: int = 0
    given: TermSum = field(default_factory=TermSum)


class _Products(NamedTuple):
    """The design's rows times the shared coefficients, the levers' alone, the units' basis, and errors."""

    shared: Floats
    by_levers: Floats
    basis: Floats
    regressors: Floats
    errors: Floats


class Backfit:
    """A fit to one log, under way. Arrays have a place for each round of the log.

    Attributes:
        parts: With the prior and the noise as last fitted.
        violation: By how many standard errors the log puts an effect below 0 that must be positive.
    """

    def __init__(self, parts: Parts, log: Log, coding: Coding, design: LagDesign) -> None:
        self.parts, self.log, self.coding, self.design = parts, log, coding, design
        self.shrinkage = Shrinkage.even(parts.given, _WIDE if parts.adaptive else math.inf)
        self.coefficients, self.violation = np.zeros(self.terms().unknowns), 0.0
        self.weighting = Weighting(log, parts.link, coding.reward_centre, adaptive=parts.adaptive)
        self._regression, self._capacity, self._units = Regression(log, coding), 0, int(log.units.max()) + 1
        self._effects, self._own_effects = (
            UnitEffects.none(len(self.coefficients), self._units),
            np.zeros(len(log)),
        )
        self._baseline_variances = np.zeros(self._units)
        self.curve_evidence: float | None = None

    @property
    def iterative(self) -> bool:
        """Whether a further step can change anything."""
        return self.parts.adaptive or self.parts.link is not IDENTITY

    def terms(self, design: LagDesign | None = None) -> TermSum:
        """All that are fitted, with the lags first."""
        return TermSum((design or self.design, *self.shrinkage.terms.terms))

    def copy(self) -> Self:
        """One that can go on by itself."""
        other = copy.copy(self)
        other.weighting = copy.deepcopy(self.weighting, {id(own): own for own in (self.log, self.parts.link)})
        return other

    def on(self, log: Log) -> Self:
        """What has been learnt so far, as the start for other rounds."""
        other = type(self)(self.parts, log, self.coding, self.design)
        other.coefficients, other.weighting.power = self.coefficients, self.weighting.power
        other.shrinkage, other.curve_evidence = self.shrinkage, self.curve_evidence
        if self.iterative:
            other.equations(self.terms())
            products = other._products(None)
            for _ in range(2):
                other._refit_the_rest(other.equations(self.terms()), products)
        return other

    def recode(self, coding: Coding) -> None:
        self.coding, self._regression = coding, Regression(self.log, coding, self._capacity)

    def equations(self, design: Regressors) -> Equations:
        if self.parts.adaptive and design.memory > self._capacity:
            self._capacity = design.memory
            self.recode(self.coding)
        rounds = (
            self.weighting.known
            if self.parts.adaptive
            else self.log.equations(design.memory + self.parts.skipped)
        )
        rounds = rounds[~self.weighting.wild[rounds]]
        return Equations(self._regression, rounds, self.weighting.weights(rounds))

    def folds(self, design: LagDesign, count: int, less: Floats | float = 0.0) -> list[Moments]:
        """The moments for `design`, given all else as it stands, with `less` taken off the rewards."""
        return list(map(self.shrinkage.of_lags, self._moments(self.terms(design), count, less)))

    def moments_beside(self, lagged: Floats) -> Callable[[TermSum], Moments]:
        """Gives those for any terms, once the effects of the design's coefficients `lagged` are taken off."""
        effects, known = np.zeros(len(self.log)), self.weighting.known
        effects[known] = self._regression.products(self.design, lagged, known)
        return lambda terms: self._moments(terms, 1, effects)[0]

    def _moments(self, terms: TermSum, count: int, effects: Floats | float = 0.0) -> list[Moments]:
        equations = self.equations(terms)
        targets = (self.weighting.working() - self._own_effects - effects)[equations.rounds]
        return self.parts.noise.moments(equations, terms, targets, count)

    def step(self, design: LagDesign, choices: Choices, moments: Moments | None = None) -> float:
        """Fit the effects on `design`, and then the rest. Returns the standard errors that it moved.

        `moments` saves a pass over the log, where `choose_terms` has just given them.
        """
        folds = [moments] if moments else self._moments(self.terms(design), self.parts.prior.folds)
        shrinkage = self.shrinkage
        self.design, prior = self.parts.prior.tuned(
            design, list(map(shrinkage.of_lags, folds)), choices, stream(0)
        )
        self.parts = replace(self.parts, prior=prior)
        if self.design.lags < design.lags and not self.parts.adaptive:
            # Fewer lags give more rounds their equation.
            self.moments = self._moments(self.terms(), 1)[0]
        else:
            kept = np.append(
                design.places(self.design), design.unknowns + np.arange(shrinkage.terms.unknowns)
            )
            self.moments = functools.reduce(operator.add, folds).keeping(kept)
        self.belief = shrinkage.joined(
            prior.belief(self.design, shrinkage.of_lags(self.moments)), self.moments
        )
        before, self.coefficients = self.coefficients, self._kept_positive(self.belief)
        variance, wild = self.weighting.variance, self.weighting.wild
        self._refit_the_rest(self.equations(self.terms()), self._products(self._error_draws()))
        if len(before) != len(self.coefficients) or not np.array_equal(wild, self.weighting.wild):
            return math.inf
        change = self.coefficients - before
        change[self._constant] *= self.parts.link is not IDENTITY
        noise = self.moments.squared_error(self.coefficients) / max(self.moments.rows, 1)
        moved = math.sqrt(max(float(change @ self.moments.gram @ change), 0) / noise)
        return (
            max(moved, 5 * abs(math.log(self.weighting.variance / variance)))
            if math.isfinite(variance)
            else math.inf
        )

    def choose_terms(self, design: LagDesign, offered: Sequence[Term], *, doubts: bool = False) -> Moments:
        """Keep the given terms, and those `offered` that the evidence favours or, with `doubts`, leaves open.

        Returns the moments for `design` and those, with which a step must follow if they are not as before.
        """
        curves, lags = self.shrinkage.curves, np.arange(design.unknowns)
        tried = curves + Shrinkage.even(TermSum((*self.parts.given.terms, *offered)), 0)
        every, given = TermSum((design, *tried.terms.terms)), (*curves.terms.terms, *self.parts.given.terms)

        def likeliest(moments: Moments, **settings: Any) -> tuple[Shrinkage, Ints]:
            alone = self.parts.prior.belief(design, tried.of_lags(moments))
            return tried.likeliest(given, moments, alone.gain, **settings)

        (moments,) = self._moments(every, 1)
        chosen, places = likeliest(moments, doubts=doubts)
        if chosen.effects and (excess := self.weighting.excess()).any():
            # The evidence takes the noise to be normal, so a few peaks can make it sure of what is not there.
            shown = likeliest(self._moments(every, 1, excess)[0], doubts=False)[0].effects
            if not set(chosen.effects) <= set(shown):
                chosen, places = likeliest(moments, doubts=doubts, effects=shown)
        self.shrinkage = chosen
        return moments.keeping(np.append(lags, len(lags) + places))

    def settle(self, design: LagDesign, choices: Choices, most_steps: int) -> None:
        """Steps on `design`, until they change next to nothing."""
        tolerance = 1.5 if self.parts.adaptive else 1e-5
        for _ in range(most_steps):
            if self.step(design, choices) < tolerance or not self.iterative:
                return
            choices = choices._replace(keep=True)

    def seen(self) -> tuple[Floats, Expansion]:
        """The signals of some rounds that follow each other, and the effects on average over the log."""
        signals, terms = self._regression.signals, self.terms()
        steady = self.coefficients * ~terms.columns_of(MovingEffect)
        return signals[self._regression.places[-_SEEN_ROUNDS:]], terms.expansion(
            self.design.levers, steady, signals[:0]
        )

    def predictor(self, *, intervals: bool) -> RewardModel:
        """The model as it stands. Without `intervals` its error is taken to be nothing."""
        equations, design, constant = self._equations, self.terms(), self._constant
        times, first = np.unique(equations.times, return_index=True)
        common, own = self._common[first], self._own
        centre = (
            float(own[np.flatnonzero(np.diff(equations.units, append=-1))].mean()) if constant.any() else 0.0
        )
        return RewardModel(
            self.parts.link,
            design,
            self.coding,
            self.coefficients + constant * (common[-1] + centre),
            covariance_factor(self._covariance()) if intervals else np.zeros((design.unknowns, 0)),
            Levels.shared(
                times, common - common[-1], self.parts.noise.persistence(equations, self._residuals)
            ),
            Levels.of(equations.units, equations.times, own - centre),
            self._effects.with_baselines(constant, self._baseline_variances),
            self._regression.usual,
        )

    @property
    def effects_differ(self) -> bool:
        """Whether the levers act differently in different units."""
        levers = np.flatnonzero((self.design.columns[1:] < self.design.levers).any(axis=0))
        return bool(self._effects.variances[:, self._effects.basis[levers].any(axis=0)].any())

    @property
    def fitted(self) -> Ints:
        """The rounds that gave an equation."""
        return self._equations.rounds

    def forward_errors(self) -> tuple[Floats, Floats]:
        """Each reward less its forecast from the rounds before, and the forecast's variance."""
        errors, variances = np.full((2, len(self.log)), np.nan)
        innovations, spreads = self.parts.noise.innovations(self._equations, self._residuals)
        slopes = self.parts.link.slope(self.weighting.predictor[self.fitted])
        errors[self.fitted], variances[self.fitted] = innovations * slopes, spreads * slopes**2
        return errors, variances

    @property
    def _constant(self) -> Bools:
        return np.pad(self.design.has(CONSTANT), (0, self.shrinkage.terms.unknowns))

    def _covariance(self) -> Floats:
        gain, constant, equations = self.belief.gain, self._constant, self._equations
        own_effects, parameters = self._own_effects[equations.rounds], float(np.vdot(gain, self.moments.gram))
        scores = self.parts.noise.scores(equations, self.terms(), self._residuals, own_effects, parameters)
        covariance: Floats = gain @ scores.covariance @ gain + self.belief.bias
        # The constant moves to the end of the log, and takes on the error of the level there.
        covariance[constant] -= scores.level_slopes @ covariance
        covariance[:, constant] -= (covariance @ scores.level_slopes)[:, None]
        covariance[constant, constant] += scores.level_variance
        return covariance

    def _kept_positive(self, belief: Belief) -> Floats:
        if not self.parts.positive:
            return belief.mean
        mean = constrained(belief.mean, belief.gain, rows := self._positive_rows())
        noise = self.moments.squared_error(belief.mean) / max(self.moments.rows, 1)
        errors = np.sqrt(noise * np.maximum((rows @ belief.gain * rows).sum(axis=1), 0))
        self.violation = float((-(rows @ belief.mean) / np.where(errors > 0, errors, np.inf)).max(initial=0))
        return mean

    def _positive_rows(self) -> Floats:
        return marginal_effects(self.terms(), self.parts.positive, self._regression.signals)

    def _error_draws(self) -> Floats | None:
        gain, moments = self.belief.gain, self.moments
        dates, parameters = min(moments.rows, np.ptp(self.log.times) + 1), np.vdot(gain, moments.gram)
        if not self.parts.adaptive or dates > _SHORT_ROWS_PER_PARAMETER * parameters:
            return None
        there = np.flatnonzero(gain.diagonal() * (moments.gram.diagonal() > 1e-9))
        draws, normal = (
            np.zeros((len(gain), _ERROR_DRAWS)),
            stream(1).standard_normal((len(there), _ERROR_DRAWS)),
        )
        draws[there] = covariance_factor(gain[np.ix_(there, there)]) @ normal
        noise = moments.squared_error(self.coefficients) / moments.rows
        return draws * math.sqrt(noise / _ERROR_DRAWS)

    def _products(self, draws: Floats | None) -> _Products:
        """The one pass over the design's rows that all the rest needs."""
        design, adaptive = self.terms(), self.parts.adaptive
        basis = np.zeros((design.unknowns, 0))
        if adaptive and self.log.units[0] != self.log.units[-1]:
            basis = own_basis(design, self.coefficients)
        rounds = self.weighting.known if adaptive else self.equations(design).rounds
        of_levers = self.coefficients * ~design.columns_of(BaselineTerm)
        columns = np.column_stack([self.coefficients, of_levers, basis, *([] if draws is None else [draws])])
        products = np.zeros((len(self.log), columns.shape[1]))
        products[rounds] = self._regression.products(design, columns, rounds)
        regressors, errors = np.split(products[:, 2:], [basis.shape[1]], axis=1)
        return _Products(products[:, 0], products[:, 1], basis, regressors, errors)

    def _refit_the_rest(self, equations: Equations, products: _Products) -> None:
        """Everything but the shared coefficients, given those."""
        design, parts, log, rounds = self.design, self.parts, self.log, equations.rounds
        shared, by_levers, basis, regressors, errors = products
        left = self.weighting.working() - shared

        residuals = (left - self._own_effects)[rounds]
        levers = self._regression.signals[self._regression.places[rounds], : design.levers]
        noise = parts.noise.refitted(equations, np.column_stack([residuals, errors[rounds]]), levers)
        self.parts, components = replace(parts, noise=noise), noise.components(equations, residuals)
        self._effects = UnitEffects.none(len(basis), self._units)
        if basis.size:
            own = left[rounds] - components.common - components.shocks
            whitened = noise.within_units(equations, np.column_stack([regressors[rounds], own]))
            self._effects = fitted_effects(basis, whitened, equations.units, self._units)
            if parts.positive:
                self._effects = kept_positive(self._effects, self.coefficients, self._positive_rows())
            else:
                # The mean of the units' effects is shared. Left in them, it would move over only slowly.
                mean = self._effects.deviations[np.unique(equations.units)].mean(axis=0)
                self._effects = replace(self._effects, deviations=self._effects.deviations - mean)
                self.coefficients = self.coefficients + basis @ mean
                shared += regressors @ mean
                left = self.weighting.working() - shared
            self._own_effects = np.einsum("tj,tj->t", regressors, self._effects.deviations[log.units])
            if not np.array_equal(residuals, residuals := (left - self._own_effects)[rounds]):
                components = noise.components(equations, residuals)

        baselines = np.zeros(self._units)
        if CONSTANT in design.terms:
            level = residuals - components.common
            baselines = equations.unit_means(level)
            if parts.adaptive:
                baselines, self._baseline_variances = shrunk_baselines(equations, level)
        self._equations, self._residuals = equations, residuals
        self._common, self._own = components.common, baselines[equations.units] + components.own
        if self.iterative:
            times, first = np.unique(equations.times, return_index=True)
            levels = np.interp(log.times, times, self._common[first])
            levels += Levels.of(equations.units, equations.times, self._own).at(log.units, log.times)
            self.weighting.linearise(shared + self._own_effects + levels)
        if parts.adaptive:
            self.weighting.adapt(by_levers)
            self.weighting.filled_in = (
                self._regression.filled_in(self._lag_variances()) / self.weighting.variance
            )

    def _lag_variances(self) -> Floats:
        """How much an unknown action adds to the variance of a later round's predictor, by its lag."""
        design = self.design.narrowed(self.terms().memory)
        (lag, now, then), signals = design.columns, self._regression.signals[:20_000]
        coefficients = design.coefficients_of(self.seen()[1].tangent())
        squares = coefficients**2 * np.mean(signals**2, axis=0)[now] * signals.var(axis=0)[then]
        return np.bincount(lag, squares * (lag > 0)).astype(np.float64)
