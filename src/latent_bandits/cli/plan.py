import math
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import latent_bandits as lb
from latent_bandits.base.deadline import finish_on_interrupt
from latent_bandits.cli import options
from latent_bandits.cli.option_groups import dialect, future, limits, parsed, with_groups
from latent_bandits.cli.outputs import check_outputs
from latent_bandits.cli.plan_answers import content_of, say_plan, say_portfolio, say_schedule
from latent_bandits.cli.terminal import say, say_json, say_saved

_WIDE_GAP = 0.05


@with_groups(limits, future, dialect)
def plan(
    model: Annotated[Path, Argument(help="A model, a fit, a system or a response, as JSON.")],
    horizon: options.Horizon,
    out: Annotated[Path | None, Option(help="Where to save the schedule: CSV, TSV, xlsx or Parquet.")] = None,
    forecast: Annotated[
        bool, Option("--forecast", help="Add each round's expected reward to the table.")
    ] = False,
    all_units: Annotated[
        bool, Option("--all-units", help="Plan every unit, sharing any total budget.")
    ] = False,
    workers: Annotated[int | None, Option(help="With --all-units: how many processes to plan in.")] = None,
    scheduler: Annotated[
        str | None, Option(help="With --all-units: the address of a Dask scheduler.")
    ] = None,
    compare: Annotated[Path | None, Option(help="A schedule of your own, to score against the plan.")] = None,
    action_set: options.ActionSet = None,
    planner: Annotated[
        str, Option(help="auto, exact, periodic, annealing, sdp-gw, sign-iteration or brute-force.")
    ] = "auto",
    gap: Annotated[float | None, Option(help="Tighten the bound to this gap: 0.02 is 2%.")] = None,
    time_limit: Annotated[float | None, Option(help="Seconds to spend on the plan and its bound.")] = None,
    caution: Annotated[
        float | None,
        Option(help="Standard errors to take off the gain: 0.5 unless given, and 0 for the bold plan."),
    ] = None,
    spend_all: Annotated[bool, Option("--spend-all", help="Use up the total budget.")] = False,
    min_return: Annotated[
        float | None, Option(help="Stop spending where one more unit of cost returns less than this.")
    ] = None,
    seed: options.Seed = 0,
    report: options.Report = None,
    as_json: options.Json = False,
    **flags: Any,
) -> None:
    """Plan a schedule, with a bound on the best there is. Ctrl-C gives the best plan so far."""
    from latent_bandits.advice.schedule import is_hedged
    from latent_bandits.base.executors import open_executor
    from latent_bandits.base.files import Readers, write_text
    from latent_bandits.cli.plan_files import plan_file, save_plan
    from latent_bandits.tables.reading import Dialect

    inputs = [model, compare, action_set, *(flags[name] for name in ("menu", "calendar", "rules"))]
    check_outputs(inputs, table=out, page=report)
    search = {"planner": planner, "gap": gap, "time_limit": time_limit, "seed": seed}
    conditions = parsed(limits, flags) | parsed(future, flags)
    conditions |= {"forecast": forecast or None, "all_units": all_units or None, "caution": caution}
    conditions |= {"spend_all": spend_all or None, "min_return": min_return}
    with finish_on_interrupt() as interrupt, open_executor(workers, scheduler) as executor:
        result, own = plan_file(
            model,
            horizon,
            search=search,
            limits=conditions | {"executor": executor},
            dialect=Dialect.of(**parsed(dialect, flags)),
            compare=compare,
            action_set=action_set,
            out=out,
        )
        interrupted = interrupt.is_set()
    # A bare plan does not know the files that it came from.
    readers = Readers.of(model, action_set) if isinstance(result, lb.Plan) else result.readers
    if out is not None:
        save_plan(result, out, readers)
    if report is not None:
        from latent_bandits.report.pages.reports import page_of

        write_text(report, page_of(result).html(), readers)
    if as_json:
        say_json(content_of(result, own) | {"interrupted": interrupted})
        return
    if interrupted:
        say("Interrupted: this is the best plan so far.\n")
    if isinstance(result, lb.Plan):
        say_plan(result)
    elif isinstance(result, lb.Portfolio):
        say_portfolio(result)
    else:
        say_schedule(result, own)
    bare = getattr(result, "plan", result)
    if (
        gap is None
        and time_limit is None
        and isinstance(bare, lb.Plan)
        and _WIDE_GAP < bare.gap < math.inf
        and not is_hedged(result)
    ):
        say(f"\nThe default bound is a quick one. --gap {_WIDE_GAP} looks for a tighter one.")
    say_saved(out, report)
