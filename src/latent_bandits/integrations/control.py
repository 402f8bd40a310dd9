"""Systems from and to python-control. A model's output y = Cx + Du earns the reward uᵀy."""

from typing import Any

from latent_bandits.base.errors import InputError
from latent_bandits.base.extras import needing_extra
from latent_bandits.model.system import System

with needing_extra("control"):
    import control

__all__ = ["from_state_space", "to_state_space"]


def from_state_space(model: control.StateSpace, **terms: Any) -> System:
    """The system of a discrete model with as many outputs as inputs. Its D becomes the same-round term.

    >>> from_state_space(control.ss(0.5, 1, 2, 0, dt=True), reward_noise=0.1).response(2).markov.ravel()
    array([2., 1.])

    Args:
        model: A state-space model in discrete time, whose step is one round.
        terms: Further keyword arguments of `System`, such as the noises and `initial_state`.

    Returns:
        The system that earns uᵀy in each round.

    Raises:
        InputError: `model` is not a discrete `StateSpace` with an output for each input, it is not stable, or
            a term is not valid.
    """
    if not isinstance(model, control.StateSpace):
        raise InputError(
            f"model must be a StateSpace, but is a {type(model).__name__}. Use control.ss(model)."
        )
    if not model.isdtime(strict=True):
        raise InputError("model must be in discrete time, but is not. Use model.sample(seconds_per_round).")
    if model.noutputs != model.ninputs:
        raise InputError(
            f"model must have an output for each input, but has {model.noutputs} for {model.ninputs}."
        )
    return System(model.A, model.B, model.C, **{"same_round": model.D} | terms)


def to_state_space(system: System, dt: float | bool = True) -> control.StateSpace:
    """The discrete model with the system's A, B and C, and its same-round term as D.

    The noises, the initial state and the constant and additive terms have no place in it.

    Args:
        system: The system to convert.
        dt: The length of a round. True is discrete time with no stated length.

    Returns:
        A model with p inputs, p outputs and n states.
    """
    return control.ss(system.A, system.B, system.C, system.same_round, dt=dt)
