"""Fitting a structure by damped Gauss-Newton steps, and weighing it by Laplace's approximation."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Protocol, Self, cast

import numpy as np
from scipy.linalg import lapack

from latent_bandits.base.arrays import Floats, Ints
from latent_bandits.estimation.moments import Moments, merge_repeats
from latent_bandits.estimation.priors.posterior import LEAST_PRECISION, Posterior
from latent_bandits.estimation.priors.structured.structures import ParameterGroup, SelfTiring, Structure
from latent_bandits.model.terms.lag_design import ADDITIVE, SAME_ROUND, LagDesign

# Each group's share of the rewards' variance before any data: where the levers' zero is their centre, and
# where it is "off", about which direct effects are the rule.
_CENTRED_SHARES = np.array([0.05, 0.05, 0.7, 0.03, 1, 0.3])
_OTHER_SHARES = np.array([3, 0.1, 1, 0.1, 10, 1])
_NOISE_SHARE = 0.05
# The parameters, and the rounds, that those guesses count for.
_SCALE_WEIGHT, _NOISE_WEIGHT = 4.0, 1.0
_OPTIONAL = (ParameterGroup.DIRECT, ParameterGroup.SAME_ROUND, ParameterGroup.LINGERING)
_ODDS_AGAINST = 4.0
_SETTLED = 0.3
# In units of the prior's precision and, for rewards so exact that the prior is no brake, of the data's own.
_DAMPINGS = ((0, 0), (1, 0), (10, 0), (100, 1e-7), (1e3, 1e-5), (1e4, 1e-3), (1e5, 0.1), (1e6, 10))


class Observations(Protocol):
    """The unknowns are the columns of `static`, which has no lags, and then the structure's parameters."""

    @property
    def static(self) -> LagDesign: ...

    def linearised(self, static: Floats, structure: Structure) -> Moments:
        """Of the regression whose coefficients are those unknowns, less the structure's anchor."""
        ...

    def squared_error(self, static: Floats, structure: Structure) -> float: ...


@dataclass(frozen=True, eq=False)
class Summed:
    """Moments, whose cost does not grow with the log."""

    design: LagDesign
    moments: Moments

    @cached_property
    def static(self) -> LagDesign:
        return self.design.narrowed(0)

    def coefficients(self, static: Floats, structure: Structure) -> Floats:
        return np.append(static, self._placed(structure.lagged(self.design.lags)))

    def jacobian(self, structure: Structure) -> Floats:
        """The derivative of the design's coefficients by the unknowns."""
        first, lagged = self.static.unknowns, self._placed(structure.jacobian(self.design.lags))
        jacobian = np.zeros((self.design.unknowns, first + lagged.shape[1]))
        jacobian[:first, :first], jacobian[first:, first:] = np.eye(first), lagged
        return jacobian

    def linearised(self, static: Floats, structure: Structure) -> Moments:
        jacobian, moments = self.jacobian(structure), self.moments
        return replace(moments, gram=jacobian.T @ (moments.gram @ jacobian), cross=moments.cross @ jacobian)

    def squared_error(self, static: Floats, structure: Structure) -> float:
        return self.moments.squared_error(self.coefficients(static, structure))

    def _placed(self, lagged: Floats) -> Floats:
        lag, now, then = self.design.columns[:, self.static.unknowns :]
        placed: Floats = lagged[lag - 1, now, then]
        return placed


