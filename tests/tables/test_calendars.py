import numpy as np
import pandas as pd
import pytest

from latent_bandits.base.errors import InputError
from latent_bandits.formats.names import ClockRecord
from latent_bandits.tables.logbook import Columns
from latent_bandits.tables.logs import read_log
from latent_bandits.tables.time.clock import Clock


def book_of(times, name="t", units=None):
    frame = pd.DataFrame({name: times, "a": 1.0, "r": np.arange(len(times)), "u": units})
    return read_log(frame, Columns(actions=("a",), reward="r", time=name, unit=units and "u"))


def dates(step, count=130, start="2021-01-01", **more):
    return pd.date_range(start, periods=count, freq=step, **more)


def open_on(days, count=130):
    return dates(pd.offsets.CustomBusinessDay(weekmask=days), count)


def fiscal(weeks, later):
    ends = dates(pd.offsets.FY5253(weekday=5, startingMonth=1, variation="nearest"), 14, "2016-01-01")
    days = later + 7 * np.cumsum([0, *weeks * 4][:12])
    return pd.DatetimeIndex([end + pd.Timedelta(days=day) for end in ends for day in days])


def at_hours(days, hours):
    return pd.DatetimeIndex([day + pd.Timedelta(hours=hour) for day in days for hour in hours])


CALENDARS = {
    "six days": (open_on("Mon Tue Wed Thu Fri Sat"), 313.1),
    "Sunday to Thursday": (open_on("Sun Mon Tue Wed Thu"), 260.9),
    "Monday to Thursday": (open_on("Mon Tue Wed Thu"), 208.7),
    "three days": (open_on("Mon Wed Fri"), 156.5),
    "two days": (open_on("Tue Fri"), 104.4),
    "weekends": (open_on("Sat Sun"), 104.4),
    "1st and 15th": (dates("SMS"), 24),
    "1st and 16th": (dates("SMS-16"), 24),
    "15th and last": (dates("SME"), 24),
    "business month end": (dates("BME"), 12),
    "business month start": (dates("BMS"), 12),
    "business quarter end": (dates("BQE"), 4),
    "second Tuesday": (dates("WOM-2TUE"), 12),
    "last Friday": (dates(pd.offsets.LastWeekOfMonth(weekday=4)), 12),
    "4-5-4 starts with 53 weeks": (fiscal([4, 5, 4], 1), 12),
    "4-4-5 ends with 53 weeks": (fiscal([4, 4, 5], 0), 12),
    "twice a day": (at_hours(dates("D"), [9, 17]), 730.5),
    "opening hours": (at_hours(open_on("Mon Tue Wed Thu Fri Sat", 40), range(9, 17)), 2504.5),
}


@pytest.mark.parametrize("holidays", [[], [9, 10, 41, 77]])
@pytest.mark.parametrize("name", CALENDARS)
def test_a_calendar_is_found_and_goes_on(name, holidays):
    times, a_year = CALENDARS[name]
    rounds = np.delete(np.arange(len(times) - 30), holidays)
    book = book_of(times[rounds].astype(str))
    clock = Clock.like(ClockRecord.model_validate_json(ClockRecord.like(book.clock).model_dump_json()))
    every = list(range(len(times)))
    assert book.log.times.tolist() == rounds.tolist()
    assert clock.times(0, len(times)).tolist() == times.tolist()
    assert clock.rounds(times).tolist() == every
    assert clock.weekdays(np.array(every)).tolist() == times.day_of_week.tolist()
    assert clock.rounds_a_year == pytest.approx(a_year, abs=0.1)
    assert clock.shifted(37).times(-37, 60).tolist() == times[:60].tolist()


def test_units_share_a_week_whatever_their_holidays_and_starts():
    times, rounds = (
        open_on("Tue Wed Thu Fri Sat"),
        [*range(5, 20), *range(21, 60), *range(33), *range(35, 70)],
    )
    book = book_of(times[rounds], units=["a"] * 54 + ["b"] * 68)
    assert book.log.times.tolist() == rounds
    assert "No row falls on a Monday or Sunday" in book.notes[0]


def test_christmas_and_new_year_do_not_close_a_weekday():
    assert book_of(dates("D", 18, "2026-12-20").delete([5, 12])).clock.period == "1 day"


def test_a_day_that_is_seldom_open_is_named():
    times = open_on("Mon Tue Wed Thu Fri Sat").union(pd.DatetimeIndex(["2021-03-07"]))
    assert "Few rows fall on 'Sunday'" in book_of(times).notes[0]


def test_a_holiday_may_move_a_business_month_end():
    times = dates("BME", 40).astype(str).str.replace("2021-05-31", "2021-05-28")
    assert book_of(times).log.times.tolist() == list(range(40))
    assert "three days out" in book_of(times).notes[0]


def test_a_weekend_may_move_a_half_month():
    book = book_of(dates("SME", 60).map(pd.offsets.BDay().rollback))
    assert (book.clock.period, book.log.times.tolist()) == ("half a month (days 15 and 31)", list(range(60)))


@pytest.mark.parametrize(
    ("step", "typo"),
    [("W-MON", "2021-05-25"), ("MS", "2022-09-11"), ("SMS", "2021-11-07"), ("BME", "2022-09-03")],
)
def test_one_wrong_date_makes_no_new_calendar(step, typo):
    times = dates(step, 60).astype(str).tolist()
    times[20] = typo
    with pytest.raises(InputError, match=r"row 20.*out of step"):
        book_of(times)


@pytest.mark.parametrize(("row", "year"), [(700, "2042"), (700, "2002"), (700, "2025"), (1199, "2042")])
def test_a_mistyped_year_is_named(row, year):
    times = dates("D", 1200).astype(str).tolist()
    times[row] = year + times[row][4:]
    with pytest.raises(InputError, match=f"row {row}.*the rest of the log"):
        book_of(times)


