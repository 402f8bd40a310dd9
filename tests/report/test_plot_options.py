import threading
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO

import matplotlib as mpl
import numpy as np
import pytest
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure

import latent_bandits as lb
from latent_bandits.report.figures.style import COLOURS, styled
from tests.report.shops import tiring_log

SYSTEM = lb.System.paper()
MINE = {"axes.prop_cycle": mpl.cycler(color=["red", "green"]), "font.size": 18}


@pytest.fixture(scope="module")
def runs():
    return [lb.simulate(SYSTEM, policy, 50) for policy in (lb.UniformRandom(), lb.LinUCB())]


@pytest.fixture(scope="module")
def results(runs, tmp_path_factory):
    model = lb.learn(tiring_log(), actions=["email", "banner"], reward="sales", time="date", lags=2)
    policies = {"random": "random", "linucb": "linucb"}
    return {
        "response": SYSTEM.response(3),
        "plan": runs[0].benchmark,
        "run": runs[0],
        "model": model,
        "schedule": lb.advise(model, 3),
        "study": lb.Study.create(tmp_path_factory.mktemp("plot") / "a.study", actions=["email"]),
        "experiment": lb.experiment(systems=SYSTEM, policies=policies, horizons=[20, 50], seeds=2, workers=1),
    }


def legend_of(axes):
    return [text.get_text() for text in axes.get_legend().get_texts()]


def drawn(axes):
    lines, images = [line.get_xydata() for line in axes.lines], [image.get_array() for image in axes.images]
    return axes.get_xlabel(), axes.get_ylabel(), [array.tolist() for array in lines + images]


@pytest.mark.parametrize("kind", ["response", "plan", "run", "model", "schedule", "study", "experiment"])
def test_the_users_axes_get_what_a_new_figure_would(results, kind):
    expected, figure = lb.plot(results[kind]).axes, Figure()
    axes = figure.subplots(len(expected))
    assert lb.plot(results[kind], ax=axes) is figure
    assert list(map(drawn, figure.axes)) == list(map(drawn, expected))


def test_none_leaves_a_panel_out_and_a_shared_legend_moves_to_the_first(results):
    figure = Figure()
    axes = figure.subfigures(2)[0].subplots()
    assert lb.plot(results["experiment"], ax=[axes, None, None]) is figure
    assert legend_of(axes) == ["random", "linucb"]


def test_several_runs_share_a_panel(runs):
    (axes,) = lb.plot(runs).axes
    assert legend_of(axes) == ["random", "linucb"]
    for line, run in zip(axes.lines, runs, strict=True):
        assert np.array_equal(line.get_ydata(), run.regret_curve())
    assert legend_of(lb.plot({"ours": runs[1], 7: runs[0]}).axes[0]) == ["ours", "7"]


def test_many_runs_of_one_policy_can_be_told_apart(runs):
    (axes,) = lb.plot([runs[0]] * 20).axes
    assert len(set(legend_of(axes))) == 20
    assert len({(line.get_color(), line.get_linestyle()) for line in axes.lines}) == 20


def test_the_users_settings_apply_when_asked_for_and_never_change(runs):
    response = SYSTEM.response(3)
    with mpl.rc_context(MINE):
        before = mpl.rcParams.copy()
        ours, theirs = lb.plot(response), lb.plot(response, style="matplotlib")
        placed = lb.plot(response, ax=Figure().subplots())
        ours.savefig(BytesIO(), format="pdf")
        with pytest.raises(lb.InputError):
            lb.plot({"$x^$": runs[0]}, math=True)
        assert dict.items(mpl.rcParams) == dict.items(before)
    for figure, colour, size in [(ours, COLOURS[0], 9), (theirs, "red", 18), (placed, "red", 18)]:
        (axes,) = figure.axes
        assert (axes.lines[0].get_color(), axes.xaxis.label.get_fontsize()) == (colour, size)
        assert axes.get_legend().get_texts()[0].get_fontsize() == pytest.approx(size * 8 / 9)


def test_dollars_are_text_unless_mathematics_is_asked_for(runs):
    label = r"$\varepsilon = \frac{1}{\sqrt{T \log T}}$"
    results = lb.experiment(systems=SYSTEM, policies={label: "random"}, horizons=20, seeds=1, workers=1)
    assert lb.plot(results, math=True).legends[0].get_texts()[0].get_text() == label
    assert legend_of(lb.plot({label: runs[0]}, math=True).axes[0]) == [label]
    assert legend_of(lb.plot({"$5 or $6": runs[0]}).axes[0]) == [r"\$5 or \$6"]


@pytest.mark.parametrize("style", ["library", "matplotlib"])
@pytest.mark.parametrize(
    ("suffix", "type_3", "true_type"),
    [("pdf", b"/Type3", b"/CIDFontType2"), ("eps", b"/FontType 3 ", b"/FontType 42 ")],
)
def test_saved_figures_have_no_type_3_fonts(runs, tmp_path, style, suffix, type_3, true_type):
    with mpl.rc_context({"legend.framealpha": 1}):
        figure = lb.plot({r"$\alpha^2$": runs[0]}, style=style, math=True)
    figure.savefig(path := tmp_path / f"figure.{suffix}")
    assert type_3 not in path.read_bytes()
    assert true_type in path.read_bytes()


def test_a_page_of_the_users_pdf_is_written_like_any_other(runs):
    def pages(save):
        with PdfPages(file := BytesIO(), metadata={"CreationDate": None}) as pdf:
            save(lb.plot(runs), pdf)
        return file.getvalue()

    plain = pages(lambda figure, pdf: Figure.savefig(figure, pdf, format="pdf", backend="pdf"))
    assert pages(lambda figure, pdf: pdf.savefig(figure)) == plain


@pytest.mark.parametrize(
    ("call", "complaint"),
    [
        (
            lambda run, axes: lb.plot(run, ax=axes),
            r"2 panels \(the regret and the last actions\), but ax has 1",
        ),
        (lambda run, axes: lb.plot([run], ax=[axes, axes]), "1 panel .* but ax has 2"),
        (lambda run, axes: lb.plot(run, ax=axes.figure), "must be a Matplotlib Axes.* a Figure"),
        (lambda run, axes: lb.plot(run, ax=[None, None]), "at least one Axes"),
        (lambda run, axes: lb.plot([], ax=axes), "at least one Run"),
        (lambda run, axes: lb.plot([run, run.benchmark], ax=axes), "only runs, but has a Plan"),
        (lambda run, axes: lb.plot(run, style="ggplot"), "style must be one of library, matplotlib"),
        (lambda run, axes: lb.plot({"$x^$": run}, math=True), r"valid mathematics, but \$x\^\$ is not"),
    ],
)
def test_bad_input_is_named_before_anything_is_drawn(runs, call, complaint):
    axes = Figure().subplots()
    with pytest.raises(lb.InputError, match=complaint):
        call(runs[0], axes)
    assert not axes.lines


def test_figures_on_two_threads_leave_the_settings_as_they_were():
    before, second_began, first_ended = dict(mpl.rcParams), threading.Event(), threading.Event()

    def second():
        with styled():
            second_began.set()
            first_ended.wait()
            return mpl.rcParams["font.size"]

    with mpl.rc_context(), ThreadPoolExecutor(1) as thread:
        with styled():
            size = thread.submit(second)
            second_began.wait(0.1)
        first_ended.set()
        assert size.result() == 9
        assert dict(mpl.rcParams) == before
