"""Public logs: how well their last fifth is predicted, a placebo, and a trial with a published effect."""

import numpy as np
import pandas as pd

import latent_bandits as lb
from benchmarks.public_data import data_file, why_missing
from benchmarks.tables import TEXT, Table

TITLE = "Public logs"
LOGS = {
    "rossmann.parquet": {
        "actions": ["Promo"],
        "reward": "Sales",
        "time": "Date",
        "unit": "Store",
        "weekday": True,
        "controls": ["Open", "SchoolHoliday"],
    },
    "cheese.csv": {"actions": ["PRICE", "DISP"], "reward": "VOLUME", "unit": "RETAILER"},
    "tuna.csv": {"actions": ["LPRICE1", "NSALE1"], "reward": "MOVE1", "time": "WEEK"},
    "robyn.csv": {
        "actions": ["tv_S", "ooh_S", "print_S", "facebook_S", "search_S"],
        "reward": "revenue",
        "time": "DATE",
        "controls": ["competitor_sales_B", "newsletter", "events"],
        "categorical": ["events"],
    },
    "evaporator.csv": {"actions": ["feed", "vapor", "cooling"], "reward": "dry_matter"},
}
HEARTSTEPS = {
    "actions": ["intervention"],
    "reward": "logstep_30min",
    "time": "decision_point",
    "unit": "userid",
    "controls": ["logstep_pre30min", "is_at_home_or_work"],
    "available": "avail",
}
_RIVALS = {"controls": "Controls alone", "last_season": "Last season", "ridge": "Ridge"}
_PEER_LAGS = {"rossmann.parquet": 14, "evaporator.csv": 40}


def measure(quick: bool) -> list[Table]:
    if reason := why_missing("rossmann.parquet"):
        return [Table("Held-out R²", reason, {"Log": TEXT}, [])]
    return [_held_out(), _back_tests(2 if quick else 4), _placebo(range(2 if quick else 20)), _heartsteps()]


def read(name: str) -> pd.DataFrame:
    return pd.read_parquet(data_file(name)) if name.endswith(".parquet") else pd.read_csv(data_file(name))


def placebo_is_significant(log: pd.DataFrame, seed: int) -> tuple[bool, bool]:
    """Whether a weekly coin that all stores share seems to act: on its day, and held for four weeks."""
    weeks = pd.to_datetime(log.Date).dt.to_period("W").astype("int64")
    coins = np.random.default_rng(seed).integers(2, size=np.ptp(weeks) + 1)
    settings = LOGS["rossmann.parquet"] | {"actions": ["Promo", "placebo"]}
    fit = lb.learn(log.assign(placebo=coins[weeks - weeks.min()]), **settings).fit
    low, high = (end.additive[0, 1] for end in fit.coefficient_intervals())
    on, off = (np.tile([log.Promo.mean(), level], (28, 1)) for level in (1, 0))
    total = fit.value_interval(on, versus=off)
    return not low <= 0 <= high, not total.low <= 0 <= total.high


def direct_effect(model: lb.Model) -> list[float]:
    """What one unit of the only lever added in its own round, on average over the log, and its interval."""
    row = model.contributions().iloc[0]
    return [row[column] / row.amount for column in ("now", "now_low", "now_high")]


def _held_out() -> Table:
    rows = []
    for name, settings in LOGS.items():
        log = read(name)
        times = _times(log, settings)
        late, rewards = (
            (times > times.quantile(0.8, interpolation="lower")).to_numpy(),
            log[settings["reward"]].to_numpy(),
        )
        model = lb.learn(log[~late], **settings)
        predictions = {
            "Ours": model.predict(log)[late],
            **_peers(log, settings, late, _PEER_LAGS.get(name, 4)),
        }
        scores = {
            label: 1 - np.mean((rewards[late] - own) ** 2) / rewards[late].var()
            for label, own in predictions.items()
        }
        rows.append({"Log": f"`{name}`", "Link": model.link, "Lags": model.fit.lags, **scores})
    caption = (
        "Each method is fitted on the first four fifths in time, and predicts every row of the last from its "
        "levers, controls, time and unit. Ours has its default settings. The peers are scikit-learn's "
        "`RidgeCV` and `HistGradientBoostingRegressor`, on the levers and their lags, the controls, the "
        "weekday and the unit."
    )
    columns = {"Log": TEXT, "Link": TEXT, "Lags": "d"} | dict.fromkeys(
        ("Ours", "Ridge", "Gradient boosting"), ".3f"
    )
    return Table("Held-out R²", caption, columns, rows)


