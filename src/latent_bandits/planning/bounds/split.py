"""The search for the split whose relaxed problem has the least value per round.

That value is the greatest of one linear function of (G', E) for each cycle, and E ⪰ Φ_{G-G'}(ω) is one
linear constraint for each frequency and direction. So the search is convex, and cutting planes solve it.
The centre m enters through b = Qm and s ≥ mᵀQm, where Q = E - Φ_{G-G'}(0), which is [[Q, b], [bᵀ, s]] ⪰ 0.
Nothing here needs to be exact, since `Standardised.relaxed` makes any split valid.
"""

import numpy as np

from latent_bandits.base.arrays import Floats
from latent_bandits.base.deadline import Deadline
from latent_bandits.planning.bounds.best_cycle import CycleOracle
from latent_bandits.planning.bounds.cutting_planes import CuttingPlanes
from latent_bandits.planning.bounds.relaxation import Split, Standardised
from latent_bandits.planning.spectrum import Complexes, peaks, spectrum_on_grid, top_eigenvalues

_FIRST_RADIUS = 0.05
_FREQUENCY_CUTS = 16
_FREQUENCY_ROUNDS = 3


class SplitSearch:
    """Splits on `lags` lags, from `start` and the cycles that earlier searches met.

    A point is E's upper triangle, b, s and G', flat.

    Attributes:
        rate: The value per round of the best split so far, in standard units.
        room: How much lower the last linear programme thought that it could go.
        cycles: The cycles met so far.
    """

    def __init__(
        self, standard: Standardised, start: Split, lags: int, cycles: list[Floats], deadline: Deadline
    ) -> None:
        self._standard, self._lags, self._deadline = standard, lags, deadline
        size, vectors = standard.dimension, standard.vectors()
        self._upper = np.triu_indices(size)
        self._doubled = 2.0 - (self._upper[0] == self._upper[1])
        self._intervals = int(np.clip(6 * len(standard.markov), 128, 2048))
        self.oracle = CycleOracle(vectors, lags)
        self._symmetric = not standard.steady.any() and np.allclose(vectors, -vectors[::-1])

        short = np.concatenate([start.short, np.zeros((lags - len(start.short), size, size))])
        pulled = self._slack(start.envelope, short) @ start.centre
        point = self._packed(start.envelope, pulled, float(start.centre @ pulled), short)
        self._free = self._packed(np.ones((size, size)), np.zeros(size), 0.0, np.ones(short.shape))
        self._free = self._free if self._symmetric else np.ones(len(point))
        self._planes, self._radius = CuttingPlanes(len(point)), _FIRST_RADIUS
        self.cycles: list[Floats] = []
        self._add_cycles(cycles[-8 * len(point) :])
        self._best = self._lifted(point, self._cut_frequencies(point))
        self.rate, self.room = self._value(self._best), np.inf

    @property
    def best(self) -> Split:
        envelope, pulled, _, short = self._unpacked(self._best)
        slack = self._slack(envelope, short)
        return Split(short, envelope, np.linalg.pinv(slack, rcond=1e-10) @ pulled)

    def step(self) -> bool:
        """Try the best point of the planes in a box around the best so far. False if there is none."""
        for _ in range(_FREQUENCY_ROUNDS):
            trust = self._radius * self._free
            proposal = self._planes.solve(self._best - trust, self._best + trust, self._deadline)
            if proposal is None:
                return False
            point, promised = proposal
            self.room, violation = self.rate - promised, self._cut_frequencies(point)
            if violation * self._standard.dimension < 0.25 * self.room:
                break
        point = self._lifted(point, violation)
        gained = self.rate - self._value(point)
        if gained > 0:
            self._best, self.rate = point, self.rate - gained
        if gained > 0.4 * self.room:
            self._radius *= 1.5
        elif gained < -0.5 * self.room:
            self._radius *= 0.85
        return True

    def _value(self, point: Floats) -> float:
        envelope, pulled, offset, short = self._unpacked(point)
        standard = self._standard
        rate, cycles = self.oracle.solve(
            short, standard.same_round + envelope, standard.steady - 2 * pulled, self._deadline
        )
        self._add_cycles(cycles)
        return np.inf if self._deadline.passed else rate + offset

    def _add_cycles(self, cycles: list[Floats]) -> None:
        slopes, intercepts = [], []
        for cycle in cycles:
            earlier = cycle[(np.arange(len(cycle)) - np.arange(self._lags + 1)[:, None]) % len(cycle)]
            moments, mean = cycle.T @ earlier / len(cycle), cycle.mean(axis=0)
            slopes.append(self._packed(moments[0], -2 * mean, 1.0, moments[1:], slope=True))
            intercepts.append(self._standard.steady @ mean + np.vdot(self._standard.same_round, moments[0]))
        if cycles:
            # A cycle and its negative, or its shift, often make the same plane.
            distinct = np.unique(np.round(np.array(slopes) * self._free, 9), axis=0, return_index=True)[1]
            self._planes.add_pieces(np.array(slopes)[distinct], np.array(intercepts)[distinct])
            self.cycles += [cycles[place] for place in distinct]

    def _cut_frequencies(self, point: Floats) -> float:
        """Add constraints where the envelope is tightest, and return its greatest violation."""
        envelope, pulled, offset, short = self._unpacked(point)
        frequencies, matrices = spectrum_on_grid(self._standard.remainder(short), self._intervals)
        matrices -= envelope
        tightest = peaks(top_eigenvalues(matrices))[:_FREQUENCY_CUTS]
        values, vectors = np.linalg.eigh(matrices[tightest])
        place, rank = np.nonzero(values > min(values.max(), 0) - 1e-9)
        normals = [
            self._normal(frequencies[tightest[i]], vectors[i, :, j]) for i, j in zip(place, rank, strict=True)
        ]
        violations = values[place, rank].tolist()
        if not self._symmetric:
            bordered = np.block([[-matrices[0].real, pulled[:, None]], [pulled, offset]])
            least, directions = np.linalg.eigh(bordered)
            normals.append(self._normal(0.0, directions[:-1, 0], directions[-1, 0]))
            violations.append(-least[0])
        self._planes.add_constraints(np.array(normals), np.array(normals) @ point + violations)
        return float(max(violations))

    def _normal(self, frequency: float, direction: Complexes, border: float = 0.0) -> Floats:
        """The gradient of q*(E - Φ_{G-G'}(ω))q + 2 · border · bᵀq + border² · s."""
        outer = np.outer(direction.conj(), direction)
        turns = np.exp(-1j * frequency * np.arange(1, self._lags + 1))
        by_lag = (turns[:, None, None] * outer).real
        return self._packed(outer.real, 2 * border * direction.real, border**2, by_lag, slope=True)

    def _lifted(self, point: Floats, violation: float) -> Floats:
        size = self._standard.dimension
        identity = self._packed(np.eye(size), np.zeros(size), 1.0, np.zeros((self._lags, size, size)))
        return point + violation * identity * self._free

    def _slack(self, envelope: Floats, short: Floats) -> Floats:
        total = self._standard.remainder(short).sum(axis=0)
        slack: Floats = envelope - (total + total.T) / 2
        return slack

    def _packed(
        self, envelope: Floats, pulled: Floats, offset: float, short: Floats, slope: bool = False
    ) -> Floats:
        """A point, or a `slope`, in which each entry above the diagonal counts for its mirror image too."""
        triangle = envelope[self._upper] * (self._doubled if slope else 1)
        return np.concatenate([triangle, pulled, [offset], short.ravel()])

    def _unpacked(self, point: Floats) -> tuple[Floats, Floats, float, Floats]:
        size, first = self._standard.dimension, len(self._doubled)
        envelope = np.empty((size, size))
        envelope[self._upper] = envelope.T[self._upper] = point[:first]
        short = point[first + size + 1 :].reshape(self._lags, size, size)
        return envelope, point[first : first + size], float(point[first + size]), short
