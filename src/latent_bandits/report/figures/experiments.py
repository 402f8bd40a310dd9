"""The figure of an experiment: a row of panels for each system."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, NullLocator, StrMethodFormatter

from latent_bandits.base.files import PathLike
from latent_bandits.experiments.results import Results
from latent_bandits.experiments.statistics import mean_over_seeds, paired_differences
from latent_bandits.report.figures.arrangement import Arrangement, Panel
from latent_bandits.report.figures.bands import Quantiles, band_caption, bands, shade
from latent_bandits.report.figures.style import (
    DASHES,
    colour,
    literal,
    save_figure,
    short_labels,
    use_plain_log_axes,
)

_MOST_SYSTEMS = 24
_MOST_TICKS = 5
# Dashes and markers keep the policies apart in black and white.
_MARKERS = "osD^vPX"
# Past this ratio of the greatest regret to the least, a linear axis would flatten the good policies.
_WIDE_RANGE = 30
# An oracle's regret, which is zero but for noise, must not set the scale.
_NEGLIGIBLE = 1e-4

_Looks = dict[str, dict[str, Any]]


def save_results_figures(results: Results, folder: PathLike, quantiles: Quantiles | None) -> None:
    figure = results_layout(results, quantiles).figure()
    for name in ("regret.png", "regret.pdf"):
        save_figure(figure, Path(folder, name))


def results_layout(results: Results, quantiles: Quantiles | None) -> Arrangement:
    """Regret curves, regret against the horizon if there are several, and the paired differences."""
    by_system, horizons = results.settings["policies"], results.settings["horizons"]
    systems, policies = list(by_system)[:_MOST_SYSTEMS], list(next(iter(by_system.values())))
    longest, several_horizons = max(horizons), len(horizons) > 1
    curves, runs, keys = results.curves(), results.to_frame(), ["system", "policy"]
    curves = bands(curves[curves["horizon"] == longest], [*keys, "round"], "regret", quantiles)
    summary = bands(runs, [*keys, "horizon"], "regret", quantiles)
    pairs = paired_differences(runs[runs["horizon"] == longest], policies[0])
    # This interval tests whether a difference is 0. Cut to the range of a few seeds, it would claim too much.
    differences = (
        mean_over_seeds(pairs, keys, "difference")
        if quantiles is None
        else bands(pairs, keys, "difference", quantiles)
    )
    columns = 1 + several_horizons + (len(policies) > 1)
    legend_columns = min(len(policies), columns + 1)
    row_height = max(2.4, 0.9 + 0.17 * len(policies))
    height = row_height * len(systems) + 0.3 + 0.2 * -(-len(policies) // legend_columns)
    names = dict(zip(policies, map(literal, short_labels(policies)), strict=True))
    looks = {policy: _look(place, names[policy]) for place, policy in enumerate(policies)}
    panels = []
    for system, title in zip(systems, short_labels(systems), strict=True):
        draw = partial(_draw_curves, curves=_of(curves, system), looks=looks, title=literal(title))
        panels.append(Panel(f"the regret on {system}", draw))
        if several_horizons:
            draw = partial(_draw_growth, summary=_of(summary, system), looks=looks)
            panels.append(Panel("its growth", draw))
        if len(policies) > 1:
            draw = partial(_draw_differences, differences=_of(differences, system), looks=looks)
            panels.append(Panel("its paired differences", draw))

    def handles() -> list[Line2D]:
        return [Line2D([], [], **look) for look in looks.values()]

    def arrange(figure: Figure) -> Iterable[Axes]:
        figure.legend(
            handles=handles(),
            loc="outside lower center",
            ncols=legend_columns,
            title=_caption(results, len(systems), quantiles),
            handlelength=3,
        ).get_title().set_multialignment("center")
        return list(figure.subplots(len(systems), columns, squeeze=False).flat)

    def legend(axes: Axes) -> None:
        # The panel of growth has its slopes in a legend already, which a second one would replace.
        if (slopes_legend := axes.get_legend()) is not None and axes.get_xscale() == "log":
            axes.add_artist(slopes_legend).set_clip_on(False)
        axes.legend(handles=handles(), handlelength=3)

    return Arrangement(panels, (0.8 + 2.9 * columns, height), arrange, legend)


def _of(table: pd.DataFrame, system: str) -> pd.DataFrame:
    return table[table["system"] == system]


def _look(place: int, label: str) -> dict[str, Any]:
    return {
        "color": colour(place),
        "linestyle": DASHES[place % len(DASHES)],
        "marker": _MARKERS[place % len(_MARKERS)],
        "markersize": 4,
        "label": label,
    }


def _caption(results: Results, shown: int, quantiles: Quantiles | None) -> str:
    seeds, systems, failed = len(results.settings["seeds"]), results.settings["systems"], results.failures()
    parts = [band_caption(quantiles, f"{seeds:,} seeds") if seeds > 1 else "One seed"]
    if len(failed):
        parts.append(f"runs missing: {len(failed):,}")
    if shown < len(systems):
        parts.append(f"the first {shown} of {len(systems):,} systems")
    return "; ".join(parts)


def _draw_curves(axes: Axes, curves: pd.DataFrame, looks: _Looks, title: str) -> None:
    for policy, rows in curves.groupby("policy", sort=False):
        look = looks[str(policy)]
        axes.plot(rows["round"], rows["regret"], markevery=[], **look)
        shade(axes, rows["round"], rows["low"], rows["high"], look["color"])
    finals = curves.groupby("policy")["regret"].last().abs()
    least = finals[finals > _NEGLIGIBLE * finals.max()].min()
    if finals.max() > _WIDE_RANGE * least:
        axes.set_yscale("symlog", linthresh=10 ** np.floor(np.log10(least)), linscale=0.5)
    axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.set(xlabel="round", ylabel="regret so far")
    axes.set_title(title, fontweight="bold")


def _draw_growth(axes: Axes, summary: pd.DataFrame, looks: _Looks) -> None:
    """Only policies whose regret is positive at every horizon are drawn, since the axes are logarithmic."""
    summary = summary[summary["horizon"] > 0].sort_values("horizon")
    lines = {policy: summary[summary["policy"] == policy] for policy in looks}
    lines = {policy: rows for policy, rows in lines.items() if len(rows) > 1 and (rows["regret"] > 0).all()}
    axes.set(title="growth, with its slope", xlabel="horizon", ylabel="regret")
    if not lines:
        return
    for policy, rows in lines.items():
        slope, _ = np.polyfit(np.log(rows["horizon"]), np.log(rows["regret"]), 1)
        (line,) = axes.plot(rows["horizon"], rows["regret"], **looks[policy])
        line.set_label(f"{slope:z.2f}")
        low = rows["low"].mask(rows["low"] <= 0, rows["regret"] / 10)
        shade(axes, rows["horizon"], low, rows["high"], looks[policy]["color"])
    use_plain_log_axes(axes)
    horizons = summary["horizon"].unique()
    ticks = horizons[:: -(-len(horizons) // _MOST_TICKS)]
    axes.set_xticks(ticks, [f"{horizon:,}" for horizon in ticks])
    axes.xaxis.set_minor_locator(NullLocator())
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), fontsize="small", borderaxespad=0.2)


def _draw_differences(axes: Axes, differences: pd.DataFrame, looks: _Looks) -> None:
    first, *others = looks
    axes.set(title="paired differences", xlabel=f"regret less that of\n{looks[first]['label']}")
    axes.axvline(0, color="0.6", linewidth=0.8)
    for policy, mean, low, high in differences[["policy", "difference", "low", "high"]].to_numpy():
        place, look = others.index(policy), looks[policy]
        axes.plot([low, high], [place, place], color=look["color"])
        axes.plot(mean, place, **look)
    axes.set_yticks(range(len(others)), [looks[policy]["label"] for policy in others])
    axes.set_ylim(len(others) - 0.5, -0.5)
    axes.xaxis.set_major_locator(MaxNLocator(3))
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.10g}"))
