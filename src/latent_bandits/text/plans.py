"""What a user is told of a schedule, be it planned or their own. A `noun` is what a round is called."""

import math
import shlex
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from latent_bandits.base.arrays import Bools, Floats, Ints
from latent_bandits.base.formatting import amount, count, estimate, in_words, known, likely, percent, span
from latent_bandits.base.intervals import LEVEL, Interval

AS_IN_LOG = "going on as in the log"


class Aim(NamedTuple):
    """What gains are counted in, and whether less of it is better."""

    noun: str
    minimises: bool

    @property
    def verb(self) -> str:
        return "give" if self.minimises else "earn"

    def describe(self, gain: Interval) -> str:
        """Such as "120 more sales (90% interval of the gain: 95 to 145)"."""
        direction = "more" if (gain.estimate >= 0) != self.minimises else "less"
        margin = min((gain.high - gain.low) / 2, 10 * abs(gain.estimate))
        size = f"{known(abs(gain.estimate), margin if np.isfinite(gain.low) else 0)} {direction} {self.noun}"
        if np.isinf(gain.low):
            return f"{size} (not to be relied on)"
        return f"{size} ({LEVEL:.0%} interval of the gain: {span(gain)})"


# Summaries

NOTHING_TO_PLAN = "There is nothing to plan, as the horizon is 0."
NO_CONSTANT = "none keeps the rules, so the even schedule stands in"
_UNFOUNDED = "No gain can be promised: see the warnings. The schedule is only what the fitted model favours"


def fair_summary(
    aim: Aim,
    rounds: int,
    noun: str,
    over_even: Interval,
    over_log: Interval,
    *,
    units: int | None = None,
    ruled: bool = True,
    shared: bool = False,
) -> str:
    """Against the same amounts spread evenly. A plan of all `units` may have `shared` a budget."""
    if math.isinf(over_log.low):
        return f"{_UNFOUNDED}."
    subject = f"Over {count(rounds, noun)} the schedule"
    subject += "" if units is None else f" for {count(units, 'unit')}"
    doubt = "No gain can be promised. " * (max(over_even.low, over_log.low) <= 0 < over_log.high)
    against_log = f"{aim.describe(over_log)} than {AS_IN_LOG}"
    against_log += ", within the same rules" * ruled + " and each unit's share of the budget" * shared
    if not any(over_even):
        return f"{doubt}{subject} spreads each lever evenly, and is expected to {aim.verb} {against_log}."
    against_even = f"{aim.describe(over_even)} than the same amounts spread evenly"
    return f"{doubt}{subject} is expected to {aim.verb} {against_even}, and {against_log}."


def unfounded_summary(constant: str) -> str:
    return f"{_UNFOUNDED}, and as far as the log can show, a constant action is as good ({constant})."


def constant_summary(
    aim: Aim,
    rounds: int,
    noun: str,
    constant: str,
    over_constant: Interval,
    over_log: Interval,
    *,
    as_good: bool,
) -> str:
    """Against the best `constant` action, which may be `as_good`."""
    against_log = f"{aim.describe(over_log)} than {AS_IN_LOG}"
    if max(over_log.low, over_constant.low) <= 0 < over_log.high:
        return (
            f"No gain can be promised over {count(rounds, noun)}. The schedule is expected to {aim.verb} "
            f"{against_log}, and as far as the log can show, a constant action is as good ({constant})."
        )
    expected = f"Over {count(rounds, noun)} the schedule is expected to {aim.verb}"
    if as_good:
        return (
            f"A constant action is as good, as far as the log can show: {constant}. {expected} {against_log}."
        )
    return (
        f"{expected} {aim.describe(over_constant)} than the best constant action ({constant}), and "
        f"{against_log}."
    )


def partial_constant(action: str, *, by_weekday: bool) -> str:
    return f"{action}, on the weekdays that the log supports" if by_weekday else f"{action}, where it is free"


def as_good(constant: str | None) -> str:
    """Of a `constant` action, or without one, of the even schedule."""
    rival = (
        "Spreading the same amounts as evenly as the rules allow"
        if constant is None
        else f"One action throughout ({constant})"
    )
    return f"{rival} is as good, as far as the log can show."


def budget_use(
    aim: Aim, label: str, limit: float, spent: float, marginal: Interval | None, capped: Sequence[str]
) -> str:
    """`marginal` is None if the limit does not bind, and the `capped` levers are at their highest level."""
    worth = "The plan needs no more, so a higher limit would gain nothing."
    if capped:
        worth = (
            f"The plan uses no more only because it stops at the highest level of "
            f"{in_words(capped)}, which by default is at the edge of the log's range. To see what more "
            "would gain, allow higher levels."
        )
    if spent > 0.999 * limit > 0:
        worth = "That is all of it."
    if marginal is not None:
        size = f"{estimate(marginal)} {'less ' * aim.minimises}{aim.noun}"
        doubt = f"likely {span(marginal)}" if math.isfinite(marginal.low) else "not to be relied on"
        worth = f"Raising it by 1 would {aim.verb} about {size} after any costs ({doubt})."
        worth = worth if any(marginal) else "Raising it alone would gain nothing."
    return f"Of {label}, {limit:,.10g}, it uses {round(spent, 2):,.10g}. {worth}"


