"""Matching a user's names, whatever their case and spaces."""

import difflib
import re
import unicodedata
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache

_ALIKE = 0.75
# Of two-character IDs in base 62, a sixth have a capital after a small letter, and of longer ones more.
_CODED_SHARE = 0.1
_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u200e\u200f"))


@lru_cache(maxsize=4096)
def folded(text: str) -> str:
    """`text` without what a reader overlooks: case, stray spaces, a space for `_`, a closing full stop."""
    plain = unicodedata.normalize("NFKC", text).translate(_INVISIBLE).strip().removesuffix(".")
    return " ".join(plain.casefold().replace("_", " ").split())


def are_codes(names: Sequence[str]) -> bool:
    """Whether capitals stand anywhere in the names, as in base 62, so that case tells two of them apart."""
    return sum(bool(re.search("[a-z][A-Z]|[A-Z]{2}[a-z]", name)) for name in names) > _CODED_SHARE * len(
        names
    )


def places_of_ids(names: Iterable[str], known: Sequence[str]) -> list[int]:
    """Each one's place among `known`, or -1. Another spelling will do unless spelling tells some apart."""
    exact, loose = ({key(name): place for place, name in enumerate(known)} for key in (str, folded))
    lenient = len(loose) == len(exact) and not are_codes(known)
    return [exact.get(name, loose.get(folded(name), -1) if lenient else -1) for name in names]


def matches(name: str, names: Sequence[str]) -> list[int]:
    """Where `name` stands in `names`. An exact spelling beats a folded one."""
    exact = [place for place, other in enumerate(names) if other == name]
    key = folded(name)
    return exact or [place for place, other in enumerate(names) if key and folded(other) == key]


def slip_for(word: str, known: Iterable[str]) -> list[str]:
    """The one of `known` that `word` is so like that it may be a typo, if there is one."""
    return difflib.get_close_matches(word, list(known), n=1, cutoff=_ALIKE)


def is_pattern(name: str, names: Sequence[str]) -> bool:
    """Whether `name` has a wildcard, and is not itself one of `names`."""
    return "*" in name and not matches(name, names)


def selected(name: str, names: Sequence[str]) -> list[int]:
    """Like `matches`, but in a pattern `*` stands for any text."""
    if not is_pattern(name, names):
        return matches(name, names)
    pattern = folded(name).replace("[", "[[]").replace("?", "[?]")
    return [place for place, other in enumerate(names) if other and fnmatchcase(folded(other), pattern)]


def narrowest_first(wanted: Iterable[str], names: Sequence[str]) -> list[str]:
    """Real names and then ever shorter patterns, which is the order in which they claim a column."""
    return sorted(wanted, key=lambda name: (is_pattern(name, names), -len(name.replace("*", ""))))
