"""The default prior: correlated lags, averaged over its settings and over which kinds of effect exist."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import ClassVar, Self

import numpy as np
from scipy.optimize import minimize

from latent_bandits.base.arrays import Floats
from latent_bandits.estimation.moments import Moments
from latent_bandits.estimation.priors.lag_kernel import (
    CORRELATIONS,
    DECAYS,
    LEVERS,
    SIZE,
    KernelPosterior,
    Kind,
    Settings,
    layout_of,
)
from latent_bandits.estimation.priors.protocol import Choices, Estimate, Evidence
from latent_bandits.model.terms.lag_design import ADDITIVE, CARRY_OVER, CONSTANT, SAME_ROUND, LagDesign

# The log odds against each kind that may be absent. A plan exploits any interaction that noise suggests.
_ODDS_AGAINST = {Kind.SAME_ROUND: 1.5, Kind.CROSS: 1.5, Kind.LINGERING: 0.7, Kind.OWN: 0.7}
_OPTIONAL = tuple(_ODDS_AGAINST)
_EFFECTS = frozenset({*_OPTIONAL, Kind.DIRECT})
_TERM_OF = {
    Kind.SAME_ROUND: SAME_ROUND,
    Kind.OWN: CARRY_OVER,
    Kind.CROSS: CARRY_OVER,
    Kind.LINGERING: ADDITIVE,
}
# The nats by which the evidence must favour a kind, or an abrupt end of the lags, at the best settings.
_KIND_PRICE, _END_PRICE = 1.5, 3.0
_MOST_EVALUATIONS, _SETTLED, _QUICK_UNKNOWNS = 40, 0.1, 40
# The Markov chain gets about this many multiplications, and a step costs at least a small factorisation.
_CHAIN_WORK, _STEP_WORK, _LEAST_STEPS, _MOST_STEPS, _KEPT_STATES = 1.5e9, 5e6, 16, 300, 20
# The model with every kind keeps this weight, so that an effect that is left out still has an interval.
FULL_SHARE = 0.05
# A kind that is there less often than this has the estimate 0, so that plans do not chase it.
_UNSUPPORTED = 0.5
# Lags end once the rest add up to this many standard errors. A kind that is left out is followed this far.
NEGLIGIBLE, _DOUBTED_LAGS = 0.3, 4
# A weaker prior lies this many prior deviations away, and halfway to where lags are independent.
_WEAKER, _SIGNED_WEAKER, _INDEPENDENT = 0.3, 0.6, -1.25

Evaluate = Callable[[Settings], KernelPosterior]


@dataclass(frozen=True, eq=False)
class Averaged:
    """Tuning finds the likeliest settings. If it is thorough, a Markov chain goes on from there.

    Attributes:
        full: The likeliest settings with every kind of effect.
        states: Draws from the posterior of the settings, or just the likeliest without the needless kinds.
        signed: As in `Choices`. Such responses often resonate and mix their levers, so more is left in doubt.
    """

    folds: ClassVar[int] = 1
    full: Settings | None = None
    states: tuple[Settings, ...] = ()
    signed: bool = False

    def tuned(
        self, design: LagDesign, folds: Sequence[Moments], choices: Choices, generator: np.random.Generator
    ) -> tuple[LagDesign, Self]:
        if choices.keep and self.states and design.unknowns > _QUICK_UNKNOWNS:
            return design, self
        evaluate = lru_cache(maxsize=3)(partial(KernelPosterior, design, folds[0]))
        full = _likeliest(evaluate, self._starts(design, choices))
        if choices.lags:
            ended = replace(full, last_lag=evaluate(full).likeliest_end())
            if evaluate(ended).log_evidence > evaluate(full).log_evidence + _END_PRICE:
                full = _likeliest(evaluate, [ended])
        optional = [kind for kind in _OPTIONAL if choices.terms and kind in layout_of(design).kinds]
        if choices.signed and Kind.OWN not in _pruned(evaluate, full, optional).absent:
            optional = [kind for kind in optional if kind is not Kind.CROSS]
        best = _pruned(evaluate, full, optional)
        states = _chain(evaluate, best, optional, generator) if choices.thorough else (best,)
        if choices.lags:
            doubted, felt = (_felt_lags(design, folds[0], evaluate(one)) for one in (full, best))
            design = design.narrowed(max(felt, min(doubted, _DOUBTED_LAGS)))
        return design, type(self)(full, states, choices.signed)

    def belief(self, design: LagDesign, moments: Moments) -> Estimate:
        """The mean and the covariance of the mixture."""
        assert self.full is not None
        weights = {state: count / len(self.states) for state, count in Counter(self.states).items()}
        if len(self.states) > 1:
            weights = {state: weight * (1 - FULL_SHARE) for state, weight in weights.items()}
            weights[self.full] = weights.get(self.full, 0) + FULL_SHARE
        gain, unseen, means, noise = np.zeros(moments.gram.shape), np.zeros(design.unknowns), [], 0.0
        for state, weight in weights.items():
            posterior = KernelPosterior(design, moments, state)
            gain[np.ix_(posterior.active, posterior.active)] += weight * posterior.inverse
            posterior.variances[posterior.active] = 0
            unseen, noise = unseen + weight * posterior.variances, noise + weight * posterior.noise_variance
            means.append(posterior.mean)
        shares, unsupported = np.array(list(weights.values())), self._unsupported
        plain = shares * [state.absent >= unsupported for state in weights]
        mean = np.average(means, axis=0, weights=plain if plain.any() else shares)
        if len(self.states) == 1:
            return Estimate(mean, gain)
        apart = (means - mean) * np.sqrt(shares[:, None])
        weaker = _weaker(replace(self.full, absent=unsupported), _SIGNED_WEAKER if self.signed else _WEAKER)
        # Where the truth is rougher or slower than any of these priors, their pulls on it add up.
        apart = np.vstack(
            [
                apart,
                KernelPosterior(design, moments, weaker).mean - mean,
            ]
        )
        shrinkage = gain - gain @ moments.gram @ gain + np.diag(unseen)
        return Estimate(mean, gain, noise * shrinkage + apart.T @ apart)

    def findings(self, design: LagDesign, moments: Moments) -> Evidence:
        assert self.full is not None
        evaluate, kinds = partial(KernelPosterior, design, moments), layout_of(design).kinds
        best = replace(self.full, absent=self._unsupported)
        present = [kind for kind in _OPTIONAL if kind in kinds and kind not in best.absent]
        evidence, without_direct, without_any = (
            evaluate(replace(best, absent=best.absent | absent)).log_evidence
            for absent in (set(), {Kind.DIRECT}, _EFFECTS)
        )
        terms = {
            CONSTANT,
            *(_TERM_OF[kind] for kind in present),
            *([ADDITIVE] if evidence > without_direct + 1 else []),
        }
        direct_only = evaluate(replace(best, absent=frozenset(_OPTIONAL))).log_evidence
        return Evidence(
            frozenset(terms), max(evidence - _KIND_PRICE * len(present), direct_only) - without_any
        )

    def log_evidence(self, design: LagDesign, moments: Moments) -> float:
        return KernelPosterior(design, moments, self.states[0]).log_evidence

    def evidence_of_effects(self, design: LagDesign, moments: Moments) -> float:
        """The log evidence at its likeliest settings, over that of no effect at all."""
        nothing = KernelPosterior(design, moments, replace(self.states[0], absent=_EFFECTS))
        return self.log_evidence(design, moments) - nothing.log_evidence

    @property
    def _unsupported(self) -> frozenset[Kind]:
        """Of two kinds that can stand in for each other, one stays even if neither is needed by itself."""
        unsupported: frozenset[Kind] = frozenset()
        shares = {kind: np.mean([kind not in state.absent for state in self.states]) for kind in _OPTIONAL}
        for kind in sorted(shares, key=shares.__getitem__):
            without = np.mean([state.absent >= unsupported | {kind} for state in self.states])
            if shares[kind] < _UNSUPPORTED and without >= _UNSUPPORTED / 2:
                unsupported |= {kind}
        return unsupported

    def _starts(self, design: LagDesign, choices: Choices) -> list[Settings]:
        last = self.full or Settings(np.zeros(LEVERS + design.levers))
        if not choices.lags:
            return [last]
        slow = last.point.copy()
        slow[DECAYS] = 1.7
        return [Settings(last.point), Settings(slow)]


def _likeliest(evaluate: Evaluate, starts: Sequence[Settings]) -> Settings:
    """The posterior mode nearest to the best of `starts`."""
    start = starts[0] if len(starts) == 1 else max(starts, key=lambda one: evaluate(one).log_evidence)
    tried: list[tuple[float, Settings]] = []
    progress: list[float] = []

    def loss(point: Floats) -> tuple[float, Floats]:
        settings = replace(start, point=point.copy())
        posterior = evaluate(settings)
        tried.append((-posterior.log_evidence - settings.log_prior, settings))
        return tried[-1][0] - tried[0][0], point - posterior.gradient()

    def stop_when_settled(_: Floats) -> None:
        progress.append(min(value for value, _ in tried))
        if len(progress) > 1 and [tried[0][0], *progress][-3] - progress[-1] < 2 * _SETTLED * max(
            len(tried) / 4, 1
        ):
            raise StopIteration

    options = {"maxfun": _MOST_EVALUATIONS, "maxls": 6, "gtol": 0.3}
    minimize(loss, start.point, jac=True, method="L-BFGS-B", callback=stop_when_settled, options=options)  # type: ignore[call-overload]
    return min(tried, key=lambda pair: pair[0])[1]


def _weaker(settings: Settings, distance: float) -> Settings:
    """Wider, slower to fade, and with lags that resemble each other less."""
    point = settings.point.copy()
    point[SIZE] += distance
    point[DECAYS] += distance
    point[CORRELATIONS] = np.minimum(point[CORRELATIONS], (point[CORRELATIONS] + _INDEPENDENT) / 2)
    return replace(settings, point=point)


def _pruned(evaluate: Evaluate, settings: Settings, optional: Sequence[Kind]) -> Settings:
    evidence = evaluate(settings).log_evidence
    for kind in optional:
        plainer = replace(settings, absent=settings.absent | {kind})
        if (without := evaluate(plainer).log_evidence) > evidence - _KIND_PRICE:
            settings, evidence = plainer, without
    return settings


def _chain(
    evaluate: Evaluate, state: Settings, optional: Sequence[Kind], generator: np.random.Generator
) -> tuple[Settings, ...]:
    """Metropolis steps from the mode, as many as the size of the problem allows."""
    posterior = evaluate(state)
    evidence, work = posterior.log_evidence, _STEP_WORK + len(posterior.active) ** 3 / 3
    steps = int(np.clip(_CHAIN_WORK / work, _LEAST_STEPS, _MOST_STEPS))
    visited = []
    for _ in range(steps):
        proposal = _proposal(state, optional, generator)
        proposed = evaluate(proposal).log_evidence
        if proposed - evidence + _log_prior(proposal) - _log_prior(state) > -generator.exponential():
            state, evidence = proposal, proposed
        visited.append(state)
    return tuple(visited[:: -max(steps // _KEPT_STATES, 5)])


def _log_prior(state: Settings) -> float:
    return state.log_prior + sum(_ODDS_AGAINST[kind] for kind in state.absent)


def _proposal(state: Settings, optional: Sequence[Kind], generator: np.random.Generator) -> Settings:
    move, pick, size = generator.random(3)
    if optional and move < 0.3:
        return replace(state, absent=state.absent ^ {optional[int(pick * len(optional))]})
    point = state.point.copy()
    # A quarter of the entries move at once, or the size of all effects alone.
    moved = np.arange(len(point)) == SIZE if move > 0.9 else generator.random(len(point)) < 3.5 / len(point)
    point[moved] += (0.8 if size < 0.6 else 0.25) * generator.standard_normal(moved.sum())
    return replace(state, point=point)


def _felt_lags(design: LagDesign, moments: Moments, posterior: KernelPosterior) -> int:
    """The lag after which effects are too small to matter, in units of what the log can resolve."""
    active = posterior.active
    squares = posterior.mean[active] ** 2 / posterior.noise_variance + posterior.inverse.diagonal()
    sizes = np.zeros(design.lags + 1)
    np.maximum.at(sizes, design.columns[0, active], np.sqrt(squares * moments.gram.diagonal()[active]))
    return max(int(np.count_nonzero(np.cumsum(sizes[:0:-1]) > NEGLIGIBLE)), 1)
