"""The samplers that choose round by round, among the listed actions that the rules leave to each unit.

A unit's action depends on the seed, the unit and the file. It depends on the others that are asked for with
it only when a shared budget runs out.
"""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import starmap
from typing import ClassVar

import numpy as np

from latent_bandits.base import progress
from latent_bandits.base.arrays import Bools, Floats, Ints
from latent_bandits.base.errors import LimitError
from latent_bandits.base.seeds import as_entropy, stream
from latent_bandits.base.threads import single_threaded_blas
from latent_bandits.model.action_sets import nearest_actions
from latent_bandits.planning.receding.lookahead import steps_for
from latent_bandits.planning.receding.viability import Viability
from latent_bandits.policies.pooled_thompson import (
    RANDOM_ROUNDS,
    PooledThompson,
    UnitContexts,
    clearing_price,
)
from latent_bandits.policies.protocol import Policy
from latent_bandits.study.asking.agents import check_policy, next_block
from latent_bandits.study.asking.budget import Purse, drawn, random_weights
from latent_bandits.study.asking.cohort import Cohort, CohortReader, check_unit_rules
from latent_bandits.study.asking.request import DueRounds
from latent_bandits.study.asking.sampler import Decision, Exploration, Sampler, cheapest
from latent_bandits.study.data.panel import PanelData
from latent_bandits.study.data.roster import Unit
from latent_bandits.study.data.rounds import OWN, Action, Round
from latent_bandits.study.data.settings import STEPWISE_COLUMNS, StudySettings, check_names, issued_name
from latent_bandits.study.learning.pooled_fit import (
    PooledFit,
    Sample,
    check_fit_size,
    informative_rounds,
    refitted,
)
from latent_bandits.study.learning.screening import are_closed
from latent_bandits.study.storage.ledger import ActionBlock, Ledger, Pace, Snapshot, StoredFit, StudyFile
from latent_bandits.study.telling.entries import unless_nan
from latent_bandits.text import studies as text

MAX_LISTED_ACTIONS = 1024
# The price on a shared budget is found on this many units.
_PRICED_UNITS = 200
# Keys of the random streams.
_CHOICE, _AGENT, _PRICE, _TURNS = 5, 8, 9, 10
_UNPACED = Pace(np.inf, 0.0)


@dataclass(frozen=True, eq=False)
class OpenChoice:
    """Round `number` for some `members` of a cohort, to whom `viability` leaves some actions.

    Attributes:
        fit: The pooled model of `stored`, if there is one.
        steps: How many rounds `viability` looks ahead.
    """

    cohort: Cohort
    members: Ints
    number: int
    viability: Viability
    stored: StoredFit
    fit: PooledFit | None
    steps: int
    generators: Sequence[np.random.Generator]

    def __getitem__(self, chosen: Bools) -> "OpenChoice":
        generators = [self.generators[place] for place in np.flatnonzero(chosen).tolist()]
        return replace(
            self, members=self.members[chosen], viability=self.viability[chosen], generators=generators
        )

    @cached_property
    def units(self) -> list[Unit]:
        return [self.cohort.units[member] for member in self.members]

    @cached_property
    def held_out(self) -> Bools:
        return np.array([unit.held_out for unit in self.units], dtype=bool)

    @cached_property
    def free(self) -> Bools:
        """The members for whom the policy has a choice."""
        return np.asarray(~self.held_out & (self.viability.viable.sum(axis=1) > 1))

    def nearest(self, wanted: Floats) -> Floats:
        """Chances that are 1 for the viable action that is nearest to each member's row of `wanted`."""
        places = nearest_actions(self.cohort.actions, self.viability.viable, wanted)
        return np.asarray(1.0 * (places[:, None] == np.arange(len(self.cohort.actions))))

    def at_random(self, pace: Pace) -> Floats:
        """Chances that are as even as the rules and the budget allow."""
        spends = self.cohort.spends
        weights = self.viability.viable * random_weights(spends - spends.min(), pace.allowance)
        return np.asarray(weights / weights.sum(axis=1, keepdims=True).clip(1e-300))


