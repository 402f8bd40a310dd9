"""The posterior of a run: over three priors, without wild rewards, and since the system last changed."""

import copy
import itertools
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from latent_bandits.base.arrays import Floats, Ints
from latent_bandits.estimation.design import MAX_UNKNOWNS, Design
from latent_bandits.estimation.online.candidates import Candidate, Draw, Free, Randomised, Rounds, State
from latent_bandits.estimation.online.changes import change_point
from latent_bandits.estimation.online.trajectory import Trajectory
from latent_bandits.estimation.outliers import wild_rewards
from latent_bandits.model.action_sets import ActionSet

LAGS, _USUAL_UNKNOWNS = 80, 1200
FREE, LOW_ORDER, SELF_TIRING = "free", "low-order", "self-tiring"
# The log odds of each prior before any data: where the levers' zero is their centre, as in a plant, and where
# it is "off", as in a campaign. They fade to a share of that within some rounds for each pair of levers.
_ODDS_CENTRED = {FREE: -18.0, LOW_ORDER: 0.0, SELF_TIRING: -8.0}
_ODDS_OTHERWISE = {FREE: -8.0, LOW_ORDER: -2.0, SELF_TIRING: 0.0}
_LASTING_ODDS, _FADING_ROUNDS = 0.25, 20
# A prior that is this many nats behind is ruled out, and fitted again only once the rounds have doubled.
_RULED_OUT = 20.0
_FREE_SHARE = 0.6
# With more levers the free prior is slow, so it starts late unless the others leave this much unexplained.
_FEW_LEVERS, _POOR_FIT = 4, 0.3
# A win that took n plays comes again within 8n seven times in eight, if nothing else is known of its rate.
# It is waited for once its action is absent from the last quarter of the run, and for so many plays at most.
_RETRIAL_FACTOR, _GIVEN_UP, _MOST_RETRIALS = 8, 0.75, 50


class Notice(NamedTuple):
    """Something that a learner saw in a round, and acted on."""

    round: int
    text: str