# The headline's figures: each is a label, a value and a remark

NO_UPLIFT = ("Uplift", "None promised", "No action is advised.")


def spend_figure(spend: float | None, free: Sequence[str], *, costs: bool) -> tuple[str, str, str]:
    """The `free` levers have no cost."""
    if spend is None:
        return "Spend", "Not counted", "No costs were given, so the levers count as free."
    remark = "The levers at your costs." if costs else "The sum of the levers."
    if costs and free:
        remark += f" That leaves out {in_words(free, most=6)}, for which no cost was given."
    return "Spend", amount(spend, digits=4), remark


def forecast_figure(reward: str, forecast: Interval, unknown: Sequence[str]) -> tuple[str, str, str]:
    """The `unknown` controls are those that no calendar gives."""
    remark = f"Likely {span(forecast)}." if math.isfinite(forecast.low) else "Its error is unknown."
    if unknown:
        remark += f" It takes {in_words(unknown, most=6)} to be as usual. For a closer one, give --calendar."
    return f"Forecast of {reward}", estimate(forecast), remark


def uplift_figure(
    aim: Aim, gain: Interval, uplift: Interval | None, within_rules: Interval | None, *, costs: bool
) -> tuple[str, str, str]:
    rival = f"{aim.noun}{' after costs' * costs}, against {AS_IN_LOG}"
    label = "Reduction" if aim.minimises else "Uplift"
    ruled = ""
    if within_rules is not None:
        ruled = f" If that too kept to your rules, the gain would be {estimate(within_rules, signed=True)}."
    if not any(gain):
        return label, "None", f"The model values it the same as {AS_IN_LOG}.{ruled}"
    if uplift is None:
        return label, estimate(gain, signed=True), f"In {rival}. Likely {span(gain)}.{ruled}"
    middle, low, high = (percent(share, signed=True) for share in uplift)
    return label, middle, f"In {rival}: {estimate(gain, signed=True)}. Likely {low} to {high}.{ruled}"


# Instructions

NO_ACTION = "Do not change anything on the strength of this log. Run a randomised experiment first."
UNTIL_TESTED = "Until then, the schedule shows only what the fitted model favours."
_LONGEST_PERIOD, _LEAST_TURNS = 14, 3


def what_to_test(lever: str, size: tuple[int, int, int, float] | None, noun: str, *, first: bool) -> str:
    """`size` has the experiment's rounds, units, rounds of a block and lift, if it could be sized."""
    opening = (
        f"Test {lever} first" if first else f"A bolder plan might gain much more. To settle it, test {lever}"
    )
    if size is None:
        return f"{opening}: let chance choose it for a while, then fit again and name it in --randomised."
    rounds, units, block, lift = size
    where = f" in {units:,} units" * (units > 1)
    return (
        f"{opening}: let a coin choose its level, in blocks of {count(block, noun)}, for "
        f"{count(rounds, noun)}{where}. "
        f"The command design gives that schedule, with --actions {shlex.quote(lever)} --lift {lift:g}."
    )


