"""A study buys nothing on a day that it knows to be closed."""

import numpy as np
import pandas as pd
import pytest

STORES = {"unit": "store", "units": range(3)}


class AlwaysOn:
    """It chooses five weeks at a time."""

    def start(self, action_set, horizon=None, seed=0):
        self.action = action_set.vectors[-1]
        return self

    def ask(self, max_rounds):
        return [self.action] * 35

    def tell(self, actions, rewards):
        pass


def shut_on_sundays(create, days=28, **settings):
    """After some weeks in which a promotion paid well, and nothing was sold on a Sunday."""
    study = create(**{"actions": ["promo"], "start": "2027-01-04", "costs": {"promo": 1}} | settings)
    asked = study.ask(days)
    sales = 50 + 9 * (asked.promo == "on") + np.random.default_rng(0).normal(size=len(asked))
    sunday = asked.date.dt.day_of_week == 6
    study.tell_table(asked.assign(sales=sales * ~sunday, shut=np.where(sunday, "yes", "no")))
    return study


@pytest.mark.parametrize(
    "settings",
    [{}, {"policy": "random"}, STORES, STORES | {"policy": "random"}],
)
def test_nothing_is_bought_on_a_closed_weekday(create, settings):
    study = shut_on_sundays(create, weekday=True, **settings)
    study.ask(21, at=28)
    coming = study.to_frame().query("round >= 28")
    sunday = coming.date.dt.day_of_week == 6
    assert set(coming.promo[sunday]) == {"off"}
    assert (coming.promo[~sunday] == "on").mean() > 0.3
    if settings.get("unit"):
        assert set(coming.probability[sunday]) == {1}
    if settings == STORES | {"policy": "random"}:
        assert set(coming.probability[~sunday]) == {0.5}


@pytest.mark.parametrize("units", [{}, STORES])
def test_a_control_given_to_ask_closes_a_round_of_a_block_that_was_chosen_earlier(create, units):
    study = shut_on_sundays(create, controls=["shut"], policy=AlwaysOn(), **units)
    assert set(study.ask(at=28, controls={"shut": 1}).promo) == {"off"}
    assert set(study.ask(at=29, controls={"shut": "no"}).promo) == {"on"}
    assert set(study.ask(at=30).promo) == {"on"}


def test_only_the_unit_that_is_closed_rests(create):
    study = shut_on_sundays(create, controls=["shut"], policy=AlwaysOn(), **STORES)
    asked = study.ask(at=28, table=pd.DataFrame({"store": [0, 1], "shut": ["yes", "no"]}))
    assert asked.promo.tolist() == ["off", "on"]


@pytest.mark.parametrize("units", [{}, {"unit": "store", "units": range(2)}])
def test_a_closure_gives_way_to_the_rules_and_to_nothing_else(create, units):
    study = shut_on_sundays(
        create, weekday=True, policy=AlwaysOn(), min_run={"promo": 4}, max_run={"promo": 5}, **units
    )
    study.ask(28, at=28)
    on = (study.to_frame().promo == "on").to_numpy().reshape(56, -1)
    for days in ("".join(map(str, own.astype(int))) for own in on.T):
        assert {len(run) for run in days.split("0")[:-1]} <= {0, 4, 5}
        for sunday in range(34, 56, 7):
            run = len(days[:sunday].split("0")[-1])
            assert (days[sunday] == "1") == (0 < run < 4)


def test_a_closed_day_gets_the_cheapest_arm_and_keeps_its_price(create):
    levels = {"banner": ["large", "small"], "price": [4, 5]}
    study = shut_on_sundays(
        create,
        actions=["promo", *levels],
        levels=levels,
        costs={"small": 1, "large": 2},
        weekday=True,
        policy="random",
    )
    sundays = study.ask(70, at=28)[6::7]
    assert sundays[["promo", *levels]].apply(set).tolist() == [{"off"}, {"small"}, {4, 5}]


def test_days_without_a_message_and_so_without_a_click_are_not_closed(create):
    study = create(actions=["push"], controls=["holiday"], policy=AlwaysOn())
    holiday = np.arange(60) % 3 == 0
    study.tell_table(
        pd.DataFrame({"round": range(60), "holiday": holiday, "push": 1 - holiday, "sales": 1 - holiday})
    )
    assert study.ask(controls={"holiday": 1}).push.tolist() == ["on"]
