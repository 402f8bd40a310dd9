"""The rounds of a run as a hidden state sees them: through its Kalman filter, with no cut in its memory.

Shocks to the state make the errors of neighbouring rounds alike, the more so the slower it is. The filter's
innovations are independent again. While its gains are held, they are a least-squares problem in the system's
parameters, whose Jacobian comes from one pass forwards. The shocks are fitted in turn, by one pass backwards.
All variances are in units of that of the reward's own noise.
"""

from dataclasses import dataclass, replace
from typing import Self, cast

import numpy as np

from latent_bandits.base.arrays import Floats
from latent_bandits.base.compiling import kernel, subroutine
from latent_bandits.estimation.moments import Moments
from latent_bandits.estimation.priors.structured.structures import LowOrder, Structure
from latent_bandits.model.terms.lag_design import LagDesign
from latent_bandits.model.terms.term import Regressors

_CHUNK = 512
# The rounds' worth of belief that each direction of the state has shocks like the others, and as before.
_SHOCK_WEIGHT = 5.0


@dataclass(frozen=True, eq=False)
class Filtered:
    """Arrays have a row for each round.

    Attributes:
        signals: The coded (action, 1), and `static_rows` the columns of `static`.
        weights: 1 for each reward, and 0 where it is missing.
        shocks: The covariance of the shocks to the state.
        gains: The filter's, and `scales` what makes its innovations as variable as the noise.
        added: What a draw adds to each scaled innovation.
    """

    static: LagDesign
    signals: Floats
    static_rows: Floats
    rewards: Floats
    weights: Floats
    shocks: Floats
    gains: Floats
    scales: Floats
    added: Floats

    @classmethod
    def of(
        cls, static: LagDesign, signals: Floats, rewards: Floats, columns: Regressors | None = None
    ) -> Self:
        """With no shocks yet. NaN is a missing reward. Any `columns` stand for those of `static`."""
        rows, weights = (columns or static).rows(signals, np.arange(len(signals))), 1.0 * ~np.isnan(rewards)
        none = np.zeros((len(signals), 0))
        return cls(
            static, signals, rows, np.nan_to_num(rewards), weights, none, none, np.sqrt(weights), 0 * weights
        )

    def under(self, structure: LowOrder, shocks: Floats, doubt: Floats | None = None) -> Self:
        """With the gains of that system, whose first state has the covariance `doubt`, or that of a shock."""
        first = shocks if doubt is None else doubt
        gains, scales = _gains(structure.A, shocks, first, self.signals @ structure.outputs, self.weights)
        return replace(self, shocks=shocks, gains=gains, scales=scales)

    @property
    def log_determinant(self) -> float:
        """Of the rewards' covariance."""
        return -2 * float(np.log(self.scales[self.weights > 0]).sum())

    def innovations(self, static: Floats, structure: LowOrder) -> Floats:
        left, rows = self.rewards - self.static_rows @ static, self.signals @ structure.outputs
        return _innovations(structure.A, self.signals[:, :-1] @ structure.B.T, rows, left, self.gains)

    def squared_error(self, static: Floats, structure: Structure) -> float:
        # A step may leave the filter unstable, and is then refused.
        with np.errstate(all="ignore"):
            errors = self.scales * self.innovations(static, cast(LowOrder, structure)) + self.added
            return float(errors @ errors)

    def static_moments(self, structure: LowOrder) -> Moments:
        """Of the regression on the static columns alone, for a state that no action moves."""
        rows, columns = self.signals @ structure.outputs, np.vstack([self.static_rows.T, self.rewards])
        filtered = [
            _innovations(structure.A, 0 * rows, rows, column.copy(), self.gains) for column in columns
        ]
        return Moments.of_rows((np.array(filtered) * self.scales).T[self.weights > 0])

    def linearised(self, static: Floats, structure: Structure) -> Moments:
        structure = cast(LowOrder, structure)
        coefficients = np.append(static, structure.parameters - structure.anchor)
        width, left = len(coefficients), self.rewards - self.static_rows @ static
        slopes, products = np.zeros((len(structure.A), width + 1)), np.zeros((width + 1, width + 1))
        for start in range(0, len(left), _CHUNK):
            part = slice(start, start + _CHUNK)
            known = (self.signals, self.static_rows, left, self.gains, self.scales)
            rows = _jacobian(
                structure.A, structure.B, structure.outputs, slopes, *(own[part] for own in known)
            )
            rows[:, -1] += rows[:, :-1] @ coefficients + self.added[part]
            products += rows.T @ rows
        return Moments(products[:-1, :-1], products[:-1, -1], products[-1, -1], self.weights.sum())

    def likelier_shocks(
        self, static: Floats, structure: LowOrder, guessed: float
    ) -> tuple[Floats, float, float]:
        """By a step of MacKay's: the shocks, the factor by which the noise moves, and their price in nats.

        The prior adds `guessed` to the noise's sum of squares. Without it here too, the shocks would grow
        without end beside a noise that the prior holds up.
        """
        errors = self.innovations(static, structure) * self.scales
        errors /= np.sqrt(errors @ errors / np.count_nonzero(self.weights)) + 1e-300
        rows = self.signals @ structure.outputs
        seen, expected, own = _smoothed(structure.A, rows, self.gains, self.scales, errors, self.weights)
        root, order = np.linalg.cholesky(self.shocks), len(self.shocks)
        freedoms, axes = np.linalg.eigh(root.T @ expected @ root)
        freedoms = freedoms.clip(0)
        inward = root @ axes
        alike = np.trace(self.shocks) / order * np.linalg.inv(inward.T @ inward)
        outward = inward / np.sqrt(freedoms + _SHOCK_WEIGHT)
        shocks = outward @ (inward.T @ seen @ inward + _SHOCK_WEIGHT * alike) @ outward.T
        factor = (own[0] + max(guessed, _SHOCK_WEIGHT)) / (own[1] + _SHOCK_WEIGHT)
        price = np.log1p(np.sqrt(np.outer(freedoms, freedoms)) / _SHOCK_WEIGHT).sum() / 4
        return (shocks + shocks.T) / (2 * factor), float(factor), float(price)


