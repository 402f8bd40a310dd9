"""Some units with the same rules, and their rounds around those that are asked for."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from latent_bandits.base.arrays import Floats, Ints
from latent_bandits.base.errors import InfeasibleError
from latent_bandits.base.formatting import in_words
from latent_bandits.planning.receding.viability import Standing, Viability
from latent_bandits.rules.spanning import Rule, constraints_of, longest_span
from latent_bandits.study.asking.conditions import Conditions
from latent_bandits.study.data.panel import PanelData, control_rows
from latent_bandits.study.data.roster import Unit
from latent_bandits.study.data.rounds import Round
from latent_bandits.study.data.settings import StudySettings
from latent_bandits.study.data.summaries import EVER, Summaries
from latent_bandits.study.learning.pooled_fit import PooledFit
from latent_bandits.study.storage.ledger import StoredFit, StudyFile
from latent_bandits.study.telling.membership import rules_of_unit, with_rules

# A control that is not yet known is taken to be the unit's mean over this many rounds.
USUAL_ROUNDS = 28
# A cohort has this many units, or fewer if they have many levers.
_MOST_UNITS, _MOST_LEVERS = 500, 2000


class Cohort:
    """`panel` has these units' rounds, and `places` says whose each is. `add` takes in those that are issued.

    Those that `settled` covers need be there only as far as the `lags` and the rules look back.

    Attributes:
        actions: Every action that is allowed in a round.
        spends: What each takes of a budget.
        span: The most rounds that a rule looks back.
        beliefs: What each pooled model has learnt of the units, by its first round.
    """

    def __init__(
        self,
        settings: StudySettings,
        units: Sequence[Unit],
        panel: PanelData,
        places: Ints,
        settled: Summaries,
        asked: range,
        lags: int,
    ) -> None:
        self.settings, self.units, self.actions = settings, units, settings.action_set().vectors
        self._rest, self._rules = settings.rest(), rules_of_unit(settings, units[0].rules)
        self._constraints = constraints_of(
            self._rules, settings.vocabulary, settings.limits.costs, self._rest
        )
        self.spends, self.span = self.actions @ settings.spending_weights, 1 + longest_span(self._rules)
        self.beliefs: dict[int, Floats] = {}

        self._origin = asked.start - _reach(settings, units[0], lags)
        shape = len(units), asked.stop - self._origin
        self._played = np.full((*shape, len(self._rest)), np.nan)
        self._available = np.zeros(shape, dtype=bool)
        self._controls = np.full((*shape, len(settings.columns.controls)), None)
        self._totals = settled
        self._take_in(panel, places)

    def rounds_left(self, number: int) -> int | None:
        return None if self.settings.horizon is None else self.settings.horizon - number

    def played(self, members: Ints, number: int, rounds: int) -> Floats:
        """In the `rounds` before round `number`, with NaN where there is none."""
        return self._played[members, number - rounds - self._origin : number - self._origin]

    def controls(self, members: Ints, number: int, conditions: Conditions, ahead: int) -> NDArray[np.object_]:
        """From `USUAL_ROUNDS` before round `number`, and for `ahead` rounds from it on."""
        past = self._controls[members, number - USUAL_ROUNDS - self._origin : number - self._origin]
        known = np.concatenate([past, np.full((len(members), ahead, past.shape[2]), None)], axis=1)
        names = [self.units[member].name for member in members]
        # Beyond the round itself only dated rows count, so one ask for many rounds knows what many asks do.
        for step in range(ahead if past.shape[2] else 0):
            if not step or number + step in conditions.dated:
                rows = [conditions.controls_at(name, number + step, dated_only=bool(step)) for name in names]
                known[:, USUAL_ROUNDS + step] = control_rows(self.settings, rows)
        return known

    def availability(self, number: int) -> tuple[int, int]:
        """In how many of the units' latest rounds before `number` they could act, and how many those are."""
        rounds = np.clip(number - self._totals.began, 0, USUAL_ROUNDS).astype(np.int64)
        latest = self._available[:, number - USUAL_ROUNDS - self._origin : number - self._origin]
        return int(latest[:, ::-1][np.arange(USUAL_ROUNDS) < rounds[:, None]].sum()), int(rounds.sum())

    def viability(self, members: Ints, number: int, steps: int) -> Viability:
        """What each may play in round `number`, with its totals for `steps` rounds."""
        histories = self.played(members, number, self.span)
        histories = np.where(np.isnan(histories), self._rest, histories)
        # A lever that cannot be off, such as a price, steps on from where it last was, if anywhere.
        # After a pause that is within its levels, so that one odd value cannot hold the unit up for good.
        totals, sums = self._totals, self._totals.sums[members]
        latest, paused = totals.latest[members], totals.latest_rounds[members, None] < number - 1
        latest = np.where(paused, latest.clip(self.actions.min(axis=0), self.actions.max(axis=0)), latest)
        standing = Standing(
            histories,
            self.settings.footing(
                np.where(self._rest == 0, histories[:, -1], latest), totals.latest_rounds[members]
            ),
            np.column_stack([sums[:, :0], *(rule.used(sums) for rule in self._rules if rule.is_total)]),
            np.maximum(number - totals.began[members], 0),
            np.array([not self.units[member].held_out for member in members]),
            self.rounds_left(number),
        )
        spends = None if self.settings.shared_budget is None else self.spends - self.spends.min()
        return Viability.of(self._constraints, self.actions, standing, steps, spends)

    def refuse_stuck(self, members: Ints, number: int, viability: Viability) -> None:
        if len(stuck := members[~viability.viable.any(axis=1)]):
            remedy = "Ask with that unit unavailable, or tell what was played in the round."
            raise InfeasibleError(
                f"Nothing can be issued for {self.settings.label(number, self.units[stuck[0]].name)}: no way "
                f"was found to keep {in_words(list(map(str, self._constraints)))}. "
                + (remedy if np.isfinite(self._totals.began[stuck[0]]) else "Loosen a rule.")
            )

    def add(self, members: Ints, issued: Sequence[Round]) -> None:
        """One round, of each of `members`."""
        self._take_in(PanelData.of(self.settings, issued), members)

    def _take_in(self, panel: PanelData, places: Ints) -> None:
        steps = panel.numbers - self._origin
        near = (steps >= 0) & (steps < self._played.shape[1])
        self._played[places[near], steps[near]] = panel.actions[near]
        self._available[places[near], steps[near]] = panel.available[near]
        self._controls[places[near], steps[near]] = panel.controls[near]
        self._totals = replace(
            self._totals.with_totals(self.settings, panel, places, -EVER), stops=self._totals.stops
        )


