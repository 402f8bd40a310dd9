"""What an experiment found."""

from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from latent_bandits.base.checks import as_choice
from latent_bandits.base.errors import InputError
from latent_bandits.base.files import PathLike
from latent_bandits.base.formatting import count
from latent_bandits.experiments.grid import Cell
from latent_bandits.experiments.records import OUTCOMES, Failure, Manifest, curve_rounds
from latent_bandits.experiments.statistics import fitted_slopes, mean_over_seeds, paired_differences
from latent_bandits.experiments.store import MANIFEST, Store
from latent_bandits.planning.result import Plan

_NOT_RUN = Failure(error="Not run yet.")


class Results:
    """What `experiment` returns. Each `low` and `high` bound a 95% interval over seeds.

    Attributes:
        settings: The systems, action sets, policies, horizons, seeds and benchmark planner, as plain data.
        versions: The packages, the Python and the platform that made it.
        benchmarks: The plan that regret is measured against, by (system, horizon).
        reused: How many of the runs were found in the folder, and not run again.
    """

    def __init__(self, manifest: Manifest, store: Store, reused: int | None = None) -> None:
        self.settings: dict[str, Any] = manifest.settings.model_dump(exclude_none=True)
        self.versions = dict(manifest.versions)
        self.benchmarks: dict[tuple[str, int], Plan] = {
            (system, horizon): stored.to_plan()
            for system, horizon, key in manifest.benchmarks
            if (stored := store.benchmarks.get(key))
        }
        self._policies = list(dict.fromkeys(cell.policy for cell, _ in manifest.runs))
        self._runs = {cell: run for cell, key in manifest.runs if (run := store.runs.get(key))}
        self._failures = {
            cell: manifest.failures.get(key, _NOT_RUN)
            for cell, key in manifest.runs
            if cell not in self._runs
        }
        self.reused = len(self._runs) if reused is None else reused

    @classmethod
    def load(cls, folder: PathLike) -> Self:
        """The experiment that last ran in `folder`, as far as it has got."""
        return cls(Manifest.read(Path(folder, MANIFEST)), Store(Path(folder)))

    def to_frame(self) -> pd.DataFrame:
        """A row per finished run: system, policy, horizon, seed, regret, expected_total, benchmark, slack.

        The columns of `measure` follow.
        """
        runs = self._runs.values()
        outcomes = pd.DataFrame(
            {name: [getattr(run, name) for run in runs] for name in OUTCOMES}, dtype=float
        )
        measures = pd.DataFrame([run.measures for run in runs]).apply(pd.to_numeric)
        return pd.concat([_places(list(self._runs)), outcomes, measures], axis=1)

    def curves(self) -> pd.DataFrame:
        """Each run's `regret` after `round` rounds, at every whole percent of its horizon."""
        rounds = {horizon: curve_rounds(horizon) for horizon in self.settings["horizons"]}
        places = _places(list(self._runs))
        table = places.loc[places.index.repeat([len(run.curve) for run in self._runs.values()])]
        return table.reset_index(drop=True).assign(
            round=np.array([played for cell in self._runs for played in rounds[cell.horizon]], dtype=int),
            regret=np.array([regret for run in self._runs.values() for regret in run.curve], dtype=float),
        )

    def summary(self) -> pd.DataFrame:
        """The mean `regret` of each system, policy and horizon."""
        return mean_over_seeds(self.to_frame(), ["system", "policy", "horizon"], "regret")

    def differences(self, baseline: str | None = None) -> pd.DataFrame:
        """Each policy's regret less that of `baseline` on the same seed. The default is the first policy.

        A negative `difference` favours the policy. Only seeds that both finished count.
        """
        label = self._policies[0] if baseline is None else as_choice("baseline", baseline, self._policies)
        return paired_differences(self.to_frame(), label)

    def slopes(self) -> pd.DataFrame:
        """The `slope` of mean regret against the horizon on logarithmic axes, for each system and policy.

        It takes two horizons, counts the seeds that finished all, and is NaN unless each mean is positive.
        """
        return fitted_slopes(self.to_frame())

    def failures(self) -> pd.DataFrame:
        """A row for each run that has no result, with its `error` and `traceback`."""
        return _places(list(self._failures)).assign(
            error=[failure.error for failure in self._failures.values()],
            traceback=[failure.traceback for failure in self._failures.values()],
        )

    def require_complete(self) -> Self:
        """These results, or an error if any run has none."""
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


def _places(cells: list[Cell]) -> pd.DataFrame:
    return pd.DataFrame(cells, columns=list(Cell._fields))
