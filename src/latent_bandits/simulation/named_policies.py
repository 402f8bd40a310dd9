"""A policy or a benchmark by its name, for an environment that may not be a system."""

from collections.abc import Mapping
from typing import Any, cast

from latent_bandits.base.checks import as_choice
from latent_bandits.base.errors import InputError
from latent_bandits.environments.disturbances import undisturbed
from latent_bandits.model.environment import Environment
from latent_bandits.model.system import System
from latent_bandits.planning.planners import PLANNERS
from latent_bandits.planning.result import Plan
from latent_bandits.policies.names import INFORMED, LEARNING, named_policy
from latent_bandits.policies.protocol import Policy
from latent_bandits.simulation.benchmark import Benchmark, is_policy

BENCHMARK_NAMES = (*PLANNERS, *INFORMED, *LEARNING)


def policy_called(
    name: str, environment: Environment, settings: Mapping[str, object] | None = None
) -> Policy:
    """A policy that is given the true system gets the one inside any heavy tails and wild rewards."""
    if isinstance(system := undisturbed(environment), System):
        return named_policy(name, system, settings)
    if name in INFORMED:
        raise InputError(
            f"The policy {name} must be given the true system, but a {type(system).__name__} is not one "
            f"system. Choose a policy that learns: {', '.join(LEARNING)}."
        )
    return named_policy(name, None, settings)


def as_benchmark(given: Any, environment: Environment) -> Benchmark:
    """Checked, and with a policy in place of a policy's name."""
    if isinstance(given, type) or not (
        isinstance(given, str | Plan) or is_policy(given) or hasattr(given, "solve")
    ):
        raise InputError(f"benchmark must be a Plan, a planner, a policy or a name, but is {given!r}.")
    if isinstance(given, str) and as_choice("benchmark", given, BENCHMARK_NAMES) not in PLANNERS:
        return policy_called(given, environment)
    return cast(Benchmark, given)
