import json
import os
import signal
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import latent_bandits as lb
from latent_bandits.cli import main
from latent_bandits.planning.bounds.stationary.search import StationarySearch

LOG = Path(__file__).parents[2] / "examples" / "promotions-simulated.csv"
FIT = ["fit", LOG, "--actions", "email,banner,coupon", "--reward", "sales", "--time", "date"]


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Runs a command in a scratch folder, and gives its output, or its error if `status` is not 0."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        printed = capsys.readouterr()
        assert stop.value.code == status, printed.err
        return printed.err if status else printed.out

    return run


def test_demo(command):
    assert "regret of thompson" in command("demo")
    assert Path("demo.png").read_bytes().startswith(b"\x89PNG")


def test_version(command):
    project = tomllib.loads((LOG.parents[1] / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    assert command("--version").strip() == project["version"]


def test_no_later_command_writes_over_the_log(command):
    Path("log.csv").write_bytes(LOG.read_bytes())
    command(*FIT, "--out", "model.json")
    for _ in range(2):
        command("plan", "model.json", "--horizon", 7, "--forecast", "--out", "plan.csv")
    for name, *arguments in (
        ["plan", "--horizon", 7],
        ["what-if", "plan.csv"],
        ["contributions"],
        ["design", "--lift", "5%"],
    ):
        refusal = command(name, "model.json", *arguments, "--out", "log.csv", status=2)
        assert "would destroy a log of sales" in refusal
    assert Path("log.csv").read_bytes() == LOG.read_bytes()


def test_from_log_to_schedule(command):
    fitted = json.loads(command(*FIT, "--out", "model.json", "--json"))
    assert (fitted["rows"], fitted["warnings"]) == (1461, [])
    assert "email: off, on (the levels seen in the log)" in command(
        "plan", "model.json", "--horizon", 14, "--out", "plan.csv"
    )
    assert pd.read_csv("plan.csv").date.iloc[-1] == "2027-01-14"
    planned = json.loads(command("plan", "model.json", "--horizon", 14, "--compare", "plan.csv", "--json"))
    assert planned["gain_over_own"] == {"estimate": 0, "low": 0, "high": 0}
    assert planned["value"] <= planned["upper_bound"]
    command(
        "plan",
        "model.json",
        "--horizon",
        14,
        "--cost",
        "email=100",
        "--levels",
        "coupon=on",
        "--out",
        "plan.csv",
    )
    assert pd.read_csv("plan.csv")[["email", "coupon"]].drop_duplicates().to_numpy().tolist() == [
        ["off", "on"]
    ]


def test_plan_and_simulate_a_system(command):
    lb.System.paper().save("system.json")
    planned = json.loads(command("plan", "system.json", "--horizon", 21, "--out", "plan.csv", "--json"))
    assert (planned["value"], planned["optimal"], planned["gap"]) == (
        pytest.approx(57.37550777483765),
        True,
        0,
    )
    assert lb.System.paper().value(pd.read_csv("plan.csv")[["u0", "u1"]]) == pytest.approx(planned["value"])
    run = json.loads(command("simulate", "system.json", "--policy", "oracle", "--horizon", 21, "--json"))
    assert (run["regret"], run["slack"]) == pytest.approx((0, 0), abs=1e-9)


def test_ctrl_c_gives_the_best_plan_so_far(command, monkeypatch):
    tighten = StationarySearch.tighten
    monkeypatch.setattr(
        StationarySearch, "tighten", lambda *given: os.kill(os.getpid(), signal.SIGINT) or tighten(*given)
    )
    system = lb.System.random(4, 2, spectral_radius=0.9)
    system.save("system.json")
    planned = json.loads(command("plan", "system.json", "--horizon", 1000, "--gap", 0, "--json"))
    assert planned["interrupted"]
    assert planned["value"] == lb.plan(system, 1000, planner=lb.Auto(30)).value < planned["upper_bound"]


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["plan", "absent.json", "--horizon", 5], "Cannot read absent.json"),
        (["plan", "system.json", "--horizon", -5], "horizon must be a whole number"),
        (["plan", "system.json", "--horizon", 5, "--budget", 0], "need a model made by fit"),
        (["plan", "system.json", "--horizon", 5, "--out", "system.json"], "would destroy"),
        (["simulate", "system.json", "--horizon", 5, "--policy", "\x1b[31mbest"], r"\x1b[31mbest"),
        ([*FIT, "--lags", 900], "unknowns"),
    ],
)
def test_bad_input_is_one_message_and_status_2(command, arguments, complaint):
    lb.System.paper().save("system.json")
    message = command(*arguments, status=2)
    assert complaint in message
    assert message.count("\n") == 1


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["plan", "absent.json", "--horizon", 5, "--out", "plan.ods"], "A table's name must end in"),
        (["plan", "absent.json", "--horizon", 5, "--report", "plan.pdf"], "A report's name must end in"),
        (["plan", "absent.json", "--horizon", 5, "--out", "file/new/plan.csv"], "Cannot write file"),
        (["fit", "absent.csv", "--actions", "a", "--reward", "r", "--out", "."], "not a regular file"),
        (["simulate", "absent.json", "--horizon", 5, "--figure", "run.doc"], "A figure's name must end in"),
        (["demo", "--out", "demo"], "A figure's name must end in"),
    ],
)
def test_outputs_are_refused_before_any_work(command, arguments, complaint):
    Path("file").touch()
    assert complaint in command(*arguments, status=2)
    assert list(Path().iterdir()) == [Path("file")]


