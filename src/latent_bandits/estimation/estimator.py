"""The one way from a log to effects, which `fit`, `learn`, the policies and studies share."""

import math
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Generic

import numpy as np

from latent_bandits.base.arrays import Floats
from latent_bandits.base.errors import InputError, TooFewRoundsError
from latent_bandits.base.formatting import count
from latent_bandits.base.threads import single_threaded_blas
from latent_bandits.estimation.backfitting import Backfit, Parts
from latent_bandits.estimation.calibration import Experiment, calibrated
from latent_bandits.estimation.curves import fit_curves
from latent_bandits.estimation.latent import Latent
from latent_bandits.estimation.noise.independent import Independent
from latent_bandits.estimation.noise.protocol import Noise
from latent_bandits.estimation.priors.protocol import BeliefT, Choices, Evidence, Prior
from latent_bandits.estimation.result import Diagnostics, Fit, Holdout
from latent_bandits.estimation.running import RunningEstimate
from latent_bandits.estimation.screening.closures import find_closures
from latent_bandits.estimation.screening.outliers import robust_deviation
from latent_bandits.estimation.selection import (
    FIRST_CEILING,
    choose_bends,
    choose_lags,
    choose_structure,
    link_advantage,
    most_lags,
    sample_of,
    scope_of,
)
from latent_bandits.model.action_sets import ActionSet
from latent_bandits.model.closures import closed
from latent_bandits.model.coding import Coding, Lever, Saturation, observe_lever
from latent_bandits.model.dates import Dates
from latent_bandits.model.links import IDENTITY, LOGARITHM, LOGIT, Link
from latent_bandits.model.log import Log
from latent_bandits.model.quadratic import closest_quadratic
from latent_bandits.model.terms.calendar import Recurring
from latent_bandits.model.terms.conditions import Controls, Modifiers
from latent_bandits.model.terms.kinds import TERM_KINDS
from latent_bandits.model.terms.lag_design import ADDITIVE, CONSTANT, TERMS, LagDesign
from latent_bandits.model.terms.moving_effect import MovingEffect
from latent_bandits.model.terms.term import BaselineTerm, Term, TermSum

MIN_EQUATIONS = 10
# Below this many multiplications, BLAS threads make a fit several times slower.
_THREADED_WORK = 2e10
# A textbook fit under a link goes on until it has converged. The others stop once it no longer matters.
_MOST_STEPS, _MOST_TEXTBOOK_STEPS, _STEPPING_WORK = 8, 40, 6e10
_LINK_LAGS = 4


@dataclass(frozen=True)
class Knowledge:
    """What is known of a log beyond its numbers. Levers and controls are given by their places.

    Attributes:
        saturating: The levers with diminishing returns.
        positive: The levers that never lower the reward.
        modifiers: The controls with which the levers' direct effects change.
        categories: The controls that make up each category.
        year: The rounds in a year, if the log has dates.
        dates: When its rounds fall, if they last a week at most.
        sizes: As in `Coding`, for a fit in which effects multiply.
        experiments: Those that the fit is to agree with.
    """

    saturating: tuple[int, ...] = ()
    positive: tuple[int, ...] = ()
    modifiers: tuple[int, ...] = ()
    categories: tuple[tuple[int, ...], ...] = ()
    year: float | None = None
    dates: Dates | None = None
    sizes: Floats | None = None
    experiments: tuple[Experiment, ...] = ()


