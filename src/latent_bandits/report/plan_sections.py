"""The sections that show actions, and what is proven about a plan."""

import math
from functools import partial

from latent_bandits.base.formatting import amount, count, percent
from latent_bandits.model.sequence import shortest_cycle
from latent_bandits.planning.result import Plan, gap_figures
from latent_bandits.report.html_elements import WIDE, Block, Bullets, Picture, Section, Table, Text
from latent_bandits.report.panels import draw_timetable
from latent_bandits.report.timetable import SHOWN_LEVERS, Timetable
from latent_bandits.report.week_tables import week_tables

LISTED_ROUNDS = 14


def heat_map(timetable: Timetable, caption: str) -> Picture:
    times = timetable.times
    cut = f", for the first {SHOWN_LEVERS} levers" * (len(timetable.names) > SHOWN_LEVERS)
    return Picture.drawn(
        partial(draw_timetable, timetable=timetable),
        (WIDE, timetable.height),
        alt=f"A heat map of each lever's level in each round from {times[0]} to {times[-1]}.",
        caption=f"{caption}{cut}. The right edge gives each row's lightest → darkest value.",
    )


def first_rows(timetable: Timetable, caption: str) -> Table:
    frame = timetable.frame.head(LISTED_ROUNDS)
    rows = [
        [time, *(value if isinstance(value, str) else amount(value, digits=5) for value in values)]
        for time, (_, *values) in zip(timetable.times, frame.itertuples(index=False), strict=False)
    ]
    return Table.plain(caption, [str(name) for name in frame.columns], rows)


def schedule_section(plan: Plan, timetable: Timetable, noun: str = "round") -> Section:
    if not plan.horizon:
        return Section("schedule", "The calendar", [Text("It has no rounds, as the horizon is 0.")])
    shown = _part(len(timetable.actions), plan.horizon, noun)
    blocks: list[Block] = [*week_tables(timetable, shown)] if noun == "day" else []
    blocks = blocks or [
        heat_map(timetable, shown),
        first_rows(timetable, _part(LISTED_ROUNDS, plan.horizon, noun)),
    ]
    if plan.horizon > len(timetable.actions) and plan.sequence.repeats > 1:
        period = len(shortest_cycle(plan.sequence.cycle))
        pattern = "holds one action" if period == 1 else f"repeats every {count(period, noun)}"
        blocks.append(Text(f"Apart from its start and its end, the schedule {pattern}."))
    return Section("schedule", "The calendar", blocks)


def certificate_section(plan: Plan, *, fitted: bool) -> Section:
    scope = (
        "This holds only for the fitted model and the levels and limits above. It says how well the search "
        "did, and nothing about whether the model is right."
        if fitted
        else "This holds only for the model and the actions that the planner was given. If that model was "
        "fitted, it says nothing about whether the fit is right."
    )
    proof = "It is proven that no other schedule does better."
    if math.isinf(plan.upper_bound):
        proof = "The planner gives no bound, so a better schedule may exist."
    elif not plan.optimal:
        share = f", which is {percent(plan.gap)} of this one's gain over its baseline" * math.isfinite(
            plan.gap
        )
        proof = f"No schedule can do better by more than {amount(plan.upper_bound - plan.value)}{share}."
    figures = [f"{name.replace('_', ' ').capitalize()}: {own}" for name, own in gap_figures(plan).items()]
    baseline = "The baseline is the value of random play, or under rules that of doing nothing."
    blocks: list[Block] = [Text(f"{proof} {scope}"), Bullets([*figures, f"Planner: {plan.planner}"], "aside")]
    return Section("certificate", "Details of the search", [*blocks, Text(baseline, "aside")])


def _part(shown: int, horizon: int, noun: str) -> str:
    return f"The first {shown} of {count(horizon, noun)}" if shown < horizon else count(horizon, noun)
