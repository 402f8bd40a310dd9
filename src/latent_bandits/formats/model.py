"""A model: a fit, and what planning needs of its log."""

from pydantic import Field

from latent_bandits.base.documents import Content, Document, Matrix, PackedArray, Record, Upgrades, Vector
from latent_bandits.formats.definitions import ResponseRecord
from latent_bandits.formats.fit import FitRecord, ShapedArray
from latent_bandits.formats.fit import to_version_2 as fit_to_version_2
from latent_bandits.formats.fit import to_version_3 as fit_to_version_3
from latent_bandits.formats.fit import to_version_4 as fit_to_version_4
from latent_bandits.formats.names import ClockRecord, ColumnsRecord, VocabularyRecord


class CaveatRecord(Record):
    code: str
    text: str
    grave: bool = False


class EndingRecord(Record):
    unit: str | None
    next_round: int
    actions: Matrix


class PracticeRecord(Record):
    mean_action: Vector
    excess: float
    # A weight for each column of the fit's `error_factor`.
    excess_error: Vector


class LayoutRecord(Record):
    columns: ColumnsRecord
    labels: tuple[tuple[str, ...] | None, ...]
    unit_names: tuple[str, ...]
    last_round: int
    available: str | None


class LogRecord(Record):
    # Each round's unit and time.
    places: ShapedArray
    actions: ShapedArray
    controls: ShapedArray


class LiftTestRecord(Record):
    lever: str
    level: float
    change: float
    lift: float
    error: float
    logged: float
    logged_error: float


class CentredEffectRecord(Record):
    lever: str
    lag: int
    # An estimate, and the ends of its interval.
    effect: tuple[float, float, float]
    change: tuple[float, float, float]
    model: float
    model_change: float
    disagrees: bool


class ContextRecord(Record):
    reward: str
    vocabulary: VocabularyRecord
    control_names: tuple[str, ...]
    clock: ClockRecord | None
    controls_r2: float | None
    caveats: tuple[CaveatRecord, ...]
    notes: tuple[str, ...]
    mean_action: Vector
    practice: PracticeRecord
    endings: tuple[EndingRecord, ...]
    combinations: Matrix | None
    layout: LayoutRecord
    randomised: tuple[str, ...]
    second_estimate: ResponseRecord | None
    shared: tuple[str, ...]
    lift_tests: tuple[LiftTestRecord, ...]
    centred_effects: tuple[CentredEffectRecord, ...]


class FoldRecord(Record):
    fold: int
    start: str
    end: str
    rounds: int
    # Mean absolute errors.
    model: float
    controls: float
    last_season: float
    ridge: float
    coverage: float
    agreement: float | None


# In these two, an end of None is endless.
class EffectRecord(Record):
    fold: int
    lever: str
    effect: float
    low: float | None
    high: float | None
    advised: float


class PlaceboRecord(Record):
    shift: int
    lever: str
    effect: float
    low: float | None
    high: float | None


class BacktestRecord(Record):
    folds: tuple[FoldRecord, ...] = Field(min_length=1)
    effects: tuple[EffectRecord, ...]
    placebos: tuple[PlaceboRecord, ...]


def _to_version_2(model: Content) -> None:
    fit_to_version_2(model["fit"])
    model["context"]["layout"] = model["log"] = None


def _to_version_3(model: Content) -> None:
    model["backtest"] = None


def _to_version_4(model: Content) -> None:
    fit_to_version_3(model["fit"])


def _to_version_5(model: Content) -> None:
    """The error of what the log earned had a weight for each coefficient, and the layout was optional."""
    fit, context, practice = model["fit"], model["context"], model["context"]["practice"]
    if context["layout"] is None:
        units = [ending["unit"] for ending in context["endings"] if ending["unit"] is not None]
        columns = {
            "actions": [column["name"] for column in context["vocabulary"]["columns"]],
            "reward": context["reward"],
            "time": context["clock"] and context["clock"]["name"],
            "unit": "unit" if units else None,
            "controls": context["control_names"],
            "trend": False,
            "weekday": False,
        }
        labels = [None] * len(context["control_names"])
        context["layout"] = {
            "columns": columns,
            "labels": labels,
            "unit_names": units,
            "last_round": 0,
            "available": None,
        }
    context |= {
        "randomised": [],
        "second_estimate": None,
        "shared": [],
        "lift_tests": [],
        "centred_effects": [],
    }
    fit_to_version_4(fit)
    factor = PackedArray(**fit["error_factor"]).unpacked((len(fit["columns"]), fit["errors"]))
    practice["excess_error"] = (practice.pop("excess_weights") @ factor).tolist()


class ModelDocument(Document):
    FORMAT = "latent-bandits/model"
    UPGRADES = Upgrades([_to_version_2, _to_version_3, _to_version_4, _to_version_5])

    context: ContextRecord
    fit: FitRecord
    log: LogRecord | None
    backtest: BacktestRecord | None
