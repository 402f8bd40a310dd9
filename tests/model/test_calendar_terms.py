"""The hours, days and weeks that a term sees, against pandas."""

import numpy as np
import pandas as pd
import pytest

from latent_bandits.model.terms.calendar import Recurring
from latent_bandits.tables.reading import Column
from latent_bandits.tables.time.row_order import timed

LABELS = {
    "hour": lambda times: times.hour,
    "weekday": lambda times: times.day_of_week,
    "day of the month": lambda times: times.day,
    "week": lambda times: times.isocalendar().week,
    "date": lambda times: 100 * times.month + times.day,
}
SHIFTS = pd.bdate_range("2026-12-01", periods=200).repeat(2) + pd.to_timedelta([8, 15] * 200, "h")


@pytest.mark.parametrize("cycle", LABELS)
@pytest.mark.parametrize(
    "times",
    [
        pd.date_range("2020-12-20", periods=900),
        pd.date_range("2020-12-20", periods=300, freq="7D"),
        pd.bdate_range("2026-12-03", periods=400),
        pd.date_range("2026-12-25 05:00", periods=900, freq="20min"),
        pd.date_range("2026-03-01 02:00", periods=6500, freq="h", tz="Europe/Berlin"),
        SHIFTS,
    ],
    ids=["days", "weeks", "business days", "minutes", "daylight saving", "shifts"],
)
def test_each_round_has_its_label_in_the_log_and_after_it(times, cycle):
    clock = timed(Column.given("time", times[:100]), np.zeros(100, dtype=np.int64)).clock
    truth = np.asarray(LABELS[cycle](times), dtype=np.int64)
    term = Recurring(cycle, tuple(np.unique(truth).tolist()), clock.dates(100))
    found = np.array(term.labels)[term.of_times(np.arange(len(times))).argmax(axis=1)]
    assert found.tolist() == truth.tolist()
