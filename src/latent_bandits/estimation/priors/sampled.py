"""Drawing the prior itself from its posterior, by Metropolis steps, with room for slow real poles."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import ClassVar, Self

import numpy as np

from latent_bandits.base.arrays import Bools, Floats
from latent_bandits.estimation.moments import Moments
from latent_bandits.estimation.priors.posterior import Group, LagVariances, Posterior, groups_of
from latent_bandits.estimation.priors.protocol import Choices, Evidence, wald_findings
from latent_bandits.model.terms.lag_design import LagDesign

POLES = (0.88, -0.88)
# A point of the chain is standard normal before any data. Its entries stand for the log of the
# signal-to-noise ratio, the logit of the decay, and how far each group and each pole departs from the ratio.
_CENTRES = np.array([2.5, 0.3, 0, 0, 0, 0, 0, -3, -3])
_SPREADS = np.array([2.0, 1.0, 0.7, 1.0, 2.0, 2.0, 2.0, 2.5, 2.5])
_SHARED, _FIRST_POLE = 2, 2 + Group.FLAT
_PARTS = (slice(_SHARED), slice(_SHARED, _FIRST_POLE), slice(_FIRST_POLE, None))
_OPTIONAL = (Group.DIRECT, Group.LINGERING, Group.SAME_ROUND)
# The log odds that an optional group is there. Recoding on/off levers as ±1 creates such terms by itself.
_ODDS_CENTRED, _ODDS_OTHERWISE = -3.0, 1.0
_LEAST_STEPS, _STEPS_FROM_SCRATCH, _MOST_WORK = 4, 150, 1e10
# Lags are left out once their prior variance is this share of what the rounds could resolve.
_UNSEEN, _MOST_RESOLVING = 0.03, 1e4


class SlowModes:
    """The columns of a design, followed by those of the modes, pole by pole.

    Attributes:
        groups: The group of the entry that each mode of one pole belongs to.
    """

    def __init__(self, design: LagDesign) -> None:
        first = design.narrowed(0).unknowns
        self.groups = groups_of(design)[design.columns[0] == 1]
        profiles = [pole ** np.arange(design.lags) * np.sqrt(1 - pole**2) for pole in POLES]
        self.shapes = np.zeros((design.unknowns, len(POLES) * len(self.groups)))
        self.shapes[first:] = np.kron(np.transpose(profiles), np.eye(len(self.groups)))

    def widened(self, moments: Moments) -> Moments:
        own, mixed = len(self.shapes), moments.gram @ self.shapes
        # Filled in place, since `np.block` would copy this large matrix twice for each draw.
        gram = np.empty((sum(self.shapes.shape),) * 2)
        gram[:own, :own], gram[:own, own:] = moments.gram, mixed
        gram[own:, :own], gram[own:, own:] = mixed.T, self.shapes.T @ mixed
        return Moments(
            gram, np.append(moments.cross, moments.cross @ self.shapes), moments.square, moments.rows
        )


@dataclass(frozen=True, eq=False)
class ModalBelief:
    """A posterior on widened moments, seen through the design's own columns."""

    modes: SlowModes
    posterior: Posterior

    @property
    def noise_variance(self) -> float:
        return self.posterior.noise_variance

    @property
    def mean(self) -> Floats:
        return self._narrowed(self.posterior.mean)

    @property
    def gain(self) -> Floats:
        spread = self._active_shapes
        return spread @ self.posterior.inverse @ spread.T

    @property
    def bias(self) -> Floats:
        pulled = self._active_shapes @ self.posterior.inverse
        return self.noise_variance * (pulled * self.posterior.precisions) @ pulled.T

    @property
    def _active_shapes(self) -> Floats:
        return np.column_stack([np.eye(len(self.modes.shapes)), self.modes.shapes])[:, self.posterior.active]

    def draw(self, generator: np.random.Generator) -> Floats:
        return self._narrowed(self.posterior.draw(generator))

    def errors(self, weights: Floats) -> Floats:
        """The standard error of φᵀθ for each row φ of `weights`."""
        return self.posterior.errors(np.column_stack([weights, weights @ self.modes.shapes]))

    def _narrowed(self, coefficients: Floats) -> Floats:
        own = len(self.modes.shapes)
        return coefficients[:own] + self.modes.shapes @ coefficients[own:]


