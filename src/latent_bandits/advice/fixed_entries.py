"""The entries of a schedule that are not free: those decided, and those that the log or a closure holds."""

from collections.abc import Sequence

import numpy as np

from latent_bandits.advice.outlook import Outlook
from latent_bandits.base.arrays import Bools, Floats
from latent_bandits.base.errors import InputError
from latent_bandits.base.formatting import in_words
from latent_bandits.model.action_sets import ActionSet, Menu
from latent_bandits.rules.constraints import Fixed
from latent_bandits.rules.inequalities import Mask
from latent_bandits.rules.spanning import Rule, levers_held_on

_NEARLY_NEVER_OPEN = 0.05
_HELD = "levers keep their value on weekdays on which the log never varied them, unless you give their levels"
CLOSED = "levers are off in closed rounds, unless the calendar sets them"


def fixed_entries(
    outlook: Outlook, allowed: ActionSet, held: Floats, rules: Sequence[Rule] = ()
) -> tuple[ActionSet, list[Fixed]]:
    """`allowed` with any other level that the calendar has decided on, and what fixes the entries.

    `held` has a row for each weekday: the value that a lever keeps on that day, or NaN if it is free.
    """
    times, (low, high) = outlook.times, allowed.bounds
    decided, action_set, levels = outlook.decided(low), allowed, None
    if isinstance(allowed, Menu):
        if not (possible := _possible(allowed, decided)).all():
            row = int(possible.argmin())
            entries = zip(outlook.model.vocabulary.names, decided[row], allowed.levels, strict=True)
            given = [(name, value, value in own) for name, value, own in entries if not np.isnan(value)]
            culprits = [entry for entry in given if not entry[2]] or given
            raise InputError(
                f"For {outlook.label(int(times[row]))} the calendar decides "
                f"{in_words([f'{name} = {value:g}' for name, value, _ in culprits])}, which is in no allowed "
                "action. Change it, or allow it with levels or a menu."
            )
    elif not all(
        np.isin(own[~np.isnan(own)], usual).all()
        for own, usual in zip(decided.T, allowed.levels, strict=True)
    ):
        levels = allowed.levels
        action_set = ActionSet.product(
            [np.union1d(own[~np.isnan(own)], usual) for own, usual in zip(decided.T, levels, strict=True)]
        )
    fixed, taken = [Fixed(decided, levels=levels, name="what the calendar has decided")], decided

    # An arm cannot rest, nor can a price, nor a lever that must stay on or move gently.
    rests = (low == 0) & (high > 0) & (outlook.goal.margins == 0)
    rests[levers_held_on(rules)] = False
    rests[[lever for group in outlook.model.vocabulary.arm_groups for lever in group]] = False
    shut = (
        np.zeros(len(times), dtype=bool)
        if outlook.log is None
        else outlook.conditions(times)[1] < _NEARLY_NEVER_OPEN
    )
    by_weekday = np.where(held <= low, low, np.where(held >= high, high, np.nan))[outlook.weekdays(times)]
    for name, values in ((_HELD, by_weekday), (CLOSED, np.where(shut[:, None] & rests, 0.0, np.nan))):
        both = np.where(np.isnan(taken), values, taken)
        new = np.isnan(taken) & _possible(action_set, both)[:, None]
        fixed.append(Fixed(np.where(new, values, np.nan), name=name))
        taken = np.where(new, values, taken)
    return action_set, [own for own in fixed if not np.isnan(np.asarray(own.values)).all()]


def _possible(action_set: ActionSet, values: Floats) -> Bools:
    """For each row, whether some action has its values. Only a menu ties one lever to another."""
    if not isinstance(action_set, Menu) or np.isnan(values).all():
        return np.ones(len(values), dtype=bool)
    _, firsts, places = np.unique(
        np.nan_to_num(values, nan=np.inf), axis=0, return_index=True, return_inverse=True
    )
    mask = Mask(values)
    return np.array([mask.admits(row, action_set.vectors).all(axis=1).any() for row in values[firsts]])[
        places.ravel()
    ]
