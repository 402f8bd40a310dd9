"""Asking and telling for many units: who gets an action, and what the file keeps."""

import re
import shutil

import numpy as np
import pandas as pd
import pytest

import latent_bandits as lb
from latent_bandits.study.asking import stepwise_samplers

STORES = ["Leeds", "York", "Hull", "Bath"]


@pytest.fixture
def stores(create):
    def created(**settings):
        return create(**{"actions": ["promo"], "unit": "store", "units": STORES} | settings)

    return created


@pytest.fixture(scope="module")
def learnt(tmp_path_factory):
    """Twelve stores after 16 days in which a promotion paid when it was warm, with a model to choose from."""
    study = lb.Study.create(
        tmp_path_factory.mktemp("learnt") / "learnt.study",
        actions=["promo"],
        reward="sales",
        unit="store",
        units=range(12),
        start="2027-01-04",
        effect_by=["warmth"],
        per_window={"promo": (4, 7)},
        holdout=0.25,
    )
    generator = np.random.default_rng(0)
    table = study.ask(16).assign(warmth=generator.choice([-1, 1], 16 * 12))
    study.tell_table(
        table.assign(sales=50 + 8 * table.warmth * (table.promo == "on") + generator.normal(size=len(table)))
    )
    return study.path


@pytest.fixture
def copy_of(learnt, tmp_path):
    return lambda name: lb.Study(shutil.copy(learnt, tmp_path / name))


def test_one_unit_a_list_and_a_table_tell_the_same(stores):
    alone, listed, tabled = studies = [stores() for _ in range(3)]
    for study in studies:
        assert study.ask()["store"].tolist() == sorted(STORES)
    for reward, store in enumerate(STORES):
        alone.tell(0, reward, units=store)
    assert listed.tell(0, range(4), units=STORES).new == 4
    tabled.tell_table(pd.DataFrame({"Round": 0, "Store": STORES, "Sales": range(4)}))
    assert alone.to_frame().set_index("store").sales[STORES].tolist() == [0, 1, 2, 3]
    assert alone.to_frame().equals(listed.to_frame())
    assert alone.to_frame().equals(tabled.to_frame())
    assert tabled.ask()["round"].tolist() == [1] * 4


def test_asking_for_all_at_once_gives_what_asking_unit_by_unit_and_day_by_day_does(copy_of, monkeypatch):
    fits = []
    monkeypatch.setattr(
        stepwise_samplers,
        "refitted",
        lambda *given, fit=stepwise_samplers.refitted, **named: fits.append(1) or fit(*given, **named),
    )
    weather = pd.DataFrame({"round": range(16, 20), "warmth": [1, -1, 1, 1]})
    together, apart = copy_of("together"), copy_of("apart")
    together.ask(4, at=16, table=weather)
    for day in range(16, 20):
        for units in ([11, 3], range(4, 11), 0, [1, 2]):
            lb.Study(apart.path).ask(at=day, units=units, table=weather)
    assert together.to_frame().equals(apart.to_frame())
    assert len(fits) == 2


def test_the_action_responds_to_a_control_given_with_ask(copy_of):
    shares = {}
    for warmth in (-1, 1):
        study = copy_of(f"{warmth}")
        study.ask(6, at=16, controls={"warmth": -1})
        asked = study.ask(at=22, controls={"warmth": warmth})
        shares[warmth] = (asked.promo[~asked.held_out] == "on").mean()
        assert study.tell(22, 50, units=0).new == 1
    assert shares[-1] < 0.25 < 0.75 < shares[1]
    with pytest.raises(lb.InputError, match=r"warmth of round 22 .* An issued action stays"):
        study.ask(at=22, controls={"warmth": 3})
    assert study.tell(22, 50, units=1, controls={"warmth": 0.7}).new == 1
    assert study.corrections()[["old", "new"]].to_numpy().tolist() == [[1, 0.7]]


def test_a_study_without_units_responds_to_controls_too(create):
    study, generator = create(actions=["promo"], effect_by=["weather"]), np.random.default_rng(0)
    table = study.ask(60).assign(weather=generator.choice(["Rain", "Sun"], 60))
    lifts = np.where(table.weather == "Sun", 8, -8) * (table.promo == "on")
    study.tell_table(table.assign(sales=50 + lifts + generator.normal(size=60)))
    coming = pd.DataFrame({"round": range(60, 70), "weather": ["rain", "sun"] * 5})
    assert np.mean(study.ask(10, table=coming).promo == ["off", "on"] * 5) >= 0.9
    assert study.model().fit.rows == 60


