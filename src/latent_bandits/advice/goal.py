"""What a schedule is after: more of the reward, less of it, or profit."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from latent_bandits.base.arrays import Floats
from latent_bandits.base.checks import as_number
from latent_bandits.base.errors import InputError
from latent_bandits.rules.limits import by_name
from latent_bandits.tables.vocabulary import Vocabulary
from latent_bandits.text import plans as text


@dataclass(frozen=True, eq=False)
class Goal:
    """One unit of the reward is worth `margin` + `margins`ᵀu, in a round that plays u.

    Attributes:
        noun: What gains are counted in.
        words: For the list of a plan's choices. It is empty if the reward is simply maximised.
    """

    noun: str
    margins: Floats
    margin: float = 1.0
    words: str = ""

    @classmethod
    def of(
        cls,
        vocabulary: Vocabulary,
        reward: str,
        unit_cost: Mapping[str, float] | None = None,
        minimise: bool = False,
        value: float | None = None,
    ) -> Self:
        margins, prices = (
            np.zeros(len(vocabulary.names)),
            vocabulary.by_lever(by_name("unit_cost", unit_cost)),
        )
        if value is not None and (value := as_number("value", value, 0, strict=True)) != 1:
            if prices:
                raise InputError("With unit_cost the price says what a unit is worth, so leave value out.")
            words = text.valued_goal(reward, value, minimise=minimise)
            return cls("cost", margins, -value, words) if minimise else cls("profit", margins, value, words)
        if not prices:
            return cls(reward, margins, -1.0, text.least_goal(reward)) if minimise else cls(reward, margins)
        if len(prices) > 1 or minimise:
            raise InputError("unit_cost must name one lever, the price, and cannot be used with minimise.")
        ((lever, cost),) = prices.items()
        name, margins[lever] = vocabulary.names[lever], 1
        cost = as_number(f"The unit cost for {name}", cost)
        return cls("profit", margins, -cost, text.priced_goal(reward, name, cost))

    @property
    def minimises(self) -> bool:
        return self.margin < 0 and not self.margins.any()

    @property
    def aim(self) -> text.Aim:
        return text.Aim(self.noun, self.minimises)

    def in_rewards(self, variance: float) -> float:
        """That of a gain as that of a reward. Nothing is known of it where a unit's worth is a lever."""
        return 0.0 if self.margins.any() else variance / self.margin**2
