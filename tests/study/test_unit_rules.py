"""Each unit keeps its rules, and learns to earn more within them."""

import numpy as np
import pandas as pd
import pytest

import latent_bandits as lb
from benchmarks.study import users
from benchmarks.study.messages import StudySender
from tests.study.test_own_policy import Alternating

LEVERS = {
    "actions": ["email", "discount"],
    "levels": {"discount": [0, 5, 10]},
    "costs": {"email": 2, "discount": 1},
}
RULES = {
    "unit_budget": 90,
    "per_window": {"email": (3, 7)},
    "min_run": {"email": 2},
    "max_step": {"discount": 5},
}


def runs(on):
    return np.diff(np.flatnonzero(np.diff(on, prepend=0, append=0)))[::2]


@pytest.mark.parametrize("policy", ["thompson", "random", Alternating()])
def test_no_unit_ever_breaks_a_rule(create, policy):
    study = create(**LEVERS, **RULES, unit="store", units=range(8), horizon=36, policy=policy)
    study.join(["small"], unit_budget=20, per_window={"email": (2, 10)})
    generator = np.random.default_rng(0)
    for first in range(0, 36, 12):
        asked = study.ask(12, at=first)
        sales = 9 * (asked.email == "on") + 3 * asked.discount + generator.normal(size=len(asked))
        study.tell_table(asked.assign(sales=sales))
    for store, rounds in study.to_frame().groupby("store"):
        email, discount = 1 * (rounds.email == "on").to_numpy(), rounds.discount.to_numpy()
        budget, most, window = (20, 2, 10) if store == "small" else (90, 3, 7)
        spent = np.cumsum(2 * email + discount)
        assert budget / 2 < spent[-1] <= budget
        assert spent[8] < 0.8 * budget
        assert np.convolve(email, np.ones(window)).max() <= most
        assert runs(email).min(initial=2) >= 2
        assert np.abs(np.diff(discount)).max() <= 5


def test_held_out_units_play_their_schedule_and_are_the_share_asked_for(create):
    mondays = pd.DataFrame({"email": ["on", *["off"] * 6]})
    held = []
    for seed in range(3):
        study = create(
            actions=["email"], unit="user", units=range(40), holdout=0.15, holdout_schedule=mondays, seed=seed
        )
        for user in range(40, 60):
            study.join(user)
        asked = study.ask(9).query("held_out")
        assert ((asked.email == "on") == (asked["round"] % 7 == 0)).all()
        held.append(frozenset(asked.user))
    assert list(map(len, set(held))) == [9] * 3


def test_a_unit_that_cannot_keep_its_rules_is_named_and_need_not_stop_the_others(create):
    study = create(
        actions=["tv"], unit="store", units=["a", "b"], min_run={"tv": 3}, totals={"tv": 2}, policy="random"
    )
    study.ask()
    study.tell(0, units="b", action={"tv": "on"})
    with pytest.raises(
        lb.InfeasibleError, match="round 1 of b: no way was found to keep tv at most 2 in all and"
    ):
        study.ask(at=1)
    assert study.ask(at=1, unavailable="b").tv.tolist() == ["off", "off"]


class Weekly(StudySender):
    """It tells once in a while, which spares the test a fit for each day."""

    def tell(self, day, states, sent, rewards):
        self.waiting = [*getattr(self, "waiting", []), (day, states, sent, rewards)]
        while day in (9, 20) and self.waiting:
            super().tell(*self.waiting.pop())


@pytest.mark.parametrize("world", ["Strong fatigue", "Clicks only when sent"])
def test_users_who_tire_are_learnt_together(tmp_path, world):
    people = users.Users(world, 150, 0)
    expected, sent = users.play(people, Weekly(tmp_path / "users.study", people), 38)
    assert not users.broken_caps(sent)
    for rival in (users.CoinFlips, users.EachAlone, users.WithoutCarryOver):
        assert expected[-14:].mean() > users.play(people, rival(people, 38), 38)[0][-14:].mean()


def test_what_was_played_while_unavailable_counts(create):
    study = create(actions=["promo"], unit="store", units=range(8), min_gap={"promo": 7}, policy="random")
    study.ask(unavailable=range(8))
    study.tell(0, units=range(8), action={"promo": "on"})
    assert set(study.ask(6, at=1).promo) == {"off"}


def test_a_price_far_from_its_levels_holds_a_unit_up_only_until_a_pause(create):
    study = create(
        actions=["price"],
        levels={"price": [8, 9, 10]},
        max_step={"price": 1},
        unit="store",
        units=range(20),
        policy="random",
    )
    assert set(study.ask().price) == {8, 9, 10}
    study.tell(0, units=range(20), action={"price": 5})
    with pytest.raises(lb.InfeasibleError, match="price moves by at most 1"):
        study.ask(at=1)
    study.ask(at=1, unavailable=range(20))
    assert set(study.ask(at=2).price) == {8, 9}


def test_a_units_own_rules_add_up_and_must_be_possible(create):
    study = create(actions=["promo", "tv"], levels={"tv": [1, 2]}, unit="store", policy="random")
    study.join("York", totals={"promo": 1})
    study.join("York", max_run={"promo": 3})
    assert (study.ask(20).promo == "on").sum() == 1
    with pytest.raises(lb.InfeasibleError, match="Loosen a rule"):
        study.join("York", per_window={"tv": (3, 7)})


def test_the_held_out_schedule_is_not_paced(create):
    early = pd.DataFrame({"promo": [1] * 20 + [0] * 40})
    study = create(
        actions=["promo"],
        unit="store",
        units=[1, 2],
        holdout=0.5,
        holdout_schedule=early,
        horizon=60,
        totals={"promo": 20},
    )
    assert (study.ask(60).query("held_out").promo == "on").tolist() == early.promo.tolist()


def test_each_of_a_few_units_finds_its_own_best_arm(create):
    arms, generator = list("abcdef"), np.random.default_rng(0)
    worth = generator.normal(0, 5, (6, len(arms)))
    study = create(actions=["arm"], levels={"arm": arms}, unit="store", units=range(6))
    for day in range(0, 40, 2):
        asked = study.ask(2, at=day)
        earned = worth[asked.store.astype(int), asked.arm.map(arms.index)]
        study.tell_table(asked.assign(sales=50 + earned + generator.standard_normal(len(asked))))
    favourites = study.to_frame().query("round >= 30").groupby("store").arm.agg(lambda own: own.mode()[0])
    best, one_for_all = worth.max(axis=1).mean(), worth.mean(axis=0).max()
    assert best - worth[range(6), favourites.map(arms.index)].mean() < (best - one_for_all) / 4