@dataclass(frozen=True, eq=False)
class Played:
    """One round for each distinct stretch of `lags` + 1 actions, whose cost does not grow with the lags.

    Attributes:
        signals: Those rounds, and the `lags` before each.
        means: The mean reward of the `counts` rounds that each stands for.
        scatter: The sum of squares about those means.
    """

    static: LagDesign
    lags: int
    signals: Floats
    rounds: Ints
    counts: Floats
    means: Floats
    scatter: float

    @classmethod
    def of(cls, static: LagDesign, lags: int, signals: Floats, rewards: Floats) -> Self:
        """`rewards` has a number, and is NaN in the first `lags` rounds and where it is missing."""
        rewarded = np.flatnonzero(~np.isnan(rewards))
        known = rewards[rewarded]
        rounds, counts, sums = merge_repeats(signals, rewarded, lags, np.ones(len(known)), known)
        edges = np.bincount(rounds - lags, minlength=len(signals) + 1)
        needed = np.cumsum(edges - np.bincount(rounds + 1, minlength=len(edges)))[:-1] > 0
        scatter = max(float(known @ known - sums @ (sums / counts)), 0.0)
        return cls(
            static, lags, signals[needed], np.cumsum(needed)[rounds] - 1, counts, sums / counts, scatter
        )

    def perturbed(self, deviation: float, generator: np.random.Generator) -> Self:
        """With normal noise of that deviation added to every reward."""
        noise = generator.standard_normal(len(self.means)) / np.sqrt(self.counts)
        return replace(self, means=self.means + deviation * noise)

    def linearised(self, static: Floats, structure: Structure) -> Moments:
        return self.moments(self.rows(cast(SelfTiring, structure)))

    def rows(self, structure: SelfTiring) -> Floats:
        return np.hstack([self._static_rows, structure.rows(self.signals, self.rounds, self.lags)])

    def moments(self, rows: Floats) -> Moments:
        weighted = rows * np.sqrt(self.counts)[:, None]
        square = self.scatter + float(self.counts @ self.means**2)
        return Moments(weighted.T @ weighted, (self.counts * self.means) @ rows, square, self.counts.sum())

    def squared_error(self, static: Floats, structure: Structure) -> float:
        lagged = cast(SelfTiring, structure).predictions(self.signals, self.rounds, self.lags)
        expected = self._static_rows @ static + lagged
        return self.scatter + float(self.counts @ (self.means - expected) ** 2)

    @cached_property
    def _static_rows(self) -> Floats:
        return self.static.rows(self.signals, self.rounds)


