"""The sections that show actions and budgets, and what is proven about a plan."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from latent_bandits.advice.schedule import Portfolio, Schedule, budget_lines, headline_of
from latent_bandits.base.formatting import amount, count, percent
from latent_bandits.model.sequence import shortest_cycle
from latent_bandits.planning.result import Bounded, Plan, gap_figures
from latent_bandits.report.digests import with_range
from latent_bandits.report.figures.advice_panels import (
    SHOWN_UNITS,
    draw_budget_curve,
    draw_units,
    units_height,
)
from latent_bandits.report.figures.panels import draw_timetable
from latent_bandits.report.pages.html_elements import (
    SMALL,
    WIDE,
    Block,
    Bullets,
    Cell,
    Gallery,
    HtmlTable,
    Picture,
    Section,
    Text,
)
from latent_bandits.report.timetable import SHOWN_LEVERS, Timetable
from latent_bandits.tables.time.calendars import WEEKDAYS

LISTED_ROUNDS = 14
_MOST_COLUMNS, _MOST_CALENDARS = 3, 6
_MOST_CURVES, _LISTED_UNITS = 3, 200


def heat_map(timetable: Timetable, caption: str) -> Picture:
    times = timetable.times
    cut = f", for the first {SHOWN_LEVERS} levers" * (len(timetable.names) > SHOWN_LEVERS)
    return Picture.drawn(
        partial(draw_timetable, timetable=timetable),
        (WIDE, timetable.height),
        alt=f"A heat map of each lever's level in each round from {times[0]} to {times[-1]}.",
        caption=f"{caption}{cut}. The right edge gives each row's lightest → darkest value.",
    )


def first_rows(timetable: Timetable, caption: str) -> HtmlTable:
    frame = timetable.frame.head(LISTED_ROUNDS)
    rows = [
        [time, *(value if isinstance(value, str) else amount(value, digits=5) for value in values)]
        for time, (_, *values) in zip(timetable.times, frame.itertuples(index=False), strict=False)
    ]
    return HtmlTable.plain(caption, [str(name) for name in frame.columns], rows)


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


def certificate_section(plan: Bounded, *, fitted: bool) -> Section:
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
    elif plan.upper_bound > plan.value:
        share = f", which is {percent(plan.gap)} of this one's gain over its baseline" * math.isfinite(
            plan.gap
        )
        proof = f"No schedule can do better by more than {amount(plan.upper_bound - plan.value)}{share}."
    figures = [f"{name.replace('_', ' ').capitalize()}: {own}" for name, own in gap_figures(plan).items()]
    figures += [f"Planner: {plan.planner}"] if isinstance(plan, Plan) else []
    baseline = "The baseline is the value of random play, or under rules that of doing nothing."
    blocks: list[Block] = [Text(f"{proof} {scope}"), Bullets(figures, "aside")]
    return Section("certificate", "Details of the search", [*blocks, Text(baseline, "aside")])


def _part(shown: int, horizon: int, noun: str) -> str:
    return f"The first {shown} of {count(horizon, noun)}" if shown < horizon else count(horizon, noun)


def week_tables(timetable: Timetable, caption: str) -> Iterator[HtmlTable]:
    """One for each of the user's columns, or none if they are many."""
    frame = timetable.frame
    columns = [name for name in frame.columns[1:] if name in timetable.names or frame[name].dtype.kind == "O"]
    if len(columns) > _MOST_COLUMNS:
        return
    dates = pd.DatetimeIndex(frame.iloc[:, 0]).tz_localize(None).normalize()
    mondays = (dates - pd.to_timedelta(dates.day_of_week, "D")).strftime("%Y-%m-%d")
    for name in columns:
        weeks = {monday: [Cell("")] * 7 for monday in mondays}
        for monday, day, cell in zip(mondays, dates.day_of_week, _cells(timetable, name), strict=True):
            weeks[monday][day] = cell
        rows = [[Cell(monday), *cells] for monday, cells in weeks.items()]
        yield HtmlTable(
            f"{name}: {caption.lower()}", ["Week of", *(day[:3] for day in WEEKDAYS)], rows, "calendar"
        )


def _cells(timetable: Timetable, name: str) -> list[Cell]:
    written = timetable.frame[name].tolist()
    if name not in timetable.names:
        arms = sorted(set(written))
        return [Cell(arm, shade=arms.index(arm) % 3 + 1) for arm in written]
    lever = list(timetable.names).index(name)
    (low, high), values = timetable.extremes[:, lever], timetable.actions[:, lever]
    shades = np.ceil(3 * (values - low) / ((high - low) or 1)).astype(int).tolist()
    if (low, high) == (0, 1) and np.isin(values, (0, 1)).all() and not isinstance(written[0], str):
        written = np.where(values, "on", "off").tolist()
    return [
        Cell(own if isinstance(own, str) else amount(own, digits=4), shade, faint=not shade)
        for own, shade in zip(written, shades, strict=True)
    ]


def budget_section(result: Schedule | Portfolio) -> Section:
    pictures = [
        Picture.drawn(
            partial(draw_budget_curve, result=result, budget=budget),
            SMALL,
            alt=f"The gain against {budget.label}, which is {amount(budget.limit)} in this plan.",
            caption=budget.label[0].upper() + budget.label[1:],
        )
        for budget in result.budgets[:_MOST_CURVES]
    ]
    words = (
        "A curve is what the best schedule for each limit would gain over spending the least, after costs."
    )
    lines = budget_lines(result)
    blocks: list[Block] = [Text(" ".join([*lines, words])), Gallery(pictures)]
    return Section("budget", "What the budget buys", blocks if pictures else [])


def units_section(portfolio: Portfolio) -> Section:
    units = portfolio.units
    if not portfolio.horizon:
        return Section("schedule", "The calendar", [])
    cut = f" It shows the first {SHOWN_UNITS} units." * (len(units) > SHOWN_UNITS)
    picture = Picture.drawn(
        partial(draw_units, portfolio=portfolio),
        (WIDE, units_height(portfolio)),
        alt="A heat map of what each unit spends in each round.",
        caption=f"What each unit spends in each {portfolio.model.context.noun}. Darker is more.{cut}",
    )
    rows = [
        [str(name), amount(spend, digits=4), with_range((gain, low, high))]
        for name, spend, gain, low, high in units.head(_LISTED_UNITS).itertuples(index=False)
    ]
    header = [str(units.columns[0]), "Spend", "Gain over its log (90% interval)"]
    caption = f"The first {len(rows):,} of " * (len(rows) < len(units)) + count(len(units), "unit")
    blocks: list[Block] = [picture, HtmlTable.plain(caption, header, rows)]
    if portfolio.model.context.noun == "day" and len(units) <= _MOST_CALENDARS:
        timetables = Timetable.of_units(portfolio, headline_of(portfolio).actions)
        for name, timetable in zip(units.iloc[:, 0], timetables, strict=True):
            shown = _part(len(timetable.actions), portfolio.horizon, "day")
            blocks += [
                replace(own, caption=f"{name}, {own.caption}") for own in week_tables(timetable, shown)
            ]
    else:
        blocks.append(Text("The saved schedule has each unit's levers in each round."))
    return Section("schedule", "The calendar", blocks)
