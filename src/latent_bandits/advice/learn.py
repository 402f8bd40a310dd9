"""From a table to a model."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from latent_bandits.advice.baselines import with_unit_baselines
from latent_bandits.advice.caveats import Audit, controls_alone_r2
from latent_bandits.advice.model import Context, Ending, Model, Practice
from latent_bandits.estimation.design import as_terms, signals_of
from latent_bandits.estimation.fit import named_estimator
from latent_bandits.estimation.result import Fit
from latent_bandits.model.log import Log
from latent_bandits.tables.logbook import Columns, Logbook, as_names
from latent_bandits.tables.logs import read_log
from latent_bandits.tables.reading import Dialect, Source

_MOST_ENDINGS = 1000
_MOST_COMBINATIONS = 256


def learn(
    log: Source,
    *,
    actions: Sequence[str],
    reward: str,
    time: str | None = None,
    unit: str | None = None,
    controls: Sequence[str] = (),
    trend: bool = False,
    weekday: bool = False,
    lags: int | None = None,
    method: str = "bayes",
    terms: str | Iterable[str] | None = None,
    decimal: str | None = None,
    dayfirst: bool | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
) -> Model:
    """Learn what the levers do from a table with a row per round, and check that it can support a plan.

    Args:
        log: A data frame, or a CSV, TSV, whitespace, xlsx or Parquet file.
        actions: The columns of the levers: numbers, on/off switches, or the name of an arm.
        reward: The column to maximise. An empty cell is a missing reward.
        time: The column that orders the rows. Lags never reach across a gap in it.
        unit: The column that separates independent trajectories, such as stores, which share one response.
        controls: The columns that are adjusted for and not planned.
        trend: Adjust for a straight line in time.
        weekday: Adjust for the day of the week.
        lags: As in `fit`, like `method` and `terms`.
        decimal: "." or ",". Like `dayfirst`, `sheet` and `encoding`, it only settles an ambiguous file.
    """
    named = {"actions": as_names("actions", actions), "reward": reward, "time": time, "unit": unit}
    columns = Columns.parse(
        named | {"controls": as_names("controls", controls), "trend": trend, "weekday": weekday}, "learn"
    )
    dialect = Dialect.of(decimal, sheet, encoding, dayfirst)
    return model_of(read_log(log, columns, dialect), lags=lags, method=method, terms=terms)


def model_of(
    book: Logbook, *, lags: int | None = None, method: str = "bayes", terms: str | Iterable[str] | None = None
) -> Model:
    """`learn`, for a log that is already read."""
    book = with_unit_baselines(book)
    log, asked = book.log, None if terms is None else as_terms(terms)
    fit = named_estimator(method, lags, asked).fit(log, book.vocabulary.names)
    equations, held_out = log.equations(fit.lags), log.held_out()
    r2 = controls_alone_r2(
        log.rewards, log.controls, equations[~held_out[equations]], equations[held_out[equations]]
    )
    few = math.prod(len(lever.levels) if lever.kind == "discrete" else math.inf for lever in fit.levers)
    context = Context(
        reward=book.columns.reward,
        vocabulary=book.vocabulary,
        control_names=tuple(book.control_names),
        clock=book.clock,
        controls_r2=None if math.isnan(r2) else r2,
        caveats=tuple(Audit(book, fit, r2, asked).caveats()),
        notes=tuple(book.notes),
        mean_action=log.actions.mean(axis=0).tolist(),
        practice=_practice(log, fit),
        endings=_endings(book, fit.lags),
        combinations=np.unique(log.actions, axis=0).tolist() if few <= _MOST_COMBINATIONS else None,
    )
    return Model(fit, context)


def _practice(log: Log, fit: Fit) -> Practice:
    design, coding, rounds = fit.uncertainty.design, fit.uncertainty.coding, log.equations(fit.lags)
    mean = log.actions[rounds].mean(axis=0)
    steady = np.tile(mean, (fit.lags + 1, 1))
    # The steady rounds go after the log's, so that one array serves for both.
    signals = signals_of(np.concatenate([log.actions, steady])) @ coding.T
    signals = np.column_stack([signals, np.zeros((len(signals), design.controls))])
    weights = sum(rows.sum(axis=0) for _, rows in design.chunks(signals, rounds)) / len(rounds)
    return Practice(
        mean_action=mean.tolist(),
        excess=float(fit.predict(log.actions)[rounds].mean() - fit.predict(steady)[-1]),
        excess_weights=(weights - design.rows(signals, np.array([len(signals) - 1]))[0]).tolist(),
    )


def _endings(book: Logbook, lags: int) -> tuple[Ending, ...]:
    last_rows = np.flatnonzero(np.append(np.diff(book.log.units) != 0, True))
    latest_first = last_rows[np.argsort(-book.log.times[last_rows], kind="stable")][:_MOST_ENDINGS]
    mean, endings = book.log.actions.mean(axis=0), []
    for row in latest_first:
        # An action before a gap still carries over. An unknown one is taken to be the mean, not zero.
        rows = np.arange(max(row + 1 - lags, 0), row + 1)
        rows = rows[
            (book.log.units[rows] == book.log.units[row])
            & (book.log.times[rows] > book.log.times[row] - lags)
        ]
        recent = np.tile(mean, (lags, 1))
        recent[book.log.times[rows] - book.log.times[row] - 1] = book.log.actions[rows]
        unit = book.unit_names[book.log.units[row]] if book.unit_names else None
        endings.append(Ending(unit=unit, next_round=int(book.log.times[row]) + 1, actions=recent.tolist()))
    return tuple(endings)
