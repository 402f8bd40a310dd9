"""Checking a log and its fit: warnings where it cannot support a plan, and notes on what was found."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.special import chdtrc, fdtrc

from latent_bandits.base.arrays import Floats, Ints
from latent_bandits.estimation.estimator import Estimator
from latent_bandits.estimation.priors.protocol import Belief
from latent_bandits.estimation.result import Fit
from latent_bandits.estimation.screening.outliers import robust_deviation, wild_residuals
from latent_bandits.estimation.selection import sample_of
from latent_bandits.fitting.context import NO_EFFECT, WILD_REWARDS, Caveat
from latent_bandits.fitting.fixed_sums import FixedSums
from latent_bandits.model.closures import Closure
from latent_bandits.model.links import IDENTITY
from latent_bandits.model.log import Log, unit_means
from latent_bandits.model.terms.lag_design import ADDITIVE
from latent_bandits.tables.logbook import Logbook
from latent_bandits.text import fits as text

# Two levers correlate this much, or three or more do on average, or a lever shares this much with them.
_PAIRED, _HERDED, _IN_HERD = 0.8, 0.4, 0.3
_RARE_ROUNDS, _RARE_SHARE, _STICKY, _EXPLAINED = 8, 0.01, 0.9, 0.9
_ROUNDS_PER_UNKNOWN, _SIZES_OF_A_LEVER = 3, 3
_REACTION_LAGS, _LEAST_SWITCHES = 7, 8
# The nats by which the log must favour some effect of the levers over none.
_CONVINCING = 1.0
_CONTRADICTED = 5.0
_NAMED_ROWS, _SPARE_ROUNDS = 10, 11
_MOST_TESTED_ROUNDS, _MOST_TESTED_COLUMNS = 20_000, 300
_SURPRISE, _MATERIAL = 1e-4, 0.02


class Audit:
    """The checks on a log and the fit made from it."""

    def __init__(
        self,
        book: Logbook,
        fit: Fit,
        estimator: Estimator[Belief],
        controls_r2: float | None,
        randomised: Collection[int],
    ) -> None:
        assert fit.diagnostics is not None
        self._book, self._fit, self._estimator, self._asked = book, fit, estimator, estimator.terms
        self._controls_r2, self._randomised = controls_r2, randomised
        self._predictor, self._diagnostics = fit.predictor, fit.diagnostics
        self._log = sample_of(
            replace(
                book.log, weights=np.isin(np.arange(len(book.log)), fit.diagnostics.fitted).astype(np.float64)
            )
        )
        self._names = book.vocabulary.names
        # The arms of one column exclude each other by design, so one of each says nothing new.
        # The same goes for levers with a fixed sum, which a plan keeps.
        implied = {group[0] for group in book.vocabulary.arm_groups} | set(
            FixedSums.of(book.log, book.vocabulary).dependent
        )
        self._varying = [
            i for i, lever in enumerate(fit.levers) if lever.low < lever.high and i not in implied
        ]

    def caveats(self) -> list[Caveat]:
        checks = (
            self._together,
            self._hardly_moving,
            self._reactive,
            self._long_memory,
            self._short,
            self._no_effect,
            self._wild,
            self._not_positive,
            self._poor_forecast,
        )
        return [caveat for check in checks for caveat in check()]

    @cached_property
    def _free_actions(self) -> Floats:
        """What is left of each lever once the units and the controls have explained what they can."""
        return residuals(
            within_units(self._log.actions, self._log), within_units(self._log.controls, self._log)
        )

    @cached_property
    def _errors(self) -> Floats:
        """What the fit leaves over, against each unit's usual error. It is 0 where no reward was fitted."""
        log = self._log
        errors = np.nan_to_num(log.usable_rewards - self._predictor.expected(log))
        errors /= np.sqrt(unit_means(errors**2, log.units)[log.units] + np.mean(errors**2) / 100 + 1e-300)
        return np.asarray(errors)

    def _together(self) -> Iterator[Caveat]:
        if tied := self._tied(self._free_actions):
            yield Caveat(code="together", text=text.levers_together(self._named(tied)))

    def _tied(self, actions: Floats) -> list[int]:
        levers = [i for i in self._varying if actions[:, i].std() > 1e-9 * self._fit.levers[i].scale]
        if len(levers) < 2:
            return []
        correlation = np.corrcoef(actions[:, levers].T)
        sizes, axes = np.linalg.eigh(correlation)
        tied = np.abs(correlation - np.eye(len(levers))).max(axis=1) >= _PAIRED
        if (sizes[-1] - 1) / (len(levers) - 1) >= _HERDED and len(levers) > 2:
            tied |= sizes[-1] * axes[:, -1] ** 2 >= _IN_HERD
        return [lever for lever, chosen in zip(levers, tied, strict=True) if chosen]

    def _hardly_moving(self) -> Iterator[Caveat]:
        actions, follows = self._log.actions, self._log.age[1:] > 0
        fixed, still, slow = [], [], []
        for lever, (column, free) in enumerate(zip(actions.T, self._free_actions.T, strict=True)):
            moved = np.count_nonzero(column != np.median(column))
            if not moved:
                fixed.append(lever)
            elif (
                moved < max(_RARE_ROUNDS, min(_RARE_SHARE * len(column), 100))
                or free.var() < (1 - _EXPLAINED) * within_units(column, self._log).var() + 1e-9 * column.var()
            ):
                still.append(lever)
            elif (
                lever not in self._randomised
                and follows.any()
                and np.mean(np.diff(free)[follows] ** 2) < 2 * (1 - _STICKY) * free.var()
            ):
                slow.append(lever)
        if fixed:
            yield Caveat(code="hardly-moves", text=text.never_moved(self._named(fixed)))
        if still:
            controls, units = bool(self._log.controls.size), bool(self._book.unit_names)
            yield Caveat(
                code="hardly-moves",
                text=text.hardly_moved(self._named(still), controls=controls, units=units),
            )
        if slow:
            # A moving baseline tells the two apart where a lever switches, if it does so often enough.
            steps = np.square(np.diff(self._free_actions, axis=0)[follows]).sum(axis=0)
            switching = (steps[slow] > 4 * _LEAST_SWITCHES * self._free_actions.var(axis=0)[slow]).any()
            stuck = len(fixed + still + slow) == len(self._names)
            yield Caveat(
                code="drifts",
                text=text.slowly_moved(self._named(slow)),
                grave=bool(stuck and not (self._estimator.adaptive and switching)),
            )

    def _reactive(self) -> Iterator[Caveat]:
        """Do past rewards predict a lever, beyond what the past actions and the controls do?"""
        log = self._log
        # Among short stretches, more lags than the median age would leave few rounds to test, or none.
        affordable = min(len(log) // (10 * (len(self._names) + 1)), int(np.median(log.age)))
        lags = min(_REACTION_LAGS, max(affordable, 1))
        rounds = np.flatnonzero(log.age >= lags)[-_MOST_TESTED_ROUNDS:]
        earlier = rounds[:, None] - np.arange(1, lags + 1)
        known = np.column_stack([log.actions[earlier].reshape(len(rounds), -1), log.controls[rounds]])
        if len(rounds) < known.shape[1] + lags + _SPARE_ROUNDS:
            return
        choices, dates = log.actions[rounds], np.unique(log.times[rounds], return_inverse=True)[1]
        # Units that keep one calendar make each choice once between them.
        shared = (choices - unit_means(choices, dates)[dates]).var(axis=0) < choices.var(axis=0) / 2
        surprises, errors = residuals(choices, known), residuals(self._errors[earlier], known)
        reactive = [
            lever
            for lever, surprise in enumerate(surprises.T)
            if lever not in self._randomised
            and surprise.var() > 1e-9 * choices[:, lever].var()
            and explains(errors, surprise, dates if shared[lever] else np.arange(len(rounds)))
        ]
        if reactive:
            yield Caveat(code="follows-rewards", text=text.follows_rewards(self._named(reactive)), grave=True)

    def _long_memory(self) -> Iterator[Caveat]:
        """Do the next lags explain what the fit leaves over?"""
        log, fit = self._log, self._fit
        if self._estimator.adaptive and self._estimator.lags is None:
            return
        design = fit.uncertainty.design
        design = design.narrowed(design.lags, self._asked or design.terms | {ADDITIVE})
        room = min(_MOST_TESTED_COLUMNS, len(log) // 5) + design.unknowns
        longer = design.narrowed(min(max(2 * fit.lags, fit.lags + 7), design.most_lags(room)))
        rounds = log.equations(longer.lags)[-_MOST_TESTED_ROUNDS:]
        if longer.unknowns <= design.unknowns or not len(rounds):
            return
        signals = fit.uncertainty.coding.coded(log.actions)
        later = np.concatenate([rows[:, design.unknowns :] for _, rows in longer.chunks(signals, rounds)])
        left = (log.rewards - self._predictor.expected(log))[rounds]
        if (
            len(rounds) >= later.shape[1] + _SPARE_ROUNDS
            and left.var() > 1e-6 * log.rewards[rounds].var()
            and explains(later - later.mean(axis=0), left - left.mean())
        ):
            yield Caveat(code="long-memory", text=text.long_memory(fit.lags))

    def _short(self) -> Iterator[Caveat]:
        fit = self._fit
        unknowns = fit.uncertainty.design.unknowns + len(fit.control_means)
        if self._estimator.adaptive:
            # The priors tie the lags together and shrink the controls, so a lever has only a few sizes to
            # learn.
            unknowns = 1 + _SIZES_OF_A_LEVER * len(fit.levers)
        equations = len(self._diagnostics.fitted)
        if equations < _ROUNDS_PER_UNKNOWN * unknowns:
            yield Caveat(code="too-few-rounds", text=text.too_few_rounds(equations, unknowns))

    def _no_effect(self) -> Iterator[Caveat]:
        if self._diagnostics.evidence < _CONVINCING:
            yield Caveat(code=NO_EFFECT, text=text.LEVERS_ADD_NOTHING)

    def _wild(self) -> Iterator[Caveat]:
        book, wild = self._book, self._diagnostics.wild
        if not self._estimator.adaptive and self._predictor.link is IDENTITY:
            wild = self._fitted_though_wild()
        if len(wild):
            places = [
                f"row {book.rows[one]}" if book.rows is not None else book.time_of(one)
                for one in wild[:_NAMED_ROWS]
            ]
            fitted = not self._estimator.adaptive
            warning = text.wild_rewards(book.columns.reward, book.log.rewards[wild], places, fitted=fitted)
            yield Caveat(code=WILD_REWARDS, text=warning, grave=fitted)

    def _fitted_though_wild(self) -> Ints:
        """Least squares fits every reward, so the wild ones are looked for afterwards."""
        log, rounds = self._book.log, self._diagnostics.fitted
        rewards = log.rewards[rounds]
        if np.mean(rewards == np.median(rewards)) > 0.25 or len(rounds) < 20:
            return rounds[:0]
        errors = rewards - self._predictor.expected(log)[rounds]
        found = np.zeros(len(rounds), dtype=bool)
        for _ in range(3):
            found = wild_residuals(errors, log.actions[rounds], robust_deviation(rewards), found)
        return rounds[found & ~log.confirmed[rounds]]

    def _not_positive(self) -> Iterator[Caveat]:
        if (violation := self._diagnostics.violation) > _CONTRADICTED:
            yield Caveat(code="not-positive", text=text.not_positive(violation), grave=True)

    def _poor_forecast(self) -> Iterator[Caveat]:
        ours, theirs = self._fit.holdout_r2, self._controls_r2
        if theirs is not None and 1 - ours > 2 * (1 - theirs) and ours < theirs - 0.1:
            yield Caveat(code="poor-forecast", text=text.poor_forecast(ours, theirs))

    def _named(self, levers: Sequence[int]) -> list[str]:
        return [self._names[lever] for lever in levers]


def within_units(values: Floats, log: Log) -> Floats:
    return values - unit_means(values, log.units)[log.units] if values.size else values


def explains(predictors: Floats, target: Floats, clusters: Ints | None = None) -> bool:
    """Whether centred `predictors` explain a material part of a centred `target`, by more than chance.

    Without `clusters` it is an F-test. With them it is a score test in which only the clusters are
    independent.
    """
    rows, width = predictors.shape
    share = max(1 - residuals(target[:, None], predictors).var() / target.var(), 0)
    if clusters is None:
        freedom = rows - width - 1
        chance = fdtrc(width, freedom, share / width * freedom / max(1 - share, 1e-12))
    else:
        scores = np.column_stack([np.bincount(clusters, column * target) for column in predictors.T])
        total = scores.sum(axis=0)
        chance = chdtrc(width, total @ np.linalg.lstsq(scores.T @ scores, total, rcond=1e-12)[0])
    return bool(chance < _SURPRISE and share > _MATERIAL + width / rows)


def residuals(targets: Floats, predictors: Floats) -> Floats:
    centred, scaled = (
        targets - targets.mean(axis=0),
        (predictors - predictors.mean(axis=0)) / _spreads(predictors),
    )
    left: Floats = centred - scaled @ np.linalg.lstsq(scaled.T @ scaled, scaled.T @ centred, rcond=1e-12)[0]
    return left


def _spreads(columns: Floats) -> Floats:
    spreads = columns.std(axis=0)
    return np.where(spreads > 0, spreads, 1.0)


def fit_notes(book: Logbook, fit: Fit) -> Iterator[str]:
    assert fit.diagnostics is not None
    log, predictor, diagnostics = book.log, fit.predictor, fit.diagnostics
    rewarded = ~np.isnan(log.rewards)
    for closure in predictor.closures:
        rounds = int((closure.holds(log.controls) & rewarded).sum())
        yield text.closed_rounds(book.columns.reward, _condition(book, closure), rounds)
    fittable = int((rewarded & ~predictor.closed(log.controls)).sum()) - len(diagnostics.wild)
    breaks = np.count_nonzero(log.age == 0)
    if (dropped := fittable - len(diagnostics.fitted)) and breaks > 1:
        yield text.unfitted_rounds(dropped, fittable, fit.lags)
    elif breaks > 1 and (short := np.count_nonzero(log.age[diagnostics.fitted] < fit.lags)):
        yield text.unknown_pasts(int(short), fittable, fit.lags)
    if diagnostics.shifts:
        times = [book.time_of(int((log.times == time).argmax())) for time in diagnostics.shifts]
        yield text.baseline_shifts(book.columns.reward, times)
    earlier = log.actions[~log.held_out()]
    late = [
        lever.name
        for lever, own in zip(fit.levers, earlier.T, strict=True)
        if lever.low < lever.high and not np.ptp(own)
    ]
    if late:
        yield text.moved_late(late)


def _condition(book: Logbook, closure: Closure) -> str:
    spans = zip(book.controls, book.layout.spans, strict=True)
    control, span = next((control, span) for control, span in spans if closure.columns[0] in span)
    if control.labels is None:
        return f"{control.name} is {closure.value:g}"
    if closure.columns == tuple(span) and not closure.value:
        return f"{control.name} is {control.labels[0]}"
    word = control.labels[1 + span.index(closure.columns[0])]
    return f"{control.name} is {'' if closure.value else 'not '}{word}"
