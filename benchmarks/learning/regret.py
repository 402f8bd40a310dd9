"""Thompson sampling against the paper's policy and block optimism."""

import itertools

from scipy.stats import gmean

import latent_bandits as lb
from benchmarks.learning import systems, tuning
from benchmarks.learning.cells import mean_and_error
from benchmarks.learning.grid import Bench
from benchmarks.tables import TEXT, Table, three_digits

TITLE = "Thompson sampling against its rivals"
# A run that settles on a wrong cycle is rare, so it takes many seeds to show.
_FIRST_SEED, _MORE_SEEDS = 100, 5
_SCHEDULES = {
    f"{c1}, {c2}": lb.ExploreThenCommit(c1=c1, c2=c2, planner=lb.Periodic(effort=0.3))
    for c1, c2 in itertools.product((0.01, 0.025, 0.06, 0.15, 0.35, 0.684), (0.25, 0.75, 2))
}
_OPTIMISMS = {
    f"{lags}, {exploration}": lb.BlockOptimism(lags=lags, exploration=exploration)
    for lags, exploration in itertools.product((4, 8), (0.02, 0.04, 0.08, 0.15, 0.25, 0.5))
}
_COLUMNS = {
    "System": TEXT,
    "Thompson": TEXT,
    "Median": three_digits,
    "Worst": three_digits,
    "ETC": TEXT,
    "Ratio": three_digits,
    "Tuned ETC": TEXT,
    "c₁, c₂": TEXT,
    "Tuned ratio": three_digits,
    "Block optimism": TEXT,
    "Lags, exploration": TEXT,
    "Its ratio": three_digits,
    "Slack": three_digits,
}
_CAPTION = (
    "Regret of `ThompsonSampling()` and `ExploreThenCommit()` (ETC): the mean ± its standard error, and "
    "Thompson's median and worst seed. A ratio is a rival's mean over Thompson's. The slack is how far the "
    f"benchmark's bound lies above it. Thompson plays seeds from {_FIRST_SEED}, and in this table "
    f"{_MORE_SEEDS} times as many as its rivals."
)
_TUNED = (
    f" Tuned ETC has the best of {len(_SCHEDULES)} pairs of constants, and plans by `periodic`. "
    f"{tuning.METHOD} Block optimism, our reading of its abstract, has the best of {len(_OPTIMISMS)} "
    "settings, each run on all seeds."
)


def measure(bench: Bench) -> list[Table]:
    tables = []
    families = ("listed", systems.listed(), (20_000, 200_000)), ("fresh", systems.fresh(10), (20_000,))
    for family, members, horizons in families:
        for horizon in map(bench.rounds, horizons):
            rows = [
                _row(bench, *member, horizon, tune=family == "listed")
                for member in bench.some(members).items()
            ]
            ratios = {
                key: gmean([row[key] for row in rows]) for key in rows[0] if key.lower().endswith("ratio")
            }
            caption = "The same, with as many seeds for all." if tables else _CAPTION + _TUNED
            title = f"{horizon:,} rounds on the {family} systems"
            tables.append(Table(title, caption, _COLUMNS, [*rows, {"System": "Geometric mean", **ratios}]))
    return tables


def _row(bench: Bench, name: str, system: lb.System, horizon: int, *, tune: bool) -> dict[str, object]:
    count = len(bench.seeds) * (_MORE_SEEDS if tune and horizon == 20_000 else 1)
    seeds = range(_FIRST_SEED, _FIRST_SEED + count)
    ours = bench.run({name: system}, {"thompson": lb.ThompsonSampling()}, horizon, seeds).regret
    runs = bench.run({name: system}, {"etc": lb.ExploreThenCommit()}, horizon)
    theirs = runs.regret
    row = {
        "System": name,
        "Thompson": mean_and_error(ours),
        "Median": ours.median(),
        "Worst": ours.max(),
        "ETC": mean_and_error(theirs),
        "Ratio": theirs.mean() / ours.mean(),
        "Slack": runs.slack.max(),
    }
    if tune:
        label, regrets = tuning.tuned(bench, name, system, _SCHEDULES, horizon)
        row |= {
            "Tuned ETC": mean_and_error(regrets),
            "c₁, c₂": label,
            "Tuned ratio": regrets.mean() / ours.mean(),
        }
        # Too little optimism fails on only a few seeds, so a screening would often choose it.
        tried = bench.run({name: system}, _OPTIMISMS, horizon).groupby("policy").regret
        regrets = tried.get_group(label := tried.mean().idxmin())
        row |= {
            "Block optimism": mean_and_error(regrets),
            "Lags, exploration": label,
            "Its ratio": regrets.mean() / ours.mean(),
        }
    return row
