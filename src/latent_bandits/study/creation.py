"""From the arguments of `Study.create` to settings, refusing now what would fail at the first `ask`."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from latent_bandits.advice.model_options import ModelOptions
from latent_bandits.advice.rules import Rule, constraints_of
from latent_bandits.base.checks import as_choice, as_number
from latent_bandits.base.errors import InputError, LimitError
from latent_bandits.base.formatting import quoted
from latent_bandits.estimation.links import LINKS
from latent_bandits.model.constraints import MAX_SPAN, Total
from latent_bandits.policies.names import LEARNING, typed_settings
from latent_bandits.policies.pooled_thompson import PooledThompson
from latent_bandits.policies.protocol import Policy, as_policy, policy_name
from latent_bandits.study.asking.agents import check_policy
from latent_bandits.study.asking.cohort import Cohort
from latent_bandits.study.data.panel import BUILT_IN_CONTROLS, PanelData
from latent_bandits.study.data.roster import Unit
from latent_bandits.study.data.settings import UNIT_COLUMNS, StudySettings, check_names, issued_name, storable
from latent_bandits.study.learning.pooled_fit import check_fit_size
from latent_bandits.study.telling.membership import with_rules
from latent_bandits.tables.logbook import Columns, as_names
from latent_bandits.tables.logs import read_actions
from latent_bandits.tables.name_matching import folded, narrowest_first, selected
from latent_bandits.tables.reading import MISSING_WORDS, Column, Dialect, Source, read_table
from latent_bandits.tables.sizes import MAX_CONTROLS, check_size
from latent_bandits.tables.vocabulary import ActionColumn, Vocabulary

MAX_LISTED_ACTIONS, _MOST_HELD_OUT = 1024, 0.5

Levels = Mapping[str, Iterable[float | str]]


def policy_fields(policy: str | Policy, settings: Mapping[str, object] | None) -> dict[str, Any]:
    """One of the library's policies is stored by its name and settings, and any other by its name alone."""
    if isinstance(policy, str):
        return {"policy": policy, "policy_settings": storable(settings or {})}
    name = policy_name(as_policy(policy))
    if settings:
        raise InputError("policy_settings are for a policy that is given by name. Set them on the object.")
    if type(policy) is LEARNING.get(name) and dataclasses.is_dataclass(policy):
        own = {
            field.name: value
            for field in dataclasses.fields(policy)
            if (value := getattr(policy, field.name)) is not field.default
        }
        if all(isinstance(value, int | float | str | None) for value in own.values()):
            return {"policy": name, "policy_settings": own}
    return {"policy": name, "policy_settings": {}, "own_policy": True}


def model_fields(columns: Columns, link: str, effect_by: Sequence[str]) -> dict[str, Any]:
    """The columns gain the controls that `effect_by` names."""
    options = ModelOptions(effect_by=as_names("effect_by", effect_by))
    completed = options.completed(columns)
    if completed.weekday and columns.time is None:
        raise InputError("effect_by weekday needs dates. Give the date of the first round as start.")
    return {
        "columns": completed,
        "link": as_choice("link", link, ["auto", *LINKS]),
        "effect_by": options.effect_by,
    }


def with_typed_policy(settings: StudySettings) -> StudySettings:
    """The file keeps a policy's settings in their own types, whatever words they were given in."""
    if settings.own_policy:
        return settings
    kind, owner = LEARNING[as_choice("policy", settings.policy, LEARNING)], f"The policy {settings.policy}"
    if settings.pools:
        kind, owner = PooledThompson, "With units, a link or effect_by, the policy thompson"
    return settings.model_copy(
        update={"policy_settings": typed_settings(kind, settings.policy_settings, owner)}
    )


def with_holdout(
    settings: StudySettings, holdout: float, schedule: Source | None, dialect: Dialect
) -> StudySettings:
    if not (share := as_number("holdout", holdout, 0)):
        if schedule is not None:
            raise InputError(
                "holdout_schedule is for held-out units. Give their share as holdout, such as 0.1."
            )
        return settings
    if settings.columns.unit is None:
        raise InputError("holdout needs units. Give a name for them as unit, such as store.")
    if share > _MOST_HELD_OUT:
        raise InputError(
            f"holdout must be a share of at most {_MOST_HELD_OUT}, such as 0.1, but is {share:g}."
        )
    allowed, vocabulary = settings.action_set(), settings.vocabulary
    cycle = np.zeros((1, allowed.levers)) if schedule is None else read_actions(schedule, vocabulary, dialect)
    if not (inside := allowed.contains(cycle)).all():
        raise InputError(
            "The levers cannot all be off, so say what the held-out units play, as holdout_schedule or "
            "--holdout-schedule."
            if schedule is None
            else "holdout_schedule must keep to the levels and limits, but has "
            f"{vocabulary.describe(cycle[inside.argmin()])}."
        )
    played = np.resize(cycle, (settings.horizon or 2 * (len(cycle) + MAX_SPAN), allowed.levers))
    for rule in constraints_of(
        settings.rules, vocabulary, settings.limits.costs, settings.rest(), open_ended=True
    ):
        if (settings.horizon or not isinstance(rule, Total)) and rule.violation(played):
            raise InputError(
                f"holdout_schedule, played over and over, breaks the rule {quoted(rule)}. Change one of them."
            )
    return settings.model_copy(
        update={"holdout": share, "holdout_schedule": tuple(map(tuple, cycle.tolist()))}
    )


def check_settings(settings: StudySettings, policy: Policy | None) -> None:
    most_controls = MAX_CONTROLS - BUILT_IN_CONTROLS
    check_size("The study", len(settings.columns.controls), most_controls, "controls", "Use fewer.")
    if not settings.by_unit:
        check_policy(settings, policy)
        return
    columns = settings.columns
    names = [
        *columns.actions,
        columns.reward,
        *columns.controls,
        *(own for own in (columns.time, columns.unit) if own is not None),
    ]
    check_names([*names, *map(issued_name, columns.actions)], UNIT_COLUMNS)
    if (size := settings.action_set().size) > MAX_LISTED_ACTIONS:
        raise LimitError(
            f"With units, a link or effect_by, a round has at most {MAX_LISTED_ACTIONS:,} possible actions, "
            f"but these levers make {size:,}. Use fewer levels, at_most or a menu."
        )
    if settings.pools:
        check_fit_size(settings, PooledThompson.of(settings.policy_settings).lags)
    else:
        check_policy(settings.model_copy(update={"rules": ()}), policy)
    check_rules(settings, ())


def check_rules(settings: StudySettings, own_rules: Sequence[Rule]) -> None:
    """Whether a new unit could keep the study's rules, with these of its own."""
    nobody = np.zeros(0, dtype=np.int64)
    cohort = Cohort(
        settings,
        [Unit(0, "", True, False, with_rules("[]", own_rules))],
        PanelData.of(settings, []),
        nobody,
        range(1),
        0,
    )
    cohort.viability(np.array([0]), 0, 1)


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
