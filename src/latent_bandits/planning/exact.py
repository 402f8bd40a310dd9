"""The exact planner: Viterbi until the table repeats, and from there a cycle."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from latent_bandits.base import progress
from latent_bandits.base.arrays import Ints
from latent_bandits.base.checks import as_count, as_number
from latent_bandits.base.deadline import Deadline
from latent_bandits.base.errors import LimitError
from latent_bandits.base.seeds import Seed
from latent_bandits.model.sequence import ActionSequence, shortest_cycle
from latent_bandits.planning.bounds.termwise import remainder_bound, termwise_bound
from latent_bandits.planning.constrained.solving import by_table
from latent_bandits.planning.problem import GeneralPlanner, Problem, Solution
from latent_bandits.planning.trellis import Trellis

MAX_STATES = 2**24
MAX_ROUND_WORK = 2**28
MAX_PAIRS = 2**24
_SYSTEM_STATES = 2**20
_FIRST_ATTEMPT = 256
_SECONDS_PER_ADDITION, _SECONDS_PER_ROUND = 4e-10, 1e-5


@dataclass(frozen=True)
class Exact(GeneralPlanner):
    """Dynamic programming over the last L actions, at a cost that stops growing with the horizon.

    A round is a max-plus linear map, so the table of values soon repeats up to a constant, and the plan is
    head + cycle × repeats + tail. Near-ties between cycles can delay that without end, so the search is
    capped; the plan then comes with the bound V_{t+kc} ≤ V_t + k · max(V_{t+c} - V_t).

    Under constraints, the table also holds the state of each rule and the amounts spent, and runs through
    every round.

    Args:
        lags: Plan on this many lags, and add the most that the others can give to the bound. By default a
            response is taken whole, and a system is cut at 2²⁰ states.
        effort: Scales the cap on the rounds that are run while the table does not repeat.

    Raises:
        InputError: `lags` is not a whole number of at least 0, or `effort` is not above 0.
    """

    name: ClassVar[str] = "exact"
    lags: int | None = None
    effort: float = 1.0

    def __post_init__(self) -> None:
        if self.lags is not None:
            as_count("lags", self.lags)
        as_number("effort", self.effort, 0, strict=True)

    def accepts(self, problem: Problem) -> bool:
        """Whether it maximises the objective of a problem.

        Args:
            problem: Any.

        Returns:
            True, unless the objective has a curve of a level that builds up, which the table does not hold.
        """
        return problem.objective is None or not problem.objective.saturations

    def solve(self, problem: Problem, seed: Seed = 0, time_limit: float | None = None) -> Solution:
        """Find the best plan, or one near it if the cap, the time limit or `lags` cuts the search short.

        Args:
            problem: What to maximise.
            seed: Unused, since nothing is random.
            time_limit: Seconds after which to return the best plan so far. None is no limit.

        Returns:
            The plan with a bound, which equals its value if it is proven optimal.

        Raises:
            InfeasibleError: No plan keeps the constraints.
            LimitError: There are more than 4,096 actions, 2²⁴ states (actions^lags) or 2²⁸ states × actions.
                Under constraints, the table has more than 2²³ edges or would take over two minutes.
        """
        deadline = Deadline(time_limit)
        if not problem.is_plain:
            cut = problem.endless and self.lags is None
            return by_table(problem.coded, self.lags, deadline, cut=cut).solution(problem.coded)
        if problem.horizon == 0:
            return Solution(np.zeros((0, problem.levers)), problem.offset)
        lags = problem.lags if self.lags is None else min(int(self.lags), problem.lags)
        if problem.endless and self.lags is None:
            lags = min(lags, max(lags_within(problem, _SYSTEM_STATES), 1))
        short = problem.cut(lags)
        _check_size(short)
        limit = min(self.effort * min(max(2**32 // _round_work(short), 600), 50_000), problem.horizon)
        hurried = False
        if time_limit is not None:
            # Skipping the repeats can take as many rounds again, and tracing back takes a few more.
            round_seconds = predicted_seconds(short.with_horizon(1))
            affordable = time_limit / (4 * round_seconds)
            limit, hurried = min(limit, affordable), affordable < limit
            deadline = Deadline(max(time_limit - 12 * round_seconds, 0))
        with progress.task("Planning"):
            search = _Search(short, int(limit), deadline)
            sequence, bound = search.run()
        cut_short = (hurried or deadline.passed) and bound > search.value + short.tolerance
        return Solution(sequence, bound + remainder_bound(problem, lags), cut_short=cut_short)


def _round_work(problem: Problem) -> int:
    """The additions in one round of the recursion."""
    return int(problem.action_set.size ** (max(problem.lags, 1) + 1))


def predicted_seconds(problem: Problem) -> float:
    """About how long `Exact` takes if the table repeats as soon as usual. Infinite past its limits."""
    if not _fits(problem.action_set.size, max(problem.lags, 1)):
        return math.inf
    rounds = min(problem.horizon, _FIRST_ATTEMPT + len(problem.opening) + len(problem.closing))
    return rounds * (_round_work(problem) * _SECONDS_PER_ADDITION + _SECONDS_PER_ROUND)


def lags_within(problem: Problem, states: int) -> int:
    """The most lags that the planner can hold in `states` states."""
    actions, lags = max(problem.action_set.size, 2), 0
    while _fits(actions, lags + 1) and actions ** (lags + 1) <= states:
        lags += 1
    return lags


def _fits(actions: int, lags: int) -> bool:
    states = actions**lags
    return bool(states <= MAX_STATES and states * actions <= MAX_ROUND_WORK and actions**2 <= MAX_PAIRS)


def _check_size(problem: Problem) -> None:
    if predicted_seconds(problem) == math.inf:
        actions, lags = problem.action_set.size, max(problem.lags, 1)
        raise LimitError(
            f"exact takes at most 4,096 actions, 2^24 states (actions^lags) and 2^28 states × actions, but "
            f"{actions:,} actions and {lags} lags make 2^{lags * math.log2(actions):.4g} states. "
            "Use planner='periodic', or 'auto'."
        )


class _Search:
    """Runs the recursion, and skips the repeats when it can prove the result or must give up."""

    def __init__(self, problem: Problem, round_limit: int, deadline: Deadline) -> None:
        self.problem, self.deadline = problem, deadline
        self.trellis = Trellis(problem, deadline)
        self.steady_start = max(self.trellis.lags, len(problem.opening))
        self.steady_end = problem.horizon - len(problem.closing)
        self.round_limit = self.steady_start + max(round_limit, 2 * self.trellis.lags)
        self.best: ActionSequence | None = None
        self.value, self.bound = -math.inf, math.inf

    def run(self) -> tuple[ActionSequence, float]:
        trellis, horizon = self.trellis, self.problem.horizon
        next_attempt = self.steady_start + _FIRST_ATTEMPT
        while trellis.now < horizon:
            if self.deadline.passed:
                self._hand_in()
                break
            trellis.advance(self.steady_start if trellis.now < self.steady_start else horizon)
            if not self.steady_start < trellis.now < self.steady_end - trellis.lags:
                continue
            exhausted = trellis.now >= self.round_limit and horizon > 2 * self.round_limit
            if (start := self._repeat_start()) is not None:
                self._skip_repeats(start)
            elif exhausted or trellis.now >= next_attempt:
                self._skip_repeats(self._slowest_growth_start())
                next_attempt = 2 * trellis.now
            if (exhausted and self.best is not None) or self.bound - self.value <= self.problem.tolerance:
                break
        else:
            path, bound = self._finish(trellis, trellis.lags)
            self._offer(ActionSequence.listed(trellis.vectors[np.concatenate(path)]), bound)
        assert self.best is not None
        return self.best, self.bound

    def _repeat_start(self) -> int | None:
        """A stop whose table has just come back up to a constant, if there is one."""
        trellis, tolerance = self.trellis, 1e-13 * self.problem.round_scale
        period = trellis.suspected_period(self.steady_start, tolerance)
        if not period:
            return None
        start = trellis.stops[np.searchsorted(trellis.stops, trellis.now - period)]
        if trellis.now < start + period:
            trellis.advance(start + period)
        growth = trellis.table(trellis.now) - trellis.table(start)
        return start if np.ptp(growth) <= tolerance * period else None

    def _slowest_growth_start(self) -> int:
        """The stop that gives the tightest bound, though the table has not come back."""
        trellis = self.trellis
        table = trellis.table(trellis.now)

        def growth_rate(start: int) -> float:
            return float(trellis.gain(start) + (table - trellis.table(start)).max()) / (trellis.now - start)

        starts = [stop for stop in trellis.stops_in_memory()[-257:-1] if stop >= self.steady_start]
        return min(starts or [self.steady_start], key=growth_rate)

    def _skip_repeats(self, start: int) -> None:
        """Take the rounds since `start` as a period, and leave out as many whole periods as fit."""
        trellis, horizon = self.trellis, self.problem.horizon
        period = trellis.now - start
        skipped = (self.steady_end - trellis.now) // period
        growth = trellis.table(trellis.now) - trellis.table(start)
        ending = trellis.ending_at(horizon - skipped * period)
        if ending.now < ending.problem.horizon:
            return
        (state, tail), bound = self._finish(ending, trellis.now)
        bound += skipped * float(trellis.gain(start) + growth.max())
        self._offer(self._unwind(state, start, skipped + 1, tail), bound)
        if self.bound - self.value > self.problem.tolerance:
            # The end may favour the worse of two nearly tied cycles. The fastest state is on the better.
            self._offer_endless(trellis.state(int(growth.argmax())), start)

    def _hand_in(self) -> None:
        """Out of time: carry on the best path so far as a cycle."""
        trellis = self.trellis
        state = trellis.state(int(trellis.table(trellis.now).argmax()))
        path = trellis.vectors[np.concatenate(trellis.trace(state, trellis.now, trellis.lags))]
        settled = path[: max(len(path) - trellis.lags, trellis.lags)]
        cycles = (settled[-period:] for period in range(1, min(len(settled), 64) + 1))
        cycle = max(cycles, key=self.problem.rate)
        self._offer(ActionSequence.tiled(cycle, self.problem.horizon), termwise_bound(self.problem))

    def _finish(self, ending: Trellis, start: int) -> tuple[tuple[Ints, Ints], float]:
        """The best path of a trellis that has reached its end, traced back to `start`, and its value."""
        table = ending.table(ending.now)
        best = int(table.argmax())
        value = self.problem.offset + ending.gain() + float(table[best])
        return ending.trace(ending.state(best), ending.now, start), value

    def _unwind(self, state: Ints, start: int, periods: int, tail: Ints) -> ActionSequence:
        """Trace back through `periods` copies of the rounds since `start`, until the path meets itself."""
        trellis = self.trellis
        seen: dict[bytes, int] = {}
        states = [state]
        pieces: list[Ints] = []
        while len(pieces) < periods and state.tobytes() not in seen:
            seen[state.tobytes()] = len(pieces)
            state, piece = trellis.trace(state, trellis.now, start)
            states.append(state)
            pieces.append(piece)
        entry = seen.get(state.tobytes(), 0)
        loop = pieces[entry:]
        repeats, rest = divmod(periods - entry, len(loop))
        first_state = states[entry + rest] if rest else state
        opening = trellis.trace(first_state, start, trellis.lags)
        turn = trellis.vectors[np.concatenate(loop[::-1])]
        cycle = shortest_cycle(turn)
        return ActionSequence(
            head=trellis.vectors[np.concatenate([*opening, *loop[:rest][::-1]])],
            cycle=cycle,
            repeats=repeats * (len(turn) // len(cycle)),
            tail=trellis.vectors[np.concatenate([*pieces[:entry][::-1], tail])],
        )

    def _offer_endless(self, state: Ints, start: int) -> None:
        """Offer the cycle that `state` comes from, played up to the horizon."""
        periods = (self.problem.horizon - start) // (self.trellis.now - start)
        path = self._unwind(state, start, periods, state[:0])
        rest = ActionSequence.tiled(path.cycle, self.problem.horizon - len(path.head))
        self._offer(ActionSequence(path.head, path.cycle, rest.repeats, rest.tail), self.bound)

    def _offer(self, sequence: ActionSequence, bound: float) -> None:
        value = self.problem.value(sequence)
        if value > self.value:
            self.best, self.value = sequence, value
        self.bound = min(self.bound, bound)
