"""From a table to a model."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from latent_bandits.base.arrays import Floats
from latent_bandits.base.checks import as_choice, as_count
from latent_bandits.base.documents import Record
from latent_bandits.base.errors import InputError, TooFewRoundsError
from latent_bandits.base.formatting import quoted
from latent_bandits.estimation.estimator import Estimator, Knowledge
from latent_bandits.estimation.fit import named_estimator
from latent_bandits.estimation.priors.protocol import Belief
from latent_bandits.fitting.backtest_result import Backtest
from latent_bandits.fitting.backtesting import backtested, by_controls, check_folds
from latent_bandits.fitting.centred_effects import CentredEffect, centred_effects, read_probabilities
from latent_bandits.fitting.context import Caveat, Context, ending_of, practice_of
from latent_bandits.fitting.cross_checks import like_coins, plain_estimate, unused_columns
from latent_bandits.fitting.diagnostics import Audit, fit_notes
from latent_bandits.fitting.lift_tests import LiftTest, read_lift_tests
from latent_bandits.fitting.model import Model, made_from
from latent_bandits.fitting.stretches import steadied
from latent_bandits.model.coding import unit_sizes
from latent_bandits.model.links import LOGARITHM, PositiveCounts
from latent_bandits.model.log import Log
from latent_bandits.model.response import to_record
from latent_bandits.tables.logbook import Columns, Logbook, as_name, as_names, expanded
from latent_bandits.tables.logs import log_table, logbook_of, refuse_missing_zeros
from latent_bandits.tables.name_matching import matches
from latent_bandits.tables.reading import Dialect, Source
from latent_bandits.tables.time.clock import round_noun
from latent_bandits.text import fits as text

_WEEKDAY = "weekday"
_MOST_COMBINATIONS = 256


class ModelOptions(Record):
    """The arguments of `learn` of these names."""

    saturate: tuple[str, ...] = ()
    positive: tuple[str, ...] = ()
    effect_by: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    randomised: tuple[str, ...] = ()
    shared: tuple[str, ...] = ()
    available: str | None = None

    @classmethod
    def of(cls, *, available: str | int | None, **lists: Sequence[str | int] | None) -> Self:
        named = {name: as_names(name, given) for name, given in lists.items() if given is not None}
        return cls.parse(named | {"available": as_name(available)}, "learn")

    def among(self, names: Sequence[str], columns: Columns) -> Self:
        """With each pattern replaced by the columns that it matches and that the option can take."""
        fixed = [columns.reward, columns.time, columns.unit]
        update = {}
        for option, taken in (("categorical", fixed), ("effect_by", [*fixed, *columns.actions])):
            wanted = getattr(self, option)
            update[option] = tuple(own for name in wanted for own in expanded([name], names, taken)[name])
        return self.model_copy(update=update)

    def completed(self, columns: Columns) -> Columns:
        """With the controls that these options imply."""
        controls, weekday = list(columns.controls), columns.weekday
        wanted = [("effect_by", name) for name in self.effect_by] + [
            ("categorical", name) for name in self.categorical
        ]
        for option, name in wanted + [("available", name) for name in filter(None, [self.available])]:
            is_lever = matches(name, columns.actions)
            if option == "effect_by" and self._means_weekday(name, columns):
                weekday = True
            elif option == "effect_by" and matches(name, [columns.unit or ""]):
                raise InputError(
                    f"Each unit already has its own effects, so leave {quoted(name)} out of effect_by."
                )
            elif is_lever and option != "categorical":
                raise InputError(
                    f"{option} must name a control, but {quoted(name)} is a lever. Leave it out."
                )
            elif not is_lever and not matches(name, controls):
                controls.append(name)
        return columns.model_copy(update={"controls": tuple(controls), "weekday": weekday})

    def knowledge(self, book: Logbook) -> Knowledge:
        layout, names = book.layout, book.columns.controls
        saturating, positive = (self.levers(book, option) for option in ("saturate", "positive"))
        for lever in saturating:
            name, values = book.vocabulary.names[lever], book.log.actions[:, lever]
            if values.min() < 0:
                raise InputError(
                    f"A lever in saturate must be at least 0, but {quoted(name)} reaches {values.min():g}. "
                    "Give it as an amount, such as a spend, or leave it out of saturate."
                )
        modifiers = [
            layout.span_of(
                _WEEKDAY if self._means_weekday(name, book.columns) else names[matches(name, names)[0]]
            )
            for name in self.effect_by
        ]
        return Knowledge(
            saturating=saturating,
            positive=positive,
            modifiers=tuple(sorted({column for span in modifiers for column in span})),
            categories=tuple(map(tuple, layout.spans)),
            dates=None if book.clock is None else book.clock.dates(int(book.log.times.max()) + 1),
            sizes=unit_sizes(book.log),
            year=None if book.clock is None else book.clock.rounds_a_year,
        )

    def levers(self, book: Logbook, option: str) -> tuple[int, ...]:
        """The places of those that an option names. The name of a column of arms stands for them all."""
        arms = {column.name: column.names for column in book.vocabulary.columns}
        names = [own for name in getattr(self, option) for own in arms.get(name, [name])]
        try:
            return tuple(sorted(book.vocabulary.by_lever(dict.fromkeys(names))))
        except InputError as error:
            raise InputError(f"{option} must name levers. {error}") from None

    def shared_names(self, book: Logbook) -> tuple[str, ...]:
        log, levers = book.log, self.levers(book, "shared")
        for lever in levers:
            _, firsts, dates = np.unique(log.times, return_index=True, return_inverse=True)
            values = log.actions[:, lever]
            if len(others := np.flatnonzero(~np.isclose(values, values[firsts][dates]))):
                raise InputError(
                    f"A lever in shared must be the same for all units, but "
                    f"{quoted(book.vocabulary.names[lever])} differs between them at "
                    f"{book.time_of(int(others[0]))}. Give each unit the whole amount, or leave it out of "
                    "shared."
                )
        return tuple(book.vocabulary.names[lever] for lever in levers)

    def _means_weekday(self, name: str, columns: Columns) -> bool:
        """The day of the week comes from the dates, unless a control has that name."""
        return bool(matches(name, [_WEEKDAY])) and not matches(name, [*columns.controls, *self.categorical])


def learn(
    log: Source,
    *,
    actions: Sequence[str | int],
    reward: str | int,
    time: str | int | None = None,
    unit: str | int | None = None,
    controls: Sequence[str | int] = (),
    trend: bool = False,
    weekday: bool = False,
    lags: int | None = None,
    method: str = "bayes",
    terms: str | Iterable[str] | None = None,
    decimal: str | None = None,
    dayfirst: bool | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    link: str = "auto",
    saturate: Sequence[str | int] = (),
    positive: Sequence[str | int] = (),
    effect_by: Sequence[str | int] = (),
    categorical: Sequence[str | int] = (),
    available: str | int | None = None,
    confirm: Sequence[int] = (),
    gaps: str | None = None,
    folds: int = 0,
    randomised: Sequence[str | int] = (),
    holidays: str | None = None,
    shared: Sequence[str | int] = (),
    lift_tests: Source | None = None,
    probability: str | int | None = None,
) -> Model:
    """Learn what the levers do from a table with a row per round, and check that it can support a plan.

    The command `fit` runs this. In a list of columns or levers, `*` stands for any text, as in "holiday_*".
    The columns of a file without a header are named by their position, from 1.

    >>> import latent_bandits as lb
    >>> shop = "examples/promotions-simulated.csv"
    >>> lb.learn(shop, actions=["email", "banner", "coupon"], reward="sales", time="date").link
    'identity'

    Args:
        log: A frame of pandas, Polars or Arrow, or a CSV, TSV, whitespace, xlsx or Parquet file.
        actions: The columns of the levers: numbers, on/off switches, or the name of an arm.
        reward: The column to maximise. An empty cell is a missing reward.
        time: The column that orders the rows. It may have gaps.
        unit: The column that separates trajectories, such as stores. Each has its own baseline and effects.
        controls: The columns that are adjusted for and not planned.
        trend: Adjust for a straight line in time.
        weekday: Adjust for the day of the week.
        lags: How many rounds an effect lasts. By default it is chosen.
        method: "bayes", "least-squares" or "paper", as in `fit`.
        terms: The groups of terms, as in `fit`. By default the log weighs them.
        decimal: "." or ",", if the file leaves it open.
        dayfirst: Whether 01/02/2027 is in February, if the file leaves it open.
        sheet: The sheet of a workbook.
        encoding: The encoding of a text file.
        link: "identity" if effects add to the reward, "log" if they multiply it, and "logit" if they multiply
            its odds. With "auto" the log chooses, except that least squares keeps the identity.
        saturate: The levers that are known to have diminishing returns, or an S-shaped curve.
        positive: The levers that are known never to lower the reward.
        effect_by: Controls, or "weekday", with which the levers' direct effects differ. They become controls.
        categorical: Columns whose values are labels even if they look like numbers. Such a lever has arms,
            and any other column becomes a control.
        available: A column that says, as 0 or 1, whether the levers could act in a round.
        confirm: The rows, as the warning on wild rewards numbers them, whose rewards are real.
        gaps: What a round without a row is, if the log leaves it open: "unknown", or "zero" if the reward is
            a count and such a round had none.
        folds: Also run `backtest` with this many folds, and keep its result for the reports.
        randomised: The levers that chance chose, as in an experiment. Only such levers can earn a good
            verdict.
        holidays: A country's code such as "DE", or a country and a region such as "DE-BY". Its public
            holidays become controls, in the log and in every plan.
        shared: The levers that are one decision for all units, such as national TV. Each unit's rows have the
            whole amount, and it is paid for once.
        lift_tests: A table of experiments, such as `Design.analyse` gives. Holding a `lever` at `level` plus
            `change`, and not at `level`, adds `lift` to a round, with the standard `error`. That is a round
            of an average unit, or of all units if they share the lever.
        probability: A column with the chance that each round's action had, as a study exports it. The levers
            then count as randomised, and the model is checked against its `centred_effects`.

    Returns:
        The model, with warnings if the log may not support a plan.

    Raises:
        InputError: If the table cannot be read, an option does not suit it, or it has too few rounds.
        LimitError: If the table or the model is past a stated size limit.
    """
    estimator = named_estimator(method, lags, terms, link, latent=True)
    check_folds(folds := as_count("folds", folds))
    options = ModelOptions.of(
        saturate=saturate,
        positive=positive,
        effect_by=effect_by,
        categorical=categorical,
        randomised=randomised,
        shared=shared,
        available=available,
    )
    single = {"reward": as_name(reward), "time": as_name(time), "unit": as_name(unit)}
    lists = {"actions": as_names("actions", actions), "controls": as_names("controls", controls)}
    columns = Columns.parse(
        single | lists | {"trend": trend, "weekday": weekday, "holidays": holidays}, "learn"
    )
    dialect = Dialect.of(decimal, sheet, encoding, dayfirst)
    chances = as_name(probability)
    table = log_table(log, options.completed(columns), dialect, chances)
    columns = columns.among(table.names, kept=[options.available, chances, *options.effect_by])
    options = options.among(table.names, columns)
    book = logbook_of(
        table, options.completed(columns), categorical=options.categorical, available=options.available
    )
    book.confirm(confirm)
    probabilities = None if chances is None else read_probabilities(table, chances, book)
    if gaps is None:
        refuse_missing_zeros(book)
    elif as_choice("gaps", gaps, ("unknown", "zero")) == "zero":
        estimator = _without_zeros(estimator, book, folds)
    book.log, following = steadied(book.log)
    book.notes += [text.steadied(book.vocabulary.names[lever], book.columns.reward) for lever in following]
    tests = (
        []
        if lift_tests is None
        else read_lift_tests(lift_tests, book, Dialect.of(decimal, None, encoding, None))
    )
    unused = partial(unused_columns, log, dialect, table.header, book)
    model = model_of(book, estimator, options, unused, tests, probabilities)

    def refit(other: Logbook, alike: bool) -> Model:
        # A hidden state has more lags than a regression on them could take, so they are chosen afresh.
        held = lags if model.fit.diagnostics and model.fit.diagnostics.order else model.fit.lags
        chosen = named_estimator(method, held, terms, model.link, latent=True) if alike else estimator
        return model_of(other, chosen, options.model_copy(update={"shared": ()}))

    tested = backtested(book, model, folds, refit) if folds else None
    return made_from(replace(model, backtest=tested), log, lift_tests)


def backtest(log: Source, *, folds: int = 4, **arguments: Any) -> Backtest:
    """Refit at several dates and predict what followed, beside simple rivals, and run a placebo check.

    The folds share out the later half of the log's times. Each is fitted on all that came before it.

    Args:
        log: As in `learn`.
        folds: How many, up to 50.
        **arguments: Those of `learn`, such as `actions` and `reward`.

    Returns:
        Each fold's errors, coverage, effects and advice, and what levers shifted in time seem to do.

    Raises:
        InputError: As in `learn`, or if no earlier part of the log can be fitted.
        LimitError: As in `learn`, or if there are over 50 folds.
    """
    tested = learn(log, folds=as_count("folds", folds, 1), **arguments).backtest
    assert tested is not None
    return tested


def model_of(
    book: Logbook,
    estimator: Estimator[Belief],
    options: ModelOptions,
    unused: Callable[[], Floats | None] | None = None,
    tests: Sequence[LiftTest] = (),
    probabilities: Floats | None = None,
) -> Model:
    """`learn`, for a log that is already read. Without its `unused` columns, no lever passes for a coin."""
    log, names, shared = book.log, book.vocabulary.names, options.shared_names(book)
    experiments = tuple(test.experiment(book, shared) for test in tests)
    randomised = {*options.levers(book, "randomised"), *(own.lever for own in experiments)}
    # Rounds without a probability were chosen in some other way, and the model learns from those too.
    if probabilities is not None and not np.isnan(probabilities[log.equations(0)]).any():
        randomised |= set(range(len(names)))
    try:
        fit = estimator.fit(log, names, replace(options.knowledge(book), experiments=experiments))
    except TooFewRoundsError:
        # The estimator sees few rounds, and cannot know that the table had many.
        if book.loss:
            raise TooFewRoundsError(f"Too few rounds are left to fit. {book.loss}") from None
        raise
    assert fit.diagnostics is not None
    tests = [
        test.beside(own, book, shared) for test, own in zip(tests, fit.diagnostics.uncalibrated, strict=True)
    ]
    controls_r2, second = _controls_alone_r2(log), plain_estimate(log, fit)
    centred = [] if probabilities is None else centred_effects(log, probabilities, fit)
    by_chance = probabilities is not None and bool((probabilities < 1).any())
    coins = [] if unused is None else like_coins(book, fit, unused)
    last = int(log.units[log.times.argmax()])
    few = math.prod(len(lever.levels) if lever.kind == "discrete" else math.inf for lever in fit.levers)
    context = Context(
        reward=book.columns.reward,
        vocabulary=book.vocabulary,
        control_names=tuple(book.control_names),
        clock=book.clock,
        controls_r2=controls_r2,
        caveats=(
            *Audit(book, fit, estimator, controls_r2, randomised).caveats(),
            *_disagreements(centred, round_noun(book.clock)),
        ),
        notes=(
            *book.notes,
            *fit_notes(book, fit),
            *[text.TOO_FEW_CHANCES] * (by_chance and not centred),
            *(text.against_lift_test(own.lever, *own.intervals) for own in tests if own.disagrees),
        ),
        mean_action=log.actions.mean(axis=0).tolist(),
        practice=practice_of(log.of_unit(last), fit.uncertainty),
        endings=(ending_of(log.of_unit(last), book.unit_names[last] if book.unit_names else None, fit.lags),),
        combinations=_combinations(log.actions) if few <= _MOST_COMBINATIONS else None,
        layout=book.layout,
        randomised=tuple(book.vocabulary.names[lever] for lever in sorted({*randomised, *coins})),
        second_estimate=None if second is None else to_record(second),
        shared=shared,
        lift_tests=tuple(tests),
        centred_effects=tuple(centred),
    )
    return Model(fit, context, replace(log, rewards=np.full(len(log), np.nan)))


def _disagreements(effects: Sequence[CentredEffect], noun: str) -> Iterator[Caveat]:
    """For each lever, the first lag at which the model is off."""
    for own in {own.lever: own for own in effects[::-1] if own.disagrees}.values():
        change = abs(own.change.estimate - own.model_change) > 2 * abs(own.effect.estimate - own.model)
        found, model = (own.change, own.model_change) if change else (own.effect, own.model)
        words = text.against_centred_effect(own.lever, own.lag, noun, found, model, change=change)
        yield Caveat(code="against-chances", text=words)


def _without_zeros(estimator: Estimator[Belief], book: Logbook, folds: int) -> Estimator[Belief]:
    """The rounds of 0 cannot be filled in, as their actions are unknown, so the fit allows for them."""
    link = PositiveCounts()
    if (
        folds
        or estimator.link not in (None, LOGARITHM)
        or not link.admits(book.log.rewards[book.log.equations(0)])
    ):
        raise InputError(
            f"gaps='zero' needs the log link, no folds, and rewards that are {link.needs}. Otherwise add "
            "a row for each such round, with its levers and a reward of 0."
        )
    book.notes.append(text.missing_zeros(book.columns.reward))
    return replace(estimator, link=link)


def _combinations(actions: Floats) -> list[list[float]]:
    return sorted(pd.DataFrame(actions).drop_duplicates().to_numpy().tolist())


def _controls_alone_r2(log: Log) -> float | None:
    """The held-out R² of a regression on the controls and a baseline for each unit."""
    rounds, held_out = log.equations(0), log.held_out()
    training, testing = rounds[~held_out[rounds]], rounds[held_out[rounds]]
    if not len(testing) or not log.rewards[testing].var() > 0:
        return None
    errors = by_controls(log, training, testing) - log.rewards[testing]
    return float(1 - np.mean(errors**2) / log.rewards[testing].var())
