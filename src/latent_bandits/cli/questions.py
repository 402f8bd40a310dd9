"""The commands that question a model: what did it earn, what if, can it be trusted, and how long to test."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import latent_bandits as lb
from latent_bandits.cli import options
from latent_bandits.cli.option_groups import dialect, future, limits, log_and_model, parsed, with_groups
from latent_bandits.cli.outputs import check_outputs, spare_log
from latent_bandits.cli.plan_answers import grave_warnings, say_warnings
from latent_bandits.cli.terminal import records, say, say_json, say_list, say_saved, say_table

ModelFile = Annotated[Path, Argument(help="What fit saved.")]
_TABLE = "CSV, TSV, xlsx or Parquet"


def contributions(
    model: ModelFile,
    cost: options.Cost = None,
    value: options.Value = None,
    by: Annotated[str | None, Option(help="Split by year, quarter, month, week or so many rounds.")] = None,
    out: Annotated[Path | None, Option(help=f"Where to save the table: {_TABLE}.")] = None,
    report: options.Report = None,
    as_json: options.Json = False,
) -> None:
    """Say what each lever added over the log, and with costs, what it returned."""
    from latent_bandits.report.digests import NOTHING, contributions_digest
    from latent_bandits.tables.write import write_table

    check_outputs([model], table=out, page=report)
    loaded, costs = lb.Model.load(model), options.costs_of(cost)
    spare_log(loaded, out)
    table = loaded.contributions(costs, value, by=by)
    if out is not None:
        write_table(table, out, loaded.readers)
    if report is not None:
        lb.write_report(loaded, report, costs=costs, value=value)
    if as_json:
        curves = records(loaded.response_curves())
        say_json({"contributions": records(table), "response_curves": curves} | _warnings(loaded, loaded))
        return
    say(f"What each lever added to {loaded.context.reward} over the log, with 90% intervals.\n")
    for row in contributions_digest(table).to_dict("records"):
        say(row.pop("lever"))
        say_table([[f"  {name}", cell] for name, cell in row.items() if cell != NOTHING])
    say_warnings(loaded.warnings, loaded)
    say_saved(out, report)


@with_groups(limits, future, dialect)
def what_if(
    model: ModelFile,
    schedules: Annotated[list[Path], Argument(help="Tables with the levers, and a row for each round.")],
    out: Annotated[Path | None, Option(help=f"Where to save each round's forecast: {_TABLE}.")] = None,
    report: options.Report = None,
    as_json: options.Json = False,
    **flags: Any,
) -> None:
    """Forecast schedules of your own, compare them, and check them against your rules."""
    inputs = [model, *schedules, *(flags[name] for name in ("menu", "calendar", "rules"))]
    check_outputs(inputs, table=out, page=report)
    conditions = parsed(limits, flags) | parsed(future, flags) | parsed(dialect, flags)
    spare_log(loaded := lb.Model.load(model), out)
    result = lb.what_if(loaded, schedules, **conditions)
    _save(result, out, report)
    if as_json:
        tables = {"totals": result.totals, "differences": result.differences, "rounds": result.to_frame()}
        content = {name: records(table) for name, table in tables.items()}
        say_json(
            {"summary": result.summary, **content, "broken": result.broken} | _warnings(result, result.model)
        )
        return
    say("\n".join(result.findings))
    say_list("Broken rules", [f"{name}: {line}" for name, lines in result.broken.items() for line in lines])
    say_warnings(result.warnings, result.model)
    say_saved(out, report)


@with_groups(log_and_model)
def backtest(
    folds: Annotated[int, Option(help="At how many dates to refit.")] = 4,
    report: options.Report = None,
    as_json: options.Json = False,
    **flags: Any,
) -> None:
    """Refit at several dates and predict what followed, beside simple rivals. It takes the options of fit."""
    from latent_bandits.report.digests import effects_digest, folds_digest

    check_outputs([flags["log"], flags["lift_tests"]], page=report)
    result = lb.backtest(**log_and_model(**flags), folds=folds)
    if report is not None:
        lb.write_report(result, report)
    if as_json:
        say_json(backtest_content(result))
        return
    say(result.summary)
    for title, table in (
        ("Mean absolute error in each fold", folds_digest(result)),
        ("The effect of one unit of each lever", effects_digest(result)),
    ):
        say(f"\n{title}:")
        say_table([list(table.columns), *table.to_numpy().tolist()])
    say_saved(report)


@with_groups(limits)
def design(
    lift: Annotated[str, Option(help="The least lift of a round's reward worth finding, as 40 or 5%.")],
    model: Annotated[Path | None, Argument(help="What fit saved. Without it, give --noise.")] = None,
    actions: Annotated[options.Names, Option(help="The levers to test, separated by commas.")] = None,
    noise: Annotated[float | None, Option(help="The standard deviation of a round's reward.")] = None,
    correlation: Annotated[float, Option(help="That of one round's noise with the next.")] = 0.0,
    memory: Annotated[int | None, Option(help="How many rounds an effect lasts after its own.")] = None,
    units: Annotated[int | None, Option(help="How many stores or users take part.")] = None,
    rounds: Annotated[int | None, Option(help="The most rounds that there is time for.")] = None,
    power: Annotated[float, Option(help="The wanted chance of detecting the lift.")] = 0.8,
    level: Annotated[float, Option(help="That of the interval which must leave out 0.")] = 0.9,
    start: Annotated[str | None, Option(help="The date of the first round, as 2027-01-04.")] = None,
    every: Annotated[str, Option(help="Without a model, the calendar: day, week, mon-sat, ...")] = "day",
    seed: options.Seed = 0,
    out: Annotated[Path | None, Option(help=f"Where to save the randomised schedule: {_TABLE}.")] = None,
    results: Annotated[
        Path | None, Option(help="Afterwards: that schedule with its rewards. Give the same options again.")
    ] = None,
    reward: Annotated[str | None, Option(help="The column of the rewards in --results.")] = None,
    lifts_out: Annotated[
        Path | None, Option(help="With --results: where to save the lifts, for fit --lift-tests.")
    ] = None,
    report: options.Report = None,
    as_json: options.Json = False,
    **flags: Any,
) -> None:
    """Say how long to experiment to detect a lift, and write a randomised schedule within your rules."""
    from latent_bandits.base.files import Readers
    from latent_bandits.base.formatting import likely
    from latent_bandits.tables.write import write_table

    inputs = [model, results, flags["menu"], flags["rules"]]
    check_outputs(inputs, table=out, page=report)
    check_outputs([*inputs, out, report], table=lifts_out)
    if lifts_out is not None and results is None:
        raise lb.InputError("--lifts-out saves what --results measured, so it needs that too.")
    loaded = None if model is None else lb.Model.load(model)
    spare_log(loaded, out)
    spare_log(loaded, lifts_out)
    result = lb.design(
        loaded,
        lift=lift,
        actions=options.names(actions),
        noise=noise,
        correlation=correlation,
        memory=memory,
        units=units,
        rounds=rounds,
        power=power,
        level=level,
        start=start,
        every=every,
        seed=seed,
        **limits(**flags),
    )
    table = None if results is None else result.analyse(results, reward)
    lifts = [] if table is None else records(table)
    if table is not None and lifts_out is not None:
        write_table(table, lifts_out, result.readers & Readers.of(results))
    _save(result, out, report)
    if as_json:
        names = ("summary", "rounds", "units", "power", "lift", "noise", "memory", "block", "level")
        say_json({name: getattr(result, name) for name in names} | {"measured": lifts})
        return
    say(result.summary)
    measured = [f"{own['lever']}: {likely([own[name] for name in ('lift', 'low', 'high')])}" for own in lifts]
    say_list("Measured lifts", measured)
    say_saved(out, report, lifts_out)


def backtest_content(result: "lb.Backtest") -> dict[str, object]:
    tables = {name: records(getattr(result, name)) for name in ("folds", "effects", "placebos")}
    return {"summary": result.summary, "doubts": result.doubts, **tables}


def _warnings(result: "lb.Model | lb.Scenarios", model: "lb.Model") -> dict[str, object]:
    return {"warnings": result.warnings, "grave_warnings": grave_warnings(model)}


def _save(result: "lb.Scenarios | lb.Design", out: Path | None, report: Path | None) -> None:
    if out is not None:
        result.save(out)
    if report is not None:
        lb.write_report(result, report)
