"""What a term is, and the sum of several.

Terms read **signals**, which have a row for each round: the coded levers, 1, the coded controls, and last the
round's time. The time is NaN for a round that has no date, and a term then gives what is usual.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeVar

import numpy as np
from pydantic import TypeAdapter

from latent_bandits.base.arrays import Bools, Floats, Ints
from latent_bandits.base.compiling import kernel
from latent_bandits.model.dates import Dates

_CHUNK_ENTRIES = 2**20
TermT = TypeVar("TermT", bound="Term")


class LevelCurve(NamedTuple):
    """size · hill(c / half), where c = Σ_k weights[k] (z[t-k, lever] - zero) is the level that has built up.

    Attributes:
        usual_slope: The mean over the log of the derivative by c, at a size of 1.
        steepness: The s of hill(x) = xˢ / (1 + xˢ). Above 1 the curve is S-shaped.
    """

    lever: int
    weights: Floats
    zero: float
    half: float
    size: Floats
    usual_slope: float
    steepness: float = 1.0

    def at(self, level: Floats) -> Floats:
        rise = (np.maximum(level, 0) / self.half) ** self.steepness
        return np.asarray(self.size * rise / (1 + rise))

    def mean_slope(self, levels: Floats) -> float:
        """At a size of 1, over short steps from `levels`, since the curve may start upright."""
        unit, step = self._replace(size=np.array(1.0)), 0.02 * self.half
        return float(np.mean(unit.at(np.maximum(levels, 0) + step) - unit.at(levels))) / step


class Expansion(NamedTuple):
    """A linear predictor as a planner needs it. With z = (action, 1), that of round t is

    Σ_k z_tᵀ tensor[k] z_{t-k} + by_round[t] · z_t + the sum of the curves.
    """

    tensor: Floats
    by_round: Floats
    curves: list[LevelCurve]

    def tangent(self) -> Floats:
        """The tensor, with each curve as a straight line. It is off by a constant."""
        tensor = self.tensor.copy()
        for curve in self.curves:
            slopes = np.multiply.outer(curve.size * curve.usual_slope, curve.weights)
            tensor[..., : len(curve.weights), -1, curve.lever] += slopes
        return tensor


class Component(NamedTuple):
    """A way for a term's coefficients to be other than 0: normal, with variances in proportion to `shape`.

    The evidence chooses their scale. At a scale of 1 they would move a round's reward by about its noise.

    Attributes:
        price: The log odds against it, before any data.
    """

    shape: Floats
    price: float


@dataclass(frozen=True, eq=False)
class Scope:
    """What a log leaves room for, and what a fit has found in it so far.

    Attributes:
        times: Those at which it has a reward.
        actions: The coded levers at each of `times`, averaged over the units.
        surprises: At each of `times`, the error of the fit's forecast, in standard deviations.
        signals: Those of some consecutive rounds.
        zeros: The coded level 0 of each lever that is an amount, and NaN for any other.
        effects: Those that are fitted, as they are on average over the log.
        most_lags: How far back a term may look.
        year: The rounds in a year, if the log has dates.
    """

    times: Ints
    actions: Floats
    surprises: Floats
    signals: Floats
    zeros: Floats
    effects: Expansion
    most_lags: int
    year: float | None = None
    dates: Dates | None = None

    @property
    def levers(self) -> list[int]:
        """Those that move."""
        return np.flatnonzero(np.ptp(self.signals[:, : len(self.zeros)], axis=0)).tolist()


class Wording(NamedTuple):
    """The user's names for the levers and for one round, and a round's time as the user writes it."""

    levers: Sequence[str]
    noun: str
    time: Callable[[int], str]


class Fitted(NamedTuple, Generic[TermT]):
    """A term with its coefficients, whose error is `errors` times a standard normal vector."""

    term: TermT
    coefficients: Floats
    errors: Floats


class Regressors(ABC):
    """Some columns of a regression on signals."""

    @property
    @abstractmethod
    def unknowns(self) -> int:
        """How many columns there are."""

    @property
    def memory(self) -> int:
        """How many rounds back they look."""
        return 0

    @abstractmethod
    def fill(self, rows: Floats, signals: Floats, rounds: Ints) -> None:
        """Set the leading columns of `rows` to those of `rounds`, each of which is at least `memory`."""

    def rows(self, signals: Floats, rounds: Ints, spare: int = 0) -> Floats:
        """The rows for `rounds`, and `spare` columns that are not set."""
        rows = np.empty((len(rounds), self.unknowns + spare))
        self.fill(rows, signals, rounds)
        return rows

    @property
    def chunk_rows(self) -> int:
        return max(_CHUNK_ENTRIES // max(self.unknowns, 1), 1024)

    def chunks(self, signals: Floats, rounds: Ints) -> Iterator[tuple[Ints, Floats]]:
        """`rounds` in parts, with their rows, so that memory does not grow with rounds × unknowns."""
        for start in range(0, len(rounds), self.chunk_rows):
            part = rounds[start : start + self.chunk_rows]
            yield part, self.rows(signals, part)


@dataclass(frozen=True)
class Term(Regressors):
    """One way in which rewards can vary. Its fields are its stored form, under its `name`."""

    name: ClassVar[str]
    price: ClassVar[float] = 0.0

    @abstractmethod
    def expand(self, coefficients: Floats, signals: Floats, into: Expansion) -> None:
        """Add itself, for the rounds of `signals`. Leading axes of the arguments broadcast."""

    @property
    def kind(self) -> tuple[str, int | None]:
        """Its name and its lever, if it has one. Terms of one kind can stand in for each other."""
        return self.name, getattr(self, "lever", None)

    @classmethod
    def proposed(cls, scope: Scope) -> Iterable[Self]:
        """The terms of this kind that a default fit should consider."""
        return ()

    def prior(self) -> list[Component]:
        """Its coefficients are a sum of whichever of these the evidence favours."""
        return [Component(np.full(self.unknowns, 1 / self.unknowns), self.price)]

    @classmethod
    def sentences(cls, fitted: Sequence[Fitted[Self]], wording: Wording) -> Iterable[str]:
        """What a report should say of a model's terms of this kind."""
        return ()

    def settings(self) -> dict[str, Any]:
        return dict(TypeAdapter(type(self)).dump_python(self, mode="json"))

    @classmethod
    def of_settings(cls, settings: dict[str, Any]) -> Self:
        return TypeAdapter(cls).validate_python(settings)


