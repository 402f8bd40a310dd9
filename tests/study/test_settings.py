import dataclasses
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

import latent_bandits as lb
from benchmarks.study.promotions import LEVERS
from latent_bandits.policies.names import LEARNING, named_policy
from latent_bandits.study.storage.ledger import ledger_of

COMMITTING = {"policy": "explore-then-commit", "horizon": 200}


def test_switches_numbers_and_arms_keep_the_users_words(create):
    levels = {"Mail ": ["Yes", "No"], "discount": [0, 5, 10], "banner": ["red", "blue", "green"]}
    study = create(actions=["mail", "sms", "discount", "banner"], levels=levels)
    seen = study.ask(40).drop(columns="round").apply(set).to_dict()
    assert seen == {
        "mail": {"Yes", "No"},
        "sms": {"on", "off"},
        "discount": {0, 5, 10},
        "banner": {"red", "blue", "green"},
    }


@pytest.mark.parametrize(
    ("limits", "allowed"),
    [
        ({"at_most": 1}, {"000", "100", "010", "001"}),
        ({"exactly_one": True}, {"100", "010", "001"}),
        ({"costs": {"email": 3, "coupon": 2, "banner": 1}, "budget": 2}, {"000", "010", "001"}),
        ({"menu": pd.DataFrame([["on", "on", "off"], ["off", "off", "on"]], columns=LEVERS)}, {"110", "001"}),
    ],
)
def test_actions_keep_the_limits(create, limits, allowed):
    on = create(**limits).ask(40)[LEVERS] == "on"
    assert {"".join(map(str, row)) for row in on.to_numpy(int)} == allowed


def test_a_menu_shows_what_kind_each_lever_is(create):
    menu = pd.DataFrame({"discount": [0, 5], "banner": ["red", "blue"]})
    days = create(actions=list(menu), menu=menu).ask(20)
    assert set(zip(days["discount"], days["banner"], strict=True)) == {(0, "red"), (5, "blue")}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"actions": []}, "at least one lever"),
        ({"actions": ["email", "Email"]}, "different names"),
        ({"actions": ["round"]}, "different names"),
        ({"levels": {"sms": [0, 1]}}, "given for sms"),
        ({"levels": {"email": ["red"]}}, "at least two arms"),
        ({"levels": {"email": ["0", "5", "1O"]}}, "1O"),
        ({"levels": {"email": ["NA", "EU"]}}, "empty cell"),
        ({"policy_settings": {"growth": [1]}}, "must be a number"),
        ({"weekday": True}, "need dates"),
        ({"policy": "oracle"}, "policy must be one of"),
        ({"policy": "explore-then-commit"}, "must know the horizon"),
        ({"policy_settings": {"speed": 2}}, "no setting 'speed'"),
        ({"budget": -1}, "No action keeps"),
        (COMMITTING | {"policy_settings": {"planner": "brute-force", "lags": 1}}, "at most 30 spins"),
        ({"value": 0}, "value must be above 0"),
        ({"policy_settings": {"robust": "maybe"}}, "robust must be true or false"),
        ({"unit": "store", "policy_settings": {"robust": 2}}, "robust must be true or false"),
        ({"policy": "block-optimism", "policy_settings": {"terms": 5}}, "terms must be a name"),
        ({"unit": "store", "policy_settings": {"lags": 900}}, "at most 3,000 unknowns"),
        ({"unit": "store", "levels": {"email": [f"arm {n}" for n in range(50)]}}, "at most 3,000 unknowns"),
    ],
)
def test_bad_settings_are_refused_before_a_file_is_made(create, tmp_path, settings, message):
    with pytest.raises(lb.InputError, match=message):
        create(**settings)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("unit", [None, "store"])
def test_a_switch_is_read_as_it_is_meant(create, unit):
    for word, meant in {"no": False, "Off": False, 0: False, "yes": True}.items():
        assert create(unit=unit, policy_settings={"robust": word}).settings.policy_settings["robust"] is meant