@pytest.fixture
def doses():
    generator = np.random.default_rng(0)
    dose = generator.choice([1.25, 2.5], 200)
    return pd.DataFrame({"dose": dose, "fixed": 1, "r": -4 * dose + generator.normal(0, 0.01, 200)})


def test_a_saved_fit_is_planned_on_its_own_levels(command, doses):
    lb.fit(doses[["dose"]], doses.r, lags=1).save("fit.json")
    command("plan", "fit.json", "--horizon", 3, "--out", "plan.csv")
    assert pd.read_csv("plan.csv").u0.tolist() == [1.25] * 3


def test_own_schedule_is_put_in_order_by_its_dates(command):
    command(*FIT, "--out", "model.json")
    command("plan", "model.json", "--horizon", 8, "--out", "plan.csv")
    newest_first = pd.read_csv("plan.csv", parse_dates=["date"])[::-1]
    newest_first.to_csv("own.csv", index=False, date_format="%d/%m/%Y")
    compare = ["plan", "model.json", "--compare", "own.csv", "--json", "--horizon"]
    assert "--dayfirst" in command(*compare, 8, status=2)
    assert json.loads(command(*compare, 8, "--dayfirst"))["gain_over_own"]["estimate"] == 0
    newest_first.drop(index=4).to_csv("own.csv", index=False)
    assert "comes after a gap" in command(*compare, 7, status=2)


def test_a_loose_bound_points_to_gap(command):
    lb.System.random(4, 32, spectral_radius=0.9).response(10).save("response.json")
    plan = ["plan", "response.json", "--horizon", 5000]
    assert "--gap 0.05" in command(*plan)
    assert "--gap" not in command(*plan, "--gap", 0.05)


def test_plan_on_a_log_points_to_fit(command):
    assert "plan needs a model. Make one with fit" in command("plan", LOG, "--horizon", 3, status=2)


def test_the_option_that_an_ambiguous_table_asks_for_settles_it(command, doses):
    lb.learn(doses, actions=["dose", "fixed"], reward="r", lags=1).save("model.json")
    Path("own.csv").write_text("dose;fixed\n2,500;1\n1,250;1\n")
    plan = ["plan", "model.json", "--horizon", 2, "--compare", "own.csv", "--menu", "own.csv", "--json"]
    assert "--decimal" in command(*plan, status=2)
    planned = json.loads(command(*plan, "--decimal", ","))
    assert planned["gain_over_own"]["estimate"] == pytest.approx(5, abs=0.05)
    assert planned["warnings"] == ["The log never moves fixed, so it says nothing of the effect."]
    command("study", "init", "s.study", "--actions", "dose,fixed", "--menu", "own.csv", "--decimal", ",")
    assert lb.Study("s.study").settings.limits.menu == ((2.5, 1), (1.25, 1))
    assert command("plan", "model.json", "--horizon", 0).startswith("There is nothing to plan")


def test_evaporator(command, public_data):
    log = public_data / "evaporator.csv"
    command("fit", log, "--actions", "feed,vapor,cooling", "--reward", "dry_matter", "--out", "model.json")
    command("plan", "model.json", "--horizon", 1000, "--out", "plan.csv", "--report", "plan.html")
    assert pd.read_csv("plan.csv").shape == (1000, 4)
    assert "dry_matter" in Path("plan.html").read_text(encoding="utf-8")
    model = lb.Model.load("model.json")
    assert model.holdout_r2 >= 0.819
    assert [lever.curved for lever in model.fit.levers] == [False] * 3


def test_lists_may_be_repeated_and_quoted(command):
    fit = [
        "fit",
        LOG.parents[1] / "tests" / "inputs" / "comma_name.csv",
        "--reward",
        "売上 (円)",
        "--lags",
        1,
    ]
    fit += ["--actions", "メール 配信", "--terms", "constant", "--terms", "additive", "--json", "--actions"]
    assert """'"Купон, %"'""" in command(*fit, "Купон, %", status=2)
    fitted = json.loads(command(*fit, '"Купон, %"', "--out", "model.json"))
    assert (fitted["levers"], fitted["terms"]) == (["メール 配信", "Купон, %"], ["constant", "additive"])
    limits = ["--cost", '"Купон, %"=50', "--levels", "Купон, %=0,1"]
    command("plan", "model.json", "--horizon", 2, *limits, "--out", "plan.csv")
    assert pd.read_csv("plan.csv")["Купон, %"].tolist() == [0, 0]


