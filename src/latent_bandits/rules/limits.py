"""What a plan may do and what it pays, in the user's names and units."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Self, TypeVar

import numpy as np

from latent_bandits.base.arrays import Bools, Floats
from latent_bandits.base.checks import as_count, as_number
from latent_bandits.base.documents import Record
from latent_bandits.base.errors import InputError
from latent_bandits.base.formatting import count, quoted
from latent_bandits.model.action_sets import ActionSet, check_menu_size
from latent_bandits.rules.inequalities import Measure, exceeds
from latent_bandits.tables.logs import read_actions
from latent_bandits.tables.reading import DETECT, Dialect, Source
from latent_bandits.tables.vocabulary import Vocabulary

_MOST_LISTED = 12
_Value = TypeVar("_Value")


def by_name(argument: str, given: Mapping[str, _Value] | None) -> dict[str, _Value]:
    """An argument that gives something for some of the levers. A pandas series will do."""
    if given is None:
        return {}
    if not hasattr(given, "items") or not all(isinstance(name, str) for name, _ in given.items()):
        raise InputError(f"{argument} must be a dict whose keys are names of levers, but is {quoted(given)}.")
    return dict(given.items())


def spending_weights(costs: Sequence[float] | Floats) -> Floats:
    """What a budget counts: the costs, or without any, the levers themselves."""
    return np.array(costs if np.any(costs) else np.ones(np.shape(costs)), dtype=np.float64)


def off_levels(levels: Sequence[Floats]) -> Floats:
    """Each lever's least level. One that is held at a single level is on unless that is 0."""
    return np.array([own[0] if len(own) > 1 else min(own[0], 0) for own in levels])


@dataclass(frozen=True, eq=False)
class RoundLimit:
    """low ≤ measure(u) ≤ high for the action u of every round."""

    words: str
    measure: Measure
    low: float
    high: float

    def broken_by(self, actions: Floats) -> Bools:
        amounts = self.measure(actions)
        return exceeds(amounts, self.high) | (amounts < self.low)

    def can_complete(self, starts: Floats, bounds: Floats) -> Bools:
        """Whether each row, the first few levers of an action within `bounds`, can still keep the limit."""
        known = starts.shape[1]
        ends = self.measure.by_lever(bounds)[:, known:]
        total = self.measure.of_first(known)(starts)
        least, most = ends.min(axis=0).sum(), ends.max(axis=0).sum()
        return np.asarray(~exceeds(total + least, self.high) & (total + most >= self.low))


