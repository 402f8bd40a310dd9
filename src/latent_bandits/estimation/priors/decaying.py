"""Choosing the prior, the groups of terms and the lags by marginal likelihood."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from latent_bandits.base.arrays import Floats
from latent_bandits.estimation.design import ADDITIVE, CARRY_OVER, CONSTANT, SAME_ROUND, Design
from latent_bandits.estimation.moments import Moments
from latent_bandits.estimation.priors.posterior import Group, LagVariances, Posterior, groups_of
from latent_bandits.estimation.priors.protocol import Choices, Estimate
from latent_bandits.estimation.priors.slow_modes import POLES, ModalBelief, SlowModes

_DECAYS = 1 - np.geomspace(0.97, 1e-3, 120)
_FIRST_DECAYS = (0.6, 0.9, 0.98)
_MOST_ITERATIONS, _SETTLED = 40, 0.05
# A group of terms, or an abrupt end of the lags, is taken if the evidence favours it by this many nats.
_CONVINCING = 3.0
# A coefficient is left out if the data could move it by less than this share of its prior.
_UNSEEN = 2e-3
# A group that stays is never taken to be much smaller than the data can resolve, so it has an interval.
_LEAST_SCALE = 0.3
_OWN_AND_CROSS = [Group.OWN, Group.CROSS]
# The groups that may be left out, and the nats by which the evidence must favour them if they are to stay.
# Where there is carry-over, that between levers goes only if the evidence is against it.
_OPTIONAL = (
    ([Group.SAME_ROUND], _CONVINCING),
    ([Group.LINGERING], _CONVINCING),
    ([Group.DIRECT, Group.LINGERING], _CONVINCING),
    (_OWN_AND_CROSS, _CONVINCING),
    ([Group.CROSS], -0.5),
)
_TERM_OF = {Group.DIRECT: ADDITIVE, Group.LINGERING: ADDITIVE, Group.SAME_ROUND: SAME_ROUND}


_WEAKER_SCALE, _WEAKER_DECAY = 8.0, 0.7


@dataclass(frozen=True)
class Decaying:
    """Independent lags whose variance decays, with the settings that make the rounds most likely."""

    folds: ClassVar[int] = 1
    settings: LagVariances | None = None

    def tuned(
        self, design: Design, folds: Sequence[Moments], choices: Choices, generator: np.random.Generator
    ) -> tuple[Design, Self]:
        chosen, settings = _maximise_evidence(
            design, folds[0], choose_lags=choices.lags, choose_terms=choices.terms
        )
        return chosen, type(self)(settings)

    def belief(self, design: Design, moments: Moments) -> Estimate:
        assert self.settings is not None
        posterior = Posterior(moments, self.settings.variances(design))
        gain, precisions = np.zeros(moments.gram.shape), np.zeros(len(moments.gram))
        gain[np.ix_(posterior.active, posterior.active)] = posterior.inverse
        precisions[posterior.active] = posterior.precisions
        bias = posterior.noise_variance * (gain * precisions) @ gain
        # Along a resonance the prior's pulls add up, and the distance to a weaker prior shows by how much.
        weaker = LagVariances(self.settings.scales * _WEAKER_SCALE, self.settings.decays**_WEAKER_DECAY)
        modes = SlowModes(design)
        variances = np.append(weaker.variances(design), np.tile(weaker.scales[modes.groups], len(POLES)))
        pull = ModalBelief(modes, Posterior(modes.widened(moments), variances)).mean - posterior.mean
        return Estimate(posterior.mean, gain, bias + np.outer(pull, pull))


def _maximise_evidence(
    design: Design, moments: Moments, *, choose_lags: bool, choose_terms: bool
) -> tuple[Design, LagVariances]:
    """The prior under which `moments` are most likely, and the part of `design` that it needs."""
    starts = (_first_prior(design, decay) for decay in _FIRST_DECAYS)
    start = max(starts, key=lambda prior: _posterior(design, moments, prior).log_evidence)
    prior, posterior = _tuned(design, moments, start)
    for groups, needed in _OPTIONAL if choose_terms else ():
        without = LagVariances(prior.scales * ~np.isin(range(Group.FLAT), groups), prior.decays)
        if np.array_equal(without.scales, prior.scales):
            continue
        # The other groups may take up some of what is dropped, so a near miss is tuned again.
        if _posterior(design, moments, without).log_evidence > posterior.log_evidence - 10 * _CONVINCING:
            without, plainer = _tuned(design, moments, without)
            if posterior.log_evidence - plainer.log_evidence < needed:
                prior, posterior = without, plainer
    terms = design.terms
    if choose_terms:
        terms = frozenset(
            {CONSTANT, *(_TERM_OF.get(Group(on), CARRY_OVER) for on in np.flatnonzero(prior.scales).tolist())}
        )
    return design.narrowed(_needed_lags(design, posterior) if choose_lags else design.lags, terms), prior


def _first_prior(design: Design, decay: float) -> LagVariances:
    """Each group is as large as the noise. From a wider start, a short log passes noise off as effects."""
    decays, groups = np.full(Group.FLAT, decay), groups_of(design)
    variances = LagVariances(np.ones(Group.FLAT), decays).variances(design)
    totals = np.bincount(groups, np.where(groups == Group.FLAT, 0, variances), len(Group))[: Group.FLAT]
    return LagVariances((totals > 0) / np.maximum(totals, 1), decays)


def _posterior(design: Design, moments: Moments, prior: LagVariances) -> Posterior:
    variances = prior.variances(design)
    unseen = (variances < _UNSEEN / np.maximum(moments.gram.diagonal(), 1)) & (design.columns[0] > 1)
    return Posterior(moments, np.where(unseen, 0, variances))


def _tuned(design: Design, moments: Moments, prior: LagVariances) -> tuple[LagVariances, Posterior]:
    posterior = _posterior(design, moments, prior)
    for _ in range(_MOST_ITERATIONS):
        updated = _updated(design, prior, posterior, moments.rows)
        candidate = _posterior(design, moments, updated)
        gain = candidate.log_evidence - posterior.log_evidence
        if gain > 0:
            prior, posterior = updated, candidate
        if gain < _SETTLED:
            break
    return prior, posterior


def _updated(design: Design, prior: LagVariances, posterior: Posterior, rows: float) -> LagVariances:
    """MacKay's step: fit the prior to the squared estimates, counting each as far as it is determined."""
    groups, later = (
        groups_of(design)[posterior.active],
        np.maximum(design.columns[0, posterior.active] - 1, 0),
    )
    squares, counts = np.zeros((2, len(Group), design.lags))
    estimates, determined = posterior.mean[posterior.active], _determined(posterior)
    residual = max(posterior.misfit - estimates**2 @ posterior.precisions, 1e-3 * posterior.misfit)
    np.add.at(squares, (groups, later), estimates**2 * max(rows - determined.sum(), 1) / residual)
    np.add.at(counts, (groups, later), determined)
    scales, decays, lags = prior.scales.copy(), prior.decays.copy(), np.arange(design.lags)
    for family in (_OWN_AND_CROSS, [Group.DIRECT], [Group.LINGERING], [Group.SAME_ROUND]):
        members = [group for group in family if scales[group] > 0]
        if not members:
            continue
        growth = np.exp(np.minimum(-2 * np.outer(lags, np.log(_DECAYS)), 500))
        undone, count = squares[members] @ growth, counts[members].sum(axis=1, keepdims=True) + 1e-12
        # Two coefficients' worth of the family's scale keep a small group from collapsing by chance.
        fitted = np.maximum(
            (undone + 2 * undone.sum(axis=0) / count.sum()) / (count + 2), _LEAST_SCALE / rows
        )
        cost = (count * np.log(fitted) + undone / fitted).sum(axis=0)
        best = np.argmin(cost + 2 * np.log(_DECAYS) * (counts[members] @ lags).sum())
        scales[members], decays[members] = fitted[:, best], _DECAYS[best]
    return LagVariances(scales, decays)


def _determined(posterior: Posterior) -> Floats:
    """For each active coefficient, the share of its prior variance that the data have removed."""
    return np.clip(1 - posterior.inverse.diagonal() * posterior.precisions, 0, 1)


def _needed_lags(design: Design, posterior: Posterior) -> int:
    """Up to where the data still move the coefficients, or where the effects are shown to end."""
    lags = design.columns[0, posterior.active]
    felt = max(lags[_determined(posterior) > 0.02].max(initial=1), 1)
    ends = np.flatnonzero(np.append(np.diff(lags) > 0, True) & (lags >= 1))
    if not len(ends):
        return 1
    evidences = posterior.leading_evidences()[ends]
    return int(
        min(felt, lags[ends[evidences.argmax()]]) if evidences.max() > evidences[-1] + _CONVINCING else felt
    )
