"""The rules that span rounds: checking a held-out schedule, and bringing a block within them.

A block is the start of a longer plan, so that the rounds after it can keep the rules too.
"""

from collections.abc import Sequence

import numpy as np

from latent_bandits.base.arrays import Floats
from latent_bandits.base.errors import InfeasibleError, InputError
from latent_bandits.base.formatting import quoted
from latent_bandits.base.seeds import stream
from latent_bandits.model.response import Response
from latent_bandits.planning.auto import Replanner
from latent_bandits.planning.nearest import closeness
from latent_bandits.planning.planners import solve
from latent_bandits.planning.problem import Problem
from latent_bandits.rules.constraints import MAX_SPAN, Total
from latent_bandits.rules.limits import off_levels
from latent_bandits.rules.pacing import RemainingRules
from latent_bandits.rules.spanning import constraints_of, counted_history, longest_span, step_rules
from latent_bandits.study.data.panel import PanelData
from latent_bandits.study.data.rounds import OWN, Round
from latent_bandits.study.data.settings import StudySettings

_LEAST_LOOKAHEAD, _PATIENCE, _EFFORT = 42, 0.05, 0.1


def check_holdout_schedule(settings: StudySettings, cycle: Floats) -> None:
    """Refuse actions that break a rule as they are played over and over. Without an end, any total would."""
    played = np.resize(cycle, (settings.horizon or 2 * (len(cycle) + MAX_SPAN), cycle.shape[1]))
    for rule in constraints_of(
        settings.own_rules, settings.vocabulary, settings.limits.costs, settings.rest(), open_ended=True
    ):
        if (settings.horizon or not isinstance(rule, Total)) and rule.violation(played):
            raise InputError(
                f"holdout_schedule, played over and over, breaks the rule {quoted(rule)}. Change one of them."
            )


def within_rules(
    settings: StudySettings,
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
    settings = settings.model_copy(update={"rules": tuple(settings.binding(settings.rules))})
    allowed, generator = settings.action_set(), stream(settings.seed, 4, first)
    off = off_levels(allowed.levels)
    own = [known for known in rounds if known.series == OWN]
    played = np.reshape([known.action for known in own], (len(own), allowed.levers))
    history = counted_history((known.number for known in own), played, first, off, settings.rules)
    if len(history) and (stepped := list(step_rules(settings.rules))):
        history[-1, stepped] = settings.footing(history[-1:], np.array([own[-1].number]))[0, stepped]
    horizon = len(proposed) + max(_LEAST_LOOKAHEAD, 2 * longest_span(settings.rules))
    panel = PanelData.of(settings, own)
    sums = np.column_stack([panel.actions, panel.spends(settings)])[panel.own(settings)].sum(axis=0)
    used = [float(rule.used(sums)) for rule in settings.rules if rule.is_total]
    every = constraints_of(settings.rules, settings.vocabulary, settings.limits.costs, off)
    rules = RemainingRules(every, allowed, used, first, settings.horizon)
    horizon = min(horizon, rules.rounds_left or horizon)
    if response is None:
        # Rounds weigh in at random, so that those which give way to a rule are random too.
        target, shares = np.resize(proposed, (horizon, allowed.levers)), generator.uniform(0.1, 1, horizon)
        if first_matters:
            shares[0] = target.size * max(map(len, allowed.levels)) ** 2
        objective = closeness(target, allowed, shares)
    else:
        objective = Problem.of(response, horizon, allowed, history).coded.objective

    refusal, planner = None, Replanner((), _EFFORT, _PATIENCE)
    for constraints in rules.strictest_first(horizon):
        problem = Problem.of_objective(objective, allowed).with_constraints(constraints, history)
        try:
            return solve(planner, problem, generator).sequence.expand(0, len(proposed))
        except InfeasibleError as error:
            refusal = error
    assert refusal is not None
    raise InfeasibleError(f"Nothing can be issued for {settings.label(first)}. {refusal}", refusal.conflict)
