"""The posterior of a run: over several priors, without wild rewards, and since the system last changed."""

import copy
import itertools
import math
from collections import Counter
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from latent_bandits.base.arrays import Floats, Ints
from latent_bandits.estimation.online.autoregression import Autoregression
from latent_bandits.estimation.online.changes import change_point, repeat_errors
from latent_bandits.estimation.online.draws import Candidate, Draw, Rounds, State
from latent_bandits.estimation.online.free_lags import FreeLags
from latent_bandits.estimation.online.structures import HiddenState, TiringLevers
from latent_bandits.estimation.online.wandering import WanderingLevers
from latent_bandits.estimation.screening.outliers import wild_rewards
from latent_bandits.model.action_sets import ActionSet
from latent_bandits.model.response import Response
from latent_bandits.model.terms.lag_design import MAX_UNKNOWNS, LagDesign

LAGS, _USUAL_UNKNOWNS, _REWARD_LAGS, _MOST_WANDERING = 80, 1200, 8, 24
LOW_ORDER, SELF_TIRING, FREE = "low-order", "self-tiring", "free"
WANDERING, AUTOREGRESSIVE, STATIC = "wandering", "autoregressive", "static"
# The log odds of each prior before any data: where the levers' zero is their centre, as in a plant, and where
# it is "off", as in a campaign. They fade to a share of that within some rounds for each pair of levers.
_ODDS = {
    LOW_ORDER: (0.0, -2.0),
    SELF_TIRING: (-8.0, 0.0),
    FREE: (-18.0, -8.0),
    WANDERING: (-12.0, -2.0),
    AUTOREGRESSIVE: (-12.0, -2.0),
    STATIC: (-8.0, 0.0),
}
_LASTING_ODDS, _FADING_ROUNDS = 0.25, 20
# A prior that is this many nats behind is ruled out, and waits for the whole standing of the one drawn.
_RULED_OUT = 20.0
# A prior stands on so many times the rounds that were played on its own draws, with a few for a start.
_CREDIT, _FIRST_CREDIT = 8, 24
# With more levers the free prior is slow, so it starts late unless the others leave this much unexplained.
_FEW_LEVERS, _POOR_FIT = 4, 0.3
# A win that took n plays comes again within 8n seven times in eight, if nothing else is known of its rate.
# It is waited for once its action is absent from the last quarter of the run, and for so many plays at most.
_RETRIAL_FACTOR, _GIVEN_UP, _MOST_RETRIALS = 8, 0.75, 50
# A change counts if it is worth this share of the gain over random play. A slight one has rounds replayed.
_MATERIAL, _SLIGHT, _REPLAYED = 0.12, 0.01, 16
# A model does not fit if its errors are this many times those between so many rounds that are alike.
_MISFIT, _LEAST_REPEATS = 2.0, 100


