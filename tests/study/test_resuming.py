import numpy as np
import pytest

import latent_bandits as lb
from benchmarks.study.regret import study_actions
from latent_bandits.policies.names import named_policy


@pytest.mark.parametrize(
    ("policy", "levers", "horizon"),
    [("thompson", 2, 170), ("explore-then-commit", 2, 60), ("kalman", 1, 270)],
)
def test_a_study_plays_what_the_simulator_measures(tmp_path, policy, levers, horizon):
    system = lb.System.random(3, levers, spectral_radius=0.7, seed=1)
    simulated = lb.simulate(system, named_policy(policy), horizon, seed=4)
    assert np.array_equal(study_actions(tmp_path / "s", system, policy, horizon, 4), simulated.actions)


def test_a_long_log_after_the_first_draws_is_taken_in(create, log):
    study = create(start="2027-01-04", costs={"email": 40})
    study.add_log(log[-35:])
    study.ask()
    study.add_log(log)
    assert set(study.ask(10, at=1)["email"]) == {"off"}
