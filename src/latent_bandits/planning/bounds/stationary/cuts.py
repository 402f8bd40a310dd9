"""The terms that carry multipliers, as signed sums of the moments of an endless plan.

The moments are an array of shape (2 + reach, n, n). Plane 1 + k holds the mean of x_t[i] · x_{t-k}[j]. If the
plan's mean matters, the last of the n variables is the constant 1, and [0, i, n - 1] holds the mean of x[i].

The cuts are inequalities that every plan obeys and the moments break.
Among an odd number of signs ±1 the sum cannot be 0. So for any x in [-1, 1] and any signs b, the sum of
-b_i b_j x_i x_j over all pairs is at most 1 among three variables, and 2 among five. These are the triangle
and the pentagon inequalities. Their variables are levers at most `reach` rounds apart, or the constant.
"""

from typing import NamedTuple, Self

import numpy as np

from latent_bandits.base.arrays import Floats, Ints
from latent_bandits.base.compiling import kernel
from latent_bandits.model.action_sets import ActionSet, Menu

MEANS, SAME_ROUND = 0, 1
# The products among five variables.
WIDTH = 10
_MOST_TABLE_ENTRIES = 2**19
_LEAST_VIOLATION = 1e-3
_PASSES = 4


class Terms(NamedTuple):
    """Each row is Σ signs · moments.flat[places], over `WIDTH` entries. A spare one has the sign 0."""

    places: Ints
    signs: Floats

    def take(self, chosen: Ints | slice) -> Self:
        return type(self)(self.places[chosen], self.signs[chosen])

    def join(self, other: Self) -> Self:
        return type(self)(np.vstack([self.places, other.places]), np.vstack([self.signs, other.signs]))

    def weighed(self, multipliers: Floats, shape: tuple[int, ...]) -> Floats:
        """The weight of each moment in the sum of the terms times `multipliers`."""
        weights = self.signs * multipliers[:, None]
        total = np.bincount(self.places.ravel(), weights.ravel(), int(np.prod(shape)))
        return total.astype(np.float64).reshape(shape)


class RoundChoices(NamedTuple):
    """What the first terms can be in one round. Factors choose independently: a whole menu, or one lever.

    Attributes:
        values: For each option of each factor, the value of each of those terms.
        starts: Each factor's first row in `values`, and then the number of rows.
        levers: Each factor's share of each variable.
    """

    values: Floats
    starts: Ints
    levers: Floats


def round_terms(action_set: ActionSet, size: int) -> tuple[Terms, RoundChoices]:
    """The products within one round that the action set limits, among `size` variables."""
    levers, constant = action_set.levers, size > action_set.levers
    if isinstance(action_set, Menu) and action_set.size * size**2 <= 2 * _MOST_TABLE_ENTRIES:
        first, second = np.triu_indices(size)
        extended = np.column_stack([action_set.vectors, np.ones(action_set.size)])
        tables, shares = [extended[:, first] * extended[:, second]], np.ones((1, size))
    else:
        # A lever of two levels may have any mean, so only a lever of more needs a term for it.
        graded = np.flatnonzero([constant and len(levels) > 2 for levels in action_set.levels])
        first, second = np.append(np.arange(size), graded), np.append(np.arange(size), graded * 0 + levers)
        tables, shares = [], np.eye(size)
        for lever, levels in enumerate([*action_set.levels, np.ones(1)][:size]):
            options = levels[-1:, None] if len(levels) == 2 else levels[:, None]
            tables.append((first == lever) * options * np.where(second == lever, options, 1))
    planes = np.where((second == levers) & (first < levers), MEANS, SAME_ROUND)
    places = ((planes * size + first) * size + second)[:, None].repeat(WIDTH, axis=1)
    starts = np.cumsum([0, *map(len, tables)])
    return Terms(places, np.eye(1, WIDTH).repeat(len(places), axis=0)), RoundChoices(
        np.vstack(tables), starts, shares
    )


