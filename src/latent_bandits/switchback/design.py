"""How long to experiment, and the schedule for it."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from latent_bandits.base.arrays import Floats
from latent_bandits.base.checks import as_count, as_number
from latent_bandits.base.errors import InfeasibleError, InputError, LimitError
from latent_bandits.base.files import EVERYONE, PathLike, Readers
from latent_bandits.base.intervals import LEVEL
from latent_bandits.base.seeds import Seed, as_entropy
from latent_bandits.fitting.model import Model, check_model
from latent_bandits.rules.constraints import MAX_SPAN
from latent_bandits.rules.inequalities import exceeds
from latent_bandits.rules.limits import Limits
from latent_bandits.rules.rules_file import LIMITS, with_rules_file
from latent_bandits.rules.spanning import Rule, clearing_rest, longest_span, rules_of
from latent_bandits.rules.violations import broken_rules
from latent_bandits.switchback.blocks import Assignment, Block, candidates
from latent_bandits.switchback.result import Design
from latent_bandits.switchback.sizing import Variogram, memory_of, size_of, tested_levels, usual_reward
from latent_bandits.tables.logbook import as_names
from latent_bandits.tables.reading import Column
from latent_bandits.tables.time.clock import Clock
from latent_bandits.tables.vocabulary import ActionColumn, Vocabulary
from latent_bandits.tables.write import unit_labels

_MOST_MEMORY = 250


class RuleKeeper:
    """Checks blocks against the rules, in the order that is hardest on them."""

    def __init__(self, draft: Assignment, limits: Limits, rules: Sequence[Rule], model: Model | None) -> None:
        self._draft, self._limits, self._model = draft, limits, model
        self._totals, self._sliding = (
            [rule for rule in rules if rule.is_total == own] for own in (True, False)
        )

    def blocks(self, memory: int) -> list[Block]:
        if blocks := candidates(memory, lambda block: not self._broken(replace(self._draft, block=block))):
            return blocks
        broken = self._broken(replace(self._draft, block=Block(memory + 1, MAX_SPAN, memory, True)))
        raise InfeasibleError(
            f"No switchback was found that keeps the rules: {'; '.join(broken)}. Loosen one."
        )

    def with_lead_in(self, layout: Assignment) -> Assignment:
        """With a first rest that is long enough for the rules, whatever the log ended with."""
        return replace(layout, lead_in=clearing_rest(self._sliding) * (self._model is not None))

    def check_totals(self, layout: Assignment, rounds: int, units: int) -> None:
        """Refuse an experiment of this size if its dearest order would break a total."""
        turns = len(layout.tested) if layout.block.in_turn else 1
        raised = layout.block.held * min(-(-layout.pairs // turns) + (turns > 1), layout.pairs)
        amounts = rounds * layout.low + raised * (layout.high - layout.low)
        for rule in self._totals:
            used = (units if rule.is_shared else 1) * amounts @ rule.weights(self._limits.costs)
            if exceeds(used, rule.amount):
                remedy = "Raise it, or ask for a larger lift" + ", or for more units" * (not rule.is_shared)
                raise InfeasibleError(
                    f"The experiment needs {used:,.10g}, which breaks this rule: "
                    f"{rule.words(layout.vocabulary)}. {remedy}."
                )

    def _broken(self, layout: Assignment) -> list[str]:
        levers, block = len(layout.tested), layout.block
        pairs = longest_span(self._sliding) // (2 * block.length) + 2
        # High blocks crowd most where the order changes from late to early, wherever that happens.
        orders = [[-1] * late + [1] * (pairs + 1 - late) for late in {1, pairs // 2, pairs}] + [
            [-1, 1] * pairs
        ]
        return [
            line
            for order in orders
            for row in (
                np.eye(levers, dtype=np.int64) if block.in_turn else np.ones((1, levers), dtype=np.int64)
            )
            for line in broken_rules(
                layout.actions(np.outer(order, row)),
                np.zeros((0, len(layout.low))),
                layout.low,
                layout.vocabulary,
                self._limits,
                self._sliding,
            )
        ][:1]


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
    noises = (
        Variogram.of_model(model) if noise is None and model else [Variogram.guessed(noise or 0, correlation)]
    )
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
    if shared := [name for lever in tested if (name := vocabulary.names[lever]) in model.context.shared]:
        raise InputError(
            f"All units share {shared[0]}, so they cannot each get a schedule of it. Test other levers, or "
            "design on a model of the log's totals over the units."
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
) -> Assignment:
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
    return Assignment(vocabulary, clock, first, column, names, low, high, Block(1, 0, 0), 0, 0, seed)
