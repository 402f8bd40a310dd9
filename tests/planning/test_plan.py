"""Every planner on every kind of problem, against enumeration."""

import numpy as np
import pytest

import latent_bandits as lb
from latent_bandits.planning.planners import PLANNERS
from latent_bandits.planning.truncation import system_constant
from tests.truth import enumerated_optimum, full_system, literal_values, random_problem, random_response

EXACT = {"auto", "exact", "brute-force"}
ON_SPINS = {"brute-force", "sdp-gw", "sign-iteration"}


@pytest.mark.parametrize("planner", PLANNERS)
def test_value_and_bound_enclose_the_optimum(planner):
    for seed in range(150):
        response, horizon, setting = random_problem(seed, binary=planner in ON_SPINS)
        plan = lb.plan(response, horizon, planner=planner, seed=seed, **setting)
        optimum = enumerated_optimum(response, horizon, **setting)
        literal = literal_values(response, [plan.actions], setting["history"], setting["after"])[0]
        assert plan.value == pytest.approx(literal, abs=1e-9), seed
        assert plan.value - 1e-9 <= optimum <= plan.upper_bound + 1e-9, seed
        assert plan.optimal or planner not in EXACT, seed


@pytest.mark.parametrize("planner", PLANNERS)
@pytest.mark.parametrize("scale", [0, 1e-12, 1e12])
def test_scale_changes_nothing(planner, scale):
    markov = random_response(np.random.default_rng(0), 2, 3, extras=False).markov
    plain, scaled = (lb.plan(lb.Response(markov * factor), 9, planner=planner) for factor in (1, scale))
    assert scaled.value == pytest.approx(plain.value * scale, rel=1e-9, abs=0)
    assert scaled.upper_bound == pytest.approx(plain.upper_bound * scale, rel=1e-3, abs=0)


def test_baseline_is_the_mean_over_all_sequences():
    response, action_set = random_response(np.random.default_rng(1), 2, 2), lb.ActionSet.at_most(1, of=2)
    sequences = action_set.vectors[np.indices([3] * 5).reshape(5, -1).T]
    plan = lb.plan(response, 5, action_set=action_set)
    assert plan.baseline == pytest.approx(literal_values(response, sequences).mean())


@pytest.mark.parametrize("planner", ["auto", "exact"])
def test_paper_system_gives_the_published_value(planner):
    plan = lb.plan(lb.System.paper(), 21, planner=planner)
    assert plan.value == pytest.approx(57.37550777483765, rel=1e-13)
    assert plan.optimal


@pytest.mark.parametrize("seed", range(8))
def test_plan_on_a_system_holds_without_truncation(seed):
    system, rng = full_system(seed), np.random.default_rng(seed)
    ends = {"history": rng.normal(size=(4, 2)), "after": rng.normal(size=2) if seed % 2 else None}
    whole = system.response(200)
    short = lb.plan(system, 6, planner=lb.Exact(lags=2), **ends)
    assert (
        short.value - 1e-9
        <= enumerated_optimum(whole, 6, lb.ActionSet.cube(2), **ends)
        <= short.upper_bound + 1e-9
    )
    long = lb.plan(system, 3000, planner=lb.Exact(lags=3), **ends)
    assert long.value == pytest.approx(whole.value(long.actions, **ends), rel=1e-10)


def test_effect_that_grows_before_it_decays_is_in_the_bound(monkeypatch):
    monkeypatch.setattr("latent_bandits.planning.truncation.MAX_LAGS", 3)
    delay = lb.System(0.1 * np.eye(6) + 5 * np.eye(6, k=-1), np.eye(6, 1), np.eye(6)[-1:])
    assert lb.plan(delay, 50).upper_bound >= delay.value(np.ones((50, 1)))


@pytest.mark.parametrize(
    ("order", "pole", "coupling"), [(2, 0.5, 1e9), (6, 0.5, 100), (8, 0.9, 10), (12, 0.5, 30), (3, 0.999, 1)]
)
def test_system_far_from_normal_is_planned_and_bounded(order, pole, coupling):
    # No effect is negative, so always playing +1 is optimal.
    chain = lb.System(
        pole * np.eye(order) + coupling * np.eye(order, k=-1), np.eye(order, 1), np.eye(order)[-1:]
    )
    plan, optimum = lb.plan(chain, 3000, planner=lb.Periodic(effort=0.02)), chain.value(np.ones((3000, 1)))
    assert plan.value == pytest.approx(optimum, rel=1e-10)
    assert optimum * (1 - 1e-12) <= plan.upper_bound < (10 if pole > 0.99 else 1 + 1e-9) * optimum


