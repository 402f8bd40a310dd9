"""A hidden linear state that actions move and rewards reveal."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from latent_bandits.base.arrays import Floats
from latent_bandits.base.checks import as_array, as_count, as_number, frozen
from latent_bandits.base.errors import InputError, LimitError
from latent_bandits.base.files import PathLike
from latent_bandits.base.seeds import Seed, stream
from latent_bandits.formats.definitions import SystemDocument
from latent_bandits.model.dynamics import roll_out
from latent_bandits.model.response import Response, as_history, as_same_round

MAX_RESPONSE_NUMBERS = 2**27
MAX_DIMENSION = 5000  # the matrices are dense, and the eigenvalues of A then take about a minute
_NOISE_ROUNDS = 2**14
_MOST_NOISE = 1e100  # leaves room for sums of its square


class System:
    """r_t = c + θᵀu_t + u_tᵀDu_t + (Cᵀu_t + d)ᵀx_t + z_t, and x_{t+1} = A x_t + B u_t + w_t.

    The paper's system has no c, θ, D or d, and starts from x_0 = 0.

    >>> System([[0.5]], [[1.0]], [[2.0]]).response(lags=3).markov.ravel().tolist()
    [2.0, 1.0, 0.5]

    Args:
        A: Shape (n, n), with a spectral radius below 1.
        B: Shape (n, p).
        C: Shape (p, n).
        process_noise: The standard deviation of each entry of w.
        reward_noise: The standard deviation of z.
        process_covariance: The covariance of w, of shape (n, n), in place of `process_noise`.
        constant: c.
        direct: θ, of shape (p,).
        same_round: D, of shape (p, p).
        state_weights: d, of shape (n,).
        initial_state: x_0, of shape (n,). The default is zero.
        name: A label for tables and figures.

    Raises:
        InputError: A shape is wrong, a number is not finite, A is not stable, a noise is negative,
            `process_covariance` is not a covariance, or it is given with `process_noise`.
        LimitError: `process_noise` or `reward_noise` is above 10¹⁰⁰, or n or p is above 5,000.
    """

    def __init__(
        self,
        A: ArrayLike,
        B: ArrayLike,
        C: ArrayLike,
        *,
        process_noise: float = 0.0,
        reward_noise: float = 0.0,
        process_covariance: ArrayLike | None = None,
        constant: float = 0.0,
        direct: ArrayLike | None = None,
        same_round: ArrayLike | None = None,
        state_weights: ArrayLike | None = None,
        initial_state: ArrayLike | None = None,
        name: str = "",
    ) -> None:
        self.A = frozen(as_array("A", A, ("n", "n")))
        order = len(self.A)
        if order == 0 or self.A.shape != (order, order):
            raise InputError(f"A must have shape (n, n) with n ≥ 1, but has shape {self.A.shape}.")
        self.B = frozen(as_array("B", B, (order, "p")))
        levers = as_count("The number of columns of B", self.B.shape[1], 1)
        check_size(order, levers)
        self.C = frozen(as_array("C", C, (levers, order)))
        self.spectral_radius = spectral_radius(self.A)
        # Rounding can put an eigenvalue of modulus 1 a hair inside the circle.
        if self.spectral_radius >= 1 - 1e-12:
            raise InputError(
                f"A must be stable, with a spectral radius below 1, but its spectral radius is "
                f"{self.spectral_radius:.6g}. Scale A down."
            )
        self.reward_noise = _as_noise("reward_noise", reward_noise)
        self.process_noise = _as_noise("process_noise", process_noise)
        self.process_covariance = frozen(self.process_noise**2 * np.eye(order))
        shock_gain = self.process_noise * np.eye(order)
        if process_covariance is not None:
            if self.process_noise:
                raise InputError("Give process_noise or process_covariance, not both.")
            self.process_covariance = frozen(as_array("process_covariance", process_covariance, self.A.shape))
            shock_gain = _square_root(self.process_covariance)
            self.process_noise = float(np.sqrt(np.trace(self.process_covariance) / order))
        self.constant = as_number("constant", constant)
        self.direct = _optional_vector("direct", direct, levers)
        self.same_round = as_same_round(same_round, levers)
        self.state_weights = _optional_vector("state_weights", state_weights, order)
        self.initial_state = _optional_vector("initial_state", initial_state, order)
        self.name = str(name)

        self._transition = np.column_stack([self.A, self.B, np.zeros(order), shock_gain, np.zeros(order)])
        self._payoff = np.vstack(
            [
                np.column_stack([self.C, self.same_round, self.direct, np.zeros((levers, order + 1))]),
                [*self.state_weights, *np.zeros(levers), self.constant, *np.zeros(order), self.reward_noise],
            ]
        )
        self._no_shocks = np.zeros((0, order + 1))

    @classmethod
    def paper(cls) -> Self:
        """The system of the paper's regret figure. Always playing +1 is optimal on it.

        Returns:
            A system of order 3 with 2 levers, whose noises are both 0.01.
        """
        A, B, C = (
            np.diag([0.3, 0.15, 0.12]),
            np.array([[1, 0], [0, 1], [0.5, 0.4]]),
            np.array([[1, 0, 0], [0, 1, 0.3]]),
        )
        return cls(A, B, C, process_noise=0.01, reward_noise=0.01, name="paper")

    @classmethod
    def random(
        cls,
        order: int,
        levers: int,
        *,
        spectral_radius: float = 0.8,
        process_noise: float = 0.05,
        reward_noise: float = 0.05,
        seed: Seed = 0,
    ) -> Self:
        """A system drawn as in the paper: Gaussian A scaled to its radius, B ~ N(0, 1/n), C ~ N(0, 1/p).

        >>> System.random(order=4, levers=2)
        System(order=4, levers=2, spectral_radius=0.8, process_noise=0.05, reward_noise=0.05)

        Args:
            order: n, the length of the state.
            levers: p, the length of an action.
            spectral_radius: That of A, from 0 to below 1. Effects last longer the nearer it is to 1.
            process_noise: The standard deviation of each entry of w.
            reward_noise: The standard deviation of z.
            seed: Fixes A, B and C.

        Returns:
            A system with no c, θ, D or d.

        Raises:
            InputError: An argument is outside its range.
            LimitError: `order` or `levers` is above 5,000.
        """
        order, levers = as_count("order", order, 1), as_count("levers", levers, 1)
        check_size(order, levers)
        generator = stream(seed)
        A = generator.standard_normal((order, order))
        A *= as_number("spectral_radius", spectral_radius, 0) / np.abs(np.linalg.eigvals(A)).max()
        B = generator.standard_normal((order, levers)) / np.sqrt(order)
        C = generator.standard_normal((levers, order)) / np.sqrt(levers)
        return cls(A, B, C, process_noise=process_noise, reward_noise=reward_noise)

    @property
    def order(self) -> int:
        """n, the length of the state."""
        return len(self.A)

    @property
    def levers(self) -> int:
        """p, the length of an action."""
        return len(self.C)

    def response(self, lags: int) -> Response:
        """The response cut at `lags`: G_k = C A^{k-1} B, h_0 = θ and h_kᵀ = dᵀ A^{k-1} B.

        It holds what actions do, and so leaves out the initial state.

        Args:
            lags: L, the number of lags to keep.

        Returns:
            The expected reward as a function of a round's action and the L before it.

        Raises:
            InputError: `lags` is not a whole number of at least 1.
            LimitError: lags × max(n, p) × p is above 2²⁷.
        """
        most = MAX_RESPONSE_NUMBERS // (max(self.order, self.levers) * self.levers)
        if (lags := as_count("lags", lags, 1)) > most:
            raise LimitError(f"This system's response has at most {most:,} lags, but lags is {lags:,}.")
        impulse = np.empty((lags, self.order, self.levers))
        impulse[0] = self.B
        for k in range(1, len(impulse)):
            impulse[k] = self.A @ impulse[k - 1]
        additive = np.vstack([self.direct, self.state_weights @ impulse])
        return Response(
            self.C @ impulse, constant=self.constant, additive=additive, same_round=self.same_round
        )

    def rewards(self, actions: ArrayLike, history: ArrayLike | None = None) -> Floats:
        """The expected reward of each round of `actions`.

        >>> System([[0.5]], [[1.0]], [[2.0]]).rewards([[1], [1], [-1]]).tolist()
        [0.0, 2.0, -3.0]

        Args:
            actions: Shape (rounds, p).
            history: The actions already played, oldest first, of shape (rounds, p). By default there are
                none.

        Returns:
            Shape (rounds,).

        Raises:
            InputError: An array has the wrong shape or is not finite.
        """
        return self.play(self.state_after(history), as_array("actions", actions, ("rounds", self.levers)))

    def value(self, actions: ArrayLike, history: ArrayLike | None = None) -> float:
        """The expected total reward of `actions`, with no lag cut off.

        Args:
            actions: Shape (rounds, p).
            history: The actions already played, oldest first, of shape (rounds, p). By default there are
                none.

        Returns:
            The sum of `rewards`.

        Raises:
            InputError: An array has the wrong shape or is not finite.
        """
        return float(self.rewards(actions, history).sum())

    def state_after(self, history: ArrayLike | None) -> Floats:
        """The expected state once `history` has been played.

        Args:
            history: Actions played from the initial state, oldest first, of shape (rounds, p). None is no
                action.

        Returns:
            A new array of shape (n,), which `play` can move on.

        Raises:
            InputError: `history` has the wrong shape or is not finite.
        """
        state = self.initial_state.copy()
        self.play(state, as_history(history, self.levers))
        return state

    def play(self, state: Floats, actions: Floats, noise: np.random.Generator | None = None) -> Floats:
        """The rewards of `actions` played from `state`, which moves on in place.

        Args:
            state: A writable float64 array of shape (n,), as `state_after` gives.
            actions: Shape (rounds, p).
            noise: The source of both noises. Each round takes n + 1 draws, so one seed gives one disturbance
                however the rounds are batched.

        Returns:
            Shape (rounds,). Without `noise` they are the expected rewards.

        Raises:
            InputError: `state` is not such an array, or `actions` has the wrong shape.
        """
        # An integer state would be rounded in every round, with nothing to show for it.
        if not (isinstance(state, np.ndarray) and state.dtype == np.float64 and state.flags.writeable):
            raise InputError(
                f"state must be a writable float64 array, as state_after gives, but is {state!r}."
            )
        actions = np.asarray(actions, dtype=np.float64)
        if state.shape != self.state_weights.shape or actions.shape[1:] != self.direct.shape:
            raise InputError(
                f"state and actions must have shapes ({self.order},) and (rounds, {self.levers}), "
                f"but have {state.shape} and {actions.shape}."
            )
        rounds = len(actions)
        if noise is not None and rounds > _NOISE_ROUNDS:
            starts = range(0, rounds, _NOISE_ROUNDS)
            return np.concatenate([self.play(state, actions[t : t + _NOISE_ROUNDS], noise) for t in starts])
        shocks = self._no_shocks if noise is None else noise.standard_normal((rounds, len(state) + 1))
        rewards = np.empty(rounds)
        roll_out(self._transition, self._payoff, state, actions, shocks, rewards)
        return rewards

    def start(self, horizon: int | None, noise: np.random.Generator) -> "SystemEpisode":
        """Begin a run from the initial state. This makes a system an `Environment`.

        Args:
            horizon: Unused, since a system is the same in every round.
            noise: The source of both noises.

        Returns:
            An episode, whose `play(actions)` gives the rewards and the expected rewards, and whose `state` is
            the hidden state.
        """
        return SystemEpisode(self, noise)

    def save(self, path: PathLike) -> None:
        """Write the system as JSON.

        Args:
            path: The file, which is replaced atomically.

        Raises:
            InputError: The file cannot be written.
        """
        to_document(self).write(path)

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Read what `save` wrote.

        Args:
            path: The JSON file.

        Returns:
            The stored system.

        Raises:
            InputError: The file cannot be read, is not valid, or is of a later version.
        """
        return cls(**dict(SystemDocument.read(path)))

    def __repr__(self) -> str:
        name = f"{self.name!r}, " if self.name else ""
        return (
            f"System({name}order={self.order}, levers={self.levers}, "
            f"spectral_radius={self.spectral_radius:.3g}, process_noise={self.process_noise:.3g}, "
            f"reward_noise={self.reward_noise:.3g})"
        )


