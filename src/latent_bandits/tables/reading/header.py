"""Finding the row of column names, and the wanted columns in it."""

import difflib
from collections.abc import Sequence
from dataclasses import dataclass

from latent_bandits.base.errors import InputError
from latent_bandits.base.formatting import listed, quoted
from latent_bandits.tables.name_matching import folded, matches

HEADER_ROWS = 200


@dataclass(frozen=True)
class Request:
    """The names of the columns to read."""

    wanted: Sequence[str]
    optional: Sequence[str]

    def hits(self, row: Sequence[str]) -> int:
        return len({folded(name) for name in (*self.wanted, *self.optional)} & set(map(folded, row)))

    def header(self, rows: Sequence[Sequence[str]]) -> int:
        """The first row with most of the names. Of two such rows the wider wins, as a title is narrow."""
        scores = [(self.hits(row), sum(map(bool, row))) for row in rows]
        return scores.index(max(scores))

    def places(self, names: Sequence[str], origin: str) -> list[int]:
        """The columns to read, and the first, where a row of totals has its label."""
        places = {next((place for place, name in enumerate(names) if name), 0), 0}
        for name in (*self.wanted, *self.optional):
            found = matches(name, names)
            if len(found) > 1:
                raise InputError(
                    f"{origin} has {len(found)} columns named {quoted(name)}: columns {found[0] + 1} and "
                    f"{found[1] + 1}. Rename or delete one."
                )
            if not found and name in self.wanted:
                raise no_column(name, names, origin)
            places.update(found)
        return sorted(places)


def no_column(name: str, names: Sequence[str], origin: str) -> InputError:
    spellings = {folded(own): own for own in names if own}
    close = difflib.get_close_matches(folded(name), spellings, n=1)
    hint = f" Did you mean {quoted(spellings[close[0]])}?" if close else ""
    found = listed(spellings.values(), 30) or "unnamed"
    return InputError(f"{origin} has no column {quoted(name)}. Its columns are {found}.{hint}")
