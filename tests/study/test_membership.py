"""IDs are kept exactly, and a unit that has left stays out."""

import string

import numpy as np
import pandas as pd
import pytest

import latent_bandits as lb


@pytest.fixture
def users(create):
    return lambda names: create(
        actions=["push"], unit="user", units=names, start="2027-01-04", policy="random"
    )


def test_ids_that_differ_in_case_or_zeros_keep_their_own_rewards(users, tmp_path):
    rewards = {"aB3x": 1, "Ab3X": 2, "007": 3, "7": 4}
    study = users(list(rewards))
    study.ask()
    study.tell(0, rewards)
    assert study.to_frame().set_index("user").sales.to_dict() == rewards
    study.export(sheet := tmp_path / "rounds.csv")
    assert study.tell_table(sheet).unchanged == 4


@pytest.mark.parametrize(("slip", "meant"), [("new york", "New York"), ("New  York", "New York"), (7, "007")])
@pytest.mark.parametrize(
    "call",
    [
        lambda study, name: study.tell(0, 1, units=name),
        lambda study, name: study.ask(units=name),
        lambda study, name: study.leave(name),
        lambda study, name: study.join(name),
        lambda study, name: study.tell_table(pd.DataFrame({"round": [0], "user": name, "sales": 1})),
        lambda study, name: study.add_log(
            pd.DataFrame({"date": ["2027-01-02", "2027-01-03"], "user": name, "push": [0, 1], "sales": 1})
        ),
    ],
)
def test_a_near_miss_is_refused_with_its_neighbour(users, call, slip, meant):
    study = users(["New York", "007"])
    with pytest.raises(lb.InputError, match=f"'{meant}'"):
        call(study, slip)


def test_near_misses_that_are_listed_together_are_two_units_and_so_are_later_ones(users):
    study = users(["ab", "cd"])
    assert study.join(["ab", "AB"]).active == 3
    assert study.join("CD").active == 4


def test_ids_in_base_62_all_get_in_over_many_days(users):
    letters = np.random.default_rng(0).choice(list(string.ascii_letters + string.digits), (400, 2))
    ids = list(dict.fromkeys(map("".join, letters)))
    study = users(None)
    for day in np.array_split(ids, 10):
        active = study.join(day.tolist()).active
    assert active == len(ids) > len(set(map(str.lower, ids)))


def test_a_daily_job_neither_enrols_nor_asks_a_user_who_left(users):
    study, table = users(["a", "b"]), pd.DataFrame({"user": ["a", "b", "c"]})
    study.leave("b")
    assert "stay out without --rejoin" in study.join(table=table).summary
    assert study.ask(table=table).user.tolist() == ["a", "c"]
    study.join("b", rejoin=True)
    assert study.ask(at=1, table=table).user.tolist() == ["a", "b", "c"]


def test_a_stored_unit_that_is_spelt_with_an_exponent_stays_one_unit(users):
    study = users(["4.47700900123e+11"])
    assert study.join(447700900123).changed == 0
    assert study.ask(units=[447700900123]).user.tolist() == ["4.47700900123e+11"]
