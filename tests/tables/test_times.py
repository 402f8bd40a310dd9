import numpy as np
import pandas as pd
import pytest

from latent_bandits.base.errors import InputError
from latent_bandits.tables.logbook import Columns
from latent_bandits.tables.logs import read_log
from latent_bandits.tables.reading import Dialect, read_table
from latent_bandits.tables.time.clock import Clock


def book_of(times, **dialect):
    frame = pd.DataFrame({"t": times, "a": 1.0, "r": np.arange(len(times))})
    return read_log(frame, Columns(actions=("a",), reward="r", time="t"), Dialect(**dialect))


def berlin(start, count, step):
    return pd.date_range(start, periods=count, freq=step, tz="Europe/Berlin")


@pytest.mark.parametrize(
    ("expected", "spellings"),
    [
        ("2027-01-31", ["2027/1/31", "31.01.2027", "1/31/27", "31-Jan-27", "20270131", "2027年1月31日"]),
        ("2027-01-31", ["Sunday, January 31st, 2027", "31. Januar 2027", "31 de enero de 2027", "46418"]),
        ("2027-01-31 14:30", ["2027-01-31T14:30", "1/31/2027 2:30 PM", "31.01.2027, 14:30:00", "1801405800"]),
        ("2027-01-31 00:05", ["1/31/2027 12:05 am", "46418.0034722"]),
        ("2027-01-31 13:30Z", ["2027-01-31T14:30+01:00", "Sun, 31 Jan 2027 13:30:00 GMT"]),
        ("2027-04-01", ["2027-04", "04/2027", "04.2027", "Apr 2027", "Apr-27", "2027-Q2", "Q2 2027"]),
        ("2027-01-04", ["2027-W01"]),
    ],
)
def test_spellings(expected, spellings):
    for spelling in spellings:
        times = read_table(pd.DataFrame({"date": [spelling]}), ["date"]).column("date").times()
        assert times[0] == pd.Timestamp(expected), spelling


@pytest.mark.parametrize(
    ("times", "period", "rounds", "following"),
    [
        ([10, 15, 25], "5", [0, 1, 3], 30),
        ([0.1, 0.2, 0.3], "0.1", [0, 1, 2], 0.4),
        (["2027-01-04", "2027-01-11", "2027-01-25"], "1 week", [0, 1, 3], "2027-02-01"),
        (
            ["2027-01-07", "2027-01-08", "2027-01-11", "2027-01-15"],
            "1 business day",
            [0, 1, 2, 6],
            "2027-01-18",
        ),
        (["2026-12-31", "2027-01-31", "2027-02-28"], "1 month", [0, 1, 2], "2027-03-31"),
        (["2027-02-28", "2027-03-30", "2027-04-30"], "1 month", [0, 1, 2], "2027-05-30"),
        (["2027-01-01", "2027-04-01", "2027-07-01"], "1 quarter", [0, 1, 2], "2027-10-01"),
        (["2027-02-01", "2027-03-01", "2027-03-29"], "4 weeks", [0, 1, 2], "2027-04-26"),
        (["2027-01-04 09:03", "2027-01-05 09:11", "2027-01-06 08:58"], "1 day", [0, 1, 2], "2027-01-07"),
        (berlin("2027-03-27", 3, "D"), "1 day", [0, 1, 2], "2027-03-30"),
        (berlin("2027-03-27", 3, "D").astype(str), "1 day", [0, 1, 2], "2027-03-30"),
        (berlin("2027-10-31 01:00", 4, "h"), "1 hour", [0, 1, 2, 3], "2027-10-31 04:00+01:00"),
        (berlin("2027-10-31 01:00", 4, "h").astype(str), "1 hour", [0, 1, 2, 3], "2027-10-31 04:00+01:00"),
        (
            ["2027-03-27 18:00+01", "2027-03-28 00:00+01", "2027-03-28 06:00+02"],
            "6 hours",
            [0, 1, 2],
            "2027-03-28 12:00",
        ),
    ],
)
def test_the_step_is_found(times, period, rounds, following):
    book = book_of(times)
    clock = Clock.model_validate_json(book.clock.model_dump_json())
    after = rounds[-1] + 1
    assert (clock.period, book.log.times.tolist()) == (period, rounds)
    assert clock.times(after, 1)[0] == (pd.Timestamp(following) if isinstance(following, str) else following)
    assert clock.rounds(times).tolist() == rounds
    assert clock.rounds(clock.times(-40, 80).astype(str)).tolist() == list(range(-40, 40))
    assert clock.shifted(after).times(-3, 9).equals(clock.times(after - 3, 9))


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (["01/02/2027", "01/03/2027"], "row 0, column 't': '01/02/2027' may have.*--dayfirst"),
        (["13/01/2027", "01/14/2027"], "month first, but '13/01/2027' in row 0"),
        (["27-01-13", "27-01-14", "27-01-15"], "which number is the year"),
        (["Jan 04", "Jan 05"], "which number is the year"),
        (["2027-02-28", "2027-02-30"], "row 1.*not a date"),
        (["10:00", "11:00"], "not a date"),
        (["2027-01-04", ""], "a time is needed"),
        (["2027-01-04 10:00Z", "2027-01-04 11:00"], "no time zone"),
        (["2027-01-04 10:00 CST"], "unknown time zone"),
        (["2027-01-04 25:00"], "impossible time"),
        ([1, 2, 1], "row 2.*also the time of row 0.*--unit"),
        ([0, 7, 14, 22, 28, 35], "row 3.*out of step.*7 apart"),
        ([1, 7, 14, 21, 28, 35], "row 0.*out of step"),
    ],
)
def test_doubt_is_refused(times, message):
    with pytest.raises(InputError, match=message):
        book_of(times)


def test_the_option_settles_the_order():
    times = ["01/02/2027", "01/03/2027"]
    assert book_of(times, dayfirst=True).clock.period == "1 month"
    assert book_of(times, dayfirst=False).clock.period == "1 day"


def test_a_clock_without_a_log():
    clock = Clock.starting("date", "2027-01-08", "business-day")
    assert clock.weekdays(np.array([-1, 0, 1])).tolist() == [3, 4, 0]
    assert Clock.starting("date", "2027-01-08", "3 days").rounds(["14 Jan 2027"]).tolist() == [2]
    for time in ("2027-01-09", "5"):
        with pytest.raises(InputError, match="2027-01-08"):
            clock.rounds([time])
    for start, every in (
        ("2027-01-09", "business-day"),
        ("7", "day"),
        ("2027-01-08", "0 days"),
        ("x", "day"),
    ):
        with pytest.raises(InputError):
            Clock.starting("date", start, every)
    with pytest.raises(InputError, match="plain numbers"):
        book_of([1, 2]).clock.weekdays(np.array([0]))
