"""What a planner is given, and what it hands back."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol, Self

import numpy as np
from numpy.typing import ArrayLike

from latent_bandits.base.arrays import Floats
from latent_bandits.base.checks import as_array, as_count
from latent_bandits.base.errors import LimitError
from latent_bandits.base.seeds import Seed
from latent_bandits.model.action_sets import ActionSet, as_action_set
from latent_bandits.model.coding import Saturation
from latent_bandits.model.lags import carry_over, tail_sums
from latent_bandits.model.response import Response, as_history
from latent_bandits.model.sequence import ActionSequence
from latent_bandits.planning.coded import CodedProblem, Options, Rulebook, check_horizon
from latent_bandits.planning.objective import Objective
from latent_bandits.rules.constraints import Constraint, as_constraints

MAX_HORIZON = 10**15
# The bounds square a round's terms, and the squares must not overflow.
MAX_REWARD = 1e120
MAX_COUPLINGS = 2**30


@dataclass(frozen=True, eq=False)
class Problem:
    """Maximise offset + Σ_t (b_tᵀu_t + u_tᵀDu_t + Σ_k u_tᵀG_k u_{t-k}) over `horizon` actions.

    Additive effects, history and `after` need no memory: they only change the linear term b_t, which is
    `steady` except near the two ends.

    Attributes:
        horizon: The number of rounds.
        action_set: What each round may play.
        markov: G_1 to G_L, of shape (lags, p, p). There may be no lag.
        same_round: D, symmetric.
        steady: b_t away from the two ends, of shape (p,).
        opening: What b_t has beyond `steady` in the first rounds, of shape (rounds, p).
        closing: The same for the last rounds, in time order.
        offset: The part of the objective that no action changes.
        endless: The lags are those of a system, whose memory has no end, so a planner may cut them shorter.
        constraints: What a plan must keep. Only a planner whose `keeps` accepts each of them is asked.
        past: The actions already played, oldest first, which the constraints count.
        objective: What to maximise in place of the terms above, which are then all 0. `advise` gives one for
            a link, a margin or terms that vary by round. Only a planner that `accepts` the problem is asked.
        saturation: How the levers act in `objective`, if not in proportion.
    """

    horizon: int
    action_set: ActionSet
    markov: Floats
    same_round: Floats
    steady: Floats
    opening: Floats
    closing: Floats
    offset: float = 0.0
    endless: bool = False
    constraints: tuple[Constraint, ...] = ()
    past: Floats | None = None
    objective: Objective | None = None
    saturation: Saturation | None = None

    @classmethod
    def of(
        cls,
        response: Response,
        horizon: int,
        action_set: ActionSet | None = None,
        history: ArrayLike | None = None,
        after: ArrayLike | None = None,
    ) -> Self:
        """The problem whose objective is `response.value(actions, history, after)`.

        >>> problem = Problem.of(Response([[[-0.5]]], additive=[[1.0]]), horizon=3, history=[[1]])
        >>> problem.linear().ravel().tolist(), problem.value(np.ones((3, 1)))
        ([0.5, 1.0, 1.0], 1.5)

        Args:
            response: The expected reward as a function of the actions.
            horizon: The number of rounds.
            action_set: What each round may play. The default is the ±1 cube.
            history: The actions already played, oldest first, of shape (rounds, p). By default there are
                none.
            after: The action assumed once the horizon ends. With it, carry-over into later rounds counts too.

        Returns:
            The problem, without the lags that are zero at the end or reach past the horizon.

        Raises:
            InputError: `horizon` is not a whole number of at least 0, or another argument does not suit the
                response's levers.
            LimitError: `horizon` is above 10¹⁵, or a round's reward can exceed 10¹²⁰ in size.
        """
        horizon = as_horizon(horizon)
        levers, markov, additive = response.levers, response.markov, response.additive
        past = as_history(history, levers)
        ends = min(horizon, response.lags)
        carried = np.zeros((ends, levers + 1))
        if len(past):
            weights = np.concatenate([markov, additive[1:, None]], axis=1)
            carried = carry_over(weights, np.zeros((ends, levers)), past)
        # Without `after`, the effects that would land past the horizon are lost.
        beyond = -additive[1:] if after is None else as_array("after", after, (levers,)) @ markov
        problem = cls(
            horizon=horizon,
            action_set=as_action_set(action_set, levers),
            markov=_without_trailing_zeros(markov[: max(horizon - 1, 0)]),
            same_round=response.same_round,
            steady=additive.sum(axis=0),
            opening=_without_trailing_zeros(carried[:, :-1]),
            closing=_without_trailing_zeros(tail_sums(beyond)[:ends])[::-1],
            offset=horizon * response.constant + float(carried[:, -1].sum()),
        )
        check_reward_size(problem)
        return problem

    @classmethod
    def of_objective(
        cls, objective: Objective, action_set: ActionSet, saturation: Saturation | None = None
    ) -> Self:
        """The problem of an objective that is stated round by round.

        Args:
            objective: What to maximise. It sets the horizon.
            action_set: What each round may play.
            saturation: How the levers act in it, if not in proportion.

        Returns:
            The problem, without constraints.
        """
        square = np.zeros((action_set.levers, action_set.levers))
        return cls(
            horizon=objective.horizon,
            action_set=action_set,
            markov=square[None][:0],
            same_round=square,
            steady=square[0],
            opening=square[:0],
            closing=square[:0],
            objective=objective,
            saturation=saturation,
        )

    @property
    def is_plain(self) -> bool:
        """Whether it has neither constraints nor an `objective`, so that every planner reads it rightly."""
        return not self.constraints and self.objective is None

    @cached_property
    def coded(self) -> CodedProblem:
        """The same problem laid out round by round, as the planners that keep constraints read it.

        Raises:
            LimitError: The horizon is over 100,000, or horizon × lags × levers² is over 2³⁰.
        """
        check_horizon(self.horizon)
        if (couplings := self.horizon * self.markov.size) > MAX_COUPLINGS:
            raise LimitError(
                f"Under constraints, horizon × lags × levers² must be at most {MAX_COUPLINGS:,}, but is "
                f"{couplings:,}. Plan fewer rounds."
            )
        options, history = Options.of(self.action_set, self.saturation), as_history(self.past, self.levers)
        objective = self.objective or replace(
            Objective.quadratic(self.markov, self.same_round, self.linear()), constant=self.offset
        )
        return CodedProblem(objective, Rulebook(self.constraints, options, self.horizon, history))

    @property
    def lags(self) -> int:
        """L, the number of lags of carry-over. It may be 0."""
        return len(self.markov)

    @property
    def levers(self) -> int:
        """p, the length of an action."""
        return len(self.steady)

    @property
    def boundary_rounds(self) -> int:
        """How many rounds from an end it takes for the end to be forgotten."""
        return max(self.lags, len(self.opening), len(self.closing))

    @property
    def reach(self) -> int:
        """Another name for `boundary_rounds`."""
        return self.boundary_rounds

    @cached_property
    def round_scale(self) -> float:
        """A bound on the size of one round's terms, against which rounding errors are judged."""
        size = self.action_set.magnitudes
        quadratic = np.abs(self.markov).sum(axis=0) + np.abs(self.same_round)
        ends = (np.abs(self.opening).sum(axis=0) + np.abs(self.closing).sum(axis=0)) / max(self.horizon, 1)
        return float(size @ (quadratic @ size + np.abs(self.steady) + ends))

    @property
    def tolerance(self) -> float:
        """Two totals that differ by less than this are equal but for rounding."""
        if self.objective is not None:
            return self.coded.tolerance
        return 1e-12 * self.horizon * self.round_scale + 1e-15 * abs(self.offset)

    def cut(self, lags: int) -> Self:
        """The same problem without the carry-over past `lags`.

        Args:
            lags: The most lags to keep.

        Returns:
            A new problem, with the same linear terms, that is not `endless`.
        """
        return replace(self, markov=self.markov[:lags], endless=False)

    def with_horizon(self, horizon: int) -> Self:
        """The same two ends around a longer or shorter middle.

        Args:
            horizon: The new number of rounds, which must leave room for `opening` and `closing`.

        Returns:
            A new problem with the same `offset`.
        """
        return replace(self, horizon=horizon)

    def with_linear(self, terms: ArrayLike) -> Self:
        """Add to each round's linear term.

        Args:
            terms: Shape (horizon, p).

        Returns:
            The problem with those added to b_t.

        Raises:
            InputError: `terms` has another shape, or a number that is not finite.
        """
        opening = np.array(as_array("linear", terms, (self.horizon, self.levers)))
        opening[: len(self.opening)] += self.opening
        return replace(self, opening=_without_trailing_zeros(opening))

    def with_constraints(self, constraints: Iterable[Constraint], history: ArrayLike | None = None) -> Self:
        """Add rules on the whole plan.

        Args:
            constraints: Such as `Total` and `Window`.
            history: The actions already played, oldest first, of shape (rounds, p).

        Returns:
            The problem with those in place of any that it had.

        Raises:
            InputError: One is no constraint, or the history does not suit the levers.
        """
        return replace(self, constraints=as_constraints(constraints), past=as_history(history, self.levers))

    def with_objective(self, objective: Objective) -> Self:
        """The same actions and constraints for another end, at no cost for laying them out again.

        Args:
            objective: What to maximise, over the same horizon.

        Returns:
            A new problem.
        """
        other = self.of_objective(objective, self.action_set, self.saturation)
        other = replace(other, constraints=self.constraints, past=self.past)
        vars(other)["coded"] = CodedProblem(objective, self.coded.rules)
        return other

    def linear(self, start: int = 0, stop: int | None = None) -> Floats:
        """b_t for the rounds `start` to `stop` - 1.

        Args:
            start: The first round, counted from 0.
            stop: The round after the last. The default is the horizon.

        Returns:
            Shape (stop - start, p).
        """
        stop = self.horizon if stop is None else stop
        terms = np.empty((stop - start, self.levers))
        terms[:] = self.steady
        opening = self.opening[start:stop]
        terms[: len(opening)] += opening
        closing_start = self.horizon - len(self.closing)
        closing = self.closing[max(start - closing_start, 0) : max(stop - closing_start, 0)]
        terms[len(terms) - len(closing) :] += closing
        return terms

    def slope_at(self, action: Floats) -> Floats:
        """The gradient of the objective where every round plays `action`.

        Args:
            action: An array of shape (p,).

        Returns:
            The derivative by each lever of each round, of shape (horizon, p).
        """
        reached = np.minimum(np.arange(self.horizon), self.lags)
        from_past = np.cumsum(np.vstack([self.same_round @ action, self.markov @ action]), axis=0)
        from_future = np.cumsum(np.vstack([action @ self.same_round, action @ self.markov]), axis=0)
        slope: Floats = self.linear() + from_past[reached] + from_future[reached[::-1]]
        return slope

    def value(self, actions: Floats | ActionSequence) -> float:
        """The objective, at a cost that does not grow with a sequence's repeats.

        Args:
            actions: An array of shape (horizon, p), or a sequence of that length. They are not checked
                against the action set.

        Returns:
            The objective of `actions`, with the offset.
        """
        if self.objective is not None:
            played = actions.expand() if isinstance(actions, ActionSequence) else actions
            return self.coded.objective.value(played, self.saturation(played) if self.saturation else played)
        if isinstance(actions, ActionSequence):
            if len(actions.cycle) == 1 and actions.repeats == self.horizon:
                (linear, quadratic), action = self.constant_play(), actions.cycle[0]
                return self.offset + float(action @ (linear + quadratic @ action))
            listed, turns = actions.shortened(self.boundary_rounds)
            repeated = turns * len(actions.cycle) * self.rate(actions.cycle) if turns else 0.0
            return self.with_horizon(len(listed)).value(listed) + repeated
        gains = carry_over(self.markov, actions, actions[:0]) + actions @ self.same_round + self.linear()
        return self.offset + float(np.vdot(gains, actions))

    def constant_play(self) -> tuple[Floats, Floats]:
        """The objective as a function of one action u that is played in every round.

        Returns:
            b of shape (p,) and Q of shape (p, p), such that the objective is offset + bᵀu + uᵀQu.
        """
        pairs = self.horizon - np.arange(1.0, self.lags + 1)
        linear = self.horizon * self.steady + self.opening.sum(axis=0) + self.closing.sum(axis=0)
        return linear, self.horizon * self.same_round + np.tensordot(pairs, self.markov, 1)

    def rate(self, cycle: Floats) -> float:
        """The value per round of playing `cycle` for ever.

        Args:
            cycle: An array of shape (period, p).

        Returns:
            The mean over one turn, without the offset and the two ends.
        """
        earlier = cycle.take(
            np.arange(len(cycle))[:, None] - np.arange(1, self.lags + 1), axis=0, mode="wrap"
        )
        pairs = cycle.T @ earlier.reshape(len(cycle), self.lags * self.levers)
        carried = np.vdot(pairs, self.markov.transpose(1, 0, 2))
        return float(carried + np.vdot(cycle, cycle @ self.same_round + self.steady)) / len(cycle)

    def baseline(self) -> float:
        """The expected objective of uniform random play.

        Returns:
            The total over the horizon, which a plan's gap is measured from. For an `objective` it is the
            mean of a few random plans.
        """
        if self.objective is not None:
            return self.coded.random_play()
        mean = ActionSequence.tiled(self.action_set.mean[None], self.horizon)
        return self.value(mean) + self.horizon * float(np.vdot(self.same_round, self.action_set.covariance))


