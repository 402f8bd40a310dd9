"""DynLin-UCB, of Mussi, Metelli and Restelli, "Dynamical Linear Bandits" (ICML 2023)."""

import math
from dataclasses import dataclass, field
from typing import ClassVar

from numpy.typing import ArrayLike

from latent_bandits.base.arrays import Floats
from latent_bandits.base.checks import as_number
from latent_bandits.base.errors import InputError
from latent_bandits.base.seeds import Seed
from latent_bandits.model.action_sets import ActionSet
from latent_bandits.policies.baselines.ellipsoid import Ellipsoid, Optimism
from latent_bandits.policies.rounds import as_max_rounds, as_rounds


@dataclass(frozen=True)
class DynLinUCB(Optimism):
    """Hold each optimistic action until the state has settled, and regress on the last reward alone.

    Epoch m = 1, 2, ... lasts 1 + ⌊ln m / ln(1/ρ̄)⌋ rounds. The radius is `LinUCB`'s, with one more term,
    ln(e(t + 1))/√λ, for what is left of earlier actions. The source weighs the three terms by known bounds on
    the system; here `reward_scale` stands for them all. An epoch teaches nothing if its last reward is
    missing, or if it did not hold one action throughout.

    It seeks the best constant action. That is optimal in the source's model, where effects only add up, but
    its regret is linear wherever a cycle earns more. In the paper's model u and -u tie, so optimism takes
    them in turn and pays for the transient in every epoch.

    Args:
        rho_bar: ρ̄, an upper bound on the spectral radius of A.
        exploration: Scales the radius, and is the setting to tune. The default is below `LinUCB`'s, since the
            radius is wider and an epoch costs many rounds.
        features: "linear", which is the source's, or "quadratic", as for `LinUCB`.
        regularisation: λ.
        reward_scale: By default, the root mean square of the rewards regressed on so far.

    Raises:
        InputError: A setting is outside its range.
    """

    name: ClassVar[str] = "dynlin-ucb"
    rho_bar: float = 0.9
    exploration: float = field(default=0.1, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if as_number("rho_bar", self.rho_bar, 0) >= 1:
            raise InputError(f"rho_bar must be below 1, but is {self.rho_bar!r}.")

    def epoch_length(self, epoch: int) -> int:
        """How long an epoch holds its action.

        >>> [DynLinUCB(rho_bar=0.5).epoch_length(epoch) for epoch in (1, 2, 8)]
        [1, 2, 4]

        Args:
            epoch: m, counted from 1.

        Returns:
            The number of rounds, 1 + ⌊ln m / ln(1/ρ̄)⌋.
        """
        if self.rho_bar == 0:
            return 1
        # The nudge keeps a whole ratio, such as ln 1000 / ln 10, from rounding down.
        return 1 + math.floor(math.log(epoch) / -math.log(self.rho_bar) + 1e-12)

    def start(self, action_set: ActionSet, horizon: int | None = None, seed: Seed = 0) -> "HoldingAgent":
        """Start a run, which chooses one epoch at a time.

        Args:
            action_set: What each round may play.
            horizon: Unused, since the policy needs none.
            seed: Breaks ties between actions.

        Returns:
            An agent that has seen no rounds.

        Raises:
            LimitError: There are more than 65,536 actions, or actions × features is above 2²⁴.
        """
        return HoldingAgent(self, action_set, seed)


class HoldingAgent:
    """A run of `DynLinUCB`.

    Attributes:
        epoch: The number of the epoch that the next round belongs to.
    """

    def __init__(self, policy: DynLinUCB, action_set: ActionSet, seed: Seed) -> None:
        self._policy, self._levers = policy, action_set.levers
        self._ellipsoid = Ellipsoid(policy, action_set, seed)
        self.epoch = self._told = 0
        self._begin_epoch()

    def ask(self, max_rounds: int) -> Floats:
        return self._action.repeat(min(as_max_rounds(max_rounds), self._epoch_end - self._told), axis=0)

    def tell(self, actions: ArrayLike, rewards: ArrayLike) -> None:
        played, earned = as_rounds(actions, rewards, self._levers)
        start = 0
        while start < len(played):
            stop = min(start + self._epoch_end - self._told, len(played))
            self._played.update(map(tuple, played[start:stop].tolist()))
            self._told += stop - start
            if self._told == self._epoch_end:
                if len(self._played) == 1:
                    self._ellipsoid.add(played[stop - 1], float(earned[stop - 1]))
                self._begin_epoch()
            start = stop

    def _begin_epoch(self) -> None:
        self.epoch += 1
        self._epoch_end = self._told + self._policy.epoch_length(self.epoch)
        self._played: set[tuple[float, ...]] = set()
        bias = (1 + math.log1p(self._told)) / math.sqrt(self._policy.regularisation)
        self._action = self._ellipsoid.optimistic(self._told, bias)
