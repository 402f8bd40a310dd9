import numpy as np
import pytest
from scipy import sparse

from latent_bandits.base.deadline import Deadline
from latent_bandits.base.errors import InputError, LimitError
from latent_bandits.qubo import certificate, problem, sdp, sdp_gw


@pytest.mark.parametrize(
    ("graph", "published", "best_cut"), [("G11", 629.1648, 564), ("G51", 4006.2555, 3848)]
)
def test_gset_bounds_match_the_published_ones(public_data, graph, published, best_cut):
    header, *edges = (public_data / f"{graph}.txt").read_text().splitlines()
    nodes = int(header.split()[0])
    tails, heads, weights = np.loadtxt(edges, dtype=int).T
    adjacency = sparse.csr_array((weights, (tails - 1, heads - 1)), shape=(nodes, nodes))
    result = sdp_gw(-(adjacency + adjacency.T) / 4)
    assert published - 1e-4 <= weights.sum() / 2 + result.upper_bound <= published * (1 + 1e-4)
    assert 0.9 * best_cut < weights.sum() / 2 + result.value <= best_cut


@pytest.mark.parametrize("solver", ["clarabel", "scs"])
@pytest.mark.parametrize("linear", [False, True])
def test_conic_solvers_agree(banded, solver, linear):
    pytest.importorskip("cvxpy")
    W = banded(12, 3, linear=linear)
    ours, theirs = sdp_gw(W, roundings=300), sdp_gw(W, roundings=300, solver=solver)
    assert ours.upper_bound == pytest.approx(theirs.upper_bound, rel=2e-5)
    assert ours.value == pytest.approx(theirs.value, rel=0.01)


@pytest.mark.parametrize("tolerance", [1e-2, 1e-5, 1e-7])
def test_an_odd_ring_has_its_known_bound(tolerance):
    exact = 21 * np.cos(np.pi / 21)
    bound = sdp_gw(-np.roll(np.eye(21), 1, axis=0), tolerance=tolerance).upper_bound
    assert exact <= bound <= exact * (1 + 1.01 * tolerance)


@pytest.mark.parametrize("linear", [False, True])
def test_a_long_band_reaches_its_tolerance(banded, linear):
    W = banded(400, 6, linear=linear)
    assert sdp_gw(W, tolerance=1e-3).upper_bound == pytest.approx(sdp_gw(W).upper_bound, rel=1e-3)


def test_an_unreachable_tolerance_ends_with_a_tight_bound(banded):
    W = banded(10, 3)
    assert sdp_gw(W, tolerance=1e-300).upper_bound == pytest.approx(sdp_gw(W).upper_bound, rel=1e-5)


def test_the_rank_grows_when_eight_is_too_few():
    # The optimum of a random matrix of this size has a rank above 8.
    dense = problem.Qubo.of(np.random.default_rng(0).normal(size=(500, 500)))
    vectors, bound, _ = sdp.solve_low_rank(dense, 1e-5, np.random.default_rng(0), Deadline())
    assert vectors.shape[1] > 8
    assert bound == pytest.approx(dense.products(vectors).sum(), rel=1.01e-5)


def test_the_work_cap_leaves_a_valid_and_useful_bound(banded, monkeypatch):
    W = banded(100, 6)
    tight = sdp_gw(W).upper_bound
    monkeypatch.setattr(sdp, "_MAX_WORK", 0)
    assert tight < sdp_gw(W).upper_bound < 1.05 * tight


def test_too_large_a_factor_falls_back_to_gershgorin(banded, monkeypatch):
    W = banded(100, 6)
    usual = sdp_gw(W)
    monkeypatch.setattr(certificate, "MAX_FACTOR_ENTRIES", 100)
    result = sdp_gw(W)
    assert result.upper_bound == pytest.approx(abs(W).sum())
    assert result.value == pytest.approx(usual.value, rel=0.05)


def test_the_seed_alone_fixes_the_result(banded, monkeypatch):
    W = banded(100, 6)
    first = sdp_gw(W, seed=1)
    monkeypatch.setattr(problem, "_BATCH_ENTRIES", 1000)
    assert sdp_gw(W, seed=1).x.tolist() == first.x.tolist() != sdp_gw(W, seed=2).x.tolist()
    assert sdp_gw(W, seed=1, roundings=1).value < first.value


@pytest.mark.parametrize("setting", [{"roundings": 0}, {"solver": "cplex"}, {"tolerance": 0}, {"seed": 0.5}])
def test_bad_settings_are_refused(setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        sdp_gw(np.eye(2), **setting)


@pytest.mark.parametrize("W", [sparse.eye_array(1001, k=1), np.ones((119, 119))])
def test_clarabel_has_size_limits(W):
    pytest.importorskip("cvxpy")
    with pytest.raises(LimitError, match="low-rank"):
        sdp_gw(W, solver="clarabel")


def test_a_missing_solver_is_named(monkeypatch):
    monkeypatch.setattr(pytest.importorskip("cvxpy"), "installed_solvers", lambda: ["SCS"])
    with pytest.raises(InputError, match="'mosek' is not installed"):
        sdp_gw(np.ones((2, 2)), solver="mosek")


@pytest.mark.parametrize("time_limit", [None, 60])
def test_a_solver_without_a_licence_is_refused_in_its_own_words(monkeypatch, time_limit):
    def unlicensed(*_, **__):
        raise Exception("rescode.err_missing_license_file(1008): License cannot be located.")

    cvxpy = pytest.importorskip("cvxpy")
    monkeypatch.setattr(cvxpy, "installed_solvers", lambda: ["MOSEK"])
    monkeypatch.setattr(cvxpy.Problem, "solve", unlicensed)
    with pytest.raises(InputError, match=r"'mosek' could not run.*License cannot be located.*low-rank"):
        sdp_gw(np.ones((2, 2)), solver="mosek", time_limit=time_limit)
