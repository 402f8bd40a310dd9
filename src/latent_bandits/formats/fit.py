"""A fit."""

from typing import Self

from pydantic import PositiveInt

from latent_bandits.base.arrays import Floats
from latent_bandits.base.checks import as_array
from latent_bandits.base.documents import Content, Document, Matrix, PackedArray, Record, Upgrades, Vector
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


class TermRecord(Record):
    name: str
    settings: Content
    # Where its coefficients are among the model's.
    rows: list[int]


class RewardModelRecord(Record):
    link: str
    centres: Vector
    scales: Vector
    reward_centre: float
    bends: Vector
    tops: Vector
    sizes: ShapedArray | None
    terms: list[TermRecord]
    coefficients: Vector
    # None if it is the fit's.
    error_factor: ShapedArray | None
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
    # The columns of that factor.
    errors: PositiveInt
    # None if `response` is the whole model.
    predictor: RewardModelRecord | None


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


def to_version_4(fit: Content) -> None:
    fit["errors"], errors = fit["errors"]
    if (predictor := fit["predictor"]) is not None:
        if predictor["error_factor"] is None:
            # It shares the fit's factor, whose rows may be listed in another order.
            shared = PackedArray(**fit["error_factor"]).unpacked((len(fit["columns"]), errors))
            rows = {tuple(column): row for row, column in enumerate(fit["columns"])}
            reordered = shared[[rows[tuple(column)] for column in predictor["columns"]]]
            predictor["error_factor"] = PackedArray.of(reordered).model_dump()
        predictor_to_terms(predictor, fit["terms"], errors)


def predictor_to_terms(predictor: Content, groups: list[str], errors: int) -> None:
    """Until version 3 all columns were products of signals, with the season's waves after the controls."""
    rows = {tuple(column): row for row, column in enumerate(predictor.pop("columns"))}
    period, harmonics, modifiers = map(predictor.pop, ("year", "harmonics", "modifiers"))
    levers = range(one := len(predictor["bends"]))
    controls, lags = len(predictor["centres"]) - one, max(lag for lag, _, _ in rows)
    curved = [(0, lever, lever) in rows for lever in levers]
    # Within a lag the constant comes first, then each lever by itself, and then the pairs.
    products = sorted(
        (column for column in rows if column[2] <= one),
        key=lambda column: (column[0], column[2] < one, column[1] < one, column),
    )
    waves = range(controls, controls + 2 * harmonics)
    terms = {
        "lags": ({"curved": curved, "lags": max(lags, 1), "terms": groups}, products),
        "controls": ({"count": controls}, [(0, one, one + 1 + own) for own in range(controls)]),
        "season": ({"period": period, "harmonics": harmonics}, [(0, one, one + 1 + own) for own in waves]),
        "modifiers": (
            {"levers": one, "controls": modifiers},
            [(0, lever, one + 1 + own) for lever in levers for own in modifiers],
        ),
    }
    predictor["sizes"] = None
    predictor["terms"] = [
        {"name": name, "settings": settings, "rows": [rows[column] for column in columns]}
        for name, (settings, columns) in terms.items()
        if columns
    ]
    predictor["error_factor"] = {"shape": [len(rows), errors], "content": predictor["error_factor"]}


class FitDocument(FitRecord, Document):
    FORMAT = "latent-bandits/fit"
    UPGRADES = Upgrades([to_version_2, to_version_3, to_version_4])