class CohortReader:
    """It reads units' latest rounds, a cohort at a time, and lets each of some `stored` fits learn from them.

    Attributes:
        fits: The pooled models, by their first rounds.
        summaries: Those that have moved on, to be stored.
    """

    def __init__(self, file: StudyFile, stored: Sequence[StoredFit], asked: range) -> None:
        self._file, self._stored, self._asked = file, {own.first: own for own in stored}, asked
        self.fits = {first: PooledFit.read(file.settings, own.content) for first, own in self._stored.items()}
        self._lags = max((fit.lags for fit in self.fits.values() if fit is not None), default=0)
        self.summaries: list[tuple[list[str], str, Summaries]] = []

    def cohorts(self, units: Sequence[Unit]) -> Iterator[Cohort]:
        by_rules = defaultdict[str, list[Unit]](list)
        for unit in sorted(units, key=lambda unit: unit.name):
            by_rules[unit.rules].append(unit)
        size = min(_MOST_UNITS, _MOST_LEVERS // len(self._file.settings.vocabulary.names) ** 2 + 1)
        for group in by_rules.values():
            yield from (self._cohort(group[first : first + size]) for first in range(0, len(group), size))

    def _cohort(self, units: Sequence[Unit]) -> Cohort:
        settings, names = self._file.settings, [unit.name for unit in units]
        first, last = (list(self._stored.values())[end] for end in (0, -1))
        epoch = last.epoch if all(own.epoch == last.epoch for own in self._stored.values()) else None
        with self._file.ledger() as ledger:
            read = ledger.summaries(names, epoch, self._nothing(names, first))
            needed = self._asked.start - _reach(settings, units[0], self._lags)
            firsts = np.minimum(read.stops - self._lags, needed).tolist()
            panel = ledger.panel_from(settings, dict(zip(names, firsts, strict=True)))
        cohort = Cohort(settings, units, panel, panel.places_among(names), read, self._asked, self._lags)
        settled = read
        for stored in self._stored.values():
            start = self._nothing(names, stored) if epoch is None else settled
            settled, cohort.beliefs[stored.first] = self._learnt(names, panel, start, stored)
        if last.epoch is not None and (settled.stops != read.stops).any():
            self.summaries.append((names, last.epoch, settled))
        return cohort

    def _learnt(
        self, names: list[str], panel: PanelData, start: Summaries, stored: StoredFit
    ) -> tuple[Summaries, Floats]:
        """Summaries without the latest rounds, whose rewards may still come, and beliefs with them."""
        stop, fit = stored.first - USUAL_ROUNDS, self.fits[stored.first]
        settled = start.with_totals(self._file.settings, panel, panel.places_among(names), stop)
        if fit is None:
            return settled, start.beliefs
        seen = fit.observed(panel, pd.Index(names).get_indexer(pd.Index(panel.names)), stored.since)
        new, learnt = seen.times >= start.stops[seen.units], fit.posterior.population.learnt
        beliefs = learnt(start.beliefs, seen.of(new & (seen.times < stop)))
        return replace(settled, beliefs=beliefs), learnt(beliefs, seen.of(new & (seen.times >= stop)))

    def _nothing(self, names: Sequence[str], stored: StoredFit) -> Summaries:
        fit = self.fits[stored.first]
        width = 0 if fit is None else fit.posterior.population.unseen(1).size
        return Summaries.none(len(names), len(self._file.settings.vocabulary.names), width)


def _reach(settings: StudySettings, unit: Unit, lags: int) -> int:
    """How many rounds before an ask a cohort of such units must know."""
    return max(1 + longest_span(rules_of_unit(settings, unit.rules)), lags, USUAL_ROUNDS)


def check_unit_rules(settings: StudySettings, own_rules: Sequence[Rule]) -> None:
    """Whether a new unit could keep the study's rules, with these of its own."""
    unit, first = Unit(0, "", True, False, with_rules("[]", own_rules)), np.array([0])
    nothing = Summaries.none(1, len(settings.vocabulary.names))
    cohort = Cohort(settings, [unit], PanelData.of(settings, []), first[:0], nothing, range(1), 0)
    cohort.refuse_stuck(first, 0, cohort.viability(first, 0, 1))
