"""Summing up runs over their seeds. Intervals are Student's, at 95%, and NaN for a single seed."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from latent_bandits.base.arrays import Floats

_QUANTILE = 0.975


def mean_over_seeds(table: pd.DataFrame, keys: Sequence[str], column: str) -> pd.DataFrame:
    """A row for each value of `keys`: the number of seeds, the mean of `column`, and its interval."""
    repeats = table.groupby(list(keys), sort=False)[column]
    seeds, mean = repeats.count(), repeats.mean()
    margin = repeats.sem() * stdtrit(seeds.to_numpy(float) - 1, _QUANTILE)
    columns = {"seeds": seeds, column: mean, "low": mean - margin, "high": mean + margin}
    return pd.DataFrame(columns).reset_index()


def paired_differences(runs: pd.DataFrame, baseline: str) -> pd.DataFrame:
    """A row for each run of another policy, with its `difference` from the baseline's run on that seed."""
    shared = ["system", "horizon", "seed"]
    chosen = runs["policy"] == baseline
    # Without a benchmark, a regret is still known up to a term that the policies share.
    runs = runs.assign(regret=runs["regret"].fillna(-runs["expected_total"]))
    theirs = runs.loc[chosen, [*shared, "regret"]].rename(columns={"regret": "subtracted"})
    pairs = runs.loc[~chosen, [*shared, "policy", "regret"]].merge(theirs, on=shared)
    return pairs.assign(baseline=baseline, difference=pairs["regret"] - pairs["subtracted"])


def fitted_slopes(runs: pd.DataFrame) -> pd.DataFrame:
    rows = []
    for (system, policy), own in runs[runs["horizon"] > 0].groupby(["system", "policy"], sort=False):
        by_seed = own.pivot_table(index="seed", columns="horizon", values="regret").dropna()
        if by_seed.shape[1] > 1 and len(by_seed):
            slope, margin = _slope(by_seed.columns.to_numpy(float), by_seed.to_numpy(float))
            rows.append((system, policy, len(by_seed), slope, slope - margin, slope + margin))
    return pd.DataFrame(rows, columns=["system", "policy", "seeds", "slope", "low", "high"])


def _slope(horizons: Floats, regrets: Floats) -> tuple[float, float]:
    """The slope and its margin, from regrets of shape (seeds, horizons)."""
    means, seeds = regrets.mean(axis=0), len(regrets)
    if (means <= 0).any():
        return np.nan, np.nan
    centred = np.log(horizons) - np.log(horizons).mean()
    weights = centred / (centred @ centred)
    # The delta method, seed by seed, since the runs of one seed share their noise across horizons.
    influences = (regrets / means) @ weights
    error = influences.std(ddof=1) / np.sqrt(seeds) if seeds > 1 else np.nan
    return float(weights @ np.log(means)), float(error * stdtrit(seeds - 1, _QUANTILE))
