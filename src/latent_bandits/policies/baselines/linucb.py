"""The classical linear bandit."""

from collections import deque
from dataclasses import dataclass
from typing import ClassVar

from numpy.typing import ArrayLike

from latent_bandits.base.arrays import Floats
from latent_bandits.base.checks import as_count
from latent_bandits.base.seeds import Seed
from latent_bandits.model.action_sets import ActionSet
from latent_bandits.policies.baselines.ellipsoid import Ellipsoid, Optimism
from latent_bandits.policies.rounds import as_max_rounds, as_rounds


@dataclass(frozen=True)
class LinUCB(Optimism):
    """Ignore the dynamics: regress each reward on its own round's action, and play the most optimistic one.

    With d features φ of norm at most U, n observations and V = λI + Σ φφᵀ, round t plays the action that
    maximises θᵀφ + β‖φ‖_{V⁻¹}, where the radius is the self-normalised one at confidence 1 - 1/(t + 1):

        β = exploration · reward_scale · (√λ + √(2 ln(t + 1) + d ln(1 + nU²/(dλ))))

    It tries every action in every round, so it takes at most 65,536.

    Args:
        window: Regress on this many of the latest rounds only.
        exploration: Scales β, and is the setting to tune. 1 is the theory's radius, and 0 is greedy.
        features: "linear" is the action itself. "quadratic" adds a constant and the products of levers,
            without which the steady-state reward of the paper's model, an even function, cannot be fitted.
        regularisation: λ, for features that are scaled to lie in [-1, 1].
        reward_scale: Stands for the theory's bounds on the noise and on ‖θ‖. By default it is the root mean
            square of the rewards so far, so that their unit does not matter.

    Raises:
        InputError: A setting is outside its range.
    """

    name: ClassVar[str] = "linucb"
    window: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.window is not None:
            as_count("window", self.window, 1)

    def start(self, action_set: ActionSet, horizon: int | None = None, seed: Seed = 0) -> "LinUCBAgent":
        """Start a run, which chooses one round at a time.

        Args:
            action_set: What each round may play.
            horizon: Unused, since the policy needs none.
            seed: Breaks ties between actions.

        Returns:
            An agent that has seen no rounds.

        Raises:
            LimitError: There are more than 65,536 actions, or actions × features is above 2²⁴.
        """
        return LinUCBAgent(Ellipsoid(self, action_set, seed), action_set.levers, self.window)


class LinUCBAgent:
    """A run of `LinUCB`."""

    def __init__(self, ellipsoid: Ellipsoid, levers: int, window: int | None) -> None:
        self._ellipsoid, self._levers, self._window = ellipsoid, levers, window
        self._recent: deque[tuple[Floats, float]] = deque()
        self._told = 0

    def ask(self, max_rounds: int) -> Floats:
        as_max_rounds(max_rounds)
        return self._ellipsoid.optimistic(self._told)

    def tell(self, actions: ArrayLike, rewards: ArrayLike) -> None:
        played, earned = as_rounds(actions, rewards, self._levers)
        self._told += len(played)
        for t, reward in enumerate(earned.tolist()):
            self._ellipsoid.add(played[t], reward)
            if self._window is not None:
                self._recent.append((played[t], reward))
                if len(self._recent) > self._window:
                    self._ellipsoid.forget(*self._recent.popleft())