@dataclass(frozen=True, eq=False)
class Solution:
    """A planner's answer.

    Attributes:
        actions: An array of shape (horizon, p), or a sequence in short form.
        upper_bound: A proven bound on the objective of every plan, if the planner has one.
        planner: Who made it, if that is not the planner that was asked.
        cut_short: The time limit ended the search early. The plan then says so in its notes.
    """

    actions: Floats | ActionSequence
    upper_bound: float | None = None
    planner: str | None = None
    cut_short: bool = False

    @property
    def sequence(self) -> ActionSequence:
        """`actions` as a sequence in short form, however they were given."""
        actions = self.actions
        return actions if isinstance(actions, ActionSequence) else ActionSequence.listed(actions)


class Planner(Protocol):
    """Anything with this one method can be passed as `planner=`.

    To be given a problem with constraints, it also needs `keeps(constraint)`, which is true for those that it
    reads from `Problem.constraints`. It may have `accepts(problem)` to say which problems it takes. Without
    that it takes those that have no `Problem.objective`.
    """

    def solve(self, problem: Problem, seed: Seed = 0, time_limit: float | None = None) -> Solution | Floats:
        """Choose an action from the problem's action set for every round.

        Args:
            problem: What to maximise.
            seed: Fixes whatever the planner draws at random.
            time_limit: Seconds after which to return the best plan so far. None is no limit.

        Returns:
            Actions of shape (horizon, p), or a `Solution` that holds them with a proven bound.
        """
        ...


