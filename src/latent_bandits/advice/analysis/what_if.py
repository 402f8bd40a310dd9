"""Scoring schedules of the user's own."""

import os
from collections.abc import Mapping, Sequence
from functools import reduce
from itertools import combinations
from operator import add
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from latent_bandits.advice.analysis.forecast_errors import ForecastErrors
from latent_bandits.advice.analysis.scenario import Scenario
from latent_bandits.advice.analysis.scenarios import Scenarios
from latent_bandits.advice.habits import Habits
from latent_bandits.advice.model import Model, check_model, shown_to, whole_log
from latent_bandits.advice.request import AdviceRequest
from latent_bandits.base.errors import InputError
from latent_bandits.base.files import PathLike, Readers
from latent_bandits.tables.reading import Dialect, Source


def what_if(
    model: Model,
    schedules: Source | Sequence[Source] | Mapping[str, Source],
    *,
    unit: str | None = None,
    rules: PathLike | None = None,
    decimal: str | None = None,
    dayfirst: bool | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    **conditions: Any,
) -> Scenarios:
    """Forecast one or several schedules of your own, compare them, and check them against your rules.

    >>> import pandas as pd, latent_bandits as lb
    >>> log = pd.DataFrame({"email": [0, 1, 1, 0, 1, 0, 0, 0, 1, 1, 1, 0] * 3})
    >>> model = lb.learn(log.assign(sales=100 + 10 * log.email), actions="email", reward="sales")
    >>> both = {"daily": pd.DataFrame({"email": [1, 1]}), "never": pd.DataFrame({"email": [0, 0]})}
    >>> lb.what_if(model, both).totals["expected"].round().tolist()
    [220.0, 200.0]

    Args:
        model: What `learn` gave.
        schedules: A table, a list of them, or a dict of them by name. Each has the levers and a row for every
            round. It may have the log's time, its unit and any controls. Without times it follows the log.
        unit: Whose schedules they are, if they do not say. The default is the unit whose log ends last.
        rules: A TOML file with any of the `conditions`.
        decimal: "." or ",", if a file leaves it open.
        dayfirst: Whether 01/02/2027 is in February, if a file leaves it open.
        sheet: The sheet of a workbook.
        encoding: The encoding of a text file.
        **conditions: As in `advise`: `costs`, `value`, `calendar`, `unit_cost`, `minimise`, the limits on a
            round, and the rules that span rounds.

    Returns:
        Each schedule's total and forecast, the differences between them, and the rules that they break.

    Raises:
        InputError: If a table cannot be read, lacks a lever or a round, or the model's file has version 1.
        LimitError: If a schedule has over 100,000 rounds for a unit.
    """
    whole_log(check_model(model), "what_if")
    dialect, habits, errors = (
        Dialect.of(decimal, sheet, encoding, dayfirst),
        Habits(model),
        ForecastErrors(model),
    )
    request = AdviceRequest.of(model, 0, conditions, rules, dialect)
    sources = _by_name(schedules)
    named = {name: Scenario(habits, request, source, unit, dialect) for name, source in sources.items()}
    warnings = [f"{name}: {text}" for name, own in named.items() for text in own.warnings]
    differences = []
    for (first, one), (second, other) in combinations(named.items(), 2):
        if one.shape == other.shape:
            gain = reduce(
                add,
                (mine.over(theirs) for mine, theirs in zip(one.appraisals, other.appraisals, strict=True)),
            )
            differences.append((first, second, *gain.interval(model)))
        else:
            warnings.append(
                f"{first} and {second} are for other units or numbers of rounds, so they are not compared."
            )
    totals = [
        (name, *own.total(errors), own.cost, *own.over_log().interval(model)) for name, own in named.items()
    ]
    table = pd.concat([own.frame(errors) for own in named.values()], ignore_index=True)
    table.insert(
        0,
        "schedule",
        np.repeat(list(named), [len(own.expected) for own in named.values()]),
        allow_duplicates=True,
    )
    units = {name for own in named.values() for name, _ in own.shape}
    return Scenarios(
        model,
        pd.DataFrame(
            totals, columns=["schedule", "expected", "low", "high", "cost", "gain", "gain_low", "gain_high"]
        ),
        pd.DataFrame(differences, columns=["schedule", "versus", "gain", "low", "high"]),
        {name: tuple(own.broken) for name, own in named.items()},
        (*shown_to(model, units.pop() if len(units) == 1 else None).warnings, *warnings),
        table,
        request.goal,
        request.readers & Readers.of(*sources.values()),
    )


def _by_name(schedules: Any) -> dict[str, Source]:
    """A file is called by its name, unless two share one."""
    if not isinstance(schedules, Mapping):
        sources = list(schedules) if isinstance(schedules, list | tuple) else [schedules]
        names = [Path(own).stem if isinstance(own, str | os.PathLike) else "schedule" for own in sources]
        schedules = {
            f"{name} {place + 1}" if names.count(name) > 1 else name: sources[place]
            for place, name in enumerate(names)
        }
    if not schedules:
        raise InputError("schedules must hold at least one table, but is empty.")
    return {str(name): source for name, source in schedules.items()}