class Trajectory:
    """Actions and rewards in arrays that grow. `lags` rounds of `rest`, with no reward, come first."""

    def __init__(self, rest: Floats, lags: int) -> None:
        self.rounds, self._lags = 0, lags
        self._actions, self._rewards = np.tile(rest, (lags, 1)), np.full(lags, np.nan)

    def add(self, actions: Floats, rewards: Floats) -> None:
        start = self._lags + self.rounds
        if (stop := start + len(rewards)) > len(self._rewards):
            self._actions = np.resize(self._actions, (2 * stop, self._actions.shape[1]))
            self._rewards = np.resize(self._rewards, 2 * stop)
        self._actions[start:stop], self._rewards[start:stop] = actions, rewards
        self.rounds += len(rewards)

    def actions(self, first: int) -> Floats:
        """From `lags` rounds before round `first`."""
        return self._actions[first : self._lags + self.rounds]

    def rewards(self, first: int) -> Floats:
        """From round `first`."""
        return self._rewards[self._lags + first : self._lags + self.rounds]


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
        design = LagDesign(tuple(len(levels) > 2 for levels in action_set.levels), 0)
        most = design.most_lags(_USUAL_UNKNOWNS if max_lags is None else MAX_UNKNOWNS)
        self._free = design.narrowed(min(most, self.lags)) if most >= 2 or most >= self.lags else None
        self._first_free = 4 * action_set.levers**2
        self.changes: list[int] = list(saved.get("changes", []))
        self.prior: str | None = saved.get("prior")
        self._replayed: int = saved.get("replayed", 0)
        self._response: Response | None = None
        self._last_drawn: int
        self._begin(saved)

    @property
    def first_round(self) -> int:
        """The first that still counts."""
        return self.changes[-1] if self.changes else 0

    @property
    def standing(self) -> int:
        """The rounds' worth of trust in the last draw, by which it is played and its rivals wait.

        Over a long stretch of one cycle, the prior that best fits the noise leads, whatever it makes of other
        actions. Only playing on its draws puts that to the test.
        """
        return min(self._last_drawn, _CREDIT * (self._played[self.prior] + _FIRST_CREDIT))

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

    def misfit(self, memory: int, noise: float, gain: float) -> Notice | None:
        """Whether a model whose errors are `noise` misses much of what the actions determine."""
        rounds = self.rounds()
        errors = repeat_errors(rounds.actions, rounds.rewards, min(memory, self.lags))[1]
        if len(errors) < _LEAST_REPEATS or noise < max(_MISFIT * errors.std(), _MATERIAL * gain):
            return None
        return misfit_notice(self.trajectory.rounds - 1)

    def retrial(self, rounds: Rounds) -> tuple[Floats, int] | None:
        """An action that brought a lone win and has since been given up, and the plays that it is owed.

        Only more plays can tell a rare win from a mistake.
        """
        actions, told = rounds.played, self.trajectory.rewards(self.first_round)
        for place in np.flatnonzero(np.isnan(rounds.rewards) & (told > rounds.known.max())).tolist():
            plays = np.flatnonzero((actions == actions[place]).all(axis=1))
            owed = min(_RETRIAL_FACTOR * int(np.sum(plays <= place)), _MOST_RETRIALS) - len(plays)
            given_up = plays[-1] < _GIVEN_UP * len(told)
            if owed > 0 and given_up and self._action_set.contains(actions[place, None])[0]:
                return actions[place], owed
        return None

    def watch(
        self, latest: int, memory: int, gain: float, generator: np.random.Generator
    ) -> tuple[bool, int | None]:
        """Whether the `latest` rounds surprise the last draw, and the first after a change if there was one.

        The same actions may earn otherwise because of a slow state. So the system has changed only if no
        prior, fitted again to all the rounds, accounts for the difference.
        """
        now, material = self.trajectory.rounds, _MATERIAL * gain
        rounds = self.rounds(now - latest)
        if self._shift(rounds, memory, _SLIGHT * gain) is None:
            return False, None
        if self._shift(rounds, memory, material) is None:
            return self._may_replay, None
        self._due |= {name: 0.0 for name, own in self._candidates.items() if own.state or name != FREE}
        refitted = self.aside(generator)
        if refitted is None or (place := self._shift(rounds, memory, material, refitted.response)) is None:
            return True, None
        # Where in the stretch the change came is unsure, so only its last part is trusted.
        return True, now - (len(rounds.rewards) - place) // 4

    def replay(self, memory: int, gain: float, generator: np.random.Generator) -> Floats | None:
        """The first actions once more, if the rewards have shifted clearly but by too little to count.

        A change may barely touch the cycle in play and yet overturn all the others.
        """
        rounds = self.rounds()
        if not self._may_replay or self._shift(rounds, memory, _SLIGHT * gain) is None:
            return None
        # A learner that was resumed has no last draw, by which a slow state would have been foreseen.
        draw = self.aside(generator) if self._response is None else None
        if draw and self._shift(rounds, memory, _SLIGHT * gain, draw.response) is None:
            return None
        self._replayed, again = self.trajectory.rounds, rounds.played[: min(memory, self.lags) + _REPLAYED]
        return again if self._action_set.contains(again).all() else None

    def start_afresh(self, first: int) -> None:
        """Forget what was learnt from the rounds before `first`."""
        self.changes.append(first)
        self._begin({})

    def draw(self, rounds: Rounds, generator: np.random.Generator) -> Draw:
        """From a prior that is itself drawn by its evidence."""
        rows = len(rounds.known)
        if self.prior:
            self._played[self.prior] += rows - self._last_drawn
        self._last_drawn = rows
        # The static prior is quick, and shows at once when the last one's fit has gone astray.
        draws = {
            name: candidate.draw(rounds, generator)
            for name, candidate in self._candidates.items()
            if rows >= self._due[name] or name in (self.prior, STATIC)
        }
        # While a prior has more unknowns than rewards, to do worse than a constant says little of its family.
        constant = -(rows - 1) / 2 * math.log(rows * rounds.known.var() + 1e-300) - math.log(rows) / 2
        weight = max(1 - rows / (_FADING_ROUNDS * self._action_set.levers**2), _LASTING_ODDS)
        odds = {
            name: max(draw.log_evidence, constant if rows < len(draw.mean) and name != FREE else -math.inf)
            + weight * _ODDS[name][bool(self._action_set.mean.any())]
            for name, draw in draws.items()
        }
        behind = {name: max(odds.values()) - own for name, own in odds.items()}
        self.prior = max(odds, key=lambda name: odds[name] + generator.gumbel())
        self._due |= {name: rows + self.standing * min(nats / _RULED_OUT, 1) for name, nats in behind.items()}
        untried = FREE in self._candidates and not self._candidates[FREE].state
        if untried and draws[self.prior].noise_variance > _POOR_FIT * rounds.known.var():
            self._due[FREE] = min(self._due[FREE], self._first_free)
        self._response = draws[self.prior].response
        return draws[self.prior]

    def aside(self, generator: np.random.Generator) -> Draw | None:
        """A draw that leaves no trace. None before any reward."""
        if not len((rounds := self.rounds()).known):
            return None
        other = copy.copy(self)
        other._begin(self.checkpoint())
        return other.draw(rounds, generator)

    def checkpoint(self) -> State:
        states = {name: candidate.state for name, candidate in self._candidates.items()}
        fits = {"states": states, "due": dict(self._due), "prior": self.prior}
        fits |= {"played": dict(self._played), "drawn": self._last_drawn}
        return fits | {"changes": list(self.changes), "replayed": self._replayed}

    @property
    def _may_replay(self) -> bool:
        """Once for each doubling of the rounds."""
        return self.trajectory.rounds - self._replayed >= self._replayed - self.first_round

    def _shift(
        self, rounds: Rounds, memory: int, size: float, response: Response | None = None
    ) -> int | None:
        """Where the same actions began to earn otherwise, and not as `response` or the last draw expects."""
        lags, response = min(memory, self.lags), response or self._response
        place = change_point(rounds.actions, rounds.rewards, lags, size)
        if place is None or response is None:
            return place
        expected = response.rewards(rounds.played, self.trajectory.actions(0)[: -len(rounds.rewards)])
        return change_point(rounds.actions, rounds.rewards - expected, lags, size)

    def _wild(self, actions: Floats, rewards: Floats) -> Ints:
        return (
            wild_rewards(actions, rewards, self._confirmed) if self._robust else np.zeros(0, dtype=np.int64)
        )

    def _begin(self, saved: State) -> None:
        allowed, states = self._action_set, saved.get("states", {})
        self._candidates: dict[str, Candidate] = {
            LOW_ORDER: HiddenState(allowed, states.get(LOW_ORDER, {})),
            SELF_TIRING: TiringLevers(allowed, self.lags, states.get(SELF_TIRING, {})),
            AUTOREGRESSIVE: Autoregression(allowed, _REWARD_LAGS),
            STATIC: Autoregression(allowed, 0),
        }
        if allowed.levers <= _MOST_WANDERING:
            self._candidates[WANDERING] = WanderingLevers(allowed, states.get(WANDERING, {}))
        first = dict.fromkeys(self._candidates, 0.0)
        if self._free is not None:
            self._candidates[FREE] = FreeLags(allowed, self._free.lags, states.get(FREE, {}))
            first[FREE] = self._first_free if allowed.levers <= _FEW_LEVERS else 3 * self._free.unknowns
        self._due: dict[str, float] = first | saved.get("due", {})
        self._played = Counter[str | None](saved.get("played", {}))
        self._last_drawn = saved.get("drawn", 0)
        self._response = None


def wild_notice(place: int, reward: float) -> Notice:
    return Notice(
        place, f"Its reward of {reward:g} is far from what was to be expected, and is not learnt from."
    )


def change_notice(place: int) -> Notice:
    return Notice(
        place, "By then the same actions no longer earned the same, so learning starts afresh there."
    )


def misfit_notice(place: int) -> Notice:
    return Notice(
        place, "No model fits: the actions determine far more of the rewards than any of them explains."
    )
