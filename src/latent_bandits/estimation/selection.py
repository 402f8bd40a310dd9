"""Choosing what the user has left open: the link, lags, prior and curves of diminishing returns."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from latent_bandits.base.arrays import Floats, Ints
from latent_bandits.base.seeds import stream
from latent_bandits.estimation.backfitting import Backfit
from latent_bandits.estimation.priors.averaged import Averaged
from latent_bandits.estimation.priors.protocol import Choices
from latent_bandits.estimation.priors.structured.tied import Tied
from latent_bandits.model.dates import Dates
from latent_bandits.model.log import MAX_LAGS, Log, unit_means, unknown_before
from latent_bandits.model.terms.lag_design import CARRY_OVER, MAX_UNKNOWNS, LagDesign
from latent_bandits.model.terms.saturation import HillCurve
from latent_bandits.model.terms.term import Scope

FIRST_CEILING = 80
_UNKNOWNS_PER_ROW, _MOST_SIGNALS = 2, 6e7
FEW_LAGS, _QUICK_UNKNOWNS, _CHANGED = 20, 250, 0.8
_MOST_CHOOSING = 100_000
_CLEAR, _LINK_PRICE = 4.2, 12.0
# A wide log has this many levers, and a short one fewer than this many rounds for each free coefficient.
_WIDE, _SHORT, STRUCTURE_PRICE = 3, 3, 8.0
_TRIED_LAGS, _TIED_LAGS, _TIED_UNKNOWNS = 6, 30, 2000
_BENDS = (0.03, 0.3, 0.7, 1.5, 3.0, 6.0, 12.0, 25.0, 50.0)


def sample_of(log: Log) -> Log:
    """The rounds on which choices are made. More would cost time and change little."""
    if len(log) <= _MOST_CHOOSING:
        return log
    known = np.unique(log.units)
    chosen = known[:: min(-(-len(log) // _MOST_CHOOSING), max(len(known) // 10, 1))]
    sample = log[np.isin(log.units, chosen)]
    rewarded = np.sort(sample.times[sample.equations(0)])
    return sample.between(int(rewarded[-_MOST_CHOOSING:][0])) if len(rewarded) else log


def most_lags(fit: Backfit, design: LagDesign) -> int:
    """As many as the log can show, and the limits allow."""
    log = fit.log
    if fit.parts.adaptive:
        # A gap costs no equation, so only the start of a unit, or a gap beyond any memory, limits the lags.
        starts = unknown_before(log, MAX_LAGS) == MAX_LAGS
        rows = np.arange(len(log))
        depth = np.median(rows - np.maximum.accumulate(rows * starts))
        room = _MOST_SIGNALS / (len(fit.coding.centres) + 2) / np.count_nonzero(log.age == 0)
        affordable = min(2 * depth / 3, room)
    else:
        # No more than a third of the rounds lose their equation.
        affordable = np.quantile(log.age[log.equations(0)], 1 / 3, method="lower")
    unknowns = min(max(_UNKNOWNS_PER_ROW * len(log.equations(0)), 600), MAX_UNKNOWNS - design.levers)
    return max(int(min(affordable, design.most_lags(unknowns), MAX_LAGS)), 1)


def choose_lags(fit: Backfit, design: LagDesign, choices: Choices) -> None:
    """Start with up to 80, and double them while the effects reach the end and more predict better."""
    ceiling, choices = min(FIRST_CEILING, most_lags(fit, design)), choices._replace(lags=True)
    if fit.parts.adaptive and (excess := fit.weighting.excess()).any():
        # Enough lags can match any few peaks, so they must show without them.
        longest = design.narrowed(ceiling)
        shown = fit.parts.prior.tuned(longest, fit.folds(longest, 1, excess), choices, stream(0))[0].lags
        ceiling = min(ceiling, 2 * shown)
    if fit.parts.adaptive and design.narrowed(ceiling).unknowns > _QUICK_UNKNOWNS and ceiling > 2 * FEW_LAGS:
        # Most logs need few lags, which are far cheaper to fit.
        fit.step(design.narrowed(FEW_LAGS), choices)
        if fit.design.lags < 0.6 * FEW_LAGS and not _later_lags_show(fit, design.narrowed(ceiling)):
            return
    while True:
        before = fit.weighting.variance if fit.parts.noise.has_memory else 0
        fit.step(design.narrowed(ceiling), choices)
        if fit.parts.adaptive and fit.weighting.variance < _CHANGED * before:
            # The noise was fitted while these lags were missing, and may have hidden some.
            fit.step(fit.design, choices._replace(lags=False, keep=True))
            fit.step(design.narrowed(min(ceiling, 2 * fit.design.lags + 7)), choices)
        longer = fit.design.narrowed(min(2 * ceiling, most_lags(fit, fit.design)))
        if fit.design.lags < 0.9 * ceiling or longer.lags <= ceiling or not _predicts_better(fit, longer):
            return
        design, ceiling = longer, longer.lags


def scope_of(fit: Backfit, most: int | None, year: float | None, dates: Dates | None) -> Scope:
    """`most` is the number of lags that the user has asked for."""
    log, coding, rounds, (signals, effects) = fit.log, fit.coding, fit.fitted, fit.seen()
    times, places, counts = np.unique(log.times[rounds], return_inverse=True, return_counts=True)
    errors, variances = (part[rounds] for part in fit.forward_errors())
    amounts = (log.actions.min(axis=0) >= 0) & (coding.saturation.bends == 0)
    amounts[[term.lever for term, _ in fit.shrinkage.terms.of_kind(HillCurve)]] = False
    return Scope(
        times=times,
        actions=unit_means(coding.coded(coding.relative(log)[rounds])[:, :-1].round(9), places).round(7),
        surprises=np.bincount(places, np.nan_to_num(errors / np.sqrt(variances))) / counts,
        signals=signals,
        zeros=np.where(amounts, coding.coded(np.zeros(coding.levers))[:-1], np.nan),
        effects=effects,
        most_lags=most or most_lags(fit, fit.design),
        year=year,
        dates=dates,
    )


def choose_structure(fit: Backfit, choices: Choices, *, more_lags: bool) -> None:
    """On a short, wide log, change to a structured prior if the evidence clearly favours it."""
    free, design, rows = fit.parts.prior, fit.design, len(fit.fitted)
    lags = min(_TIED_LAGS, design.most_lags(_TIED_UNKNOWNS), int(np.median(fit.log.age)) // 2)
    longer = design.narrowed(max(lags * more_lags, design.lags))
    wide = design.levers >= _WIDE and CARRY_OVER in design.terms and rows < _SHORT * longer.unknowns
    if not isinstance(free, Averaged) or not wide:
        return
    # The search is made on fewer lags, which is far cheaper and loses little.
    tried = design.narrowed(min(max(design.lags, _TRIED_LAGS), longer.lags))
    (moments,) = fit.folds(tried, 1)
    tied = Tied.likeliest(tried, moments, choices, stream(0))
    rival = free.evidence_of_effects(design, moments.keeping(tried.places(design)))
    if tied.log_evidence(tried, moments) > max(rival, 0) + STRUCTURE_PRICE:
        fit.parts = replace(fit.parts, prior=tied)
        fit.step(longer, choices)


def choose_bends(fit: Backfit, levers: Sequence[int]) -> None:
    """For each of `levers` in turn, the curve under which the rewards are likeliest."""
    for lever in levers:
        coding, top, evidences = fit.coding, float(fit.coding.relative(fit.log)[:, lever].max()) or 1.0, []
        for bend in _BENDS:
            fit.recode(replace(coding, saturation=coding.saturation.with_bend(lever, bend, top)))
            evidences.append(fit.parts.prior.log_evidence(fit.design, fit.folds(fit.design, 1)[0]))
        # The posterior mean, which stays moderate where the log says little.
        weights = np.exp(np.array(evidences) - max(evidences))
        bend = math.expm1(np.average(np.log1p(_BENDS), weights=weights))
        fit.recode(replace(coding, saturation=coding.saturation.with_bend(lever, bend, top)))


def link_advantage(plain: Backfit, linked: Backfit) -> float:
    """The nats by which `linked` forecasts each next reward better than `plain`, less what chance might give.

    Errors are in the reward's own units, and count twice: against each unit's usual error, and against the
    spread that each model expected. They are taken to have Laplace's tails, so that no one peak decides.
    """
    errors, variances = np.stack([plain.forward_errors(), linked.forward_errors()], axis=1)
    both = np.isfinite(errors).all(axis=0) & (variances > 0).all(axis=0) & (plain.log.age > 0)
    if both.sum() < 2:
        return -math.inf
    errors, spreads, units = errors[:, both], np.sqrt(variances[:, both]), plain.log.units[both]
    usual = unit_means(np.abs(errors).mean(axis=0) + 1e-300, units)[units]
    dates = np.unique(plain.log.times[both], return_inverse=True)[1]
    losses = [
        _laplace_loss(own / usual, dates) + _laplace_loss(own / spread, dates) + np.log(spread).sum()
        for own, spread in zip(errors, spreads, strict=True)
    ]
    return float(losses[0] - losses[1] - _LINK_PRICE)


def _laplace_loss(errors: Floats, dates: Ints) -> float:
    """What the units share on a date is one error, and must not count once for each of them."""
    shared = unit_means(errors, dates)
    parts = (shared, len(shared)), (errors - shared[dates], len(errors) - len(shared))
    return sum(free * math.log(np.abs(part).mean() + 1e-300) for part, free in parts)


def _later_lags_show(fit: Backfit, longer: LagDesign) -> bool:
    """Whether the forecast errors correlate with a column that `longer` adds, as after a long dead time."""
    (errors, variances), equations = fit.forward_errors(), fit.equations(longer)
    errors = np.nan_to_num(errors / np.sqrt(variances))[equations.rounds]
    errors -= errors.mean()
    sums, squares, means = np.zeros((3, longer.unknowns + 1))
    for _, rows in equations.chunks(longer, errors, np.arange(len(equations))):
        sums, squares, means = (
            sums + rows[:, -1] @ rows,
            squares + np.einsum("tj,tj->j", rows, rows),
            means + rows.sum(axis=0),
        )
    spreads = np.maximum(squares - means**2 / len(errors), 1e-300) * errors.var()
    return bool((sums**2 > _CLEAR**2 * spreads)[fit.design.unknowns : -1].any())


def _predicts_better(fit: Backfit, longer: LagDesign) -> bool:
    """Whether more lags clearly help on the last quarter of the rounds, fitted on the rest."""
    first, second, third, tested = fit.folds(longer, 4)
    trained, (short, long) = first + second + third, np.zeros((2, longer.unknowns))
    for design, coefficients in ((fit.design, short), (longer, long)):
        places = longer.places(design)
        coefficients[places] = fit.parts.prior.belief(design, trained.keeping(places)).mean
    errors = tested.squared_error(short), tested.squared_error(long)
    apart = max(float((long - short) @ tested.gram @ (long - short)), 0)
    return bool(errors[0] - errors[1] > 4 * math.sqrt(apart * errors[1] / max(tested.rows, 1)))
