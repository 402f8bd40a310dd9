"""Fitting the model of `learn` to all the units of a study, and which rewards it learns from."""

import logging
from dataclasses import replace

import numpy as np

from latent_bandits.advice.model_options import ModelOptions
from latent_bandits.base.arrays import Bools, Floats
from latent_bandits.base.errors import InputError, LimitError
from latent_bandits.base.seeds import stream
from latent_bandits.estimation.fit import named_estimator
from latent_bandits.estimation.outliers import row_kinds
from latent_bandits.estimation.predictor import Levels, Predictor
from latent_bandits.estimation.season import Season
from latent_bandits.estimation.stored import predictor_record
from latent_bandits.formats.names import ColumnsRecord
from latent_bandits.formats.study import PooledFitRecord
from latent_bandits.model.terms.lag_design import LagDesign, signals_of
from latent_bandits.study.notices import findings, last_change
from latent_bandits.study.panel import BUILT_IN_CONTROLS, Panel
from latent_bandits.study.rounds import OWN_NAME, SHIFT, WILD, Finding
from latent_bandits.study.settings import Settings
from latent_bandits.study.units.pooled_fit import NO_FIT
from latent_bandits.study.units.thompson import PooledThompson
from latent_bandits.tables.sizes import MAX_CONTROLS

# An action is barren after this many rewards of 0, in which the others would have earned this many times.
_LEAST_BARREN, _LEAST_MISSED = 30, 15
# How rewards move as units start from rest shows the long lags, which a steady policy hides.
_RESTED = 14
_SAMPLED_ROUNDS = 1000
_LOG = logging.getLogger("latent_bandits")


def check_fit_size(settings: Settings, lags: int | None) -> None:
    """Refuse a model that could outgrow a fit, as its controls gain words and its years show a season."""
    year = None if settings.clock is None else settings.clock.rounds_a_year
    season = Season.of(year, np.array([0, settings.horizon or 2**62]))
    controls = (MAX_CONTROLS if settings.columns.controls else BUILT_IN_CONTROLS) + season.width
    LagDesign((True,) * len(settings.vocabulary.names), lags or 1, controls=controls).check_size()


def lags_to_fit(settings: Settings) -> int | None:
    """Settings cannot be changed, so where a file has more lags than a fit takes, the fit chooses them."""
    if (lags := PooledThompson.of(settings.policy_settings).lags) is not None:
        try:
            check_fit_size(settings, lags)
        except LimitError:
            _LOG.warning("The setting lags=%d is more than a fit takes, so the fit chooses the lags.", lags)
            return None
    return lags


def learnt_from(settings: Settings, panel: Panel) -> tuple[Panel, list[Finding]]:
    """The rounds without the rewards that are wild or older than the last change of effects, and why."""
    found = [own for own in findings(settings, panel) if own.cause != SHIFT]
    rewards = np.where(panel.numbers < last_change(found), np.nan, panel.rewards)
    for wild in (own for own in found if own.cause == WILD):
        rows = panel.rows_of(wild.series)
        rewards[rows][panel.numbers[rows] == wild.number] = np.nan
    return replace(panel, rewards=rewards), found


def informative_rounds(settings: Settings, panel: Panel) -> int:
    """The rounds with a reward. Those of added logs count if they moved every lever."""
    own, rewarded = panel.own(settings), panel.rewarded
    logged = panel.actions[rewarded & ~own]
    logs_count = len(logged) > 0 and bool(np.ptp(logged, axis=0).all())
    return len(np.unique(panel.numbers[rewarded & (own | logs_count)]))


def barren_rounds(panel: Panel) -> Bools:
    """Those whose action rules out any reward, as no message rules out a click. Chance does not explain it.

    Under a link that would take an endless effect, so the model is of the other rounds alone.
    """
    kinds, earned = row_kinds(panel.actions), np.nan_to_num(panel.rewards) != 0
    told, paid = (np.bincount(kinds, rounds) for rounds in (panel.rewarded, earned))
    usual = paid.sum() / max(told[paid > 0].sum(), 1)
    return np.asarray(((paid == 0) & (told >= _LEAST_BARREN) & (usual * told > _LEAST_MISSED))[kinds])


def fitted(settings: Settings, panel: Panel) -> tuple[str, list[Finding]]:
    """The model as JSON, which is null while the rewards are too few, and what it did not learn from."""
    panel, passed_over = learnt_from(settings, panel)
    rounds, barren = informative_rounds(settings, panel), barren_rounds(panel)
    barren_actions = panel.actions[barren][np.unique(row_kinds(panel.actions[barren]), return_index=True)[1]]
    panel = replace(panel, rewards=np.where(barren, np.nan, panel.rewards))
    if not len(panel := panel.up_to_last_rewards().with_absences(settings, _RESTED)):
        return NO_FIT, passed_over
    book, estimator = panel.logbook(settings), named_estimator(lags=lags_to_fit(settings), link=settings.link)
    try:
        fit = estimator.fit(
            book.log, book.vocabulary.names, ModelOptions(effect_by=settings.effect_by).knowledge(book)
        )
    except LimitError as error:
        _LOG.warning("The study plays at random, since its model is too large. %s", error)
        return NO_FIT, passed_over
    except InputError:  # too few rewards, no click yet, or no lever has moved
        return NO_FIT, passed_over
    assert fit.predictor is not None
    assert fit.diagnostics is not None
    passed_over += [
        Finding(panel.names[panel.series[row]], int(panel.numbers[row]), WILD) for row in fit.diagnostics.wild
    ]
    own = fit.predictor.own
    last = np.flatnonzero(np.diff(own.units, append=-1))
    record = PooledFitRecord(
        predictor=predictor_record(
            replace(fit.predictor, own=Levels(own.units[last], own.times[last], own.values[last]))
        ),
        lags=fit.predictor.design.lags,
        terms=tuple(sorted(fit.predictor.design.terms)),
        columns=ColumnsRecord.like(book.columns),
        labels=book.layout.labels,
        unit_names=tuple(book.unit_names or [OWN_NAME]),
        first_round=int(panel.numbers.min()),
        last_round=book.layout.last_round,
        rounds=rounds,
        rewards=int(panel.rewarded.sum()),
        doubt=_doubt(settings, fit.predictor, barren_actions),
        barren=barren_actions.tolist(),
    )
    return record.model_dump_json(), passed_over


def _doubt(settings: Settings, predictor: Predictor, barren: Floats) -> float:
    """Over random play, in the rounds that can earn. It is at most 1."""
    design, coding = predictor.design, predictor.coding
    actions = settings.action_set().sample(design.lags + _SAMPLED_ROUNDS, stream(0))
    earning = design.lags + np.flatnonzero(~(actions[design.lags :, None] == barren).all(axis=2).any(axis=1))
    if len(earning) < 2:
        return 1.0
    # Controls vary too, since an effect that they turn round is an effect.
    controls = stream(1).standard_normal((len(actions), design.controls))
    coded = coding.signals(actions)[:, :-1]
    steady = np.broadcast_to(coded.mean(axis=0), coded.shape)
    rows = design.rows(signals_of(coded, controls), earning) - design.rows(
        signals_of(steady, controls), earning
    )
    error = float(np.var(rows @ predictor.factor, axis=0).sum())
    return error / max(float(np.var(rows @ predictor.coefficients)), error, 1e-300)