class Instructions(NamedTuple):
    """A sentence for each kind of column. Every array has a row for each unit and a column for each round.

    Attributes:
        weekdays: Places in `day_names`. They are read only if a round is a day.
        whole: Whether the rounds are the whole schedule, and not just its start.
    """

    noun: str
    weekdays: Ints
    day_names: Sequence[str]
    whole: bool

    @property
    def _everywhere(self) -> str:
        return " in every unit" * (len(self.weekdays) > 1)

    def switch(self, name: str, on: Bools, longest: int) -> str:
        """`longest` is the most rounds running that it is on."""
        if not on.any():
            return f"Do not run {name}."
        if when := self._regularly(on):
            return f"Run {name} {when}{self._everywhere}."
        runs = "never twice running" if longest == 1 else f"for up to {longest:,} running"
        return f"Run {name} {self._how_often(on)}, {runs}, as the calendar shows."

    def arms(self, name: str, labels: tuple[str, ...], chosen: Bools) -> str:
        used = [arm for arm in np.argsort(-chosen.sum(axis=(0, 1)), kind="stable") if chosen[..., arm].any()]
        parts = [
            f"{labels[arm]} {self._regularly(chosen[..., arm]) or self._how_often(chosen[..., arm])}"
            for arm in used
        ]
        return f"For {name}, choose {in_words(parts)}."

    def number(self, name: str, values: Floats, usual: float) -> str:
        low, high = (amount(end, digits=4) for end in (values.min(), values.max()))
        before = f"The log's average is {amount(usual)}."
        if not np.ptp(values):
            return f"Hold {name} at {low} every {self.noun}{self._everywhere}. {before}"
        return (
            f"Set {name} to {amount(values.mean())} on average, moving between {low} and {high} as the "
            f"calendar shows. {before}"
        )

    def _regularly(self, on: Bools) -> str:
        """Empty unless one simple pattern holds throughout."""
        if on.all():
            return f"every {self.noun}"
        if self.noun == "day" and on.shape[1] >= 14:
            days = self.weekdays.ravel()
            chosen = np.unique(days[on.ravel()])
            if (np.isin(days, chosen) == on.ravel()).all():
                names = [self.day_names[day] for day in chosen]
                unbroken = len(names) > 2 and np.ptp(chosen) == len(names) - 1
                return (
                    f"every week from {names[0]} to {names[-1]}" if unbroken else f"every {in_words(names)}"
                )
        if (on == on[0]).all() and len(uses := np.flatnonzero(on[0])) >= _LEAST_TURNS:
            step = int(uses[1] - uses[0])
            if step <= _LONGEST_PERIOD and np.array_equal(uses, np.arange(uses[0] % step, on.shape[1], step)):
                return f"once every {count(step, self.noun)}, starting with {self.noun} {uses[0] + 1}"
        return ""

    def _how_often(self, on: Bools) -> str:
        counts, preposition = on.sum(axis=1), "on" if self.noun == "day" else "in"
        if not self.whole:
            return f"{preposition} {percent(float(on.mean()))} of the {self.noun}s"
        rounds = count(on.shape[1], self.noun)
        if not np.ptp(counts):
            return f"{preposition} {counts[0]:,} of the {rounds}{self._everywhere}"
        return (
            f"{preposition} {counts.mean():,.0f} of the {rounds} in an average unit "
            f"(from {counts.min():,} to {counts.max():,})"
        )


# What a plan keeps to

HELD = "levers keep their value on weekdays on which the log never varied them, unless you give their levels"
CLOSED = "levers are off in closed rounds, unless the calendar sets them"


def as_in_log(rule: str) -> str:
    return f"{rule}, as in the log, unless caution is 0"


def usual_price(lever: str, low: float, high: float, rounds: str) -> str:
    return (
        f"{lever} averages {amount(low, digits=4)} to {amount(high, digits=4)}, as over any {rounds} "
        "of the log, "
        "since a price that chance did not choose may have followed demand"
    )


def cautious(bold: float, gain: float) -> str:
    alike = bold <= gain or amount(bold) == amount(gain)
    more = "about as much" if alike else f"{amount(bold)} and not {amount(gain)}"
    return (
        f"The plan is cautious. The bold one, with caution 0, is expected to gain {more}, but is less sure "
        "to. The bound is on the expected value of any plan."
    )


def least_goal(reward: str) -> str:
    return f"as little {reward} as can be"


def valued_goal(reward: str, value: float, *, minimise: bool) -> str:
    if minimise:
        return f"cost is {value:g} × {reward}, plus that of the levers"
    return f"profit is {value:g} × {reward}, less any costs"


def priced_goal(reward: str, price: str, cost: float) -> str:
    return f"profit is ({price} - {cost:g}) × {reward}"


def common_choices(lines: Sequence[str], totals: Mapping[str, bool], *, others: bool) -> list[str]:
    """`totals` says of each line on a total whether the units share it. They may have `others` too."""
    scopes = {line: " between all units" if shared else " for each unit" for line, shared in totals.items()}
    own = ["other levels and fixed entries are each unit's own"] * others
    return [*(line + scopes.get(line, "") for line in lines), *own]


def repeats(beyond: int, every: int) -> str:
    return f"Beyond {beyond:,} rounds, the plan repeats every {every} and has no bound."


# Warnings


_IN_DOUBT = "That part of its gain is not promised."


def unit_by_default(unit: str, units: int) -> str:
    return f"This is for {unit} alone, of the log's {units:,} units. To choose one, give --unit."


ALL_UNITS = "To plan them all, give --all-units."


def outside_range(lever: str, level: float, low: float, high: float) -> str:
    return (
        f"{lever} = {level:g} is outside what the log covered ({low:g} to {high:g}), so its effect "
        "there is a "
        f"guess. {_IN_DOUBT}"
    )


def untried_weekdays(lever: str, days: Sequence[str], subject: str) -> str:
    return f"The log never varies {lever} on a {_either(days)}, but the {subject} does. {_IN_DOUBT}"


