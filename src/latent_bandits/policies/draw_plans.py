"""Planning on one draw after another, with the best few cycles kept between them."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from latent_bandits.base.arrays import Floats
from latent_bandits.estimation.online.draws import Draw
from latent_bandits.model.action_sets import ActionSet
from latent_bandits.model.lags import tail_sums
from latent_bandits.model.response import Response
from latent_bandits.model.sequence import ActionSequence
from latent_bandits.planning.periodic.planner import Periodic
from latent_bandits.planning.problem import Problem

ENDLESS = 10**9
_KNOWN_CYCLES = 4
# A trial lasts until its mean reward is known to half of what is in doubt. With many levers, each trial
# settles so little that it lasts at least a share of a full block, which grows with the levers.
_SHORTEST_TRIAL, _TRIAL_PRECISION, _TRIAL_SHARE_A_LEVER = 4, 4.0, 1 / 32
# Two plans are compared over this many blocks, and over the rounds that it takes to change over.
_LOOKAHEAD, _SETTLING = 1.5, 40
# The share of thorough searches, and the rounds by which each kind of search has its full effort.
_THOROUGH_SHARE, _THOROUGH_ROUNDS, _QUICK_ROUNDS = 0.15, 2e4, 2e6
_LEAST_EFFORT, _SLOW = 0.02, 200
# A memory ends where this share of the carry-over is left.
_FORGOTTEN, _LEAST_MEMORY = 0.03, 16


class PlanTraits(NamedTuple):
    """What a draw says of its plan.

    Attributes:
        memory: How many past actions must agree for two rounds to earn about the same.
        time_constant: The rounds that most of the carry-over takes.
        gain: What the plan earns a round over the mean action.
        noise: The standard deviation of a reward.
    """

    memory: int
    time_constant: int
    gain: float
    noise: float


class Planned(NamedTuple):
    """The plan for a draw, and the `rounds` for which to play it."""

    sequence: ActionSequence
    rounds: int
    traits: PlanTraits


class DrawPlanner:
    """Follows one run.

    Attributes:
        cycles: The best few that are known, with the best under the posterior's mean first.
    """

    def __init__(self, action_set: ActionSet, cycles: list[Floats]) -> None:
        self._action_set, self.cycles = action_set, cycles

    def plan(
        self, draw: Draw, played: Floats, rows: int, longest: int, generator: np.random.Generator
    ) -> Planned:
        """The best for the draw after the actions `played`, or the present cycle if changing does not pay."""
        action_set, history = self._action_set, played[-draw.response.lags :]
        known = np.reshape([draw.weights(cycle) for cycle in self.cycles], (-1, len(draw.mean)))
        start = self.cycles[(known @ draw.drawn).argmax()] if self.cycles else None
        problem = Problem.of(draw.response, ENDLESS, action_set, history)
        tail = tail_sums(
            np.abs(draw.response.markov).sum(axis=(1, 2)) + np.abs(draw.response.additive[1:]).sum(axis=1)
        )
        finest, memory, time_constant = (
            int(np.count_nonzero(tail > share * tail[0]))
            for share in (1 / (100 + rows), _FORGOTTEN, 1 / math.e)
        )
        # The longer the run or the memory, the more a better plan is worth. What a search finds stays known.
        effort = max(rows / _QUICK_ROUNDS, _LEAST_EFFORT)
        if generator.random() < max(_THOROUGH_SHARE, time_constant / _SLOW):
            effort = max(rows / _THOROUGH_ROUNDS, min(time_constant, rows / 4) / _SLOW, effort)
        planner = Periodic(
            min(effort, 1.0), None if start is None else ActionSequence.tiled(start, len(start))
        )
        # The search, whose time grows fast with the lags, only proposes. All the lags then decide.
        plan = planner.solve(problem.cut(max(min(finest, max(memory, 2 * _SETTLING)), 1)), generator).sequence
        if self.cycles:
            last_turn = played[-len(self.cycles[(known @ draw.mean).argmax()]) :]
            if action_set.contains(last_turn).all():
                worth = partial(_worth, problem, draw.response, history, _LOOKAHEAD * longest, memory)
                plan = max(ActionSequence.tiled(last_turn, ENDLESS), plan, key=worth)
        gain = abs(problem.rate(plan.cycle) - problem.rate(action_set.mean[None]))
        gain += 1e-8 * problem.round_scale + 1e-290
        doubt = max(self._remember(plan.cycle, known, draw), float(gain) / ENDLESS)
        rounds = max(
            _TRIAL_PRECISION * float(draw.noise_variance) / doubt / doubt,
            _SHORTEST_TRIAL,
            _TRIAL_SHARE_A_LEVER * action_set.levers * longest,
            # A slow state has not answered before then, and half a round's gain is not worth another draw.
            time_constant,
            gain / 2 / doubt,
        )
        traits = PlanTraits(
            max(memory, _LEAST_MEMORY), max(time_constant, 1), gain, math.sqrt(draw.noise_variance)
        )
        return Planned(plan, int(min(rounds, longest)), traits)

    def _remember(self, cycle: Floats, known: Floats, draw: Draw) -> float:
        """Add a cycle to the best few known, and say how much is in doubt between it and their best."""
        weights, ranked = draw.weights(cycle), np.argsort(-known @ draw.mean, kind="stable")
        change = weights - (known[ranked[0]] if len(known) else weights)
        tolerance = 1e-6 * np.abs(weights).max()
        others = [self.cycles[place] for place in ranked if np.abs(known[place] - weights).max() > tolerance]
        self.cycles = others[:_KNOWN_CYCLES]
        self.cycles.insert(int(change @ draw.mean < -tolerance * np.abs(draw.mean).max()), cycle)
        return max(float(change @ (draw.drawn - draw.mean)), float(draw.errors(change[None])[0]))


def _worth(
    problem: Problem, response: Response, history: Floats, rounds: float, memory: int, plan: ActionSequence
) -> float:
    """What a plan earns over `rounds` and a little longer, so that changing over to it has its price."""
    rate, settling = problem.rate(plan.cycle), max(memory, _SETTLING)
    surplus = np.cumsum(response.rewards(plan.expand(0, 2 * settling), history) - rate)
    return float(surplus[settling:].mean() + rate * (rounds + settling))
