"""Seeded fits and schedules, which a change that is meant to keep results must reproduce.

After a change that is meant to move them, `python -m tests.kept_outputs` writes them again.
"""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import latent_bandits as lb
from tests.advice.stores import COLUMNS, future_of, store_log

KEPT = Path(__file__).with_suffix(".json")
SHOP = Path(__file__).parent.parent / "examples" / "promotions-simulated.csv"


@cache
def shop():
    return lb.learn(SHOP, actions=["email", "banner", "coupon"], reward="sales", time="date")


@cache
def stores():
    return lb.learn(store_log(3, 200), unit="store", **COLUMNS)


@cache
def media():
    rng = np.random.default_rng(1)
    spends = rng.integers(5, size=(160, 2)) * 25.0
    effect = lfilter([0.5], [1, -0.5], spends / (spends + 40), axis=0) @ [120, 60]
    sales = 500 + 60 * np.sin(np.arange(160) * 2 * np.pi / 52) + effect + rng.normal(0, 8, 160)
    log = pd.DataFrame(spends, columns=["tv", "web"]).assign(
        sales=sales, week=pd.date_range("2024-01-01", periods=160, freq="7D")
    )
    levers = ["tv", "web"]
    return lb.learn(log, actions=levers, reward="sales", time="week", saturate=levers, positive=levers)


@cache
def messages():
    rng = np.random.default_rng(2)
    free = rng.random(600) < 0.7
    sent = free * rng.integers(2, size=600)
    steps = 50 + sent * (12 - lfilter([0, 8], [1, -0.3], sent)) + rng.normal(0, 3, 600)
    log = pd.DataFrame({"send": sent, "free": free * 1, "steps": steps})
    return lb.learn(log, actions="send", reward="steps", available="free")


def _numbers(table):
    switches = [name for name in table if set(table[name]) <= {"on", "off"}]
    table = table.assign(**{name: (table[name] == "on") * 1 for name in switches})
    return table.select_dtypes("number").to_numpy(float).ravel().tolist()


def _of_fit(fit):
    return {"effects": _numbers(fit.to_frame().head(30)), "scores": [fit.lags, fit.holdout_r2]}


def _of_model(model):
    return _of_fit(model.fit) | {"contributions": _numbers(model.contributions())}


def _of_advice(advice):
    return {"table": _numbers(advice.to_frame()), "gain": list(advice.over_log)}


def _of_arrays(method):
    system, rng = lb.System.paper(), np.random.default_rng(0)
    actions = lb.ActionSet.cube(2).sample(300, rng)
    rewards = system.rewards(actions) + 0.1 * rng.normal(size=300)
    return _of_fit(lb.fit(actions, rewards, method=method, lags=None if method == "bayes" else 4))


CASES = {
    **{f"fit, {name}": lambda name=name: _of_arrays(name) for name in ("bayes", "least-squares", "paper")},
    **{f"learn, {own.__name__}": lambda own=own: _of_model(own()) for own in (shop, stores, media, messages)},
    "advise, shop": lambda: _of_advice(lb.advise(shop(), 21, forecast=True)),
    "advise, shop under rules": lambda: _of_advice(
        lb.advise(shop(), 21, totals={"coupon": 4}, min_gap={"email": 3})
    ),
    "advise, one store": lambda: _of_advice(lb.advise(stores(), 14, unit="2", costs={"promo": 500})),
    "advise, a calendar": lambda: _of_advice(
        lb.advise(stores(), 14, unit="1", calendar=future_of(store_log(3, 200), 14))
    ),
    "advise, all stores": lambda: _of_advice(lb.advise(stores(), 14, all_units=True, total_budget=12)),
    "advise, media": lambda: _of_advice(lb.advise(media(), 8, total_budget=500, forecast=True)),
    "advise, messages": lambda: _of_advice(lb.advise(messages(), 12, forecast=True)),
    "what if": lambda: {
        "table": _numbers(lb.what_if(stores(), future_of(store_log(3, 200), 7).assign(promo=1)).to_frame())
    },
}

if __name__ == "__main__":
    lines = [f"{json.dumps(name)}: {json.dumps(case())}" for name, case in CASES.items()]
    KEPT.write_text("{\n" + ",\n".join(lines) + "\n}\n")