class SystemEpisode:
    def __init__(self, system: System, noise: np.random.Generator) -> None:
        self._system, self._noise, self.state = system, noise, system.initial_state.copy()

    def play(self, actions: Floats) -> tuple[Floats, Floats]:
        expected = self._system.play(self.state.copy(), actions)
        return self._system.play(self.state, actions, self._noise), expected


def to_document(system: System) -> SystemDocument:
    fields = {name: np.asarray(getattr(system, name)).tolist() for name in SystemDocument.model_fields}
    isotropic = np.array_equal(system.process_covariance, system.process_noise**2 * np.eye(system.order))
    del fields["process_covariance" if isotropic else "process_noise"]
    if not system.initial_state.any():
        del fields["initial_state"]
    return SystemDocument(**fields)


def spectral_radius(matrix: Floats) -> float:
    return float(np.abs(np.linalg.eigvals(matrix)).max())


def check_size(order: int, levers: int) -> None:
    if max(order, levers) > MAX_DIMENSION:
        raise LimitError(
            f"A system's order and levers are each at most {MAX_DIMENSION:,}, "
            f"but order is {order:,} and levers is {levers:,}."
        )


def _as_noise(name: str, value: float) -> float:
    if (noise := as_number(name, value, 0)) > _MOST_NOISE:
        raise LimitError(f"{name} is at most {_MOST_NOISE:g}, but is {value!r}. Use a larger unit of reward.")
    return noise


def _optional_vector(name: str, value: ArrayLike | None, length: int) -> Floats:
    return frozen(np.zeros(length) if value is None else as_array(name, value, (length,)))


def _square_root(covariance: Floats) -> Floats:
    variances, axes = np.linalg.eigh(covariance)
    slack = 1e-10 * np.abs(covariance).max()
    if variances[0] < -slack or np.abs(covariance - covariance.T).max() > slack:
        raise InputError(
            "process_covariance must be symmetric and positive semidefinite, but is "
            + (f"indefinite, with the eigenvalue {variances[0]:.6g}." if variances[0] < -slack else "skewed.")
        )
    root: Floats = (axes * np.sqrt(variances.clip(0))) @ axes.T
    return root
