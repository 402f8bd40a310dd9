"""The samplers that choose round by round, among the listed actions that the rules leave to each unit.

A unit's action depends on the seed, the unit and the file, and on no other unit that is asked for with it.
"""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import ClassVar

import numpy as np

from latent_bandits.base import progress
from latent_bandits.base.arrays import Floats, Ints
from latent_bandits.base.errors import LimitError
from latent_bandits.base.seeds import as_entropy, stream
from latent_bandits.base.threads import single_threaded_blas
from latent_bandits.model.action_sets import nearest_actions
from latent_bandits.planning.receding.lookahead import steps_for
from latent_bandits.planning.receding.viability import Viability
from latent_bandits.policies.pooled_thompson import RANDOM_ROUNDS, PooledThompson, UnitContexts
from latent_bandits.policies.protocol import Policy
from latent_bandits.study.asking.agents import check_policy, next_block
from latent_bandits.study.asking.cohort import Cohort, check_unit_rules
from latent_bandits.study.asking.request import DueRounds
from latent_bandits.study.asking.sampler import Decision, Exploration, Sampler, cheapest
from latent_bandits.study.data.rounds import OWN, Action, Anomaly, Closures, Round
from latent_bandits.study.data.settings import STEPWISE_COLUMNS, StudySettings, check_names, issued_name
from latent_bandits.study.learning.pooled_fit import (
    NO_FIT,
    PooledFit,
    check_fit_size,
    fitted,
    informative_rounds,
)
from latent_bandits.study.learning.screening import are_closed, closures_in
from latent_bandits.study.storage.ledger import ActionBlock, Ledger, Snapshot, StoredFit
from latent_bandits.text import studies as text

MAX_LISTED_ACTIONS = 1024
# A cohort has this many units, or fewer if they have many levers.
_MOST_UNITS, _MOST_LEVERS = 500, 2000
# Keys of the random streams.
_CHOICE, _AGENT = 5, 8


@dataclass(frozen=True, eq=False)
class OpenChoice:
    """Round `number` for those `members` of a cohort to whom `viability` leaves more than one action.

    Attributes:
        fit: The pooled model, if the sampler has one.
        steps: How many rounds `viability` looks ahead.
    """

    cohort: Cohort
    members: Ints
    number: int
    viability: Viability
    fit: PooledFit | None
    steps: int


