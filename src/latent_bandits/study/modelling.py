"""The model that `learn` would give for a study's rounds."""

from latent_bandits.advice.learn import model_of
from latent_bandits.advice.model import Model
from latent_bandits.advice.model_options import ModelOptions
from latent_bandits.base.errors import InputError
from latent_bandits.estimation.fit import named_estimator
from latent_bandits.study.panel import Panel
from latent_bandits.study.settings import Settings
from latent_bandits.study.units.fitting import lags_to_fit, learnt_from


def model_of_study(settings: Settings, panel: Panel) -> Model | None:
    """From the rewards that the pooled model learns from, if there is one. None while they are too few."""
    lags = None
    if settings.pools:
        lags, (panel, _) = lags_to_fit(settings), learnt_from(settings, panel)
    if not len(panel := panel.up_to_last_rewards() if settings.by_unit else panel):
        return None
    book = panel.with_absences(settings).logbook(settings)
    try:
        return model_of(
            book, named_estimator(lags=lags, link=settings.link), ModelOptions(effect_by=settings.effect_by)
        )
    except InputError:
        return None
