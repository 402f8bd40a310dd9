"""Issuing rounds to units. The file is not locked while the model is fitted or the actions are chosen."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from latent_bandits.base.arrays import Bools
from latent_bandits.base.errors import InputError, LimitError
from latent_bandits.base.formatting import listed
from latent_bandits.policies.protocol import Policy
from latent_bandits.study.briefing import Briefing
from latent_bandits.study.issuing import Request, check_not_skipping, skipped_round
from latent_bandits.study.ledger import Ledger, ledger_of
from latent_bandits.study.own_policy import require_policy
from latent_bandits.study.panel import Panel
from latent_bandits.study.rounds import Round
from latent_bandits.study.settings import Settings
from latent_bandits.study.units.roster import Roster, Unit, name_order

MAX_ACTIONS_ASKED = 1_000_000


@dataclass(frozen=True, eq=False)
class Due:
    """What a request comes to.

    Attributes:
        panel: The rounds of `units`, or if it is `whole`, all that the study has.
        new: For each unit and each of `rounds`, whether it is still to be issued.
        old: The rounds that were issued before, and are given again.
    """

    units: list[Unit]
    rounds: range
    panel: Panel
    whole: bool
    new: Bools
    old: list[Round]


def issue_to_units(path: Path, settings: Settings, policy: Policy | None, request: Request) -> list[Round]:
    """Round by round, with the units in the order asked."""
    while True:
        with ledger_of(path) as ledger:
            revision, moves_on, due = (
                ledger.revision(),
                ledger.furthest_ask(),
                _due(ledger, settings, request),
            )
            if not due.new.any() and due.rounds.start <= moves_on and not request.briefing.controls:
                return _in_order(due, [])
            decision = None
            if due.new.any():
                require_policy(settings, policy)
                # Only new actions are worth the second that the planner takes to load.
                from latent_bandits.study.units.deciding import Decision

                decision = Decision(ledger, settings, policy, request.briefing, due)
        new = [] if decision is None else decision.rounds()
        with ledger_of(path, writing=True) as ledger:
            # A reward that came meanwhile is merely late. Any other change calls for a new start.
            if ledger.revision() == revision:
                ledger.issue(due.rounds.start, (replace(own, controls={}) for own in new), [])
                request.briefing.store(ledger, settings, [*due.old, *new])
                if decision is not None:
                    decision.store(ledger)
                return _in_order(due, new)


def _due(ledger: Ledger, settings: Settings, request: Request) -> Due:
    roster, briefing = ledger.roster(), request.briefing
    units = _asked_units(roster, request)
    names = [unit.name for unit in units]
    first = settings.checked_round(ledger.current_round(names) if request.at is None else request.at)
    rounds = range(first, min(first + request.count, settings.horizon or first + request.count))
    if (size := len(units) * len(rounds)) > MAX_ACTIONS_ASKED:
        raise LimitError(f"One ask gives at most {MAX_ACTIONS_ASKED:,} actions, but {size:,} are wanted.")
    check_not_skipping(settings, first, ledger.next_round(), skip=request.skip)

    whole = 2 * len(units) > len(roster.units)
    panel = ledger.panel(settings, None if whole else names)
    places, numbers = panel.places_among(names), np.array(rounds)
    wanted = np.ones((len(units), len(rounds)), dtype=bool)
    if request.names is None and briefing.lists_units:
        wanted[:] = [[briefing.lists(name, number) for number in rounds] for name in names]
        if not wanted.any():
            raise InputError(
                f"The table lists no unit for {settings.label(first)}. Check its rounds or dates."
            )
    there = np.flatnonzero((places >= 0) & (panel.numbers >= rounds.start) & (panel.numbers < rounds.stop))
    there = there[wanted[places[there], panel.numbers[there] - first]]
    new, last = wanted.copy(), np.full(len(units), -1)
    new[places[there], panel.numbers[there] - first] = False
    np.maximum.at(last, places[places >= 0], panel.numbers[places >= 0])

    passed = new & (numbers < last[:, None])
    if request.names is None and not briefing.lists_units:
        # Looking back at all units must not hand actions to those that had none then.
        new &= ~passed & (numbers >= ledger.furthest_ask())
    elif passed.any():
        unit, step = np.argwhere(passed)[0]
        raise skipped_round(settings, rounds[step], names[unit])
    old = panel[there].rounds(settings)
    _check_still_available(settings, briefing, old)
    if not old and not new.any():
        raise skipped_round(settings, first)
    return Due(units, rounds, panel, whole, new, old)


def _asked_units(roster: Roster, request: Request) -> list[Unit]:
    if request.names is None and not request.briefing.lists_units:
        units = sorted((unit for unit in roster.units if unit.active), key=lambda unit: name_order(unit.name))
        if not units:
            raise InputError("The study has no units to ask for. Let some join first.")
        return units
    names = request.briefing.units() if request.names is None else dict.fromkeys(request.names)
    if not (units := [roster.by_name[name] for name in names]):
        raise InputError("The list or table names no unit to ask for.")
    if gone := [unit.name for unit in units if not unit.active]:
        raise InputError(
            f"These units have left the study: {listed(gone, 5)}. Leave them out, or let them join again."
        )
    return units


def _check_still_available(settings: Settings, briefing: Briefing, old: list[Round]) -> None:
    for known in old:
        if known.available and not briefing.is_available(known.series, known.number) and any(known.action):
            raise InputError(
                f"An action was already issued for {settings.label(known.number, known.series)}, which is "
                "now given as unavailable. Tell what was really played, and ask again."
            )


def _in_order(due: Due, new: list[Round]) -> list[Round]:
    places = {unit.name: place for place, unit in enumerate(due.units)}
    return sorted([*due.old, *new], key=lambda known: (known.number, places[known.series]))