class GeneralPlanner:
    """A planner for every objective, under any constraints."""

    def keeps(self, constraint: Constraint) -> bool:
        """Whether its plans keep a constraint.

        Args:
            constraint: Any.

        Returns:
            True.
        """
        return True

    def accepts(self, problem: Problem) -> bool:
        """Whether it maximises the objective of a problem.

        Args:
            problem: Any.

        Returns:
            True.
        """
        return True


def as_horizon(horizon: int) -> int:
    rounds = as_count("horizon", horizon)
    if rounds > MAX_HORIZON:
        raise LimitError(f"horizon must be at most {MAX_HORIZON:.0e}, but is {rounds:,}.")
    return rounds


def check_reward_size(problem: Problem) -> None:
    with np.errstate(over="ignore", invalid="ignore"):
        size = problem.round_scale + abs(problem.offset) / max(problem.horizon, 1)
    if not size <= MAX_REWARD:
        raise LimitError(
            f"A round's reward must be at most {MAX_REWARD:.0e} in size, but can reach {size:.3g}. "
            "Use larger units for the rewards or the levers."
        )


def _without_trailing_zeros(terms: Floats) -> Floats:
    used = np.flatnonzero(terms.any(axis=tuple(range(1, terms.ndim))))
    return terms[: used[-1] + 1 if len(used) else 0]