@dataclass(frozen=True)
class Estimator(Generic[BeliefT]):
    """`fit` takes a whole log, and `start` follows a run as it is played.

    Attributes:
        lags: None leaves them to the prior, and so for `terms`.
        link: None leaves it to the log.
        adaptive: As in `Parts`, like `skipped`.
        method: What a fit says made it.
        latent: Whether a hidden state may take the place of lags and terms that are left open.
    """

    prior: Prior[BeliefT]
    lags: int | None = None
    terms: frozenset[str] | None = None
    noise: Noise = field(default_factory=Independent)
    link: Link | None = IDENTITY
    adaptive: bool = False
    skipped: int = 0
    method: str = "bayes"
    latent: bool = False

    def start(self, action_set: ActionSet, *, at_rest: bool) -> RunningEstimate[BeliefT]:
        """An estimate of no rounds yet, with `lags` lags, under the identity link and independent noise.

        If the run starts `at_rest`, each lever was as near zero as it can be, and the first rounds count too.
        Otherwise they give no equation, and nothing is recoded, as in the paper.
        """
        design = self._design([len(levels) > 2 for levels in action_set.levels])
        coding = Coding.of_action_set(action_set) if at_rest else Coding.plain(action_set.levers)
        rest = np.clip(0, *action_set.bounds) if at_rest else None
        return RunningEstimate(self.prior, Choices(terms=self.terms is None), design, coding, rest)

    def fit(self, log: Log, names: Sequence[str], knowledge: Knowledge | None = None) -> Fit:
        """Chosen on the first 80% of the rounds, scored on the others, and then fitted on all."""
        knowledge, levers = knowledge or Knowledge(), _levers_of(log, names)
        self._design([lever.curved for lever in levers])
        design = self._design(self._curved(log, levers, knowledge))
        closures = find_closures(log, knowledge.categories) if self.adaptive else ()
        opened = replace(log, weights=log.weights * ~closed(closures, log.controls))
        held_out, first = log.held_out(), 0 if self.adaptive else design.lags + self.skipped
        _require_equations(opened, design.lags + self.skipped, first)

        work = len(log) * design.narrowed(self.lags or FIRST_CEILING).unknowns ** 2
        with single_threaded_blas() if work < _THREADED_WORK else nullcontext():
            training, links = opened[~held_out], self._links(opened)
            under = partial(self._chosen, sample_of(training), design, levers, knowledge)
            on_lags, latent = under(links), None
            fit = self._broadened(on_lags.copy(), knowledge)
            left_open = self.latent and self.lags is None and self.terms is None and IDENTITY in links
            if left_open and not log.units.any() and not knowledge.saturating and Latent.may_help(on_lags):
                # The link was chosen on few lags, where a curve can stand in for a slow state.
                latent = Latent.chosen(on_lags if fit.parts.link is IDENTITY else under([IDENTITY]), fit)
                fit = latent.fit if latent else fit
            if len(fit.log) < len(training):
                fit = fit.on(training) if self.adaptive else self._settled(fit.on(training))
            testing = log.equations(0 if self.adaptive else fit.design.lags + self.skipped)
            testing = testing[held_out[testing]]
            trained = latent.predictor() if latent else fit.predictor(intervals=False)
            trained = trained.with_new_units(int(log.units.max()) + 1 - trained.units)
            predicted = replace(trained, closures=closures).expected(log)[testing]
            if latent or not self.adaptive:
                fit = self._settled(fit.on(opened))
                latent = latent and latent.on(fit)
            else:
                fit = self._finished(fit, opened, knowledge)
            predictor = latent.predictor() if latent else fit.predictor(intervals=True)
            predictor = replace(predictor, closures=closures, link=fit.parts.link.of_all_rounds)
            findings, tests = _findings(fit, latent, knowledge), knowledge.experiments
            uncalibrated = tuple(own.by(predictor, log.actions.mean(axis=0)) for own in tests)
            if tests:
                predictor = calibrated(predictor, opened, fit.seen()[0], tests)
            quadratic, control_effects = closest_quadratic(
                predictor, opened, [lever.curved for lever in levers]
            )
            quadratic = quadratic.narrowed(predictor.reach)
        holdout = Holdout.of(testing, log.rewards[testing], predicted)
        if predictor.link is not fit.parts.link:
            # The rounds that such a log has kept do not show how far a forecast of any round may miss.
            holdout = Holdout(r2=holdout.r2, rounds=[], observed=[], predicted=[])
        return Fit(
            response=quadratic.response,
            levers=levers,
            method=self.method,
            rows=len(log),
            holdout=holdout,
            control_means=predictor.coding.centres[len(levers) :],
            control_effects=control_effects,
            uncertainty=quadratic,
            supported=self.terms or findings.terms,
            predictor=predictor,
            diagnostics=Diagnostics(
                findings.evidence,
                np.flatnonzero(fit.weighting.wild),
                fit.parts.noise.shifts,
                fit.fitted,
                fit.violation,
                latent.order if latent else 0,
                uncalibrated,
            ),
        )

    def _design(self, curved: Sequence[bool]) -> LagDesign:
        design = LagDesign(tuple(curved), self.lags or 1, self.terms or frozenset(TERMS))
        design.check_size()
        return design

    @property
    def _takes_curves(self) -> bool:
        """Whether the log may choose a link, or curves after the carry-over."""
        return self.adaptive and {CONSTANT, ADDITIVE} <= (self.terms or set(TERMS))

    def _curved(self, log: Log, levers: Sequence[Lever], knowledge: Knowledge) -> list[bool]:
        """Whether each lever gets a square."""
        if not self._takes_curves:
            return [lever.curved and place not in knowledge.saturating for place, lever in enumerate(levers)]
        if knowledge.sizes is None:
            return [lever.curved for lever in levers]
        # Amounts that differ only with the units' sizes show no curve.
        relative = (log.actions / knowledge.sizes[log.units]).astype(np.float32).T
        return [lever.curved and len(np.unique(own)) > 2 for lever, own in zip(levers, relative, strict=True)]

    def _choices(self, fit: Backfit) -> Choices:
        signed = bool(((fit.log.actions.min(axis=0) < 0) & (fit.log.actions.max(axis=0) > 0)).all())
        return Choices(terms=self.terms is None, needs_constant=fit.coding.reward_centre != 0, signed=signed)

    def _chosen(
        self,
        log: Log,
        design: LagDesign,
        levers: Sequence[Lever],
        knowledge: Knowledge,
        links: Sequence[Link],
    ) -> Backfit:
        """With its link, lags and terms."""
        asked = Controls(log.controls.shape[1]), Modifiers(design.levers, knowledge.modifiers)
        fits, given = list[Backfit](), TermSum(tuple(term for term in asked if term.unknowns))
        for link in links:
            moving = CONSTANT in design.terms
            noise = self.noise if moving else Independent()
            parts = Parts(self.prior, noise, link, self.adaptive, knowledge.positive, self.skipped, given)
            coding = _coding_of(log, levers, self.terms, link, from_off=self.adaptive)
            if self._takes_curves and link is not IDENTITY and knowledge.sizes is not None:
                coding = coding.for_sizes(knowledge.sizes, log)
            fit = Backfit(parts, log, coding, design)
            if fit.iterative:
                # The baseline gets its say before the lags do, or they would pass its drift off as effects.
                short = design.narrowed(min(self.lags or _LINK_LAGS, _LINK_LAGS, most_lags(fit, design)))
                none = design.narrowed(0) if design.narrowed(0).unknowns else short
                choices = self._choices(fit)._replace(terms=self.adaptive and self.terms is None)
                if fits:
                    # It starts where the other link ended, whose variances are in units of the noise.
                    fit.shrinkage, fit.parts = fits[0].shrinkage, replace(parts, noise=fits[0].parts.noise)
                else:
                    fit.step(none, Choices())
                    if self.adaptive:
                        self._allow_for_the_calendar(fit, knowledge, short, choices)
                fit.settle(short, choices, 4)
            fits.append(fit)
        fit = fits[-1] if len(fits) == 1 or link_advantage(*fits) > 0 else fits[0]
        if knowledge.saturating and self._refit_curves(fit, knowledge):
            # The lags have only what the curves leave, which is seldom much.
            fit.step(fit.design, self._choices(fit))
        else:
            choose_bends(fit, knowledge.saturating)
        if self.lags is None:
            choose_lags(fit, design, self._choices(fit))
        else:
            fit.step(design, self._choices(fit))
        if len(fit.shrinkage.curves.terms.terms) < design.levers:
            choose_structure(fit, self._choices(fit), more_lags=self.lags is None)
        return self._settled(fit) if fit.iterative else fit

    def _offered(self, fit: Backfit, knowledge: Knowledge, kind: type = Term) -> list[Term]:
        """The terms of that kind to consider. Those of the levers are not, where the user has named some."""
        if CONSTANT not in fit.design.terms:
            return []
        scope = scope_of(fit, self.lags, knowledge.year, knowledge.dates)
        wanted = kind if self.terms is None else BaselineTerm
        kinds = [own for own in TERM_KINDS.values() if issubclass(own, wanted)]
        # A date that the fit has already allowed for no longer stands out.
        kept = [own for own, _ in fit.shrinkage.terms.of_kind(Recurring) if own.cycle == "date"]
        return list(dict.fromkeys([*kept, *(term for own in kinds for term in own.proposed(scope))]))

    def _allow_for_the_calendar(
        self, fit: Backfit, knowledge: Knowledge, short: LagDesign, choices: Choices
    ) -> None:
        """It gets its say before the drift does, which can follow any season."""
        offered, drifting = self._offered(fit, knowledge, BaselineTerm), fit.parts.noise
        if not offered and not fit.parts.given.terms:
            return
        fit.parts = replace(fit.parts, noise=self.noise if offered else drifting)
        moments = fit.choose_terms(fit.design, offered)
        if not fit.shrinkage.terms.terms:
            fit.parts = replace(fit.parts, noise=drifting)
            return
        fit.step(fit.design, Choices(), moments)
        fit.step(short, choices, fit.choose_terms(short, offered))

    def _broadened(self, fit: Backfit, knowledge: Knowledge, *, final: bool = False) -> Backfit:
        """With the terms that the evidence favours. If `final`, it is thorough and keeps those in doubt."""
        if not self.adaptive:
            return fit
        choices = self._choices(fit)
        if not fit.shrinkage.known.any() and self._refit_curves(fit, knowledge):
            fit.step(fit.design, choices._replace(lags=self.lags is None))
        if fit.shrinkage.known.any() and self._refit_curves(fit, knowledge):
            fit.step(fit.design, choices)
        before = fit.shrinkage
        moments = fit.choose_terms(fit.design, self._offered(fit, knowledge), doubts=final)
        if fit.shrinkage.effects != before.effects:
            # The lags and the noise had stood in for what the terms now explain.
            fit.step(fit.design, choices._replace(lags=self.lags is None), moments)
            if fit.shrinkage.known.any():
                self._refit_curves(fit, knowledge)
            fit.step(fit.design, choices)
            moments = fit.choose_terms(fit.design, self._offered(fit, knowledge), doubts=final)
        elif not final and fit.shrinkage.terms == before.terms:
            return fit
        fit.step(fit.design, choices._replace(thorough=final, keep=not final), moments)
        return fit

    def _refit_curves(self, fit: Backfit, knowledge: Knowledge) -> bool:
        """Whether it has any, in which case a step must follow."""
        if self._takes_curves and not fit.coding.saturation and (knowledge.saturating or self.terms is None):
            fit.curve_evidence = fit_curves(
                fit, knowledge.saturating, self.lags or most_lags(fit, fit.design)
            )
        return fit.curve_evidence is not None

    def _finished(self, fit: Backfit, log: Log, knowledge: Knowledge) -> Backfit:
        """On the whole `log`. If that is large, the terms are chosen on a sample."""
        fit = self._settled(fit.on(sample_of(log)))
        fit = self._broadened(fit, knowledge, final=True)
        if len(fit.log) < len(log):
            fit = fit.on(log)
            fit.step(fit.design, self._choices(fit)._replace(thorough=True))
        if fit.shrinkage.terms.of_kind(MovingEffect):
            # An effect that has worn out must leave nothing behind for a plan to chase.
            scope = scope_of(fit, self.lags, knowledge.year, knowledge.dates)
            terms = TermSum(
                tuple(
                    term.updated(scope) if isinstance(term, MovingEffect) else term
                    for term in fit.shrinkage.terms.terms
                )
            )
            fit.shrinkage = replace(fit.shrinkage, terms=terms)
        return fit

    def _settled(self, fit: Backfit) -> Backfit:
        """A textbook fit keeps the terms that were chosen, and an average weighs them afresh."""
        choices = self._choices(fit)._replace(keep=True) if self.adaptive else Choices()
        affordable = int(np.clip(_STEPPING_WORK / len(fit.log) / fit.design.unknowns**2, 0, _MOST_STEPS))
        if fit.coding.saturation and affordable:
            fit.step(fit.design, choices)
            choose_bends(fit, np.flatnonzero(fit.coding.saturation.bends).tolist())
        fit.settle(fit.design, choices, affordable if self.adaptive else _MOST_TEXTBOOK_STEPS)
        return fit

    def _links(self, log: Log) -> list[Link]:
        """The one to use, or two to choose from. Each suits all the rewards, and those not held out."""
        rewards = log.rewards[log.equations(0)]
        if self.link is not None:
            self.link.check(rewards)
            return [self.link]
        if not self._takes_curves:
            return [IDENTITY]
        earlier = rewards[~log.held_out()[log.equations(0)]]
        if not np.ptp(earlier) or _separated(log.actions[log.equations(0)], rewards):
            return [IDENTITY]
        if np.isin(rewards, (0, 1)).all():
            return [LOGIT]
        return [IDENTITY, LOGARITHM] if LOGARITHM.admits(rewards) else [IDENTITY]


