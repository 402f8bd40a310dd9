"""Plain-word warnings for a log that cannot support a plan."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
from scipy.special import fdtrc

from latent_bandits.base.arrays import Bools, Floats, Ints
from latent_bandits.base.documents import Record
from latent_bandits.base.formatting import count, in_words, score
from latent_bandits.estimation.design import ADDITIVE, TERMS, signals_of
from latent_bandits.estimation.result import Fit
from latent_bandits.tables.logbook import Logbook

# Two levers correlate this much, or three or more do on average, or a lever shares this much with them.
_PAIRED, _HERDED, _IN_HERD = 0.8, 0.4, 0.3
_RARE_ROUNDS, _RARE_SHARE, _STICKY, _EXPLAINED = 8, 0.01, 0.9, 0.9
_ROUNDS_PER_UNKNOWN = 3
_SURPRISE, _MATERIAL = 1e-4, 0.02
_REACTION_LAGS = 7
_MOST_TESTED_ROUNDS, _MOST_TESTED_COLUMNS = 20_000, 300


class Caveat(Record):
    """A warning.

    Attributes:
        grave: The effects may be wrong by more than any interval shows, so no gain is promised.
    """

    code: str
    text: str
    grave: bool = False


class Audit:
    """The checks on a log and the fit made from it."""

    def __init__(self, book: Logbook, fit: Fit, controls_r2: float, asked: frozenset[str] | None) -> None:
        self._log, self._fit, self._controls_r2, self._asked = book.log, fit, controls_r2, asked
        self._names = book.vocabulary.names
        # The arms of one column exclude each other by design, so one of each says nothing new.
        implied = {group[0] for group in book.vocabulary.arm_groups}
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
            self._no_gain,
        )
        return [caveat for check in checks for caveat in check()]

    @cached_property
    def _free_actions(self) -> Floats:
        """What is left of each lever once the controls have explained what they can."""
        return _residuals(self._log.actions, self._log.controls)

    def _together(self) -> Iterator[Caveat]:
        tied = self._tied(self._log.actions)
        if tied:
            grave = bool(self._tied(self._free_actions))
            remedy = (
                "Whatever drives them all, such as the season, may drive the reward too. Add it as a "
                "control, or vary the levers independently."
                if grave
                else "The controls account for that, so the effects rest on what is left."
            )
            text = f"The levers {self._listed(tied)} move together, which confounds their effects."
            yield Caveat(code="together", text=f"{text} {remedy}", grave=grave)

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
                or free.var() < (1 - _EXPLAINED) * column.var()
            ):
                still.append(lever)
            elif follows.any() and np.mean(np.diff(free)[follows] ** 2) < 2 * (1 - _STICKY) * free.var():
                slow.append(lever)
        if fixed:
            text = f"The log never moves {self._listed(fixed)}, so it says nothing of the effect."
            yield Caveat(code="hardly-moves", text=text)
        if still:
            apart = " apart from the controls" if self._log.controls.size else ""
            text = f"The log hardly moves {self._listed(still)}{apart}, so it says little of the effect."
            yield Caveat(code="hardly-moves", text=text)
        if slow:
            text = (
                f"The log hardly moves {self._listed(slow)} from one round to the next, so it cannot tell an "
                "effect from a drift in the reward, nor say what switching would do."
            )
            yield Caveat(code="drifts", text=text, grave=len(fixed + still + slow) == len(self._names))

    def _reactive(self) -> Iterator[Caveat]:
        """Do past rewards predict a lever, beyond what the past actions and the controls do?"""
        log = self._log
        # Among short stretches, more lags than the median age would leave few rounds to test, or none.
        affordable = min(len(log) // (10 * (len(self._names) + 1)), int(np.median(log.age)))
        lags = min(_REACTION_LAGS, max(affordable, 1))
        rounds = np.flatnonzero(log.age >= lags)[-_MOST_TESTED_ROUNDS:]
        earlier = rounds[:, None] - np.arange(1, lags + 1)
        known = np.column_stack([log.actions[earlier].reshape(len(rounds), -1), log.controls[rounds]])
        rewards = np.nan_to_num(log.rewards - np.nanmean(log.rewards))[earlier]
        reactive = np.flatnonzero(_explains(rewards, log.actions[rounds], known)).tolist()
        if reactive:
            text = (
                f"Past rewards predict {self._listed(reactive)}. If the actions were chosen in reaction to "
                "rewards, the fitted effects may not be causal. Randomised rounds would settle it."
            )
            yield Caveat(code="follows-rewards", text=text, grave=True)

    def _long_memory(self) -> Iterator[Caveat]:
        """Do the next lags explain what the fit leaves over?"""
        log, fit = self._log, self._fit
        design = fit.uncertainty.design
        design = design.narrowed(design.lags, self._asked or design.terms | {ADDITIVE})
        room = min(_MOST_TESTED_COLUMNS, len(log) // 5) + design.unknowns
        longer = design.narrowed(min(max(2 * fit.lags, fit.lags + 7), design.most_lags(room)))
        rounds = log.equations(longer.lags)[-_MOST_TESTED_ROUNDS:]
        if longer.unknowns <= design.unknowns or not len(rounds):
            return
        signals = signals_of(log.actions, log.controls)
        signals[:, : design.levers + 1] @= fit.uncertainty.coding.T
        later = np.concatenate([rows[:, design.unknowns :] for _, rows in longer.chunks(signals, rounds)])
        left = (log.rewards - fit.predict(log.actions, controls=log.controls))[rounds]
        if (
            left.var() > 1e-6 * log.rewards[rounds].var()
            and _explains(later, left[:, None], later[:, :0]).all()
        ):
            text = (
                f"Actions more than {count(fit.lags, 'round')} back still explain the reward, so the memory "
                "may be longer than the lags. Try more lags."
            )
            yield Caveat(code="long-memory", text=text)

    def _short(self) -> Iterator[Caveat]:
        fit = self._fit
        # The prior ties the far lags down, so they do not count as effects to be learned.
        lags = 3 if fit.method == "bayes" and self._asked is None else fit.lags
        unknowns = fit.uncertainty.design.narrowed(lags, self._asked or TERMS).unknowns
        equations = len(self._log.equations(fit.lags))
        if equations < _ROUNDS_PER_UNKNOWN * unknowns:
            text = (
                f"Too few rounds for the effects asked for: {equations:,} usable rounds for {unknowns:,} "
                "effects. Only the strongest can show. Give a longer log, or fewer levers."
            )
            yield Caveat(code="too-few-rounds", text=text)

    def _no_gain(self) -> Iterator[Caveat]:
        ours, theirs = self._fit.holdout_r2, self._controls_r2
        if not ours > theirs + 0.01 * (1 - theirs):
            rival = "the controls alone" if self._log.controls.size else "the mean reward alone"
            text = (
                f"On held-out rounds the levers add nothing: R² is {score(ours)} with them, "
                f"and {score(theirs)} with {rival}."
            )
            yield Caveat(code="no-holdout-gain", text=text, grave=True)

    def _listed(self, levers: Sequence[int]) -> str:
        return in_words([self._names[lever] for lever in levers])


def controls_alone_r2(rewards: Floats, controls: Floats, training: Ints, testing: Ints) -> float:
    """R² on `testing` of a regression on the controls and a constant. NaN if those rewards never vary."""
    if not len(testing) or not rewards[testing].var() > 0:
        return np.nan
    centre, mean = controls[training].mean(axis=0), rewards[training].mean()
    scaled = (controls - centre) / _spreads(controls)
    effects = np.linalg.lstsq(scaled[training], rewards[training] - mean)[0]
    return float(
        1 - np.mean((rewards[testing] - mean - scaled[testing] @ effects) ** 2) / rewards[testing].var()
    )


def _explains(added: Floats, targets: Floats, known: Floats) -> Bools:
    """For each of `targets`, whether `added` explains a material part that `known` does not, by an F-test."""
    freedom = len(targets) - known.shape[1] - added.shape[1] - 1
    if freedom < 10:
        return np.zeros(targets.shape[1], dtype=bool)
    before = np.square(_residuals(targets, known)).sum(axis=0)
    after = np.square(_residuals(targets, np.column_stack([known, added]))).sum(axis=0)
    open_to_test = before > 1e-9 * len(targets) * targets.var(axis=0) + 1e-300
    share = 1 - after / np.where(open_to_test, before, np.inf)
    chance = fdtrc(
        added.shape[1], freedom, share.clip(0) / added.shape[1] * freedom / (1 - share).clip(1e-12)
    )
    return np.asarray(
        open_to_test & (chance < _SURPRISE) & (share > _MATERIAL + added.shape[1] / len(targets))
    )


def _residuals(targets: Floats, predictors: Floats) -> Floats:
    centred, scaled = (
        targets - targets.mean(axis=0),
        (predictors - predictors.mean(axis=0)) / _spreads(predictors),
    )
    residuals: Floats = (
        centred - scaled @ np.linalg.lstsq(scaled.T @ scaled, scaled.T @ centred, rcond=1e-12)[0]
    )
    return residuals


def _spreads(columns: Floats) -> Floats:
    spreads = columns.std(axis=0)
    return np.where(spreads > 0, spreads, 1.0)
