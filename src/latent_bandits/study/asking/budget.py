"""One budget for all units: how much of it is free, and the last check that keeps it.

A price paces the budget and leaves the units' choices independent. The check then goes through the units in
turn, and takes from each the actions that what is left cannot pay for. Each action is drawn after that, so
its probability is exact given the units before it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Self

import numpy as np
from scipy.optimize import brentq
from scipy.special import softmax

from latent_bandits.base.arrays import Bools, Floats, Ints
from latent_bandits.base.errors import InfeasibleError, InputError
from latent_bandits.model.action_sets import nearest_actions
from latent_bandits.study.data.roster import Unit
from latent_bandits.study.data.settings import StudySettings
from latent_bandits.study.storage.ledger import Ledger

# Joining checks the budget, and must not load the compiler.
if TYPE_CHECKING:
    from latent_bandits.planning.receding.viability import Viability

_ROUNDING, _STEEPEST, _LAG = 1e-12, 500.0, 28


@dataclass(eq=False)
class Purse:
    """A shared budget, as one ask spends it.

    Attributes:
        left: The budget less what was spent.
        spare: That less what must still be spent: on the cheapest actions and the held-out schedule up to any
            horizon, and what is `owed` under the units' rules.
        units: The active ones that are not held out.
        first: `left` and `spare` as they were read.
        at_stake: The most that the ask could have taken of `spare`, whatever it had drawn.
    """

    settings: StudySettings
    left: float
    spare: float
    units: int
    owed: dict[str, float]
    first: tuple[float, float]
    start: int
    at_stake: float = 0.0
    changed: dict[str, float] = field(default_factory=dict)

    @classmethod
    def of(cls, ledger: Ledger, settings: StudySettings, start: int) -> Self | None:
        """For an ask from round `start`. None if the study has no shared budget."""
        if settings.shared_budget is None:
            return None
        left, owed, groups = settings.shared_budget - ledger.spent(), ledger.owed(), ledger.next_rounds()
        # A unit that lags may still be asked for its earlier rounds, unless they are long past.
        fixed = sum(
            count * fixed_spend(settings, held, max(following or start, start - _LAG), settings.horizon or 0)
            for held, following, count in groups
        )
        spare, units = left - fixed - sum(owed.values()), sum(count for held, _, count in groups if not held)
        return cls(settings, left, spare, units, owed, (left, spare), start)

    def allowance(self, number: int) -> float:
        """What a unit may spend in each round from `number` on, beyond the cheapest action."""
        if self.settings.horizon is None:
            return np.inf
        free = self.spare + sum(self.owed.values())
        return max(free, 0) / max(self.units, 1) / (self.settings.horizon - number)

    def rest(self, units: Sequence[Unit], number: int) -> None:
        """These are unavailable, and so spend nothing."""
        nothing = np.zeros((len(units), 1))
        self._pay(units, nothing, self._extras(units, number, nothing, nothing), nothing[:, 0])

    def draw(
        self,
        units: Sequence[Unit],
        number: int,
        viability: "Viability",
        chances: Floats,
        lots: Floats,
        *,
        evenly: bool,
    ) -> Ints:
        """Each unit's action, once its `chances` have lost those that cannot be paid for.

        With `evenly`, the later rounds' even share of the budget cannot be spent either.
        """
        settings, actions = self.settings, self.settings.action_set().vectors
        spends, kept = actions @ settings.spending_weights, 0.0
        if evenly and settings.horizon:
            kept = (settings.shared_budget or 0) * (settings.horizon - 1 - number) / settings.horizon
        extras = self._extras(units, number, spends, viability.owed)
        most = float(np.where(viability.viable, np.maximum(extras, spends), 0).max(axis=1).sum())
        self.at_stake = max(self.at_stake, self.first[1] - self.spare + most + kept)

        def paid(rows: Ints) -> Ints:
            chosen = drawn(chances[rows], lots[rows])
            own = [units[row] for row in rows]
            self._pay(own, spends[chosen], extras[rows, chosen], viability.owed[rows, chosen])
            return chosen

        if most <= min(self.spare - kept, self.left):
            return paid(np.arange(len(units)))
        chosen = []
        for row, (unit, own) in enumerate(zip(units, chances, strict=True)):
            allowed = self._affordable(unit, number, viability.viable[row], spends, extras[row], kept)
            if not own[allowed].any():
                own[nearest_actions(actions, allowed[None], actions[[own.argmax()]])] = 1
            if own[~allowed].any():
                own[:] = own * allowed / own[allowed].sum()
            chosen.append(paid(np.array([row])))
        return np.concatenate(chosen)

    def settle(self, ledger: Ledger) -> bool:
        """Store what was spent, unless another process has meanwhile spent what the check counted on."""
        now = Purse.of(ledger, self.settings, self.start)
        assert now is not None
        if now.first != self.first and min(*now.first, *self.first) < self.at_stake:
            return False
        ledger.add_spent(self.first[0] - self.left)
        ledger.put_owed(self.changed)
        return True

    def _extras(self, units: Sequence[Unit], number: int, spends: Floats, owed: Floats) -> Floats:
        """For each unit and action, what it would take of `spare`."""
        fixed = [self._fixed(held, number) for held in (False, True)]
        released = [fixed[unit.held_out] + self.owed.get(unit.name, 0.0) for unit in units]
        return np.asarray(spends + owed * self._owe(units)[:, None] - np.array(released)[:, None])

    def _affordable(
        self, unit: Unit, number: int, viable: Bools, spends: Floats, extras: Floats, kept: float
    ) -> Bools:
        """Of the `viable` actions. The cheapest always is, unless it would pass the budget itself."""
        slack = _ROUNDING * abs(self.settings.shared_budget or 0)
        if not (within := viable & (spends <= max(self.left, 0) + slack)).any():
            raise InfeasibleError(
                f"Nothing can be issued for {self.settings.label(number, unit.name)}: only "
                f"{max(self.left, 0):,.10g} of the total budget is left. Raise it with amend, or ask with "
                "that unit unavailable."
            )
        return np.asarray(within & (extras <= max(max(self.spare - kept, 0) + slack, extras[within].min())))

    def _pay(self, units: Sequence[Unit], spends: Floats, extras: Floats, owed: Floats) -> None:
        self.left, self.spare = self.left - float(spends.sum()), self.spare - float(extras.sum())
        for unit, own in zip(units, (owed * self._owe(units)).tolist(), strict=True):
            if own != self.owed.get(unit.name, 0.0):
                self.owed[unit.name] = self.changed[unit.name] = own

    def _fixed(self, held_out: bool, number: int) -> float:
        return fixed_spend(self.settings, held_out, number, number + 1) if self.settings.horizon else 0.0

    def _owe(self, units: Sequence[Unit]) -> Bools:
        """A held-out unit's whole schedule is already set aside, if there is a horizon."""
        return np.array([not (unit.held_out and self.settings.horizon) for unit in units], dtype=bool)