def _findings(fit: Backfit, latent: Latent | None, knowledge: Knowledge) -> Evidence:
    """The lags', with the strongest evidence that anything else gives for an effect."""
    terms, evidence = fit.parts.prior.findings(fit.design, fit.shrinkage.of_lags(fit.moments))
    others = [(own.lift / own.error) ** 2 / 2 - 1 for own in knowledge.experiments]
    others += [] if fit.curve_evidence is None else [fit.curve_evidence]
    others += [math.inf] * bool(fit.effects_differ or fit.shrinkage.effects)
    terms = latent.terms if latent else terms
    return Evidence(terms | {ADDITIVE} if others else terms, max([evidence, *others]))


def _separated(actions: Floats, rewards: Floats) -> bool:
    """Whether a lever's being off rules out any reward. Only an endless effect could do that under a link."""
    zero = rewards == 0
    return any(
        off.sum() >= MIN_EQUATIONS
        and zero[off].all()
        and not zero.all()
        and (1 - zero[~off].mean()) * off.sum() > 5
        for off in (actions == actions.min(axis=0)).T
    )


def _levers_of(log: Log, names: Sequence[str]) -> tuple[Lever, ...]:
    if len(log) < MIN_EQUATIONS:
        raise TooFewRoundsError(
            f"Too few rounds to fit: it takes at least {MIN_EQUATIONS}, but the log has {len(log)}."
        )
    levers = tuple(map(observe_lever, names, log.actions.T))
    if all(lever.low == lever.high for lever in levers):
        raise InputError("The actions never vary, so the log says nothing of their effects. Vary a lever.")
    return levers


