"""Running every figure, and writing it with its data."""

from pathlib import Path

import pandas as pd

from latent_bandits.base.errors import InputError
from latent_bandits.base.files import PathLike, as_path, write_text
from latent_bandits.base.seeds import Seed
from latent_bandits.paper import estimation_error, planner_values, regret_growth, setups, theory
from latent_bandits.paper.curves import slope
from latent_bandits.paper.findings import Findings
from latent_bandits.report.style import save_figure


def reproduce(out: PathLike, *, quick: bool = False, seed: Seed = 0) -> Findings:
    """Simulate the paper's three figures and a check of its theory, and write them as PNG and CSV.

    Args:
        out: The folder to write into. It is made if need be, and files of the same names are replaced.
        quick: Use 3 seeds in place of 20, and smaller grids. The slopes are then rough.
        seed: Fixes the random systems, the noise and the planners' draws.

    Returns:
        The fitted slopes, the checks and the files. Printing it gives a summary.

    Raises:
        InputError: `out` cannot be made a folder or written to, or `seed` is not valid.
    """
    sizes = setups.QUICK if quick else setups.FULL
    seeds, systems = setups.spawn_seeds(seed, sizes.seeds), setups.systems()
    folder = _make_folder(out)

    errors = estimation_error.measure(sizes.longest_exploration, seeds)
    values = planner_values.measure(systems, sizes.short_last_rounds, sizes.longest_enumerated, seeds)
    benchmarks = regret_growth.measure_benchmarks(systems, sizes.long_last_rounds, seeds[0])
    runs = regret_growth.run_grid(systems, sizes.long_last_rounds, seeds)
    regrets = regret_growth.tabulate(runs, benchmarks)
    splits = theory.tabulate_splits(runs)
    by_levers = theory.measure_levers(sizes.levers, seeds)

    figures = {
        folder / "1-estimation.png": estimation_error.draw(errors),
        folder / "2-planners.png": planner_values.draw(values),
        folder / "3-regret.png": regret_growth.draw(regrets, benchmarks),
        folder / "theory.png": theory.draw(splits, by_levers),
    }
    tables = {
        folder / "1-estimation.csv": errors,
        folder / "2-planners.csv": values,
        folder / "3-regret.csv": regrets,
        folder / "3-benchmarks.csv": benchmarks,
        folder / "theory-split.csv": splits,
        folder / "theory-levers.csv": by_levers,
    }
    for path, figure in figures.items():
        save_figure(figure, path)
    for path, table in tables.items():
        write_text(path, table.to_csv(index=False, lineterminator="\n"))

    return Findings(
        seeds=sizes.seeds,
        estimation_slopes=estimation_error.slopes(errors),
        best_lags=estimation_error.best_lags(errors),
        planner_shares=planner_values.shares(values),
        enumeration_difference=planner_values.enumeration_difference(values),
        regret_slopes=regret_growth.slopes(regrets, "regret"),
        sdp_benchmark_slopes=regret_growth.slopes(regrets, "regret_sdp_gw"),
        optimum_slack={name: _slack(name, values, benchmarks) for name in systems},
        noise_remainder=float(splits["remainder"].abs().max()),
        calm_remainder=theory.calm_remainder(systems.values(), sizes.long_last_rounds[0], seeds[0]),
        loss_ratio=float((splits["loss"] / splits["loss_scale"]).max()),
        lever_slope=slope(by_levers, "p", "regret"),
        files=tuple(sorted([*figures, *tables])),
    )


def _make_folder(out: PathLike) -> Path:
    """Made first, so that a bad path fails before the work and not after it."""
    try:
        as_path(out).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"out must be a folder, but {out} cannot be made one: {error.strerror}.") from error
    return as_path(out)


def _slack(system: str, values: pd.DataFrame, benchmarks: pd.DataFrame) -> float:
    short = values[values["system"] == system]
    long = benchmarks[(benchmarks["system"] == system) & (benchmarks["planner"] == "exact")]
    return float(max(*(short["slack"] / short["optimum"]), *(long["upper_bound"] / long["value"] - 1)))
