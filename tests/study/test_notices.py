"""What `tell` and `status` point out, and what they leave in peace."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from scipy.special import expit

from latent_bandits.estimation.screening.outliers import wild_among_units
from latent_bandits.estimation.screening.shared_changes import changes_in
from latent_bandits.model.log import Log
from latent_bandits.study.data.roster import look_alikes

REWARDS = {
    "clicks": lambda generator, sizes, effects: (
        1.0 * (generator.random(effects.shape) < expit(sizes - 1.5 + effects))
    ),
    "counts": lambda generator, sizes, effects: 1.0 * generator.poisson(np.exp(sizes + effects)),
    "sales": lambda generator, sizes, effects: np.exp(
        5 + 2 * sizes + effects + 0.2 * generator.standard_normal(effects.shape)
    ),
}


def panel(kind, seed, effect=lambda days: 1.0, units=100, days=60):
    generator = np.random.default_rng(seed)
    sent, times = 1.0 * (generator.random((units, days)) < 0.4), np.tile(np.arange(days), (units, 1))
    effects = sent * (effect(times) - 0.3 * np.roll(sent, 1)) + 0.2 * (times % 7 > 4)
    rewards = REWARDS[kind](generator, generator.normal(0, 0.5, (units, 1)), effects).ravel()
    owners = np.arange(units).repeat(days)
    return Log.unweighted(sent.reshape(-1, 1), rewards, np.zeros((len(owners), 0)), times.ravel(), owners)


@pytest.mark.parametrize("kind", REWARDS)
def test_typos_and_a_lever_that_stops_working_are_found_and_nothing_else(kind):
    for seed in range(5):
        log = panel(kind, seed)
        assert (wild_among_units(log).tolist(), changes_in(log)) == ([], [])
        typos = np.flatnonzero(log.rewards)[[50, 900]]
        log.rewards[typos] *= [100, 10_000]
        assert wild_among_units(log).tolist() == typos.tolist()
        (change,) = changes_in(panel(kind, seed, lambda times: np.where(times < 40, 1.5, 0)))
        assert change.of_effects
        assert abs(change.time - 40) <= 2


def test_what_a_rare_promotion_brings_is_not_wild():
    log = panel("sales", 0, lambda times: 0.0)
    log.actions[:] = np.arange(len(log))[:, None] % 997 == 0
    log.rewards[log.actions[:, 0] == 1] *= 20
    assert not len(wild_among_units(log))


@pytest.mark.parametrize("units", [{}, {"unit": "store", "units": range(6)}])
def test_a_wild_reward_is_pointed_out_until_it_is_corrected(create, units):
    study, one = create(actions=["promo"], **units), {"units": 2} if units else {}
    asked = study.ask(20)
    asked["sales"] = 100 + 10 * (asked.promo == "on") + np.random.default_rng(0).normal(0, 2, len(asked))
    assert study.tell_table(asked.query("round < 19")).notes == ()
    (note,) = study.tell(19, 10_400, **one).notes
    assert f"sales of round 19{' of 2' * bool(units)}, 10,400, is far from the others" in note
    assert study.status().notices == (note,)
    study.ask(60, at=20)
    assert "and is not learnt from" in study.status().notices[0]
    assert study.tell(19, 104, correct=True, **one).notes == ()
    assert study.status().notices == ()


def test_a_change_is_pointed_out_once_and_the_study_learns_afresh(create):
    study, generator = create(actions=["promo"], unit="store", units=range(30)), np.random.default_rng(0)
    asked = study.ask(45)
    asked["sales"] = (
        100
        + np.where(asked["round"] < 30, 10, -5) * (asked.promo == "on")
        + generator.normal(0, 2, len(asked))
    )
    notes = [study.tell_table(asked[asked["round"] // 5 == part]).notes for part in range(9)]
    assert notes == [()] * 6 + [("Since about round 30, the levers' effects have changed.",), (), ()]
    assert (study.ask().promo == "off").mean() > 0.7
    assert study.status().notices == (
        "Since about round 30, the levers' effects have changed, so learning started afresh there.",
    )


def test_a_new_level_is_pointed_out_whatever_the_policy(create):
    study = create(policy="random")
    asked = study.ask(80)
    study.tell_table(
        asked.assign(sales=np.where(asked["round"] < 60, 100, 70) + np.random.default_rng(0).normal(0, 3, 80))
    )
    (notice,) = study.status().notices
    assert notice.startswith("Since about round 60, sales has been at another level")


def test_only_names_that_look_like_a_typo_are_paired():
    names = [
        "London",
        "Leeds",
        "Lodnon",
        "store 12",
        "store 13",
        "stoer 12",
        "zone A",
        "zone B",
        "zone C",
        "ab",
        "ac",
    ]
    assert look_alikes(names) == [("London", "Lodnon"), ("store 12", "stoer 12")]


def test_a_misspelt_unit_is_pointed_out_until_it_leaves(create):
    study = create(actions=["promo"], unit="store", units=["London", "Leeds"], policy="random")
    assert "'London' and 'Londn'" in study.join("Londn").summary
    asked = study.ask(6)
    assert (
        "no sales in 6 rows"
        in study.tell_table(
            asked.assign(sales=pd.Series(5.0, asked.index).where(asked.store != "Londn"))
        ).summary
    )
    alike, silent = study.status().notices
    assert "spelt almost alike" in alike
    assert "No reward was ever told for 1 unit. Check the spelling: 'Londn'" in silent
    study.leave("Londn")
    assert study.status().notices == ()


@pytest.mark.parametrize("sign", [1, -1])
def test_a_slow_effect_that_builds_up_as_a_policy_settles_is_no_change(sign):
    log, generator = panel("sales", 0, units=200), np.random.default_rng(0)
    sent = (generator.random((200, 60)) < np.linspace(0.5, 2, 60)) & (np.arange(200) >= 40)[:, None]
    stock = lfilter([0, 0.1], [1, -0.9], sent)
    log.actions[:, 0], log.rewards[:] = sent.ravel(), generator.normal(10 + sent + 3 * sign * stock).ravel()
    assert changes_in(log) == []


def test_a_level_that_multiplies_the_effects_does_not_make_the_study_forget():
    log = panel("counts", 0, units=300)
    log.rewards[log.times >= 40] *= 2
    assert changes_in(log) == [(40, False)]


def test_real_promotion_peaks_are_not_wild_but_a_slipped_digit_among_them_is(create, public_data):
    cheese = pd.read_csv(public_data / "cheese.csv")
    cheese["round"] = cheese.groupby("RETAILER").cumcount()
    study = create(
        actions=["PRICE"],
        levels={"PRICE": [2, 3, 4]},
        reward="VOLUME",
        unit="RETAILER",
        units=cheese.RETAILER,
    )
    assert study.tell_table(cheese).notes == ()
    slip = cheese.iloc[[1000]].assign(VOLUME=lambda row: 100 * row.VOLUME)
    assert "is far from the others" in study.tell_table(slip, correct=True).summary
