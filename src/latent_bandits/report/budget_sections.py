"""The sections on a total budget, and on how it is shared between units."""

from functools import partial

from latent_bandits.advice.analysis.digests import with_range
from latent_bandits.advice.portfolio import Portfolio
from latent_bandits.advice.schedule import Schedule
from latent_bandits.advice.wording import budget_lines
from latent_bandits.base.formatting import amount, count
from latent_bandits.report.budget_panels import SHOWN_UNITS, draw_budget_curve, draw_units, units_height
from latent_bandits.report.html_elements import SMALL, WIDE, Block, Gallery, Picture, Section, Table, Text

_MOST_CURVES, _LISTED_UNITS = 3, 200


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
    lines = budget_lines(result.budgets, result._briefing)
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
        [str(name), amount(spend), with_range((gain, low, high))]
        for name, spend, gain, low, high in units.head(_LISTED_UNITS).itertuples(index=False)
    ]
    header = [str(units.columns[0]), "Spend", "Gain over its log (90% interval)"]
    caption = f"The first {len(rows):,} of " * (len(rows) < len(units)) + count(len(units), "unit")
    return Section("schedule", "The calendar", [picture, Table.plain(caption, header, rows)])
