"""Bringing a policy's block within the rules that span rounds, after what was already played.

A block is the start of a longer plan, so that the rounds after it can keep the rules too.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from latent_bandits.base.arrays import Floats
from latent_bandits.base.deadline import Deadline
from latent_bandits.base.errors import InfeasibleError
from latent_bandits.base.seeds import as_entropy, stream
from latent_bandits.model.action_sets import ActionSet
from latent_bandits.model.response import Response
from latent_bandits.planning.coded import CodedProblem, Options, Rulebook
from latent_bandits.planning.constrained.solving import by_either
from latent_bandits.planning.objective import Objective
from latent_bandits.planning.problem import Problem
from latent_bandits.rules.constraints import Constraint, Fixed, Total, check_kept
from latent_bandits.rules.limits import off_levels
from latent_bandits.rules.spanning import constraints_of, counted_history
from latent_bandits.study.rounds import OWN, Round
from latent_bandits.study.settings import Settings

_LEAST_LOOKAHEAD, _PATIENCE, _EFFORT = 42, 0.05, 0.1


def within_rules(
    settings: Settings,
    rounds: Sequence[Round],
    first: int,
    proposed: Floats,
    response: Response | None,
    *,
    first_matters: bool = False,
) -> Floats:
    """The best actions from round `first` under `response`, or without one, those nearest to `proposed`.

    If `first_matters`, the later rounds all give way before the first does.
    """
    allowed, generator = settings.action_set(), stream(settings.seed, 4, first)
    options, off = Options.of(allowed), off_levels(allowed.levels)
    own = [known for known in rounds if known.series == OWN]
    played = np.reshape([known.action for known in own], (len(own), allowed.levers))
    history = counted_history((known.number for known in own), played, first, off)
    gentle = [rule.lever for rule in settings.rules if rule.kind == "max_step" and rule.lever is not None]
    if len(history):  # over a gap, such a lever has stayed where it was
        history[-1, gentle] = played[-1, gentle]

    spans = [rule.numbers[-1] for rule in settings.rules if not rule.is_total and rule.kind != "max_step"]
    horizon = len(proposed) + int(max(_LEAST_LOOKAHEAD, 2 * max(spans, default=0)))
    spent = played[[not known.is_logged(settings) for known in own]].sum(axis=0)
    rules = _Rules(settings, allowed, spent, first)
    horizon = min(horizon, rules.rounds_left or horizon)
    if response is None:
        objective = _closeness(
            np.resize(proposed, (horizon, allowed.levers)), allowed, generator, first_matters
        )
    else:
        objective = Problem.of(response, horizon, allowed, history).coded.objective

    refusal = None
    for constraints in rules.strictest_first(horizon, gentle):
        task = CodedProblem(objective, Rulebook(constraints, options, horizon, history))
        try:
            actions = task.actions(
                by_either(task, as_entropy(generator), Deadline(), _PATIENCE, _EFFORT).chosen
            )
        except InfeasibleError as error:
            refusal = error
        else:
            check_kept("the study", actions, constraints, history)
            return actions[: len(proposed)]
    assert refusal is not None
    raise InfeasibleError(f"Nothing can be issued for {settings.label(first)}. {refusal}", refusal.conflict)


def _closeness(
    proposed: Floats, allowed: ActionSet, generator: np.random.Generator, first_matters: bool
) -> Objective:
    """Rounds weigh in at random, so that those which give way to a rule are random too."""
    spans = np.ptp(allowed.bounds, axis=0)
    weights, shares = 1 / np.where(spans > 0, spans, 1) ** 2, generator.uniform(0.1, 1, len(proposed))
    if first_matters:
        shares[0] = proposed.size * max(map(len, allowed.levels)) ** 2
    nothing = np.zeros((0, len(weights), len(weights)))
    return Objective.quadratic(nothing, -np.diag(weights), 2 * shares[:, None] * weights * proposed, shares)


class _Rules:
    """The rules as they bear on the rounds from `first`, once each lever has `spent` so much."""

    def __init__(self, settings: Settings, allowed: ActionSet, spent: Floats, first: int) -> None:
        self._allowed, self._spent, self._first, self._end = allowed, spent, first, settings.horizon
        every = constraints_of(
            settings.rules, settings.vocabulary, settings.limits.costs, off_levels(allowed.levels)
        )
        self._totals = [own for own in every if isinstance(own, Total)]
        self._others = [own for own in every if not isinstance(own, Total)]

    @property
    def rounds_left(self) -> int | None:
        """Without a horizon, a study lasts while its totals pay for the cheapest action."""
        if self._end is not None:
            return self._end - self._first
        lasting = (
            self._unspent(total) / least for total in self._totals if (least := self._least(total)) > 0
        )
        return min((max(int(rounds + 1e-9), 1) for rounds in lasting), default=None)

    def strictest_first(self, horizon: int, gentle: list[int]) -> Iterator[list[Constraint]]:
        """For the next `horizon` rounds: with the totals paced, and then as they stand."""
        # A lever that moves gently comes to rest, so that the next plan is not forced to spend.
        resting = np.full((horizon, self._allowed.levers), np.nan)
        resting[-1, gentle] = self._allowed.bounds[0][gentle]
        goes_on = horizon != self.rounds_left and len(self._totals) + len(self._others) > len(gentle)
        ending = [Fixed(resting)] if gentle and goes_on else []
        for paced, last in ((True, ending), (False, ending), (False, [])):
            yield [*(self._limited(total, horizon, paced) for total in self._totals), *self._others, *last]

    def _limited(self, total: Total, horizon: int, paced: bool) -> Total:
        least, end = self._least(total), self._end or self._first + horizon
        spare = self._unspent(total) - least * (end - self._first)
        if spare <= 0:
            # Where the user has overspent, the cheapest action is still issued if it costs nothing.
            spare *= least > 0
        elif paced:
            assert total.at_most is not None
            for_later = (total.at_most - least * end) * (end - self._first - horizon) / end
            spare = max(spare - for_later, 0.0)
        return replace(total, at_most=least * horizon + spare)

    def _least(self, total: Total) -> float:
        """What the cheapest action adds to it."""
        weights = np.asarray(total.weights)
        return float(self._allowed.best_for(-weights[None])[0] @ weights)

    def _unspent(self, total: Total) -> float:
        assert total.at_most is not None
        return float(total.at_most - self._spent @ np.asarray(total.weights))
