"""A run of `ThompsonSampling` or `KalmanPlanning`: its blocks, its feedback and its watch for change."""

import math
import sys
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from latent_bandits.base.arrays import Floats
from latent_bandits.base.seeds import stream
from latent_bandits.base.threads import single_threaded_blas
from latent_bandits.estimation.online.draws import Draw, Rounds
from latent_bandits.estimation.online.learner import Notice, OnlineLearner
from latent_bandits.model.action_sets import ActionSet, as_action_set
from latent_bandits.model.response import Response
from latent_bandits.model.sequence import ActionSequence
from latent_bandits.model.system import System
from latent_bandits.policies.draw_plans import ENDLESS, DrawPlanner, PlanTraits
from latent_bandits.policies.feedback import Controller, FilterFeedback, RewardFeedback
from latent_bandits.policies.probing import Check
from latent_bandits.policies.protocol import Checkpoint, Past
from latent_bandits.policies.rounds import as_max_rounds, as_rounds, random_play

RANDOM_START, GROWTH = 6, 0.12
_SHORTEST_BLOCK = 2
# Feedback earns about a percent where the rewards foretell this share of what planning gains.
_WORTH_REACTING = 0.2
# A filter has forgotten how it started after this many rounds.
_FILTERED = 2000
# How often a change is looked for within a block, and in how many of the latest rounds.
_LEAST_WATCH, _WATCH_SHARE, _WATCHED = 24, 1 / 60, 1024


