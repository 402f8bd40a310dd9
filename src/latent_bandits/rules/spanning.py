"""A user's rules that span rounds, from keywords to constraints."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from latent_bandits.base.arrays import Floats
from latent_bandits.base.checks import as_count, as_number, unambiguous
from latent_bandits.base.documents import Record
from latent_bandits.base.errors import InputError
from latent_bandits.base.formatting import count, quoted
from latent_bandits.rules.constraints import MAX_SPAN, Constraint, as_span
from latent_bandits.rules.kinds import PLAN_RULE_KINDS, RULE_KINDS, RuleKind, Subject
from latent_bandits.rules.limits import by_name, spending_weights
from latent_bandits.tables.reading import Column
from latent_bandits.tables.vocabulary import Vocabulary


class Rule(Record):
    """One of `PLAN_RULE_KINDS`, with its lever and its checked numbers."""

    kind: str
    lever: int | None
    numbers: tuple[float, ...]

    @property
    def traits(self) -> RuleKind:
        return PLAN_RULE_KINDS[self.kind]

    @property
    def is_total(self) -> bool:
        return self.traits.is_total

    @property
    def is_shared(self) -> bool:
        """Whether it is the budget that all units share. Each unit keeps any other rule by itself."""
        return self.traits.is_shared

    @property
    def amount(self) -> float:
        """The limit of a total, a window or a step."""
        return self.numbers[self.traits.numbers.index("amount")]

    @property
    def span(self) -> int:
        """The rounds of a window, a gap or a run, and 0 for any other rule."""
        return int(dict(zip(self.traits.numbers, self.numbers, strict=True)).get("rounds", 0))

    def with_amount(self, amount: float) -> Self:
        numbers = dict(zip(self.traits.numbers, self.numbers, strict=True)) | {"amount": amount}
        return self.model_copy(update={"numbers": tuple(numbers.values())})

    def weights(self, costs: Sequence[float] | Floats) -> Floats:
        """What it counts of each lever. `costs` may have a row for each round."""
        return spending_weights(costs) if self.lever is None else np.eye(np.shape(costs)[-1])[self.lever]

    def used(self, sums: Floats) -> Floats:
        """What it counts of `sums`, whose last axis has each lever's and then the money."""
        return sums[..., -1 if self.lever is None else self.lever]

    def subject(self, vocabulary: Vocabulary) -> str:
        """What a total is called: its lever, or its keyword."""
        return self.kind if self.lever is None else vocabulary.names[self.lever]

    def words(self, vocabulary: Vocabulary, noun: str = "round") -> str:
        kind = self.traits
        numbers = {
            name: count(int(number), noun) if name == "rounds" else f"{number:,.10g}"
            for name, number in zip(kind.numbers, self.numbers, strict=True)
        }
        return kind.words.format(lever=self.subject(vocabulary), noun=noun, **numbers)


def rules_of(
    vocabulary: Vocabulary, given: Mapping[str, Any], kinds: Mapping[str, RuleKind] = RULE_KINDS
) -> tuple[Rule, ...]:
    """From the keywords of `kinds`, each of which may be None."""
    if unknown := [name for name in given if name not in kinds]:
        raise TypeError(f"{unknown[0]!r} is no argument, and none of the rules {', '.join(kinds)}.")
    rules = []
    for name, kind in kinds.items():
        if (value := given.get(name)) is not None:
            values = vocabulary.by_lever(by_name(name, value)).items() if kind.by_lever else [(None, value)]
            for lever, own in values:
                label = name if lever is None else f"{name} of {vocabulary.names[lever]}"
                rules.append(Rule(kind=name, lever=lever, numbers=_numbers(label, kind.numbers, own)))
    check_runs(rules, vocabulary)
    return tuple(rules)


