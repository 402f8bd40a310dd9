"""Some units with the same rules, and their rounds around those that are asked for."""

from collections.abc import Sequence

import numpy as np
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
from latent_bandits.study.telling.membership import rules_of_unit, with_rules

# A control that is not yet known is taken to be the unit's mean over this many rounds.
USUAL_ROUNDS = 28


class Cohort:
    """`panel` has these units' rounds, and `places` says whose each is. `add` takes in those that are issued.

    Attributes:
        actions: Every action that is allowed in a round.
        span: The most rounds that a rule looks back.
    """

    def __init__(
        self,
        settings: StudySettings,
        units: Sequence[Unit],
        panel: PanelData,
        places: Ints,
        asked: range,
        lags: int,
    ) -> None:
        self.settings, self.units, self.actions = settings, units, settings.action_set().vectors
        self._rest, self._panel, self._places = settings.rest(), panel, places
        rules = rules_of_unit(settings, units[0].rules)
        self._constraints = constraints_of(rules, settings.vocabulary, settings.limits.costs, self._rest)
        self.span = 1 + longest_span(rules)
        self._added: list[list[Round]] = [[] for _ in units]

        self._origin = asked.start - max(self.span, lags, USUAL_ROUNDS)
        shape = len(units), asked.stop - self._origin
        self._played = np.full((*shape, len(self._rest)), np.nan)
        self._controls = np.full((*shape, len(settings.columns.controls)), None)
        self._spent, self._began = np.zeros((len(units), len(self._rest))), np.full(len(units), np.inf)
        # The last action that was really played, and its round.
        self._latest, self._latest_round = np.full_like(self._spent, np.nan), np.full(len(units), -np.inf)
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

    def history(self, member: int) -> PanelData:
        """All the rounds of one unit."""
        return PanelData.joined(
            [self._panel[self._places == member], PanelData.of(self.settings, self._added[member])]
        )

    def viability(self, members: Ints, number: int, steps: int) -> Viability:
        """What each may play in round `number`, with its totals for `steps` rounds."""
        histories = self.played(members, number, self.span)
        histories = np.where(np.isnan(histories), self._rest, histories)
        # A lever that cannot be off, such as a price, steps on from where it last was, if anywhere.
        # After a pause that is within its levels, so that one odd value cannot hold the unit up for good.
        latest, paused = self._latest[members], self._latest_round[members, None] < number - 1
        latest = np.where(paused, latest.clip(self.actions.min(axis=0), self.actions.max(axis=0)), latest)
        standing = Standing(
            histories,
            np.where(self._rest == 0, histories[:, -1], latest),
            self._spent[members],
            np.maximum(number - self._began[members], 0),
            np.array([not self.units[member].held_out for member in members]),
            self.rounds_left(number),
        )
        viability = Viability.of(self._constraints, self.actions, standing, steps)
        if len(stuck := members[~viability.viable.any(axis=1)]):
            remedy = "Ask with that unit unavailable, or tell what was played in the round."
            raise InfeasibleError(
                f"Nothing can be issued for {self.settings.label(number, self.units[stuck[0]].name)}: no way "
                f"was found to keep {in_words(list(map(str, self._constraints)))}. "
                + (remedy if np.isfinite(self._began[stuck[0]]) else "Loosen a rule.")
            )
        return viability

    def add(self, members: Ints, issued: Sequence[Round]) -> None:
        """One round, of each of `members`."""
        self._take_in(PanelData.of(self.settings, issued), members)
        for member, known in zip(members, issued, strict=True):
            self._added[member].append(known)

    def _take_in(self, panel: PanelData, places: Ints) -> None:
        steps, own = panel.numbers - self._origin, panel.own(self.settings)
        near = (steps >= 0) & (steps < self._played.shape[1])
        self._played[places[near], steps[near]] = panel.actions[near]
        self._controls[places[near], steps[near]] = panel.controls[near]
        np.add.at(self._spent, places[own], panel.actions[own])
        np.minimum.at(self._began, places[own], panel.numbers[own])
        real = panel.available | (panel.actions != self._rest).any(axis=1)
        self._latest[places[real]], self._latest_round[places[real]] = (
            panel.actions[real],
            panel.numbers[real],
        )


def check_unit_rules(settings: StudySettings, own_rules: Sequence[Rule]) -> None:
    """Whether a new unit could keep the study's rules, with these of its own."""
    unit, nobody = Unit(0, "", True, False, with_rules("[]", own_rules)), np.zeros(0, dtype=np.int64)
    Cohort(settings, [unit], PanelData.of(settings, []), nobody, range(1), 0).viability(np.array([0]), 0, 1)
