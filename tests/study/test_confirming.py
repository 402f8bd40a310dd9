"""A reward that the user confirms is never taken for a mistake."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import latent_bandits as lb
from latent_bandits.study.asking.agents import agents_log
from latent_bandits.study.learning.pooled_fit import learnt_from
from latent_bandits.study.storage.ledger import ledger_of


def with_a_big_day(create, **settings):
    """Forty rounds, of which round 30 earned a hundred times the usual."""
    study = create(actions=["promo"], **settings)
    sales = np.random.default_rng(0).normal(100, 3, 40)
    sales[30] = 10_000
    return study, study.tell_table(study.ask(40).assign(sales=sales))


def confirmed(study):
    """The rounds that reach a fit as confirmed, which must be those that reach an agent so."""
    with ledger_of(study.path) as ledger:
        log, rounds = ledger.panel(study.settings).logbook(study.settings).log, ledger.all_rounds()
    assert (
        agents_log(study.settings, rounds, None, adjusted=False).confirmed.tolist() == log.confirmed.tolist()
    )
    return np.flatnonzero(log.confirmed).tolist()


@pytest.mark.parametrize(
    "confirm",
    [
        lambda study: study.tell(30, confirm=True),
        lambda study: study.tell(30, 10_000, confirm=True),
        lambda study: study.tell_table(pd.DataFrame({"round": [30]}), confirm=True),
    ],
)
def test_a_confirmation_lasts_until_the_reward_is_corrected(create, confirm):
    study, receipt = with_a_big_day(create, policy="random")
    assert "--confirm" in receipt.summary
    assert (confirm(study).new, confirm(study).unchanged) == (1, 1)
    study.tell_table(study.to_frame())
    assert (confirmed(study), study.status().notices) == ([30], ())
    study.tell(30, 20_000, correct=True)
    assert (confirmed(study), len(study.status().notices)) == ([], 1)


def test_a_confirmation_drops_what_was_chosen_without_the_reward(create):
    study, _ = with_a_big_day(create, unit="store", units=["York"])
    study.ask(at=40)
    assert "is not learnt from" in study.status().notices[0]
    study.tell(30, units="York", confirm=True)
    with ledger_of(study.path) as ledger:
        assert (ledger.fit_for(40), ledger.passed_over()) == (None, [])
        assert learnt_from(study.settings, ledger.panel(study.settings))[0].rewards[30] == 10_000


def test_without_robust_every_reward_is_confirmed(create):
    study, receipt = with_a_big_day(create, policy="pooled-thompson", policy_settings={"robust": False})
    assert (confirmed(study), receipt.notes) == (list(range(40)), ())
    assert not len(study.model().fit.diagnostics.wild)


def test_only_a_reward_can_be_confirmed(create):
    study = create(policy="random")
    study.ask()
    with pytest.raises(lb.InputError, match="no reward to confirm"):
        study.tell(0, confirm=True)


@pytest.mark.parametrize("shops", [0, 10])
def test_rare_wins_need_no_confirming(create, shops):
    """A demo costs 500, and closes a deal of about 12,000 one time in eight."""
    log = pd.read_csv(Path(__file__).parents[1] / "inputs" / "big_deals.csv").drop(columns="date")
    units = {"unit": "shop", "units": range(shops)} if shops else {}
    study = create(actions=["demo"], reward="revenue", costs={"demo": 500}, **units)
    rounds, log["shop"] = divmod(log.index, max(shops, 1))
    assert study.tell_table(log.assign(round=rounds)).notes == ()
    study.ask()
    assert study.status().notices == ()
    (row,) = study.model().contributions({"demo": 500}).itertuples()
    assert 1 < row.return_low < 2.88 < row.return_high
