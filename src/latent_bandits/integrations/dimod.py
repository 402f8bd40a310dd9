"""Planning with dimod. It minimises, so an energy is the negative of a value."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse

from latent_bandits.base.arrays import Floats
from latent_bandits.base.errors import InputError
from latent_bandits.base.extras import needing_extra
from latent_bandits.base.seeds import Seed, stream
from latent_bandits.planning.problem import Problem
from latent_bandits.planning.qubo_planners import SpinForm

with needing_extra("dimod"):
    import dimod

__all__ = ["SamplerPlanner", "to_actions", "to_bqm"]


def to_bqm(problem: Problem) -> dimod.BinaryQuadraticModel:
    """The model on spins whose energy is the negative of the problem's objective.

    Variable t · p + i is lever i in round t, and is +1 at that lever's higher level.

    Args:
        problem: What to maximise, as `Problem.of` gives it.

    Returns:
        A model with horizon × p variables.

    Raises:
        InputError: The action set is not every combination of at most two levels per lever.
        LimitError: The QUBO matrix would have more than 5·10⁷ entries.
    """
    form, count = SpinForm(problem), problem.horizon * problem.levers
    pairs = sparse.triu(form.matrix[:count, :count], k=1).tocoo()
    linear = form.matrix[:count, count:].sum(axis=1)
    return dimod.BinaryQuadraticModel.from_numpy_vectors(
        -2 * linear, (pairs.row, pairs.col, -2 * pairs.data), -form.offset - form.matrix.trace(), dimod.SPIN
    )


def to_actions(problem: Problem, sample: Mapping[int, float]) -> Floats:
    """The actions that a sample of `to_bqm(problem)` stands for.

    Args:
        problem: The problem that the model was made from.
        sample: The value of every variable. One above 0 is the lever's higher level.

    Returns:
        Shape (horizon, p).

    Raises:
        InputError: `sample` lacks a variable.
    """
    count = problem.horizon * problem.levers
    try:
        spins = np.array([sample[variable] for variable in range(count)])
    except (LookupError, ValueError) as error:
        raise InputError(
            f"A sample must give the variables 0 to {count - 1}, but lacks one: {error}."
        ) from None
    low, high = problem.action_set.bounds
    return np.asarray(
        np.where(spins.reshape(problem.horizon, problem.levers) > 0, high, low), dtype=np.float64
    )


@dataclass(frozen=True)
class SamplerPlanner:
    """Any dimod sampler as a `planner=`. It is given the seed if it takes one, and never the time limit.

    >>> import latent_bandits as lb
    >>> lb.plan(lb.Response([[[-1.0]]]), horizon=5, planner=SamplerPlanner(dimod.ExactSolver())).value
    4.0

    Args:
        sampler: An object with dimod's `sample` method.
        options: Keyword arguments for the sampler's `sample`, such as {"num_reads": 10}.

    Raises:
        InputError: `sampler` is a class, or has no `sample` method.
    """

    sampler: Any
    options: Mapping[str, object] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if inspect.isclass(self.sampler) or not hasattr(self.sampler, "sample"):
            raise InputError(f"sampler must be an object with a sample method, but is {self.sampler!r}.")

    @property
    def name(self) -> str:
        """The name of the sampler's class, which a plan shows as its planner."""
        return type(self.sampler).__name__

    def solve(self, problem: Problem, seed: Seed = 0, time_limit: float | None = None) -> Floats:
        """Sample `to_bqm(problem)`, and keep the sample of least energy.

        Args:
            problem: What to maximise.
            seed: Fixes the sampler's seed, if it takes one and `options` gives none.
            time_limit: Unused. Give the sampler's own limit in `options`.

        Returns:
            The actions, of shape (horizon, p).

        Raises:
            InputError: The action set is not every combination of at most two levels per lever, or the
                sampler returns no whole sample.
            LimitError: The QUBO matrix would have more than 5·10⁷ entries.
        """
        if problem.horizon == 0:
            return np.zeros((0, problem.levers))
        options = dict(self.options)
        if (
            "seed" in getattr(self.sampler, "parameters", {})
            or "seed" in inspect.signature(self.sampler.sample).parameters
        ):
            options.setdefault("seed", int(stream(seed).integers(2**31 - 1)))
        samples = self.sampler.sample(to_bqm(problem), **options)
        if not isinstance(samples, dimod.SampleSet):
            raise InputError(f"{self.name} must return a SampleSet, but returned a {type(samples).__name__}.")
        if len(samples) == 0:
            raise InputError(f"{self.name} returned no sample. Check its options, such as num_reads.")
        return to_actions(problem, samples.first.sample)
