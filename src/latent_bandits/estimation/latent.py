"""One series as the work of a hidden state of low order, with shocks to it and with no cut in its memory.

Free lags must shrink a slow effect, which is spread thinly over many of them, and they take shocks to the
state for noise. A state has few unknowns however slow it is, and its shocks help to show how it moves.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.linalg import block_diag
from scipy.special import chdtrc

from latent_bandits.base import progress
from latent_bandits.base.arrays import Floats, Ints
from latent_bandits.base.numerics import covariance_factor
from latent_bandits.base.seeds import stream
from latent_bandits.base.threads import single_threaded_blas
from latent_bandits.estimation.backfitting import Backfit
from latent_bandits.estimation.moments import Moments
from latent_bandits.estimation.priors.averaged import FULL_SHARE, NEGLIGIBLE
from latent_bandits.estimation.priors.posterior import Posterior
from latent_bandits.estimation.priors.structured.structures import LowOrder, ParameterGroup
from latent_bandits.estimation.selection import FEW_LAGS, FIRST_CEILING, STRUCTURE_PRICE
from latent_bandits.estimation.state_space.filtered import Filtered
from latent_bandits.estimation.state_space.ho_kalman import MOST_BLOCKS, first_guess
from latent_bandits.estimation.state_space.likelihood import MAX_ORDER, FittedSystem, Search, traced
from latent_bandits.estimation.state_space.parameters import (
    MOST_ROUNDS,
    Parameters,
    Sample,
    SampledRounds,
    Units,
)
from latent_bandits.model.log import MAX_LAGS
from latent_bandits.model.reward_model import Levels, RewardModel, UnitEffects
from latent_bandits.model.terms.lag_design import (
    ADDITIVE,
    CARRY_OVER,
    CONSTANT,
    MAX_UNKNOWNS,
    SAME_ROUND,
    LagDesign,
)
from latent_bandits.model.terms.term import BaselineTerm

# The nats that a parameter costs. Akaike's 1 lets the search for an order run on, and the Bayesian criterion
# drops weak states that an interval must cover.
_PRICE = 1.3
# The states that the intervals allow for beyond those found: enough for an oscillation.
_UNSEEN_STATES = 2
# The linear model sees neither other orders nor that a slower state is harder to rule out than a faster one.
# With this factor on the covariance, 90% intervals keep their level on random systems.
_WIDENING = 1.5
# The lags over which shocks are looked for, and the p-value below which a test counts.
_SHOCK_LAGS, _CHANCE = 4, 1e-3
_TERM_OF = {"direct": ADDITIVE, "state_weights": ADDITIVE, "same_round": SAME_ROUND}


class _Series:
    """The latest rounds of a fit on lags, in its coding and with its wild rewards left out.

    Attributes:
        static: The terms without a lag, of which `design` has the levers' products.
        adjusting: Which of their columns are of other terms, which the state's likelihood does not know.
        variances: The prior's, for those columns.
        stretches: The rounds of each.
    """

    def __init__(self, fit: Backfit) -> None:
        log, self.design = fit.log, fit.design.narrowed(0)
        self.static, self.variances = fit.terms(self.design), fit.shrinkage.variances
        self.adjusting = ~self.static.columns_of(LagDesign)
        self.signals = fit.coding.signals(log.actions, log.controls, log.times)
        self.rewards = np.full(len(log), np.nan)
        self.rewards[fit.fitted] = log.rewards[fit.fitted] - fit.coding.reward_centre
        self.centre, self.scale = float(np.nanmean(self.rewards)), float(np.nanstd(self.rewards))
        self.rewards -= self.centre
        rounds = np.arange(fit.fitted[-1] + 1)[-MOST_ROUNDS:]
        self.stretches = np.split(rounds, np.flatnonzero(log.age[rounds[1:]] == 0) + 1)

    def sample(self, adjustments: Floats) -> Sample:
        """Net of the `adjusting` columns, with those coefficients."""
        levers, parts = self.design.levers, []
        for rounds in self.stretches:
            adjusted = self.static.rows(self.signals, rounds)[:, self.adjusting] @ adjustments
            parts.append(SampledRounds(self.signals[rounds, :levers], self.rewards[rounds] - adjusted))
        return Sample(parts, Units(np.zeros(levers), np.ones(levers), self.scale), _price)


@dataclass(frozen=True, eq=False)
class Latent:
    """The likeliest state for a series, given the coefficients of its controls, `adjustments`."""

    fit: Backfit
    series: _Series
    adjustments: Floats
    found: FittedSystem

    @staticmethod
    def may_help(fit: Backfit) -> bool:
        """Whether the search is worth its time, which on an ordinary log would double that of the fit."""
        # The state is located afresh after each gap, so short stretches would say little of a slow one.
        broken = len(fit.fitted) < FIRST_CEILING * np.sum(fit.log.age == 0)
        if broken or fit.parts.positive or fit.coding.saturation or not np.ptp(fit.log.rewards[fit.fitted]):
            return False
        return fit.design.lags >= FEW_LAGS or _persist(_lever_gains(fit))

    @classmethod
    def chosen(cls, fit: Backfit, rival: Backfit) -> Self | None:
        """From `fit`, which has the identity link, if it clearly does better than `rival`."""
        series = _Series(fit)
        adjustments = fit.coefficients[fit.design.unknowns :]
        # The cheap search is enough to choose by, and `on` makes the full one.
        latent = cls._searched(fit, series, adjustments, _starts(fit, series), Search.extended)
        return latent if latent._lead(rival) > STRUCTURE_PRICE and not latent._misses_a_lag() else None

    def on(self, fit: Backfit) -> Self:
        """Fitted afresh, from this start, to the rounds of another fit in the same coding."""
        return self._searched(
            fit, _Series(fit), self.adjustments, [self.found.parameters], Search.with_best_order
        )

    @classmethod
    def _searched(
        cls,
        fit: Backfit,
        series: _Series,
        adjustments: Floats,
        starts: Sequence[Parameters],
        ordered: Callable[[Search, FittedSystem], FittedSystem],
    ) -> Self:
        with progress.task("Identifying"), single_threaded_blas():
            search = Search(series.sample(adjustments), stream(0))
            found = ordered(search, min(map(search.settled, starts), key=lambda one: one.criterion))
            if len(adjustments):
                # The filter takes much of the noise out of the controls' effects too.
                step = cls(fit, series, adjustments, found)._linearised.step
                adjustments = adjustments + series.scale * step[: len(series.adjusting)][series.adjusting]
                search = Search(series.sample(adjustments), stream(0))
                found = search.settled(found.parameters)
            return cls(fit, series, adjustments, search.pruned(found, kept={"constant"}))

    @property
    def order(self) -> int:
        return self.found.parameters.order

    @property
    def terms(self) -> frozenset[str]:
        return frozenset({CONSTANT, CARRY_OVER, *(_TERM_OF.get(term, CONSTANT) for term in self.found.terms)})

    def predictor(self) -> RewardModel:
        """With the baseline fitted to what the actions leave over, as it is beside free lags."""
        fit, steady, residuals = self.fit, self._steady, self._residuals
        equations, constant = fit.equations(fit.design), np.arange(len(steady.coefficients)) == 0
        levers = self.series.signals[equations.rounds, : fit.design.levers]
        noise = fit.parts.noise.refitted(equations, residuals[:, None], levers)
        if not (common := noise.components(equations, residuals).common).any():
            return steady
        doubt = noise.scores(equations, self.series.static, residuals, 0 * residuals, 0).level_variance
        return replace(
            steady,
            coefficients=steady.coefficients + constant * (common[-1] + residuals.mean()),
            factor=np.column_stack([steady.factor, constant * math.sqrt(doubt)]),
            common=Levels.shared(
                equations.times, common - common[-1], noise.persistence(equations, residuals)
            ),
        )

    def _lead(self, fit: Backfit) -> float:
        """The nats by which it forecasts each next reward better than `fit`, less their prices."""
        counted = self._innovations[0]
        errors, variances = (part[counted] for part in fit.forward_errors())
        loss = len(counted) * np.nanmean(errors**2 / variances + np.log(variances / self.series.scale**2)) / 2
        # Terms of the baseline are fitted under either.
        shared = np.ix_(*[fit.terms().columns_of(BaselineTerm)] * 2)
        parameters = float(np.vdot(fit.belief.gain, fit.moments.gram)) - np.vdot(
            *(own[shared] for own in (fit.belief.gain, fit.moments.gram))
        )
        return float(loss + _price(parameters, len(fit.fitted)) - self.found.criterion)

    def _misses_a_lag(self) -> bool:
        """Whether its errors hold an effect that free lags can resolve, as when only its shocks lead."""
        (counted, errors), design = self._innovations, self.fit.design
        regression, variances = self.fit.equations(design).regression, self.fit.forward_errors()[1][counted]
        sums, squares, done = np.zeros(design.unknowns), np.full(design.unknowns, 1e-300), 0
        for part, rows in design.chunks(regression.signals, regression.places[counted]):
            taken, done = slice(done, done + len(part)), done + len(part)
            sums += (errors[taken] - errors.mean()) / variances[taken] @ rows
            squares += 1 / variances[taken] @ rows**2
        return bool(design.unknowns * chdtrc(1, (sums**2 / squares).max()) < _CHANCE)

    @cached_property
    def _innovations(self) -> tuple[Ints, Floats]:
        """The rounds that the likelihood counts, and their forecast errors."""
        errors = np.full(len(self.series.rewards), np.nan)
        for rounds, stretch in zip(self.series.stretches, self._sample.stretches, strict=True):
            errors[rounds[stretch.settling :]] = traced(self.found.parameters, stretch)[
                stretch.settling :, -1, 0
            ]
        counted = np.flatnonzero(~np.isnan(errors + self.series.rewards))
        return counted, self.series.scale * errors[counted]

    @cached_property
    def _sample(self) -> Sample:
        return self.series.sample(self.adjustments)

    @cached_property
    def _residuals(self) -> Floats:
        log = self.fit.log
        return (log.rewards - self._steady.expected(log))[self.fit.equations(self.fit.design).rounds]

    @cached_property
    def _linearised(self) -> "_Linearised":
        return _Linearised(self.series, self._sample, self.found)

    @cached_property
    def _steady(self) -> RewardModel:
        """On as many lags as the log can resolve, with a baseline that never moves."""
        fit, series, linearised = self.fit, self.series, self._linearised
        structure, root, first = linearised.structure, linearised.root(), series.design.unknowns
        # No factor is larger than the largest of a fit on lags.
        most = min(MAX_LAGS, fit.design.most_lags(MAX_UNKNOWNS**2 // (len(root) + 1)))
        design = fit.design.narrowed(min(2 * structure.memory, most))
        lag, now, then = design.columns[:, first:]
        lagged = structure.lagged(design.lags)[lag - 1, now, then]
        errors = structure.jacobian(design.lags)[lag - 1, now, then] @ root[series.static.unknowns :]
        doubts = np.linalg.norm(errors, axis=1)
        sizes = np.hypot(lagged, doubts).reshape(design.lags, -1).max(axis=1)
        design = design.narrowed(max(int(np.sum(np.cumsum(sizes[::-1]) > NEGLIGIBLE * doubts.max())), 1))
        static = linearised.static[:first] + series.design.has(CONSTANT) * series.centre / series.scale
        coefficients = np.append(
            series.scale * np.append(static, lagged)[: design.unknowns], self.adjustments
        )
        factor = np.vstack(
            [np.vstack([root[:first], errors])[: design.unknowns], root[first : series.static.unknowns]]
        )
        # A change of the state's basis changes no effect, so many directions are idle.
        lengths, axes = np.linalg.eigh(factor.T @ factor)
        none = Levels.none()
        return replace(
            fit.predictor(intervals=False),
            terms=fit.terms(design),
            coefficients=coefficients,
            factor=series.scale * factor @ axes[:, lengths > 1e-14 * lengths[-1]],
            common=none,
            own=none,
            unit_effects=UnitEffects.none(len(coefficients), 1),
        )


class _Linearised:
    """The filter's innovations as a regression on changes of the static columns and of the system.

    The system has some states more than were found, which have no effect as yet, so that the errors allow
    for what the log was too short to show.
    """

    def __init__(self, series: _Series, sample: Sample, found: FittedSystem) -> None:
        parameters, design, more_terms = found.parameters, series.design, (0, len(series.variances))
        (order, levers), (_, now, then) = parameters.B.shape, design.columns
        # The prior expects each state to have inputs of about unit size, as its shocks are.
        size = np.linalg.norm(np.hstack([parameters.B, parameters.shocks])) / math.sqrt(order)
        unseen, more = LowOrder.drawn(levers, stream(0), _UNSEEN_STATES), (0, _UNSEEN_STATES)
        self.structure = LowOrder(
            block_diag(parameters.A, unseen.A),
            np.vstack([parameters.B / size, unseen.B]),
            np.pad(parameters.outputs * size, [(0, 0), more]),
        )
        self.static = np.pad(parameters.static[then, now], more_terms)
        present = np.append(self.static, self.structure.parameters - self.structure.anchor)
        moments = Moments.none(len(present))
        for rounds, stretch in zip(series.stretches, sample.stretches, strict=True):
            trace, counted = traced(parameters, stretch), np.arange(len(rounds)) >= stretch.settling
            seen = Filtered.of(design, series.signals[rounds], stretch.rewards, series.static)
            moments += replace(
                seen,
                weights=seen.weights * counted,
                signals=seen.signals[:, : levers + 1].copy(),
                gains=np.pad(trace[:, -2, :order] / size, [(0, 0), more]),
                scales=np.sqrt(trace[:, -1, 1]) * counted,
            ).linearised(self.static, self.structure)
        self._moments = replace(moments, cross=moments.cross - moments.gram @ present)
        own = np.where(design.has(CONSTANT), np.inf, 1)
        self._variances = np.concatenate([own, series.variances, self.structure.variances])
        absent = design.has(ADDITIVE) & ("direct" not in found.terms)
        absent |= design.has(SAME_ROUND) & ("same_round" not in found.terms)
        self._absent = np.append(
            np.pad(absent, more_terms),
            (self.structure.groups == ParameterGroup.LINGERING) & ("state_weights" not in found.terms),
        )

    @property
    def step(self) -> Floats:
        """Gauss and Newton's."""
        return Posterior(self._moments, self._variances).mean

    def root(self) -> Floats:
        """Of the covariance. As beside free lags, a term that is left out keeps an interval."""
        covariance = np.zeros(self._moments.gram.shape)
        for share, variances in (
            (FULL_SHARE, self._variances),
            (1 - FULL_SHARE, np.where(self._absent, 0, self._variances)),
        ):
            posterior = Posterior(self._moments, variances)
            covariance[np.ix_(posterior.active, posterior.active)] += share * posterior.inverse
        # The likeliest noise is too small by the share of the rounds that the parameters have used up.
        rows, used = self._moments.rows, np.vdot(covariance, self._moments.gram)
        # What the unseen states would change, if they were fitted, is in doubt too.
        covariance += np.outer(posterior.mean, posterior.mean)
        return covariance_factor(covariance * rows / max(rows - used, 1) * _WIDENING)


