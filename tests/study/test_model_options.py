"""Which policy a study runs, and what `link`, `effect_by`, `saturate` and `positive` do in it."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

import latent_bandits as lb

STORES = {"unit": "store", "units": ["York"]}
SPEND = {"actions": ["tv"], "levels": {"tv": range(0, 101, 10)}, "costs": {"tv": 0.5}}


@pytest.mark.parametrize(
    ("given", "policy", "sampler"),
    [
        ({}, "thompson", "agent"),
        ({"link": "identity"}, "thompson", "agent"),
        ({"policy": "pooled-thompson"}, "pooled-thompson", "pooled"),
        ({"link": "log"}, "pooled-thompson", "pooled"),
        ({"effect_by": ["rain"]}, "pooled-thompson", "pooled"),
        ({"positive": ["email"]}, "pooled-thompson", "pooled"),
        ({"policy_settings": {"exploration": 0.1}}, "pooled-thompson", "pooled"),
        (STORES, "pooled-thompson", "pooled"),
        (STORES | {"policy": lb.ThompsonSampling()}, "pooled-thompson", "pooled"),
        (STORES | {"policy": "random"}, "random", "uniform"),
        (STORES | {"policy": "kalman"}, "kalman", "agent-per-unit"),
        ({"policy": "kalman", "link": "log"}, "kalman", "agent"),
    ],
)
def test_the_file_names_what_runs(create, given, policy, sampler):
    settings = lb.Study(create(**given).path).settings
    assert (settings.policy, settings.sampler) == (policy, sampler)


def test_a_study_opens_with_the_object_that_it_was_created_with(create):
    path = create(policy=lb.ThompsonSampling(), **STORES).path
    assert len(lb.Study(path, policy=lb.ThompsonSampling()).ask()) == 1


def test_the_identity_link_changes_neither_actions_nor_columns_nor_status(create):
    plain, linked = studies = [
        create(policy_settings={"growth": 0.3}, link=own) for own in ("auto", "identity")
    ]
    for study in studies:
        asked = study.ask(12)
        study.tell_table(asked.assign(sales=asked["round"] % 3 + 5.0 * (asked.email == "on")))
    assert plain.ask(5).equals(linked.ask(5))
    assert plain.to_frame().equals(linked.to_frame())
    assert plain.status() == linked.status()
    assert type(plain.status()) is type(create(**STORES).status())


def test_a_policy_that_cannot_follow_an_option_says_so(create, caplog):
    (notice,) = create(policy="linucb", link="log", positive=["email"]).status().notices
    assert "does not use link and positive" in notice
    assert notice in caplog.text


def test_a_lever_that_saturates_is_modelled_and_played_so(create):
    """The best spend is 20, and a parabola would put it at 40 or more."""
    generator = np.random.default_rng(0)
    tv = generator.choice(SPEND["levels"]["tv"], 150)
    log = pd.DataFrame(
        {"round": range(150), "tv": tv, "sales": 100 + 80 * tv / (tv + 3) + generator.normal(size=150)}
    )
    study = create(**SPEND, link="identity", policy="pooled-thompson", saturate=["tv"])
    study.tell_table(log)
    assert study.ask(10).tv.median() == 20
    learnt = lb.learn(log, actions=["tv"], reward="sales", link="identity", saturate=["tv"])
    assert study.model().predict(log) == pytest.approx(learnt.predict(log), rel=0.01)


def test_a_lever_that_is_known_to_do_no_harm_is_modelled_and_played_so(create):
    """The rewards say that an email loses 3. It saves 1, so it is played if it can lose nothing."""
    generator = np.random.default_rng(0)
    email = generator.integers(2, size=100)
    log = pd.DataFrame(
        {"round": range(100), "email": email, "sales": 50 - 3 * email + generator.normal(size=100)}
    )
    effects, shares = [], []
    for positive in (["email"], []):
        study = create(actions=["email"], costs={"email": -1}, policy="pooled-thompson", positive=positive)
        study.tell_table(log)
        effects.append(study.model().fit.response.additive[0, 0])
        shares.append((study.ask(20).email == "on").mean())
    assert effects[1] < -2 < -0.01 < effects[0]
    assert shares[1] < 0.3 < 0.7 < shares[0]


@pytest.mark.parametrize(
    ("given", "complaint"),
    [
        ({"saturate": ["radio"]}, "saturate must name levers"),
        ({"positive": ["radio"]}, "positive must name levers"),
        ({"saturate": ["tv"], "levels": {"tv": [-1, 0, 1]}}, "must be at least 0, but 'tv' reaches -1"),
        (
            {"saturate": ["tv"], "policy_settings": {"growth": 1}},
            "With saturate the policy is pooled-thompson",
        ),
    ],
)
def test_options_that_cannot_work_are_refused_at_once(create, given, complaint):
    with pytest.raises(lb.InputError, match=complaint):
        create(**SPEND | given)


def test_a_lever_that_saturates_is_never_told_as_negative(create):
    with pytest.raises(lb.InputError, match="the tv of round 0 is -5"):
        create(**SPEND, saturate=["tv"]).tell(0, 1, action={"tv": -5})


def test_one_series_that_was_unavailable_has_a_report(create, tmp_path):
    study = create(actions=["price"], levels={"price": [4, 5]}, link="log")
    study.ask(3)
    study.tell(0, 7)
    study.tell(1, 0, available=False)
    lb.write_report(study, page := tmp_path / "page.html")
    assert "The next actions" in page.read_text(encoding="utf-8")


def test_a_study_plans_on_an_s_shaped_curve_after_the_carry_over(create):
    def sales(tv):
        level = np.convolve(tv, [0.5, 0.3, 0.2])[: len(tv)]
        return 100 + 90 * level**4 / (level**4 + 60**4)

    generator = np.random.default_rng(0)
    tv = generator.choice([0, 50, 100], 100).repeat(2)
    study = create(
        actions=["tv"], levels={"tv": [0, 50, 100]}, costs={"tv": 0.6}, link="identity", saturate=["tv"]
    )
    study.tell_table(
        pd.DataFrame({"round": range(200), "tv": tv, "sales": sales(tv) + generator.normal(size=200)})
    )
    played = study.ask(40).tv.to_numpy(float)
    cycles = (np.resize(own, 120) for length in (1, 2, 3, 4) for own in product([0, 50, 100], repeat=length))
    best = max(np.mean((sales(own) - 100 - 0.6 * own)[12:]) for own in cycles)
    assert np.mean((sales(played) - 100 - 0.6 * played)[4:]) > 0.9 * best
