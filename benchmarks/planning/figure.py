"""The figure of quality against time."""

from collections.abc import Sequence
from itertools import cycle
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.ticker import StrMethodFormatter

from benchmarks.planning.peers import CONTENDERS
from benchmarks.tables import Table
from latent_bandits.report.figures.style import COLOURS, new_figure, save_figure

_OUR_MARKERS, _PEER_MARKERS = "*+.", "s^vDXph<>Pd"
# Shortfalls span four decades and include zero, so the axis is linear below this percentage.
_LINEAR_BELOW = 0.01


def draw_quality_against_time(tables: Sequence[Table], path: Path) -> None:
    """A panel for each table of the peers section."""
    with new_figure(2.4 + 3.2 * len(tables), 4.2) as figure:
        panels = figure.subplots(1, len(tables), sharey=True, squeeze=False)[0]
        panels[0].set_yscale("symlog", linthresh=_LINEAR_BELOW, linscale=0.5)
        for panel, table in zip(panels, tables, strict=True):
            _draw_panel(panel, table)
        panels[0].set_ylim(max(panels[0].get_ylim()[1], 1), -0.4 * _LINEAR_BELOW)
        panels[0].set_ylabel("Shortfall from the best value")
        panels[0].yaxis.set_major_formatter(StrMethodFormatter("{x:g}%"))
        figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center")
        save_figure(figure, path)


def _draw_panel(panel: Axes, table: Table) -> None:
    our_looks = ({"marker": marker, "color": COLOURS[0]} for marker in _OUR_MARKERS)
    peer_looks = (
        {"marker": marker, "color": colour, "markerfacecolor": "none", "linestyle": "--"}
        for marker, colour in zip(_PEER_MARKERS, cycle(COLOURS[1:]), strict=False)
    )
    for contender in CONTENDERS:
        rows = [row for row in table.rows if row["Solver"] == contender.name and "Value" in row]
        panel.plot(
            [row["Seconds"] for row in rows],
            [100 * (1 - row["Value / best"]) for row in rows],
            label=contender.name,
            linewidth=1 if len(contender.settings) > 1 else 0,
            markersize=10 if contender.ours else 6,
            **next(our_looks if contender.ours else peer_looks),
        )
    panel.set(title=table.title, xscale="log", xlabel="Seconds")
    panel.grid(alpha=0.25)
