"""An earlier log as rounds of a study, in which no reward counts twice."""

import hashlib
import json
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby, pairwise

import numpy as np

from latent_bandits.base.arrays import Ints
from latent_bandits.base.errors import InputError, LimitError
from latent_bandits.study.data.controls import logged_values
from latent_bandits.study.data.roster import Roster, check_newcomers
from latent_bandits.study.data.rounds import OWN, Round, conflicts
from latent_bandits.study.data.settings import StudySettings
from latent_bandits.study.telling.entries import controls_of, unless_nan
from latent_bandits.tables.logbook import Logbook
from latent_bandits.tables.logs import read_log
from latent_bandits.tables.reading import Dialect, Source
from latent_bandits.tables.time.clock import Clock
from latent_bandits.text import studies as text

MAX_LOG_ROWS = 200_000

_CHANCE_OF_A_FALSE_MATCH = 1e-4
_LONGEST_RUN = 64


def logged_rounds(
    settings: StudySettings,
    source: Source,
    dialect: Dialect,
    time: str | None,
    unit: str | None,
    roster: Roster,
    known: Iterable[str],
) -> tuple[list[Round], list[str]]:
    """An earlier log's rows and remarks. A dated one goes on the study's clock; any other ends at -1.

    In a study with units, the log may not misspell one of the roster, or one of the `known` series.
    """
    unit = unit or settings.columns.unit
    wanted = {"time": time or settings.columns.time, "unit": unit, "trend": False, "weekday": False}
    book = read_log(source, settings.columns.model_copy(update=wanted), dialect, settings.vocabulary)
    log = book.log
    if len(log) > MAX_LOG_ROWS:
        raise LimitError(
            f"A study takes a log of at most {MAX_LOG_ROWS:,} rows, not {len(log):,}. Give the latest."
        )
    numbers = log.times - log.times.max() - 1 if settings.clock is None else _on_clock(book, settings.clock)
    series = book.unit_names or [OWN]
    if settings.columns.unit is not None:
        check_newcomers(series, [*known, *roster.by_name])
        if roster.units and (strangers := [name for name in series if name not in roster.by_name]):
            book.notes.append(text.units_not_joined(strangers, roster.hint(strangers[0])))
    # A round without a reward has no use for its controls.
    unused = np.where(np.isnan(log.rewards), np.nan, 0)
    controls = {
        name: logged_values(replace(control, values=control.values + unused))
        for name, control in zip(settings.columns.controls, book.controls, strict=True)
    }
    rounds = [
        Round(series[owner], number, None, tuple(action), unless_nan(reward), controls_of(controls, row))
        for row, (owner, number, action, reward) in enumerate(
            zip(
                book.log.units.tolist(),
                numbers.tolist(),
                log.actions.tolist(),
                log.rewards.tolist(),
                strict=True,
            )
        )
    ]
    if settings.clock is None:
        return rounds, book.notes
    if not (last := max(rounds, key=lambda own: own.number)).is_logged(settings):
        raise InputError(
            f"A log must end before the study starts, at {settings.label(0)}, but this one reaches "
            f"{settings.label(last.number)}. Tell the later rounds instead."
        )
    if len(numbers) > 1 and 1 not in np.diff(numbers):
        raise InputError(
            f"A log must have the study's step of {settings.clock.period}, but no two of its rows are that "
            "close, so it shows no carry-over."
        )
    return rounds, book.notes


def _on_clock(book: Logbook, clock: Clock) -> Ints:
    """A log's rounds as the study numbers them."""
    if book.clock is None or book.clock.unit == "number":
        raise InputError(
            f"A log must have dates in the study's steps of {clock.period}, but {book.columns.time!r} has "
            f"{'no regular step' if book.clock is None else 'plain numbers'}."
        )
    numbers = clock.rounds(book.clock.moments(book.log.times))
    if np.ptp(numbers) > np.ptp(book.log.times):
        book.notes.append(text.longer_steps(book.clock.period, clock.period))
    return numbers


def as_own_series(settings: StudySettings, logged: Sequence[Round], earlier: Sequence[Round]) -> list[Round]:
    """An undated log's rounds in series of their own, which are those of an `earlier` log if it is the same.

    Without dates, its content is all that can tell a log from another. An empty reward matches any, since
    the earlier log may have been stored without those that it shared with a third.
    """
    places = {(own.series, own.number) for own in logged}
    same = (
        digest
        for digest, rounds in _undated_logs(earlier).items()
        if rounds.keys() == places
        and not any(any(conflicts(rounds[own.series, own.number], own, settings)) for own in logged)
    )
    content = [(own.series, own.number, own.played, own.reward, own.controls) for own in logged]
    digest = next(same, None) or hashlib.sha256(json.dumps(content).encode()).hexdigest()[:12]
    return [replace(own, series=f"log {digest} {own.series}".strip()) for own in logged]


def _undated_logs(rounds: Sequence[Round]) -> dict[str, dict[tuple[str, int], Round]]:
    """By the digest in its series' names, each log's rounds by their unit and number."""
    logs = defaultdict[str, dict[tuple[str, int], Round]](dict)
    for known in rounds:
        if known.number < 0:
            _, digest, *unit = known.series.split(" ", 2)
            logs[digest]["".join(unit), known.number] = known
    return logs


def counted_once(logged: Sequence[Round], earlier: Sequence[Round], notes: list[str]) -> list[Round]:
    """`logged` without the rewards of runs that another series has, and with a remark added to `notes`.

    Their actions stay, since they are the past of the rounds that follow.
    """
    own = {known.series for known in logged}
    others = [known for known in earlier if known.series not in own and known.reward is not None]
    rewarded = [known for known in logged if known.reward is not None]
    if not others or not rewarded:
        return list(logged)
    length = _telling_length(rewarded, len(others))
    seen = {content for content, _ in _runs(others, length)}
    shared = {
        (known.series, known.number)
        for content, run in _runs(rewarded, length)
        if content in seen
        for known in run
    }
    if shared:
        notes.append(text.shared_rounds(len(shared)))
    return [
        replace(known, reward=None) if (known.series, known.number) in shared else known for known in logged
    ]


def _telling_length(rounds: Sequence[Round], others: int) -> int:
    """How long a run must be not to recur by chance. Rewards of 0 or 1 need a longer one than sales do."""
    counts = Counter((known.action, known.reward) for known in rounds)
    alike = sum(times**2 for times in counts.values()) / len(rounds) ** 2
    if alike == 1:
        return _LONGEST_RUN
    return min(math.ceil(math.log(_CHANCE_OF_A_FALSE_MATCH / (len(rounds) * others), alike)), _LONGEST_RUN)


def _runs(rounds: Sequence[Round], length: int) -> Iterator[tuple[int, list[Round]]]:
    """Each run of one series, with a hash of its content. One that hardly moves tells nothing."""
    for _, group in groupby(rounds, lambda known: known.series):
        series = list(group)
        rows = [hash((known.action, known.reward)) for known in series]
        moves = [before != after for before, after in pairwise(rows)]
        for first in range(len(series) - length + 1):
            if sum(moves[first : first + length - 1]) >= length / 4:
                yield hash(tuple(rows[first : first + length])), series[first : first + length]
