"""Remarks on what a fit found in its log, and what it left out."""

from collections.abc import Iterator

import numpy as np

from latent_bandits.base.formatting import count, in_words
from latent_bandits.estimation.result import Fit
from latent_bandits.model.reward_model import Closure
from latent_bandits.tables.logbook import Logbook


def fit_notes(book: Logbook, fit: Fit) -> Iterator[str]:
    assert fit.diagnostics is not None
    log, predictor, diagnostics = book.log, fit.predictor, fit.diagnostics
    rewarded = ~np.isnan(log.rewards)
    for closure in predictor.closures:
        rounds = count(int((closure.holds(log.controls) & rewarded).sum()), "round")
        yield (
            f"{book.columns.reward} is always 0 when {_condition(book, closure)}, so those {rounds} count "
            "as closed: they are predicted to be 0, and are not fitted."
        )
    fittable = int((rewarded & ~predictor.closed(log.controls)).sum()) - len(diagnostics.wild)
    breaks = np.count_nonzero(log.age == 0)
    if (dropped := fittable - len(diagnostics.fitted)) and breaks > 1:
        yield (
            f"{dropped:,} of {fittable:,} rounds are not fitted, as the {count(fit.lags, 'round')} before "
            "them are not all known. The default method fits those too."
        )
    elif breaks > 1 and (short := np.count_nonzero(log.age[diagnostics.fitted] < fit.lags)):
        yield (
            f"Of the {fittable:,} rounds fitted, {short:,} come within {count(fit.lags, 'round')} of a "
            "start or a gap. Their unknown past actions are taken to be the usual ones."
        )
    if diagnostics.shifts:
        times = [book.time_of(int((log.times == time).argmax())) for time in diagnostics.shifts]
        yield f"The baseline of {book.columns.reward} shifts at {in_words(times)}, which the fit allows for."
    earlier = log.actions[~log.held_out()]
    late = [
        lever.name
        for lever, own in zip(fit.levers, earlier.T, strict=True)
        if lever.low < lever.high and not np.ptp(own)
    ]
    if late:
        yield (
            f"The log moves {in_words(late)} only in the held-out rounds, its last fifth. The held-out R² "
            "comes from a fit that never saw that, so it may be poor. The effects use all rounds."
        )


def _condition(book: Logbook, closure: Closure) -> str:
    spans = zip(book.controls, book.layout.spans, strict=True)
    control, span = next((control, span) for control, span in spans if closure.columns[0] in span)
    if control.labels is None:
        return f"{control.name} is {closure.value:g}"
    if closure.columns == tuple(span) and not closure.value:
        return f"{control.name} is {control.labels[0]}"
    word = control.labels[1 + span.index(closure.columns[0])]
    return f"{control.name} is {'' if closure.value else 'not '}{word}"
