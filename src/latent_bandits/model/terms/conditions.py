"""Terms for the conditions of a round: its controls, and how they change what a lever does."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from latent_bandits.base.arrays import Floats, Ints
from latent_bandits.model.terms.term import BaselineTerm, Component, Expansion, Term, each_and_all


@dataclass(frozen=True)
class Controls(BaselineTerm):
    """A straight line in each of the `count` controls."""

    name: ClassVar[str] = "controls"
    count: int

    @property
    def unknowns(self) -> int:
        return self.count

    def of_rounds(self, signals: Floats) -> Floats:
        return signals[..., -1 - self.count : -1]

    def prior(self) -> list[Component]:
        """The user has named each, so one is as likely to matter as not until there are many."""
        return each_and_all(self.count, -1.0)


@dataclass(frozen=True)
class Modifiers(Term):
    """The product of each lever with each of some controls, which are given by their places."""

    name: ClassVar[str] = "modifiers"
    levers: int
    controls: tuple[int, ...]

    @property
    def unknowns(self) -> int:
        return self.levers * len(self.controls)

    def fill(self, rows: Floats, signals: Floats, rounds: Ints) -> None:
        own = signals[rounds]
        products = own[:, : self.levers, None] * self._modifying(own)[:, None]
        rows[:, : self.unknowns] = products.reshape(len(rounds), self.unknowns)

    def expand(self, coefficients: Floats, signals: Floats, into: Expansion) -> None:
        slopes = coefficients.reshape(*coefficients.shape[:-1], self.levers, len(self.controls))
        into.by_round[..., :-1] += self._modifying(signals) @ slopes.swapaxes(-1, -2)

    def prior(self) -> list[Component]:
        return each_and_all(self.unknowns, -1.0)

    def _modifying(self, signals: Floats) -> Floats:
        return signals[..., self.levers + 1 + np.array(self.controls)]
