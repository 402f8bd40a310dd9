"""A page for each kind of result."""

import math
from collections.abc import Mapping
from functools import partial, singledispatch

from latent_bandits.base.errors import InputError
from latent_bandits.base.files import EVERYONE, PathLike, Readers, known_suffix, same_file, write_text
from latent_bandits.base.formatting import amount, count, known, score
from latent_bandits.estimation.result import Fit
from latent_bandits.fitting.model import Model
from latent_bandits.model.response import Response
from latent_bandits.planning.result import Plan
from latent_bandits.policies.protocol import policy_name
from latent_bandits.report.effects import Effects
from latent_bandits.report.figures.panels import draw_regret
from latent_bandits.report.figures.plot import plot
from latent_bandits.report.pages.advice_pages import (
    backtest_page,
    design_page,
    model_page,
    portfolio_page,
    scenarios_page,
    schedule_page,
)
from latent_bandits.report.pages.fit_sections import (
    carry_over_section,
    effects_section,
    findings,
    holdout_section,
    model_sections,
)
from latent_bandits.report.pages.html_elements import (
    WIDE,
    Block,
    Bullets,
    Page,
    Picture,
    Section,
    Text,
    Tile,
    Tiles,
    answer_section,
    warnings_section,
)
from latent_bandits.report.pages.plan_sections import certificate_section, heat_map, schedule_section
from latent_bandits.report.pages.study_sections import (
    limits_section,
    next_section,
    progress_section,
    unit_sections,
    unit_tiles,
)
from latent_bandits.report.timetable import Timetable
from latent_bandits.simulation.benchmark import is_absent
from latent_bandits.simulation.run import Run
from latent_bandits.study.monitoring.lift import Overview
from latent_bandits.study.study import Study


def page_suffix(path: PathLike) -> str:
    """The suffix of `path`, which must be one that a browser opens as a page."""
    return known_suffix("A report", path, (".html", ".htm"))


def write_report(
    result: object, path: PathLike, *, costs: Mapping[str, float] | None = None, value: float | None = None
) -> None:
    """Write one HTML page about `result`, which needs no other file, no network and no script.

    Args:
        result: A model, a schedule, a back-test, scenarios, a design, a study, or anything else that `plot`
            draws. A study is only read.
        path: The .html file, which is replaced atomically.
        costs: For a model, the cost per unit of some levers, so that the page can give their returns.
        value: With costs, what one unit of the reward is worth in their money.

    Raises:
        InputError: `result` is of another type, or `path` does not end in .html or .htm, cannot be written or
            is the study's own file.
    """
    if isinstance(result, Study) and same_file(path, result.path):
        raise InputError(f"Cannot write the report to {path}: it is the study itself. Choose another name.")
    page_suffix(path)
    if (costs or value) and not isinstance(result, Model):
        raise InputError("costs and value are for the report on a model. A schedule has its own.")
    page = model_page(result, costs, value) if isinstance(result, Model) else page_of(result)
    readers = Readers.of(result.path) if isinstance(result, Study) else getattr(result, "readers", EVERYONE)
    write_text(path, page.html(), readers)


@singledispatch
def page_of(result: object) -> Page:
    """A result with no page of its own gets its figure."""
    kind = type(result).__name__
    figure = Picture.of(plot(result), f"The figure of this {kind}.")
    return Page(kind, "", [Section("figure", "The result", [figure])])


for _page in (schedule_page, portfolio_page, model_page, backtest_page, scenarios_page, design_page):
    page_of.register(_page)


