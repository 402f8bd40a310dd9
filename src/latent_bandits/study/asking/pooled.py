"""Thompson sampling for many units: each plans on draws of its own from the pooled model."""

from collections.abc import Sequence

import numpy as np

from latent_bandits.base.arrays import Floats, Ints
from latent_bandits.estimation.closures import closed
from latent_bandits.planning.receding.lookahead import Lookahead, steps_for
from latent_bandits.planning.receding.viability import Viability
from latent_bandits.study.asking.cohort import USUAL_ROUNDS, Cohort
from latent_bandits.study.asking.conditions import Conditions
from latent_bandits.study.learning.pooled_fit import PooledFit

_DRAWS = 4
# A draw's width, as a share of the posterior's. What one unit shows of the shared effects serves all, so
# those start wide. Its own effects serve it alone, and the more rewards there are, the less they are tried.
_SHARED_WIDTHS, _FULL_WIDTH_ROUNDS = (0.3, 1.2), 50
_OWN_WIDTHS, _FULL_WIDTH_REWARDS = (0.2, 0.6), 600


def best_shares(
    fit: PooledFit,
    cohort: Cohort,
    members: Ints,
    number: int,
    conditions: Conditions,
    viability: Viability,
    generators: Sequence[np.random.Generator],
) -> Floats:
    """For each member and action, the share of the member's draws under which a best plan starts with it."""
    predictor, record, levers = fit.predictor, fit.record, cohort.actions.shape[1]
    design, coding, steps = predictor.design, predictor.coding, lookahead_steps(fit, cohort)
    units = fit.units_of([cohort.units[member].name for member in members])
    draws = _draws(fit, units, generators)

    times = number - record.first_round + np.arange(steps)
    controls = _coming_controls(fit, cohort, members, number, conditions, steps)
    flat, flat_times = controls.reshape(len(members) * steps, -1), np.tile(times, len(members))
    coded = coding.signals(np.zeros((len(flat), levers)), flat, flat_times)[:, levers + 1 :]
    _, now, then = design.columns
    by_control = np.zeros((*draws.shape[:2], coded.shape[1], levers + 1))
    by_control[..., then[then > levers] - levers - 1, now[then > levers]] = draws[..., then > levers]
    linear = coded.reshape(len(members), 1, steps, -1) @ by_control
    linear[..., -1] += predictor.levels(units.repeat(steps), flat_times).reshape(len(members), 1, steps)

    usual = np.column_stack([predictor.usual[units], np.ones(len(units))])
    played = cohort.played(members, number, design.lags).reshape(-1, levers)
    rest = cohort.settings.rest()
    history = coding.signals(np.where(np.isnan(played), rest, played)).reshape(len(members), design.lags, -1)
    if rest.any():
        history = np.where(np.isnan(played[:, 0]).reshape(len(members), -1, 1), usual[:, None], history)
    lookahead = Lookahead(
        signals=coding.signals(cohort.actions),
        costs=cohort.actions @ cohort.settings.costs_in_reward,
        earns=np.array([tuple(action) not in record.barren for action in cohort.actions.tolist()]),
        curve=predictor.link.name,
        tensors=design.tensor(draws),
        linear=linear,
        history=history,
        usual=usual,
        opened=~closed(predictor.closures, flat).reshape(len(members), steps),
    )
    best = lookahead.best(viability, cohort.rounds_left(number))
    return np.asarray((best[..., None] == np.arange(len(cohort.actions))).mean(axis=1))


def lookahead_steps(fit: PooledFit, cohort: Cohort) -> int:
    return steps_for(max(fit.record.lags, cohort.span))


def _draws(fit: PooledFit, units: Ints, generators: Sequence[np.random.Generator]) -> Floats:
    """Coefficients of shape (units, draws, unknowns). Even the shared ones are drawn anew for each unit."""
    predictor, effects = fit.predictor, fit.predictor.unit_effects
    shared, own = predictor.factor.shape[1], effects.basis.shape[1]
    normals = np.array([generator.standard_normal((_DRAWS, shared + own)) for generator in generators])
    normals[..., :shared] *= np.clip((_FULL_WIDTH_ROUNDS / max(fit.record.rounds, 1)) ** 2, *_SHARED_WIDTHS)
    normals[..., shared:] *= np.clip(np.sqrt(_FULL_WIDTH_REWARDS / fit.record.rewards), *_OWN_WIDTHS)
    deviations = (
        effects.deviations[units, None] + np.sqrt(effects.variances[units, None]) * normals[..., shared:]
    )
    return np.asarray(
        predictor.coefficients + normals[..., :shared] @ predictor.factor.T + deviations @ effects.basis.T
    )


def _coming_controls(
    fit: PooledFit, cohort: Cohort, members: Ints, number: int, conditions: Conditions, steps: int
) -> Floats:
    """Of shape (members, steps, controls). An unknown one is the unit's usual, or else everyone's."""
    values = cohort.controls(members, number, conditions, steps)
    rounds = values.shape[1]
    given = fit.given_controls(values.reshape(len(members) * rounds, -1)).reshape(len(members), rounds, -1)
    seen = given[:, : USUAL_ROUNDS + 1]
    with np.errstate(invalid="ignore"):
        usual = np.nansum(seen, axis=1, keepdims=True) / np.isfinite(seen).sum(axis=1, keepdims=True)
    coming = np.where(np.isnan(given[:, USUAL_ROUNDS:]), usual, given[:, USUAL_ROUNDS:])
    calendar = fit.calendar_controls(number + np.arange(steps))
    every = np.concatenate([coming, np.broadcast_to(calendar, (len(members), *calendar.shape))], axis=2)
    coding = fit.predictor.coding
    return np.where(np.isnan(every), coding.centres[coding.levers :], every)
