"""The check that no run stays on a second-best cycle, by a model that cannot be falsely sure.

A prior that is fitted to a few distinct rounds can be sure of cycles that were never played. A ridge
regression on lags whose prior is never fitted stays in doubt until rounds like them have been seen. Each
round runs up a debt, of what the best rival to the present cycle may earn more under that regression. Once
the debt would pay for a probe of that rival, the probe is played. So probing never costs much more than the
regret that it could prevent, and it ends when no rival is left.
"""

import itertools
import math
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from latent_bandits.base.arrays import Floats
from latent_bandits.base.seeds import stream
from latent_bandits.estimation.moments import Moments
from latent_bandits.estimation.online.draws import Rounds
from latent_bandits.estimation.priors.posterior import Posterior
from latent_bandits.model.action_sets import ActionSet
from latent_bandits.model.coding import Coding
from latent_bandits.model.response import Response
from latent_bandits.model.sequence import ActionSequence
from latent_bandits.model.terms.lag_design import CARRY_OVER, CONSTANT, LagDesign, response_of, tensor_of
from latent_bandits.planning.periodic.planner import Periodic
from latent_bandits.planning.problem import Problem
from latent_bandits.policies.draw_plans import ENDLESS, PlanTraits

# Effects are expected to fall by this factor with each lag, and are followed while that leaves a fiftieth.
_FADING, _MOST_LAGS, _MOST_UNKNOWNS = 0.7, 11, 600
# A rival is credited with this many standard errors.
_OPTIMISM = 1.5
# The check waits until the draws have had their chance, and comes again as the run grows.
_FIRST_ROUND, _GROWTH = 100, 1.2
# The rounds whose rewards show how much the actions matter, and the prior share of terms that are not usual.
_EXPLORING, _OTHER_TERMS = 30, 0.1
_SHORT_CYCLES, _LENGTHS = 256, (1, 2, 4, 8, 16, 32, 64)


class _Doubt(NamedTuple):
    """The regression, the `size` of the effects that it expects, and the response's lags beyond its own."""

    posterior: Posterior
    noise: float
    size: float
    tail: Problem

    @property
    def covariance(self) -> Floats:
        return self.noise * self.posterior.inverse

    def variances(self, rows: Floats) -> Floats:
        return np.asarray(np.maximum((rows @ self.covariance * rows).sum(axis=1), 1e-300))


class _Rival(NamedTuple):
    """A cycle's `lead` over the present one as a row, its lead `beyond` the lags, and its `hope` in all."""

    cycle: Floats
    lead: Floats
    beyond: float
    hope: float


