"""Matching a user's names, whatever their case and spaces."""

import unicodedata
from collections.abc import Sequence
from functools import lru_cache

_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u200e\u200f"))


@lru_cache(maxsize=4096)
def folded(text: str) -> str:
    """`text` without what a reader overlooks: case, stray spaces, a space for `_`, a closing full stop."""
    plain = unicodedata.normalize("NFKC", text).translate(_INVISIBLE).strip().removesuffix(".")
    return " ".join(plain.casefold().replace("_", " ").split())


def matches(name: str, names: Sequence[str]) -> list[int]:
    """Where `name` stands in `names`. An exact spelling beats a folded one."""
    exact = [place for place, other in enumerate(names) if other == name]
    key = folded(name)
    return exact or [place for place, other in enumerate(names) if key and folded(other) == key]
