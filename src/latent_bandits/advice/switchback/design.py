"""How long to experiment, and the schedule for it."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from latent_bandits.advice.goal import LEVEL
from latent_bandits.advice.model import Model, check_model
from latent_bandits.advice.schedule_table import unit_labels
from latent_bandits.advice.switchback.blocks import Block
from latent_bandits.advice.switchback.noise import Noise
from latent_bandits.advice.switchback.result import Design, Layout
from latent_bandits.advice.switchback.rule_keeper import RuleKeeper
from latent_bandits.advice.switchback.setting import memory_of, tested_levels, usual_reward
from latent_bandits.advice.switchback.sizing import size_of
from latent_bandits.base.arrays import Floats
from latent_bandits.base.checks import as_count, as_number
from latent_bandits.base.errors import InputError, LimitError
from latent_bandits.base.files import EVERYONE, PathLike, Readers
from latent_bandits.base.seeds import Seed, as_entropy
from latent_bandits.rules.limits import Limits
from latent_bandits.rules.rules_file import LIMITS, with_rules_file
from latent_bandits.rules.spanning import rules_of
from latent_bandits.tables.clock import Clock
from latent_bandits.tables.logbook import as_names
from latent_bandits.tables.reading import Column
from latent_bandits.tables.vocabulary import ActionColumn, Vocabulary

_MOST_MEMORY = 250


def design(
    model: Model | None = None,
    *,
    lift: float | str,
    actions: Sequence[str] = (),
    noise: float | None = None,
    correlation: float = 0.0,
    memory: int | None = None,
    units: int | None = None,
    rounds: int | None = None,
    power: float = 0.8,
    level: float = LEVEL,
    start: str | date | None = None,
    every: str = "day",
    rules: PathLike | None = None,
    seed: Seed = 0,
    **conditions: Any,
) -> Design:
    """Find how many rounds or units it takes to detect a lift, and randomise a schedule within your rules.

    >>> print(design(lift=2, noise=5, memory=2, units=10).rounds)
    28

    Args:
        model: What `learn` gave, for the names, the noise and the memory. Without one, give `noise`.
        lift: The least effect worth finding: what a lever adds to a round's reward while it stays at its high
            level. With a model it may be a share of the usual reward, such as "5%".
        actions: The levers to test. By default they are all of the model's but arms, or one named "lever".
        noise: The standard deviation of a round's reward, apart from the levers and the unit's baseline.
        correlation: With `noise`, that of one round's noise with the next.
        memory: How many rounds an effect lasts after its own. By default it is the model's, or 0.
        units: How many stores or users take part. By default they are the model's, or one.
        rounds: The most rounds that there is time for. Without `units`, it finds how many it takes. With
            both, it gives their power.
        power: The wanted chance of detecting the lift.
        level: That of the interval which must leave out 0.
        start: The first round's date. By default the schedule follows the model's log.
        every: Without a model, the step from one date to the next, as in a study.
        rules: A TOML file with any of the `conditions`.
        seed: Fixes the coins.
        **conditions: As in `advise`: `levels`, `costs`, the limits on a round, and the rules that span
            rounds. A lever switches between the least and the greatest of its levels.

    Returns:
        The size, the power, the schedule, and the way to analyse it.

    Raises:
        InputError: If an argument is not valid, or there are too few rounds for a pair of blocks.
        InfeasibleError: If no experiment of that size keeps the rules.
        LimitError: If the memory is over 250 rounds, or the experiment would take a billion pairs.
    """
    vocabulary, tested = _levers(model and check_model(model), as_names("actions", actions))
    given = with_rules_file(rules, dict.fromkeys(LIMITS) | conditions)
    limits = Limits.of(vocabulary, **{name: given.pop(name) for name in LIMITS})
    spanning, size = rules_of(vocabulary, given), _as_lift(lift, model)
    for name, share in (("power", power), ("level", level)):
        if not 0 < as_number(name, share) < 1:
            raise InputError(f"{name} must be between 0 and 1, such as 0.8, but is {share}.")
    if noise is None and model is None:
        raise InputError("Give a model, or a guess of noise: the standard deviation of a round's reward.")
    noises = Noise.of_model(model) if noise is None and model else [Noise.guessed(noise or 0, correlation)]
    low, high = tested_levels(model, tested, limits, spanning, vocabulary.names)
    memory = as_count("memory", (memory_of(model, low, high) if model else 0) if memory is None else memory)
    if memory > _MOST_MEMORY:
        raise LimitError(
            f"memory must be at most {_MOST_MEMORY} rounds, but is {memory:,}. Use longer rounds."
        )
    draft = _draft(model, vocabulary, low, high, start, every, as_entropy(seed))
    keeper = RuleKeeper(draft, limits, spanning, model)
    if units is None and rounds is None:
        units = max(len(draft.unit_names), 1)
    units, rounds = (
        None if own is None else as_count(name, own, 1)
        for name, own in (("units", units), ("rounds", rounds))
    )

    sized = partial(size_of, lift=size, units=units, rounds=rounds, power=power, level=level)
    layouts = [keeper.with_lead_in(replace(draft, block=block)) for block in keeper.blocks(memory)]
    options = [
        (own, layout, spread)
        for layout, spread in product(layouts, noises)
        if not (spread.across_units and units == 1) and (own := sized(layout, spread)).pairs > 0
    ]
    if not options:
        raise InputError(
            f"{rounds:,} rounds are too few for a pair of blocks that suit the memory and the rules."
        )
    best, layout, spread = min(
        options, key=lambda own: (own[0].units, own[0].rounds * (rounds is None), -own[0].power)
    )
    deviation = noise or float(np.sqrt(spread.semivariogram(np.ones(1))[0]))
    layout = replace(layout, pairs=best.pairs, across_units=spread.across_units)
    keeper.check_totals(layout, best.rounds, best.units)
    return Design(
        best.rounds,
        best.units,
        best.power,
        size,
        deviation,
        memory,
        level,
        model,
        layout,
        Readers.of(rules) & (model.readers if model else EVERYONE),
    )


def _levers(model: Model | None, names: Sequence[str]) -> tuple[Vocabulary, list[int]]:
    """With the places of those that are tested."""
    if model is None:
        columns = tuple(ActionColumn(name=name, kind="number") for name in dict.fromkeys(names or ["lever"]))
        return Vocabulary(columns=columns), list(range(len(columns)))
    vocabulary = model.vocabulary
    arms = {lever for group in vocabulary.arm_groups for lever in group}
    moved = [
        place for place, lever in enumerate(model.fit.levers) if lever.low < lever.high and place not in arms
    ]
    tested = sorted(vocabulary.by_lever(dict.fromkeys(names))) if names else moved
    if not tested or arms.intersection(tested):
        raise InputError(
            "A switchback tests switches and numbers. To compare arms, run a study with the policy random."
        )
    return vocabulary, tested


def _as_lift(lift: float | str, model: Model | None) -> float:
    if not isinstance(lift, str):
        return as_number("lift", abs(as_number("lift", lift)), 0, strict=True)
    size = _as_lift(float(Column.given("lift", [lift.strip().removesuffix("%")]).numbers()[0]), None)
    if not lift.strip().endswith("%"):
        return size
    if model is None:
        raise InputError("A lift in percent needs a model. Give it in the reward's own units, as noise is.")
    return _as_lift(size / 100 * usual_reward(model), None)


def _draft(
    model: Model | None,
    vocabulary: Vocabulary,
    low: Floats,
    high: Floats,
    start: str | date | None,
    every: str,
    seed: int,
) -> Layout:
    """All but the blocks."""
    clock, first, column, names = (
        None if start is None else Clock.starting("date", str(start), every),
        0,
        "unit",
        list[str](),
    )
    if model is not None and (layout := model.context.layout) is not None:
        clock, first = model.context.clock or clock, model.ending().next_round * (start is None)
        if model.context.clock is not None and start is not None:
            first = int(model.context.clock.rounds([start])[0])
        column, names = (
            layout.columns.unit or column,
            list(map(str, unit_labels(layout.unit_names).sort_values())),
        )
    return Layout(vocabulary, clock, first, column, names, low, high, Block(1, 0, 0), 0, 0, seed)
