"""Storing what the user tells: once, and never over an earlier value unless it is a correction."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from latent_bandits.base.errors import InputError
from latent_bandits.study.data.controls import check_values, misspelt_words
from latent_bandits.study.data.panel import PanelData
from latent_bandits.study.data.rounds import Action, Round, conflicts
from latent_bandits.study.data.settings import StudySettings
from latent_bandits.study.storage.ledger import Ledger
from latent_bandits.text import studies as text

# Fits square products of values, which must stay finite.
_LARGEST = 1e50
_REWARD_RANGES = {"identity": (-np.inf, np.inf), "log": (0, np.inf), "logit": (0, 1)}
_CORRECT = "If the new value is right, mark it as a correction: --correct, or correct=True."


@dataclass(frozen=True)
class Receipt:
    """How many rounds gained something new, were corrected, or were already known as told.

    Attributes:
        new: The rounds that gained something new.
        corrected: Those in which a value was replaced.
        unchanged: Those that were already known as told.
        notes: Remarks on how a table was read, such as its gaps and skipped rows, and on a wild reward
            or a change among the rounds.
    """

    new: int = 0
    corrected: int = 0
    unchanged: int = 0
    notes: tuple[str, ...] = ()

    @property
    def summary(self) -> str:
        """The counts and the notes, in words."""
        return "\n".join([text.receipt(self.new, self.corrected, self.unchanged), *self.notes])


def record(
    ledger: Ledger,
    settings: StudySettings,
    told: Iterable[Round],
    notes: Iterable[str] = (),
    *,
    correct: bool,
    remedy: str = _CORRECT,
    sheet: bool = False,
) -> Receipt:
    """Store each of `told`. An error leaves the transaction to be rolled back.

    An exported `sheet` lists every issued action, so a row that keeps it need not say that it was played.
    """
    outcomes: Counter[str] = Counter()
    distinct, following = _distinct(told, settings), ledger.next_round()
    unfamiliar = {
        name: ledger.control_values(name) for name in _unfamiliar_controls(ledger, settings, distinct)
    }
    rests = [tuple(own.rest().tolist()) if settings.stepwise else () for own in settings.periods]
    saturating = sorted(settings.vocabulary.by_lever(dict.fromkeys(settings.saturate)))
    stored, replaced, surprised, revised = list[Round](), list[Round](), set[str](), False
    for news in distinct:
        known, logged = ledger.find(news.series, news.number), news.is_logged(settings)
        period = settings.period_of(news.number) if known is None else known.amendment
        rest = rests[period]
        if known is None:
            merged, clashes = news if logged else _unissued(settings, news, following, rest), []
            merged = replace(merged, amendment=period)
            following = following if logged else max(following, news.number + 1)
            outcomes["absent"] += merged.available != news.available
        else:
            news = _as_meant(known, news, rest, sheet)
            merged, clashes = known.updated(news), list(conflicts(known, news, settings))
        # Until its round has a reward, a unit's control is a forecast, which the real value may replace.
        forecasts = settings.columns.controls if settings.stepwise and known and known.reward is None else ()
        errors = [clash for clash in clashes if clash.column not in forecasts]
        if errors and not correct:
            raise errors[0].refusal(_label(news, settings), remedy)
        if merged == known:
            outcomes["unchanged"] += 1
            continue
        _check_round(merged, settings, saturating)
        for clash in clashes:
            ledger.record_correction(merged, clash)
        vouched = merged.confirmed and not (known and known.confirmed)
        if clashes or vouched:
            ledger.clear_wild(merged)
        outcomes["corrected" if errors else "new"] += 1
        stored.append(merged)
        replaced += [known] if known else []
        revised |= bool(errors) or logged or vouched
        if errors or vouched or known is None or logged or merged.action != known.action:
            surprised.add(news.series)

    ledger.put(stored)
    if settings.shared_budget is not None:
        new, old = (PanelData.of(settings, own).spends(settings).sum() for own in (stored, replaced))
        ledger.add_spent(float(new - old))
    notes = [*notes, *_stray_levels(settings, stored)]
    for name, before in unfamiliar.items():
        check_values(name, values := ledger.control_values(name))
        notes += misspelt_words(name, before, values)
    if absent := outcomes["absent"]:
        notes.append(text.recorded_as_off(absent))
    if surprised:
        ledger.drop_blocks(surprised)
    if surprised or any(known.reward is not None for known in stored):
        ledger.count_tell()
    if revised:
        ledger.expire_fits()
    return Receipt(outcomes["new"], outcomes["corrected"], outcomes["unchanged"], tuple(notes))


def _as_meant(known: Round, news: Round, rest: Action, sheet: bool) -> Round:
    news = known.restored(news)
    as_issued = news.played in (None, known.issued)
    if known.available and not news.available and as_issued:
        return replace(news, played=rest)
    first_reward = news.reward is not None and known.reward is None
    merely_listed = sheet and as_issued and known.played is None and not first_reward
    return replace(news, played=None) if merely_listed else news


def _stray_levels(settings: StudySettings, rounds: list[Round]) -> list[str]:
    """A remark on the first action that was played far outside a lever's levels, as a typo would be."""
    played = [known for known in rounds if known.played and known.available and not known.is_logged(settings)]
    if not played:
        return []
    (low, high), actions = settings.action_set().bounds, np.array([known.played for known in played])
    reach = np.maximum(high - low, np.abs(high) / 2)
    return [
        text.stray_level(
            settings.vocabulary.names[lever],
            _label(played[row], settings),
            actions[row, lever],
            low[lever],
            high[lever],
        )
        for row, lever in np.argwhere((actions < low - reach) | (actions > high + reach))[:1]
    ]


