"""What an experiment found."""

from typing import Any, Self

import numpy as np
import pandas as pd

from latent_bandits.base.checks import as_choice
from latent_bandits.base.errors import InputError
from latent_bandits.base.files import PathLike, as_path
from latent_bandits.base.formatting import count
from latent_bandits.experiments.keys import benchmark_keys
from latent_bandits.experiments.statistics import fitted_slopes, mean_over_seeds, paired_differences
from latent_bandits.experiments.store import COLUMNS, MANIFEST, Store, curve_rounds, outcomes, plan_of
from latent_bandits.formats.experiment import Failure, GridCell, Manifest
from latent_bandits.planning.result import Plan

_NOT_RUN = Failure(error="Not run yet.")


class Results:
    """What `experiment` returns. Each `low` and `high` bound a 95% interval over seeds.

    Args:
        manifest: The grid, and the key of each run.
        store: Where the finished runs are.
        reused: As below. By default it is all of them.

    Attributes:
        settings: The systems, action sets, policies, horizons, seeds and benchmark, as plain data.
        versions: The packages, the Python and the platform that made it.
        benchmarks: The plan that regret is measured against, by (system, horizon), or by (system, horizon,
            seed) for a system that is drawn for each seed. There is no entry where the benchmark is a
            policy, or where the environment has none.
        reused: How many of the runs were found in the folder, and kept. That includes those that were
            replayed to confirm the others.
    """

    def __init__(self, manifest: Manifest, store: Store, reused: int | None = None) -> None:
        self.settings: dict[str, Any] = manifest.settings.model_dump(exclude_none=True)
        self.versions = dict(manifest.versions)
        self.benchmarks: dict[tuple[str, int] | tuple[str, int, int], Plan] = {
            (system, horizon) if seed is None else (system, horizon, seed): plan_of(stored)
            for system, horizon, seed, key in manifest.benchmarks
            if (stored := store.benchmarks.get(key)) and stored.value is not None
        }
        self._against = {cell: store.benchmarks.get(key) for cell, key in benchmark_keys(manifest).items()}
        self._policies = list(dict.fromkeys(cell.policy for cell, _ in manifest.runs))
        self._runs = {
            cell: run
            for cell, key in manifest.runs
            if key not in manifest.failures and (run := store.runs.get(key))
        }
        self._failures = {
            cell: manifest.failures.get(key, _NOT_RUN)
            for cell, key in manifest.runs
            if cell not in self._runs
        }
        self.reused = len(self._runs) if reused is None else reused

    @classmethod
    def load(cls, folder: PathLike) -> Self:
        """Read the experiment that last ran in a folder, as far as it has got.

        It runs nothing, and does not check whether code or data have changed since.

        Args:
            folder: What `experiment` was given as `out`.

        Returns:
            The finished runs. Those that are missing or damaged are listed in `failures`.

        Raises:
            InputError: If the folder has no valid `experiment.json`, was written by a later release, or has
                a benchmark whose actions are damaged.

        Examples:
            >>> import tempfile
            >>> import latent_bandits as lb
            >>> grid = {"policies": "random", "horizons": 50, "seeds": 2, "workers": 1}
            >>> with tempfile.TemporaryDirectory() as folder:
            ...     _ = lb.experiment(systems=lb.System.paper(), out=folder, **grid)
            ...     lb.Results.load(folder)
            Results(systems=1, policies=1, horizons=1, seeds=2, runs=2)
        """
        return cls(Manifest.read(as_path(folder) / MANIFEST), Store(as_path(folder)))

    def to_frame(self) -> pd.DataFrame:
        """List the finished runs.

        Returns:
            A row per run: `system`, `policy`, `horizon`, `seed`, `regret`, `expected_total`, `benchmark`,
            `slack`, `regret_share` and `cpu_seconds`, which are as in `Run`. The columns of `measure` follow,
            and replace either of the last two if they have its name.
        """
        measures = pd.DataFrame([run.measures for run in self._runs.values()]).apply(pd.to_numeric)
        ours = pd.DataFrame(
            [outcomes(run, self._against[cell]) for cell, run in self._runs.items()],
            columns=[name for name in COLUMNS if name not in measures],
            dtype=float,
        )
        return pd.concat([_places(list(self._runs)), ours, measures], axis=1)

    def curves(self) -> pd.DataFrame:
        """List each run's regret at every whole percent of its horizon.

        Returns:
            A row per run and point: `system`, `policy`, `horizon`, `seed`, `round`, and the `regret` after
            that many rounds. A run without a benchmark has no rows.
        """
        rounds = {horizon: curve_rounds(horizon) for horizon in self.settings["horizons"]}
        curves = {cell: run.curve for cell, run in self._runs.items() if run.curve}
        places = _places(list(curves))
        table = places.loc[places.index.repeat([len(curve) for curve in curves.values()])]
        return table.reset_index(drop=True).assign(
            round=np.array([played for cell in curves for played in rounds[cell.horizon]], dtype=int),
            regret=np.array([regret for curve in curves.values() for regret in curve], dtype=float),
        )

    def summary(self) -> pd.DataFrame:
        """Average regret over the seeds.

        Returns:
            A row per `system`, `policy` and `horizon`: the number of `seeds`, the mean `regret`, `low` and
            `high`. The interval is NaN for a single seed.

        Examples:
            >>> import latent_bandits as lb
            >>> grid = {"policies": ["random", "oracle"], "horizons": 50, "seeds": 2, "workers": 1}
            >>> results = lb.experiment(systems=lb.System.paper(), **grid)
            >>> results.summary()[["policy", "horizon", "seeds"]]
               policy  horizon  seeds
            0  random       50      2
            1  oracle       50      2
        """
        return mean_over_seeds(self.to_frame(), ["system", "policy", "horizon"], "regret")

    def differences(self, baseline: str | None = None) -> pd.DataFrame:
        """Compare each policy's regret with that of a baseline on the same seeds.

        The benchmark cancels out, so this also compares policies in an environment that has none.

        Args:
            baseline: The label of the policy whose regret is subtracted. The default is the first policy.

        Returns:
            A row per `system`, `policy`, `baseline` and `horizon`: the number of `seeds` that both finished,
            the mean `difference`, `low` and `high`. A negative difference favours the policy.

        Raises:
            InputError: If no policy has the label `baseline`.

        Examples:
            >>> import latent_bandits as lb
            >>> grid = {"policies": ["random", "oracle"], "horizons": 50, "seeds": 2, "workers": 1}
            >>> results = lb.experiment(systems=lb.System.paper(), **grid)
            >>> row = results.differences("random").iloc[0]
            >>> row.policy, bool(row.difference < 0)
            ('oracle', True)
        """
        label = self._policies[0] if baseline is None else as_choice("baseline", baseline, self._policies)
        pairs = paired_differences(self.to_frame(), label)
        return mean_over_seeds(pairs, ["system", "policy", "baseline", "horizon"], "difference")

    def slopes(self) -> pd.DataFrame:
        """Fit the slope of mean regret against the horizon, on logarithmic axes.

        Returns:
            A row per `system` and `policy` with two horizons or more: the number of `seeds` that finished
            all of them, the `slope`, `low` and `high`. The slope is NaN unless each mean is positive.
        """
        return fitted_slopes(self.to_frame())

    def failures(self) -> pd.DataFrame:
        """List the runs that failed or have not been run yet.

        Returns:
            A row per run: `system`, `policy`, `horizon`, `seed`, `error` and `traceback`.
        """
        return _places(list(self._failures)).assign(
            error=[failure.error for failure in self._failures.values()],
            traceback=[failure.traceback for failure in self._failures.values()],
        )

    def require_complete(self) -> Self:
        """Check that every run has a result.

        Returns:
            These results, so that calls can be chained.

        Raises:
            InputError: If any run has none. The message gives the first one's error.
        """
        if self._failures:
            cell, failure = next(iter(self._failures.items()))
            raise InputError(
                f"{count(len(self._failures), 'run')} did not finish. The first is {cell.policy} on "
                f"{cell.system}, with horizon {cell.horizon} and seed {cell.seed}. {failure.error}"
            )
        return self

    def __repr__(self) -> str:
        systems, horizons, seeds = (len(self.settings[name]) for name in ("systems", "horizons", "seeds"))
        failed = f", failed={len(self._failures)}" if self._failures else ""
        return (
            f"Results(systems={systems}, policies={len(self._policies)}, horizons={horizons}, "
            f"seeds={seeds}, runs={len(self._runs)}{failed})"
        )


def _places(cells: list[GridCell]) -> pd.DataFrame:
    return pd.DataFrame(cells, columns=list(GridCell._fields))
