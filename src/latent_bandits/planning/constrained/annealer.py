"""Simulated annealing under constraints, with any curve, on every core."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from scipy import sparse

from latent_bandits.base import progress
from latent_bandits.base.arrays import Floats, Ints
from latent_bandits.base.deadline import Deadline
from latent_bandits.base.seeds import stream
from latent_bandits.base.threads import map_threads
from latent_bandits.model.links import CURVES
from latent_bandits.planning.coded import CodedProblem
from latent_bandits.planning.constrained import annealing_kernels as kernels
from latent_bandits.planning.constrained.annealing_kernels import Chain, Move, ObjectiveArrays, RuleArrays

# Each stage has a number of chains, which start from the best plans of the stage before. It has a share of
# the moves, and the rate of moves taken at a loss from which it cools.
_STAGES = ((8, 0.55, 0.02), (4, 0.2, 0.009), (2, 0.25, 0.005))
_SHORT_STAGES, _ONE_STAGE = ((2, 0.65, 0.02), (2, 0.35, 0.007)), ((2, 1.0, 0.02),)
_COLDEST = 3e-4
# The moves for each round and factor. A long plan gets fewer, once its work has passed `_AMPLE_WORK`.
_SWEEPS, _FEWEST_SWEEPS, _AMPLE_WORK = 25_000, 600, 4e7
_SLICE_WORK = 3e5
# How far the weight of a total can move in one run, in natural logarithms.
_PACE = 60.0


@dataclass(frozen=True, order=True)
class _Ranked:
    """The least is the best."""

    violation: float
    loss: float
    chosen: Ints = field(compare=False)


class ConstrainedAnnealer:
    """Searches one problem. Its results depend on the seed alone, and not on the number of cores."""

    def __init__(self, coded: CodedProblem, deadline: Deadline) -> None:
        self._coded, self._deadline = coded, deadline
        objective, options = coded.objective, coded.options
        self._unit = _typical_change(coded)
        built_up = np.zeros((len(objective.saturations), objective.lags + 1, len(objective.margins)))
        for weights, curve in zip(built_up, objective.saturations, strict=True):
            weights[: len(curve.weights), curve.lever] = curve.weights
        self._terms = ObjectiveArrays(
            curve=-1 if objective.is_quadratic else CURVES.index(objective.curve),
            paired=bool(objective.markov.any()),
            markov=np.array(objective.markov, order="C"),
            additive=np.array(objective.additive, order="C"),
            same_round=np.array(objective.same_round, order="C"),
            linear=np.array(objective.linear, order="C"),
            shares=objective.shares / self._unit,
            direct=np.ascontiguousarray(objective.direct / self._unit),
            prices=np.ascontiguousarray(objective.prices / self._unit),
            margins=np.array(objective.margins),
            edges=options.edges,
            actions=np.array(options.actions, order="C"),
            effective=np.array(options.effective, order="C"),
            built_up=built_up,
            saturations=np.reshape(
                [(own.size, own.half, own.steepness) for own in objective.saturations], (-1, 3)
            ),
        )
        self._rules, self._total_rows = _compiled(coded)
        levers = len(objective.margins)
        self._move_work = 1 + (levers / 4 if options.factors < levers else 0) + self._rules.span / 30
        if not objective.is_quadratic:
            self._move_work *= 1 + (objective.lags + 1) * (0.2 + 0.06 * levers * self._terms.paired)

    def search(self, starts: Sequence[Ints], seed: int, effort: float = 1.0) -> Ints | None:
        """The best plan found that keeps the rules, and is no worse than any of `starts` that does."""
        coded = self._coded
        places = coded.horizon * float(np.log2(np.diff(coded.options.edges)).sum())
        sweeps = np.clip(_AMPLE_WORK / self._move_work / max(places, 1), _FEWEST_SWEEPS, _SWEEPS)
        # A short search gains more from cooling slowly than from starting often.
        stages = _STAGES if effort * sweeps > _SWEEPS / 3 else _SHORT_STAGES if effort > 0.1 else _ONE_STAGE
        ranked = sorted(map(self._ranked, starts))
        with progress.task("Planning", 1) as advance:
            for stage, (chains, share, rate) in enumerate(stages if places else ()):
                moves = effort * share * sweeps * places / chains
                rates = np.geomspace(rate, _COLDEST, kernels.batches(moves))
                jobs = [(ranked[i % len(ranked)].chosen, stream(seed, stage, i)) for i in range(chains)]
                found = map_threads(partial(self._annealed, rates), jobs)
                ranked = sorted([*ranked, *map(self._ranked, found)])
                advance(share)
        return self.descended(ranked[0].chosen) if coded.rules.kept_by(ranked[0].chosen) else None

    def descended(self, start: Ints) -> Ints:
        """After giving each round and factor its best option in turn. `start` must keep the rules."""
        coded, best = self._coded, start
        for _ in range(10 * bool(coded.horizon)):
            chain = self._chain(best, stream(0))
            self._walk(chain, np.ones(kernels.batches(coded.horizon * len(coded.options))), in_order=True)
            if chain.numbers[kernels.BEST] <= 0 or not coded.rules.kept_by(chain.best):
                break
            best = chain.best
        return best

    def _ranked(self, chosen: Ints) -> _Ranked:
        rules = self._coded.rules
        broken = rules.excesses(chosen).clip(0) / rules.steps[rules.part_of_row]
        return _Ranked(float(broken.sum()), -self._coded.value(chosen), chosen)

    def _annealed(self, rates: Floats, job: tuple[Ints, np.random.Generator]) -> Ints:
        chain = self._chain(*job)
        chain.numbers[kernels.BEST] = -math.inf
        self._walk(chain, rates)
        chain.numbers[kernels.TEMPERATURE] /= 30
        self._walk(chain, np.full(len(rates) // 30 + 1, 1e-9))
        return chain.best if chain.numbers[kernels.BEST] > -math.inf else chain.chosen

    def _walk(self, chain: Chain, rates: Floats, in_order: bool = False) -> None:
        changes = kernels.most_changes(self._rules, chain.chosen.shape[1])
        places, rounds = changes * chain.played.shape[1], len(chain.predictors)
        move = Move(
            np.zeros((changes, 3), dtype=np.int64),
            np.zeros((places, 2), dtype=np.int64),
            np.zeros((places, 2)),
            np.zeros_like(chain.weights),
            np.zeros(rounds, dtype=np.int64),
            np.zeros(rounds, dtype=bool),
            np.zeros((rounds, 3 + len(chain.levels))),
        )
        step = kernels.batches(_SLICE_WORK / self._move_work)
        pace = float(np.clip(_PACE / max(len(rates), 1), 0.001, 0.1))
        for first in range(0, len(rates), step):
            if self._deadline.passed:
                break
            kernels.walk(
                self._terms, self._rules, chain, move, rates[first:][:step], pace, first if in_order else -1
            )

    def _chain(self, start: Ints, generator: np.random.Generator) -> Chain:
        objective, rules, horizon = self._coded.objective, self._coded.rules, self._coded.horizon
        actions, effective = self._coded.options.played(start)
        excesses = rules.excesses(start) / rules.steps[rules.part_of_row]
        overspent, excesses = np.split(excesses, [self._total_rows])
        predictors = objective.predictors(effective)
        return Chain(
            random=generator.integers(1, 2**63, 1, dtype=np.uint64),
            numbers=np.array([0, 0, 0.1, np.count_nonzero(excesses > 0), 0]),
            chosen=np.array(start, order="C"),
            best=np.array(start, order="C"),
            stale=np.zeros(horizon, dtype=bool),
            unsaved=np.zeros(horizon, dtype=np.int64),
            slopes=np.ascontiguousarray(objective.slopes(effective) / self._unit),
            played=np.ascontiguousarray(objective.padded(effective)),
            levels=objective.levels(objective.padded(effective)),
            predictors=predictors,
            means=objective.mean(predictors).copy(),
            scales=objective.scales(actions) / self._unit,
            overspent=overspent,
            weights=np.ones(len(overspent)),
            excesses=excesses,
        )


def _typical_change(coded: CodedProblem) -> float:
    """About what changing one lever in one round does, which is the unit of the temperature."""
    if not coded.horizon:
        return 1.0
    edges = coded.options.edges
    plans = stream(0).integers(edges[:-1], edges[1:], (4, coded.horizon, coded.options.factors))
    return float(np.ptp([coded.value(plan) for plan in plans])) / math.sqrt(plans[0].size) or 1.0


def _compiled(coded: CodedProblem) -> tuple[RuleArrays, int]:
    """With the number of limits on totals, which are the first rows."""
    rules, horizon = coded.rules, coded.horizon
    sums, amounts = len(rules.sums), (rules.amounts / rules.steps[:, None]).T
    total_rows = int(np.count_nonzero(rules.part_of_row < sums))
    rounds = horizon if rules.varies else 1
    columns = np.add.outer(np.arange(len(rules.amounts)) * horizon, np.arange(min(rounds, horizon)))
    weights = rules.matrix[:total_rows][:, columns.ravel()].toarray().reshape(total_rows, *columns.shape)
    totals = np.einsum("rmt,mo->tor", weights, rules.amounts) / rules.steps[rules.part_of_row[:total_rows]]
    sliding = sparse.csc_array(rules.matrix[total_rows:, sums * horizon :])
    compiled = RuleArrays(
        patterns=np.array(rules.patterns),
        allowed=rules.allowed,
        totals=np.ascontiguousarray(totals),
        amounts=np.ascontiguousarray(amounts[:, sums:]),
        starts=sliding.indptr.astype(np.int64),
        rows=sliding.indices.astype(np.int64),
        coefficients=sliding.data.astype(np.float64),
        span=max((part.span for part in rules.sliding), default=1),
    )
    return compiled, total_rows
