"""The grid search for the constants of the paper's schedule."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

import latent_bandits as lb
from latent_bandits.base.checks import as_count, as_number
from latent_bandits.base.seeds import Seed
from latent_bandits.paper.setups import QuietExploreThenCommit, spawn_seeds


@dataclass(frozen=True, eq=False)
class Tuning:
    """What `tune_schedule` returns.

    Attributes:
        c1: The best c₁. Of grid points that tie, the first wins.
        c2: The best c₂.
        regret: Their mean regret. As the least of many noisy means, it errs on the low side.
        benchmark: The plan that all regrets are measured against.
        table: A row per grid point: c1, c2, H, L, and the regret's mean and standard deviation over seeds.
    """

    c1: float
    c2: float
    regret: float
    benchmark: lb.Plan
    table: pd.DataFrame = field(repr=False)


def tune_schedule(
    system: lb.System,
    horizon: int,
    *,
    c1: Iterable[float] = (0.125, 0.25, 0.5, 0.684, 1.0, 2.0),
    c2: Iterable[float] = (0.25, 0.5, 0.75, 1.0),
    seeds: int = 20,
    planner: lb.Planner | str = "auto",
    paper: bool = False,
    seed: Seed = 0,
    workers: int | None = 1,
) -> Tuning:
    """Find the c₁ and c₂ of least mean regret for `ExploreThenCommit`, where H = c₁T^{2/3} and L = c₂ ln T.

    >>> tuning = tune_schedule(lb.System.paper(), 501, c1=[0.5, 4], c2=[0.5], seeds=3)
    >>> tuning.c1, tuning.table["H"].tolist()
    (0.5, [31, 252])

    Args:
        system: The system to tune on.
        horizon: T + 1. The paper tunes at T = 1500.
        c1: The values of c₁ to try.
        c2: The values of c₂ to try with each.
        seeds: The number of runs at a grid point. All points get the same seeds, and so the same noise.
        planner: The policy's commit planner.
        paper: Whether the policy is the paper's exact variant.
        seed: Fixes those seeds.
        workers: As for `experiment`. More processes repay their start only at long horizons.

    Returns:
        The best `c1` and `c2`, their mean `regret`, the `benchmark` plan, and a `table` of all grid points.

    Raises:
        InputError: An argument is not valid, a grid is empty or has a value that is not above 0, or a run
            fails.
    """
    if not isinstance(system, lb.System):
        raise lb.InputError(f"system must be a System, but is a {type(system).__name__}.")
    horizon, run_seeds = as_count("horizon", horizon), spawn_seeds(seed, as_count("seeds", seeds, 1))
    policies = [
        QuietExploreThenCommit(c1=first, c2=second, planner=planner, paper=paper)
        for first, second in itertools.product(_as_grid("c1", c1), _as_grid("c2", c2))
    ]
    # Constants that round to one schedule give the same runs, so they share a label.
    results = lb.experiment(
        systems={"system": system},
        policies={str(policy.schedule(horizon)): policy for policy in policies},
        horizons=horizon,
        seeds=run_seeds,
        workers=workers,
    )
    regrets = results.require_complete().to_frame().groupby("policy")["regret"]
    rows = []
    for policy in policies:
        schedule = policy.schedule(horizon)
        repeats = regrets.get_group(str(schedule))
        rows.append((policy.c1, policy.c2, *schedule, repeats.mean(), repeats.std()))
    table = pd.DataFrame(rows, columns=["c1", "c2", "H", "L", "regret", "regret_sd"])
    best = policies[int(np.argmin(table["regret"]))]
    return Tuning(
        best.c1, best.c2, float(table["regret"].min()), results.benchmarks["system", horizon], table
    )


def _as_grid(name: str, values: Iterable[float]) -> list[float]:
    listed = list(values) if np.iterable(values) else []
    if not listed:
        raise lb.InputError(
            f"{name} must list at least one value to try, as [0.5, 1] does, but is {values!r}."
        )
    return [as_number(name, value, 0, strict=True) for value in listed]
