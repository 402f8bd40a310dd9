import math

import pandas as pd
import pytest

from latent_bandits.paper.setups import slope


def test_the_slope_is_the_exponent_of_the_mean():
    table = pd.DataFrame({"T": [8, 8, 27, 27, 64, 64], "regret": [-1, 9, 9, 9, 2, 30]})
    assert slope(table, "T", "regret") == pytest.approx(2 / 3)


def test_a_negative_mean_has_no_slope():
    assert math.isnan(slope(pd.DataFrame({"T": [1, 2], "regret": [-1, 1]}), "T", "regret"))
