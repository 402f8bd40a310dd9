"""A run of Kalman planning: Thompson sampling until feedback can pay, and afresh after each change."""

from numpy.typing import ArrayLike

from latent_bandits.base.arrays import Floats
from latent_bandits.base.seeds import as_entropy, stream
from latent_bandits.estimation.online.learner import Notice, change_notice, wild_notice
from latent_bandits.estimation.outliers import wild_rewards
from latent_bandits.estimation.state_space.identify import MAX_LEVERS
from latent_bandits.estimation.state_space.kernels import WILD
from latent_bandits.model.action_sets import ActionSet, as_action_set
from latent_bandits.model.system import System
from latent_bandits.policies.kalman_controller import Controller
from latent_bandits.policies.kalman_learner import Learner
from latent_bandits.policies.protocol import Checkpoint
from latent_bandits.policies.rounds import as_max_rounds, as_rounds, random_play
from latent_bandits.policies.thompson import ThompsonSampling
from latent_bandits.policies.thompson_agent import SamplingAgent

# A model that the next refit replaces does not merit the planner's whole search.
_LEARNING_EFFORT = 0.2


class KalmanAgent:
    """A run of `KalmanPlanning`. With a `checkpoint`, it is then told all the rounds so far."""

    def __init__(
        self,
        system: System | None,
        action_set: ActionSet,
        seed: int,
        checkpoint: Checkpoint | None = None,
        confirmed: ArrayLike = (),
    ) -> None:
        self._confirmed = confirmed
        self._action_set, self._first_seed, self._resumed = action_set, seed, checkpoint is not None
        saved, self._rounds = checkpoint or {}, 0
        self._notices = {place: Notice(place, text) for place, text in saved.get("notices", [])}
        # The rounds before `_first` no longer count, and those before `_watched` have had their verdict.
        self._first, self._watched = saved.get("first", 0), saved.get("watched", 0)
        self._learner: Learner | None = None
        self._sampler: SamplingAgent | None = None
        if system is None or self._first:
            self._begin_learning(saved if "model" in saved else None)
        else:
            self._controller: Controller | None = Controller(
                system, as_action_set(action_set, system.levers), seed
            )

    @property
    def system(self) -> System | None:
        """The current model, or None while feedback would not pay or the evidence is too little."""
        return None if self._controller is None else self._controller.system

    @property
    def state(self) -> Floats | None:
        """The mean of the next round's state given all rewards so far, in the basis of `system`."""
        return None if self._controller is None else self._controller.mean.copy()

    @property
    def notices(self) -> list[Notice]:
        """The wild rewards and the changes that it has seen."""
        seen = [] if self._sampler is None else self._sampler.notices
        later = {self._first + place: Notice(self._first + place, text) for place, text in seen}
        return sorted((later | self._notices).values())

    def ask(self, max_rounds: int) -> Floats:
        most, learner = as_max_rounds(max_rounds), self._learner
        if learner is not None and (now := learner.memory.rounds) >= learner.random_from:
            if self._sampler is not None:
                return self._sampler.ask(most)
            return random_play(self._action_set, self._seed, now, min(now + most, learner.next_fit))
        assert self._controller is not None
        return self._controller.action()

    def tell(self, actions: ArrayLike, rewards: ArrayLike) -> None:
        played, earned = as_rounds(actions, rewards, self._action_set.levers)
        first, self._rounds = self._rounds, self._rounds + len(earned)
        if first < self._first:
            played, earned, first = played[self._first - first :], earned[self._first - first :], self._first
        if self._controller is not None and (verdicts := self._controller.filter.screen(played, earned)):
            for place, verdict in verdicts:
                if verdict == WILD:
                    self._note(wild_notice(first + place, earned[place]))
                elif first + place >= self._watched and self._action_set.levers <= MAX_LEVERS:
                    self._note(change_notice(self._rounds))
                    self._first = self._rounds
                    self._begin_learning(None)
                    return
        if self._sampler is not None:
            self._sampler.tell(played, earned)
        if (learner := self._learner) is not None:
            learner.memory.add(played, earned)
            if learner.memory.rounds >= learner.next_fit and (
                not self._sampler or self._sampler.between_blocks
            ):
                self._review(learner)

    def checkpoint(self) -> Checkpoint:
        """What a resumed agent needs beside the log.

        Returns:
            The model last fitted, when the next random rounds and the next fit are due, and what it has seen.
        """
        own = {"first": self._first, "watched": self._rounds, "notices": [*map(list, self._notices.values())]}
        sampler = {} if self._sampler is None else {"sampler": self._sampler.checkpoint()}
        return own | sampler | ({} if self._learner is None else self._learner.checkpoint())

    def _begin_learning(self, saved: Checkpoint | None) -> None:
        self._seed = as_entropy(stream(self._first_seed, 6, self._first)) if self._first else self._first_seed
        self._learner, self._sampler = Learner(self._action_set, self._seed, saved, self._confirmed), None
        if not self._learner.reacting:
            checkpoint = (saved or {}).get("sampler", {}) if self._resumed else None
            self._sampler = SamplingAgent(
                self._action_set,
                ThompsonSampling.growth,
                None,
                self._seed,
                checkpoint,
                confirmed=self._confirmed,
            )
        self._controller = self._learnt(self._learner)

    def _review(self, learner: Learner) -> None:
        if (sampler := self._sampler) is not None:
            # Rounds that were told and never asked for are a log, which may hold all that a fit needs.
            from_log = sampler.prior is None
            learner.weigh_feedback(sampler)
            if learner.reacting or from_log:
                self._notices, self._sampler = {notice.round: notice for notice in self.notices}, None
            if not from_log:
                return
        learner.refit()
        self._controller = self._learnt(learner)
        # The filter passes over every far reward, but the fit has learnt from those that recur.
        latest = learner.memory.stretches()[-1]
        for place, reward in enumerate(latest.rewards.tolist(), first := self._rounds - len(latest.rewards)):
            if place in self._notices and self._notices[place] == wild_notice(place, reward):
                del self._notices[place]
        for place in wild_rewards(*latest, self._confirmed).tolist():
            self._note(wild_notice(first + place, latest.rewards[place]))

    def _learnt(self, learner: Learner) -> Controller | None:
        if (system := learner.system()) is None:
            return None
        controller = Controller(system, self._action_set, self._seed, _LEARNING_EFFORT)
        controller.filter.screen(*learner.memory.stretches()[-1])
        return controller

    def _note(self, notice: Notice) -> None:
        self._notices.setdefault(notice.round, notice)
