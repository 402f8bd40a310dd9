"""Running every figure, and writing it with its data."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from latent_bandits.base.errors import InputError
from latent_bandits.base.files import PathLike, as_path, write_text
from latent_bandits.base.seeds import Seed
from latent_bandits.paper import estimation_error, planner_values, regret_growth, setups, theory
from latent_bandits.paper.setups import PLANNER_LABELS, slope
from latent_bandits.report.figures.style import save_figure


@dataclass(frozen=True)
class Findings:
    """What `reproduce` returns. A slope is that of a mean over seeds, on logarithmic axes.

    Attributes:
        seeds: The repeats behind each mean.
        estimation_slopes: Error against H, by (ρ, L).
        best_lags: The L of least error at the largest H, by ρ.
        planner_shares: The share of the optimum at the largest T of figure 2, by (system, planner, R).
        enumeration_difference: The largest relative difference of the exact planner from brute force.
        regret_slopes: Regret against the exact planner over T, by (system, commit planner).
        sdp_benchmark_slopes: The same against the paper's benchmark, SDP+GW on the true system.
        optimum_slack: By system, the most by which the optimum may exceed the exact planner's value in
            figures 2 and 3, as a share of that value. It is 0 where the optimum is proven.
        noise_remainder: The most by which the four parts of a run's regret miss the simulator's figure.
        calm_remainder: The same without process noise, which leaves only rounding.
        loss_ratio: The largest ratio of an exact committed plan's loss to p(T - H)(ε + ρ^L).
        lever_slope: Regret against p.
        files: The figures and tables that were written.
    """

    seeds: int
    estimation_slopes: Mapping[tuple[float, int], float]
    best_lags: Mapping[float, int]
    planner_shares: Mapping[tuple[str, str, int], float]
    enumeration_difference: float
    regret_slopes: Mapping[tuple[str, str], float]
    sdp_benchmark_slopes: Mapping[tuple[str, str], float]
    optimum_slack: Mapping[str, float]
    noise_remainder: float
    calm_remainder: float
    loss_ratio: float
    lever_slope: float
    files: tuple[Path, ...]

    def __str__(self) -> str:
        rough = " With so few, the slopes are rough." if self.seeds < setups.FULL.seeds else ""
        sections = [
            [f"Simulated data, {self.seeds} seeds.{rough}"],
            self._estimation(),
            self._planners(),
            self._regret(),
            self._theory(),
            ["Files", *(f"  {file}" for file in self.files)],
        ]
        return "\n\n".join("\n".join(lines) for lines in sections)

    def _estimation(self) -> Iterator[str]:
        yield "Figure 1: slope of estimation error against H (theory: -0.50)"
        for radius, best in self.best_lags.items():
            slopes = (
                f"L={key[1]} {slope:.2f}" for key, slope in self.estimation_slopes.items() if key[0] == radius
            )
            yield f"  rho={radius}  {'  '.join(slopes)}  least error: L={best}"

    def _planners(self) -> Iterator[str]:
        yield "Figure 2: share of the optimum at the largest T"
        cells: dict[tuple[str, str], list[str]] = {}
        for (system, planner, tries), share in self.planner_shares.items():
            cells.setdefault((system, planner), []).append(f"R={tries} {share:6.1%}")
        for (system, planner), shares in cells.items():
            yield f"  {system:10}{PLANNER_LABELS[planner]:10}{'   '.join(shares)}"
        yield f"  The exact planner is within a relative {self.enumeration_difference:.1e} of brute force."

    def _regret(self) -> Iterator[str]:
        yield "Figure 3: slope of regret against T (theory: at most 0.67)"
        yield f"  {'system':10}{'planner':10}{'against exact':16}against SDP+GW"
        for (system, planner), exact in self.regret_slopes.items():
            against_sdp = self.sdp_benchmark_slopes[system, planner]
            yield f"  {system:10}{PLANNER_LABELS[planner]:10}{exact:<16.2f}{against_sdp:.2f}"
        for system, slack in self.optimum_slack.items():
            proof = f"within {slack:.2%} of its bound" if slack else "proven optimal"
            yield f"  On {system}, the exact planner's value is {proof}."

    def _theory(self) -> Iterator[str]:
        yield "Theory"
        yield f"  The four parts of a run's regret sum to it within {self.noise_remainder:.2g},"
        yield f"  and within {self.calm_remainder:.1e} without process noise."
        yield f"  The exact committed plan loses at most {self.loss_ratio:.2f} times p(T-H)(eps+rho^L)."
        yield f"  Slope of regret against p: {self.lever_slope:.2f} (its upper bound rises with slope 1)"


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