class OnlineLearner:
    """Its state between draws is `checkpoint`, and all the rest follows from the rounds.

    Attributes:
        changes: The rounds at which the system was found to have changed.
        prior: The name of the one last drawn from.
    """

    def __init__(
        self,
        action_set: ActionSet,
        max_lags: int | None,
        robust: bool,
        checkpoint: State | None = None,
        confirmed: ArrayLike = (),
    ) -> None:
        self._robust, self._confirmed = robust, confirmed
        self._action_set, self.lags, saved = action_set, max_lags or LAGS, checkpoint or {}
        self.trajectory = Trajectory(np.clip(0, *action_set.bounds), self.lags)
        design = Design(tuple(len(levels) > 2 for levels in action_set.levels), 0)
        most = design.most_lags(_USUAL_UNKNOWNS if max_lags is None else MAX_UNKNOWNS)
        self._free = design.narrowed(min(most, self.lags)) if most >= 2 or most >= self.lags else None
        self._first_free = 4 * action_set.levers**2
        self.changes: list[int] = list(saved.get("changes", []))
        self.prior: str | None = saved.get("prior")
        self._begin(saved.get("states", {}), saved.get("due", {}))

    @property
    def first_round(self) -> int:
        """The first that still counts."""
        return self.changes[-1] if self.changes else 0

    def rounds(self, first: int = 0) -> Rounds:
        """Those that count, from `first` on."""
        first = min(max(first, self.first_round), self.trajectory.rounds)
        actions, rewards = self.trajectory.actions(first), self.trajectory.rewards(first).copy()
        rewards[self._wild(actions[self.lags :], rewards)] = np.nan
        return Rounds(actions, rewards)

    def notices(self) -> list[Notice]:
        actions, rewards = self.trajectory.actions(0)[self.lags :], self.trajectory.rewards(0)
        spans = itertools.pairwise([0, *self.changes, len(rewards)])
        wild = [first + self._wild(actions[first:stop], rewards[first:stop]) for first, stop in spans]
        found = [wild_notice(place, rewards[place]) for place in np.concatenate(wild).tolist()]
        return sorted([*found, *map(change_notice, self.changes)])

    def retrial(self) -> tuple[Floats, int] | None:
        """An action that brought a lone win and has since been given up, and the plays that it is owed.

        Only more plays can tell a rare win from a mistake.
        """
        first = self.first_round
        actions, rewards = self.trajectory.actions(first)[self.lags :], self.trajectory.rewards(first)
        for place in self._wild(actions, rewards).tolist():
            plays = np.flatnonzero((actions == actions[place]).all(axis=1))
            owed = min(_RETRIAL_FACTOR * int(np.sum(plays <= place)), _MOST_RETRIALS) - len(plays)
            given_up = plays[-1] < _GIVEN_UP * len(rewards)
            allowed = self._action_set.contains(actions[place, None])[0]
            if owed > 0 and given_up and allowed and rewards[place] > np.nanmedian(rewards):
                return actions[place], owed
        return None

    def watch(self, latest: int, memory: int, material: float) -> bool:
        """Start afresh, and say so, if the `latest` rounds show a change by `material` a round."""
        rounds = self.rounds(self.trajectory.rounds - latest)
        place = change_point(rounds.actions, rounds.rewards, min(memory, self.lags), material)
        if place is None:
            return False
        # Where in the stretch the change came is unsure, so only its last part is trusted.
        self.changes.append(self.trajectory.rounds - (len(rounds.rewards) - place) // 4)
        self._begin({}, {})
        return True

    def draw(self, rounds: Rounds, generator: np.random.Generator) -> tuple[Draw, Draw | None]:
        """From a prior that is itself drawn by its evidence, and from the free one unless that is ruled out.

        After one cycle played over and over, a structure can be sure of cycles that it has never seen. So the
        free prior keeps a share of the draws for as long as the rounds leave it a chance.
        """
        rows = len(rounds.known)
        draws = {
            name: candidate.draw(rounds, generator)
            for name, candidate in self._candidates.items()
            if rows >= self._due[name] or name == self.prior
        }
        # Until a prior predicts better than a constant does, its evidence says little of its family.
        constant = -(rows - 1) / 2 * math.log(rows * rounds.known.var() + 1e-300) - math.log(rows) / 2
        before = _ODDS_OTHERWISE if self._action_set.mean.any() else _ODDS_CENTRED
        weight = max(1 - rows / (_FADING_ROUNDS * self._action_set.levers**2), _LASTING_ODDS)
        odds = {
            name: max(draw.log_evidence, constant) + weight * before[name] for name, draw in draws.items()
        }
        behind = {name: max(odds.values()) - own for name, own in odds.items()}
        self._due |= {name: rows * (1 + min(nats / _RULED_OUT, 1)) for name, nats in behind.items()}
        self.prior = max(odds, key=lambda name: odds[name] + generator.gumbel())
        untried = FREE in self._candidates and not self._candidates[FREE].state
        if untried and draws[self.prior].noise_variance > _POOR_FIT * rounds.known.var():
            self._due[FREE] = min(self._due[FREE], self._first_free)
        free = draws[FREE] if behind.get(FREE, math.inf) < _RULED_OUT else None
        if free and generator.random() < _FREE_SHARE * (1 - weight):
            self.prior = FREE
        return draws[self.prior], free

    def aside(self, generator: np.random.Generator) -> Draw | None:
        """A draw that leaves no trace. None before any reward."""
        if not len((rounds := self.rounds()).known):
            return None
        other = copy.copy(self)
        other._begin(self.checkpoint()["states"], self._due)
        return other.draw(rounds, generator)[0]

    def checkpoint(self) -> State:
        states = {name: candidate.state for name, candidate in self._candidates.items()}
        return {"states": states, "due": dict(self._due), "prior": self.prior, "changes": list(self.changes)}

    def _wild(self, actions: Floats, rewards: Floats) -> Ints:
        return (
            wild_rewards(actions, rewards, self._confirmed) if self._robust else np.zeros(0, dtype=np.int64)
        )

    def _begin(self, states: dict[str, State], due: dict[str, float]) -> None:
        allowed, lags = self._action_set, self.lags
        self._candidates: dict[str, Candidate] = {
            LOW_ORDER: Randomised(allowed, lags, states.get(LOW_ORDER, {}), low_order=True),
            SELF_TIRING: Randomised(allowed, lags, states.get(SELF_TIRING, {}), low_order=False),
        }
        first = {LOW_ORDER: 0.0, SELF_TIRING: 0.0}
        if self._free is not None:
            self._candidates[FREE] = Free(allowed, self._free.lags, states.get(FREE, {}))
            first[FREE] = self._first_free if allowed.levers <= _FEW_LEVERS else 3 * self._free.unknowns
        self._due = first | due


def wild_notice(place: int, reward: float) -> Notice:
    return Notice(
        place, f"Its reward of {reward:g} is far from what was to be expected, and is not learnt from."
    )


def change_notice(place: int) -> Notice:
    return Notice(
        place, "By then the same actions no longer earned the same, so learning starts afresh there."
    )
