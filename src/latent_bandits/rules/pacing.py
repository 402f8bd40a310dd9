"""Spreading a total over the rounds of a live run, which plans only a few of them at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from latent_bandits.base.arrays import Floats
from latent_bandits.model.action_sets import ActionSet
from latent_bandits.rules.constraints import Constraint, Fixed, Total, stepped_lever
from latent_bandits.rules.inequalities import ROUNDING


def spare(unspent: ArrayLike, least: float, rounds_left: int) -> Floats:
    """What a total leaves once every coming round has paid `least`, for the cheapest action.

    Where the user has overspent, the cheapest action is still allowed if it costs nothing.
    """
    beyond = np.subtract(unspent, least * rounds_left)
    return np.asarray(beyond if least > 0 else np.maximum(beyond, 0))


def paced(
    available: Floats, limit: float, least: float, rounds: ArrayLike, later: ArrayLike, lead: float = 0.0
) -> Floats:
    """What is `available` of a total, less an even share for the `later` of all its `rounds`.

    The share is of what the `limit` has beyond the cheapest actions. Spending may run `lead` ahead of that.
    """
    for_later = (limit - np.multiply(least, rounds)) * np.divide(later, rounds) - lead
    return np.asarray(available - np.clip(for_later, 0, np.maximum(available, 0)))


@dataclass(frozen=True, eq=False)
class RemainingRules:
    """A run's constraints as they bear on the rounds from `first`. Its totals are upper limits.

    Attributes:
        used: What has been used of each total, in their order.
        end: The number of rounds in the run, if it has an end.
    """

    constraints: Sequence[Constraint]
    allowed: ActionSet
    used: Sequence[float]
    first: int
    end: int | None

    @property
    def rounds_left(self) -> int | None:
        """Without an end, a run lasts while its totals pay for the cheapest action."""
        if self.end is not None:
            return self.end - self.first
        lasting = (
            self._unspent(total) / least for total in self._totals if (least := self._least(total)) > 0
        )
        return min((max(int(rounds + ROUNDING), 1) for rounds in lasting), default=None)

    def strictest_first(self, horizon: int) -> Iterator[list[Constraint]]:
        """For the next `horizon` rounds: with the totals paced, and then as they stand."""
        others = [own for own in self.constraints if not isinstance(own, Total)]
        # A lever that moves in steps comes to rest, so that the next plan is not forced to spend.
        stepped = [lever for own in others if (lever := stepped_lever(own)) is not None]
        resting = np.full((horizon, self.allowed.levers), np.nan)
        resting[-1, stepped] = self.allowed.bounds[0][stepped]
        goes_on = horizon != self.rounds_left and len(self.constraints) > len(stepped)
        ending = [Fixed(resting)] if stepped and goes_on else []
        for evenly, last in ((True, ending), (False, ending), (False, [])):
            yield [*(self._limited(total, horizon, evenly) for total in self._totals), *others, *last]

    @property
    def _totals(self) -> list[Total]:
        return [own for own in self.constraints if isinstance(own, Total)]

    def _limited(self, total: Total, horizon: int, evenly: bool) -> Total:
        least, end = self._least(total), self.end or self.first + horizon
        available = spare(self._unspent(total), least, end - self.first)
        if evenly:
            assert total.at_most is not None
            available = paced(available, total.at_most, least, end, end - self.first - horizon)
        return replace(total, at_most=least * horizon + float(available))

    def _least(self, total: Total) -> float:
        """What the cheapest action adds to it."""
        weights = np.asarray(total.weights)
        return float(self.allowed.best_for(-weights[None])[0] @ weights)

    def _unspent(self, total: Total) -> float:
        assert total.at_most is not None
        return total.at_most - next(
            used for own, used in zip(self._totals, self.used, strict=True) if own is total
        )
