"""Public holidays, by country and region."""

import re

import holidays
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from latent_bandits.base.arrays import Ints
from latent_bandits.base.errors import InputError
from latent_bandits.base.formatting import listed, quoted
from latent_bandits.tables.name_matching import matches
from latent_bandits.tables.time.clock import Clock

ORDINARY = "none"


def holiday_names(place: str, clock: Clock | None, times: Ints) -> NDArray[np.str_]:
    """For each round, the first holiday that falls in it, or `ORDINARY`. `place` is such as DE or DE-BY."""
    if clock is None or (dates := clock.dates(0)) is None:
        raise InputError(
            "holidays needs a column of dates, with rounds of a week at most. Give it as --time."
        )
    rounds, places = np.unique(times, return_inverse=True)
    calendar, days = _calendar_of(place), clock.moments(rounds).tz_localize(None).normalize()
    names = np.full(len(rounds), ORDINARY, dtype=object)
    for later in reversed(range(max(int(dates.step), 1))):
        distinct, which = np.unique((days + pd.Timedelta(days=later)).date, return_inverse=True)
        found = np.array([calendar.get(day, ORDINARY) for day in distinct], dtype=object)[which]
        names = np.where(found == ORDINARY, names, found)
    return np.asarray(names.astype(str)[places])


def _calendar_of(place: str) -> holidays.HolidayBase:
    country, *region = re.split(r"[-_/, ]+", place.strip(), maxsplit=1)
    known = holidays.list_supported_countries()
    if (regions := known.get(country := country.upper())) is None:
        raise InputError(f"holidays must be a country's code, such as DE or DE-BY, but is {quoted(place)}.")
    named = [regions[own] for own in matches(region[0], regions)] if region else []
    if region and not named:
        raise InputError(f"{country} has no region {quoted(region[0])}. It has {listed(regions) or 'none'}.")
    # A stored model keeps the names, so they must not follow the machine's language.
    languages = holidays.country_holidays(country).supported_languages
    language = "en_US" if "en_US" in languages else next(iter(languages), None)
    return holidays.country_holidays(country, subdiv=named[0] if named else None, language=language)
