"""A fit."""

from latent_bandits.base.documents import Content, Document, Matrix, PackedArray, Record, Vector
from latent_bandits.base.upgrades import Upgrades
from latent_bandits.formats.definitions import ResponseRecord

# [lag, now, then]: the product of signal `now` of a round and signal `then` of `lag` rounds before, where the
# signals are the coded levers, 1, and the coded controls.
ColumnRecord = tuple[int, int, int]


class LeverRecord(Record):
    name: str
    kind: str
    levels: tuple[float, ...]
    low: float
    high: float
    centre: float
    scale: float


class HoldoutRecord(Record):
    r2: float | None
    rounds: list[int]
    observed: Vector
    predicted: Vector


class FitRecord(Record):
    method: str
    terms: tuple[str, ...]
    rows: int
    levers: tuple[LeverRecord, ...]
    response: ResponseRecord
    control_means: Vector
    control_effects: Vector
    holdout: HoldoutRecord
    coding: Matrix
    columns: list[ColumnRecord]
    error_factor: PackedArray


def name_columns(fit: Content) -> None:
    """Version 1 left it unsaid which coefficient each row of the error factor belongs to."""
    terms, levers = fit["terms"], range(one := len(fit["levers"]))
    curved = [lever["kind"] == "continuous" or len(lever["levels"]) > 2 for lever in fit["levers"]]
    additive = [(one, j) for j in levers if "additive" in terms]
    present = [
        *([(one, one)] if "constant" in terms else []),
        *((one, one + 1 + control) for control in range(len(fit["control_means"]))),
        *additive,
        *((i, j) for i in levers for j in range(i + curved[i]) if "same-round" in terms),
    ]
    past = additive + [(i, j) for i in levers for j in levers if "carry-over" in terms]
    lags = range(1, len(fit["response"]["markov"]) + 1)
    fit["columns"] = [(0, *pair) for pair in present] + [(lag, *pair) for lag in lags for pair in past]


class FitDocument(FitRecord, Document):
    FORMAT = "latent-bandits/fit"
    UPGRADES = Upgrades([name_columns])
