import pandas as pd
import pytest

import latent_bandits as lb
from benchmarks.study import promotions
from latent_bandits.policies.names import FOR_STUDIES
from latent_bandits.study.asking import agents
from latent_bandits.study.storage.ledger import ledger_of


def test_ask_repeats_until_a_reward_or_a_later_round_moves_it_on(create):
    study = create(start="2027-01-04")
    week = study.ask(7)
    assert study.ask(7).equals(week)
    study.tell(0, 100)
    assert study.ask()["round"].tolist() == [1]
    assert study.ask(at="2027-01-11")["round"].tolist() == [7]
    assert study.ask(7, at=0).equals(week)
    assert study.ask()["date"].tolist() == [pd.Timestamp("2027-01-11")]


def test_resuming_and_batching_change_nothing(create, log):
    whole, resumed, other = (create(start="2027-01-04", seed=seed) for seed in (3, 3, 4))
    for study in (whole, resumed, other):
        study.add_log(log[-40:])
    days = pd.concat([lb.Study(resumed.path).ask(at=day) for day in range(12)], ignore_index=True)
    assert days.equals(whole.ask(12))
    assert not days.equals(other.ask(12))


def test_a_block_is_followed_until_something_contradicts_it(create):
    study = create()

    def block_after_asking(day):
        study.ask(at=day)
        with ledger_of(study.path) as ledger:
            return ledger.blocks([""])[""].first

    block_after_asking(0)
    study.tell(0, 100)
    assert block_after_asking(1) == 0
    study.tell(0, 101, correct=True)
    assert block_after_asking(2) == 2


def test_an_ask_that_is_overtaken_gives_the_other_ones_actions(create, monkeypatch):
    study, next_block, theirs = create(), agents.next_block, []

    def overtaken(*arguments):
        monkeypatch.undo()
        theirs.append(lb.Study(study.path).ask(2))
        study.tell(0, 100)
        return next_block(*arguments)

    monkeypatch.setattr(agents, "next_block", overtaken)
    assert study.ask(3, at=0)[:2].equals(theirs[0])
    assert study.status().waiting == (1, 2)


def test_rounds_are_skipped_only_on_request(create):
    study = create()
    study.ask()
    with pytest.raises(lb.InputError, match="next round to issue is round 1"):
        study.ask(at=5)
    study.ask(at=5, skip=True)
    with pytest.raises(lb.InputError, match="round 2, which was skipped"):
        study.ask(at=2)
    study.tell(2, 90, action=dict.fromkeys(promotions.LEVERS, "off"))
    assert study.to_frame()["round"].tolist() == [0, 2, 5]


def test_the_horizon_ends_a_study(create):
    study = create(horizon=5)
    assert len(study.ask(9)) == 5
    assert study.status().next_round is None
    with pytest.raises(lb.InputError, match="no round 5"):
        study.ask(at=5)


@pytest.mark.parametrize("policy", FOR_STUDIES)
def test_every_named_policy_runs_to_its_horizon(create, log, policy):
    study = create(policy=policy, horizon=6, start="2027-01-04")
    study.add_log(log[-60:])
    promotions.play(lambda day: study.ask(at=day)[promotions.LEVERS].iloc[0].tolist(), study.tell, 6, 0)
    assert "Every round" in study.status().summary


def test_a_cost_above_its_lift_switches_a_lever_off(create, log):
    study = create(start="2027-01-04", costs={"email": 40})
    study.add_log(log)
    days = study.ask(10)
    assert set(days["email"]) == {"off"}
    assert "on" in set(days["coupon"])
