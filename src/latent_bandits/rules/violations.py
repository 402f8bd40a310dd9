"""Which of a user's limits and rules a given schedule breaks."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from latent_bandits.base.arrays import Bools, Floats
from latent_bandits.base.formatting import count
from latent_bandits.model.action_sets import ActionSet
from latent_bandits.rules.inequalities import ROUNDING
from latent_bandits.rules.limits import Limits
from latent_bandits.rules.spanning import Rule, constraints_of, spending_weights
from latent_bandits.tables.vocabulary import Vocabulary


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
    for constraint in constraints_of(rules, vocabulary, limits.costs, off, noun=noun):
        if excess := constraint.violation(actions, history):
            yield f"{constraint}: broken" + f" by {excess:,.6g}" * (
                constraint.kind in ("total", "window", "max_step")
            )


def _by_round(
    actions: Floats, off: Floats, vocabulary: Vocabulary, limits: Limits
) -> Iterator[tuple[str, Bools]]:
    for name, levels, values in zip(vocabulary.names, limits.levels, actions.T, strict=True):
        if levels is not None:
            yield f"the levels of {name}", ~np.isin(values, levels)
    on = (actions > off).sum(axis=1)
    if limits.budget is not None:
        most = limits.budget + ROUNDING * abs(limits.budget)
        yield f"a budget of {limits.budget:g} a round", actions @ spending_weights(limits.costs) > most
    if limits.at_most is not None:
        yield f"at most {limits.at_most} on", on > limits.at_most
    if limits.exactly_one:
        yield "exactly one on", on != 1
    if limits.menu is not None:
        yield "the menu", ~ActionSet.menu(limits.menu).contains(actions)
