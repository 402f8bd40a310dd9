import itertools

import pytest

import latent_bandits as lb
from latent_bandits.base.deadline import STOPWATCH
from latent_bandits.planning import qubo_planners
from latent_bandits.planning.planners import PLANNERS

RESPONSE = lb.System.random(4, 2, seed=1).response(6)


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    """Each look at the clock takes a second."""
    monkeypatch.setattr(STOPWATCH, "now", itertools.count().__next__)


@pytest.mark.parametrize("planner", ["auto", "exact", "periodic", "sdp-gw", "sign-iteration", "brute-force"])
def test_a_planner_says_so_if_and_only_if_it_is_cut_short(planner):
    horizon = 13 if planner == "brute-force" else 300
    (note,) = lb.plan(RESPONSE, horizon, planner=planner, time_limit=2).notes
    assert "Time was up" in note
    assert not PLANNERS[planner]().solve(lb.Problem.of(RESPONSE, horizon), time_limit=1e9).cut_short


def test_a_proven_optimum_needs_no_note():
    plan = lb.plan(lb.Response([[[1.0]]]), 50, planner="periodic", time_limit=0)
    assert (plan.optimal, plan.notes) == (True, ())


@pytest.mark.parametrize("planner", [lb.SdpGw(), lb.SignIteration()], ids=repr)
def test_a_matrix_is_not_built_without_the_time_for_it(planner, monkeypatch):
    monkeypatch.setattr(qubo_planners, "banded_qubo", None)
    problem = lb.Problem.of(lb.System.paper().response(500), 3000)
    solution = planner.solve(problem, time_limit=0.2)
    assert (solution.cut_short, solution.planner) == (True, "best-constant")
    assert (solution.sequence.expand() == solution.sequence.expand(0, 1)).all()


def test_building_the_matrix_counts_against_the_limit(monkeypatch):
    build = qubo_planners.banded_qubo

    def slow_build(*arguments):
        for _ in range(10_000):
            STOPWATCH.now()
        return build(*arguments)

    monkeypatch.setattr(qubo_planners, "banded_qubo", slow_build)
    assert lb.SignIteration().solve(lb.Problem.of(RESPONSE, 20), time_limit=9_000).cut_short
