"""A response that comes from a hidden state of a few numbers."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.linalg import block_diag

from latent_bandits.base.arrays import Floats, Ints
from latent_bandits.estimation.priors.structured.structure import Group
from latent_bandits.model.dynamics import periodic_states
from latent_bandits.model.system import spectral_radius

MOST_ORDER = 16
_USUAL_RADIUS, _MOST_RADIUS = 0.65, 0.998
# The state counts as forgotten once it has faded to this share.
_FADED = 3e-3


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
        return np.repeat([Group.FIXED, Group.OUTPUTS, Group.LINGERING], counts)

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
