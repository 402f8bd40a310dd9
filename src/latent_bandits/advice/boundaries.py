"""The ways in which a plan can leave a log, each with the way back."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from latent_bandits.advice.fixed_sums import FixedSums
from latent_bandits.advice.outlook import Outlook
from latent_bandits.base.arrays import Bools, Floats, Ints


class Boundary(Protocol):
    """One way in which a plan can leave the log."""

    @property
    def text(self) -> str: ...

    def projected(self, actions: Floats) -> Floats: ...


@dataclass(frozen=True)
class Range:
    lever: int
    low: float
    high: float
    text: str

    def projected(self, actions: Floats) -> Floats:
        inside = actions.copy()
        inside[:, self.lever] = actions[:, self.lever].clip(self.low, self.high)
        return inside


@dataclass(frozen=True)
class Weekdays:
    """`values` has what the lever always was on each weekday, or NaN."""

    lever: int
    values: Floats
    outlook: Outlook
    text: str

    def projected(self, actions: Floats) -> Floats:
        always = self.values[self.outlook.weekdays(self.outlook.ending.next_round + np.arange(len(actions)))]
        inside = actions.copy()
        inside[:, self.lever] = np.where(np.isnan(always), actions[:, self.lever], always)
        return inside


@dataclass(frozen=True)
class Run:
    """After `longest` rounds above `off`, the lever rests for one. It has been on for `running` so far."""

    lever: int
    off: float
    longest: int
    running: int
    text: str

    def projected(self, actions: Floats) -> Floats:
        on = np.append(np.ones(self.running, dtype=bool), actions[:, self.lever] > self.off)
        inside = actions.copy()
        inside[
            (run_lengths(on) % (self.longest + 1) == 0)[self.running :] & on[self.running :], self.lever
        ] = self.off
        return inside


@dataclass(frozen=True)
class Total:
    weights: Floats
    most: float
    mean: Floats
    text: str

    def projected(self, actions: Floats) -> Floats:
        totals, usual = actions @ self.weights, self.mean @ self.weights
        share = (self.most - usual) / np.maximum(totals - usual, self.most - usual)
        return np.where(
            totals[:, None] > self.most, self.mean + share[:, None] * (actions - self.mean), actions
        )


@dataclass(frozen=True)
class Sums:
    sums: FixedSums
    mean: Floats
    spreads: Floats
    text: str

    def projected(self, actions: Floats) -> Floats:
        nearest = self.sums.nearest(actions, self.mean)
        return np.where(
            (np.abs(nearest - actions) > 0.02 * self.spreads).any(axis=1, keepdims=True), nearest, actions
        )


def run_lengths(on: Bools, ages: Ints | None = None) -> Ints:
    """For each round, how many rounds running it has been on, which is 0 if it is off."""
    places = np.arange(1, len(on) + 1)
    lengths: Ints = places - np.maximum.accumulate(places * ~on)
    return lengths if ages is None else np.minimum(lengths, ages + 1)
