"""A study's policy at work. No agent outlives a command, so each block has one of its own."""

import json
import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from latent_bandits.base.arrays import Floats
from latent_bandits.base.errors import InputError
from latent_bandits.base.seeds import stream
from latent_bandits.estimation.fit import named_estimator
from latent_bandits.estimation.online.learner import Notice, change_notice, misfit_notice
from latent_bandits.estimation.result import Fit
from latent_bandits.fitting.learn import ModelOptions
from latent_bandits.model.log import Log, unit_means
from latent_bandits.model.response import Response
from latent_bandits.planning.planners import as_planner, solve
from latent_bandits.planning.problem import Problem
from latent_bandits.policies.explore_then_commit import ExploreThenCommit
from latent_bandits.policies.names import named_policy
from latent_bandits.policies.protocol import (
    Agent,
    Checkpoint,
    Past,
    PlansOnResponse,
    Policy,
    RandomPlay,
    Resumable,
    StartsAtRandom,
    agent_seed,
    policy_name,
)
from latent_bandits.policies.rounds import asked_block, check_allowed
from latent_bandits.study.asking.rules import within_rules
from latent_bandits.study.asking.sampler import Exploration
from latent_bandits.study.data.panel import PanelData
from latent_bandits.study.data.rounds import CHANGE, OWN, WILD, Anomaly, Round
from latent_bandits.study.data.settings import StudySettings
from latent_bandits.study.storage.ledger import ActionBlock, Snapshot
from latent_bandits.switchback.sizing import rounds_to_detect
from latent_bandits.tables.logbook import Logbook
from latent_bandits.text import studies as text

# A block at most doubles the history, so that even a policy that commits comes to see the late rewards.
_SHORTEST_CAP, _LONGEST_CAP = 64, 4096
# How long an effect is taken to last without a fit, and at the least: a dull log shows too little.
_USUAL_WARM_UP, _LEAST_WARM_UP = 7, 3
_TRIAL_SECONDS, _TRIALS_OF_A_LEVEL = 0.01, 3
# The key of a random stream.
_TRIAL = 11
_LOG = logging.getLogger("latent_bandits")


def check_policy(settings: StudySettings, own: Policy | None) -> None:
    """Refuse now what would fail at a later `ask`."""
    (policy := _policy(settings, own)).start(allowed := settings.action_set(), settings.horizon)
    _check_planner(settings, policy)
    if settings.rules:
        within_rules(settings, [], 0, allowed.mean[None], None)


def next_block(
    settings: StudySettings,
    own: Policy | None,
    rounds: Sequence[Round],
    warm_up: int | None,
    last: ActionBlock | None,
    first: int,
) -> tuple[ActionBlock, list[Anomaly]]:
    """The policy's actions from round `first` on, and what it passed over among the `rounds` so far."""
    checkpoint = None if last is None else last.checkpoint
    policy, action_set = _policy(settings, own), settings.action_set()
    try:
        _check_planner(settings, policy)
    except InputError as error:  # a policy's settings are fixed, so this must not stop a stored study
        assert isinstance(policy, ExploreThenCommit)
        _LOG.warning(text.planner_replaced(str(error)))
        policy = replace(policy, planner="auto")
    horizon = _horizon(settings, rounds, first)
    most = min(
        max(len(rounds), _SHORTEST_CAP), _LONGEST_CAP, (settings.horizon or first + _LONGEST_CAP) - first
    )
    log = agents_log(settings, rounds, warm_up, adjusted=True)
    agent: Agent | None = None
    if own is None and len(trial := _trial_of_new_levels(settings, rounds, first)):
        actions = trial[:most]
    elif isinstance(policy, Resumable):
        past = Past(log, sum(known.is_logged(settings) for known in rounds), checkpoint)
        agent = resumed = policy.resume(action_set, past, horizon, agent_seed(settings.seed))
        actions = asked_block(policy, agent, most, action_set.levers, first)
        checkpoint = _storable(policy, resumed.checkpoint())
    else:
        # Under one seed, every fresh agent would repeat the random choices of the first.
        agent = policy.start(action_set, horizon, stream(settings.seed, first))
        if len(log):
            agent.tell(log.actions, log.usable_rewards)
        actions = asked_block(policy, agent, most, action_set.levers, first)
    check_allowed(policy, action_set, actions, first)
    if settings.rules:
        response = agent.response_to_plan_on() if isinstance(agent, PlansOnResponse) else None
        actions = within_rules(settings, rounds, first, actions, response)
    return ActionBlock(first, list(map(tuple, actions.tolist())), checkpoint), _passed_over(agent, rounds)


def _trial_of_new_levels(settings: StudySettings, rounds: Sequence[Round], first: int) -> Floats:
    """Just after an amendment, a few random actions with each level that was never played.

    An agent that has a long history no longer plays at random, and may never come to doubt them.
    """
    allowed, since = settings.action_set(), rounds[-1].amendment if rounds else len(settings.amendments)
    if not any(own.widens for own in settings.amendments[since:]):
        return np.zeros((0, allowed.levers))
    played, generator = np.array([known.action for known in rounds]), stream(settings.seed, _TRIAL, first)
    drawn = allowed.sample(_LONGEST_CAP, generator)
    trials = [
        drawn[drawn[:, lever] == level][:_TRIALS_OF_A_LEVEL]
        for lever, levels in enumerate(allowed.levels)
        for level in np.setdiff1d(levels, played[:, lever])
    ]
    # As many others give them something to be compared with.
    return generator.permutation(np.vstack([*trials, drawn[::-1][: sum(map(len, trials))]]))


