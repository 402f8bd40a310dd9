"""The demo's figure."""

from collections.abc import Sequence

from matplotlib.figure import Figure

from latent_bandits.base.frames import lever_names
from latent_bandits.model.response import Response
from latent_bandits.report.figures.panels import draw_actions, draw_markov, draw_regret
from latent_bandits.report.figures.style import new_figure
from latent_bandits.simulation.run import Run

_LAGS, _ROUNDS = 14, 48


def demo_figure(runs: Sequence[Run], learned: Response) -> Figure:
    """What the first run learned and came to play, and the regret of all."""
    run = runs[0]
    names = lever_names(run.system.levers)
    with new_figure(9, 4.4) as figure:
        axes = figure.subplot_mosaic("LR;PP", height_ratios=[4, 1])
        draw_markov(axes["L"], Response(learned.markov[:_LAGS]), names, truth=run.system.response(_LAGS))
        axes["L"].set_title("Effects learned from rewards (dots) and true (lines)")
        draw_regret(axes["R"], runs)
        axes["R"].set_title("Regret on a simulated system")
        draw_actions(axes["P"], run.actions[-_ROUNDS:], names, first_round=run.horizon - _ROUNDS)
        axes["P"].set_title("The plan that it came to play")
    return figure
