"""What `advise` was asked for, checked."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from latent_bandits.advice.calendar import Calendar
from latent_bandits.advice.goal import Goal, check_cost_units
from latent_bandits.advice.model import Model
from latent_bandits.base.files import PathLike, Readers
from latent_bandits.planning.problem import Planner
from latent_bandits.rules.limits import Limits
from latent_bandits.rules.rules_file import FOR_PLANS, LIMITS, with_rules_file
from latent_bandits.rules.spanning import Rule, rules_of
from latent_bandits.tables.reading import Dialect


@dataclass(frozen=True, eq=False)
class AdviceRequest:
    """All but the model, the unit and the time limit."""

    horizon: int
    limits: Limits
    rules: tuple[Rule, ...]
    goal: Goal
    calendar: Calendar | None
    readers: Readers
    all_units: bool = False
    forecast: bool = False
    planner: Planner | str = "auto"
    gap: float | None = None
    seed: int = 0

    @classmethod
    def of(
        cls,
        model: Model,
        horizon: int,
        conditions: Mapping[str, Any],
        rules: PathLike | None,
        dialect: Dialect,
    ) -> Self:
        """From the keywords that a rules file may set too."""
        given, vocabulary = (
            with_rules_file(rules, dict.fromkeys([*LIMITS, *FOR_PLANS]) | dict(conditions)),
            model.vocabulary,
        )
        calendar, unit_cost, minimise, value = map(given.pop, FOR_PLANS)
        if calendar is not None or unit_cost or minimise or value not in (None, 1):
            model._exact("a calendar or another goal")
        menu = given["menu"]
        limits = Limits.of(vocabulary, **{name: given.pop(name) for name in LIMITS}, dialect=dialect)
        if value is None and not unit_cost:
            check_cost_units(model, limits.costs)
        return cls(
            horizon=horizon,
            limits=limits,
            rules=rules_of(vocabulary, given),
            goal=Goal.of(vocabulary, model.context.reward, unit_cost, bool(minimise), value),
            calendar=None if calendar is None else Calendar.read(calendar, model, dialect),
            readers=model.readers & Readers.of(rules, menu, calendar),
        )

    @property
    def is_plain(self) -> bool:
        """Whether one unit's reward is maximised with nothing particular to any round."""
        return not (self.rules or self.goal.words or self.calendar or self.all_units)
