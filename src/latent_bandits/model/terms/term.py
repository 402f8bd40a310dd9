"""What a term is, and the sum of several.

Terms read **signals**, which have a row for each round: the coded levers, 1, the coded controls, and last the
round's time. The time is NaN for a round that has no date, and a term then gives what is usual.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

import numpy as np
from pydantic import TypeAdapter

from latent_bandits.base.arrays import Floats, Ints

_CHUNK_ENTRIES = 2**20
TermT = TypeVar("TermT", bound="Term")


class Expansion(NamedTuple):
    """A linear predictor as a planner needs it. With z = (action, 1), that of round t is

    Σ_k z_tᵀ tensor[k] z_{t-k} + by_round[t] · z_t.
    """

    tensor: Floats
    by_round: Floats


class Scope(NamedTuple):
    """What a log leaves room for."""

    levers: int
    most_lags: int


class Wording(NamedTuple):
    """The user's names for the levers, and for one round."""

    levers: Sequence[str]
    noun: str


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

    @abstractmethod
    def expand(self, coefficients: Floats, signals: Floats, into: Expansion) -> None:
        """Add itself, for the rounds of `signals`. Leading axes of the arguments broadcast."""

    @classmethod
    def proposed(cls, scope: Scope) -> Self | None:
        """The term that every default fit should consider, if there is one."""
        return None

    @property
    def groups(self) -> Ints:
        """Its prior: the coefficients of a group are normal about 0, with a variance that the log chooses."""
        return np.zeros(self.unknowns, dtype=np.int64)

    def sentences(self, coefficients: Floats, errors: Floats, wording: Wording) -> Iterator[str]:
        """What a report should say of it. The coefficients' error is `errors` times a standard normal."""
        return iter(())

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

    def fill(self, rows: Floats, signals: Floats, rounds: Ints) -> None:
        for term, span in self.spans:
            term.fill(rows[:, span.start :], signals, rounds)

    def expansion(self, levers: int, coefficients: Floats, signals: Floats) -> Expansion:
        """In coded actions, for the rounds of `signals`. Leading axes of the arguments broadcast."""
        lead = coefficients.shape[:-1]
        expansion = Expansion(
            np.zeros((*lead, self.memory + 1, levers + 1, levers + 1)),
            np.zeros((*np.broadcast_shapes(lead, signals.shape[:-2]), signals.shape[-2], levers + 1)),
        )
        for term, span in self.spans:
            term.expand(coefficients[..., span], signals, expansion)
        return expansion
