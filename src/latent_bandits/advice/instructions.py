"""A schedule as a few sentences that someone could follow."""

from collections.abc import Iterator

import numpy as np

from latent_bandits.advice.support import run_lengths
from latent_bandits.base.arrays import Bools, Floats, Ints
from latent_bandits.base.formatting import amount, count, in_words, percent
from latent_bandits.fitting.model import Model, weekdays_of
from latent_bandits.tables.time.calendars import WEEKDAYS

_LONGEST_PERIOD, _LEAST_TURNS = 14, 3


def is_switch(model: Model, lever: int) -> bool:
    """Whether it is off or on, be it written as 0 and 1."""
    return model.fit.levers[lever].levels == (0, 1)


def action_in_words(model: Model, action: Floats) -> str:
    """Such as "promo on, price 2.49"."""
    (row,) = model.vocabulary.frame(action[None]).to_dict("records")
    switches = {name for lever, name in enumerate(model.vocabulary.names) if is_switch(model, lever)}

    def words(name: object, value: str | float) -> str:
        if isinstance(value, str):
            return value
        return ("off", "on")[int(value)] if name in switches and value in (0, 1) else amount(value, digits=6)

    return ", ".join(f"{name} {words(name, value)}" for name, value in row.items())


def instructions(model: Model, times: Ints, actions: Floats, *, whole: bool) -> Iterator[str]:
    """A sentence for each column. `times` has a row for each unit, and `actions` a matrix.

    If they are not the `whole` schedule, they are its start.
    """
    first, wording = 0, _Wording(model, times, whole)
    for column in model.vocabulary.columns:
        values = actions[..., first : first + len(column.names)]
        if column.kind == "arm":
            yield wording.arms(column.name, column.labels, values > 0.5)
        elif is_switch(model, first) and np.isin(values, (0, 1)).all():
            yield wording.switch(column.name, values[..., 0] == 1)
        else:
            yield wording.number(column.name, values[..., 0], model.context.mean_action[first])
        first += len(column.names)


class _Wording:
    def __init__(self, model: Model, times: Ints, whole: bool) -> None:
        self._model, self._times, self._whole, self._noun = model, times, whole, model.context.noun
        self._everywhere = " in every unit" * (len(times) > 1)

    def switch(self, name: str, on: Bools) -> str:
        if not on.any():
            return f"Do not run {name}."
        if when := self._regularly(on):
            return f"Run {name} {when}{self._everywhere}."
        longest = max(int(run_lengths(own).max()) for own in on)
        runs = "never twice running" if longest == 1 else f"for up to {longest:,} running"
        return f"Run {name} {self._how_often(on)}, {runs}, as the calendar shows."

    def arms(self, name: str, labels: tuple[str, ...], chosen: Bools) -> str:
        used = [arm for arm in np.argsort(-chosen.sum(axis=(0, 1)), kind="stable") if chosen[..., arm].any()]
        parts = [
            f"{labels[arm]} {self._regularly(chosen[..., arm]) or self._how_often(chosen[..., arm])}"
            for arm in used
        ]
        return f"For {name}, choose {in_words(parts)}."

    def number(self, name: str, values: Floats, usual: float) -> str:
        low, high = (amount(end, digits=4) for end in (values.min(), values.max()))
        before = f"The log's average is {amount(usual)}."
        if not np.ptp(values):
            return f"Hold {name} at {low} every {self._noun}{self._everywhere}. {before}"
        return (
            f"Set {name} to {amount(values.mean())} on average, moving between {low} and {high} as the "
            f"calendar shows. {before}"
        )

    def _regularly(self, on: Bools) -> str:
        """Empty unless one simple pattern holds throughout."""
        if on.all():
            return f"every {self._noun}"
        if self._noun == "day" and on.shape[1] >= 14:
            days = weekdays_of(self._model, self._times.ravel())
            chosen = np.unique(days[on.ravel()])
            if (np.isin(days, chosen) == on.ravel()).all():
                names = [WEEKDAYS[day] for day in chosen]
                unbroken = len(names) > 2 and np.ptp(chosen) == len(names) - 1
                return (
                    f"every week from {names[0]} to {names[-1]}" if unbroken else f"every {in_words(names)}"
                )
        if (on == on[0]).all() and len(uses := np.flatnonzero(on[0])) >= _LEAST_TURNS:
            step = int(uses[1] - uses[0])
            if step <= _LONGEST_PERIOD and np.array_equal(uses, np.arange(uses[0] % step, on.shape[1], step)):
                return f"once every {count(step, self._noun)}, starting with {self._noun} {uses[0] + 1}"
        return ""

    def _how_often(self, on: Bools) -> str:
        counts, preposition = on.sum(axis=1), "on" if self._noun == "day" else "in"
        if not self._whole:
            return f"{preposition} {percent(float(on.mean()))} of the {self._noun}s"
        rounds = count(on.shape[1], self._noun)
        if not np.ptp(counts):
            return f"{preposition} {counts[0]:,} of the {rounds}{self._everywhere}"
        return (
            f"{preposition} {counts.mean():,.0f} of the {rounds} in an average unit "
            f"(from {counts.min():,} to {counts.max():,})"
        )
