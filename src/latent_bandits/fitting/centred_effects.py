"""Effects that need no model, where the chance of each action is known: weighted and centred least squares.

The weights make a round's action independent of all that came before it, so the regression holds however
wrong its other columns are. Those only narrow the intervals. An effect at a lag includes whatever the policy
and the rules then did in between, as is usual in micro-randomised trials (Boruvka, Almirall, Witkiewitz and
Murphy, 2018). The model's own rewards go through the same regression, so that the two can be compared.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from latent_bandits.base.arrays import Floats, Ints
from latent_bandits.base.documents import Record
from latent_bandits.base.errors import InputError
from latent_bandits.base.formatting import quoted
from latent_bandits.base.intervals import LEVEL, Interval
from latent_bandits.estimation.result import Fit
from latent_bandits.estimation.screening.outliers import row_kinds
from latent_bandits.model.log import Log, unit_means
from latent_bandits.tables.logbook import Logbook
from latent_bandits.tables.reading import Table
from latent_bandits.text import fits as text

_LAGS, _ADJUSTED_LAGS, _PERIODS, _ROUNDS_A_PERIOD = (7, 28), 7, 10, 100
_MOST_ENTRIES, _ROUNDS_A_COLUMN, _MANY_UNITS, _LEAST_CLUSTERS = 5e6, 4, 20, 5
# A model that is right is called wrong this seldom, and it must miss by this share of the lever's largest
# effect.
_FALSE_ALARMS, _MATERIAL = 0.05, 0.5
_DOUBTFUL, _IMPOSSIBLE = 2.0, 5.0


class CentredEffect(Record):
    """What one unit of `lever` adds `lag` rounds later. An arm counts against the average arm.

    Attributes:
        change: How much that has grown from a unit's first rounds to its last.
        model: The effect as the model has it, and `model_change` is the change.
        disagrees: Whether either is too far off for chance, and by enough to matter.
    """

    lever: str
    lag: int
    effect: Interval
    change: Interval
    model: float
    model_change: float
    disagrees: bool


def effects_frame(effects: Sequence[CentredEffect]) -> pd.DataFrame:
    names = ["lever", "lag", "effect", "low", "high", "model", "change", "change_low", "change_high"]
    rows = [
        (own.lever, own.lag, *own.effect, own.model, *own.change, own.model_change, own.disagrees)
        for own in effects
    ]
    return pd.DataFrame(rows, columns=[*names, "model_change", "disagrees"])


def read_probabilities(table: Table, name: str, book: Logbook) -> Floats:
    """The chance of each round's action. For one switch, the column may be its chance of being on."""
    assert book.rows is not None
    cells, actions = table.column(name), book.log.actions
    given = cells.numbers(missing=True)
    cells.refuse((given < 0) | (given > 1), "must be a probability, from 0 to 1.")
    given = given[table.rows.searchsorted(book.rows)]
    if book.available is not None:
        given = np.where(book.log.controls[:, book.layout.span_of(book.available)[0]] > 0, given, 1.0)
    if not (chosen := (given > 0) & (given < 1)).any():
        raise InputError(
            f"{quoted(cells.name)} must show that chance chose some action, but is always 0, 1 or empty."
        )
    if row_kinds(actions[chosen]).max() != 1:
        return given
    on = actions[:, lever := np.ptp(actions[chosen], axis=0).argmax()] == actions[chosen, lever].max()
    # Under the right reading, the switch is on as often as its chances say.
    as_played, as_on = (
        abs((surprises := (on - chance)[chosen]).sum()) / np.linalg.norm(surprises)
        for chance in (np.where(on, given, 1 - given), given)
    )
    if min(as_played, as_on) > _IMPOSSIBLE:
        raise InputError(
            f"{quoted(cells.name)} must be the chance of each round's action, but does not match how often "
            f"{book.vocabulary.names[lever]} was on. Check it, and name any column of availability as "
            "available."
        )
    if as_played <= max(_DOUBTFUL, as_on):
        return given
    book.notes.append(text.chance_of_on(cells.name, book.vocabulary.names[lever]))
    return np.where(on, given, 1 - given)


