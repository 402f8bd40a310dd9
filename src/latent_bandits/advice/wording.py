"""A schedule's answer in words, where it is compared with fair rivals."""

import math
from collections.abc import Iterable

from latent_bandits.advice.budgets import Budget
from latent_bandits.advice.goal import Goal
from latent_bandits.advice.headline import Headline
from latent_bandits.base.formatting import estimate, in_words, span
from latent_bandits.base.intervals import Interval

EVEN = "Spreading the same amounts evenly"


def as_good(headline: Headline, gain: Interval, rival: str) -> tuple[str, ...]:
    """A line if the schedule differs from a simpler `rival`, and is not shown to beat it."""
    unproven = headline.trust.actionable and any(gain) and gain.low <= 0
    return (f"{rival} is as good, as far as the log can show.",) * unproven


def fair_summary(
    subject: str, goal: Goal, over_even: Interval, over_log: Interval, *, ruled: bool = True
) -> str:
    """`subject` is such as "Over 91 rounds the schedule"."""
    if math.isinf(over_log.low):
        return (
            "No gain can be promised: see the warnings. The schedule is only what the fitted model favours."
        )
    doubt = "No gain can be promised. " * (max(over_even.low, over_log.low) <= 0 < over_log.high)
    against_log = f"{goal.describe(over_log)} than going on as in the log"
    against_log += ", within the same rules" * ruled
    if not any(over_even):
        return f"{doubt}{subject} spreads each lever evenly, and is expected to {goal.verb} {against_log}."
    against_even = f"{goal.describe(over_even)} than the same amounts spread evenly"
    return f"{doubt}{subject} is expected to {goal.verb} {against_even}, and {against_log}."


def budget_lines(budgets: Iterable[Budget], headline: Headline) -> list[str]:
    lines, goal = [], headline.goal
    for budget in budgets:
        name, limit, spent, marginal = budget
        worth = "It does not bind, so more would gain nothing."
        if capped := [own for own in headline.capped if name in (own, "total_budget")]:
            worth = (
                f"It does not bind, but only because the plan stops at the highest level of "
                f"{in_words(capped)}, which by default is at the edge of the log's range. To see what more "
                "would gain, allow higher levels."
            )
        if marginal is not None:
            size = f"{estimate(marginal)} {'less ' * goal.minimises}{goal.noun}"
            doubt = f"likely {span(marginal)}" if math.isfinite(marginal.low) else "not to be relied on"
            worth = f"One more unit would {goal.verb} about {size} after any costs ({doubt})."
            worth = worth if any(marginal) else "One more unit of it alone would gain nothing."
        lines.append(f"Of {budget.label}, {limit:,.10g}, it uses {spent:,.10g}. {worth}")
    return lines