def test_controls_given_with_a_plain_ask_need_not_be_told_again(create):
    study = create(controls=["price"], policy="random")
    study.ask(2, controls={"price": 9.5})
    study.tell(1, 100)
    assert study.to_frame().price.tolist() == [9.5, 9.5]


def test_the_recorded_probability_is_how_often_the_action_is_chosen(copy_of):
    study = copy_of("many")
    study.join(range(100, 3100))
    study.ask(at=16, controls={"warmth": 0})
    rounds = study.to_frame().query("round == 16 and not held_out")
    on = rounds.issued_promo == "on"
    chance = rounds.probability.where(on, 1 - rounds.probability)
    groups = on.groupby(chance.round(6)).agg(["mean", "size"]).query("size > 100")
    assert len(groups) > 1
    assert (abs(groups["mean"] - groups.index) < 4 * np.sqrt(0.25 / groups["size"])).all()


def test_units_join_leave_and_come_back_with_their_history(stores):
    study = stores(min_gap={"promo": 30}, policy="random")
    study.ask()
    study.tell(0, 1.0, units="York", action={"promo": "on"})
    assert study.leave("York").active == 3
    assert study.join(["Ely", "Leeds"]).changed == 1
    assert study.ask(at=1)["store"].tolist() == ["Bath", "Ely", "Hull", "Leeds"]
    assert study.ask(at=0).set_index("store").available.to_dict() == {
        "Bath": 1,
        "Ely": 0,
        "Hull": 1,
        "Leeds": 1,
    }
    with pytest.raises(lb.InputError, match="have left the study: 'York'"):
        study.ask(at=1, units="York")
    assert "are back" in study.join("York", rejoin=True).summary
    assert set(study.ask(25, at=2, units="York").promo) == {"off"}
    with pytest.raises(lb.InputError, match="round 1 of York, which was skipped"):
        study.ask(at=1, units="York")


def test_an_unavailable_unit_gets_no_arm_and_no_price(stores):
    study = stores(
        actions=["banner", "price", "email"],
        levels={"banner": ["red", "blue"], "price": [4, 5]},
        policy="random",
    )
    asked = study.ask(
        table=pd.DataFrame({"store": STORES, "available": ["yes", "no", "yes", "yes"]}), unavailable="Hull"
    )
    assert asked.available.tolist() == [True, False, False, True]
    assert asked[["banner", "price"]].isna().all(axis=1).tolist() == [False, True, True, False]
    assert set(asked.email[~asked.available]) == {"off"}
    study.export(sheet := study.path.with_suffix(".csv"))
    pd.read_csv(sheet).assign(sales=1).to_csv(sheet, index=False)
    assert study.tell_table(sheet).new == 4
    assert study.to_frame().probability.tolist() == [1 / 8, 1, 1 / 8, 1]
    with pytest.raises(lb.InputError, match="already issued for round 0 of Leeds"):
        study.ask(at=0, unavailable="Leeds")


def test_a_reward_for_a_round_in_which_a_unit_was_not_asked_is_kept_with_a_word(stores):
    study = stores()
    study.ask(units="York")
    receipt = study.tell(0, [3, 4], units=["York", "Hull"])
    assert receipt.notes == ("No action was issued for 1 of them, so their levers are recorded as off.",)
    assert study.to_frame().query("store == 'Hull'")[["promo", "sales"]].values.tolist() == [["off", 4]]
    with pytest.raises(lb.InputError, match="No action was issued for round 1 of York"):
        study.tell(1, 3, units="York")


