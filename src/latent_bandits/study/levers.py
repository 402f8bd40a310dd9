"""A study's levers, from the names and levels that the user declares."""

from collections.abc import Iterable, Mapping, Sequence

from latent_bandits.base.errors import InputError
from latent_bandits.tables.name_matching import folded, narrowest_first, selected
from latent_bandits.tables.reading import MISSING_WORDS, Column, Dialect, Source, read_table
from latent_bandits.tables.vocabulary import ActionColumn, Vocabulary

Levels = Mapping[str, Iterable[float | str]]


def declared_levers(
    actions: Sequence[str], levels: Levels, menu: Source | None, dialect: Dialect
) -> tuple[Vocabulary, dict[str, list[str]]]:
    """The vocabulary, and the levels that were given for its numbers and switches.

    A lever without levels is what the menu shows it to be, or else a switch.
    """
    if not actions:
        raise InputError("A study must have at least one lever, but actions is empty.")
    words: dict[str, list[str]] = {}
    for name in narrowest_first(levels, actions):
        if not (places := selected(name, actions)):
            raise InputError(f"Levels must belong to one of {', '.join(actions)}, but are given for {name}.")
        words = dict.fromkeys((actions[place] for place in places), _words(name, levels[name])) | words
    table = None if menu is None else read_table(menu, actions, dialect)
    columns, chosen = [], {}
    for name in actions:
        own = words.get(name)
        cells = table.column(name) if table and not own else Column.given(name, own or ["off", "on"])
        column = ActionColumn.of(cells).model_copy(update={"name": name})
        if column.kind == "arm" and len(column.labels) < 2:
            raise InputError(f"{name} must have at least two arms, but has only {column.labels[0]}.")
        if own and column.kind != "arm":
            chosen[name] = own
        columns.append(column)
    return Vocabulary(columns=tuple(columns)), chosen


def _words(name: str, values: Iterable[float | str]) -> list[str]:
    listed = values if isinstance(values, Iterable) and not isinstance(values, str) else [values]
    words = [str(value).strip() for value in listed]
    if not words or len(set(map(folded, words)) - MISSING_WORDS) < len(words):
        raise InputError(
            f"The levels of {name} must differ, and none may read as an empty cell, but they are {words}."
        )
    return words
