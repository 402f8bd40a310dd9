"""How a user names columns and levers, and dates a schedule."""

import numpy as np
import pandas as pd
import pytest

import latent_bandits as lb

QUICK = {"reward": "r", "lags": 1, "method": "least-squares"}


@pytest.fixture(scope="module")
def log():
    names = ["tv_S", "web_S", "holiday_1", "Holiday 2"]
    generator = np.random.default_rng(0)
    frame = pd.DataFrame(generator.integers(2, size=(120, 4)), columns=names)
    frame["r"] = 5 * frame.tv_S + 5 * frame.web_S + generator.normal(size=120)
    return frame.assign(week=pd.date_range(end="2027-01-04", periods=120, freq="7D"))


def test_patterns_leave_out_columns_with_another_role(log):
    model = lb.learn(log, actions=["*"], controls=["holiday_*"], time="week", **QUICK)
    assert model.vocabulary.names == ["tv_S", "web_S"]
    assert model.context.control_names == ("holiday_1", "Holiday 2")
    model = lb.learn(log, actions="*_S", categorical=["tv*", "*2"], **QUICK)
    assert model.vocabulary.names == ["tv_S=0", "tv_S=1", "web_S"]
    assert model.context.control_names == ("Holiday 2=1",)
    assert model.vocabulary.levers("tv*") == [0, 1]
    with pytest.raises(lb.InputError, match=r"no column 'radio\*'"):
        lb.learn(log, actions=["radio*"], **QUICK)
    with pytest.raises(lb.InputError, match="has another role"):
        lb.learn(log, actions=["tv_S"], controls=["tv*"], **QUICK)


def test_a_real_name_wins_over_a_pattern(log):
    model = lb.learn(log.rename(columns={"tv_S": "*_S"}), actions=["*_S"], **QUICK)
    assert model.vocabulary.names == ["*_S"]
    model = lb.learn(log, actions=["*_S"], **QUICK)
    for costs in ({"*": 50, "web_S": 0}, {"web_S": 0, "*": 50}):
        assert lb.advise(model, 2, costs=costs).plan.actions.tolist() == [[0, 1]] * 2


def test_positions_may_be_numbers(log, tmp_path):
    log.to_csv(tmp_path / "log.csv", header=False, index=False)
    model = lb.learn(tmp_path / "log.csv", actions=[1, 2], time=6, **QUICK | {"reward": 5})
    assert (model.vocabulary.names, model.fit.rows) == (["1", "2"], 120)


def test_the_column_that_takes_most_rows_is_named(log):
    log = log.assign(events=["fair", "strike", *["na"] * 118], price=[np.nan] * 70 + [1.0, 2.0] * 25)
    with pytest.raises(lb.InputError, match=r"leave 2 of 120 rows: 'events'.*'na'.*--categorical"):
        lb.learn(log, actions=["tv_S"], controls=["events"], **QUICK)
    notes = lb.learn(log, actions=["tv_S"], controls=["price"], **QUICK).notes
    assert any("'price' is missing in 70. Fill it in" in note for note in notes)
    log = log.assign(events=np.where(log.web_S, "fair", "na"))
    model = lb.learn(log, actions=["events"], categorical=["events"], **QUICK)
    assert (model.vocabulary.names, model.fit.rows) == (["events=fair", "events=na"], 120)


def test_a_schedule_must_have_the_step_of_the_log(log):
    schedule = lb.advise(lb.learn(log, actions=["tv_S"], time="week", **QUICK), 3)

    def gain(start, step):
        return schedule.gain_over(schedule.to_frame().assign(week=pd.date_range(start, periods=3, freq=step)))

    assert gain("2027-01-11", "7D").estimate == gain("2027-01-17", "7D").estimate == 0
    for start, step in (("2027-01-11", "D"), ("2027-01-12", "D"), ("2027-01-11", "14D")):
        with pytest.raises(lb.InputError, match="1 week"):
            gain(start, step)
