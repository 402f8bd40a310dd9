"""Further simulated logs, each of which departs from the fitted model in some way."""

import numpy as np
from scipy.signal import lfilter

from tests.advice.worlds import _adstock, _campaigns, _daily, _fatigue, _panel, _shop


def _autoregressive(rng, shape, correlation):
    return lfilter([np.sqrt(1 - correlation**2)], [1, -correlation], rng.normal(size=shape))


def null_correlated(rng):
    return _daily(_campaigns(rng, 365, 3), 100 + 10 * _autoregressive(rng, 365, 0.8))


def null_seasonal(rng):
    """Campaigns are likelier in the high season."""
    season = np.sin(2 * np.pi * np.arange(1095) / 365.25 + rng.uniform(0, 6))
    weeks = np.repeat(rng.random((157, 2)), 7, axis=0)[:1095]
    return _daily(weeks < 0.5 + 0.35 * season[:, None], 100 + 20 * season + 5 * rng.normal(size=1095))


def null_heavy_tails(rng):
    return _daily(rng.integers(2, size=(365, 3)), 100 + 5 * rng.standard_t(2.5, 365))


def null_wandering_units(rng):
    """Each of 20 units wanders by itself, and has campaigns of its own."""
    return _panel(_campaigns(rng, 200, 20).T, 200 + np.cumsum(2 * rng.normal(size=(20, 200)), axis=1))


def null_staggered(rng):
    """Thirty growing units each take up the lever for good, on a day of their own."""
    actions = np.arange(120) >= rng.integers(20, 100, size=(30, 1))
    growth = rng.normal(0.2, 0.1, (30, 1)) * np.arange(120)
    return _panel(actions, 100 + growth + 3 * rng.normal(size=(30, 120)))


def null_counts(rng):
    return _daily(_campaigns(rng, 400, 2), rng.poisson(3 * np.exp(0.4 * _autoregressive(rng, 400, 0.95))))


def shop_campaigns(rng):
    """Campaigns of about ten days, under correlated noise."""
    actions = _campaigns(rng, 730, 3)
    return _daily(actions, 100 + _adstock(actions) + 5 * _autoregressive(rng, 730, 0.7), _adstock)


def shop_heavy_tails(rng):
    return _shop(rng, 730, extra=3 * rng.standard_t(2.5, 730))


def shop_with_gaps(rng):
    """One day in eight is missing from the log."""
    world = _shop(rng, 830)
    whole, kept = world.log, (rng.random(830) > 0.125) | (np.arange(830) >= 820)
    world.log, truth = whole[kept], type(world)(whole, world.levers, _fatigue)
    world.true_gain = truth.true_gain
    return world


def shop_slow_fatigue(rng):
    def mean(actions):
        return (actions * (1 - lfilter([0, 0.2], [1, -0.8], actions, axis=0))) @ [25.0, 10.0, 0.0]

    return _shop(rng, 730, mean)


def shop_multiplying(rng):
    def mean(actions):
        return 100 * np.exp(_fatigue(actions) / 40)

    actions = rng.integers(2, size=(730, 3))
    return _daily(actions, mean(actions) * rng.gamma(50, 1 / 50, 730), mean)


def targeted_rollout(rng):
    """A lever that works goes ever more often to the better of 100 units, as the reward rises."""
    quality, share = rng.random((100, 1)), np.linspace(0, 1, 40)
    actions = rng.random((100, 40)) < 0.1 + 0.4 * quality + 0.4 * share
    rewards = 100 + 40 * quality + 15 * share + 3 * actions + 5 * rng.normal(size=(100, 40))
    world = _panel(actions, rewards, lambda played: 3.0 * played[:, 0])
    world.true_gain = lambda schedule: 3 * (schedule.a - actions[0].mean()).sum()
    return world


MORE_WORLDS = {
    make.__name__: make
    for make in (
        *(
            null_correlated,
            null_seasonal,
            null_heavy_tails,
            null_wandering_units,
            null_staggered,
            null_counts,
        ),
        *(
            shop_campaigns,
            shop_heavy_tails,
            shop_with_gaps,
            shop_slow_fatigue,
            shop_multiplying,
            targeted_rollout,
        ),
    )
}