def test_names_and_levels_may_hold_an_equals_sign(command):
    levers = ["--actions", "offer", "--actions", "a=b,dose_1", "--cost", "offer=n=2=0.5"]
    levels = ["--levels", "offer=n=1,n=2", "--levels", "a=b=0,5", "--levels", "dose_*=1,2"]
    command("study", "init", "s.study", *levers, *levels, "--policy", "random")
    played = ["--played", "offer=n=2", "--played", "a=b=5", "--played", "dose_1=2"]
    command("study", "tell", "s.study", "--at", 0, "--reward", 1, *played)
    command("study", "export", "s.study", "--out", "rounds.csv")
    assert pd.read_csv("rounds.csv").loc[0, ["offer", "a=b", "dose_1"]].tolist() == ["n=2", 5, 2]


def test_questions_to_a_model(command):
    log = pd.read_csv(LOG).tail(300)
    log.to_csv("log.csv", index=False)
    fit = [FIT[0], "log.csv", *FIT[2:]]
    command(*fit, "--out", "model.json")
    earned = json.loads(command("contributions", "model.json", "--cost", "email=4", "--json"))
    assert earned["contributions"][0]["now"] == pytest.approx(20 * (log.email == "on").sum(), rel=0.1)
    assert "return on spend" in command(
        "contributions", "model.json", "--cost", "email=4", "--report", "a.html"
    )

    for name, email in (("once", ["on"] + ["off"] * 6), ("never", ["off"] * 7)):
        pd.DataFrame({"email": email, "banner": "off", "coupon": "off"}).to_csv(f"{name}.csv", index=False)
    what_if = ["what-if", "model.json", "once.csv", "never.csv", "--totals", "email=0"]
    scored = json.loads(command(*what_if, "--json"))
    assert 5 < scored["differences"][0]["gain"] < 23
    assert [len(own) for own in scored["broken"].values()] == [1, 0]
    assert "once breaks your rules" in command(*what_if, "--report", "b.html")

    tested = json.loads(command("backtest", *fit[1:], "--folds", 2, "--json", "--report", "c.html"))
    assert [own["model"] < own["controls"] for own in tested["folds"]] == [True, True]


def test_an_experiment_is_designed_and_analysed(command):
    design = ["design", "--lift", 4, "--noise", 5, "--memory", 1, "--actions", "tv", "--start", "2027-01-04"]
    assert "Run the experiment for" in command(*design, "--out", "test.csv", "--report", "page.html")
    table = pd.read_csv("test.csv")
    noise = np.random.default_rng(0).normal(0, 0.01, len(table))
    table.assign(reward=4 * table.tv + noise).to_csv("done.csv", index=False)
    (measured,) = json.loads(command(*design, "--results", "done.csv", "--json"))["measured"]
    assert measured["lift"] == pytest.approx(4, abs=0.02)


def test_rules_as_flags(command):
    command(*FIT, "--out", "model.json")
    rules = ["--totals", "email=5", "--per-window", "banner=2/7", "--min-gap", "coupon=4", "--forecast"]
    command("plan", "model.json", "--horizon", 21, *rules, "--out", "plan.csv")
    plan = pd.read_csv("plan.csv")
    assert (plan.email == "on").sum() == 5
    assert np.convolve(plan.banner == "on", np.ones(7)).max() == 2
    assert np.diff(np.flatnonzero(plan.coupon == "on")).min() >= 4
    assert plan.expected_sales.between(85, 150).all()


@pytest.mark.parametrize(
    "flag",
    ["--total-budget 1.500", "--budget 1.500", "--cost a=1.500", "--value 1.500", "--levels a=0,1.500"],
)
def test_an_amount_that_may_be_thousands_is_refused(command, flag):
    model = Path(__file__).parents[1] / "stored" / "model-3.json"
    assert "Write 1500, or 1.5000" in command("plan", model, "--horizon", 3, *flag.split(), status=2)


def test_flags_for_gaps_a_confirmed_reward_and_its_value(command):
    log = Path(__file__).parents[1] / "inputs" / "no_zero_rows.csv"
    fit = ["fit", log, "--actions", "promo", "--reward", "units", "--time", "date"]
    assert "--gaps zero" in command(*fit, status=2)
    assert "Row 1 has no reward" in command(*fit, "--gaps", "zero", "--confirm", "2,1", status=2)
    assert "The model holds the log's rows" in command(*fit, "--gaps", "zero", "--out", "model.json")
    plan = ["plan", "model.json", "--horizon", 5, "--cost", "promo=20"]
    assert "--value" in command(*plan, status=2)
    assert [json.loads(command(*plan, "--value", own, "--json"))["spend"] for own in (40, 10)] == [100, 0]


@pytest.mark.skipif(os.name == "nt", reason="Windows has no modes")
def test_what_is_made_from_a_private_system_is_private(command):
    lb.System.paper().save("system.json")
    Path("grid.toml").write_text('horizons = 5\nseeds = 1\n[systems.a]\nkind = "paper"\n[policies.random]')
    for source in ("system.json", "grid.toml"):
        Path(source).chmod(0o600)
    command("plan", "system.json", "--horizon", 3, "--out", "plan.csv", "--report", "plan.html")
    command("simulate", "system.json", "--horizon", 3, "--policy", "random", "--figure", "run.png")
    lb.experiment("grid.toml", out="results", workers=1)
    assert [path.stat().st_mode & 0o077 for path in Path().iterdir()] == [0] * 6