def test_a_dated_log_is_each_units_own_past(stores):
    study = stores(start="2027-01-04", min_gap={"promo": 20}, policy="random", units=["Leeds"])
    log = pd.DataFrame(
        {
            "date": ["2027-01-02", "2027-01-03"] * 2,
            "store": ["Leeds"] * 2 + ["York"] * 2,
            "promo": [0, 1, 0, 0],
            "sales": 5,
        }
    )
    assert study.add_log(log).new == 4
    study.join("York")
    used = (study.ask(15).set_index("store").promo == "on").groupby("store").sum()
    assert used.to_dict() == {"Leeds": 0, "York": 1}
    with pytest.raises(lb.InputError, match="must end before the study starts"):
        study.add_log(log.assign(date=["2027-01-03", "2027-01-04", "2027-01-02", "2027-01-03"]))


@pytest.mark.parametrize(
    ("call", "complaint"),
    [
        (lambda study: study.tell(0, 1, units="Leed"), "names no unit of the study. Is it 'Leeds'"),
        (lambda study: study.tell(0, 1), "Say whose round it is"),
        (lambda study: study.tell(0, [1, 2], units=STORES), "one for each of the 4 units"),
        (lambda study: study.tell(0, 1, units="York", action={"promo": "of"}), "must be one of 'off', 'on'"),
        (
            lambda study: study.tell(0, [1, 2], units=["York", "Hull"]),
            "between 0 and 1, but round 0 of Hull has 2",
        ),
        (lambda study: study.ask(at=5), "--skip"),
        (lambda study: study.ask(units=[]), "names no unit"),
        (
            lambda study: study.ask(table=pd.DataFrame({"shop": STORES})),
            "one of the columns store, available",
        ),
        (
            lambda study: study.ask(table=pd.DataFrame({"shop": ["York"], "available": 0})),
            "has no column 'store'",
        ),
        (
            lambda study: study.ask(table=pd.DataFrame({"store": STORES, "unavailable": 1})),
            "'unavailable' is not used",
        ),
        (lambda study: study.tell(0, {"York": 1}, units="Hull"), "names its own units"),
        (lambda study: study.join("York", totals={"promo": 1}, min_gap={"prom": 2}), "not a lever"),
        (lambda study: study.join(["Ely", ""]), "stands where a unit is needed"),
        (lambda study: study.leave(), "either the names"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(stores, call, complaint):
    study = stores(link="logit")
    study.ask()
    before = study.path.read_bytes()
    with pytest.raises(lb.InputError, match=complaint):
        call(study)
    assert study.path.read_bytes() == before


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"holdout": 10}, "at most 0.5"),
        ({"holdout": 0.1, "unit": None, "units": None}, "holdout needs units"),
        ({"unit": None}, "has no units"),
        ({"holdout": 0.2, "levels": {"promo": [1, 2]}}, "cannot all be off"),
        (
            {"holdout": 0.2, "holdout_schedule": pd.DataFrame({"promo": [1, 0, 1]}), "max_run": {"promo": 1}},
            "breaks the rule",
        ),
        ({"controls": ["probability"]}, "'probability' is taken"),
        ({"effect_by": ["weekday"]}, "needs dates"),
        ({"policy_settings": {"growth": 0.2}}, "It has: exploration, lags, robust"),
        ({"actions": list("abcdefghijk")}, "at most 1,024 possible actions"),
        ({"levels": {"promo": [1, 2]}, "per_window": {"promo": (3, 7)}}, "Loosen a rule"),
    ],
)
def test_settings_that_cannot_work_are_refused_at_once(stores, tmp_path, settings, complaint):
    with pytest.raises(lb.InputError, match=complaint):
        stores(**settings)
    assert not list(tmp_path.iterdir())


def test_an_ask_that_is_overtaken_starts_again(stores, monkeypatch):
    study, think = stores(policy="random"), stepwise_samplers.UniformSampler.decide

    def overtaken(sampler):
        monkeypatch.setattr(stepwise_samplers.UniformSampler, "decide", think)
        study.leave("York")
        study.tell(0, 1, units="Hull", action={"promo": "on"})
        return think(sampler)

    monkeypatch.setattr(stepwise_samplers.UniformSampler, "decide", overtaken)
    assert study.ask(at=0)["store"].tolist() == ["Bath", "Hull", "Leeds"]
    assert study.to_frame().sales.sum() == 1


