import math
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import latent_bandits as lb
from latent_bandits.base.deadline import finish_on_interrupt
from latent_bandits.cli import options
from latent_bandits.cli.outputs import check_outputs
from latent_bandits.cli.plan_answers import plan_content, say_plan, say_schedule, schedule_content
from latent_bandits.cli.terminal import say, say_json, say_saved

_WIDE_GAP = 0.05


def plan(
    model: Annotated[Path, Argument(help="A model, a fit, a system or a response, as JSON.")],
    horizon: options.Horizon,
    out: Annotated[Path | None, Option(help="Where to save the schedule: CSV, TSV, xlsx or Parquet.")] = None,
    levels: options.Levels = None,
    cost: options.Cost = None,
    budget: options.Budget = None,
    at_most: options.AtMost = None,
    exactly_one: options.ExactlyOne = False,
    menu: options.Menu = None,
    unit: Annotated[str | None, Option(help="The unit whose log to continue.")] = None,
    compare: Annotated[Path | None, Option(help="A schedule of your own, to score against the plan.")] = None,
    action_set: options.ActionSet = None,
    planner: Annotated[
        str, Option(help="auto, exact, periodic, sdp-gw, sign-iteration or brute-force.")
    ] = "auto",
    gap: Annotated[float | None, Option(help="Tighten the bound to this gap: 0.02 is 2%.")] = None,
    time_limit: Annotated[float | None, Option(help="Seconds to spend on the plan and its bound.")] = None,
    seed: options.Seed = 0,
    decimal: options.Decimal = None,
    dayfirst: options.Dayfirst = None,
    sheet: options.Sheet = None,
    encoding: options.Encoding = None,
    report: options.Report = None,
    as_json: options.Json = False,
) -> None:
    """Plan a schedule, with a bound on the best there is. Ctrl-C gives the best plan so far."""
    from latent_bandits.advice.files import plan_file, save_plan
    from latent_bandits.tables.reading import Dialect

    check_outputs([model, menu, compare, action_set], table=out, page=report)
    search = {"planner": planner, "gap": gap, "time_limit": time_limit, "seed": seed}
    limits = {
        "levels": options.levels_of(levels) or None,
        "costs": options.costs_of(cost) or None,
        "budget": budget,
        "at_most": at_most,
        "exactly_one": exactly_one or None,
        "menu": menu,
        "unit": unit,
    }
    with finish_on_interrupt() as interrupt:
        result, own = plan_file(
            model,
            horizon,
            search=search,
            limits=limits,
            dialect=Dialect.of(decimal, sheet, encoding, dayfirst),
            compare=compare,
            action_set=action_set,
        )
        interrupted = interrupt.is_set()
    if out is not None:
        save_plan(result, out)
    if report is not None:
        lb.write_report(result, report)
    if as_json:
        content = plan_content(result) if isinstance(result, lb.Plan) else schedule_content(result, own)
        say_json(content | {"interrupted": interrupted})
        return
    if interrupted:
        say("Interrupted: this is the best plan so far.\n")
    if isinstance(result, lb.Plan):
        say_plan(result)
    else:
        say_schedule(result, own)
    bare = result if isinstance(result, lb.Plan) else result.plan
    if gap is None and time_limit is None and _WIDE_GAP < bare.gap < math.inf:
        say(f"\nThe default bound is quick but often loose. --gap {_WIDE_GAP} looks for a tighter one.")
    say_saved(out, report)
