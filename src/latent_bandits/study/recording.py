"""Storing what the user tells: once, and never over an earlier value unless it is a correction."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace

from latent_bandits.base.errors import InputError
from latent_bandits.study.controls import check_values
from latent_bandits.study.ledger import Ledger
from latent_bandits.study.rounds import OWN, Round, conflicts
from latent_bandits.study.settings import Settings

# Fits square products of values, which must stay finite.
_LARGEST = 1e50
_CORRECT = "If the new value is right, mark it as a correction: --correct, or correct=True."


@dataclass(frozen=True)
class Receipt:
    """How many rounds gained something new, were corrected, or were already known as told.

    Attributes:
        new: The rounds that gained something new.
        corrected: Those in which a value was replaced.
        unchanged: Those that were already known as told.
        notes: Remarks on how a table was read, such as its gaps and skipped rows.
    """

    new: int = 0
    corrected: int = 0
    unchanged: int = 0
    notes: tuple[str, ...] = ()

    @property
    def summary(self) -> str:
        """The counts and the notes, in words."""
        counts = f"Rounds: {self.new:,} new, {self.corrected:,} corrected, {self.unchanged:,} unchanged."
        return "\n".join([counts, *self.notes])


def record(
    ledger: Ledger, settings: Settings, told: Iterable[Round], notes: Iterable[str] = (), *, correct: bool
) -> Receipt:
    """Store each of `told`. An error leaves the transaction to be rolled back."""
    outcomes: Counter[str] = Counter()
    surprised = False
    for news in _distinct(told, settings):
        known = ledger.find(news.series, news.number)
        if known is None:
            _check_unissued(ledger, settings, news)
            merged, clashes = news, []
        else:
            news = known.restored(news)
            # An exported sheet lists the actions of rounds to come, which says nothing of how they went.
            if news.reward is None and known.played is None and news.played == known.issued:
                news = replace(news, played=None)
            merged, clashes = known.updated(news), list(conflicts(known, news, settings))
        if clashes and not correct:
            raise clashes[0].refusal(_label(news, settings), _CORRECT)
        if merged == known:
            outcomes["unchanged"] += 1
            continue
        _check_round(merged, settings)
        ledger.put(merged)
        for clash in clashes:
            ledger.record_correction(merged, clash)
        outcomes["corrected" if clashes else "new"] += 1
        surprised |= bool(clashes) or known is None or merged.logged or merged.action != known.action
    for name in settings.columns.controls:
        check_values(settings, name, ledger.control_values(name))
    if surprised:
        ledger.drop_block()
    return Receipt(outcomes["new"], outcomes["corrected"], outcomes["unchanged"], tuple(notes))


def _distinct(told: Iterable[Round], settings: Settings) -> list[Round]:
    """In time order, with the rows of one round joined."""
    joined: dict[tuple[str, int], Round] = {}
    for news in told:
        first = joined.setdefault((news.series, news.number), news)
        if first is not news:
            for clash in conflicts(first, news, settings):
                raise clash.refusal(_label(news, settings), "The table has both. Keep one of those rows.")
            joined[news.series, news.number] = first.updated(news)
    return [joined[key] for key in sorted(joined)]


def _check_unissued(ledger: Ledger, settings: Settings, news: Round) -> None:
    if news.logged:
        return
    if news.number > (following := ledger.next_round()):
        raise InputError(
            f"The study has not reached {settings.label(news.number)}: its next is "
            f"{settings.label(following)}. Check the round, or ask for it first."
        )
    if news.played is None:
        raise InputError(
            f"No action was issued for {settings.label(news.number)}. Ask for it first, or give the value "
            "that every lever had."
        )


def _check_round(known: Round, settings: Settings) -> None:
    numbers = [known.reward, *known.action, *known.controls.values()]
    if (largest := max(abs(number) for number in numbers if isinstance(number, float))) > _LARGEST:
        raise InputError(
            f"A value must be at most {_LARGEST:g} in size, but {_label(known, settings)} has {largest:g}."
        )
    missing = [name for name in settings.columns.controls if name not in known.controls]
    if known.reward is not None and missing:
        raise InputError(
            f"A reward must come with its round's controls, but {_label(known, settings)} has no "
            f"{missing[0]}. Give it too."
        )


def _label(known: Round, settings: Settings) -> str:
    return settings.label(known.number) + ("" if known.series == OWN else f" of {known.series}")
