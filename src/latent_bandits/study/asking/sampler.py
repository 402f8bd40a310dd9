"""What a sampler is: the part of a study that turns its policy into actions for the rounds that are due.

In a round that is known to be closed, every sampler buys nothing that the rules do not force.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from latent_bandits.base.arrays import Bools, Floats
from latent_bandits.model.action_sets import Menu, nearest_actions
from latent_bandits.policies.protocol import Policy
from latent_bandits.study.asking.budget import Purse
from latent_bandits.study.asking.request import DueRounds
from latent_bandits.study.data.rounds import Action, Anomaly, Round
from latent_bandits.study.data.settings import StudySettings
from latent_bandits.study.data.summaries import Summaries
from latent_bandits.study.storage.ledger import ActionBlock, Ledger, Pace, Snapshot, StoredFit, StudyFile


@dataclass(frozen=True)
class Decision:
    """A sampler's answer to one ask.

    Attributes:
        rounds: The new ones, with their actions.
        blocks: Those that the units' agents have chosen or changed.
        fit: What was fitted anew.
        passed_over: What was not learnt from. None if nothing was learnt anew.
        paces: The shared budget's, by the first round that each serves.
        summaries: Those that have moved on, with their units' names and their epoch.
        purse: The shared budget after these rounds.
    """

    rounds: Sequence[Round] = ()
    blocks: Mapping[str, ActionBlock] = field(default_factory=dict)
    fit: StoredFit | None = None
    passed_over: Sequence[Anomaly] | None = None
    paces: Mapping[int, Pace] = field(default_factory=dict)
    summaries: Sequence[tuple[list[str], str, Summaries]] = ()
    purse: Purse | None = None


class Exploration(NamedTuple):
    """How a study explores, for its status.

    Attributes:
        rewards_left: About how many more rewards random play will take. None if it never ends.
        random_share: The share of the actions that is drawn at random, if the policy can give it.
    """

    words: str
    rewards_left: int | None
    random_share: float | None = None


class Sampler(ABC):
    """One is made for each ask. It reads the file when it is made, and thinks in `decide`, with no lock.

    Wherever it takes a `policy`, that is the user's own object, or None if the study runs one by name.
    """

    @abstractmethod
    def __init__(self, file: StudyFile, policy: Policy | None, ledger: Ledger, due: DueRounds) -> None: ...

    @abstractmethod
    def decide(self) -> Decision:
        """Choose an action for each round that is new."""

    @classmethod
    @abstractmethod
    def check(cls, settings: StudySettings, policy: Policy | None) -> None:
        """Refuse, as a study is created, what would fail at a later ask."""

    @classmethod
    @abstractmethod
    def exploration(
        cls, settings: StudySettings, policy: Policy | None, snapshot: Snapshot, changed_at: float
    ) -> Exploration:
        """As the study stands, whose levers' effects last changed in round `changed_at`."""


def cheapest(settings: StudySettings, actions: Floats, viable: Bools) -> Bools:
    """Of each row's `viable` actions, those that cost least, and of them those that use the levers least."""
    for burden in (actions @ weights for weights in _burdens(settings)):
        viable = viable & np.isclose(
            burden, np.where(viable, burden, np.inf).min(axis=1, keepdims=True), atol=0
        )
    return viable


def when_closed(settings: StudySettings, action: Action) -> Action:
    """The cheapest allowed action that is nearest to `action`."""
    if not isinstance(allowed := settings.action_set(), Menu):
        return tuple(np.where(np.any(_burdens(settings), axis=0), allowed.bounds[0], action).tolist())
    viable = cheapest(settings, allowed.vectors, np.ones((1, allowed.size), dtype=bool))
    return tuple(allowed.vectors[nearest_actions(allowed.vectors, viable, np.array([action]))[0]].tolist())


def _burdens(settings: StudySettings) -> tuple[Floats, Floats]:
    """What a unit of each lever costs, and its share of full use. An arm cannot rest, nor can a price."""
    low, high = settings.action_set().bounds
    rests = (low == 0) & (high > 0)
    rests[[lever for group in settings.vocabulary.arm_groups for lever in group]] = False
    return np.maximum(settings.limits.costs, 0.0), rests / np.where(rests, high, 1)
