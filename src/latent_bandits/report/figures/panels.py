"""The panels that figures are made of."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from latent_bandits.base.arrays import Floats
from latent_bandits.estimation.result import Holdout
from latent_bandits.model.response import Response
from latent_bandits.policies.protocol import policy_name
from latent_bandits.report.effects import ONE_MORE, Curve, Effects
from latent_bandits.report.figures.bands import Quantiles, band_caption, bands, shade
from latent_bandits.report.figures.style import (
    DASHES,
    colour,
    literal,
    palette,
    points,
    short_labels,
    use_amounts,
)
from latent_bandits.report.timetable import SHOWN_LEVERS, Timetable
from latent_bandits.simulation.run import Run

_SHOWN_PREDICTIONS = 150
_CURVE_POINTS = 1000
_MOST_ENTRIES, _MOST_MARKERS, _MOST_PAIRS, _MOST_RULED_ROUNDS = 8, 30, 4, 60
_TICK_LETTERS = 65


def draw_markov(axes: Axes, response: Response, names: Sequence[str], truth: Response | None = None) -> None:
    """The strongest entries of G_k against k. With `truth`, that is the line and `response` the dots."""
    line = (truth or response).markov
    strongest = np.argsort(-np.abs(line).sum(axis=0), axis=None, kind="stable")[:_MOST_ENTRIES]
    for place, entry in enumerate(sorted(strongest)):
        now, then = divmod(int(entry), response.levers)
        label = literal(f"earlier {names[then]} on {names[now]}")
        axes.plot(
            np.arange(1, response.lags + 1), response.markov[:, now, then], "o", color=colour(place), ms=3
        )
        axes.plot(np.arange(1, len(line) + 1), line[:, now, then], color=colour(place), lw=1, label=label)
    axes.axhline(0, color="0.8", lw=0.8, zorder=0)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(xlabel="lag (rounds)", ylabel="carry-over")
    axes.legend(ncols=2, fontsize=points(8))


def draw_curve(axes: Axes, curve: Curve, noun: str, place: int = 0, label: str | None = None) -> None:
    """An effect against the rounds since its cause, inside its band, in the palette's colour at `place`."""
    lags, marker = curve.lags, "o" if len(curve.lags) <= _MOST_MARKERS else ""
    axes.plot(lags, curve.estimates, marker=marker, ms=3, color=colour(place), label=label)
    low, high = curve.estimates - curve.margins, curve.estimates + curve.margins
    if len(lags) > 1:
        axes.fill_between(lags, low, high, color=colour(place), alpha=0.2, lw=0)
    else:
        axes.vlines(lags, low, high, color=colour(place), alpha=0.2, lw=10)
    axes.axhline(0, color="0.6", lw=0.8, zorder=0)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    axes.set_xlabel(f"{noun}s later")
    use_amounts(axes.yaxis)


def draw_effect(axes: Axes, effects: Effects, lever: int) -> None:
    """One lever's effect over time. Levers that make the same change share a scale, to be compared by eye."""
    draw_curve(axes, effects.curves[lever], effects.noun)
    for change, curve in zip(effects.changes, effects.curves, strict=True):
        if change.words == effects.changes[lever].words != ONE_MORE:
            axes.update_datalim(
                [(0, (curve.estimates - curve.margins).min()), (0, (curve.estimates + curve.margins).max())]
            )
    axes.autoscale_view()
    axes.set_ylabel(f"change in\n{axis_label(effects.reward)}")


def draw_carry_over(axes: Axes, effects: Effects) -> None:
    """How long the strongest pairs of levers go on acting on each other."""
    names = short_labels(effects.names)
    for place, (now, then) in enumerate(effects.strongest_pairs(_MOST_PAIRS)):
        label = literal(f"{names[now]}, after {names[then]}")
        draw_curve(axes, effects.carry_over[now][then], effects.noun, place, label)
    axes.set_ylabel(f"change in its effect on\n{axis_label(effects.reward)}")
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), fontsize=points(8))


def draw_holdout(axes: Axes, holdout: Holdout, reward: str, noun: str) -> None:
    """The last held-out rewards, and what a fit that never saw them predicts."""
    shown = slice(-_SHOWN_PREDICTIONS, None)
    observed, predicted = holdout.observed[shown], holdout.predicted[shown]
    places = np.arange(1, len(observed) + 1)
    axes.plot(places, observed, "o", ms=2.5, color="0.3", label="what happened")
    axes.plot(places, predicted, lw=1.1, label="predicted")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(xlabel=f"the last {len(places):,} held-out {noun}s", ylabel=axis_label(reward))
    use_amounts(axes.yaxis)
    axes.legend(ncols=2, loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0)