def _price(parameters: float, rounds: int) -> float:
    """With Hurvich and Tsai's correction, since a fit flatters itself more as it uses up the rounds."""
    return _PRICE * parameters * rounds / max(rounds - parameters, 1)


def _lever_gains(fit: Backfit) -> Floats:
    """For each round, a noisy measure of what each lever gains there beyond the fit on lags."""
    actions = fit.coding.coded(fit.log.actions[-MOST_ROUNDS:])[:, :-1]
    errors = np.nan_to_num(fit.forward_errors()[0][-MOST_ROUNDS:])
    return np.asarray(len(errors) * errors[:, None] * np.linalg.pinv(actions - actions.mean(axis=0), 1e-9).T)


def _persist(gains: Floats) -> bool:
    """Whether they tell of those of the next few rounds, as under shocks or a memory that was cut."""
    scores = np.array(
        [
            (gains[lag:].T @ gains[:-lag]) ** 2 / (gains[lag:].T ** 2 @ gains[:-lag] ** 2 + 1e-300)
            for lag in range(1, _SHOCK_LAGS + 1)
        ]
    )
    return bool(chdtrc(scores.size, scores.sum()) < _CHANCE)


def _starts(fit: Backfit, series: _Series) -> list[Parameters]:
    """The states that the lags show, and those that the shocks show: the gains' covariances fade as A^k."""
    design, scale, gains, generator = fit.design, series.scale, _lever_gains(fit), stream(0)
    lags = slice(design.unknowns)
    noise = math.sqrt(fit.moments.squared_error(fit.coefficients) / fit.moments.rows) / scale
    effects, factor = (
        design.tensor(fit.coefficients[lags] / scale),
        noise * covariance_factor(fit.belief.gain[lags, lags]),
    )
    effects[0, -1, -1] -= series.centre / scale

    def error() -> Floats:
        return design.tensor(factor @ generator.standard_normal(len(factor)))

    def covariances(gains: Floats) -> Floats:
        lagged = [gains[lag:].T @ gains[:-lag] for lag in range(1, 2 * MOST_BLOCKS)]
        return np.concatenate([effects[:1], np.pad(lagged, [(0, 0), (0, 1), (0, 1)]) / len(gains) / scale**2])

    shaken = first_guess(
        covariances(gains), lambda: covariances(generator.permutation(gains)), noise, MAX_ORDER, generator
    )
    return [first_guess(effects, error, noise, MAX_ORDER, generator), replace(shaken, B=0 * shaken.B)]
