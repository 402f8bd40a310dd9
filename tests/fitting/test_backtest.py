"""Back-tests, against separate fits and on logs whose faults are known."""

import numpy as np
import pytest
import statsmodels.api as sm

import latent_bandits as lb
from tests.advice.worlds import shop_short

COLUMNS = {"actions": ["a", "b", "c"], "reward": "y", "time": "date"}


@pytest.fixture(scope="module")
def log():
    log, rain = shop_short(np.random.default_rng(0)).log, np.random.default_rng(1).normal(size=200)
    return log.assign(rain=rain, y=log.y + 4 * rain)


@pytest.fixture(scope="module")
def model(log):
    return lb.learn(log, **COLUMNS, controls=["rain"], folds=2)


def test_a_fold_is_a_fit_on_the_earlier_rounds_alone(log, model):
    fold, earlier, tested = model.backtest.folds.iloc[1], log[:150], log[150:]
    predicted = lb.learn(earlier, **COLUMNS, controls=["rain"]).predict(log)[150:]
    by_rain = sm.OLS(earlier.y, sm.add_constant(earlier.rain)).fit().predict(sm.add_constant(tested.rain))
    assert (fold.start, fold.rounds) == (str(tested.date.iloc[0].date()), 50)
    assert fold.model == pytest.approx(np.abs(predicted - tested.y).mean())
    assert fold.controls == pytest.approx(np.abs(by_rain - tested.y).mean())
    assert fold.last_season == pytest.approx(np.abs(np.resize(earlier.y[-7:], 50) - tested.y).mean())
    assert fold.model < fold.ridge < fold.controls
    assert not model.backtest.doubts


def test_shifted_levers_show_next_to_nothing(model):
    assert len(model.backtest.placebos) == 12
    assert model.backtest.placebos.effect.abs().max() < 0.3 * model.backtest.effects.effect.max()


def test_an_effect_that_turns_round_is_doubted(log):
    turned = log.assign(y=log.y - 60 * log.a * (log.index >= 100))
    assert "disagree on the effect of a" in " ".join(lb.backtest(turned, **COLUMNS, folds=3).doubts)


def test_it_is_saved_with_the_model(model, tmp_path):
    model.save(tmp_path / "model.json")
    loaded = lb.Model.load(tmp_path / "model.json").backtest
    assert loaded.folds.equals(model.backtest.folds)
    assert loaded.summary == model.backtest.summary


@pytest.mark.parametrize(
    ("rows", "folds", "words"),
    [(14, 1, "too short for a back-test"), (200, 0, "folds"), (200, 51, "at most 50")],
)
def test_what_cannot_be_tested_is_refused(log, rows, folds, words):
    with pytest.raises(lb.InputError, match=words):
        lb.backtest(log[:rows], **COLUMNS, folds=folds)
