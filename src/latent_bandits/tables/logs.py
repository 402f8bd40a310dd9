"""From a user's table to rounds that can be fitted."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from latent_bandits.base.arrays import Bools, Floats, Ints
from latent_bandits.base.errors import InputError
from latent_bandits.base.formatting import count, listed, quoted, rows_named
from latent_bandits.model.action_sets import MAX_LEVERS
from latent_bandits.tables.controls import Control
from latent_bandits.tables.logbook import Columns, Logbook
from latent_bandits.tables.name_matching import are_codes, folded
from latent_bandits.tables.reading import (
    DETECT,
    NO_LABEL,
    SWITCH_WORDS,
    Column,
    Dialect,
    Source,
    Table,
    holds_dates,
    read_table,
    runs_backwards,
)
from latent_bandits.tables.sizes import MAX_CONTROLS, check_size
from latent_bandits.tables.time.clock import Clock
from latent_bandits.tables.time.row_order import timed, untimed
from latent_bandits.tables.vocabulary import ActionColumn, Vocabulary

_LEAST_ROWS_TO_TOTAL = 5
# Fewer missing zeros than this, or than this share of the rows, could be chance and would change little.
_LEAST_ZEROS, _LEAST_ZERO_SHARE = 10, 0.05


def read_log(
    source: Source, columns: Columns, dialect: Dialect = DETECT, vocabulary: Vocabulary | None = None
) -> Logbook:
    """The log in a file or a data frame. A `vocabulary` fixes the levers and their coding."""
    if vocabulary is not None:
        columns = columns.model_copy(update={"actions": _action_names(columns, vocabulary)})
    return logbook_of(log_table(source, columns, dialect), columns, vocabulary)


def log_table(source: Source, columns: Columns, dialect: Dialect, also: str | None = None) -> Table:
    """The cells of a log, whose actions and controls may still be patterns, and `also` of one more column."""
    _check_request(columns)
    table = read_table(source, [*(name for name, _ in _roles(columns)), *filter(None, [also])], dialect)
    if columns.time is not None:
        table.drop_missing_rows()
    return _with_rows(table)


def logbook_of(
    table: Table,
    columns: Columns,
    vocabulary: Vocabulary | None = None,
    *,
    categorical: Sequence[str] = (),
    available: str | None = None,
) -> Logbook:
    """The rounds of a table.

    A row without its action is left out, and becomes a gap. A row without its reward or one of its
    controls keeps its action, and has NaN for a reward.
    `categorical` names the columns whose values are only labels, and `available` a control that is a switch.
    """
    _check_request(columns)  # patterns may have stood for many
    columns = _as_spelt(columns, table)
    categories = {table.column(name).name for name in categorical}
    if vocabulary is None:
        vocabulary = Vocabulary(
            columns=tuple(
                ActionColumn.of(table.column(name), categorical=name in categories)
                for name in columns.actions
            )
        )
        remedy = "Each named arm is one, so merge some or use fewer columns."
        check_size(table.origin, len(vocabulary.names), MAX_LEVERS, "levers", remedy)
    units, unit_names = read_units(table, columns.unit, columns.time)
    if columns.time is None:
        _refuse_newest_first(table, columns, units)
    row_order = untimed(units) if columns.time is None else timed(table.column(columns.time), units)
    if columns.weekday and row_order.clock is None:
        raise InputError("The day of the week needs times with a regular step. Leave out --weekday.")
    order, rounds, units = row_order.order, row_order.rounds, units[row_order.order]
    _note_gaps(table, order, rounds, units)
    actions, rewards = vocabulary.read(table, missing=True), _rewards(table, columns.reward)
    if columns.time is None:
        _refuse_unlabelled_totals(table, columns.reward, actions, rewards)
    if available is not None and not np.isnan(actions).all(axis=0).any():
        # A lever that could not act was off, whether its cell says so or is empty.
        available = table.column(available).name
        actions = np.where(
            availability(table.column(available))[:, None], actions, np.nanmin(actions, axis=0)
        )
    missing = {columns.reward: np.isnan(rewards)} | vocabulary.missing(actions)
    if not (played := _played(table, vocabulary, actions)).all():
        order, rounds, units = (values[played[order]] for values in (order, rounds, units))
    # Most logs are whole and in order, and a copy of a long one is large.
    if not np.array_equal(order, np.arange(len(table))):
        actions, rewards = actions[order], rewards[order]
    _note(table, order[np.isnan(rewards)], "No reward in {}: the action still counts for later rounds.")
    # Every unit has a baseline of its own, so as a control it would add nothing.
    columns = columns.model_copy(
        update={"controls": tuple(name for name in columns.controls if name != columns.unit)}
    )
    controls = []
    for name in columns.controls:
        control = Control.read(table.column(name), categorical=name in categories)
        missing[name] = np.isnan(control.values)
        if missing[name][order].all():
            raise InputError(f"{table.origin} has no value in the control column {quoted(name)}.")
        controls.append(control[order])
    book = Logbook.of(
        columns,
        vocabulary,
        row_order.clock,
        actions=actions,
        rewards=rewards,
        controls=controls,
        times=rounds,
        units=units,
        unit_names=unit_names,
    )
    unknown = np.isnan(book.log.rewards) & ~np.isnan(rewards)
    _note(table, order[unknown], "A control is missing in {}: the action counts, but the reward is not used.")
    book.loss = _loss(table, missing, columns.reward)
    table.notes.extend(filter(None, [book.loss]))
    book.notes, book.rows, book.available = list(dict.fromkeys(table.notes)), table.rows[order], available
    return book


def refuse_missing_zeros(book: Logbook) -> None:
    """A table of sales often has no row for a round without one, and its other rows then overstate them."""
    log = book.log
    counts = log.rewards[log.equations(0)]
    if not len(counts) or counts.min() != 1 or np.mod(counts, 1).any():
        return
    absent = int((np.diff(log.times) - 1)[np.diff(log.units) == 0].sum())
    # Chao's estimate of the zeros that go with so many ones and twos.
    ones, twos = np.sum(counts == 1), np.sum(counts == 2)
    if min(absent, ones * (ones - 1) / (2 * twos + 2)) >= max(_LEAST_ZEROS, _LEAST_ZERO_SHARE * len(counts)):
        raise InputError(
            f"The log has no row for {count(absent, 'round')}, and {quoted(book.columns.reward)} is often 1 "
            "but never 0. If those rounds had none, add their rows or say so: --gaps zero, or gaps='zero'. "
            "If they were merely not recorded, give --gaps unknown."
        )


def availability(cells: Column) -> Bools:
    """Whether the levers could act in each row."""
    switch = Control.read(cells)
    cells.refuse(
        ~np.isin(switch.values, (0, 1)) | (switch.labels is not None),
        "does not say whether the levers could act. Write 0 or 1, or off or on, in every row.",
    )
    return np.asarray(switch.values == 1)


def read_actions(
    source: Source, vocabulary: Vocabulary, dialect: Dialect = DETECT, clock: Clock | None = None
) -> Floats:
    """A user's own schedule or menu, ordered by the clock's column if it has that. Others are ignored."""
    names = [column.name for column in vocabulary.columns]
    table = _with_rows(
        read_table(source, names, dialect, optional=["*", *([] if clock is None else [clock.name])])
    )
    if clock is None or not table.has(clock.name):
        refuse_unread_times(table, names, clock, np.zeros(len(table), dtype=np.int64))
        return vocabulary.read(table)
    cells = table.column(clock.name)
    rounds = _scheduled_rounds(cells, clock)
    order = np.argsort(rounds, kind="stable")
    steps = np.diff(rounds[order])
    if len(odd := np.flatnonzero(steps != 1)):
        fault = (
            "comes after a gap" if steps[odd[0]] else f"is in the round of row {cells.rows[order[odd[0]]]}"
        )
        raise cells.error(
            order[odd[0] + 1],
            f"{fault}. A schedule needs one row for every round, and the log's step is {clock.period}.",
        )
    return vocabulary.read(table)[order]


def refuse_unread_times(table: Table, used: Sequence[str], clock: Clock | None, units: Ints) -> None:
    """For a schedule whose rows are to be taken as they stand, since it lacks the log's time column."""
    if clock is not None:
        table.refuse_near_misses([clock.name], used)
    for name in table.unused(used):
        if runs_backwards(cells := table.column(name), units) or (clock is not None and holds_dates(cells)):
            remedy = "Put the oldest row first" if clock is None else f"Rename it to {quoted(clock.name)}"
            raise InputError(
                f"{table.origin} has times in the column {quoted(name)}, which is not the log's, so its rows "
                f"would be taken as they stand. {remedy}, or leave it out."
            )


