"""Following a run with a hidden state of low order, or with levers that tire by themselves.

Both draw by randomised maximum likelihood: they fit rewards and a prior mean to which noise has been added,
starting from their last draw.
"""

import math
from dataclasses import replace
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple, cast

import numpy as np
from scipy.linalg import block_diag

from latent_bandits.base.arrays import Floats
from latent_bandits.estimation.online.draws import (
    Draw,
    Rounds,
    State,
    coding_from_rest,
    response_from,
    system_from,
)
from latent_bandits.estimation.priors.posterior import Posterior
from latent_bandits.estimation.priors.structured.fitting import Observations, Played, Structured
from latent_bandits.estimation.priors.structured.structures import LowOrder, SelfTiring, Structure
from latent_bandits.estimation.screening.outliers import reward_spread
from latent_bandits.estimation.state_space.filtered import Filtered
from latent_bandits.model.action_sets import ActionSet
from latent_bandits.model.log import MAX_LAGS
from latent_bandits.model.response import Response
from latent_bandits.model.system import System
from latent_bandits.model.terms.lag_design import ADDITIVE, CONSTANT, LagDesign

# A structure's draws stray this share as far as its posterior's own, which explore more than pays, and less
# still while there are fewer rounds than unknowns, since the fit itself then strays.
_SPREAD, _FIRST_SPREAD = 0.5, 0.35
_FIRST_ORDER, _STEPS, _FIRST_STEPS = 4, 4, 10
# Other orders are tried each time that the rounds have grown by this factor, or by its square if the order
# stood. Up to some rounds for each unknown a fresh start is tried too, and no smaller order, since a state
# may not have shown itself.
_FIRST_REORDERING, _REORDERING, _EARLY_ROUNDS, _NATS_A_PARAMETER = 28, 1.4, 3, 0.15
_MOST_INTERACTING = 24
_STEP_SHARES = (1, 1 / 2, 1 / 4, 1 / 8)
# The nats by which the rewards must tell of the next ones.
_CLEAR_NATS = 8.0


class _Randomised:
    """What the two share: their coding, their columns without a lag, and one randomised fit."""

    def __init__(self, action_set: ActionSet, state: State) -> None:
        self.state, self._centred, levers = state, not action_set.mean.any(), action_set.levers
        self._coding = coding_from_rest(action_set)
        self._static = LagDesign(tuple(len(levels) > 2 for levels in action_set.levels), 0)
        # With so few actions, as with arms, the direct effects already give each its own reward.
        few_actions = levers > 1 and action_set.size <= levers + 1
        if levers > _MOST_INTERACTING or few_actions:
            self._static = self._static.narrowed(0, {CONSTANT, ADDITIVE})

    def _restored(self, first: Structure, known: Floats) -> Structured:
        # The first rounds explore, and so show what actions can do. Rare large rewards show only later.
        state, spread = (
            self.state,
            max(reward_spread(known[:40]) ** 2, float(np.diff(known, append=known[-1]).var()) / 2) or 1.0,
        )
        fresh = Structured.initial(first, self._static, spread, centred=self._centred)
        if not state:
            return fresh
        return replace(
            fresh,
            structure=type(first)(*map(np.array, state["structure"])),
            static=np.array(state["static"]),
            scales=np.array(state["scales"]),
            noise=state["noise"],
            absent=tuple(state["absent"]),
        )

    def _store(self, fit: Structured, **more: Any) -> None:
        self.state = more | {
            "structure": [array.tolist() for array in vars(fit.structure).values() if np.ndim(array)],
            "static": fit.static.tolist(),
            "scales": fit.scales.tolist(),
            "noise": fit.noise,
            "absent": list(map(int, fit.absent)),
        }

    def _drawn(
        self,
        start: Structured,
        noisy: Observations,
        spread: float,
        steps: int,
        generator: np.random.Generator,
    ) -> Structured:
        variances = start.variances(self._static)
        deviations = spread * np.sqrt(np.where(np.isfinite(variances), variances, 0))
        return start.descended(noisy, deviations * generator.standard_normal(len(variances)), steps)

    def _weighed(
        self, drawn: Structured, seen: Observations, generator: np.random.Generator
    ) -> tuple[Structured, Posterior]:
        """With the prior and the noise that the rounds suggest, and the posterior about it."""
        static, linearised = self._static, seen.linearised(drawn.static, drawn.structure)
        if self._centred:
            drawn = drawn.with_groups_drawn(static, linearised, generator)
        drawn = drawn.rescaled(static, linearised)
        return drawn, drawn.posterior(static, linearised)[0]

    def _response(self, fit: Structured, centre: float, lags: int) -> Response:
        return response_from(
            self._coding, self._static.tensor(fit.static)[0], centre, fit.structure.lagged(lags)
        )


