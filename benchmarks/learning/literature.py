"""Other papers' problems, beside an algorithm that was made for each."""

from dataclasses import replace
from typing import NamedTuple

import latent_bandits as lb
from benchmarks.learning.arm_policies import ArUcb, BestArm, BetaThompson, Larl
from benchmarks.learning.arm_problems import (
    Arms,
    Autoregressive,
    Clicks,
    LatentAutoregressive,
    Recovering,
    Rotting,
)
from benchmarks.learning.cells import mean_and_error
from benchmarks.learning.grid import Bench
from benchmarks.tables import TEXT, Table

TITLE = "Other papers' problems"
_FIRST_SEED = 1000
_PRICING = [
    [45, 0.13, 0.01, 0.04, 0.1, 0.04, 0.03, 0.07, 0.03],
    [8, 0.4, 0.1, 0.17, 0, 0, 0.2, 0.1, 0.01],
    [40, 0.18, 0.07, 0, 0.06, 0.14, 0.2, 0.09, 0],
    [49, 0.05, 0.04, 0.03, 0.06, 0.03, 0, 0, 0.03],
    [25, 0.03, 0.04, 0.02, 0, 0.03, 0.01, 0.02, 0],
    [29, 0.09, 0.06, 0.02, 0.05, 0.12, 0, 0, 0],
    [25, 0.08, 0, 0.07, 0.12, 0.04, 0.07, 0.01, 0.06],
    [38, 0.07, 0.06, 0.01, 0.04, 0, 0.02, 0.04, 0.02],
]
_FIRST_ORDER = [[7, 0.74], [7.2, 0.7], [7.4, 0.68], [6.6, 0.79], [6.8, 0.78]]


class Case(NamedTuple):
    """`quoted` is the mean regret of another implementation of `algorithm`, and `rival` is ours, if any."""

    problem: Arms
    rounds: int
    algorithm: str
    quoted: float
    rival: lb.Policy | None = None


def _autoregressive(weights: list[list[float]], deviation: float, quoted: float) -> Case:
    rival = ArUcb(len(weights[0]) - 1, max(row[0] for row in weights), deviation)
    return Case(Autoregressive(weights, deviation), 10_000, "AR-UCB", quoted, rival)


CASES = {
    "ar-feedback": _autoregressive([[1, 0.5, 0], [1, 0, 0.495]], 1, 226),
    "ar-pricing": _autoregressive(_PRICING, 1, 64_300),
    "ar-first-order": _autoregressive(_FIRST_ORDER, 1.25, 2854),
    "latent-ar": Case(LatentAutoregressive(), 200, "LARL", 78, Larl()),
    "clicks": Case(Clicks([0.05, 0.03, 0.02, 0.02, 0.01]), 10_000, "Beta-Thompson", 40, BetaThompson()),
    "recovering": Case(Recovering(), 1000, "1RGP-TS", 19.7),
    "rotting-far": Case(Rotting(0.01 * 1.25**24), 10_000, "RAW-UCB", 14.8),
    "rotting-near": Case(Rotting(0.01 * 1.25**11), 10_000, "RAW-UCB", 95),
}


def measure(bench: Bench) -> list[Table]:
    seeds, rows = [_FIRST_SEED + seed for seed in bench.seeds], []
    for name, case in CASES.items():
        horizon = bench.rounds(case.rounds) + 20 * bench.quick
        policies = {"Thompson": lb.ThompsonSampling(), "Rival": case.rival, "Random": lb.UniformRandom()}
        if isinstance(case.rival, ArUcb):
            policies["Held bonus"] = replace(case.rival, held_bonus=True)
        results = lb.experiment(
            systems={name: case.problem},
            policies={label: policy for label, policy in policies.items() if policy is not None},
            horizons=horizon,
            seeds=seeds,
            benchmark=BestArm(),
            executor=bench.executor,
        )
        regrets = dict(list(results.require_complete().to_frame().groupby("policy").regret))
        ours = regrets["Thompson"].mean()
        rows.append(
            {"Problem": name, "Rounds": horizon, "Algorithm": case.algorithm, "Quoted": case.quoted}
            | {label: mean_and_error(values) for label, values in regrets.items()}
            | {"Over the rival": ours / regrets["Rival"].mean() if case.rival else None}
            | {"Over quoted": ours / case.quoted, "Over random": ours / regrets["Random"].mean()}
        )
    caption = (
        f"Mean regret ± its standard error on seeds from {_FIRST_SEED}, against a policy that sees the arms' "
        "means and takes the best of each round. The rival is our version of the algorithm. AR-UCB is given "
        "the true order, noise and largest constant, and LARL a window of one round. Quoted regrets were "
        "measured elsewhere on five or six other seeds, for AR-UCB and LARL with their authors' code. Those "
        "of AR-UCB are near what it loses if each arm's bonus is held from its last pull. The last three "
        "problems are outside our model, and their algorithms are not run here."
    )
    columns = {"Problem": TEXT, "Rounds": ",d", "Thompson": TEXT, "Algorithm": TEXT, "Rival": TEXT}
    columns |= {"Held bonus": TEXT, "Quoted": ",g", "Random": TEXT}
    columns |= dict.fromkeys(["Over the rival", "Over quoted", "Over random"], ".2f")
    return [Table("Regret", caption, columns, rows)]