def exploration_of_agent(settings: StudySettings, own: Policy | None, snapshot: Snapshot) -> Exploration:
    """How many more rewards the policy wants before it stops playing at random."""
    policy = None if settings.own_policy and own is None else _policy(settings, own)
    if not isinstance(policy, StartsAtRandom):
        return Exploration(RandomPlay().over, 0)
    rounds = snapshot.panel.rounds(settings)
    past = Past(
        agents_log(settings, rounds, snapshot.warm_up, adjusted=False),
        sum(known.is_logged(settings) for known in rounds),
    )
    horizon = _horizon(settings, rounds, snapshot.next_round)
    if (left := policy.random_rounds_left(settings.action_set(), past, horizon)) == 0:
        return Exploration(policy.random_play.over, 0)
    words = text.ALWAYS_RANDOM if left is None else text.random_until(left, policy.random_play.afterwards)
    return Exploration(f"{words} {text.length_of_a_test(rounds_to_detect(1), rounds_to_detect(0.25))}", left)


def _policy(settings: StudySettings, own: Policy | None) -> Policy:
    return named_policy(settings.policy, settings=settings.policy_settings) if own is None else own


def _check_planner(settings: StudySettings, policy: Policy) -> None:
    """Whether the planner that explore-then-commit was given takes a problem of the size that will come."""
    if isinstance(policy, ExploreThenCommit) and isinstance(policy.planner, str) and policy.planner != "auto":
        allowed, horizon = settings.action_set(), settings.horizon or 1
        explored, lags = policy.schedule(horizon)
        response = Response(np.ones((lags, allowed.levers, allowed.levers)))
        problem = Problem.of(response, max(horizon - explored - 1, 1), allowed, None)
        solve(as_planner(policy.planner), problem, 0, time_limit=_TRIAL_SECONDS)


def _storable(policy: Policy, checkpoint: Checkpoint) -> Checkpoint:
    """As it comes back from the file."""
    try:
        stored: Checkpoint = json.loads(json.dumps(checkpoint))
    except (TypeError, ValueError) as error:
        raise InputError(
            f"A checkpoint must be data that JSON can hold, but that of {policy_name(policy)} is not: "
            f"{error}."
        ) from None
    return stored


def _passed_over(agent: Agent | None, rounds: Sequence[Round]) -> list[Anomaly]:
    """From the notices that the library's agents keep, in which a round is a place in `rounds`."""
    notices = [own for own in getattr(agent, "notices", None) or () if isinstance(own, Notice) and rounds]
    places = [rounds[min(notice.round, len(rounds) - 1)] for notice in notices]
    return [
        Anomaly(known.series, known.number, CHANGE if notice == change_notice(notice.round) else WILD)
        for notice, known in zip(notices, places, strict=True)
        if notice != misfit_notice(notice.round)
    ]


def _horizon(settings: StudySettings, rounds: Sequence[Round], first: int) -> int | None:
    """As an agent counts it: imported rounds are part of its run, and skipped ones are not."""
    return None if settings.horizon is None else len(rounds) + settings.horizon - first


def agents_log(
    settings: StudySettings, rounds: Sequence[Round], warm_up: int | None, *, adjusted: bool
) -> Log:
    """What an agent learns from. If `adjusted`, rewards are net of costs, controls and series' baselines.

    An agent takes all that it is told for one stretch. So the first rounds after a break, whose real past is
    unknown, get the weight 0. Only a study that opens its own history starts from rest.
    """
    if not rounds:
        return Log.of(np.zeros((0, len(settings.vocabulary.names))), [])
    book = PanelData.of(settings, rounds).logbook(settings)
    log = book.log
    settled = log.age >= (warm_up or _USUAL_WARM_UP)
    if (rounds[0].series, rounds[0].number) == (OWN, 0):
        settled |= log.age == np.arange(len(log))
    rewards = log.rewards
    if adjusted:
        rewards = rewards - log.actions @ settings.costs_in_reward
        # Fitted together with the levers, a control takes none of the effect of a lever that moves with it.
        if (log.controls.size or book.unit_names) and (fit := _fitted(book)):
            settled &= ~fit.predictor.closed(log.controls)
            rewards -= (log.controls - fit.control_means) @ fit.control_effects
            baselines = unit_means(fit.predictor.levels(log.units, log.times), log.units)[log.units]
            rewards -= baselines - baselines.mean()
    return replace(log, rewards=rewards, weights=settled.astype(np.float64))


def fitted_warm_up(settings: StudySettings, rounds: Sequence[Round]) -> int:
    """How many rounds an effect lasts in `rounds`."""
    fit = _fitted(PanelData.of(settings, rounds).logbook(settings))
    return _USUAL_WARM_UP if fit is None else max(fit.lags, _LEAST_WARM_UP)


def _fitted(book: Logbook) -> Fit | None:
    try:
        return named_estimator().fit(book.log, book.vocabulary.names, ModelOptions().knowledge(book))
    except InputError:  # too few rewards, or no lever has moved yet
        return None
