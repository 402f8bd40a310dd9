"""A fit together with what it takes to plan in the log's own names, units and dates."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from latent_bandits.advice.context import NO_EFFECT, Context, Ending
from latent_bandits.advice.practice import ending_of
from latent_bandits.advice.rounds_to_predict import read_rounds
from latent_bandits.base.arrays import Floats
from latent_bandits.base.errors import InputError
from latent_bandits.base.files import PathLike
from latent_bandits.base.formatting import count, in_words, listed, score
from latent_bandits.estimation.result import Fit
from latent_bandits.estimation.stored import fit_record, recorded_fit
from latent_bandits.formats.fit import ShapedArray
from latent_bandits.formats.model import ContextRecord, LogRecord, ModelDocument
from latent_bandits.model.log import Log
from latent_bandits.tables.name_matching import matches
from latent_bandits.tables.reading import Dialect, Source
from latent_bandits.tables.vocabulary import Vocabulary

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False)
class Model:
    """What `learn` returns, and `advise` plans on.

    Attributes:
        fit: The effects with their intervals. A switch is 0 or 1, and so is each arm.
        context: The log's names, dates and warnings.
        log: Its actions and controls, without the rewards. A file of version 1 has none.
    """

    fit: Fit
    context: Context
    log: Log | None = None

    @property
    def link(self) -> str:
        """The scale on which effects add up: "identity", "log" or "logit"."""
        return self.fit.link

    @property
    def vocabulary(self) -> Vocabulary:
        """The levers' names and words."""
        return self.context.vocabulary

    @property
    def holdout_r2(self) -> float:
        """R² on the last 20% of the rounds, of a fit on the others."""
        return self.fit.holdout_r2

    @property
    def controls_r2(self) -> float:
        """The held-out R² of the controls alone, with a baseline for each unit."""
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
        rival = "the controls alone" if context.control_names else "the baseline alone"
        effects = {
            "additive": "effects of the levers by themselves",
            "same-round": "interactions within a round",
            "carry-over": "carry-over that changes how well a lever works later",
        }
        found = in_words([effects[term] for term in fit.terms if term in effects])
        finding = (
            f"The log shows {found}, followed up to {count(fit.lags, 'round')} back."
            if found and all(caveat.code != NO_EFFECT for caveat in context.caveats)
            else "The log shows no effect of the levers."
        )
        finding += {
            "log": f" Effects multiply {context.reward}.",
            "logit": f" Effects multiply the odds of {context.reward}.",
        }.get(self.link, "")
        return (
            f"{finding} On held-out rounds the model predicts {context.reward} with an R² of "
            f"{score(self.holdout_r2)}, against {score(self.controls_r2)} for {rival}."
        )

    def predict(
        self,
        table: Source,
        *,
        decimal: str | None = None,
        dayfirst: bool | None = None,
        sheet: str | None = None,
        encoding: str | None = None,
    ) -> Floats:
        """Each row's expected reward, under the exact model.

        A row's history is the table's earlier rows, and before those the log's. Past the end of the log the
        baseline stays where it was, unless the log shows that it keeps returning to its mean.

        >>> import pandas as pd, latent_bandits as lb
        >>> log = pd.DataFrame({"email": [0, 1, 1, 0, 1, 0, 0, 0, 1, 1, 1, 0] * 3})
        >>> model = lb.learn(log.assign(sales=100 + 10 * log.email), actions="email", reward="sales")
        >>> model.predict(pd.DataFrame({"email": [1, 0]})).round().tolist()
        [110.0, 100.0]

        Args:
            table: A data frame or a file with the levers, controls, time and unit. It needs no rewards.
            decimal: "." or ",", if the file leaves it open.
            dayfirst: Whether 01/02/2027 is in February, if the file leaves it open.
            sheet: The sheet of a workbook.
            encoding: The encoding of a text file.

        Returns:
            A number for each row, in the table's order. It is NaN where an action is missing.

        Raises:
            InputError: If a column is missing, or has a unit, a word or a time that the model cannot place.
        """
        if self.log is None or self.fit.predictor is None or self.context.layout is None:
            raise InputError(
                "This model's file has version 1, which lacks what predict needs. Fit the log again."
            )
        rounds = read_rounds(
            table, self.context, self.context.layout, self.log, Dialect.of(decimal, sheet, encoding, dayfirst)
        )
        return rounds.in_table_order(self.fit.predictor.expected(rounds.log))

    def ending(self, unit: str | None = None) -> Ending:
        """Where the log leaves a unit.

        Args:
            unit: Its name. The default is the unit whose log ends last.

        Returns:
            The number of its next round, and the actions that still carry over.

        Raises:
            InputError: If the log has no such unit.
        """
        if unit is None:
            return self.context.endings[0]
        layout = self.context.layout
        stored = {ending.unit: ending for ending in self.context.endings if ending.unit is not None}
        names = list(stored) if layout is None else layout.unit_names
        if not (found := matches(str(unit), names)):
            known = f"one such as {listed(names, 8)}" if names else "left out, as the log has no units"
            raise InputError(f"unit must be {known}, but is {unit!r}.")
        if self.log is None:
            return stored[names[found[0]]]
        return ending_of(self.log.of_unit(found[0]), names[found[0]], self.fit.lags)

    def to_frame(self, level: float = 0.9) -> "pd.DataFrame":
        """The effects as a table, in the reward's units.

        Args:
            level: The probability that an interval holds the truth.

        Returns:
            A row for each effect, with its interval, as `Fit.to_frame` gives.

        Raises:
            InputError: If `level` is not between 0 and 1.
        """
        return self.fit.to_frame(level)

    def save(self, path: PathLike) -> None:
        """Write the model as JSON. The file holds the log's actions and controls.

        Args:
            path: The file, which is replaced atomically.

        Raises:
            InputError: If it cannot be written.
        """
        log = None
        if self.log is not None:
            places = np.column_stack([self.log.units, self.log.times]).astype(np.float64)
            log = LogRecord(
                places=ShapedArray.of(places),
                actions=ShapedArray.of(self.log.actions),
                controls=ShapedArray.of(self.log.controls),
            )
        ModelDocument(context=ContextRecord.like(self.context), fit=fit_record(self.fit), log=log).write(path)

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Read what `save` wrote, in this release or an earlier one.

        Args:
            path: The file.

        Returns:
            The model.

        Raises:
            InputError: If the file cannot be read, is no model, is damaged, or is of a newer version.
        """
        stored = ModelDocument.read(path)
        context = Context.parse(stored.context.model_dump(), path)
        try:
            fit = recorded_fit(stored.fit)
            context.check_against(fit)
            log = None if stored.log is None else _recorded_log(stored.log, fit, context)
        except InputError as error:
            raise InputError(f"{path} is damaged: {error} Fit the log again.") from None
        weights = np.array(context.practice.excess_weights)[
            fit.uncertainty.design.places_in(stored.fit.columns)
        ]
        practice = context.practice.model_copy(update={"excess_weights": weights.tolist()})
        return cls(fit, context.model_copy(update={"practice": practice}), log)

    def __repr__(self) -> str:
        return (
            f"Model(reward={self.context.reward!r}, levers={self.vocabulary.names}, lags={self.fit.lags}, "
            f"holdout_r2={self.holdout_r2:.3f}, warnings={len(self.warnings)})"
        )


def _recorded_log(record: LogRecord, fit: Fit, context: Context) -> Log:
    units, times = record.places.array("log.places", (fit.rows, 2)).astype(np.int64).T
    named = context.layout and max(len(context.layout.unit_names), 1)
    if (
        fit.predictor is None
        or not named == len(fit.predictor.usual) > units.max()
        or (np.diff(units) < 0).any()
    ):
        raise InputError("its log, its layout and its predictor must have the same units.")
    actions = record.actions.array("log.actions", (fit.rows, len(fit.levers)))
    controls = record.controls.array("log.controls", (fit.rows, len(fit.control_means)))
    return Log(actions, np.full(fit.rows, np.nan), controls, times, units, np.ones(fit.rows))
