"""Thompson sampling on one model that all units share."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from latent_bandits.base.checks import as_count, as_number
from latent_bandits.base.errors import InputError

RANDOM_ROUNDS = 5
# Random play fades as (first / rounds) ** power: quickly, or while the effects are in doubt, as late as this.
_QUICK_FADING, _LATE_FADING, _SHARE_FOR_DOUBT = (RANDOM_ROUNDS, 1.5), (14, 2.2), 15


@dataclass(frozen=True)
class PooledThompson:
    """The settings of the policy "thompson" in a study with units.

    Attributes:
        exploration: The least share of the actions that are drawn at random from those that the rules allow.
        lags: How many rounds an effect lasts. By default the fit chooses.
        robust: Whether to pass over wild rewards.
    """

    exploration: float = 0.01
    lags: int | None = None
    robust: bool = True

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Self:
        policy = cls(**given)
        if as_number("exploration", policy.exploration, 0) > 1:
            raise InputError(f"exploration must be a share from 0 to 1, but is {policy.exploration:g}.")
        if policy.lags is not None:
            as_count("lags", policy.lags, 1)
        return policy

    def random_share(self, rounds: int, doubt: float) -> float:
        """After rewards from so many rounds. Without it, units would fall into step and hide the lags."""
        least, most = (
            min(first / max(rounds, 1), 1) ** power for first, power in (_QUICK_FADING, _LATE_FADING)
        )
        return float(max(least, min(_SHARE_FOR_DOUBT * doubt, most), self.exploration))
