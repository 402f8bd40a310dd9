"""Where the log went. What a plan gains by going elsewhere is not promised."""

from collections.abc import Iterator

import numpy as np

from latent_bandits.advice.boundaries import Boundary, Range, Run, Sums, Total, Weekdays, run_lengths
from latent_bandits.advice.fixed_sums import FixedSums
from latent_bandits.advice.habits import EXPECTED, Habits
from latent_bandits.advice.outlook import Outlook
from latent_bandits.base.arrays import Bools
from latent_bandits.base.formatting import count, in_words
from latent_bandits.base.seeds import stream
from latent_bandits.model.action_sets import ActionSet
from latent_bandits.model.log import Log
from latent_bandits.model.sequence import ActionSequence
from latent_bandits.rules.limits import Limits
from latent_bandits.tables.calendars import WEEKDAYS

_SLACK = 0.5


class Support:
    """The boundaries of one unit's log.

    Attributes:
        held: For each weekday and lever, the value that a plan keeps, or NaN. A lever with given levels is
            free.
    """

    def __init__(self, habits: Habits, outlook: Outlook, limits: Limits) -> None:
        model = habits.model
        self._model, self._outlook, self._names = model, outlook, model.vocabulary.names
        self.held = np.full((7, len(self._names)), np.nan)
        self._ranges = [(lever.low, lever.high) for lever in model.fit.levers]
        self._boundaries: list[Boundary] = []
        self._weekdays: list[Weekdays] = []
        self._remarks: list[tuple[Weekdays, str]] = []
        self._fixed_sums: Sums | None = None
        if outlook.log is None:
            return
        self._ranges = [(float(own.min()), float(own.max())) for own in habits.own_values(outlook.log)]
        self._boundaries += [
            *self._by_weekday(habits, limits),
            *self._runs(habits),
            *self._sums(habits.fixed_sums, outlook.log),
        ]

    def with_weekdays(self, sequence: ActionSequence) -> ActionSequence:
        """With the levers that a plan holds on some weekdays held there too."""
        for boundary in self._weekdays:
            sequence = ActionSequence.listed(boundary.projected(sequence.expand()))
        return sequence

    def projected(self, sequence: ActionSequence) -> ActionSequence:
        """`sequence` brought inside the log's boundaries, or the very same object if it is there."""
        for boundary in self._crossed(sequence):
            sequence = ActionSequence.listed(boundary.projected(sequence.expand()))
        return sequence

    def identifies(self, sequence: ActionSequence) -> bool:
        """False if it changes a fixed sum, of which the log shows nothing, not even the sign."""
        return not any(boundary is self._fixed_sums for boundary in self._crossed(sequence))

    def crossings(self, sequence: ActionSequence, noun: str) -> Iterator[str]:
        """A warning for each boundary that it crosses. `noun` is what to call it."""
        for boundary in self._crossed(sequence):
            unpromised = (
                "So no gain is promised."
                if boundary is self._fixed_sums
                else "That part of its gain is not promised."
            )
            yield f"{boundary.text.replace('but the plan does.', f'but the {noun} does.')} {unpromised}"

    def warnings(self, plan: ActionSequence, allowed: ActionSet) -> Iterator[str]:
        crossed = self._crossed(plan)
        yield from self.crossings(plan, "plan")
        yield from (remark for own, remark in self._remarks if not any(own is one for one in crossed))
        played = np.concatenate([plan.head, plan.cycle, plan.tail])
        seen = True
        for lever, levels in zip(self._model.fit.levers, allowed.levels, strict=True):
            margin = 0.1 * (lever.high - lever.low)
            between = levels[(levels > lever.levels[0] + margin) & (levels < lever.levels[-1] - margin)]
            if len(between) and not lever.curved:
                yield (
                    f"{lever.name} = {between[0]:g} lies between the two levels that the log covered, so its "
                    "effect there is a straight-line guess."
                )
            seen &= bool(np.isin(levels, lever.levels).all())
        combinations = self._model.context.combinations
        if (
            combinations is not None
            and seen
            and not crossed
            and len(new := played[~ActionSet.menu(combinations).contains(played)])
        ):
            action = self._model.vocabulary.describe(new[0])
            yield f"The plan goes outside what the log covered, which never played {action}."

    def _crossed(self, sequence: ActionSequence) -> list[Boundary]:
        played = np.concatenate([sequence.head, sequence.cycle, sequence.tail])
        crossed: list[Boundary] = []
        for lever, (low, high) in enumerate(self._ranges):
            if len(beyond := played[(played[:, lever] < low) | (played[:, lever] > high), lever]):
                text = (
                    f"{self._names[lever]} = {beyond[-1]:g} is outside what the log covered ({low:g} to "
                    f"{high:g}), so its effect there is a guess."
                )
                crossed.append(Range(lever, low, high, text))
        actions = sequence.expand(0, 100_000) if self._boundaries else played
        return crossed + [
            one for one in self._boundaries if not np.array_equal(one.projected(actions), actions)
        ]

    def _by_weekday(self, habits: Habits, limits: Limits) -> Iterator[Weekdays]:
        for lever, (name, always) in enumerate(zip(self._names, habits.by_weekday.T, strict=True)):
            if np.isnan(always).all():
                continue
            text = f"The log never varies {name} on a {_either(~np.isnan(always))}, but the plan does."
            yield (boundary := Weekdays(lever, always, self._outlook, text))
            if limits.menu is None and limits.levels[lever] is None:
                self.held[:, lever] = always
                self._weekdays.append(boundary)
                # Nobody misses a lever on a day that is always closed.
                if (missed := ~np.isnan(always) & habits.open_weekdays).any():
                    remark = (
                        f"The log never varies {name} on a {_either(missed)}, so the plan does not either. "
                        f"To allow it, give levels for {name}."
                    )
                    self._remarks.append((boundary, remark))

    def _runs(self, habits: Habits) -> Iterator[Run]:
        for lever, (off, longest) in habits.longest_runs.items():
            running = int(run_lengths(np.append(False, self._outlook.history[:, lever] > off))[-1])
            name, most = self._names[lever], count(longest, self._model.context.noun)
            text = f"The log never keeps {name} on for a run of more than {most}, but the plan does."
            yield Run(lever, off, longest, min(running, longest), text)

    def _sums(self, sums: FixedSums, own: Log) -> Iterator[Boundary]:
        mean = own.actions.mean(axis=0)
        if sums.dependent:
            names = in_words([self._names[lever] for lever in sums.involved])
            text = f"The log never changes the sum of {names}, but the plan does."
            yield (boundary := Sums(sums, mean, own.actions.std(axis=0), text))
            self._fixed_sums = boundary
            return
        arms = [lever for group in self._model.vocabulary.arm_groups for lever in group]
        weights = 1.0 * ~np.isin(np.arange(len(mean)), arms) * (np.ptp(own.actions, axis=0) > 0)
        most = float((own.actions @ weights).max())
        shuffled = stream(0).permuted(own.actions, axis=0) @ weights
        capped = np.count_nonzero(shuffled > most + 1e-9 * abs(most)) >= EXPECTED
        if np.count_nonzero(weights) > 1:
            # Levers that move freely reach their greatest sum seldom, so a little more is nothing new.
            slack = 1e-9 * abs(most) if capped else _SLACK * (most - mean @ weights)
            names = in_words([self._names[lever] for lever in np.flatnonzero(weights)])
            text = f"The log never takes the sum of {names} above {most:g}, but the plan does."
            yield Total(weights, most + slack, mean, text)


def _either(weekdays: Bools) -> str:
    return " or ".join(in_words([WEEKDAYS[day] for day in np.flatnonzero(weekdays)]).rsplit(" and ", 1))
