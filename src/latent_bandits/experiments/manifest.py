"""Naming each job of a grid by its settings."""

import platform
from functools import cache
from importlib.metadata import version

from latent_bandits.experiments.fingerprints import fingerprint
from latent_bandits.experiments.grid import ExperimentGrid, Instance
from latent_bandits.experiments.released_names import RELEASE
from latent_bandits.formats.definitions import SystemDocument
from latent_bandits.formats.experiment import BenchmarkEntry, GridCell, GridSettings, Manifest
from latent_bandits.model.action_sets import action_set_document
from latent_bandits.model.environment import Environment
from latent_bandits.model.system import System, to_document
from latent_bandits.planning.result import Plan
from latent_bandits.simulation.benchmark import Benchmark

_PACKAGES = ("latent-bandits", "numpy", "scipy", "numba")


@cache
def package_versions() -> dict[str, str]:
    """The releases that the numbers depend on."""
    return {package: version(package) for package in _PACKAGES}


def manifest_of(grid: ExperimentGrid) -> Manifest:
    """Labels are no part of a key, so what is only renamed is not run again."""
    # Our own version is among a result's dependencies instead, so that a later release finds the runs.
    versions = package_versions() | {"latent-bandits": RELEASE}
    measure = fingerprint(grid.measure)
    benchmarks: dict[tuple[Instance, int], str] = {}
    policies = {}
    for instance, setup in grid.setups.items():
        for horizon, benchmark in setup.benchmarks.items():
            shared = fingerprint(versions, _keyed(benchmark))
            problem = fingerprint(shared, setup.environment, setup.action_set)
            benchmarks[instance, horizon] = fingerprint(problem, horizon)
        policies[instance] = {label: fingerprint(policy) for label, policy in setup.policies.items()}
    runs = []
    for cell in grid.cells():
        instance = grid.instance_of(cell)
        parts = benchmarks[instance, cell.horizon], policies[instance][cell.policy], measure, cell.seed
        runs.append((cell, fingerprint(*parts)))
    return Manifest(
        versions=package_versions() | {"python": platform.python_version(), "platform": platform.platform()},
        settings=_settings(grid),
        benchmarks=[
            BenchmarkEntry(label, horizon, seed, key) for ((label, seed), horizon), key in benchmarks.items()
        ],
        runs=runs,
        failures={},
    )


def benchmark_keys(manifest: Manifest) -> dict[GridCell, str]:
    """The key of each run's benchmark."""
    keys = {(system, horizon, seed): key for system, horizon, seed, key in manifest.benchmarks}
    return {
        cell: keys.get((cell.system, cell.horizon, cell.seed))
        or keys.get((cell.system, cell.horizon, None), "")
        for cell, _ in manifest.runs
    }


def _keyed(benchmark: Benchmark) -> object:
    """A plan counts without its cache of expanded actions, which depends on what was read of it."""
    if not isinstance(benchmark, Plan):
        return benchmark
    return [benchmark.sequence, benchmark.value, benchmark.upper_bound, benchmark.action_set]


def _settings(grid: ExperimentGrid) -> GridSettings:
    firsts = grid.first_setups()
    benchmarks = (each for setup in firsts.values() for each in setup.benchmarks.values())
    return GridSettings(
        systems={label: _described(grid, label, setup.environment) for label, setup in firsts.items()},
        action_sets={label: action_set_document(setup.action_set) for label, setup in firsts.items()},
        policies={
            name: {label: _shown(policy) for label, policy in setup.policies.items()}
            for name, setup in firsts.items()
        },
        horizons=grid.horizons,
        seeds=grid.seeds,
        benchmark="; ".join(dict.fromkeys(map(_shown, benchmarks))),
    )


def _described(grid: ExperimentGrid, label: str, first: Environment) -> SystemDocument | str:
    if Instance(label, None) not in grid.setups:
        return f"Drawn for each seed. Seed {grid.seeds[0]} has {_shown(first)}."
    return to_document(first) if isinstance(first, System) else _shown(first)


def _shown(value: object) -> str:
    """The repr of `value`, or its attributes where that would only be an address."""
    if type(value).__repr__ is not object.__repr__:
        return repr(value)
    settings = (f"{name}={setting!r}" for name, setting in getattr(value, "__dict__", {}).items())
    return f"{type(value).__name__}({', '.join(settings)})"
