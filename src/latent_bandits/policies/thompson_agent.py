"""A run of Thompson sampling: its blocks, its trials and its watch for change."""

import itertools
import math
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from latent_bandits.base.arrays import Floats
from latent_bandits.base.seeds import stream
from latent_bandits.base.threads import single_threaded_blas
from latent_bandits.estimation.online.candidates import Draw, Rounds
from latent_bandits.estimation.online.learner import Notice, OnlineLearner
from latent_bandits.estimation.repeats import window_hashes
from latent_bandits.model.action_sets import ActionSet
from latent_bandits.model.lags import tail_sums
from latent_bandits.model.response import Response
from latent_bandits.model.sequence import ActionSequence
from latent_bandits.planning.periodic.planner import Periodic
from latent_bandits.planning.problem import Problem
from latent_bandits.policies.protocol import Checkpoint
from latent_bandits.policies.rounds import as_max_rounds, as_rounds, random_play

RANDOM_START = 6
_ENDLESS = 10**9
_SHORTEST_BLOCK, _SHORTEST_TRIAL = 2, 4
# A trial lasts until its mean reward is known to half of what is in doubt. With many levers, each trial
# settles so little that it lasts at least a share of a full block, which grows with the levers.
_TRIAL_PRECISION, _TRIAL_SHARE_A_LEVER = 4.0, 1 / 32
# A challenge doubles the evidence. It goes to a cycle within √(reach · ln(rounds / first)) standard errors.
_CHALLENGE_PRECISION, _SHORTEST_CHALLENGE, _FIRST_CHALLENGE, _REACH = 1.0, 8, 60, 0.6
# Leaving the best cycle and coming back is worth it only for the hope of this many rounds of its gain.
_DETOUR = 30
_KNOWN_CYCLES, _SHORT_CYCLES = 4, 256
# Over t rounds, this many times ln t different stretches of a few actions are played.
_VARIETY, _STRETCH = 2.0, 4
# A spot check comes each time that the rounds have doubled, once it is at most this share of them.
_CHECK_GROWTH, _LONGEST_CHECK, _CHECK_SHARE = 2.0, 8, 0.02
# Two plans are compared over this many blocks, and the rounds that it takes to change over.
_LOOKAHEAD, _SETTLING = 1.5, 40
# The share of thorough searches, and the rounds by which each kind of search has its full effort.
_THOROUGH_SHARE, _THOROUGH_ROUNDS, _QUICK_ROUNDS = 0.15, 2e4, 2e6
# A change counts if it is worth this share of the gain over random play. It is looked for this often.
_MATERIAL, _LEAST_WATCH, _WATCH_SHARE, _WATCHED = 0.12, 24, 1 / 60, 1024
# The share of an effect that may outlast the stretches which are compared, and their least length.
_FORGOTTEN, _LEAST_MEMORY = 0.03, 16
# To save time, a plan may ignore this share of the carry-over, divided by about the rounds so far.
_UNPLANNED = 1.0


class Outlook(NamedTuple):
    """What the last draw said.

    Attributes:
        memory: How many past actions must agree for two rounds to earn the same.
        gain: What its plan earns a round over random play.
        noise: The standard deviation of a reward.
    """

    memory: int
    gain: float
    noise: float


