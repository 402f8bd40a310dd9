from dataclasses import replace

import numpy as np
import pytest

import latent_bandits as lb
from latent_bandits.estimation.moments import Moments
from latent_bandits.estimation.online.draws import Rounds
from latent_bandits.estimation.online.structures import HiddenState
from latent_bandits.estimation.priors.structured.fitting import Played, Summed
from latent_bandits.estimation.priors.structured.structures import LowOrder, SelfTiring
from latent_bandits.estimation.state_space.filtered import Filtered
from latent_bandits.model.terms.lag_design import LagDesign
from tests.truth import cases, random_rounds, system_of

LEVERS, LAGS = 3, 60


@pytest.fixture(params=["low-order", "self-tiring"])
def structure(request):
    generator = np.random.default_rng(0)
    if request.param == "self-tiring":
        return SelfTiring(generator.normal(size=SelfTiring.none(LEVERS).weights.shape))
    return replace(LowOrder.drawn(LEVERS, generator, 4), outputs=generator.normal(size=(LEVERS + 1, 4)))


def test_low_order_is_the_system_that_it_names():
    generator = np.random.default_rng(1)
    low = replace(LowOrder.drawn(LEVERS, generator, 2), outputs=generator.normal(size=(LEVERS + 1, 2)))
    system = lb.System(low.A, low.B, low.outputs[:-1], state_weights=low.outputs[-1])
    actions = generator.normal(size=(30, LEVERS))
    signals = np.column_stack([actions, np.ones(30)])
    seen = Filtered.of(LagDesign((False,) * LEVERS, 0), signals, system.rewards(actions)).under(
        low, np.eye(2)
    )
    np.testing.assert_allclose(seen.innovations(np.zeros(seen.static.unknowns), low), 0, atol=1e-12)
    np.testing.assert_allclose(low.lagged(5)[:, :-1], system.response(5).markov)


def test_the_jacobian_is_the_derivative(structure):
    steps = 1e-6 * np.eye(len(structure.parameters))
    ahead, behind = (
        np.stack([structure.moved_to(structure.parameters + sign * step).lagged(8) for step in steps], axis=3)
        for sign in (1, -1)
    )
    np.testing.assert_allclose(structure.jacobian(8), (ahead - behind) / 2e-6, atol=1e-6)


def test_played_rounds_and_their_moments_give_one_regression():
    generator, design = np.random.default_rng(2), LagDesign((False,) * LEVERS, LAGS)
    structure = SelfTiring(generator.normal(size=SelfTiring.none(LEVERS).weights.shape))
    cycle = generator.choice([-1.0, 1.0], (5, LEVERS))
    actions = np.vstack(
        [np.zeros((LAGS, LEVERS)), generator.choice([-1.0, 1.0], (40, LEVERS)), *[cycle] * 30]
    )
    signals, rewards = np.column_stack([actions, np.ones(len(actions))]), generator.normal(size=len(actions))
    rewards[:LAGS] = rewards[70:75] = np.nan
    rounds = np.flatnonzero(~np.isnan(rewards))
    dense = Moments.of_rows(np.column_stack([design.rows(signals, rounds), rewards[rounds]]))
    summed, played = Summed(design, dense), Played.of(design.narrowed(0), LAGS, signals, rewards)
    assert len(played.rounds) < 0.6 * len(rounds)
    static = generator.normal(size=summed.static.unknowns)
    assert played.squared_error(static, structure) == pytest.approx(summed.squared_error(static, structure))
    ours, theirs = (own.linearised(static, structure).gram for own in (played, summed))
    np.testing.assert_allclose(ours, theirs, atol=2e-3 * theirs.max())


def test_a_cycles_row_is_the_derivative_of_its_mean_reward():
    generator = np.random.default_rng(4)
    low = replace(LowOrder.drawn(LEVERS, generator, 2), outputs=generator.normal(size=(LEVERS + 1, 2)))
    cycle, step = generator.normal(size=(5, LEVERS)), 1e-6 * generator.normal(size=len(low.parameters))

    def rate(own):
        system = lb.System(own.A, own.B, own.outputs[:-1], state_weights=own.outputs[-1])
        return system.rewards(np.tile(cycle, (20, 1)))[-5:].mean()

    row = low.cycle_row(np.column_stack([cycle, np.ones(5)]))
    assert row @ step == pytest.approx(rate(low.moved_to(low.parameters + step)) - rate(low), rel=1e-4)


