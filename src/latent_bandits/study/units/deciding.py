"""The work behind one ask: fitting the pooled model if it is out of date, and choosing for each cohort."""

from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from latent_bandits.base import progress
from latent_bandits.base.arrays import Ints
from latent_bandits.base.threads import single_threaded_blas
from latent_bandits.policies.protocol import Policy
from latent_bandits.study.briefing import Briefing
from latent_bandits.study.ledger import Ledger, StoredFit
from latent_bandits.study.rounds import Finding, Round
from latent_bandits.study.settings import Settings
from latent_bandits.study.units.choosing import Chooser
from latent_bandits.study.units.cohort import Cohort
from latent_bandits.study.units.pooled_fit import PooledFit, fitted
from latent_bandits.study.units.thompson import PooledThompson

if TYPE_CHECKING:
    from latent_bandits.study.units.issuing import Due

# A cohort has this many units, or fewer if they have many levers.
_MOST_UNITS, _MOST_LEVERS = 500, 2000


class Decision:
    """It reads the file when it is made, thinks in `rounds`, and writes in `store`.

    The model is fitted at most once for a round, so that asking unit by unit costs one fit.
    """

    def __init__(
        self, ledger: Ledger, settings: Settings, policy: Policy | None, briefing: Briefing, due: "Due"
    ) -> None:
        self._settings, self._due, self._chooser = (
            settings,
            due,
            Chooser(settings, policy, briefing, ledger.unit_blocks()),
        )
        self._stored, self._tells = ledger.fit(), ledger.tells()
        self._refit: tuple[StoredFit, list[Finding]] | None = None
        self._numbers = [number for number, new in zip(due.rounds, due.new.T, strict=True) if new.any()]
        stored = self._stored
        self._outdated = [
            number
            for number in self._numbers
            if settings.pools and (stored is None or (number > stored.round and self._tells != stored.tells))
        ]
        self._panel = ledger.panel(settings) if self._outdated and not due.whole else due.panel

    def rounds(self) -> list[Round]:
        due, fits, issued = self._due, self._fits(), []
        lags = max((fit.record.lags for fit in fits.values() if fit is not None), default=0)
        with progress.task("Choosing actions", int(due.new.sum())) as advance, single_threaded_blas():
            for places, cohort in self._cohorts(lags):
                for number in self._numbers:
                    if len(members := np.flatnonzero(due.new[places, number - due.rounds.start])):
                        issued += self._chooser.rounds(cohort, members, number, fits[number])
                        advance(len(members))
        return issued

    def store(self, ledger: Ledger) -> None:
        ledger.put_unit_blocks(self._chooser.new_blocks)
        if self._refit is not None:
            ledger.put_fit(self._refit[0])
            ledger.put_passed_over(self._refit[1])

    def _fits(self) -> dict[int, PooledFit | None]:
        """The model for each round."""
        settings = self._settings
        stored = None if self._stored is None else PooledFit.read(settings, self._stored.content)
        fits: dict[int, PooledFit | None] = dict.fromkeys(self._numbers, stored)
        if self._outdated:
            policy = PooledThompson.of(settings.policy_settings)
            content, passed_over = fitted(settings, self._panel, policy.lags, robust=policy.robust)
            self._refit = StoredFit(self._outdated[0], self._tells, content), passed_over
            fits |= dict.fromkeys(self._outdated, PooledFit.read(settings, content))
        return fits

    def _cohorts(self, lags: int) -> Iterator[tuple[Ints, Cohort]]:
        """Each with its units' places among those asked for."""
        due, by_rules = self._due, defaultdict[str, list[int]](list)
        for place in np.flatnonzero(due.new.any(axis=1)).tolist():
            by_rules[due.units[place].rules].append(place)
        owners = due.panel.places_among([unit.name for unit in due.units])
        order = np.argsort(owners, kind="stable")
        edges = owners[order].searchsorted(np.arange(len(due.units) + 1))
        size = min(_MOST_UNITS, _MOST_LEVERS // len(self._settings.vocabulary.names) ** 2 + 1)
        for group in by_rules.values():
            for places in np.array_split(np.array(group), -(-len(group) // size)):
                rows = np.concatenate([order[edges[place] : edges[place + 1]] for place in places])
                members, units = (
                    np.arange(len(places)).repeat(np.diff(edges)[places]),
                    [due.units[own] for own in places],
                )
                yield places, Cohort(self._settings, units, due.panel[rows], members, due.rounds, lags)
