from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

import latent_bandits as lb
from latent_bandits.base.formatting import amount
from latent_bandits.cli.options import Json
from latent_bandits.cli.terminal import complain, say, say_facts, say_json

_FAILURES_SHOWN = 5
_QUANTILES = "Draw the median regret, with a band between these two quantiles, such as 0.1 0.9."


def experiment(
    spec: Annotated[Path, Argument(help="The systems, policies, horizons and seeds, as TOML.")],
    out: Annotated[Path, Option(help="The folder for the results. Runs found there are reused.")],
    workers: Annotated[int | None, Option(help="Local processes. The default is one per core.")] = None,
    scheduler: Annotated[str | None, Option(help="The address of a Dask scheduler to run on.")] = None,
    quantiles: Annotated[tuple[float, float] | None, Option(help=_QUANTILES)] = None,
    as_json: Json = False,
) -> None:
    """Compare policies over systems, horizons and seeds. The exit status is 1 if a run failed."""
    from latent_bandits.report.figures.bands import as_quantiles
    from latent_bandits.report.figures.experiments import save_results_figures

    quantiles = as_quantiles(quantiles)
    try:
        results = lb.experiment(spec, out=out, workers=workers, scheduler=scheduler)
    except KeyboardInterrupt:
        complain(f"Stopped. The finished runs are in {out}, and the same command does the rest.")
        raise Exit(130) from None
    save_results_figures(results, out, quantiles)
    runs, failures = results.to_frame(), results.failures().drop(columns="traceback")
    facts = {
        "runs": len(runs),
        "reused": results.reused,
        "failed": len(failures),
        "out": str(out),
    }
    tables = {"summary": results.summary(), "differences": results.differences(), "slopes": results.slopes()}
    if as_json:
        rows = {name: table.to_dict("records") for name, table in (tables | {"failures": failures}).items()}
        say_json(facts | rows | {"versions": results.versions})
    else:
        for name, table in tables.items():
            if len(table):
                say(f"{name.capitalize()}, with 95% intervals:")
                say(table.to_string(index=False, float_format=amount) + "\n")
        say_facts(facts)
        if len(unmeasured := runs.loc[runs["benchmark"].isna(), "system"].unique()):
            say(f"\nThese have no benchmark, so only differences are known: {', '.join(unmeasured)}.")
    for system, policy, horizon, seed, error in failures.head(_FAILURES_SHOWN).to_numpy():
        complain(f"Failed: {policy} on {system}, with horizon {horizon} and seed {seed}. {error}")
    if len(failures):
        complain(f"All failures and their tracebacks are in {out / 'failures.csv'}.")
        raise Exit(1)
