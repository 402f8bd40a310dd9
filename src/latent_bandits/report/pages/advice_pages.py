"""The pages that a practitioner forwards: on a schedule, a model, and the questions put to a model."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import pandas as pd

from latent_bandits.advice.schedule import Portfolio, Schedule, headline_of, simpler_than, unit_of
from latent_bandits.advice.what_if import Scenarios
from latent_bandits.base.formatting import amount, count
from latent_bandits.fitting.backtest_result import Backtest
from latent_bandits.fitting.model import Model, shown_to
from latent_bandits.fitting.trust import trust_in
from latent_bandits.report.digests import headline_figures, with_range
from latent_bandits.report.effects import Effects
from latent_bandits.report.figures.advice_panels import draw_forecasts
from latent_bandits.report.figures.style import COLOURS
from latent_bandits.report.pages.fit_sections import findings, model_sections
from latent_bandits.report.pages.html_elements import (
    WIDE,
    Block,
    Bullets,
    HtmlTable,
    Page,
    Picture,
    Section,
    Text,
    Tile,
    Tiles,
    answer_section,
    warnings_section,
)
from latent_bandits.report.pages.plan_sections import (
    LISTED_ROUNDS,
    budget_section,
    certificate_section,
    schedule_section,
    units_section,
)
from latent_bandits.report.pages.question_sections import backtest_section, lever_sections
from latent_bandits.report.timetable import SHOWN_ROUNDS, Timetable
from latent_bandits.switchback.result import Design, noun_of
from latent_bandits.text.plans import NO_ACTION

_CAUSES = (
    "Ranges are 90% intervals. They hold if nothing that the log leaves out drove both the levers and the "
    "reward, which only a randomised experiment can rule out."
)


def schedule_page(schedule: Schedule) -> Page:
    model, unit = schedule.model, unit_of(schedule)
    calendar = schedule_section(schedule.plan, Timetable.of_schedule(schedule), model.context.noun)
    whose = "" if unit is None else f"{model.context.layout.columns.unit} {unit}"
    return _plan_page(
        schedule, schedule.plan.horizon, whose, calendar, certificate_section(schedule.plan, fitted=True)
    )


def portfolio_page(portfolio: Portfolio) -> Page:
    whose, certificate = count(len(portfolio.units), "unit"), certificate_section(portfolio, fitted=True)
    return _plan_page(portfolio, portfolio.horizon, whose, units_section(portfolio), certificate)


def model_page(model: Model, costs: Mapping[str, float] | None = None, value: float | None = None) -> Page:
    effects, trust = Effects.of_model(model), trust_in(model)
    answer: list[Block] = [Text(model.summary, "lead"), Bullets(findings(effects))]
    if model.context.in_doubt:
        answer = [Text(NO_ACTION, "lead"), Text(model.summary)]
    return Page(
        f"What moves {effects.reward}",
        f"{count(len(effects.names), 'lever')}, from a log of {count(model.fit.rows, 'row')}.",
        [
            answer_section(
                *answer, Tiles([Tile("Trust", trust.verdict, trust.reason)]), Text(_CAUSES, "aside")
            ),
            warnings_section(model.warnings),
            *lever_sections(model, costs, value),
            backtest_section(model.backtest),
            *model_sections(model, effects),
        ],
    )


def backtest_page(backtest: Backtest) -> Page:
    verdict = backtest.summary.partition(". ")[0] + "."
    answer = answer_section(Text(verdict, "lead"), Bullets(backtest.doubts))
    return Page("A back-test", count(len(backtest.folds), "fold") + ".", [answer, backtest_section(backtest)])


def scenarios_page(scenarios: Scenarios) -> Page:
    context, table = scenarios.model.context, scenarios.to_frame()
    totals = pd.DataFrame(
        [
            (name, with_range((expected, low, high)), amount(cost, digits=4), with_range(gain))
            for name, expected, low, high, cost, *gain in scenarios.totals.itertuples(index=False)
        ],
        columns=["schedule", f"forecast of {context.reward}", "cost", "gain over going on as in the log"],
    )
    # The last three columns are the forecast and its interval, and the time comes before the levers.
    times = table.iloc[:, -4 - len(context.vocabulary.columns)]
    forecasts = {
        str(name): own.groupby(times, sort=True).sum().head(SHOWN_ROUNDS)
        for name, own in list(table.iloc[:, -3].groupby(table.iloc[:, 0], sort=False))[: len(COLOURS)]
    }
    draw = partial(draw_forecasts, forecasts=forecasts, reward=context.reward, noun=context.noun)
    blocks: list[Block] = [
        HtmlTable.of_text("In all, with gains after costs", totals),
        Picture.drawn(
            draw, (WIDE, 2.8), f"Each schedule's expected {context.reward} in each {context.noun}."
        ),
    ]
    broken = [f"{name}: {line}" for name, lines in scenarios.broken.items() for line in lines]
    return Page(
        f"What if: {count(len(totals), 'schedule')} for {context.reward}",
        f"Forecast from a log of {count(scenarios.model.fit.rows, 'row')}.",
        [
            answer_section(Bullets(scenarios.findings, "lead"), Text(_CAUSES, "aside")),
            warnings_section(scenarios.warnings),
            Section("broken", "Rules that are broken", [Bullets(broken)] if broken else []),
            Section("forecasts", "Forecasts", blocks),
        ],
    )


def design_page(design: Design) -> Page:
    noun = noun_of(design)
    tiles = [
        Tile("Length", count(design.rounds, noun)),
        Tile("Units", f"{design.units:,}"),
        Tile("Power", f"{design.power:.0%}", f"The chance of detecting a lift of {amount(design.lift)}."),
    ]
    first = design.to_frame().head(min(max(2 * design.block, LISTED_ROUNDS), design.rounds, SHOWN_ROUNDS))
    analysis = (
        "Afterwards, add the rewards to the saved schedule and run the same command with --results. It "
        "compares the two blocks of each pair. Do not stop early because the result looks good."
    )
    return Page(
        "A randomised experiment",
        "A switchback, in pairs of blocks.",
        [
            answer_section(Text(design.summary, "lead"), Tiles(tiles), Text(analysis)),
            Section(
                "schedule",
                "The calendar",
                [HtmlTable.of_text(f"The first {count(len(first), noun)}", first.astype(str))],
            ),
        ],
    )


def _plan_page(
    result: Schedule | Portfolio, horizon: int, whose: str, calendar: Section, *details: Section
) -> Page:
    model = shown_to(result.model, unit_of(result))
    headline, context = headline_of(result), model.context
    answer: list[Block] = [Text(result.summary, "lead")]
    when = count(horizon, context.noun)
    if horizon:
        tiles = Tiles([Tile(*figure) for figure in headline_figures(headline)])
        first, *others = headline.instructions
        lead = Bullets(headline.instructions, "lead") if others else Text(first, "lead")
        answer = [lead, *map(Text, simpler_than(result)), tiles, Text(_CAUSES, "aside")]
        if context.clock is not None and context.clock.unit != "number":
            when += f" from {context.clock.times(int(headline.times.min()), 1).astype(str)[0]}"
    goal = headline.goal
    worth = abs(goal.margin + float(goal.margins @ context.mean_action)) or 1.0
    advice = [calendar, *lever_sections(model, headline.costs, worth)]
    evidence = [backtest_section(model.backtest), *model_sections(model, Effects.of_model(model))]
    if headline.trust.actionable:
        advice.append(budget_section(result))
    else:
        evidence.append(replace(advice.pop(0), heading="What the fitted model favours, which is not advised"))
    return Page(
        f"A plan for {context.reward}",
        f"{when}{f', for {whose}' * bool(whose)}. Planned from a log of {count(model.fit.rows, 'row')}.",
        [
            answer_section(*answer, heading="What to do"),
            warnings_section(result.warnings),
            *advice,
            *evidence,
            Section("gains", "Details of the gain", [Text(result.summary)] if horizon else []),
            Section("limits", "Levels and limits", [Bullets(result.choices)]),
            *details,
        ],
    )
