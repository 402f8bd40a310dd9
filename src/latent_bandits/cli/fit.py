from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import latent_bandits as lb
from latent_bandits.cli import options
from latent_bandits.cli.outputs import check_outputs
from latent_bandits.cli.plan_answers import grave_warnings, say_warnings
from latent_bandits.cli.terminal import say, say_facts, say_json, say_list, say_saved


def fit(
    log: Annotated[Path, Argument(help="A table with a row per round: CSV, TSV, xlsx or Parquet.")],
    actions: Annotated[list[str], Option(help="The columns of the levers, separated by commas.")],
    reward: Annotated[str, Option(help="The column of the reward.")],
    out: Annotated[Path | None, Option(help="Where to save the model, as JSON.")] = None,
    time: Annotated[str | None, Option(help="The column that orders the rows.")] = None,
    unit: Annotated[str | None, Option(help="The column that separates stores, users or runs.")] = None,
    controls: options.Controls = None,
    trend: options.Trend = False,
    weekday: options.Weekday = False,
    lags: Annotated[int | None, Option(help="How many rounds an effect lasts. Chosen if not given.")] = None,
    method: Annotated[str, Option(help="bayes, least-squares or paper.")] = "bayes",
    terms: Annotated[
        options.Names,
        Option(help="Some of constant, additive, same-round and carry-over, or all. Chosen if not given."),
    ] = None,
    link: Annotated[
        str, Option(help="auto, identity, log (effects multiply) or logit (for 0 or 1).")
    ] = "auto",
    saturate: Annotated[
        options.Names, Option(help="Levers with diminishing returns, separated by commas.")
    ] = None,
    positive: Annotated[options.Names, Option(help="Levers that never lower the reward.")] = None,
    effect_by: Annotated[
        options.Names, Option(help="Controls, or weekday, by which the effects differ.")
    ] = None,
    categorical: Annotated[
        options.Names, Option(help="Columns whose values are labels, not numbers.")
    ] = None,
    available: Annotated[str | None, Option(help="A 0/1 column that says when the levers could act.")] = None,
    decimal: options.Decimal = None,
    dayfirst: options.Dayfirst = None,
    sheet: options.Sheet = None,
    encoding: options.Encoding = None,
    report: options.Report = None,
    as_json: options.Json = False,
) -> None:
    """Learn the effects of the levers from a log. In Python this is lb.learn.

    An option that takes a list may be repeated, and in its names * stands for any text. Put a name with a
    comma in double quotes. The columns of a file without a header are 1, 2, 3 and so on.
    """
    check_outputs([log], model=out, page=report)
    model = lb.learn(
        log,
        actions=options.names(actions),
        reward=reward,
        time=time,
        unit=unit,
        controls=options.names(controls),
        trend=trend,
        weekday=weekday,
        lags=lags,
        method=method,
        terms=None if terms is None else "all" if "all" in terms else options.names(terms),
        link=link,
        saturate=options.names(saturate),
        positive=options.names(positive),
        effect_by=options.names(effect_by),
        categorical=options.names(categorical),
        available=available,
        decimal=decimal,
        dayfirst=dayfirst,
        sheet=sheet,
        encoding=encoding,
    )
    if out is not None:
        model.save(out)
    if report is not None:
        lb.write_report(model, report)
    facts = {
        "rows": model.fit.rows,
        "levers": model.vocabulary.names,
        "link": model.link,
        "lags": model.fit.lags,
        "terms": model.fit.terms,
        "holdout_r2": model.holdout_r2,
        "controls_r2": model.controls_r2,
    }
    if as_json:
        say_json(
            facts
            | {
                "summary": model.summary,
                "warnings": model.warnings,
                "grave_warnings": grave_warnings(model),
                "notes": model.notes,
            }
        )
        return
    say(f"{model.summary}\n")
    say_facts(facts)
    say_warnings(model.warnings, model)
    say_list("Notes", model.notes)
    say_saved(out, report)