class StepwiseSampler(Sampler):
    """It deals with availability, rules, closures, held-out units and a shared budget. A subclass gives the
    chances of the actions that are left.

    Attributes:
        gives_probabilities: Whether those chances are the policy's own, by which it also paces a budget.
    """

    has_model: ClassVar[bool] = False
    gives_probabilities: ClassVar[bool] = True

    def __init__(self, file: StudyFile, policy: Policy | None, ledger: Ledger, due: DueRounds) -> None:
        self._file, self._settings, self._policy, self._due = file, file.settings, policy, due
        self._stored = {number: ledger.fit_for(number) for number in due.new_rounds()}
        unfitted = [number for number, stored in self._stored.items() if stored is None]
        learns = self.has_model or file.settings.may_close
        self._sample = Sample.read(ledger, file.settings, unfitted[0], learns=learns) if unfitted else None
        self._purse = Purse.of(ledger, file.settings, due.rounds.start)
        paced = self._purse is not None and file.settings.horizon is not None
        self._paces = {number: ledger.pace_for(number) if paced else _UNPACED for number in self._stored}
        self._issued: list[Round] = []

    @abstractmethod
    def chances(self, choices: Sequence[OpenChoice], pace: Pace) -> Iterable[Floats]:
        """For each of `choices`, those of each action for each member."""

    def price(self, choices: Sequence[OpenChoice], allowance: float) -> float:
        """That at which these units would spend their `allowance`."""
        return 0.0

    def decide(self) -> Decision:
        settings, due, refit, passed_over = self._settings, self._due, None, None
        if self._sample is not None:
            refit, passed_over = refitted(settings, self._sample, has_model=self.has_model)
        stored = {number: fit for number, own in self._stored.items() if (fit := own or refit)}
        self._sample, reader = None, CohortReader(self._file, list(stored.values()), due.rounds)
        wanted, paces = dict(zip(due.names, due.new, strict=True)), dict[int, Pace]()
        with progress.task("Choosing actions", int(due.new.sum())) as advance, single_threaded_blas():
            cohorts = list(reader.cohorts([unit for unit in due.units if wanted[unit.name].any()]))
            summaries = tuple(reader.summaries)  # only these units are watched for changes meanwhile
            new = [np.array([wanted[unit.name] for unit in cohort.units]) for cohort in cohorts]
            for number, own in stored.items():
                if (pace := self._paces[number] or next(iter(paces.values()), None)) is None:
                    pace = paces[number] = self._pace(reader, number, own)
                members = [np.flatnonzero(rounds[:, number - due.rounds.start]) for rounds in new]
                self._issue(
                    list(zip(cohorts, members, strict=True)), number, own, reader.fits[own.first], pace
                )
                advance(sum(map(len, members)))
        return Decision(self._issued, {}, refit, passed_over, paces, summaries, self._purse)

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

    def _pace(self, reader: CohortReader, number: int, stored: StoredFit) -> Pace:
        """From some of all the units, whichever are asked for."""
        assert self._purse is not None
        with self._file.ledger() as ledger:
            units = [unit for unit in ledger.roster().active if not unit.held_out]
        some = stream(self._settings.seed, _PRICE, number).permutation(len(units))[:_PRICED_UNITS]
        cohorts, fit = list(reader.cohorts([units[place] for place in some])), reader.fits[stored.first]
        # What is not spent while units are away goes to the rounds in which they are there.
        there, rounds = np.sum([(1, 1), *(cohort.availability(number) for cohort in cohorts)], axis=0)
        allowance = self._purse.allowance(number) * float(rounds / there)
        choices = [
            self._choice(own, np.arange(len(own.units)), number, stored, fit, _PRICE) for own in cohorts
        ]
        return Pace(allowance, self.price(choices, allowance))

    def _choice(
        self, cohort: Cohort, members: Ints, number: int, stored: StoredFit, fit: PooledFit | None, key: int
    ) -> OpenChoice:
        """With the random streams of `key`."""
        settings, units = self._settings, [cohort.units[member] for member in members]
        steps = 1 if fit is None else steps_for(max(fit.lags, cohort.span))
        viability = cohort.viability(members, number, steps)
        if stored.closures:
            controls = [self._due.conditions.controls_at(unit.name, number) for unit in units]
            closed = are_closed(settings, stored.closures, number, controls) & [
                not own.held_out for own in units
            ]
            viability.viable[closed] = cheapest(settings, cohort.actions, viability.viable[closed])
        generators = [stream(settings.seed, key, number, unit.number) for unit in units]
        return OpenChoice(cohort, members, number, viability, stored, fit, steps, generators)

    def _issue(
        self,
        groups: list[tuple[Cohort, Ints]],
        number: int,
        stored: StoredFit,
        fit: PooledFit | None,
        pace: Pace,
    ) -> None:
        """Round `number` for the members of each cohort."""
        conditions, choices = self._due.conditions, []
        # Where a budget runs short, no unit is always the last to be served.
        turns = stream(self._settings.seed, _TURNS, number)
        for cohort, members in (groups[place] for place in turns.permutation(len(groups))):
            members = turns.permutation(members)
            available = np.array(
                [conditions.is_available(cohort.units[own].name, number) for own in members], bool
            )
            if len(away := members[~available]):
                self._rest(cohort, away, number)
            if available.any():
                choices.append(
                    choice := self._choice(cohort, members[available], number, stored, fit, _CHOICE)
                )
                cohort.refuse_stuck(choice.members, number, choice.viability)
        lots = [np.array([generator.random() for generator in choice.generators]) for choice in choices]
        by_policy = iter(self.chances([own[own.free] for own in choices if own.free.any()], pace))
        schedule = self._settings.holdout_schedule or [self._settings.rest()]
        for choice, own in zip(choices, lots, strict=True):
            chances = choice.nearest(np.array([schedule[number % len(schedule)]]))
            if choice.free.any():
                chances[choice.free] = next(by_policy)
            if self._purse is None:
                chosen = drawn(chances, own)
            else:
                evenly = not self.gives_probabilities
                chosen = self._purse.draw(choice.units, number, choice.viability, chances, own, evenly=evenly)
            # The action is drawn from these very chances, so the probability on record is exact.
            probabilities = chances[np.arange(len(chosen)), chosen]
            probabilities[choice.free & (not self.gives_probabilities)] = np.nan
            self._add(
                choice.cohort, choice.members, number, choice.cohort.actions[chosen], probabilities, True
            )

    def _rest(self, cohort: Cohort, members: Ints, number: int) -> None:
        """For units that are unavailable."""
        if self._purse is not None:
            self._purse.rest([cohort.units[member] for member in members], number)
        actions = np.tile(self._settings.rest(), (len(members), 1))
        self._add(cohort, members, number, actions, np.ones(len(members)), False)

    def _add(
        self,
        cohort: Cohort,
        members: Ints,
        number: int,
        actions: Floats,
        probabilities: Floats,
        available: bool,
    ) -> None:
        names = [cohort.units[member].name for member in members]
        issued = [
            Round(
                name,
                number,
                issued=tuple(action),
                controls=self._due.conditions.controls_at(name, number),
                available=available,
                probability=unless_nan(probability),
                amendment=len(self._settings.amendments),
            )
            for name, action, probability in zip(names, actions.tolist(), probabilities.tolist(), strict=True)
        ]
        cohort.add(members, issued)
        self._issued += issued


