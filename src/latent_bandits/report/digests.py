"""The answers as tables of text, rounded to what is known, for the terminal and for reports."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from latent_bandits.advice.headline import Headline
from latent_bandits.base.formatting import amount, estimate, percent, span
from latent_bandits.fitting.backtest_result import Backtest
from latent_bandits.text import plans as text

_PARTS = {
    "now": "at once",
    "later": "later",
    "return": "return on spend",
    "marginal_return": "return on a little more",
    "elasticity": "elasticity",
}
NOTHING = "–"
_METHODS = {"model": "model", "controls": "controls alone", "last_season": "last season", "ridge": "ridge"}


def with_range(interval: Sequence[float]) -> str:
    """Such as "120 (95 to 145)"."""
    if math.isnan(interval[0]):
        return NOTHING
    return f"{estimate(interval)} ({span(interval)})" if math.isfinite(interval[1]) else "cannot be told"


def headline_figures(headline: Headline) -> list[tuple[str, str, str]]:
    """A label, a value and a remark for the spend, the forecast, the uplift and the trust."""
    trust = ("Trust", headline.trust.verdict, headline.trust.reason)
    if not headline.trust.actionable:
        return [text.NO_UPLIFT, trust]
    figures, costs = [], bool(headline.costs)
    if headline.spend is not None or not costs:
        figures.append(text.spend_figure(headline.spend, headline.free, costs=costs))
    if headline.forecast is not None:
        reward = headline.model.context.reward
        figures.append(text.forecast_figure(reward, headline.forecast, headline.unknown_controls))
    return [
        *figures,
        text.uplift_figure(
            headline.goal.aim, headline.gain, headline.uplift, headline.gain_within_rules, costs=costs
        ),
        trust,
    ]


def contributions_digest(table: pd.DataFrame) -> pd.DataFrame:
    """Of `Model.contributions`."""

    def digest(row: Mapping[Any, Any]) -> dict[str, str]:
        share = "cannot be told" if math.isinf(row["low"]) else NOTHING
        cells = {
            "lever": f"{row['lever']}, {row['period']}" if "period" in row else row["lever"],
            "added": with_range([row[name] for name in ("contribution", "low", "high")]),
            "share of the total": percent(row["share"]) if math.isfinite(row["low"]) else share,
        }
        for name, words in _PARTS.items():
            if name == "return" and "spend" in row:
                cells["spend"] = NOTHING if math.isnan(row["spend"]) else amount(row["spend"])
            if name in row:
                cells[words] = with_range([row[name + end] for end in ("", "_low", "_high")])
        return cells

    return pd.DataFrame(map(digest, table.to_dict("records")))


def folds_digest(result: Backtest) -> pd.DataFrame:
    folds = result.folds
    errors = {words: folds[name].map(amount) for name, words in _METHODS.items()}
    return pd.DataFrame(
        {
            "predicted from": folds["start"],
            **errors,
            "within 90% interval": folds["coverage"].map("{:.0%}".format),
            "gain kept by its advice": folds["agreement"].map(
                lambda share: "–" if math.isnan(share) else f"{min(max(share, 0), 1):.0%}"
            ),
        }
    )


def effects_digest(result: Backtest) -> pd.DataFrame:
    """A row for each fit, the placebos last, and a column for each lever."""
    rows: dict[str, dict[str, str]] = {}
    starts = result.folds.set_index("fold")["start"]
    for own in [*result.effects.to_dict("records"), *result.placebos.to_dict("records")]:
        label = f"before {starts[own['fold']]}" if "fold" in own else f"placebo, shifted {own['shift']:,}"
        rows.setdefault(label, {})[own["lever"]] = with_range(
            [own[name] for name in ("effect", "low", "high")]
        )
    return (
        pd.DataFrame.from_dict(rows, orient="index")
        .fillna("–")
        .reset_index(names="fit", allow_duplicates=True)
    )