def _unfamiliar_controls(ledger: Ledger, settings: StudySettings, told: list[Round]) -> list[str]:
    """Those that gain a word, or their first number. Checking the others would read every round in vain."""

    def kinds(name: str) -> set[float | str]:
        values = (news.controls[name] for news in told if name in news.controls)
        return {value if isinstance(value, str) else 0.0 for value in values}

    return [
        name
        for name in settings.columns.controls
        if not all(ledger.has_control_like(name, value) for value in kinds(name))
    ]


def _distinct(told: Iterable[Round], settings: StudySettings) -> list[Round]:
    """In time order, with the rows of one round joined."""
    joined: dict[tuple[str, int], Round] = {}
    for news in told:
        first = joined.setdefault((news.series, news.number), news)
        if first is not news:
            for clash in conflicts(first, news, settings):
                raise clash.refusal(_label(news, settings), "The table has both. Keep one of those rows.")
            joined[news.series, news.number] = first.updated(news)
    return [joined[key] for key in sorted(joined)]


def _unissued(settings: StudySettings, news: Round, following: int, rest: Action) -> Round:
    """A round that was never asked for, as it is stored."""
    if news.number > following:
        raise InputError(
            f"The study has not reached {settings.label(news.number)}: its next is "
            f"{settings.label(following)}. Check the round, or ask for it first."
        )
    if news.played is not None and not np.isnan(news.played).any():
        return news
    unsaid = news.played is None or np.isnan(news.played).all()
    if unsaid and not news.available:
        return replace(news, played=rest)
    if unsaid and settings.columns.unit and news.number < following and not any(rest):
        return replace(news, played=rest, available=False)
    raise InputError(
        f"No action was issued for {_label(news, settings)}. Ask for it first, or give the value that every "
        "lever had."
    )


def _check_round(known: Round, settings: StudySettings, saturating: Iterable[int]) -> None:
    numbers = [known.reward, *known.action, *known.controls.values()]
    if (largest := max(abs(number) for number in numbers if isinstance(number, float))) > _LARGEST:
        raise InputError(
            f"A value must be at most {_LARGEST:g} in size, but {_label(known, settings)} has {largest:g}."
        )
    if known.confirmed and known.reward is None:
        raise InputError(
            f"There is no reward to confirm for {_label(known, settings)}. Give it too, or leave the "
            "round out."
        )
    if settings.link != "auto" and known.reward is not None:
        low, high = _REWARD_RANGES[settings.link]
        if not low <= known.reward <= high:
            raise InputError(
                f"Under the {settings.link} link a reward must lie between {low:g} and {high:g}, but "
                f"{_label(known, settings)} has {known.reward:g}. Correct it."
            )
    for lever in (own for own in saturating if known.action[own] < 0):
        raise InputError(
            f"A lever in saturate must be at least 0, but the {settings.vocabulary.names[lever]} of "
            f"{_label(known, settings)} is {known.action[lever]:g}. Correct it."
        )
    missing = [name for name in settings.columns.controls if name not in known.controls]
    if known.reward is not None and missing:
        raise InputError(
            f"A reward must come with its round's controls, but {_label(known, settings)} has no "
            f"{missing[0]}. Give it too."
        )


def _label(known: Round, settings: StudySettings) -> str:
    return settings.label(known.number, known.series)
