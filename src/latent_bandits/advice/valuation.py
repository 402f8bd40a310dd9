"""What a sequence of actions is worth to one unit, net of costs, and how sure that is."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np

from latent_bandits.advice.context import Practice
from latent_bandits.advice.practice import without_gaps
from latent_bandits.base.arrays import Floats
from latent_bandits.model.action_sets import ActionSet
from latent_bandits.model.reward_model import Quantity
from latent_bandits.model.sequence import ActionSequence
from latent_bandits.model.terms.lag_design import response_of
from latent_bandits.planning.objective import Objective

if TYPE_CHECKING:
    from latent_bandits.advice.outlook import Outlook

_CHUNK_ROUNDS, _REPLAYED_ROUNDS, _MOST_REPLAYS, _MOST_FORECASTS = 50_000, 60_000, 250, 1000


class Worth(NamedTuple):
    """A total, the costs that were taken off it, and its error as weights on a standard normal vector."""

    value: float
    cost: float
    error: Floats

    @classmethod
    def mean(cls, worths: Sequence["Worth"]) -> "Worth":
        value, cost, error = (np.mean(part, axis=0) for part in zip(*worths, strict=True))
        return cls(float(value), float(cost), error)


class Valuation(Protocol):
    @property
    def errors(self) -> int:
        """The length of a worth's error."""
        ...

    def of(self, sequence: ActionSequence) -> Worth: ...

    def objective(self, draw: Floats | None = None) -> Objective:
        """The value but for a constant, for planners. `draw` shifts the effects, in standard errors."""
        ...

    def logged_stretches(self, most: int) -> list[Floats]:
        """What the log did, in stretches as long as the plan."""
        ...

    def as_logged(self) -> Worth:
        """That of going on as the log did."""
        ...


class QuadraticValuation:
    """For a response that is the same in every round, at a cost that does not grow with the horizon."""

    def __init__(self, outlook: "Outlook", practice: Practice) -> None:
        self._outlook, self._practice = outlook, practice
        self._problem = outlook.problem(ActionSet.menu(outlook.after[None]))
        self.errors = outlook.quadratic.errors

    def objective(self, draw: Floats | None = None) -> Objective:
        if draw is None:
            return self._problem.coded.objective
        outlook, error = self._outlook, self._outlook.quadratic.error_tensor(draw)
        return outlook.problem(self._problem.action_set, error).coded.objective

    def logged_stretches(self, most: int) -> list[Floats]:
        return [np.tile(self._practice.mean_action, (self._outlook.horizon, 1))]

    def of(self, sequence: ActionSequence) -> Worth:
        outlook = self._outlook
        error = outlook.quadratic.value(sequence, outlook.history, outlook.after).error
        spent = (
            sequence.head.sum(axis=0)
            + sequence.repeats * sequence.cycle.sum(axis=0)
            + sequence.tail.sum(axis=0)
        )
        return Worth(self._problem.value(sequence), float(spent @ outlook.costs), error)

    def as_logged(self) -> Worth:
        practice, horizon = self._practice, self._outlook.horizon
        held = self.of(ActionSequence.tiled(np.array([practice.mean_action]), horizon))
        error = horizon * np.array(practice.excess_error)
        return Worth(held.value + horizon * practice.excess, held.cost, held.error + error)


