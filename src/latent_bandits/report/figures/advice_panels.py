"""The panels on budgets, many units' schedules, contributions, response curves and forecasts."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from latent_bandits.advice.budgets import Budget
from latent_bandits.advice.schedule import Portfolio, Schedule, headline_of
from latent_bandits.report.figures.style import COLOURS, colour, literal, points, short_labels, use_amounts
from latent_bandits.report.timetable import SHOWN_ROUNDS

SHOWN_UNITS = 60


def draw_budget_curve(axes: Axes, result: Schedule | Portfolio, budget: Budget) -> None:
    curve = result.budget_curve(budget.name)
    axes.plot(curve["budget"], curve["gain"], color=colour(0), marker="o" * (len(curve) < 30), ms=3)
    if "low" in curve and np.isfinite(curve["low"]).all():
        axes.fill_between(curve["budget"], curve["low"], curve["high"], color=colour(0), alpha=0.2, lw=0)
    axes.axvline(budget.spent, color="0.4", lw=1, ls="--", label="this plan")
    use_amounts(axes.xaxis, axes.yaxis)
    axes.locator_params(axis="x", nbins=3)
    axes.set(
        xlabel=literal(budget.label),
        ylabel=literal(f"gain in {short_labels([headline_of(result).goal.noun])[0]}"),
    )
    axes.legend(loc="upper left")


def units_height(portfolio: Portfolio) -> float:
    return 0.9 + 0.13 * min(len(portfolio.units), SHOWN_UNITS)


def draw_units(axes: Axes, portfolio: Portfolio) -> None:
    """Each unit's rounds are counted from its own first."""
    spends = portfolio.spends[:SHOWN_UNITS, :SHOWN_ROUNDS]
    axes.imshow(
        spends,
        cmap="Blues",
        aspect="auto",
        interpolation="nearest",
        extent=(0.5, spends.shape[1] + 0.5, len(spends) - 0.5, -0.5),
    )
    axes.grid(visible=False)
    names = short_labels(portfolio.units.iloc[:SHOWN_UNITS, 0].astype(str).tolist())
    axes.set_yticks(range(len(names)), list(map(literal, names)), fontsize=points(7))
    axes.set(
        xlabel=f"{portfolio.model.context.noun} of the plan", ylabel=literal(str(portfolio.units.columns[0]))
    )


def draw_contributions(axes: Axes, table: pd.DataFrame, reward: str) -> None:
    """Of `Model.contributions`."""
    places = np.arange(len(table))
    axes.barh(places, table["contribution"], 0.6, color=np.where(table["contribution"] < 0, *COLOURS[1::-1]))
    axes.hlines(places, table["low"], table["high"], color="0.15", lw=1.2)
    axes.axvline(0, color="0.6", lw=0.8)
    axes.set_yticks(places, list(map(literal, short_labels(table["lever"].tolist()))))
    axes.invert_yaxis()
    axes.locator_params(axis="x", nbins=3)
    axes.set_xlabel(literal(f"{short_labels([reward])[0]} added"))
    use_amounts(axes.xaxis)


def draw_response_curve(axes: Axes, curve: pd.DataFrame, reward: str, noun: str, *, switch: bool) -> None:
    """One lever's rows of `Model.response_curves`. The line is solid where the log supports it."""
    supported = curve[curve["supported"]]
    axes.fill_between(curve["level"], curve["low"], curve["high"], color=COLOURS[0], alpha=0.2, lw=0)
    axes.plot(curve["level"], curve["effect"], color=COLOURS[0], ls=":", lw=1.1)
    axes.plot(
        supported["level"], supported["effect"], color=COLOURS[0], lw=2, marker="o" * (len(supported) < 2)
    )
    axes.axhline(0, color="0.6", lw=0.8, zorder=0)
    axes.locator_params(axis="x", nbins=4 if curve["level"].abs().max() < 1e5 else 2)
    use_amounts(axes.xaxis, axes.yaxis)
    if switch:
        axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.set_xlabel(f"share of {noun}s on" if switch else f"level in every {noun}")
    axes.set_ylabel(literal(short_labels([reward])[0]) + f"\nadded a {noun}")


def draw_moving_effect(axes: Axes, periods: pd.DataFrame, reward: str) -> None:
    """One lever's rows of `Model.contributions` by period, as what each unit of the lever added."""
    used = periods[periods["amount"] > 0]
    low, middle, high = (used[name] / used["amount"] for name in ("low", "contribution", "high"))
    axes.fill_between(used.index, low, high, color=COLOURS[0], alpha=0.2, lw=0)
    axes.plot(used.index, middle, color=COLOURS[0], lw=2, marker="o", markersize=3)
    axes.axhline(0, color="0.6", lw=0.8, zorder=0)
    ends = periods.iloc[[0, -1]]
    axes.set_xticks(ends.index, [literal(label) for label in ends["period"]])
    for label, side in zip(axes.get_xticklabels(), ("left", "right"), strict=True):
        label.set_horizontalalignment(side)  # type: ignore[arg-type]
    use_amounts(axes.yaxis)
    axes.set_ylabel(literal(short_labels([reward])[0]) + "\nadded by one unit")


def draw_forecasts(axes: Axes, forecasts: dict[str, pd.Series], reward: str, noun: str) -> None:
    """Each schedule's expected reward, by the number of its round."""
    for name, expected in zip(short_labels(list(forecasts)), forecasts.values(), strict=True):
        axes.plot(np.arange(1, len(expected) + 1), expected, lw=1.2, label=literal(name))
    axes.locator_params(axis="x", integer=True)
    axes.set(xlabel=f"{noun} of the schedule", ylabel=literal(f"expected {short_labels([reward])[0]}"))
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), fontsize=8)
    use_amounts(axes.yaxis)
