"""What a whole log always or never did. It is worked out once, however many units are planned."""

from functools import cached_property

import numpy as np

from latent_bandits.advice.boundaries import run_lengths
from latent_bandits.advice.fixed_sums import FixedSums
from latent_bandits.advice.model import Model
from latent_bandits.advice.outlook import weekdays_of
from latent_bandits.base.arrays import Bools, Floats
from latent_bandits.estimation.closures import closed
from latent_bandits.model.log import Log, unit_means

# A log keeps away from something if chance would have brought it this many times, and it never came.
EXPECTED = 7.0
_SHORT_RUN, _ENOUGH_OWN_ROUNDS, _ENOUGH_VALUES = 3, 30, 50_000


class Habits:
    """Those of a model's log. A model from a file of version 1 has none to ask for."""

    def __init__(self, model: Model) -> None:
        self.model = model

    @property
    def _log(self) -> Log:
        assert self.model.log is not None
        return self.model.log

    def own_values(self, own: Log) -> list[Floats]:
        """For each lever, the values that a unit can play: its own, unless it is like the other units."""
        values = []
        for lever, mine, (everyones, unlike) in zip(
            self.model.fit.levers, own.actions.T, self._shared_values, strict=True
        ):
            telling = lever.kind == "continuous" and len(mine) >= _ENOUGH_OWN_ROUNDS and np.ptp(mine) > 0
            is_switch = lever.levels == (0, 1)
            values.append(
                mine if len(own) < len(self._log) and not is_switch and (unlike or telling) else everyones
            )
        return values

    @cached_property
    def _shared_values(self) -> list[tuple[Floats, bool]]:
        """For each lever, enough of its values to show its levels, and whether units differ much in it."""
        units, shared = self._log.units, []
        for lever, values in zip(self.model.fit.levers, self._log.actions.T, strict=True):
            unlike = bool(unit_means(values, units)[units].var() > 0.5 * values.var())
            if len(values) > _ENOUGH_VALUES:
                spaced = np.sort(values)[np.linspace(0, len(values) - 1, _ENOUGH_VALUES).astype(np.int64)]
                values = np.append(spaced, lever.levels if lever.kind == "discrete" else [])
            shared.append((values, unlike))
        return shared

    @cached_property
    def fixed_sums(self) -> FixedSums:
        return FixedSums.of(self._log, self.model.vocabulary)

    @cached_property
    def by_weekday(self) -> Floats:
        """For each weekday and lever, the end of its range at which it always was, or NaN."""
        log, days = self._log, weekdays_of(self.model, self._log.times)
        dates = np.bincount(days[np.unique(log.times, return_index=True)[1]], minlength=7)
        always = np.full((7, log.actions.shape[1]), np.nan)
        for lever, values in enumerate(log.actions.T):
            for end in {values.min(), values.max()} if np.ptp(values) else ():
                moved = np.bincount(days, values != end, 7)
                always[(moved == 0) & (dates * moved.sum() / len(values) >= EXPECTED), lever] = end
        return always

    @cached_property
    def open_weekdays(self) -> Bools:
        """Whether the log was ever open on each."""
        log, predictor = self.model._exact("advise")
        return (
            np.bincount(weekdays_of(self.model, log.times), ~closed(predictor.closures, log.controls), 7) > 0
        )

    @cached_property
    def longest_runs(self) -> dict[int, tuple[float, int]]:
        """For each lever whose runs have a limit, its level when off and that limit."""
        log, runs = self._log, {}
        for lever, values in enumerate(log.actions.T):
            off = float(values.min())
            on = values > off
            if not 0 < on.mean() < 0.9:
                continue
            lengths = run_lengths(on, log.age)
            longest, followed = int(lengths.max()), np.append(log.age[1:] > 0, False)
            at_longest = len(np.unique(log.times[(lengths == longest) & followed]))
            staying = np.count_nonzero(lengths > 1) / max(int((on & followed).sum()), 1)
            # Chance ends a run too, and one that outlasts the memory has shown what a longer one would do.
            capped = -at_longest * np.log1p(-min(staying, 0.99)) >= EXPECTED
            if at_longest and (capped or longest <= _SHORT_RUN):
                runs[lever] = off, longest
        return runs
