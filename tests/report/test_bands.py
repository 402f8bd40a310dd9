import numpy as np
import pytest
from matplotlib.figure import Figure

import latent_bandits as lb
from latent_bandits.cli import main
from latent_bandits.policies.protocol import agent_seed

SYSTEM = lb.System([[0]], [[0]], [[0]], direct=[0.5])
# Seed s loses this much in each round.
LOSSES = np.array([0.1, 0.2, 0.3, 0.4, 1.0])
LEVELS = lb.ActionSet.product([[1, *(1 - 2 * LOSSES)]])


class Unlucky:
    """Holds the action that loses its seed's entry of `LOSSES`."""

    def start(self, action_set, horizon=None, seed=0):
        self.action = 1 - 2 * LOSSES[AGENT_SEEDS.index(seed)]
        return self

    def ask(self, max_rounds):
        return np.full((max_rounds, 1), self.action)

    def tell(self, actions, rewards):
        pass


AGENT_SEEDS = [agent_seed(seed) for seed in range(5)]


@pytest.fixture(scope="module")
def runs():
    return [lb.simulate(SYSTEM, Unlucky(), 10, seed=seed, action_set=LEVELS) for seed in range(5)]


@pytest.fixture(scope="module")
def results():
    policies = {"oracle": "oracle", "unlucky": Unlucky()}
    return lb.experiment(
        systems=SYSTEM, policies=policies, horizons=[5, 10], seeds=5, action_set=LEVELS, workers=1
    )


def at_the_end(axes):
    """The last band's low end, the last curve and that band's high end."""
    corners = axes.collections[-1].get_paths()[0].vertices
    ends = corners[corners[:, 0] == corners[:, 0].max(), 1]
    return ends.min(), np.asarray(axes.lines[-1].get_ydata())[-1], ends.max()


# Student's interval of the mean is 4 ± 4.39, which starts below any run.
@pytest.mark.parametrize(("quantiles", "drawn"), [(None, (1, 4, 8.38995)), ((0.25, 1), (2, 3, 10))])
def test_bands_keep_to_the_runs(results, runs, quantiles, drawn):
    curves, growth, differences, grouped = Figure().subplots(4)
    lb.plot(results, ax=[curves, growth, differences], quantiles=quantiles)
    lb.plot({"unlucky": runs}, ax=grouped, quantiles=quantiles)
    for axes in (curves, growth, grouped):
        assert at_the_end(axes) == pytest.approx(drawn, abs=1e-4)
    assert growth.lines[-1].get_label() == "1.00"
    bar = (2, 10) if quantiles else (4 - 4.38995, 4 + 4.38995)
    assert differences.lines[1].get_xdata() == pytest.approx(bar, abs=1e-4)


def test_a_list_is_grouped_by_policy_only_for_quantiles(runs):
    apart, grouped = Figure().subplots(2)
    lb.plot(runs, ax=apart)
    lb.plot(runs, ax=grouped, quantiles=(0, 0.75))
    assert (len(apart.lines), len(apart.collections), len(grouped.lines)) == (5, 0, 1)
    assert at_the_end(grouped) == pytest.approx((1, 3, 4))


def test_bad_input_is_named(runs):
    for quantiles in (0.9, (10, 90), (0.9, 0.1), "wide"):
        with pytest.raises(lb.InputError, match="quantiles must"):
            lb.plot(runs, quantiles=quantiles)
    with pytest.raises(lb.InputError, match="result is a Run"):
        lb.plot(runs[0], quantiles=(0.1, 0.9))
    with pytest.raises(lb.InputError, match=r"one horizon, but has \[3, 10\]"):
        lb.plot({"mixed": [runs[0], lb.simulate(SYSTEM, lb.UniformRandom(), 3)]})


def test_the_command_passes_its_quantiles_on_and_checks_them_first(tmp_path, monkeypatch):
    saved, spec = [], tmp_path / "spec.toml"
    monkeypatch.setattr(
        "latent_bandits.report.figures.experiments.save_results_figures", lambda *own: saved.append(own[2])
    )
    spec.write_text('horizons = 3\nseeds = 1\npolicies.random = {}\nsystems.own.kind = "paper"')
    for quantiles, status in ((["10", "90"], 2), (["0.1", "0.9"], 0)):
        with pytest.raises(SystemExit) as stop:
            main(
                [
                    "experiment",
                    str(spec),
                    "--out",
                    str(tmp_path / "out"),
                    "--workers",
                    "1",
                    "--quantiles",
                    *quantiles,
                ]
            )
        assert (stop.value.code, (tmp_path / "out").exists()) == (status, not status)
    assert saved == [(0.1, 0.9)]