def test_clicks_may_be_told_as_true_and_false_or_in_words(stores):
    study = stores(units=["a", "b", "c"])
    asked = study.ask(3)
    study.tell(0, np.array([True, False, True]), units=["a", "b", "c"])
    study.tell_table(asked[3:6].assign(sales=[False, True, True]))
    study.tell_table(asked[6:].assign(sales=["Yes", "", "no"]))
    assert study.to_frame().sales.fillna(-1).tolist() == [1, 0, 1, 0, 1, 1, 1, -1, 0]


def test_rewards_that_are_indexed_by_unit_go_to_those_units(stores):
    study = stores()
    asked = study.ask(3)
    study.tell(0, pd.Series({"Hull": 2, "York": 1}), units=["York", "Hull"])
    study.tell(1, {"Hull": 4, "York": 3})
    late = asked.query("round == 2 and store in ['Hull', 'York']").assign(sales=[6, 5])
    study.tell(2, late.sales, units=late.store)
    assert study.to_frame().dropna().groupby("store").sales.agg(list).to_dict() == {
        "Hull": [2, 4, 6],
        "York": [1, 3, 5],
    }


def test_a_unit_can_turn_out_to_be_unavailable_after_its_action_was_issued(stores):
    study = stores(levels={"promo": [1, 2]})
    asked = study.ask()
    study.tell(0, units="York", available=False)
    study.tell_table(asked.query("store == 'Hull'").assign(sales=0, available="no"))
    again = study.ask(at=0, unavailable=["York", "Hull"])
    assert again.available.tolist() == again.promo.notna().tolist() == [True, False, True, False]
    study.tell(0, 5, units=["Bath", "Leeds"])
    assert (study.status().waiting, study.status().current_round) == ((), 1)
    assert study.tell_table(study.to_frame()).unchanged == 4


def test_a_unit_that_is_asked_far_ahead_does_not_keep_the_others_from_learning(stores):
    study, generator = stores(units=range(12)), np.random.default_rng(0)
    study.ask(30, units=0)
    asked = study.ask(12, units=range(1, 12))
    study.tell_table(asked[:11].assign(sales=0))
    study.ask(30, at=30, units=0)
    study.tell_table(asked[11:].assign(sales=5 * (asked.promo[11:] == "on") + generator.normal(size=121)))
    assert (study.ask(5, at=12, units=range(1, 12)).promo == "on").mean() > 0.75


def test_slips_that_may_be_real_are_stored_with_a_word(stores, caplog):
    study = stores(levels={"promo": [8, 9, 10]}, controls=["weather"], start="2027-01-04", policy="random")
    study.ask(controls={"weather": "rain"})
    assert (
        "95, is far outside its levels of 8 to 10"
        in study.tell(0, units="York", action={"promo": 95}).summary
    )
    study.ask(at=1, controls={"weather": "rian"})
    assert "new value 'rian'. If that is a slip for 'rain'" in caplog.text
    table = pd.DataFrame({"date": "2027-01-04", "store": ["Hull"], "prmo": 9, "sales": 3, "weather": "rain"})
    assert "no column 'promo', and 'prmo' is not used" in study.tell_table(table).summary
    log = pd.DataFrame(
        {"date": ["2027-01-02", "2027-01-03"], "store": "Yrok", "promo": 8, "sales": 5, "weather": "sun"}
    )
    assert "have not joined: 'Yrok'. Is it 'York'?" in study.add_log(log).summary


def test_a_log_may_come_before_any_unit_and_a_forecast_may_outlast_the_horizon(stores, log):
    study = stores(actions=["email"], units=None, start="2027-01-04", controls=["rain"], horizon=2)
    study.add_log(log[-5:].assign(store="York", rain=0))
    assert (study.status().logged, study.status().units) == (5, 0)
    study.join("York")
    assert (
        len(study.ask(9, table=pd.DataFrame({"date": pd.date_range("2027-01-01", periods=9), "rain": 1})))
        == 2
    )


def test_the_report_shows_the_lift_and_how_the_effects_differ(learnt, tmp_path):
    lb.write_report(lb.Study(learnt), page := tmp_path / "page.html")
    text = page.read_text(encoding="utf-8")
    assert "The lift over the held-out units" in text
    shown = re.findall(r"warmth is (\S+?)<.*?>([-+][\d.]+)", text, re.S)
    assert [float(effect) / float(warmth) for warmth, effect in shown] == pytest.approx([8, 8], abs=0.6)
