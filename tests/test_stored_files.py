"""Files of every released format open whole, with the values that their writers held. Never remake one."""

import json
from pathlib import Path

import numpy as np
import pytest

import latent_bandits as lb
from latent_bandits.base.documents import PackedArray

STORED = Path(__file__).parent / "stored"


def test_system_response_and_action_set():
    system, ones = lb.System.load(STORED / "system-1.json"), np.ones((5, 2))
    assert (system.value(ones), system.process_noise, system.reward_noise) == pytest.approx(
        (3.62045004, 0.1, 0.2)
    )
    assert lb.Response.load(STORED / "response-1.json").value(ones) == pytest.approx(4.48806494)
    assert lb.ActionSet.load(STORED / "action-set-1.json") == lb.ActionSet.at_most(1, of=2)


def test_fit():
    interval = lb.Fit.load(STORED / "fit-1.json").value_interval(np.eye(3))
    assert interval == pytest.approx((339.664762, 332.763249, 346.566275))


def test_a_fit_does_not_depend_on_the_order_of_its_stored_columns(tmp_path):
    fit, path = lb.Fit.load(STORED / "fit-1.json"), tmp_path / "fit.json"
    fit.save(path)
    content = json.loads(path.read_text())
    content["columns"].reverse()
    content["error_factor"] = PackedArray.of(fit.uncertainty.factor[::-1]).model_dump()
    path.write_text(json.dumps(content))
    assert content["version"] == 4
    assert lb.Fit.load(path).value_interval(np.eye(3)) == pytest.approx(fit.value_interval(np.eye(3)))


def test_model():
    schedule = lb.advise(lb.Model.load(STORED / "model-1.json"), horizon=4)
    assert schedule.over_log == pytest.approx((32.644425, 20.464304, 44.824546))
    assert schedule.to_frame().astype(str).iloc[0].tolist() == ["2023-03-22", "on", "off", "on"]


def test_model_with_units_and_its_copy_in_the_latest_version(tmp_path):
    old = lb.Model.load(STORED / "model-1-units.json")
    old.save(tmp_path / "new.json")
    for model in (old, lb.Model.load(tmp_path / "new.json")):
        assert lb.advise(model, 4, unit="mid").over_log == pytest.approx((43614.478, 42991.157, 44237.800))
        assert model.context.control_names == ("trend", "geo=mid", "geo=small")


def test_fit_of_version_2():
    fit = lb.Fit.load(STORED / "fit-2.json")
    assert (*fit.value_interval(np.eye(2)), fit.holdout_r2) == pytest.approx(
        (0.12336232, 0.02758913, 0.21913551, 0.98862259)
    )


def test_model_of_version_3_with_its_link_units_closure_and_backtest():
    model = lb.Model.load(STORED / "model-3.json")
    schedule = lb.advise(model, 4, unit="South", forecast=True)
    assert schedule.over_log == pytest.approx((302.434201, 266.194149, 338.674252))
    assert schedule.expected == pytest.approx([1082.034027] * 4)
    assert model.contributions().contribution[0] == pytest.approx(7558.209490)
    assert model.backtest.folds.model[0] == pytest.approx(13.861422)
    assert ("99999" in str(model.warnings), "99999" in str(schedule.warnings)) == (True, False)


def test_experiment():
    results = lb.Results.load(STORED / "experiment-1").require_complete()
    assert results.to_frame().regret.tolist() == pytest.approx([56.771213, 0.000000], abs=1e-6)
    assert len(results.curves()) == 2 * 21
    best = results.benchmarks["paper", 21]
    assert lb.System.paper().value(best.actions) == pytest.approx(best.value) == 57.37550777483765
