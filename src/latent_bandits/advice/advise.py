"""From a model to a schedule."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from latent_bandits.advice.gains import GainEstimator
from latent_bandits.advice.limits import Limits
from latent_bandits.advice.model import LEVEL_ORIGINS, Ending, Model
from latent_bandits.advice.schedule import Schedule
from latent_bandits.base.arrays import Floats
from latent_bandits.base.checks import as_count
from latent_bandits.base.errors import InputError, LimitError
from latent_bandits.base.seeds import Seed, as_entropy
from latent_bandits.model.action_sets import ActionSet
from latent_bandits.planning.plan import plan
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
    """Plan the `horizon` rounds that follow the log.

    The plan counts the carry-over from the log's last rounds, and into the rounds after its own end, where
    it assumes the log's mean action. So it neither coasts nor borrows from the future.

    Args:
        levels: The allowed values of some levers. The others keep to the levels seen in the log, or to the
            10%, 50% and 90% quantiles of a continuous lever.
        costs: The cost per unit of some levers, in units of the reward.
        budget: The most that a round may cost. Without costs, the most that its levers may sum to.
        at_most: The most levers that may be on, which is above their least level, in a round.
        exactly_one: One lever is on in every round.
        menu: A table with a row for each allowed action, in place of `levels`.
        unit: The unit whose log to continue. The default is the one that ends last.
        planner: As in `plan`, like `time_limit`, `gap` and `seed`.
        decimal: "." or ",". Like `sheet` and `encoding`, it only settles an ambiguous menu.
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
    action_set = limits.action_set(model.vocabulary, [lever.levels for lever in model.fit.levers])
    ending = model.ending(unit)
    history = np.array(ending.actions)
    gains = GainEstimator(model, horizon, action_set, np.array(limits.costs), history, entropy)
    best = plan(
        gains.response,
        horizon,
        planner=planner,
        action_set=action_set,
        history=history,
        after=model.context.mean_action,
        time_limit=time_limit,
        gap=gap,
        seed=entropy,
    )
    played = np.concatenate([best.sequence.head, best.sequence.cycle, best.sequence.tail])
    return Schedule(
        model,
        best,
        gains.over_constant(best.sequence),
        gains.over_log(best.sequence),
        tuple(_choices(model, limits, action_set, ending)),
        (*model.warnings, *_outside_the_log(model, action_set, played), *best.notes),
        ending,
        gains,
    )


def _choices(model: Model, limits: Limits, action_set: ActionSet, ending: Ending) -> Iterator[str]:
    yield from limits.describe(
        model.vocabulary, action_set, [LEVEL_ORIGINS[lever.kind] for lever in model.fit.levers]
    )
    if ending.unit is not None:
        yield f"continuing the log of {ending.unit}"


def _outside_the_log(model: Model, action_set: ActionSet, played: Floats) -> Iterator[str]:
    warned = False
    for lever, levels in zip(model.fit.levers, action_set.levels, strict=True):
        margin = 0.1 * (lever.high - lever.low)
        beyond = levels[(levels < lever.low) | (levels > lever.high)]
        between = levels[(levels > lever.levels[0] + margin) & (levels < lever.levels[-1] - margin)]
        if len(beyond):
            yield (
                f"{lever.name} = {beyond[-1]:g} is outside what the log covered ({lever.low:g} to "
                f"{lever.high:g}), so its effect there is a guess."
            )
        elif len(between) and not lever.curved:
            yield (
                f"{lever.name} = {between[0]:g} lies between the two levels that the log covered, so its "
                "effect there is a straight-line guess."
            )
        warned |= not np.isin(levels, lever.levels).all()
    combinations = model.context.combinations
    if combinations is not None and not warned and len(played):
        new = played[~ActionSet.menu(combinations).contains(played)]
        if len(new):
            action = model.vocabulary.describe(new[0])
            yield f"The plan goes outside what the log covered, which never played {action}."