@pytest.mark.parametrize("policy", LEARNING)
def test_no_setting_of_any_policy_takes_a_stray_word(policy):
    for setting in dataclasses.fields(LEARNING[policy]):
        with pytest.raises(lb.InputError):
            named_policy(policy, settings={setting.name: "perhaps"})


def test_a_whole_number_may_have_a_decimal_point():
    assert repr(named_policy("thompson", settings={"max_lags": 5.0}).max_lags) == "5"


def stored_with(study, setting, value):
    """As an earlier release, which did not refuse it, would have stored it."""
    with closing(sqlite3.connect(study.path)) as connection, connection:
        change = f"$.policy_settings.{setting}", value
        connection.execute("UPDATE study SET settings = json_set(settings, ?, ?)", change)
    return lb.Study(study.path)


def test_a_stored_study_whose_planner_is_too_small_still_commits(create):
    study = stored_with(create(actions=["email"], **COMMITTING), "planner", "brute-force")
    asked = study.ask(study.status().exploration_left)
    study.tell_table(asked.assign(sales=1.0 + (asked.email == "on")))
    assert set(study.ask(5).email) == {"on"}


def test_a_stored_study_with_too_many_lags_goes_on_learning(create):
    study = stored_with(create(actions=["email", "coupon"], unit="store", units=range(10)), "lags", 900)
    asked = study.ask(14)
    noise = np.random.default_rng(0).normal(size=len(asked))
    study.tell_table(asked.assign(sales=20 * (asked.email == "on") - 5 + noise))
    assert (study.ask(2).email == "on").mean() > 0.7


def test_a_control_may_gain_more_words_than_a_fit_has_columns(create):
    study = create(controls=["event"], weekday=True, start="2027-01-04", policy="random")
    events = ["usual"] * 20 + [f"event {number}" for number in range(300)]
    study.tell_table(study.ask(320).assign(sales=1.0, event=events))
    assert study.to_frame().event.tolist() == events
    with ledger_of(study.path) as ledger:
        book = ledger.panel(study.settings).logbook(study.settings)
    assert "usual" in book.controls[0].labels
    assert book.log.controls.shape[1] <= 256


@pytest.mark.parametrize("units", [{}, {"unit": "store", "units": range(6)}])
def test_a_study_weighs_a_count_by_its_value(create, units):
    """An email brings 2 orders, worth 80, for 30. A coupon brings 1, worth 40, for 70."""
    costs = {"email": 30, "coupon": 70}
    study = create(actions=list(costs), costs=costs, value=40, **units)
    asked = study.ask(30)
    noise = np.random.default_rng(0).normal(0, 0.1, len(asked))
    told = study.tell_table(
        asked.assign(sales=5 + 2 * (asked.email == "on") + (asked.coupon == "on") + noise)
    )
    assert not told.notes
    coming = (study.ask(10, at=30)[list(costs)] == "on").mean()
    assert coming.coupon < 0.3 < 0.7 < coming.email


def test_costs_that_the_rewards_do_not_cover_ask_for_a_value(create, log, tmp_path):
    study = create(costs={"email": 5000}, policy="random")
    with pytest.raises(lb.InputError, match="--value"):
        study.add_log(log)
    assert "--value" in study.tell(0, 3, action=dict.fromkeys(LEVERS, "on")).summary
    assert "--value" in study.status().notices[0]
    (rules := tmp_path / "rules.toml").write_text("value = 1\ncosts = {email = 5000}")
    assert create(rules=rules).add_log(log[:5]).new == 5


def test_names_are_never_sql(create):
    name = "x'); DROP TABLE rounds; --"
    study = create(actions=[name], controls=['"price"'])
    study.tell(0, 1.0, action={name: "on"}, controls={'"price"': 2})
    study.tell(0, action={name: "off"}, correct=True)
    assert study.corrections()["name"].tolist() == [name]