class UniformSampler(StepwiseSampler):
    """Every action that is left is as likely as a budget allows, which makes a micro-randomised trial."""

    def chances(self, choices: Sequence[OpenChoice], pace: Pace) -> Iterable[Floats]:
        return (choice.at_random(pace) for choice in choices)

    @classmethod
    def exploration(
        cls, settings: StudySettings, policy: Policy | None, snapshot: Snapshot, changed_at: float
    ) -> Exploration:
        return Exploration(text.ALWAYS_RANDOM, None, 1.0)


class PooledSampler(UniformSampler):
    """Once there is a pooled model, `PooledThompson` gives the probabilities."""

    has_model = True

    def chances(self, choices: Sequence[OpenChoice], pace: Pace) -> Iterable[Floats]:
        if not choices or (fit := choices[0].fit) is None:
            return super().chances(choices, pace)
        job = partial(PooledThompson(**self._settings.policy_settings).probabilities, fit.posterior)
        work = ((self._contexts(own, pace), own.generators) for own in choices)
        if (executor := self._due.executor) is None:
            return starmap(job, work)
        return [future.result() for future in [executor.submit(job, *own) for own in work]]

    def price(self, choices: Sequence[OpenChoice], allowance: float) -> float:
        if not choices or (fit := choices[0].fit) is None:
            return 0.0
        groups, spends = (
            [(self._contexts(own, _UNPACED), own.generators) for own in choices],
            choices[0].cohort.spends,
        )
        return clearing_price(fit.posterior, groups, spends - spends.min(), allowance)

    def _contexts(self, choice: OpenChoice, pace: Pace) -> UnitContexts:
        settings, cohort, members, number, fit = (
            self._settings,
            choice.cohort,
            choice.members,
            choice.number,
            choice.fit,
        )
        assert fit is not None
        known = cohort.controls(members, number, self._due.conditions, choice.steps)
        return UnitContexts(
            beliefs=cohort.beliefs[choice.stored.first][members],
            times=number - fit.record.first_round + np.arange(choice.steps),
            controls=fit.coming_controls(known, number, choice.steps),
            played=cohort.played(members, number, fit.lags),
            actions=cohort.actions,
            costs=cohort.actions @ settings.costs_in_reward + pace.price * cohort.spends,
            at_random=choice.at_random(pace),
            rest=settings.rest(),
            viability=choice.viability,
            rounds_left=cohort.rounds_left(number),
        )

    @classmethod
    def check(cls, settings: StudySettings, policy: Policy | None) -> None:
        super().check(settings, policy)
        check_fit_size(settings, PooledThompson(**settings.policy_settings).lags)

    @classmethod
    def exploration(
        cls, settings: StudySettings, policy: Policy | None, snapshot: Snapshot, changed_at: float
    ) -> Exploration:
        fit = snapshot.latest_fit and PooledFit.read(settings, snapshot.latest_fit.content)
        rounds = informative_rounds(settings, snapshot.panel, changed_at)
        doubt = fit.posterior.doubt if fit else 1
        to_come = settings.horizon and settings.horizon - snapshot.next_round
        share = PooledThompson(**settings.policy_settings).random_share(rounds, doubt, to_come)
        left = max(RANDOM_ROUNDS + 1 - rounds, 0) * max(len(snapshot.roster.active), 1)
        return Exploration(
            text.random_start(RANDOM_ROUNDS) if left else text.random_share(share), left, share
        )


