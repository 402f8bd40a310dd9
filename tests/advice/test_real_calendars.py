"""Logs on real calendars, from the file to the plan and the study."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import latent_bandits as lb

INPUTS = Path(__file__).parents[1] / "inputs"
LEVERS = ["email", "coupon"]


def shop(rounds, seed=0):
    rng = np.random.default_rng(seed)
    email, coupon = rng.integers(2, size=(2, rounds + 1))
    sales = 100 + 10 * email[1:] - 14 * email[1:] * email[:-1] + 5 * coupon[1:] + 3 * coupon[:-1]
    return pd.DataFrame({"email": email[1:], "coupon": coupon[1:], "sales": sales + rng.normal(size=rounds)})


def learnt(log, time="date", **options):
    return lb.learn(log, actions=LEVERS, reward="sales", time=time, **options)


@pytest.mark.parametrize(
    ("name", "time", "following"),
    [
        ("sun_thu_week", "date", ["2021-07-01", "2021-07-04", "2021-07-05"]),
        ("yyyymm", "month", ["202401", "202402", "202403"]),
        ("yyyy_dash_ww", "week", ["2022-01-03", "2022-01-10", "2022-01-17"]),
        ("business_month_end", "date", ["2024-01-31", "2024-02-29", "2024-03-29"]),
        ("fiscal_445", "date", ["2024-01-28", "2024-02-25", "2024-03-31"]),
    ],
)
def test_a_plan_goes_on_as_the_log_does(name, time, following, tmp_path):
    log = pd.read_csv(INPUTS / f"{name}.csv")
    learnt(INPUTS / f"{name}.csv", time).save(tmp_path / "model.json")
    model = lb.Model.load(tmp_path / "model.json")
    schedule = lb.advise(model, 3)
    plan = schedule.to_frame()
    assert plan[time].astype(str).tolist() == following
    assert not any("gap" in note for note in model.notes)
    assert model.predict(log[-3:]) == pytest.approx(model.predict(log)[-3:])
    assert model.context.clock.rounds(plan[time]).tolist() == [len(log), len(log) + 1, len(log) + 2]
    assert schedule.gain_over(plan) == schedule.gain_over(plan[LEVERS])


def test_a_shop_that_is_shut_on_sundays_keeps_its_gain():
    log, levers = pd.read_csv(INPUTS / "six_day_week.csv"), ["email", "banner", "coupon"]
    plan = lb.advise(lb.learn(log, actions=levers, reward="sales", time="date"), 28).to_frame()
    assert (
        plan["date"].tolist()
        == pd.bdate_range("2026-11-02", periods=28, freq="C", weekmask="1111110").tolist()
    )
    lifts = np.array([20.0, 15.0, 10.0])
    truth = lb.System(0.4 * np.eye(3), 0.4 * np.eye(3), -np.diag(lifts), direct=lifts, constant=100)
    planned = truth.value(plan[levers] == "on", history=log[levers] == "on")
    assert planned - 28 * log["sales"].mean() > 90


def test_a_lone_row_in_another_year_is_named():
    with pytest.raises(lb.InputError, match=r"row 702.*2042-12-01"):
        learnt(INPUTS / "year_typo.csv")


def test_holidays_cost_little_of_a_log():
    log = shop(300).assign(date=pd.bdate_range("2026-01-05", periods=300, freq="C", weekmask="1111110"))
    whole, holed = learnt(log), learnt(log.drop(range(20, 300, 25)))
    assert holed.context.clock == whole.context.clock
    assert len(holed.fit.diagnostics.fitted) >= len(whole.fit.diagnostics.fitted) - 2 * 12
    assert np.abs(holed.predict(log) - whole.predict(log))[5:].max() < 0.5


def test_times_that_only_give_an_order(tmp_path):
    pauses = np.random.default_rng(1).integers(60, 200_000, 200)
    log = shop(200).assign(date=pd.to_datetime(1_800_000_000 + pauses.cumsum(), unit="s"))
    model = learnt(log[::-1])
    assert "only give the order" in model.notes[0]
    assert lb.advise(model, 2).to_frame()["round"].tolist() == [200, 201]
    assert model.predict(log[::-1])[::-1] == pytest.approx(learnt(log, None).predict(log))
    with pytest.raises(lb.InputError, match="regular step"):
        learnt(log, weekday=True)
    with pytest.raises(lb.InputError, match="no regular step"):
        lb.Study.create(tmp_path / "s", actions=LEVERS, reward="sales", start="2030-01-01").add_log(log)


@pytest.mark.parametrize(
    ("name", "time", "every", "asked"),
    [
        ("month_end_log", "date", "month", ["2027-04-30", "2027-05-31"]),
        ("sun_thu_week", "date", "sun-thu", ["2021-07-01", "2021-07-04"]),
        ("yyyymm", "month", "month", ["2024-01-01", "2024-02-01"]),
        ("yyyy_dash_ww", "week", "week", ["2022-01-03", "2022-01-10"]),
        ("business_month_end", "date", "business month end", ["2024-02-29", "2024-03-29"]),
        ("fiscal_445", "date", "4-5-4", ["2024-01-28", "2024-02-25"]),
    ],
)
def test_a_study_takes_a_log_on_its_calendar(name, time, every, asked, tmp_path):
    lb.Study.create(tmp_path / "s", actions=LEVERS, reward="sales", start=asked[0], every=every, time=time)
    study = lb.Study(tmp_path / "s")
    assert not any("gap" in note for note in study.add_log(INPUTS / f"{name}.csv").notes)
    assert (study.to_frame(logs=True)["round"].diff()[1:] == 1).all()
    assert study.ask(2)[time].astype(str).tolist() == asked
    assert study.tell(asked[1], 100).new == 1


def test_a_daily_study_says_that_closed_days_are_gaps(tmp_path):
    study = lb.Study.create(tmp_path / "s", actions=LEVERS, reward="sales", start="2021-07-01")
    assert "the rounds between are gaps" in study.add_log(INPUTS / "sun_thu_week.csv").summary


@pytest.mark.parametrize("clicks", [False, True])
def test_overlapping_undated_logs_count_once(clicks, tmp_path):
    log, other = shop(150), shop(100, seed=1)
    if clicks:
        log, other = (one.assign(sales=(one["sales"] > 104).astype(float)) for one in (log, other))
    study = lb.Study.create(tmp_path / "s", actions=LEVERS, reward="sales")
    study.add_log(log[:100])
    assert "already has 40 rounds" in study.add_log(log[60:]).summary
    assert not study.add_log(other).notes
    assert [study.add_log(part).new for part in (log[:100], log[60:])] == [0, 0]
    assert study.to_frame(logs=True)["sales"].count() == 250