class Limits(Record):
    """The checked limits, with a place for each lever.

    Attributes:
        levels: None where the default levels hold.
    """

    levels: tuple[tuple[float, ...] | None, ...]
    costs: tuple[float, ...]
    budget: float | None = None
    at_most: int | None = None
    exactly_one: bool = False
    menu: tuple[tuple[float, ...], ...] | None = None

    @classmethod
    def of(
        cls,
        vocabulary: Vocabulary,
        *,
        levels: Mapping[str, Iterable[float | str]] | None = None,
        costs: Mapping[str, float] | None = None,
        budget: float | None = None,
        at_most: int | None = None,
        exactly_one: bool = False,
        menu: Source | None = None,
        dialect: Dialect = DETECT,
    ) -> Self:
        """From the user's arguments, which `advise` describes."""
        chosen: list[tuple[float, ...] | None] = [None] * len(vocabulary.names)
        prices = [0.0] * len(chosen)
        for lever, values in vocabulary.by_lever(by_name("levels", levels)).items():
            name = vocabulary.names[lever]
            listed = values if isinstance(values, Iterable) and not isinstance(values, str) else [values]
            chosen[lever] = tuple(sorted({vocabulary.value(lever, value) for value in listed}))
            if not chosen[lever]:
                raise InputError(f"The lever {name} must have at least one level, but has none.")
        for lever, cost in vocabulary.by_lever(by_name("costs", costs)).items():
            prices[lever] = as_number(f"The cost of {vocabulary.names[lever]}", cost)
        if menu is not None and any(chosen):
            raise InputError("Give levels or a menu, not both: a menu already lists every allowed action.")
        return cls(
            levels=tuple(chosen),
            costs=tuple(prices),
            budget=None if budget is None else as_number("budget", budget),
            at_most=None if at_most is None else as_count("at_most", at_most),
            exactly_one=bool(exactly_one),
            menu=None
            if menu is None
            else tuple(map(tuple, read_actions(menu, vocabulary, dialect).tolist())),
        )

    @property
    def has_rules(self) -> bool:
        """Whether the allowed actions must be listed one by one."""
        return self.budget is not None or self.at_most is not None or self.exactly_one

    def action_set(self, vocabulary: Vocabulary, default_levels: Sequence[Sequence[float]]) -> ActionSet:
        """The actions that keep every limit. A lever is on when it is above its least level."""
        levels = [own or tuple(default) for own, default in zip(self.levels, default_levels, strict=True)]
        whole = ActionSet.product(levels) if self.menu is None else ActionSet.menu(self.menu)
        one_arm = [
            RoundLimit("one arm", Measure(np.eye(whole.levers)[group].sum(axis=0)), 1, 1)
            for group in vocabulary.arm_groups
        ]
        rules = [*one_arm, *self.on_each_round(off_levels(whole.levels))]
        if not rules:
            return whole
        if self.menu is None:
            allowed = _allowed_product(whole, rules)
        else:
            allowed = whole.vectors[~np.any([rule.broken_by(whole.vectors) for rule in rules], axis=0)]
        if not len(allowed):
            remedy = "Loosen one"
            if self.budget is not None:
                others = self.model_copy(update={"budget": None}).action_set(vocabulary, default_levels)
                prices = spending_weights(self.costs)
                remedy = f"Raise the budget to {others.best_for(-prices[None])[0] @ prices:,.10g}"
            raise InputError(f"No action keeps all the limits at once. {remedy}, or allow other levels.")
        return ActionSet.menu(allowed)

    def describe(
        self, vocabulary: Vocabulary, allowed: ActionSet, origins: Sequence[str] = ()
    ) -> Iterator[str]:
        """A line for each column, and one for the rules. `origins` says where default levels are from."""
        first = 0
        for column in vocabulary.columns:
            levers = slice(first, first + (len(column.labels) if column.kind == "arm" else 1))
            if column.kind == "arm":
                arms = zip(column.labels, allowed.levels[levers], strict=True)
                values = "one of " + ", ".join(label for label, levels in arms if levels[-1])
            elif column.kind == "switch":
                values = ", ".join(column.labels[int(level)] for level in allowed.levels[first])
            elif len(own := allowed.levels[first]) > _MOST_LISTED:
                values = f"{len(own):,} levels from {own[0]:,.10g} to {own[-1]:,.10g}"
            else:
                values = ", ".join(f"{level:.6g}" for level in allowed.levels[first])
            given = self.menu is not None or any(self.levels[levers])
            origin = f" ({'as given' if given else origins[first]})" if origins else ""
            yield f"{column.name}: {values}{origin}"
            first = levers.stop
        costs = zip(vocabulary.names, self.costs, strict=True)
        rules = [
            count(allowed.size, "possible action"),
            *(f"{name} costs {cost:g} a unit" for name, cost in costs if cost),
            *(limit.words for limit in self.on_each_round(off_levels(allowed.levels))),
        ]
        yield "; ".join(rules)

    def on_each_round(self, off: Floats) -> list[RoundLimit]:
        """Those that tie the levers of a round together. A lever is on when it is above `off`."""
        on, limits = Measure(np.ones(len(off)), off), []
        if self.budget is not None:
            spent = Measure(spending_weights(self.costs))
            limits.append(RoundLimit(f"a budget of {self.budget:g} a round", spent, -np.inf, self.budget))
        if self.at_most is not None:
            limits.append(RoundLimit(f"at most {self.at_most} on", on, 0, self.at_most))
        if self.exactly_one:
            limits.append(RoundLimit("exactly one on", on, 1, 1))
        return limits


def _allowed_product(whole: ActionSet, rules: Sequence[RoundLimit]) -> Floats:
    """Built lever by lever, so that a tight rule never meets the whole product."""
    starts = np.zeros((1, 0))
    for levels in whole.levels:
        longer = []
        for level in levels:
            extended = np.column_stack([starts, np.full(len(starts), level)])
            longer.append(
                extended[np.all([rule.can_complete(extended, whole.bounds) for rule in rules], axis=0)]
            )
            check_menu_size(sum(map(len, longer)))
        starts = np.concatenate(longer)
    return starts
