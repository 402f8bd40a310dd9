"""Every kind of term. One that is listed here can be stored, and is considered by every default fit."""

from latent_bandits.model.terms.calendar import Pause, Recurring, Season
from latent_bandits.model.terms.conditions import Controls, Modifiers
from latent_bandits.model.terms.delayed_peak import DelayedPeak
from latent_bandits.model.terms.lag_design import LagDesign
from latent_bandits.model.terms.moving_effect import MovingEffect
from latent_bandits.model.terms.saturation import HillCurve, SaturatedLevel
from latent_bandits.model.terms.term import Term

TERM_KINDS: dict[str, type[Term]] = {
    kind.name: kind
    for kind in (
        LagDesign,
        Controls,
        Modifiers,
        Season,
        Recurring,
        Pause,
        DelayedPeak,
        SaturatedLevel,
        HillCurve,
        MovingEffect,
    )
}