@dataclass(frozen=True, eq=False)
class Sampled:
    """One state of a Markov chain that follows the posterior of the prior's settings as the log grows.

    Attributes:
        centred: Whether the levers' zero is their centre, about which optional groups are unlikely.
        on: For each group, whether it is there. Carry-over always is.
        rows: The rounds that the chain has seen.
    """

    folds: ClassVar[int] = 1
    centred: bool
    point: Floats
    on: Bools
    rows: float = 0.0
    # The last step's belief, which would cost another factorisation to make again.
    _last: tuple[Moments, ModalBelief] | None = field(default=None, repr=False)

    @classmethod
    def initial(cls, *, centred: bool) -> Self:
        return cls(centred, np.zeros(len(_CENTRES)), ~np.isin(range(Group.FLAT), _OPTIONAL) | (not centred))

    def tuned(
        self, design: LagDesign, folds: Sequence[Moments], choices: Choices, generator: np.random.Generator
    ) -> tuple[LagDesign, Self]:
        """Metropolis steps: the more of the moments is new, the more."""
        (moments,), space = folds, _space(design)
        steps = int(_LEAST_STEPS + _STEPS_FROM_SCRATCH * max(1 - self.rows / moments.rows, 0) ** 1.25)
        steps = min(steps, max(int(_MOST_WORK / design.unknowns**3), _LEAST_STEPS))
        widened, state = space.modes.widened(moments), (self.point, self.on)
        posterior = space.posterior(widened, *state)
        for _ in range(steps):
            point, on, log_odds = self._proposal(*state, generator)
            candidate = space.posterior(widened, point, on)
            if candidate.log_evidence - posterior.log_evidence + log_odds > -generator.exponential():
                state, posterior = (point, on), candidate
        last = moments, ModalBelief(space.modes, posterior)
        return design, type(self)(self.centred, *state, moments.rows, last)

    def belief(self, design: LagDesign, moments: Moments) -> ModalBelief:
        if self._last is not None and self._last[0] is moments:
            return self._last[1]
        space = _space(design)
        return ModalBelief(space.modes, space.posterior(space.modes.widened(moments), self.point, self.on))

    def findings(self, design: LagDesign, moments: Moments) -> Evidence:
        return wald_findings(design, moments, self.belief(design, moments))

    def log_evidence(self, design: LagDesign, moments: Moments) -> float:
        return self.belief(design, moments).posterior.log_evidence

    def _proposal(
        self, start: Floats, on: Bools, generator: np.random.Generator
    ) -> tuple[Floats, Bools, float]:
        """A neighbour, and the log odds of accepting it before the evidence is counted."""
        point, on = start.copy(), on.copy()
        move, pick = generator.random(2)
        if move < 0.2:
            group, odds = (
                _OPTIONAL[int(pick * len(_OPTIONAL))],
                _ODDS_CENTRED if self.centred else _ODDS_OTHERWISE,
            )
            on[group], point[_SHARED + group] = not on[group], generator.standard_normal()
            return point, on, odds if on[group] else -odds
        moved = point[_PARTS[0 if move < 0.6 else 1 if move < 0.8 else 2]]
        moved += (0.7 if pick < 0.5 else 0.18) * generator.standard_normal(len(moved))
        return point, on, float(start @ start - point @ point) / 2


class _Space:
    """What a point of the chain means for one design."""

    def __init__(self, design: LagDesign) -> None:
        self._design, self.modes = design, SlowModes(design)
        members = np.bincount(groups_of(design)[design.columns[0] <= 1], minlength=len(Group))[: Group.FLAT]
        self._members = np.maximum(members, 1.0)
        self._members[[Group.OWN, Group.CROSS]] = design.levers**2
        self._decaying = np.isin(range(Group.FLAT), [Group.OWN, Group.CROSS, Group.LINGERING])

    def posterior(self, moments: Moments, point: Floats, on: Bools) -> Posterior:
        values = _CENTRES + _SPREADS * point
        decay = 1 / (1 + np.exp(-values[1]))
        totals = np.exp(values[0] + values[_SHARED:_FIRST_POLE]) * on / self._members
        prior = LagVariances(totals * (1 - self._decaying * decay**2), np.full(Group.FLAT, decay))
        variances = prior.variances(self._design)
        unseen = variances < _UNSEEN / min(moments.rows, _MOST_RESOLVING)
        variances[unseen & (self._design.columns[0] > 1)] = 0
        slow = np.outer(np.exp(values[_FIRST_POLE:]), totals[self.modes.groups])
        return Posterior(moments, np.append(variances, slow))


_space = lru_cache(maxsize=4)(_Space)
