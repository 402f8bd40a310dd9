"""Naming each job of a grid by its settings."""

import platform
from functools import cache
from importlib.metadata import version

from latent_bandits.experiments.fingerprints import fingerprint
from latent_bandits.experiments.grid import Grid
from latent_bandits.experiments.released_names import RELEASE
from latent_bandits.formats.experiment import Manifest, Settings
from latent_bandits.model.action_sets import action_set_document
from latent_bandits.model.system import to_document

_PACKAGES = ("latent-bandits", "numpy", "scipy", "numba")


@cache
def package_versions() -> dict[str, str]:
    """The releases that the numbers depend on."""
    return {package: version(package) for package in _PACKAGES}


def manifest_of(grid: Grid) -> Manifest:
    """Labels are no part of a key, so what is only renamed is not run again."""
    # Our own version is among a result's dependencies instead, so that a later release finds the runs.
    versions = package_versions() | {"latent-bandits": RELEASE}
    shared, measure = fingerprint(versions, grid.benchmark), fingerprint(grid.measure)
    benchmarks: dict[tuple[str, int], str] = {}
    policies = {}
    for name, system in grid.systems.items():
        problem = fingerprint(shared, system, grid.action_sets[name])
        benchmarks |= {(name, horizon): fingerprint(problem, horizon) for horizon in grid.horizons}
        policies[name] = {label: fingerprint(policy) for label, policy in grid.policies[name].items()}
    runs = []
    for cell in grid.cells():
        benchmark, policy = benchmarks[cell.system, cell.horizon], policies[cell.system][cell.policy]
        runs.append((cell, fingerprint(benchmark, policy, measure, cell.seed)))
    return Manifest(
        versions=package_versions() | {"python": platform.python_version(), "platform": platform.platform()},
        settings=_settings(grid),
        benchmarks=[(name, horizon, key) for (name, horizon), key in benchmarks.items()],
        runs=runs,
        failures={},
    )


def _settings(grid: Grid) -> Settings:
    return Settings(
        systems={name: to_document(system) for name, system in grid.systems.items()},
        action_sets={name: action_set_document(allowed) for name, allowed in grid.action_sets.items()},
        policies={
            name: {label: _shown(policy) for label, policy in policies.items()}
            for name, policies in grid.policies.items()
        },
        horizons=grid.horizons,
        seeds=grid.seeds,
        benchmark=_shown(grid.benchmark),
    )


def _shown(value: object) -> str:
    """The repr of `value`, or its attributes where that would only be an address."""
    if type(value).__repr__ is not object.__repr__:
        return repr(value)
    settings = (f"{name}={setting!r}" for name, setting in getattr(value, "__dict__", {}).items())
    return f"{type(value).__name__}({', '.join(settings)})"
