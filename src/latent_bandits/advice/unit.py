"""Setting a request up for one unit."""

from functools import cached_property

import numpy as np

from latent_bandits.advice.calendar_warnings import calendar_warnings
from latent_bandits.advice.context import Ending
from latent_bandits.advice.default_levels import allowed_actions
from latent_bandits.advice.fixed_entries import CLOSED
from latent_bandits.advice.habits import Habits
from latent_bandits.advice.outlook import Outlook
from latent_bandits.advice.request import AdviceRequest
from latent_bandits.advice.ruled_search import RuledSearch
from latent_bandits.advice.support import Support
from latent_bandits.base.errors import InputError
from latent_bandits.base.formatting import count


class UnitRequest:
    """The outlook, the log's boundaries and the allowed actions of the unit that has `ending`."""

    def __init__(self, habits: Habits, request: AdviceRequest, ending: Ending) -> None:
        self.request, limits = request, request.limits
        self.outlook = Outlook(
            habits.model,
            ending,
            request.horizon,
            np.array(limits.costs),
            request.goal,
            request.calendar,
            roundwise=not request.is_plain,
        )
        self.support = Support(habits, self.outlook, limits)
        self.allowed, self._origins = allowed_actions(habits, self.outlook.log, limits)
        self._skipped = self.outlook.ending.next_round - ending.next_round

    @cached_property
    def search(self) -> RuledSearch:
        return RuledSearch(
            self.outlook, self.allowed, self.support.held, self.request.rules, self.request.seed
        )

    def choices(self) -> list[str]:
        """Which levels, limits and rules the plan keeps to, and why."""
        request, vocabulary = self.request, self.outlook.model.vocabulary
        lines = [*request.limits.describe(vocabulary, self.allowed, self._origins)]
        lines += [rule.words(vocabulary, self.outlook.model.context.noun) for rule in request.rules]
        lines += filter(None, [request.goal.words, request.calendar.describe() if request.calendar else ""])
        if not request.is_plain and any(own.name == CLOSED for own in self.search.fixed):
            lines.append(CLOSED)
        return lines

    def remarks(self) -> list[str]:
        """Warnings on the calendar. One that has nothing for a single unit's plan is refused."""
        outlook, calendar, times = self.outlook, self.outlook.calendar, self.outlook.times
        if calendar is None or not len(times):
            return []
        if not np.isin(calendar.times, times).any():
            ends = " to ".join(map(outlook.label, times[[0, -1]].tolist()))
            by_unit = self.request.calendar is not None and self.request.calendar.units is not None
            text = f"No row of the calendar is for {'this unit and ' * by_unit}the plan's rounds, {ends}."
            if not self.request.all_units:
                raise InputError(f"{text} Correct its times, or list every round of a later plan.")
            return [text]
        late = (
            f"The calendar starts {count(self._skipped, 'round')} after the log's next, as does the plan. "
            "The rounds between are taken to be usual ones, and count as off towards the rules."
        )
        return [*[late] * bool(self._skipped), *calendar_warnings(outlook, calendar)]