def _require_equations(log: Log, lags: int, first: int) -> None:
    """Even if unknown actions are filled in, enough rounds must lie `lags` after their unit's start."""
    rounds = log.equations(first)
    deep = rounds[log.times[rounds] - log.times[log.units.searchsorted(log.units[rounds])] >= lags]
    training = np.count_nonzero(~log.held_out()[rounds])
    if len(deep) < MIN_EQUATIONS or training < MIN_EQUATIONS // 2:
        raise TooFewRoundsError(
            f"Too few rounds to fit: it takes at least {MIN_EQUATIONS} rounds that have a reward and "
            f"{count(lags, 'known round')} before them, but this log of {len(log)} rounds has {len(deep)}, "
            f"and {training} rewards that are not held out. Give a longer log"
            + (", or fewer lags." if lags > 1 else ", with at least two rounds for each unit.")
        )


def _coding_of(
    log: Log, levers: Sequence[Lever], terms: frozenset[str] | None, link: Link, *, from_off: bool
) -> Coding:
    """What suits a log, and a model of `terms`.

    With `from_off`, an on/off lever is 0 or 1. Fatigue is then carry-over alone, and not also a lingering
    effect.
    """
    centres, scales = np.array(
        [
            (0, lever.high)
            if from_off and lever.low == 0 and lever.levels == (0, lever.high)
            else (lever.centre, lever.scale)
            for lever in levers
        ],
        dtype=np.float64,
    ).T
    # Moving a lever's zero turns one group of terms into others, so it needs all the groups to be open.
    if terms is not None and not {CONSTANT, ADDITIVE} <= terms:
        magnitudes = np.array([max(-lever.low, lever.high) or 1.0 for lever in levers])
        centres, scales = np.zeros(len(levers)), 2.0 ** np.round(np.log2(magnitudes))
    rounds = log.equations(0)
    rewards, controls = log.rewards[rounds], log.controls[rounds]
    link.check(rewards)
    # A wild reward could put the mean far from all the others.
    middle = np.median(rewards) or rewards.mean()
    far_off = abs(middle) > robust_deviation(rewards) and (terms is None or CONSTANT in terms)
    centre = (
        middle * far_off
        if link is IDENTITY
        else link.predictor(np.array(middle if 0 < middle != 1 else rewards.clip(0).mean()))
    )
    spread = controls.std(axis=0) * (np.ptp(controls, axis=0) > 0)
    return Coding(
        np.append(centres, np.where(spread > 0, controls.mean(axis=0), controls[0])),
        np.append(scales, np.where(spread > 0, spread, 1.0)),
        Saturation.none(len(levers)),
        float(centre),
    )