@dataclass(frozen=True)
class BaselineTerm(Term):
    """A term that no lever moves."""

    @abstractmethod
    def of_rounds(self, signals: Floats) -> Floats:
        """The columns along the last axis, from each round's own signals."""

    def fill(self, rows: Floats, signals: Floats, rounds: Ints) -> None:
        rows[:, : self.unknowns] = self.of_rounds(signals[rounds])

    def expand(self, coefficients: Floats, signals: Floats, into: Expansion) -> None:
        into.by_round[..., -1:] += self.of_rounds(signals) @ coefficients[..., None]


@dataclass(frozen=True)
class TermSum(Regressors):
    """Terms side by side."""

    terms: tuple[Term, ...] = ()

    @cached_property
    def spans(self) -> list[tuple[Term, slice]]:
        """Each term, with the place of its coefficients."""
        edges = np.cumsum([0, *(term.unknowns for term in self.terms)]).tolist()
        return list(zip(self.terms, map(slice, edges[:-1], edges[1:]), strict=True))

    @property
    def unknowns(self) -> int:
        return sum(term.unknowns for term in self.terms)

    @property
    def memory(self) -> int:
        return max((term.memory for term in self.terms), default=0)

    def of_kind(self, kind: type[TermT]) -> list[tuple[TermT, slice]]:
        return [(term, span) for term, span in self.spans if isinstance(term, kind)]

    def columns_of(self, kind: type) -> Bools:
        """Whether each column belongs to a term of that kind."""
        return np.repeat(
            [isinstance(term, kind) for term in self.terms], [term.unknowns for term in self.terms]
        ).astype(bool)

    def fill(self, rows: Floats, signals: Floats, rounds: Ints) -> None:
        for term, span in self.spans:
            term.fill(rows[:, span.start :], signals, rounds)

    def expansion(self, levers: int, coefficients: Floats, signals: Floats) -> Expansion:
        """In coded actions, for the rounds of `signals`. Leading axes of the arguments broadcast."""
        lead = coefficients.shape[:-1]
        expansion = Expansion(
            np.zeros((*lead, self.memory + 1, levers + 1, levers + 1)),
            np.zeros((*np.broadcast_shapes(lead, signals.shape[:-2]), signals.shape[-2], levers + 1)),
            [],
        )
        for term, span in self.spans:
            term.expand(coefficients[..., span], signals, expansion)
        return expansion


def each_and_all(count: int, price: float) -> list[Component]:
    """For columns of which all may matter a little, or a few much. `price` is that of either way."""
    each = [Component(shape, price + math.log(count)) for shape in np.eye(count)]
    return each if count == 1 else [Component(np.full(count, 1 / count), price), *each]


@kernel
def carried(signals: Floats, rounds: Ints, lever: int, weights: Floats) -> Floats:
    """Σ_k weights[k] · signals[t - k, lever], for each of `rounds`."""
    sums = np.zeros(len(rounds))
    for place, now in enumerate(rounds):
        for lag, weight in enumerate(weights):
            sums[place] += weight * signals[now - lag, lever]
    return sums
