"""A figure for each kind of result."""

from collections.abc import Mapping, Sequence
from functools import singledispatch
from typing import Any, Literal

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from latent_bandits.base.checks import as_choice
from latent_bandits.base.errors import InputError
from latent_bandits.estimation.result import Fit
from latent_bandits.model.response import Response
from latent_bandits.planning.result import Plan
from latent_bandits.policies.protocol import policy_name
from latent_bandits.report.effects import Effects
from latent_bandits.report.figures import layouts
from latent_bandits.report.figures.arrangement import Arrangement
from latent_bandits.report.figures.bands import Quantiles, as_quantiles
from latent_bandits.report.figures.style import preferring, short_labels
from latent_bandits.simulation.run import Run


@singledispatch
def plot(
    result: object,
    *,
    ax: Axes | Sequence[Axes | None] | NDArray[Any] | None = None,
    style: Literal["library", "matplotlib"] | None = None,
    math: bool = False,
    quantiles: tuple[float, float] | None = None,
) -> Figure:
    """A Matplotlib figure of a result. Save it with `savefig`, or let a notebook show it.

    Args:
        result: A `Response`, `Fit`, `Plan`, `Run`, `Model`, `Schedule`, `Portfolio`, `Study` or `Results`.
            A list of runs, or a mapping from labels to runs, gives their regret curves in one panel. A
            label may have a list of runs, which share one curve with a band.
        ax: Your own Axes to draw in. A figure of several panels takes a list or an array with an Axes for
            each, in reading order, where None leaves a panel out.
        style: "library" is our colours, sizes and frames, and the default for a new figure. "matplotlib" is
            your current `rcParams`, and the default with `ax`. Neither changes them.
        math: Typeset what lies between two `$` in a name or a label as mathematics. Otherwise `$` is text.
        quantiles: For `Results` and several runs, show the median regret with a band between these two
            quantiles, such as (0.1, 0.9). The runs of a plain list are then grouped by their policy's name.
            The default is the mean with its 95% interval, cut to the range of the runs.

    Returns:
        A new figure, which pyplot does not manage, and whose `savefig` embeds no Type 3 fonts in PDF or EPS.
        With `ax`, the figure that holds it.

    Raises:
        InputError: `result` is of another type, `ax` does not match the panels, `style` is unknown, with
            `math` a label cannot be typeset, `quantiles` is not valid or does not apply, or runs that share
            a curve differ in their horizons.
    """
    default = "library" if ax is None else "matplotlib"
    chosen = as_choice("style", default if style is None else style, ("library", "matplotlib"))
    with preferring(our_style=chosen == "library", math=math):
        layout = _layout_of(result, as_quantiles(quantiles))
        return layout.figure() if ax is None else layout.draw_into(ax)


def _layout_of(result: object, quantiles: Quantiles | None) -> Arrangement:
    if isinstance(result, Mapping):
        groups = [own if isinstance(own, list | tuple) else [own] for own in result.values()]
        return _runs_layout(groups, list(map(str, result)), quantiles)
    if isinstance(result, list | tuple):
        names = [policy_name(run.policy) for run in _as_runs(result)]
        if quantiles is None:
            return _runs_layout([[run] for run in result], short_labels(names), None)
        named = {name: [run for run in result if policy_name(run.policy) == name] for name in names}
        return _runs_layout(list(named.values()), short_labels(list(named)), quantiles)
    if quantiles is not None:
        return _results_layout(result, quantiles)
    match result:
        case Response():
            return layouts.response_layout(result)
        case Fit():
            return layouts.effects_layout(Effects.of_fit(result), result.holdout)
        case Plan():
            return layouts.plan_layout(result)
        case Run():
            return layouts.run_layout(result)
    return _layout_with_tables(result)


def _layout_with_tables(result: object) -> Arrangement:
    # These bring the table and study code with them, which the figure of a plain plan can do without.
    from latent_bandits.advice.schedule import Portfolio, Schedule
    from latent_bandits.experiments.results import Results
    from latent_bandits.fitting.model import Model
    from latent_bandits.study.study import Study

    match result:
        case Model():
            return layouts.effects_layout(Effects.of_model(result), result.fit.holdout)
        case Schedule():
            return layouts.schedule_layout(result)
        case Portfolio():
            return layouts.portfolio_layout(result)
        case Results():
            return _results_layout(result, None)
        case Study():
            return layouts.study_layout(result)
    known = (Fit, Model, Plan, Portfolio, Response, Results, Run, Schedule, Study, *plot.registry)
    kinds = sorted(kind.__name__ for kind in known if kind is not object)
    raise InputError(
        f"result must be one of {', '.join(kinds)}, or a list or mapping of runs, but is a "
        f"{type(result).__name__}."
    )


def _results_layout(result: object, quantiles: Quantiles | None) -> Arrangement:
    from latent_bandits.experiments.results import Results
    from latent_bandits.report.figures.experiments import results_layout

    if not isinstance(result, Results):
        raise InputError(
            f"quantiles is for Results or several runs, but result is a {type(result).__name__}."
        )
    return results_layout(result, quantiles)


def _runs_layout(
    groups: Sequence[Sequence[Any]], names: Sequence[str], quantiles: Quantiles | None
) -> Arrangement:
    _as_runs([run for runs in groups for run in runs])
    for runs, name in zip(groups, names, strict=True):
        if len(horizons := sorted({run.horizon for run in runs})) != 1:
            raise InputError(f"{name!r} must have runs of one horizon, but has {horizons or 'no run'}.")
    return layouts.runs_layout(groups, names, quantiles)


def _as_runs(results: Sequence[Any]) -> Sequence[Run]:
    if not results:
        raise InputError("A list or mapping to plot must hold at least one Run, but is empty.")
    for result in results:
        if not isinstance(result, Run):
            raise InputError(
                f"A list or mapping to plot must hold only runs, but has a {type(result).__name__}. "
                "Plot other results one at a time, with ax= to place them."
            )
    return results
