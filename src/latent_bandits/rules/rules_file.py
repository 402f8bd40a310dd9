"""Limits and rules that stand in a TOML file, since they are used again every quarter."""

from collections.abc import Mapping
from typing import Any

from latent_bandits.base.checks import unambiguous
from latent_bandits.base.documents import read_toml
from latent_bandits.base.errors import InputError
from latent_bandits.base.files import PathLike, as_path
from latent_bandits.base.formatting import quoted
from latent_bandits.rules.kinds import RULE_KINDS
from latent_bandits.tables.name_matching import folded

LIMITS = ("levels", "costs", "budget", "at_most", "exactly_one", "menu")
FOR_PLANS = ("calendar", "unit_cost", "minimise", "value", "spend_all", "min_return", "at_least")
_TABLES, _SWITCHES = ("menu", "calendar"), ("exactly_one", "minimise", "spend_all")


def with_rules_file(path: PathLike | None, given: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments `given`, and for those that are None or False, what the file has.

    Tables by lever are merged. What is `FOR_PLANS` is passed over unless `given` has a place for it.
    """
    merged, known, keys = dict(given), [*RULE_KINDS, *LIMITS, *FOR_PLANS], dict[str, str]()
    if path is None:
        return merged
    for key, value in read_toml(path, lambda number: float(unambiguous(str(path), number))).items():
        if (name := {"cost": "costs", "minimize": "minimise"}.get(key, key.replace("-", "_"))) not in known:
            raise InputError(f"{path} sets {quoted(key)}, but may only set {', '.join(known)}.")
        if keys.setdefault(name, key) != key:
            raise InputError(f"{path} sets {name} twice, as {keys[name]} and as {key}. Keep one.")
        if name in _SWITCHES and not isinstance(value, bool):
            raise InputError(f"In {path}, {key} must be true or false without quotes, but is {value!r}.")
        if isinstance(value, dict) and (
            strays := [own for own in value if own.replace("-", "_") in (*RULE_KINDS, *_SWITCHES, "at_most")]
        ):
            raise InputError(f"In {path}, {strays[0]} stands under [{key}]. Move it above the first heading.")
        if name in FOR_PLANS and name not in given:
            continue
        own = merged.get(name)
        if own is None or own is False:
            merged[name] = as_path(path).parent / str(value) if name in _TABLES else value
        elif isinstance(value, dict) and isinstance(own, Mapping):
            overruled = {folded(str(lever)) for lever in own}
            merged[name] = {lever: value[lever] for lever in value if folded(lever) not in overruled} | dict(
                own
            )
    return merged