@page_of.register
def _(study: Study) -> Page:
    status, model, settings = study.status(), study.model(), study.settings
    tiles = [
        Tile("Rewards told", f"{status.rewards:,}"),
        Tile("Rounds awaiting a reward", f"{len(status.waiting):,}"),
    ]
    if status.mean_reward is not None:
        tiles.append(
            Tile(f"Average {settings.columns.reward}", amount(status.mean_reward), "before any costs")
        )
    if status.budget_left is not None and status.spent is not None:
        tiles.append(Tile("Budget left", amount(status.budget_left), f"{amount(status.spent)} spent"))
    if settings.columns.unit is not None:
        tiles = [*unit_tiles(status), *tiles]
        progress = unit_sections(status, Overview.of(study.path))
    else:
        rounds = study.to_frame()
        progress = [next_section(settings, status, rounds), progress_section(settings, status, rounds)]
    learnt = [
        Section("effects", "What each lever does", [Text("There are too few rewards for a model yet.")])
    ]
    if model is not None:
        learnt = model_sections(model, Effects.of_model(model))
    end = "no set end" if status.horizon is None else f"a horizon of {count(status.horizon, 'round')}"
    return Page(
        f"A live study of {settings.columns.reward}",
        f"{study.path.name}, with the policy {status.policy} and {end}.",
        [
            answer_section(Text(status.summary, "lead"), Tiles(tiles)),
            warnings_section([*status.notices, *(() if model is None else model.warnings)]),
            *progress,
            *learnt,
            limits_section(settings),
        ],
    )


@page_of.register
def _(fit: Fit) -> Page:
    effects = Effects.of_fit(fit)
    lead = (
        f"The fit follows each action for {count(fit.lags, 'round')}. Its R² on held-out rounds is "
        f"{score(fit.holdout_r2)}, where 1 is perfect."
    )
    return Page(
        "A fitted response",
        f"{count(len(fit.levers), 'lever')} over {count(fit.rows, 'round')}, by the method {fit.method}.",
        [
            answer_section(Text(lead, "lead"), Bullets(findings(effects))),
            effects_section(effects),
            carry_over_section(effects),
            holdout_section(fit, effects),
        ],
    )


@page_of.register
def _(response: Response) -> Page:
    effects = Effects.of_response(response)
    lead = f"In this response an action's effect lasts for at most {count(response.lags, 'round')}."
    return Page(
        "A response",
        f"{count(response.levers, 'lever')}. Its numbers are taken as given, so they have no bands.",
        [
            answer_section(Text(lead, "lead"), Bullets(findings(effects))),
            effects_section(effects),
            carry_over_section(effects),
        ],
    )


@page_of.register
def _(plan: Plan) -> Page:
    lead = (
        f"Over {count(plan.horizon, 'round')} the plan is expected to earn {amount(plan.value)}, against "
        f"{amount(plan.baseline)} for its baseline, which without constraints is random play."
    )
    return Page(
        "A plan",
        f"{count(plan.action_set.levers, 'lever')} and {count(plan.action_set.size, 'possible action')}.",
        [
            answer_section(Text(lead, "lead")),
            warnings_section(plan.notes),
            schedule_section(plan, Timetable.of_plan(plan)),
            certificate_section(plan, fitted=False),
        ],
    )


@page_of.register
def _(run: Run) -> Page:
    total = partial(known, margin=abs(run.regret) / 10)  # to the last digit shown of the regret
    lead = f"Over {count(run.horizon, 'round')} the policy earned {total(run.expected_total)} in expectation"
    blocks: list[Block] = []
    if is_absent(run.benchmark):
        answer = [Text(f"{lead}.", "lead")]
    else:
        rival = "the best plan found with the system known"
        if run.benchmark_policy is not None:
            rival = f"the policy {policy_name(run.benchmark_policy)} under the same noise"
        lead += f", against {total(run.benchmark.value)} for {rival}. So its regret is {amount(run.regret)}."
        slack = (
            f"Against the best of all plans fixed in advance, regret is at most {amount(run.slack)} greater."
        )
        answer = [Text(lead, "lead"), *([Text(slack, "aside")] if math.isfinite(run.slack) else [])]
        if run.horizon:
            alt = f"Regret so far, which ends at {amount(run.regret)}."
            blocks.append(Picture.drawn(partial(draw_regret, runs=[run]), (WIDE, 2.8), alt))
    if run.horizon:
        timetable = Timetable.of_run(run)
        blocks.append(
            heat_map(timetable, f"The actions of the last {count(len(timetable.actions), 'round')}")
        )
    return Page(
        "A simulated run",
        f"The policy is {policy_name(run.policy)}.",
        [
            answer_section(*answer),
            warnings_section([*run.notes, *run.benchmark.notes]),
            Section("progress", "Regret and actions", blocks),
        ],
    )