def _scheduled_rounds(cells: Column, clock: Clock) -> Ints:
    times = clock.read(cells)
    if isinstance(times, pd.DatetimeIndex) == isinstance(clock.times(0, 1), pd.DatetimeIndex):
        rounds, off = clock.nearest(times)
        # A schedule may date all its weeks by another day than the log does.
        if off.all():
            return rounds
    return clock.rounds_of(cells)


def _action_names(columns: Columns, vocabulary: Vocabulary) -> tuple[str, ...]:
    names = tuple(column.name for column in vocabulary.columns)
    if sorted(map(folded, columns.actions)) != sorted(map(folded, names)):
        raise InputError(f"The action columns must be {listed(names)}, but are {listed(columns.actions)}.")
    return names


def _roles(columns: Columns) -> list[tuple[str, str]]:
    single = [(columns.reward, "the reward"), (columns.time, "the time"), (columns.unit, "the unit")]
    return [
        *((name, "an action") for name in columns.actions),
        *((name, role) for name, role in single if name is not None),
        *((name, "a control") for name in columns.controls),
    ]


def _check_request(columns: Columns) -> None:
    if not columns.actions:
        raise InputError("Name at least one column of actions.")
    check_size("The log", len(columns.actions), MAX_LEVERS, "columns of actions", "Use fewer.")
    check_size("The log", len(columns.controls), MAX_CONTROLS, "controls", "Use fewer.")
    if columns.weekday and columns.time is None:
        raise InputError("The day of the week needs dates. Name their column with --time (in Python, time=).")