def drawn(chances: Floats, lots: Floats) -> Ints:
    """For each row of `chances`, the place that its lot, which is uniform from 0 to 1, picks."""
    reached = chances.cumsum(axis=1)
    return np.asarray((reached > lots[:, None] * reached[:, -1:]).argmax(axis=1))


def check_budget(ledger: Ledger, settings: StudySettings) -> None:
    """Refuse a shared budget that cannot pay for the cheapest actions and the held-out schedule."""
    if (purse := Purse.of(ledger, settings, ledger.next_round())) is None:
        return
    budget, short = settings.shared_budget or 0, -purse.spare - sum(purse.owed.values())
    if short > max(-purse.left, 0) + _ROUNDING * budget:
        raise InputError(
            f"total_budget must be at least {budget + short:,.10g}, to pay for these units' cheapest actions "
            f"and any held-out schedule up to the horizon, but is {budget:,.10g}. Raise it."
        )


def fixed_spend(settings: StudySettings, held_out: bool, first: int, stop: int) -> float:
    """The least that a unit spends in the rounds from `first` to before `stop`."""
    weights, rounds = settings.spending_weights, max(stop - first, 0)
    if not (held_out and settings.holdout):
        return rounds * float(settings.action_set().best_for(-weights[None])[0] @ weights)
    cycle = np.roll(np.array(settings.holdout_schedule) @ weights, -first)
    turns, rest = divmod(rounds, len(cycle))
    return float(turns * cycle.sum() + cycle[:rest].sum())


def random_weights(spends: Floats, allowance: float) -> Floats:
    """The most even odds for actions that spend so much beyond the cheapest, within a mean `allowance`."""
    if spends.mean() <= allowance:
        return np.ones(len(spends))
    relative = spends / spends.max()

    def excess(steepness: float) -> float:
        return float(softmax(-steepness * relative) @ spends - allowance)

    steepness = _STEEPEST if excess(_STEEPEST) >= 0 else brentq(excess, 0, _STEEPEST)
    return np.asarray(np.exp(-steepness * relative))