@dataclass(frozen=True, eq=False)
class Structured:
    """A point of a family, with the prior and the noise that the rounds so far suggest.

    Attributes:
        static: The coefficients of the columns that have no lag.
        scales: What each group adds to the variance of a reward, and `guesses` is that before any data.
        noise: The variance of a reward's noise, and `spread` is that of the first rewards.
        absent: The groups that are taken not to exist.
    """

    structure: Structure
    static: Floats
    scales: Floats
    guesses: Floats
    noise: float
    spread: float
    absent: tuple[int, ...] = ()

    @classmethod
    def initial(cls, structure: Structure, static: LagDesign, spread: float, *, centred: bool) -> Self:
        guesses = spread * (_CENTRED_SHARES if centred else _OTHER_SHARES)
        noise, absent = _NOISE_SHARE * spread, _OPTIONAL if centred else ()
        return cls(structure, np.zeros(static.unknowns), guesses, guesses, noise, spread, absent)

    @property
    def unknowns(self) -> Floats:
        return np.append(self.static, self.structure.parameters)

    @property
    def anchor(self) -> Floats:
        return np.append(0 * self.static, self.structure.anchor)

    @property
    def guessed_misfit(self) -> float:
        """What the prior adds to the sum of squares of the noise."""
        return _NOISE_WEIGHT * _NOISE_SHARE * self.spread

    def moved_to(self, unknowns: Floats) -> Self:
        static, parameters = np.split(unknowns, [len(self.static)])
        return replace(self, structure=self.structure.moved_to(parameters), static=static)

    def variances(self, static: LagDesign) -> Floats:
        """The prior's, for each unknown. They are infinite where it is flat, and 0 in an absent group."""
        groups, shapes = self._groups(static)
        scales = np.append(self.scales, [1, np.inf])
        scales[list(self.absent)] = 0
        return np.asarray(scales[groups] * shapes)

    def descended(self, observations: Observations, centre: Floats, steps: int) -> Self:
        """Nearer to the mode under a prior whose mean is `centre`."""
        variances = self.variances(observations.static)
        there = variances > 0
        precisions, step = self.noise / np.where(there, variances, np.inf), np.zeros(len(there))

        def loss(state: Structured) -> float:
            error = observations.squared_error(state.static, state.structure)
            return float(error + precisions @ (state.unknowns - centre) ** 2) / float(2 * self.noise)

        state = self.moved_to(self.unknowns * there)
        least, level = loss(state), 0
        for _ in range(steps):
            moments, before = observations.linearised(state.static, state.structure), least
            slope = moments.cross - moments.gram @ (state.unknowns - state.anchor)
            slope -= precisions * (state.unknowns - centre)
            floor = precisions + LEAST_PRECISION * np.maximum(moments.gram.diagonal(), 1)
            # The dynamics are damped first, since the rest is about linear once they are given.
            gram, damping = moments.gram[there][:, there], precisions * (state.anchor != 0)
            for level in range(max(level - 1, 0), len(_DAMPINGS)):  # noqa: B020
                brake = np.dot(_DAMPINGS[level], [damping, moments.gram.diagonal()])
                system = gram + np.diag((floor + brake)[there])
                _, step[there], failed = lapack.dposv(system.T, slope[there], lower=True, overwrite_a=True)
                if not failed and (reached := loss(trial := state.moved_to(state.unknowns + step))) < least:
                    state, least = trial, reached
                    break
            if before - least < _SETTLED or not damping.any():
                break
        return state

    def posterior(self, static: LagDesign, linearised: Moments) -> tuple[Posterior, Moments]:
        """Of the unknowns, in the model that is linear about this point, with the moments that they fit."""
        anchor = self.anchor
        pulled = linearised.gram @ anchor
        square = linearised.square + float(anchor @ (2 * linearised.cross + pulled))
        moments = replace(linearised, cross=linearised.cross + pulled, square=square)
        return Posterior(moments, self.variances(static) / self.noise), moments

    def rescaled(self, static: LagDesign, linearised: Moments) -> Self:
        """With the scales and the noise moved by MacKay's step towards those of the greatest evidence."""
        (posterior, moments), (groups, shapes) = self.posterior(static, linearised), self._groups(static)
        determined = np.zeros(len(groups))
        determined[posterior.active] = 1 - posterior.precisions * posterior.inverse.diagonal()
        squares, counts = (
            np.bincount(groups, weights, len(ParameterGroup))[: ParameterGroup.FIXED]
            for weights in (posterior.mean**2 / shapes, determined.clip(0, 1))
        )
        scales = (squares + _SCALE_WEIGHT * self.guesses) / (counts + _SCALE_WEIGHT)
        misfit = moments.squared_error(posterior.mean) + self.guessed_misfit
        noise = misfit / (max(moments.rows - determined.sum(), 0) + _NOISE_WEIGHT)
        return replace(self, scales=scales, noise=noise)

    def with_groups_drawn(
        self, static: LagDesign, linearised: Moments, generator: np.random.Generator | None
    ) -> Self:
        """With an optional group drawn as there or not or, with no generator, each as is likelier."""
        state, evidence = self, self.posterior(static, linearised)[0].log_evidence
        for group in _OPTIONAL if generator is None else [generator.choice(_OPTIONAL)]:
            other = replace(state, absent=tuple(sorted({*state.absent} ^ {int(group)})))
            rival, odds = other.posterior(static, linearised)[0].log_evidence, _ODDS_AGAINST
            luck = generator.logistic() if generator else 0.0
            if rival - evidence + (odds if group in other.absent else -odds) > luck:
                state, evidence = other, rival
        return state

    def _groups(self, static: LagDesign) -> tuple[Ints, Floats]:
        """Each unknown's group, and its variance as a share of that group's scale."""
        groups, shapes = _static_groups(static)
        return np.append(groups, self.structure.groups), np.append(shapes, self.structure.variances)


@lru_cache(maxsize=16)
def _static_groups(static: LagDesign) -> tuple[Ints, Floats]:
    direct, same_round = static.has(ADDITIVE), static.has(SAME_ROUND)
    modified = (static.columns[1] < static.levers) & ~same_round
    groups = np.select(
        [direct | modified, same_round],
        [ParameterGroup.DIRECT, ParameterGroup.SAME_ROUND],
        ParameterGroup.FLAT,
    )
    return groups, 1 / np.bincount(groups)[groups]
