"""The three forms that every constraint comes down to, and that planners and bounds read."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from latent_bandits.base.arrays import Bools, Floats

# A limit holds to this share of its size, so that 0.1 + 0.2 keeps to 0.3.
ROUNDING = 1e-9


@dataclass(frozen=True, eq=False)
class Measure:
    """What a rule counts in an action u: weights·u, or with `off`, weights·(u > off)."""

    weights: Floats
    off: Floats | float | None = None

    def by_lever(self, actions: Floats) -> Floats:
        return self.weights * (actions if self.off is None else actions > self.off)

    def of_first(self, levers: int) -> "Measure":
        """What it counts in the first few levers of an action."""
        off = self.off[:levers] if isinstance(self.off, np.ndarray) else self.off
        return Measure(self.weights[:levers], off)

    def __call__(self, actions: Floats) -> Floats:
        return np.asarray(self.by_lever(actions).sum(axis=-1))


@dataclass(frozen=True, eq=False)
class Inequalities:
    """`matrix` @ (the measure of each round) ≤ `limits`, give or take `slack`."""

    matrix: sparse.csr_array
    limits: Floats
    slack: float

    def excess(self, amounts: Floats) -> float:
        over = float((self.matrix @ amounts - self.limits).max(initial=0))
        return over if over > self.slack else 0.0


@dataclass(frozen=True, eq=False)
class Sum:
    """low ≤ Σ_t measure(u_t) ≤ high, where one end may be infinite.

    Attributes:
        extra: For each round and lever, what is added to the measure's weight, if that varies.
    """

    measure: Measure
    low: float
    high: float
    extra: Floats | None = None

    @property
    def slack(self) -> float:
        return ROUNDING * _size(self.measure, np.array([self.low, self.high]))

    def rows(self, horizon: int) -> Inequalities:
        signs, limits = np.array([1.0, -1.0]), np.array([self.high, -self.low])
        finite = np.isfinite(limits)
        return Inequalities(
            sparse.csr_array(np.outer(signs[finite], np.ones(horizon))), limits[finite], self.slack
        )

    def excess(self, actions: Floats) -> float:
        extra = 0.0 if self.extra is None else (self.extra * actions).sum(axis=1)
        return self.rows(len(actions)).excess(self.measure(actions) + extra)


@dataclass(frozen=True, eq=False)
class Sliding:
    """`stencil` @ (the measures of a stretch of rounds) ≤ `limits`, for each stretch that ends in the plan.

    Attributes:
        stencil: A row for each limit, and a column for each round of a stretch, oldest first.
        past: The latest measures before the plan. A stretch that starts even earlier does not count.
        closed: The stretch that ends just after the plan counts too, with a last measure of 0.
    """

    measure: Measure
    stencil: Floats
    limits: Floats
    past: Floats
    closed: bool = False

    @property
    def span(self) -> int:
        return int(self.stencil.shape[1])

    @property
    def slack(self) -> float:
        return ROUNDING * _size(self.measure, np.append(self.limits, self.past))

    def rows(self, horizon: int) -> Inequalities:
        known = len(self.past)
        starts = np.arange(max(known - self.span + 1, 0), known + horizon + self.closed - self.span + 1)
        row, column = np.nonzero(self.stencil)
        places = np.add.outer(np.arange(len(starts)) * len(self.limits), row), np.add.outer(starts, column)
        whole = sparse.csr_array(
            (np.tile(self.stencil[row, column], len(starts)), (places[0].ravel(), places[1].ravel())),
            shape=(len(starts) * len(self.limits), known + horizon + 1),
        )
        limits = np.tile(self.limits, len(starts)) - whole[:, :known] @ self.past
        return Inequalities(whole[:, known : known + horizon], limits, self.slack)

    def excess(self, actions: Floats) -> float:
        return self.rows(len(actions)).excess(self.measure(actions))


@dataclass(frozen=True, eq=False)
class Mask:
    """Each round's levers have `values`. Where that is NaN, a lever has one of its `levels`, if given."""

    values: Floats
    levels: tuple[Floats, ...] | None = None

    def admits(self, values: Floats, actions: Floats) -> Bools:
        """Lever by lever, whether `actions` suit rows of `values`, against which they are broadcast."""
        free = np.isnan(values)
        if self.levels is not None:
            free = free & np.stack([np.isin(actions[..., i], own) for i, own in enumerate(self.levels)], -1)
        return np.asarray(free | (np.abs(actions - values) <= ROUNDING * np.abs(values)))

    def excess(self, actions: Floats) -> float:
        return float(np.count_nonzero(~self.admits(self.values, actions)))


Part = Sum | Sliding | Mask


def exceeds(amount: Floats | float, limit: float) -> Bools:
    """Whether it is over the limit by more than rounding."""
    return np.asarray(amount > limit + ROUNDING * abs(limit))


def _size(measure: Measure, amounts: Floats) -> float:
    """Against which rounding is judged. The weights stand in where every amount is 0."""
    return float(np.abs(amounts[np.isfinite(amounts)]).max(initial=0) or np.abs(measure.weights).max())
