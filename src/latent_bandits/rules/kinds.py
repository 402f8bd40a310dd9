"""Each rule that spans rounds, stated once. Keywords, flags, rules files and studies all come from here.

The command line reads this to build its help, so the constraints are imported only when one is made.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import latent_bandits as lb

if TYPE_CHECKING:
    from latent_bandits.base.arrays import Floats


TOTAL_BUDGET, UNIT_BUDGET = "total_budget", "unit_budget"


@dataclass(frozen=True)
class Subject:
    """What a rule is about: one lever, or what all of them cost.

    Attributes:
        off: The lever is on when it is above this.
        has_runs: Another rule sets the length of its runs, so a gap is from one run to the next.
        open_ended: More rounds will follow, in which a run can be finished.
    """

    weights: "Floats"
    lever: int = 0
    off: float = 0.0
    has_runs: bool = False
    open_ended: bool = False


@dataclass(frozen=True)
class RuleKind:
    """All that sets one kind of rule apart from the others.

    Attributes:
        numbers: What a rule has: an `amount`, some `rounds`, or both.
        words: Describes a rule, from its lever and its numbers.
        build: Makes its constraint, from a `Subject` and its numbers.
        by_lever: A rule is about one lever. Otherwise it is about the costs.
        is_shared: All units share it. Each keeps any other rule by itself.
        is_total: It limits a sum over all rounds.
        limits_steps: It limits a lever's move from one round to the next.
        sets_runs: It sets how long a lever stays on.
        holds_on: It may forbid turning the lever off.
        rest: From its rounds, how long the lever must be off until what came before no longer counts.
    """

    numbers: tuple[str, ...]
    meaning: str
    example: str
    words: str
    build: Callable[..., "lb.Constraint"]
    by_lever: bool = True
    is_shared: bool = False
    is_total: bool = False
    limits_steps: bool = False
    sets_runs: bool = False
    holds_on: bool = False
    rest: Callable[[int], int] = lambda rounds: 0


RULE_KINDS = {
    TOTAL_BUDGET: RuleKind(
        ("amount",),
        "The most that all rounds of all units may cost. Without costs, the most that all levers may sum to",
        "30000",
        "a total budget of {amount}",
        lambda on, most: lb.Total(on.weights, at_most=most),
        by_lever=False,
        is_shared=True,
        is_total=True,
    ),
    UNIT_BUDGET: RuleKind(
        ("amount",),
        "The same for each unit by itself",
        "500",
        "a budget of {amount} for each unit",
        lambda on, most: lb.Total(on.weights, at_most=most),
        by_lever=False,
        is_total=True,
    ),
    "totals": RuleKind(
        ("amount",),
        "The most that a lever may sum to over all rounds",
        "promo=30",
        "{lever} at most {amount} in all",
        lambda on, most: lb.Total(on.weights, at_most=most),
        is_total=True,
    ),
    "per_window": RuleKind(
        ("amount", "rounds"),
        "The most that a lever may sum to in any so many rounds running",
        "send=3/7",
        "{lever} at most {amount} in any {rounds}",
        lambda on, most, rounds: lb.Window(on.weights, rounds, at_most=most, lenient=True),
        rest=lambda rounds: rounds,
    ),
    "min_gap": RuleKind(
        ("rounds",),
        "The fewest rounds from one use of a lever to the next",
        "coupon=14",
        "uses of {lever} at least {rounds} apart",
        lambda on, rounds: lb.MinGap(on.lever, rounds, off=on.off, between_runs=on.has_runs),
        rest=lambda rounds: rounds,
    ),
    "min_run": RuleKind(
        ("rounds",),
        "The fewest rounds for which a lever stays on",
        "tv=2",
        "{lever} on for at least {rounds} running",
        lambda on, rounds: lb.MinRun(on.lever, rounds, off=on.off, open_ended=on.open_ended),
        sets_runs=True,
        holds_on=True,
    ),
    "max_run": RuleKind(
        ("rounds",),
        "The most rounds for which a lever stays on",
        "promo=5",
        "{lever} on for at most {rounds} running",
        lambda on, rounds: lb.MaxRun(on.lever, rounds, off=on.off),
        sets_runs=True,
        rest=lambda rounds: 1,
    ),
    "max_step": RuleKind(
        ("amount",),
        "The most that a lever may move from one round to the next",
        "price=0.5",
        "{lever} moves by at most {amount} a {noun}",
        lambda on, size: lb.MaxStep(on.lever, size),
        limits_steps=True,
        holds_on=True,
    ),
}


# A study or an experiment cannot promise to reach an amount, so only plans take these too.
PLAN_RULE_KINDS = RULE_KINDS | {
    "at_least": RuleKind(
        ("amount",),
        "The least that a lever must sum to over all rounds",
        "tv=50000",
        "{lever} at least {amount} in all",
        lambda on, least: lb.Total(on.weights, at_least=least),
        is_total=True,
    ),
}
