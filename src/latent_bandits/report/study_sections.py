"""The sections that show a live study. They only read it."""

from functools import partial

import pandas as pd

from latent_bandits.base.formatting import count
from latent_bandits.report.html_elements import WIDE, Block, Bullets, Picture, Section, Text
from latent_bandits.report.layouts import draw_study_rewards
from latent_bandits.report.plan_sections import LISTED_ROUNDS, first_rows, heat_map
from latent_bandits.report.timetable import Timetable
from latent_bandits.study.data.settings import ROUND, StudySettings
from latent_bandits.study.monitoring.status import Status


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
