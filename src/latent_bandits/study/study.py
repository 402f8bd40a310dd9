"""A live run that outlasts its process."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import replace
from datetime import date
from functools import wraps
from typing import TYPE_CHECKING, Any, Self, TypeVar, cast

import pandas as pd

from latent_bandits.base.checks import as_count, as_number
from latent_bandits.base.errors import InputError, LimitError
from latent_bandits.base.files import PathLike, Readers, as_path, explaining, same_file
from latent_bandits.base.seeds import Seed, as_entropy
from latent_bandits.formats.study import SettingsRecord
from latent_bandits.policies.protocol import Policy
from latent_bandits.rules.limits import Limits, by_name
from latent_bandits.rules.rules_file import LIMITS, with_rules_file
from latent_bandits.rules.spanning import Rule, rules_of, shared_budget
from latent_bandits.study.asking.budget import check_budget
from latent_bandits.study.asking.conditions import Conditions
from latent_bandits.study.asking.loop import issue
from latent_bandits.study.asking.request import AskRequest
from latent_bandits.study.data.panel import PanelData
from latent_bandits.study.data.roster import Names, Roster, as_cells, exact_names, named_units
from latent_bandits.study.data.rounds import OWN, Round
from latent_bandits.study.data.settings import Levels, StudySettings, check_names, matching_policy
from latent_bandits.study.monitoring.frames import actions_frame, corrections_frame, rounds_frame
from latent_bandits.study.monitoring.notices import notices_of_tell, unpaid_costs, watched
from latent_bandits.study.storage.database import check_database, create_database, narrow_to
from latent_bandits.study.storage.ledger import AmendedError, Ledger, StudyFile
from latent_bandits.study.telling import entries, membership
from latent_bandits.study.telling.logs import as_own_series, counted_once, logged_rounds
from latent_bandits.study.telling.membership import Membership
from latent_bandits.study.telling.recording import Receipt, record
from latent_bandits.tables.logbook import Columns, as_names
from latent_bandits.tables.reading import Column, Dialect, Source
from latent_bandits.tables.time.clock import Clock
from latent_bandits.tables.vocabulary import Vocabulary
from latent_bandits.tables.write import write_table

# What fits or plans is imported where it is used, so that telling and exporting never load Numba.
if TYPE_CHECKING:
    from latent_bandits.fitting.model import Model
    from latent_bandits.study.amending import Amended
    from latent_bandits.study.monitoring.status import Status

When = int | str | date

MAX_ASKED = 10_000

_Method = TypeVar("_Method", bound=Callable[..., object])


def _under_current_settings(method: _Method) -> _Method:
    """Any process may amend a study, before a call or during it."""

    @wraps(method)
    def call(study: "Study", /, *arguments: object, **keywords: object) -> object:
        while True:
            study._file = StudyFile.read(study.path)
            with suppress(AmendedError):
                return method(study, *arguments, **keywords)

    return cast(_Method, call)


class Study:
    """A policy run live, on one SQLite file. Every call reads the file, so processes can share it.

    `Study.create` starts one, and `Study(path)` opens it again.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     study = Study.create(f"{folder}/shop.study", actions=["email", "coupon"], start="2027-01-04")
    ...     list(study.ask(at="2027-01-04").columns), study.tell("2027-01-04", 112.5).new
    (['round', 'date', 'email', 'coupon'], 1)

    Args:
        path: The study's file.
        policy: The policy object of your own that it was created with. Only `ask` needs it.

    Raises:
        InputError: If the file is missing, is no study, is damaged, is of a newer version, or runs a policy
            of another name.
    """

    def __init__(self, path: PathLike, policy: Policy | None = None) -> None:
        with explaining("open", path):
            self.path = as_path(path).absolute()
        check_database(self.path)
        self._file = StudyFile.read(self.path)
        self._policy = matching_policy(self.settings, policy)

    @classmethod
    def create(
        cls,
        path: PathLike,
        *,
        actions: Sequence[str],
        reward: str = "reward",
        levels: Levels | None = None,
        start: str | date | None = None,
        every: str | None = None,
        time: str | None = None,
        controls: Sequence[str] = (),
        trend: bool = False,
        weekday: bool = False,
        costs: Mapping[str, float] | None = None,
        value: float | None = None,
        budget: float | None = None,
        at_most: int | None = None,
        exactly_one: bool = False,
        menu: Source | None = None,
        rules: PathLike | None = None,
        policy: str | Policy = "thompson",
        policy_settings: Mapping[str, bool | int | float | str] | None = None,
        horizon: int | None = None,
        seed: Seed = 0,
        decimal: str | None = None,
        sheet: str | None = None,
        encoding: str | None = None,
        unit: str | None = None,
        units: Names | None = None,
        holdout: float = 0.0,
        holdout_schedule: Source | None = None,
        link: str = "auto",
        effect_by: Sequence[str] = (),
        saturate: Sequence[str] = (),
        positive: Sequence[str] = (),
        **spanning: Any,
    ) -> Self:
        """Start a study in a new file. An existing file is never overwritten.

        Args:
            path: Where to make the file.
            actions: The levers' names. Each is an on/off switch unless it has `levels`.
            reward: The reward's name.
            levels: For a lever, its numbers, the names of its arms, or its own words for off and on.
            start: The date or time of round 0. Without it, rounds have numbers alone.
            every: The step, such as "day" (the default), "week", "3 days", "business-day", "mon-sat",
                "month on 1,15", "business month end" or "4-4-5".
            time: The name of the time column, by default "date".
            controls: What is adjusted for and not planned. Their values are told with each reward.
            trend: Adjust for a straight-line trend.
            weekday: Adjust for the day of the week.
            costs: The cost per unit of a lever. The study maximises `value` times the reward, less costs.
            value: What one unit of the reward is worth, in the money of the costs. By default 1.
            budget: The most that a round may cost. Without costs, the most that its levers may sum to.
            at_most: The most levers that may be on in a round.
            exactly_one: One lever is on in every round.
            menu: A table of the allowed actions, in place of `levels`.
            rules: A TOML file with any of the limits above, and of `spanning`. Arguments win.
            policy: "thompson", "pooled-thompson", "explore-then-commit", "kalman", "block-optimism",
                "linucb", "dynlin-ucb" or "random", or a policy object. "thompson" becomes "pooled-thompson"
                with units, the log or logit link, `effect_by`, `saturate`, `positive`, or a setting that only
                the pooled policy has. The file keeps only the name of a policy of your own.
            policy_settings: Keyword arguments of the policy's class.
            horizon: The number of rounds, if there is an end. Explore-then-commit needs it.
            seed: Fixes every random choice.
            decimal: "." or ",", if the menu leaves it open.
            sheet: The menu's sheet, in a workbook.
            encoding: The menu's encoding, in a text file.
            unit: What a unit is called, such as "store", if the study acts for many.
            units: The names of the first units. More can `join` at any time.
            holdout: The share of the units that is held out, to measure the lift against.
            holdout_schedule: A table of the actions that they play in turn. By default every lever is off.
            link: As in `learn`. A reward that the link rules out is refused.
            effect_by: Controls, or "weekday", with which the levers' direct effects differ. The action
                responds to those that `ask` is given.
            saturate: The levers with diminishing returns.
            positive: The levers that are known never to lower the reward.
            **spanning: The rules that span rounds, as in `advise`. Totals are over the study's own rounds,
                and are paced evenly if it has a `horizon`. All units share `total_budget`, and each keeps
                any other rule by itself, such as `unit_budget`.

        Returns:
            The new study.

        Raises:
            InputError: If the file exists or cannot be made, or a setting is not valid.
            LimitError: If a study with units or the pooled policy would have over 1,024 possible actions in
                a round, or if the levers and lags are more than a fit takes.
        """
        from latent_bandits.study import creation

        if start is None and (weekday or every or time):
            raise InputError("weekday, every and time need dates. Give the date of the first round as start.")
        clock = None if start is None else Clock.starting(time or "date", str(start), every or "day")
        actions, controls = as_names("actions", actions), as_names("controls", controls)
        dialect = Dialect.of(decimal, sheet, encoding)
        optional = [name for name in (None if clock is None else clock.name, unit) if name is not None]
        check_names([*actions, reward, *controls, *optional])
        each_round: dict[str, Any] = dict(
            zip(LIMITS, (levels, costs, budget, at_most, exactly_one, menu), strict=True)
        )
        spanning = with_rules_file(rules, each_round | spanning | {"value": value})
        value = spanning.pop("value")
        each_round = {name: spanning.pop(name) for name in LIMITS}
        vocabulary, each_round["levels"] = creation.declared_levers(
            actions, by_name("levels", each_round["levels"]), each_round["menu"], dialect
        )
        columns = Columns(
            actions=actions,
            reward=reward,
            time=None if clock is None else clock.name,
            unit=unit,
            controls=controls,
            trend=bool(trend),
            weekday=bool(weekday),
        )
        settings = StudySettings(
            **creation.model_fields(columns, link, effect_by=effect_by, saturate=saturate, positive=positive),
            **creation.policy_fields(policy, policy_settings),
            sampler="agent",  # until it is picked below, from the whole of the settings
            vocabulary=vocabulary,
            limits=Limits.of(vocabulary, **each_round, dialect=dialect),
            clock=clock,
            horizon=None if horizon is None else as_count("horizon", horizon, 1),
            seed=as_entropy(seed),
            rules=rules_of(vocabulary, spanning),
            value=None if value is None else as_number("value", value, 0, strict=True),
        )
        settings = creation.with_holdout(
            creation.with_policy_and_sampler(settings), holdout, holdout_schedule, dialect
        )
        own_policy = policy if settings.own_policy and not isinstance(policy, str) else None
        creation.check_settings(settings, own_policy)
        first = None if units is None else as_cells(unit, units)
        with explaining("create", path):
            create_database(
                as_path(path).absolute(),
                SettingsRecord.like(settings).model_dump_json(),
                lambda connection: first is None or _joined(Ledger(connection), settings, first, (), False),
                Readers.of(each_round["menu"], rules, holdout_schedule),
            )
        return cls(path, own_policy)

    @property
    def settings(self) -> StudySettings:
        """The names, limits, clock and policy, as of the last call."""
        return self._file.settings

    @property
    def vocabulary(self) -> Vocabulary:
        """The levers' names and words."""
        return self.settings.vocabulary

    @_under_current_settings
    def amend(
        self,
        *,
        actions: Sequence[str] | None = None,
        levels: Levels | None = None,
        costs: Mapping[str, float] | None = None,
        value: float | None = None,
        budget: float | None = None,
        at_most: int | None = None,
        exactly_one: bool | None = None,
        menu: Source | None = None,
        rules: PathLike | None = None,
        horizon: int | None = None,
        holdout_schedule: Source | None = None,
        before: Mapping[str, float | str] | None = None,
        drop: Sequence[str] = (),
        decimal: str | None = None,
        sheet: str | None = None,
        encoding: str | None = None,
        **spanning: Any,
    ) -> "Amended":
        """Change the settings for all that is not yet issued. The others stay, as does what was learnt.

        Args:
            actions: All the levers from now on. A new name adds one, and one that is left out is held off.
            levels: For a lever, all its levels or arms from now on.
            costs: The new cost per unit of some levers. Earlier rounds keep the costs that they had.
            value: As in `create`.
            budget: As in `create`.
            at_most: As in `create`.
            exactly_one: As in `create`.
            menu: A table of the allowed actions from now on.
            rules: A TOML file with any of the limits above, and of `spanning`. Arguments win.
            horizon: The number of rounds, counted from the study's start.
            holdout_schedule: What the held-out units play from now on.
            before: For a lever that is added and cannot be off, such as a price, what it has been until now.
            drop: The limits and rules to end, such as "budget", "min_gap" or "min_gap=email".
            decimal: "." or ",", if a table leaves it open.
            sheet: The sheet of a workbook.
            encoding: The encoding of a text file.
            **spanning: Rules, each in place of that of its kind for that lever. Totals count what is already
                spent.

        Returns:
            The changes in words, and the round from which they hold.

        Raises:
            InputError: If `create` would refuse the new settings, or a new total budget is already overspent.
            LimitError: As in `create`.
        """
        from latent_bandits.study.amending import Changes, prepared

        each_round = dict(zip(LIMITS, (levels, costs, budget, at_most, exactly_one, menu), strict=True))
        spanning = with_rules_file(rules, each_round | spanning | {"value": value})
        changes = Changes(
            **{name: spanning.pop(name) for name in (*LIMITS, "value")},
            actions=actions,
            horizon=horizon,
            holdout_schedule=holdout_schedule,
            before=before,
            drop=drop,
            spanning=spanning,
            dialect=Dialect.of(decimal, sheet, encoding),
        )
        store = prepared(self.settings, changes, self._policy)
        for source in (changes.menu, rules, holdout_schedule):
            narrow_to(self.path, source)
        with self._file.ledger(writing=True) as ledger:
            amended = store(ledger)
        self._file = StudyFile.read(self.path)
        return amended

    @_under_current_settings
    def join(
        self,
        units: Names | None = None,
        *,
        table: Source | None = None,
        rejoin: bool = False,
        sheet: str | None = None,
        encoding: str | None = None,
        **spanning: Any,
    ) -> Membership:
        """Let units join. Naming one that is in the study, or that has left it, changes nothing.

        Args:
            units: A name, or a list of names.
            table: In their place, a file or a data frame with the column of units.
            rejoin: Let those that have left come back, with their history.
            sheet: The sheet of a workbook.
            encoding: The encoding of a text file.
            **spanning: Rules of these units' own, each in place of the study's of that kind for that lever.

        Returns:
            How many joined, and remarks on names that may be misspelt.

        Raises:
            InputError: If the study has no units, a name is empty or a near miss of a unit, or a rule is
                not valid.
            LimitError: If it would have over 100,000 units.
        """
        cells = named_units(self.settings.columns.unit, units, table, Dialect.of(None, sheet, encoding))
        if rules := rules_of(self.vocabulary, spanning):
            if shared_budget(rules) is not None:
                raise InputError(
                    "total_budget is shared by all units. Give these units a budget of their own as "
                    "unit_budget, or change the shared one with amend."
                )
            from latent_bandits.study.asking.cohort import check_unit_rules

            check_unit_rules(self.settings, rules)
        narrow_to(self.path, table)
        with self._file.ledger(writing=True) as ledger:
            return _joined(ledger, self.settings, cells, rules, rejoin)

    @_under_current_settings
    def leave(
        self,
        units: Names | None = None,
        *,
        table: Source | None = None,
        sheet: str | None = None,
        encoding: str | None = None,
    ) -> Membership:
        """Give units no further action. Their rounds stay, and their late rewards can still be told.

        Args:
            units: A name, or a list of names.
            table: In their place, a file or a data frame with the column of units.
            sheet: The sheet of a workbook.
            encoding: The encoding of a text file.

        Returns:
            How many left.

        Raises:
            InputError: If a name is not that of a unit.
        """
        cells = named_units(self.settings.columns.unit, units, table, Dialect.of(None, sheet, encoding))
        narrow_to(self.path, table)
        with self._file.ledger(writing=True) as ledger:
            return membership.leave(ledger, cells)

    @_under_current_settings
    def ask(
        self,
        rounds: int = 1,
        *,
        at: When | None = None,
        skip: bool = False,
        pause: int = 0,
        units: Names | None = None,
        unavailable: Names = (),
        controls: Mapping[str, float | str] | None = None,
        table: Source | None = None,
        decimal: str | None = None,
        dayfirst: bool | None = None,
        sheet: str | None = None,
        encoding: str | None = None,
        executor: Executor | None = None,
    ) -> pd.DataFrame:
        """The actions of `rounds` rounds, or of as many as the horizon has left. Once issued, they stay.

        Args:
            rounds: How many, up to 10,000.
            at: The first round, as a number from 0 or a date. Earlier rounds that still lack a reward count
                as played. By default it is where the furthest `ask` started, or the round after the last
                reward if that is later.
            skip: Allow `at` to pass over rounds that were never issued, up to a quarter of a year. They
                become a gap.
            pause: Allow it to pass over this many, however long that is.
            units: A name, or a list of names. By default those that `table` lists, or else all, without
                those that have left.
            unavailable: The units whose levers cannot act in these rounds.
            controls: Those that are known, for all that is asked for. They need not be told again.
            table: A file or a data frame with any of the controls and the column "available". Its rows are
                for one unit or round if it has a column for them, and otherwise for all.
            decimal: "." or ",", if the file leaves it open.
            dayfirst: Whether 01/02/2027 is in February, if the file leaves it open.
            sheet: The sheet of a workbook.
            encoding: The encoding of a text file.
            executor: Where the pooled policy plans the units, such as a Dask client. The actions are the
                same.

        Returns:
            A row for each round: its number, its time if there are dates, and the levers. With units, a row
            for each unit too, which also says whether it is held out and whether it is available.

        Raises:
            InputError: If `at` is outside the study, was skipped, or is further ahead than `skip` and `pause`
                allow, if a unit is unknown or has left, or if a policy of your own is needed and was not
                given.
            LimitError: If over 10,000 rounds, or a million actions, are asked for.
        """
        if (count := as_count("rounds", rounds, 1)) > MAX_ASKED:
            raise LimitError(f"One ask gives at most {MAX_ASKED:,} rounds, but {count:,} are wanted.")
        if executor is not None:
            from latent_bandits.base.executors import as_executor

            executor = as_executor(executor)
        settings, roster = (
            self.settings,
            self._roster(exact_names(units, unavailable) if table is None else None),
        )
        first = None if at is None else settings.round_of(at)
        names = None if units is None else roster.names_of(settings.columns.unit, units)
        dialect = Dialect.of(decimal, sheet, encoding, dayfirst)
        conditions = Conditions() if table is None else Conditions.read(settings, roster, table, dialect)
        conditions = conditions.with_arguments(
            settings, controls or {}, roster.names_of(settings.columns.unit, unavailable)
        )
        request = AskRequest(first, count, skip, as_count("pause", pause), conditions, names, executor)
        narrow_to(self.path, table)
        issued = issue(self._file, self._policy, request)
        return actions_frame(settings, issued, self._roster() if names is None else roster)

    @_under_current_settings
    def withdraw(self, at: When) -> int:
        """Take back the rounds from `at` on, which were issued and never played. They can be asked for again.

        Args:
            at: The first round to take back, as a number or a date. It may be one that was skipped.

        Returns:
            How many rounds were taken back, over all units.

        Raises:
            InputError: If one of them has a reward or was told as played.
        """
        first = self.settings.round_of(at)
        with self._file.ledger(writing=True) as ledger:
            if played := ledger.last_played(first, tuple(self.settings.rest().tolist())):
                raise InputError(
                    f"Nothing was withdrawn, since {self.settings.label(played.number, played.series)} has a "
                    "reward or was told as played. Only the rounds after it can be withdrawn."
                )
            if self.settings.shared_budget is not None:
                ledger.add_spent(-float(ledger.panel(self.settings, None, first).spends(self.settings).sum()))
            amendments = (
                own.model_copy(update={"round": min(own.round, first)}) for own in self.settings.amendments
            )
            if self.settings.period_of(first) < len(self.settings.amendments):
                ledger.put_settings(self.settings.model_copy(update={"amendments": tuple(amendments)}))
            return ledger.withdraw(first)

    @_under_current_settings
    def tell(
        self,
        at: When,
        reward: entries.Rewards = None,
        *,
        units: Names | None = None,
        action: Mapping[str, object] | None = None,
        controls: Mapping[str, float | str] | None = None,
        available: bool = True,
        correct: bool = False,
        confirm: bool = False,
    ) -> Receipt:
        """Record what happened in a round, in any order and however late. It is on disk when this returns.

        Args:
            at: The round, as a number or a date.
            reward: Before costs. For a list of units, one for all or one for each. A dict, or a pandas
                series that is indexed by units, names them itself.
            units: In a study with units, the name of one, or a list of names.
            action: The levers that were not played as issued, with their real values.
            controls: The round's controls, by name.
            available: False if the units' levers could not act after all, so that they were off.
            correct: Replace values that were told before. The old ones stay in `corrections`.
            confirm: The reward, told now or before, is real and is to be learnt from, however far out it is.

        Returns:
            How many rounds were new, corrected or already known.

        Raises:
            InputError: If it contradicts what was told before, the round has no action or lacks a control,
                or a unit or an arm is unknown.
        """
        settings, number = self.settings, self.settings.round_of(at)
        settings.check_availability([available])
        told = [
            entries.told_round(
                settings, series, number, own, action or {}, controls or {}, bool(available), bool(confirm)
            )
            for series, own in entries.rewards_by_series(settings, self._roster(), units, reward)
        ]
        return self._told(told, [], correct=correct, sheet=False)

    @_under_current_settings
    def tell_table(
        self,
        source: Source,
        *,
        correct: bool = False,
        confirm: bool = False,
        decimal: str | None = None,
        dayfirst: bool | None = None,
        sheet: str | None = None,
        encoding: str | None = None,
    ) -> Receipt:
        """`tell` each row of a file or a data frame: all of them, or none.

        It has the column "round" or the time column, the reward, the controls, and perhaps all the levers.
        In a study with units it has their column too.

        Args:
            source: A path or a data frame.
            correct: Replace values that were told before.
            confirm: The rewards of all its rounds are real. It need not repeat those that were told before.
            decimal: "." or ",", if the file leaves it open.
            dayfirst: Whether 01/02/2027 is in February, if the file leaves it open.
            sheet: The sheet of a workbook.
            encoding: The encoding of a text file.

        Returns:
            How many rounds were new, corrected or already known.

        Raises:
            InputError: If the table cannot be read, or `tell` would refuse a row.
        """
        dialect = Dialect.of(decimal, sheet, encoding, dayfirst)
        told, notes = entries.told_table(self.settings, self._roster(), source, dialect, bool(confirm))
        narrow_to(self.path, source)
        return self._told(told, notes, correct=correct, sheet=True)

    @_under_current_settings
    def add_log(
        self,
        source: Source,
        *,
        time: str | None = None,
        unit: str | None = None,
        correct: bool = False,
        decimal: str | None = None,
        dayfirst: bool | None = None,
        sheet: str | None = None,
        encoding: str | None = None,
    ) -> Receipt:
        """Learn from earlier rounds too. The log has the study's levers, reward and controls.

        Args:
            source: A path or a data frame.
            time: Its time column, by default the study's. A study with dates needs one.
            unit: A column that separates trajectories, such as stores, which share the study's response.
                By default that of a study with units, where a dated log becomes each unit's own past.
            correct: Replace the values of dated rounds that an earlier log gave.
            decimal: "." or ",", if the file leaves it open.
            dayfirst: Whether 01/02/2027 is in February, if the file leaves it open.
            sheet: The sheet of a workbook.
            encoding: The encoding of a text file.

        Returns:
            How many rounds were new, corrected or already known.

        Raises:
            InputError: If the log cannot be read, does not fit the study's dates, contradicts another, or
                shows that the costs need a `value`.
            LimitError: If it has over 200,000 rows.
        """
        from latent_bandits.study.asking.agents import fitted_warm_up

        dialect = Dialect.of(decimal, sheet, encoding, dayfirst)
        with self._file.ledger() as ledger:
            roster, series = ledger.roster(), ledger.series()
            earlier = [] if self.settings.stepwise and self.settings.clock else ledger.all_rounds()
        logged, notes = logged_rounds(self.settings, source, dialect, time, unit, roster, series)
        for refusal in unpaid_costs(self.settings, PanelData.of(self.settings, logged)):
            raise InputError(f"The log was not added. {refusal}")
        if self.settings.clock is None:
            logged = counted_once(as_own_series(self.settings, logged, earlier), earlier, notes)
        rounds = {(known.series, known.number): known for known in [*earlier, *logged]}
        # The fit is slow, so it comes before the lock.
        in_order = sorted(
            rounds.values(), key=lambda known: (known.series == OWN, known.series, known.number)
        )
        warm_up = None if self.settings.stepwise else fitted_warm_up(self.settings, in_order)
        narrow_to(self.path, source)
        with self._file.ledger(writing=True) as ledger:
            receipt = record(ledger, self.settings, logged, notes, correct=correct)
            if warm_up and (receipt.new or receipt.corrected):
                ledger.set_warm_up(warm_up)
            return receipt

    @_under_current_settings
    def status(self) -> "Status":
        """How far the study is, which rewards it waits for, and how long it expects to explore.

        Returns:
            The counts, with `summary` to say them in words, and `notices` of what deserves a look. With units
            it has the `lift` over those that are held out.
        """
        from latent_bandits.study.monitoring.status import status_of

        return status_of(self._file, self._policy)

    @_under_current_settings
    def to_frame(self, *, logs: bool = False) -> pd.DataFrame:
        """A row for each round: its action as played, its controls and its reward.

        With units or the pooled policy it also says whether the levers were available, what was issued, and
        with which probability. With units it says which are held out, and once the study is
        amended, which settings held.

        Args:
            logs: Include the rounds of added logs.

        Returns:
            The rounds in time order.
        """
        with self._file.ledger() as ledger:
            panel, roster = ledger.panel(self.settings), ledger.roster()
        return rounds_frame(self.settings, panel if logs else panel[panel.own(self.settings)], roster)

    @_under_current_settings
    def corrections(self) -> pd.DataFrame:
        """Every value that a correction replaced.

        Returns:
            A row for each, oldest first: when it was made, the round, the column, the old value and the new.
        """
        with self._file.ledger() as ledger:
            return corrections_frame(ledger.corrections())

    def export(self, path: PathLike, *, logs: bool = False) -> None:
        """Write `to_frame` as CSV, TSV, xlsx or Parquet. With rewards filled in, `tell_table` reads it.

        Args:
            path: The file, whose suffix gives its kind.
            logs: Include the rounds of added logs.

        Raises:
            InputError: If the suffix is unknown, or the file cannot be written or is the study itself.
        """
        if same_file(path, self.path):
            raise InputError(f"Cannot export to {path}: it is the study itself. Choose another name.")
        write_table(self.to_frame(logs=logs), path, Readers.of(self.path))

    @_under_current_settings
    def model(self) -> "Model | None":
        """The model of the rounds so far, logs included and before costs.

        Returns:
            What `learn` would give, or None while the rounds are too few.
        """
        from latent_bandits.study.learning.pooled_fit import model_of_study

        with self._file.ledger() as ledger:
            panel = ledger.panel(self.settings)
        model = model_of_study(self.settings, panel)
        return model and replace(model, fit=replace(model.fit, readers=Readers.of(self.path)))

    def __repr__(self) -> str:
        return f"Study({str(self.path)!r}, policy={self.settings.policy!r})"

    def _roster(self, names: list[str] | None = None) -> Roster:
        """The units that a user can name. If all of `names` are units, no others are read."""
        if self.settings.columns.unit is None:
            return Roster([])
        with self._file.ledger() as ledger:
            some = ledger.roster(names)
            return some if names is None or len(some.units) == len(set(names)) else ledger.roster()

    def _told(self, told: list[Round], notes: list[str], *, correct: bool, sheet: bool) -> Receipt:
        with self._file.ledger(writing=True) as ledger:
            receipt = record(ledger, self.settings, told, notes, correct=correct, sheet=sheet)
            if not (receipt.new or receipt.corrected) or all(known.reward is None for known in told):
                return receipt
            # Read now, so that no lock can fail a tell that is already stored.
            panel, whole = watched(ledger, self.settings, told)
        return replace(
            receipt, notes=(*receipt.notes, *notices_of_tell(self.settings, panel, told, whole=whole))
        )


def _joined(
    ledger: Ledger, settings: StudySettings, cells: Column, rules: Sequence[Rule], rejoin: bool
) -> Membership:
    joined = membership.join(ledger, settings, cells, rules, rejoin=rejoin)
    if joined.changed:
        check_budget(ledger, settings)
    return joined
