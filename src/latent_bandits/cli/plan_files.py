"""Planning on whichever kind of model a file holds."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from latent_bandits.advice.advise import advise
from latent_bandits.advice.schedule import Portfolio, Schedule, own_actions
from latent_bandits.base.documents import read_json
from latent_bandits.base.errors import InputError
from latent_bandits.base.files import PathLike, Readers, as_path
from latent_bandits.base.intervals import Interval
from latent_bandits.cli.outputs import spare_log
from latent_bandits.estimation.result import Fit
from latent_bandits.fitting.model import Model
from latent_bandits.formats.fit import FitDocument
from latent_bandits.formats.model import ModelDocument
from latent_bandits.model.action_sets import ActionSet
from latent_bandits.model.response import Response
from latent_bandits.model.system import System
from latent_bandits.planning.plan import plan
from latent_bandits.planning.result import Plan
from latent_bandits.tables.reading import Dialect
from latent_bandits.tables.write import TABLE_SUFFIXES, write_table


def plan_file(
    path: PathLike,
    horizon: int,
    *,
    search: Mapping[str, Any],
    limits: Mapping[str, Any],
    dialect: Dialect,
    compare: PathLike | None,
    action_set: PathLike | None,
    out: Path | None,
) -> tuple[Schedule | Portfolio | Plan, Interval | None]:
    """A schedule for a model, with its gain over `compare`, or a bare plan for anything else.

    Args:
        search: The arguments that `plan` and `advise` share.
        limits: The arguments of `advise` that need names, with None for those not given.
        dialect: How to read the menu and `compare`.
        out: Where the schedule is to be saved.
    """
    loaded = _load(path)
    limits = {name: value for name, value in limits.items() if value is not None}
    if isinstance(loaded, Model):
        spare_log(loaded, out)
        if action_set is not None:
            raise InputError(
                "--action-set is for a system or a response. For a model use --levels or --menu."
            )
        if compare is not None and limits.get("all_units"):
            raise InputError("--compare takes the schedule of one unit, so it cannot go with --all-units.")
        # Read first, so that a fault in it does not cost a search.
        own = None if compare is None else own_actions(compare, loaded, horizon, dialect)
        schedule = advise(loaded, horizon, **limits, **search, **dialect.model_dump())
        return schedule, None if own is None else schedule.gain_over(loaded.vocabulary.frame(own))
    if limits or compare is not None:
        raise InputError(
            f"Named limits and --compare need a model made by fit, but {path} is not one. Use --action-set."
        )
    allowed = None if action_set is None else ActionSet.load(action_set)
    if isinstance(loaded, Fit):
        # Its response is in the units of its log, where ±1 may mean nothing.
        if allowed is None:
            allowed = ActionSet.product([lever.levels for lever in loaded.levers])
        loaded = loaded.response
    return plan(loaded, horizon, action_set=allowed, **search), None


def save_plan(result: Schedule | Portfolio | Plan, path: PathLike, readers: Readers) -> None:
    """Write a table whose first column gives the round."""
    write_table(
        result.to_frame().reset_index() if isinstance(result, Plan) else result.to_frame(), path, readers
    )


def _load(path: PathLike) -> Model | Fit | System | Response:
    """A file typed by hand may leave out its format."""
    try:
        content = read_json(path)
    except InputError as error:
        file = as_path(path)
        # Unlike Path.is_file, this does not raise for a folder that cannot be entered.
        if file.suffix.lower() in TABLE_SUFFIXES and os.path.isfile(file):  # noqa: PTH113
            raise InputError(
                f"{path} is a table, but plan needs a model. Make one with fit {path} --out MODEL.json."
            ) from error
        raise
    if content.get("format") == ModelDocument.FORMAT or "context" in content:
        return Model.load(path)
    if content.get("format") == FitDocument.FORMAT:
        return Fit.load(path)
    return Response.load(path) if "markov" in content else System.load(path)
