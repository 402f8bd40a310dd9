"""Rounds that were played. Arrays, tables and studies all become one `Log`."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from latent_bandits.base.arrays import Bools, Floats, Ints
from latent_bandits.base.checks import as_array
from latent_bandits.base.errors import InputError

MAX_LAGS = 1000
_HOLDOUT_SHARE = 0.2


@dataclass(frozen=True, eq=False)
class Log:
    """Rounds in order of unit and then of time. A stretch is a run of consecutive rounds of one unit.

    Attributes:
        actions: Shape (rounds, p).
        rewards: Shape (rounds,), with NaN for a missing reward.
        controls: Shape (rounds, q): what is adjusted for and not planned.
        times: Each round's number, on a clock that the units share.
        units: Each round's unit, counted from 0.
        weights: The precision of each reward, relative to the others. One of weight 0 is not fitted.
        confirmed: Whether the user vouches for each reward, so that it is never taken for a mistake.
    """

    actions: Floats
    rewards: Floats
    controls: Floats
    times: Ints
    units: Ints
    weights: Floats
    confirmed: Bools

    @classmethod
    def of(
        cls,
        actions: ArrayLike,
        rewards: ArrayLike,
        controls: ArrayLike | None = None,
        stretches: ArrayLike | None = None,
    ) -> Self:
        """A checked log of one unit. Wherever the label in `stretches` changes, no lag reaches back."""
        played = as_array("actions", actions, ("rounds", "p"))
        rounds = len(played)
        earned = as_array("rewards", rewards, ("rounds",), missing=True)
        if len(earned) != rounds:
            raise InputError(
                f"actions needs a row for each of the {len(earned):,} rewards, but has shape {played.shape}."
            )
        adjusted = (
            np.zeros((rounds, 0)) if controls is None else as_array("controls", controls, (rounds, "q"))
        )
        times = np.arange(rounds)
        if stretches is not None:
            labels = np.asarray(stretches)
            if labels.shape != (rounds,):
                raise InputError(f"stretches must have shape ({rounds},), but has shape {labels.shape}.")
            times[1:] += MAX_LAGS * np.cumsum(labels[1:] != labels[:-1])
        return cls.unweighted(played, earned, adjusted, times, np.zeros(rounds, dtype=np.int64))

    @classmethod
    def unweighted(cls, actions: Floats, rewards: Floats, controls: Floats, times: Ints, units: Ints) -> Self:
        """With rewards that all count alike, and of which none is confirmed."""
        return cls(actions, rewards, controls, times, units, np.ones(len(times)), np.zeros(len(times), bool))

    def __len__(self) -> int:
        return len(self.rewards)

    def __getitem__(self, rows: slice | Bools | Ints) -> Self:
        """The log of some rows, which must stay in order."""
        return replace(self, **{field.name: getattr(self, field.name)[rows] for field in fields(self)})

    def between(self, start: int | None = None, stop: int | None = None) -> Self:
        """Every unit's rounds from the time `start` to `stop` - 1."""
        first, last = -np.inf if start is None else start, np.inf if stop is None else stop
        return self[(self.times >= first) & (self.times < last)]

    def of_unit(self, unit: int) -> Self:
        """The rounds of one unit."""
        return self[slice(*self.units.searchsorted([unit, unit + 1]))]

    @cached_property
    def age(self) -> Ints:
        """How many rounds of its stretch come before each round."""
        age = np.arange(len(self))
        starts = (np.diff(self.units) != 0) | (np.diff(self.times) != 1)
        age[1:] -= np.maximum.accumulate(age[1:] * starts)
        return age

    @property
    def usable_rewards(self) -> Floats:
        """The rewards, with NaN for those of weight 0."""
        return np.where(self.weights > 0, self.rewards, np.nan)

    @property
    def confirmed_rewards(self) -> Floats:
        return self.rewards[self.confirmed]

    def held_out(self) -> Bools:
        """Whether each round is among the last 20% in time, which test a fit and choose nothing."""
        last_kept = np.sort(self.times)[len(self) - round(_HOLDOUT_SHARE * len(self)) - 1]
        return np.asarray(self.times > last_kept)

    def equations(self, lags: int) -> Ints:
        """The rounds that have a usable reward and `lags` known rounds before them."""
        return np.flatnonzero((self.age >= lags) & ~np.isnan(self.usable_rewards))


def unknown_before(log: Log, lags: int) -> Ints:
    """How many of the `lags` rounds just before each round are missing, up to the last one that is there."""
    missing = np.minimum(np.diff(log.times, prepend=0) - 1, lags)
    return np.where(np.diff(log.units, prepend=-1) != 0, lags, missing)


def unit_means(values: Floats, units: Ints, weights: Floats | None = None, count: int = 0) -> Floats:
    """Of a vector or of each column, for at least `count` units. One without rows gets the mean of all."""
    weights = np.ones(len(units)) if weights is None else weights
    totals = np.bincount(units, weights, count)[:, None]
    columns = values.reshape(len(units), -1).T
    sums = np.column_stack([np.bincount(units, weights * column, count) for column in columns])
    means = np.where(totals > 0, sums / np.where(totals > 0, totals, 1), sums.sum(axis=0) / totals.sum())
    return means.reshape(len(means), *values.shape[1:])
