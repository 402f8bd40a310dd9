import dimod
import numpy as np
import pytest

import latent_bandits as lb
from latent_bandits.integrations.dimod import SamplerPlanner, to_actions, to_bqm
from tests.truth import enumerated_optimum, literal_values, random_problem


@pytest.mark.parametrize("seed", range(25))
def test_energy_is_the_negative_value_and_the_best_sample_the_optimum(seed):
    response, horizon, setting = random_problem(seed, binary=True, sequences=300)
    problem = lb.Problem.of(response, horizon, **setting)
    sample = dict(enumerate(np.random.default_rng(seed).choice([-1, 1], horizon * response.levers)))
    value = literal_values(response, [to_actions(problem, sample)], setting["history"], setting["after"])[0]
    assert to_bqm(problem).energy(sample) == pytest.approx(-value)
    plan = lb.plan(response, horizon, planner=SamplerPlanner(dimod.ExactSolver()), **setting)
    assert plan.value == pytest.approx(enumerated_optimum(response, horizon, **setting))


def test_seed_and_options_reach_the_sampler():
    planner, response = SamplerPlanner(dimod.RandomSampler(), {"num_reads": 1}), lb.System.paper().response(2)
    first, again, other = (lb.plan(response, 30, planner=planner, seed=seed) for seed in (1, 1, 2))
    assert first.value == again.value != other.value
    assert first.planner == "RandomSampler"


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (dimod.SampleSet.from_samples([], dimod.SPIN, energy=[]), "no sample"),
        (dimod.SampleSet.from_samples({0: 1}, dimod.SPIN, energy=0), "variables 0 to 2"),
        (None, "must return a SampleSet"),
    ],
)
def test_a_sampler_without_a_whole_sample_is_named(answer, message):
    class Sampler:
        def sample(self, bqm):
            return answer

    with pytest.raises(lb.InputError, match=message):
        lb.plan(lb.Response([[[-1.0]]]), 3, planner=SamplerPlanner(Sampler()))
