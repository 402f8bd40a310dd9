"""Fitting a switchback to the user's rules."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from latent_bandits.advice.model import Model
from latent_bandits.advice.switchback.blocks import Block, candidates
from latent_bandits.advice.switchback.result import Layout
from latent_bandits.base.errors import InfeasibleError
from latent_bandits.rules.constraints import MAX_SPAN
from latent_bandits.rules.inequalities import exceeds
from latent_bandits.rules.limits import Limits
from latent_bandits.rules.spanning import Rule, clearing_rest, longest_span
from latent_bandits.rules.violations import broken_rules


class RuleKeeper:
    """Checks blocks against the rules, in the order that is hardest on them."""

    def __init__(self, draft: Layout, limits: Limits, rules: Sequence[Rule], model: Model | None) -> None:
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

    def with_lead_in(self, layout: Layout) -> Layout:
        """With a first rest that is long enough for the rules, whatever the log ended with."""
        return replace(layout, lead_in=clearing_rest(self._sliding) * (self._model is not None))

    def check_totals(self, layout: Layout, rounds: int, units: int) -> None:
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

    def _broken(self, layout: Layout) -> list[str]:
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
