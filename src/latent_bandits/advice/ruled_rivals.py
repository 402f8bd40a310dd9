"""Fair rivals of a plan under rules: they keep the same rules, and spend as much where a total binds."""

from functools import cached_property

import numpy as np

from latent_bandits.advice.nearest import nearest
from latent_bandits.advice.rivals import DRAWS, NUDGE
from latent_bandits.advice.ruled_search import QUICK_EFFORT, RuledSearch
from latent_bandits.base import progress
from latent_bandits.base.arrays import Floats, Ints
from latent_bandits.base.seeds import stream
from latent_bandits.model.sequence import ActionSequence
from latent_bandits.rules.constraints import Total

_REPLAYS, _TRIED_ROUNDS, _MOST_TRIED = 8, 300_000, 200
_SAME_SPEND, _BINDING = 0.002, 0.01


class RuledRivals:
    """`thoroughness` scales the replays and the draws, which many units can share between them."""

    def __init__(self, search: RuledSearch, chosen: Ints, thoroughness: float = 1.0) -> None:
        self._search, self._chosen, self._thoroughness = search, chosen, thoroughness
        self._low, high = search.task.rules.extremes(search.options.actions)
        self._free = high > self._low

    @cached_property
    def even(self) -> ActionSequence:
        """As much of each lever as the plan has, spread over the rounds in which it is free."""
        axes = np.eye(self._low.shape[1])
        same = [self._same_spend(Total(axis, at_least=0)) for axis in axes]
        return self._search.sequence(nearest(self._search, self._evenly, same, self._chosen))

    @cached_property
    def constant(self) -> tuple[Floats | None, ActionSequence]:
        """Found one factor at a time. If no constant action keeps the rules, it is the even schedule."""
        task, options = self._search.task, self._search.options
        most = max(min(_TRIED_ROUNDS // max(task.horizon, 1), _MOST_TRIED) // options.factors, 3)

        def score(action: Ints) -> tuple[bool, float]:
            plan = task.within_masks(np.tile(action, (task.horizon, 1)))
            return task.rules.kept_by(plan), task.value(plan)

        best = options.best(-options.actions.sum(axis=1)[None])[0]
        for factor in [*range(options.factors)] * min(options.factors, 2):
            spaced = np.linspace(options.edges[factor], options.edges[factor + 1] - 1, most, dtype=np.int64)
            tried = np.union1d(spaced, self._chosen[:most, factor])
            best = max(
                [best, *(np.where(np.arange(len(best)) == factor, own, best) for own in tried)], key=score
            )
        if not score(best)[0]:
            return None, self.even
        held = task.within_masks(np.tile(best, (task.horizon, 1)))
        return task.actions(best[None])[0], self._search.sequence(held)

    def replays(self) -> list[ActionSequence]:
        """Stretches of the log, scaled to the plan's spend where that binds, and brought within the rules."""
        search, valuation = self._search, self._search.outlook.valuation
        if not search.rules and search.outlook.calendar is None:
            return []
        binding = [total for _, total in search.totals if self.binds(total)]
        same, replays = list(map(self._same_spend, binding)), []
        for played in valuation.logged_stretches(max(round(_REPLAYS * self._thoroughness), 2)):
            target = np.where(self._free, played, self._low)
            for total in reversed(binding):
                target = self._scaled(target, total)
            replays.append(search.sequence(nearest(search, target, same, self._chosen)))
        return replays

    def binds(self, total: Total) -> bool:
        """Whether what is left of it would not pay for one more level of some lever."""
        assert total.at_most is not None
        left = total.at_most - self._search.spent(total, self._chosen)
        return bool(left < max(self._search.steps(total).max() * (1 - 1e-6), _BINDING * abs(total.at_most)))

    def selection_bias(self) -> tuple[float, float]:
        """The constant action is taken to have none, which errs on the safe side."""
        search, best, task = self._search, self._chosen, self._search.task
        generator, biases = stream(search.seed, 2), []
        draws = max(round(DRAWS * self._thoroughness), 1)
        with progress.task("Checking the gain", draws) as advance:
            for _ in range(draws):
                nudged = search.nudged(NUDGE * generator.standard_normal(search.outlook.if_available.errors))
                other = search.quick(nudged, [best], QUICK_EFFORT / 2)
                fitted, tempting = (own.value(other) - own.value(best) for own in (task, nudged))
                biases.append((tempting - fitted) / NUDGE**2 - fitted)
                advance(1)
        return float(np.mean(biases)), 0.0

    @cached_property
    def _evenly(self) -> Floats:
        above = (self._search.task.actions(self._chosen) - self._low).sum(axis=0)
        return np.asarray(self._low + self._free * above / np.maximum(self._free.sum(axis=0), 1))

    def _same_spend(self, total: Total) -> Total:
        spent = self._search.spent(total, self._chosen)
        room = max(self._search.steps(total).min() / 2, _SAME_SPEND * abs(spent))
        return Total(total.weights, at_least=spent - room, at_most=spent + room)

    def _scaled(self, target: Floats, total: Total) -> Floats:
        """With the levers that `total` counts raised or lowered alike, until it is the plan's."""
        weights = np.asarray(total.weights)
        above = np.maximum(target - self._low, 0)
        if not (has := float(above.sum(axis=0) @ weights)) > 0:
            return np.where(weights != 0, self._evenly, target)
        wanted = self._search.spent(total, self._chosen) - self._low.sum(axis=0) @ weights
        return np.where(weights != 0, self._low + above * wanted / has, target)