def draw_rewards(axes: Axes, rewards: Floats, times: Sequence[str], time_name: str, reward: str) -> None:
    """Each reward, of which NaN is a missing one, and their moving average."""
    places = np.flatnonzero(~np.isnan(rewards))
    axes.plot(places, rewards[places], "o", ms=2.5, color="0.6", label="each round")
    if (window := min(len(places) // 4, max(7, len(places) // 25))) > 1:
        average = np.convolve(rewards[places], np.full(window, 1 / window), "valid")
        axes.plot(places[window - 1 :], average, label=f"average of the last {window}")
    if not len(places):
        axes.set_yticks([])
        axes.text(0.5, 0.5, "no rewards yet", ha="center", transform=axes.transAxes)
    mark_times(axes, times, time_name)
    axes.set_ylabel(axis_label(reward))
    axes.legend(ncols=2, loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0)


def draw_actions(axes: Axes, actions: Floats, names: Sequence[str], first_round: int = 0) -> None:
    """A heat map with a row per lever. Each lever runs from light, at its least, to dark, at its greatest."""
    _shade(axes, actions, names, actions, first_round)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.ticklabel_format(axis="x", style="plain", useOffset=False)
    axes.set_xlabel("round (dark is high, light is low)")


def draw_timetable(axes: Axes, timetable: Timetable) -> None:
    """`draw_actions` in the user's times, with each lever's lightest and darkest value beside its row."""
    shown = slice(SHOWN_LEVERS)
    actions = timetable.actions[:, shown]
    _shade(axes, actions, timetable.names[shown], timetable.extremes[:, shown], 0)
    if len(actions) <= _MOST_RULED_ROUNDS:
        axes.vlines(np.arange(1, len(actions)) - 0.5, -0.5, actions.shape[1] - 0.5, color="white", lw=0.6)
    axes.hlines(np.arange(1, actions.shape[1]) - 0.5, -0.5, len(actions) - 0.5, color="white", lw=2)
    mark_times(axes, timetable.times, timetable.time_name)
    key = axes.secondary_yaxis("right")
    key.set_yticks(range(actions.shape[1]), [axis_label(scale) for scale in timetable.scales[shown]])
    key.tick_params(length=0, labelcolor="0.35", labelsize=points(8))
    key.spines["right"].set_visible(False)
    axes.spines[["left", "bottom"]].set_visible(False)
    axes.tick_params(axis="y", length=0)


def draw_regret(axes: Axes, runs: Sequence[Run]) -> None:
    """A curve for each run, under its policy's name."""
    names = short_labels([policy_name(run.policy) for run in runs])
    draw_regret_groups(axes, [[run] for run in runs], names, None)


def draw_regret_groups(
    axes: Axes, groups: Sequence[Sequence[Run]], names: Sequence[str], quantiles: Quantiles | None
) -> None:
    """A curve for each group, with a band if it has several runs. Once the colours run out, dashes change."""
    for runs, name in zip(groups, names, strict=True):
        # The colour is the axes' next, so that a second call on them goes on where the first stopped.
        lap = len(axes.lines) // len(palette())
        dashes: dict[str, Any] = {"linestyle": DASHES[lap % len(DASHES)]} if lap else {}
        horizon = runs[0].horizon
        rounds = np.unique(np.linspace(0, horizon - 1, min(horizon, _CURVE_POINTS)).astype(int))
        regrets = np.concatenate([run.regret_curve()[rounds] for run in runs])
        table = pd.DataFrame({"round": np.tile(rounds, len(runs)), "regret": regrets})
        rows = bands(table, ["round"], "regret", quantiles)
        (line,) = axes.plot(rounds, rows["regret"].to_numpy(), label=literal(name), **dashes)
        if len(runs) > 1:
            shade(axes, rows["round"], rows["low"], rows["high"], line.get_color())
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.set(xlabel="round", ylabel="regret so far")
    caption: dict[str, Any] = {"title": band_caption(quantiles, "runs"), "alignment": "left"}
    axes.legend(**caption if max(map(len, groups)) > 1 else {})


def _shade(axes: Axes, actions: Floats, names: Sequence[str], extremes: Floats, first_round: int) -> None:
    if len(actions):
        low, high = extremes.min(axis=0), extremes.max(axis=0)
        shades = np.where(high > low, (actions - low) / np.where(high > low, high - low, 1), high > 0)
        extent = (first_round - 0.5, first_round + len(actions) - 0.5, len(names) - 0.5, -0.5)
        axes.imshow(
            shades.T, cmap="Blues", vmin=-0.1, vmax=1.2, aspect="auto", extent=extent, interpolation="none"
        )
    axes.grid(visible=False)
    axes.set_yticks(range(len(names)), [literal(name) for name in short_labels(names)])
    axes.set_ylim(len(names) - 0.5, -0.5)


def mark_times(axes: Axes, times: Sequence[str], name: str) -> None:
    room = min(_TICK_LETTERS // (max(map(len, times), default=0) + 3), 8)
    step = max(-(-len(times) // max(room, 1)), 1)
    # Whole weeks keep the labels of daily rounds on one weekday.
    places = range(0, len(times), step if step < 5 else -(-step // 7) * 7)
    axes.set_xticks(places, [literal(times[place]) for place in places])
    axes.set_xlabel(axis_label(name))


def axis_label(name: str) -> str:
    return literal(short_labels([name])[0])