def _with_rows(table: Table) -> Table:
    if not len(table):
        raise InputError(f"{table.origin} has column names, but no rows of data.")
    return table


def _as_spelt(columns: Columns, table: Table) -> Columns:
    spelt: dict[str, str] = {}
    roles: dict[str, str] = {}
    for name, role in _roles(columns):
        own = spelt[name] = table.column(name).name
        if own in roles and (roles[own], role) != ("the unit", "a control"):
            raise InputError(
                f"The column {quoted(own)} is named as {roles[own]} and again as {role}. Use it once."
            )
        roles[own] = role
    return columns.model_copy(
        update={
            "actions": tuple(spelt[name] for name in columns.actions),
            "reward": spelt[columns.reward],
            "time": columns.time and spelt[columns.time],
            "unit": columns.unit and spelt[columns.unit],
            "controls": tuple(spelt[name] for name in columns.controls),
        }
    )


def read_units(table: Table, name: str | None, time: str | None = None) -> tuple[Ints, list[str]]:
    """Each row's unit, and their IDs. Two spellings are one unit only where they were plainly retyped."""
    if name is None:
        return np.zeros(len(table), dtype=np.int64), []
    units, names = table.column(name).identifiers()
    groups = pd.factorize(np.array(list(map(folded, names)), dtype=object))[0]
    if groups.max() + 1 == len(names) or are_codes(names):
        return units, names
    if time is not None:
        rows = pd.DataFrame({"unit": units, "group": groups[units], "time": table.column(time).times()})
        # Two spellings that have a row for the same round are two units, and show that spelling matters.
        if rows.drop_duplicates().duplicated(["group", "time"]).any():
            return units, names
    commonest = {groups[unit]: names[unit] for unit in np.argsort(np.bincount(units), kind="stable")}
    table.notes.append(
        f"The column {quoted(name)} has {len(names):,} spellings of {count(len(commonest), 'unit')}: "
        "names that differ only in case or spaces were taken to be the same."
    )
    return groups[units], [commonest[group] for group in range(len(commonest))]


