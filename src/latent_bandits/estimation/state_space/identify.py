"""Learning a system, with its noises, from a log."""

import numpy as np
from numpy.typing import ArrayLike

from latent_bandits.base import progress
from latent_bandits.base.checks import as_count
from latent_bandits.base.errors import LimitError
from latent_bandits.base.seeds import Seed, stream
from latent_bandits.base.threads import single_threaded_blas
from latent_bandits.estimation.fit import fit
from latent_bandits.estimation.state_space.ho_kalman import MOST_BLOCKS, first_guess
from latent_bandits.estimation.state_space.likelihood import MAX_ORDER, Search
from latent_bandits.estimation.state_space.parameters import (
    MOST_ROUNDS,
    Parameters,
    Sample,
    SampledRounds,
    Units,
)
from latent_bandits.model.log import Log
from latent_bandits.model.system import System
from latent_bandits.model.terms.lag_design import response_of, tensor_of

MAX_LEVERS = 24
_MOST_STRETCHES = 8
_STRETCH = MOST_ROUNDS // _MOST_STRETCHES
_MOST_UNKNOWNS, _REWARDS_PER_LAG = 500, 10


def identify(actions: ArrayLike, rewards: ArrayLike, *, order: int | None = None, seed: Seed = 0) -> System:
    """Learn a stable system and its noises from actions and rewards alone.

        r_t = c + θᵀu_t + u_tᵀDu_t + (Cᵀu_t + d)ᵀx_t + z_t          x_{t+1} = A x_t + B u_t + w_t

    Ho and Kalman's realisation of `fit`'s response is the start. From there the Kalman filter's likelihood
    is maximised, which stays valid when the actions depended on earlier rewards. The Bayesian information
    criterion chooses the order, and which of c, θ, D and d to keep. The state's basis is arbitrary, so
    compare responses, not matrices. Of a log of over 32,768 rounds, eight evenly spread stretches are used.

    >>> import latent_bandits as lb
    >>> truth, generator = lb.System([[0.8]], [[1.0]], [[2.0]], reward_noise=0.1), np.random.default_rng(0)
    >>> actions = lb.ActionSet.cube(1).sample(1000, generator)
    >>> identify(actions, truth.play(np.zeros(1), actions, generator)).A.round(2).tolist()
    [[0.8]]

    Args:
        actions: Shape (rounds, p), in any units, with at most 24 levers.
        rewards: Shape (rounds,). NaN is a missing reward, whose action still carries over.
        order: n, at most 12. By default it is chosen.
        seed: Fixes the starts of the search, which finds a local maximum.

    Returns:
        A stable system in the units of the log, with its process and reward noise.

    Raises:
        InputError: An argument is not valid, there are fewer than 30 rewards, or the rewards never vary.
        LimitError: `order` is above 12, or there are more than 24 levers.
    """
    log, generator = Log.of(actions, rewards), stream(seed)
    order = None if order is None else as_count("order", order, 1)
    if order is not None and order > MAX_ORDER:
        raise LimitError(f"order must be at most {MAX_ORDER}, but is {order}. For a long memory, use fit.")
    check_levers(log.actions.shape[1])
    stretches = _spread_out(log)
    sample = Sample(stretches, Units.of(stretches))
    with progress.task("Identifying"), single_threaded_blas():
        search = Search(sample, generator)
        best = search.settled(_start(sample, order or MAX_ORDER, generator))
        best = search.with_best_order(best) if order is None else search.with_order(best, order)
        return search.pruned(best).parameters.system(sample.units)


def check_levers(levers: int) -> None:
    as_count("The number of levers", levers, 1)
    if levers > MAX_LEVERS:
        raise LimitError(
            f"A system can be identified on at most {MAX_LEVERS} levers, but there are {levers}. "
            "Use fewer levers."
        )


def _start(sample: Sample, most: int, generator: np.random.Generator) -> Parameters:
    actions, rewards = map(np.concatenate, zip(*sample.stretches, strict=True))
    lengths = [len(stretch.rewards) for stretch in sample.stretches]
    # This is only a start, so it is not worth a search over lags, which is slow on many levers.
    levers = actions.shape[1]
    affordable = min(_MOST_UNKNOWNS // (levers * (levers + 1)), len(sample.rewards) // _REWARDS_PER_LAG)
    lags = min(max(affordable, 2), MOST_BLOCKS)
    fitted = fit(actions, rewards, lags=lags, stretches=np.repeat(np.arange(len(lengths)), lengths))
    return first_guess(
        tensor_of(fitted.response),
        lambda: tensor_of(
            response_of(fitted.uncertainty.error_tensor(generator.standard_normal(fitted.uncertainty.errors)))
        ),
        float(np.nanstd(rewards - fitted.predict(actions))),
        most,
        generator,
    )


def _spread_out(log: Log) -> list[SampledRounds]:
    """The whole log or, to bound the time, evenly spread stretches among those that have rewards."""
    if len(log) <= MOST_ROUNDS:
        return [SampledRounds(log.actions, log.rewards)]
    starts = np.unique(log.equations(0) // _STRETCH) * _STRETCH
    if len(starts) > _MOST_STRETCHES:
        starts = starts[np.linspace(0, len(starts) - 1, _MOST_STRETCHES).astype(int)]
    parts = [slice(start, start + _STRETCH) for start in starts] or [slice(_STRETCH)]
    return [SampledRounds(log.actions[part], log.rewards[part]) for part in parts]