def test_a_log_may_resume_after_a_pause():
    assert book_of(dates("D", 200).delete(range(150, 199))).log.times[-1] == 199


@pytest.mark.parametrize(
    ("name", "times", "period", "following"),
    [
        ("t", dates("MS", 24).strftime("%Y%m").astype(int), "1 month", 202301),
        ("t", dates("W-MON", 60, "2019-11-11").strftime("%G%V").astype(int), "1 week", 202101),
        ("t", dates("W-MON", 60, "2019-11-11").strftime("%G-%V"), "1 week", pd.Timestamp("2021-01-04")),
        ("t", dates("W-MON", 13).strftime("%G%V"), "1 week", 202114),
        ("week", dates("W-MON", 12).strftime("%G%V"), "1 week", 202113),
        ("t", np.arange(200_040, 200_110), "1", 200_110),
    ],
)
def test_years_with_months_or_weeks(name, times, period, following):
    book = book_of(times, name)
    assert (book.clock.period, book.log.times.tolist()) == (period, list(range(len(times))))
    assert book.clock.times(len(times), 1)[0] == following
    assert book.clock.rounds(times[8:11]).tolist() == [8, 9, 10]


def test_an_impossible_month_or_week_is_named():
    months = dates("MS", 24).strftime("%Y%m").str.replace("202203", "202230")
    with pytest.raises(InputError, match=r"row 14.*not a month"):
        book_of(months)
    with pytest.raises(InputError, match=r"row 1.*not an ISO week"):
        book_of([202152, 202153, 202201])


def test_a_stored_clock_of_numbers_keeps_them():
    assert Clock(name="t", start=202301.0, unit="number", step=1).rounds([202312, 202401]).tolist() == [
        11,
        100,
    ]


@pytest.mark.parametrize("zone", ["Europe/London", "Europe/Berlin", "America/New_York", "Australia/Sydney"])
@pytest.mark.parametrize("spelling", ["%Y-%m-%dT%H:%M:%SZ", "%Y-%m-%d %H:%M"])
def test_local_midnights_stored_as_utc(zone, spelling):
    times = dates("D", 400, tz=zone).tz_convert("UTC").strftime(spelling)
    book = book_of(times)
    assert book.clock.times(0, 402).tolist() == dates("D", 402).tolist()
    assert book.log.times.tolist() == list(range(400))
    assert book.clock.rounds(times[180:182]).tolist() == [180, 181]
    assert book.clock.rounds(["2021-06-30"]).tolist() == [180]


def test_times_filled_down_in_a_spreadsheet(tmp_path):
    serials = np.cumsum([46_000, *[1 / 24] * 4999])
    times = (pd.Timestamp("1899-12-30") + pd.to_timedelta(serials, unit="D")).round("ms")
    assert times.microsecond.any()
    pd.DataFrame({"t": times, "a": 1, "r": 2}).to_excel(tmp_path / "log.xlsx", index=False)
    saved = read_log(tmp_path / "log.xlsx", Columns(actions=("a",), reward="r", time="t"))
    for book in (saved, book_of(times), book_of(serials)):
        assert book.log.times.tolist() == list(range(5000))
    assert saved.clock.period == "1 hour"
    assert book_of(dates("10ms", 4)).clock.step == 0.01


def test_two_decisions_a_day_at_hours_that_vary():
    hours = np.sort(np.random.default_rng(0).uniform(8, 20, (120, 2))).ravel()
    times = (dates("D", 60).repeat(2).append(dates("D", 60).repeat(2)) + pd.to_timedelta(hours, "h")).round(
        "s"
    )
    kept = np.delete(np.arange(240), [20, 21])
    book = book_of(times[kept], units=["a"] * 118 + ["b"] * 120)
    assert book.log.times.tolist() == (kept % 120).tolist()
    assert "Most dates have 2 rows" in book.notes[0]
    assert book.clock.times(120, 2).normalize().tolist() == [pd.Timestamp("2021-03-02")] * 2


@pytest.mark.parametrize(
    ("start", "every", "following"),
    [
        ("2027-01-08", "Mon-Sat", ["2027-01-09", "2027-01-11"]),
        ("2027-01-07", "sunday to thursday", ["2027-01-10", "2027-01-11"]),
        ("2027-01-08", "mon, wed, fri", ["2027-01-11", "2027-01-13"]),
        ("2027-04-30", "month", ["2027-05-31", "2027-06-30"]),
        ("2027-04-30", "month on 30", ["2027-05-30", "2027-06-30"]),
        ("2027-02-15", "month on 15,last", ["2027-02-28", "2027-03-15"]),
        ("2027-06-30", "business-month-end", ["2027-07-30", "2027-08-31"]),
        ("2027-01-31", "4-5-4", ["2027-02-28", "2027-04-04"]),
    ],
)
def test_every(start, every, following):
    assert Clock.starting("date", start, every).times(0, 3).astype(str).tolist() == [start, *following]


def test_a_start_must_be_on_its_calendar():
    with pytest.raises(InputError, match=r"is a Sunday.*Fri, Sat"):
        Clock.starting("date", "2027-01-10", "mon-sat")


@pytest.mark.parametrize(
    "edit",
    [
        {"days": [3, 1]},
        {"days": [0, 9]},
        {"unit": "half-month"},
        {"unit": "month", "offset": "x"},
        {"zone": "Nowhere"},
    ],
)
def test_a_damaged_clock_is_refused(edit):
    with pytest.raises(InputError, match="not valid"):
        Clock.parse({"name": "t", "start": "2027-01-04", "unit": "business-day", "step": 1} | edit, "model")
