"""Thompson sampling on one model that all units share. Each unit plans on draws of its own."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from latent_bandits.base.arrays import Floats, Ints
from latent_bandits.base.checks import as_count, as_number
from latent_bandits.base.errors import InputError
from latent_bandits.base.seeds import stream
from latent_bandits.estimation.closures import closed
from latent_bandits.estimation.predictor import Predictor
from latent_bandits.model.action_sets import ActionSet
from latent_bandits.model.terms.lag_design import signals_of
from latent_bandits.planning.receding.lookahead import Lookahead
from latent_bandits.planning.receding.viability import Viability

RANDOM_ROUNDS, _DRAWS = 5, 4
# Random play fades as (first / rounds) ** power: quickly, or while the effects are in doubt, as late as this.
_QUICK_FADING, _LATE_FADING, _SHARE_FOR_DOUBT = (RANDOM_ROUNDS, 1.5), (14, 2.2), 15
# A draw's width, as a share of the posterior's. What one unit shows of the shared effects serves all, so
# those start wide. Its own effects serve it alone, and the more rewards there are, the less they are tried.
_SHARED_WIDTHS, _FULL_WIDTH_ROUNDS = (0.3, 1.2), 50
_OWN_WIDTHS, _FULL_WIDTH_REWARDS = (0.2, 0.6), 600
_SAMPLED_ROUNDS = 1000


@dataclass(frozen=True, eq=False)
class PooledPosterior:
    """What has been learnt from all the units.

    Attributes:
        rounds: How many rounds it has learnt from, in which there were so many `rewards`.
        doubt: As `doubt_of` gives it.
        structural_zeros: The actions that never earn anything.
    """

    predictor: Predictor
    rounds: int
    rewards: int
    doubt: float
    structural_zeros: Sequence[tuple[float, ...]]


@dataclass(frozen=True, eq=False)
class UnitContexts:
    """Some units as they stand before one round. NaN is what is not known.

    Attributes:
        units: Their numbers in the model.
        times: The coming rounds, as the model counts them.
        controls: In those rounds, of shape (units, rounds, controls).
        played: In as many rounds before as the model has lags, of shape (units, lags, levers).
        actions: All that a round allows, which have these `costs` in the reward's units.
        rest: The action of a round in which nothing is played.
        viability: What the rules leave to each unit.
        rounds_left: Until the horizon, if there is one.
    """

    units: Ints
    times: Ints
    controls: Floats
    played: Floats
    actions: Floats
    costs: Floats
    rest: Floats
    viability: Viability
    rounds_left: int | None


@dataclass(frozen=True)
class PooledThompson:
    """It gives each action a probability, in each round and for each unit. It runs in a study alone.

    Args:
        exploration: The least share of the actions that are drawn at random from those that the rules allow.
        lags: How many rounds an effect lasts. By default the fit chooses.
        robust: Whether to pass over wild rewards.

    Raises:
        InputError: If `exploration` is not from 0 to 1, or `lags` is below 1.
    """

    name: ClassVar[str] = "pooled-thompson"
    exploration: float = 0.01
    lags: int | None = None
    robust: bool = True

    def __post_init__(self) -> None:
        if as_number("exploration", self.exploration, 0) > 1:
            raise InputError(f"exploration must be a share from 0 to 1, but is {self.exploration:g}.")
        if self.lags is not None:
            as_count("lags", self.lags, 1)

    def random_share(self, rounds: int, doubt: float) -> float:
        """After rewards from so many rounds. Without it, units would fall into step and hide the lags."""
        least, most = (
            min(first / max(rounds, 1), 1) ** power for first, power in (_QUICK_FADING, _LATE_FADING)
        )
        return float(max(least, min(_SHARE_FOR_DOUBT * doubt, most), self.exploration))

    def probabilities(
        self, posterior: PooledPosterior, contexts: UnitContexts, generators: Sequence[np.random.Generator]
    ) -> Floats:
        """Of each action for each unit, given the draws that the unit's own generator makes."""
        at_random, viable = self.random_share(posterior.rounds, posterior.doubt), contexts.viability.viable
        uniform = viable / viable.sum(axis=1, keepdims=True)
        return np.asarray(
            at_random * uniform + (1 - at_random) * best_shares(posterior, contexts, generators)
        )


