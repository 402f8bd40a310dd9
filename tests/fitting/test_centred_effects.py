"""Effects from the chances of the actions alone."""

import numpy as np
import pandas as pd
import pytest

import latent_bandits as lb
from benchmarks.logs.public import HEARTSTEPS

COLUMNS = {"actions": ["send"], "reward": "y", "time": "day", "unit": "user", "probability": "chance"}


def trial(seed, users=30, days=60, fading=0.0):
    """A message's chance follows a mood that nobody recorded. It adds 1, and 0.5 on the next day."""
    generator = np.random.default_rng(seed)
    mood = generator.standard_normal((users, days))
    of_on = np.where(mood > 0, 0.8, 0.15)
    send = generator.random(mood.shape) < of_on
    y = (
        2 * mood
        + send * (1 - fading * np.linspace(-0.5, 0.5, days))
        + 0.3 * generator.standard_normal(mood.shape)
    )
    y[:, 1:] += 0.5 * send[:, :-1]
    user, day = np.indices(mood.shape)
    columns = {"user": user, "day": day, "send": 1 * send, "y": y, "of_on": of_on}
    return pd.DataFrame(
        {name: own.ravel() for name, own in (columns | {"chance": np.where(send, of_on, 1 - of_on)}).items()}
    )


@pytest.fixture(scope="module")
def confounded():
    return lb.learn(trial(0, 100, fading=1), **COLUMNS)


def test_it_is_right_where_the_model_is_confounded_and_lowers_the_verdict(confounded, tmp_path):
    now, later, after = (row for _, row in confounded.centred_effects().head(3).iterrows())
    assert [now.effect, later.effect, after.effect] == pytest.approx([1, 0.5, 0], abs=0.15)
    assert now.change_low < -1 < now.change_high < 0
    assert now.model > 2.5
    assert now.disagrees
    assert any("By the chances of the actions alone" in warning for warning in confounded.warnings)
    assert lb.advise(confounded, 7).trust.verdict == "Low"
    confounded.save(tmp_path / "model.json")
    assert lb.Model.load(tmp_path / "model.json").centred_effects().equals(confounded.centred_effects())


def test_the_chance_of_on_is_told_from_that_of_the_action(confounded):
    model = lb.learn(trial(0, 100, fading=1), **COLUMNS | {"probability": "of_on"})
    assert model.centred_effects().effect.tolist() == pytest.approx(
        confounded.centred_effects().effect.tolist()
    )
    assert any("chance that send is on" in note for note in model.notes)


@pytest.mark.parametrize(
    ("chance", "cause"), [(60, "from 0 to 1"), (1, "always 0, 1"), (0.02, "does not match")]
)
def test_what_cannot_be_a_chance_is_refused(chance, cause):
    log = trial(0)
    with pytest.raises(lb.InputError, match=cause):
        lb.learn(log.assign(chance=chance, send=log.send * (log.day % 2)), **COLUMNS)


@pytest.mark.parametrize(("users", "days"), [(30, 40), (1, 600)])
def test_its_intervals_hold_the_truth(users, days):
    frames = [lb.learn(trial(seed, users, days), **COLUMNS, lags=1).centred_effects() for seed in range(12)]
    effects = pd.concat(frames)
    truth = effects.lag.map({0: 1, 1: 0.5}).fillna(0)
    assert 0.82 <= np.mean((effects.low < truth) & (truth < effects.high)) <= 0.98


def test_a_study_with_arms_and_rules_agrees_with_its_export_and_the_truth(tmp_path):
    study = lb.Study.create(
        tmp_path / "s",
        actions=["banner", "email"],
        levels={"banner": ["red", "blue", "green"]},
        unit="user",
        units=range(60),
        per_window={"email": (2, 5)},
    )
    generator = np.random.default_rng(0)
    for day in range(0, 30, 3):
        asked = study.ask(3, at=day)
        rewards = 10 + asked.banner.map({"red": 0, "blue": 1, "green": 2}) + 3 * (asked.email == "on")
        study.tell_table(asked.assign(reward=rewards + generator.standard_normal(len(asked))))
    model = study.model()
    columns = {"actions": ["banner", "email"], "reward": "reward", "time": "round", "unit": "user"}
    exported = lb.learn(study.to_frame(), **columns, probability="probability")
    for own in (model, exported):
        now = own.centred_effects().query("lag == 0").set_index("lever").effect
        truth = {"banner=red": -1, "banner=blue": 0, "banner=green": 1, "email": 3}
        assert now.to_dict() == pytest.approx(truth, abs=0.25)
        assert not own.centred_effects().disagrees.any()
        assert len(own.context.randomised) == 4


def test_the_published_effect_of_a_micro_randomised_trial_is_found(public_data):
    model = lb.learn(public_data / "heartsteps_mimic.csv", **HEARTSTEPS, probability="rand_prob")
    now = model.centred_effects().iloc[0]
    assert now.effect == pytest.approx(0.159, abs=0.01)
    assert (now.low, now.high) == pytest.approx((0.06, 0.26), abs=0.01)
