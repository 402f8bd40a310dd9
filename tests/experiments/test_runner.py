import os

import pytest
from threadpoolctl import threadpool_info

import latent_bandits as lb
from latent_bandits.base.threads import thread_count
from tests.experiments.subjects import GRID, SYSTEM, Fragile, assert_identical, run


def test_a_run_is_what_simulate_gives_for_its_seed():
    results = run(seeds=[7], horizons=300, measure=lambda run: {"lags": getattr(run.agent, "lags", 0)})
    alone = lb.simulate(SYSTEM, GRID["policies"]["etc"], 300, seed=7, benchmark=GRID["benchmark"])
    row = results.to_frame().iloc[0]
    assert (row.regret, row.slack, row.lags) == (alone.regret, alone.slack, 2)
    assert results.curves().regret[:100].tolist() == alone.regret_curve()[2::3].tolist()
    assert repr(results) == "Results(systems=1, policies=2, horizons=1, seeds=1, runs=2)"


def test_informed_policies_are_made_for_each_system():
    flipped = lb.System(SYSTEM.A, -SYSTEM.B, SYSTEM.C)
    policies = {"oracle": lambda system: lb.OpenLoopOracle(system, GRID["benchmark"])}
    table = run(systems=[SYSTEM, flipped], policies=policies, seeds=1).to_frame()
    assert table.regret.tolist() == pytest.approx([0] * 4, abs=1e-9)


def test_a_run_has_one_core_and_gives_the_others_back():
    def threads(_):
        blas = max(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas")
        return {"blas": blas, "ours": thread_count()}

    before = threads(None), dict(os.environ)
    assert (run(measure=threads, seeds=1).to_frame()[["blas", "ours"]] == 1).all(axis=None)
    assert (threads(None), dict(os.environ)) == before


def test_only_what_is_new_or_changed_is_run(tmp_path):
    first = run(out=tmp_path)
    plans = {path: path.stat().st_mtime_ns for path in (tmp_path / "benchmarks").iterdir()}
    assert (first.reused, len(plans)) == (0, 2)
    assert_identical(lb.Results.load(tmp_path), first)
    assert run(out=tmp_path, seeds=4).reused == 12
    changed = {"etc": lb.ExploreThenCommit(lags=1, planner="exact"), "renamed": "random"}
    mixed = run(out=tmp_path, policies=changed)
    assert mixed.reused == 6
    assert_identical(mixed, run(policies=changed))
    assert {path: path.stat().st_mtime_ns for path in (tmp_path / "benchmarks").iterdir()} == plans


@pytest.mark.parametrize(
    "change",
    [
        {"systems": {"small": lb.System(SYSTEM.A, SYSTEM.B, SYSTEM.C)}},
        {"action_set": lb.ActionSet.one_of(2)},
        {"benchmark": lb.Exact(lags=2)},
        {"measure": lambda run: {"first": run.rewards[0]}},
    ],
)
def test_changed_settings_reuse_nothing(tmp_path, change):
    run(out=tmp_path, seeds=1)
    assert run(out=tmp_path, seeds=1, **change).require_complete().reused == 0


def test_a_damaged_run_is_done_again(tmp_path):
    first = run(out=tmp_path)
    next((tmp_path / "runs").iterdir()).write_text("{")
    again = run(out=tmp_path)
    assert again.reused == 11
    assert_identical(again, first)


def test_ctrl_c_keeps_the_finished_runs(tmp_path):
    switch, out = tmp_path / "switch", tmp_path / "out"
    policies = {"random": Fragile(str(switch))}
    run(out=out)
    switch.write_text("interrupt")
    with pytest.raises(KeyboardInterrupt):
        run(policies=policies, out=out)
    assert (len(lb.Results.load(out).to_frame()), list(out.glob("*.csv"))) == (1, [])
    switch.unlink()
    resumed = run(policies=policies, out=out)
    assert resumed.reused == 1
    assert_identical(resumed, run(policies=["random"]))


def test_a_failing_run_is_reported_and_the_rest_go_on(tmp_path, caplog):
    (tmp_path / "switch").write_text("broken")
    run(policies={"fragile": Fragile(str(tmp_path / "switch"))}, out=tmp_path)
    results = lb.Results.load(tmp_path)
    assert results.failures()[["seed", "error"]].to_numpy().tolist() == [[1, "RuntimeError: broken"]] * 2
    assert repr(results).endswith("runs=4, failed=2)")
    assert "broken" in caplog.text
    with pytest.raises(lb.InputError, match="2 runs did not finish"):
        results.require_complete()


def test_a_failing_benchmark_leaves_empty_tables_and_a_figure(tmp_path):
    results = run(benchmark="brute-force", out=tmp_path)
    assert results.failures().error.str.startswith("Its benchmark failed").sum() == 12
    lb.plot(results).savefig(tmp_path / "figure.png")


def test_someone_elses_table_is_not_overwritten(tmp_path):
    (tmp_path / "summary.csv").write_text("mine")
    with pytest.raises(lb.InputError, match="would destroy"):
        run(out=tmp_path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"systems": []}, "at least one"),
        ({"systems": [3]}, "must be a System"),
        ({"policies": {"bare": lb.ThompsonSampling}}, "start method"),
        ({"policies": ["random", "random"]}, "two called"),
        ({"horizons": [5, 5]}, "none twice"),
        ({"seeds": 10**12}, "at most"),
        ({"workers": 0}, "workers must"),
        ({"workers": 2, "executor": object()}, "only one"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(tmp_path, change, message):
    with pytest.raises(lb.InputError, match=message):
        run(out=tmp_path / "out", **change)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    "measure",
    [lambda run: run.rewards, lambda run: {"all": run.rewards}, lambda run: {"word": "a"}, lambda run: None],
)
def test_a_measure_that_gives_no_numbers_by_name_is_named(measure):
    failures = run(policies=["random"], horizons=20, seeds=1, measure=measure).failures()
    assert failures.error[0].startswith("InputError: measure must return a dict with one number")


@pytest.mark.skipif(os.name != "posix", reason="It relies on POSIX modes.")
def test_tables_keep_their_permissions_when_an_experiment_is_resumed(tmp_path):
    grid = {"policies": ["random"], "horizons": 20, "seeds": 1, "out": tmp_path}
    run(**grid)
    (table := tmp_path / "runs.csv").chmod(0o600)
    run(**grid)
    assert table.stat().st_mode & 0o777 == 0o600
    table.chmod(0o400)
    with pytest.raises(lb.InputError, match="read-only"):
        run(**grid)
    assert table.exists()
