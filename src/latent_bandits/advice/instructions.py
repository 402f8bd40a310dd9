"""A schedule as a few sentences that someone could follow."""

from collections.abc import Iterator

import numpy as np

from latent_bandits.advice.support import run_lengths
from latent_bandits.base.arrays import Floats, Ints
from latent_bandits.base.formatting import amount
from latent_bandits.fitting.model import Model, weekdays_of
from latent_bandits.tables.time.calendars import WEEKDAYS
from latent_bandits.text import plans as text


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


def instructions(model: Model, times: Ints, actions: Floats, usual: Floats, *, whole: bool) -> Iterator[str]:
    """A sentence for each column. `times` has a row for each unit, and `actions` a matrix.

    `usual` is the mean action in those units' logs. If they are not the `whole` schedule, they are its start.
    """
    noun = model.context.noun
    weekdays = (
        weekdays_of(model, times.ravel()).reshape(times.shape) if noun == "day" else np.zeros_like(times)
    )
    first, wording = 0, text.Instructions(noun, weekdays, WEEKDAYS, whole)
    for column in model.vocabulary.columns:
        values = actions[..., first : first + len(column.names)]
        if column.kind == "arm":
            yield wording.arms(column.name, column.labels, values > 0.5)
        elif is_switch(model, first) and np.isin(values, (0, 1)).all():
            on = values[..., 0] == 1
            yield wording.switch(column.name, on, max(int(run_lengths(own).max()) for own in on))
        else:
            yield wording.number(column.name, values[..., 0], usual[first])
        first += len(column.names)
