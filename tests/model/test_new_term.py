"""A term is one file. The delayed peak reaches every use of a model, none of which knows of it."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import latent_bandits as lb

BELL = np.exp(-0.5 * ((np.arange(30) - 14) / 2) ** 2)
RETURN = 30


def added(mail):
    return lfilter(RETURN * BELL / BELL.sum(), [1], mail)


@pytest.fixture(scope="module")
def log():
    rng = np.random.default_rng(0)
    mail = rng.integers(2, size=500)
    sales = 100 + added(mail) + 3 * rng.normal(size=500)
    return pd.DataFrame({"day": pd.date_range("2025-01-01", periods=500), "mail": mail, "sales": sales})


@pytest.fixture(scope="module")
def model(log, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.json"
    lb.learn(log, actions="mail", reward="sales", time="day").save(path)
    return lb.Model.load(path)


def test_only_its_file_and_the_list_of_terms_name_it():
    sources = Path(lb.__file__).parent.rglob("*.py")
    naming = {path.name for path in sources if "DelayedPeak" in path.read_text(encoding="utf-8")}
    assert naming == {"delayed_peak.py", "kinds.py"}


def test_learn(model):
    assert model.fit.response.additive[:, 0].sum() == pytest.approx(RETURN, rel=0.1)
    assert model.fit.response.additive[:, 0].argmax() == pytest.approx(14, abs=1)


@pytest.mark.parametrize("rules", [{}, {"totals": {"mail": 10}}])
def test_advise(model, rules):
    assert lb.advise(model, 10, costs={"mail": 20}, **rules).plan.actions.all()
    assert not lb.advise(model, 10, costs={"mail": 40}, **rules).plan.actions.any()


def test_what_if(log, model):
    mail = np.repeat([1, 0], 15)
    expected = lb.what_if(model, pd.DataFrame({"mail": mail})).to_frame().expected_sales
    assert expected.to_numpy() == pytest.approx(100 + added(np.append(log.mail, mail))[500:], abs=2.5)


def test_report(model, tmp_path):
    lb.write_report(model, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "mail has a delayed effect, which peaks about 14 days later." in page


@pytest.mark.parametrize(("cost", "sent"), [(20, True), (40, False)])
def test_study(log, tmp_path, cost, sent):
    study = lb.Study.create(
        tmp_path / "mail.study",
        actions=["mail"],
        levels={"mail": [0, 1]},
        reward="sales",
        time="day",
        start="2026-05-16",
        costs={"mail": cost},
        policy="pooled-thompson",
    )
    study.add_log(log)
    study.ask(at="2026-05-16")
    first = study.to_frame().iloc[-1]
    assert (bool(first.mail), first.probability > 0.9) == (sent, True)
