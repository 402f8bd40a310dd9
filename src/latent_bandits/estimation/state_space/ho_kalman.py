"""Ho and Kalman's realisation: a state-space model from the Hankel matrix of Markov parameters."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.linalg import solve_discrete_lyapunov, svdvals

from latent_bandits.base.arrays import Floats
from latent_bandits.estimation.state_space.parameters import Parameters

MOST_BLOCKS = 40
_ERROR_DRAWS = 8
_NEGLIGIBLE = 1e-9


def realise(markov: Floats, order: int) -> tuple[Floats, Floats, Floats]:
    """A, B and W with `markov`[k] ≈ W A^k B, for `markov` of shape (lags, outputs, inputs).

    The basis is balanced. There are fewer than `order` states if the Hankel matrix has a lower rank.
    """
    left, values, right = np.linalg.svd(_hankel(markov), full_matrices=False)
    order = min(order, int(np.sum(values > _NEGLIGIBLE * values[0])))
    left, roots, right = left[:, :order], np.sqrt(values[:order]), right[:order]
    A = left.T @ _hankel(markov, shift=1) @ right.T / np.outer(roots, roots)
    return A, roots[:, None] * right[:, : markov.shape[2]], left[: markov.shape[1]] * roots


def first_guess(
    tensor: Floats, draw_error: Callable[[], Floats], noise: float, most: int, generator: np.random.Generator
) -> Parameters:
    """A fitted `Design.tensor`, realised with a state for each singular value that stands out of its error.

    `noise` is the deviation of what that fit leaves over.
    """
    markov = tensor[1:, :, :-1]
    errors = (draw_error()[1:, :, :-1] for _ in range(_ERROR_DRAWS))
    noise_level = max(svdvals(_hankel(error))[0] for error in errors)
    order = int(np.sum(svdvals(_hankel(markov)) > noise_level))
    A, B, outputs = realise(markov, min(max(order, 1), most))

    # The regression cannot tell the two noises apart, so each starts with about half of what it leaves.
    spread = max(noise, 1e-4) / np.sqrt(2)
    shocks = spread / max(float(np.linalg.norm(outputs)), 0.5) * np.eye(len(A))
    static = np.triu(tensor[0]) + np.tril(tensor[0], -1).T
    guess = Parameters(A, B, outputs, static, shocks, np.array([spread]))
    return (guess if guess.order else guess.grown(generator)).stable()


def balanced(parameters: Parameters, order: int) -> Parameters:
    """The model on the `order` states that carry most from the actions and the noise to the reward."""
    inputs = np.hstack([parameters.B, parameters.shocks])
    reached = _gramian_root(parameters.A, inputs)
    shown = _gramian_root(parameters.A.T, parameters.outputs.T)
    left, values, right = np.linalg.svd(shown.T @ reached)
    roots = np.sqrt(values[:order])
    into, back = (shown @ left[:, :order] / roots).T, reached @ right[:order].T / roots
    return replace(
        parameters,
        A=into @ parameters.A @ back,
        B=into @ parameters.B,
        outputs=parameters.outputs @ back,
        shocks=np.linalg.qr((into @ parameters.shocks).T).R.T,
    ).stable()


def _hankel(markov: Floats, shift: int = 0) -> Floats:
    """Block (i, j) is `markov`[i + j + shift], or zero past the last lag."""
    lags, outputs, _ = markov.shape
    blocks = np.arange(min(lags, MOST_BLOCKS))
    padded = np.concatenate([markov, np.zeros_like(markov)])
    return padded[blocks[:, None] + blocks + shift].swapaxes(1, 2).reshape(len(blocks) * outputs, -1)


def _gramian_root(A: Floats, inputs: Floats) -> Floats:
    """R with RRᵀ = Σ_k A^k `inputs` `inputs`ᵀ A^kᵀ, raised a little so that it can be inverted."""
    sizes, axes = np.linalg.eigh(solve_discrete_lyapunov(A, inputs @ inputs.T, method="bilinear"))
    root: Floats = axes * np.sqrt(sizes.clip(0) + _NEGLIGIBLE)
    return root