class Separator:
    """The variables of `reach` + 1 rounds running, newest first, and then the constant if there is one."""

    def __init__(self, reach: int, levers: int, size: int) -> None:
        self._levers, self._timed = levers, (reach + 1) * levers
        lag, lever = np.divmod(np.arange(self._timed), levers)
        places = ((SAME_ROUND + lag - lag[:, None]) * size + lever[:, None]) * size + lever
        if size > levers:
            places = np.pad(places, (0, 1))
            places[:-1, -1] = (MEANS * size + lever) * size + levers
        self._places = np.triu(places, 1) + np.triu(places, 1).T

    def triangles(self, moments: Floats, count: int) -> Terms:
        """The most violated. Each pair of a first and a last variable is tried with every one between."""
        products = moments.take(self._places)
        return self._worst(products, *_triangles(products, self._levers, self._timed), count)

    def pentagons(self, moments: Floats, count: int, generator: np.random.Generator) -> Terms:
        """The most violated that a local search finds."""
        products = moments.take(self._places)
        members = generator.integers(len(products), size=(4 * count, 5))
        signs = generator.choice([-1.0, 1.0], members.shape)
        _improve(products, members, signs)
        distinct = np.diff(np.sort(members), axis=1).all(axis=1)
        return self._worst(products, members[distinct], signs[distinct], count)

    def _worst(self, products: Floats, members: Ints, signs: Floats, count: int) -> Terms:
        """Scaled so that each is at most 1."""
        first, second = np.triu_indices(members.shape[1], 1)
        pairs = members[:, first], members[:, second]
        weights = -signs[:, first] * signs[:, second] / (members.shape[1] // 2)
        # Shifts in time of one inequality have the same left side.
        sides, rows = np.unique((weights * products[pairs]).sum(axis=1).round(12), return_index=True)
        chosen, spare = rows[sides > 1 + _LEAST_VIOLATION][-count:], ((0, 0), (0, WIDTH - len(first)))
        places = self._places[pairs[0][chosen], pairs[1][chosen]]
        return Terms(np.pad(places, spare, mode="edge"), np.pad(weights[chosen], spare))


@kernel
def _triangles(products: Floats, levers: int, timed: int) -> tuple[Ints, Floats]:
    members, signs, found = np.empty((levers * timed, 3), np.int64), np.empty((levers * timed, 3)), 0
    for x in range(levers):
        worst, middle = np.zeros(timed), np.zeros(timed, np.int64)
        for y in range(len(products)):
            xy, start = products[x, y], x + 1 if y == timed else max(y - y % levers, x + 1)
            for z in range(np.uint64(timed if y == x else start), np.uint64(timed)):
                yz, xz = products[y, z], products[x, z]
                side = max(abs(xy + yz) - xz, abs(xy - yz) + xz) if z != np.uint64(y) else 0.0
                middle[z] = y if side > worst[z] else middle[z]
                worst[z] = max(side, worst[z])
        for z in range(timed):
            if worst[z] > 1 + _LEAST_VIOLATION:
                y = middle[z]
                xy, yz, xz = products[x, y], products[y, z], products[x, z]
                last = 1.0 if abs(xy + yz) - xz > abs(xy - yz) + xz else -1.0
                members[found, 0], members[found, 1], members[found, 2] = x, y, z
                signs[found, 0], signs[found, 1], signs[found, 2] = 1, -1 if xy + last * yz > 0 else 1, last
                found += 1
    return members[:found], signs[:found]


@kernel
def _improve(products: Floats, members: Ints, signs: Floats) -> None:
    """Replace each member in turn by the variable and the sign that oppose the others most."""
    fields = np.empty(len(products))
    for row in range(len(members)):
        for turn in range(_PASSES * members.shape[1]):
            slot = turn % members.shape[1]
            fields[:] = 0
            for other in range(members.shape[1]):
                sign, related = signs[row, other] * (other != slot), products[members[row, other]]
                for variable in range(len(fields)):
                    fields[variable] += sign * related[variable]
            for other in range(members.shape[1]):
                fields[members[row, other]] *= other == slot
            best = 0
            for variable in range(len(fields)):
                best = variable if abs(fields[variable]) > abs(fields[best]) else best
            members[row, slot], signs[row, slot] = best, -1 if fields[best] > 0 else 1
