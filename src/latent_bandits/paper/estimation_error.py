"""Figure 1: the error of the paper's estimator against the length of exploration."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import latent_bandits as lb
from latent_bandits.base import progress
from latent_bandits.base.seeds import stream
from latent_bandits.paper.setups import slope
from latent_bandits.report.figures.style import COLOURS, new_figure

RADII = (0.1, 0.9)
LAGS = (2, 4, 8, 16)
_ORDER, _LEVERS = 5, 3
_FEWEST_EQUATIONS = 10
# 0.9^300 is 2·10⁻¹⁴, so this many lags are the whole response.
_ALL_LAGS = 300
_ERRORS = {"error": "against the first L lags", "whole_error": "against all lags"}


def measure(longest: int, seeds: Sequence[int]) -> pd.DataFrame:
    """A row per fit, with its relative Frobenius error. Each seed draws a system of its own."""
    rows: list[dict[str, float]] = []
    with progress.task("Figure 1: estimation", len(RADII) * len(seeds)) as advance:
        for radius, seed in itertools.product(RADII, seeds):
            rows += _fits(radius, longest, seed)
            advance(1)
    return pd.DataFrame(rows)


def _fits(radius: float, longest: int, seed: int) -> Iterator[dict[str, float]]:
    system = lb.System.random(_ORDER, _LEVERS, spectral_radius=radius, seed=seed)
    actions = stream(seed, 0).choice([-1.0, 1.0], (longest + 1, _LEVERS))
    rewards = system.play(np.zeros(_ORDER), actions, stream(seed, 1))
    truth = system.response(_ALL_LAGS).markov
    for lags in LAGS:
        for exploration in _explorations(lags, longest):
            rounds = slice(exploration + 1)
            fit = lb.fit(actions[rounds], rewards[rounds], lags=lags, method="paper")
            missed = np.linalg.norm(fit.response.markov - truth[:lags])
            yield {
                "rho": radius,
                "L": lags,
                "H": exploration,
                "seed": seed,
                "error": float(missed / np.linalg.norm(truth[:lags])),
                "whole_error": float(np.hypot(missed, np.linalg.norm(truth[lags:])) / np.linalg.norm(truth)),
            }


def _peak(lags: int) -> int:
    """The H at which the H - L equations are as many as the unknowns."""
    return lags + lags * _LEVERS**2


def _explorations(lags: int, longest: int) -> list[int]:
    """Values of H, evenly spaced in the logarithm, and more around the peak, which is narrow."""
    even = np.geomspace(lags + _FEWEST_EQUATIONS, longest, 24)
    around_peak = _peak(lags) * np.array([0.85, 1, 1.15])
    return sorted({round(exploration) for exploration in [*even, *around_peak]})


def slopes(table: pd.DataFrame) -> dict[tuple[float, int], float]:
    """The slope for each (ρ, L), clear of the peak: where H is at least four times the unknowns."""
    settled = table[table["H"] >= 4 * _LEVERS**2 * table["L"]]
    return {
        (radius, lags): slope(settled[(settled["rho"] == radius) & (settled["L"] == lags)], "H", "error")
        for radius, lags in itertools.product(RADII, LAGS)
    }


def best_lags(table: pd.DataFrame) -> dict[float, int]:
    """For each ρ, the L of least mean error against the first L lags, at the largest H."""
    last = table[table["H"] == table["H"].max()]
    return {
        radius: int(last[last["rho"] == radius].groupby("L")["error"].mean().idxmin()) for radius in RADII
    }


def draw(table: pd.DataFrame) -> Figure:
    with new_figure(8, 5.6) as figure:
        grid = figure.subplots(len(_ERRORS), len(RADII), sharex=True, sharey=True)
        for axes, (error, radius) in zip(grid.flat, itertools.product(_ERRORS, RADII), strict=True):
            _draw_errors(axes, table[table["rho"] == radius], error)
            axes.set(title=f"ρ = {radius}, {_ERRORS[error]}", xlabel="exploration H")
            axes.set(ylabel="mean relative error")
            axes.label_outer()
        figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=6)
    return figure


def _draw_errors(axes: Axes, table: pd.DataFrame, error: str) -> None:
    for lags, colour in zip(LAGS, COLOURS, strict=False):
        means = table[table["L"] == lags].groupby("H")[error].mean()
        axes.loglog(means, color=colour, label=f"L = {lags}")
    for lags in LAGS:
        label = "equations = unknowns" if lags == LAGS[0] else None
        axes.axvline(_peak(lags), color="grey", linestyle=":", linewidth=0.8, label=label)
    span = np.array([4 * _peak(LAGS[-1]), table["H"].max()])
    axes.loglog(span, 8 * (span / span[0]) ** -0.5, "k--", linewidth=1, label="slope -1/2")
