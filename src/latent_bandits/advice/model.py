"""A fit together with what it takes to plan in the log's own names, units and dates."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
from pydantic import Field

from latent_bandits.advice.caveats import Caveat
from latent_bandits.base.checks import as_array, as_choice, as_number
from latent_bandits.base.documents import Matrix, Record, Vector
from latent_bandits.base.errors import InputError
from latent_bandits.base.files import PathLike
from latent_bandits.base.formatting import count, in_words, score
from latent_bandits.estimation.result import Fit, fit_record, recorded_fit
from latent_bandits.formats.model import ContextRecord, ModelDocument
from latent_bandits.tables.clock import Clock
from latent_bandits.tables.name_matching import folded
from latent_bandits.tables.vocabulary import Vocabulary

if TYPE_CHECKING:
    import pandas as pd

# Where the default levels of each kind of lever come from.
LEVEL_ORIGINS = {
    "discrete": "the levels seen in the log",
    "two-level": "the middles of the two levels seen in the log",
    "continuous": "the log's 10%, 50% and 90% quantiles",
}


class Ending(Record):
    """Where the log leaves one unit: the number of its next round, and the actions that still carry over."""

    unit: str | None
    next_round: int = Field(ge=0, le=2**54)
    actions: Matrix


class Practice(Record):
    """What the log did: its mean action, and what it earned a round beyond playing that mean throughout.

    Attributes:
        excess_weights: The φ for which that excess is φᵀθ.
    """

    mean_action: Vector
    excess: float
    excess_weights: Vector


class Context(Record):
    """All that a model knows of its log beside the fit.

    Attributes:
        mean_action: Over all rounds. It is assumed wherever an action is unknown.
        endings: The unit whose log ends last comes first.
        combinations: Every action that was played, if they are few.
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

    def check_against(self, fit: Fit) -> None:
        """Refuse a context that does not belong with `fit`, as after an edit by hand."""
        levers, names = fit.response.levers, self.vocabulary.names
        if not len(names) == len(fit.levers) == levers:
            raise InputError(
                f"it must name each of its {count(levers, 'lever')} in the vocabulary and in the fit, "
                f"but names {len(names)} and {len(fit.levers)}."
            )
        for lever in fit.levers:
            as_choice(f"the kind of {lever.name}", lever.kind, LEVEL_ORIGINS)
            as_array(f"the levels of {lever.name}", lever.levels, (max(len(lever.levels), 1),))
        if len(self.control_names) != len(fit.control_means):
            raise InputError(f"it must name {count(len(fit.control_means), 'control')}.")
        for name in ("observed", "predicted"):
            as_array(f"holdout.{name}", getattr(fit.holdout, name), (len(fit.holdout.rounds),))
        as_array("mean_action", self.mean_action, (levers,))
        as_array("practice.mean_action", self.practice.mean_action, (levers,))
        as_number("practice.excess", self.practice.excess)
        as_array("practice.excess_weights", self.practice.excess_weights, (fit.uncertainty.design.unknowns,))
        if self.combinations is not None:
            as_array("combinations", self.combinations, (max(len(self.combinations), 1), levers))
        for ending in self.endings:
            as_array("an ending's actions", ending.actions, (fit.lags, levers))


@dataclass(frozen=True, eq=False)
class Model:
    """What `learn` returns, and `advise` plans on.

    Attributes:
        fit: The effects with their intervals. A switch is 0 or 1, and so is each arm.
    """

    fit: Fit
    context: Context

    @property
    def vocabulary(self) -> Vocabulary:
        return self.context.vocabulary

    @property
    def holdout_r2(self) -> float:
        return self.fit.holdout_r2

    @property
    def controls_r2(self) -> float:
        """The held-out R² of the controls alone, which the levers must beat."""
        return math.nan if self.context.controls_r2 is None else self.context.controls_r2

    @property
    def warnings(self) -> tuple[str, ...]:
        """Why the log may not support a plan."""
        return tuple(caveat.text for caveat in self.context.caveats)

    @property
    def notes(self) -> tuple[str, ...]:
        """What was done about gaps, missing values and units."""
        return self.context.notes

    @property
    def summary(self) -> str:
        """The answer, in words."""
        fit, context = self.fit, self.context
        rival = "the controls alone" if context.control_names else "the mean alone"
        effects = {
            "additive": "effects of the levers by themselves",
            "same-round": "interactions within a round",
            "carry-over": "carry-over that changes how well a lever works later",
        }
        found = in_words([effects[term] for term in fit.terms if term in effects])
        finding = (
            f"The log shows {found}, followed up to {count(fit.lags, 'round')} back."
            if found
            else "The log shows no effect of the levers."
        )
        return (
            f"{finding} On held-out rounds the model predicts {context.reward} with an R² of "
            f"{score(self.holdout_r2)}, against {score(self.controls_r2)} for {rival}."
        )

    def ending(self, unit: str | None = None) -> Ending:
        """Where the log leaves `unit`, or the unit that it leaves last."""
        for ending in self.context.endings:
            if unit is None or (ending.unit is not None and folded(ending.unit) == folded(str(unit))):
                return ending
        units = [repr(ending.unit) for ending in self.context.endings[:8] if ending.unit is not None]
        known = f"one such as {', '.join(units)}" if units else "left out, as the log has no units"
        raise InputError(f"unit must be {known}, but is {unit!r}.")

    def to_frame(self, level: float = 0.9) -> "pd.DataFrame":
        """A row per effect, with its interval."""
        return self.fit.to_frame(level)

    def save(self, path: PathLike) -> None:
        """Write the model as JSON."""
        ModelDocument(context=ContextRecord.like(self.context), fit=fit_record(self.fit)).write(path)

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Read what `save` wrote."""
        stored = ModelDocument.read(path)
        context = Context.parse(stored.context.model_dump(), path)
        try:
            fit = recorded_fit(stored.fit)
            context.check_against(fit)
        except InputError as error:
            raise InputError(f"{path} is damaged: {error} Fit the log again.") from None
        weights = np.array(context.practice.excess_weights)[
            fit.uncertainty.design.places_in(stored.fit.columns)
        ]
        practice = context.practice.model_copy(update={"excess_weights": weights.tolist()})
        return cls(fit, context.model_copy(update={"practice": practice}))

    def __repr__(self) -> str:
        return (
            f"Model(reward={self.context.reward!r}, levers={self.vocabulary.names}, lags={self.fit.lags}, "
            f"holdout_r2={self.holdout_r2:.3f}, warnings={len(self.warnings)})"
        )
