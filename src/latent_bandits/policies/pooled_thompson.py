"""Thompson sampling on one model that all units share. Each unit plans on draws of its own."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from latent_bandits.base.arrays import Floats, Ints
from latent_bandits.base.checks import as_count, as_number
from latent_bandits.base.errors import InputError
from latent_bandits.base.seeds import stream
from latent_bandits.model.action_sets import ActionSet
from latent_bandits.model.links import IDENTITY
from latent_bandits.model.reward_model import RewardModel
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

    predictor: RewardModel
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
    coding, draws = predictor.coding, _draws(posterior, units, generators)
    controls = np.where(np.isnan(contexts.controls), coding.centres[coding.levers :], contexts.controls)
    expansion = predictor.coded_expansion(draws, units[:, None], controls[:, None], contexts.times)

    usual = np.column_stack([predictor.usual[units], np.ones(len(units))])
    unknown = np.isnan(contexts.played)
    history = coding.coded(np.where(unknown, rest, contexts.played))
    if rest.any():
        history = np.where(unknown[..., :1], usual[:, None], history)
    lookahead = Lookahead(
        signals=coding.coded(actions),
        costs=contexts.costs,
        earns=np.array([tuple(action) not in posterior.structural_zeros for action in actions.tolist()]),
        curve=predictor.link.name,
        tensors=expansion.tensor,
        linear=expansion.by_round,
        history=history,
        usual=usual,
        opened=~predictor.closed(controls),
        saturations=expansion.curves,
    )
    best = lookahead.best(contexts.viability, contexts.rounds_left)
    return np.asarray((best[..., None] == np.arange(len(actions))).mean(axis=1))


def _draws(posterior: PooledPosterior, units: Ints, generators: Sequence[np.random.Generator]) -> Floats:
    """Coefficients of shape (units, draws, unknowns). Even the shared ones are drawn anew for each unit."""
    predictor = posterior.predictor
    shared, own = predictor.errors, predictor.own_errors
    normals = np.array([generator.standard_normal((_DRAWS, shared + own)) for generator in generators])
    normals[..., :shared] *= np.clip((_FULL_WIDTH_ROUNDS / max(posterior.rounds, 1)) ** 2, *_SHARED_WIDTHS)
    normals[..., shared:] *= np.clip(np.sqrt(_FULL_WIDTH_REWARDS / posterior.rewards), *_OWN_WIDTHS)
    return predictor.draws(units, normals)


def doubt_of(predictor: RewardModel, action_set: ActionSet, structural_zeros: Floats) -> float:
    """The variance of the error in what the actions add, as a share of the variance of what they add.

    It is taken over random play, in the rounds that can earn, and is at most 1.
    """
    lags, coding, linear = predictor.memory, predictor.coding, replace(predictor, link=IDENTITY)
    actions = action_set.sample(lags + _SAMPLED_ROUNDS, stream(0))
    earning = ~(actions[lags:, None] == structural_zeros).all(axis=2).any(axis=1)
    if earning.sum() < 2:
        return 1.0
    # Controls vary too, since an effect that they turn round is an effect.
    centres, scales = coding.centres[coding.levers :], coding.scales[coding.levers :]
    controls = centres + scales * stream(1).standard_normal((len(actions), len(centres)))
    ways = np.array([actions, np.broadcast_to(actions.mean(axis=0), actions.shape)])
    added, errors = (
        np.subtract(*ask(ways, controls))[earning] for ask in (linear.rewards, linear.reward_errors)
    )
    error = float(errors.var(axis=0).sum())
    return error / max(float(added.var()), error, 1e-300)