def test_dropping_a_state_that_does_nothing_keeps_the_response():
    generator = np.random.default_rng(3)
    low = replace(LowOrder.drawn(LEVERS, generator, 2), outputs=generator.normal(size=(LEVERS + 1, 2)))
    larger, _ = low.neighbours(generator)
    _, smaller = larger.neighbours(generator)
    assert (len(larger.A), len(smaller.A)) == (4, 3)
    np.testing.assert_allclose(smaller.lagged(10), low.lagged(10), atol=1e-6)


def test_a_change_of_basis_is_undone():
    generator = np.random.default_rng(4)
    low = replace(LowOrder.drawn(LEVERS, generator, 4), outputs=generator.normal(size=(LEVERS + 1, 4)))
    basis = np.eye(4) + 0.1 * generator.normal(size=(4, 4))
    back = np.linalg.inv(basis)
    moved = LowOrder(basis @ low.A @ back, basis @ low.B, low.outputs @ back)
    np.testing.assert_allclose(moved.in_basis_of(low, low.variances).parameters, low.parameters, atol=1e-3)
    other = LowOrder.drawn(LEVERS, generator, 4)
    np.testing.assert_allclose(moved.in_basis_of(other, low.variances).lagged(10), low.lagged(10), atol=1e-9)


def log_likelihood(system, run):
    outputs = np.vstack([system.C, system.state_weights])
    low, noise = LowOrder(system.A, system.B, outputs), system.reward_noise**2
    at_once = run.actions @ system.direct + ((run.actions @ system.same_round) * run.actions).sum(axis=1)
    signals = np.column_stack([run.actions, np.ones(len(run.actions))])
    rounds = Filtered.of(
        LagDesign((False,) * system.levers, 0), signals, run.rewards - at_once - system.constant
    )
    seen = rounds.under(low, system.process_covariance / noise)
    misfit = seen.squared_error(np.zeros(seen.static.unknowns), low)
    return -(misfit / noise + seen.log_determinant + len(signals) * np.log(noise)) / 2


@pytest.mark.parametrize("seed", range(2))
def test_a_hidden_state_that_is_drawn_again_and_again_stays_about_as_likely_as_the_truth(seed):
    system = system_of(cases("feedback")[1], process_noise=2)
    run = lb.simulate(system, lb.KalmanPlanning(system), 3000, seed=seed)
    prior, generator = HiddenState(lb.ActionSet.cube(system.levers), {}), np.random.default_rng(seed)
    draws = [prior.draw(Rounds(run.actions, run.rewards), generator) for _ in range(50)]
    worst = min(log_likelihood(draw.system(), run) for draw in draws[10:])
    assert worst > log_likelihood(system, run) - 0.02 * len(run.rewards)


def test_a_short_wide_log_of_low_order_is_learnt_through_gaps_and_controls(tmp_path):
    system = lb.System.random(2, 5, seed=4)
    actions, rewards = random_rounds(system, 160)
    controls = np.random.default_rng(0).normal(size=(160, 1))
    rewards = rewards + 50 + 2 * controls[:, 0]
    rewards[::11] = np.nan
    fit = lb.fit(actions, rewards, controls=controls)
    truth = system.response(6).markov
    assert np.linalg.norm(fit.response.markov[:6] - truth) < 0.15 * np.linalg.norm(truth)
    assert fit.control_effects == pytest.approx([2], abs=0.1)
    assert fit.holdout_r2 > 0.9
    fit.save(tmp_path / "fit.json")
    np.testing.assert_allclose(lb.Fit.load(tmp_path / "fit.json").response.markov, fit.response.markov)


@pytest.mark.parametrize("seed", range(4))
def test_no_structure_is_found_in_noise(seed):
    generator = np.random.default_rng(seed)
    fit = lb.fit(generator.choice([-1.0, 1.0], (90, 6)), generator.normal(size=90))
    assert np.abs(fit.response.markov).max() < 0.1
