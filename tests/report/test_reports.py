import base64
import math
import re
from dataclasses import replace

import numpy as np
import pytest

import latent_bandits as lb
from latent_bandits.fitting.context import Caveat
from latent_bandits.report.figures.style import new_figure
from tests.report.reading import Report
from tests.report.shops import mixed_log, tiring_log

LEVERS = ["email", "banner"]


@pytest.fixture(scope="module")
def model():
    return lb.learn(tiring_log(), actions=LEVERS, reward="sales", time="date", lags=2)


@pytest.fixture(scope="module")
def schedule(model):
    return lb.advise(model, 20)


@pytest.fixture(scope="module")
def report(schedule, tmp_path_factory):
    return Report(schedule, tmp_path_factory.mktemp("report"))


def test_the_answer_comes_first_and_the_certificate_last(report, schedule):
    order = ["answer", "schedule", "contributions", "curves", "backtest", "effects", "carry-over", "holdout"]
    assert list(report.sections) == [*order, "log", "gains", "limits", "certificate"]
    assert "Run email once every 2 days" in report.sections["answer"]
    assert schedule.summary in report.sections["gains"]
    assert "only for the fitted model" in report.sections["certificate"]
    assert all(choice in report.sections["limits"] for choice in schedule.choices)
    assert f"{schedule.model.holdout_r2:.3f}" in report.sections["holdout"]
    assert f"{schedule.model.controls_r2:z.3f}" in report.sections["holdout"]


def test_the_tables_hold_the_schedule_and_the_true_effects(report, schedule):
    frame = schedule.to_frame()
    cells = [cell for row in report.rows["schedule"] for cell in row if cell in ("on", "off")]
    assert cells == [*frame.email, *frame.banner]
    assert report.rows["schedule"][2] == ["2025-07-21", *frame.set_index("date").email["2025-07-21":][:7]]
    wear = 8 * schedule.model.context.mean_action[0]
    true = [10 - wear, -wear, 10 - 2 * wear]
    assert [float(cell) for cell in report.rows["effects"][1][1:4]] == pytest.approx(true, abs=0.5)
    assert [float(cell) for cell in report.rows["carry-over"][1][1:]] == pytest.approx([-8, 0], abs=1)


def test_the_page_needs_nothing_else(report):
    (policy,) = (meta["content"] for meta in report.all("meta") if "http-equiv" in meta)
    assert policy.startswith("default-src 'none'")
    assert not any(map(report.all, ["script", "link", "iframe", "object"]))
    assert "url(" not in report.source
    assert {link["href"] for link in report.all("a")} <= {f"#{name}" for name in report.sections}
    for image in report.all("img"):
        assert base64.b64decode(image["src"].removeprefix("data:image/png;base64,")).startswith(b"\x89PNG")
        assert image["alt"]


def test_names_stay_text(tmp_path):
    names, reward = ['<script>"onload="$x^$', "_販売\x07\u202e" + "W" * 200], r"</title><b>$\frac$"
    model = lb.learn(tiring_log(names, reward), actions=names, reward=reward, time="date", lags=1)
    report = Report(lb.advise(model, 2), tmp_path)
    assert not any(map(report.all, ["script", "b"]))
    assert all(set(image) == {"alt", "src"} for image in report.all("img"))
    assert [row[0] for row in report.rows["contributions"][1:3]] == [
        names[0],
        "_販売\ufffd\ufffd" + "W" * 200,
    ]


def test_a_grave_warning_promises_nothing(model, tmp_path):
    caveats = (Caveat(code="together", text="They move together.", grave=True),)
    doubtful = replace(model, context=model.context.model_copy(update={"caveats": caveats}))
    schedule = lb.advise(doubtful, 10**6)
    report = Report(schedule, tmp_path)
    assert list(report.sections)[:2] == ["answer", "warnings"]
    assert "They move together." in report.sections["warnings"]
    assert "None promised" in report.sections["answer"]
    assert "Do not change anything" in report.sections["answer"]
    assert "Run email" not in report.source
    assert "not advised" in report.sections["schedule"]
    assert "repeats every 2 days" in report.sections["schedule"]
    assert not report.words & {"inf", "nan"}
    assert "actions" not in vars(schedule.plan)


