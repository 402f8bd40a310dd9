import numpy as np
import pytest

from latent_bandits.base.deadline import Deadline
from latent_bandits.qubo import certificate
from latent_bandits.qubo.certificate import Certifier, Envelope
from latent_bandits.qubo.problem import Qubo


@pytest.mark.parametrize("density", [0.02, 0.1, 1])
@pytest.mark.parametrize("seed", range(5))
def test_the_proof_turns_at_the_largest_eigenvalue(monkeypatch, density, seed):
    monkeypatch.setattr(certificate, "SLICE_WORK", 500)
    random = np.random.default_rng(seed)
    problem = Qubo.of(random.normal(size=(50, 50)) * (random.random((50, 50)) < density))
    multipliers = random.random(50)
    multipliers -= np.linalg.eigvalsh(np.diag(multipliers) - problem.couplings.toarray())[0]
    assert not Certifier(problem).prove(multipliers - 1e-10, 0.0, Deadline())
    assert Certifier(problem).prove(multipliers + 1e-10, 0.0, Deadline())


@pytest.mark.parametrize("shuffled", [False, True])
def test_a_dense_row_does_not_widen_the_band(banded, shuffled):
    W = banded(1000, 5, linear=True)
    if shuffled:
        order = np.random.default_rng(0).permutation(2001)
        W = W[order][:, order]
    assert Envelope.narrowest(Qubo.of(W).couplings).lengths.mean() < 20


def test_a_star_is_factorised_with_its_centre_last():
    W = np.zeros((100, 100))
    W[0] = 1
    assert Envelope.narrowest(Qubo.of(W).couplings).lengths.sum() == 199
