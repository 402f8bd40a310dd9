"""The work behind one ask: fitting the pooled model if it is out of date, and choosing for each cohort."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache, cached_property, partial

import numpy as np

from latent_bandits.base import progress
from latent_bandits.base.arrays import Ints
from latent_bandits.base.threads import single_threaded_blas
from latent_bandits.policies.protocol import Policy
from latent_bandits.study.briefing import Briefing
from latent_bandits.study.closures import closures_in
from latent_bandits.study.ledger import Learnt, Ledger
from latent_bandits.study.rounds import Finding, Round
from latent_bandits.study.settings import Settings
from latent_bandits.study.units.choosing import Chooser
from latent_bandits.study.units.cohort import Cohort
from latent_bandits.study.units.due import Due
from latent_bandits.study.units.fitting import fitted
from latent_bandits.study.units.pooled_fit import NO_FIT, PooledFit

# A cohort has this many units, or fewer if they have many levers.
_MOST_UNITS, _MOST_LEVERS = 500, 2000


class Decision:
    """It reads the file when it is made, and thinks in `rounds`.

    The model is fitted at most once for a round, so that asking unit by unit costs one fit.

    Attributes:
        new_blocks: Those that the units' own agents have chosen.
    """

    def __init__(
        self, ledger: Ledger, settings: Settings, policy: Policy | None, briefing: Briefing, due: Due
    ) -> None:
        self._settings, self._due = settings, due
        self._chooser = Chooser(settings, policy, briefing, ledger.unit_blocks(due.names))
        self.new_blocks = self._chooser.new_blocks
        numbers = [number for number, new in zip(due.rounds, due.new.T, strict=True) if new.any()]
        learns = settings.pools or settings.may_close
        self._stored = {
            number: ledger.fit_for(number) if learns else Learnt(NO_FIT, {}) for number in numbers
        }
        self._revision, self._tells = ledger.revision(), ledger.tells()
        self._unfitted = [number for number, learnt in self._stored.items() if learnt is None]
        self._panel = ledger.panel(settings) if self._unfitted and not due.whole else due.panel

    def rounds(self) -> list[Round]:
        due, issued = self._due, []
        read = cache(partial(PooledFit.read, self._settings))
        learnt = {number: stored or self._refit[0] for number, stored in self._stored.items()}
        fits = {number: read(own.content) for number, own in learnt.items()}
        lags = max((fit.record.lags for fit in fits.values() if fit is not None), default=0)
        with progress.task("Choosing actions", int(due.new.sum())) as advance, single_threaded_blas():
            for places, cohort in self._cohorts(lags):
                for number, fit in fits.items():
                    if len(members := np.flatnonzero(due.new[places, number - due.rounds.start])):
                        issued += self._chooser.rounds(cohort, members, number, fit, learnt[number].closures)
                        advance(len(members))
        return issued

    def store_fit(self, ledger: Ledger) -> None:
        """Unless a correction or a log has made it wrong meanwhile."""
        if self._unfitted and ledger.revision() == self._revision:
            learnt, passed_over = self._refit
            ledger.put_fit(self._unfitted[0], self._tells, learnt)
            ledger.put_passed_over(passed_over)

    @cached_property
    def _refit(self) -> tuple[Learnt, list[Finding]]:
        settings, panel = self._settings, self._panel
        content, passed_over = fitted(settings, panel) if settings.pools else (NO_FIT, [])
        return Learnt(content, closures_in(settings, panel) if settings.may_close else {}), passed_over

    def _cohorts(self, lags: int) -> Iterator[tuple[Ints, Cohort]]:
        """Each with its units' places among those asked for."""
        due, by_rules = self._due, defaultdict[str, list[int]](list)
        for place in np.flatnonzero(due.new.any(axis=1)).tolist():
            by_rules[due.units[place].rules].append(place)
        owners = due.panel.places_among(due.names)
        order = np.argsort(owners, kind="stable")
        edges = owners[order].searchsorted(np.arange(len(due.units) + 1))
        size = min(_MOST_UNITS, _MOST_LEVERS // len(self._settings.vocabulary.names) ** 2 + 1)
        for group in by_rules.values():
            for places in np.array_split(np.array(group), -(-len(group) // size)):
                rows = np.concatenate([order[edges[place] : edges[place + 1]] for place in places])
                members = np.arange(len(places)).repeat(np.diff(edges)[places])
                units = [due.units[place] for place in places]
                yield places, Cohort(self._settings, units, due.panel[rows], members, due.rounds, lags)
