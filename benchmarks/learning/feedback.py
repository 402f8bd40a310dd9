"""What reacting to rewards earns over the best open-loop plan."""

from scipy.stats import gmean

import latent_bandits as lb
from benchmarks.learning.cells import mean_and_error
from benchmarks.learning.grid import Bench
from benchmarks.tables import TEXT, Table
from tests.truth import cases, system_of

TITLE = "Feedback"
_KNOWN, _SEER, _LEARNING = "Known system", "Sees the state", "Learning"
_LEARNING_NOISE, _LOW_NOISE, _LEARNING_SEEDS = 2, 0.05, 3


def measure(bench: Bench) -> list[Table]:
    known, learning, seer = map(bench.rounds, (100_000, 200_000, 20_000))
    rows = []
    for noise in (0.05, 2, 4):
        shares = []
        for case in cases("feedback")[: 1 if bench.quick else None]:
            system, rate = system_of(case, process_noise=noise), case["open_loop_rate"]
            member = {f"{case['name']} at {noise}": system}
            told = bench.run(member, {_KNOWN: lb.KalmanPlanning(system)}, known)
            seen = bench.run(member, {_SEER: lb.StateFeedback(system)}, seer)
            share = {_KNOWN: told.expected_total / (known * rate), _SEER: seen.expected_total / (seer * rate)}
            row = {"Process noise": noise, "Case": case["name"]}
            if noise == _LEARNING_NOISE:
                untold = bench.run(
                    member, {_LEARNING: lb.KalmanPlanning()}, learning, bench.seeds[:_LEARNING_SEEDS]
                )
                share[_LEARNING] = untold.expected_total / untold.benchmark
                row |= {
                    "Its worst seed": share[_LEARNING].min(),
                    "Its regret": mean_and_error(untold.regret, 0),
                }
            shares.append(share)
            rows.append(row | {label: mean_and_error(values, 4) for label, values in share.items()})
        means = {label: gmean([share[label].mean() for share in shares]) for label in shares[0]}
        rows.append(
            {"Process noise": noise, "Case": "Geometric mean"}
            | {key: f"{mean:.4f}" for key, mean in means.items()}
        )
    caption = (
        f"The mean ± its standard error. `KalmanPlanning(system)` plays {known:,} rounds and the same rule "
        f"given the true state {seer:,}, both against the best known open-loop rate. `KalmanPlanning()`, "
        f"which knows nothing, plays {learning:,} rounds against the benchmark plan, "
        f"on {_LEARNING_SEEDS} seeds."
    )
    columns = {"Process noise": "g", "Case": TEXT, _KNOWN: TEXT, _SEER: TEXT, _LEARNING: TEXT}
    return [
        Table(
            "Reward over the open-loop optimum",
            caption,
            columns | {"Its worst seed": ".4f", "Its regret": TEXT},
            rows,
        ),
        _low_noise(bench),
        _arms(bench),
    ]


def _low_noise(bench: Bench) -> Table:
    horizon, rows = bench.rounds(20_000), []
    for case in cases("feedback")[: 1 if bench.quick else None]:
        member = {case["name"]: system_of(case, process_noise=_LOW_NOISE)}
        runs = bench.run(member, {"Thompson": lb.ThompsonSampling()}, horizon, bench.seeds[:10], _reacting)
        rows.append(
            {"Case": case["name"], "Regret": mean_and_error(runs.regret), "Reacting": runs.reacting.mean()}
        )
    caption = (
        f"`ThompsonSampling()` over {horizon:,} rounds at a process noise of {_LOW_NOISE}, "
        f"on {len(runs)} seeds, and the share of the runs that end up reacting to the state."
    )
    return Table(
        "Where feedback cannot pay", caption, {"Case": TEXT, "Regret": TEXT, "Reacting": ".0%"}, rows
    )


def _reacting(run: lb.Run) -> dict[str, float]:
    return {"reacting": float(run.agent.system is not None)}


def _arms(bench: Bench) -> Table:
    horizon, rows = bench.rounds(20_000), []
    for noise in (0.1, 1):
        arms = lb.environments.autoregressive_arms(reward_noise=noise)
        policies = {_KNOWN: lb.KalmanPlanning(arms), _LEARNING: lb.KalmanPlanning()}
        runs = bench.run({f"arms at {noise}": arms}, policies, horizon)
        earned = {label: runs[runs.policy == label].expected_total / horizon for label in policies}
        rows.append({"Reward noise": noise} | {label: mean_and_error(own) for label, own in earned.items()})
    caption = (
        f"The reward a round of `KalmanPlanning` over {horizon:,} rounds, on five independent AR(0.99) arms "
        "of deviation 1. Any fixed plan earns 0, and a seer who always takes the best arm 1.16."
    )
    return Table("Autoregressive arms", caption, {"Reward noise": "g", _KNOWN: TEXT, _LEARNING: TEXT}, rows)