def best_shares(
    posterior: PooledPosterior, contexts: UnitContexts, generators: Sequence[np.random.Generator]
) -> Floats:
    """For each unit and action, the share of the unit's draws under which a best plan starts with it."""
    predictor, units, actions, rest = posterior.predictor, contexts.units, contexts.actions, contexts.rest
    design, coding, steps, levers = predictor.design, predictor.coding, len(contexts.times), len(rest)
    draws = _draws(posterior, units, generators)

    controls = np.where(np.isnan(contexts.controls), coding.centres[coding.levers :], contexts.controls)
    flat, flat_times = controls.reshape(len(units) * steps, -1), np.tile(contexts.times, len(units))
    coded = coding.signals(np.zeros((len(flat), levers)), flat, flat_times)[:, levers + 1 :]
    _, now, then = design.columns
    by_control = np.zeros((*draws.shape[:2], coded.shape[1], levers + 1))
    by_control[..., then[then > levers] - levers - 1, now[then > levers]] = draws[..., then > levers]
    linear = coded.reshape(len(units), 1, steps, -1) @ by_control
    linear[..., -1] += predictor.levels(units.repeat(steps), flat_times).reshape(len(units), 1, steps)

    usual = np.column_stack([predictor.usual[units], np.ones(len(units))])
    played = contexts.played.reshape(-1, levers)
    history = coding.signals(np.where(np.isnan(played), rest, played)).reshape(len(units), design.lags, -1)
    if rest.any():
        history = np.where(np.isnan(played[:, 0]).reshape(len(units), -1, 1), usual[:, None], history)
    lookahead = Lookahead(
        signals=coding.signals(actions),
        costs=contexts.costs,
        earns=np.array([tuple(action) not in posterior.structural_zeros for action in actions.tolist()]),
        curve=predictor.link.name,
        tensors=design.tensor(draws),
        linear=linear,
        history=history,
        usual=usual,
        opened=~closed(predictor.closures, flat).reshape(len(units), steps),
    )
    best = lookahead.best(contexts.viability, contexts.rounds_left)
    return np.asarray((best[..., None] == np.arange(len(actions))).mean(axis=1))


def _draws(posterior: PooledPosterior, units: Ints, generators: Sequence[np.random.Generator]) -> Floats:
    """Coefficients of shape (units, draws, unknowns). Even the shared ones are drawn anew for each unit."""
    predictor, effects = posterior.predictor, posterior.predictor.unit_effects
    shared, own = predictor.factor.shape[1], effects.basis.shape[1]
    normals = np.array([generator.standard_normal((_DRAWS, shared + own)) for generator in generators])
    normals[..., :shared] *= np.clip((_FULL_WIDTH_ROUNDS / max(posterior.rounds, 1)) ** 2, *_SHARED_WIDTHS)
    normals[..., shared:] *= np.clip(np.sqrt(_FULL_WIDTH_REWARDS / posterior.rewards), *_OWN_WIDTHS)
    deviations = (
        effects.deviations[units, None] + np.sqrt(effects.variances[units, None]) * normals[..., shared:]
    )
    return np.asarray(
        predictor.coefficients + normals[..., :shared] @ predictor.factor.T + deviations @ effects.basis.T
    )


def doubt_of(predictor: Predictor, action_set: ActionSet, structural_zeros: Floats) -> float:
    """The variance of the error in what the actions add, as a share of the variance of what they add.

    It is taken over random play, in the rounds that can earn, and is at most 1.
    """
    design, coding = predictor.design, predictor.coding
    actions = action_set.sample(design.lags + _SAMPLED_ROUNDS, stream(0))
    zeros = (actions[design.lags :, None] == structural_zeros).all(axis=2).any(axis=1)
    earning = design.lags + np.flatnonzero(~zeros)
    if len(earning) < 2:
        return 1.0
    # Controls vary too, since an effect that they turn round is an effect.
    controls = stream(1).standard_normal((len(actions), design.controls))
    coded = coding.signals(actions)[:, :-1]
    steady = np.broadcast_to(coded.mean(axis=0), coded.shape)
    rows = design.rows(signals_of(coded, controls), earning) - design.rows(
        signals_of(steady, controls), earning
    )
    error = float(np.var(rows @ predictor.factor, axis=0).sum())
    return error / max(float(np.var(rows @ predictor.coefficients)), error, 1e-300)
