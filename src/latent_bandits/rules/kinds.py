"""Each rule that spans rounds, stated once. Keywords, flags, rules files and studies all come from here.

The command line reads this to build its help, so the constraints are imported only when one is made.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import latent_bandits as lb

if TYPE_CHECKING:
    from latent_bandits.base.arrays import Floats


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
    """`words` describes a rule, from its lever and its numbers: an `amount`, some `rounds`, or both."""

    numbers: tuple[str, ...]
    meaning: str
    example: str
    words: str
    build: Callable[..., "lb.Constraint"]
    by_lever: bool = True


RULE_KINDS = {
    "total_budget": RuleKind(
        ("amount",),
        "The most that all rounds may cost. Without costs, the most that all levers may sum to",
        "30000",
        "a total budget of {amount}",
        lambda on, most: lb.Total(on.weights, at_most=most),
        by_lever=False,
    ),
    "totals": RuleKind(
        ("amount",),
        "The most that a lever may sum to over all rounds",
        "promo=30",
        "{lever} at most {amount} in all",
        lambda on, most: lb.Total(on.weights, at_most=most),
    ),
    "per_window": RuleKind(
        ("amount", "rounds"),
        "The most that a lever may sum to in any so many rounds running",
        "send=3/7",
        "{lever} at most {amount} in any {rounds}",
        lambda on, most, rounds: lb.Window(on.weights, rounds, at_most=most, lenient=True),
    ),
    "min_gap": RuleKind(
        ("rounds",),
        "The fewest rounds from one use of a lever to the next",
        "coupon=14",
        "uses of {lever} at least {rounds} apart",
        lambda on, rounds: lb.MinGap(on.lever, rounds, off=on.off, between_runs=on.has_runs),
    ),
    "min_run": RuleKind(
        ("rounds",),
        "The fewest rounds for which a lever stays on",
        "tv=2",
        "{lever} on for at least {rounds} running",
        lambda on, rounds: lb.MinRun(on.lever, rounds, off=on.off, open_ended=on.open_ended),
    ),
    "max_run": RuleKind(
        ("rounds",),
        "The most rounds for which a lever stays on",
        "promo=5",
        "{lever} on for at most {rounds} running",
        lambda on, rounds: lb.MaxRun(on.lever, rounds, off=on.off),
    ),
    "max_step": RuleKind(
        ("amount",),
        "The most that a lever may move from one round to the next",
        "price=0.5",
        "{lever} moves by at most {amount} a {noun}",
        lambda on, size: lb.MaxStep(on.lever, size),
    ),
}