def held_weekdays(lever: str, days: Sequence[str]) -> str:
    return (
        f"The log never varies {lever} on a {_either(days)}, so the plan does not either. To allow it, give "
        f"levels for {lever}."
    )


def _either(days: Sequence[str]) -> str:
    return " or ".join(in_words(days).rsplit(" and ", 1))


def changed_sum(levers: Sequence[str], subject: str) -> str:
    return (
        f"The log never changes the sum of {in_words(levers)}, but the {subject} does. So no gain is "
        "promised."
    )


def untried_runs(lever: str, shortest: int | None, longest: int | None, noun: str, subject: str) -> str:
    limits = [
        f"{words} {count(size, noun)}"
        for words, size in (("at least", shortest), ("at most", longest))
        if size
    ]
    lengths = count(shortest, noun) if shortest and shortest == longest else " and ".join(limits)
    return (
        f"The log only ever runs {lever} for {lengths} at a time, and the {subject} does not. Its effect "
        "there is a guess."
    )


def between_levels(lever: str, level: float) -> str:
    return (
        f"{lever} = {level:g} lies between the two levels that the log covered, so its effect there is a "
        "straight-line guess."
    )


def at_the_edge(lever: str, level: float, side: str) -> str:
    return (
        f"The plan often has {lever} at {amount(level, digits=4)}, the {side} level that the log "
        "supports. Past "
        "that edge of its range a level may be better still, but the log cannot tell."
    )


def never_played(action: str) -> str:
    return f"The plan goes outside what the log covered, which never played {action}."


def calendar_elsewhere(first: str, last: str, *, by_unit: bool) -> str:
    return f"No row of the calendar is for {'this unit and ' * by_unit}the plan's rounds, {first} to {last}."


def late_calendar(skipped: int) -> str:
    return (
        f"The calendar starts {count(skipped, 'round')} after the log's next, as does the plan. "
        "The rounds between are taken to be usual ones, and count as off towards the rules."
    )


def control_far_outside(control: str, value: float, low: float, high: float) -> str:
    return (
        f"The calendar has {control} = {value:g}, far outside what "
        f"the log covered ({low:g} to {high:g}), so the forecast for such rounds is a guess."
    )


def newly_open(days: Sequence[str]) -> str:
    return f"The calendar opens on {in_words(days)}, unlike the log, so that forecast is a guess."


def overruled(rounds: int, example: str) -> str:
    return (
        f"The calendar sets a lever in {count(rounds, 'round')} that it marks as not "
        f"available, such as {example}. The levers stay off there."
    )


def warnings_of_units(whose: Mapping[str, Sequence[str]], units: int, most: int) -> list[str]:
    """`whose` has the units of each warning. Those that concern the most come first."""
    lines = [
        line if len(own) == units else f"For {count(len(own), 'unit')}, such as {own[0]}: {line}"
        for line, own in sorted(whose.items(), key=lambda pair: -len(pair[1]))
    ]
    more = [f"Other warnings concern fewer units ({len(lines) - most:,}). Plan one to see its own."]
    return lines[:most] + more * (len(lines) > most)


# Schedules of the user's own

CALENDAR_BROKEN = "what the calendar has decided: broken"
STARTS_WITHIN_LOG = "It starts within the log, so its first row is taken for the round after the log's last."


def total_forecast(name: str, reward: str, total: Interval, cost: float) -> str:
    spend = f", at a cost of {amount(cost, digits=4)}" * bool(cost)
    return f"{name}: the forecast of {reward} is {likely(total)} in all{spend}."


def against(aim: Aim, gain: Interval, name: str, other: str, *, costs: bool) -> str:
    return f"{name} would {aim.verb} {aim.describe(gain)} than {other}{', after costs' * costs}."


def not_compared(first: str, second: str) -> str:
    return f"{first} and {second} are for other units or numbers of rounds, so they are not compared."


def breaks_rules(name: str) -> str:
    return f"{name} breaks your rules."


def broken_for(rule: str, units: Sequence[str]) -> str:
    return f"{rule} for {in_words(units, most=6)}"


AGREED = "what all units do with the levers that they share"
SPENDS_ALL = "the whole budget is spent"


def cannot_spend(most: float) -> str:
    return f"The allowed levels can spend only {most:,.10g}. Allow higher levels, or leave out spend_all."


def least_return(hurdle: float) -> str:
    return f"spending stops where the next unit returns less than {hurdle:g}"


def paid_once(levers: Sequence[str]) -> str:
    return f"all units share {in_words(levers)}, and each pays the part by which it gains"


def not_alike(lever: str) -> str:
    return f"all units share {lever}: broken, since it differs between them"


def in_full(budget: str) -> str:
    return f"{budget}, spent in full"
