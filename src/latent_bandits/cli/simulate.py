import math
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import latent_bandits as lb
from latent_bandits.cli.options import Horizon, Json, Seed
from latent_bandits.cli.outputs import check_outputs
from latent_bandits.cli.terminal import say_facts, say_json, say_list

_SYSTEMS = (
    "A system as JSON, an environment as TOML, or a name: paper, period-3, rebounding-arms or "
    "autoregressive-arms."
)
_POLICIES = (
    "One that learns: thompson, explore-then-commit, kalman, block-optimism, linucb, dynlin-ucb or random. "
    "Or one that is given the system: kalman-known, oracle, best-constant or state-feedback."
)
_BENCHMARKS = "What regret is measured against: the name of a planner, or of a policy such as state-feedback."


def simulate(
    system: Annotated[Path, Argument(help=_SYSTEMS)],
    horizon: Horizon,
    policy: Annotated[str, Option(help=_POLICIES)] = "thompson",
    action_set: Annotated[
        Path | None, Option(help="An action set as JSON. The default is the system's own, or else ±1.")
    ] = None,
    seed: Seed = 0,
    figure: Annotated[Path | None, Option(help="Where to save a figure of the run.")] = None,
    benchmark: Annotated[str, Option(help=_BENCHMARKS)] = "auto",
    as_json: Json = False,
) -> None:
    """Run a policy on a system or another environment, and measure its regret."""
    from latent_bandits.experiments.system_tables import find_system
    from latent_bandits.simulation.named_policies import policy_called

    check_outputs([system, action_set], figure=figure)
    truth, own = find_system(system, seed)
    allowed = own if action_set is None else lb.ActionSet.load(action_set)
    run = lb.simulate(
        truth, policy_called(policy, truth), horizon, seed=seed, action_set=allowed, benchmark=benchmark
    )
    if figure is not None:
        from latent_bandits.base.files import Readers, as_path
        from latent_bandits.report.figures.style import save_figure

        save_figure(
            lb.plot(run), figure, Readers.of(system if as_path(system).exists() else None, action_set)
        )
    facts = {
        "policy": policy,
        "horizon": run.horizon,
        "expected_total": run.expected_total,
        "benchmark": run.benchmark.value,
        "regret": run.regret,
        "regret_share": run.regret_share,
        "slack": run.slack,
    }
    notes = [*run.benchmark.notes, *run.notes]
    if as_json:
        say_json(facts | {"notes": notes})
    else:
        say_facts({label: "unknown" if _is_unknown(value) else value for label, value in facts.items()})
        say_list("Notes", notes)


def _is_unknown(value: object) -> bool:
    return isinstance(value, float) and not math.isfinite(value)