def check_runs(rules: Sequence[Rule], vocabulary: Vocabulary) -> None:
    longest = {rule.lever: rule for rule in rules if rule.kind == "max_run"}
    for rule in rules:
        if rule.kind == "min_run" and rule.numbers > (other := longest.get(rule.lever, rule)).numbers:
            both = " and ".join(own.words(vocabulary) for own in (rule, other))
            raise InputError(f"No run can keep both of these rules: {both}. Loosen one.")


def constraints_of(
    rules: Sequence[Rule],
    vocabulary: Vocabulary,
    costs: Sequence[float] | Floats,
    off: Floats,
    *,
    open_ended: bool = False,
    noun: str = "round",
) -> list[Constraint]:
    """One for each rule, named in the user's words. A lever is on when it is above `off`."""
    with_runs = {rule.lever for rule in rules if rule.traits.sets_runs}
    constraints = []
    for rule in rules:
        subject, kind = Subject(rule.weights(costs)), rule.traits
        if (lever := rule.lever) is not None:
            subject = Subject(subject.weights, lever, float(off[lever]), lever in with_runs, open_ended)
        numbers = (
            int(own) if name == "rounds" else own
            for name, own in zip(kind.numbers, rule.numbers, strict=True)
        )
        constraints.append(replace(kind.build(subject, *numbers), name=rule.words(vocabulary, noun)))
    return constraints


def overridden(rules: Iterable[Rule]) -> list[Rule]:
    """With each later rule in place of an earlier one of the same kind and lever."""
    return list({(rule.kind, rule.lever): rule for rule in rules}.values())


def shared_budget(rules: Iterable[Rule]) -> Rule | None:
    return next((rule for rule in rules if rule.is_shared), None)


def longest_span(rules: Iterable[Rule]) -> int:
    """That of any window, gap or run. It is 0 if there is none."""
    return max((rule.span for rule in rules), default=0)


def clearing_rest(rules: Iterable[Rule]) -> int:
    """How long the levers must be off until any of them may be turned on, whatever came before."""
    return max((rule.traits.rest(rule.span) for rule in rules), default=0)


def step_rules(rules: Iterable[Rule]) -> dict[int, Rule]:
    """By lever, those that limit its move from one round to the next."""
    return {rule.lever: rule for rule in rules if rule.traits.limits_steps and rule.lever is not None}


def levers_held_on(rules: Iterable[Rule]) -> list[int]:
    """Those that cannot be turned off at will, since they must finish a run or come down in steps."""
    return [rule.lever for rule in rules if rule.traits.holds_on and rule.lever is not None]


def counted_history(
    times: Iterable[int], actions: Floats, start: int, off: Floats, rules: Iterable[Rule] = ()
) -> Floats:
    """The rounds before `start` that a rule can reach. In one that is unknown, the levers count as off.

    Over a pause just before `start`, a lever whose steps `rules` limit has stayed where it was.
    """
    rounds = np.fromiter(times, dtype=np.int64)
    known = (rounds < start) & (rounds >= start - MAX_SPAN - 1)
    if not known.any():
        return actions[:0]
    first = int(rounds[known].min())
    history = np.tile(off, (start - first, 1))
    history[rounds[known] - first] = actions[known]
    stepped = list(step_rules(rules))
    history[-1, stepped] = actions[-1, stepped]
    return history


def _numbers(label: str, names: Sequence[str], value: object) -> tuple[float, ...]:
    if isinstance(value, str):
        value = re.split(r"[/:,]| in | per ", value) if len(names) > 1 else [value]
    values = list(value) if isinstance(value, Iterable) else [value]
    if len(values) != len(names):
        wanted = (
            "one number" if len(names) == 1 else "an amount and a number of rounds, such as 3/7 or (3, 7)"
        )
        raise InputError(f"{label} must be {wanted}, but is {quoted(value)}.")
    typed = [
        Column.given(label, [unambiguous(label, own)]).numbers()[0] if isinstance(own, str) else own
        for own in values
    ]
    return tuple(
        as_span(label, as_count(label, own, 1)) if name == "rounds" else as_number(label, own)
        for name, own in zip(names, typed, strict=True)
    )
