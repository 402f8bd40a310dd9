import pytest

from latent_bandits.experiments import runner


@pytest.fixture
def played(monkeypatch):
    """The policy, the horizon and the seed of each run that is really made in this process."""
    cells, play = [], runner.play_run

    def counted(system, policy, cell, *others):
        cells.append(cell[1:])
        return play(system, policy, cell, *others)

    monkeypatch.setattr(runner, "play_run", counted)
    return cells
