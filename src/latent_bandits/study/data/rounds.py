"""What is known of a round, and the rule by which more becomes known."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeVar

import numpy as np

from latent_bandits.base.errors import InputError
from latent_bandits.study.data.settings import StudySettings

Action = tuple[float, ...]
Controls = dict[str, float | str]
# For each control, the values under which the reward is always 0.
Closures = dict[str, list[float | str]]

# The series of the study's own rounds, and of a dated log that leads up to them.
OWN, OWN_NAME = "", "the study"
SERIES = "series"
WILD, CHANGE, SHIFT = "wild", "change", "shift"
# A spreadsheet keeps 15 digits.
_ROUNDING = 1e-14

T = TypeVar("T")


@dataclass(frozen=True)
class Round:
    """One round, or what has just been told of it. None is not known.

    Attributes:
        series: The trajectory that it belongs to. Lags never reach from one to another.
        played: The action that the user reported, which overrules `issued`.
        available: Whether the levers could act.
        probability: That with which `issued` was chosen, if the policy can give it.
        confirmed: Whether the user vouches for the reward.
        amendment: How many the settings had had when it was issued.
    """

    series: str
    number: int
    issued: Action | None = None
    played: Action | None = None
    reward: float | None = None
    controls: Controls = field(default_factory=dict)
    available: bool = True
    probability: float | None = None
    confirmed: bool = False
    amendment: int = 0

    @property
    def action(self) -> Action:
        action = self.played or self.issued
        assert action is not None
        return action

    def is_logged(self, settings: StudySettings) -> bool:
        """Whether it comes from an added log."""
        return self.number < 0 or (self.series != OWN and settings.columns.unit is None)

    def updated(self, told: "Round") -> "Round":
        return replace(
            self,
            played=told.played or self.played,
            reward=self.reward if told.reward is None else told.reward,
            controls=self.controls | told.controls,
            available=self.available and told.available,
            confirmed=told.confirmed or (self.confirmed and told.reward in (None, self.reward)),
        )

    def restored(self, told: "Round") -> "Round":
        """`told` with this round's own numbers, where it has an empty cell or differs only by rounding."""
        return replace(
            told,
            played=told.played and tuple(map(_unrounded, told.played, self.action)),
            reward=_unrounded(told.reward, self.reward),
            controls={
                name: _unrounded(own, self.controls.get(name, own)) for name, own in told.controls.items()
            },
        )


def _unrounded(told: T, known: T) -> T:
    if isinstance(told, float) and isinstance(known, float):
        return known if math.isnan(told) or math.isclose(told, known, rel_tol=_ROUNDING) else told
    return told


class Anomaly(NamedTuple):
    """A wild reward, or the first round after a change, which belongs to no series."""

    series: str
    number: int
    cause: str


@dataclass(frozen=True)
class Conflict:
    """Two values for one column of a round, in the user's words."""

    column: str
    old: float | str
    new: float | str

    def refusal(self, where: str, remedy: str) -> InputError:
        return InputError(
            f"The {self.column} of {where} was told as {self.old} and now as {self.new}, so nothing was "
            f"stored. {remedy}"
        )


def conflicts(known: Round, told: Round, settings: StudySettings) -> Iterator[Conflict]:
    """Where `told` contradicts what was told before."""
    if known.reward is not None and told.reward is not None and known.reward != told.reward:
        yield Conflict(settings.columns.reward, known.reward, told.reward)
    if known.played and told.played and not np.array_equal(known.played, told.played, equal_nan=True):
        old, new = (
            settings.vocabulary.frame(np.nan_to_num([own.played])).to_dict("records")[0]
            for own in (known, told)
        )
        yield from (
            Conflict(str(name), old.get(name, "none"), new.get(name, "none"))
            for name in settings.columns.actions
            if old.get(name) != new.get(name)
        )
    for name, value in told.controls.items():
        if known.controls.get(name, value) != value:
            yield Conflict(name, known.controls[name], value)