class SamplingAgent:
    """A run of `ThompsonSampling`.

    With a `checkpoint` it gives whole blocks. Otherwise it gives parts, and looks for a change after each.

    Attributes:
        outlook: None before the first draw, and after a change.
    """

    def __init__(
        self,
        action_set: ActionSet,
        growth: float,
        max_lags: int | None,
        seed: int,
        checkpoint: Checkpoint | None = None,
        *,
        robust: bool = True,
        confirmed: ArrayLike = (),
    ) -> None:
        self._action_set, self._growth, self._seed, saved = action_set, growth, seed, checkpoint or {}
        self._learner = OnlineLearner(action_set, max_lags, robust, saved.get("learner"), confirmed)
        self._known = [np.array(cycle) for cycle in saved.get("cycles", [])]
        self._challenged: bool = saved.get("challenged", False)
        self._checked: int = saved.get("checked", 0)
        self.outlook = Outlook(*saved["outlook"]) if saved.get("outlook") else None
        self._block, self._block_start, self._block_end = ActionSequence.listed(action_set.mean[None]), 0, 0
        self._watchful, self._next_watch = checkpoint is None, 0

    @property
    def estimate(self) -> Response | None:
        """The likeliest response given all rounds told that still count. None before any reward."""
        with single_threaded_blas():
            draw = self._learner.aside(stream(self._seed, 4))
            return draw.estimate() if draw else None

    @property
    def prior(self) -> str | None:
        """The prior last drawn from: "low-order", "self-tiring" or "free"."""
        return self._learner.prior

    @property
    def notices(self) -> list[Notice]:
        """The wild rewards and the changes that it has seen."""
        return self._learner.notices()

    @property
    def between_blocks(self) -> bool:
        """Whether the next `ask` starts a new block."""
        return self._learner.trajectory.rounds >= self._block_end

    def ask(self, max_rounds: int) -> Floats:
        now, most = self._learner.trajectory.rounds, as_max_rounds(max_rounds)
        if now >= min(self._block_end, self._next_watch):
            counted = now - self._learner.first_round
            interval = max(int(_WATCH_SHARE * counted), _LEAST_WATCH)
            with single_threaded_blas():
                ended = self.between_blocks
                if self._changed(counted if ended else max(_WATCHED, 4 * interval)) or ended:
                    self._block, length = self._next_block(now)
                    self._block_start, self._block_end = now, now + length
            self._next_watch = now + interval if self._watchful else self._block_end
        stop = min(now + most, self._block_end, self._next_watch)
        return self._block.expand(now - self._block_start, stop - self._block_start)

    def tell(self, actions: ArrayLike, rewards: ArrayLike) -> None:
        self._learner.trajectory.add(*as_rounds(actions, rewards, self._action_set.levers))

    def response_to_plan_on(self) -> Response | None:
        """For a study that plans within rules.

        Returns:
            A draw from the posterior, or None during the random start.
        """
        if len(self._learner.rounds().known) < RANDOM_START:
            return None
        with single_threaded_blas():
            draw = self._learner.aside(stream(self._seed, 3, self._learner.trajectory.rounds))
        return draw.response if draw else None

    def checkpoint(self) -> Checkpoint:
        """What a resumed agent needs beside the log.

        Returns:
            Where each prior's last draw ended, and the best cycles known.
        """
        return {
            "learner": self._learner.checkpoint(),
            "cycles": [cycle.tolist() for cycle in self._known],
            "challenged": self._challenged,
            "checked": self._checked,
            "outlook": self.outlook and list(self.outlook),
        }

    def _changed(self, latest: int) -> bool:
        if not (outlook := self.outlook) or not self._learner.watch(latest, outlook.memory, self._material):
            return False
        self.outlook, self._challenged, self._checked = None, False, 0
        return True

    @property
    def _material(self) -> float:
        return _MATERIAL * self.outlook.gain if self.outlook else 0.0

    def _next_block(self, now: int) -> tuple[ActionSequence, int]:
        learner, rounds = self._learner, self._learner.rounds()
        rows = len(rounds.known)
        if missing := max(RANDOM_START - rows, 0) or self._spot_check(rounds):
            chosen = random_play(self._action_set, self._seed, now, now + missing)
            return ActionSequence.listed(chosen), missing
        if retrial := learner.retrial():
            return ActionSequence.tiled(retrial[0][None], _ENDLESS), min(retrial[1], rows // 4 + 1)
        generator = stream(self._seed, 1, now)
        draw, free = learner.draw(rounds, generator)
        longest = max(int(self._growth * rows), _SHORTEST_BLOCK)
        trial = None
        # A challenge is settled only if the best cycle is played too, so no two come in a row.
        if not self._challenged:
            trial = self._challenge(free or draw, rows, drawn_from=free in (None, draw))
        self._challenged = trial is not None
        plan, length = trial or self._planned(draw, rounds, longest, generator)
        return plan, min(length, longest)

    def _planned(
        self, draw: Draw, rounds: Rounds, longest: int, generator: np.random.Generator
    ) -> tuple[ActionSequence, int]:
        """The best plan for a draw, or the present cycle if changing over does not pay, and for how long."""
        rows, history = len(rounds.known), rounds.actions[-self._learner.lags :]
        known = draw.weights(self._known) if self._known else np.zeros((0, len(draw.mean)))
        start = self._known[(known @ draw.drawn).argmax()] if self._known else None
        # The longer the run, the more a better plan is worth. What a thorough search finds stays known.
        thorough = generator.random() < _THOROUGH_SHARE
        planner = Periodic(
            effort=min(max(rows / (_THOROUGH_ROUNDS if thorough else _QUICK_ROUNDS), 0.02), 1.0),
            start=None if start is None else ActionSequence.tiled(start, len(start)),
        )
        problem = Problem.of(draw.response, _ENDLESS, self._action_set, history)
        lags = max(_memory(problem, _UNPLANNED / (100 + rows)), 1)
        plan = planner.solve(problem.cut(lags), generator).sequence
        if self._known:
            last_turn = rounds.actions[-len(self._known[(known @ draw.mean).argmax()]) :]
            if self._action_set.contains(last_turn).all():
                worth = partial(_worth, problem, draw.response, history, _LOOKAHEAD * longest)
                plan = max(ActionSequence.tiled(last_turn, _ENDLESS), plan, key=worth)
        self.outlook = _outlook(problem, plan.cycle, draw)
        length = _trial_length(draw, self._remember(plan.cycle, known, draw), _TRIAL_PRECISION)
        return plan, max(length, int(longest * _TRIAL_SHARE_A_LEVER * self._action_set.levers))

    def _spot_check(self, rounds: Rounds) -> int:
        """The random rounds that are due, since a wrong model can fit a few cycles by chance."""
        rows, levers = len(rounds.known), self._action_set.levers
        length = min(levers - 1, _LONGEST_CHECK)
        due = max(_CHECK_GROWTH * max(self._checked, _FIRST_CHALLENGE), length / _CHECK_SHARE)
        # With two levers, the challenges try much of what there is.
        if levers > 2 and rows >= due:
            self._checked = rows
            return length
        wanted = min(_VARIETY * math.log(rows), self._action_set.size**_STRETCH / 2)
        hashes = window_hashes(rounds.actions[self._learner.lags :], _STRETCH - 1)
        return _SHORTEST_BLOCK * (rows > _FIRST_CHALLENGE and len(np.unique(hashes)) < wanted)

    def _remember(self, cycle: Floats, known: Floats, draw: Draw) -> float:
        """Add a cycle to the best few known, and say how much is in doubt between it and their best."""
        (weights,), ranked = draw.weights([cycle]), np.argsort(-known @ draw.mean, kind="stable")
        change = weights - (known[ranked[0]] if len(known) else weights)
        tolerance = 1e-6 * np.abs(weights).max()
        others = [self._known[place] for place in ranked if np.abs(known[place] - weights).max() > tolerance]
        self._known = [*others[:_KNOWN_CYCLES], cycle]
        return max(float(change @ (draw.drawn - draw.mean)), float(draw.errors(change[None])[0]))

    def _challenge(self, draw: Draw, rows: float, *, drawn_from: bool) -> tuple[ActionSequence, int] | None:
        """A trial of the short cycle with the highest upper confidence bound, if that beats the best."""
        if rows <= _FIRST_CHALLENGE or not self._known:
            return None
        known, weights = np.split(draw.weights([*self._known, *self._short_cycles]), [len(self._known)])
        weights -= known[(known @ draw.mean).argmax()]
        gains, errors = weights @ draw.mean, draw.errors(weights)
        # Those near the best are left to the draws, if they come from this posterior.
        far = gains < -0.8 * errors if drawn_from else np.abs(gains) + errors > self._material
        hopes = np.where(far, gains + math.sqrt(_REACH * math.log(rows / _FIRST_CHALLENGE)) * errors, 0)
        place = int(hopes.argmax())
        if hopes[place] * rows <= _DETOUR * self._material / _MATERIAL:
            return None
        length = max(_trial_length(draw, errors[place], _CHALLENGE_PRECISION), _SHORTEST_CHALLENGE)
        return ActionSequence.tiled(self._short_cycles[place], _ENDLESS), length

    @cached_property
    def _short_cycles(self) -> list[Floats]:
        """The constant and the alternating cycles, or a sample of them.

        They collect the whole of a slow real pole, which other cycles say little about.
        """
        action_set = self._action_set
        if action_set.size > _SHORT_CYCLES:
            return list(action_set.sample(_SHORT_CYCLES // 8, stream(self._seed, 2))[:, None])
        pairs = itertools.combinations(action_set.vectors, 2) if action_set.size**2 <= _SHORT_CYCLES else ()
        return [*action_set.vectors[:, None], *map(np.array, pairs)]


def _worth(
    problem: Problem, response: Response, history: Floats, rounds: float, plan: ActionSequence
) -> float:
    """What a plan earns over `rounds` and a little longer, so that changing over to it has its price."""
    rate = problem.rate(plan.cycle)
    surplus = np.cumsum(response.rewards(plan.expand(0, 2 * _SETTLING), history) - rate)
    return float(surplus[_SETTLING:].mean() + rate * (rounds + _SETTLING))


def _memory(problem: Problem, share: float) -> int:
    """The lags after which only that share of the carry-over is left."""
    tail = tail_sums(np.abs(problem.markov).sum(axis=(1, 2)))
    return int(np.count_nonzero(tail > share * tail[:1].sum()))


def _outlook(problem: Problem, cycle: Floats, draw: Draw) -> Outlook:
    memory = max(_memory(problem, _FORGOTTEN), _LEAST_MEMORY)
    gain = abs(problem.rate(cycle) - problem.rate(problem.action_set.mean[None]))
    return Outlook(memory, gain + 1e-8 * problem.round_scale + 1e-290, math.sqrt(draw.noise_variance))


def _trial_length(draw: Draw, doubt: float, precision: float) -> int:
    if doubt**2 * _ENDLESS <= draw.noise_variance:
        return _ENDLESS
    return max(int(precision * draw.noise_variance / doubt**2), _SHORTEST_TRIAL)
