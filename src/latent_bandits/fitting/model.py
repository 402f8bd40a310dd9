"""A fit together with what it takes to plan in the log's own names, units and dates."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from latent_bandits.base.arrays import Floats, Ints
from latent_bandits.base.errors import InputError
from latent_bandits.base.files import PathLike, Readers
from latent_bandits.base.formatting import listed
from latent_bandits.estimation.result import Fit, fit_record, recorded_fit
from latent_bandits.fitting.backtest_result import Backtest, backtest_record
from latent_bandits.fitting.centred_effects import effects_frame
from latent_bandits.fitting.context import Context, Ending, ending_of
from latent_bandits.fitting.contributions import contributions, response_curves
from latent_bandits.formats.fit import ShapedArray
from latent_bandits.formats.model import ContextRecord, LogRecord, ModelDocument
from latent_bandits.model.coding import coding_matrix
from latent_bandits.model.log import Log
from latent_bandits.model.response import Response
from latent_bandits.model.reward_model import Quantity
from latent_bandits.model.terms.lag_design import recoded, response_of, tensor_of
from latent_bandits.model.terms.term import Wording
from latent_bandits.tables.encoder import read_rounds
from latent_bandits.tables.name_matching import matches, places_of_ids
from latent_bandits.tables.reading import DETECT, Dialect, Source
from latent_bandits.tables.vocabulary import Vocabulary
from latent_bandits.tables.write import timed_frame
from latent_bandits.text import fits as text

_SIZING_ROUNDS = 20_000


@dataclass(frozen=True, eq=False)
class Model:
    """What `learn` returns, and `advise` plans on.

    Attributes:
        fit: The effects with their intervals. A switch is 0 or 1, and so is each arm.
        context: The log's names, dates and warnings.
        log: Its actions and controls, without the rewards. A file of version 1 has none.
        backtest: What the back-test found, if `learn` was given `folds`.
    """

    fit: Fit
    context: Context
    log: Log | None = None
    backtest: Backtest | None = None

    @property
    def link(self) -> str:
        """The scale on which effects add up: "identity", "log" or "logit"."""
        return self.fit.link

    @property
    def vocabulary(self) -> Vocabulary:
        """The levers' names and words."""
        return self.context.vocabulary

    @property
    def readers(self) -> Readers:
        """Who may read the file that it came from, and so what is made from it."""
        return self.fit.readers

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
    def findings(self) -> tuple[str, ...]:
        """What the terms beside the lags have found, a sentence each."""
        return tuple(
            self.fit.predictor.sentences(
                Wording(self.vocabulary.names, self.context.noun, self.context.label)
            )
        )

    @property
    def summary(self) -> str:
        """The answer, in words."""
        fit, context = self.fit, self.context
        found = text.effects_found(() if context.shows_no_effect else fit.terms, fit.lags, context.noun)
        scores, controls = (self.holdout_r2, self.controls_r2), bool(context.control_names)
        return text.model_summary(
            [found, *self.findings], context.reward, self.link, *scores, controls=controls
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
        return predicted(self, table, Dialect.of(decimal, sheet, encoding, dayfirst))

    def contributions(
        self,
        costs: Mapping[str, float] | None = None,
        value: float | None = None,
        *,
        by: str | int | None = None,
    ) -> pd.DataFrame:
        """What each lever added over the log: the reward as played, less that without the lever.

        An amount such as a spend counts from 0, and any other lever from its least level. An arm is replaced
        by the other arms, in their usual mix. Levers that act on each other have contributions that do not
        add up. The part that came `now` is what each use would have added after no earlier one, so `later`
        holds both lingering effects and wear-out. Intervals are of 90%, and endless under a grave warning.

        >>> import pandas as pd, latent_bandits as lb
        >>> log = pd.DataFrame({"email": [0, 1, 1, 0, 1, 0, 0, 0, 1, 1, 1, 0] * 3})
        >>> model = lb.learn(log.assign(sales=100 + 10 * log.email), actions="email", reward="sales")
        >>> model.contributions({"email": 4})[["contribution", "return"]].round(1).values.tolist()
        [[180.0, 2.5]]

        Args:
            costs: The cost per unit of some levers, in units of the reward unless `value` is given.
            value: What one unit of the reward is worth, in the money of the costs.
            by: "year", "quarter", "month", "week" or a number of rounds, for a row for each `period` too. A
                period gets what arrived in it, even from the uses before it.

        Returns:
            For each `lever`: its `contribution` with `low` and `high`, the parts that came `now` and `later`,
            its `share` of all the reward, and the `amount` that was played. With costs, also its `spend`, its
            `return` on that, and the `marginal_return` on a little more. A price has an `elasticity` and
            nothing else. Each of those has an interval, as in `now_low` and `now_high`.

        Raises:
            InputError: If a name is no lever, the costs cannot be in the reward's units, or the model's
                file has version 1.
        """
        log = whole_log(self, "contributions")
        return contributions(self.fit, self.context, log, price_like(self), costs, value, by)

    def centred_effects(self) -> pd.DataFrame:
        """What each lever adds now and at each lag, by the chances of the actions and with no model.

        That is weighted and centred least squares, as micro-randomised trials are analysed. An effect at a
        lag includes what the policy and the rules then did in between. An arm counts against the average arm.

        Returns:
            For each `lever` and `lag`: the `effect` of one unit of it with its 90% interval from `low` to
            `high`, and its `change` from a unit's first rounds to its last. `model` and `model_change` are
            the same as the model has them, and `disagrees` says where those are clearly off. It is empty
            unless the model was learnt with `probability`, or from a study that knows its chances.
        """
        return effects_frame(self.context.centred_effects)

    def response_curves(self) -> pd.DataFrame:
        """What each lever would add to a round if it were held at one level, with the others as in the log.

        Returns:
            For each `lever` and `level`: its `effect` over the first level with `low` and `high`, and whether
            the log `supported` that level. The level of a switch is the share of rounds in which it is on.

        Raises:
            InputError: If the model's file has version 1.
        """
        return response_curves(self.fit, self.context, whole_log(self, "response_curves"), price_like(self))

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
        names = self.context.layout.unit_names
        if (found := places_of_ids([str(unit)], names)[0]) < 0:
            names = tuple(names[place] for place in matches(str(unit), names)) or names
            known = f"one such as {listed(names, 8)}" if names else "left out, as the log has no units"
            raise InputError(f"unit must be {known}, but is {unit!r}.")
        if self.log is None:
            return next(own for own in self.context.endings if own.unit == names[found])
        return ending_of(self.log.of_unit(found), names[found], self.fit.lags)

    def to_frame(self, level: float = 0.9) -> pd.DataFrame:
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
        """Write the model as JSON. The file holds the log's rows, and is no more readable than the log.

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
        context = ContextRecord.like(self.context)
        backtest = None if self.backtest is None else backtest_record(self.backtest)
        ModelDocument(context=context, fit=fit_record(self.fit), log=log, backtest=backtest).write(
            path, self.readers
        )

    @classmethod
    def load(cls, path: PathLike) -> "Model":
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
        backtest = None if stored.backtest is None else Backtest(stored.backtest)
        return made_from(cls(fit, context, log, backtest), path)

    def __repr__(self) -> str:
        return (
            f"Model(reward={self.context.reward!r}, levers={self.vocabulary.names}, lags={self.fit.lags}, "
            f"holdout_r2={self.holdout_r2:.3f}, warnings={len(self.warnings)})"
        )


def check_model(model: Model) -> Model:
    if not isinstance(model, Model):
        raise InputError(f"model must be what learn returns, but is a {type(model).__name__}.")
    return model


def whole_log(model: Model, purpose: str) -> Log:
    if model.log is None:
        raise InputError(
            f"This model's file has version 1, which lacks what {purpose} needs. Fit the log again."
        )
    return model.log


def made_from(model: Model, *sources: object) -> Model:
    """The same model, whose files are no more readable than any of `sources` that is a path."""
    readers = model.readers & Readers.of(*sources)
    backtest = model.backtest and replace(model.backtest, readers=readers)
    return replace(model, fit=replace(model.fit, readers=readers), backtest=backtest)


def shown_to(model: Model, unit: str | None) -> Model:
    """Without the rewards and the names of the other units."""
    layout = model.context.layout
    if unit is None or len(layout.unit_names) < 2:
        return model
    holdout, own = model.fit.holdout, np.zeros(len(model.fit.holdout.rounds), dtype=bool)
    if model.log is not None:
        own = model.log.units[holdout.rounds] == layout.unit_names.index(unit)
    kept = {
        name: np.array(getattr(holdout, name))[own].tolist() for name in ("rounds", "observed", "predicted")
    }
    fit = replace(model.fit, holdout=holdout.model_copy(update=kept))
    return replace(model, fit=fit, context=model.context.without_rewards())


def predicted(model: Model, table: Source, dialect: Dialect = DETECT, held: Floats | None = None) -> Floats:
    """With `held`, as if that action were played in every row."""
    log = whole_log(model, "predict")
    rounds = read_rounds(table, model.context.layout, model.vocabulary, model.context.clock, log, dialect)
    played = rounds.log if held is None else replace(rounds.log, actions=np.tile(held, (len(rounds.log), 1)))
    return rounds.in_table_order(model.fit.predictor.expected(played))


def _recorded_log(record: LogRecord, fit: Fit, context: Context) -> Log:
    units, times = record.places.array("log.places", (fit.rows, 2)).astype(np.int64).T
    if (
        not max(len(context.layout.unit_names), 1) == fit.predictor.units > units.max()
        or (np.diff(units) < 0).any()
    ):
        raise InputError("its log, its layout and its predictor must have the same units.")
    actions = record.actions.array("log.actions", (fit.rows, len(fit.levers)))
    controls = record.controls.array("log.controls", (fit.rows, len(fit.control_means)))
    return Log.unweighted(actions, np.full(fit.rows, np.nan), controls, times, units)


def weekdays_of(model: Model, times: Ints) -> Ints:
    """All 0 without dates."""
    clock = model.context.clock
    return np.zeros_like(times) if clock is None or clock.unit == "number" else clock.weekdays(times)


def schedule_frame(model: Model, rounds: Ints, actions: Floats, expected: Floats | None) -> pd.DataFrame:
    """A row for each of `rounds`: its time, the levers and any forecast."""
    table = timed_frame(model.vocabulary, model.context.clock, rounds, actions)
    if expected is not None:
        table.insert(table.shape[1], f"expected_{model.context.reward}", expected, allow_duplicates=True)
    return table


def held_effects(model: Model) -> Iterator[Quantity]:
    """What each lever adds to a usual round while it is held at its high level, and not at its low one."""
    average, usual = model.fit.predictor.average_unit(), np.array(model.context.mean_action)
    for place, lever in enumerate(model.fit.levers):
        yield average.lift(place, lever.levels[0], lever.levels[-1], usual)


def price_like(model: Model) -> list[int]:
    """The levers that are called a price, or that are never off and lower the reward as one does."""
    levers = zip(model.fit.levers, held_effects(model), strict=True)
    return [
        place
        for place, (lever, effect) in enumerate(levers)
        if "price" in lever.name.casefold() or (lever.kind == "continuous" and lever.low > 0 > effect.value)
    ]


def second_response(model: Model, log: Log) -> Response | None:
    """The second estimate, in the units of the reward of `log`, which is some of the model's."""
    if (record := model.context.second_estimate) is None:
        return None
    response, predictor = Response(**dict(record)), model.fit.predictor
    if model.link != "log":
        return response
    recent = log[-_SIZING_ROUNDS:]
    sizes = 1.0 if predictor.coding.sizes is None else predictor.coding.sizes[log.units].mean(axis=0)
    tensor = recoded(
        tensor_of(response), coding_matrix(nothing := np.zeros(predictor.levers), nothing + sizes)
    )
    return response_of(tensor * predictor.expected(recent)[~predictor.closed(recent.controls)].mean())
