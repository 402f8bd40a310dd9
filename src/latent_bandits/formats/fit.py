"""A fit."""

from typing import Self

from pydantic import PositiveInt

from latent_bandits.base.arrays import Floats
from latent_bandits.base.checks import as_array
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


class ShapedArray(Record):
    shape: tuple[int, int]
    content: PackedArray

    @classmethod
    def of(cls, array: Floats) -> Self:
        return cls(shape=array.shape, content=PackedArray.of(array))

    def array(self, name: str, shape: tuple[int | str, int | str]) -> Floats:
        """Its content, which must have `shape`. A word stands for any length."""
        return as_array(name, self.content.unpacked(self.shape), shape)


class ClosureRecord(Record):
    columns: tuple[int, ...]
    value: float


class PredictorRecord(Record):
    link: str
    centres: Vector
    scales: Vector
    reward_centre: float
    bends: Vector
    tops: Vector
    year: float
    harmonics: int
    modifiers: tuple[int, ...]
    columns: list[ColumnRecord]
    coefficients: Vector
    # None if it is the fit's.
    error_factor: PackedArray | None
    common_levels: ShapedArray
    own_levels: ShapedArray
    own_basis: ShapedArray
    own_effects: ShapedArray
    own_variances: ShapedArray
    usual: ShapedArray
    closures: list[ClosureRecord]


class FitRecord(Record):
    method: str
    terms: tuple[str, ...]
    supported: tuple[str, ...]
    rows: int
    levers: tuple[LeverRecord, ...]
    response: ResponseRecord
    control_means: Vector
    control_effects: Vector
    holdout: HoldoutRecord
    coding: Matrix
    columns: list[ColumnRecord]
    error_factor: PackedArray
    # The columns of that factor, and of the predictor's.
    errors: tuple[PositiveInt, PositiveInt]
    predictor: PredictorRecord | None


def to_version_2(fit: Content) -> None:
    """Version 1 left it unsaid which coefficient each row of the error factor belongs to."""
    fit |= {"supported": fit["terms"], "predictor": None}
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


def to_version_3(fit: Content) -> None:
    """Until version 2 the error factors were square."""
    fit["errors"] = [len(own["columns"]) for own in (fit, fit["predictor"] or fit)]


class FitDocument(FitRecord, Document):
    FORMAT = "latent-bandits/fit"
    UPGRADES = Upgrades([to_version_2, to_version_3])
