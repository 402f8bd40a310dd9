"""From the arguments of `Study.create` to settings, refusing now what would fail at the first `ask`."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from latent_bandits.advice.model_options import ModelOptions
from latent_bandits.base.checks import as_choice, as_number
from latent_bandits.base.errors import InputError, LimitError
from latent_bandits.base.formatting import quoted
from latent_bandits.model.links import LINKS
from latent_bandits.policies.names import LEARNING, typed_settings
from latent_bandits.policies.protocol import Policy, as_policy, policy_name
from latent_bandits.rules.constraints import MAX_SPAN, Total
from latent_bandits.rules.spanning import Rule, constraints_of
from latent_bandits.study.agents import check_policy
from latent_bandits.study.panel import BUILT_IN_CONTROLS, Panel
from latent_bandits.study.settings import UNIT_COLUMNS, Settings, check_names, issued_name, storable
from latent_bandits.study.units.cohort import Cohort
from latent_bandits.study.units.fitting import check_fit_size
from latent_bandits.study.units.membership import with_rules
from latent_bandits.study.units.roster import Unit
from latent_bandits.study.units.thompson import PooledThompson
from latent_bandits.tables.logbook import Columns, as_names
from latent_bandits.tables.logs import read_actions
from latent_bandits.tables.reading import Dialect, Source
from latent_bandits.tables.sizes import MAX_CONTROLS, check_size

MAX_LISTED_ACTIONS, _MOST_HELD_OUT = 1024, 0.5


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


def with_typed_policy(settings: Settings) -> Settings:
    """The file keeps a policy's settings in their own types, whatever words they were given in."""
    if settings.own_policy:
        return settings
    kind, owner = LEARNING[as_choice("policy", settings.policy, LEARNING)], f"The policy {settings.policy}"
    if settings.pools:
        kind, owner = PooledThompson, "With units, a link or effect_by, the policy thompson"
    return settings.model_copy(
        update={"policy_settings": typed_settings(kind, settings.policy_settings, owner)}
    )


def with_holdout(settings: Settings, holdout: float, schedule: Source | None, dialect: Dialect) -> Settings:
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


def check_settings(settings: Settings, policy: Policy | None) -> None:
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


def check_rules(settings: Settings, own_rules: Sequence[Rule]) -> None:
    """Whether a new unit could keep the study's rules, with these of its own."""
    nobody = np.zeros(0, dtype=np.int64)
    cohort = Cohort(
        settings,
        [Unit(0, "", True, False, with_rules("[]", own_rules))],
        Panel.of(settings, []),
        nobody,
        range(1),
        0,
    )
    cohort.viability(np.array([0]), 0, 1)