def centred_effects(log: Log, probabilities: Floats, fit: Fit) -> list[CentredEffect]:
    """`probabilities` has each action's chance given its past, and 1 or NaN where chance had no part."""
    assert fit.diagnostics is not None
    rounds, lags = np.flatnonzero((probabilities > 0) & (probabilities < 1)), int(np.clip(fit.lags, *_LAGS))
    width = len(fit.levers) * (_ADJUSTED_LAGS + 2) + log.controls.shape[1]
    rounds = rounds[:: int(len(rounds) * width // _MOST_ENTRIES) + 1]
    if not len(rounds) or not len(levers := np.flatnonzero(np.ptp(log.actions[rounds], axis=0))):
        return []
    rewards = log.usable_rewards
    rewards[fit.diagnostics.wild] = np.nan
    outcomes = np.column_stack([rewards, rewards - fit.predictor.expected(log)])
    # What is allowed may change over time, so actions are compared within periods.
    shares = np.linspace(0, 1, min(len(rounds) // _ROUNDS_A_PERIOD + 1, _PERIODS), endpoint=False)[1:]
    actions, periods = (
        log.actions[rounds][:, levers],
        np.quantile(log.times[rounds], shares).searchsorted(log.times[rounds]),
    )
    weights = _weights(actions, probabilities[rounds], periods)
    elapsed = (log.times - log.times[log.units.searchsorted(log.units)])[rounds]
    elapsed = (elapsed - np.average(elapsed, weights=weights)) / max(np.ptp(elapsed), 1)
    centred = (actions - unit_means(actions, periods, weights)[periods]) / (scales := np.ptp(actions, axis=0))
    columns = np.column_stack(
        [centred, centred * elapsed[:, None], elapsed, *_adjusters(log, rewards, rounds)]
    )
    clusters = log.units[rounds]
    if len(np.unique(clusters)) < _MANY_UNITS:
        clusters = row_kinds(np.column_stack([clusters, log.times[rounds] // (lags + 1)]))

    fits = []
    for lag in range(lags + 1):
        later = np.minimum(rounds + lag, len(log) - 1)
        kept = (rounds + lag < len(log)) & (log.age[later] >= lag) & ~np.isnan(rewards[later])
        freedom = len(np.unique(clusters[kept])) - 1
        if kept.sum() < _ROUNDS_A_COLUMN * columns.shape[1] or freedom < _LEAST_CLUSTERS:
            break
        found = _regression(
            columns[kept], outcomes[later[kept]], weights[kept], clusters[kept], 2 * len(levers)
        )
        estimates, errors = (own.reshape(2, len(levers), 2) / scales[:, None] for own in found)
        fits.append((estimates, errors, freedom))
    return [
        effect
        for place, lever in enumerate(levers)
        for effect in _effects(
            fit.levers[lever].name, [(a[:, place], b[:, place], c) for a, b, c in fits], len(levers)
        )
    ]


def _effects(name: str, fits: Sequence[tuple[Floats, Floats, int]], levers: int) -> Iterator[CentredEffect]:
    """Each lag has estimates and errors, of the effect and its change, in the reward and in the residual."""
    largest = max((abs(found[0, 0]) for found, _, _ in fits), default=0)
    for lag, (found, errors, freedom) in enumerate(fits):
        margins = stdtrit(freedom, (1 + LEVEL) / 2) * errors[:, 0]
        effect, change = (
            Interval(own, own - margin, own + margin)
            for own, margin in zip(found[:, 0], margins, strict=True)
        )
        clear = -stdtrit(freedom, _FALSE_ALARMS / (4 * levers * len(fits))) * errors[:, 1]
        # A change counts half, since that is how far it takes either end from the middle.
        disagrees = np.abs(found[:, 1]) > np.maximum(clear, _MATERIAL * largest * np.array([1, 2]))
        model, model_change = found[:, 0] - found[:, 1]
        yield CentredEffect(
            lever=name,
            lag=lag,
            effect=effect,
            change=change,
            model=model,
            model_change=model_change,
            disagrees=bool(disagrees.any()),
        )


def _weights(actions: Floats, probabilities: Floats, periods: Ints) -> Floats:
    """None is above 1. So rounds with little chance in them count for little, and no rare action decides."""
    if row_kinds(actions).max() == 1:
        return 1 - probabilities  # the overlap weights
    return pd.Series(probabilities).groupby(periods).transform("min").to_numpy(np.float64) / probabilities


def _adjusters(log: Log, rewards: Floats, rounds: Ints) -> Iterator[Floats]:
    """What was known before each action: its controls, the earlier actions, and the unit's rewards."""
    yield np.ones(len(rounds))
    yield log.controls[rounds] - log.controls[rounds].mean(axis=0)
    for lag in range(1, _ADJUSTED_LAGS + 1):
        yield (log.actions[np.maximum(rounds - lag, 0)] - log.actions.mean(axis=0)) * (
            log.age[rounds, None] >= lag
        )
    known, first = np.nan_to_num(rewards - np.nanmean(rewards)), log.units.searchsorted(log.units[rounds])
    sums, counts = (np.append(0, np.cumsum(own)) for own in (known, ~np.isnan(rewards)))
    yield (sums[rounds] - sums[first]) / np.maximum(counts[rounds] - counts[first], 1)
    yield known[rounds - 1] * (log.age[rounds] > 0)


def _regression(
    columns: Floats, outcomes: Floats, weights: Floats, clusters: Ints, wanted: int
) -> tuple[Floats, Floats]:
    """The first `wanted` coefficients for each of `outcomes`, and their clustered standard errors."""
    sizes = np.append(np.ones(wanted), np.abs(columns[:, wanted:]).max(axis=0))
    columns = columns / np.where(sizes > 0, sizes, 1)
    weighted = columns * weights[:, None]
    influence = weighted @ np.linalg.pinv(weighted.T @ columns, 1e-10, hermitian=True)
    found, count = influence.T @ outcomes, len(np.unique(clusters))
    # Each residual as it would be had its own round been left out, as heavy weights would otherwise hide
    # theirs.
    leverages = np.einsum("tj,tj->t", influence, columns)
    residuals = (outcomes - columns @ found) / np.maximum(1 - leverages, 1e-3)[:, None]
    scores = np.array(
        [[np.bincount(clusters, own * left) for left in residuals.T] for own in influence.T[:wanted]]
    )
    return found[:wanted], np.sqrt(np.square(scores).sum(axis=2) * count / (count - 1))
