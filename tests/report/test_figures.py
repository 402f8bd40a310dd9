import subprocess
import sys
from io import BytesIO

import pytest

import latent_bandits as lb
from latent_bandits.report.figures.style import literal, new_figure, short_labels
from tests.report.shops import tiring_log

AWKWARD = ["$x^$", r"\$\frac$", "_hidden", "bell\x07\x00\n", "販売", "\U0001f9ee\udc80"]


def test_any_name_is_drawn_in_a_legend_without_a_warning():
    with new_figure(3, 2) as figure:
        axes = figure.subplots()
        for name in AWKWARD:
            axes.plot([0, 1], label=literal(name))
        assert len(axes.legend().get_texts()) == len(AWKWARD)
    figure.savefig(BytesIO(), dpi=30)


@pytest.mark.parametrize("names", [["販売", "価格"], [f"{'a' * 40}{digit}{'b' * 40}" for digit in "12"]])
def test_labels_stay_short_and_distinct(names):
    labels = short_labels(names)
    assert len(set(labels)) == 2
    assert max(map(len, labels)) < 30


def test_plot_draws_bands_and_the_users_names_and_dates(tmp_path):
    model = lb.learn(tiring_log(), actions=["email", "banner"], reward="sales", time="date", lags=2)
    for result in (model, model.fit):
        first = lb.plot(result).axes[0]
        assert first.get_title("left").startswith("email")
        assert len(first.collections) == 1
    heat_map = lb.plot(lb.advise(model, 3)).axes[0]
    assert [label.get_text() for label in heat_map.get_yticklabels()] == ["email", "banner"]
    assert heat_map.get_xticklabels()[0].get_text() == "2025-07-20"
    lb.plot(lb.Study.create(tmp_path / "empty.study", actions=["email"])).savefig(BytesIO(), dpi=30)


def test_the_figures_load_no_table_or_study_code_until_needed():
    script = (
        "import sys, latent_bandits as lb; lb.plot\n"
        "print([part for part in ('advice', 'study', 'tables') if f'latent_bandits.{part}' in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"
