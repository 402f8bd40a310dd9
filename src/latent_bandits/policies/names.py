"""The names by which commands and files refer to policies."""

import dataclasses
from collections.abc import Mapping
from typing import Any, get_args, get_type_hints

from latent_bandits.base.checks import as_choice
from latent_bandits.base.errors import InputError
from latent_bandits.model.system import System
from latent_bandits.policies.baselines.block_optimism import BlockOptimism
from latent_bandits.policies.baselines.open_loop import BestConstant, OpenLoopOracle, UniformRandom
from latent_bandits.policies.baselines.optimism import DynLinUCB, LinUCB
from latent_bandits.policies.baselines.state_feedback import StateFeedback
from latent_bandits.policies.explore_then_commit import ExploreThenCommit
from latent_bandits.policies.pooled_thompson import PooledThompson
from latent_bandits.policies.protocol import Policy
from latent_bandits.policies.thompson import KalmanPlanning, ThompsonSampling

LEARNING: dict[str, Any] = {
    kind.name: kind
    for kind in (
        ThompsonSampling,
        ExploreThenCommit,
        KalmanPlanning,
        LinUCB,
        DynLinUCB,
        BlockOptimism,
        UniformRandom,
    )
}
# The pooled policy needs a study, which fits its model.
FOR_STUDIES: dict[str, Any] = LEARNING | {PooledThompson.name: PooledThompson}
# These are given the true system.
INFORMED: dict[str, Any] = {
    "kalman-known": KalmanPlanning,
    OpenLoopOracle.name: OpenLoopOracle,
    BestConstant.name: BestConstant,
    StateFeedback.name: StateFeedback,
}

_SWITCHES = {
    "true": True,
    "yes": True,
    "on": True,
    "1": True,
    "false": False,
    "no": False,
    "off": False,
    "0": False,
}


def named_policy(
    name: str, system: System | None = None, settings: Mapping[str, object] | None = None
) -> Policy:
    """The policy called `name`. Without `system`, only one that learns."""
    kinds = LEARNING if system is None else LEARNING | INFORMED
    kind = kinds[as_choice("policy", name, kinds)]
    own = typed_settings(kind, settings or {}, f"The policy {name}")
    policy: Policy = kind(**own, **({"system": system} if name in INFORMED else {}))
    return policy


def typed_settings(kind: Any, settings: Mapping[str, object], owner: str) -> dict[str, Any]:
    """Each in the type that the data class `kind` declares. The class itself checks its numbers."""
    allowed = [field.name for field in dataclasses.fields(kind) if field.name != "system"]
    if unknown := [name for name in settings if name not in allowed]:
        raise InputError(f"{owner} has no setting {unknown[0]!r}. It has: {', '.join(allowed) or 'none'}.")
    declared = get_type_hints(kind)
    return {
        name: _typed(name, value, get_args(declared[name]) or (declared[name],))
        for name, value in settings.items()
    }


def _typed(name: str, value: object, types: tuple[object, ...]) -> object:
    if bool in types:
        if (switch := _SWITCHES.get(str(value).strip().lower())) is None:
            raise InputError(f"{name} must be true or false, yes or no, or on or off, but is {value!r}.")
        return switch
    if str in types and isinstance(value, int | float | None):
        raise InputError(f"{name} must be a name, but is {value!r}.")
    return int(value) if int in types and isinstance(value, float) and value.is_integer() else value