def _refuse_newest_first(table: Table, columns: Columns, units: Ints) -> None:
    for name in table.names:
        if (
            name
            and name not in (*columns.actions, columns.reward)
            and runs_backwards(table.column(name), units)
        ):
            raise InputError(
                f"{table.origin}: the column {quoted(name)} runs backwards, but rows are taken to be oldest "
                "first. Name it with --time (in Python, time=), or remove it if it is not the rounds' time."
            )


def _refuse_unlabelled_totals(table: Table, reward: str, actions: Floats, rewards: Floats) -> None:
    """With a time column such a row is caught by its missing time."""
    above, total = rewards[:-1], rewards[-1]
    adds_up = np.count_nonzero(above) >= _LEAST_ROWS_TO_TOTAL and np.isclose(
        np.nansum(above), total, rtol=1e-6
    )
    actions_add_up = np.isclose(np.nansum(actions[:-1], axis=0), actions[-1]).all()
    if adds_up and abs(total) > np.nanmax(np.abs(above)) and actions_add_up:
        raise table.column(reward).error(
            len(table) - 1, "is the sum of the rows above. Delete the row of totals."
        )


def read_rewards(cells: Column) -> Floats:
    """Numbers, or for clicks and the like, words such as yes and no or true and false. NaN is missing."""
    if cells.holds_switch_words() and all(folded(label) in SWITCH_WORDS for label in cells.labels()[1]):
        return Control.numeric(cells).values
    return cells.numbers(missing=True)


def _rewards(table: Table, name: str) -> Floats:
    rewards = read_rewards(table.column(name))
    if np.isnan(rewards).all():
        raise InputError(f"{table.origin} has no value in the reward column {quoted(name)}.")
    return rewards


def _note_gaps(table: Table, order: Ints, rounds: Ints, units: Ints) -> None:
    after = table.rows[order[1:][(np.diff(rounds) != 1) & (np.diff(units) == 0)]]
    if len(after):
        table.notes.append(
            f"The times have {count(len(after), 'gap')}, before {rows_named(after.tolist())}. "
            "The actions there are unknown. If such a round earned 0, add its row."
        )


def _played(table: Table, vocabulary: Vocabulary, actions: Floats) -> Bools:
    missing = np.isnan(actions)
    unknown = np.asarray(missing.any(axis=1))
    if unknown.all():
        emptiest = vocabulary.names[missing.sum(axis=0).argmax()]
        raise InputError(
            f"{table.origin} has no row with all its actions: {quoted(emptiest)} is missing most often. "
            "Fill it in, or leave it out."
        )
    _note(
        table,
        np.flatnonzero(unknown),
        "An action is missing in {}: that round is left out, and becomes a gap. "
        "If an empty cell means off or 0, write that.",
    )
    return ~unknown


def _note(table: Table, places: Ints, remark: str) -> None:
    if len(places):
        table.notes.append(remark.format(rows_named(table.rows[np.sort(places)].tolist())))


def _loss(table: Table, missing: dict[str, Bools], reward: str) -> str | None:
    """The column that is most to blame, if missing values take most of the rows."""
    left = len(table) - int(np.logical_or.reduce(list(missing.values())).sum())
    if 2 * left >= len(table):
        return None
    name = max(missing, key=lambda own: missing[own].sum())
    cells = table.column(name)
    remedy = "Fill it in." if name == reward else "Fill it in, with 0 or a word for none, or leave it out."
    if not cells.holds_numbers() and (words := missing[name] & (cells.labels(NO_LABEL)[0] >= 0)).any():
        remedy = (
            f"If {cells.shown(int(words.argmax()))} is one of its labels, name the column in --categorical "
            "(in Python, categorical=)."
        )
    return (
        f"Missing values leave {left:,} of {count(len(table), 'row')}: {quoted(name)} is missing in "
        f"{missing[name].sum():,}. {remedy}"
    )