@pytest.mark.parametrize("spread", [1, 1e6])
def test_value_keeps_its_digits_when_a_full_matrix_is_far_from_normal(spread):
    rotation, units = np.linalg.qr(np.random.default_rng(0).normal(size=(5, 5)))[0], spread ** np.arange(5)
    full = rotation @ (np.diag([0.9, 0.8, 0.7, 0.6, 0.5]) + 6 * np.eye(5, k=1)) @ rotation.T
    system = lb.System(units[:, None] * full / units, units[:, None], [1 / units])
    plan = lb.plan(system, 5000, planner=lb.Exact(lags=2))
    assert plan.value == pytest.approx(system.value(plan.actions), rel=1e-8)


def test_system_that_overflows_is_refused():
    with pytest.raises(lb.LimitError, match="powers of A overflow"):
        lb.plan(lb.System(1e200 * np.eye(4, k=-1), np.eye(4, 1), np.eye(4)[-1:]), 10)


def test_bound_counts_no_lag_past_the_horizon():
    plan = lb.plan(lb.System([[1 - 1e-11]], [[1.0]], [[1.0]]), 10**6, planner=lb.Exact(lags=1))
    assert plan.value <= plan.upper_bound < 2.1 * plan.value


def test_auto_is_no_worse_than_a_constant_that_pays_only_after_the_last_planned_lag():
    slow = lb.System([[0.999]], [[1.0]], [[0.0]], state_weights=[1], direct=[-800])
    plan = lb.plan(slow, 10**5)
    assert plan.value == pytest.approx(slow.value(np.ones((10**5, 1))))
    assert "past 1000 lags" in plan.notes[0]


@pytest.mark.parametrize("seed", range(10))
def test_best_constant_on_a_system_counts_history_and_after(seed):
    system, rng = full_system(seed), np.random.default_rng(seed)
    menu, ends = (
        lb.ActionSet.menu(rng.normal(size=(200, 2))),
        (3 * rng.normal(size=(4, 2)), 3 * rng.normal(size=2)),
    )
    values = literal_values(system.response(80), np.repeat(menu.vectors[:, None], 3, axis=1), *ends)
    assert np.array_equal(system_constant(system, 3, menu, *ends), menu.vectors[values.argmax()])


def test_planner_settings_are_checked_at_once_and_may_be_whole_floats():
    assert lb.plan(lb.Response([[[1.0]]] * 2), 9, planner=lb.Exact(lags=1.0, effort=1e308)).value == 15
    for setting in ({"solver": "best"}, {"tolerance": -1}):
        with pytest.raises(lb.InputError, match=next(iter(setting))):
            lb.SdpGw(**setting)


class Fixed:
    def __init__(self, answer):
        self.answer = answer

    def solve(self, problem, seed=0, time_limit=None):
        return self.answer


def test_own_planner_gets_a_value_and_a_bound():
    response = lb.Response([[[-1.0]]])
    plan = lb.plan(response, 4, planner=Fixed(np.ones((4, 1))))
    assert (plan.value, plan.upper_bound, plan.gap, plan.planner) == (-3, 3, np.inf, "Fixed")


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ({"horizon": -1}, "horizon must be a whole number of at least 0, but is -1"),
        ({"horizon": 2.5}, "horizon must be a whole number"),
        ({"planner": "best"}, "planner must be one of auto"),
        ({"planner": np.ones((4, 1)), "gap": 0}, "planner must be one of auto"),
        ({"planner": Fixed(lb.Solution(np.ones((4, 1)), "3"))}, "upper_bound of Fixed must be a finite"),
        ({"action_set": lb.ActionSet.menu([[1e200]])}, "reward must be at most 1e.120"),
        ({"history": [[1, 2]]}, "history must have shape"),
        ({"after": [np.nan]}, "after must be finite"),
        ({"action_set": lb.ActionSet.cube(2)}, "2 levers, but the model has 1"),
        ({"seed": -1}, "seed must be a whole number"),
        ({"time_limit": -1}, "time_limit must be at least 0"),
        ({"horizon": 99, "planner": "brute-force"}, "at most 30 spins.*auto"),
        ({"planner": "sdp-gw", "action_set": lb.ActionSet.product([[0, 1, 2]])}, "two levels.*auto"),
        ({"planner": Fixed(np.ones((3, 1)))}, "must plan 4 rounds"),
        ({"planner": Fixed(np.zeros((4, 1)))}, "must keep to"),
    ],
)
def test_bad_input_is_named(arguments, complaint):
    with pytest.raises(lb.InputError, match=complaint):
        lb.plan(lb.Response([[[1.0]]]), **{"horizon": 4} | arguments)
