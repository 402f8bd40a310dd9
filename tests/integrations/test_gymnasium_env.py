import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import latent_bandits as lb
from tests.truth import full_system

NAME = "latent_bandits.integrations.gymnasium:LatentBandits-v0"


@pytest.mark.parametrize(
    "action_set", [None, lb.ActionSet.one_of(2), lb.ActionSet.product([[0], [1, 2, 5]])], ids=repr
)
def test_passes_gymnasiums_checks_with_no_warning(action_set):
    check_env(gymnasium.make(NAME, action_set=action_set).unwrapped)


def test_an_episode_is_the_systems_own():
    system = full_system()
    environment = gymnasium.make(NAME, system=system, horizon=6)
    environment.reset(seed=0)
    choices = np.random.default_rng(0).integers(2, size=(6, 2))
    observations, rewards, _, truncated, _ = zip(*map(environment.step, choices), strict=True)
    assert rewards == pytest.approx(system.response(6).rewards(2 * choices - 1))
    assert np.array_equal(observations, np.column_stack([2 * choices - 1, rewards]))
    assert truncated == (False,) * 5 + (True,)


def test_action_outside_the_space_is_named():
    with pytest.raises(lb.InputError, match="MultiDiscrete"):
        lb.integrations.gymnasium.LatentBanditEnv().step([-1, 1])


def test_no_render_mode_is_the_only_one():
    environment = gymnasium.make(NAME, render_mode=None)
    environment.reset(seed=0)
    assert environment.unwrapped.render() is None
    with pytest.raises(TypeError, match="render_mode must be None"):
        lb.integrations.gymnasium.LatentBanditEnv(render_mode="human")


@pytest.mark.filterwarnings("ignore:.*precision lowered")  # said of any float64 space
@pytest.mark.parametrize("system", [lb.System.paper(), lb.System.random(4, 2, process_noise=30)], ids=repr)
def test_wrappers_keep_the_observed_reward(system):
    environment = gymnasium.make(NAME, system=system)
    bound = environment.observation_space.high[-1]
    single = gymnasium.wrappers.DtypeObservation(environment, np.float32)
    scaled = gymnasium.wrappers.RescaleObservation(single, np.float32(-1), np.float32(1))
    scaled.reset(seed=0)
    observations, rewards, *_ = zip(*(scaled.step(np.array([1, 1])) for _ in range(300)), strict=True)
    seen = np.array(observations)[:, -1]
    assert seen == pytest.approx(np.array(rewards) / bound, abs=1e-6)
    assert 0.03 < np.abs(seen).max() < 1


def test_a_given_bound_clips_the_observation_and_not_the_reward():
    environment = gymnasium.make(NAME, reward_bound=0.5)
    environment.reset(seed=0)
    observation, reward, *_ = [environment.step([1, 1]) for _ in range(2)][-1]
    assert observation[-1] == 0.5 < reward
