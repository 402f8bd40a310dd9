"""What a sampler is: the part of a study that turns its policy into actions for the rounds that are due."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from latent_bandits.policies.protocol import Policy
from latent_bandits.study.asking.request import DueRounds
from latent_bandits.study.data.rounds import Anomaly, Round
from latent_bandits.study.data.settings import StudySettings
from latent_bandits.study.storage.ledger import ActionBlock, Ledger, Snapshot, StoredFit


@dataclass(frozen=True)
class Decision:
    """A sampler's answer to one ask.

    Attributes:
        rounds: The new ones, with their actions.
        blocks: Those that the units' agents have chosen or changed.
        fits: What was fitted, by the first round that it served.
        passed_over: What was not learnt from. None if nothing was learnt anew.
    """

    rounds: Sequence[Round] = ()
    blocks: Mapping[str, ActionBlock] = field(default_factory=dict)
    fits: Mapping[int, StoredFit] = field(default_factory=dict)
    passed_over: Sequence[Anomaly] | None = None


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
    def __init__(
        self, settings: StudySettings, policy: Policy | None, ledger: Ledger, due: DueRounds
    ) -> None: ...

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