def _spread(start: Structured, rows: int) -> float:
    return _SPREAD if rows > len(start.unknowns) else _FIRST_SPREAD


def _nats(errors: Floats, smaller: Floats) -> float:
    """How much likelier the rewards are with the `smaller` errors."""
    return len(errors) / 2 * math.log((errors @ errors + 1e-300) / (smaller @ smaller + 1e-300))


class TiringLevers(_Randomised):
    """`SelfTiring`, over `lags` lags."""

    def __init__(self, action_set: ActionSet, lags: int, state: State) -> None:
        super().__init__(action_set, state)
        self._lags = lags

    def draw(self, rounds: Rounds, generator: np.random.Generator) -> Draw:
        known, lags, static = rounds.known, self._lags, self._static
        centre, start = float(np.median(known[:9])), self._restored(SelfTiring.none(static.levers), known)
        rewards, spread = (
            np.append(np.full(lags, np.nan), rounds.rewards - centre),
            _spread(start, len(known)),
        )
        played = Played.of(static, lags, self._coding.coded(rounds.actions), rewards)
        noisy = played.perturbed(spread * math.sqrt(start.noise), generator)
        drawn, posterior = self._weighed(self._drawn(start, noisy, spread, 1, generator), played, generator)
        self._store(drawn)

        def weights(cycle: Floats) -> Floats:
            signals = self._coding.coded(cycle.take(np.arange(-lags, len(cycle)), axis=0, mode="wrap"))
            turn = lags + np.arange(len(cycle))
            rows = static.rows(signals, turn), cast(SelfTiring, drawn.structure).rows(signals, turn, lags)
            return np.asarray(np.hstack(rows).mean(axis=0))

        return Draw(
            self._response(drawn, centre, lags),
            posterior.mean,
            drawn.unknowns,
            drawn.noise,
            posterior.log_evidence,
            weights,
            posterior.errors,
            lambda: self._response(drawn.moved_to(posterior.mean), centre, lags),
        )


class _Tried(NamedTuple):
    """A system, the rounds through its own filter, and minus twice their log likelihood, up to a constant."""

    deviance: float
    seen: Filtered
    point: Structured

    @classmethod
    def of(cls, rounds: Filtered, shocks: Floats, point: Structured) -> "_Tried":
        seen = rounds.under(cast(LowOrder, point.structure), shocks)
        misfit = seen.squared_error(point.static, point.structure) + point.guessed_misfit
        return cls(seen.weights.sum() * math.log(misfit) + seen.log_determinant, seen, point)

    def towards(self, drawn: Structured) -> "_Tried":
        """As much of a step under these gains as holds up under its own.

        Such a step can retune the gains by changing the state's basis, and with it what the shocks mean.
        Every fit would do so anew, so that change is kept only if the rewards are likelier for it.
        """
        start, tried = self.point, partial(_Tried.of, self.seen, self.seen.shocks)
        variances = start.variances(self.seen.static)[len(start.static) :]
        undone = cast(LowOrder, drawn.structure).in_basis_of(cast(LowOrder, start.structure), variances)
        step = replace(drawn, structure=undone).unknowns - start.unknowns
        best = tried(drawn)
        for share in _STEP_SHARES:
            best = min(best, tried(start.moved_to(start.unknowns + share * step)), key=attrgetter("deviance"))
            # A draw from the posterior has a deviance of about 1 for each unknown above the least.
            if best.deviance <= self.deviance + len(step):
                break
        return best


class _StateFit(NamedTuple):
    """A drawn system, the rounds through its filter, and the shocks and the noise that its errors suggest."""

    drawn: Structured
    posterior: Posterior
    seen: Filtered
    log_evidence: float
    shocks: Floats
    noise: float

    @property
    def structure(self) -> LowOrder:
        return cast(LowOrder, self.drawn.structure)

    @property
    def score(self) -> float:
        """The evidence, less what Laplace's approximation overlooks of a larger order's freedom."""
        return self.log_evidence - _NATS_A_PARAMETER * (self.structure.A.size + self.structure.B.size)

    @property
    def start(self) -> tuple[Structured, Floats]:
        """For the next fit."""
        return replace(self.drawn, noise=self.noise), self.shocks


