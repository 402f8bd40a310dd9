import numpy as np
import pandas as pd
import pytest

import latent_bandits as lb
from latent_bandits.study.telling.recording import Receipt


@pytest.fixture
def study(create):
    study = create(start="2027-01-04")
    study.ask(4)
    return study


def test_rewards_come_in_any_order_and_twice_changes_nothing(study):
    assert study.tell("2027-01-06", 3.0) == study.tell(0, 1.0) == Receipt(new=1)
    before = study.path.read_bytes()
    assert study.tell(2, 3) == Receipt(unchanged=1)
    assert study.path.read_bytes() == before
    assert study.status().waiting == (1, 3)


def test_a_conflict_must_be_marked_and_the_old_value_stays(study):
    study.tell(1, 5.0, action={"email": "on"})
    with pytest.raises(
        lb.InputError, match=r"sales of round 1 \(2027-01-05\) was told as 5.0 and now as 6.0"
    ):
        study.tell(1, 6.0)
    with pytest.raises(lb.InputError, match=r"email .* as on and now as off"):
        study.tell(1, action={"email": "off"})
    assert study.tell(1, 6.0, action={"email": "off"}, correct=True) == Receipt(corrected=1)
    assert study.corrections()[["name", "old", "new"]].to_numpy().tolist() == [
        ["sales", 5.0, 6.0],
        ["email", "on", "off"],
    ]


def test_the_action_played_overrules_the_one_issued(study):
    issued = study.ask(at=0).iloc[0]
    other = "on" if issued["coupon"] == "off" else "off"
    study.tell(0, 1.0, action={"Coupon": other})
    assert study.to_frame().loc[0, ["email", "coupon"]].tolist() == [issued["email"], other]
    assert study.ask(at=0).iloc[0].equals(issued)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"at": 4, "reward": 1.0}, "No action was issued"),
        ({"at": 9, "reward": 1.0}, "has not reached round 9"),
        ({"at": "2026-12-01", "reward": 1.0}, "starts at round 0"),
        ({"at": 0, "reward": np.inf}, "finite"),
        ({"at": 0, "reward": 1e200}, "in size"),
        ({"at": "05/01/2027", "reward": 1.0}, "such as 2027-01-04"),
        ({"at": 0}, "nothing to tell"),
        ({"at": 0, "action": {"sms": "on"}}, "not among the study's levers"),
        ({"at": 0, "controls": {"price": 1}}, "not among the study's controls"),
    ],
)
def test_bad_news_is_refused(study, arguments, message):
    with pytest.raises(lb.InputError, match=message):
        study.tell(**arguments)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"round": [0, 3], "sales": [1, 2]}, "correction"),
        ({"round": [0, 1, 1], "sales": [1, 2, 3]}, "table has both"),
        ({"round": [0, 7], "sales": [1, 2]}, "not reached"),
        ({"round": [0], "date": ["2027-01-05"], "sales": [1]}, "must agree"),
        ({"round": [0], "email": ["on"], "sales": [1]}, "every lever or none"),
        ({"sales": [1]}, "round or date"),
    ],
)
def test_a_table_is_all_or_nothing(study, table, message):
    study.tell(3, 9.0)
    with pytest.raises(lb.InputError, match=message):
        study.tell_table(pd.DataFrame(table))
    assert study.status().rewards == 1


def test_an_export_can_be_filled_in_and_told(study, tmp_path):
    sheet = tmp_path / "sheet.csv"
    study.export(sheet)
    assert study.tell_table(sheet) == Receipt(unchanged=4)
    pd.read_csv(sheet).assign(sales=[1.5, None, 3.5, None]).drop(columns="round").to_csv(sheet, index=False)
    assert study.tell_table(sheet) == Receipt(new=2, unchanged=2)
    with pytest.raises(lb.InputError, match="the study itself"):
        study.export(study.path)


def test_a_reward_needs_its_controls_which_may_come_first(create):
    study = create(controls=["price", "weather"])
    study.ask(2)
    study.tell(0, controls={"price": "9.5"})
    with pytest.raises(lb.InputError, match="has no weather"):
        study.tell(0, 1.0)
    study.tell_table(pd.DataFrame({"round": [0], "sales": [1.0], "weather": ["rain"]}))
    assert study.tell(0, controls={"weather": " Rain"}) == Receipt(unchanged=1)
    with pytest.raises(lb.InputError, match=r"price .* a number"):
        study.tell(1, controls={"price": "9.5O"})


def test_an_export_is_told_back_however_a_spreadsheet_rounds_it(create, tmp_path):
    study = create(actions=["dose"], levels={"dose": [1 / 3, 2 / 3]}, controls=["price"], policy="random")
    study.ask(2)
    study.tell(0, 1.1 * 3, action={"dose": 1 / 3}, controls={"price": 0.1 + 0.2})
    study.export(tmp_path / "rounds.xlsx")
    rounded = pd.read_excel(tmp_path / "rounds.xlsx", engine="openpyxl")
    rounded.to_csv(tmp_path / "rounds.csv", float_format="%.15g", index=False)
    for name in ("rounds.xlsx", "rounds.csv"):
        assert study.tell_table(tmp_path / name).unchanged == 2
    with pytest.raises(lb.InputError, match="correction"):
        study.tell(0, 3.3000000001)
