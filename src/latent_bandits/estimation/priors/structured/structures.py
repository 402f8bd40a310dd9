"""Structures: the lagged part of a response as a smooth function of a few parameters."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import Protocol, Self

import numpy as np
from scipy.linalg import block_diag

from latent_bandits.base.arrays import Floats, Ints
from latent_bandits.model.dynamics import periodic_states
from latent_bandits.model.system import spectral_radius

_CHUNK_ENTRIES = 2**17
MOST_ORDER = 16
_USUAL_RADIUS, _MOST_RADIUS = 0.65, 0.998
# The state counts as forgotten once it has faded to this share.
_FADED = 3e-3
_BASIS_STEPS = 3
_POLES = np.array([0.0, 0.45, 0.72, 0.87, 0.95])


class ParameterGroup(IntEnum):
    """The parameters that share a prior scale."""

    DIRECT = 0
    SAME_ROUND = 1
    OUTPUTS = 2  # how a hidden state changes what the levers earn
    LINGERING = 3  # what it adds by itself
    SHARED = 4  # the way in which all levers tire
    OWN = 5  # how one lever departs from that
    FIXED = 6  # of a known scale, which the rewards' unit does not change
    FLAT = 7  # the constant


class Structure(Protocol):
    """A point of the family. Near it, the lags are `jacobian` times (parameters - `anchor`)."""

    @property
    def parameters(self) -> Floats: ...

    @property
    def anchor(self) -> Floats: ...

    @property
    def groups(self) -> Ints: ...

    @property
    def variances(self) -> Floats:
        """Under which each group adds about 1 to the variance of a reward under random play."""
        ...

    def moved_to(self, parameters: Floats) -> Self: ...

    def lagged(self, lags: int) -> Floats:
        """`Design.tensor` without its lag 0 and its last column: shape (lags, p + 1, p)."""
        ...

    def jacobian(self, lags: int) -> Floats:
        """The derivative of `lagged`, with the parameters along a last axis."""
        ...

    def neighbours(self, generator: np.random.Generator) -> list[Self]:
        """Starts in families of another size."""
        ...


def pasts(values: Floats, rounds: Ints, lags: int) -> Iterator[tuple[slice, Floats]]:
    """For parts of `rounds`, the `lags` rows of `values` before each, latest first."""
    step, back = max(_CHUNK_ENTRIES // (lags * values.shape[1]), 1), np.arange(1, lags + 1)
    for start in range(0, len(rounds), step):
        part = slice(start, start + step)
        yield part, values.take(rounds[part, None] - back, axis=0)


@dataclass(frozen=True, eq=False)
class LowOrder:
    """The lags add (u_t, 1)ᵀ W x_t to the reward, where x_{t+1} = A x_t + B u_t.

    Attributes:
        outputs: W, which is C above dᵀ.
    """

    A: Floats
    B: Floats
    outputs: Floats

    @classmethod
    def drawn(cls, levers: int, generator: np.random.Generator, order: int) -> Self:
        """With no effect yet, but with a state that moves, since otherwise no parameter has a gradient."""
        A = generator.standard_normal((order, order))
        B = generator.standard_normal((order, levers)) / math.sqrt(2 * levers)
        return cls(A * _USUAL_RADIUS / spectral_radius(A), B, np.zeros((levers + 1, order)))

    @property
    def parameters(self) -> Floats:
        return np.append(np.hstack([self.A, self.B]), self.outputs)

    @property
    def anchor(self) -> Floats:
        return np.append(np.hstack([self.A, self.B]), 0 * self.outputs)

    @property
    def groups(self) -> Ints:
        order = len(self.A)
        counts = [self.A.size + self.B.size, self.B.size, order]
        return np.repeat([ParameterGroup.FIXED, ParameterGroup.OUTPUTS, ParameterGroup.LINGERING], counts)

    @property
    def variances(self) -> Floats:
        order, levers = self.B.shape
        dynamics = np.tile(np.repeat([_USUAL_RADIUS**2 / order, 1 / levers], [order, levers]), order)
        return np.append(dynamics, np.repeat([0.6 / self.B.size, 0.6 / order], [self.B.size, order]))

    def moved_to(self, parameters: Floats) -> Self:
        """Or to the nearest point at which effects die out."""
        order, levers = self.B.shape
        dynamics = parameters[: -self.outputs.size].reshape(order, order + levers)
        A, outputs = dynamics[:, :order], parameters[-self.outputs.size :].reshape(self.outputs.shape)
        A = A * (_MOST_RADIUS / max(spectral_radius(A), _MOST_RADIUS))
        return type(self)(A, dynamics[:, order:].copy(), outputs)

    def lagged(self, lags: int) -> Floats:
        lagged: Floats = self.outputs @ self._powers(lags) @ self.B
        return lagged

    def jacobian(self, lags: int) -> Floats:
        (order, levers), powers = self.B.shape, self._powers(lags)
        seen, reached = self.outputs @ powers, powers @ self.B
        by_dynamics = np.zeros((lags, levers + 1, levers, order, order + levers))
        for lag in range(1, lags):
            through = np.tensordot(seen[:lag], reached[:lag][::-1], (0, 0))
            by_dynamics[lag, ..., :order] = through.transpose(0, 3, 1, 2)
        by_dynamics[..., order:] = np.einsum("kia,jb->kijab", seen, np.eye(levers))
        by_outputs = np.einsum("ia,kbj->kijab", np.eye(levers + 1), reached)
        return np.concatenate(
            [by.reshape(lags, levers + 1, levers, -1) for by in (by_dynamics, by_outputs)], 3
        )

    def in_basis_of(self, other: Self, variances: Floats) -> Self:
        """The same lags from parameters near to those of `other`, in units of their prior `variances`."""
        near, weights = self, np.where(variances > 0, variances, np.inf) ** -0.5
        X = np.eye(self.A.size).reshape(-1, *self.A.shape)
        for _ in range(_BASIS_STEPS):
            # For each entry of X, how the parameters begin to move when the state x becomes (I + X) x.
            moves = [np.concatenate([X @ near.A - near.A @ X, X @ near.B], axis=2), -near.outputs @ X]
            rows = np.hstack([part.reshape(len(X), -1) for part in moves]) * weights
            gap = (other.parameters - near.parameters) * weights
            change = np.linalg.solve(rows @ rows.T + np.eye(len(X)), rows @ gap).reshape(self.A.shape)
            # A step is kept short enough to have an inverse.
            inward = np.eye(len(change)) + change / max(2 * np.linalg.norm(change, 2), 1)
            outward = np.linalg.inv(inward)
            near = type(self)(inward @ near.A @ outward, inward @ near.B, near.outputs @ outward)
        return near

    def cycle_row(self, signals: Floats) -> Floats:
        """The derivative by the parameters of the mean reward, while these rounds are played in a cycle."""
        actions = signals[:, :-1]
        states = periodic_states(self.A, actions @ self.B.T)
        worths = periodic_states(self.A.T, (signals @ self.outputs)[::-1])[::-1]
        return np.append(worths.T @ np.hstack([states, actions]), signals.T @ states) / len(signals)

    def neighbours(self, generator: np.random.Generator) -> list[Self]:
        """With two more states, since an oscillation takes two, and without the state that matters least."""
        order, levers = self.B.shape
        new = self.drawn(levers, generator, 2)
        larger = block_diag(self.A, new.A), np.vstack([self.B, new.B]), np.hstack([self.outputs, new.outputs])
        return [*[type(self)(*larger)] * (order + 2 <= MOST_ORDER), *([self._smaller()] if order > 1 else [])]

    @cached_property
    def memory(self) -> int:
        """The lags after which its effects are negligible."""
        return len(self.A) + int(math.log(_FADED) / math.log(max(spectral_radius(self.A), 0.1)))

    def _smaller(self) -> Self:
        """By balanced truncation."""
        order, powers = len(self.A) - 1, self._powers(self.memory)
        seen = np.linalg.qr((self.outputs @ powers).reshape(-1, order + 1)).R
        reached = np.linalg.qr((powers @ self.B).transpose(0, 2, 1).reshape(-1, order + 1)).R
        left, sizes, right = np.linalg.svd(seen @ reached.T)
        if not sizes[order - 1] > 1e-9 * sizes[0]:
            cut = type(self)(self.A[:order, :order], self.B[:order], self.outputs[:, :order])
            return cut.moved_to(cut.parameters)
        roots = np.sqrt(sizes[:order])
        inward, outward = (left[:, :order] / roots).T @ seen, reached.T @ right[:order].T / roots
        # The prior expects each state to have inputs of about unit size.
        size = np.linalg.norm(inward @ self.B) / math.sqrt(order)
        smaller = type(self)(inward @ self.A @ outward, inward @ self.B / size, self.outputs @ outward * size)
        return smaller.moved_to(smaller.parameters)

    def _powers(self, lags: int) -> Floats:
        powers = np.eye(len(self.A))[None]
        while len(powers) < lags:
            powers = np.concatenate([powers, powers @ (powers[-1] @ self.A)])
        return powers[:lags]


@dataclass(frozen=True, eq=False)
class SelfTiring:
    """Each lever's lags are a sum of a few geometric decays, so the family is linear.

    Attributes:
        weights: For each decay, what all levers' carry-over shares, then each lever's own, and then each
            lever's lingering effect: shape (2p + 1, decays).
    """

    weights: Floats

    @classmethod
    def none(cls, levers: int) -> Self:
        return cls(np.zeros((2 * levers + 1, len(_POLES))))

    @property
    def parameters(self) -> Floats:
        return self.weights.ravel()

    @property
    def anchor(self) -> Floats:
        return np.zeros(self.weights.size)

    @property
    def groups(self) -> Ints:
        counts = len(_POLES) * np.array([1, self._levers, self._levers])
        return np.repeat([ParameterGroup.SHARED, ParameterGroup.OWN, ParameterGroup.LINGERING], counts)

    @property
    def variances(self) -> Floats:
        return np.full(self.weights.size, 1 / (self._levers * len(_POLES)))

    def moved_to(self, parameters: Floats) -> Self:
        return type(self)(parameters.reshape(self.weights.shape))

    def lagged(self, lags: int) -> Floats:
        levers, curves = np.arange(self._levers), _decays(lags) @ self.weights.T
        lagged = np.zeros((lags, self._levers + 1, self._levers))
        lagged[:, levers, levers] = curves[:, :1] + curves[:, 1 + levers]
        lagged[:, -1] = curves[:, 1 + self._levers :]
        return lagged

    def jacobian(self, lags: int) -> Floats:
        return np.stack([self.moved_to(unit).lagged(lags) for unit in np.eye(self.weights.size)], axis=3)

    def rows(self, signals: Floats, rounds: Ints, lags: int) -> Floats:
        levers, decays = self._levers, _decays(lags)
        rows = np.empty((len(rounds), *self.weights.shape))
        for part, past in pasts(np.ascontiguousarray(signals[:, :levers]), rounds, lags):
            rows[part, 1 + levers :] = past.transpose(0, 2, 1) @ decays
        rows[:, 1 : 1 + levers] = rows[:, 1 + levers :] * signals[rounds, :levers, None]
        rows[:, 0] = rows[:, 1 : 1 + levers].sum(axis=1)
        return rows.reshape(len(rounds), -1)

    def predictions(self, signals: Floats, rounds: Ints, lags: int) -> Floats:
        return self.rows(signals, rounds, lags) @ self.parameters

    def neighbours(self, generator: np.random.Generator) -> list[Self]:
        return []

    @property
    def _levers(self) -> int:
        return len(self.weights) // 2


def _decays(lags: int) -> Floats:
    """Of unit length, with the slow ones made smaller, since they add up to so much."""
    return np.asarray(_POLES ** np.arange(lags)[:, None] * np.sqrt(1 - _POLES**2) * (1 - _POLES) ** 0.25)
