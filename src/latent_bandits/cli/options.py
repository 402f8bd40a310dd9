"""Options that several commands share."""

import csv
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from typer import Option

from latent_bandits.base.checks import unambiguous
from latent_bandits.base.errors import InputError
from latent_bandits.tables.name_matching import matches

Json = Annotated[bool, Option("--json", help="Print one JSON object and nothing else.")]
Seed = Annotated[int, Option(help="Fixes every random choice.")]
Horizon = Annotated[int, Option(help="The number of rounds.")]
Report = Annotated[Path | None, Option(help="Where to save a report, as one HTML page.")]
ActionSet = Annotated[
    Path | None,
    Option(help="For a system or a fit: an action set as JSON. The default is ±1, or a fit's levels."),
]

Names = list[str] | None
Controls = Annotated[Names, Option(help="Columns to adjust for and not plan, separated by commas.")]
Trend = Annotated[bool, Option("--trend", help="Adjust for a straight-line trend in time.")]
Weekday = Annotated[bool, Option("--weekday", help="Adjust for the day of the week.")]
Link = Annotated[str, Option(help="auto, identity, log (effects multiply) or logit (for 0 or 1).")]
EffectBy = Annotated[Names, Option(help="Controls, or weekday, by which the effects differ.")]

Decimal = Annotated[str | None, Option(help="The decimal mark, '.' or ',', if the file leaves it open.")]
Dayfirst = Annotated[
    bool | None, Option("--dayfirst/--monthfirst", help="How to read 01/02/2027, if the file leaves it open.")
]
Sheet = Annotated[str | None, Option(help="The sheet of a workbook.")]
Encoding = Annotated[str | None, Option(help="The text encoding, if it is not detected.")]

Levels = Annotated[list[str] | None, Option(help="A lever's levels, as discount=0,5,10. May be repeated.")]
Cost = Annotated[
    list[str] | None, Option(help="The cost per unit of a lever, as email=2.5. May be repeated.")
]
Budget = Annotated[
    float | None,
    Option(
        help="The most that a round may cost. Without costs, the most its levers may sum to.",
        parser=lambda typed: amount_of("--budget", typed),
        metavar="FLOAT",
    ),
]
Value = Annotated[
    float | None,
    Option(
        help="What one unit of the reward is worth, in the money of the costs.",
        parser=lambda typed: amount_of("--value", typed),
        metavar="FLOAT",
    ),
]
AtMost = Annotated[int | None, Option(help="The most levers that may be on in a round.")]
ExactlyOne = Annotated[bool, Option("--exactly-one", help="One lever is on in every round.")]
Menu = Annotated[Path | None, Option(help="A table with a row for each allowed action.")]
Rules = Annotated[Path | None, Option(help="A TOML file of limits and rules. Flags win over it.")]


def names(given: Names) -> list[str]:
    """The items of a repeated option, each a list with commas. An item with a comma is in double quotes."""
    rows = (next(csv.reader([" ".join(own.splitlines())], skipinitialspace=True)) for own in given or [])
    return [name.strip() for row in rows for name in row if name.strip()]


def assignments(flag: str, given: Names, known: Sequence[str] | None = None) -> dict[str, str]:
    """The pairs of a repeated option NAME=VALUE.

    A name such as banner=red may hold "=". So may a value, if the names are `known`.
    """
    pairs: dict[str, str] = {}
    for item in given or []:
        cuts = [place for place, letter in enumerate(item) if letter == "="] or [0]
        if known is not None:
            cuts = [cut for cut in cuts if matches(_unquoted(item[:cut]), known)] or cuts[:1]
        name, value = _unquoted(item[: cuts[-1]]), item[cuts[-1] + 1 :].strip()
        if not name or not value:
            raise InputError(f"{flag} must look like NAME=VALUE, but is {item!r}.")
        if name in pairs:
            raise InputError(f"{flag} must name each lever once, but names {name} twice.")
        pairs[name] = value
    return pairs


def _unquoted(name: str) -> str:
    name = name.strip()
    return name[1:-1] if name.startswith('"') and name.endswith('"') else name


def levels_of(given: Names, known: Sequence[str] | None = None) -> dict[str, list[str]]:
    return {
        name: [unambiguous("--levels", level) for level in names([values])]
        for name, values in assignments("--levels", given, known).items()
    }


def costs_of(given: list[str] | None, flag: str = "--cost") -> dict[str, float]:
    return {name: amount_of(f"The cost of {name}", value) for name, value in assignments(flag, given).items()}


def amount_of(name: str, typed: str) -> float:
    unambiguous(name, typed)
    try:
        return float(typed)
    except ValueError:
        raise InputError(f"{name} must be a number such as 2.5, but is {typed!r}.") from None