class Check:
    """Follows one run. With so many levers that not even one lag fits, it asks for no probe.

    Attributes:
        checked: The rewards that there were when the debt was last worked out.
    """

    def __init__(self, action_set: ActionSet, lags: int, debt: float = 0.0, checked: int = 0) -> None:
        self.debt, self.checked = debt, checked
        self._action_set, self._coding = action_set, Coding.of_action_set(action_set)
        design = LagDesign(tuple(len(levels) > 2 for levels in action_set.levels), 0)
        self._design = design.narrowed(max(min(design.most_lags(_MOST_UNKNOWNS), _MOST_LAGS, lags), 0))

    def probe(
        self,
        rounds: Rounds,
        cycle: Floats,
        response: Response,
        traits: PlanTraits,
        generator: np.random.Generator,
    ) -> Floats | None:
        """The actions that are due, if any, while `cycle` seems best under `response`."""
        rows = len(rounds.known)
        if not self._design.lags or rows < max(_GROWTH * self.checked, _FIRST_ROUND):
            return None
        elapsed, self.checked = rows - max(self.checked, rows / 2), rows
        doubt = self._doubt(rounds, cycle, response, traits)
        rival = self._best_rival(doubt, cycle, generator)
        # A lead of size / √rows has cost no more than any learner must lose.
        hope = rival.hope - doubt.size / math.sqrt(rows)
        self.debt = self.debt + elapsed * hope if hope > 0 else 0.0
        actions, price = self._best_stretch(doubt, rival, cycle, rounds, traits)
        # With more levers there are more rivals, and each probe is less likely to find the better one.
        if self.debt < self._action_set.levers**2 * price:
            return None
        self.debt = 0.0
        return actions

    def _doubt(self, rounds: Rounds, cycle: Floats, response: Response, traits: PlanTraits) -> _Doubt:
        # Beyond its own lags the regression knows nothing, so there it takes the response's word.
        later = tensor_of(response)
        later[: self._design.lags + 1] = 0
        tail = Problem.of(response_of(later), ENDLESS, self._action_set)
        history = rounds.actions[: -len(rounds.rewards)]
        rounds = replace(rounds, rewards=rounds.rewards - response_of(later).rewards(rounds.played, history))
        size = max(
            abs(traits.gain - tail.rate(cycle) + tail.rate(self._action_set.mean[None])),
            math.sqrt(max(rounds.known[:_EXPLORING].var() - traits.noise**2, 0)),
            1e-6 * float(np.ptp(rounds.known)),
        )
        return _Doubt(*self._ridge(rounds, size, traits.noise**2), size, tail)

    def _best_rival(self, doubt: _Doubt, cycle: Floats, generator: np.random.Generator) -> _Rival:
        """Among the short cycles and the best for a draw, the one that may earn most."""
        posterior, tail = doubt.posterior, doubt.tail
        error = posterior.drawn_errors(1, generator)[0] * math.sqrt(doubt.noise / posterior.noise_variance)
        response = self._coding.response(self._design, posterior.mean + error)
        drawn = (
            Periodic(0.02).solve(Problem.of(response, ENDLESS, self._action_set), generator).sequence.cycle
        )
        rivals = [*self._short_cycles, drawn]
        leads = np.vstack([self._short_rows, self._cycle_row(drawn)]) - self._cycle_row(cycle)
        beyond = np.array([tail.rate(other) for other in rivals]) - tail.rate(cycle)
        hopes = leads @ posterior.mean + beyond + _OPTIMISM * np.sqrt(doubt.variances(leads))
        best = int(hopes.argmax())
        return _Rival(rivals[best], leads[best], float(beyond[best]), float(hopes[best]))

    def _best_stretch(
        self, doubt: _Doubt, rival: _Rival, cycle: Floats, rounds: Rounds, traits: PlanTraits
    ) -> tuple[Floats, float]:
        """The start of the rival that settles most of the doubt for its price, and that price."""
        actions = ActionSequence.tiled(rival.cycle, _LENGTHS[-1]).expand()
        played = self._rows(np.concatenate([rounds.actions[-self._design.lags :], actions]))
        pulled, ends = played @ doubt.covariance, np.array(_LENGTHS) - 1
        root = np.linalg.cholesky(pulled @ played.T + doubt.noise * np.eye(len(played)))
        settled = np.cumsum(np.linalg.solve(root, pulled @ rival.lead) ** 2)[ends]
        left = np.sqrt(np.maximum(1 - settled / doubt.variances(rival.lead[None]), 0))
        losses = np.cumsum(self._cycle_row(cycle) - played, axis=0)[ends]
        expected = np.maximum(losses @ doubt.posterior.mean - rival.beyond * (ends + 1), 0)
        # After the probe, the state has to be built up again.
        rebuilding = max(doubt.size, traits.gain * traits.time_constant / 2)
        prices = expected + np.sqrt(doubt.variances(losses)) + rebuilding
        chosen = int(((1 - left) / prices).argmax())
        return actions[: _LENGTHS[chosen]], float(prices[chosen])

    def _ridge(self, rounds: Rounds, size: float, noise: float) -> tuple[Posterior, float]:
        """With its own noise, which has all that its lags cannot hold."""
        design, signals = self._design, self._coding.coded(rounds.actions)
        known = len(signals) - len(rounds.rewards) + np.flatnonzero(~np.isnan(rounds.rewards))
        moments = Moments.of(design, signals, known, rounds.known - rounds.known.mean(), np.ones(len(known)))
        lags = design.columns[0]
        # About a centre of zero, carry-over is the rule and other terms the exception.
        shares = np.where(design.has(CARRY_OVER) | self._action_set.mean.any(), 1, _OTHER_TERMS)
        variances = size**2 * shares / np.bincount(lags)[lags] * _FADING ** (2 * np.maximum(lags - 1, 0))
        variances[design.has(CONSTANT)] = np.inf
        noise = max(noise, 1e-6 * size**2)
        noise = max(noise, moments.squared_error(Posterior(moments, variances / noise).mean) / len(known))
        return Posterior(moments, variances / noise), noise

    def _rows(self, actions: Floats) -> Floats:
        """Of all the rounds after the first lags."""
        return self._design.rows(self._coding.coded(actions), np.arange(self._design.lags, len(actions)))

    def _cycle_row(self, cycle: Floats) -> Floats:
        turn = cycle.take(np.arange(-self._design.lags, len(cycle)), axis=0, mode="wrap")
        return np.asarray(self._rows(turn).mean(axis=0))

    @cached_property
    def _short_cycles(self) -> list[Floats]:
        """The constant and the alternating cycles, or a sample of them."""
        action_set = self._action_set
        if action_set.size > _SHORT_CYCLES:
            return list(action_set.sample(_SHORT_CYCLES // 8, stream(0))[:, None])
        pairs = itertools.combinations(action_set.vectors, 2) if action_set.size**2 <= _SHORT_CYCLES else ()
        return [*action_set.vectors[:, None], *map(np.array, pairs)]

    @cached_property
    def _short_rows(self) -> Floats:
        return np.array([self._cycle_row(cycle) for cycle in self._short_cycles])
