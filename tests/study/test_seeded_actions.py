"""Seeded studies issue what they always did.

A change that is meant to alter their actions stores them anew:

    python -m tests.study.test_seeded_actions
"""

import json
import tempfile
from pathlib import Path

import numpy as np
import pytest

import latent_bandits as lb

STORED = Path(__file__).with_name("seeded_actions.json")
LEVERS = ["email", "coupon"]
STORES = {"unit": "store", "units": ["Bath", "Ely", "Hull", "Leeds", "Rye", "York"]}
TWO_STORES = {"unit": "store", "units": ["Hull", "York"]}
RULES = {
    "costs": {"email": 1, "coupon": 2},
    "unit_budget": 30,
    "per_window": {"email": (3, 5)},
    "min_gap": {"coupon": 2},
    "horizon": 40,
}
STUDIES = {
    "one series": {},
    "one series under rules": RULES,
    "kalman": {"policy": lb.KalmanPlanning(), "costs": {"coupon": 2}},
    "explore then commit": {"policy": lb.ExploreThenCommit(lags=2, exploration=20), "horizon": 32},
    "random": {"policy": "random"},
    "log link": {"link": "log"},
    "effect by": {"effect_by": ["rain"]},
    "units": STORES,
    "units under rules with a holdout": STORES | RULES | {"holdout": 0.3},
    "units at random": TWO_STORES | RULES | {"policy": "random"},
    "units with an agent each": TWO_STORES | RULES | {"policy": "linucb"},
}


def played(path, settings):
    """The actions and probabilities of 32 rounds, asked for eight at a time. An email tires the next one."""
    study = lb.Study.create(path, actions=LEVERS, reward="sales", seed=3, **settings)
    generator = np.random.default_rng(0)
    for first in range(0, 32, 8):
        study.ask(8, at=first)
        rounds = study.to_frame()
        email, coupon = (1.0 * (rounds[name] == "on") for name in LEVERS)
        tired = email.groupby(rounds.get("store", 0 * email)).shift(fill_value=0)
        rain = rounds["round"] % 3
        sales = 20 + email * (6 - 8 * tired) + coupon * (4 - 2 * rain) + generator.normal(size=len(rounds))
        study.tell_table(rounds.assign(sales=sales, rain=rain)[rounds["round"] >= first])
    return {
        "actions": "".join(map(str, (email + 2 * coupon).astype(int))),
        "probabilities": rounds["probability"].fillna(-1).round(6).tolist()
        if "probability" in rounds
        else [],
    }


@pytest.mark.parametrize("name", STUDIES)
def test_a_seeded_study_issues_what_is_stored(tmp_path, name):
    expected, found = json.loads(STORED.read_text())[name], played(tmp_path / "s", STUDIES[name])
    assert found["actions"] == expected["actions"]
    assert found["probabilities"] == pytest.approx(expected["probabilities"], abs=1e-4)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        lines = [
            f" {json.dumps(name)}: {json.dumps(played(Path(folder, name), settings))}"
            for name, settings in STUDIES.items()
        ]
    STORED.write_text("{\n" + ",\n".join(lines) + "\n}\n")
