"""Stepping a system's state through a block of actions."""

import numpy as np

from latent_bandits.base.arrays import Floats
from latent_bandits.base.compiling import kernel


@kernel
def roll_out(
    transition: Floats, payoff: Floats, state: Floats, actions: Floats, shocks: Floats, rewards: Floats
) -> None:
    """Play `actions` from `state`, which moves on in place, and write each round's reward.

    With z = (x, u, 1, shock), the next state is `transition` · z and the reward is (u, 1)ᵀ · `payoff` · z.
    `shocks` has a row of standard normal draws per round, or no rows for a run without noise.
    """
    order, levers = len(state), actions.shape[1]
    known = order + levers + 1
    width = known + shocks.shape[1] if len(shocks) else known
    joint = np.empty(width)
    joint[known - 1] = 1.0
    for t in range(len(actions)):
        for i in range(order):
            joint[i] = state[i]
        for i in range(levers):
            joint[order + i] = actions[t, i]
        for i in range(width - known):
            joint[known + i] = shocks[t, i]
        reward = 0.0
        for i in range(levers + 1):
            gain = 0.0
            for j in range(width):
                gain += payoff[i, j] * joint[j]
            reward += joint[order + i] * gain
        rewards[t] = reward
        for i in range(order):
            moved = 0.0
            for j in range(width):
                moved += transition[i, j] * joint[j]
            state[i] = moved


def periodic_states(A: Floats, inputs: Floats) -> Floats:
    """The x with x_{φ+1} = A x_φ + `inputs`_φ, where the last phase leads to the first."""
    turns = np.exp(2j * np.pi * np.fft.rfftfreq(len(inputs)))
    harmonics = np.linalg.solve(
        turns[:, None, None] * np.eye(len(A)) - A, np.fft.rfft(inputs, axis=0)[..., None]
    )
    return np.fft.irfft(harmonics[..., 0], len(inputs), axis=0)
