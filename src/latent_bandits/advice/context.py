"""What a model knows of its log beside the fit."""

from typing import Self

from pydantic import Field

from latent_bandits.base.checks import as_array, as_choice, as_number
from latent_bandits.base.documents import Matrix, Record, Vector
from latent_bandits.base.errors import InputError
from latent_bandits.base.formatting import count
from latent_bandits.estimation.result import Fit
from latent_bandits.model.levers import KINDS
from latent_bandits.tables.clock import Clock, round_noun
from latent_bandits.tables.logbook import Layout
from latent_bandits.tables.vocabulary import Vocabulary


class Caveat(Record):
    """A warning.

    Attributes:
        grave: The effects may be wrong by more than any interval shows, so no gain is promised.
    """

    code: str
    text: str
    grave: bool = False


# The code of the warning that the levers may do nothing at all.
NO_EFFECT = "no-holdout-gain"
# That of the warning which quotes rewards that lie far from all the others.
WILD_REWARDS = "wild-rewards"


class Ending(Record):
    """Where the log leaves one unit: the number of its next round, and the actions that still carry over."""

    unit: str | None
    next_round: int = Field(ge=0, le=2**54)
    actions: Matrix


class Practice(Record):
    """What the log did: its mean action, and what it earned a round beyond playing that mean throughout.

    Attributes:
        excess_error: The error of that, as weights on those of the fit's response.
    """

    mean_action: Vector
    excess: float
    excess_error: Vector


class Context(Record):
    """All that a model knows of its log beside the fit.

    Attributes:
        mean_action: Over all rounds. It is assumed wherever an action is unknown.
        practice: That of the unit whose log ends last.
        endings: That unit comes first. A model that has its log needs no others.
        combinations: Every action that was played, if they are few.
        layout: How to read a further table.
    """

    reward: str
    vocabulary: Vocabulary
    control_names: tuple[str, ...]
    clock: Clock | None
    controls_r2: float | None
    caveats: tuple[Caveat, ...]
    notes: tuple[str, ...]
    mean_action: Vector
    practice: Practice
    endings: tuple[Ending, ...] = Field(min_length=1)
    combinations: Matrix | None
    layout: Layout

    @property
    def noun(self) -> str:
        """What one round is called, such as "day"."""
        return round_noun(self.clock)

    @property
    def in_doubt(self) -> bool:
        """Whether a grave warning says that the effects may not be real."""
        return any(caveat.grave for caveat in self.caveats)

    @property
    def shows_no_effect(self) -> bool:
        return any(caveat.code == NO_EFFECT for caveat in self.caveats)

    def without_rewards(self) -> Self:
        """With no warning that quotes a reward, which may be that of any unit."""
        text = f"Some values of {self.reward} are far from all the others. The warnings of the fit name them."
        caveats = [
            own.model_copy(update={"text": text}) if own.code == WILD_REWARDS else own for own in self.caveats
        ]
        return self.model_copy(update={"caveats": tuple(caveats)})

    def check_against(self, fit: Fit) -> None:
        """Refuse a context that does not belong with `fit`, as after an edit by hand."""
        levers, names = fit.response.levers, self.vocabulary.names
        if not len(names) == len(fit.levers) == levers:
            raise InputError(
                f"it must name each of its {count(levers, 'lever')} in the vocabulary and in the fit, "
                f"but names {len(names)} and {len(fit.levers)}."
            )
        for lever in fit.levers:
            as_choice(f"the kind of {lever.name}", lever.kind, KINDS)
            as_array(f"the levels of {lever.name}", lever.levels, (max(len(lever.levels), 1),))
        if len(self.control_names) != len(fit.control_means):
            raise InputError(f"it must name {count(len(fit.control_means), 'control')}.")
        for name in ("observed", "predicted"):
            as_array(f"holdout.{name}", getattr(fit.holdout, name), (len(fit.holdout.rounds),))
        as_array("mean_action", self.mean_action, (levers,))
        as_array("practice.mean_action", self.practice.mean_action, (levers,))
        as_number("practice.excess", self.practice.excess)
        as_array("practice.excess_error", self.practice.excess_error, (fit.uncertainty.errors,))
        if self.combinations is not None:
            as_array("combinations", self.combinations, (max(len(self.combinations), 1), levers))
        for ending in self.endings:
            as_array("an ending's actions", ending.actions, (fit.lags, levers))
