"""From a model to a schedule."""

from collections.abc import Iterable, Mapping

import numpy as np

from latent_bandits.advice.default_levels import allowed_actions
from latent_bandits.advice.gains import GainEstimator
from latent_bandits.advice.limits import Limits
from latent_bandits.advice.model import Model
from latent_bandits.advice.outlook import Outlook
from latent_bandits.advice.schedule import Schedule
from latent_bandits.advice.search import best_plan
from latent_bandits.advice.support import Support
from latent_bandits.base.checks import as_count
from latent_bandits.base.deadline import Deadline
from latent_bandits.base.errors import InputError, LimitError
from latent_bandits.base.seeds import Seed, as_entropy
from latent_bandits.planning.planners import as_planner
from latent_bandits.planning.problem import Planner
from latent_bandits.tables.reading import Dialect, Source

MAX_ROUNDS = 10**7


def advise(
    model: Model,
    horizon: int,
    *,
    levels: Mapping[str, Iterable[float | str]] | None = None,
    costs: Mapping[str, float] | None = None,
    budget: float | None = None,
    at_most: int | None = None,
    exactly_one: bool = False,
    menu: Source | None = None,
    unit: str | None = None,
    planner: Planner | str = "auto",
    time_limit: float | None = None,
    gap: float | None = None,
    seed: Seed = 0,
    decimal: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
) -> Schedule:
    """Plan the `horizon` rounds that follow the log. The command `plan` runs this.

    The plan counts the carry-over from the log's last rounds, and into the rounds after its own end, where
    it assumes the unit's mean action. So it neither coasts nor borrows from the future.

    Args:
        model: What `learn` gave.
        horizon: The number of rounds.
        levels: The allowed values of some levers. The others keep to the levels seen in the log, or to a fine
            grid over the range of a continuous lever.
        costs: The cost per unit of some levers, in units of the reward.
        budget: The most that a round may cost. Without costs, the most that its levers may sum to.
        at_most: The most levers that may be on, which is above their least level, in a round.
        exactly_one: One lever is on in every round.
        menu: A table with a row for each allowed action, in place of `levels`.
        unit: The unit whose log to continue. The default is the one that ends last.
        planner: As in `plan`. Under a link or saturation, it gives the start of a further search.
        time_limit: Seconds for the plan and its bound, once compiled.
        gap: Tighten the bound until it is this close, where there is one.
        seed: Fixes every random choice.
        decimal: "." or ",", if the menu leaves it open.
        sheet: The menu's sheet, in a workbook.
        encoding: The menu's encoding, in a text file.

    Returns:
        The schedule, with its gains in the reward's own units.

    Raises:
        InputError: If a name is no lever or unit, or no action keeps all the limits.
        LimitError: If the horizon is over 10⁷, or the limits leave over 65,536 actions to list.
    """
    if not isinstance(model, Model):
        raise InputError(f"model must be what learn returns, but is a {type(model).__name__}.")
    horizon, entropy = as_count("horizon", horizon), as_entropy(seed)
    if horizon > MAX_ROUNDS:
        raise LimitError(f"A schedule has at most {MAX_ROUNDS:,} rounds, but horizon is {horizon:,}.")
    as_planner(planner)
    limits = Limits.of(
        model.vocabulary,
        levels=levels,
        costs=costs,
        budget=budget,
        at_most=at_most,
        exactly_one=exactly_one,
        menu=menu,
        dialect=Dialect.of(decimal, sheet, encoding),
    )
    outlook = Outlook(model, model.ending(unit), horizon, np.array(limits.costs))
    support = Support(model, outlook, limits)
    action_set, origins = allowed_actions(model, outlook.log, limits)
    best = best_plan(outlook, action_set, support.held, planner, Deadline(time_limit), gap, entropy)
    gains = GainEstimator(model, outlook, support, best, entropy)
    choices = [*limits.describe(model.vocabulary, action_set, origins)]
    choices += [f"continuing the log of {outlook.ending.unit}"] * (outlook.ending.unit is not None)
    return Schedule(
        model,
        best,
        gains.over_constant(),
        gains.over_log(),
        tuple(choices),
        (*model.warnings, *support.warnings(best), *best.notes),
        outlook.ending,
        gains,
    )
