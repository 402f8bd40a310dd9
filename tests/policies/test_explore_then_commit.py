import warnings

import numpy as np
import pytest

import latent_bandits as lb
from latent_bandits.paper.setups import QuietExploreThenCommit
from tests.truth import full_system, learning_system


def test_schedule_is_the_papers():
    agent = lb.ExploreThenCommit().start(lb.ActionSet.cube(2), horizon=1501)
    assert (agent.exploration, agent.lags, agent.estimate) == (90, 5, None)


@pytest.mark.parametrize("paper", [False, True])
def test_commits_to_the_best_plan_for_the_papers_estimate(paper):
    policy = lb.ExploreThenCommit(exploration=80, lags=3, planner="exact", paper=paper)
    run = lb.simulate(learning_system("period-3"), policy, 200, benchmark=lb.Exact(lags=3))
    estimate = lb.fit(run.actions[:81], run.rewards[:81], lags=3, method="paper").response
    history = None if paper else run.actions[:81]
    assert run.agent.estimate.markov == pytest.approx(estimate.markov)
    assert estimate.value(run.actions[81:], history) == pytest.approx(
        lb.plan(estimate, 119, history=history).value
    )


def test_default_learns_additive_terms_too():
    system = full_system(reward_noise=0.1)
    run = lb.simulate(system, lb.ExploreThenCommit(), 20_000, benchmark=lb.Exact(lags=5))
    assert run.agent.estimate.additive[0] == pytest.approx(system.direct, abs=0.05)


@pytest.mark.parametrize("horizon", [0, 1, 2, 5])
def test_tiny_horizons(horizon):
    run = lb.simulate(lb.System.paper(), lb.ExploreThenCommit(), horizon)
    assert np.abs(run.actions).tolist() == [[1, 1]] * horizon


def test_huge_constants_explore_throughout_or_are_refused():
    assert lb.ExploreThenCommit(c1=1e308).schedule(1000) == (999, 5)
    with pytest.raises(lb.LimitError, match="at most"):
        lb.ExploreThenCommit(c2=1e308).start(lb.ActionSet.cube(2), horizon=1000)


def test_needs_a_horizon():
    with pytest.raises(lb.InputError, match="must know the horizon"):
        lb.ExploreThenCommit().start(lb.ActionSet.cube(2))


def test_too_few_equations_get_a_warning_at_the_callers_line():
    # H = 68 and L = 5, so rounds 6 to 68 give equations for five 4 × 4 matrices.
    message = "63 equations for 80 unknowns .* exploration to at least 85, fit fewer lags"
    with pytest.warns(lb.UnderdeterminedWarning, match=message) as caught:
        lb.simulate(lb.System.random(2, 4, spectral_radius=0.1), lb.ExploreThenCommit(), 1000)
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.parametrize(("exploration", "determined"), [(9, False), (10, True)])
def test_it_warns_just_when_exact_rewards_cannot_fix_the_estimate(exploration, determined):
    truth = lb.Response(np.random.default_rng(0).normal(size=(2, 2, 2)))
    with warnings.catch_warnings(record=True, action="always") as caught:
        agent = lb.ExploreThenCommit(exploration=exploration, lags=2).start(lb.ActionSet.cube(2), 100)
    actions = np.random.default_rng(1).normal(size=(exploration + 1, 2))
    agent.tell(actions, truth.rewards(actions))
    assert np.allclose(agent.estimate.markov, truth.markov) == determined
    assert len(caught) == (not determined)


@pytest.mark.parametrize(
    ("policy", "horizon", "warns"),
    [
        (lb.ExploreThenCommit(), 17_000, True),
        (lb.ExploreThenCommit(), 17_200, False),
        (lb.ExploreThenCommit(exploration=99), 100, False),
        (QuietExploreThenCommit(), 1000, False),
    ],
    ids=["short", "long", "never commits", "in the paper's grids"],
)
def test_when_eight_levers_get_the_warning(policy, horizon, warns):
    with warnings.catch_warnings(record=True, action="always") as caught:
        policy.start(lb.ActionSet.cube(8), horizon)
    assert len(caught) == warns


def test_a_study_warns_when_it_is_made_and_not_when_it_is_asked(tmp_path):
    with pytest.warns(lb.UnderdeterminedWarning, match="Use a longer horizon"):
        study = lb.Study.create(
            tmp_path / "a.study", actions=list("abcd"), policy="explore-then-commit", horizon=30
        )
    with warnings.catch_warnings(action="error"):
        assert len(study.ask(2)) == 2
