"""Systems of the paper's kind, from fast to slow. Each is played once, so that rare failures show."""

import numpy as np
import pandas as pd

import latent_bandits as lb
from benchmarks.learning.grid import Bench
from benchmarks.tables import TEXT, Row, Table, three_digits

TITLE = "A family of systems"
_FIRST_SEED, _SYSTEMS, _ROUNDS = 1000, 200, 10_000
_RADII = (0.3, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99)
_STUCK = 0.03


def draw(seed: int) -> lb.System:
    generator = np.random.default_rng([seed, 1])
    order, levers = generator.integers(2, 9), generator.choice([1, 2, 2, 3, 3, 4])
    A = generator.normal(size=(order, order))
    A *= generator.choice(_RADII) / np.abs(np.linalg.eigvals(A)).max()
    B = generator.normal(size=(order, levers)) / order**0.5
    C = generator.normal(size=(levers, order)) / levers**0.5
    process, reward = np.exp(generator.uniform(np.log(0.03), np.log([0.2, 0.5])))
    return lb.System(A, B, C, process_noise=process, reward_noise=reward)


def measure(bench: Bench) -> list[Table]:
    seeds = range(_FIRST_SEED, _FIRST_SEED + (4 if bench.quick else _SYSTEMS))
    horizon = bench.rounds(_ROUNDS)
    runs = bench.run({"family": draw}, {"thompson": lb.ThompsonSampling()}, horizon, seeds, _measures)
    rows = [*(_row(f"{radius:g}", part) for radius, part in runs.groupby("radius")), _row("All", runs)]
    caption = (
        f"`ThompsonSampling()` plays {horizon:,} rounds on each system of seeds {seeds[0]} to {seeds[-1]}. "
        "They have 2 to 8 states and 1 to 4 levers. The loss is regret as a share of the best plan's value. "
        f"A run is stuck if its actions, valued without noise, still lose over {_STUCK:.0%} in its last "
        "quarter. No system changes, so a run with any note is a false alarm. The time is the mean of a run."
    )
    columns = {"Spectral radius": TEXT, "Systems": "d", "Mean loss": ".2%", "Median loss": ".2%"}
    columns |= {"Stuck": ".1%", "False alarms": ".1%", "CPU seconds": three_digits}
    return [Table("Loss by spectral radius", caption, columns, rows)]


def _measures(run: lb.Run) -> dict[str, float]:
    last_quarter = slice(-run.horizon // 4, None)
    earned, possible = (run.system.rewards(own.actions)[last_quarter].sum() for own in (run, run.benchmark))
    radius = round(run.system.spectral_radius, 2)
    return {"radius": radius, "late": 1 - earned / possible, "notes": len(run.notes)}


def _row(radius: str, runs: pd.DataFrame) -> Row:
    losses = runs.regret / runs.benchmark
    return {
        "Spectral radius": radius,
        "Systems": len(runs),
        "Mean loss": losses.mean(),
        "Median loss": losses.median(),
        "Stuck": (runs.late > _STUCK).mean(),
        "False alarms": (runs.notes > 0).mean(),
        "CPU seconds": runs.cpu_seconds.mean(),
    }