def test_no_effect_no_score_and_no_rounds(tmp_path):
    log = tiring_log(["email"])
    log.loc[150:, "sales"] = 100
    model = lb.learn(log, actions=["email"], reward="sales", lags=1, terms="constant")
    assert math.isnan(model.holdout_r2)
    for result in (model, lb.advise(model, 0)):
        report = Report(result, tmp_path)
        assert "no effect" in report.sections["effects"]
        assert "cannot be worked out" in report.sections["holdout"]
        assert "nan" not in report.sections["holdout"]
    assert "no rounds" in report.sections["schedule"]


def test_numbers_arms_and_a_lever_that_never_moved(tmp_path):
    actions = ["price", "colour", "fixed"]
    model = lb.learn(
        mixed_log(), actions=actions, reward="sales", controls=["rain"], lags=1, terms="additive"
    )
    report = Report(model, tmp_path)
    assert report.rows["effects"][-1] == ["fixed: never varied in the log", *["unknown"] * 4]
    assert "the controls alone" in report.sections["holdout"]


def test_many_levers_and_lags_draw_only_the_strongest(tmp_path):
    additive = np.outer(0.98 ** np.arange(201), np.arange(1, 15))
    report = Report(lb.Response(np.zeros((200, 14, 14)), additive=additive), tmp_path)
    assert [image["alt"].split()[0] for image in report.all("img")] == [f"u{i}" for i in range(2, 14)]
    assert len(report.rows["effects"]) == 15


def test_bare_results(tmp_path):
    system = lb.System([[0.5]], [[1.0]], [[-1.0]], reward_noise=0.1)
    run = lb.simulate(system, lb.UniformRandom(), horizon=150)
    assert "regret" in Report(run, tmp_path).sections["answer"]
    assert "Steady use of u0 lowers" in Report(lb.fit(run.actions, run.rewards), tmp_path).sections["answer"]
    unbounded = replace(run.benchmark, upper_bound=math.inf)
    assert "no bound" in Report(unbounded, tmp_path).sections["certificate"]


def test_the_totals_of_a_run_differ_by_its_regret_however_large_they_are(tmp_path):
    system = lb.System([[0.5]], [[1.0]], [[-1.0]], constant=1234.5)
    run = lb.simulate(system, lb.UniformRandom(), horizon=150)
    answer = Report(run, tmp_path).sections["answer"].replace(",", "")
    earned, best, regret = map(float, re.findall(r"(?:earned|against|regret is) (\d+\.?\d*)", answer))
    assert best - earned == pytest.approx(regret, rel=0.02)


def test_whatever_plot_draws_has_a_page(tmp_path):
    class Sketch:
        pass

    with pytest.raises(lb.InputError, match=r"Model, .*but is a Sketch"):
        lb.write_report(Sketch(), tmp_path / "report.html")
    assert not list(tmp_path.iterdir())
    with new_figure(1, 1) as figure:
        lb.plot.register(Sketch, lambda _: figure)
    assert len(Report(Sketch(), tmp_path).all("img")) == 1


def test_a_study_is_only_read(tmp_path):
    study = lb.Study.create(
        tmp_path / "a.study", actions=LEVERS, reward="sales", start="2025-01-01", policy="random"
    )
    empty = Report(study, tmp_path)
    assert "None is issued" in empty.sections["next"]
    assert "too few rewards" in empty.sections["effects"]
    assert study.status().rounds == 0

    study.tell_table(tiring_log(rounds=80))
    asked = study.ask(2).drop(columns="round").astype(str)
    stored = study.path.read_bytes()
    report = Report(study, tmp_path)
    assert study.status().summary in report.sections["answer"]
    assert report.rows["next"][1:] == asked.to_numpy().tolist()
    assert {"progress", "holdout", "limits"} <= set(report.sections)
    with pytest.raises(lb.InputError, match="the study itself"):
        lb.write_report(study, study.path)
    assert study.path.read_bytes() == stored