def _back_tests(folds: int) -> Table:
    rows = []
    for name, settings in LOGS.items():
        result = lb.backtest(read(name), **settings, folds=folds)
        scores, placebos = result.folds, result.placebos
        mean = scores.select_dtypes("number").apply(np.average, weights=scores.rounds)
        alarms = ((placebos.low > 0) | (placebos.high < 0)).sum()
        rows.append(
            {"Log": f"`{name}`"}
            | {label: mean[rival] / mean["model"] for rival, label in _RIVALS.items()}
            | {"Coverage": mean["coverage"], "Advice keeps": scores.agreement.clip(0, 1).mean()}
            | {"Placebo alarms": f"{alarms} of {len(placebos)}", "Failed checks": len(result.doubts)}
        )
    caption = (
        f"`lb.backtest` with {folds} folds over the second half of each log. Each rival's mean absolute "
        "error is a multiple of ours, so below 1 it wins."
    )
    columns = {"Log": TEXT} | dict.fromkeys(_RIVALS.values(), ".2f")
    columns |= {"Coverage": ".0%", "Advice keeps": ".0%", "Placebo alarms": TEXT, "Failed checks": "d"}
    return Table("Back-tests", caption, columns, rows)


def _times(log: pd.DataFrame, settings: dict) -> pd.Series:
    if "time" in settings:
        return log[settings["time"]].rank(method="dense")
    return log.groupby(log[settings["unit"]] if "unit" in settings else np.zeros(len(log))).cumcount()


def _peers(log: pd.DataFrame, settings: dict, late: np.ndarray, lags: int) -> dict[str, np.ndarray]:
    from sklearn.ensemble import HistGradientBoostingRegressor
    from sklearn.linear_model import RidgeCV
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    units = log[settings["unit"]].astype(str) if "unit" in settings else pd.Series("", log.index)
    levers = log[settings["actions"]].loc[_times(log, settings).sort_values(kind="stable").index]
    parts = [levers.groupby(units).shift(lag).fillna(levers.mean()).sort_index() for lag in range(lags + 1)]
    parts += [
        pd.get_dummies(log[name]) if name in settings.get("categorical", ()) else log[name]
        for name in settings.get("controls", ())
    ]
    parts += [pd.get_dummies(units)]
    if settings.get("weekday"):
        parts.append(pd.get_dummies(pd.to_datetime(log[settings["time"]]).dt.day_of_week))
    features, rewards = np.column_stack(parts).astype(float), log[settings["reward"]].to_numpy()
    peers = {
        "Ridge": make_pipeline(StandardScaler(), RidgeCV(np.logspace(-2, 4, 13))),
        "Gradient boosting": HistGradientBoostingRegressor(max_iter=300, random_state=0),
    }
    return {
        label: peer.fit(features[~late], rewards[~late]).predict(features[late])
        for label, peer in peers.items()
    }


def _placebo(seeds: range) -> Table:
    log = read("rossmann.parquet")
    direct, held = np.sum([placebo_is_significant(log, seed) for seed in seeds], axis=0)
    row = {"Tries": len(seeds), "Significant on the day": direct, "Significant over four weeks": held}
    caption = (
        "A lever that does nothing is added to `rossmann.parquet` beside `Promo`: a coin that is tossed "
        "each week, for all stores at once. It is significant if its 90% interval leaves out zero."
    )
    return Table("A placebo", caption, dict.fromkeys(row, "d"), [row])


def _heartsteps() -> Table:
    model = lb.learn(read("heartsteps_mimic.csv"), **HEARTSTEPS, probability="rand_prob")
    effects = {
        "The model": direct_effect(model),
        "Weighted and centred": model.context.centred_effects[0].effect,
    }
    columns = {"Method": TEXT} | dict.fromkeys(("Estimate", "Low", "High"), ".3f")
    caption = (
        "The mean direct effect of a message in `heartsteps_mimic.csv`, with its 90% interval. The published "
        "centred regression gives 0.159 (0.06 to 0.26)."
    )
    rows = [dict(zip(columns, [name, *effect], strict=True)) for name, effect in effects.items()]
    return Table("A micro-randomised trial", caption, columns, rows)
