"""A model: a fit, and what planning needs of its log."""

from latent_bandits.base.documents import Content, Document, Matrix, Record, Vector
from latent_bandits.base.upgrades import Upgrades
from latent_bandits.formats.fit import FitRecord, name_columns
from latent_bandits.formats.names import ClockRecord, VocabularyRecord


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
    # In the order of the fit's `columns`.
    excess_weights: Vector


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


def _name_columns(model: Content) -> None:
    name_columns(model["fit"])


class ModelDocument(Document):
    FORMAT = "latent-bandits/model"
    UPGRADES = Upgrades([_name_columns])

    context: ContextRecord
    fit: FitRecord