class AgentPerUnitSampler(StepwiseSampler):
    """Each unit has an agent that sees only its rounds, and gets the action that is nearest to its wish."""

    gives_probabilities = False

    def __init__(self, file: StudyFile, policy: Policy | None, ledger: Ledger, due: DueRounds) -> None:
        super().__init__(file, policy, ledger, due)
        self._blocks, self._new_blocks = ledger.blocks(due.names), dict[str, ActionBlock]()

    def chances(self, choices: Sequence[OpenChoice], pace: Pace) -> Iterable[Floats]:
        issued = defaultdict[str, list[Round]](list)
        for known in self._issued:
            issued[known.series].append(known)
        return [
            choice.nearest(
                np.array([self._proposed(own, choice.number, issued[own.name]) for own in choice.units])
            )
            for choice in choices
        ]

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

    def _proposed(self, unit: Unit, number: int, issued: list[Round]) -> Action:
        """By the unit's own agent, which sees the unit as a study without units or rules.

        `issued` are its rounds of this ask so far.
        """
        settings, block = self._settings, self._blocks.get(unit.name)
        if block is None or number >= block.stop:
            alone = settings.model_copy(
                update={
                    "columns": settings.columns.model_copy(update={"unit": None}),
                    "rules": (),
                    "seed": as_entropy(stream(settings.seed, _AGENT, unit.number)),
                }
            )
            with self._file.ledger() as ledger:
                history = PanelData.joined(
                    [ledger.panel(settings, [unit.name]), PanelData.of(settings, issued)]
                )
            rounds = history.with_absences(settings).rounds(settings, OWN)
            block, _ = next_block(alone, self._policy, rounds, None, block, number)
            self._blocks[unit.name] = self._new_blocks[unit.name] = block
        return block.action_at(number)