class SamplingAgent:
    """With a `checkpoint` it gives whole blocks. Otherwise it gives parts, and looks for a change after each.

    Given a `system`, it acts on that and learns nothing until the system has changed.
    """

    def __init__(
        self,
        action_set: ActionSet,
        seed: int,
        checkpoint: Checkpoint | None = None,
        *,
        growth: float = GROWTH,
        max_lags: int | None = None,
        robust: bool = True,
        confirmed: ArrayLike = (),
        system: System | None = None,
    ) -> None:
        self._action_set, self._growth, self._seed, saved = action_set, growth, seed, checkpoint or {}
        self._learner = OnlineLearner(action_set, max_lags, robust, saved.get("learner"), confirmed)
        self._planner = DrawPlanner(action_set, [np.array(cycle) for cycle in saved.get("cycles", [])])
        self._check = Check(action_set, self._learner.lags, saved.get("debt", 0.0), saved.get("checked", 0))
        self._outlook = PlanTraits(*saved["traits"]) if saved.get("traits") else None
        # Whether probing the state paid in the last rehearsal, and the rewards that there were by then.
        self._rehearsal: tuple[bool, int] = tuple(saved.get("rehearsal", (False, 0)))
        self._block, self._block_start, self._block_end = ActionSequence.listed(action_set.mean[None]), 0, 0
        self._watchful, self._next_watch = checkpoint is None, 0
        self._controller: Controller | None = None
        self._on_a_draw, self._imported = system is None, 0
        self._given = system is not None and not self._learner.changes
        if system is not None and self._given:
            self._controller = FilterFeedback(system, as_action_set(action_set, system.levers), seed)
            self._block_end = self._next_watch = sys.maxsize

    @classmethod
    def resumed(cls, action_set: ActionSet, past: Past, seed: int, **settings: Any) -> Self:
        """Go on with a run.

        Args:
            action_set: What each round may play.
            past: The rounds so far, and the last agent's checkpoint.
            seed: The same all through the run.
            **settings: The policy's.

        Returns:
            The agent after those rounds.
        """
        saved = past.checkpoint or {}
        if (learnt := saved.get("learner")) and (
            before := saved.get("imported", past.imported)
        ) < past.imported:
            # The rounds of a log that was added since come before the run's own.
            changes = [own + (past.imported - before) * (own >= before) for own in learnt["changes"]]
            saved = saved | {"learner": learnt | {"changes": changes}}
        agent = cls(action_set, seed, saved, confirmed=past.log.confirmed_rewards, **settings)
        agent._imported = past.imported
        agent.tell(past.log.actions, past.log.usable_rewards)
        return agent

    @property
    def estimate(self) -> Response | None:
        """The likeliest response given all rounds told that still count. None before any reward."""
        with single_threaded_blas():
            draw = self._learner.aside(stream(self._seed, 4))
            return draw.estimate() if draw else None

    @property
    def prior(self) -> str | None:
        """The name of the prior last drawn from, such as "low-order"."""
        return self._learner.prior

    @property
    def system(self) -> System | None:
        """The model whose state it reacts to, or None while it reacts to none."""
        return feedback.system if (feedback := self._filter_feedback()) else None

    @property
    def state(self) -> Floats | None:
        """The mean of the next round's state given all rewards so far, in the basis of `system`."""
        return feedback.mean.copy() if (feedback := self._filter_feedback()) else None

    @property
    def notices(self) -> list[Notice]:
        """The wild rewards and the changes that it has seen, and whether its model does not fit."""
        traits = self._outlook
        misfit = traits and self._learner.misfit(traits.memory, traits.noise, traits.gain)
        return self._learner.notices() + ([misfit] if misfit else [])

    def ask(self, max_rounds: int) -> Floats:
        now, most = self._learner.trajectory.rounds, as_max_rounds(max_rounds)
        if now >= min(self._block_end, self._next_watch):
            counted = now - self._learner.first_round
            interval = max(int(_WATCH_SHARE * counted), _LEAST_WATCH)
            with single_threaded_blas():
                ended = now >= self._block_end
                if self._surprised(counted if ended else max(_WATCHED, 4 * interval)) or ended:
                    self._block, length = self._next_block(now)
                    self._block_start, self._block_end = now, now + length
            self._next_watch = now + interval if self._watchful else self._block_end
        if self._controller is not None:
            return self._controller.action()
        stop = min(now + most, self._block_end, self._next_watch)
        return self._block.expand(now - self._block_start, stop - self._block_start)

    def tell(self, actions: ArrayLike, rewards: ArrayLike) -> None:
        told, first = as_rounds(actions, rewards, self._action_set.levers), self._learner.trajectory.rounds
        self._learner.trajectory.add(*told)
        if self._controller is not None and (place := self._controller.advance(*told)) is not None:
            # A model that was learnt may merely be wrong, which the next draw will show.
            self._block_end = 0
            if self._given:
                self._start_afresh(first + place + 1)

    def response_to_plan_on(self) -> Response | None:
        """For a study that plans within rules.

        Returns:
            A draw from the posterior, or None while it plays at random, probes or acts on a given system.
        """
        if not self._on_a_draw or len(self._learner.rounds().known) < RANDOM_START:
            return None
        with single_threaded_blas():
            draw = self._learner.aside(stream(self._seed, 3, self._learner.trajectory.rounds))
        return draw.response if draw else None

    def checkpoint(self) -> Checkpoint:
        """What a resumed agent needs beside the log.

        Returns:
            Where each prior's last draw ended, the best cycles known, and the debt of the check.
        """
        return {
            "learner": self._learner.checkpoint(),
            "cycles": [cycle.tolist() for cycle in self._planner.cycles],
            "debt": self._check.debt,
            "checked": self._check.checked,
            "traits": self._outlook and list(self._outlook),
            "rehearsal": list(self._rehearsal),
            "imported": self._imported,
        }

    def _filter_feedback(self) -> FilterFeedback | None:
        if not self._block_end:  # all its rounds were told from a log, and nothing is drawn yet
            self.ask(1)
        return self._controller if isinstance(self._controller, FilterFeedback) else None

    def _surprised(self, latest: int) -> bool:
        """Whether the `latest` rounds call for a new draw, be it that the system has changed."""
        if not (traits := self._outlook):
            return False
        generator = stream(self._seed, 5, self._learner.trajectory.rounds)
        surprised, first = self._learner.watch(latest, traits.memory, traits.gain, generator)
        if first is not None:
            self._start_afresh(first)
        return surprised

    def _start_afresh(self, first: int) -> None:
        self._learner.start_afresh(first)
        self._check, self._rehearsal = Check(self._action_set, self._learner.lags), (False, 0)
        self._outlook, self._controller, self._given = None, None, False

    def _next_block(self, now: int) -> tuple[ActionSequence, int]:
        """Its actions, unless it sets a controller, and its length."""
        learner, rounds, generator = self._learner, self._learner.rounds(), stream(self._seed, 1, now)
        rows, self._controller, self._on_a_draw = len(rounds.known), None, False
        if rows >= RANDOM_START and (retrial := learner.retrial(rounds)):
            return ActionSequence.tiled(retrial[0][None], ENDLESS), min(retrial[1], rows // 4 + 1)
        # Until some reward differs, as before a first click, no action is known to be better than another.
        if rows < RANDOM_START or not np.ptp(rounds.known):
            stop = now + (RANDOM_START - rows if rows < RANDOM_START else self._longest(rows))
            return ActionSequence.listed(random_play(self._action_set, self._seed, now, stop)), stop - now
        if traits := self._outlook:
            again = learner.replay(traits.memory, traits.gain, stream(self._seed, 6, now))
            if again is not None:
                return ActionSequence.listed(again), len(again)

        draw, self._on_a_draw = learner.draw(rounds, generator), True
        longest = self._longest(learner.standing)
        if draw.forecaster is not None:
            block = self._round_by_round(draw, rounds, longest, generator)
            return self._checked(block, longest, draw, rounds, generator)
        plan = self._planner.plan(draw, learner.trajectory.actions(0), rows, longest, generator)
        self._outlook = plan.traits
        if draw.system is None or draw.foretold < _WORTH_REACTING * plan.traits.gain:
            return self._checked(plan.sequence, plan.rounds, draw, rounds, generator)
        if (place := self._react(draw.system(), plan.sequence.cycle, rounds)) is not None:
            self._start_afresh(now - place // 4)
            return self._next_block(now)
        return plan.sequence, longest

    def _longest(self, rounds: int) -> int:
        """The length of a full block after so many."""
        return max(int(self._growth * rounds), _SHORTEST_BLOCK)

    def _checked(
        self, block: ActionSequence, length: int, draw: Draw, rounds: Rounds, generator: np.random.Generator
    ) -> tuple[ActionSequence, int]:
        """The block, or a probe if one is due."""
        if self._outlook:
            probe = self._check.probe(
                rounds, self._planner.cycles[0], draw.response, self._outlook, generator
            )
            if probe is not None:
                self._on_a_draw = False
                return ActionSequence.listed(probe), len(probe)
        return block, length

    def _round_by_round(
        self, draw: Draw, rounds: Rounds, length: int, generator: np.random.Generator
    ) -> ActionSequence:
        """Where no action carries over there is nothing to plan, and each round has its own draw."""
        action_set, forecaster, effects = self._action_set, draw.forecaster, draw.estimate().additive[:1]
        assert forecaster is not None
        best, noise = action_set.best_for(effects), math.sqrt(draw.noise_variance)
        self._planner.cycles = [best, *(own for own in self._planner.cycles[:2] if len(own) > 1)]
        if not forecaster.lags:
            self._outlook = PlanTraits(0, 1, float(effects[0] @ (best[0] - action_set.mean)) + 1e-290, noise)
            return ActionSequence.listed(action_set.best_for(forecaster.draws(length, generator)[:, :-1, 0]))
        self._outlook, self._controller = None, RewardFeedback(forecaster, action_set, generator)
        self._controller.advance(
            rounds.played[-4 * forecaster.lags :], rounds.rewards[-4 * forecaster.lags :]
        )
        return ActionSequence.listed(best)

    def _react(self, system: System, cycle: Floats, rounds: Rounds) -> int | None:
        """Act on the state from now on. Gives the rounds since even this new fit has failed, if it has."""
        (probing, rehearsed), rows = self._rehearsal, len(rounds.known)
        due = rows >= 2 * rehearsed
        controller = FilterFeedback(system, self._action_set, self._seed, cycle, None if due else probing)
        self._rehearsal = (controller.probing, rows) if due else self._rehearsal
        # Under feedback no stretch of actions comes twice, so the filter watches for a change.
        self._outlook, self._controller, latest = None, controller, rounds.rewards[-_FILTERED:]
        place = controller.advance(rounds.played[-_FILTERED:], latest)
        return None if place is None or place < 0.75 * len(latest) else len(latest) - place
