"""PyMC-Marketing on a simulated marketing mix."""

import logging
import warnings
from functools import partial
from importlib.metadata import version

import numpy as np
import pandas as pd
from pymc_extras.prior import Prior
from pymc_marketing.mmm import MMM, GeometricAdstock, LogisticSaturation

from benchmarks.logs.media_worlds import LAGS, World, lagged, maximise
from benchmarks.timing import timed_once

NAME = f"PyMC-Marketing {version('pymc-marketing')}"
SET_UP = (
    "The peer has geometric adstock over 13 weeks, logistic saturation, priors on the channels' sizes by "
    "their shares of the spend, a trend, three yearly harmonics, the controls, and the same lift tests. "
    "Nutpie runs two chains of 500 tuning steps and 500 draws, one on each core. The peer compiles anew for "
    "each log, so its sampling is also timed alone. Its plan is the best weekly schedule for its posterior "
    "mean."
)
_PLANNING_DRAWS = 200


def answers(world: World) -> tuple[np.ndarray, np.ndarray, float, dict[str, float]]:
    """The contributions with their intervals, the plan, the lower end of its gain, and the seconds to fit."""
    logging.getLogger("pymc").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        fitting = timed_once(partial(_fitted, world))
    posterior = fitting.outcome.posterior
    draws = posterior.stack(sample=("chain", "draw"))
    tops, top = world.logged[0].max(axis=0), world.log[world.reward].max()
    totals = draws["channel_contribution"].sum("date").transpose("sample", "channel").to_numpy() * top
    contributions = np.vstack([totals.mean(axis=0), np.quantile(totals, [0.05, 0.95], axis=0)])

    some = slice(None, None, len(totals) // _PLANNING_DRAWS)
    names = ("adstock_alpha", "saturation_lam", "saturation_beta")
    decays, rates, sizes = (
        draws[name].transpose("sample", "channel").to_numpy()[some, None] for name in names
    )
    weights = decays[..., None] ** np.arange(LAGS)
    weights /= weights.sum(axis=-1, keepdims=True)

    def by_draw(spend: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        curves = np.tanh(rates * (lagged(world.padded(spend)) * weights).sum(axis=-1) / tops / 2)
        slopes = top * sizes * rates / tops / 2 * (1 - curves**2)
        gradient = (lagged(slopes)[..., ::-1] * weights).sum(axis=-1).mean(axis=0, keepdims=True)
        return (top * sizes * curves).sum(axis=(1, 2)), gradient

    def value(spend: np.ndarray) -> tuple[float, np.ndarray]:
        values, gradient = by_draw(spend)
        return values.mean(), gradient

    plan = maximise(value, world)
    gains = by_draw(plan)[0] - np.mean([by_draw(stretch)[0] for stretch in world.as_logged], axis=0)
    seconds = {"Seconds": fitting.seconds, "Without compiling": float(posterior.attrs["sampling_time"])}
    return contributions, plan, float(np.quantile(gains, 0.05)), seconds


def _fitted(world: World):
    log, controls = world.log.assign(trend=np.arange(len(world.log))), [*world.controls, "trend"]
    log[controls] = (log[controls] - log[controls].mean()) / log[controls].std()
    shares = (log[world.levers].sum() / log[world.levers].sum().sum()).to_numpy()
    model = MMM(
        date_column=world.time,
        channel_columns=world.levers,
        control_columns=controls,
        adstock=GeometricAdstock(l_max=LAGS),
        saturation=LogisticSaturation(priors={"beta": Prior("HalfNormal", sigma=shares, dims="channel")}),
        yearly_seasonality=3,
    )
    features, rewards = log[[world.time, *world.levers, *controls]], log[world.reward]
    model.build_model(features, rewards)
    if len(tests := world.lift_tests):
        columns = {"lever": "channel", "level": "x", "change": "delta_x", "lift": "delta_y", "error": "sigma"}
        model.add_lift_test_measurements(pd.DataFrame(tests).rename(columns=columns))
    settings = {"chains": 2, "tune": 500, "draws": 500, "target_accept": 0.9, "random_seed": 0}
    return model.fit(features, rewards, nuts_sampler="nutpie", progressbar=False, **settings)
