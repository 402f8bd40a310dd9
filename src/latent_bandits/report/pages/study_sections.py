"""The panels and sections that show a live study. They only read it."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from latent_bandits.base.formatting import count, estimate, span
from latent_bandits.report.figures.arrangement import Arrangement, Panel
from latent_bandits.report.figures.layouts import draw_study_rewards
from latent_bandits.report.figures.panels import axis_label, mark_times
from latent_bandits.report.figures.style import colour, literal, short_labels, use_amounts
from latent_bandits.report.pages.html_elements import WIDE, Block, Bullets, Picture, Section, Text, Tile
from latent_bandits.report.pages.plan_sections import LISTED_ROUNDS, first_rows, heat_map
from latent_bandits.report.timetable import Timetable
from latent_bandits.study.data.settings import ROUND, StudySettings
from latent_bandits.study.monitoring.lift import LEVEL, Overview
from latent_bandits.study.monitoring.status import Status

_SHOWN_LEVERS = 8


def next_section(settings: StudySettings, status: Status, rounds: pd.DataFrame) -> Section:
    coming = rounds[rounds[ROUND] >= status.current_round]
    block: Block
    if len(coming):
        timetable = Timetable.of_study(settings, coming.head(LISTED_ROUNDS))
        block = first_rows(
            timetable, f"{len(timetable.actions)} of {count(len(coming), 'round')} issued ahead"
        )
    elif status.next_round is None:
        block = Text("There are none: the study has reached its horizon.")
    else:
        block = Text(f"None is issued yet. Ask the study for {settings.label(status.next_round)}.")
    return Section("next", "The next actions", [block])


def progress_section(settings: StudySettings, status: Status, rounds: pd.DataFrame) -> Section:
    played, reward = rounds[rounds[ROUND] < status.current_round], settings.columns.reward
    blocks: list[Block] = [Text("No reward has been told yet.")]
    if status.rewards:
        blocks = [
            Picture.drawn(
                partial(draw_study_rewards, settings=settings, rounds=played),
                (WIDE, 2.4),
                alt=f"{reward} in each of {count(status.rewards, 'round')}, with a moving average.",
            )
        ]
    if len(played):
        timetable = Timetable.of_study(settings, played)
        blocks.append(
            heat_map(timetable, f"The actions of the last {count(len(timetable.actions), 'round')}")
        )
    return Section("progress", "Rewards and actions so far", blocks)


def limits_section(settings: StudySettings) -> Section:
    lines = settings.limits.describe(settings.vocabulary, settings.action_set())
    each = "" if settings.columns.unit is None else f", for each {settings.columns.unit} by itself"
    rules = (rule.words(settings.vocabulary) + each for rule in settings.rules)
    return Section("limits", "Levels and limits", [Bullets([*lines, *rules])])


def draw_mean_rewards(axes: Axes, settings: StudySettings, overview: Overview) -> None:
    names = ["not held out", "held out"] if settings.holdout else ["all"]
    for place, (name, means) in enumerate(zip(names, overview.rewards.T, strict=False)):
        axes.plot(means, "o-", ms=2, lw=1, color=colour(place), label=name, zorder=3 - place)
    if np.isnan(overview.rewards).all():
        axes.set_yticks([])
        axes.text(0.5, 0.5, "no rewards yet", ha="center", transform=axes.transAxes)
    _finish(axes, settings, overview, f"mean {axis_label(settings.columns.reward)}")


def draw_mean_actions(axes: Axes, settings: StudySettings, overview: Overview) -> None:
    """Each lever as a share of its range, so that they fit one axis."""
    low, high = settings.action_set().bounds
    shares = (overview.actions - low) / np.where(high > low, high - low, 1)
    for name, own in zip(short_labels(settings.vocabulary.names)[:_SHOWN_LEVERS], shares.T, strict=False):
        axes.plot(own, "o-", ms=2, lw=1, label=literal(name))
    axes.set_ylim(-0.03, 1.03)
    _finish(axes, settings, overview, "mean level\n(0 is least, 1 is most)")


def draw_lift(axes: Axes, settings: StudySettings, overview: Overview) -> None:
    places, lifts = list(overview.lifts), overview.lifts.values()
    middle, low, high = np.array([lift.interval for lift in lifts]).T
    axes.plot(places, middle, "o-", ms=2, color=colour(0), label="lift so far")
    axes.fill_between(places, low, high, color=colour(0), alpha=0.2, lw=0, label=f"{LEVEL:.0%} interval")
    axes.axhline(0, color="0.6", lw=0.8, zorder=0)
    # The first intervals are so wide that they would flatten the rest.
    later = np.concatenate([[0], low[len(low) // 4 :], high[len(low) // 4 :]])
    axes.set_ylim(later.min() - 0.2 * np.ptp(later), later.max() + 0.2 * np.ptp(later))
    _finish(axes, settings, overview, f"lift in {axis_label(settings.columns.reward)}")


def unit_study_layout(settings: StudySettings, overview: Overview, width: float) -> Arrangement:
    drawn = [
        ("the rewards", draw_mean_rewards, "Rewards so far"),
        ("the actions", draw_mean_actions, "Actions so far"),
    ]
    drawn += [("the lift", draw_lift, "The lift over the held-out units")] * bool(overview.lifts)
    panels = [
        Panel(name, partial(draw, settings=settings, overview=overview), title, "left")
        for name, draw, title in drawn
    ]
    return Arrangement(panels, (width, 2.4 * len(panels)), lambda figure: figure.subplots(len(panels)))


def unit_tiles(status: Status) -> list[Tile]:
    tiles = [Tile("Units", f"{status.units:,}", f"{status.held_out:,} held out" if status.held_out else "")]
    if (lift := status.lift) is not None:
        likely = f"likely {span(lift.interval)}"
        tiles.append(Tile(f"Lift in {status.reward}", estimate(lift.interval, signed=True), likely))
    return tiles


def unit_sections(settings: StudySettings, status: Status, overview: Overview) -> list[Section]:
    lift: list[Block] = []
    progress: list[Block] = [] if status.rewards else [Text("No reward has been told yet.")]
    rounds = count(len(overview.numbers), "round")
    if overview.lifts:
        caption = (
            "Units were held out at random, so this uses no model of the effects. The band holds at every "
            "round at once, so you may stop when it is clear of zero."
        )
        alt = f"The lift in {status.reward} after each of {rounds}, with its interval."
        lift.append(
            Picture.drawn(partial(draw_lift, settings=settings, overview=overview), (WIDE, 2.4), alt, caption)
        )
    if status.rewards:
        alt = f"The mean {status.reward} of a unit in each of {rounds}."
        progress.append(
            Picture.drawn(partial(draw_mean_rewards, settings=settings, overview=overview), (WIDE, 2.4), alt)
        )
    if status.rounds:
        alt = f"The mean level of each lever in each of {rounds}."
        caption = "Over the available units that are not held out. For a switch it is the share that were on."
        progress.append(
            Picture.drawn(
                partial(draw_mean_actions, settings=settings, overview=overview), (WIDE, 2.2), alt, caption
            )
        )
    return [
        Section("lift", "The lift over the held-out units", lift),
        Section("progress", "Rewards and actions so far", progress),
    ]


def _finish(axes: Axes, settings: StudySettings, overview: Overview, label: str) -> None:
    times = [settings.time_of(number) or str(number) for number in overview.numbers.tolist()]
    mark_times(axes, times, settings.columns.time or ROUND)
    axes.set_xlim(-1, len(times))
    axes.set_ylabel(label)
    use_amounts(axes.yaxis)
    axes.legend(ncols=4, loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0)
