"""What `plan` prints for a schedule and for a bare plan, as text and as JSON."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from latent_bandits.cli.terminal import say, say_facts, say_list

if TYPE_CHECKING:
    from latent_bandits import Interval, Model, Plan, Schedule

_SHOWN_ROUNDS = 10


def grave_warnings(model: "Model") -> list[str]:
    return [caveat.text for caveat in model.context.caveats if caveat.grave]


def say_warnings(warnings: Sequence[str], model: "Model") -> None:
    grave = grave_warnings(model)
    say_list("Warnings", [f"GRAVE: {text}" if text in grave else text for text in warnings])


def plan_content(plan: "Plan") -> dict[str, object]:
    return _certificate(plan) | {"action_set": [repr(plan.action_set)], "warnings": plan.notes}


def schedule_content(schedule: "Schedule", own: "Interval | None") -> dict[str, object]:
    gains = {"constant": schedule.over_constant, "log": schedule.over_log, "own": own}
    return {
        "summary": schedule.summary,
        **{f"gain_over_{rival}": gain._asdict() for rival, gain in gains.items() if gain is not None},
        "best_constant": schedule.constant,
        "constant_is_as_good": schedule.constant_is_as_good,
        **_certificate(schedule.plan),
        "action_set": schedule.choices,
        "warnings": schedule.warnings,
        "grave_warnings": grave_warnings(schedule.model),
        "notes": schedule.notes,
    }


def say_plan(plan: "Plan") -> None:
    say_facts(_certificate(plan) | {"gap": f"{plan.gap:.2%}", "action set": repr(plan.action_set)})
    say_list("Warnings", plan.notes)


def say_schedule(schedule: "Schedule", own: "Interval | None") -> None:
    say(schedule.summary)
    if own is not None:
        say(f"It is expected to earn {schedule.describe_gain(own)} than your own schedule.")
    say_warnings(schedule.warnings, schedule.model)
    say_list("Notes", schedule.notes)
    say_list("Action set", schedule.choices)
    if schedule.plan.horizon:
        first = schedule.to_frame().head(_SHOWN_ROUNDS)
        say_list("First rounds", first.to_string(index=False).splitlines(), mark="")
    say("\nIf the fitted model were exact:")
    facts = _certificate(schedule.plan) | {"gap": f"{schedule.plan.gap:.2%}"}
    say_facts(
        facts | ({"upper_bound": "none", "gap": "unknown"} if math.isinf(schedule.plan.upper_bound) else {})
    )


def _certificate(plan: "Plan") -> dict[str, object]:
    return {
        name: getattr(plan, name) for name in ("horizon", "value", "upper_bound", "gap", "optimal", "planner")
    }
