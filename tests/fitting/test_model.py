import json
from functools import reduce
from operator import getitem

import numpy as np
import pandas as pd
import pytest

import latent_bandits as lb
from latent_bandits.base.errors import InputError


@pytest.fixture(scope="module")
def model():
    generator = np.random.default_rng(0)
    on = generator.random(120) < 0.5
    log = pd.DataFrame(
        {
            "day": np.tile(pd.date_range("2027-01-01", periods=60), 2),
            "shop": np.repeat(["Old Town", "Harbour"], 60),
            "email": np.where(on, "on", "off"),
            "sales": 5 * on + generator.normal(size=120),
        }
    )
    return lb.learn(log, actions="email", reward="sales", time="day", unit="shop", lags=1)


def test_a_unit_is_named_as_loosely_as_in_the_log(model):
    assert model.ending(" old_town").unit == "Old Town"


@pytest.mark.parametrize(
    ("place", "value"),
    [
        (("context", "vocabulary", "columns"), []),
        (("context", "vocabulary", "columns", 0, "labels"), ["on"]),
        (("context", "control_names"), ["price"]),
        (("context", "layout", "unit_names"), ["Harbour"]),
        (("fit", "predictor", "link"), "probit"),
        (("fit", "predictor", "coefficients"), [1.0]),
        (("log", "actions", "shape"), [3, 1]),
        (("context", "clock", "start"), "soon"),
        (("context", "clock", "step"), 0),
        (("context", "clock", "step"), 0.5),
        (("context", "clock", "zone"), "Nowhere/Else"),
        (("context", "mean_action"), [0.5, 0.5]),
        (("context", "practice", "excess"), float("nan")),
        (("context", "practice", "excess_weights"), [1.0]),
        (("context", "endings"), []),
        (("context", "endings", 0, "actions"), [[1, 1]]),
        (("context", "combinations"), [[1], []]),
        (("fit", "levers", 0, "kind"), "other"),
        (("fit", "levers", 0, "levels"), []),
        (("fit", "holdout", "observed"), []),
        (("fit", "error_factor", "data"), "AAAA"),
    ],
)
def test_a_file_that_contradicts_itself_is_refused_by_name(model, tmp_path, place, value):
    path = tmp_path / "edited.json"
    model.save(path)
    content = json.loads(path.read_text())
    reduce(getitem, place[:-1], content)[place[-1]] = value
    path.write_text(json.dumps(content))
    with pytest.raises(InputError, match=r"edited\.json is (damaged|not valid)"):
        lb.Model.load(path)
