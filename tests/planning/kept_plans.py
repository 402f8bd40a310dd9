"""Seeded plans, which a change that is meant to keep results must reproduce.

After a change that is meant to move them, `python -m tests.planning.kept_plans` writes them again.
"""

import json
from pathlib import Path

import numpy as np

import latent_bandits as lb

KEPT = Path(__file__).with_suffix(".json")
SYSTEM = lb.System.random(4, 2, seed=1)
SWITCHES = lb.ActionSet.product([[0, 1], [0, 1]])
MENU = lb.ActionSet.menu([[0, 0], [1, 0], [0.5, 1], [-1, 2]])
RULES = [lb.Total([1, 2], at_most=14), lb.MinGap(0, 3), lb.Window([0, 1], 5, at_most=2)]


def _kept(lags, horizon, **options):
    plan = lb.plan(SYSTEM if lags is None else SYSTEM.response(lags), horizon, seed=3, **options)
    return {
        "planner": plan.planner,
        "actions": plan.sequence.expand(0, 30).ravel().tolist(),
        "figures": [plan.value, plan.upper_bound, plan.baseline],
    }


def _ruled(lags, **options):
    return _kept(lags, 24, action_set=SWITCHES, constraints=RULES, history=[[1, 1]], **options)


CASES = {
    "a short memory": lambda: _kept(4, 10**6),
    "a long memory": lambda: _kept(30, 2000),
    "a gap": lambda: _kept(20, 500, planner="periodic", gap=0.02),
    "a menu with both ends": lambda: _kept(12, 20, action_set=MENU, history=[[1, 0]], after=[0.5, 1]),
    "a linear term": lambda: _kept(3, 30, linear=np.sin(np.arange(60)).reshape(30, 2)),
    "a system": lambda: _kept(None, 300),
    "a system under rules": lambda: _ruled(None),
    "rules and a gap": lambda: _ruled(10, planner=lb.Annealing(0.05), gap=0.05),
    **{
        f"rules, {name}": lambda name=name: _ruled(3, planner=name) for name in ("auto", "exact", "annealing")
    },
    **{
        name: lambda name=name: _kept(5, 8, planner=name)
        for name in ("exact", "periodic", "annealing", "sdp-gw", "sign-iteration", "brute-force")
    },
}

if __name__ == "__main__":
    lines = [f"{json.dumps(name)}: {json.dumps(case())}" for name, case in CASES.items()]
    KEPT.write_text("{\n" + ",\n".join(lines) + "\n}\n")
