import numpy as np
import pandas as pd
import pytest

import latent_bandits as lb
from latent_bandits.study.asking.agents import agents_log
from latent_bandits.study.storage.ledger import ledger_of
from latent_bandits.study.telling.recording import Receipt


def taught(study):
    """The rewards that an agent would be told."""
    with ledger_of(study.path) as ledger:
        return agents_log(study.settings, ledger.all_rounds(), ledger.warm_up(), adjusted=True).usable_rewards


@pytest.mark.parametrize("start", [None, "2027-01-04"])
def test_a_log_shortens_exploration_and_counts_once(create, log, start):
    study = create(start=start)
    assert (study.status().exploration_left, study.model()) == (6, None)
    assert study.add_log(log) == Receipt(new=120)
    before = study.path.read_bytes()
    assert study.add_log(log) == Receipt(unchanged=120)
    assert study.path.read_bytes() == before
    assert (study.status().exploration_left, len(study.to_frame(logs=True))) == (0, 120)
    assert study.model().fit.response.additive[0] == pytest.approx([20, 15, 10], abs=2.5)


def test_an_undated_log_gains_the_rewards_that_a_later_copy_has(create, log):
    study = create()
    study.add_log(log[:20].assign(sales=log["sales"][:17]))
    assert study.add_log(log[:20]) == Receipt(new=3, unchanged=17)


def test_a_dated_log_can_be_extended_but_not_contradicted(create, log):
    study = create(start="2027-01-04")
    study.add_log(log[:100])
    assert study.add_log(log[50:]) == Receipt(new=20, unchanged=50)
    with pytest.raises(lb.InputError, match="correction"):
        study.add_log(log.assign(sales=log["sales"] + 1))
    with pytest.raises(lb.InputError, match="step of 1 day"):
        study.add_log(log[::7])
    with pytest.raises(lb.InputError, match="must end before the study starts"):
        study.add_log(log.assign(date=log["date"] + pd.Timedelta(days=1)))


def test_the_start_of_each_stretch_teaches_no_reward(create, log):
    study = create(start="2027-01-04")
    assert "1 gap" in study.add_log(log.drop(range(60, 65))).summary
    study.ask()
    study.tell(0, 100.0)
    hidden = np.flatnonzero(np.isnan(taught(study))).tolist()
    warm_up = len(hidden) // 2
    assert 3 <= warm_up <= 20
    assert hidden == [*range(warm_up), *range(60, 60 + warm_up)]


def test_a_study_does_not_continue_an_undated_log(create, log):
    study = create()
    study.add_log(log)
    study.ask()
    study.tell(0, 100.0)
    assert np.isnan(taught(study)[-1])


def test_controls_are_taken_off_and_take_nothing_from_the_levers(create, log):
    generator = np.random.default_rng(1)
    # The price moves with a lever, so a fit on the controls alone would credit it with the lever's lift.
    price = 2.0 * (log["email"] == "on") + generator.standard_normal(len(log))
    weather = generator.choice(["sun", "rain", "snow"], len(log))
    nuisance = (
        -6 * price + 15 * (weather == "rain") + 30 * (log["date"].dt.day_of_week == 5) + 0.3 * log.index
    )
    study = create(start="2027-01-04", controls=["price", "weather"], trend=True, weekday=True)
    study.add_log(log.assign(price=price, weather=weather, sales=log["sales"] + nuisance))
    assert np.nanstd(taught(study) - log["sales"]) < 1
    assert study.to_frame(logs=True)["weather"].tolist() == weather.tolist()


def test_each_unit_has_its_own_baseline(create, log):
    study = create(start="2027-01-04")
    stores = pd.concat([log[:60].assign(store="a"), log[60:].assign(store="b", sales=log["sales"] + 500)])
    study.add_log(stores, unit="store")
    assert np.nanstd(taught(study) - log["sales"]) < 1
    study.ask(3)
    study.tell(0, 100.0)
    assert study.model() is not None