class StepwiseSampler(Sampler):
    """It deals with availability, rules, closures and held-out units. A subclass chooses among what is left.

    The rounds are fitted at most once for a round, so that asking unit by unit costs one fit.
    """

    has_model: ClassVar[bool] = False

    def __init__(
        self, settings: StudySettings, policy: Policy | None, ledger: Ledger, due: DueRounds
    ) -> None:
        self._settings, self._policy, self._due = settings, policy, due
        learns = self.has_model or settings.may_close
        self._stored = {
            number: ledger.fit_for(number) if learns else StoredFit(NO_FIT, {}) for number in due.new_rounds()
        }
        self._unfitted = [number for number, stored in self._stored.items() if stored is None]
        self._panel = ledger.panel(settings, None if self._unfitted or due.for_most_units else due.names)

    @abstractmethod
    def choose(self, choice: OpenChoice) -> tuple[Ints, Floats]:
        """The place of each member's action, and its probability, which is NaN if the policy has none."""

    def decide(self) -> Decision:
        settings, due, issued = self._settings, self._due, []
        refit, passed_over = self._refit() if self._unfitted else (StoredFit(NO_FIT, {}), None)
        stored = {number: own or refit for number, own in self._stored.items()}
        read = cache(partial(PooledFit.read, settings))
        fits = {number: read(own.content) for number, own in stored.items()}
        lags = max((fit.posterior.predictor.memory for fit in fits.values() if fit is not None), default=0)
        with progress.task("Choosing actions", int(due.new.sum())) as advance, single_threaded_blas():
            for places, cohort in self._cohorts(lags):
                for number, fit in fits.items():
                    if len(members := np.flatnonzero(due.new[places, number - due.rounds.start])):
                        issued += self._rounds(cohort, members, number, fit, stored[number].closures)
                        advance(len(members))
        return Decision(issued, fits=dict.fromkeys(self._unfitted[:1], refit), passed_over=passed_over)

    @classmethod
    def check(cls, settings: StudySettings, policy: Policy | None) -> None:
        columns = settings.columns
        optional = (name for name in (columns.time, columns.unit) if name is not None)
        names = [*columns.actions, columns.reward, *columns.controls, *optional]
        check_names([*names, *map(issued_name, columns.actions)], STEPWISE_COLUMNS)
        if (size := settings.action_set().size) > MAX_LISTED_ACTIONS:
            raise LimitError(
                f"With units or the policy {PooledThompson.name}, a round has at most "
                f"{MAX_LISTED_ACTIONS:,} possible actions, but these levers make {size:,}. Use fewer levels, "
                "at_most or a menu."
            )
        check_unit_rules(settings, ())

    def _refit(self) -> tuple[StoredFit, list[Anomaly]]:
        settings, panel = self._settings, self._panel
        content, passed_over = fitted(settings, panel) if self.has_model else (NO_FIT, [])
        return StoredFit(content, closures_in(settings, panel) if settings.may_close else {}), passed_over

    def _cohorts(self, lags: int) -> Iterator[tuple[Ints, Cohort]]:
        """Each with its units' places among those asked for."""
        due, by_rules = self._due, defaultdict[str, list[int]](list)
        for place in np.flatnonzero(due.new.any(axis=1)).tolist():
            by_rules[due.units[place].rules].append(place)
        owners = self._panel.places_among(due.names)
        order = np.argsort(owners, kind="stable")
        edges = owners[order].searchsorted(np.arange(len(due.units) + 1))
        size = min(_MOST_UNITS, _MOST_LEVERS // len(self._settings.vocabulary.names) ** 2 + 1)
        for group in by_rules.values():
            for places in np.array_split(np.array(group), -(-len(group) // size)):
                rows = np.concatenate([order[edges[place] : edges[place + 1]] for place in places])
                members = np.arange(len(places)).repeat(np.diff(edges)[places])
                units = [due.units[place] for place in places]
                yield places, Cohort(self._settings, units, self._panel[rows], members, due.rounds, lags)

    def _rounds(
        self, cohort: Cohort, members: Ints, number: int, fit: PooledFit | None, closures: Closures
    ) -> list[Round]:
        """Round `number` for each of `members`. `cohort` takes them in."""
        names, conditions = [cohort.units[member].name for member in members], self._due.conditions
        available = np.array([conditions.is_available(name, number) for name in names], dtype=bool)
        actions, probabilities = np.tile(self._settings.rest(), (len(members), 1)), np.ones(len(members))
        if available.any():
            chosen, probabilities[available] = self._chosen(cohort, members[available], number, fit, closures)
            actions[available] = cohort.actions[chosen]
        rows = zip(names, actions.tolist(), available.tolist(), probabilities.tolist(), strict=True)
        issued = [
            Round(
                name,
                number,
                issued=tuple(action),
                controls=conditions.controls_at(name, number),
                available=can_act,
                probability=None if np.isnan(probability) else probability,
            )
            for name, action, can_act, probability in rows
        ]
        cohort.add(members, issued)
        return issued

    def _chosen(
        self, cohort: Cohort, members: Ints, number: int, fit: PooledFit | None, closures: Closures
    ) -> tuple[Ints, Floats]:
        """As `choose`, for available members, some of which may have no choice."""
        settings, units = self._settings, [cohort.units[member] for member in members]
        steps = 1 if fit is None else steps_for(max(fit.posterior.predictor.memory, cohort.span))
        viability = cohort.viability(members, number, steps)
        viable, held = viability.viable, np.array([unit.held_out for unit in units])
        if closures:
            controls = [self._due.conditions.controls_at(unit.name, number) for unit in units]
            closed = are_closed(settings, closures, number, controls) & ~held
            viable[closed] = cheapest(settings, cohort.actions, viable[closed])
        chosen, probabilities = viable.argmax(axis=1), np.ones(len(members))
        if held.any():
            scheduled = settings.holdout_schedule[number % len(settings.holdout_schedule)]
            chosen[held] = nearest_actions(cohort.actions, viable[held], np.array([scheduled]))
        if (free := ~held & (viable.sum(axis=1) > 1)).any():
            choice = OpenChoice(cohort, members[free], number, viability[free], fit, steps)
            chosen[free], probabilities[free] = self.choose(choice)
        return chosen, probabilities


class UniformSampler(StepwiseSampler):
    """Every action that is left is as likely as any other, which makes a micro-randomised trial."""

    def probabilities(self, choice: OpenChoice, generators: Sequence[np.random.Generator]) -> Floats:
        """Of each action for each member."""
        viable = choice.viability.viable
        return np.asarray(viable / viable.sum(axis=1, keepdims=True))

    def choose(self, choice: OpenChoice) -> tuple[Ints, Floats]:
        units = (choice.cohort.units[member] for member in choice.members)
        generators = [stream(self._settings.seed, _CHOICE, choice.number, unit.number) for unit in units]
        lots = np.array([generator.random() for generator in generators])
        shares = self.probabilities(choice, generators)
        # The action is drawn from these very shares, so the probability on record is exact.
        reached = shares.cumsum(axis=1)
        chosen = (reached > lots[:, None] * reached[:, -1:]).argmax(axis=1)
        return chosen, shares[np.arange(len(shares)), chosen]

    @classmethod
    def exploration(
        cls, settings: StudySettings, policy: Policy | None, snapshot: Snapshot, changed_at: float
    ) -> Exploration:
        return Exploration(text.ALWAYS_RANDOM, None, 1.0)


class PooledSampler(UniformSampler):
    """Once there is a pooled model, `PooledThompson` gives the probabilities."""

    has_model = True

    def probabilities(self, choice: OpenChoice, generators: Sequence[np.random.Generator]) -> Floats:
        if (fit := choice.fit) is None:
            return super().probabilities(choice, generators)
        settings, cohort, members, number = self._settings, choice.cohort, choice.members, choice.number
        known = cohort.controls(members, number, self._due.conditions, choice.steps)
        contexts = UnitContexts(
            units=fit.units_of([cohort.units[member].name for member in members]),
            times=number - fit.record.first_round + np.arange(choice.steps),
            controls=fit.coming_controls(known, number, choice.steps),
            played=cohort.played(members, number, fit.posterior.predictor.memory),
            actions=cohort.actions,
            costs=cohort.actions @ settings.costs_in_reward,
            rest=settings.rest(),
            viability=choice.viability,
            rounds_left=cohort.rounds_left(number),
        )
        return PooledThompson(**settings.policy_settings).probabilities(fit.posterior, contexts, generators)

    @classmethod
    def check(cls, settings: StudySettings, policy: Policy | None) -> None:
        super().check(settings, policy)
        check_fit_size(settings, PooledThompson(**settings.policy_settings).lags)

    @classmethod
    def exploration(
        cls, settings: StudySettings, policy: Policy | None, snapshot: Snapshot, changed_at: float
    ) -> Exploration:
        panel, fit = snapshot.panel, PooledFit.read(settings, snapshot.latest_fit or NO_FIT)
        rounds = informative_rounds(settings, panel[panel.numbers >= changed_at])
        doubt = 1 if fit is None else fit.posterior.doubt
        share = PooledThompson(**settings.policy_settings).random_share(rounds, doubt)
        left = max(RANDOM_ROUNDS + 1 - rounds, 0) * max(len(snapshot.roster.active), 1)
        return Exploration(
            text.random_start(RANDOM_ROUNDS) if left else text.random_share(share), left, share
        )


class AgentPerUnitSampler(StepwiseSampler):
    """Each unit has an agent that sees only its rounds, and gets the action that is nearest to its wish."""

    def __init__(
        self, settings: StudySettings, policy: Policy | None, ledger: Ledger, due: DueRounds
    ) -> None:
        super().__init__(settings, policy, ledger, due)
        self._blocks, self._new_blocks = ledger.blocks(due.names), dict[str, ActionBlock]()

    def choose(self, choice: OpenChoice) -> tuple[Ints, Floats]:
        proposed = np.array([self._proposed(choice.cohort, own, choice.number) for own in choice.members])
        return nearest_actions(choice.cohort.actions, choice.viability.viable, proposed), np.full(
            len(proposed), np.nan
        )

    def decide(self) -> Decision:
        return replace(super().decide(), blocks=self._new_blocks)

    @classmethod
    def check(cls, settings: StudySettings, policy: Policy | None) -> None:
        super().check(settings, policy)
        check_policy(settings.model_copy(update={"rules": ()}), policy)

    @classmethod
    def exploration(
        cls, settings: StudySettings, policy: Policy | None, snapshot: Snapshot, changed_at: float
    ) -> Exploration:
        return Exploration(text.EACH_UNIT_ALONE, 0)

    def _proposed(self, cohort: Cohort, member: int, number: int) -> Action:
        """By the unit's own agent, which sees the unit as a study without units or rules."""
        settings, unit = self._settings, cohort.units[member]
        block = self._blocks.get(unit.name)
        if block is None or number >= block.stop:
            alone = settings.model_copy(
                update={
                    "columns": settings.columns.model_copy(update={"unit": None}),
                    "rules": (),
                    "seed": as_entropy(stream(settings.seed, _AGENT, unit.number)),
                }
            )
            rounds = cohort.history(member).with_absences(settings).rounds(settings, OWN)
            block, _ = next_block(alone, self._policy, rounds, None, block, number)
            self._blocks[unit.name] = self._new_blocks[unit.name] = block
        return block.action_at(number)