class HiddenState(_Randomised):
    """`LowOrder`, with shocks to the state and with its whole memory."""

    def draw(self, rounds: Rounds, generator: np.random.Generator) -> Draw:
        known, levers, state = rounds.known, self._static.levers, self.state
        rows, centre = len(known), float(np.median(known[:9]))
        # The history moves the state only after a change. Before the first round the levers were at rest.
        signals = self._coding.coded(rounds.actions)
        history = len(signals) - len(rounds.rewards)
        first = history * (not signals[:history, :-1].any())
        rewards = np.append(np.full(history, np.nan), rounds.rewards - centre)[first:]
        seen = Filtered.of(self._static, signals[first:], rewards)
        start = self._restored(LowOrder.drawn(levers, generator, _FIRST_ORDER), known)
        shocks = np.array(state.get("shocks", np.eye(len(cast(LowOrder, start.structure).A)) / start.spread))
        normals = generator.standard_normal(len(rewards)) * (seen.weights > 0)
        fitted = partial(self._fitted, seen, normals, _spread(start, rows), generator)
        if rows < 1.5 * state.get("rows", 0):
            best = fitted(start, shocks, _STEPS)
        else:
            best = fitted(*fitted(start, shocks, _FIRST_STEPS).start, _STEPS)
        if rows >= (due := state.get("due", _FIRST_REORDERING)):
            order, half = len(best.structure.A), _FIRST_STEPS // 2
            starts = [best.start, *self._other_starts(best, rows, generator)]
            best = max((fitted(*fitted(*own, half).start, half) for own in starts), key=lambda fit: fit.score)
            settled = len(best.structure.A) == order and rows > _EARLY_ROUNDS * len(best.drawn.unknowns)
            due = rows * _REORDERING ** (1 + settled)
        self._store(best.start[0], shocks=best.shocks.tolist(), rows=rows, due=due)
        return self._draw_of(best, centre)

    def _fitted(
        self,
        rounds: Filtered,
        normals: Floats,
        spread: float,
        generator: np.random.Generator,
        start: Structured,
        shocks: Floats,
        steps: int,
    ) -> _StateFit:
        first = _Tried.of(rounds, shocks, start)
        noisy = replace(first.seen, added=spread * math.sqrt(start.noise) * normals)
        _, seen, drawn = first.towards(self._drawn(start, noisy, spread, steps, generator))
        drawn, posterior = self._weighed(drawn, seen, generator)
        guessed = drawn.guessed_misfit / drawn.noise
        shocks, factor, price = seen.likelier_shocks(drawn.static, cast(LowOrder, drawn.structure), guessed)
        evidence = posterior.log_evidence - seen.log_determinant / 2 - price
        return _StateFit(drawn, posterior, seen, evidence, shocks, drawn.noise * factor)

    def _other_starts(
        self, fit: _StateFit, rows: int, generator: np.random.Generator
    ) -> list[tuple[Structured, Floats]]:
        (last, shocks), levers = fit.start, self._static.levers
        usual, early = np.trace(shocks) / len(shocks), rows < _EARLY_ROUNDS * len(last.unknowns)
        starts = []
        for other in fit.structure.neighbours(generator):
            if len(other.A) > len(shocks):
                starts.append((replace(last, structure=other), block_diag(shocks, usual * np.eye(2))))
            elif not early:
                starts.append((replace(last, structure=other), usual * np.eye(len(other.A))))
        if early:
            fresh = LowOrder.drawn(levers, generator, _FIRST_ORDER)
            starts.append((replace(last, structure=fresh), np.eye(_FIRST_ORDER) / last.spread))
        return starts

    def _draw_of(self, fit: _StateFit, centre: float) -> Draw:
        drawn, posterior, seen, structure = fit.drawn, fit.posterior, fit.seen, fit.structure
        deaf, known = replace(seen, gains=0 * seen.gains), seen.weights > 0
        told, untold = (own.innovations(drawn.static, structure)[known] for own in (seen, deaf))
        nats = _nats(untold, told)
        # Shocks can also give each action its own variance. Where many rewards are exactly alike, as clicks
        # are, that is no evidence: an action that has not paid yet seems certain, and is never tried again.
        alike = np.unique(seen.rewards[known], return_counts=True)[1].max() - 1
        by_variances = _nats(told, told * seen.scales[known]) - seen.log_determinant / 2

        def weights(cycle: Floats) -> Floats:
            signals = self._coding.coded(cycle)
            static = self._static.rows(signals, np.arange(len(cycle))).mean(axis=0)
            return np.append(static, structure.cycle_row(signals))

        def response(point: Structured) -> Response:
            return self._response(point, centre, min(cast(LowOrder, point.structure).memory, MAX_LAGS))

        return Draw(
            response(drawn),
            posterior.mean - drawn.anchor,
            drawn.unknowns - drawn.anchor,
            float(told @ told / len(told)) if len(told) > 2 * len(drawn.unknowns) else drawn.noise,
            fit.log_evidence - by_variances * alike / len(told),
            weights,
            posterior.errors,
            lambda: response(drawn.descended(seen, 0 * drawn.unknowns, _FIRST_STEPS)),
            foretold=float(np.std(untold - told)) * (nats > _CLEAR_NATS),
            system=partial(self._system, fit, centre),
        )

    def _system(self, fit: _StateFit, centre: float) -> System:
        static = self._static.tensor(fit.drawn.static)[0]
        return system_from(self._coding, static, centre, fit.structure, fit.shocks, fit.noise)
