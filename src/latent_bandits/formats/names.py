"""The user's columns, words and dates, as a model and a study store them."""

from latent_bandits.base.documents import Record


class ColumnsRecord(Record):
    actions: tuple[str, ...]
    reward: str
    time: str | None = None
    unit: str | None = None
    controls: tuple[str, ...] = ()
    trend: bool = False
    weekday: bool = False
    holidays: str | None = None


class ActionColumnRecord(Record):
    name: str
    kind: str
    labels: tuple[str, ...] = ()


class VocabularyRecord(Record):
    columns: tuple[ActionColumnRecord, ...]


class ClockRecord(Record):
    name: str
    start: float | str
    unit: str
    step: float
    zone: str | None = None
    month_day: int = 1
    days: tuple[int, ...] = ()
    offset: str | None = None
    day_times: tuple[int, ...] = ()
    packed: bool = False