@kernel
def _gains(A: Floats, shocks: Floats, first: Floats, rows: Floats, weights: Floats) -> tuple[Floats, Floats]:
    order = len(A)
    gains, scales = np.zeros((len(rows), order)), np.zeros(len(rows))
    doubt, moved, cross = first.copy(), np.empty((order, order)), np.empty(order)
    for t in range(len(rows)):
        if weights[t] > 0:
            variance = 1 / weights[t]
            for i in range(order):
                total = 0.0
                for j in range(order):
                    total += doubt[i, j] * rows[t, j]
                cross[i] = total
                variance += total * rows[t, i]
            scales[t] = 1 / np.sqrt(variance)
            for i in range(order):
                gains[t, i] = cross[i] / variance
                for j in range(order):
                    doubt[i, j] -= gains[t, i] * cross[j]
        _sandwich(A, doubt, moved)
        for i in range(order):
            for j in range(order):
                doubt[i, j] += shocks[i, j]
    return gains, scales


@subroutine
def _sandwich(A: Floats, symmetric: Floats, work: Floats) -> None:
    """S becomes A S Aᵀ."""
    order = len(A)
    for i in range(order):
        for j in range(order):
            total = 0.0
            for k in range(order):
                total += A[i, k] * symmetric[j, k]
            work[i, j] = total
    for i in range(order):
        for j in range(i + 1):
            total = 0.0
            for k in range(order):
                total += work[i, k] * A[j, k]
            symmetric[i, j] = symmetric[j, i] = total


@kernel
def _innovations(A: Floats, inputs: Floats, rows: Floats, rewards: Floats, gains: Floats) -> Floats:
    order = len(A)
    errors, state, updated = np.empty(len(rows)), np.zeros(order), np.empty(order)
    for t in range(len(rows)):
        error = rewards[t]
        for i in range(order):
            error -= rows[t, i] * state[i]
        errors[t] = error
        for i in range(order):
            updated[i] = state[i] + gains[t, i] * error
        for i in range(order):
            total = inputs[t, i]
            for j in range(order):
                total += A[i, j] * updated[j]
            state[i] = total
    return errors


@kernel
def _jacobian(
    A: Floats,
    B: Floats,
    outputs: Floats,
    slopes: Floats,
    signals: Floats,
    static_rows: Floats,
    rewards: Floats,
    gains: Floats,
    scales: Floats,
) -> Floats:
    """For each round, the scaled derivative of its forecast by the unknowns, and last its innovation.

    `slopes` is the derivative of the state, and last the state itself. It moves on in place.
    """
    (order, levers), first, width = B.shape, static_rows.shape[1], slopes.shape[1]
    seen = first + order * (order + levers)
    rows, updated = np.zeros((len(signals), width)), np.empty_like(slopes)
    for t in range(len(signals)):
        row = rows[t]
        for i in range(order):
            weight, own = 0.0, slopes[i]
            for a in range(levers + 1):
                weight += signals[t, a] * outputs[a, i]
                row[seen + a * order + i] += signals[t, a] * own[-1]
            for k in range(width):
                row[k] += weight * own[k]
        for k in range(first):
            row[k] += static_rows[t, k]
        row[-1] -= rewards[t]
        for i in range(order):
            gain, own, new = gains[t, i], slopes[i], updated[i]
            for k in range(width):
                new[k] = own[k] - gain * row[k]
        np.dot(A, updated, slopes)
        for i in range(order):
            start = first + i * (order + levers)
            for j in range(order):
                slopes[i, start + j] += updated[j, -1]
            for a in range(levers):
                slopes[i, start + order + a] += signals[t, a]
                slopes[i, -1] += B[i, a] * signals[t, a]
        row[-1] = -row[-1]
        scale = scales[t]
        for k in range(width):
            row[k] *= scale
    return rows


@kernel
def _smoothed(
    A: Floats, rows: Floats, gains: Floats, scales: Floats, errors: Floats, weights: Floats
) -> tuple[Floats, Floats, Floats]:
    """The disturbance smoother's Σ r rᵀ and its expectation Σ N, and the same two for the reward's noise."""
    order, back = len(A), A.T.copy()
    seen, expected, own = np.zeros((order, order)), np.zeros((order, order)), np.zeros(2)
    pull, moved, cross = np.zeros(order), np.empty(order), np.empty(order)
    spread, work = np.zeros((order, order)), np.empty((order, order))
    for t in range(len(rows) - 1, -1, -1):
        _sandwich(back, spread, work)
        error, precision = errors[t] * scales[t], scales[t] ** 2
        for i in range(order):
            moved[i] = cross[i] = 0.0
            for j in range(order):
                moved[i] += back[i, j] * pull[j]
                cross[i] += spread[i, j] * gains[t, j]
            error -= gains[t, i] * moved[i]
            precision += gains[t, i] * cross[i]
        if weights[t] > 0:
            own[0] += error**2 / weights[t]
            own[1] += precision / weights[t]
        for i in range(order):
            pull[i] = moved[i] + rows[t, i] * error
        for i in range(order):
            for j in range(order):
                spread[i, j] += rows[t, i] * (precision * rows[t, j] - cross[j]) - cross[i] * rows[t, j]
                seen[i, j] += pull[i] * pull[j]
                expected[i, j] += spread[i, j]
    return seen, expected, own
