"""One budget for all units."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import latent_bandits as lb
from latent_bandits.study.asking import stepwise_samplers
from tests.study.test_own_policy import Alternating
from tests.study.test_unit_rules import LEVERS, runs

PROMO = {"actions": ["promo"], "unit": "store", "costs": {"promo": 2}}


def spend(frame):
    return 2 * (frame.email == "on") + frame.discount


@pytest.mark.parametrize("policy", ["thompson", "random", Alternating()])
@pytest.mark.parametrize("one_by_one", [False, True])
def test_it_is_paced_and_never_overspent_under_rules_that_force_spending(create, policy, one_by_one):
    schedule = pd.DataFrame({"email": [1, 1, 0, 0, 0, 0], "discount": 0})
    study = create(
        **LEVERS,
        unit="store",
        units=range(6),
        horizon=30,
        total_budget=300,
        min_run={"email": 2},
        max_step={"discount": 5},
        holdout=0.17,
        holdout_schedule=schedule,
        policy=policy,
    )
    generator = np.random.default_rng(0)
    for first in range(0, 30, 5):
        for units in range(6) if one_by_one else [None]:
            asked = study.ask(5, at=first, units=units)
            sales = 50 + 9 * (asked.email == "on") + 3 * asked.discount + generator.normal(size=len(asked))
            study.tell_table(asked.assign(sales=sales))
    frame, status = study.to_frame(), study.status()
    assert 255 < spend(frame).sum() == status.spent == 300 - status.budget_left <= 300
    assert spend(frame)[frame["round"] < 10].sum() < 180
    assert (frame[frame.held_out].email == "on").tolist() == np.tile(schedule.email, 5).astype(bool).tolist()
    for _, rounds in frame.groupby("store"):
        assert runs(1 * (rounds.email == "on").to_numpy()).min(initial=2) >= 2
        assert np.abs(np.diff(rounds.discount)).max() <= 5


def test_it_goes_to_the_units_and_days_on_which_it_earns_most(create):
    study = create(
        **PROMO, units=range(20), horizon=56, total_budget=300, start="2027-01-04", effect_by=["weekday"]
    )
    generator = np.random.default_rng(0)
    for first in range(0, 56, 4):
        asked = study.ask(4, at=first)
        lift = np.where(asked.store.astype(int) < 10, 30, 10) + 30 * (asked["round"] % 7 >= 5)
        study.tell_table(
            asked.assign(sales=100 + lift * (asked.promo == "on") + generator.normal(0, 3, len(asked)))
        )
    late = study.to_frame().query("round >= 28 and promo == 'on'")
    assert np.mean((late.store.astype(int) < 10) & (late["round"] % 7 >= 5)) > 0.7


def test_probabilities_are_exact_where_the_budget_runs_out(create):
    surprises, forced = [], 0
    for seed in range(12):
        study = create(**PROMO, units=range(40), total_budget=30, policy="random", seed=seed)
        study.ask(2)
        frame = study.to_frame()
        on = frame.promo == "on"
        assert on.sum() == 15
        assert set(frame.probability[on]) == {0.5}
        surprises += (on - np.where(on, frame.probability, 1 - frame.probability))[
            frame.probability < 1
        ].tolist()
        forced += (frame.probability == 1).sum()
    assert forced > 400
    assert abs(np.mean(surprises)) < 3 * 0.5 / np.sqrt(len(surprises))


def test_an_ask_starts_again_if_another_has_spent_what_it_counted_on(create, monkeypatch):
    study = create(**PROMO, units=range(40), total_budget=20, policy="random")
    think = stepwise_samplers.UniformSampler.decide

    def overtaken(sampler):
        monkeypatch.setattr(stepwise_samplers.UniformSampler, "decide", think)
        lb.Study(study.path).ask(at=0, units=list(range(16)))
        return think(sampler)

    monkeypatch.setattr(stepwise_samplers.UniformSampler, "decide", overtaken)
    study.ask(at=0, units=list(range(16, 40)))
    assert (study.to_frame().promo == "on").sum() == 10


def test_what_was_really_played_counts_and_what_is_withdrawn_is_free_again(create):
    study = create(**PROMO, units=range(4), total_budget=8, policy="random")
    study.tell(0, 1.0, units=[0, 1, 2], action={"promo": "on"})
    for _ in range(2):
        assert (study.ask(9, at=1).promo == "on").sum() == 1
        study.withdraw(1)
    study.tell(0, units=0, action={"promo": "off"}, correct=True)
    assert (study.ask(9, at=1).promo == "on").sum() == 2
    assert "8 is spent and 0 is left" in study.status().summary


def test_the_cheapest_arm_is_paid_for_up_to_the_horizon(create):
    arms = {"actions": ["pack"], "levels": {"pack": ["plain", "gift"]}, "costs": {"plain": 1, "gift": 5}}
    study = create(**arms, unit="store", units=range(5), horizon=10, total_budget=70, policy="random")
    assert (study.ask(10).pack == "gift").sum() <= 5
    endless = create(**arms, unit="store", units=range(5), total_budget=20, policy="random")
    with pytest.raises(lb.InfeasibleError, match="of the total budget is left"):
        endless.ask(10)


def test_a_stored_total_budget_stays_each_units_own(create, tmp_path):
    study = lb.Study(shutil.copy(Path(__file__).with_name("version_4_budget.study"), tmp_path))
    study.ask(40, at=2)
    spent = study.to_frame().assign(cost=lambda own: 2 * (own.promo == "on")).groupby("store").cost.sum()
    assert spent.to_dict() == {"Hull": 10, "Leeds": 10, "York": 4}
    with pytest.raises(lb.InputError, match="unit_budget"):
        study.join("Bath", total_budget=4)


def test_a_plan_keeps_a_unit_budget():
    generator = np.random.default_rng(0)
    log = pd.DataFrame({"store": np.arange(3).repeat(40), "promo": generator.integers(2, size=120)})
    log["sales"] = 100 + 20 * log.promo + generator.normal(size=120)
    model = lb.learn(log, actions="promo", reward="sales", unit="store")
    plans = lb.advise(model, 10, costs={"promo": 2}, unit_budget=6, all_units=True)
    assert plans.to_frame().groupby("store").promo.sum().tolist() == [3, 3, 3]


def test_a_budget_that_cannot_pay_for_the_held_out_schedule_is_refused(create):
    held = {
        "holdout": 0.5,
        "holdout_schedule": pd.DataFrame({"promo": [1]}),
        "horizon": 10,
        "policy": "random",
    }
    with pytest.raises(lb.InputError, match="at least 40,"):
        create(**PROMO, **held, units=range(4), total_budget=30)
    study = create(**PROMO, **held, units=range(4), total_budget=44)
    with pytest.raises(lb.InputError, match="at least 60,"):
        study.join([4, 5])
    asked = study.ask(10)
    assert set(asked.promo[asked.held_out]) == {"on"}


def test_units_that_lag_keep_what_their_cheapest_actions_cost(create):
    study = create(
        **PROMO, levels={"promo": [1, 2, 3]}, units=range(6), horizon=20, total_budget=300, policy="random"
    )
    for day in range(22):
        for units, own in (([0, 1, 2], day), ([3, 4, 5], day - 2)):
            if 0 <= own < 20:
                study.ask(at=own, units=units)
    assert study.status().rounds == 120
    assert study.status().budget_left >= 0


def test_it_is_spent_though_most_units_are_away(create):
    study = create(**PROMO, units=range(40), horizon=30, total_budget=120, policy="random")
    for day in range(30):
        asked = study.ask(at=day, units=list(range(day % 4, 40, 4)))
        study.tell_table(asked.assign(sales=10.0))
    assert 105 <= study.status().spent <= 120
