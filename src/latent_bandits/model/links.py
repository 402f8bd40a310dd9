"""Links: the scale on which effects add up."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np
from scipy.special import expit, logit

from latent_bandits.base.arrays import Floats
from latent_bandits.base.errors import InputError

# Up to this share of rewards below 0 are refunds and the like, and do not show that effects cannot multiply.
_REFUND_SHARE = 0.05


class Link(ABC):
    """The expected reward is `mean` of a linear predictor.

    Attributes:
        needs: What the rewards must be, in words.
        powers: The variance of a reward is taken to be its `slope` to one of these powers.
    """

    name: ClassVar[str]
    needs: ClassVar[str] = "numbers"
    powers: ClassVar[tuple[float, ...]] = (0.0,)

    @property
    def of_all_rounds(self) -> "Link":
        """The link that predicts, where this one only describes the rounds that a log has kept."""
        return self

    @abstractmethod
    def mean(self, predictor: Floats) -> Floats: ...

    @abstractmethod
    def slope(self, predictor: Floats) -> Floats:
        """The derivative of `mean`."""

    @abstractmethod
    def predictor(self, mean: Floats) -> Floats:
        """The inverse of `mean`."""

    @abstractmethod
    def admits(self, rewards: Floats) -> bool: ...

    def check(self, rewards: Floats) -> None:
        if not self.admits(rewards):
            raise InputError(
                f"Under the {self.name} link the rewards must be {self.needs}, but they run from "
                f"{rewards.min():g} to {rewards.max():g}. Use link='identity' or 'auto'."
            )

    def start(self, rewards: Floats, unit_means: Floats) -> Floats:
        """The predictor about which each reward is first linearised."""
        return self.predictor((rewards + unit_means) / 2)


class Identity(Link):
    """Effects add to the reward."""

    name = "identity"

    def mean(self, predictor: Floats) -> Floats:
        return predictor

    def slope(self, predictor: Floats) -> Floats:
        return np.ones_like(predictor)

    def predictor(self, mean: Floats) -> Floats:
        return mean

    def admits(self, rewards: Floats) -> bool:
        return True


class Logarithm(Link):
    """Effects multiply the reward. It is fitted by quasi-likelihood, so a reward may be 0, or a refund."""

    name, needs = "log", "at least 0 but for a few, and not all 0"
    powers: ClassVar[tuple[float, ...]] = (1.0, 1.5, 2.0)

    def mean(self, predictor: Floats) -> Floats:
        return np.exp(np.minimum(predictor, 300))

    def slope(self, predictor: Floats) -> Floats:
        return self.mean(predictor)

    def predictor(self, mean: Floats) -> Floats:
        return np.log(mean)

    def admits(self, rewards: Floats) -> bool:
        return bool(np.mean(rewards < 0) <= _REFUND_SHARE and np.sum(rewards > 0) > np.sum(rewards < 0))

    def start(self, rewards: Floats, unit_means: Floats) -> Floats:
        least = unit_means[unit_means > 0].min(initial=rewards.max())
        return super().start(np.maximum(rewards, 0), np.where(unit_means > 0, unit_means, least))


class PositiveCounts(Logarithm):
    """The log link, seen through a log that has no row where a count was 0: the zero-truncated Poisson."""

    needs, powers = "whole numbers from 1, and not all 1", (1.0,)

    @property
    def of_all_rounds(self) -> Link:
        return LOGARITHM

    def mean(self, predictor: Floats) -> Floats:
        rate = super().mean(predictor)
        return np.asarray(-rate / np.expm1(-rate))

    def slope(self, predictor: Floats) -> Floats:
        mean = self.mean(predictor)
        return np.asarray(mean * (1 + np.minimum(super().mean(predictor) - mean, 0)))

    def admits(self, rewards: Floats) -> bool:
        return bool(rewards.min() >= 1 and rewards.max() > 1 and not np.mod(rewards, 1).any())


class Logit(Link):
    """Effects multiply the odds of a reward between 0 and 1."""

    name, needs, powers = "logit", "between 0 and 1, and not all at one end", (1.0,)

    def mean(self, predictor: Floats) -> Floats:
        return np.asarray(expit(predictor))

    def slope(self, predictor: Floats) -> Floats:
        return np.asarray(expit(predictor) * expit(-predictor))

    def predictor(self, mean: Floats) -> Floats:
        return np.asarray(logit(mean))

    def admits(self, rewards: Floats) -> bool:
        return bool(rewards.min() >= 0 and rewards.max() <= 1 and 0 < rewards.mean() < 1)

    def start(self, rewards: Floats, unit_means: Floats) -> Floats:
        return self.predictor(np.full(len(rewards), rewards.mean()))


IDENTITY, LOGARITHM, LOGIT = Identity(), Logarithm(), Logit()
LINKS: dict[str, Link] = {link.name: link for link in (IDENTITY, LOGARITHM, LOGIT)}
CURVES = tuple(LINKS)
