"""What is made from a file is no more readable than it, and a page on one unit tells nothing of another."""

import os
import stat

import numpy as np
import pandas as pd
import pytest

import latent_bandits as lb
from latent_bandits.base.files import Readers, write_text

modes = pytest.mark.skipif(os.name == "nt", reason="Windows has no modes")


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def file(path, permissions, text=""):
    path.write_text(text)
    path.chmod(permissions)
    return path


def shops():
    generator = np.random.default_rng(0)
    log = pd.DataFrame({"shop": np.repeat(["Ours", "Rival"], 80), "promo": generator.integers(2, size=160)})
    log["sales"] = (np.repeat([100, 500], 80) + 10 * log.promo + generator.normal(size=160)).round()
    log.loc[100, "sales"] = 987654
    return log


@modes
@pytest.mark.parametrize(
    ("sources", "old", "made"),
    [
        ([0o644], None, 0o644),
        ([0o600], None, 0o600),
        ([0o640], None, 0o640),
        ([0o666, 0o640, 0o400], None, 0o600),
        ([0o600], 0o666, 0o600),
        ([0o644], 0o600, 0o600),
    ],
)
def test_a_file_is_as_private_as_its_most_private_source(tmp_path, sources, old, made):
    paths = [file(tmp_path / str(place), own) for place, own in enumerate(sources)]
    if old:
        file(tmp_path / "out", old)
    write_text(tmp_path / "out", "rows", Readers.of(*paths))
    assert mode(tmp_path / "out") == made


@modes
def test_a_folder_is_as_private_as_its_parts(tmp_path):
    tmp_path.chmod(0o755)
    assert Readers.of(tmp_path).everyone
    file(tmp_path / "part-0.parquet", 0o600)
    assert Readers.of(tmp_path) == Readers(everyone=False)


@modes
def test_another_group_gains_nothing(tmp_path):
    write_text(tmp_path / "out", "rows", Readers(everyone=False, group=tmp_path.stat().st_gid + 1))
    assert mode(tmp_path / "out") == 0o600


@modes
def test_all_that_is_made_from_a_private_log_is_private(tmp_path):
    log, out = file(tmp_path / "log.csv", 0o600, shops().to_csv(index=False)), tmp_path / "out"
    learnt = lb.learn(log, actions="promo", reward="sales", unit="shop", folds=1)
    learnt.save(out / "model.json")
    model = lb.Model.load(out / "model.json")
    model.fit.save(out / "fit.json")
    lb.advise(model, 3).save(out / "plan.xlsx")
    lb.advise(model, 3, all_units=True).save(out / "all.csv")
    lb.what_if(model, pd.DataFrame({"promo": [1]})).save(out / "what-if.parquet")
    lb.design(model, lift=5).save(out / "design.csv")
    lb.write_report(model.backtest, out / "backtest.html")
    assert [mode(path) for path in out.iterdir()] == [0o600] * 7


@modes
def test_a_private_calendar_makes_a_private_plan(tmp_path):
    model = lb.learn(shops(), actions="promo", reward="sales", unit="shop")
    calendar = file(tmp_path / "calendar.csv", 0o600, "promo\n0\n")
    lb.advise(model, 3).save(tmp_path / "open.csv")
    lb.advise(model, 3, calendar=calendar).save(tmp_path / "closed.csv")
    assert [mode(tmp_path / name) for name in ("open.csv", "closed.csv")] == [0o644, 0o600]


def test_a_report_on_one_unit_has_nothing_of_another(tmp_path, monkeypatch):
    model, drawn = lb.learn(shops(), actions="promo", reward="sales", unit="shop"), []
    monkeypatch.setattr(
        "latent_bandits.report.pages.fit_sections.draw_holdout",
        lambda *_, holdout, **__: drawn.extend(holdout.observed),
    )
    schedule = lb.advise(model, 3, unit="Ours")
    lb.write_report(schedule, tmp_path / "ours.html")
    scenarios = lb.what_if(model, pd.DataFrame({"promo": [1]}), unit="Ours")
    assert "987654" in str(model.warnings)
    for text in ((tmp_path / "ours.html").read_text(encoding="utf-8"), str(scenarios.warnings)):
        assert ("987654" in text, "Rival" in text, "far from all the others" in text) == (False, False, True)
    assert drawn == shops().sales[64:80].tolist()
