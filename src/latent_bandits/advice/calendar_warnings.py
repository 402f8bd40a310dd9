"""Where a calendar asks for more than the log can show, or contradicts itself."""

from collections.abc import Iterator

import numpy as np

from latent_bandits.advice.calendar import Calendar
from latent_bandits.advice.model import whole_log
from latent_bandits.advice.outlook import Outlook, weekdays_of
from latent_bandits.base.formatting import count, in_words
from latent_bandits.tables.calendars import WEEKDAYS

# As a share of a control's range in the log.
_FAR_OUTSIDE = 0.25


def calendar_warnings(outlook: Outlook, calendar: Calendar) -> Iterator[str]:
    """`calendar` holds the rows of the outlook's unit."""
    model, times = outlook.model, outlook.times
    log, predictor = whole_log(model, "a calendar"), model.fit.predictor
    known = calendar.at(times, calendar.controls)
    for column in np.flatnonzero(~np.isnan(known).all(axis=0)):
        given, low, high = known[:, column], log.controls[:, column].min(), log.controls[:, column].max()
        if len(beyond := given[np.abs(given - given.clip(low, high)) > _FAR_OUTSIDE * (high - low)]):
            yield (
                f"The calendar has {model.context.control_names[column]} = {beyond[0]:g}, far outside what "
                f"the log covered ({low:g} to {high:g}), so the forecast for such rounds is a guess."
            )
    if predictor.closures:
        days = outlook.weekdays(times)[outlook.conditions(times)[1] > 0.5]
        ever_open = weekdays_of(model, np.unique(log.times[~predictor.closed(log.controls)]))
        if new := [WEEKDAYS[day] for day in np.setdiff1d(days, ever_open)]:
            yield f"The calendar opens on {in_words(new)}, unlike the log, so that forecast is a guess."
    overruled = (outlook.known_availability == 0) & (calendar.at(times, calendar.decided) > outlook.off).any(
        axis=1
    )
    if overruled.any():
        yield (
            f"The calendar sets a lever in {count(int(overruled.sum()), 'round')} that it marks as not "
            f"available, such as {outlook.label(int(times[overruled.argmax()]))}. The levers stay off there."
        )
