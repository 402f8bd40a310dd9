"""An action as one option of each factor, which lets products and menus share every kernel."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from latent_bandits.base.arrays import Bools, Floats, Ints
from latent_bandits.model.action_sets import ActionSet, Menu
from latent_bandits.model.saturation import Saturation
from latent_bandits.rules.inequalities import Measure


@dataclass(frozen=True, eq=False)
class Options:
    """A menu is one factor, and a product has one for each lever. An action is the sum of its options.

    Attributes:
        edges: Factor f has the options `edges[f]` to `edges[f + 1] - 1`.
        actions: A row for each option, which is 0 in the levers of other factors.
        effective: The same as it acts.
        owned: Which levers an option sets.
    """

    edges: Ints
    actions: Floats
    effective: Floats
    owned: Bools

    @classmethod
    def of(cls, action_set: ActionSet, saturation: Saturation | None = None) -> Self:
        if isinstance(action_set, Menu):
            edges, actions = np.array([0, action_set.size]), np.array(action_set.vectors)
            owned = np.ones(actions.shape, dtype=bool)
        else:
            counts = list(map(len, action_set.levels))
            edges, owned = np.cumsum([0, *counts]), np.repeat(np.eye(len(counts), dtype=bool), counts, axis=0)
            actions = owned * np.concatenate(action_set.levels)[:, None] + 0.0
        return cls(edges, actions, saturation(actions) if saturation else actions, owned)

    def __len__(self) -> int:
        return len(self.actions)

    @property
    def factors(self) -> int:
        return len(self.edges) - 1

    @property
    def factor_of(self) -> Ints:
        return np.repeat(np.arange(self.factors), np.diff(self.edges))

    def amounts(self, measure: Measure) -> Floats:
        return np.asarray((measure.by_lever(self.actions) * self.owned).sum(axis=1))

    def combinations(self) -> Ints:
        """Every action, as a row of options."""
        return np.asarray(
            np.indices(np.diff(self.edges).tolist()).reshape(self.factors, -1).T + self.edges[:-1]
        )

    def best(self, scores: Floats) -> Ints:
        """For each row of `scores`, the option of each factor that scores most."""
        return np.column_stack(
            [
                first + scores[:, first:stop].argmax(axis=1)
                for first, stop in zip(self.edges, self.edges[1:], strict=False)
            ]
        )

    def coded(self, actions: Floats) -> Ints:
        """The options of actions that are in the set."""
        if self.factors == 1:
            places = {action: place for place, action in enumerate(map(tuple, self.actions.tolist()))}
            return np.array([places[action] for action in map(tuple, actions.tolist())], dtype=np.int64)[
                :, None
            ]
        return np.column_stack(
            [
                first + self.actions[first:stop, lever].searchsorted(actions[:, lever])
                for lever, (first, stop) in enumerate(zip(self.edges, self.edges[1:], strict=False))
            ]
        )

    def played(self, chosen: Ints) -> tuple[Floats, Floats]:
        """The actions of a row of options for each round, and those actions as they act."""
        if self.factors == 1:
            return self.actions[chosen[:, 0]], self.effective[chosen[:, 0]]
        levers = np.arange(self.factors)
        return self.actions[chosen, levers], self.effective[chosen, levers]
