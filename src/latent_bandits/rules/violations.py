"""Which limits and rules a schedule breaks."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from latent_bandits.base.arrays import Bools, Floats
from latent_bandits.base.errors import InfeasibleError
from latent_bandits.base.formatting import count
from latent_bandits.model.action_sets import ActionSet
from latent_bandits.rules.inequalities import exceeds
from latent_bandits.rules.limits import Limits
from latent_bandits.rules.spanning import Rule, constraints_of, step_rules
from latent_bandits.tables.vocabulary import Vocabulary


def check_steps(
    rules: Iterable[Rule], vocabulary: Vocabulary, levels: Sequence[Floats], last: Floats
) -> None:
    """Refuse `levels` that are too far from each other, or from the `last` action, for a limit on steps.

    They would pass for a conflict between rules, or silently hold the lever.
    """
    for lever, rule in step_rules(rules).items():
        own, words = levels[lever], rule.words(vocabulary)
        stranded = exceeds(np.abs(own - last[lever]).min(), rule.amount)
        if stranded or (len(own) > 1 and rule.amount > 0 and exceeds(np.diff(own).min(), rule.amount)):
            start = f"its last value in the log, {last[lever]:g}," if stranded else "one level"
            raise InfeasibleError(
                f"No step from {start} to another of its levels keeps this rule: {words}. "
                "Give it closer levels.",
                (words,),
            )


def broken_rules(
    actions: Floats,
    history: Floats,
    off: Floats,
    vocabulary: Vocabulary,
    limits: Limits,
    rules: Sequence[Rule],
    label: Callable[[int], str] = lambda place: f"round {place}",
    noun: str = "round",
) -> Iterator[str]:
    """A line for each. A lever is on when it is above `off`, and `label` names a row of `actions`."""
    for words, wrong in _by_round(actions, off, vocabulary, limits):
        if wrong.any():
            rounds, first = count(int(wrong.sum()), noun), label(int(wrong.argmax()))
            yield f"{words}: broken in {rounds}, first at {first}"
    constraints = constraints_of(rules, vocabulary, limits.costs, off, noun=noun)
    for rule, constraint in zip(rules, constraints, strict=True):
        if excess := constraint.violation(actions, history):
            yield f"{constraint}: broken" + f" by {excess:,.6g}" * ("amount" in rule.traits.numbers)


def _by_round(
    actions: Floats, off: Floats, vocabulary: Vocabulary, limits: Limits
) -> Iterator[tuple[str, Bools]]:
    for name, levels, values in zip(vocabulary.names, limits.levels, actions.T, strict=True):
        if levels is not None:
            yield f"the levels of {name}", ~np.isin(values, levels)
    for limit in limits.on_each_round(off):
        yield limit.words, limit.broken_by(actions)
    if limits.menu is not None:
        yield "the menu", ~ActionSet.menu(limits.menu).contains(actions)
