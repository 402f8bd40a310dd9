"""Options that several commands take together. A group is a function whose arguments are its options."""

import inspect
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar

from typer import Argument, Option

from latent_bandits.cli import options
from latent_bandits.rules.kinds import RULE_KINDS

_Command = TypeVar("_Command", bound=Callable[..., object])
_Result = TypeVar("_Result")


def with_groups(*groups: Callable[..., object]) -> Callable[[_Command], _Command]:
    """Show Typer the groups' options in place of the command's last argument, which collects them."""
    return _with_parameters([own for group in groups for own in inspect.signature(group).parameters.values()])


def parsed(group: Callable[..., _Result], flags: Mapping[str, Any]) -> _Result:
    """What `group` makes of its own options among the collected `flags`."""
    return group(**{name: flags[name] for name in inspect.signature(group).parameters})


def _with_parameters(added: list[inspect.Parameter]) -> Callable[[_Command], _Command]:
    def decorate(command: _Command) -> _Command:
        *own, _ = inspect.signature(command).parameters.values()
        every = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in (*own, *added)]
        every.sort(key=lambda parameter: parameter.default is not parameter.empty)
        command.__annotations__ = {parameter.name: parameter.annotation for parameter in every}
        command.__signature__ = inspect.Signature(every)  # type: ignore[attr-defined]
        return command

    return decorate


def _rule_flag(name: str) -> inspect.Parameter:
    kind = RULE_KINDS[name]
    words = f"{kind.meaning}, as {kind.example}.{' May be repeated.' * kind.by_lever}"
    values: Any = list[str] | None if kind.by_lever else str | None
    annotation = Annotated[values, Option(help=words)]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


@_with_parameters(list(map(_rule_flag, RULE_KINDS)))
def spanning_rules(**flags: Any) -> dict[str, Any]:
    """The keywords of the rules that were given."""
    return {
        name: options.assignments(f"--{name.replace('_', '-')}", own) if RULE_KINDS[name].by_lever else own
        for name, own in flags.items()
        if own is not None
    }


@with_groups(spanning_rules)
def limits(
    levels: options.Levels = None,
    cost: options.Cost = None,
    budget: options.Budget = None,
    at_most: options.AtMost = None,
    exactly_one: options.ExactlyOne = False,
    menu: options.Menu = None,
    rules: options.Rules = None,
    **flags: Any,
) -> dict[str, Any]:
    """The keywords for limits and rules, with None for one that was not given."""
    return {
        "levels": options.levels_of(levels) or None,
        "costs": options.costs_of(cost) or None,
        "budget": budget,
        "at_most": at_most,
        "exactly_one": exactly_one or None,
        "menu": menu,
        "rules": rules,
        **spanning_rules(**flags),
    }


def future(
    calendar: Annotated[
        Path | None, Option(help="A table of future rounds: known controls and costs, and levers decided.")
    ] = None,
    unit_cost: Annotated[
        list[str] | None,
        Option(help="Count profit: the price lever and the cost of a unit sold, as price=1.8."),
    ] = None,
    minimise: Annotated[
        bool, Option("--minimise", "--minimize", help="Less of the reward is better.")
    ] = False,
    value: options.Value = None,
    unit: Annotated[str | None, Option(help="The unit whose log to continue.")] = None,
    at_least: Annotated[
        list[str] | None, Option(help="The least that a lever must sum to, as tv=50000. May be repeated.")
    ] = None,
) -> dict[str, Any]:
    return {
        "calendar": calendar,
        "unit_cost": options.costs_of(unit_cost, "--unit-cost") or None,
        "minimise": minimise or None,
        "value": value,
        "unit": unit,
        "at_least": options.assignments("--at-least", at_least) if at_least else None,
    }


def dialect(
    decimal: options.Decimal = None,
    dayfirst: options.Dayfirst = None,
    sheet: options.Sheet = None,
    encoding: options.Encoding = None,
) -> dict[str, Any]:
    return {"decimal": decimal, "dayfirst": dayfirst, "sheet": sheet, "encoding": encoding}


@with_groups(dialect)
def log_and_model(
    log: Annotated[Path, Argument(help="A table with a row per round: CSV, TSV, xlsx or Parquet.")],
    actions: Annotated[list[str], Option(help="The columns of the levers, separated by commas.")],
    reward: Annotated[str, Option(help="The column of the reward.")],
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
    link: options.Link = "auto",
    saturate: Annotated[
        options.Names, Option(help="Levers with diminishing returns, separated by commas.")
    ] = None,
    positive: Annotated[options.Names, Option(help="Levers that never lower the reward.")] = None,
    effect_by: options.EffectBy = None,
    categorical: Annotated[
        options.Names, Option(help="Columns whose values are labels, not numbers.")
    ] = None,
    available: Annotated[str | None, Option(help="A 0/1 column that says when the levers could act.")] = None,
    confirm: Annotated[options.Names, Option(help="Rows whose rewards are real, however far out.")] = None,
    gaps: Annotated[
        str | None, Option(help="What a round without a row is: unknown, or zero if its count was 0.")
    ] = None,
    randomised: Annotated[
        options.Names, Option("--randomised", "--randomized", help="Levers that chance chose.")
    ] = None,
    holidays: Annotated[str | None, Option(help="Adjust for a country's holidays, as DE or DE-BY.")] = None,
    shared: Annotated[
        options.Names, Option(help="Levers that are one decision for all units, paid once.")
    ] = None,
    lift_tests: Annotated[
        Path | None, Option(help="A table of experiments: lever, level, change, lift and error.")
    ] = None,
    probability: Annotated[
        str | None, Option(help="A column with the chance of each round's action, as a study exports it.")
    ] = None,
    **flags: Any,
) -> dict[str, Any]:
    """The arguments of `learn`."""
    return dialect(**flags) | {
        "log": log,
        "actions": options.names(actions),
        "reward": reward,
        "time": time,
        "unit": unit,
        "controls": options.names(controls),
        "trend": trend,
        "weekday": weekday,
        "lags": lags,
        "method": method,
        "terms": None if terms is None else "all" if "all" in terms else options.names(terms),
        "link": link,
        "saturate": options.names(saturate),
        "positive": options.names(positive),
        "effect_by": options.names(effect_by),
        "categorical": options.names(categorical),
        "available": available,
        "confirm": [options.amount_of("--confirm", row) for row in options.names(confirm)],
        "gaps": gaps,
        "randomised": options.names(randomised),
        "holidays": holidays,
        "shared": options.names(shared),
        "lift_tests": lift_tests,
        "probability": probability,
    }
