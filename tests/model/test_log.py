import numpy as np

from latent_bandits.model.log import Log

TIMES, UNITS = np.array([0, 1, 2, 5, 6, 1, 2, 3]), np.array([0, 0, 0, 0, 0, 1, 1, 1])
LOG = Log.unweighted(np.zeros((8, 1)), np.arange(8.0), np.zeros((8, 0)), TIMES, UNITS)
LOG.weights[2] = 0


def test_a_stretch_ends_at_a_gap_and_at_a_unit():
    assert LOG.age.tolist() == [0, 1, 2, 0, 1, 0, 1, 2]
    assert LOG.equations(1).tolist() == [1, 4, 6, 7]


def test_cuts_by_time_and_unit():
    assert LOG.between(2, 6).rewards.tolist() == [2, 3, 6, 7]
    assert LOG.between(2).age.tolist() == [0, 0, 1, 0, 1]
    assert LOG.of_unit(1).between(stop=3).rewards.tolist() == [5, 6]
