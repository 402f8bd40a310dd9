import numpy as np
import pytest

from latent_bandits.estimation.online.changes import change_point
from latent_bandits.estimation.screening.outliers import wild_rewards

ROUNDS = 600
CYCLE = np.tile([[1.0], [1.0], [-1.0]], (ROUNDS // 3 + 10, 1))
NOISE = np.random.default_rng(0).normal(size=ROUNDS)
ACTIONS = CYCLE[-ROUNDS:]


@pytest.mark.parametrize("place", [0, 3, 300, ROUNDS - 1])
@pytest.mark.parametrize("size", [1000, -1000])
def test_a_lone_wild_reward_is_found_wherever_it_is(place, size):
    rewards = 1e6 + NOISE + size * (np.arange(ROUNDS) == place)
    rewards[10:20] = np.nan
    assert wild_rewards(ACTIONS, rewards).tolist() == [place]


@pytest.mark.parametrize(
    "rewards",
    [
        NOISE,
        (NOISE > 2.3) * 1.0,
        np.floor(np.exp(NOISE / 2)),
        NOISE + 100 * (np.arange(ROUNDS) > 200),
        0 * NOISE,
    ],
    ids=["normal", "rare clicks", "counts", "a better plan", "constant"],
)
def test_ordinary_rewards_are_not_wild(rewards):
    assert not len(wild_rewards(ACTIONS, rewards))


def test_what_a_rare_action_earns_twice_is_its_effect():
    jackpot = np.isin(np.arange(ROUNDS), [100, 400])
    assert not len(wild_rewards(jackpot[:, None] * 1.0, NOISE + 1000 * jackpot))
    assert wild_rewards(ACTIONS, NOISE + 1000 * jackpot).tolist() == [100, 400]


@pytest.mark.parametrize(
    ("far", "wild"),
    [
        ([900, 1000, 1500], []),
        ([100, 1000, 10_000], [90, 140, 190]),
        ([90, 100, 150, 5000], [240]),
        ([1000, -1000], [90, 140]),
    ],
    ids=["alike", "unlike", "a typo among wins", "opposite"],
)
def test_only_far_rewards_that_are_alike_recur(far, wild):
    rewards = NOISE.copy()
    rewards[90 : 90 + 50 * len(far) : 50] += far
    found = wild_rewards(np.ones((ROUNDS, 1)), rewards)
    assert found.tolist() == wild
    assert not len(wild_rewards(np.ones((ROUNDS, 1)), rewards, confirmed=rewards[found]))


@pytest.mark.parametrize("change", [3.0, 9 * np.tile([1, -1, 0], ROUNDS // 3)], ids=["level", "pattern"])
def test_a_change_is_placed_near_its_round(change):
    rewards = 5 * ACTIONS[:, 0] + NOISE + change * (np.arange(ROUNDS) >= 540)
    assert 520 <= change_point(CYCLE, rewards, 16, 0.5) < ROUNDS


def test_no_change_is_seen_in_other_actions_slow_noise_or_a_trifle():
    assert change_point(CYCLE, NOISE / 100 + 0.2 * (np.arange(ROUNDS) >= 540), 16, 0.5) is None
    assert change_point(CYCLE, np.convolve(NOISE, 0.9 ** np.arange(50))[:ROUNDS], 16, 0.5) is None
    switched = np.where(np.arange(len(CYCLE))[:, None] < 500, CYCLE, 1.0)
    rewards = 20 * (switched[1:] * switched[:-1])[-ROUNDS:, 0] + NOISE
    assert change_point(switched, rewards, 16, 0.5) is None


def test_a_rare_sale_that_recurs_is_real():
    sales = 100.0 * (np.arange(ROUNDS) % 31 == 5)
    assert not len(wild_rewards(np.ones((ROUNDS, 1)), NOISE + sales))


def test_a_first_click_is_no_change():
    assert change_point(CYCLE, 1.0 * np.isin(np.arange(ROUNDS), [594, 597]), 16, 0.001) is None