class RoundwiseValuation:
    """For the exact model, round by round, with the weekdays and the season that are to come.

    If the control `available` is given, the levers act only when they could in stretches of the unit's log.
    """

    def __init__(self, outlook: "Outlook", available: int | None) -> None:
        assert outlook.log is not None
        self._outlook, self._predictor, self._log, self._available = (
            outlook,
            outlook.predictor,
            outlook.log,
            available,
        )
        self._later = np.tile(outlook.after, (len(outlook.history), 1))
        self.errors = self._predictor.errors

    def objective(self, draw: Floats | None = None) -> Objective:
        outlook, predictor, coding = self._outlook, self._predictor, self._predictor.coding
        lags, levers = self._later.shape
        times = outlook.ending.next_round + np.arange(outlook.horizon + lags)
        controls, shares = outlook.conditions(times)
        tensor, terms = (predictor if draw is None else predictor.shifted(draw)).expansion(controls, times)
        response = response_of(tensor)
        carries = response.markov.any(axis=(1, 2)) | response.additive[1:].any(axis=1)
        felt = int(np.flatnonzero(carries).max(initial=-1)) + 1
        rounds = outlook.horizon + felt
        return Objective(
            markov=response.markov[:felt],
            additive=response.additive[1 : felt + 1],
            same_round=response.same_round,
            history=coding.saturation(outlook.history)[lags - felt :],
            after=np.array([outlook.after, coding.saturation(outlook.after)]),
            offsets=response.constant + terms[:rounds, -1],
            linear=response.additive[0] + terms[:rounds, :-1],
            shares=shares[:rounds],
            direct=np.zeros((outlook.horizon, levers)),
            prices=np.tile(outlook.costs, (outlook.horizon, 1)),
            margins=outlook.goal.margins,
            margin=outlook.goal.margin,
            curve=predictor.link.name,
        )

    def logged_stretches(self, most: int) -> list[Floats]:
        count = min(most, len(self._replays))
        return [self._replays[(place + 1) * len(self._replays) // count - 1][0] for place in range(count)]

    @cached_property
    def _usual_later(self) -> Quantity:
        """The rounds past the horizon count only by how much the plan changes them."""
        return self._total(np.tile(self._later, (1, 2, 1)), self._outlook.horizon)

    def of(self, sequence: ActionSequence) -> Worth:
        actions = sequence.expand()
        if self._available is None:
            return self._worth([(actions, np.ones(len(actions)))])
        return self._worth(
            [(np.where(can[:, None], actions, self._outlook.off), can) for _, can in self._replays]
        )

    def as_logged(self) -> Worth:
        return self._worth(self._replays)

    def forecasts(self, actions: Floats) -> Floats:
        """Each round's expected reward, with a row for each way in which availability may turn out."""
        outlook, predictor, lags = self._outlook, self._predictor, len(self._outlook.history)
        can = np.array([own for _, own in self._stretches(1 if self._available is None else _MOST_FORECASTS)])
        times = outlook.ending.next_round + np.arange(-lags, len(actions))
        controls, shares = outlook.conditions(times)
        played = np.tile(np.concatenate([outlook.history, actions]), (len(can), 1, 1))
        controls = np.tile(controls, (len(can), 1, 1))
        if self._available is not None:
            played[:, lags:][can == 0], controls[:, lags:, self._available] = outlook.off, can
        return np.asarray(shares[lags:] * predictor.rewards(played, controls, times))

    @cached_property
    def _replays(self) -> list[tuple[Floats, Floats]]:
        return self._stretches(_MOST_REPLAYS if self._available is None else _MOST_REPLAYS // 4)

    def _stretches(self, most: int) -> list[tuple[Floats, Floats]]:
        """The actions and availability of stretches of the log that start on the plan's first weekday."""
        outlook, log, stop = self._outlook, self._log, int(self._log.times[-1]) + 1
        first = max(int(log.times[0]), stop - _REPLAYED_ROUNDS)
        days = outlook.weekdays(np.append(np.arange(first, stop + 1), outlook.ending.next_round))
        alike = np.flatnonzero(days[:-1] == days[-1])
        alike = alike if len(alike) > 1 else np.array([0, stop - first])
        # Whole weeks, so that a replay can wrap round.
        first, stop, starts = first + int(alike[0]), first + int(alike[-1]), alike[:-1] - alike[0]
        played, can = without_gaps(log, first, stop), np.ones(stop - first)
        if self._available is not None:
            nearest = log.times.searchsorted(np.arange(first, stop))
            can = log.controls[nearest, self._available]
        most = min(most, max(_REPLAYED_ROUNDS // max(outlook.horizon, 1), 1))
        rounds = (
            starts[np.unique(np.arange(most) * len(starts) // most), None] + np.arange(outlook.horizon)
        ) % len(played)
        known = outlook.known_availability
        return [(played[own], np.where(np.isnan(known), can[own], known)) for own in rounds]

    def _worth(self, plans: list[tuple[Floats, Floats]]) -> Worth:
        """The mean of several plans, each with its availability."""
        outlook, lags, (actions, can) = (
            self._outlook,
            len(self._later),
            map(np.array, zip(*plans, strict=True)),
        )
        played = np.array([np.concatenate([outlook.history, own, self._later]) for own in actions])
        total = (
            self._total(played, 0, np.pad(can, [(0, 0), (lags, lags)], constant_values=1)) - self._usual_later
        )
        cost = float(actions.sum(axis=1).mean(axis=0) @ outlook.costs)
        return Worth(total.value - cost, cost, total.error)

    def _total(self, plans: Floats, first: int, can: Floats | None = None) -> Quantity:
        """The mean over `plans`, whose first lags lead up to round `first`."""
        outlook, lags, total = self._outlook, len(self._later), Quantity(0.0, np.zeros(self.errors))
        for start in range(0, plans.shape[1] - lags, _CHUNK_ROUNDS):
            actions = plans[:, (part := slice(start, start + _CHUNK_ROUNDS + lags))]
            times = outlook.ending.next_round + first + start - lags + np.arange(actions.shape[1])
            controls, shares = outlook.conditions(times)
            if self._available is not None and can is not None:
                controls = np.tile(controls, (len(plans), 1, 1))
                controls[..., self._available] = can[:, part]
            weights = shares * (outlook.goal.margin + actions @ outlook.goal.margins) / len(plans)
            total += self._predictor.total(actions, controls, times, weights)
        return total
