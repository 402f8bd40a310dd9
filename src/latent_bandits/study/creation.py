"""From the arguments of `Study.create` to settings, refusing now what would fail at the first `ask`."""

import dataclasses
import logging
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from latent_bandits.base.checks import as_choice, as_number
from latent_bandits.base.errors import InputError
from latent_bandits.base.formatting import in_words, quoted
from latent_bandits.fitting.learn import ModelOptions
from latent_bandits.formats.study import SamplerName
from latent_bandits.model.links import LINKS
from latent_bandits.policies.baselines.open_loop import UniformRandom
from latent_bandits.policies.names import FOR_STUDIES, LEARNING, typed_settings
from latent_bandits.policies.pooled_thompson import PooledThompson
from latent_bandits.policies.protocol import Policy, as_policy, policy_name
from latent_bandits.policies.thompson import ThompsonSampling
from latent_bandits.study.asking.loop import sampler_of
from latent_bandits.study.asking.rules import check_holdout_schedule
from latent_bandits.study.data.panel import BUILT_IN_CONTROLS
from latent_bandits.study.data.settings import Levels, StudySettings, storable
from latent_bandits.study.monitoring.notices import policy_notices
from latent_bandits.tables.logbook import Columns
from latent_bandits.tables.logs import read_actions
from latent_bandits.tables.name_matching import folded, narrowest_first, selected
from latent_bandits.tables.reading import MISSING_WORDS, Column, Dialect, Source, read_table
from latent_bandits.tables.sizes import MAX_CONTROLS, check_size
from latent_bandits.tables.vocabulary import ActionColumn, Vocabulary

_MOST_HELD_OUT = 0.5
_POOLED_SETTINGS = ("exploration", "lags")
_LOG = logging.getLogger("latent_bandits")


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


def model_fields(columns: Columns, link: str, **named: Sequence[str]) -> dict[str, Any]:
    """`named` has the options of `learn` that name levers or controls. The columns gain those controls."""
    options = ModelOptions.of(available=None, **named)
    completed = options.completed(columns)
    if completed.weekday and columns.time is None:
        raise InputError("effect_by weekday needs dates. Give the date of the first round as start.")
    link = as_choice("link", link, ["auto", *LINKS])
    return {"columns": completed, "link": link} | {name: getattr(options, name) for name in named}


def with_policy_and_sampler(settings: StudySettings) -> StudySettings:
    """The one place where they are picked. From here on, a study runs what its file names.

    The default, "thompson", is the pooled policy if the study asks for anything that only that one has. The
    file keeps a policy's settings in their own types, whatever words they were given in.
    """
    has_units, given = settings.columns.unit is not None, settings.policy_settings
    sampler: SamplerName = "agent-per-unit" if has_units else "agent"
    if settings.own_policy:
        return settings.model_copy(update={"sampler": sampler})
    name = as_choice("policy", settings.policy, FOR_STUDIES)
    owner = f"The policy {name}"
    needs = (
        ["units"] * has_units + settings.shaping_options + [own for own in _POOLED_SETTINGS if own in given]
    )
    if name == ThompsonSampling.name and needs:
        name, owner = (
            PooledThompson.name,
            f"With {in_words(needs)} the policy is {PooledThompson.name}, which",
        )
    if name == PooledThompson.name:
        sampler = "pooled"
    elif name == UniformRandom.name and has_units:
        sampler = "uniform"
    typed = typed_settings(FOR_STUDIES[name], given, owner)
    return settings.model_copy(update={"policy": name, "sampler": sampler, "policy_settings": typed})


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
    cycle = np.array(settings.holdout_schedule or np.zeros((1, allowed.levers)))
    if schedule is not None:
        cycle = read_actions(schedule, vocabulary, dialect)
    if not (inside := allowed.contains(cycle)).all():
        raise InputError(
            "The levers cannot all be off, so say what the held-out units play, as holdout_schedule or "
            "--holdout-schedule."
            if schedule is None and not settings.holdout_schedule
            else "holdout_schedule must keep to the levels and limits, but has "
            f"{vocabulary.describe(cycle[inside.argmin()])}."
        )
    check_holdout_schedule(settings, cycle)
    return settings.model_copy(
        update={"holdout": share, "holdout_schedule": tuple(map(tuple, cycle.tolist()))}
    )


def check_settings(settings: StudySettings, policy: Policy | None) -> None:
    most_controls = MAX_CONTROLS - BUILT_IN_CONTROLS
    check_size("The study", len(settings.columns.controls), most_controls, "controls", "Use fewer.")
    _levers_of(settings, "positive")
    lowest = settings.action_set().bounds[0]
    for lever in (own for own in _levers_of(settings, "saturate") if lowest[own] < 0):
        raise InputError(
            f"A lever in saturate must be at least 0, but {quoted(settings.vocabulary.names[lever])} reaches "
            f"{lowest[lever]:g}. Give it as an amount, such as a spend, or leave it out of saturate."
        )
    if settings.shared_budget is not None and settings.shared_budget < 0:
        raise InputError(f"total_budget must be at least 0, but is {settings.shared_budget:g}.")
    sampler_of(settings).check(settings, policy)
    for notice in policy_notices(settings, policy):
        _LOG.warning(notice)


def _levers_of(settings: StudySettings, option: str) -> list[int]:
    try:
        return sorted(settings.vocabulary.by_lever(dict.fromkeys(getattr(settings, option))))
    except InputError as error:
        raise InputError(f"{option} must name levers. {error}") from None


def declared_levers(
    actions: Sequence[str], levels: Levels, menu: Source | None, dialect: Dialect
) -> tuple[Vocabulary, dict[str, list[str]]]:
    """The vocabulary, and the levels that were given for its numbers and switches.

    A lever without levels is what the menu shows it to be, or else a switch.
    """
    if not actions:
        raise InputError("A study must have at least one lever, but actions is empty.")
    words = level_words(levels, actions)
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


def level_words(levels: Levels, actions: Sequence[str], hint: str = "") -> dict[str, list[str]]:
    """By the name in `actions` that each name or pattern stands for."""
    words: dict[str, list[str]] = {}
    for name in narrowest_first(levels, actions):
        if not (places := selected(name, actions)):
            raise InputError(
                f"Levels must belong to one of {', '.join(actions)}, but are given for {name}.{hint}"
            )
        words = dict.fromkeys((actions[place] for place in places), _words(name, levels[name])) | words
    return words


def _words(name: str, values: Iterable[float | str]) -> list[str]:
    listed = values if isinstance(values, Iterable) and not isinstance(values, str) else [values]
    words = [str(value).strip() for value in listed]
    if not words or len(set(map(folded, words)) - MISSING_WORDS) < len(words):
        raise InputError(
            f"The levels of {name} must differ, and none may read as an empty cell, but they are {words}."
        )
    return words
